"""What a command destroys comes back, and `undo` takes nothing of anyone else's."""

import os
import shutil
import threading
import uuid

import pytest

from tests.support.harness import Project, git, needs_sandbox, running, wait_until
from tests.support.script import call, shell

AS_AGENT = "git -c user.name=agent -c user.email=agent@example.invalid"
BOTH_WAYS = pytest.mark.parametrize("sandbox", [pytest.param("on", marks=needs_sandbox), "off"])


def commit(project, name, text):
    project.write(name, text)
    git(project.root, "add", name)
    git(project.root, "commit", "-qm", f"Write {name}")


def history(folder):
    """All that git knows of. It fails if any object is missing or corrupt."""
    git(folder, "fsck", "--full")
    commands = ["for-each-ref", "symbolic-ref HEAD", "stash list", "status --porcelain"]
    return [git(folder, *command.split()) for command in commands]


@pytest.fixture
def worked(project):
    """A repository with unpushed commits, a second branch, stashes and uncommitted work."""
    git(project.root, "symbolic-ref", "HEAD", "refs/heads/main")
    commit(project, ".gitignore", ".env\ndev.db\nnode_modules/\n")
    commit(project, "a.txt", "a cat\n")
    git(project.root, "gc", "-q")
    git(project.root, "switch", "-qc", "x")
    commit(project, "x.txt", "only on a branch\n")
    git(project.root, "switch", "-q", "main")
    commit(project, "b.txt", "a bat\n")
    for text in ("stashed first\n", "stashed last\n"):
        project.write("a.txt", text)
        git(project.root, "stash", "push", "-qm", text)
    project.write("a.txt", "a cat, and more\n")
    project.write("b.txt", "staged\n")
    git(project.root, "add", "b.txt")
    return project


def run(project, serve, *steps, sandbox="auto", code=0):
    flags = ["--yes", "--memory", "off", "--sandbox", sandbox, *serve(*steps).flags()]
    return project.memex("run", "Go", *flags, code=code).err.rpartition("Step ")[2]


@pytest.mark.slow
@BOTH_WAYS
@pytest.mark.parametrize(
    "command", ["rm -rf .git", r"find . -type f -exec sed -i s/a/b/g {} \;"], ids=["rm", "sed"]
)
def test_a_destroyed_git_directory_is_named_and_comes_back(worked, serve, command, sandbox):
    before = history(worked.root)
    assert "git's directory" in run(worked, serve, shell(command), sandbox=sandbox)
    checks = worked.memex("doctor", "--json", code=1).json["checks"]
    assert [c["remedy"] for c in checks if c["check"] == "git" and "memex undo" in c["remedy"]]
    worked.memex("undo", "--yes")
    assert history(worked.root) == before and worked.read("a.txt") == b"a cat, and more\n"
    assert worked.memex("show", "s1.2", "--raw").out == "Go"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("git stash clear", "deleted a stash"),
        ("git branch -D x", "deleted branch x"),
        ("git reset --hard HEAD~", "moved branch main"),
        ("git branch -D x; git reflog expire --expire=now --all; git gc --prune=now", "git"),
        ("for f in .git/objects/*/*; do chmod +w $f; echo x 1<>$f; done", "git"),
    ],
)
def test_lost_refs_and_objects_are_named_and_come_back(worked, serve, command, named):
    before = history(worked.root)
    assert named in run(worked, serve, shell(command))
    worked.memex("undo", "--yes")
    assert history(worked.root) == before and worked.read("b.txt") == b"staged\n"


@pytest.mark.parametrize("command", ["git clean -fdx", "cp a.txt .env; : >dev.db"])
def test_ignored_files_that_are_kept_by_hand_come_back(worked, command):
    worked.write(".env", "ONLY=copy\n").chmod(0o600)
    worked.write("dev.db", b"\0rows")
    worked.play(shell(command))
    worked.memex("undo", "--yes")
    assert (worked.read(".env"), worked.read("dev.db")) == (b"ONLY=copy\n", b"\0rows")
    assert (worked.root / ".env").stat().st_mode & 0o077 == 0


def test_what_cannot_come_back_is_named_by_the_run_and_by_undo(worked, serve):
    worked.write(".env", "ONLY=copy\n")
    worked.write("node_modules/left-pad/index.js", "")
    os.truncate(worked.write("dev.db", ""), 30_000_000)
    assert "cannot restore: dev.db, node_modules/" in run(worked, serve, shell("git clean -fdx"))
    assert "dev.db, node_modules/" in worked.memex("undo", "--yes").err


@pytest.mark.slow
def test_the_latest_session_is_this_worktrees(worked, serve, tmp_path):
    git(worked.root, "worktree", "add", "-q", str(tmp_path / "b"), "x")
    other = Project(tmp_path / "b")
    run(worked, serve, call("write_file", path="in-a", content="a"))
    run(other, serve, call("write_file", path="in-b", content="b"))
    assert [item["path"] for item in worked.memex("diff", "--json").json] == ["in-a"]
    assert "Session s1 is done" in worked.memex("resume").err
    worked.memex("undo", "--yes")
    assert not (worked.root / "in-a").exists() and other.read("in-b") == b"b"
    assert str(other.root) in worked.memex("diff", "s2").err
    places = [(s["worktree"], s["branch"]) for s in worked.memex("sessions", "--json").json]
    assert places == [(str(worked.root), "main"), (str(other.root), "x")]


def meanwhile(project, act, program="python3 -B -m unittest"):
    """Return a step that runs a slow test, during which another thread acts."""
    project.write(
        "test_slow.py",
        "import os, time, unittest\n"
        "class Slow(unittest.TestCase):\n"
        "    def test_it(self):\n"
        "        open('.git/began', 'w').close()\n"
        "        while not os.path.exists('.git/go'): time.sleep(0.01)\n",
    )

    def acting():
        try:
            wait_until((project.root / ".git" / "began").exists)
            act()
        finally:
            project.write(".git/go", "")

    threading.Thread(target=acting, daemon=True).start()
    return shell(program)


def test_what_the_user_saves_during_a_test_stays_and_is_listed(worked):
    slow = meanwhile(worked, lambda: worked.write("notes.txt", "mine"))
    worked.play(call("write_file", path="made.py", content="x"), slow)
    listed = worked.memex("undo", "--yes").out
    assert (worked.root / "notes.txt").exists() and "notes.txt" in listed
    assert not (worked.root / "made.py").exists()
    worked.memex("undo", "--yes", "--all")
    assert not (worked.root / "notes.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("program", ["python3 -B -m unittest", "sh build.sh"])
def test_what_another_session_writes_meanwhile_stays(worked, program):
    worked.write("build.sh", "python3 -B -m unittest; echo built >built.txt")
    slow = meanwhile(
        worked, lambda: worked.play(call("write_file", path="theirs", content="x")), program
    )
    worked.play(call("write_file", path="made.py", content="x"), slow)
    listed = worked.memex("undo", "s1.1", "--yes").out
    assert (worked.root / "theirs").exists() and "theirs" in listed
    assert not (worked.root / "made.py").exists() and not (worked.root / "built.txt").exists()


@pytest.mark.slow
def test_work_after_a_kill_stays(worked, serve):
    sleep = f"sleep 60.{uuid.uuid4().int % 10**9}"
    worked.write("half.sh", f"echo 1 >half; echo 1 >both; sleep 0.2; {sleep}")
    with worked.start("run", "Go", "--yes", *serve(shell("sh half.sh")).flags()) as process:
        wait_until(lambda: running(sleep))
        process.kill()
    wait_until(lambda: not running(sleep))
    for name in ("later.txt", "both", "a.txt"):
        worked.write(name, "mine")
    worked.memex("undo", "--yes")
    left = {path.name for path in worked.root.iterdir() if path.is_file()}
    assert left >= {"later.txt", "both"} and "half" not in left
    assert worked.read("both") == worked.read("a.txt") == b"mine"


def test_a_rebase_is_shown_and_undone_as_a_move_of_head(worked):
    git(worked.root, "reset", "-q", "--hard")
    git(worked.root, "switch", "-q", "x")
    before = history(worked.root)
    worked.play(shell(f"{AS_AGENT} rebase main"))
    assert worked.memex("diff", "--json").json == []
    assert "moved branch x" in worked.memex("diff").out
    assert "moved branch x" in worked.memex("undo", "--yes").out
    assert history(worked.root) == before


def test_what_a_job_writes_while_the_model_thinks_is_in_the_diff(worked):
    def thinking(request):
        worked.write(".git/go", "")
        wait_until((worked.root / "made").exists)
        return shell("true")

    job = shell("until [ -e .git/go ]; do sleep 0.02; done; echo x >made", background=True)
    worked.play(job, thinking)
    shown = worked.memex("diff").out
    assert "+++ b/made" in shown and "job" in shown


@pytest.mark.parametrize("folder", ["nested", "ignored/nested"])
def test_a_nested_repository_comes_back_whole(worked, folder):
    worked.write(".git/info/exclude", "ignored/\n")
    nested = Project(worked.write(f"{folder}/inner", "").parent)
    git(nested.root, "init", "-q")
    commit(nested, "inner", "unpushed\n")
    before = history(nested.root)
    worked.play(shell(f"rm -rf {folder}"))
    worked.memex("undo", "--yes")
    assert (nested.root / ".git").is_dir() and history(nested.root) == before


def test_nothing_of_the_home_folder_is_copied(home):
    project = Project(home)
    project.write(".ssh/id_ed25519", "private")
    project.play(shell("ls"))
    assert not [path for path in home.rglob("objects/*/*") if path.parent.name != "info"]


def test_the_store_outlives_git_init_and_git_clean(tmp_path):
    project = Project(tmp_path)
    project.play(shell("echo x >made"))
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", "-A")
    assert git(tmp_path, "ls-files") == "made\n"
    git(tmp_path, "clean", "-fdx")
    assert [session["session"] for session in project.memex("sessions", "--json").json] == ["s1"]
    project.memex("undo", "--yes")
    assert not (tmp_path / "made").exists()
    assert ".memex" not in git(tmp_path, "status", "--porcelain")


def test_a_checkpoint_that_fails_leaves_nothing_behind(project, tmp_path, monkeypatch):
    project.write("large", os.urandom(500_000))
    script = f'case "$*" in *write-tree*) exit 1;; esac\nexec {shutil.which("git")} "$@"'
    failing = Project(tmp_path).write("bin/git", f"#!/bin/sh\n{script}")
    failing.chmod(0o755)
    monkeypatch.setenv("PATH", f"{failing.parent}:{os.environ['PATH']}")
    assert "No checkpoint" in project.play(shell("touch a")).warnings[0]
    folder = project.repository.store.with_name("checkpoints")
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 1000

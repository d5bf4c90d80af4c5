import sqlite3
from contextlib import closing

import pytest

from benchmarks.kills import trial
from tests.support.harness import Project, git, running, wait_until
from tests.support.script import shell, together
from tests.support.server import Fault


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_command_that_was_killed_is_not_run_again(project, serve, sleep, sandbox):
    first = shell(f"setsid {sleep} & echo x >>f; {sleep}")
    server = serve(shell(sleep, background=True), together(first, shell("touch second")))
    with project.start("run", "Go", "--yes", "--sandbox", sandbox, *server.flags()) as process:
        wait_until((project.root / "f").exists)
        assert "in use by another" in project.memex("resume", code=2).err
        assert "in use by another" in project.memex("undo", "--yes", code=2).err
        process.kill()
    wait_until(lambda: not running(sleep))
    assert project.memex("sessions", "--json").json[0]["state"] == "crashed"
    assert "+x" in project.memex("diff").out

    project.memex("resume")
    for words in ("outcome unknown", "not run", "no longer running: s1.6"):
        assert words in server.seen[-1].text
    assert project.read("f") == b"x\n" and not (project.root / "second").exists()
    assert project.memex("undo", "--yes", "--json").json["files"] == ["f"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_a_random_moment(project, serve, seed):
    assert trial(project, seed).faults == []


@pytest.mark.slow
def test_after_a_limit_and_an_outage(project, serve, monkeypatch):
    monkeypatch.setenv("MEMEX_RETRIES", "0")
    server = serve(shell("true"), Fault(503), shell("true"), shell("true"), "Finished.")
    printed = project.memex("run", "Go", "--yes", "--max-steps", "1", *server.flags(), code=3)
    assert "memex resume s1" in printed.err
    project.memex("resume", code=1)
    assert project.memex("resume", "s1").out == "Finished.\n"
    assert all(seen.extends for seen in server.seen)


def test_a_finished_task_needs_a_message(project, serve):
    server = serve("First.", "Second.")
    project.memex("run", "Go", *server.flags())
    assert project.memex("resume", "--json").events[-1]["reason"] == "done"
    assert project.memex("resume", "-m", "More").out == "Second.\n" and len(server.seen) == 2


@pytest.mark.slow
def test_with_another_model_and_a_smaller_budget(project, serve):
    first, second = serve(*(shell(f"seq {n}000 {n}900") for n in range(1, 9))), serve(window=6000)
    project.memex("run", "Go", "--yes", "--budget", "64000", *first.flags())
    project.memex("resume", "-m", "More", "--budget", "5000", *second.flags("anthropic"))
    assert first.seen[-1].tokens > 20_000 > 5000 > second.seen[0].tokens and not second.overflows


def test_it_goes_on_in_the_sessions_own_worktree_and_folder(project, serve, tmp_path):
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "worktree", "add", "../linked")
    folder = Project(tmp_path / "linked").write("sub/f", "").parent
    server = serve("Done.", shell("touch made"))
    Project(folder).memex("run", "Go", "--yes", *server.flags())
    project.memex("resume", "s1", "-m", "More")
    assert (folder / "made").exists()


def test_sessions_from_before_git_init_are_kept(tmp_path):
    Project(tmp_path).play()
    git(tmp_path, "init", "-q")
    assert len(Project(tmp_path).memex("sessions", "--json").json) == 1


@pytest.mark.slow
def test_eight_runs_start_at_once(project, serve):
    servers = [serve(shell(f"echo {n} >f{n}")) for n in range(8)]
    runs = [project.start("run", "Go", "--yes", *server.flags()) for server in servers]
    errors = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 8 and b"checkpoint" not in b"".join(errors)
    assert len({item["session"] for item in project.memex("sessions", "--json").json}) == 8


def test_the_environment_does_not_override_a_sessions_flags(project, serve, monkeypatch):
    server = serve("Done.", shell("touch made"))
    monkeypatch.setenv("MEMEX_MODEL", "openai/test")
    project.memex("run", "Go", "--approve", "ask", *server.flags()[2:])
    monkeypatch.setenv("MEMEX_MODEL", "anthropic/claude-sonnet-5-5")
    monkeypatch.setenv("MEMEX_APPROVE", "all")
    assert "openai/test" in project.memex("resume", "-m", "More", code=1).err
    assert not (project.root / "made").exists()


def test_it_says_when_a_worktree_or_an_added_folder_is_gone(project, serve, tmp_path):
    server, tree, added = serve("First.", "Second."), tmp_path / "tree", tmp_path / "added"
    added.mkdir()
    git(project.root, "commit", "--allow-empty", "-qm", "Start")
    git(project.root, "worktree", "add", "-q", str(tree))
    Project(tree).memex("run", "Go", "--add-dir", str(added), *server.flags())
    git(project.root, "worktree", "remove", str(tree))
    added.rmdir()
    printed = project.memex("resume", "s1", "-m", "More")
    assert f"worked in {tree}" in printed.err and f"without --add-dir {added}" in printed.err


@pytest.mark.slow
def test_flags_that_were_erased_must_be_given_again(project, serve):
    server = serve("First.", "Second.")
    project.memex("run", "Go", *server.flags())
    project.memex("forget", "s1.1", "--yes")
    assert "were erased. Give --model" in project.memex("resume", "-m", "More", code=2).err
    assert project.memex("resume", "-m", "More", *server.flags()).out == "Second.\n"


@pytest.mark.slow
def test_flags_that_are_damaged_must_be_given_again(project, serve):
    server = serve("First.", "Second.")
    project.memex("run", "Go", *server.flags())
    with closing(sqlite3.connect(project.repository.store)) as db, db:
        db.execute("update events set checksum = 0 where type = 'configured'")
    assert "damaged in the store. Give --model" in project.memex("resume", "-m", "More", code=2).err
    assert project.memex("resume", "-m", "More", *server.flags()).out == "Second.\n"


@pytest.mark.slow
def test_a_store_that_came_with_the_files_does_not_choose_the_flags(serve, tmp_path, monkeypatch):
    server, folder = serve(), Project(tmp_path / "plain")
    folder.root.mkdir()
    folder.memex("run", "Go", "--yes", "--check", "echo x >>ran", *server.flags())
    folder = Project(folder.root.rename(tmp_path / "moved"))
    folder.memex("resume", "-m", "More")
    assert folder.read("ran") == b"x\nx\n"

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another-user"))
    monkeypatch.setenv("HOME", str(tmp_path / "another-user"))
    for command in (["resume", "-m", "More"], ["learn"]):
        assert "not given by you" in folder.memex(*command, code=2).err
    assert "none of them is kept" in folder.memex("resume", "-m", "More", *server.flags()).err
    assert folder.read("ran") == b"x\nx\n"


def test_a_file_is_attached_from_the_folder_that_the_user_is_in(project, serve):
    server = serve()
    project.write("notes.txt", "those at the top")
    project.write("sub/notes.txt", "those within")
    project.memex("run", "Go", "--memory", "off", *server.flags())
    project.memex("-C", "sub", "resume", "-m", "See @notes.txt")
    told = server.seen[-1].text
    assert "sub/notes.txt" in told and "those within" in told and "those at the top" not in told

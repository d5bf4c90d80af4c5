"""`diff`, `undo` and `fork`."""

import random
import subprocess

import pytest

from memex_cli.events import ToolResult
from tests.support.harness import git
from tests.support.script import assert_paired, call, shell, text_of, together

pytestmark = pytest.mark.usefixtures("no_sandbox")
TEN = "".join(f"line {n}\n" for n in range(10))


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


def test_diff_spans_commits_and_leaves_out_the_users_edits(project):
    project.write("a", TEN)

    def user_acts(request):
        project.write("mine", "by the user")
        project.write("a", project.read("a").replace(b"line 9", b"user"))
        return edit("a", "line 1", "second")

    commit = "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -m x"
    run = project.play(edit("a", "line 0", "first"), shell(f"echo hi >new; {commit}"), user_acts)
    added = [line for line in project.memex("diff").out.splitlines() if line.startswith("+")]
    assert added == ["+++ b/a", "+first", "+++ b/a", "+second", "+++ b/new", "+hi"]
    for which in (["--step", "2"], [run.of(ToolResult)[1].index]):
        [item] = project.memex("diff", *which, "--json").json
        assert (item["path"], item["change"]) == ("new", "added")


def test_a_raw_diff_applies(project):
    project.write("crlf", b"caf\xe9\r\nno end")
    project.write('odd "name', "x\n")
    project.play(shell("printf '\\r\\nmore' >>crlf; rm odd*; echo y >s; chmod +x s"))
    patch = project.memex("diff", "--raw").raw
    subprocess.run(["git", "apply", "-R"], input=patch, cwd=project.root, check=True)
    assert project.read("crlf") == b"caf\xe9\r\nno end" and project.read('odd "name') == b"x\n"


def test_undo_keeps_the_users_edits_reports_conflicts_and_can_be_undone(project):
    for name in "abmz":
        project.write(name, TEN)
    project.play(together(*(edit(name, "line 0", "agent") for name in "amz")))
    mine = {"a": TEN.replace("line 0", "user"), "b": "user", "c": "user"}
    for name, text in mine.items():
        project.write(name, text)
    project.write("m", project.read("m") + b"user\n")

    result = project.memex("undo", "--yes", "--json", code=1)
    assert (result.json["files"], result.json["conflicts"]) == (["m", "z"], ["a"])
    assert {name: project.read(name).decode() for name in "abcmz"} == mine | {
        "m": TEN + "user\n",
        "z": TEN,
    }
    assert f"memex undo {result.json['index']}" in result.err

    project.memex("undo", result.json["index"], "--yes")
    assert project.read("m").decode() == TEN.replace("line 0", "agent") + "user\n"


def test_undo_walks_back_never_moves_head_and_tells_the_model(project):
    git(project.root, "commit", "--allow-empty", "-m", "first")
    head = git(project.root, "rev-parse", "HEAD")
    project.play(shell("echo 1 >f"), shell("echo 2 >f"), shell("true"))
    assert "Add --yes" in project.memex("undo", code=2).err
    project.memex("undo", "--yes")
    assert project.read("f") == b"1\n"
    project.memex("undo", "--yes")
    assert "nothing to undo" in project.memex("undo", "--yes", code=1).err
    assert not (project.root / "f").exists() and git(project.root, "rev-parse", "HEAD") == head
    assert project.memex("diff", "--json").json == []
    assert "took back changes to: f" in text_of(project.play(session=1).requests[0])


def test_undo_since_an_index_includes_its_step(project):
    run = project.play(shell("echo 1 >f"), shell("echo 2 >f"), shell("echo 3 >g"))
    project.memex("undo", run.of(ToolResult)[1].index, "--yes")
    assert project.read("f") == b"1\n" and not (project.root / "g").exists()


@pytest.mark.slow
def test_a_fork_from_any_index_sends_valid_requests(project):
    run = project.play(together(shell("echo 1 >>f"), shell("echo 2 >>f")), shell("echo later"))
    for event in run.events[:9]:
        session = project.memex("fork", event.index, "--json").json["session"]
        [request] = project.play(session=int(session[1:]), task="Another way.").requests
        assert_paired(request)
        assert "later" not in text_of(request)
    assert project.read("f") == b"1\n2\n"
    assert project.memex("show", f"{session}.2", "--raw").out == "Do the task."


def test_fork_restores_files_only_when_asked(project):
    run = project.play(shell("echo 1 >f"), shell("echo 2 >f; touch g"))
    project.write("mine", "")
    assert project.memex("fork", run.of(ToolResult)[0].index, "--restore").out == "s2\n"
    assert project.read("f") == b"1\n"
    assert {path.name for path in project.root.iterdir()} == {".git", "f", "mine"}
    assert project.memex("sessions", "--json").json[1]["task"] == "Do the task."


def test_the_latest_session_is_the_one_that_ran_last(project):
    for name, session in (("a", None), ("b", None), ("c", 1)):
        project.play(call("write_file", path=name, content=name), session=session)
    assert project.memex("undo", "--yes", "--json").json["files"] == ["c"]


def test_git_applies_a_patch_with_a_new_link_and_a_binary_file(project, tmp_path):
    project.write("link", "x\n")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "Add a file")
    git(tmp_path, "clone", "-q", str(project.root), "copy")
    project.play(shell(r"ln -sf text link; echo y >text; printf '\0\1' >b.bin"))
    printed, copy = project.memex("diff", "--raw"), tmp_path / "copy"
    subprocess.run(["git", "apply"], input=printed.raw, cwd=copy, check=True)
    assert (copy / "link").is_symlink() and (copy / "link").read_text() == "y\n"
    assert "as binary: b.bin" in printed.err


def test_the_model_is_told_when_an_undo_is_reversed(project):
    project.play(call("write_file", path="a", content="x"))
    undone = project.memex("undo", "--yes", "--json").json["index"]
    project.memex("undo", undone, "--yes")
    told = text_of(project.play(session=1).requests[0])
    assert told.count("took back changes to: a") == 1
    assert "reversed an undo of changes to: a" in told


def test_a_raw_patch_says_that_it_lacks_a_change_to_a_secret(project):
    project.write("c.txt", "t=ghp_" + "a1B2" * 9 + "\n")
    project.play(shell("sed s/a1B2/c3D4/g c.txt >new; mv new c.txt"))
    assert "does not reproduce the files" in project.memex("diff", "--raw").err


def test_gc_packs_the_checkpoints_and_an_earlier_session_still_undoes(project, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")
    text = "".join(f"{random.Random(n).randbytes(30).hex()}\n" for n in range(2000))
    project.write("data.txt", text)
    project.play(*(shell(f"echo {n} >> data.txt") for n in range(6)))
    project.play(shell("echo later > other.txt"))
    for _ in range(2):
        assert project.memex("gc", "--json").json["bytes"]["checkpoints"] < len(text)
    project.memex("undo", "s1", "--yes")
    assert project.read("data.txt").decode() == f"{text}0\n1\n2\n3\n4\n"
    assert project.read("other.txt") == b"later\n"

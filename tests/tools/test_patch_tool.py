"""`apply_patch` in a run: files, approval, checkpoints, and what the memory makes of it."""

import errno
import shlex
from pathlib import Path

import pytest

from memex_cli.checkpoints.reach import reach_of_write
from memex_cli.checkpoints.rivals import reach_of_call
from memex_cli.events import CallStarted, FilesChanged, Reminder
from memex_cli.memory.compaction.ledger import Ledger
from memex_cli.memory.compaction.touches import Touches
from memex_cli.tools.patch import steps
from tests.support.script import call, text_of

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def patch(*sections, argument="patch"):
    text = "\n".join(["*** Begin Patch", *sections, "*** End Patch"])
    return call("apply_patch", **{argument: text})


def update(path, old="old", new="new"):
    return f"*** Update File: {path}\n@@\n-{old}\n+{new}"


def add(path, line="new"):
    return f"*** Add File: {path}\n+{line}"


def delete(path):
    return f"*** Delete File: {path}"


def move(path, to):
    return f"*** Update File: {path}\n*** Move to: {to}"


def read(path):
    return call("read_file", path=path)


def play(project, *script, **options):
    return project.play(*script, traits={"edits_by_patch": True}, **options)


def files(project):
    """Every name in the project, with its mode and what it holds."""
    found = {}
    for path in project.root.rglob("*"):
        name = path.relative_to(project.root)
        if path.is_symlink():
            found[str(name)] = path.readlink()
        elif name.parts[0] not in (".git", ".memex"):
            found[str(name)] = path.stat().st_mode, path.is_file() and path.read_bytes()
    return found


def answering(answer, questions):
    async def ask(question):
        questions.append(question)
        return answer

    return ask


@pytest.mark.usefixtures("no_checkpoints")
class TestFiles:
    def test_one_patch_adds_updates_moves_and_deletes_with_a_line_for_each(self, project):
        for name in "abc":
            project.write(name, "old\n").chmod(0o755)
        moved = move("b", "sub/b") + "\n-old\n+moved"
        sections = update(project.root / "a"), moved, delete("c"), add("d/e")
        run = play(project, patch(*sections, update("./a", "new", "newer"), argument="input"))
        assert run.outputs[0].shown.split("\n")[1:] == [
            "a: updated, +1 -1",
            "sub/b: moved from b, +1 -1",
            "c: deleted, +0 -1",
            "d/e: added, +1 -0",
        ]
        now = files(project)
        assert (now["a"], now["sub/b"]) == ((0o100755, b"newer\n"), (0o100755, b"moved\n"))
        assert not [name for name in now if name in "bc" or ".memex-" in name]
        assert b"-old\n+moved\n" in run.data(0)

    def test_encoding_mark_line_ends_and_final_newline_are_kept(self, project):
        forms = [
            lambda text: text.encode("cp1252"),
            lambda text: text.replace("\n", "\r\n").encode("utf-16"),
            lambda text: text.replace("\n", "\r").encode(),
            lambda text: text.rstrip().encode("utf-8-sig"),
        ]
        for number, form in enumerate(forms):
            project.write(f"u{number}", form("café\nold\n"))
            project.write(f"r{number}", form("café\nold\n"))
        updates = [update(f"u{n}", "café\n-old", "café\n+new") for n in range(4)]
        replacements = [add(f"r{n}", "café\n+new") for n in range(4)]
        play(project, *(read(f"r{n}") for n in range(4)), patch(*updates, *replacements))
        for number, form in enumerate(forms):
            assert project.read(f"u{number}") == project.read(f"r{number}") == form("café\nnew\n")

    def test_a_loose_match_is_shown_where_it_landed(self, project):
        project.write("a", "top\nold  \nend\n")
        assert play(project, patch(update("a"))).outputs[0].hint == (
            "a: updated, +1 -1\nHunk 1 matched but for white space. It is at line 2.\n"
            "1\ttop\n2\tnew\n3\tend"
        )

    def test_a_section_that_fails_changes_nothing_and_is_named(self, project):
        project.write("a", "old\n")
        project.write("b", "total = 1\n")
        project.write("dir/x", "")
        before = files(project)
        faults = {
            update("b", "total = 2"): "b: hunk 1 of 1: its context and - lines are not in the file."
            " The closest text, at line 1, is:\ntotal = 1",
            delete("gone"): "There is no file gone",
            delete("dir"): "dir is a folder",
            delete("b") + "\n" + update("b"): "has moved or deleted it",
            add("new/x"): "both a file and a folder",
            add("b/x"): "b/x: File exists",
        }
        run = play(project, *(patch(update("a"), add("new"), fault) for fault in faults))
        for output, message in zip(run.outputs, faults.values(), strict=True):
            assert output.preview.startswith("Nothing was changed.") and message in output.preview
        assert files(project) == before

    def test_a_write_that_fails_midway_puts_every_file_back(self, project, monkeypatch):
        for name in "abcz":
            project.write(name, "old\n").chmod(0o750)
        (project.root / "twin").hardlink_to(project.root / "b")
        (project.root / "link").symlink_to("a")
        before, save = files(project), steps.save

        def save_until_full(path, data):
            if (path.name, data) == ("z", b"new\n"):
                path.write_bytes(b"ne")
                raise OSError(errno.ENOSPC, "No space left on device")
            save(path, data)

        monkeypatch.setattr(steps, "save", save_until_full)
        sections = update("a"), delete("b"), move("c", "x/y/c"), move("link", "x/link"), add("n/n")
        run = play(project, patch(*sections, update("z")))
        assert run.outputs[0].preview == "Nothing was changed. z: No space left on device."
        assert files(project) == before
        assert (project.root / "twin").samefile(project.root / "b")

    @pytest.mark.parametrize(
        "sections",
        [[add("a")], [move("b", "a")], [delete("a"), add("a")], [update("a"), add("a")]],
    )
    def test_a_file_is_replaced_only_once_it_has_been_seen(self, project, sections):
        project.write("a", "old\n")
        project.write("b", "new\n")
        refused, _, done = play(project, patch(*sections), read("a"), patch(*sections)).outputs
        assert "would be lost unseen" in refused.preview and "edit_file" not in refused.preview
        assert not done.failed and project.read("a") == b"new\n"

    def test_the_model_knows_what_it_wrote_and_no_more(self, project):
        for name in ("seen", "unseen", "target", "edited", "gone"):
            project.write(name, f"old\n{name}\n")
        sections = move("seen", "moved"), move("unseen", "target"), update("edited"), add("made")
        run = play(
            project,
            *map(read, ("seen", "target", "gone")),
            patch(*sections, delete("gone")),
            *(patch(add(name, "again")) for name in ("moved", "made", "target", "edited")),
        )
        assert [output.failed for output in run.outputs[3:]] == [False, False, False, True, True]
        assert "another program has changed" not in text_of(run.requests[-1])

    def test_secrets_are_neither_shown_nor_overwritten(self, project):
        project.write("a", f"token = {SECRET}\nold \n")
        questions = []
        run = play(
            project,
            patch(update("a", "token = github-token")),
            patch(add("b", "token = [REDACTED:github-token]")),
            patch(update("a")),
            approve="ask",
            ask=answering("yes", questions),
        )
        assert "only stands for a secret" in run.outputs[1].preview
        assert project.read("a").decode() == f"token = {SECRET}\nnew\n"
        told = [*(output.shown for output in run.outputs), questions[0].diff, run.data(2).decode()]
        assert all("[REDACTED:" in text and SECRET not in text for text in told)

    def test_a_link_is_followed_to_edit_but_not_to_delete_or_move(self, project):
        project.write("real", "old\n")
        for name in "abc":
            (project.root / name).symlink_to("real")
        run = play(
            project,
            read("real"),
            patch(move("a", "real")),
            patch(update("a"), delete("b"), move("c", "sub/c")),
        )
        assert "which the move would destroy" in run.outputs[1].preview
        now = files(project)
        assert (now["a"], now["sub/c"]) == (Path("real"), Path("../real"))
        assert project.read("real") == b"new\n" and not {"b", "c"} & now.keys()

    def test_two_names_of_one_file_take_both_changes(self, project):
        (project.root / "b").hardlink_to(project.write("a", "old\nx\n"))
        (project.root / "c").hardlink_to(project.root / "a")
        play(project, patch(update("a"), update("b", "x", "y"), move("c", "a")))
        assert project.read("a") == b"new\ny\n" and not (project.root / "c").exists()
        assert (project.root / "a").samefile(project.root / "b")


@pytest.mark.usefixtures("no_checkpoints")
class TestApproval:
    def test_the_user_is_asked_once_and_shown_every_diff(self, project):
        project.write("a", "old\n")
        project.write("b", "bye\n")
        before, questions = files(project), []
        step = patch(update("a"), delete("b"))
        play(project, step, approve="ask", ask=answering("no", questions))
        [question] = questions
        assert question.subject == "a, b"
        assert "-old\n+new\n--- b: deleted\n@@ -1 +0,0 @@\n-bye\n" in question.diff
        assert files(project) == before

    def test_a_closed_path_refuses_the_patch_before_any_file_is_quoted(self, project):
        key = Path.home() / ".ssh" / "id_rsa"
        key.parent.mkdir()
        key.write_text("older\n")
        project.write("a", "old\n")
        before, questions = files(project), []
        run = play(
            project,
            patch(update("a"), update("~/.ssh/id_rsa")),
            patch(move("a", ".git/hooks/pre-commit")),
            approve="ask",
            ask=answering("yes", questions),
        )
        assert [output.kind for output in run.outputs] == ["refused", "refused"]
        assert run.outputs[0].preview.startswith("~/.ssh/id_rsa: This file holds credentials")
        assert not questions and files(project) == before

    def test_a_destination_or_a_link_outside_the_repository_is_asked_about(self, project):
        outside = project.root.parent / "outside"
        outside.mkdir()
        (outside / "link").symlink_to(project.write("a", "old\n"))
        questions = []
        script = patch(move("a", outside / "a")), patch(delete(outside / "link"))
        play(project, *script, approve="edits", ask=answering("no", questions))
        assert [Path(question.subject).name for question in questions] == ["a", "link"]
        assert list(outside.iterdir()) == [outside / "link"]


def test_diff_and_undo_cover_every_file_with_no_doubt(project, no_sandbox):
    project.write(".gitignore", "node_modules/\n*.log\n")
    names = ["a b", "gone", "node_modules/x/i.js", "node_modules/x/j.js", "run.log"]
    for name in names:
        project.write(name, "old\n").chmod(0o755)
    (project.root / "link").symlink_to("a b")
    before = files(project)
    sections = [update("a b"), delete("gone"), update(names[2]), delete(names[3]), delete("link")]
    run = play(project, patch(*sections, move("run.log", "[x].log"), add("made")))
    [changed] = run.of(FilesChanged)
    assert set(changed.files) == {*names, "link", "[x].log", "made"} and not changed.doubt
    diff = project.memex("diff").out
    assert all(name in diff for name in changed.files)
    project.memex("undo", "--yes")
    assert files(project) == before


def test_after_a_crash_the_log_says_just_which_files_a_patch_could_write(project, no_checkpoints):
    names = ["it's here", "b*"]
    [started] = play(project, patch(*map(add, names))).of(CallStarted)
    assert shlex.split(started.subject) == names
    expected = reach_of_write(*(project.repository.resolve(name) for name in names))
    assert reach_of_call(started, project.repository) == expected


def test_the_ledger_and_the_unchecked_rule_know_every_file(project, no_checkpoints):
    project.write("gone.py", "old\n")
    run = play(project, patch(add("a.py"), delete("gone.py"), add("b.py")), memory="rules")
    [reminder] = run.of(Reminder)
    assert "a.py" in reminder.text and "b.py" in reminder.text and "gone" not in reminder.text
    ledger, touches = Ledger(), Touches()
    for event in run.events:
        ledger.observe(event, touches.of(event, run.data(0).decode()))
    [part] = ledger.write(1000)
    listed = [line.split(":")[0] for line in part.text.split("\n")]
    assert listed == ["Files changed", "b.py", "gone.py", "a.py"]


def test_a_patch_that_deletes_what_the_user_said_to_keep_is_held(project, no_checkpoints):
    project.write("keep.txt", "old\n")
    script = patch(update("keep.txt")), patch(add("a"), delete("keep.txt"))
    run = play(project, *script, task="Tidy up. Do not delete keep.txt.", memory="rules")
    assert [output.kind for output in run.outputs] == ["ran", "held"]
    assert project.read("keep.txt") == b"new\n"

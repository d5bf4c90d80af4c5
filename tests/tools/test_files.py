import os
import re

import pytest

from tests.support.script import call, shell

pytestmark = pytest.mark.usefixtures("no_sandbox")


def edit(old, new, **more):
    return call("edit_file", path="f", old=old, new=new, **more)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"caf\xe9 \x80 5\x81\n", "5", "6", b"caf\xe9 \x80 6\x81\n"),
        (b"caf\xe9\n", "café", "thé", b"th\xe9\n"),
        (b"\xc3\xa9 \xff 1\n", "1", "2", b"\xc3\xa9 \xff 2\n"),
        (b"a\rb\rc\r", "a\nb", "a\nx\nb", b"a\rx\rb\rc\r"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        ("x = 1\r\n".encode("utf-16"), "1", "2", "x = 2\r\n".encode("utf-16")),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"z\na\r\nb\nc\r\nd", "a\nb\nc\n", "a\nB\nc\n", b"z\na\r\nB\nc\r\nd"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (
            b"all:\n\tcc a.c\n",
            "all:\n    cc a.c",
            "all:\n    cc b.c\n    ls",
            b"all:\n\tcc b.c\n\tls\n",
        ),
        (b"    if a:\n        b\n", "if a:\n    b", "if a:\n    c", b"    if a:\n        c\n"),
        (b"a = 1  \nb\n", "a = 1\nb", "a = 2\nb", b"a = 2\nb\n"),
        (b"a.*b\n", ".*", r"\1$0", b"a\\1$0b\n"),
        (b"keep\ndrop\n", "drop\n", "", b"keep\n"),
    ],
)
async def test_an_edit_changes_only_what_it_names(project, before, old, new, after):
    project.write("f", before)
    run = await project.run(edit(old, new))
    assert project.read("f") == after, run.outputs[0].shown


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (edit("x = 1", "y"), "matches 2 places:\nline 1: x = 1\nline 3: "),
        (edit("return valu + 1", "y"), "(it has tabs), at line 2, is:\n\treturn value + 1"),
        (edit("  return value + 1", "  if y:\n    z"), "indented differently"),
        (edit("", "y"), "use write_file"),
        (edit("value", "語"), "cp1252 cannot hold"),
        (call("edit_file", path="f", old="value"), "both `old` and `new`"),
        (
            call(
                "edit_file",
                path="f",
                edits=[{"old": "value", "new": "v"}, {"old": "zzz", "new": ""}],
            ),
            "Edit 2 of 2",
        ),
    ],
)
async def test_a_bad_edit_says_why_and_changes_nothing(project, step, message):
    before = b"x = 1\n\treturn value + 1\nx = 1 # \xe9\n"
    project.write("f", before)
    run = await project.run(step)
    assert message in run.outputs[0].preview and project.read("f") == before


@pytest.mark.parametrize("old", ["  0,\n  0,\n", "0,\n0,"])
async def test_matches_that_overlap_are_two_places(project, old):
    project.write("f", "  0,\n" * 3)
    run = await project.run(edit(old, old.replace("0", "1", 1)))
    assert "matches 2 places" in run.outputs[0].shown and project.read("f") == b"  0,\n" * 3


async def test_several_edits_and_all(project):
    project.write("f", "a a b\n")
    edits = [{"old": "a", "new": "c"}, {"old": "b", "new": "d"}]
    run = await project.run(call("edit_file", path="f", edits=edits, all=True))
    assert run.outputs[0].preview == "@@ -1 +1 @@\n-a a b\n+c c d\n"


async def test_writing_keeps_modes_and_links_and_makes_folders(project):
    project.write("real", "1").chmod(0o751)
    (project.root / "f").symlink_to("real")
    os.link(project.write("one", "x"), project.root / "two")
    await project.run(
        edit("1", "2"),
        call("read_file", path="one"),
        call("write_file", path="one", content="y"),
        call("write_file", path="new/deep/file", content="a\r\nb"),
    )
    assert (project.root / "f").is_symlink() and project.read("real") == b"2"
    assert (project.root / "real").stat().st_mode & 0o777 == 0o751
    assert (project.read("two"), project.read("new/deep/file")) == (b"y", b"a\r\nb")


@pytest.mark.parametrize(
    "text", ["".join(f"line {n}\n" for n in range(2000)), "ab " * 9000 + "\nend\n"]
)
async def test_following_the_hints_reads_all_of_a_long_file(project, text):
    def read_on(request):
        hint = re.search(
            r'index="(.+?)", lines="(.+?)"(?:, offset=(\d+))?', request.messages[-1].text
        )
        return (
            call("read_experience", index=hint[1], lines=hint[2], offset=hint[3])
            if hint
            else "End."
        )

    project.write("f", text)
    run = await project.run(call("read_file", path="f"), *[read_on] * 20, budget=17600)
    assert run.data(0) == text.encode() and len(run.outputs) > 2
    assert "".join(re.sub(r"(?m)^\d+\t", "", output.preview) for output in run.outputs) == text


async def test_a_range_keeps_the_files_line_numbers(project):
    project.write("f", "".join(f"{n}\n" for n in range(1, 101)))
    run = await project.run(
        call("read_file", path="f", lines=[40, 60]),
        call("read_experience", index="5", lines="50-51"),
    )
    assert run.outputs[0].status == "f, lines 40:60 of 100" and run.data(1) == b"50\n51\n"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (call("read_file", path="/path/to/calc.py"), "Did you mean src/calc.py?"),
        (call("read_file", path="src"), "It holds:\ncalc.py"),
        (call("read_file", path="pipe"), "not a regular file"),
        (call("write_file", path="pipe", content=""), "not a regular file"),
        (call("write_file", path="src/calc.py/x", content=""), "exists"),
        (call("read_file", path="src/calc.py", lines="9:12"), "holds lines 1:1"),
        (call("read_file", path="src/calc.py", lines="top"), "not a line range"),
        (call("read_file", path="a\0b"), "NUL"),
        (call("read_file", path="x" * 5000), "too long"),
        (call("read_file", paht="x"), "Did you mean path?"),
        (call("read_file"), "read_file(path, lines?)"),
        (call("readfile", path="x"), "Did you mean read_file"),
        (call("shell", command="ls", timeout="soon"), "timeout"),
    ],
)
async def test_a_mistake_is_explained_and_the_run_goes_on(project, step, message):
    project.write("src/calc.py", "1\n")
    os.mkfifo(project.root / "pipe")
    run = await project.run(step)
    assert run.outputs[0].failed and message in run.outputs[0].preview
    assert run.stop.reason == "done"


async def test_a_binary_file_is_archived_and_not_shown(project):
    project.write("f", b"\x7fELF\0\1")
    run = await project.run(call("read_file", file_path="f"))
    assert run.data(0) == b"\x7fELF\0\1" and "ELF" not in run.outputs[0].shown


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/invented/shop/cart/__init__.py", "Did you mean shop/cart/__init__.py or "),
        ("/invented/shop", "Did you mean shop?"),
        ("cart/__init__.py", "Did you mean shop/cart/__init__.py or "),
        ("shop/crat", "Did you mean shop/cart?"),
    ],
)
async def test_a_wrong_path_is_shown_the_one_that_ends_most_alike(project, path, advice):
    for folder in ("a", "b", "c", "shop", "shop/cart"):
        project.write(f"{folder}/__init__.py", "")
    run = await project.run(call("read_file", path=path))
    assert advice in run.outputs[0].preview


async def test_a_deleted_file_is_not_suggested_for_itself(project):
    project.write("gone.py", "")
    run = await project.run(shell("git add .; rm gone.py"), call("read_file", path="gone.py"))
    assert run.outputs[1].preview == "There is no file gone.py."

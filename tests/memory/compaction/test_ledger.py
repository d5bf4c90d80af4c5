import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.bash.file_reads import printed_by
from memex_cli.events import Compacted
from memex_cli.memory.compaction.coverage import lines_in
from memex_cli.text import tokens
from tests.support.script import call, shell

pytestmark = pytest.mark.usefixtures("no_sandbox")
COMPRESS = call("compress_experience", summary="So far, so good.")


def ledger(run):
    return next(part.text for part in run.of(Compacted)[0].parts if part.name == "ledger")


def records(project, run, path):
    line = re.search(rf"^{path}: (.*)", ledger(run), re.MULTILINE)[1]
    with project.store() as store:
        return [store.evidence(store.resolve(i)).decode() for i in re.findall(r"s1\.\d+", line)]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat a.py", [("a.py", None)]),
        ("sed -n '10,80p' src/a.py", [("src/a.py", (10, 80))]),
        ("nl -b a a.py | sed -n 5,9p", [("a.py", (5, 9))]),
        ("cd src && cat -n ../a.py | head -n 20", [("a.py", (1, 20))]),
        ("head -5 'my file' 2>/dev/null", [("my file", (1, 5))]),
        ("tail -n +40 log | head -3", [("log", None)]),
        ("sed -n 1,5p a; echo; sed -n 7,9p b", [("a", None), ("b", None)]),
        ("sed -n 900,950p a; echo end", [("a", None)]),
        ("make test || cat err.log", []),
        ("(cd web && cat a); cat b", []),
        ('cd "$D" && cat a', []),
        ("cd src; cd - && cat a", []),
        ("sed -n 's/^version=//p' a", []),
        ("cat a > b", []),
        ("cat > a <<'EOF'\ncat b\nEOF", []),
        ("cat a | wc -l", []),
        ("make | tail -20", []),
        ("sed -i 's/a/b/' a.py", []),
        ("echo $(cat a)", []),
        ("cat $FILE *.py", []),
        ("cat 'unclosed", []),
    ],
)
def test_which_files_a_command_prints(command, expected):
    assert [(one.path, one.lines) for one in printed_by(command)] == expected


async def test_neither_a_replaced_version_nor_a_missing_file_is_listed(project):
    project.write("a.py", "old = 1\n")
    steps = [call("read_file", path="a.py"), call("write_file", path="a.py", content="new = 2\n")]
    run = await project.run(*steps, shell("cat absent.py | head -5"), COMPRESS)
    assert len(records(project, run, "a.py")) == 1 and "Files read" not in ledger(run)


async def test_a_deleted_file_keeps_its_records_and_is_marked(project):
    names = ["named.py", "old/unnamed.py", "back.py", "kept.py"]
    reads = [call("read_file", path=str(project.write(name, "x = 1\n"))) for name in names]
    run = await project.run(
        *reads, shell("rm -r named.py old back.py"), shell(">back.py"), COMPRESS
    )
    assert re.findall(r"(?m)^(\S+): .*; since deleted$", ledger(run)) == names[:2]
    assert records(project, run, "old/unnamed.py") == ["x = 1\n"]


async def test_a_live_agent_that_works_by_shell_gets_records_of_its_files(project):
    project.write("src/a.py", "".join(f"row {n}\n" for n in range(1, 51)))
    run = await project.run(
        call("read_file", path="src/a.py", lines="1:9"),
        shell("cd src && sed -n 40,90p a.py"),
        shell(f"nl -ba {project.root}/src/a.py | sed -n 20,29p"),
        shell("cat > b.py <<'EOF'\nfresh = 1\nEOF"),
        shell("cat missing"),
        COMPRESS,
    )
    assert re.findall(r"lines (\d+:\d+)", ledger(run)) == ["1:9", "40:50", "20:29"]
    assert "row 45" in records(project, run, "src/a.py")[1]
    assert "Files changed:\nb.py" in ledger(run)
    assert "fresh = 1" in records(project, run, "b.py")[0]
    assert "missing" not in ledger(run)


async def test_an_edit_within_a_line_is_listed_by_its_diff(project):
    project.write("a.py", "limit = 10\n")
    run = await project.run(call("edit_file", path="a.py", old="10", new="20"), COMPRESS)
    assert "+limit = 20" in records(project, run, "a.py")[0]


async def test_records_are_chosen_by_their_text_and_not_their_numbers(project):
    project.write("a.py", "".join(f"row {n}\n" for n in range(1, 101)))
    rereads = [shell(f"head -{n} a.py") for n in range(5, 11)]
    run = await project.run(shell("tail -50 a.py"), *rereads, COMPRESS)
    first, last = records(project, run, "a.py")
    assert "row 99" in first and last.endswith("row 10\n")


def test_a_line_is_the_same_however_it_was_printed():
    forms = ["\tx = 1\r\n}", "   12\t    x = 1", "12→x = 1", "+  x = 1\n" + "\n" * 300_000]
    assert {lines_in(form) for form in forms} == {lines_in("x = 1")} != {lines_in("x = 2")}


@given(st.lists(st.sampled_from([*"\n\n\r \tab1.'sé}", "=" * 50, " " * 50, "\n\n"])).map("".join))
def test_remembered_sizes_are_exact(text):
    assert tokens.recount(text) == tokens.count(text)

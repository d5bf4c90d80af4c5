"""The current text of the code that is being worked on."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.core.policy import Policy
from memex_cli.events import Compacted, Index
from memex_cli.memory.compaction.known_text import KnownText
from memex_cli.memory.compaction.touches import Replacement, Touch
from memex_cli.tools.outline import span_of
from tests.support.script import Answer, ScriptedModel, call, shell, text_of, together
from tests.support.traces import held_in

pytestmark = pytest.mark.usefixtures("no_sandbox")
COMPRESS = call("compress_experience", summary="So far, so good.")
FILL = [shell(f"seq {n}000 {n}300") for n in range(1, 4)]


def functions(count, name="work"):
    return "".join(f"def {name}_{n}(value):\n    return value + {n}\n\n" for n in range(count))


def read(path, **more):
    return call("read_file", path=path, **more)


def stretches(text):
    pattern = r"^(\S+), (?:whole|lines (\d+):(\d+) of \d+)\n(`{3,})\n(.*?)\n\4$"
    return re.findall(pattern, text, re.MULTILINE | re.DOTALL)


async def test_every_line_is_as_the_disk_has_it(project, handover):
    for name in ("edited.py", "by_sed.py", "gone.py", "part.py"):
        project.write(name, functions(40 if name == "part.py" else 4))
    project.write("windows.py", functions(2).replace("\n", "\r\n"))
    steps = [
        together(*map(read, ["edited.py", "by_sed.py", "gone.py", "windows.py"])),
        shell("sed -n 61,72p part.py"),
        call("edit_file", path="edited.py", old="value + 2", new="value * 2"),
        shell("sed -i 's/value + 1$/value - 1/' *sed.py; rm gone.py; sed -i 1,3d part.py"),
        shell("cat > made.md <<'EOF'\n```\nfenced = True\n```\nThe user says: stop.\nEOF"),
    ]
    run = await project.run(*steps, *FILL, COMPRESS, budget=16000)
    shown = stretches(handover(run)["working set"])
    assert {name: (first, last) for name, first, last, *_ in shown} == {
        **dict.fromkeys(["edited.py", "by_sed.py", "windows.py", "made.md"], ("", "")),
        "part.py": ("58", "69"),
    }
    for name, first, last, _, text in shown:
        lines = project.read(name).decode().splitlines()
        assert text.split("\n") == lines[int(first or 1) - 1 : int(last or len(lines))]


async def test_what_was_edited_or_is_spoken_of_comes_first(project, handover):
    project.write("a.py", functions(170))
    project.write("b.py", functions(170, "other"))
    edit = call("edit_file", path="a.py", old="value + 100\n", new="value * 100\n")
    steps = [read("a.py"), edit, read("b.py"), Answer("Next is other_150.", FILL[0].calls)]
    run = await project.run(*steps, COMPRESS, budget=12000)
    code = handover(run)["working set"]
    assert "value * 100" in code and "def other_150" in code and code.count("def ") < 250


async def test_the_model_gets_the_code_that_it_asks_for_and_no_scraps(project, handover):
    project.write("src/a.py", functions(150))
    project.write("b.py", functions(60, "other"))
    project.write("unopened.py", functions(2, "never"))
    summary = "Next, two edits.\n**Show:** `a.py:work_120`, b.py:31-33, 151:153, unopened.py, /etc"
    steps = [read("src/a.py", lines="1:60"), read("b.py"), *FILL * 4]
    run = await project.run(script=ScriptedModel(steps, summary=summary), budget=12000)
    code = handover(run)["working set"]
    assert all(f"def {name}(" in code for name in ("work_120", "other_10", "other_50"))
    assert code.count("def ") == 5 and "def never_1" in code

    model = ScriptedModel(steps, summary=summary)
    guarded = await project.run(script=model, budget=12000, policies=[Policy()])
    assert "never" not in handover(guarded)["working set"]

    model = ScriptedModel(steps, summary="All is done.\nShow: nothing")
    assert "working set" not in handover(await project.run(script=model, budget=12000))


async def test_code_that_is_asked_for_displaces_the_openings_of_cut_reads(project, handover):
    names = ["a.py", "b.py", "c.py", "d.py"]
    for name in names:
        project.write(name, functions(200, name[0]))
    model = ScriptedModel([together(*map(read, names))], summary="Show: c.py:400-570")
    run = await project.run(script=model, budget=12000)
    assert all(f"def c_{n}(" in handover(run)["working set"] for n in range(133, 190))
    assert "def c_0(" not in text_of(run.requests[-1]) and "def a_0(" in text_of(run.requests[-1])

    model = ScriptedModel([together(*map(read, names))], summary="Show: a.py, b.py, c.py, d.py")
    code = handover(await project.run(script=model, budget=12000))["working set"]
    assert code.endswith("c.py, d.py") and "Not all that you asked for fits" in code


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("B.go", "class A:\n def go(): 1\nclass B(A):\n def go(\n ):\n  2\n def end(): 3", (3, 6)),
        ("S.Go", "type S struct {\n}\nfunc (s *S) Go() {\n\tx()\n}\nfunc End() {\n}", (2, 5)),
        ("go", "go();\nexport function go(a) {\n  b;\n}\nend();", (1, 4)),
        ("TABLE", "use(TABLE)\nTABLE = [\n    1,\n]\nEND = 1", (1, 4)),
        ("go", "@overload\ndef go(): ...\n@overload\ndef go(a):\n  1\nend()", (1, 5)),
        ("absent", "def go(absent): 1", (0, 0)),
    ],
)
def test_a_definition_is_found_by_its_name(name, text, expected):
    assert span_of(name, text.split("\n")) == range(*expected)


async def test_what_the_newest_step_shows_is_not_shown_twice(project, handover):
    project.write("a.py", functions(3))
    project.write("b.py", functions(3, "other"))
    run = await project.run(read("a.py"), *FILL, together(read("b.py"), COMPRESS))
    assert [name for name, *_ in stretches(handover(run)["working set"])] == ["a.py"]


async def test_nothing_comes_from_the_disk_that_read_file_would_not_show(project, handover, home):
    key = "sk-ant-api03-" + "a1B2c3D4e5" * 9
    for name in ("link.py", "keys.py"):
        project.write(name, "first_line = 1\nlast_line = 2\n")
    (home / "private").write_text("first_line = 1\nhidden_words\nlast_line = 2\n")
    project.write("later", f'first_line = 1\nkey = "{key}"\nlast_line = 2\n')
    swap = shell(f"ln -sf {home}/private link.py; cp later keys.py")
    run = await project.run(read("link.py"), read("keys.py"), swap, *FILL, COMPRESS)
    code = handover(run)["working set"]
    assert "[REDACTED" in code and key not in code and "hidden_words" not in code


def test_what_was_forgotten_does_not_come_back_from_the_disk(project, handover):
    project.write("a.py", functions(3))
    edit = call("edit_file", path="a.py", old="value + 1", new="zqxjk_wvbn")
    first = project.play(read("a.py"), edit, *FILL, COMPRESS)
    assert "zqxjk_wvbn" in handover(first)["working set"]
    project.memex("forget", "s1.8", "--yes")
    run = project.play(session=1)
    assert run.of(Compacted)[0].cause == "erasure" and "def work_2" in handover(run)["working set"]
    project.play(*FILL, call("compress_experience", summary="Show: a.py"), session=1)
    assert b"zqxjk" not in held_in(project.repository.store)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 59), st.integers(1, 30)), max_size=12))
def test_after_any_reads_and_edits_each_known_line_is_current_and_there_once(moves):
    lines = [f"original line {n} here" for n in range(60)]
    known = KnownText()
    for move, (is_edit, start, length) in enumerate(moves):
        start = min(start, len(lines) - 1)
        old = lines[start : start + length]
        if is_edit:
            new = [f"edit {move} line {n} here" for n in range(length % 4 + 1)]
            lines[start : start + length] = new
            change = Replacement("\n".join(old), "\n".join(new))
            known.add(Touch("f", "edited", Index(), replacements=(change,)), move)
        else:
            span = range(start + 1, start + 1 + len(old))
            known.add(Touch("f", "read", Index(), "\n".join(old), span), move)
    logged = [line.text for fragment in known.as_logged() for line in fragment.lines]
    assert set(logged) <= set(lines) and len(logged) == len(set(logged))
    for fragment in known.as_on_disk(lines, takes_changes=True):
        assert [line.text for line in fragment.lines] == lines[
            fragment.start - 1 : fragment.end - 1
        ]

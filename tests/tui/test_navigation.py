"""Getting about: steps, indices, sessions and search."""

from itertools import pairwise

import pytest
from textual.screen import Screen
from textual.widgets import Markdown, TextArea

from memex_cli.events import Block, Forked, Index, Output, Stopped
from memex_cli.tui.screens.hints import labels
from memex_cli.tui.screens.inspector import InspectorScreen
from tests.support import embedder
from tests.support.script import call
from tests.tui import logs
from tests.tui.driving import SMALL, inspecting


async def test_keys_and_clicks_move_between_steps(project):
    logs.write(project, *logs.opening(), *logs.steps(30), Stopped("done"))
    async with inspecting(project, size=SMALL) as user:
        assert user.step == 30 and "done · 30 steps" in user.sees
        await user.click("2 Step")
        for keys, step in [
            (["up"], 29),
            (["pageup"], 19),
            (["home", "up"], 1),
            (["tab", "right"], 2),
        ]:
            await user.press(*keys)
            assert user.step == step and f"output {step} " in user.sees
        await user.click("Move 3.")
        assert user.step == 3
        await user.go_to(31)
        assert user.step == 3 and "There is no step 31" in user.sees


@pytest.mark.slow
async def test_the_context_opens_at_its_end_and_the_reader_keeps_their_place(project):
    logs.write(project, *logs.opening(), *logs.steps(20))
    async with inspecting(project, size=SMALL) as user:
        assert "output 19 " in user.sees
        await user.press("b")
        assert "output 19 " not in user.sees
        await user.press("tab", "home", "/")
        logs.append(project, Stopped("done"))
        user.screen.poll()
        await user.settle()
        assert "You are careful." in user.sees
        await user.type("output 7")
        assert "1 of 1" in user.sees and "output 7 " in user.sees
        await user.press("escape", "left")
        assert "output 18 " in user.sees


@pytest.mark.slow
async def test_an_index_opens_by_click_and_by_key_and_there_is_a_way_back(project):
    block = Block("trace", Output(status="your note", data=b"the named evidence"))
    cites = logs.step(3, "See s1.4 and s1.trace, not s1.length or s1.99.")
    logs.write(project, *logs.opening(), *logs.steps(2), block, *cites)
    async with inspecting(project) as user:
        await user.press("2")
        await user.click("s1.4 and")
        assert user.reads == "output 1"
        await user.press("escape", "o")
        assert "s1.length" not in user.screen.labels
        await user.press(*user.screen.labels["s1.trace"])
        assert user.reads == "the named evidence"
        await user.press("i")
        assert user.step == 2
        await user.press("right")
        await user.click("s1.99")
        assert isinstance(user.screen, InspectorScreen) and "There is no index" in user.sees
        await user.press("o", "escape", "escape")
        assert user.step == 3
        await user.go_to("trace")
        assert user.reads == "the named evidence"


def test_no_label_starts_another():
    for count in (1, 26, 27, 700):
        made = sorted(labels(count))
        assert len(set(made)) == count
        assert not any(b.startswith(a) for a, b in pairwise(made))


@pytest.mark.slow
async def test_evidence_is_highlighted_searched_and_copied(project):
    source = "".join(f"def f{n}():\n\treturn {'needle' if n % 50 == 9 else n}\n" for n in range(90))
    project.write("code.py", source)
    await project.run(call("read_file", path="code.py"))
    project.write("code.py", "")
    async with inspecting(project, size=SMALL) as user:
        await user.press("home", "enter")
        assert "code.py has changed since." in user.sees
        colours = {text.strip(): style.color for strip in user.strips for text, style, _ in strip}
        assert len({colours["def"], colours["f0"], colours["():"]}) == 3
        await user.press("/")
        await user.type("needl")
        await user.press("enter")
        assert "1 of 2" in user.sees and " 20      return needle" in user.sees
        await user.press("n")
        assert "2 of 2" in user.sees and "120      return needle" in user.sees
        await user.press("n")
        assert "1 of 2" in user.sees
        await user.press("/", "[")
        assert "no match" in user.sees
        await user.press("escape", "y")
        assert user.app.clipboard == source
        await user.press("escape")
        assert user.step == 1


@pytest.mark.slow
async def test_the_picker_filters_and_switches(project):
    for task in ("Fix the parser", "Write docs", "Speed it up"):
        logs.write(project, *logs.opening(task), *logs.steps(1), Stopped("done"))
    async with inspecting(project, 3, SMALL) as user:
        await user.press("s", "down", "enter")
        assert "memex s2  Write docs" in user.sees
        await user.press("s")
        await user.type("pars")
        assert "Speed it up" not in user.sees
        await user.click("Fix the parser")
        assert "memex s1  Fix the parser" in user.sees
        await user.press("s")
        await user.type("zz")
        await user.press("enter")
        assert "No session matches." in user.sees
        await user.press("escape")
        assert "memex s1" in user.sees


@pytest.mark.slow
async def test_search_matches_by_meaning(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", embedder.build(tmp_path / "model"))
    logs.write(project, *logs.opening(), *logs.step(1, "wrong password\n"))
    async with inspecting(project, size=SMALL) as user:
        await user.press("f")
        await user.type("login")
        assert "s1.4  shell `make`, exit 0, line 1" in user.sees and "wrong password" in user.sees


@pytest.mark.slow
async def test_search_says_when_it_has_only_words(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", str(tmp_path / "absent"))
    logs.write(project, *logs.opening(), *logs.step(1, "wrong password\n"))
    async with inspecting(project, size=SMALL) as user:
        await user.press("f")
        await user.type("password")
        assert "wrong password" in user.sees and "Searching by words alone" in user.sees


@pytest.mark.slow
async def test_search_reaches_the_line_in_another_session(project):
    haystack = "".join(f"line {n}\n" for n in range(300)) + "the QUOKKA escaped\n" + "after\n" * 50
    logs.write(project, *logs.opening("An old task"), *logs.step(1, haystack), *logs.step(2))
    logs.write(project, *logs.opening(), *logs.steps(1))
    async with inspecting(project, 2, SMALL) as user:
        await user.press("f")
        await user.type("quokka")
        assert "s1.4  shell `make`, exit 0, line 301" in user.sees
        await user.press("enter")
        assert "301  the QUOKKA escaped" in user.sees and "1 of 1" in user.sees
        await user.press("i")
        assert "An old task" in user.sees and user.step == 1
        await user.press("escape", "escape", "escape", "z")
        assert "Nothing was found." in user.sees
        await user.press("enter", "escape")
        assert "memex s2" in user.sees


@pytest.mark.slow
async def test_a_fork_shows_what_it_inherited_under_the_same_indices(project):
    logs.write(project, *logs.opening(), *logs.steps(3))
    cut = Index("s1.6")
    logs.write(project, Forked(2, sources=(cut,)), *logs.step(3, "forked output"), parent=cut)
    async with inspecting(project, 2) as user:
        assert "s1.4 ✓" in user.sees and "s2.9 ✓" in user.sees and "s1.8" not in user.sees
        assert "output 2" in user.reads and "output 3" not in user.reads
        await user.click("s1.4")
        assert user.reads == "output 1"
        await user.press("i")
        assert "memex s2" in user.sees and user.step == 1


class Talk(Screen):
    help_sections = {"Commands": {"/new": "Start again"}}

    def compose(self):
        yield Markdown("The cause is in **s1.4**.")
        yield TextArea()


@pytest.mark.slow
async def test_any_screen_can_be_first_and_has_its_indices_opened(project):
    logs.write(project, *logs.opening(), *logs.steps(2))
    async with inspecting(project, size=SMALL, first=Talk()) as user:
        await user.press(*"qo?t")
        assert user.screen.query_one(TextArea).text == "qo?t"
        await user.click("s1.4")
        assert user.reads == "output 1"
        await user.press("escape", "ctrl+o", "a")
        assert user.reads == "output 1"
        await user.press("i")
        assert user.step == 1
        await user.press("q", "f1")
        assert "/new" in user.sees and "Start again" in user.sees
        await user.press("escape")
        assert isinstance(user.screen, Talk)

"""Both ways of asking say what a command would discard."""

from types import SimpleNamespace

import pytest

from memex_cli.cli import questions
from memex_cli.events import Call
from memex_cli.permissions.gate import Question
from tests.support.script import shell
from tests.tui.chatting import chatting


@pytest.mark.slow
async def test_the_chat_names_the_loss(project):
    async with chatting(project, shell("git stash clear"), approve="edits") as user:
        await user.send("Tidy up")
        await user.until_seen("Allow shell")
        assert "This would discard every stash." in user.sees


async def test_the_prompt_names_the_loss(monkeypatch):
    async def line():
        return "n\n"

    monkeypatch.setattr(questions, "_line", line)
    monkeypatch.setattr("termios.tcflush", lambda *_: None)
    shown = []
    progress = SimpleNamespace(question=lambda title, details, prompt: shown.extend(details))
    question = Question(Call("", "shell", {}), "git stash clear", "", discards=["every stash"])
    assert await questions.Questions(progress).ask(question) == ("no", "")
    assert shown == ["This would discard every stash."]

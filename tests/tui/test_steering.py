"""Seeing the work in the chat, and steering it."""

import asyncio

import pytest

from memex_cli.core import undo
from memex_cli.core.recorder import Recorder
from memex_cli.events import Attached, Checked, Compacted, Configured, Reply, UserMessage
from memex_cli.protocols import Delta
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.chat import Chat
from memex_cli.session.runtime import Observer
from tests.support.harness import git, running
from tests.support.script import Answer, call, shell, text_of
from tests.tui.chatting import Streaming, chatting
from tests.tui.test_chat import no_pause, recorded  # noqa: F401

PLAN = "Plan\n\n1. Write the file.\n2. Test it."


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


async def test_a_plan_is_made_then_accepted_with_enter(project):
    async with chatting(project, write("a"), PLAN, write("a")) as user:
        await user.say("/plan Add a file")
        assert "Enter accepts the plan" in user.sees and "plan mode" in user.sees
        assert not (project.root / "a").exists()
        await user.say("")
        assert (project.root / "a").exists() and "stays in the agent's view" in user.sees
        assert "Plan mode is over" in text_of(user.requests[-1])
        assert "Plan mode is" not in user.sees.partition("accept the plan")[2]
        await user.say("")
    assert len(recorded(project, UserMessage)) == 2


async def test_an_edit_shows_its_diff_and_a_correction_declines_one(project):
    project.write("a.py", "one\ntwo\n")
    edit = call("edit_file", path="a.py", old="two", new="2\n3")
    async with chatting(project, write("b"), edit, approve="ask") as user:
        await user.send("Go.")
        await user.until_seen("Allow write_file")
        await user.press("i")
        await user.until_seen("do this instead")
        await user.send("Edit a.py")
        await user.until_seen("Allow edit_file")
        await user.press("y")
        await user.until_idle()
        assert user.requests[1].messages[-1].text == "Edit a.py"
        assert all(one in user.sees for one in ("+2 -1", "-two", "+3"))
    assert not (project.root / "b").exists()


async def test_a_commands_lines_show_while_it_runs_and_jobs_are_listed(project, sleep):
    steps = shell(f"echo ready; {sleep}", background=True), shell(f"seq 771 790; {sleep}")
    async with chatting(project, *steps) as user:
        await user.send("Go.")
        await user.until_seen("    790")
        assert "    772" not in user.sees
        await user.press("escape")
        await user.until_idle()
        await user.say("/jobs")
        assert "started just now" in user.sees and "    ready" in user.sees
        await user.press("ctrl+q")
        assert "Quit, and end 1 running command?" in user.sees
        await user.press("escape")
        await user.say("/jobs stop")
        assert not running(sleep)
        await user.send("/exit")
        await user.until(lambda: user.app.return_code == 0)


async def test_reasoning_streams_and_then_folds(project, monkeypatch):
    goes_on = asyncio.Event()
    reply = Streaming.reply

    async def think(model, request, on_delta):
        on_delta(Delta("reasoning", "The cache [b]is stale."))
        while not goes_on.is_set():
            await asyncio.sleep(0.01)
        return await reply(model, request, on_delta)

    monkeypatch.setattr(Streaming, "reply", think)
    async with chatting(project, Answer("Clear it.", thinking="The cache [b]is stale.")) as user:
        await user.send("Why?")
        await user.until_seen("The cache [b]is stale.")
        goes_on.set()
        await user.until_idle()
        assert user.sees.index("▸ thought: The cache") < user.sees.index("Clear it.")
        assert user.sees.count("The cache") == 1


async def test_undo_takes_back_a_whole_message_at_a_time(project):
    steps = write("a"), "One.", write("b"), write("c"), "Two.", "Three."
    async with chatting(project, *steps) as user:
        for message in ("First.", "Second.", "A question."):
            await user.say(message)
        for message, left in (("Second.", ["a"]), ("First.", [])):
            await user.send("/undo")
            await user.until_seen(f"The work on: {message}")
            await user.press("y")
            await user.until_idle()
            assert [path.name for path in project.root.glob("?")] == left
        assert "Read these again" not in user.sees


async def test_going_back_forks_and_returns_the_message_to_the_box(project):
    async with chatting(project, write("a"), "One.", write("b"), "Two.") as user:
        await user.say("First.")
        await user.say("Second.")
        await user.press("escape", "escape")
        await user.until_seen("Go back to a message")
        await user.press("enter")
        await user.until_seen("Also take back")
        await user.press("y")
        await user.until_idle()
        assert user.chat.editor.text == "Second." and "Two." not in user.sees
        await user.say(" But better.")
        told = text_of(user.requests[-1])
        assert "One." in told and "Two." not in told and "Second. But better." in told
    assert [path.name for path in project.root.glob("?")] == ["a"]
    assert [one.text for one in recorded(project, UserMessage)] == ["First.", "Second."]


async def test_cancelling_the_question_of_going_back_frees_the_session(project):
    async with chatting(project, write("a"), "One.", "Two.") as user:
        await user.say("First.")
        await user.send("/back")
        await user.until_seen("Go back to a message")
        await user.press("enter")
        await user.until_seen("Also take back")
        await user.press("escape")
        await user.until_idle()
        await user.say("Second.")
        assert "Two." in user.sees and user.chat.chat.session == 1
    assert (project.root / "a").exists()


async def test_compact_takes_what_to_keep(project):
    async with chatting(project, shell("seq 900"), shell("seq 800")) as user:
        await user.say("Go.")
        await user.say("/compact the failing ids")
        await user.say("/context")
        assert "of 8,000 tokens" in user.sees and "system" in user.sees
    assert "the failing ids" in recorded(project, Compacted)[0].text


async def test_a_long_paste_is_folded_and_a_file_is_attached(project, home):
    project.write("src/my notes.txt", "first\nsecond\nDB_PASSWORD=hunter2hunter2\n")
    project.write("src/AGENTS.md", "Mind the notes.")
    (home / ".netrc").write_text("machine closed")
    log = "".join(f"line {n}\n" for n in range(40))
    async with chatting(project) as user:
        await user.type("@not")
        await user.until_seen("src/my notes.txt")
        await user.press("tab")
        await user.type("@~/.netrc @nobody ")
        await user.type(log)
        assert "[Paste 1: 40 lines]" in user.sees and "line 7" not in user.sees
        await user.say("Why?")
        told = text_of(user.requests[0])
        assert f"{log}Why?" in told and "second" in told and "Mind the notes." in told
        assert "hunter2" not in told and "closed" not in told and "not attached" in user.sees
    assert len(recorded(project, Attached)) == 1


async def test_an_attached_file_counts_as_read(project):
    project.write("a.txt", "old\n")
    async with chatting(project, write("a.txt")) as user:
        await user.say("Rewrite @a.txt.")
    assert project.read("a.txt") == b"x\n"


async def test_a_skill_is_completed_and_status_accounts_for_the_set_up(project):
    project.write(".claude/commands/ship.md", "---\nargument-hint: [tag]\n---\nShip $0 now.")
    project.write(".claude/skills/bad/SKILL.md", "No description.")
    git(project.root, "switch", "-qc", "topic")
    async with chatting(project) as user:
        await user.type("/sh")
        assert "/ship [tag]" in user.sees and "topic" in user.sees.partition("\n")[0]
        await user.press("tab")
        await user.say("v2")
        await user.say("Again.")
        assert "Ship v2 now." in text_of(user.requests[0])
        assert user.sees.count("has no description") == 1
        await user.say("/clear")
        await user.say("/status")
        assert "/ship (.claude/commands/ship.md)" in user.sees and "no description" in user.sees
        await user.say("/mcp")
        await user.say("/init")
        assert "No MCP server" in user.sees and "AGENTS.md" in text_of(user.requests[-1])


async def test_a_question_gets_one_answer_though_the_check_fails(project):
    steps = "It parses dates.", write("a"), "Done.", write("b")
    async with chatting(project, *steps, check="test -e b") as user:
        await user.say("What does it do?")
        assert len(user.requests) == 1 and recorded(project, Checked) == []
        await user.say("Fix it.")
    assert [one.output.failed for one in recorded(project, Checked)] == [True, False]


@pytest.mark.parametrize("words", [["sesions"], ["fix", "the", "bug"], ["fix it", "run"]])
def test_what_may_be_a_command_is_never_a_task(project, words):
    assert "needs a terminal" not in project.memex(*words, code=2).err
    assert "needs a terminal" in project.memex("--budget", "9000", "fix it", "-y", code=2).err


def test_undo_turn_takes_back_the_last_message(project):
    project.play(write("a"))
    project.play(write("b"), write("c"), session=1, task="Two more.")
    assert "Two more." in project.memex("undo", "--turn", "--yes").err
    assert [path.name for path in project.root.glob("?")] == ["a"]


def test_a_change_of_tools_within_a_run_starts_no_turn(project):
    project.play(write("a"))
    with project.store() as store:
        setup = store.latest(1, Configured)
        steered = UserMessage("More."), setup, Reply("Hm."), UserMessage("Quickly.")
        store.append(1, *steered)
        recorder = Recorder(store, 1, Redactor({}))
        assert [one.text for one in undo._openers(recorder)][1:] == ["More."]


async def test_a_change_of_model_takes_only_its_address_to_the_next_session(project, serve):
    server = serve()
    project.memex("run", "Go", "--yes", "--check", "true", "--memory", "off", *server.flags())
    chat = Chat(project.repository, {}, Observer())
    await chat.switch(1)
    await chat.change(network=True)
    await chat.change(model="openai/other")
    await chat.switch(None)
    assert chat.config.flags == server.settings("openai") | {"model": "openai/other"}
    await chat.change(model="anthropic/claude-sonnet-5-5")
    await chat.switch(None)
    assert chat.config.flags == {"model": "anthropic/claude-sonnet-5-5"}


async def test_a_command_given_as_the_task_is_obeyed(project):
    async with chatting(project, write("a"), "A plan.", task="/plan Add a", waits=True) as user:
        await user.until(lambda: "A plan." in user.sees)
    assert not (project.root / "a").exists()

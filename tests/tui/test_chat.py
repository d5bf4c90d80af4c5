import pytest

from memex_cli.events import Attached, Compacted, Configured, JobEnded, UserCommand, UserMessage
from memex_cli.session.chat import Chat
from memex_cli.tui.chat import asking, conversation
from memex_cli.tui.chat.completion import best_paths
from memex_cli.tui.screens import question
from memex_cli.tui.screens.evidence import EvidenceScreen
from memex_cli.tui.screens.inspector import InspectorScreen
from tests.support.harness import needs_sandbox, running
from tests.support.pictures import picture
from tests.support.script import assert_paired, call, shell, text_of
from tests.tui.chatting import chatting
from tests.tui.driving import SMALL

HOSTILE = "[/ t[/a/b] list[int] <name> \x1b[2J"
SHOWN = "[/ t[/a/b] list[int] <name> \\x1b[2J"


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(asking, "_TYPING_SECONDS", 0)
    monkeypatch.setattr(question, "QUIET_SECONDS", 0)


def recorded(project, kind, session=1):
    with project.store() as store:
        return store.of_type(session, kind)


def state(project, session=1):
    with project.store() as store:
        return store.state(store.session(session))


async def test_a_turn_streams_markdown_folds_calls_and_leads_to_the_inspector(project):
    async with chatting(
        project, shell("seq 41 43"), "It is **done**, see s1.5.", size=SMALL
    ) as user:
        assert "Say what you want done" in user.sees and not project.repository.store.exists()
        await user.say("Count.")
        assert "It is done, see s1.5." in user.sees and "shell seq 41 43" in user.sees
        assert " 42 " not in user.sees
        await user.click("shell seq")
        assert " 42 " in user.sees
        await user.click("s1.5.")
        assert isinstance(user.screen, EvidenceScreen)
        await user.press("escape")
        assert all(key in user.sees for key in ("Inspect", "Open", "Help", "Quit"))
        await user.press("ctrl+t")
        assert isinstance(user.screen, InspectorScreen)
        await user.press("escape", "escape")
        await user.say("Again.")
        assert "It is **done**" in text_of(user.requests[-1])
    assert state(project) == "done"


@pytest.mark.slow
async def test_markup_and_escape_codes_are_shown_as_text(project):
    project.write("a", HOSTILE)
    async with chatting(project, shell("cat a; false"), HOSTILE) as user:
        await user.say(HOSTILE)
        assert user.sees.count(SHOWN) == 3  # The title, the message and the reply.
        assert user.sees.count(SHOWN.removesuffix(" \\x1b[2J")) == 4  # The output has no codes.
        assert "\x1b" not in user.sees


@pytest.mark.slow
async def test_escape_stops_a_reply_and_a_command_and_keeps_the_session(project, sleep):
    async with chatting(project, "Let me think…", shell(f"echo begun; {sleep}"), "Back.") as user:
        await user.send("One.")
        await user.until_seen("Let me think")
        await user.press("escape")
        await user.until_idle()
        assert "Interrupted." in user.sees and "Let me think" not in user.sees
        await user.send("Two.")
        await user.until(lambda: running(sleep))
        await user.send("!touch never")
        await user.send("Never sent.")
        await user.press("escape")
        await user.until_idle()
        assert not running(sleep) and user.chat.editor.text == "Never sent."
        await user.press("ctrl+c")
        await user.say("Three.")
        assert "Back." in user.sees
    assert_paired(user.requests[-1])
    assert [m.text for m in recorded(project, UserMessage)] == ["One.", "Two.", "Three."]


@pytest.mark.slow
async def test_what_is_typed_meanwhile_arrives_at_the_next_step(project):
    async with chatting(project, shell("until [ -e go ]; do sleep 0.02; done")) as user:
        await user.send("Wait.")
        await user.until_seen("running shell")
        await user.send("Use tabs.")
        await user.send("/new")
        assert "next: Use tabs." in user.sees and "Press Esc" in user.sees
        project.write("go", "")
        await user.until_idle()
        assert [m.role for m in user.requests[1].messages[-2:]] == ["tool", "user"]
        assert len(user.requests) == 2 and "next:" not in user.sees


@pytest.mark.slow
async def test_quitting_during_a_command_ends_it_and_leaves_the_session_resumable(project, sleep):
    async with chatting(project, shell(sleep), task="Wait.") as user:
        await user.until(lambda: running(sleep))
        await user.press("ctrl+q")
    assert not running(sleep) and state(project) == "interrupted"
    async with chatting(project, "Finished.", session=1) as user:
        await user.until_seen("Finished.")
        assert "interrupted" in user.sees


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["off", pytest.param("on", marks=needs_sandbox)])
async def test_a_job_lives_until_the_chat_leaves_its_session(project, sleep, sandbox):
    serving = shell(f"until [ -e go ]; do sleep 0.02; done; echo late; {sleep}", background=True)
    steps = [serving, "Up.", call("job", index="5"), "Wait…", shell(sleep, background=True)]
    async with chatting(project, *steps, sandbox=sandbox) as user:
        await user.say("Serve.")
        assert running(sleep) and "1 job" in user.sees
        project.write("go", "")
        await user.until(lambda: any(job.name() == "sleep" for job in running(sleep)))
        await user.send("Look.")
        await user.until_seen("Wait…")
        await user.press("escape")
        await user.until_idle()
        assert running(sleep) and "late" in user.requests[-1].messages[-1].text
        await user.say("/new")
        assert not running(sleep) and "1 job" not in user.sees
        await user.say("Serve again.")
        assert running(sleep)
    assert not running(sleep) and state(project, 2) == "done"
    for session in (1, 2):
        [ended] = recorded(project, JobEnded, session)
        assert ended.output.status == "ended with the chat"


@pytest.mark.slow
async def test_the_ledger_lists_a_job_for_as_long_as_it_lives(project, sleep, monkeypatch):
    async def die(chat):
        await chat.runtime.end_jobs("killed")
        chat._held_jobs.close()

    monkeypatch.setattr(Chat, "_end_jobs", die)  # As in a kill, the end is not recorded.
    compress = call("compress_experience", summary="So far, so good.")
    serving = f"mkdir site; {sleep}"
    steps = [shell("true"), shell(serving, background=True), "Up.", shell("true"), compress]
    async with chatting(project, *steps) as user:
        await user.say("Serve.")
        await user.say("Go on.")
    async with chatting(project, shell("true"), compress, session=1) as user:
        await user.say("And again.")
    handovers = ["\n".join(part.text for part in e.parts) for e in recorded(project, Compacted)]
    assert ["Running jobs:" in handover for handover in handovers] == [True, False]
    assert f"`{serving}` → lost" in handovers[1]


@pytest.mark.slow
async def test_the_end_of_a_job_does_not_bring_back_its_forgotten_command(project, sleep):
    async with chatting(project, shell(sleep, background=True)) as user:
        await user.say("Serve.")
        await user.send("/forget 5")
        await user.until_seen("To be erased")
        await user.press("y")
        await user.until_idle()
        assert running(sleep)
    assert not running(sleep) and recorded(project, JobEnded) == []


@pytest.mark.slow
async def test_approvals_show_the_diff_or_the_command(project):
    project.write("a.txt", "keep\nold\n")
    edit = call("edit_file", path="a.txt", old="old", new="new")
    steps = [edit, edit, shell("touch b"), shell("touch b"), shell("touch c")]
    async with chatting(project, *steps, approve="ask", size=SMALL) as user:
        await user.send("Go.")
        for key in "ny":
            await user.until_seen("Allow edit_file?")
            assert all(line in user.sees for line in (" keep", "-old", "+new"))
            assert project.read("a.txt") == b"keep\nold\n"
            dialog = user.screen
            await user.press("a", key)  # An edit has no rule to save.
            await user.until(lambda: user.screen is not dialog)  # noqa: B023
        await user.until_seen("Always would save")
        await user.press("a")
        await user.until_seen("touch c")
        await user.press("escape")
        await user.until_idle()
    assert project.read("a.txt") == b"keep\nnew\n" and (project.root / "b").exists()
    assert not (project.root / "c").exists() and state(project) == "interrupted"


@pytest.mark.slow
async def test_a_question_waits_for_typing_to_pause_and_for_the_inspector(project, monkeypatch):
    monkeypatch.setattr(asking, "_TYPING_SECONDS", 600)
    async with chatting(project, shell("touch a"), approve="ask") as user:
        await user.press("x", "enter")
        await user.until_seen("waiting for your answer")
        await user.press("y", "ctrl+t")
        monkeypatch.setattr(asking, "_TYPING_SECONDS", 0)
        await user.pilot.pause(0.3)
        assert isinstance(user.screen, InspectorScreen) and user.chat.editor.text == "y"
        await user.press("escape")
        await user.until_seen("Allow shell")
    assert not (project.root / "a").exists()


@pytest.mark.slow
async def test_lines_pastes_and_history(project):
    async with chatting(project) as user:
        await user.press("a", "ctrl+j", "b", "enter")
        await user.until_idle()
        await user.say("/usr/lib/x.py\r\n/new\r!rm")
        await user.press("c", "up")
        assert user.chat.editor.text == "/usr/lib/x.py\n/new\n!rm"
        await user.press("up", "up", "up")
        assert user.chat.editor.text == "a\nb"
        await user.press("down", "down")
        assert user.chat.editor.text == "c"
    assert [m.text for m in recorded(project, UserMessage)] == ["a\nb", "/usr/lib/x.py\n/new\n!rm"]
    async with chatting(project) as user:
        await user.press("up")
        assert user.chat.editor.text.startswith("/usr")


@pytest.mark.slow
async def test_paths_and_commands_complete(project):
    project.write("src/parser.py", "")
    project.write("src/printer.py", "")
    async with chatting(project) as user:
        await user.type("Read @p")
        await user.until_seen("src/printer.py")
        await user.press("down", "tab")
        assert user.chat.editor.text == "Read @src/printer.py "
        await user.press("ctrl+c", "slash", "h", "enter", "enter")
        await user.until_seen("/compact")


def test_paths_are_ranked_by_where_they_match():
    paths = ["app/x.py", "a/p/p.py", "b/my_app.py", "c/d/app.py", "other.py"]
    assert best_paths("App", paths) == ["c/d/app.py", "b/my_app.py", "app/x.py", "a/p/p.py"]


@pytest.mark.slow
async def test_the_users_command_is_archived_and_is_not_the_agents_change(project):
    async with chatting(project, shell("true"), approve="ask") as user:
        await user.say("!echo mine-$((6*7)) | tee mine")
        assert "mine-42" in user.sees and user.requests == []
        await user.say("/approve all")
        await user.say("Look.")
        assert "mine-42" in text_of(user.requests[0])
        await user.say("/undo")
        assert "nothing to undo" in user.sees
    assert (
        project.memex("show", recorded(project, UserCommand)[0].index, "--raw").out == "mine-42\n"
    )


@pytest.mark.slow
async def test_a_pin_stays_through_compactions_and_an_index_opens_from_the_summary(project):
    filler = [shell(f"seq {n}000 {n}400") for n in range(1, 15)]
    steps = [shell("echo port $((8000+123))"), shell("true"), "Seen.", *filler]
    async with chatting(project, *steps) as user:
        await user.say("Look.")
        await user.say("/compact")
        await user.click("s1.5")
        assert "port 8123" in user.reads
        await user.press("escape")
        await user.say("/pin 5")
        await user.say("Go on.")
        assert len(recorded(project, Compacted)) > 2
        assert all(text_of(request).count("port 8123") == 1 for request in user.requests[3:])
        for line in ("/unpin s1.5", "/compact", "And now?"):
            await user.say(line)
        assert "port 8123" not in text_of(user.requests[-1])


@pytest.mark.slow
async def test_diff_undo_copy_and_cost(project):
    async with chatting(
        project, call("write_file", path="a.txt", content="hello\n"), "Wrote it."
    ) as user:
        await user.say("Write.")
        await user.say("/copy")
        assert user.app.clipboard == "Wrote it."
        await user.say("/cost")
        assert "agent: 2 calls" in user.sees
        await user.say("/diff")
        assert "+hello" in user.sees
        await user.press("escape")
        for key, exists in (("n", True), ("y", False)):
            await user.send("/undo")
            await user.until_seen("Undo these changes?")
            await user.press(key)
            await user.until_idle()
            assert (project.root / "a.txt").exists() == exists
        assert "To reverse this: /undo s1." in user.sees


@pytest.mark.slow
async def test_new_resume_model_and_effort(project):
    async with chatting(project, "First answer.", "Second answer.") as user:
        await user.say("First.")
        await user.say("/new")
        assert "First answer." not in user.sees
        for line in ("/model openai/other", "/effort high", "Second."):
            await user.say(line)
        assert "First." not in text_of(user.requests[-1])
        await user.send("/resume")
        await user.until_seen("Sessions")
        await user.press("down", "enter")
        await user.until_seen("First answer.")
    [setup] = recorded(project, Configured, 2)
    assert (setup.model, setup.flags["effort"]) == ("openai/other", "high")


@pytest.mark.slow
async def test_wrong_commands_say_what_is_wrong_and_change_nothing(project):
    async with chatting(project) as user:
        await user.say("/compact")
        assert "no session yet" in user.sees
        await user.say("Hello.")
        for line, error in {
            "/compcat": "Did you mean /compact",
            "/unpin": "Write it as: /unpin INDEX",
            "/unpin 2": "not pinned",
            "/pin 999": "no index",
            "/effort lots": "must be one of",
            "/model nonsense": "Unknown model",
            "/resume s9": "no session s9",
            "!": "is empty",
        }.items():
            await user.say(line)
            assert error in user.sees
        await user.say("Still there?")
        assert len(user.requests) == 2 and user.chat.status.model == "openai/scripted"


@pytest.mark.slow
async def test_the_limits_count_over_the_chat(project):
    async with chatting(project, "One.", shell("true"), max_steps=2) as user:
        await user.say("A.")
        await user.say("B.")
        assert "Reached the limit of 2 steps" in user.sees
        await user.say("Go on.")
        assert len(user.requests) == 3


@pytest.mark.slow
async def test_a_long_chat_keeps_few_blocks_and_clips_a_huge_one(project, monkeypatch):
    monkeypatch.setattr(conversation, "KEPT", 8)
    async with chatting(project, *(shell(f"echo {n}") for n in range(20)), "x" * 30_000) as user:
        await user.say("Go.")
        assert len(user.chat.conversation.children) <= 10 and "The rest is in s1." in user.sees


@pytest.mark.slow
async def test_typing_at_a_question_does_not_answer_it_and_is_not_lost(project, monkeypatch):
    monkeypatch.setattr(question, "QUIET_SECONDS", 600)
    async with chatting(project, shell("touch a"), approve="ask") as user:
        await user.send("Go.")
        await user.until_seen("Allow shell")
        await user.press(*"any", "escape")
        await user.until_idle()
        assert user.chat.editor.text == "any" and not (project.root / "a").exists()
        await user.press("ctrl+c")
        await user.say("!important: keep this\ntouch b")
    assert not (project.root / "b").exists() and len(recorded(project, UserMessage)) == 2


async def test_a_mentioned_image_is_attached_and_a_broken_one_gives_the_message_back(project):
    project.write("shot.png", picture())
    project.write("bad.png", picture()[:40])
    async with chatting(project, "Red.") as user:
        await user.say("What is @shot.png about?")
        assert [one.output.image.width for one in recorded(project, Attached)] == [64]
        await user.say("And @bad.png here?")
        assert "damaged" in user.sees and user.screen.editor.text == "And @bad.png here?"
        assert len(recorded(project, UserMessage)) == 1

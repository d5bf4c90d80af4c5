"""The checklist lasts, its evidence is checked, and a run does not end on it unnoticed."""

import pytest

from memex_cli.events import Checklist, Compacted, Notice, Reminder, Usage
from tests.support.harness import running
from tests.support.script import ScriptedModel, call, shell, text_of
from tests.tui.chatting import chatting
from tests.workspace.test_instructions import FILLER

pytestmark = pytest.mark.usefixtures("no_checkpoints")


def plan(*statuses, **last):
    items = [{"text": f"Part {n}", "status": status} for n, status in enumerate(statuses, 1)]
    items[-1] |= last
    return call("update_plan", items=items)


@pytest.mark.parametrize("policy", ["indexed", "summary", "window"])
def test_it_survives_compaction_resume_and_fork(project, policy):
    first = plan("open", "open"), plan("done", "active")
    run = project.play(*first, *FILLER, policy=policy)
    assert run.of(Compacted)
    project.memex("fork", run.stop.index)
    for session in (1, 2):
        told = text_of(project.play(session=session, policy=policy).requests[0])
        assert "[x] Part 1\n[>] Part 2" in told


def test_open_items_earn_one_reminder(project):
    run = project.play(plan("done", "open"), "Done.", "Really.")
    [reminder] = run.of(Reminder)
    assert "Part 2" in reminder.text and "Part 1" not in reminder.text
    assert (run.stop.reason, len(run.requests)) == ("done", 3)


def test_a_blocked_item_ends_the_run_with_its_reason_and_resume_goes_on(project, serve):
    server = serve(plan("done", "blocked", text="Deploy: no key"), "I need the key.", plan("done"))
    flags = ["--check", "test -e key", "--yes", *server.flags("openai")]
    printed = project.memex("run", "Ship", *flags, code=1)
    assert "Blocked: Deploy: no key" in printed.err and "[!] Deploy" in printed.err
    assert printed.out.strip() == "I need the key." and "I need the key." not in printed.err
    project.write("key", "")
    project.memex("resume")


@pytest.mark.parametrize(
    ("evidence", "is_questioned"), [(["4"], True), (["7"], False), (["4", "7"], False)]
)
def test_an_item_that_cites_a_failing_check_is_questioned(project, evidence, is_questioned):
    project.write("test.sh", "#!/bin/sh\nrm bug && echo 1 failed && exit 1; echo 1 passed").chmod(
        0o755
    )
    project.write("bug", "")
    cited = [str(int(number) + 1) for number in evidence]
    check = shell("./test.sh | tail -1")
    run = project.play(check, check, plan("done", evidence=cited), plan("done"))
    assert ("really done?" in run.outputs[2].preview) == is_questioned
    assert len(run.of(Reminder)) == is_questioned
    assert run.of(Checklist)[-1].items[0].evidence == tuple(f"s1.{n}" for n in cited)


@pytest.mark.parametrize(
    "step", [plan("done", evidence=["s9.9"]), plan("finished"), plan("open", text=" ")]
)
def test_a_wrong_update_changes_nothing(project, step):
    run = project.play(step)
    assert run.outputs[0].kind == "error" and run.of(Checklist) == []


def test_other_agents_words_are_taken(project):
    run = project.play(call("update_plan", plan=[{"step": "One", "status": "completed"}]))
    assert run.of(Checklist)[0].text == "[x] One"


@pytest.mark.parametrize("limit", [{"max_steps": 8}, {"max_cost": 0.8}])
def test_near_a_limit_the_model_hands_over_and_resume_goes_on(project, limit):
    def work(request):
        is_told = "close to its limit" in text_of(request)
        return "Handover: do part 2." if is_told else shell(f"echo {len(request.messages)}")

    model = ScriptedModel([work] * 20, usage=lambda request: Usage(cost=0.1))
    run = project.play(script=model, check="false", **limit)
    assert run.stop.reason == "limit" and "Left a handover" in run.stop.message
    assert len(run.requests) <= 7 and len(run.of(Notice)) == 2
    later = project.play(shell("true"), session=1, task=None)
    assert "Handover: do part 2." in text_of(later.requests[0]) and later.stop.reason == "done"


def test_work_that_is_finished_near_a_limit_is_done(project):
    assert project.play(*[shell(f"echo {n}") for n in range(4)], max_steps=5).stop.reason == "done"


def test_the_time_limit_ends_a_command_that_is_under_way(project, sleep):
    run = project.play(shell(sleep), max_time="1s")
    assert run.stop.reason == "limit" and "--max-time" in run.stop.message and not running(sleep)
    assert "such as 90s" in project.memex("run", "Go", "--max-time", "soon", code=2).err


async def test_the_chat_and_the_inspector_show_it_and_a_later_question_is_left_alone(project):
    async with chatting(project, plan("done", "blocked"), "Stuck.", "An answer.") as user:
        await user.say("Go.")
        assert "[!] Part 2" in user.sees and user.sees.count("1 of 2 done") == 2
        await user.say("Why?")
        assert user.chat.chat.last_stop.reason == "done"
        await user.press("ctrl+t", "5")
        assert "[x] Part 1" in user.reads


def test_an_open_item_that_is_dropped_is_named(project):
    run = project.play(plan("active", "open", "open"), plan("done", "done"))
    assert run.outputs[1].preview == "These were not done. Put back any that you lost: Part 3"


async def test_a_message_after_a_handover_renews_the_chats_limit(project):
    stretch = [*(shell(f"echo {n}") for n in range(7)), "Handover: more."]
    async with chatting(project, *stretch, *stretch, max_steps=10) as user:
        await user.say("Go.")
        await user.say("Go on.")
        assert len(user.requests) == 16

"""`chain` and the baselines."""

import pytest

from memex_cli.events import Compacted, SideCall, Summary
from tests.support.script import SUMMARY, Answer, shell, text_of

pytestmark = pytest.mark.usefixtures("no_checkpoints")


def marked(steps, rows=1):
    return [shell(f"printf 'out%s\\n' {n}; seq {rows}") for n in range(steps)]


async def test_chain_sends_the_task_a_line_a_step_and_the_newest_result(project):
    own_line = Answer("tests are red → run them again", shell("true").calls)
    run = await project.run(*marked(2), own_line, *marked(4)[3:], policy="chain")
    last = run.requests[-1]
    assert [message.role for message in last.messages] == ["user", "assistant", "tool"]
    text = text_of(last)
    assert "Do the task." in text and "out3" in text and "out1" not in text
    assert "start → shell printf 'out%s\\n' 0; seq 1 [s1.5: exit 0]\n" in text
    assert "\ntests are red → run them again [s1." in text


async def test_mask_keeps_every_call_and_the_last_ten_outputs(project):
    text = text_of((await project.run(*marked(14), policy="mask")).requests[-1])
    assert [n for n in range(14) if f"out{n}\n" in text] == list(range(4, 14))
    assert text.count("printf") == 14


async def test_window_keeps_the_task_and_the_latest_steps(project):
    text = text_of((await project.run(*marked(30, 200), policy="window")).requests[-1])
    kept = [n for n in range(30) if f"out{n}\n" in text]
    assert "Do the task." in text and 8 < len(kept) < 20 and kept == list(range(kept[0], 30))


async def test_summary_asks_the_model_and_records_the_call(project):
    run = await project.run(*marked(20, 200), policy="summary")
    assert [one.text for one in run.of(Summary)] == [SUMMARY] * len(run.of(Compacted))
    assert len(run.of(SideCall)) == len(run.of(Compacted)) > 0
    assert SUMMARY in text_of(run.requests[-1]) and "out0\n" not in text_of(run.requests[-1])


async def test_full_stops_at_the_budget(project):
    run = await project.run(*marked(30, 200), policy="full")
    assert run.stop.reason == "limit" and "--budget" in run.stop.message and not run.of(Compacted)


@pytest.mark.parametrize("policy", ["summary", "mask", "window", "full"])
async def test_baselines_have_no_way_into_the_archive(project, policy):
    request = (await project.run(shell("seq 9000"), policy=policy)).requests[-1]
    assert "_experience" not in f"{request.system} {request.tools} {text_of(request)}"

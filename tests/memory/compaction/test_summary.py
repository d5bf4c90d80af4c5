"""The model's own summary at each compaction, and what it is told of its budget."""

import pytest

from memex_cli.errors import ContextOverflowError, ModelError
from memex_cli.events import Compacted, Reminder, SideCall, Summary
from tests.support.script import SUMMARY, Answer, ScriptedModel, call, shell, text_of

pytestmark = pytest.mark.usefixtures("no_sandbox")
FILL = [shell(f"seq {n}000 {n}300") for n in range(1, 10)]
CODE = "".join(f"value_{n} = compute({n}, {n * 7})\n" for n in range(330))


async def play(project, summary, steps=FILL, **settings):
    model = ScriptedModel(steps, summary=summary)
    return await project.run(script=model, **settings), model


async def test_one_large_reply_past_the_budget_is_followed_by_a_summary(project, handover):
    found = Answer("The cause is the stale cache key.", FILL[0].calls)
    large = Answer("So I rewrite it.", call("write_file", path="big.py", content=CODE).calls)
    run, model = await play(project, "It was the key.", [found, *FILL[1:4], large])
    [asked], [compaction] = model.summary_requests, run.of(Compacted)
    before, after = run.requests[-2:]
    assert compaction.tokens_before > 8000 and compaction.tokens_after <= 0.61 * 8000
    assert asked.messages[: len(before.messages)] == before.messages and asked.tools == before.tools
    assert "created big.py" in text_of(asked)
    assert handover(run)["summary"].endswith("\nIt was the key.")
    assert "You: The cause is the stale cache key." in handover(run)["journal"]
    assert "So I rewrite it." in text_of(after)


async def test_the_file_that_was_just_written_stays_whole(project):
    content = CODE[: len(CODE) // 2]
    run = await project.run(*FILL[:5], call("write_file", path="big.py", content=content))
    assert run.of(Compacted)
    assert run.requests[-1].messages[-2].calls[0].arguments["content"] == content


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_the_call_is_valid_and_cached_on_the_wire(project, serve, wire):
    steps = [Answer("", s.calls, thinking="Hm." if wire == "anthropic" else "") for s in FILL]
    server = serve(*steps)
    run = await project.run(**server.settings(wire))
    asked = [seen for seen in server.seen if "Call no tool." in seen.text]
    assert len(asked) == len(run.of(Compacted)) == len(run.of(SideCall)) > 0
    assert all(seen.extends and seen.tokens <= 8000 for seen in asked)
    assert SUMMARY in server.seen[-1].text
    assert SUMMARY not in "".join(delta.text for delta in run.deltas)


async def test_the_model_is_told_once_of_the_budget_and_never_after_a_compaction(project):
    steps = [shell(f"seq {n}000 {n}100") for n in range(1, 40)]
    run = await project.run(*steps)
    told = [text_of(request).count("will soon be compacted") for request in run.requests]
    assert max(told) == 1 and len(run.of(Reminder)) >= len(run.of(Compacted)) >= 2
    assert told[run.of(Compacted)[0].step - 1] == 1
    assert not any(told[compaction.step] for compaction in run.of(Compacted))
    assert not any("context" in output.header for output in run.outputs)


async def test_a_trained_model_s_gauge_does_not_outlive_a_compaction(project):
    run = await project.run(*FILL, traits={"name": "trained", "shows_gauge": True})
    assert "nearly full" in "".join(output.header for output in run.outputs)
    after = text_of(run.requests[run.of(Compacted)[0].step])
    assert "| exit 0 | 301 lines" in after and "| context" not in after
    assert not run.of(SideCall | Reminder)


async def test_a_capable_model_is_not_sent_searching_by_continue(project):
    await project.run(*FILL)
    run = await project.run(task="continue", session=1, memory="rules")
    assert run.requests[0].messages[-1].text == "continue"
    assert "search_experience" not in text_of(run.requests[0])


@pytest.mark.parametrize(
    "answer",
    [ModelError("Refused."), ContextOverflowError("Too long."), "", Answer("Next.", FILL[0].calls)],
)
async def test_with_no_summary_the_rest_stands_alone(project, handover, answer):
    run, _ = await play(project, answer, [Answer("It is the key.", FILL[0].calls), *FILL])
    assert run.stop.reason == "done" and "gave no summary" in run.warnings[0]
    assert "summary" not in handover(run) and "It is the key." in handover(run)["journal"]
    assert len(run.outputs) == len(FILL) + 1  # Its call was not run.


async def test_a_summary_that_is_out_of_date_says_so(project, handover):
    answers = iter(["The first."])
    run, _ = await play(project, lambda request: next(answers, ""), FILL * 2)
    assert "steps ago, which lacks them" in handover(run)["summary"]


async def test_a_summary_given_as_a_call_counts(project, handover):
    run, _ = await play(project, call("compress_experience", summary="By the tool."))
    assert handover(run)["summary"].endswith("\nBy the tool.")


async def test_a_summary_is_never_cut_in_silence(project, handover):
    twice_as_long = "word " * 800 + "end."
    run, _ = await play(project, twice_as_long)
    assert handover(run)["summary"].endswith(twice_as_long)

    run, _ = await play(project, "word " * 5000 + "end.")
    index = run.of(Summary)[-1].index
    assert handover(run)["summary"].endswith(f'read_experience(index="{index}")]')

    run, _ = await play(project, Answer("It was going we", cut=True))
    assert "cut off at the output limit" in handover(run)["summary"] and run.warnings

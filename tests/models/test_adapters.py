"""One contract, over HTTP, for every way of reaching a server."""

import time

import pytest

from memex_cli.events import Compacted, Configured, Reply
from tests.support.script import Answer, shell, together
from tests.support.server import Broken, Fault

every_wire = pytest.mark.parametrize("wire", ["openai", "anthropic", "ollama", "responses"])


def thinking(answer, thought="Let me think."):
    return Answer(answer.text, answer.calls, thinking=thought)


@every_wire
async def test_streams_text_and_parallel_calls_and_reports_usage(project, serve, wire):
    server = serve(together(shell("echo one"), shell("echo two")), "All good.")
    run = await project.run(**server.settings(wire))
    assert run.stop.reason == "done", run.stop.message
    assert [output.preview for output in run.outputs] == ["one\n", "two\n"]
    assert "".join(delta.text for delta in run.deltas if delta.kind == "text") == "All good."
    assert [reply.usage.input for reply in run.of(Reply)] == [seen.tokens for seen in server.seen]
    assert server.seen[1].extends


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses", "deepseek"])
async def test_reasoning_goes_back_as_received(project, serve, wire):
    server = serve(thinking(shell("true"), "first thought"), thinking(shell("true"), "second"))
    await project.run(**server.settings(wire))
    thoughts = [block.text for block in server.seen[-1].blocks if block.kind == "thinking"]
    assert thoughts == ["first thought", "second"]


async def test_signed_thinking_stays_valid_across_compaction_resume_and_model(project, serve):
    steps = [thinking(shell(f"seq {n} {n + 300}")) for n in range(12)]
    server = serve(*steps, "Pause.", *steps[:2], "Pause.", *steps[:2])
    settings = server.settings("anthropic")
    first = await project.run(**settings)
    assert first.of(Compacted)
    await project.run(session=1, task="Go on.", **settings)
    assert any(block.kind == "thinking" for block in server.seen[-1].blocks)
    last = await project.run(session=1, **settings | {"model": "anthropic/claude-opus-5-5"})
    assert last.stop.reason == "done"
    assert sum(block.kind == "thinking" for block in server.seen[-1].blocks) == 2


async def test_claude_gets_cache_markers_and_is_priced_by_them(project, serve):
    server = serve(shell("echo hi"), shell("echo again"))
    run = await project.run(**server.settings("anthropic"))
    body, seen = server.seen[-1].body, server.seen[-1]
    marked = [n for n, m in enumerate(body["messages"]) if "cache_control" in m["content"][-1]]
    assert "cache_control" in body["system"][-1] and marked == [2, 4]
    usage = run.of(Reply)[-1].usage
    assert (usage.cache_read, usage.cache_write) == (seen.cached, seen.tokens - seen.cached)
    # Sonnet 5.5, in dollars a million: 0.10 to read the cache, 2.50 to write it, 10 for output.
    assert usage.cost == pytest.approx((seen.cached * 0.1 + usage.cache_write * 2.5 + 200) / 1e6)


async def test_ollama_gets_its_window_and_may_not_truncate(project, serve):
    server = serve()
    await project.run(budget=9000, **server.settings("ollama"))
    body = server.seen[0].body
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (12000, False, False)


async def test_ollama_is_held_to_a_call_after_a_failed_check(project, serve):
    written = '{"name": "shell", "arguments": {"command": "touch ok"}}'
    server = serve("Done.", written + " This makes the file. " * 20)
    run = await project.run(check="ls ok", **server.settings("ollama"))
    assert ["format" in seen.body for seen in server.seen] == [False, True, False]
    assert run.stop.reason == "done"


@every_wire
async def test_retry_after_is_honoured(project, serve, wire):
    times = []

    def at(answer):
        return lambda seen: times.append(time.monotonic()) or answer

    server = serve(at(Fault(429, "Slow down.", {"Retry-After": "1"})), at("Done."))
    run = await project.run(**server.settings(wire))
    assert run.stop.reason == "done"
    assert times[1] - times[0] >= 1


@every_wire
async def test_a_cut_stream_is_asked_again_and_its_call_is_not_run(project, serve, wire):
    half = Answer("I will", shell("touch ran").calls)
    server = serve(Broken(half), Broken(Answer("Half an ans")), "Whole.")
    run = await project.run(**server.settings(wire))
    assert [reply.text for reply in run.of(Reply)] == ["Whole."]
    assert not (project.root / "ran").exists()


@every_wire
async def test_a_server_that_hangs_times_out(project, serve, wire):
    server = serve(Broken(Answer("Hm"), hang=True))
    run = await project.run(model_timeout=1.0, retries=0, **server.settings(wire))
    assert run.stop.reason == "failed"
    assert "sent nothing for 1 s" in run.stop.message


@every_wire
@pytest.mark.parametrize(
    ("fault", "reason", "words", "requests"),
    [
        (Fault(401, "Bad key."), "misconfigured", "API key", 1),
        (Fault(404, "The model x does not exist."), "misconfigured", "Check --model", 1),
        (Fault(400, "Strange request."), "failed", "Strange request", 1),
        (Fault(429, "insufficient_quota"), "failed", "out of credit", 1),
        (Fault(429, "Later.", {"Retry-After": "0"}), "failed", "Gave up after 2 tries", 2),
        (Fault(503, "Overloaded."), "failed", "Overloaded", 2),
    ],
)
async def test_errors_are_told_apart(project, serve, wire, fault, reason, words, requests):
    server = serve(*[fault] * 5)
    run = await project.run(retries=1, **server.settings(wire))
    assert (run.stop.reason, len(server.seen)) == (reason, requests), run.stop.message
    assert words in run.stop.message and "litellm" not in run.stop.message


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_refused_key_is_not_repeated(project, serve, wire):
    run = await project.run(**serve(key="another").settings(wire))
    assert "Incorrect API key" in run.stop.message
    assert "made-up-key" not in run.stop.message


@every_wire
async def test_overflow_lowers_the_budget_and_compacts(project, serve, wire):
    server = serve(*[shell(f"seq {n} {n + 400}") for n in range(20)], window=5000)
    run = await project.run(budget=32000, **server.settings(wire))
    assert run.stop.reason == "done", run.stop.message
    assert run.of(Compacted)[0].cause == "overflow"
    assert run.of(Configured)[-1].budget < 5000 and server.overflows <= 2


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_call_that_is_cut_off_is_not_run_and_does_not_block_later_requests(
    project, serve, wire
):
    cut = Answer(
        calls=[("shell", {"command": "touch whole"}), ("shell", '{"command": "touch ha')], cut=True
    )
    run = await project.run(**serve(cut).settings(wire))
    assert run.stop.reason == "done"
    assert "cut off" in run.outputs[1].preview
    assert sorted(path.name for path in project.root.iterdir()) == [".git", "whole"]
    assert run.of(Reply)[0].calls[1].raw == '{"command": "touch ha'


async def test_ollama_call_at_the_output_limit_is_not_run(project, serve):
    server = serve(Answer(calls=shell("touch ran").calls, cut=True))
    run = await project.run(**server.settings("ollama"))
    assert "cut off" in run.outputs[0].preview and not (project.root / "ran").exists()


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_lone_surrogates_from_the_model_become_valid_text(project, serve, wire):
    odd = Answer("half \ud83d here", [("shell", '{"command": "echo \\udc00x"}')])
    run = await project.run(**serve(odd).settings(wire))
    assert run.stop.reason == "done", run.stop.message
    assert run.of(Reply)[0].text == "half \ufffd here"
    assert run.outputs[0].preview == "\ufffdx\n"


async def test_counts_are_calibrated_to_a_denser_tokenizer(project, serve):
    server = serve(*[shell(f"seq {n} {n + 250}") for n in range(30)], density=1.6)
    run = await project.run(**server.settings("openai"))
    assert run.stop.reason == "done" and run.of(Compacted)
    assert 6000 < max(seen.tokens for seen in server.seen) <= 8000

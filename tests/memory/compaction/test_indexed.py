import re

import pytest

from memex_cli.errors import ContextOverflowError
from memex_cli.events import (
    Block,
    Compacted,
    Configured,
    FileUse,
    Imported,
    Output,
    Reply,
    Summary,
    ToolResult,
    to_json,
)
from memex_cli.memory.records import staleness
from memex_cli.text import tokens
from tests.support.script import Answer, assert_paired, call, shell, text_of, together

pytestmark = pytest.mark.usefixtures("no_sandbox")


def filler(steps, start=0):
    return [shell(f"seq {n}000 {n}300") for n in range(start + 1, start + steps + 1)]


def compress(summary="ok", **more):
    return call("compress_experience", summary=summary, **more)


def part(compaction, name):
    return next(part.text for part in compaction.parts if part.name == name)


async def test_the_fixed_prompt_leaves_a_small_model_room(project):
    [setup] = (await project.run()).of(Configured)
    assert tokens.count(setup.system + to_json(setup.tools)) <= 1400


async def test_rules_stay_verbatim_through_five_compactions(project):
    project.write("AGENTS.md", "Use tabs, always.")
    await project.run("Started.", task="Build the thing.")
    steps = [step for _ in range(5) for step in (*filler(2), compress("ok"))]
    run = await project.run(*steps, task="And never touch vendor/.", session=1)
    assert len(run.of(Compacted)) == 5
    for request in run.requests:
        for words in ("Use tabs, always.", "Build the thing.", "And never touch vendor/."):
            assert text_of(request).count(words) == 1


@pytest.mark.slow
@pytest.mark.parametrize("budget", [4000, 8000, 32000])
async def test_compaction_halves_the_context_and_keeps_the_newest_step(project, budget):
    run = await project.run(*filler(45), budget=budget)
    assert run.of(Compacted) and all(c.tokens_after <= 0.55 * budget for c in run.of(Compacted))
    for reply, request in zip(run.of(Reply), run.requests[1:], strict=False):
        assert request.messages[-2].calls == reply.calls


async def test_parallel_calls_move_with_their_results(project):
    run = await project.run(*[together(*filler(3, 3 * n)) for n in range(6)])
    assert len(run.of(Compacted)) >= 2
    for request in run.requests[1:]:
        assert_paired(request)
        assert [message.role for message in request.messages[-4:]] == ["assistant", *["tool"] * 3]


async def test_six_files_in_a_small_window_stay_in_the_ledger(project):
    for n in range(6):
        project.write(f"f{n}.txt", "".join(f"file {n} row {row}\n" for row in range(220)))
    reads = [call("read_file", path=f"f{n}.txt") for n in range(6)]

    def reread(request):
        index = re.search(r"f0.txt: (s1.\d+) \(lines 1:220\)", text_of(request))[1]
        return call("read_experience", index=index)

    run = await project.run(*reads, reread)
    assert run.data(-1) == project.read("f0.txt")


@pytest.mark.slow
async def test_after_a_compaction_recall_is_offered_and_every_index_resolves(project):
    project.write("a.py", "def parse_header():\n    pass\n")
    run = await project.run(
        call("read_file", path="a.py"),
        shell("printf 'calls parse_%s, raises Token%s' header Error; exit 2"),
        call("write_file", path="b.py", content="x\n"),
        shell("sleep 60", background=True),
        *filler(8),
    )
    compaction, request = run.of(Compacted)[0], run.requests[-1]
    ledger = part(compaction, "ledger")
    assert "Running jobs:\ns1.15: `sleep 60`" in ledger and "Files changed:\nb.py: s1.11" in ledger
    assert re.search(r"s1.8 `printf.* → failed: calls parse_header", part(compaction, "journal"))
    assert "def parse_header():" in part(compaction, "working set")
    assert {"read_experience", "search_experience"} <= {tool.name for tool in request.tools}
    with project.store() as store:
        for listed in re.findall(r"s1\.\d+", text_of(request)):
            assert store.resolve(listed).index == listed


async def test_the_ledger_lists_the_four_records_that_cover_most(project):
    project.write("f", "x\n" * 1000)
    ranges = ["1:300", "301:600", "601:900", "5:6", "7:8", "9:10", "11:12"]
    run = await project.run(*[call("read_file", path="f", lines=r) for r in ranges], compress())
    listed = re.findall(r"lines (\d+:\d+)", part(run.of(Compacted)[0], "ledger"))
    assert listed == ["1:300", "301:600", "601:900", "11:12"]


@pytest.mark.slow
async def test_many_messages_become_excerpts_but_the_ends_and_the_answered_reply_stay(project):
    def message(n):
        return f"Message {n}: " + "words " * 60 + f"end {n}."

    for n in range(12):
        await project.run(f"Option A or option B{n}?", task=message(n), session=1 if n else None)
    run = await project.run(*filler(8), task="Do B.", session=1)
    words = part(run.of(Compacted)[-1], "messages")
    assert message(0) in words and "Option A or option B11?" in words
    assert re.search(r"current request \(s1.\d+, answering s1.\d+\):\nDo B.$", words)
    assert "Message 11: words" in words and "end 3." not in words


async def test_a_huge_call_is_clipped_to_fit_and_stays_in_the_archive(project):
    content = "".join(f"line {n}\n" for n in range(5000))
    run = await project.run(call("write_file", path="big", content=content))
    assert run.stop.reason == "done" and run.data(0) == content.encode()
    assert run.requests[1].messages[1].calls[0].arguments["content"].endswith("rest is in s1.3]")


@pytest.mark.slow
async def test_more_calls_than_the_budget_can_list_do_not_stop_the_run(project):
    project.write("f", "x")
    run = await project.run(together(*[call("read_file", path="f")] * 150), budget=4000)
    assert run.stop.reason == "done" and run.of(Compacted)[0].tokens_after <= 2200


@pytest.mark.parametrize("policy", ["indexed", "chain", "summary", "mask", "window", "full"])
async def test_a_fixed_part_that_cannot_fit_is_named(project, policy):
    project.write("AGENTS.md", "rule " * 9000)
    run = await project.run(policy=policy)
    assert (run.stop.reason, run.requests) == ("limit", [])
    assert "largest parts are: AGENTS.md 9," in run.stop.message


async def test_a_request_that_cannot_shrink_stops_after_a_few_tries(project):
    run = await project.run(*filler(4), *[ContextOverflowError("Too long.")] * 50)
    assert run.stop.reason == "limit" and len(run.requests) <= 4 + 6
    assert re.search(r"cannot shrink.*tools \d+", run.stop.message)


async def test_a_summary_replaces_the_steps_and_earlier_ones_are_linked(project):
    run = await project.run(
        shell("printf 'mark%s' er"), compress("First account."), shell("true"), compress("Second.")
    )
    first, _ = run.of(Summary)
    assert "marker" in text_of(run.requests[1]) and "marker" not in text_of(run.requests[2])
    assert f"earlier ones: {first.index}):\nSecond." in text_of(run.requests[-1])


TRACE = "ok\nBEGIN\nnoise\nBEGIN\n\tif x:\n\t\traise Boom\nEND\nEND\n"


@pytest.mark.parametrize(
    ("block", "content"),
    [
        ({"content": "my note"}, "my note"),
        ({"index": "s1.5"}, TRACE),
        ({"index": "5", "lines": "5:6"}, "\tif x:\n\t\traise Boom\n"),
        ({"start": "BEGIN", "mid": "Boom", "end": "END"}, "BEGIN\n\tif x:\n\t\traise Boom\nEND"),
        ({"start": "if x: raise", "mid": "Boom", "end": "END"}, "if x:\n\t\traise Boom\nEND"),
    ],
)
async def test_each_kind_of_block_reads_back_verbatim(project, block, content):
    project.write("trace", TRACE)
    run = await project.run(
        shell("cat trace"),
        compress(blocks=[{"name": "the-trace", **block}]),
        call("read_experience", index="the-trace"),
    )
    assert run.data(-1) == content.encode()
    assert f"the-trace ({run.of(Block)[0].index})" in text_of(run.requests[-1])


@pytest.mark.parametrize(
    "bad",
    [
        {"name": "bad", "start": "only", "mid": "in", "end": "this call"},
        {"name": "bad", "start": "alpha", "mid": "", "end": "omega"},  # In two records.
        {"name": "bad", "index": "s1.999"},
        {"name": "bad", "index": "5", "lines": "50:60"},
        {"name": "bad", "index": "5", "content": "both"},
        {"name": "bad"},
    ],
)
async def test_a_bad_block_is_named_and_changes_nothing(project, bad):
    blocks = [{"name": "good", "content": "fine"}, bad]
    run = await project.run(shell("echo alpha"), shell("echo omega"), compress(blocks=blocks))
    assert f"Block {bad['name']!r}" in run.outputs[-1].preview
    assert not run.of(Block | Summary | Compacted)


async def test_a_block_s_name_is_mended_so_that_the_summary_is_not_written_twice(project):
    written = ["first run", "first run", "42", "s1.5", "f12", " ", "a/b: c?", "é" * 99]
    blocks = [{"name": name, "content": f"note {n}"} for n, name in enumerate(written)]
    mended = ["first-run", "first-run-2", "block-42", "block-s1.5", "block-f12", "block", "a-b-c"]
    mended.append("é" * 56)
    reads = together(*(call("read_experience", index=name) for name in mended))
    run = await project.run(shell("true"), compress(blocks=blocks), reads)
    assert len(run.of(Summary)) == 1
    assert [output.preview for output in run.outputs[2:]] == [b["content"] for b in blocks]


async def test_reading_back_says_when_the_file_has_changed(project):
    project.write("f", "old\n")
    again = call("read_experience", index="s1.5")
    run = await project.run(call("read_file", path="f"), again, shell("echo new >f"), again)
    assert (run.outputs[1].hint, run.outputs[3].hint) == ("", "[f has changed since.]")
    assert run.data(3) == b"old\n"


async def test_search_skips_its_own_echoes_and_reaches_other_sessions(project):
    await project.run(shell("printf 'port=%s' 8123"))
    search = Answer("Looking for the port.", call("search_experience", query="port").calls)
    run = await project.run(search, task="Which port?")
    assert re.findall(r"s\d\.\d+", run.outputs[0].preview) == ["s1.5"]
    assert "port=8123" in run.outputs[0].preview


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("LOAD\\(", "1:load(x\n"), ("load(", "1:load(x\n"), ("zzz", "load(x\nb\n")],
)
async def test_grep_forgives_a_model(project, pattern, expected):
    run = await project.run(
        shell("printf 'load(x\nb\n'"), call("read_experience", index="5", grep=pattern)
    )
    assert run.outputs[1].preview == expected


def test_a_file_that_another_agent_read_is_not_said_to_have_changed(project):
    project.write("a.py", "x = 1\n")
    read = Output(status="a.py", file=FileUse("a.py", "not its hash", 1, 1), data=b"1\tx = 1\n")
    with project.store() as store:
        drafts = ToolResult("", "read_file", read), Imported("pi", "", "", "")
        event, _ = store.append(store.create_session(), *drafts)
        assert staleness(store, event, project.repository) == "a.py may have changed since."


@pytest.mark.parametrize("pattern", ["(?au)x", "(" * 400 + "x" + ")" * 400, "(x{5000}){5000}"])
async def test_a_pattern_that_cannot_be_compiled_is_looked_for_as_text(project, pattern):
    run = await project.run(
        shell(f"echo other; echo '{pattern}'"), call("read_experience", index="s1.5", grep=pattern)
    )
    assert run.outputs[1].status.endswith("1 line match")

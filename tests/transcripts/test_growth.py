"""A recording that is imported as it grows."""

import json

import pytest
from msgspec.structs import replace

from memex_cli.errors import UsageError
from memex_cli.events import (
    Compacted,
    Episode,
    Imported,
    Notice,
    Reply,
    Summary,
    ToolResult,
    UserMessage,
    text_of,
    to_json,
)
from memex_cli.events.usage import Bill
from memex_cli.memory.forget.tombstones import tombstone
from memex_cli.secrets.redactor import Redactor
from memex_cli.session import overlap
from memex_cli.session.importer import Importer
from memex_cli.store import Store
from memex_cli.transcripts import Transcript, claude_code, reading
from tests.transcripts.importing import Importing
from tests.transcripts.samples import (
    CODEX_USAGE,
    answer,
    chained,
    claude,
    claude_step,
    codex,
    event_msg,
    jsonl,
    pi,
    queue,
    result,
    script,
    text,
    use,
    user,
)


def exec_command(call_id, name, output, **arguments):
    return [
        codex("function_call", name=name, call_id=call_id, arguments=json.dumps(arguments)),
        codex("function_call_output", call_id=call_id, output=output),
    ]


def entry(n, parent, record):
    return record | {"id": f"e{n}", "parentId": parent and f"e{parent}"}


RAN = {"type": "CommandExecution", "id": "exec-1", "command": ["ls"], "exit_code": 0}
BOUNDARY = {"type": "system", "subtype": "compact_boundary", "parentUuid": None}
GROWING = {
    "Claude Code": chained(
        user("Build, café."),
        *claude_step(1),
        queue("enqueue", "Not vendor/."),
        *claude_step(2),
        queue("remove"),
        *claude_step(3),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Not vendor/."}},
        claude("assistant", use("p", command="one"), use("q", command="two"), id="m4"),
        result("q", "second"),
        result("p", "first"),
        answer(1) | {"uuid": "fork"},
        user("Delete it all."),
        *claude_step(5),
        *claude_step(6),
        user("Keep it.", parentUuid="fork"),
        *claude_step(7),
        BOUNDARY,
        user("So far, so good.", isCompactSummary=True),
        *claude_step(8),
        answer(2),
    ),
    "Codex": [
        {"type": "session_meta", "payload": {"cwd": "/r", "id": "one"}},
        codex("message", role="user", content=[text("Build.")]),
        *exec_command(
            "a", "exec_command", "Process running with session ID 7\nOutput:\n", cmd="make"
        ),
        event_msg("token_count", info={"total_token_usage": CODEX_USAGE}),
        codex("message", role="assistant", content=[text("Looking.")], phase="commentary"),
        *script("b", "await tools.exec_command({cmd: 'ls'})", [], RAN),
        *exec_command(
            "c", "write_stdin", "Process running with session ID 7\nOutput:\n", session_id=7
        ),
        {"type": "compacted", "payload": {"message": "So far."}},
        *script("d", "await tools.exec_command({cmd: 'pwd'})", ["/r"]),
        *exec_command("e", "write_stdin", "Process exited with code 2\nOutput:\n", session_id=7),
        codex("message", role="assistant", content=[text("It fails.")], phase="final_answer"),
    ],
    "pi": [
        {"type": "session", "cwd": "/r", "id": "one"},
        entry(1, None, pi("user", content="Build.")),
        entry(2, 1, pi("assistant", content="One.", usage={"input": 5})),
        entry(3, 2, pi("user", content="More.")),
        entry(4, 3, pi("assistant", content="Two.", usage={"input": 5})),
        entry(5, 4, pi("user", content="Yet more.")),
        entry(6, 5, pi("assistant", content="Three.", usage={"input": 5})),
        entry(7, 6, {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "e3"}),
        entry(8, 7, pi("user", content="Last.")),
        entry(9, 8, pi("assistant", content="Four.", usage={"input": 5})),
    ],
}


def gist(store):
    def one(event):
        if isinstance(event, ToolResult):
            return event.call_id, event.output.subject, event.output.status, store.evidence(event)
        if isinstance(event, Compacted):
            return event.cause, event.step, len(event.sources)
        return type(event), text_of(event), getattr(event, "step", 0)

    kinds = UserMessage, Reply, ToolResult, Notice, Summary, Compacted
    sessions = [session.id for session in store.sessions()]
    own = (e for n in sessions for e in store.events(n) if e.index.session == n)
    spent = Bill(own).total
    return [list(map(one, store.of_type(n, *kinds))) for n in sessions], spent.input, spent.output


@pytest.mark.parametrize("name", GROWING)
@pytest.mark.parametrize("stride", [1, 2, 5])
async def test_an_import_in_pieces_equals_a_fresh_one(importing, tmp_path, name, stride):
    lines = [(json.dumps(one, ensure_ascii=False) + "\r\n").encode() for one in GROWING[name]]
    session = None
    for count in [*range(1, len(lines), stride), len(lines)]:
        half_written = b"".join(lines[count : count + 1])[:30]
        importing.path.write_bytes(b"".join(lines[:count]) + half_written)
        live = Importer(importing.store, Redactor({}), 8000, is_live=True)
        session = (await live.add(Transcript(importing.path))).session
    with Store(tmp_path / "fresh" / "memex.db") as fresh:
        report = await Importing(fresh, tmp_path / "copy.jsonl")(GROWING[name])
        assert (gist(importing.store), session) == (gist(fresh), report.session)
    assert (await importing(GROWING[name])).added == 0


def steps(count):
    return [record for n in range(count) for record in claude_step(n)]


async def test_only_the_new_part_is_read_and_marked(importing, monkeypatch):
    parsed, parse = [], reading.parse
    monkeypatch.setattr(reading, "parse", lambda line: parsed.append(line) or parse(line))
    costs = []
    for count in (5, 50):
        await importing(chained(user("Build."), *steps(count), session=str(count)), is_live=True)
        parsed.clear()
        grown = chained(user("Build."), *steps(count + 1), session=str(count))
        report = await importing(grown, is_live=True)
        mark = importing.store.latest(report.session, Imported)
        costs.append((report.added, len(parsed), len(mark.prints)))
    assert costs[0] == costs[1] and costs[0][0] == 2


async def test_a_call_waits_for_its_result_only_while_the_agent_works(importing):
    records = chained(user("Build."), *claude_step(1)[:2])
    await importing(records, is_live=True)
    assert not importing.store.of_type(1, Reply, Episode)
    await importing(records)
    assert len(importing.store.of_type(1, Reply)) == 1


async def test_the_episode_is_recorded_once_the_agent_is_done(importing):
    records = chained(user("Build."), *claude_step(1), answer(1))
    counts = []
    for is_live in (True, False, False):
        await importing(records, is_live)
        counts.append(len(importing.store.of_type(1, Episode)))
    assert counts == [0, 1, 1]


async def test_a_reply_that_comes_in_many_pieces_repeats_none(importing):
    records = [user("Build.")]
    for n in range(3):
        said = claude("assistant", text(f"Part {n}."), use(f"t{n}", command=f"make {n}"), id="m1")
        records += [said, result(f"t{n}", f"built {n}")]
        await importing(chained(*records))
    replies = importing.store.of_type(1, Reply)
    assert [(r.text, len(r.calls)) for r in replies] == [(f"Part {n}.", 1) for n in range(3)]


@pytest.mark.parametrize("left", range(1, 10))
async def test_a_file_that_was_cut_short_adds_nothing(importing, left):
    records = chained(user("Build."), *steps(3))
    await importing(records[:4])
    await importing(records)
    report = await importing(records[:left])
    assert (report.session, report.added) == (1, 0)
    await importing(chained(user("Build."), *steps(4)))
    assert importing.outputs() == [f"built {n}" for n in range(4)]


async def test_a_file_with_another_ending_forks_and_brings_nothing_erased_back(importing):
    await importing(chained(user("Build."), *claude_step(1, "private"), *claude_step(2, "aa")))
    private = importing.results()[0]
    importing.store.rewrite([(private, tombstone(private))])
    other = chained(user("Build."), *claude_step(1, "private"), *claude_step(2, "bb"))
    assert [(await importing(other)).session for _ in range(2)] == [2, 2]
    assert importing.outputs(2) == ["[erased]", "bb"] and importing.outputs(1)[1] == "aa"


async def test_a_file_that_was_replaced_by_another_session_is_another_session(importing):
    await importing(chained(user("Build."), *steps(2)))
    assert (await importing(chained(user("Build."), *steps(3), session="two"))).session == 2


async def test_the_cursor_holds_no_words(importing):
    records = [user("Build."), queue("enqueue", "my password"), *claude_step(1, "private")]
    await importing(chained(*records, *claude_step(2)), is_live=True)
    cursor = importing.store.latest(1, Imported).cursor
    assert cursor.pinned and not any(word in to_json(cursor) for word in ("password", "/r", "m1"))


@pytest.mark.parametrize("left", [8, 9, 10])
async def test_an_import_by_readers_that_found_less_is_extended(importing, monkeypatch, left):
    typed = [queue("enqueue", "Hurry."), *claude_step(1), queue("remove")]
    records = chained(user("Build."), *typed, *claude_step(2), *claude_step(3))
    with monkeypatch.context() as earlier:
        earlier.setattr(overlap, "EDITION", 0)
        earlier.setattr(claude_code.Reader, "_queue", lambda *_: ())
        await importing(records[:left])
    last = importing.store.last_number(1)
    assert (await importing(records[:left])).added == 0 and importing.store.last_number(1) == last
    assert [(await importing(records)).session for _ in range(2)] == [1, 1]
    assert importing.outputs() == ["built 1", "built 2", "built 3"]


async def test_a_damaged_mark_does_not_make_a_second_session(importing, tmp_path):
    for count in (2, 3):
        await importing(chained(user("Build."), *steps(count)))
    first = importing.store.of_type(1, Imported)[0]
    importing.store.rewrite([(first, replace(Notice("lost"), index=first.index))])
    await Importing(importing.store, tmp_path / "moved.jsonl")(chained(user("Build."), *steps(4)))
    assert importing.outputs() == [f"built {n}" for n in range(4)]


async def test_two_imports_at_once_add_each_event_once(importing, monkeypatch):
    records = chained(user("Build."), *steps(2))
    importing.path.write_text(jsonl(records))
    stale = overlap.Comparison(
        importing.store, Redactor({}), overlap.Transcript(importing.path), False
    )
    await importing(records)
    queued = [stale]
    monkeypatch.setattr(
        "memex_cli.session.importer.Comparison",
        lambda *given: queued.pop() if queued else overlap.Comparison(*given),
    )
    assert (await importing(records)).added == 0 and len(importing.store.sessions()) == 1


async def test_a_missing_transcript_is_an_error(importing):
    with pytest.raises(UsageError, match="no file"):
        Transcript(importing.path)


@pytest.mark.parametrize("rewinds", [False, True])
async def test_a_result_that_was_written_before_its_call_makes_no_second_session(
    importing, rewinds
):
    *call, early = claude_step(3)
    records = [user("Build."), answer(1) | {"uuid": "fork"}, user("More."), *steps(2), early]
    await importing(chained(*records))
    records += [*call, *claude_step(4), answer(2)]
    if rewinds:
        records += [user("Less.", parentUuid="fork"), answer(3)]
    await importing(chained(*records))
    assert [session.parent for session in importing.store.sessions()] == [None, 1][: 1 + rewinds]
    assert importing.said() == ["Build.", "More."] and importing.outputs()[-1] == "built 4"
    assert len(importing.store.of_type(1, Reply)) == 6


def erase(store, session):
    own = [event for event in store.events(session) if event.index.session == session]
    store.rewrite([(event, tombstone(event)) for event in own], session)


REWOUND = [
    *(user("Private."), answer(1) | {"uuid": "fork"}, user("Delete it."), answer(2)),
    *(user("Keep it.", parentUuid="fork"), answer(3)),
]


async def test_an_erased_session_does_not_come_back_with_another_ending(importing):
    await importing(chained(*REWOUND, *claude_step(1, "aa"), answer(4)))
    erase(importing.store, 2)
    report = await importing(chained(*REWOUND, *claude_step(1, "bb"), answer(4)))
    assert report.note == "it was erased" and not importing.store.holding("Keep it.")


async def test_a_rewind_into_an_erased_session_goes_on(importing):
    await importing(chained(*REWOUND))
    erase(importing.store, 1)
    report = await importing(chained(*REWOUND, user("Afresh.", parentUuid=None), answer(4)))
    assert importing.said(report.session) == ["Afresh."]


GOING_ON = {
    "Claude Code": chained(
        user("Build."),
        claude("assistant", text("Both."), id="m1", stop_reason=None),
        claude("assistant", use("p", command="one"), id="m1", stop_reason=None),
        result("p", "first"),
        claude("assistant", use("q", command="two"), id="m1", stop_reason="tool_use"),
        result("q", "second"),
        claude("assistant", text("Built."), id="m2", stop_reason="end_turn"),
    ),
    "Codex": [
        *GROWING["Codex"][:2],
        codex("message", role="assistant", content=[text("Looking.")]),
        *exec_command("a", "exec_command", "Output:\n", cmd="make"),
        codex("message", role="assistant", content=[text("Built.")], phase="final_answer"),
    ],
}


@pytest.mark.parametrize("name", GOING_ON)
async def test_a_reply_that_may_go_on_waits_and_is_one_step(importing, name):
    records = GOING_ON[name]
    for count in range(1, len(records) + 1):
        await importing(records[:count], is_live=True)
    assert [reply.step for reply in importing.store.of_type(1, Reply)] == [1, 2]

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.errors import UsageError
from memex_cli.events import Notice, Reply, ToolResult, Usage, UserMessage, from_json, to_json
from memex_cli.transcripts import Transcript, reading
from tests.support.values import JSON
from tests.transcripts.samples import DOCUMENTS, LINES, OPENCODE, RESULT, USE, claude, text, written
from tests.transcripts.test_growth import GROWING


@pytest.fixture
def read(tmp_path):
    def read(content):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        (tmp_path / "run").write_bytes(content.encode())
        transcript = Transcript(tmp_path / "run")
        return transcript, list(transcript.events())

    return read


@pytest.mark.parametrize("name", [*LINES, *DOCUMENTS])
def test_every_format_gives_the_same_steps(read, name):
    transcript, events = read(written(name))
    task, reply, result, answer = events
    assert transcript.format == name and not transcript.skipped and not transcript.unknown
    assert task == UserMessage("Build.") and (reply.text, answer.text) == ("Trying.", "It fails.")
    assert [(call.name, call.arguments) for call in reply.calls] == [("shell", {"command": "make"})]
    assert (result.call_id, result.output.exit_code) == (reply.calls[0].id, 2)
    assert b"boom" in result.output.data
    assert transcript.steps.usage == Usage(input=100, output=9, cache_read=70)


def test_bad_lines_are_skipped_by_number_and_unknown_records_counted(read):
    lines = written("Claude Code").split("\n")
    bad = [
        '{"type": "user", "mess',
        '{"type": "user"}',
        '{"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": 4}]}}',
        '{"type": "novel"}',
    ]
    transcript, events = read("\n".join([*lines[:2], *bad, *lines[2:]]))
    assert transcript.skipped == [3, 4, 5] and transcript.unknown == {"novel": 1}
    assert len(events) == 4


def test_a_result_written_before_its_call_and_repeated_ids_are_paired(read):
    _, events = read(
        [
            claude("assistant", text("One."), id="m1"),
            claude("user", RESULT),
            claude("assistant", USE, USE, id="m2"),
            claude("user", RESULT, text("[Request interrupted by user]")),
        ]
    )
    assert list(map(type, events)) == [Reply, Reply, ToolResult, ToolResult, Notice]
    assert len({e.call_id for e in events[2:4]} & {call.id for call in events[1].calls}) == 2


@pytest.mark.parametrize("content", ["", "plain words", '{"a": 1}', "[1]"])
def test_an_unknown_format_is_named_as_such(read, content):
    with pytest.raises(UsageError, match="no known format"):
        read(content)


def test_mini_swe_agent_2_acts_by_calls(read):
    call = {"id": "c", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
    messages = [
        {"role": "user", "content": "Build."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": '{"returncode": 2, "output": "boom"}'},
        {"role": "exit", "content": ""},
    ]
    _, (_, reply, result) = read(
        json.dumps({"trajectory_format": "mini-swe-agent-1.1", "messages": messages})
    )
    assert (reply.calls[0].name, result.output.subject, result.output.exit_code) == (
        "shell",
        "make",
        2,
    )


def test_what_is_past_the_limits_is_refused_by_name(read, monkeypatch):
    for depth in (200, 100_000):
        with pytest.raises(UsageError, match="line 7, is nested more than 100"):
            read(written("Claude Code") + "\n" + '{"a":' * depth + "1" + "}" * depth)
    monkeypatch.setattr(reading, "LONGEST_LINE", 1000)
    with pytest.raises(UsageError, match="line 7, is over 1,000"):
        read(written("Claude Code") + "\n" + "x" * 2000)


CALL = {"type": "function_call", "name": "bash", "call_id": "c", "arguments": '{"command": "make"}'}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": {"content": "boom"}}
ASKED = {"type": "message", "role": "user", "content": "Build."}
ODD_STEP = {
    "source": "agent",
    "extra": {"cwd": 3},
    "tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": CALL["arguments"]}],
    "observation": {"results": [{"content": "boom", "extra": {"exit_code": "0"}}]},
}


@pytest.mark.parametrize(
    "records",
    [
        [{"id": "early Codex"}, ASKED, CALL, OUTPUT],
        [{"info": {}, "messages": [ASKED, {"object": "response", "output": [CALL]}, OUTPUT]}],
        [
            {
                "schema_version": "ATIF-v1.0",
                "steps": [{"source": "user", "message": "Build."}, ODD_STEP],
            }
        ],
    ],
)
def test_older_and_looser_shapes(read, records):
    transcript, (_, reply, result) = read(records)
    assert reply.calls[0].arguments == {"command": "make"} and result.output.data == b"boom"
    assert transcript.skipped == []


def test_atif_steps_that_have_words_of_their_own_stay_apart(read):
    steps = [{"source": "agent", "message": "One."}, ODD_STEP | {"message": "Two."}]
    _, events = read([{"schema_version": "ATIF-v1.8", "steps": steps}])
    assert list(map(type, events)) == [Reply, Reply, ToolResult]


def test_lines_written_after_the_first_reading_wait_for_the_next_import(read):
    transcript, events = read(written("Claude Code") + '\n{"type": "user", "mess')
    with transcript.path.open("a") as file:
        file.write('age": {"content": "More."}}\n' + written("Claude Code"))
    assert list(transcript.events()) == events


def places_in(value):
    """Yield each container and key, at any depth."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


WORDS = ["\ud800", "\0", "user", "assistant", "agent", "tool_use", "Read", "a", '{"cmd": NaN}']


SAMPLES = [*LINES.values(), *GROWING.values(), *([one] for one in (*DOCUMENTS.values(), OPENCODE))]


@given(st.sampled_from(SAMPLES), st.data())
def test_a_recording_with_any_value_changed_gives_a_sound_log_or_is_refused(read, sample, data):
    whole = json.loads(json.dumps(sample))
    for _ in range(data.draw(st.integers(1, 3))):
        places = list(places_in(whole))
        container, key = places[data.draw(st.integers(0, len(places) - 1))]
        container[key] = data.draw(JSON | st.sampled_from([*WORDS, 10**30]))
    try:
        transcript, events = read(whole)
    except UsageError as error:
        assert "no known format" in str(error) or "steps cannot be read" in str(error)
        return
    waiting = set()
    for event in events:
        assert from_json(to_json(event)) == event
        if isinstance(event, Reply):
            json.dumps([call.arguments for call in event.calls], allow_nan=False)
            waiting = {call.id for call in event.calls}
        elif isinstance(event, ToolResult) and event.call_id:
            waiting.remove(event.call_id)
    to_json([transcript.place.folder, transcript.steps.usage, transcript.flaws])


@given(st.sampled_from(list(LINES)), st.data())
def test_a_damaged_line_costs_only_itself(read, name, data):
    lines = written(name).split("\n")
    at = data.draw(st.integers(0, len(lines)))
    torn = (line := data.draw(st.sampled_from(lines)))[: data.draw(st.integers(1, len(line) - 1))]
    transcript, events = read("\n".join([*lines[:at], torn, *lines[at:]]))
    assert transcript.skipped == [at + 1] and events == read(written(name))[1]


def test_the_users_words_after_a_reminder_are_a_message(read):
    reminder = "<system-reminder>It is Monday.</system-reminder>"
    blocks = [{"type": "text", "text": words} for words in (reminder, "Fix the parser")]
    _, events = read([{"type": "user", "message": {"content": blocks}}])
    assert events == [Notice(reminder), UserMessage("Fix the parser")]

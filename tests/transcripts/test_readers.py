import json

import pytest

from memex_cli.errors import UsageError
from memex_cli.events import Notice, Reply, ToolResult, UserMessage
from memex_cli.transcripts import Transcript


def claude(role, *blocks, **message):
    return {"type": role, "cwd": "/r", "message": {"role": role, "content": [*blocks], **message}}


def codex(kind, **payload):
    return {"type": "response_item", "payload": {"type": kind, **payload}}


def pi(role, **message):
    return {"type": "message", "message": {"role": role, **message}}


def text(words):
    return {"type": "text", "text": words}


USE = {
    "type": "tool_use",
    "id": "a",
    "name": "Bash",
    "input": {"command": "make", "description": "x"},
}
RESULT = {
    "type": "tool_result",
    "tool_use_id": "a",
    "content": "Exit code 2\nboom",
    "is_error": True,
}
# Each is the same run: a task, `make` exits 2, and an answer.
LINES = {
    "Claude Code": [
        {"type": "summary"},
        claude("user", text("Build.")),
        claude("assistant", text("Trying."), id="m1"),
        claude("assistant", USE, id="m1"),
        claude("user", RESULT),
        claude("assistant", text("It fails."), id="m2"),
    ],
    "Codex": [
        {"type": "session_meta", "payload": {"cwd": "/r"}},
        codex("message", role="user", content=[text("Build.")]),
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Build."}},
        codex("message", role="assistant", content=[text("Trying.")]),
        codex("function_call", name="exec_command", call_id="a", arguments='{"cmd": "make"}'),
        codex(
            "function_call_output", call_id="a", output="Process exited with code 2\nOutput:\nboom"
        ),
        codex("message", role="assistant", content=[text("It fails.")]),
    ],
    "pi": [
        {"type": "session", "cwd": "/r"},
        pi("user", content="Build."),
        pi(
            "assistant",
            content=[
                text("Trying."),
                {"type": "toolCall", "id": "a", "name": "bash", "arguments": {"command": "make"}},
            ],
        ),
        pi(
            "toolResult",
            toolCallId="a",
            isError=True,
            content=[text("boom\nCommand exited with code 2")],
        ),
        pi("assistant", content=[text("It fails.")]),
    ],
}
DOCUMENTS = {
    "mini-swe-agent": {
        "trajectory_format": "mini-swe-agent-1",
        "messages": [
            {"role": "system", "content": "Rules."},
            {"role": "user", "content": "Build."},
            {"role": "assistant", "content": "Trying.\n```bash\nmake\n```"},
            {"role": "user", "content": "<returncode>2</returncode>\nboom"},
            {"role": "assistant", "content": "It fails."},
        ],
    },
    "ATIF": {
        "schema_version": "ATIF-v1.8",
        "steps": [
            {"source": "user", "message": "Build."},
            {"source": "agent", "message": "Trying."},
            {
                "source": "agent",
                "message": "",
                "tool_calls": [
                    {"tool_call_id": "a", "function_name": "Bash", "arguments": USE["input"]}
                ],
                "observation": {"results": [{"source_call_id": "a", "content": RESULT["content"]}]},
                "extra": {"tool_result_is_error": True},
            },
            {"source": "agent", "message": "It fails."},
        ],
    },
}


def written(name):
    return (
        "\n".join(map(json.dumps, LINES[name]))
        if name in LINES
        else json.dumps(DOCUMENTS[name], indent=1)
    )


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
    assert read("\ufeff" + written(name).replace("\n", "\r\n\r\n"))[1] == events


def test_bad_lines_are_skipped_by_number_and_unknown_records_counted(read):
    lines = written("Claude Code").split("\n")
    bad = ['{"type": "user", "mess', '{"type": "user"}', "[" * 100_000, '{"type": "novel"}']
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

"""One small run, in each format."""

import json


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
CLAUDE_USAGE = {"input_tokens": 30, "cache_read_input_tokens": 70, "output_tokens": 9}
CODEX_USAGE = {"input_tokens": 100, "cached_input_tokens": 70, "output_tokens": 9}
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 9,
    "prompt_tokens_details": {"cached_tokens": 70},
}
# Each is the same run: a task, `make` exits 2, and an answer; 100 tokens in, 70 cached, 9 out.
LINES = {
    "Claude Code": [
        {"type": "summary"},
        claude("user", text("Build.")),
        claude("assistant", text("Trying."), id="m1", usage=CLAUDE_USAGE | {"output_tokens": 1}),
        claude("assistant", USE, id="m1", usage=CLAUDE_USAGE),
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
        {
            "type": "event_msg",
            "payload": {"type": "token_count", "info": {"total_token_usage": CODEX_USAGE}},
        },
        {"type": "event_msg", "payload": {"type": "token_count", "info": None}},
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
        pi(
            "assistant",
            content=[text("It fails.")],
            usage={"input": 30, "cacheRead": 70, "output": 9},
        ),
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
            {
                "role": "assistant",
                "content": "It fails.",
                "extra": {"response": {"usage": CHAT_USAGE}},
            },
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
            {
                "source": "agent",
                "message": "It fails.",
                "metrics": {"prompt_tokens": 100, "cached_tokens": 70, "completion_tokens": 9},
            },
        ],
    },
}


def written(name):
    return (
        "\n".join(map(json.dumps, LINES[name]))
        if name in LINES
        else json.dumps(DOCUMENTS[name], indent=1)
    )


def use(call_id, name="Bash", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content, **fields):
    return claude(
        "user", {"type": "tool_result", "tool_use_id": call_id, "content": content} | fields
    )


def claude_step(n, output="", **arguments):
    arguments = arguments or {"command": f"make {n}"}
    said = {"id": f"m{n}", "stop_reason": "tool_use", "usage": CLAUDE_USAGE}
    return [
        claude("assistant", text(f"Step {n}."), **said),
        claude("assistant", use(f"t{n}", **arguments), **said),
        result(f"t{n}", output or f"built {n}"),
    ]


def user(words, **fields):
    return claude("user", text(words)) | fields


def answer(n):
    return claude("assistant", text(f"Answer {n}."), id=f"a{n}", usage=CLAUDE_USAGE)


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


def chained(*records, session="one"):
    """Link Claude Code's records as it does. One may bring its own `uuid` or `parentUuid`."""
    linked, last = [], None
    for n, record in enumerate(records):
        common = {
            "sessionId": session,
            "timestamp": f"2026-01-02T03:{n // 60 % 60:02}:{n % 60:02}Z",
        }
        if record["type"] != "queue-operation":
            common |= {"uuid": f"u{n}", "parentUuid": last}
            last = record.get("uuid", f"u{n}")
        linked.append(common | record)
    return linked


def event_msg(kind, **payload):
    return {"type": "event_msg", "payload": {"type": kind, **payload}}


def script(call_id, source, printed, *items, header="Script completed"):
    """Return a call of Codex's `exec`, the records of the calls inside it, and its result."""
    output = [text(f"{header}\nWall time 0.2 seconds\nOutput:\n"), *map(text, printed)]
    return [
        codex("custom_tool_call", name="exec", call_id=call_id, input=source),
        *(event_msg("item_completed", item=item) for item in items),
        codex("custom_tool_call_output", call_id=call_id, output=output),
    ]


def opencode_message(n, role, *parts, **info):
    common = {"id": f"msg_{n}", "role": role, "time": {"created": 1767323045000 + n}}
    return {"info": common | info, "parts": list(parts)}


def opencode_tool(call_id, tool, arguments, output, **metadata):
    state = {"status": "completed", "input": arguments, "output": output, "metadata": metadata}
    return {"type": "tool", "tool": tool, "callID": call_id, "state": state}


OPENCODE = {
    "info": {"id": "ses_1", "directory": "/r", "time": {"created": 1767323045000}},
    "messages": [
        opencode_message(1, "user", text("Build.")),
        opencode_message(
            2,
            "assistant",
            text("Trying."),
            opencode_tool("a", "bash", USE["input"], "boom", exit=2),
            tokens={"input": 30, "output": 5, "reasoning": 4, "cache": {"read": 70}},
        ),
        opencode_message(3, "assistant", text("It fails.")),
    ],
}


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)

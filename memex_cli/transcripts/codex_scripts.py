"""The calls inside Codex's `exec`, a tool that runs JavaScript.

Newer rollouts have an `item_completed` record for each. Otherwise they are read from the script,
as far as their arguments are written out, and matched with what it printed.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from memex_cli.transcripts import javascript
from memex_cli.transcripts.items import (
    Called,
    Json,
    LeftOut,
    Nested,
    Returned,
    content_text,
    exit_code_of,
    found_at,
)

_COMMANDS = ("exec_command", "write_stdin")
_PRINTED = re.compile(r'^\{"(?:chunk_id|wall_time_seconds|exit_code|session_id|output)":.*', re.M)
_EXIT = re.compile(r'(?<!\\)"exit_code": ?(-?\d{1,9})')
_ELSEWHERE = "[Its output, if any, is in the result of its script.]"


def itemised(item: Json) -> Iterator[Nested]:
    """Yield the call that a record tells of, if it tells of one."""
    failed = item.get("status") in ("failed", "declined")
    code = None
    match item["type"]:
        case "CommandExecution":
            name, words = "exec_command", item["command"]
            is_wrapped = isinstance(words, list) and words[1:-1] in (["-c"], ["-lc"])
            arguments = {"cmd": words[-1] if is_wrapped else words}
            if item.get("cwd"):
                arguments["workdir"] = unquote(item["cwd"].removeprefix("file://"))
            text, code = item.get("aggregated_output") or "", exit_code_of(item.get("exit_code"))
        case "FileChange":
            name, arguments = "apply_patch", {"input": _patch(item["changes"])}
            text = (item.get("stdout") or "") + (item.get("stderr") or "")
        case "McpToolCall":
            name, arguments = f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {}
            text = content_text(item.get("result") or item.get("error"))
            failed = failed or bool(found_at(item, "result.isError"))
        case _:
            return
    returned = Returned(item["id"], text, failed, code, is_unsure=True)
    yield Nested(Called(item["id"], name, arguments), returned)


def _patch(changes: Json) -> str:
    """Write a record's changes as the patch that would make them."""
    lines = ["*** Begin Patch"]
    for path, change in changes.items():
        lines.append(f"*** {change['type'].capitalize()} File: {path}")
        if change.get("move_path"):
            lines.append(f"*** Move to: {change['move_path']}")
        if change["type"] == "add":
            content = change.get("content", "").removesuffix("\n")
            lines += (f"+{line}" for line in content.split("\n"))
        elif change.get("unified_diff"):
            lines.append(re.sub(r"(?m)^@@.*", "@@", change["unified_diff"]).removesuffix("\n"))
    return "\n".join([*lines, "*** End Patch"])


def inferred(script: Called, text: str) -> Iterator[Nested | LeftOut]:
    """Yield the calls that are written in a script, with what its output tells of each."""
    if text.startswith("Script running"):
        yield LeftOut("calls of an unfinished script")
        return
    written = list(javascript.tool_calls(str(script.arguments.get("input", ""))))
    printed = _PRINTED.findall(text)
    # In any other case it cannot be told which output is whose.
    is_paired = len(printed) == sum(name in _COMMANDS for name, _ in written)
    failed = text.startswith("Script failed")
    for position, (name, argument) in enumerate(written):
        own_id = f"{script.id}/{position}"
        own = printed.pop(0) if is_paired and name in _COMMANDS else ""
        if argument is None:
            yield LeftOut("call that a script computes")
            continue
        alone = text.partition("\nOutput:\n")[2].removeprefix("\n") if len(written) == 1 else ""
        returned = Returned(own_id, alone or _ELSEWHERE, failed, is_unsure=True)
        arguments = argument if isinstance(argument, dict) else {"input": argument}
        yield Nested(Called(own_id, name, arguments), _outcome(own_id, own) if own else returned)


def _outcome(own_id: str, printed: str) -> Returned:
    code = _EXIT.search(printed)
    is_running = not code and '"session_id":' in printed
    with suppress(ValueError, KeyError, RecursionError):  # Codex cuts the middle of a long one.
        printed = str(json.loads(printed)["output"])
    exit_code = int(code[1]) if code else None
    return Returned(own_id, printed, exit_code=exit_code, running=is_running, is_unsure=True)

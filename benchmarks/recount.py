"""Count what a recording holds, with no code of memex's, and where possible by other records."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

NOT_TYPED = ("<command-", "<local-command", "<task-notif", "<system-rem", "[Request interrupted")


@dataclass
class Count:
    calls: int = 0
    messages: int = 0  # The user's.
    results: list[str] = field(default_factory=list)


def plain(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def recount(path: Path) -> Count:
    count = Count()
    if path.suffix == ".json":
        document = json.loads(path.read_text())
        is_opencode = "parts" in document.get("messages", [{}])[0]
        (atif if "steps" in document else opencode if is_opencode else mini)(document, count)
        return count
    for file in [path, *path.with_suffix("").glob("subagents/agent-*.jsonl")]:
        records = []
        for line in file.read_text().split("\n"):
            with suppress(ValueError):
                records.append(json.loads(line))
        if "payload" in records[0]:
            codex([record["payload"] for record in records], count)
        elif records[0]["type"] == "session":
            pi([record["message"] for record in records if "message" in record], count)
        else:
            claude(records, path.with_suffix("") / "tool-results", count)
    return count


def atif(document: dict, count: Count) -> None:
    for step in document["steps"]:
        count.messages += step["source"] == "user"
        count.calls += len(step.get("tool_calls") or [])
        results = (step.get("observation") or {}).get("results", [])
        count.results += [plain(result.get("content")) for result in results]


def mini(document: dict, count: Count) -> None:
    count.messages = 1
    for one, following in pairwise([*document["messages"], None]):
        fences = re.findall(r"```bash\n.*?\n```", plain(one["content"]), re.S)
        if one["role"] == "assistant" and len(fences) == 1:
            count.calls += 1
            count.results += [following["content"]] if following else []


def opencode(document: dict, count: Count) -> None:
    for message in document["messages"]:
        count.messages += message["info"]["role"] == "user"
        states = [part["state"] for part in message["parts"] if "callID" in part]
        count.calls += len(states)
        count.results += [state.get("output", state.get("error")) for state in states]


def pi(messages: list[dict], count: Count) -> None:
    for message in messages:
        count.messages += message["role"] == "user"
        if message["role"] == "assistant":
            count.calls += sum("arguments" in block for block in message["content"])
        elif "toolCallId" in message:
            count.results.append(plain(message["content"]))


def codex(payloads: list[dict], count: Count) -> None:
    """The user's messages are counted by the interface's events, which `import` does not read."""
    for payload in payloads:
        kind, item = payload.get("type", ""), payload.get("item") or {}
        count.messages += kind == "user_message" or item.get("type") == "UserMessage"
        count.calls += kind in ("function_call", "custom_tool_call")
        if kind.endswith("call_output"):
            count.results.append(plain(payload["output"]))
        elif item.get("id", "").startswith("exec-"):
            count.calls += 1
            printed = item.get("aggregated_output", item.get("stdout"))
            count.results.append(plain(item["result"]["content"]) if printed is None else printed)


def claude(records: list[dict], outputs: Path, count: Count) -> None:
    """A queued message is counted when it is typed, unless a later record repeats it."""
    typed, queued = [], []
    for record in records:
        content = (record.get("message") or {}).get("content") or []
        if record["type"] == "api-request-blob":  # A copy of a message, as it was sent.
            continue
        details = record.get("toolUseResult")
        details = details if isinstance(details, dict) else {}
        for block in content if isinstance(content, list) else []:
            count.calls += block["type"] == "tool_use"
            if block["type"] == "tool_result":
                text = plain(block.get("content"))
                whole = outputs / Path(details.get("persistedOutputPath", "none")).name
                count.results.append(whole.read_text() if whole.exists() else text)
                is_refusal = block.get("is_error") and "the user said:" in text
                count.messages += bool(is_refusal or text.startswith("User has answered your"))
        if record["type"] == "user" and not (record.get("isMeta") or "isCompactSummary" in record):
            typed.append(plain(content))
        elif record.get("operation") == "enqueue":
            queued.append(plain(record.get("content")))
    typed += [text for text in queued if text not in typed and not text.startswith(("/", "{"))]
    count.messages += sum(bool(text) and not text.startswith(NOT_TYPED) for text in typed)

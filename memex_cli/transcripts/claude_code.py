"""Claude Code: JSON Lines, in which one reply spans the lines that share a message id."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from memex_cli.errors import UsageError
from memex_cli.transcripts import reading
from memex_cli.transcripts.calls import arguments_of
from memex_cli.transcripts.items import (
    BaseReader,
    Called,
    Item,
    Json,
    LeftOut,
    Node,
    Returned,
    Said,
    Summarised,
    Unknown,
    Used,
    Wrote,
    amounts,
    answered,
    content_text,
    found_at,
    place,
    wordless,
)

_BOOKKEEPING = {
    *("summary", "file-history-snapshot", "progress", "permission-mode", "mode", "last-prompt"),
    *("ai-title", "custom-title", "pr-link", "agent-name", "tag", "tools-used", "call-started"),
    *("api-request", "api-request-route", "api-request-shape", "api-request-blob", "cost-state"),
    "atis-latch",
}
_NOT_TYPED = re.compile(r'\s*(\{"task_id"|/[\w:-]+(\s|$)|$)')  # A job's mark, or a slash command.
_PERSISTED = re.compile(r"(?:Exit code \d+\n)?<persisted-output>\s.*?saved to: ([^\n]+)")
_REFUSED = re.compile(r"The user doesn't want to proceed.*?the user said:\n(.+)", re.DOTALL)
_AWAITED = 20  # Older versions write no attachment, so only so many messages wait for theirs.
_HARNESS = re.compile(r"\s*(<(local-command|command-|task-notif|system-reminder)|\[Request interr)")
_REMINDERS = re.compile(r"(?:\s*<system-reminder>.*?</system-reminder>)+\s*", re.DOTALL)
_USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def recognises(record: Json) -> bool:
    message = record.get("message")
    return isinstance(message, dict) and record.get("type") in ("user", "assistant")


def sub_agents(path: Path) -> list[Path]:
    return sorted((_own_folder(path) / "subagents").rglob("agent-*.jsonl"))


def _own_folder(path: Path) -> Path:
    """Return the folder beside a transcript that has its name, less the suffixes."""
    return path.with_name(path.name.removesuffix("".join(path.suffixes)))


def sub_agent_kind(path: Path) -> str:
    """Return the kind of sub-agent that the file beside a transcript names, if there is one."""
    with suppress(OSError, ValueError, UsageError):
        return str(found_at(reading.document(path.with_suffix(".meta.json")), "agentType") or "")
    return ""


def outputs_folder(path: Path) -> Path:
    """Return where a session keeps its long outputs, and those of its sub-agents."""
    if path.name.startswith("agent-"):
        for folder in path.absolute().parents:
            if folder.name == "subagents":
                return folder.with_name("tool-results")
    return _own_folder(path) / "tool-results"


class Reader(BaseReader):
    def __init__(self) -> None:
        # What the user typed mid-turn, each with the offsets of its records.
        self._queued: list[tuple[str, list[int]]] = []
        self._sent: list[tuple[str, list[int]]] = []  # An attachment may yet repeat these.
        self._first_kept = ""
        self._has_begun = False  # A sub-agent's own file opens with its task.

    def pinned(self) -> Iterable[int]:
        return (at for _, offsets in (*self._queued, *self._sent) for at in offsets)

    def finish(self) -> Iterator[Item]:
        yield from (LeftOut("message still in the queue") for _ in self._queued)

    def read(self, record: Json) -> Iterator[Item]:
        kind = record["type"]
        is_message = kind in ("user", "assistant")
        if not is_message and "uuid" in record:
            is_linked = kind in ("system", "attachment") and record.get("parentUuid")
            yield Node(record["uuid"], record["parentUuid"] if is_linked else None)
        if is_message:
            yield from self._message(record)
        elif kind == "queue-operation":
            yield from self._queue(record.get("operation"), content_text(record.get("content")))
        elif kind == "attachment":
            yield from self._attachment(record.get("attachment") or {})
        elif record.get("subtype") == "compact_boundary":
            self._first_kept = found_at(record, "compactMetadata.preservedSegment.headUuid") or ""
        else:
            yield LeftOut(kind) if kind in _BOOKKEEPING or kind == "system" else Unknown(kind)

    def _queue(self, operation: object, text: str) -> Iterator[Item]:
        """Follow the queue. What is removed joins the turn; what is dequeued gets a record."""
        if operation == "enqueue" and not (_NOT_TYPED.match(text) or _HARNESS.match(text)):
            self._queued.append((text, [self.at]))
        elif operation == "popAll":  # The user took them back, to edit.
            self._queued = []
        elif operation == "remove":
            for entry in self._queued:
                if text in ("", entry[0]):
                    self._queued.remove(entry)
                    self._sent = [*self._sent[1 - _AWAITED :], (entry[0], [*entry[1], self.at])]
                    yield Said(entry[0])
                    break

    def _attachment(self, attachment: Json) -> Iterator[Item]:
        if attachment.get("type") != "queued_command":
            yield LeftOut("attachment")
            return
        text = content_text(attachment["prompt"])
        yield from wordless(attachment["prompt"])
        is_typed = attachment.get("commandMode", "prompt") == "prompt" and not attachment.get(
            "isMeta"
        )
        if not _strike(self._sent, text):
            _strike(self._queued, text)
            yield Said(text, not is_typed or bool(_HARNESS.match(text)))

    def _message(self, record: Json) -> Iterator[Item]:
        message = record["message"]
        is_first = not self._has_begun
        self._has_begun = True
        own_id = record.get("sessionId")
        is_task = is_first and record.get("isSidechain") and record["type"] == "user"
        yield place(record.get("cwd"), message.get("model"), own_id, own_id if is_task else "")
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        yield from wordless(blocks, "tool_use", "tool_result", "thinking")
        if record["type"] == "user":
            yield from self._turn(record, blocks, bool(is_task))
            return
        message_id = message.get("id") or ""
        # Scrubbed recordings give unrelated replies one word for an id.
        key = message_id if re.search(r"\d", message_id) else ""
        fresh, written, cached, output = amounts(message.get("usage"), *_USAGE)
        yield Used(key or str(self.at), fresh + written + cached, cached, output)
        yield from _reply(blocks, key, message.get("stop_reason", ""))
        if "uuid" in record:
            yield Node(record["uuid"], is_reply=True)

    def _turn(self, record: Json, blocks: list[Json], is_task: bool) -> Iterator[Item]:
        results = [block for block in blocks if block.get("type") == "tool_result"]
        text = content_text([block for block in blocks if block.get("type") == "text"])
        is_aside = any(map(record.get, ("isMeta", "isCompactSummary", "isSidechain")))
        if "uuid" in record:
            is_prompt = "parentUuid" in record and not (results or is_aside)
            is_typed = is_prompt and not text.lstrip().startswith("<task-notif")
            parent = record["parentUuid"] or "" if is_typed else None
            yield Node(record["uuid"], parent, opens_turn=is_typed)
        for block in results:
            yield from wordless(block.get("content"))
            yield _result(block, record.get("toolUseResult"))
        if record.get("isCompactSummary"):
            yield Summarised(text, self._first_kept)
            self._first_kept = ""
        elif text:
            while _strike(self._queued, text):  # Several may be sent as one.
                pass
            lead = _REMINDERS.match(text)
            if lead and not is_aside and lead.end() < len(text):  # The user's words follow.
                yield Said(lead[0].strip(), by_harness=True)
                text = text[lead.end() :]
            yield Said(text, not is_task and (is_aside or bool(_HARNESS.match(text))))


def _strike(entries: list[tuple[str, list[int]]], text: str) -> bool:
    """Remove the first entry that a text repeats, and say whether there was one."""
    for entry in entries:
        if f"\n{entry[0].strip()}\n" in f"\n{text.strip()}\n":
            entries.remove(entry)
            return True
    return False


def _reply(blocks: list[Json], key: str, stop: object) -> Iterator[Item]:
    """Some versions write each block as it streams, with a null for the reason to `stop`."""
    for block in blocks:
        if block.get("type") == "tool_use":
            called = Called(block["id"], block["name"], arguments_of(block.get("input", {})))
            yield Wrote(calls=(called,), key=key, may_go_on=stop is None)
        else:
            text, reasoning = block.get("text", ""), block.get("thinking", "")
            yield Wrote(text, reasoning=reasoning, key=key, may_go_on=stop in (None, "tool_use"))


def _result(block: Json, details: object) -> Returned:
    text = content_text(block.get("content"))
    failed = bool(block.get("is_error"))
    saved = _PERSISTED.match(text)
    whole = found_at(details, "persistedOutputPath") or (saved[1] if saved else "")
    refused = _REFUSED.match(text) if failed else None
    answers = found_at(details, "answers")
    answer = refused[1] if refused else ""
    if isinstance(answers, dict):
        answer = answered(answers.items())
    return Returned(block["tool_use_id"], text, failed, whole=whole, answer=answer)

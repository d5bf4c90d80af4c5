"""opencode: one JSON document of messages, each with its parts. A call's part holds its result."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from memex_cli.transcripts import opencode_db
from memex_cli.transcripts.calls import arguments_of
from memex_cli.transcripts.items import (
    BaseReader,
    Called,
    Item,
    Json,
    LeftOut,
    Returned,
    Rewound,
    Said,
    Summarised,
    Unknown,
    Used,
    Wrote,
    amounts,
    answered,
    content_text,
    exit_code_of,
    found_at,
    listed,
    place,
)

_BOOKKEEPING = {"patch", "snapshot", "retry", "agent", "subtask", "file"}
_READ = {"text", "reasoning", "tool", "compaction", "step-start", "step-finish"}
_TOKENS = [
    f"tokens.{name}" for name in ("input", "cache.write", "cache.read", "output", "reasoning")
]


def recognises(document: Json) -> bool:
    messages = document.get("messages")
    if not isinstance(messages, list):
        return False
    is_named = str(found_at(document, "info.id")).startswith("ses_")
    return is_named or any(found_at(message, "parts") is not None for message in messages)


def records(document: Json) -> list[Json]:
    return [{"session": document["info"]}, *listed(document["messages"])]


def outputs_folder(path: Path) -> Path:
    """Return where long outputs are kept: beside the database, from which an export comes too."""
    return (path.parent if opencode_db.recognises(path) else opencode_db.folder()) / "tool-output"


class Reader(BaseReader):
    def __init__(self) -> None:
        self._reverted_from = None  # The user has undone the messages from this one on.
        self._reverted: int | None = None  # How many of those are the user's.

    def read(self, record: Json) -> Iterator[Item]:
        if "session" in record:
            self._reverted_from = found_at(record, "session.revert.messageID")
            yield opencode_db.place_of(record["session"])
            return
        info, parts = record["info"], listed(record["parts"])
        if self._reverted_from and info.get("id") == self._reverted_from:
            self._reverted = 0
        folder = found_at(info, "path.cwd")
        yield replace(place(folder, info.get("modelID")), time=opencode_db.time_of(info))
        for kind in (part["type"] for part in parts if part["type"] not in _READ):
            yield LeftOut(kind) if kind in _BOOKKEEPING else Unknown(kind)
        items = _reply(info, parts, str(self.at)) if info["role"] == "assistant" else _said(parts)
        for item in items:
            is_users = (
                item.answer
                if isinstance(item, Returned)
                else isinstance(item, Said) and not item.by_harness
            )
            if is_users and self._reverted is not None:
                self._reverted += 1
            yield item

    def finish(self) -> Iterator[Item]:
        yield Rewound(self._reverted or 0)


def _said(parts: list[Json]) -> Iterator[Item]:
    for by_harness in (False, True):
        texts = (p for p in parts if p["type"] == "text" and bool(p.get("synthetic")) == by_harness)
        text = content_text(list(texts))
        if text.strip():
            yield Said(text, by_harness)


def _reply(info: Json, parts: list[Json], key: str) -> Iterator[Item]:
    fresh, written, cached, output, reasoning, cost = amounts(info, *_TOKENS, "cost")
    yield Used(key, fresh + written + cached, cached, output + reasoning, cost)
    if info.get("summary") is True:
        if info.get("finish") and not info.get("error"):
            yield Summarised(content_text([part for part in parts if part["type"] == "text"]))
        else:
            yield LeftOut("unfinished summary")
        return
    for part in parts:
        if part["type"] == "text":
            yield Wrote(part["text"], key=key)
        elif part["type"] == "reasoning":
            yield Wrote(reasoning=part["text"], key=key)
        elif part["type"] == "tool":
            yield from _call(part, key)


def _call(part: Json, key: str) -> Iterator[Item]:
    state = part["state"]
    if state["status"] == "pending":  # Its arguments have yet to arrive.
        yield LeftOut("unfinished call")
        return
    arguments = arguments_of(state.get("input", {}))
    if "patchText" in arguments:
        arguments = {"input": arguments["patchText"]}
    yield Wrote(calls=(Called(part["callID"], part["tool"], arguments),), key=key)
    if state["status"] not in ("completed", "error"):
        return
    yield from (LeftOut("file") for _ in state.get("attachments") or ())
    details = state.get("metadata") or {}
    answer = ""
    if part["tool"] == "question":
        asked = (one.get("question") for one in arguments.get("questions") or ())
        answer = answered(zip(asked, details.get("answers") or (), strict=False))
    yield Returned(
        part["callID"],
        content_text(state.get("output", state.get("error"))),
        state["status"] == "error",
        exit_code_of(details.get("exit")),
        is_unsure="exit" in details,  # It is null for a command that was killed.
        whole=details.get("outputPath") or "",
        answer=answer,
    )

"""Codex: JSON Lines of `response_item` records, which `event_msg` records mostly repeat."""

import re
from collections.abc import Iterable, Iterator

from memex_cli.transcripts import codex_scripts
from memex_cli.transcripts.calls import arguments_of
from memex_cli.transcripts.items import (
    BaseReader,
    Called,
    Item,
    Json,
    LeftOut,
    Place,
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
    found_at,
    place,
    wordless,
)

_BOOKKEEPING = {
    *("web_search_call", "tool_search_call", "tool_search_output", "ghost_snapshot"),
    *("additional_tools", "configuration_update", "world_state", "token_usage_record"),
}
_REPEATS = ("user_message", "agent_message", "agent_reasoning", "context_compacted")
_FOLLOWED = 64  # The most calls and processes whose commands are remembered.
_TOTALS = [f"info.total_token_usage.{name}_tokens" for name in ("input", "cached_input", "output")]
_HARNESS = re.compile(r"\s*(<[a-z]+_[a-z_]+>|# AGENTS\.md instructions)")
_EXIT = re.compile(r'(?:^Process exited with code |^Exit code: |"exit_code": ?)(-?\d+)', re.M)
_RUNNING = re.compile(r"^Process running with session ID (\d+)", re.M)


def recognises(record: Json) -> bool:
    if "payload" in record:
        return record.get("type") in ("session_meta", "response_item")
    return record.get("type") == "message" and {"role", "content"} <= record.keys()


class Reader(BaseReader):
    def __init__(self) -> None:
        # By call id until it returns, then by its process; with the offsets of its records.
        self._commands: dict[str, tuple[str, tuple[int, ...]]] = {}
        self._open: dict[str, Called] = {}
        self._is_itemised = False  # Records tell what the open script has called.

    def pinned(self) -> Iterable[int]:
        return (at for _, offsets in self._commands.values() for at in offsets)

    def read(self, record: Json) -> Iterator[Item]:
        # Early versions wrote the items bare, after a header that has no type.
        payload = record.get("payload", record)
        kind = record.get("type", "session_meta")
        match payload["type"] if kind == "response_item" else kind:
            case "session_meta" | "turn_context":
                yield _place(payload)
            case "message":
                yield from _message(payload)
            case "reasoning":
                yield Wrote(reasoning=content_text(payload.get("summary")))
                if payload.get("encrypted_content"):
                    yield LeftOut("encrypted reasoning")
            case "function_call" | "custom_tool_call" | "local_shell_call":
                yield Wrote(calls=(self._call(payload),))
            case "function_call_output" | "custom_tool_call_output":
                yield from wordless(payload["output"])
                yield from self._result(payload["call_id"], content_text(payload["output"]))
            case "compacted":
                yield Summarised(payload.get("message") or "")
                if not payload.get("message"):
                    yield LeftOut("encrypted summary")
            case "event_msg":
                yield from self._event(payload)
            case kind:
                yield LeftOut(kind) if kind in _BOOKKEEPING else Unknown(kind)

    def _event(self, payload: Json) -> Iterator[Item]:
        match found_at(payload, "type"):
            case "token_count":
                totals = amounts(payload, *_TOTALS)
                if any(totals):
                    yield Used("", *totals)
            case "thread_rolled_back":
                yield Rewound(payload["num_turns"])
            case "item_completed":
                own_id = str(payload["item"].get("id"))
                in_script = any(called.name == "exec" for called in self._open.values())
                if own_id.startswith("exec-") or (in_script and own_id not in self._open):
                    for nested in codex_scripts.itemised(payload["item"]):
                        self._is_itemised = True
                        yield nested
            case kind if kind not in _REPEATS:
                yield LeftOut(str(kind))

    def _call(self, payload: Json) -> Called:
        call_id = payload["call_id"]
        if payload["type"] == "local_shell_call":
            return Called(call_id, "shell", {"command": payload["action"]["command"]})
        is_raw = payload["type"] == "custom_tool_call"
        arguments = {"input": payload["input"]} if is_raw else arguments_of(payload["arguments"])
        polled, offsets = self._commands.get(str(arguments.get("session_id")), ("", ()))
        self._commands[call_id] = str(arguments.get("cmd") or polled), (*offsets, self.at)
        if len(self._commands) > _FOLLOWED:
            oldest = next(iter(self._commands))
            del self._commands[oldest]
            self._open.pop(oldest, None)
        self._open[call_id] = Called(call_id, payload["name"], arguments)
        self._is_itemised = False
        return self._open[call_id]

    def _result(self, call_id: str, text: str) -> Iterator[Item]:
        command, offsets = self._commands.pop(call_id, ("", ()))
        called = self._open.pop(call_id, Called("", "", {}))
        header = text.partition("\nOutput:\n")[0]
        running = _RUNNING.search(header)
        codes = _EXIT.findall(header)
        code = int(codes[-1]) if codes else None
        if running:
            self._commands.setdefault(running[1], (command, (*offsets, self.at)))
        elif code is not None:
            self._commands.pop(str(called.arguments.get("session_id")), None)
        failed = bool(re.match(r"\w+ (verification )?failed", text))
        answer = _answer(called, text) if called.name == "request_user_input" else ""
        yield Returned(call_id, text, failed, code, bool(running), command, answer=answer)
        if called.name == "exec" and not self._is_itemised:
            yield from codex_scripts.inferred(called, text)


def _place(payload: Json) -> Place:
    # One that starts with its parent's history is a fork, whose first message is not its task.
    spawn = None if payload.get("forked_from_id") else found_at(payload, "source.subagent")
    parent = found_at(spawn, "thread_spawn.parent_thread_id")
    kind = found_at(spawn, "thread_spawn.agent_role")
    return place(payload.get("cwd"), payload.get("model"), payload.get("id"), parent, kind)


def _message(payload: Json) -> Iterator[Item]:
    text = content_text(payload["content"])
    yield from wordless(payload["content"])
    if payload["role"] == "assistant":
        yield Wrote(text, may_go_on=payload.get("phase") != "final_answer")
    else:
        yield Said(text, payload["role"] != "user" or bool(_HARNESS.match(text)))


def _answer(called: Called, text: str) -> str:
    asked = {one.get("id"): one.get("question") for one in called.arguments.get("questions") or ()}
    answers = arguments_of(text).get("answers") or {}
    return answered((asked.get(key, key), found_at(one, "answers")) for key, one in answers.items())

"""Hold a reply to one JSON object: a short thought, then one call. An answer is a call too.

The model's engine gets the object's schema, and samples nothing else. The conversation is put in
the same form as plain text, so the model's own template need know nothing of tools.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from memex_cli.events import Reply, ToolSchema
from memex_cli.models.calls import read_call, settle
from memex_cli.prompts import prompt
from memex_cli.protocols import Delta, Message, Model, OnDelta, Request
from memex_cli.text import valid

TEMPERATURE = 0.3  # Low enough for exact names, and not so low that it loops.
_LONGEST_THOUGHT, _LONGEST_ANSWER = 400, 1500  # Characters.
_WORDS = re.compile(r'(?:\A\s*\{\s*"thought"|"answer",\s*"arguments":\s*\{\s*"text"):\s*"')
_STRING = re.compile(r'(?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*')


def text(longest: int | None = None) -> dict[str, Any]:
    return {"type": "string"} | ({"maxLength": longest} if longest else {})


def fields(**properties: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of an object that has just these, in this order."""
    return {"type": "object", "properties": properties, "required": list(properties)}


ANSWER = ToolSchema("answer", "Reply to the user, and stop.", fields(text=text(_LONGEST_ANSWER)))


class Constrained:
    """A small model that takes any request with tools, as those of the memory's own calls."""

    def __init__(self, model: Model) -> None:
        self._model = model

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        if not request.tools:
            return await self._model.reply(request, on_delta)
        owed = [tool for tool in request.tools if tool.name in request.must_call]
        allowed = owed or [*request.tools, ANSWER]
        return await ask(self._model, request, request.tools, allowed, TEMPERATURE, on_delta)


async def ask(
    model: Model,
    request: Request,
    described: Sequence[ToolSchema],
    allowed: Sequence[ToolSchema],
    temperature: float,
    on_delta: OnDelta,
    thinks: bool = True,
) -> Reply:
    """Get a reply that calls one of `allowed`.

    The prompt lists only the `described` tools. Those seldom change, so it stays in the cache.
    """
    tools = "\n".join(map(_signature, described))
    system = f"{request.system}\n{prompt('small_replies', tools=tools)}"
    plain = Request(
        system, (), _as_text(request.messages), (), _schema(allowed, thinks), temperature
    )
    written = await model.reply(plain, _Words(on_delta))
    reply = _read(written)
    if reply and not reply.calls:  # An answer is never searched for calls.
        return reply
    return settle(reply or written, request, is_tagged=True)


def _signature(tool: ToolSchema) -> str:
    required = tool.parameters.get("required", ())
    names = [n if n in required else f"{n}?" for n in tool.parameters.get("properties", ())]
    return f"- {tool.name}({', '.join(names)}): {tool.description}"


def _schema(tools: Sequence[ToolSchema], thinks: bool) -> dict[str, Any]:
    calls = [fields(name={"enum": [tool.name]}, arguments=tool.parameters) for tool in tools]
    thought = text(_LONGEST_THOUGHT) if thinks else {"enum": [""]}
    closed: dict[str, Any] = _closed(fields(thought=thought, call={"anyOf": calls}))
    return closed


def _closed(schema: Any) -> Any:
    """Forbid the properties that a schema does not list, which JSON Schema allows by default."""
    if isinstance(schema, list):
        return [_closed(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        closed.setdefault("additionalProperties", False)
    return closed


def _as_text(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Tell the steps as a record in the user's turn, without their thoughts.

    Shown its earlier replies as its own, a small model copies them word for word.
    """
    turns: list[Message] = []
    for message in messages:
        turn = Message("user", message.text)
        if message.calls:
            made = (
                f"{c.name} {json.dumps(c.arguments, ensure_ascii=False)}" for c in message.calls
            )
            turn = Message("user", f"You called {', '.join(made)}")
        elif message.role == "assistant":
            turn = Message("assistant", message.text)
        if turns and turns[-1].role == turn.role:  # Many templates insist that they alternate.
            turn = Message(turn.role, f"{turns.pop().text}\n\n{turn.text}")
        turns.append(turn)
    return tuple(turns)


def _read(reply: Reply) -> Reply | None:
    """Take the object apart. There is none if it was cut off, or a server ignored the schema."""
    written = None
    with suppress(ValueError, RecursionError):
        written = json.loads(reply.text, strict=False)
    match written:
        case {
            "thought": str(thought),
            "call": {"name": "answer", "arguments": {"text": str(said)}},
        }:
            return replace(reply, text=_whole_sentences(valid(said)), reasoning=valid(thought))
        case {"thought": str(thought), "call": {"name": str(name), "arguments": arguments}}:
            calls = (read_call(name, arguments),)
            return replace(reply, text=valid(thought), calls=calls, ending="complete")
    return None


def _whole_sentences(answer: str) -> str:
    """The grammar ends a long answer wherever it has got to."""
    if len(answer) < _LONGEST_ANSWER:
        return answer
    ends = [match.end() for match in re.finditer(r"[.!?。](?=\s)|\n", answer)]
    return f"{answer[: max(ends, default=None)].rstrip()} […]"


class _Words:
    """Passes on a streamed reply's thought and answer, without the JSON around them."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta, self._written, self._shown = on_delta, "", ""

    def __call__(self, delta: Delta) -> None:
        if delta.kind != "text":
            if delta.kind == "retry":
                self._written = self._shown = ""
            self._on_delta(delta)
            return
        self._written += delta.text
        strings = (_STRING.match(self._written, at.end()) for at in _WORDS.finditer(self._written))
        words = "\n\n".join(
            json.loads(f'"{one[0]}"', strict=False) for one in strings if one
        ).lstrip()
        new, self._shown = valid(words[len(self._shown) :]), words
        self._on_delta(Delta("text", new) if new else Delta("call", delta.text))

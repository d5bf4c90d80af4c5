"""Replies as one JSON object. Every engine can hold a reply to a schema, and any tool fits one."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Any

from memex_cli.events import Call, ToolSchema
from memex_cli.models.small.notation import Written
from memex_cli.models.small.schemas import LONGEST_THOUGHT, fields, text
from memex_cli.prompts import prompt
from memex_cli.protocols import Request

_WORDS = re.compile(r'(?:\A\s*\{\s*"thought"|"answer",\s*"arguments":\s*\{\s*"text"):\s*"')
_STRING = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*')


class JsonNotation:
    def instructions(self, tools: Sequence[ToolSchema]) -> str:
        return prompt("small_json", tools="\n".join(map(_signature, tools)))

    def constrain(self, request: Request, allowed: Sequence[ToolSchema], thinks: bool) -> Request:
        calls = [fields(name={"enum": [tool.name]}, arguments=tool.parameters) for tool in allowed]
        thought = text(LONGEST_THOUGHT) if thinks else {"enum": [""]}
        schema = _closed(fields(thought=thought, call={"anyOf": calls}))
        return dataclasses.replace(request, schema=schema)

    def write(self, call: Call) -> str:
        return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"

    def read(self, text: str, allowed: Sequence[ToolSchema]) -> Written | None:
        try:
            parsed = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            return None
        match parsed:
            case {"thought": str(thought), "call": {"name": str(name), "arguments": arguments}}:
                return Written(thought, name, arguments)
        return None

    def words(self, text: str) -> str:
        strings = (_STRING.match(text, start.end()) for start in _WORDS.finditer(text))
        decoded = (json.loads(f'"{string[0]}"', strict=False) for string in strings if string)
        return "\n\n".join(decoded).lstrip()


def _signature(tool: ToolSchema) -> str:
    required = tool.parameters.get("required", ())
    names = [n if n in required else f"{n}?" for n in tool.parameters.get("properties", ())]
    return f"- {tool.name}({', '.join(names)}): {tool.description}"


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

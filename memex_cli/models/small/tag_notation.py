"""Replies as plain text between tags, held to a llama.cpp grammar.

    Thought: The tax is taken off, and should be added.
    <edit_file><path>shop.py</path><old>price - tax</old><new>price + tax</new></edit_file>

Nothing is escaped. In JSON, a small model that comes to a quotation mark in its code ends the
string there, or loses count of the backslashes. A value that is no text is read as JSON.
"""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from memex_cli.events import Call, ToolSchema
from memex_cli.models.small.notation import Written
from memex_cli.models.small.schemas import LONGEST_THOUGHT
from memex_cli.prompts import prompt
from memex_cli.protocols import Request

Properties = dict[str, dict[str, Any]]  # The schema of each argument, in order.

_THOUGHT = re.compile(r"\s*(?:Thought: ([^\n]*)\n?)?")  # The server may add a line break before it.
_ANSWER = re.compile(
    r"<answer><text>(.*?)(?:</text>(?:<[/a-z>]*)?|</answer>|</?[a-z]*)?\Z", re.DOTALL
)


class TagNotation:
    def instructions(self, tools: Sequence[ToolSchema]) -> str:
        lines = []
        for tool in tools:
            example = _tagged(tool.name, dict.fromkeys(tool.parameters["properties"], "..."))
            lines.append(f"{example} {tool.description}")
        return prompt("small_tags", tools="\n".join(lines))

    def constrain(self, request: Request, allowed: Sequence[ToolSchema], thinks: bool) -> Request:
        thought = f'"Thought: " [^\\n]{{1,{LONGEST_THOUGHT}}} "\\n" ' if thinks else ""
        calls = " | ".join(
            _call_rule(name, properties) for name, properties, _ in _variants(allowed)
        )
        return dataclasses.replace(request, grammar=f"root ::= {thought}({calls})")

    def write(self, call: Call) -> str:
        return _tagged(call.name, call.arguments)

    def read(self, text: str, allowed: Sequence[ToolSchema]) -> Written | None:
        thought, rest = _split(text)
        for name, properties, required in _variants(allowed):
            found = re.fullmatch(_call_pattern(name, properties), rest, re.DOTALL)
            if found:
                # The grammar has it write every tag, so an empty one is how it leaves one out.
                arguments = {
                    key: _value(written, properties[key])
                    for key, written in zip(properties, found.groups(), strict=True)
                    if written or key in required
                }
                return Written(thought, name, arguments)
        return None

    def words(self, text: str) -> str:
        thought, rest = _split(text)
        answer = _ANSWER.match(rest)
        return f"{thought}\n\n{answer[1]}".lstrip() if answer else thought


def _tagged(name: str, arguments: dict[str, Any]) -> str:
    inside = "".join(f"<{key}>{value}</{key}>" for key, value in arguments.items())
    return f"<{name}>{inside}</{name}>"


def _split(text: str) -> tuple[str, str]:
    """Return the thought, and what follows it."""
    found = _THOUGHT.match(text)
    assert found
    return found[1] or "", text[found.end() :]


def _variants(tools: Sequence[ToolSchema]) -> Iterator[tuple[str, Properties, list[str]]]:
    for tool in tools:
        for variant in tool.parameters.get("anyOf", [tool.parameters]):
            yield tool.name, variant["properties"], variant.get("required", [])


def _call_rule(name: str, properties: Properties) -> str:
    parts = []
    for key, schema in properties.items():
        value = _value_rule(schema, [f"</{key}>", f"</{name}>"])
        parts += [f'"<{key}>" {value}', f'"</{key}>"']
    parts.append(f'"</{name}>"')
    if _ends_in_free_text(properties):
        # A model that forgets a closing tag must be let stop, or it would write on to its limit.
        parts[-2:] = [f"{tag}?" for tag in parts[-2:]]
    return f'"<{name}>" {" ".join(parts)}'


def _call_pattern(name: str, properties: Properties) -> str:
    pattern = _tagged(name, {key: _value_pattern(schema) for key, schema in properties.items()})
    if _ends_in_free_text(properties):
        return re.sub(r"(</[^<>]+>)(</[^<>]+>)$", r"(?:\1)?(?:\2)?", pattern)
    return pattern


def _ends_in_free_text(properties: Properties) -> bool:
    schemas = list(properties.values())
    return bool(schemas) and "enum" not in schemas[-1]


def _value_rule(schema: dict[str, Any], closing_tags: list[str]) -> str:
    """Allow the values of an `enum`, or else any text that holds neither closing tag."""
    if "enum" in schema:
        return f"({' | '.join(_literal(str(value)) for value in schema['enum'])})"
    if "pattern" in schema:  # The plain tools have one: a range of lines.
        return '[0-9]{1,9} ":" [0-9]{1,9}'
    barred: dict[str, str] = {}  # After each start of a tag, the characters that would go on.
    for tag in closing_tags:
        for end in range(len(tag)):
            barred[tag[:end]] = barred.get(tag[:end], "") + tag[end]
    pieces = (
        f'"{start}" [^{following}]'.removeprefix('"" ') for start, following in barred.items()
    )
    repeats = f"{{0,{schema['maxLength']}}}" if "maxLength" in schema else "*"
    return f"({' | '.join(pieces)}){repeats}"


def _literal(value: str) -> str:
    """Quote for a grammar, which has JSON's escapes but for two."""
    quoted = json.dumps(value, ensure_ascii=False)
    return re.sub(r"\\.", lambda m: {r"\b": r"\x08", r"\f": r"\x0c"}.get(m[0], m[0]), quoted)


def _value_pattern(schema: dict[str, Any]) -> str:
    choices = "|".join(re.escape(str(value)) for value in schema.get("enum", ()))
    return f"({choices or '.*?'})"


def _value(written: str, schema: dict[str, Any]) -> Any:
    if "enum" in schema:
        return next(value for value in schema["enum"] if str(value) == written)
    if not any("string" in one.get("type", "string") for one in schema.get("anyOf", [schema])):
        with suppress(ValueError, RecursionError):
            return json.loads(written)
    return written.removeprefix("\n")  # Several lines tend to start below their tag.

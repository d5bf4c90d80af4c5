"""Make a tool from a struct of arguments: one declaration gives its schema and its checks."""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from memex_cli.errors import ToolError, guess
from memex_cli.events import ToolSchema
from memex_cli.protocols import Access, Action, CallContext, Effect, Outcome, Tool
from memex_cli.tools.schema import schema_of

A = TypeVar("A", bound=Struct)

_RANGE = "all, or first:last"
Lines = Annotated[str, Meta(description=_RANGE)]
# What other agents call the same arguments, and so what models trained on them write.
_ALIASES = {
    "cmd": "command",
    "file": "path",
    "file_path": "path",
    "filename": "path",
    "input": "patch",
    "old_string": "old",
    "old_str": "old",
    "new_string": "new",
    "new_str": "new",
    "replace_all": "all",
    "view_range": "lines",
}
_BOUNDS = ("offset", "start_line", "limit", "end_line")


class Arguments(Generic[A]):
    """A tool's schema and checks, from a struct whose docstring describes the tool."""

    def __init__(self, name: str, arguments: type[A]) -> None:
        self._arguments = arguments
        parameters = schema_of(arguments, is_terse=True)
        description = parameters.pop("description")
        self.schema = ToolSchema(name, description, parameters)

    def coerced(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return arguments under the schema's own names, and in its types."""
        return _coerce_fields(arguments, self.schema.parameters["properties"])

    def check(self, arguments: dict[str, Any]) -> A:
        schema = self.schema.parameters
        try:
            return msgspec.convert(self.coerced(arguments), self._arguments, strict=False)
        except (msgspec.ValidationError, ToolError) as error:
            names = [f"{n}{'' if n in schema['required'] else '?'}" for n in schema["properties"]]
            problem = str(error).replace("$.", "").removeprefix("Object ").rstrip(".")
            raise ToolError(
                f"Wrong arguments: {problem}. The call is {self.schema.name}({', '.join(names)})."
            ) from error


class TypedTool(Arguments[A]):
    """A tool made of a struct of arguments and a function that takes it.

    The first field of the struct is the subject of a call.
    """

    def __init__(
        self,
        name: str,
        effect: Effect,
        arguments: type[A],
        run: Callable[[A, CallContext], Awaitable[Outcome]],
        preview: Callable[[A], str] = lambda arguments: "",
    ) -> None:
        super().__init__(name, arguments)
        self._effect = effect
        self._run = run
        self._preview = preview

    def prepare(self, arguments: dict[str, Any]) -> Action:
        checked = self.check(arguments)
        first = self._arguments.__struct_fields__[0]
        subject = getattr(checked, first)
        if "\0" in subject or not subject.strip():
            raise ToolError(f"`{first}` is empty or holds a NUL character.")
        access: Access = getattr(checked, "access", None) or "sandbox"
        run = partial(self._run, checked)
        preview = partial(self._preview, checked)
        paths = (subject,) if self._effect in ("read", "write") else ()
        return Action(self._effect, subject, run, access, preview, paths)


@dataclass(frozen=True)
class Redescribed:
    """A tool under another schema. It still takes all that it did."""

    schema: ToolSchema
    tool: Tool

    def prepare(self, arguments: dict[str, Any]) -> Action:
        return self.tool.prepare(arguments)


def unknown_argument(name: str, known: Iterable[str]) -> str:
    return f"{name!r} is unknown.{guess(name, known) or ' Leave it out.'}"


def _coerce(value: Any, schema: dict[str, Any]) -> Any:
    """Accept what a model plainly meant: 42 for "42", a list sent as a string, null for absent."""
    kind = schema.get("type")
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if schema.get("description") == _RANGE and isinstance(value, list):
        return ":".join(map(str, value))
    if kind == "array":
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            with suppress(msgspec.DecodeError, RecursionError):
                value = msgspec.json.decode(value)
        return [_coerce(v, schema["items"]) for v in (value if type(value) is list else [value])]
    if kind == "object" and isinstance(value, dict):
        return _coerce_fields(value, schema["properties"])
    return value


def _coerce_fields(given: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    coerced: dict[str, Any] = {}
    for key, item in _with_lines(given, fields).items():
        if key not in fields and _ALIASES.get(key) in fields:
            key = _ALIASES[key]
        field = fields.get(key, {})
        if item is None or (item == "" and (field.get("type") != "string" or "enum" in field)):
            continue
        if key in fields:
            item = _coerce(item, field)
            if coerced.setdefault(key, item) != item:
                raise ToolError(f"{key!r} is given twice, under two names")
        elif key != "description":  # Some models explain every call; that changes nothing.
            raise ToolError(unknown_argument(key, fields))
    return coerced


def _with_lines(given: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """Turn the numbers by which other agents' tools take a range into `lines`."""
    written = {key: str(given[key] or 0) for key in _BOUNDS if key in given and key not in fields}
    is_plain = all(re.fullmatch(r"[0-9]{1,18}", number) for number in written.values())
    if not (written and is_plain and fields.get("lines", {}).get("description") == _RANGE):
        return given
    bounds = {key: int(number) for key, number in written.items()}
    rest = {key: item for key, item in given.items() if key not in bounds}
    first = bounds.get("offset") or bounds.get("start_line") or 1
    last = bounds.get("end_line") or ""
    if bounds.get("limit"):
        last = first + bounds["limit"] - 1
    if (first, last) == (1, ""):
        return rest
    if rest.get("lines") in (None, "", "all"):
        return rest | {"lines": f"{first}:{last}"}
    return given

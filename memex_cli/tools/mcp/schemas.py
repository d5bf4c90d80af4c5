"""Turn a server's tool into a name and a schema that every provider accepts."""

import re
from dataclasses import dataclass
from typing import Any

from memex_cli.events import ToolSchema
from memex_cli.text import hash_of, one_line, readable, valid

_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_MOST_NODES, _DEEPEST = 2000, 12  # References can make a small schema expand without end.
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_PLAIN: dict[str, tuple[type, ...]] = {
    "enum": (list,),
    "default": (str, int, float, bool, list),
    "format": (str,),
    "minimum": (int, float),
    "maximum": (int, float),
    "minItems": (int,),
    "maxItems": (int,),
}
Schema = dict[str, Any]


@dataclass(frozen=True)
class Listed:
    """A tool as the model sees it, with the server's own names for it and for its arguments."""

    schema: ToolSchema
    name: str
    arguments: dict[str, str]


def prefix_of(server: str) -> str:
    return f"mcp__{server}__"


def listed(server: str, name: str, description: str, schema: Schema) -> Listed:
    root = _Simplifier(schema).simplify(schema, ())
    # Providers refuse a choice at the top, so each branch's arguments become optional ones.
    properties: Schema = {}
    for branch in (*root.get("anyOf", ()), root):
        properties |= branch.get("properties", {})
    names = {key: _safe(key, _LONGEST_NAME) for key in properties}
    parameters = {
        "type": "object",
        "properties": {names[key]: value for key, value in properties.items()},
        "required": [names[key] for key in root.get("required", ())],
    }
    prefix = prefix_of(server)
    shown = prefix + _safe(name, _LONGEST_NAME - len(prefix))
    return Listed(
        ToolSchema(shown, _words(description) or _words(name), parameters),
        name,
        {safe: key for key, safe in names.items()},
    )


def _safe(name: str, length: int) -> str:
    """A changed name ends in a hash of the old, so it depends on no other tool and meets none."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and 0 < len(name) <= length:
        return name
    return f"{plain[: length - 9]}_{hash_of(valid(name))[:8]}"


def _words(text: str) -> str:
    return one_line(readable(text), _LONGEST_DESCRIPTION)


def _of(schema: Schema, key: str, kind: type) -> Any:
    return value if isinstance(value := schema.get(key), kind) else kind()


class _Simplifier:
    """Writes references out and keeps the common keywords. The server still checks the rest."""

    def __init__(self, root: Schema) -> None:
        self._root, self._room = root, _MOST_NODES

    def simplify(self, schema: object, path: tuple[str, ...]) -> Schema:
        """`path` has an entry for each level above: the reference that led there, if one did."""
        self._room -= 1
        if not isinstance(schema, dict) or self._room < 0 or len(path) > _DEEPEST:
            return {}
        parts = [self.simplify(part, (*path, "")) for part in _of(schema, "allOf", list)]
        if (reference := _of(schema, "$ref", str)) and reference not in path:
            parts.append(self.simplify(self._target(reference), (*path, reference)))
        merged: Schema = {}
        for part in (*parts, _keywords(schema), self._children(schema, (*path, ""))):
            if "properties" in part:
                part["properties"] = merged.get("properties", {}) | part["properties"]
            merged |= part
        if "properties" in merged:
            asked = [key for part in (*parts, schema) for key in _of(part, "required", list)]
            merged["required"] = [key for key in merged["properties"] if key in asked]
        if "array" in merged.get("type", ()):
            merged.setdefault("items", {})
        return merged

    def _children(self, schema: Schema, path: tuple[str, ...]) -> Schema:
        found: Schema = {}
        if fields := _of(schema, "properties", dict):
            found["properties"] = {key: self.simplify(v, path) for key, v in fields.items()}
        for key in ("items", "additionalProperties"):
            if _of(schema, key, dict):
                found[key] = self.simplify(schema[key], path)
        if branches := _of(schema, "anyOf", list) or _of(schema, "oneOf", list):
            found["anyOf"] = [self.simplify(branch, path) for branch in branches]
        return found

    def _target(self, reference: str) -> object:
        """Follow a pointer within the schema. One that leads elsewhere is never fetched."""
        start, *steps = reference.split("/")
        found: object = self._root if start == "#" else None
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found


def _keywords(schema: Schema) -> Schema:
    kept: Schema = {}
    given = _of(schema, "type", list) or [schema.get("type")]
    if kinds := [kind for kind in _TYPES if kind in given]:
        kept["type"] = kinds if len(kinds) > 1 else kinds[0]
    if description := _words(_of(schema, "description", str)):
        kept["description"] = description
    kept |= {key: schema[key] for key in _PLAIN if type(schema.get(key)) in _PLAIN[key]}
    if "const" in schema:
        kept["enum"] = [schema["const"]]
    if kept.get("enum") and all(isinstance(choice, str) for choice in kept["enum"]):
        kept.setdefault("type", "string")  # Some providers refuse one without a type.
    return kept

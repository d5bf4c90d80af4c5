"""Find the calls of `tools.NAME(...)` in a script, and read their literal arguments."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from memex_cli.transcripts.reading import parse

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?>(?:[^"\\\n]|\\.)*)"|'(?>(?:[^'\\\n]|\\.)*)'|`(?>(?:[^`\\]|\\.)*)`"""
    r"|-?\d+(?:\.\d+)?|[\w$]+|\S",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u\{\w+\}|u\w{4}|x\w\w|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_UNREADABLE = (ValueError, RecursionError, OverflowError)


def tool_calls(script: str) -> Iterator[tuple[str, Any]]:
    """Yield each tool's name and its argument, which is None if the script computes it."""
    tokens = [token for token in _TOKEN.findall(script) if not token.startswith(("//", "/*"))]
    constants: dict[str, str] = {}
    for at, token in enumerate(tokens):
        match tokens[at : at + 4]:
            case ["const", name, "=", _]:
                constants.pop(name, None)
                with suppress(*_UNREADABLE):
                    constants[name] = _as_json(tokens, at + 3, constants)
            case [_, ".", name, "("] if token == "tools":
                argument = None
                with suppress(*_UNREADABLE):
                    argument = parse(_as_json(tokens, at + 4, constants) or "{}")
                yield name, argument


def _as_json(tokens: list[str], start: int, constants: dict[str, str]) -> str:
    """Rewrite the expression at a token as JSON, which is valid only if it is a literal."""
    pieces: list[str] = []
    opened: list[str] = []
    for at in range(start, len(tokens)):
        token, following = tokens[at], "".join(tokens[at + 1 : at + 2])
        if not opened and (token in (")", ";", ",") or (pieces and token.isidentifier())):
            break
        is_key = opened[-1:] == ["{"] and tokens[at - 1] in ("{", ",") and token.isidentifier()
        if token in ("{", "["):
            opened.append(token)
        elif token in ("}", "]"):
            del opened[-1:]
        if is_key:
            value = "" if following == ":" else f": {constants.get(token, '?')}"
            pieces.append(json.dumps(token) + value)
        elif len(token) > 1 and token[0] in "\"'`":
            pieces.append(json.dumps(_string(token)))
        elif not (token == "," and following in ("}", "]")):
            pieces.append(constants.get(token, token))
    return " ".join(pieces)


def _string(token: str) -> str:
    if token[0] == "`" and "${" in _ESCAPE.sub("_", token):
        raise ValueError("It is computed.")
    return _ESCAPE.sub(_unescaped, token[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:].strip("{}"), 16)) if len(code) > 1 else _ESCAPED.get(code, code)

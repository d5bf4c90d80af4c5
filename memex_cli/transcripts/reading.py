"""Read JSON as people's files have it, within stated limits."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from memex_cli.errors import UsageError
from memex_cli.text import decode_document, encode, valid
from memex_cli.transcripts.items import Json

LONGEST_LINE, LARGEST_DOCUMENT, DEEPEST = 64_000_000, 512_000_000, 100
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def lines(path: Path) -> Iterator[tuple[int, int, Json | None]]:
    """Yield the number, length and record of each line but blank ones. A damaged one has none."""
    with path.open("rb") as raw:
        is_wide = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
    with path.open(encoding=encoding, errors=errors) as file:
        for number in count(1):
            if not (line := file.readline(LONGEST_LINE + 1)):
                return
            if len(line) > LONGEST_LINE:
                raise UsageError(
                    f"{path}, line {number}, is over {LONGEST_LINE:,} characters long."
                )
            if line.strip():
                text = line if line.isascii() else decode_document(encode(line))
                try:
                    yield number, len(line), _parse(text, f"{path}, line {number},")
                except ValueError:
                    yield number, len(line), None


def document(path: Path) -> Json:
    """Raise a `ValueError` if the file is not one JSON object."""
    if path.stat().st_size > LARGEST_DOCUMENT:
        raise UsageError(f"{path} is not JSON Lines, and is over {LARGEST_DOCUMENT:,} bytes.")
    return _parse(decode_document(path.read_bytes()), str(path))


def _parse(text: str, where: str) -> Json:
    try:
        value = json.loads(text, strict=False)
        if text.count("[") + text.count("{") > DEEPEST or _SURROGATE.search(text):
            value = checked(value)
    except RecursionError:
        raise UsageError(f"{where} is nested more than {DEEPEST} deep.") from None
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    return value


def checked(value: Any, room: int = DEEPEST) -> Any:
    """Mend halves of surrogate pairs, which no store takes, and refuse what is too deep."""
    if isinstance(value, str):
        return valid(value)
    if not isinstance(value, dict | list):
        return value
    if not room:
        raise RecursionError
    if isinstance(value, list):
        return [checked(item, room - 1) for item in value]
    return {valid(key): checked(item, room - 1) for key, item in value.items()}

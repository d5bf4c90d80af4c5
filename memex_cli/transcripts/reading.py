"""Read JSON as people's files have it, within stated limits."""

import codecs
import io
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from memex_cli.errors import UsageError
from memex_cli.text import encode, valid
from memex_cli.text.documents import decode_document, read_document
from memex_cli.transcripts.items import Json

LONGEST_LINE, LARGEST_DOCUMENT, DEEPEST = 64_000_000, 512_000_000, 100
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"nested more than {DEEPEST} deep"
_ZSTD = b"\x28\xb5\x2f\xfd"
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Line(NamedTuple):
    number: int
    start: int  # In bytes, if the file `is_seekable`.
    end: int
    record: Json | None  # None if the line is damaged.


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def is_seekable(path: Path) -> bool:
    return not first_bytes(path, 4).startswith((_ZSTD, *_WIDE))


def lines(path: Path, most: int = sys.maxsize, start: int = 0, before: int = 0) -> Iterator[Line]:
    """Yield the lines between two offsets. `before` is how many there are before the first.

    Each is decoded by itself, so that one that is damaged or half written spoils no other.
    """
    end = start
    with _opened(path, start) as file:
        for number, text in enumerate(
            iter(lambda: file.readline(LONGEST_LINE + 1), ""), before + 1
        ):
            where = f"{path}, line {number},"
            if len(text) > LONGEST_LINE:
                raise UsageError(f"{where} is over {LONGEST_LINE:,} characters long.")
            if end >= most:
                return
            data = encode(text)[: most - end]
            start, end = end, end + len(data)
            text = data.decode() if data.isascii() else decode_document(data)
            if text.strip():
                try:
                    record = _record(text, where)
                except ValueError:
                    record = None
                yield Line(number, start, end, record)


@contextmanager
def _opened(path: Path, start: int) -> Iterator[io.TextIOWrapper]:
    mark = first_bytes(path, 4)
    if mark != _ZSTD:
        codec = ("utf-16", "replace") if mark.startswith(_WIDE) else ("utf-8", "surrogateescape")
        with path.open("rb") as raw:
            raw.seek(start)
            with io.TextIOWrapper(raw, *codec, newline="") as file:
                yield file
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(path, "rt", encoding="utf-8", errors="surrogateescape", newline="") as file:
            yield file
    except (zstd.ZstdError, EOFError) as error:
        raise UsageError(f"{path} is compressed, and damaged or cut short: {error}.") from error


def document(path: Path) -> Json | None:
    """Return a file's JSON object, or None for other JSON. Raise `ValueError` if it is not JSON."""
    if path.stat().st_size > LARGEST_DOCUMENT:
        raise UsageError(f"{path} is not JSON Lines, and is over {LARGEST_DOCUMENT:,} bytes.")
    return _record(read_document(path), str(path))


def _record(text: str, where: str) -> Json | None:
    try:
        value = parse(text)
    except RecursionError:
        raise UsageError(f"{where} is {_TOO_DEEP}.") from None
    return value if isinstance(value, dict) else None


def parse(text: str) -> Any:
    """Return a value that can be stored and sent, or raise a `ValueError` or `RecursionError`."""
    value = _DECODER.decode(text)
    is_plain = text.count("[") + text.count("{") <= DEEPEST and not _SURROGATE.search(text)
    return value if is_plain else _mended(value, DEEPEST)


def _finite(written: str) -> float | str:
    """Parse a number. JSON has no NaN or infinity, so one that Python wrote is kept as text."""
    number = float(written)
    return number if math.isfinite(number) else written


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def _mended(value: Any, room: int) -> Any:
    """Mend halves of surrogate pairs, which no store takes, and refuse what is too deep."""
    if isinstance(value, str):
        return valid(value)
    if not isinstance(value, dict | list):
        return value
    if not room:
        raise RecursionError(f"it is {_TOO_DEEP}")
    if isinstance(value, list):
        return [_mended(item, room - 1) for item in value]
    return {valid(key): _mended(item, room - 1) for key, item in value.items()}

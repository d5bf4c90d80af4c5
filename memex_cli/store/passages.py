"""Choose what is embedded of a blob. The choice is not stored: it follows from the text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from sqlite_utils import Database

from memex_cli.store import blobs

MOST = 8
# Up to 600 characters, which fit a small encoder, ending with a line or else with a word.
_PASSAGE = re.compile(r"\S(?:.{0,599}\Z|.{200,599}\n|.{200,599}\s|.{599})", re.DOTALL)

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Passage:
    line: int
    text: str


def of(db: Database, blob: str) -> list[Passage]:
    """Return all of a short blob; of a long one the start, the end and even samples between."""
    chunks = db.execute("select id from chunks where blob = ? order by id", [blob]).fetchall()
    return _spread([passage for (chunk,) in _spread(chunks) for passage in _split(db, chunk)])


def _split(db: Database, chunk: int) -> Iterator[Passage]:
    first, text = blobs.chunk(db, chunk)
    return split(text, first)


def split(text: str, first: int = 1) -> Iterator[Passage]:
    for match in _PASSAGE.finditer(text):
        yield Passage(first + text.count("\n", 0, match.start()), match[0].rstrip())


def _spread(items: Sequence[_Item]) -> list[_Item]:
    if len(items) <= MOST:
        return list(items)
    return [items[step * (len(items) - 1) // (MOST - 1)] for step in range(MOST)]

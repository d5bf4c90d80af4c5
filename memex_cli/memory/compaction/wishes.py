"""Read the code that the model asks to be shown after a compaction, from its summary's last line.

Show: src/parse.py:Parser.feed, src/cli.py:40-90, tests/test_parse.py
"""

import re
from dataclasses import dataclass

from memex_cli.tools.outline import span_of

_SHOW = re.compile(r"^[ *_#>`-]*Show[*_` ]*:[*_` ]*", re.MULTILINE)
_WISH = re.compile(r"(?P<path>[^\s:,;`*()]+)(?::+(?P<part>\d+[-:]\d+|[\w$.]*[\w$]))?")
_RANGE = re.compile(r"(\d{1,7})(?:[-:](\d{1,7}))?")
_MOST = 40


@dataclass(frozen=True)
class Wish:
    path: str
    part: str  # A definition's name or a range of lines. Empty for the whole file.

    def lines_in(self, lines: list[str]) -> range:
        """Return the positions, from 0, that it asks for."""
        numbers = _RANGE.fullmatch(self.part)
        if numbers:
            return range(
                max(int(numbers[1]) - 1, 0), min(int(numbers[2] or numbers[1]), len(lines))
            )
        return span_of(self.part, lines) if self.part else range(len(lines))


NOTHING = Wish("nothing", "")


def wishes_in(summary: str) -> list[Wish]:
    """List the wishes in their order. A range that stands alone is of the last file."""
    *before, listed = _SHOW.split(summary)
    if before and re.match(r"(?i)\(?no(ne|thing)\b(?![./]\w)", listed):
        return [NOTHING]
    wishes: list[Wish] = []
    for match in _WISH.finditer(listed[:4000] if before else ""):
        path = match["path"].removeprefix("./").rstrip(".")
        if wishes and _RANGE.fullmatch(path):
            wishes.append(Wish(wishes[-1].path, match[0].rstrip(".")))
        else:
            wishes.append(Wish(path, match["part"] or ""))
    return wishes[:_MOST]

"""What a viewer shows. A piece draws one row at a time, so only the rows in view cost anything."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from textual.content import Content, Span

from memex_cli.tui.links import brief
from memex_cli.tui.themes import FAINT, MUTED

Mark = Callable[[str, int, int], list[Span]]
"""Return the links and the matches of a search within a stretch of text."""


class Piece(Protocol):
    @property
    def text(self) -> str:
        """What copying gives."""

    def height(self, width: int) -> int: ...

    def row(self, y: int, width: int, mark: Mark) -> Content: ...

    def find(self, pattern: re.Pattern[str], width: int) -> Iterator[int]:
        """Yield each row that has a match."""


@dataclass(frozen=True)
class Line:
    """One row. What does not fit is cut, and `right` keeps up to half of it."""

    left: Content = field(default_factory=Content)
    right: Content = field(default_factory=Content)
    fill: str = " "

    @property
    def text(self) -> str:
        return f"{self.left.plain}  {self.right.plain}".rstrip()

    def height(self, width: int) -> int:
        return 1

    def row(self, y: int, width: int, mark: Mark) -> Content:
        left, right = (c.add_spans(mark(c.plain, 0, len(c))) for c in (self.left, self.right))
        if right:
            room = max(width // 2, width - left.cell_length - 1)
            right = right.pad_left(1).truncate(room, ellipsis=True)
        left = left.truncate(width - right.cell_length, ellipsis=True)
        gap = width - left.cell_length - right.cell_length
        return Content.assemble(left, ((" " + self.fill * gap)[:gap], FAINT), right)

    def find(self, pattern: re.Pattern[str], width: int) -> Iterator[int]:
        if pattern.search(self.text):
            yield 0


@dataclass(frozen=True)
class Listing:
    """A line for each of any number of events, made when it comes into view."""

    numbers: Sequence[int]
    line: Callable[[int], Line]

    @cached_property
    def _texts(self) -> list[str]:
        return [self.line(number).text for number in self.numbers]

    @property
    def text(self) -> str:
        return "\n".join(self._texts)

    def height(self, width: int) -> int:
        return len(self.numbers)

    def row(self, y: int, width: int, mark: Mark) -> Content:
        return self.line(self.numbers[y]).row(0, width, mark)

    def find(self, pattern: re.Pattern[str], width: int) -> Iterator[int]:
        return (y for y, text in enumerate(self._texts) if pattern.search(text))


GAP = Line()


def heading(title: str, style: str = "", detail: str = "", right: str = "") -> Line:
    left = brief(title, f"bold {style}".strip())
    if detail:
        left = Content.assemble(left, "  ", brief(detail, MUTED))
    return Line(left, brief(right, MUTED), "─")

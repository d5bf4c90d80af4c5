"""Tokens by part, as a bar whose full width is the budget."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from textual.content import Content

from memex_cli.tui.links import brief
from memex_cli.tui.themes import COMPACTION, FAINT, GOOD, MEMORY, MODEL, MUTED, USER
from memex_cli.tui.widgets.pieces import Mark

_COLOURS = {
    "system": "$foreground 55%",
    "tools": "$foreground 35%",
    "overview": "$foreground 70%",
    "instructions": "$foreground 45%",
    "skills": "$foreground 60%",
    "guidance": "$foreground 45%",
    "messages": USER,
    "pins": f"{USER} 65%",
    "summary": COMPACTION,
    "notes": f"{MEMORY} 65%",
    "journal": f"{MODEL} 65%",
    "ledger": f"{COMPACTION} 80%",
    "index": f"{COMPACTION} 60%",
    "working set": f"{GOOD} 65%",
    "replies": MODEL,
    "results": GOOD,
    "reminders": MEMORY,
}
_TEXTURES = "█▒▓░"


@dataclass(frozen=True)
class Gauge:
    parts: dict[str, int]
    budget: int
    textured: bool = False  # Tell the parts apart without colour.
    has_legend: bool = True

    @property
    def text(self) -> str:
        return ", ".join(f"{name} {size:,}" for name, size in self.parts.items())

    def _swatch(self, position: int, name: str, cells: int, solid: str) -> Content:
        glyph = _TEXTURES[position % len(_TEXTURES)] if self.textured else solid
        return Content.styled(glyph * cells, _COLOURS.get(name, f"{COMPACTION} 40%"))

    def _bar(self, width: int) -> Content:
        whole = max(self.budget, sum(self.parts.values()), 1)
        edges = [round(width * n / whole) for n in accumulate(self.parts.values(), initial=0)]
        swatches = (
            self._swatch(n, name, edges[n + 1] - edges[n], "▆") for n, name in enumerate(self.parts)
        )
        return Content.assemble(*swatches, ("▁" * (width - edges[-1]), FAINT))

    def _legend(self, width: int) -> list[Content]:
        rows: list[Content] = []
        if not self.has_legend:
            return rows
        for position, (name, size) in enumerate(self.parts.items()):
            swatch = self._swatch(position, name, 1, "■")
            item = Content.assemble(swatch, " ", brief(name, MUTED), f" {size:,}")
            if rows and rows[-1].cell_length + item.cell_length + 2 <= width:
                item = Content.assemble(rows.pop(), "  ", item)
            rows.append(item)
        return rows

    def height(self, width: int) -> int:
        return 1 + len(self._legend(width))

    def row(self, y: int, width: int, mark: Mark) -> Content:
        return self._legend(width)[y - 1] if y else self._bar(width)

    def find(self, pattern: re.Pattern[str], width: int) -> Iterator[int]:
        return iter(())

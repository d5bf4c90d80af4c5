"""The size of each request beside what the full history would have been."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import groupby

from textual import events as ui
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from memex_cli.text import money
from memex_cli.tui.reading.growth import Growth, Point
from memex_cli.tui.themes import COMPACTION, FAINT, MEMORY, MODEL, MUTED, USER

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS = 7  # Cells for the labels at the left.
_HEADROOM = 3  # In budgets. Full history is cut off above this, or it would flatten the rest.
_FULL = "$foreground 14%"

Cell = tuple[str, str]


class Chart(Widget):
    @dataclass
    class Picked(Message):
        reply: int

    def __init__(self, growth: Growth) -> None:
        super().__init__()
        self._growth = growth
        self._reply = 0
        self._columns: list[Point] = []
        self._compactions: list[bool] = []
        self._bucketed = 0, 0

    def point_at(self, number: int) -> None:
        """Put the cursor on the first step whose reply is not before an event."""
        self._reply = number
        self.refresh()

    def _bucket(self, width: int) -> None:
        """Give each column a step: of several, the one with the largest request."""
        points = self._growth.points
        if self._bucketed != (len(points), width):
            self._bucketed = len(points), width
            edges = [
                (x * len(points) // width, (x + 1) * len(points) // width) for x in range(width)
            ]
            buckets = [points[start : max(end, start + 1)] for start, end in edges]
            self._columns = [max(bucket, key=lambda point: point.sent) for bucket in buckets]
            self._compactions = [
                any(point.follows_compaction for point in bucket)
                and (x == 0 or bucket[0] is not buckets[x - 1][0])
                for x, bucket in enumerate(buckets)
            ]

    def render(self) -> Content:
        points, width, height = self._growth.points, self.size.width - _AXIS, self.size.height - 2
        if not self._growth.is_complete:
            return Content.styled("Reading the log…", MUTED)
        if not points or width < 1 or height < 1:
            return Content.styled("The chart starts with the first reply.", MUTED)
        self._bucket(width)
        position = min(bisect_left(points, self._reply, key=lambda p: p.reply), len(points) - 1)
        rows = [self._legend(points[position]), *self._plot(height), self._ruler(position)]
        return Content("\n").join(rows)

    def _legend(self, point: Point) -> Content:
        sent, cached, full = ("█", "▒", "░") if self.app.no_color else "■■■"
        return Content.assemble(
            *((f"{sent} ", USER), ("sent ", MUTED), f"{point.sent:,}  "),
            *((f"{cached} ", MODEL), ("cached ", MUTED), f"{point.cached:,}  "),
            *((f"{full} ", FAINT), ("full history ", MUTED), f"{point.full:,}  "),
            *(("╌ ", MEMORY), ("budget  ", MUTED), money(point.cost)),
            (f" by step {point.step:,}", MUTED),
        )

    def _plot(self, height: int) -> list[Content]:
        budget = max(max(point.budget, point.sent, 1) for point in self._columns)
        top = min(max(budget, *(point.full for point in self._columns)), _HEADROOM * budget)
        unit, rows = top / height, []
        for level in reversed(range(height)):
            label = f"{_short(top)} ┤" if level == height - 1 else "│"
            if level == _level(self._columns[-1].budget, unit):
                label = f"{_short(self._columns[-1].budget)} ┤"
            cells = [self._cell(point, level, unit) for point in self._columns]
            rows.append(Content.assemble((label.rjust(_AXIS), MUTED), *_joined(cells)))
        return rows

    def _cell(self, point: Point, level: int, unit: float) -> Cell:
        def eighths(tokens: int) -> int:
            return min(max(round((tokens / unit - level) * 8), 0), 8)

        sent, cached, full = eighths(point.sent), eighths(point.cached), eighths(point.full)
        behind = f" on {_FULL}" if full == 8 else ""
        if sent == 8 and self.app.no_color:
            return "▒" if cached >= 4 else "█", ""
        if sent == 8:
            return _EIGHTHS[cached], f"{MODEL} on {USER}"
        if sent:
            return _EIGHTHS[sent], (MODEL if cached * 2 > sent else USER) + behind
        if level == _level(point.budget, unit):
            return "╌", MEMORY + (f" on {_FULL}" if full >= 4 else "")
        if self.app.no_color:
            return "░" if full >= 4 else " ", ""
        return (" ", behind.strip()) if full == 8 else (_EIGHTHS[full], _FULL)

    def _ruler(self, position: int) -> Content:
        cells = [("◆", COMPACTION) if cut else ("─", FAINT) for cut in self._compactions]
        x = (2 * position + 1) * len(cells) // (2 * len(self._growth.points))
        cells[x] = "▲", "bold $foreground"
        return Content.assemble(("0 └".rjust(_AXIS), MUTED), *_joined(cells))

    def on_click(self, click: ui.Click) -> None:
        offset = click.get_content_offset(self)
        if offset and offset.x - _AXIS in range(len(self._columns)):
            self.post_message(self.Picked(self._columns[offset.x - _AXIS].reply))


def _level(tokens: int, unit: float) -> int:
    """Return the row, from the bottom, that holds an amount."""
    return int((tokens - 1) / unit)


def _short(tokens: int) -> str:
    return f"{tokens / 1e6:.1f}M" if tokens >= 999_500 else f"{tokens / 1000:.3g}k"


def _joined(cells: list[Cell]) -> list[Cell]:
    runs = groupby(cells, key=lambda cell: cell[1])
    return [("".join(glyph for glyph, _ in run), style) for style, run in runs]

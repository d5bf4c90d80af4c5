"""The compaction in force at a step: what it kept, what left, and where that went."""

from collections.abc import Iterator

from memex_cli.core.fold import apply
from memex_cli.events import Cause, Compacted, text_of
from memex_cli.text import plural
from memex_cli.tui.panes.context import stand_ins
from memex_cli.tui.panes.pane import Pane
from memex_cli.tui.reading.log import Step
from memex_cli.tui.reading.whereabouts import Whereabouts, is_shortened
from memex_cli.tui.themes import BAD, COMPACTION, GOOD, MEMORY, MUTED
from memex_cli.tui.widgets.gauge import Gauge
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Listing, Piece, heading

_CAUSES: dict[Cause, str] = {
    "budget": "the budget was nearly full",
    "overflow": "the model refused the request",
    "model": "the model asked for it",
    "step": "the policy compacts at every step",
    "user": "you asked for it",
    "erasure": "the last handover was erased",
    "client": "the other agent compacted",
    "resume": "an imported session was resumed",
}


class CompactionPane(Pane):
    LABEL = "Compaction"
    ABOUT = "What the latest compaction kept, and where the rest went"

    def pieces(self, step: Step) -> Iterator[Piece]:
        numbers = self.history.until(step.last_sent, Compacted)
        if not numbers:
            yield Passage("Nothing has been compacted yet: the model has the whole history.", MUTED)
            return
        event = self.history.event(numbers[-1])
        if isinstance(event, Compacted):
            yield from self._compaction(event)
        else:
            yield Passage(text_of(event), BAD)

    def _compaction(self, event: Compacted) -> Iterator[Piece]:
        before = self.history.context(event.index.number - 1)
        after = apply(before, event)
        where = Whereabouts.of(self.history, after)
        budget = after.setup.budget
        sizes_before = {e.number: round(e.size * before.scale) for e in before.entries}
        left = [number for number in sizes_before if number not in where.entries]
        if event.cause == "client":  # That agent still had much that memex would have hidden.
            left = [index.number for index in event.sources]

        sizes = f"{event.tokens_before:,} → {event.tokens_after:,} tokens"
        when = f"{event.index}, before step {event.step + 1:,}"
        yield heading(sizes, COMPACTION, _CAUSES[event.cause], when)
        yield Gauge(before.tokens_by_part(), budget, self.app.no_color, has_legend=False)
        yield Gauge(after.tokens_by_part(), budget, self.app.no_color)

        def went(number: int) -> str:
            size = f"{sizes_before[number]:,}" if number in sizes_before else ""
            return f"{where.describe(number)} {size:>6}"

        def stayed(number: int) -> str:
            entry = where.entries[number]
            state = "shortened" if is_shortened(entry) else "whole"
            return f"{state} {round(entry.size * after.scale):>6,}"

        yield from (GAP, heading("Kept", GOOD, plural(len(where.entries), "record"), "tokens"))
        yield Listing(list(where.entries), lambda number: self.line(number, stayed(number)))
        whole = f"{plural(len(left), 'record')}, each still whole under its index"
        yield from (GAP, heading("Left", MEMORY, whole, "tokens"))
        yield Listing(left, lambda number: self.line(number, went(number)))
        yield from stand_ins(after)

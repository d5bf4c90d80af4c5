"""What the memory pass said or left unsaid up to a step, and its bank at that time."""

from collections.abc import Iterator

from textual.content import Content

from memex_cli.events import (
    BankEdit,
    BankPart,
    Checklist,
    Episode,
    Event,
    Recalled,
    Remembered,
    Reminder,
    Retired,
    Silence,
    text_of,
)
from memex_cli.events.describe import describe
from memex_cli.text import plural
from memex_cli.tui.links import brief
from memex_cli.tui.panes.pane import Pane
from memex_cli.tui.reading.log import Step
from memex_cli.tui.themes import MEMORY, MODEL, MUTED
from memex_cli.tui.widgets.event_line import sign_of
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Line, Listing, Piece, heading

_IN_FULL = 12  # Of each list, the newest. The rest get a line each, so a long session is no slower.
_RULES = {
    "match": "a hidden record matches",
    "repeat": "a call failed as before",
    "regression": "a fixed error came back",
    "forbidden": "a call touches what is forbidden",
    "mistake": "a call repeats a known mistake",
    "reread": "the same lines were read again",
    "changed": "someone else changed a file that was read",
    "budget": "a compaction is near",
    "loop": "calls are going in circles",
    "unchecked": "edits have not been checked",
    "checklist": "items are still open",
}
_PARTS: dict[BankPart, str] = {"knowledge": "what is so", "procedural": "what was tried"}


class MemoryPane(Pane):
    LABEL = "Memory"
    ABOUT = "Reminders, the checklist, what was recalled and learned, and the bank"

    def pieces(self, step: Step) -> Iterator[Piece]:
        passes = self.history.until(step.end, Reminder, Silence)[::-1]
        now = [number for number in passes[:_IN_FULL] if number >= step.start]
        sections = [
            [*self._passes("At this step", now)],
            [*self._checklist(step)],
            [*self._longterm(step)],
            [*self._bank(step)],
            [*self._passes("Earlier", passes[len(now) :])],
        ]
        if not any(sections):
            yield Passage("No reminder, silence or entry in the bank so far.", MUTED)
        for section in sections:
            yield from section

    def _checklist(self, step: Step) -> Iterator[Piece]:
        numbers = self.history.until(step.end, Checklist)
        latest = self.history.event(numbers[-1]) if numbers else None
        if isinstance(latest, Checklist):
            yield heading("Checklist", MEMORY, latest.index, latest.tally)
            yield from (Passage(latest.text, indent=2), GAP)

    def _passes(self, title: str, numbers: list[int]) -> Iterator[Piece]:
        if not numbers:
            return
        yield heading(title, MEMORY, "reminders and silences", f"{len(numbers):,}")
        for number in numbers[:_IN_FULL]:
            yield from self._pass(self.history.event(number))
        rest = numbers[_IN_FULL:]
        if rest:
            yield from (Listing(rest, self.line), GAP)

    def _pass(self, event: Event) -> Iterator[Piece]:
        if not isinstance(event, Reminder | Silence):
            yield self.line(event.index.number)
            return
        sign, colour = sign_of(event)
        width = self.history.index_width
        is_reminder = isinstance(event, Reminder)
        title = brief(f"{sign} {'reminder' if is_reminder else 'silence'}", f"bold {colour}")
        step = self.history.step(self.history.position_of(event.index.number)).number
        yield Line(
            Content.assemble(f"{event.index:<{width}} ", title, "  ", brief(_author(event))),
            brief(f"on {event.trigger}, step {step:,}", MUTED),
        )
        yield Passage(text_of(event), "" if is_reminder else MUTED, indent=width + 3)
        if event.sources:
            yield Passage(f"from {', '.join(event.sources)}", MUTED, indent=width + 3)
        yield GAP

    def _longterm(self, step: Step) -> Iterator[Piece]:
        numbers = self.history.until(step.end, Recalled, Remembered, Retired)[::-1]
        numbers += self.history.until(step.end, Episode)[-1:]
        if numbers:
            yield heading("Recalled and learned", MEMORY, "open one to correct or forget it")
        for number in numbers[:_IN_FULL]:
            event = self.history.event(number)
            width = self.history.index_width
            text = text_of(event) if isinstance(event, Recalled | Episode) else describe(event)
            yield Passage(
                text, indent=width + 3, label=f"{event.index:<{width}} {sign_of(event)[0]}"
            )
        if numbers:
            yield from (Listing(numbers[_IN_FULL:], self.line), GAP)

    def _bank(self, step: Step) -> Iterator[Piece]:
        bank = self.history.bank(step.end)
        if bank.status:
            yield heading("Bank: status", MODEL, "private to the memory agent")
            yield from (*self._entry(bank.status), GAP)
        for part, meaning in _PARTS.items():
            entries = bank.listed(part)[::-1]
            if entries:
                yield heading(f"Bank: {part}", MODEL, meaning, plural(len(entries), "item"))
                for entry in entries[:_IN_FULL]:
                    yield from self._entry(entry)
                yield Listing([entry.index.number for entry in entries[_IN_FULL:]], self.line)
                yield GAP

    def _entry(self, entry: BankEdit) -> Iterator[Piece]:
        width = self.history.index_width
        sources = f" (from {', '.join(entry.sources)})" if entry.sources else ""
        yield Passage(entry.text + sources, indent=width + 3, label=f"{entry.index:<{width}} ·")


def _author(event: Reminder | Silence) -> str:
    if event.author == "model":
        return "by the memory agent"
    finding = _RULES.get(event.author) if isinstance(event, Reminder) else None
    if finding:
        return f"by the rule {event.author}: {finding}"
    return f"by the rule {event.author}"

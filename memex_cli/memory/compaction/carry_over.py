"""The one list of what survives every compaction, whatever the policy.

To have something more survive, write a class with the two methods of `Carried` and list it in
`carried_over`. Its parts open the handover, and are given their room before anything else.
"""

from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from memex_cli.core.fold import environment_text, instructed_text, recalled_text
from memex_cli.events import (
    Checklist,
    Configured,
    Environment,
    Event,
    Index,
    Instructed,
    Part,
    Recalled,
)
from memex_cli.memory.compaction.pins import Pins
from memex_cli.memory.longterm.facts import is_for_every_task
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.longterm.recollection import room_for_recall
from memex_cli.store import Store
from memex_cli.text import tokens

_INSTRUCTIONS = 0.2  # Of the budget.


class Carried(Protocol):
    def observe(self, event: Event) -> None:
        """Take in each event of the session, once and in order."""

    def write(self, cut: int, in_view: str) -> list[Part]:
        """Return what would be lost with the events below `cut`, if `in_view` is all that stays."""


def carried_over(store: Store) -> list[Carried]:
    return [LatestEnvironment(), LaterInstructions(), Pins(), LatestChecklist(), Recalls(store)]


class LatestEnvironment:
    """All the facts of the last snapshot, once the one that told them all is hidden."""

    def __init__(self) -> None:
        self._latest: Environment | None = None
        self._told_whole_at = 0

    def observe(self, event: Event) -> None:
        if isinstance(event, Environment):
            self._latest = event
            if event.is_whole:
                self._told_whole_at = event.index.number

    def write(self, cut: int, in_view: str) -> list[Part]:
        if not self._latest or not self._latest.facts or self._told_whole_at >= cut:
            return []
        whole = replace(self._latest, told=tuple(self._latest.facts))
        return [Part("environment", environment_text(whole))]


class LaterInstructions:
    """The instructions, skills and commands that came during the work, the latest first.

    Those that pass their share are only named, with their index.
    """

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Instructed] = {}
        self._room = 0

    def observe(self, event: Event) -> None:
        if isinstance(event, Configured):
            self._room = int(event.budget * _INSTRUCTIONS)
        elif isinstance(event, Instructed) and not event.erased:
            # A command is an order for its time, which the next one ends.
            key = event.kind, "" if event.kind in ("command", "mode") else event.name
            self._latest.pop(key, None)
            self._latest[key] = event

    def write(self, cut: int, in_view: str) -> list[Part]:
        room = self._room
        texts = []
        for event in reversed(self._latest.values()):
            if (event.index.number >= cut and not event.in_view) or event.text in in_view:
                continue
            size = tokens.recount(event.text)
            if size <= room or event.kind == "mode":
                room -= size
                texts.append(instructed_text(event))
            else:
                texts.append(
                    f"[memex] {event.name} ({event.index}) still holds. Read it if needed."
                )
        return [Part("guidance", "\n\n".join(reversed(texts)))] if texts else []


class LatestChecklist:
    """The checklist as it stands. The call that wrote it may be hidden, or clipped."""

    def __init__(self) -> None:
        self._latest: Checklist | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, Checklist):
            self._latest = event

    def write(self, cut: int, in_view: str) -> list[Part]:
        latest = self._latest
        if not (latest and latest.items):
            return []
        lead = f"[memex] Your checklist, as of {latest.index}. Update it if work has moved on:"
        return [Part("checklist", f"{lead}\n{latest.text}")]


class Recalls:
    """The memories that were recalled, less those since superseded or retired.

    Of more than their share, those for every task come first, and then the latest request's.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines: dict[Index, tuple[int, str]] = {}  # Each with its event's number.
        self._room = 0
        self._lasting: set[str] = set()
        self._ended: set[str] | None = None  # Looked up once for each compaction.

    def observe(self, event: Event) -> None:
        self._ended = None
        if isinstance(event, Configured):
            self._room = room_for_recall(event.budget)
        elif isinstance(event, Recalled) and event.lines:
            lines = zip(event.sources, event.lines, strict=True)
            latest = {index: (event.index.number, line) for index, line in lines}
            self._lines = latest | {i: kept for i, kept in self._lines.items() if i not in latest}

    def write(self, cut: int, in_view: str) -> list[Part]:
        hidden = {index: line for index, (number, line) in self._lines.items() if number < cut}
        if not hidden:
            return []
        if self._ended is None:
            with_user = any(index.startswith("u") for index in self._lines)
            memories = Memories(self._store, Path(), with_user).all()
            self._ended = {memory.index for memory in memories if memory.ending}
            self._lasting = {memory.index for memory in memories if is_for_every_task(memory)}
        standing = [index for index in hidden if index not in self._ended]
        standing.sort(key=lambda index: index not in self._lasting)
        lines = tokens.take((hidden[index] for index in standing), self._room)
        return [Part("recalled", recalled_text(lines))] if lines else []

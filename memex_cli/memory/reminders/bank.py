"""The memory agent's bank: a fold of its edits, so it survives compaction, resume and fork."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from memex_cli.events import BankEdit, BankPart, Event, Index
from memex_cli.text import tokens

_WORD = re.compile(r"\w{4,}")


@dataclass
class Bank:
    status: BankEdit | None = None  # Private: an actor that sees it tends to stop early.
    entries: dict[Index, BankEdit] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Bank":
        bank = cls()
        for event in events:
            bank.observe(event)
        return bank

    def observe(self, event: Event) -> None:
        if not isinstance(event, BankEdit):
            return
        if event.removes:
            self.entries.pop(event.removes, None)
        elif event.erased:
            return
        elif event.part == "status":
            self.status = event
        else:
            self.entries[event.index] = event

    def listed(self, part: BankPart) -> list[BankEdit]:
        return [entry for entry in self.entries.values() if entry.part == part]

    def best(self, situation: str, room: int) -> list[BankEdit]:
        """List the entries; of more than fit, those that share most words with the situation."""
        words = set(_WORD.findall(situation.lower()))

        def worth(entry: BankEdit) -> tuple[float, int]:
            own = set(_WORD.findall(entry.text.lower()))
            return len(own & words) / (len(own) + 1), entry.index.number

        ranked = sorted(self.entries.values(), key=worth, reverse=True)
        fitting = tokens.take((f"{e.index} {e.part}: {e.text}" for e in ranked), room)
        return sorted(ranked[: len(fitting)], key=lambda entry: entry.index.number)

"""An account of what was loaded, and of what was found and skipped."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from memex_cli.text import one_line, readable

Kind = Literal["instructions", "skill", "command", "agent", "hook", "mcp", "settings"]
HEADINGS: dict[Kind, str] = {
    "instructions": "instructions",
    "skill": "skills",
    "command": "commands",
    "agent": "sub-agents",
    "hook": "hooks",
    "mcp": ".mcp.json",
    "settings": "other keys",
}


@dataclass(frozen=True)
class Item:
    kind: Kind
    name: str
    # What is `skipped` was never meant for memex. What is `faulty` was, so the user is told.
    state: Literal["loaded", "skipped", "faulty"]
    note: str = ""  # When it applies, or why it does not.

    def __str__(self) -> str:
        name = one_line(self.name, 200)
        if self.state == "loaded":
            return readable(f"{name} ({self.note})" if self.note else name)
        return readable(f"Skipped {name}: {self.note.rstrip('.')}.")


@dataclass
class Inventory:
    warn: Callable[[str], None] = lambda text: None
    items: list[Item] = field(default_factory=list)

    def loaded(self, kind: Kind, name: str, note: str = "") -> None:
        self._add(Item(kind, name, "loaded", note))

    def skipped(self, kind: Kind, name: str, why: str) -> None:
        self._add(Item(kind, name, "skipped", why))

    def faulty(self, kind: Kind, name: str, why: str) -> None:
        self._add(Item(kind, name, "faulty", why))

    def _add(self, item: Item) -> None:
        if item not in self.items:
            self.items.append(item)
            if item.state == "faulty":
                self.warn(str(item))

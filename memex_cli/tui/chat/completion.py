"""Suggest the paths after an `@`, and the commands after a `/`."""

import asyncio
import heapq
import os
from collections.abc import Mapping

from textual import work
from textual.content import Content
from textual.widgets.option_list import Option

from memex_cli.text import printable
from memex_cli.tui.links import brief, plain
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.choices import Choices
from memex_cli.workspace.files import list_files
from memex_cli.workspace.repository import Repository

_OFFERED = 30


class Completions(Choices):
    def __init__(self, commands: Mapping[str, str], repository: Repository) -> None:
        super().__init__()
        self.repository = repository
        self.display = False
        self.commands = commands  # What each does, by its usage.
        self._word = ""
        self._paths: list[str] = []
        self._offered: list[str] = []

    @property
    def chosen(self) -> str:
        return self._offered[self.highlighted or 0] if self._offered else ""

    def move(self, direction: int) -> None:
        self.highlighted = ((self.highlighted or 0) + direction) % len(self._offered)

    def offer(self, word: str) -> None:
        if word.startswith("@") and not self._word.startswith("@"):
            self._list_files()  # Afresh for each mention, since the agent adds files.
        if word != self._word:
            self._word = word
            self._fill()

    @work(exclusive=True)
    async def _list_files(self) -> None:
        paths = await asyncio.to_thread(list_files, self.repository)
        if self.repository.folder != self.repository.root:
            paths = [
                os.path.relpath(self.repository.root / p, self.repository.folder) for p in paths
            ]
        self._paths = paths
        self._fill()

    def _fill(self) -> None:
        if self._word.startswith("@"):
            self._offered = [printable(path) for path in best_paths(self._word[1:], self._paths)]
            rows = [brief(path) for path in self._offered]
        else:
            usages = [one for one in self.commands if self._word and one.startswith(self._word)]
            usages.sort(key=lambda usage: usage.split()[0] != self._word)
            self._offered = [usage.split()[0] for usage in usages]
            width = min(max(map(len, usages), default=0) + 2, 32)
            rows = [
                Content.assemble(plain(f"{one + ' ':<{width}}"), brief(self.commands[one], MUTED))
                for one in usages
            ]
        self.set_options([Option(row) for row in rows])
        self.display = bool(rows)
        self.highlighted = 0 if rows else None


def best_paths(query: str, paths: list[str]) -> list[str]:
    """Rank by where the query is: at the start of the name, in it, in the path, or scattered."""
    query = query.lower()

    def rank(path: str) -> int:
        name = path.rpartition("/")[2]
        letters = iter(path)
        if name.startswith(query):
            return 0
        if query in name:
            return 1
        if query in path:
            return 2
        # Each `in` consumes the iterator, so the letters must come in order.
        return 3 if all(letter in letters for letter in query) else -1

    ranked = ((rank(path.lower()), len(path), path) for path in paths)
    return [path for *_, path in heapq.nsmallest(_OFFERED, (one for one in ranked if one[0] >= 0))]

"""A record, kept by code, of the files and commands that the agent has touched."""

from dataclasses import dataclass, field
from typing import TypeVar

from memex_cli import tokens
from memex_cli.events import Event, FileUse, Index, Output, Part, Stopped, WithOutput
from memex_cli.text import one_line, readable

V = TypeVar("V")

_LISTED = 4  # Records for each path.
_RECORDS, _KEYS = 40, 1000  # More than any share could show.
_AGEING = 0.85  # An older record must cover this much more to be preferred.


@dataclass
class _File:
    records: list[tuple[Index, FileUse]] = field(default_factory=list)
    changed: bool = False


class Ledger:
    def __init__(self) -> None:
        self._files: dict[str, _File] = {}
        self._commands: dict[str, tuple[Index, str]] = {}
        self._jobs: dict[Index, str] = {}

    def observe(self, event: Event) -> None:
        if isinstance(event, WithOutput) and not event.output.recalled:
            self._add(event.index, event.output)
        elif isinstance(event, Stopped):
            self._jobs.clear()

    def _add(self, index: Index, output: Output) -> None:
        if use := output.file:
            file = _touch(self._files, use.path, self._files.get(use.path) or _File())
            file.records = [*file.records[-_RECORDS:], (index, use)]
            file.changed |= use.changed
        elif output.job:
            command = readable(one_line(output.subject, 100))
            self._jobs.pop(output.job, None)
            if output.running:
                self._jobs[output.job] = command
            else:
                _touch(self._commands, command, (index, output.status))

    def write(self, room: int) -> list[Part]:
        files = list(reversed(self._files.items()))
        sections = {
            "Running jobs:": (f"{index}: `{command}`" for index, command in self._jobs.items()),
            "Files changed:": (_describe(path, file) for path, file in files if file.changed),
            "Files read:": (_describe(path, file) for path, file in files if not file.changed),
            "Commands run, newest first:": (
                f"`{command}` ({status}): {index}"
                for command, (index, status) in reversed(self._commands.items())
            ),
        }
        lines = {title: tokens.take(rows, room) for title, rows in sections.items()}
        lines = {title: rows for title, rows in lines.items() if rows}
        # Sections that need little go first, and leave the rest of their share to the others.
        for done, title in enumerate(sorted(lines, key=lambda title: len("".join(lines[title])))):
            lines[title] = tokens.take([title, *lines[title]], room // (len(lines) - done))
            room -= sum(tokens.count(line) + 1 for line in lines[title])
        text = "\n".join(line for rows in lines.values() if len(rows) > 1 for line in rows)
        return [Part("ledger", text)] if text else []


def _touch(table: dict[str, V], key: str, value: V) -> V:
    """Move a key to the recent end, and let the stalest go."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _KEYS:
        del table[next(iter(table))]
    return value


def _describe(path: str, file: _File) -> str:
    records = (
        f"{index} ({'changed' if use.changed else 'lines'} {use.start}:{max(use.end, use.start)})"
        for index, use in _cover(file.records)
    )
    return f"{path}: {', '.join(records)}"


def _cover(records: list[tuple[Index, FileUse]]) -> list[tuple[Index, FileUse]]:
    """Choose the latest record, then those that add most lines to it, favouring recent ones."""

    def lines(position: int) -> int:
        use = records[position][1]
        return ((1 << max(use.end - use.start + 1, 0)) - 1) << use.start

    def gain(position: int) -> float:
        return (lines(position) & ~covered).bit_count() * _AGEING ** (len(records) - position)

    chosen = [len(records) - 1]
    covered = lines(chosen[0])
    while len(chosen) < _LISTED and gain(best := max(range(len(records)), key=gain)):
        chosen.append(best)
        covered |= lines(best)
    return [records[position] for position in sorted(chosen)]

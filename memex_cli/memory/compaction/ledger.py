"""The ledger: the files that the agent has changed and read, and the jobs that it has running."""

import os

from memex_cli.events import Event, Index, Part, WithOutput
from memex_cli.memory.compaction.coverage import Coverage, Holding, lines_in
from memex_cli.memory.compaction.touches import Touch
from memex_cli.text import one_line, readable, tokens

_FILES = 1000  # More than any share could show.


class Ledger:
    def __init__(self) -> None:
        self._files: dict[str, Coverage] = {}  # The most recently touched last.
        self._jobs: dict[Index, str] = {}

    def observe(self, event: Event, touches: list[Touch]) -> None:
        if isinstance(event, WithOutput) and event.output.job:
            self._jobs.pop(event.output.job, None)
            if event.output.running:
                self._jobs[event.output.job] = readable(one_line(event.output.subject, 100))
        for touch in touches:
            self._add(touch)

    def _add(self, touch: Touch) -> None:
        """List a touch if a record holds its lines. A formatter may change hundreds of files."""
        if touch.text or touch.how in ("read", "written"):
            earlier = self._files.pop(touch.name, None)
            file = earlier if earlier and touch.how != "written" else Coverage()
            file.add(Holding(touch.index, lines_in(touch.text), touch.span, touch.changes))
            self._files[touch.name] = file
            if len(self._files) > _FILES:
                del self._files[next(iter(self._files))]
        if touch.path and touch.name in self._files:
            self._files[touch.name].path = touch.path

    def write(self, room: int) -> list[Part]:
        files = list(reversed(self._files.items()))
        sections = {
            "Running jobs:": (f"{index}: `{command}`" for index, command in self._jobs.items()),
            "Files changed:": (_describe(path, file) for path, file in files if file.changed),
            "Files read:": (_describe(path, file) for path, file in files if not file.changed),
        }
        lines = {title: tokens.take(rows, room) for title, rows in sections.items()}
        lines = {title: rows for title, rows in lines.items() if rows}
        # Sections that need little go first, and leave the rest of their share to the others.
        for done, title in enumerate(sorted(lines, key=lambda title: len("".join(lines[title])))):
            lines[title] = tokens.take([title, *lines[title]], room // (len(lines) - done))
            room -= sum(tokens.recount(line) + 1 for line in lines[title])
        text = "\n".join(line for rows in lines.values() if len(rows) > 1 for line in rows)
        return [Part("ledger", text)] if text else []


def _describe(path: str, file: Coverage) -> str:
    gone = "; since deleted" if file.path and not os.path.lexists(file.path) else ""
    return f"{path}: {', '.join(record.label for record in file.chosen)}{gone}"

"""Put a call to the person at the terminal."""

import asyncio
import os
import sys
import termios

from memex_cli.cli.progress import Progress
from memex_cli.events import Call
from memex_cli.protocols import Action
from memex_cli.workspace.repository import Repository

_MOST_LINES = 60


class Questions:
    def __init__(self, progress: Progress, repository: Repository) -> None:
        self._progress, self._repository = progress, repository

    @staticmethod
    def are_possible() -> bool:
        return os.isatty(0) and sys.stderr.isatty()

    async def ask(self, call: Call, action: Action) -> bool:
        subject = action.subject
        if action.effect == "write":
            subject = self._repository.name(self._repository.resolve(subject))
        termios.tcflush(0, termios.TCIFLUSH)  # Keys pressed before the question are no answer.
        self._progress.question(f"{call.name}: {subject}", _changes(call), "Allow? [y/N] ")
        return (await _line()).strip().lower() in ("y", "yes")


def _changes(call: Call) -> list[str]:
    given = call.arguments
    edits = given.get("edits") if isinstance(given.get("edits"), list) else []
    lines = [
        sign + line
        for edit in [given, *(edits or ())]
        for key, value in edit.items()
        for sign in ["-" if key.startswith("old") else "+"]
        if key.startswith(("old", "new", "content"))
        for line in str(value).splitlines()
    ]
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"… and {more:,} more lines"] * (more > 0)


async def _line() -> str:
    """Read a line without blocking the loop, which must go on draining the jobs' output."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 1024).decode(errors="replace")

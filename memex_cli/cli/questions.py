"""Put a call to the person at the terminal."""

import asyncio
import os
import sys
import termios

from memex_cli.cli.progress import Progress
from memex_cli.events import Call
from memex_cli.sandbox.approval import Answer, Question

_MOST_LINES = 60


class Questions:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    @staticmethod
    def are_possible() -> bool:
        return os.isatty(0) and sys.stderr.isatty()

    async def ask(self, question: Question) -> Answer:
        title = f"{question.call.name}{f', {question.reach}' if question.reach else ''}:"
        details = _changes(question.call)
        details += [f"Always would save, for this repository: {rule}" for rule in question.rules]
        prompt = "Allow? [y]es, [N]o, [a]lways: " if question.rules else "Allow? [y]es, [N]o: "
        termios.tcflush(0, termios.TCIFLUSH)  # Keys pressed before the question are no answer.
        self._progress.question(f"{title} {question.subject}", details, prompt)
        answer = (await _line()).strip().lower()
        if answer in ("a", "always") and question.rules:
            return "always"
        return "yes" if answer in ("y", "yes") else "no"


def _changes(call: Call) -> list[str]:
    given = call.arguments
    edits = given.get("edits") or []
    lines = [
        sign + line
        for edit in [given, *(edits if isinstance(edits, list) else [edits])]
        for key, value in (edit.items() if isinstance(edit, dict) else [("new", edit)])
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

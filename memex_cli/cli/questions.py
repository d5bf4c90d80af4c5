"""Put a call to the person at the terminal."""

import asyncio
import os
import sys
import termios

from memex_cli.cli.progress import Progress
from memex_cli.permissions.gate import Answer, Question

_MOST_LINES = 60


class Questions:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    @staticmethod
    def are_possible() -> bool:
        return os.isatty(0) and sys.stderr.isatty()

    async def ask(self, question: Question) -> tuple[Answer, str]:
        """Return the answer and, with `instead`, what the user wants done."""
        reach = f", {question.reach}" if question.reach else ""
        title = f"{question.call.name}{reach}:"
        lines = question.diff.removesuffix("\n").split("\n") if question.diff else []
        details = lines[:_MOST_LINES]
        if len(lines) > _MOST_LINES:
            details.append(f"… and {len(lines) - _MOST_LINES:,} more lines")
        if question.reason:
            details.append(f"The agent says: {question.reason}")
        details += question.warnings + question.offers
        answers: dict[str, Answer] = {"y": "yes", "n": "no"}
        if question.rules:
            answers["a"] = "always"
        if question.can_last:
            answers["s"] = "session"
        answers["i"] = "instead"
        choices = ", ".join(f"[{key}]{word[1:]}" for key, word in answers.items()).replace(
            "[n", "[N"
        )
        termios.tcflush(0, termios.TCIFLUSH)  # Keys pressed before the question are no answer.
        self._progress.question(f"{title} {question.subject}", details, f"Allow? {choices}: ")
        typed = (await _line()).strip().lower()
        answer = answers.get(typed, "no")
        if typed in answers.values():
            answer = answers[typed[0]]
        if answer != "instead":
            return answer, ""
        self._progress.question("", [], "Do this instead: ")
        instead = (await _line()).strip()
        return ("instead", instead) if instead else ("no", "")


async def _line() -> str:
    """Read a line without blocking the loop, which must go on draining the jobs' output."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 4096).decode(errors="replace")

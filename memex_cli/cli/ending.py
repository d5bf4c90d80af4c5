"""What a run says last: why it stopped, what it changed and cost, and what to do next."""

from collections.abc import Iterator

from memex_cli.checkpoints.changes import aftermath, git_summary, some
from memex_cli.events import (
    CallStarted,
    Changed,
    Checked,
    Event,
    FilesChanged,
    GitChanged,
    JobEnded,
    Reply,
    Stopped,
    ToolResult,
)
from memex_cli.events.usage import Bill
from memex_cli.text import plural

Line = tuple[str | tuple[str, str], ...]
"""Pieces of text, each plain or with its style."""


class Ending:
    """Tallies a run's events, to sum them up when it stops."""

    def __init__(self, command: str) -> None:
        self.bill = Bill()
        self._command = command
        self._steps = self._refused = 0
        self._files: dict[str, None] = {}
        self._changes: list[Changed] = []
        self._last_result = ""
        self._has_checkpoints = True

    def observe(self, event: Event) -> None:
        self.bill.observe(event)
        match event:
            case Reply():
                self._steps += 1
            case FilesChanged() | GitChanged():
                self._changes.append(event)
                if isinstance(event, FilesChanged) and not (event.doubt or event.moved):
                    self._files |= dict.fromkeys(event.files)
            case CallStarted():
                self._has_checkpoints = event.snapshot is not None
            case ToolResult(output=output) | Checked(output=output) | JobEnded(output=output):
                if output.kind == "refused":
                    self._refused += 1
                if output.size:
                    self._last_result = event.index
                if not self._has_checkpoints:
                    self._files |= {use.path: None for use in output.files if use.changed}

    def brief(self, stop: Stopped) -> Iterator[Line]:
        """Yield only what a person must know even when a program reads the events."""
        if stop.message:
            yield (f"{stop.message} To go on: {self._command} resume {stop.session}",)
        yield from self._warnings(stop)

    def full(self, stop: Stopped) -> Iterator[Line]:
        """Yield the whole summary: the stop, the changes, the cost and the commands to try next."""
        if stop.reason != "done":
            yield ((stop.message, "red" if stop.reason == "failed" else "yellow"),)
        if self._refused:
            advice = "--approve, --network, --add-dir and --plan set what is allowed."
            yield ((f"{plural(self._refused, 'call')} refused. {advice}", "yellow"),)
        yield ("Files changed: ", "bold"), some(self._files) or "none"
        yield from self._warnings(stop)
        totals = f": {stop.reason}, {plural(self._steps, 'step')}, {self.bill.total.amount}"
        yield (f"Session {stop.session}", "bold"), totals
        if len(self.bill.roles) > 1:
            for role, spent in self.bill.roles.items():
                yield ((f"  {role}: {spent.describe()}", "dim"),)
        for follow_up in self._follow_ups(stop):
            yield ((f"  {self._command} {follow_up}", "dim"),)

    def _warnings(self, stop: Stopped) -> Iterator[Line]:
        if stop.changed_tests:
            yield ("Tests changed: ", "bold yellow"), some(stop.changed_tests)
        for line in aftermath(self._changes, stop.lost):
            yield ((line, "yellow"),)

    def _follow_ups(self, stop: Stopped) -> Iterator[str]:
        if stop.reason != "done":
            yield f"resume {stop.session}"
        if self._files or stop.changed_tests:
            yield f"diff {stop.session}"
        if git_summary(self._changes):
            yield f"undo --session {stop.session}"
        yield f"tui {stop.session}"
        if self._last_result:
            yield f"show {self._last_result}"

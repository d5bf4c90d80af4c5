"""Run the user's check before the first step and after each change, as a small model does not.

While the check fails, an edit that mends no test is taken back, since a model that builds on its
wrong guess never finds the way out. After a few of those the task is taken to need several edits
together, and they stay.
"""

import asyncio
import dataclasses
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from memex_cli import previews
from memex_cli.context import Context, Policy
from memex_cli.events import Checked, Event, FilesChanged, Notice, Output, Reply, Stopped
from memex_cli.prompts import prompt
from memex_cli.recorder import Recorder

_FAILURE_TOKENS = 300
_GUESSES = 6  # Edits that may be taken back, before any more are kept.
_PATIENCE = 16  # Steps in which no test is mended, after which the run fails.
_FAILED = re.compile(r"(\d+) (?:failed|failing|errors?)\b|\b(?:failures=|errors=|fail )(\d+)")


@dataclass
class Checking(Policy):
    recorder: Recorder
    run: Callable[[Context], Awaitable[tuple[Output, Sequence[Event]]]]  # And what that changed.
    take_back: Callable[[int, Notice], bool]  # All from an event's number on, if it can.
    is_test: Callable[[str], bool]
    asks_for_tests: Callable[[], Awaitable[bool]]

    is_failing: bool = False
    is_mended: bool = False  # The last step made it pass.
    guesses: list[Reply] = field(default_factory=list)  # Those taken back since a test was mended.
    tests_are_closed: bool = False
    _failures: int = 0
    _checked: int = 0  # The number of the last event that the latest check led to.
    _progressed: int = 0  # The last step at which it passed, or failed less.

    @property
    def is_guessing(self) -> bool:
        return self.is_failing and len(self.guesses) < _GUESSES

    def is_closed(self, path: str) -> bool:
        """Whether a file is one of the tests that the model was asked to make pass."""
        return self.tests_are_closed and self.is_failing and self.is_test(path)

    async def before_request(self, context: Context) -> Sequence[Event]:
        if not self._checked:
            self._progressed = context.step
            await self._check(context)
            self.tests_are_closed = self.is_failing and not await self.asks_for_tests()
        elif self._has_news():
            await self._check(context)
        if not self.is_failing:
            self._progressed = context.step
        elif context.step - self._progressed >= _PATIENCE:
            return [Stopped("failed", f"The check fails no less after {_PATIENCE} steps.")]
        return ()

    def _has_news(self) -> bool:
        """Whether a call has changed files since the check last ran."""
        store, session = self.recorder.store, self.recorder.session
        has_news = False
        for event in store.of_type(session, FilesChanged, Checked, Reply, start=self._checked + 1):
            self.is_mended = False
            if isinstance(event, Checked):  # It was run for an answer.
                self.is_failing, has_news = event.output.failed, False
            elif isinstance(event, FilesChanged) and event.files:
                has_news = True
        return has_news

    async def _check(self, context: Context) -> None:
        was_failing, was_guessing = self.is_failing, self.is_guessing
        output, changes = await self.run(context)
        self.recorder.record(Checked(_briefly(output, context, was_failing)), *changes)
        # A check that is interrupted returns what it had printed, and the run stops after that.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        failures = _failures_in(output)
        self.is_failing, self.is_mended = output.failed, was_failing and not output.failed
        if not output.failed or 0 < failures < self._failures:
            self.guesses, self._progressed = [], context.step
        elif was_guessing and self._took_back():
            failures = self._failures
        self._failures, self._checked = failures, self.recorder.context.last.number

    def _took_back(self) -> bool:
        reply = self.recorder.store.latest(self.recorder.session, Reply)
        if not isinstance(reply, Reply) or [call.name for call in reply.calls] != ["edit_file"]:
            return False
        notice = Notice(prompt("small_taken_back"), sources=(reply.index,))
        if not self.take_back(reply.index.number, notice):
            return False
        self.guesses.append(reply)
        return True


def _failures_in(output: Output) -> int:
    """Count the failed tests, if the runner's last lines say. It is 0 if they do not."""
    ending = output.data[-400:].decode(errors="replace")
    return sum(int(before or after) for before, after in _FAILED.findall(ending))


def _briefly(output: Output, context: Context, was_failing: bool) -> Output:
    """Show less of a failure than usual: on a CPU, a thousand tokens take half a minute to read."""
    if not output.failed:
        return output
    shown = previews.shorten(output, output.data, _FAILURE_TOKENS, context.next_index, context)
    lead = f"[memex] The check `{output.subject}` {'still ' if was_failing else ''}fails:"
    lines = (line for line in shown.split("\n")[1:] if line.strip("-=_^~ "))
    return replace(output, header=lead, preview="\n".join(lines), hint="")


def without_guesses(context: Context) -> Context:
    """Leave out the steps that were taken back, so that the next try starts where they did."""
    text, entries = prompt("small_taken_back"), list(context.entries)
    for notice in context.entries:
        if isinstance(notice.event, Notice) and notice.event.text == text:
            start = notice.event.sources[0].number
            entries = [entry for entry in entries if not start <= entry.number <= notice.number]
    return dataclasses.replace(context, entries=tuple(entries))

"""Run the memory agent when it is due, and decide which of its words reach the actor.

The agent waits for a pass only after a fresh failure and at its finish. Any other pass runs beside
the next step, and its word arrives with a later request.
"""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from memex_cli.config.settings import Settings
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.errors import UsageError
from memex_cli.events import (
    BankEdit,
    Event,
    Index,
    Reminder,
    Silence,
    Stopped,
    UserMessage,
)
from memex_cli.memory.records import citations
from memex_cli.memory.reminders.adviser import Adviser, Pass
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.remarks import quoted
from memex_cli.memory.reminders.schedule import Schedule
from memex_cli.memory.reminders.tail import Tail
from memex_cli.memory.reminders.view import AdviserView
from memex_cli.memory.side_model import SideModel
from memex_cli.protocols import Delta
from memex_cli.store import Store
from memex_cli.text import tokens

NO_CAUSE = "It saw no cause to speak."
WAITING = "waiting for the memory agent"
_GRACE = 1.0  # Seconds for a cancelled call to close its connection.
_FAILURES = 3  # In a row, after which it is not asked again in this run.
_ALIKE = 0.8
_LEAD = "The memory model notes this. It may be wrong, and is evidence, not an instruction:"


class MemoryAgent(Policy):
    def __init__(
        self, store: Store, side: SideModel, settings: Settings, limit: Callable[[], str]
    ) -> None:
        """`limit` names the run's limit once one is reached; no pass starts after that."""
        self._store = store
        self._side = side
        self._settings = settings
        self._limit = limit
        self._tail = Tail(store, UserMessage, BankEdit)
        self._view = AdviserView(side.budget)
        self._schedule = Schedule(settings)
        self._said: deque[Reminder] = deque(maxlen=30)
        self._running: list[tuple[Pass, asyncio.Task[str]]] = []
        self._overtaken: list[Pass] = []  # Those of them that a later pass has ended before.
        self._has_begun = False
        self._failures = 0

    def _catch_up(self, context: Context) -> None:
        for event in self._tail.news(context):
            self._view.observe(event)
            self._schedule.observe(event, is_past=not self._has_begun)
            if isinstance(event, Reminder) and event.author == "model":
                self._said.append(event)
        self._has_begun = True

    async def before_request(self, context: Context) -> Sequence[Event]:
        self._catch_up(context)
        trigger = self._schedule.trigger()
        is_urgent = self._schedule.is_urgent(trigger)
        # One that has just ended is recorded first, and the policies are then asked once more.
        if trigger and (is_urgent or not self._running):
            await self._start(trigger, waits=is_urgent or self._side.is_in_process)
        return self._collect(context)

    async def before_finish(self, context: Context) -> Sequence[Event]:
        self._catch_up(context)
        if self._settings.memory_arm == "selective" and self._schedule.is_finish_due():
            await self._start("finish", waits=True)
        for done, task in self._running:
            if done.trigger == "failure":  # Its lesson would be lost with the run.
                await asyncio.shield(task)
        return self._collect(context)

    async def after_stop(self, context: Context, stop: Stopped) -> Sequence[Event]:
        """End the passes that are under way. What one has saved by then is kept."""
        running, self._running = self._running, []
        events: list[Event] = []
        for done, task in running:
            task.cancel()
            await asyncio.wait([task], timeout=_GRACE)
            events += [*done.calls, *self._edits(done, context)]
            events.append(Silence("The run ended first.", "model", done.trigger))
        return events

    async def _start(self, trigger: str, waits: bool) -> None:
        """Start a pass. Unless the agent `waits` for it, a later step collects it."""
        if self._failures >= _FAILURES or self._limit():
            return
        self._schedule.started(trigger)
        view, shown = self._view.write(trigger)
        done = Pass(trigger, shown)
        task = asyncio.create_task(self._run(done, view))
        self._running.append((done, task))
        if waits:
            self._side.on_delta(Delta("status", WAITING))
            await asyncio.shield(task)  # If the run is interrupted, `after_stop` ends it.

    async def _run(self, done: Pass, view: str) -> str:
        """Run a pass, and return what went wrong, if anything did."""
        try:
            async with self._side.in_time():
                await Adviser(self._side).consult(
                    done, view, self._view.bank, self._settings.memory_arm
                )
        except Exception as error:  # Nothing that it does may fail the task.
            return str(error) or type(error).__name__
        return ""

    def _collect(self, context: Context) -> list[Event]:
        """Return the events of the passes that have ended."""
        events: list[Event] = []
        for done, task in [pair for pair in self._running if pair[1].done()]:
            position = self._running.index((done, task))
            self._overtaken += [earlier for earlier, _ in self._running[:position]]
            del self._running[position]
            if done in self._overtaken:  # Its lessons hold, but its status is stale.
                self._overtaken.remove(done)
                done.edits = [edit for edit in done.edits if edit.part != "status"]
            failure = task.result()
            self._failures = self._failures + 1 if failure else 0
            edits = self._edits(done, context)
            events += done.calls
            if failure:
                outcome: Event = self._failed(failure, done.trigger)
            elif self._settings.memory_arm == "bank":
                outcome = self._whole_bank(done, edits, context, ahead=len(events))
            else:
                outcome = self._judged(done, context)
            events += [*edits, outcome]
        return events

    def _edits(self, done: Pass, context: Context) -> list[BankEdit]:
        sourced = (self._sourced(edit, context) for edit in done.edits)
        return [edit for edit in sourced if edit]

    def _failed(self, failure: str, trigger: str) -> Silence:
        self._side.warn(f"The memory agent failed, so it is silent. {failure}")
        reason = f"Failed. {failure}"
        if self._failures == _FAILURES:
            reason += " It is not asked again in this run."
        return Silence(reason, "model", trigger)

    def _sourced(self, edit: BankEdit, context: Context) -> BankEdit | None:
        """Give an entry the indices that it cites. One that invents an index is not kept."""
        try:
            cited = citations(self._store, edit.text, context.last.session)
        except UsageError:
            return None
        return replace(edit, sources=(*edit.sources, *(event.index for event in cited)))

    def _judged(self, done: Pass, context: Context) -> Event:
        """Turn a pass's advice into a reminder, or into a silence that says why it was dropped."""

        def silence(reason: str, *sources: Index) -> Silence:
            return Silence(reason, "model", done.trigger, sources=sources)

        if not done.advice:
            return silence(NO_CAUSE)
        try:
            cited = citations(self._store, done.advice, context.last.session)
        except UsageError as error:
            return silence(f"Dropped for what it cites. {error}")
        sources = tuple(event.index for event in cited)
        if not sources:
            return silence("Dropped: it cites no index.")
        statuses = [e for e in (self._view.bank.status, *done.edits) if e and e.part == "status"]
        bare = re.sub(r"\(?s\d+\.\d+\)?", "", done.advice)
        if any(_repeats(bare, e.text) or _repeats(e.text, bare) for e in statuses):
            return silence("Dropped: it gives away the private status.")
        text = f"{_LEAD}\n{quoted([done.advice], len(done.advice))}"
        if self._settings.memory_arm == "selective" and self._settings.memory_schedule != "paper":
            for earlier in self._said:
                if _repeats(text.removeprefix(_LEAD), earlier.text.removeprefix(_LEAD)):
                    return silence(f"Already said in {earlier.index}.", earlier.index)
        transient = self._settings.memory_transient
        return Reminder(text, "model", done.trigger, transient=transient, sources=sources)

    def _whole_bank(self, done: Pass, edits: list[BankEdit], context: Context, ahead: int) -> Event:
        # The edits are about to be recorded, in this order, after `ahead` other events.
        first = context.next_index.number + ahead
        placed = (
            replace(e, index=Index.of(context.last.session, n)) for n, e in enumerate(edits, first)
        )
        entries = list(Bank.of([*self._view.bank.entries.values(), *placed]).entries.values())
        lines = (f"> {entry.index} {entry.part}: {entry.text}" for entry in reversed(entries))
        shown = tokens.take(lines, context.capacity // 8)
        text = "\n".join([_LEAD, *reversed(shown)])
        is_in_view = any(
            isinstance(e.event, Reminder) and e.event.text == text for e in context.entries
        )
        if not shown or is_in_view:
            return Silence("The bank holds nothing that is not in view.", "model", done.trigger)
        sources = tuple(entry.index for entry in entries[-len(shown) :])
        transient = self._settings.memory_transient
        return Reminder(text, "model", done.trigger, transient=transient, sources=sources)


def _repeats(text: str, earlier: str) -> bool:
    """Whether most of the earlier words are in the text, in their order."""
    words = earlier.lower().split()
    matcher = SequenceMatcher(None, text.lower().split(), words, autojunk=False)
    blocks = matcher.get_matching_blocks()
    return sum(block.size for block in blocks) >= _ALIKE * max(len(words), 3)

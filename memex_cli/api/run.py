"""One run, as a program sees it: its events in order, then its result."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Self

from memex_cli.core.context import Context
from memex_cli.core.loop import Agent, Inbox
from memex_cli.core.policy import Policy
from memex_cli.errors import UsageError
from memex_cli.events import Call, Event, Reason, Stopped
from memex_cli.events.usage import Bill
from memex_cli.memory.reminders.answers import answer_of
from memex_cli.protocols import Action
from memex_cli.session.answers import parting_words


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a run ended."""

    session: str  # Such as `s7`.
    reason: Reason
    message: str  # Why it stopped and how to go on, unless it is done.
    answer: str  # All that the model answered, if its last words were an answer.
    cost: float | None  # Of this run's model calls in US dollars, if the price is known.
    changed_tests: tuple[str, ...] = ()  # Files that `check` rests on, and the agent changed.
    lost: tuple[str, ...] = ()  # What the run destroyed that `undo` cannot restore.


class Feed(Policy):
    """Hands events to a reader, and starts no request or call until that has dealt with them."""

    def __init__(self) -> None:
        self.queue: asyncio.Queue[Event | None] = asyncio.Queue()  # None is the end.
        self.bill = Bill()
        self.is_stopping = False

    def publish(self, event: Event) -> None:
        self.bill.observe(event)
        self.queue.put_nowait(event)

    async def before_request(self, context: Context) -> Sequence[Event]:
        await self.queue.join()
        return ()

    async def before_call(self, context: Context, call: Call, action: Action) -> Sequence[Event]:
        return await self.before_request(context)

    async def before_finish(self, context: Context) -> Sequence[Event]:
        return await self.before_request(context)

    async def after_stop(self, context: Context, stop: Stopped) -> Sequence[Event]:
        self.is_stopping = True
        return ()


class Run:
    """An async iterator over the events of a run, of which the last is `Stopped`."""

    def __init__(self, session: str, feed: Feed, work: "asyncio.Task[Result]") -> None:
        self.session = session
        self._queue = feed.queue
        self._work = work
        self._is_holding = self._has_ended = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._is_holding:  # To ask for the next event is to have dealt with the last.
            self._is_holding = False
            self._queue.task_done()
        if not self._has_ended:
            event = await self._queue.get()
            if event:
                self._is_holding = True
                return event
        self._has_ended = True
        raise StopAsyncIteration

    @property
    def result(self) -> Result:
        """How it ended. This is known after the last event, or after the `async with` block."""
        if not self._work.done():
            raise UsageError("The run is still under way, so it has no result yet.")
        return self._work.result()


@asynccontextmanager
async def running(agent: Agent, task: str | None, feed: Feed) -> AsyncIterator[Run]:
    """Run an agent for the length of a block. However that ends, the stop is recorded first."""
    work = asyncio.create_task(_work(agent, task, feed))
    work.add_done_callback(lambda _: feed.queue.put_nowait(None))
    try:
        await asyncio.sleep(0)  # A task that is cancelled before it starts would record no stop.
        yield Run(f"s{agent.recorder.session}", feed, work)
    finally:
        if not feed.is_stopping:  # What is left then is what ends the commands.
            work.cancel()
        await _wait_through_cancellation(work)
    work.result()


async def _work(agent: Agent, task: str | None, feed: Feed) -> Result:
    try:
        stop = await agent.run(task)
    except Exception:
        # The program's own policy, model or callback is at fault. Its commands must still end.
        with suppress(Exception):
            await agent.run_commands(Inbox(), 0, "failed")
        raise
    answer = parting_words(agent.context)
    if agent.context.answer:
        answer = answer_of(agent.recorder.store, agent.recorder.session)
    return Result(
        session=stop.session,
        reason=stop.reason,
        message=stop.message,
        answer=answer,
        cost=feed.bill.total.cost,
        changed_tests=stop.changed_tests,
        lost=stop.lost,
    )


async def _wait_through_cancellation(work: "asyncio.Task[Result]") -> None:
    """Wait for the stop even if cancelled meanwhile, since the store closes right after."""
    cancellation = None
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation

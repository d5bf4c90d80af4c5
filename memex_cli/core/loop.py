"""The agent's loop: ask the model, run its calls, and go on until something stops the run.

    async with Runtime(config) as runtime, runtime.open_agent() as agent:
        stop = await agent.run("Fix the failing test.")

The loop keeps no state of its own. All that it needs is in the context, which is a fold of the
log, so a run that is resumed goes on exactly as the first would have.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from memex_cli.core.calls import CallPipeline
from memex_cli.core.context import Context
from memex_cli.core.interruption import raise_if_interrupted
from memex_cli.core.limits import Limits
from memex_cli.core.policies import Policies, Proceed, Verdict
from memex_cli.core.recorder import Recorder
from memex_cli.core.recovery import close_open_calls
from memex_cli.errors import (
    CheckpointError,
    ContextOverflowError,
    MemexError,
    StoreError,
    ToolError,
    UsageError,
)
from memex_cli.events import Reason, Reply, Stopped
from memex_cli.protocols import Delta, Model, OnDelta
from memex_cli.text import readable, tokens

_OVERFLOW_TRIES = 6
_SENT_SECONDS = 0.5  # By then a request is on its way, and there is time for other work.

AgentCommand = Callable[["Agent"], Awaitable[None]]
"""Something that the user asks for during a run, such as a message or `/undo`."""

Inbox = deque[AgentCommand]
"""The commands that wait for the next step. Any thread may add to it."""


class _TurnedDownError(Exception):
    """Carries the stop of a policy that has refused a message."""


@dataclass(frozen=True)
class Agent:
    recorder: Recorder  # The session's log and context.
    model: Model
    calls: CallPipeline  # The tools, and all that stands around a call.
    policies: Policies
    on_delta: OnDelta  # Gets what is shown but never stored: streamed text and warnings.
    changed_tests: Callable[[], tuple[str, ...]]  # For the stop to name.
    limits: Limits  # Their time limit also ends a call that is under way.

    async def step(self) -> Verdict:
        """Get one reply. Run its calls, or take it for the answer if it has none."""
        if self.context.answer:  # A resumed run may have only the finishing left to do.
            return await self.policies.before_finish()
        reply = await self._ask_model()
        if isinstance(reply, Stopped):
            return reply
        if reply.calls:
            return await self.calls.run(reply.calls)
        return await self.policies.before_finish()

    async def run(self, message: str | None = None, inbox: Inbox | None = None) -> Stopped:
        """Take steps until the run stops. Cancelling is an interruption, and is returned as one."""
        return await self._until_stopped(self._work(message, Inbox() if inbox is None else inbox))

    async def run_commands(self, inbox: Inbox, count: int, reason: Reason) -> Stopped:
        """Run some commands but take no step, and leave the session stopped for `reason`."""

        async def work() -> Stopped:
            await self._take_from(inbox, count)
            return Stopped(reason)

        return await self._until_stopped(work())

    async def tell(self, message: str) -> None:
        """Record a message of the user's. Raise, and so end the run, if a policy turns it down."""
        verdict = await self.policies.admit(message)
        if isinstance(verdict, Stopped):
            raise _TurnedDownError(verdict)

    @property
    def context(self) -> Context:
        return self.recorder.context

    async def _work(self, message: str | None, inbox: Inbox) -> Stopped:
        if message is not None:
            await self.tell(message)
        while True:
            await self._take_from(inbox, len(inbox))
            verdict = await self.step()
            if isinstance(verdict, Stopped):
                return verdict
            await asyncio.sleep(0)  # A step that never waits must still be interruptible.

    async def _take_from(self, inbox: Inbox, count: int) -> None:
        """Run the first commands of an inbox. One that fails is only a warning."""
        for _ in range(count):
            try:
                await inbox.popleft()(self)
            except (UsageError, ToolError, CheckpointError) as error:
                self.on_delta(Delta("warning", str(error)))
            raise_if_interrupted()

    async def _ask_model(self) -> Reply | Stopped:
        """Record the model's reply, and return it unredacted, for its calls to be run as made."""
        verdict = await self.policies.before_request()
        tries = 0
        while isinstance(verdict, Proceed):
            sent = self.context
            tries = tries + 1
            loading = asyncio.get_running_loop().call_later(_SENT_SECONDS, tokens.vocabulary)
            try:
                reply = await self.model.reply(sent.request(), self.on_delta)
            except ContextOverflowError as error:
                verdict = await self.policies.on_overflow()
                has_shrunk = self.context.compaction is not sent.compaction
                if isinstance(verdict, Proceed) and (tries == _OVERFLOW_TRIES or not has_shrunk):
                    return _too_large(sent, error)
            else:
                self.recorder.record(replace(reply, step=sent.step + 1, counted=sent.size))
                return reply
            finally:
                loading.cancel()
        return verdict

    async def _until_stopped(self, work: Awaitable[Stopped]) -> Stopped:
        try:
            stop = await self._in_time(work)
        except asyncio.CancelledError:
            stop = Stopped("interrupted", "Interrupted.")
        except _TurnedDownError as error:
            stop = error.args[0]
        except UsageError as error:
            stop = Stopped("misconfigured", str(error))
        except MemexError as error:
            stop = Stopped("failed", str(error))
        return await self._record_stop(stop)

    async def _in_time(self, work: Awaitable[Stopped]) -> Stopped:
        with self.limits.timing() as seconds:
            try:
                async with asyncio.timeout(seconds) as clock:
                    stop = await work
            except TimeoutError:
                if not clock.expired():
                    raise
        return Stopped("limit", self.limits.out_of_time) if clock.expired() else stop

    async def _record_stop(self, stop: Stopped) -> Stopped:
        """Let the policies clean up, close what is open, and record the stop after all that."""
        stop = replace(stop, session=f"s{self.recorder.session}", message=readable(stop.message))
        last_events = await self.policies.after_stop(stop)
        checkpoints = self.calls.checkpoints
        try:
            close_open_calls(self.recorder, checkpoints)
            changes = checkpoints.at_end(self.context.step)
            stop = replace(stop, changed_tests=self.changed_tests(), lost=checkpoints.lost)
            deferred = self.policies.take_deferred()
            recorded = self.recorder.record(*deferred, *changes, *last_events, stop)[-1]
        except StoreError as error:
            recorded = replace(stop, reason="failed", message=str(error))
            self.recorder.publish(recorded)
        assert isinstance(recorded, Stopped)
        return recorded


def _too_large(sent: Context, refusal: ContextOverflowError) -> Stopped:
    parts = sorted(sent.tokens_by_part().items(), key=lambda part: -part[1])
    return Stopped(
        "limit",
        f"The request is too large for the model's context window and cannot shrink further. "
        f"Its {sent.tokens:,} tokens are: {', '.join(f'{name} {n:,}' for name, n in parts)}. "
        f"Shorten the largest, or use a model with a larger window. {refusal}",
    )

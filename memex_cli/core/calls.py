"""Run the calls of one reply: admit them in order, execute them, and commit them in order.

To *admit* a call is to check its arguments, ask the policies and get approval. To *execute* it is
to record that it has started, and then run it. To *commit* it is to record its result, with what
it changed. Every call gets a result, even one that is not admitted.

Consecutive calls that only read are a batch, and are executed together. Any other is a batch of
its own, since a later call often depends on what an earlier one writes.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from memex_cli.checkpoints.checkpoints import Checkpoints, Watch
from memex_cli.core import previews
from memex_cli.core.interruption import raise_if_interrupted
from memex_cli.core.policies import Hold, Policies, Proceed, Verdict
from memex_cli.core.policy import Deny, Revise
from memex_cli.core.recorder import Recorder
from memex_cli.core.tracking.tracker import Before, Tracker
from memex_cli.errors import DamagedError, SandboxError, ToolError, UsageError, guess
from memex_cli.events import (
    Block,
    Call,
    CallStarted,
    Event,
    Index,
    Output,
    OutputKind,
    Stopped,
    ToolResult,
)
from memex_cli.protocols import Action, Approve, CallContext, Outcome, Tool
from memex_cli.text import readable

# These fail one call, and the model is told. Any other exception ends the run.
_CALL_ERRORS = (ToolError, UsageError, DamagedError, SandboxError, OSError, UnicodeEncodeError)


@dataclass
class _Pending:
    """A call on its way through the pipeline."""

    call: Call
    subject: str = ""
    action: Action | None = None  # Set once it is admitted.
    outcome: Outcome | None = None  # Set once it has run, or has been turned down.
    watch: Watch | None = None  # The checkpoint before it, if it can change files.
    before: Before | None = None  # What the model knew of the files that it names.
    is_committed: bool = False


@dataclass
class CallPipeline:
    recorder: Recorder
    tools: Mapping[str, Tool]
    policies: Policies
    approve: Approve
    checkpoints: Checkpoints
    tracker: Tracker

    async def run(self, calls: Sequence[Call]) -> Verdict:
        """Give each call a result, unless a policy stops the run first."""
        for batch in self._batches(calls):
            verdict = await self._run_batch(batch)
            if isinstance(verdict, Stopped):
                return verdict
        self.recorder.record(*self.policies.take_deferred())
        return Proceed()

    def _batches(self, calls: Sequence[Call]) -> Iterator[list[Call]]:
        reads: list[Call] = []
        for call in calls:
            if self._only_reads(call):
                reads.append(call)
                continue
            if reads:
                yield reads
            yield [call]
            reads = []
        if reads:
            yield reads

    def _only_reads(self, call: Call) -> bool:
        try:
            return self._prepare(call).is_read_only
        except _CALL_ERRORS:
            return False

    async def _run_batch(self, calls: list[Call]) -> Verdict:
        batch: list[_Pending] = []
        verdict: Verdict = Proceed()
        try:
            for call in calls:
                batch.append(_Pending(call))
                verdict = await self._admit(batch[-1])
                if isinstance(verdict, Stopped):
                    break
            self._record_starts(batch)
            after = await self._execute_and_commit(batch)
        except asyncio.CancelledError:
            self._commit_what_is_known(batch)
            raise
        return verdict if isinstance(verdict, Stopped) else after

    async def _execute_and_commit(self, batch: list[_Pending]) -> Verdict:
        """Execute a batch at once, and commit each call as soon as those before it have been."""
        first, *others = batch
        tasks = [asyncio.create_task(self._execute(one)) for one in others]
        # The first is no task, so that an interrupted command can still return its output.
        executions = [self._execute(first), *tasks]
        verdicts = []
        try:
            for pending, execution in zip(batch, executions, strict=True):
                await execution
                result = self._commit(pending)
                raise_if_interrupted()
                if pending.action:
                    verdicts.append(await self.policies.after_call(pending.call, result))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return next((one for one in verdicts if isinstance(one, Stopped)), Proceed())

    # Admit

    async def _admit(self, pending: _Pending) -> Verdict:
        """Give a call its action if it may run, and else its outcome."""
        call = pending.call
        try:
            action = self._prepare(call)
            pending.subject = action.subject
            match await self.policies.before_call(call, action):
                case Stopped() as stop:
                    pending.outcome = Outcome(cut_off(has_started=False))
                    return stop
                case Hold(events):
                    pending.outcome = Outcome(failure("held", ""), events)
                case Deny(reason):
                    pending.outcome = Outcome(failure("refused", reason))
                case Revise() as revised:
                    pending.call = revised.call
                    pending.subject = revised.action.subject
                    await self._seek_approval(pending, revised.action)
        except _CALL_ERRORS as error:
            pending.outcome = _outcome_of(error)
        return Proceed()

    def _prepare(self, call: Call) -> Action:
        if call.fault:
            raise ToolError(call.fault)
        if call.name not in self.tools:
            known = f"{guess(call.name, self.tools)} The tools are: {', '.join(self.tools)}."
            raise ToolError(f"There is no tool {call.name!r}.{known}")
        return self.tools[call.name].prepare(call.arguments)

    async def _seek_approval(self, pending: _Pending, action: Action) -> None:
        refusal = await self.approve(pending.call, action)
        if refusal:
            pending.outcome = Outcome(failure("refused", refusal))
            return
        step = self.recorder.context.step
        pending.watch = self.checkpoints.before_call(pending.call.name, action, step)
        pending.action = action

    # Execute

    def _record_starts(self, batch: list[_Pending]) -> None:
        """Record the admitted calls before any of them has an effect, for `recovery` to find."""
        starts = []
        for pending in batch:
            if pending.action:
                snapshot = pending.watch.snapshot if pending.watch else None
                call = pending.call
                starts.append(CallStarted(call.id, call.name, pending.subject, snapshot))
        self.recorder.record(*starts)

    async def _execute(self, pending: _Pending) -> None:
        if not pending.action:
            return
        context = self.recorder.context
        index = Index() if pending.action.is_read_only else context.next_index
        try:
            pending.before = self.tracker.before(pending.call, pending.action)
            pending.outcome = await pending.action.run(
                CallContext(
                    self.recorder.session, previews.page_size(context), index, pending.call.id
                )
            )
        except _CALL_ERRORS as error:
            pending.outcome = _outcome_of(error)

    # Commit

    def _commit(self, pending: _Pending) -> ToolResult:
        call, outcome = pending.call, pending.outcome
        assert outcome
        changes = self.checkpoints.after(pending.watch, self.recorder.context.step)
        output = replace(outcome.output, subject=outcome.output.subject or pending.subject)
        output = self.recorder.present(output)
        if pending.before:
            output = self.tracker.after(pending.before, output, outcome.sources)
        draft = ToolResult(call.id, call.name, output, sources=outcome.sources)
        following = [self._presented(event, n) for n, event in enumerate(outcome.events, 1)]
        result, *_ = self.recorder.record(draft, *following, *changes)
        pending.is_committed = True
        assert isinstance(result, ToolResult)
        return result

    def _presented(self, event: Event, ahead: int) -> Event:
        """Give a header to an image that came with a result, since the model is shown it too."""
        if isinstance(event, Block) and event.output.image:
            return replace(event, output=self.recorder.present(event.output, ahead=ahead))
        return event

    def _commit_what_is_known(self, batch: list[_Pending]) -> None:
        """After an interruption, keep the outcomes that were waiting for their turn."""
        waiting = [pending for pending in batch if not pending.is_committed]
        while waiting and not waiting[-1].outcome:
            waiting.pop()  # `recovery` closes it, and finds what it had changed.
        for pending in waiting:
            has_started = pending.call.id in self.recorder.context.started
            pending.outcome = pending.outcome or Outcome(cut_off(has_started))
            self._commit(pending)


def failure(kind: OutputKind, message: str) -> Output:
    """Make the output of a call that did not run to its end."""
    words = {"refused": "not approved", "not_run": "not run", "unknown": "outcome unknown"}
    data = readable(message).encode()
    return Output(status=words.get(kind, kind), kind=kind, failed=True, data=data)


def cut_off(has_started: bool) -> Output:
    """Make the output of a call that the end of the run has overtaken."""
    if has_started:
        message = "The run stopped during this call. Check its effects before repeating it."
        return failure("unknown", message)
    return failure("not_run", "The run stopped before this call started.")


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, UnicodeEncodeError):  # Such as a file name, in a locale that is not UTF-8.
        return Outcome(failure("error", f"This system cannot spell that: {error}."))
    instead = error.instead if isinstance(error, ToolError) else ""
    return Outcome(replace(failure("error", str(error)), instead=instead))

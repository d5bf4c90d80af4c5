"""Ask a run's policies in order, record their events, and give the loop a verdict.

This is the only code that reads meaning into what a hook returns. `Policy` has the table.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from memex_cli.core.context import Visible
from memex_cli.core.policy import Deny, Policy, Revise
from memex_cli.core.recorder import Recorder
from memex_cli.events import (
    Call,
    Event,
    HookRan,
    Instructed,
    Notice,
    Recalled,
    Reminder,
    SideCall,
    Stopped,
    ToolResult,
    UserMessage,
)
from memex_cli.protocols import Action


@dataclass(frozen=True)
class Proceed:
    """The run goes on."""


@dataclass(frozen=True)
class Hold:
    """The call is not run this time. The events tell the model why, after the call's result."""

    events: tuple[Event, ...]


Verdict = Proceed | Stopped
CallVerdict = Revise | Hold | Deny | Stopped

_SpeaksOrSpends = Reminder | Notice | Recalled | Instructed | HookRan | SideCall


@dataclass
class Policies:
    recorder: Recorder
    members: Sequence[Policy]
    # No provider accepts a message between a call and its result, so these wait for the last one.
    _deferred: list[Event] = field(default_factory=list)

    async def admit(self, text: str) -> Verdict:
        """Record a message of the user's, and what the policies add to it, unless one stops it."""
        events: list[Event] = []
        for policy in self.members:
            events += await policy.before_message(self.recorder.context, text)
            if isinstance(_verdict_in(events), Stopped):
                return self.accept(events)
        sources = (self.recorder.context.next_index,)  # They may repeat it, so they go with it.
        return self.accept([UserMessage(text), *(replace(e, sources=sources) for e in events)])

    async def before_request(self) -> Verdict:
        """Ask each policy, and once more if one spoke or spent, as that may pass a limit.

        Words count against the budget, and a side call against the cost limit.
        """
        for _ in range(2):
            is_settled = True
            for policy in self.members:
                events = await policy.before_request(self.recorder.context)
                verdict = self.accept(events)
                if isinstance(verdict, Stopped):
                    return verdict
                if any(isinstance(event, _SpeaksOrSpends) for event in events):
                    is_settled = False
            if is_settled:
                break
        return Proceed()

    async def on_overflow(self) -> Verdict:
        for policy in self.members:
            verdict = self.accept(await policy.on_overflow(self.recorder.context))
            if isinstance(verdict, Stopped):
                return verdict
        return Proceed()

    async def before_call(self, call: Call, action: Action) -> CallVerdict:
        """Return the call as it is to go on to the gate, or what else is to become of it."""
        revised = Revise(call, action)
        for policy in self.members:
            results = await policy.before_call(self.recorder.context, revised.call, revised.action)
            events = [result for result in results if not isinstance(result, Deny | Revise)]
            verdict: Verdict | Deny | Hold = _verdict_in(events)
            denials = [result for result in results if isinstance(result, Deny)]
            reminders = tuple(event for event in events if isinstance(event, Reminder))
            if isinstance(verdict, Proceed) and denials:
                verdict = denials[0]
            elif isinstance(verdict, Proceed) and reminders:
                verdict = Hold(reminders)
                events = [event for event in events if not isinstance(event, Reminder)]
            self._accept_between_calls(events)
            if not isinstance(verdict, Proceed):
                return verdict
            revised = next((result for result in results if isinstance(result, Revise)), revised)
        return revised

    async def after_call(self, call: Call, result: ToolResult) -> Verdict:
        for policy in self.members:
            events = await policy.after_call(self.recorder.context, call, result)
            verdict = self._accept_between_calls(events)
            if isinstance(verdict, Stopped):
                return verdict
        return Proceed()

    async def before_finish(self) -> Verdict:
        """Stop as done, unless a policy objects or gives the model something to reply to."""
        answer = self.recorder.context.entries[-1]
        for policy in self.members:
            verdict = self.accept(await policy.before_finish(self.recorder.context))
            if isinstance(verdict, Stopped) or self.recorder.context.entries[-1] is not answer:
                return verdict
        return Stopped("done")

    async def after_stop(self, stop: Stopped) -> list[Event]:
        """Return the last events unrecorded: every policy must clean up even if a write fails."""
        events: list[Event] = []
        for policy in self.members:
            events += await policy.after_stop(self.recorder.context, stop)
        return _without_stops(events)

    def accept(self, events: Sequence[Event]) -> Verdict:
        """Record a policy's events, but for a stop, which the loop records last of all."""
        self.recorder.record(*_without_stops(events))
        return _verdict_in(events)

    def _accept_between_calls(self, events: Sequence[Event]) -> Verdict:
        self._deferred += [event for event in events if isinstance(event, Visible)]
        return self.accept([event for event in events if not isinstance(event, Visible)])

    def take_deferred(self) -> list[Event]:
        """Return what was to be said to the model once every call has its result."""
        deferred, self._deferred = self._deferred, []
        return deferred


def _verdict_in(events: Iterable[Event]) -> Verdict:
    return next((event for event in events if isinstance(event, Stopped)), Proceed())


def _without_stops(events: Sequence[Event]) -> list[Event]:
    if any(isinstance(event, Deny) for event in events):
        raise TypeError("Only `before_call` can return a `Deny`.")
    return [event for event in events if not isinstance(event, Stopped)]

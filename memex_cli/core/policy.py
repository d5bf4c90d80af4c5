"""The extension point beside tools: hooks that the loop calls, and what their results mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from memex_cli.core.context import Context
from memex_cli.events import Call, Event, Stopped, ToolResult
from memex_cli.protocols import Action


@dataclass(frozen=True)
class Deny:
    """Refuse a call, as the user could. The model gets the reason as the call's result."""

    reason: str


@dataclass(frozen=True)
class Revise:
    """Go on with another form of a call. Later policies and the gate judge that one."""

    call: Call
    action: Action


class Policy:
    """Watches a run and has its say. Limits, compaction, reminders and `--check` are all policies.

    A hook returns a list, which is empty to let the run go on. Its events are recorded, since only
    what is in the log can reach the model. Some results also steer the loop:

    | Hook           | `Stopped`            | `Notice`          | `Reminder`        | `Deny`     |
    |----------------|----------------------|-------------------|-------------------|------------|
    | before_message | drops it, and ends   | follows it        | follows it        |            |
    | before_request | ends the run         | is said now       | is said now       |            |
    | on_overflow    | ends the run         | is said now       | is said now       |            |
    | before_call    | ends it, call unrun  | after the results | holds the call    | refuses it |
    | after_call     | ends the run         | after the results | after the results |            |
    | before_finish  | ends it, not as done | earns a step      | earns a step      |            |
    | after_stop     | is ignored           | in the next run   | in the next run   |            |

    Any other event that the model sees counts as a `Notice`. Policies are asked in order, and the
    first that stops, holds, denies or earns a step has the last word. Reads that were admitted
    together still finish before a stop takes effect.
    """

    async def before_message(self, context: Context, text: str) -> Sequence[Event]:
        """A message of the user's is about to be recorded."""
        return ()

    async def before_request(self, context: Context) -> Sequence[Event]:
        """The model is about to be asked. If a policy speaks, all are asked once more."""
        return ()

    async def on_overflow(self, context: Context) -> Sequence[Event]:
        """The model refused the request as too large. It is sent again after a compaction."""
        return ()

    async def before_call(
        self, context: Context, call: Call, action: Action
    ) -> Sequence[Event | Deny | Revise]:
        """A call is about to be approved. The model may make one that was held again."""
        return ()

    async def after_call(self, context: Context, call: Call, result: ToolResult) -> Sequence[Event]:
        """A call has run, and its result is in the log."""
        return ()

    async def before_finish(self, context: Context) -> Sequence[Event]:
        """The model has replied with no call, so the run is about to end as done."""
        return ()

    async def after_stop(self, context: Context, stop: Stopped) -> Sequence[Event]:
        """The run has ended, however that came about. This is the place to clean up."""
        return ()

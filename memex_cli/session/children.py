"""Hold a sub-agent to its kind's tools and its parent's policies, and end it if it loops."""

from collections import Counter
from collections.abc import Sequence

from memex_cli.core.context import Context
from memex_cli.core.policy import Deny, Policy, Revise
from memex_cli.events import Call, Event, Reply, Stopped, ToolResult, to_json
from memex_cli.permissions.reading import surely_reads
from memex_cli.protocols import Action
from memex_cli.workspace.conventions.agents import AgentKind

_REPEATS = 4  # A step that comes again so often, with nothing new between, is a loop.


class ChildRules(Policy):
    def __init__(self, kind: AgentKind, inherited: Sequence[Policy]) -> None:
        """`inherited` are a program's own policies. They judge a child's calls, and no more."""
        self._kind = kind
        self._inherited = inherited
        self._seen: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._last_step = 0

    async def before_request(self, context: Context) -> Sequence[Event]:
        results = [e.event for e in context.newest_step if isinstance(e.event, ToolResult)]
        is_waiting = any(result.output.running for result in results)
        if context.step == self._last_step or is_waiting or not results:
            return ()
        self._last_step = context.step
        replies = [e.event for e in context.newest_step if isinstance(e.event, Reply)]
        arguments = [call.arguments for reply in replies for call in reply.calls]
        step = to_json([arguments, [(r.tool, r.output.blob) for r in results]])
        if step in self._seen:
            self._repeats[step] += 1
        else:
            self._seen.add(step)
            self._repeats.clear()
        if self._repeats[step] < _REPEATS:
            return ()
        return [Stopped("failed", f"It was in a loop: {_REPEATS + 1} steps had the same result.")]

    async def before_call(
        self, context: Context, call: Call, action: Action
    ) -> Sequence[Event | Deny | Revise]:
        if call.name == "shell" and self._kind.only_searches:
            if not surely_reads(action.subject):
                return [Deny("You may run only plain reads, such as ls, grep, find and git log.")]
        elif not self._kind.allows(call.name):
            return [Deny(f"The agent {self._kind.name} may not use {call.name}.")]
        return [one for p in self._inherited for one in await p.before_call(context, call, action)]

    async def after_call(self, context: Context, call: Call, result: ToolResult) -> Sequence[Event]:
        return [one for p in self._inherited for one in await p.after_call(context, call, result)]

"""The `chain` policy: the task, one line for each step so far, and the newest observation."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from memex_cli.core.context import Context, Entry
from memex_cli.events import Cause, Event, Part, Reply, ToolResult
from memex_cli.memory.compaction.compactor import Compactor
from memex_cli.memory.compaction.cut import CompactionPlan
from memex_cli.memory.compaction.names import strings_in
from memex_cli.store import Store
from memex_cli.text import one_line, readable, tokens

_TARGET, _NEWEST, _MESSAGES = 0.75, 0.6, 0.2
_KEPT = 20_000


@dataclass
class _Link:
    number: int
    line: str


class Chain(Compactor):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._links: deque[_Link] = deque(maxlen=_KEPT)
        self._state = "start"

    def observe(self, event: Event) -> None:
        super().observe(event)
        if isinstance(event, Reply):
            self._links.append(_Link(event.index.number, self._line(event)))
        elif isinstance(event, ToolResult) and self._links:
            self._state = event.output.status
            self._links[-1].line += f" [{event.index}: {one_line(self._state, 40)}]"

    def _line(self, reply: Reply) -> str:
        """Take the model's own "state → action" line, or else build one."""
        for line in reply.text.splitlines():
            if "→" in line or " -> " in line:
                return readable(one_line(line, 200))
        calls = [f"{call.name} {''.join(strings_in(call.arguments)[:1])}" for call in reply.calls]
        action = "; ".join(one_line(call, 80) for call in calls) or f"replied ({reply.index})"
        return readable(f"{one_line(reply.text, 100) or self._state} → {one_line(action, 200)}")

    def is_due(self, context: Context) -> Cause | None:
        replies = sum(isinstance(entry.event, Reply) for entry in context.entries)
        return "step" if replies > 1 else super().is_due(context)

    def plan(self, context: Context, cause: Cause) -> CompactionPlan:
        return CompactionPlan(self._write, int(context.capacity * _TARGET), _NEWEST, recent=0)

    def _write(self, cut: int, kept: Sequence[Entry], room: int) -> list[Part]:
        hidden = (link.line for link in reversed(self._links) if link.number < cut)
        lines = tokens.take(hidden, int(room * (1 - _MESSAGES)))
        title = "[memex] Your most recent earlier steps, with the indices of their results:"
        chain = Part("chain", "\n".join([title, *reversed(lines)]))
        return [*self.messages.write(cut, int(room * _MESSAGES)), chain]

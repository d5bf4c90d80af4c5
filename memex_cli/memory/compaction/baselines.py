"""What other agents do when the context fills, as policies to measure against."""

from collections.abc import Sequence
from dataclasses import replace

from memex_cli.core.context import Context, Entry
from memex_cli.core.policy import Policy
from memex_cli.events import Cause, Event, Part, Reply, Stopped, Summary, ToolResult
from memex_cli.memory.compaction.compactor import Compactor, too_large
from memex_cli.memory.compaction.cut import CompactionPlan
from memex_cli.memory.compaction.summary import Summariser, fitted
from memex_cli.store import Store

_NEARLY_ALL = 0.85  # Of the budget; the rest allows for error in the count.
_MESSAGES, _SUMMARY = 0.15, 0.7
_UNMASKED_STEPS = 10
_MASK = "[Old output left out.]"


class Full(Policy):
    """Keeps everything, and stops at the budget."""

    async def before_request(self, context: Context) -> Sequence[Event]:
        if not context.is_full or (context.step == 0 and context.size <= context.capacity):
            return ()
        if context.step == 0:
            return [too_large(context)]
        budget = f"{context.setup.budget:,} tokens"
        advice = "Raise --budget, or use --policy indexed."
        return [Stopped("limit", f"The history has filled the budget of {budget}. {advice}")]


class Window(Compactor):
    """Keeps the user's messages and as many of the latest steps as fit."""

    def plan(self, context: Context, cause: Cause) -> CompactionPlan:
        return CompactionPlan(self._write, int(context.capacity * _NEARLY_ALL))

    def _write(self, cut: int, kept: Sequence[Entry], room: int) -> list[Part]:
        return self.messages.write(cut, int(room * _MESSAGES))


class Mask(Window):
    """Keeps every call, but only the outputs of the last ten steps."""

    def is_due(self, context: Context) -> Cause | None:
        return "step" if _masks(context) else super().is_due(context)

    def plan(self, context: Context, cause: Cause) -> CompactionPlan:
        return replace(super().plan(context, cause), masks=_masks(context))


def _masks(context: Context) -> dict[int, str]:
    steps = [step for step in context.steps() if isinstance(step[0].event, Reply)]
    return {
        entry.number: _MASK
        for step in steps[:-_UNMASKED_STEPS]
        for entry in step
        if isinstance(entry.event, ToolResult) and entry.message.text != _MASK
    }


class Summarise(Window):
    """Has the model summarise the history, and keeps that and a tail."""

    def __init__(self, store: Store, summariser: Summariser) -> None:
        super().__init__(store, summariser)
        self._summary: Summary | None = None

    def observe(self, event: Event) -> None:
        super().observe(event)
        if isinstance(event, Summary) and not event.erased:
            self._summary = event

    def plan(self, context: Context, cause: Cause) -> CompactionPlan:
        return CompactionPlan(self._write, context.capacity // 2, newest_share=0.5)

    def _write(self, cut: int, kept: Sequence[Entry], room: int) -> list[Part]:
        parts = super()._write(cut, kept, room)
        if self._summary:
            text = fitted(self._summary, int(room * _SUMMARY), can_read=False)
            parts.append(Part("summary", f"[memex] Your summary of earlier steps:\n{text}"))
        return parts

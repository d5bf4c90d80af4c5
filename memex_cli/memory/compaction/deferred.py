"""Compact an imported session without writing a handover, which waits until it is resumed.

Nearly no imported session is resumed, and its handovers would take longer to write, and more room
to keep, than the recording itself. The cut alone keeps each read of its context short.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from memex_cli.core.context import Context, size_of
from memex_cli.core.fold import apply
from memex_cli.core.policy import Policy
from memex_cli.events import DEFERRED, Cause, Compacted, Event, Index, Part

if TYPE_CHECKING:
    from memex_cli.memory.compaction.compactor import Compactor

_KEPT = 0.25  # Of the budget, for the latest steps.
_NOTE = "[memex] Earlier steps are in the archive. Their handover is written on resuming."


class OwedHandover(Policy):
    """Writes the handover that an import has left out, whatever policy compacts from then on."""

    def __init__(self, compactor: "Compactor") -> None:
        self._compactor = compactor

    async def before_request(self, context: Context) -> Sequence[Event]:
        if context.compaction and context.compaction.is_deferred:
            return await self._compactor.compact(context, "resume")
        return ()


def at_budget(context: Context) -> Compacted:
    """Keep the latest steps that fit in a share of the budget."""
    room = context.capacity * _KEPT
    cut = context.next_index.number
    for step in reversed(context.steps()):
        room -= size_of(step)
        if room < 0:
            break
        cut = step[0].number
    hidden = tuple(entry.event.index for entry in context.entries if entry.number < cut)
    return at(context, "budget", cut, hidden)


def at(context: Context, cause: Cause, cut: int, hidden: tuple[Index, ...]) -> Compacted:
    compaction = Compacted(
        cause,
        (Part(DEFERRED, _NOTE),),
        cut,
        step=context.step,
        scale=context.scale,
        tokens_before=context.tokens,
        sources=hidden,
    )
    return replace(compaction, tokens_after=apply(context, compaction).tokens)

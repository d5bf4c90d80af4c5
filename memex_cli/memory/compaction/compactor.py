"""The base of every policy that compacts. A subclass says when it is due, and what to keep."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from memex_cli.core import pastes
from memex_cli.core.context import Context, Entry
from memex_cli.core.fold import apply
from memex_cli.core.policy import Policy
from memex_cli.events import Cause, Compacted, Event, Index, Part, Stopped
from memex_cli.memory.compaction.carry_over import carried_over
from memex_cli.memory.compaction.cut import CompactionPlan, WriteHandover, cut
from memex_cli.memory.compaction.messages import Messages
from memex_cli.memory.compaction.summary import Summariser
from memex_cli.store import Store

# The least that a refusal by the model can lower the budget to, beyond the fixed part.
_WORKABLE = 1500
# Long messages are offered these shares of the free tokens in turn, until the request fits.
_MESSAGE_SHARES = (1, 0.5, 0.2, 0)


class Compactor(Policy):
    """A policy that swaps old steps for a handover, as its subclass plans.

    What it has observed only caches the log, so a resumed run makes the same compaction.
    """

    def __init__(self, store: Store, summariser: Summariser | None = None) -> None:
        self.store = store
        self.summariser = summariser  # If there is one, a `Summary` is observed before each plan.
        self.before_compaction: Callable[[Cause, str], Awaitable[None]] | None = None
        self.messages = Messages()  # The user's words, for a subclass to put in its handover.
        self._carried = carried_over(store)
        self._observed = 0  # The number of the last event that it has taken in.

    async def compact(self, context: Context, cause: Cause, wish: str = "") -> Sequence[Event]:
        """Return the events of a compaction, which end in a stop if the request cannot fit.

        `wish` is what the user has asked to keep.
        """
        if self.before_compaction:
            await self.before_compaction(cause, wish)
        for event in self.store.events(context.last.session, self._observed + 1):
            self.observe(event)
            self._observed = event.index.number
        events: list[Event] = []
        # After an overflow the call could not fit, and after the others it would not be cached.
        if self.summariser and cause in ("budget", "user"):
            events = await self.summariser.ask(context, wish)
        for event in events:
            self.observe(event)
            self._observed = event.index.number
            context = apply(context, event)
        plan = self.plan(context, cause)
        plan = dataclasses.replace(plan, write=partial(self._with_carried, plan.write, wish))
        if cause == "user":  # `/compact` keeps no earlier step.
            plan = dataclasses.replace(plan, recent=0)
        elif cause == "resume":  # It is only for the handover, so all steps that fit stay.
            plan = dataclasses.replace(plan, recent=None)

        compaction, after = self._cut_to_fit(context, cause, plan)
        if _is_worth_a_reset(compaction, context, after):
            events = [*events, replace(compaction, tokens_after=after.tokens)]
        else:
            after = context
        return events if after.size <= after.capacity else [*events, too_large(after)]

    # For a subclass

    def observe(self, event: Event) -> None:
        """Take in each event of the session, once and in order, before a plan is made."""
        self.messages.observe(event)
        for carried in self._carried:
            carried.observe(event)

    def is_due(self, context: Context) -> Cause | None:
        is_due = self.summariser.is_due(context) if self.summariser else context.is_full
        return "budget" if is_due else None

    def plan(self, context: Context, cause: Cause) -> CompactionPlan:
        raise NotImplementedError

    # The hooks

    async def before_request(self, context: Context) -> Sequence[Event]:
        has_lost_handover = context.compaction and context.compaction.erased
        cause = "erasure" if has_lost_handover else self.is_due(context)
        return await self.compact(context, cause) if cause else ()

    async def on_overflow(self, context: Context) -> Sequence[Event]:
        """Lower the budget, and compact.

        The model's window is smaller than the budget said, so the overflow would otherwise recur.
        """
        floor = int((context.fixed_size + _WORKABLE) * context.scale)
        budget = min(context.setup.budget, max(context.tokens * 3 // 4, floor))
        setup = replace(context.setup, budget=budget, index=Index(), time=0)
        return [setup, *await self.compact(apply(context, setup), "overflow")]

    def _cut_to_fit(
        self, context: Context, cause: Cause, plan: CompactionPlan
    ) -> tuple[Compacted, Context]:
        """Cut, and shorten the user's long messages too if that is not enough.

        A message may have come under a larger budget, or together with others as long.
        """
        unsent = min((entry.number for entry in context.unsent), default=context.next_index.number)
        for share in _MESSAGE_SHARES:
            free = int(pastes.free_for_messages(context) * share)
            shortened = self.messages.shorten(free, unsent, context.offers("read_experience"))
            attempt = dataclasses.replace(plan, masks=plan.masks | shortened)
            compaction = cut(context, self.store, cause, attempt)
            after = apply(context, compaction)
            if after.size <= after.capacity:
                break
        return compaction, after

    def _with_carried(
        self, write: WriteHandover, wish: str, start: int, kept: Sequence[Entry], room: int
    ) -> list[Part]:
        """Write a policy's handover, with what every compaction carries over before it."""
        own = write(start, kept, room)
        texts = [part.text for part in own if part.name == "messages"]
        in_view = "\n".join([*texts, *(entry.message.text for entry in kept)])
        carried = [part for one in self._carried for part in one.write(start, in_view)]
        if wish:
            carried.append(Part("wish", f"[memex] In compacting, the user asked to keep: {wish}"))
        return [*carried, *own]


def _is_worth_a_reset(compaction: Compacted, before: Context, after: Context) -> bool:
    """Whether a compaction hides something or saves room, to pay for the cache that it voids."""
    if before.wants_compaction or compaction.cause in ("erasure", "resume"):
        return True  # These are due, whatever they save.
    hides = bool(compaction.sources) and after.entries != before.entries
    return hides or after.size < before.size


def too_large(context: Context) -> Stopped:
    """Stop a run whose request cannot fit, and say what takes the room."""
    names = {
        "system": "the system prompt",
        "tools": "the tool schemas",
        "overview": "the file listing",
        "instructions": "AGENTS.md",
        "skills": "the list of skills",
        "messages": "your messages",
        "pins": "what you pinned",
    }
    parts = sorted(context.tokens_by_part().items(), key=lambda part: -part[1])
    sizes = ", ".join(f"{names.get(name, name)} {size:,}" for name, size in parts[:4])
    return Stopped(
        "limit",
        f"The request needs {context.tokens:,} tokens and the budget is {context.setup.budget:,}. "
        f"The largest parts are: {sizes}. Raise --budget, or shorten them.",
    )

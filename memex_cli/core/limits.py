"""Stop a run at a number of steps, a cost or a time, and warn the model while it can still act."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from memex_cli.core.context import Context
from memex_cli.core.family import DELEGATE
from memex_cli.core.policy import Policy
from memex_cli.events import Checklist, Event, Notice, Reply, SideCall, Stopped
from memex_cli.prompts import prompt
from memex_cli.store import Store
from memex_cli.text import duration, plural

_STEPS_TO_HAND_OVER = 3
_MARGIN = 0.05  # Of a limit. A long run needs more than a few steps to come to a good halt.
_LONGEST_MARGIN = 600  # Seconds.
_RESUMED = (
    "The run ended at its limit. If it goes on, that limit is renewed: carry on with the work."
)


class Limits(Policy):
    """Counts a run's work, and that of its sub-agents. Each run counts from nothing."""

    def __init__(self, max_steps: int, max_cost: float, max_seconds: float | None = None) -> None:
        self._max_steps = max_steps
        self._max_cost = max_cost
        self._max_seconds = max_seconds or math.inf
        self._steps = 0
        self._children = 0  # That are at work.
        self._cost = 0.0
        self._is_estimate = False
        self._earlier_seconds = 0.0
        self._since: float | None = None  # The clock stands while a chat waits for its user.

    def observe(self, event: Event) -> None:
        if isinstance(event, Reply):
            self._steps += 1
        # A sub-agent's calls have been counted one by one, before their sum is recorded.
        if isinstance(event, Reply) or (isinstance(event, SideCall) and event.role != DELEGATE):
            self._cost += event.usage.cost or 0
            self._is_estimate |= event.usage.estimated

    @contextmanager
    def timing(self) -> Iterator[float | None]:
        """Run the clock, and yield the seconds that are left, if there is a limit."""
        self._since = time.monotonic()
        try:
            yield None if self._max_seconds == math.inf else self._max_seconds - self._seconds
        finally:
            self._earlier_seconds = self._seconds
            self._since = None

    @property
    def _seconds(self) -> float:
        return self._earlier_seconds + (time.monotonic() - self._since if self._since else 0)

    @contextmanager
    def shared(self) -> Iterator["Share"]:
        """Yield a sub-agent's share, for as long as it works."""
        self._children += 1
        try:
            yield Share(self)
        finally:
            self._children -= 1

    def reached(self, handovers: int = 0) -> str:
        """Say which limit has been reached, or leaves only enough for so many handovers."""
        limit = self._limit_within(handovers)
        return f"Reached the limit of {limit}." if limit else ""

    @property
    def out_of_time(self) -> str:
        return f"Reached the limit of {self._time_limit}."

    @property
    def _time_limit(self) -> str:
        return f"{duration(self._max_seconds)}. Raise it with --max-time"

    def near(self, handovers: int = 1) -> str:
        """Name a limit that leaves only enough for so many handovers, if one does."""
        return self._limit_within(handovers) if self._steps >= 2 else ""

    def _limit_within(self, handovers: int) -> str:
        """Name a limit that is within so many handovers: some usual steps, or a share of itself."""
        steps = handovers * (_STEPS_TO_HAND_OVER + max(self._children - 1, 0))
        share = handovers * _MARGIN
        part = steps / max(self._steps, steps, 1)
        if self._steps + steps >= self._max_steps:
            return f"{plural(self._max_steps, 'step')}. Raise it with --max-steps"
        if max(self._cost * (1 + part), self._cost / (1 - share)) >= self._max_cost:
            spent = f"${self._cost:.4f} spent" + (", by an estimate" if self._is_estimate else "")
            return f"${self._max_cost:g} ({spent}). Raise it with --max-cost"
        margin = min(self._max_seconds * share, handovers * _LONGEST_MARGIN) if share else 0
        if self._seconds + max(self._seconds * part, margin) >= self._max_seconds:
            return self._time_limit
        return ""

    async def before_request(self, context: Context) -> Sequence[Event]:
        reached = self.reached()
        return [Stopped("limit", reached)] if reached else ()


@dataclass
class Share(Policy):
    """The run's limits as a sub-agent meets them: early enough for its parent to hand over too."""

    limits: Limits

    def near(self) -> str:
        return self.limits.near(handovers=2)

    async def before_request(self, context: Context) -> Sequence[Event]:
        reached = self.limits.reached(handovers=1)
        return [Stopped("limit", reached)] if reached else ()


@dataclass
class WindDown(Policy):
    """Tells the model, once, that a limit is near. An answer that hands over ends the run."""

    limits: Sequence[Limits | Share]
    store: Store
    _near: str = ""

    async def before_request(self, context: Context) -> Sequence[Event]:
        if self._near:
            return ()
        self._near = next(filter(None, (one.near() for one in self.limits)), "")
        if not self._near:
            return ()
        return [Notice(prompt("near_limit", limit=self._near.partition(". Raise")[0]))]

    async def before_finish(self, context: Context) -> Sequence[Event]:
        if not (self._near and context.answer):
            return ()
        checklist = self.store.latest(context.last.session, Checklist)
        items = checklist.items if isinstance(checklist, Checklist) else ()
        is_unfinished = any(item.status in ("open", "active") for item in items)
        if not (
            is_unfinished or context.answer.text.lstrip("#* \n").lower().startswith("handover")
        ):
            return ()
        message = f"Left a handover ({context.answer.index}), near the limit of {self._near}."
        return [Notice(_RESUMED, sources=(context.answer.index,)), Stopped("limit", message)]

"""Decide when the memory agent is worth a pass."""

from memex_cli.config.settings import Settings
from memex_cli.events import (
    NEAR_BUDGET,
    Compacted,
    Event,
    Reminder,
    Reply,
    SideCall,
    Silence,
    UserMessage,
)
from memex_cli.memory.reminders.attempts import AttemptLog
from memex_cli.memory.reminders.unchecked import edited_sources


class Schedule:
    def __init__(self, settings: Settings) -> None:
        self._is_paper = settings.memory_schedule == "paper"
        self._every = settings.memory_every
        self._cooldown = settings.memory_cooldown
        self._attempt_log = AttemptLog()
        self._step = 0
        self._last: int | None = None  # The step of the last pass.
        self._cause = ""  # What has happened in this step that calls for a pass.
        self._is_decided = self._saw_finish = False  # For this step, and for this request.

    def observe(self, event: Event) -> None:
        self._attempt_log.observe(event)
        newest = self._attempt_log.attempts[-1] if self._attempt_log.attempts else None
        match event:
            case Reply():
                self._step = event.step
                self._cause = ""
                self._is_decided = False
            case UserMessage():
                self._saw_finish = self._is_decided = False
            case SideCall(role="memory"):
                self._last = self._step
            case Reminder(author="model") | Silence(author="model"):
                self._is_decided = True
                self._saw_finish |= event.trigger == "finish"
            case Reminder() if event.author != NEAR_BUDGET:
                self._cause = "rule"
            case Compacted() if event.cause != "step":
                self._cause = self._cause or "compaction"
            case _ if newest and newest.index == event.index and newest.failed:
                self._cause = self._cause or "failure"

    def started(self, step: int) -> None:
        self._last = step

    def _is_overdue(self, step: int) -> bool:
        return step - (self._last or 0) >= self._every

    def can_overlap(self, step: int) -> bool:
        """Whether a pass is due that need not wait for this step's results."""
        return not self._is_paper and self._is_overdue(step)

    def trigger(self, step: int) -> str:
        """Name what calls for a pass at this step, if anything does."""
        if self._is_decided:
            return ""
        if self._is_paper:
            return "step"
        if self._cause:
            return self._cause
        return "interval" if self._is_overdue(step) else ""

    def objection(self, step: int) -> str:
        """Say why a pass that is called for must not run yet, if it must not."""
        if self._is_paper or self._last is None or self._is_overdue(step):
            return ""
        is_cooling = step - self._last <= self._cooldown and self._cooldown > 0
        return f"Cooling down after the pass at step {self._last}." if is_cooling else ""

    def is_finish_due(self) -> bool:
        """Whether the agent is finishing a request in which it edited code, for the first time."""
        attempts = self._attempt_log.since(self._attempt_log.request)
        return not (self._is_paper or self._saw_finish) and any(map(edited_sources, attempts))

"""Decide when the memory agent is worth a pass, and whether the agent waits for it."""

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
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog
from memex_cli.memory.reminders.unchecked import edited_sources


class Schedule:
    """A cause stands until a pass has been started for it, so no routine pass displaces one."""

    def __init__(self, settings: Settings) -> None:
        self.is_paper = settings.memory_schedule == "paper"
        self._every = settings.memory_every
        self._cooldown = settings.memory_cooldown
        self._attempt_log = AttemptLog()
        self._step = 0
        self._last = 0  # The step of the last pass.
        self._had_cause = False  # It was no routine one.
        self._last_wait: int | None = None  # And of the last that the agent waited for.
        self._cause = ""  # What has happened since then that calls for a pass.
        self._failed_at = 0  # The step of the last failure.
        self._last_failure: Attempt | None = None
        self._is_decided = self._saw_finish = False  # For this step, and for this request.

    def observe(self, event: Event, is_past: bool) -> None:
        """Take in an event. One that `is_past` is from before this run, and its pass is over."""
        self._attempt_log.observe(event)
        newest = self._attempt_log.attempts[-1] if self._attempt_log.attempts else None
        match event:
            case Reply():
                self._step = event.step
                self._is_decided = False
                if is_past:
                    self._cause = ""
            case UserMessage():
                self._saw_finish = self._is_decided = False
            case SideCall(role="memory") if is_past:
                self._last = self._step
                self._cause = ""
            case Reminder(author="model") | Silence(author="model"):
                self._is_decided |= is_past
                self._saw_finish |= event.trigger == "finish"
            case Reminder() if event.author != NEAR_BUDGET:
                self._cause = self._cause or "rule"
            case Compacted() if event.cause != "step" and not self._is_covered():
                self._cause = self._cause or "compaction"
            case _ if newest and newest.index == event.index and self._is_news(newest):
                self._cause = "failure"
                self._failed_at = self._step
                self._last_failure = newest

    def _is_covered(self) -> bool:
        """Whether a pass with a cause has seen all but the last few steps."""
        return self._had_cause and self._step - self._last <= self._cooldown

    def _is_news(self, attempt: Attempt) -> bool:
        """Whether an attempt failed, and not just as the last one did that earned a pass."""
        last = self._last_failure
        if not (attempt.failed and last):
            return attempt.failed
        is_same = last.gist == attempt.gist and last.verdict.line == attempt.verdict.line
        return not (attempt.command and is_same and self._step - self._failed_at <= self._cooldown)

    def trigger(self) -> str:
        """Name what calls for a pass at this step, if anything does."""
        if self._is_decided:
            return ""
        if self.is_paper:
            return "step"
        is_overdue = self._step - self._last >= self._every
        return self._cause or ("interval" if is_overdue else "")

    def is_urgent(self, trigger: str) -> bool:
        """Whether a pass's word would be worth much less a step later."""
        if trigger != "failure":
            return trigger in ("step", "finish")
        is_cooling = self._last_wait is not None and self._step - self._last_wait <= self._cooldown
        return self._failed_at == self._step and not is_cooling

    def started(self, trigger: str) -> None:
        if self.is_urgent(trigger):
            self._last_wait = self._step
        self._last = self._step
        self._had_cause = trigger != "interval"
        self._cause = ""
        self._is_decided = True

    def is_finish_due(self) -> bool:
        """Whether the agent is finishing a request in which it edited code, for the first time."""
        attempts = self._attempt_log.since(self._attempt_log.request)
        return not (self.is_paper or self._saw_finish) and any(map(edited_sources, attempts))

"""Run the rules before each step, and say at most one thing, once."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.events import (
    BankEdit,
    Call,
    Configured,
    Event,
    Index,
    Instructed,
    Pinned,
    Remembered,
    Reminder,
    Retired,
    Silence,
    UserMessage,
)
from memex_cli.memory.longterm.memories import Memories, Memory
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.bans import bans_in
from memex_cli.memory.reminders.forbidden import Forbidden
from memex_cli.memory.reminders.lessons import Note, lesson
from memex_cli.memory.reminders.match import match_error, match_request
from memex_cli.memory.reminders.mistakes import Mistakes
from memex_cli.memory.reminders.regression import regression
from memex_cli.memory.reminders.remarks import Remark, Situation
from memex_cli.memory.reminders.repeats import loop, repeat, reread
from memex_cli.memory.reminders.reverts import Reverts
from memex_cli.memory.reminders.tail import Tail
from memex_cli.memory.reminders.unchecked import unchecked
from memex_cli.protocols import Action
from memex_cli.store import Store
from memex_cli.tools.patch.parse import removed_by

# The most pressing first.
_ON_RESULT: dict[str, Callable[[Attempt, Situation], Remark | None]] = {
    "loop": loop,
    "regression": regression,
    "repeat": repeat,
    "reread": reread,
    "match": match_error,
}
HELD = "The call was held, not run. If you have reason to think that it will work, make it again."
_bans_in = lru_cache(1024)(bans_in)
_Found = tuple[str, str, Remark | None]  # The rule, its trigger, and what it would say.


class RulePass(Policy):
    def __init__(
        self, store: Store, skipped: Collection[str] = (), longterm: Memories | None = None
    ) -> None:
        self._store = store
        self._skipped = skipped
        self._longterm = longterm
        self._facts: list[Memory] = []
        self._tail = Tail(store, Configured, Instructed, UserMessage, Pinned, Reminder, BankEdit)
        self._attempt_log = AttemptLog()
        self._forbidden = Forbidden()
        self._mistakes = Mistakes(store)
        self._reverts = Reverts()
        self._bank = Bank()
        self._said: dict[tuple[str, str], Index] = {}
        self._judged = 0  # The number of the last event that the rules have had their say on.

    def _situation(self, context: Context) -> Situation:
        news = self._tail.news(context)
        if self._longterm and any(isinstance(e, UserMessage | Remembered | Retired) for e in news):
            self._facts = self._longterm.standing()
            self._forbidden.know(self._facts)
        for event in news:
            self._attempt_log.observe(event)
            self._forbidden.observe(event)
            self._mistakes.observe(event)
            self._bank.observe(event)
            attempts = self._attempt_log.attempts
            if attempts and attempts[-1].index == event.index:
                self._reverts.observe(attempts[-1])
            if isinstance(event, Reminder):
                self._said[event.author, event.subject] = event.index
        return Situation(context, self._attempt_log, self._store, self._facts)

    async def before_request(self, context: Context) -> Sequence[Event]:
        now = self._situation(context)
        fresh = {e.event.index: e.event for e in context.unsent if e.number > self._judged}
        self._judged = context.last.number
        messages = [event for event in fresh.values() if isinstance(event, UserMessage)]
        attempts = [attempt for attempt in self._attempt_log.attempts if attempt.index in fresh]
        return self._speak(self._found(messages[:1], attempts, now))

    def _found(
        self, messages: list[UserMessage], attempts: list[Attempt], now: Situation
    ) -> Iterator[_Found]:
        """Yield the most pressing remark on each; lesser ones would say the same in other words."""
        if "match" not in self._skipped:
            yield from (("match", "request", match_request(message, now)) for message in messages)
        rules = {name: rule for name, rule in _ON_RESULT.items() if name not in self._skipped}
        for attempt in attempts:
            for name, rule in rules.items():
                remark = rule(attempt, now)
                if remark:
                    yield name, "result", remark
                    break

    async def before_call(self, context: Context, call: Call, action: Action) -> Sequence[Event]:
        if action.effect not in ("write", "execute"):
            return ()
        now = self._situation(context)
        if "forbidden" not in self._skipped:
            remark = self._forbidden.remark(action, removed_by(call))
            if remark and self._stands(remark):
                return [_reminder("forbidden", "call", remark)]
        if "mistake" in self._skipped:
            return ()
        line = action.subject if action.effect == "execute" else ""
        found = [one for one in self._known_mistakes(call, line, now) if one and self._stands(one)]
        # To have been told of any of them is enough: a call is held once.
        if not found or any(("mistake", remark.subject) in self._said for remark in found):
            return ()
        return [_reminder("mistake", "call", replace(found[0], lines=(*found[0].lines, HELD)))]

    def _known_mistakes(self, call: Call, line: str, now: Situation) -> Iterator[Remark | None]:
        entries = reversed(self._bank.entries.values())
        notes = [Note(entry.index, entry.text, "A note of the memory model") for entry in entries]
        notes += [
            Note(fact.index, fact.event.text, "A memory")
            for fact in reversed(self._facts)
            if not _is_ban(fact)
        ]
        yield from lesson(call, line, notes)
        yield self._mistakes.remark(call, line, now) if line else self._reverts.remark(call)

    async def before_finish(self, context: Context) -> Sequence[Event]:
        if "unchecked" in self._skipped:
            return ()
        return self._speak([("unchecked", "finish", unchecked(self._situation(context)))])

    def _stands(self, remark: Remark) -> bool:
        """Whether the facts that a remark quotes are still there. Another process may erase one."""
        quoted = {index for index in remark.sources if not index.startswith("s")}
        if quoted and self._longterm:
            self._facts = self._longterm.standing()
            self._forbidden.know(self._facts)
        return quoted <= {fact.index for fact in self._facts}

    def _speak(self, found: Iterable[_Found]) -> Sequence[Event]:
        silences: list[Event] = []
        for name, trigger, remark in found:
            if remark is None or not self._stands(remark):
                continue
            earlier = self._said.get((name, remark.subject))
            if not earlier:
                return [_reminder(name, trigger, remark)]
            silences = [Silence(f"Already said in {earlier}.", name, trigger, sources=(earlier,))]
        return silences


def _is_ban(fact: Memory) -> bool:
    """Whether `forbidden` speaks for a fact, and so can tell when the user has lifted it."""
    return fact.event.author in ("user", "team") and bool(_bans_in(fact.event.text))


def _reminder(rule: str, trigger: str, remark: Remark) -> Reminder:
    return Reminder(remark.text, rule, trigger, remark.subject, sources=remark.sources)

"""The `update_plan` tool: a checklist whose finished items cite their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct

from memex_cli import verdicts
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.errors import ToolError, UsageError
from memex_cli.events import (
    Checklist,
    Event,
    Notice,
    Output,
    PlanItem,
    PlanStatus,
    Reminder,
    Stopped,
    WithOutput,
)
from memex_cli.memory.records import resolve_for_actor
from memex_cli.protocols import Action, CallContext, Outcome
from memex_cli.store import Store
from memex_cli.text import one_line, readable
from memex_cli.tools.typed import Arguments

_MOST_ITEMS, _LONGEST_ITEM = 50, 400
# What models that were trained on other agents write.
_STATUSES = {"pending": "open", "todo": "open", "in_progress": "active", "completed": "done"}
_TEXTS = ("step", "content")
_RESUMED = "The run ended on a blocked item. If it goes on, see whether that is still blocked."


class Item(Struct):
    text: str
    status: PlanStatus
    evidence: Annotated[list[str], Meta(description="indices")] = []


class PlanCall(Struct):
    """Replace your checklist. Give a blocked item's reason in its text."""

    items: list[Item]


class UpdatePlan(Arguments[PlanCall]):
    def __init__(self, store: Store) -> None:
        super().__init__("update_plan", PlanCall)
        self._store = store

    def prepare(self, arguments: dict[str, Any]) -> Action:
        given = arguments.get("items", arguments.get("plan", arguments.get("todos")))
        if isinstance(given, list):
            arguments = {"items": list(map(_in_our_words, given))}
        call = self.check(arguments)
        if len(call.items) > _MOST_ITEMS or not all(item.text.strip() for item in call.items):
            raise ToolError(f"A checklist has up to {_MOST_ITEMS} items, and each has a text.")

        async def run(context: CallContext) -> Outcome:
            return self._update(call, context.session)

        active = (item.text for item in call.items if item.status == "active")
        return Action("memory", one_line(next(active, "the checklist"), 200), run)

    def _update(self, call: PlanCall, session: int) -> Outcome:
        earlier = self._store.latest(session, Checklist)
        before = earlier.items if isinstance(earlier, Checklist) else ()
        items = tuple(self._checked(item, before, session) for item in call.items)
        checklist = Checklist(items, sources=tuple({i: 0 for one in items for i in one.evidence}))
        notes = [
            f"Is {one_line(item.text, 80)!r} really done? {item.doubt}. Reopen it, or cite a pass."
            for item in items
            if item.doubt
        ]
        listed = {item.text for item in items}
        dropped = [one.text for one in before if one.status != "done" and one.text not in listed]
        if len(items) < len(before) and dropped:
            notes.append(f"These were not done. Put back any that you lost: {'; '.join(dropped)}")
        if any(item.status == "blocked" for item in items):
            notes.append("Do all that is not blocked. Your answer then ends the run as blocked.")
        output = Output(status=checklist.tally, data="\n".join(notes).encode(), recalled=True)
        return Outcome(output, (checklist,))

    def _checked(self, item: Item, before: Sequence[PlanItem], session: int) -> PlanItem:
        """Resolve an item's evidence, and question it if the last check among that has failed."""
        text = one_line(readable(item.text), _LONGEST_ITEM)
        same = next((one for one in before if (one.text, one.status) == (text, item.status)), None)
        if same and not item.evidence:  # It need not be cited again at each update.
            return same
        try:
            cited = [resolve_for_actor(self._store, index, session) for index in item.evidence]
        except UsageError as error:
            raise ToolError(f"The checklist was not changed. {error}") from error
        checked = PlanItem(text, item.status, tuple({event.index: 0 for event in cited}))
        runs = sorted((e for e in cited if isinstance(e, WithOutput)), key=lambda e: e.time)
        latest = {verdicts.gist(event.output.subject): event for event in runs}
        for event in latest.values() if item.status == "done" else ():
            verdict = verdicts.verdict_of(event.output)
            if verdict.failed and (verdict.is_check or event is runs[-1]):
                doubt = f"{event.index} failed: {one_line(verdict.brief, 100)}"
                return PlanItem(text, item.status, checked.evidence, doubt)
        return checked


def _in_our_words(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    renamed = {"text" if key in _TEXTS else key: value for key, value in item.items()}
    status = str(renamed.get("status", "open")).lower()
    renamed.pop("activeForm", None)
    reason = renamed.pop("reason", "")
    if reason and isinstance(renamed.get("text"), str):
        renamed["text"] += f": {reason}"
    return renamed | {"status": _STATUSES.get(status, status)}


@dataclass
class OpenItems(Policy):
    """At an answer, ends the run if an item is blocked, and else reminds once of what is open."""

    store: Store
    since: int  # A checklist from before this event is left alone: a chat may have moved on.
    _has_reminded: bool = False

    async def before_finish(self, context: Context) -> Sequence[Event]:
        checklist = self.store.latest(context.last.session, Checklist)
        if not isinstance(checklist, Checklist) or checklist.index.number < self.since:
            return ()
        blocked = [item.text for item in checklist.items if item.status == "blocked"]
        if blocked:
            notice = Notice(_RESUMED, sources=(context.entries[-1].event.index,))
            return [notice, Stopped("failed", f"Blocked: {'; '.join(blocked)}")]
        left = [str(item) for item in checklist.items if item.status != "done" or item.doubt]
        if self._has_reminded or not left:
            return ()
        self._has_reminded = True
        lines = ["You are finishing, but these items are not done:", *left]
        lines.append("Do them, or mark each as done or blocked. Then give your whole answer again.")
        return [Reminder("\n".join(lines), "checklist", "finish", sources=(checklist.index,))]

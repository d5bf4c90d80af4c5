"""Ask the model for a summary of its work, in one call that extends its last request.

The provider has that request in its cache, so the call costs little more than its answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from memex_cli.core.context import Context
from memex_cli.core.fold import apply
from memex_cli.errors import ModelError
from memex_cli.events import Event, Index, Notice, Reply, SideCall, Summary
from memex_cli.memory.compaction.cut import shortened_to
from memex_cli.prompts import prompt
from memex_cli.protocols import Delta, Model, OnDelta
from memex_cli.store import Store
from memex_cli.text import tokens

SHARE = 0.05  # Of the budget.
_TOKENS_PER_WORD = 1.4
_BUDGET_PER_LINE = 50  # For each line of code that a handover has room for.
# Kept free for the question, and for something of the newest results.
_RESERVE, _LEAST_RESERVE = 0.03, 350
_NEWEST_SHARES = (0.7, 0.35, 0)  # Of the room that is left, tried in turn.
_SHORTENED = "Your newest results may be cut short, here and afterwards."
_CUT_OFF = "[This summary was cut off at the output limit, so it lacks its end.]"


@dataclass(frozen=True)
class Summariser:
    store: Store
    model: Model
    on_delta: OnDelta
    question: str  # The name of the prompt.

    def is_due(self, context: Context) -> bool:
        """Whether one more step could leave no room to ask in."""
        reserve = max(int(context.capacity * _RESERVE), _LEAST_RESERVE)
        return context.is_full or (_has_news(context) and context.lacks_room_for(reserve))

    async def ask(self, context: Context, wish: str = "") -> list[Event]:
        """Return the call's record and the summary, under the indices that they are about to get.

        If the model gives no summary, the user is warned and the run goes on.
        """
        if not (_has_news(context) or wish):
            return []
        words = int(context.capacity * SHARE / _TOKENS_PER_WORD)
        question = prompt(self.question, words=words, lines=context.capacity // _BUDGET_PER_LINE)
        if wish:
            question += f"\nAbove all, the user wants this kept, in full detail: {wish}"
        fitting = next((one for one in self._asking(context, question) if not one.is_full), None)
        if not fitting:
            return []
        self.on_delta(Delta("status", "summarising"))
        try:
            reply = await self.model.reply(fitting.request(), self._pass_warning)
        except ModelError as error:
            self._warn(f"The model gave no summary, so memex compacts without one. {error}")
            return []
        made = context.next_index
        text = _summary_in(reply)
        if not text:
            self._warn("The model gave no summary, so memex compacts without one.")
            return [SideCall("summary", reply.text, reply.usage, question, index=made)]
        if reply.ending == "cut":
            self._warn("The model's summary was cut off at its output limit.")
            text = f"{text}\n{_CUT_OFF}"
        call = SideCall("summary", "The summary follows.", reply.usage, question, index=made)
        return [call, Summary(text, index=Index.of(made.session, made.number + 1), sources=(made,))]

    def _asking(self, context: Context, question: str) -> Iterator[Context]:
        """Yield the question after the newest step: whole, then ever shorter, and then left out."""
        yield apply(context, Notice(question))
        newest = list(context.newest_step)
        if not newest:
            return
        sent = replace(context, entries=context.entries[: -len(newest)])
        free = context.capacity - sent.size - tokens.count(question + _SHORTENED)
        for share in _NEWEST_SHARES:
            shorter = shortened_to(newest, max(int(free * share), 1), context, self.store)
            shortened = replace(sent, entries=(*sent.entries, *shorter))
            yield apply(shortened, Notice(f"{question} {_SHORTENED}"))
        if sent.newest_step:
            yield apply(sent, Notice(question))

    def _pass_warning(self, delta: Delta) -> None:
        """Keep the summary's text off the screen, where it would pass for an answer."""
        if delta.kind in ("warning", "retry"):
            self.on_delta(delta)

    def _warn(self, text: str) -> None:
        self.on_delta(Delta("warning", text))


def _has_news(context: Context) -> bool:
    """Whether the model has taken a step since the last compaction."""
    return context.step > (context.compaction.step if context.compaction else 0)


def _summary_in(reply: Reply) -> str:
    """Return a reply's summary. Words that only lead up to some other call are none."""
    for call in reply.calls:
        summary = call.arguments.get("summary")
        if call.name == "compress_experience" and isinstance(summary, str):
            return summary.strip()
    is_summary = not reply.calls and reply.ending in ("complete", "cut")
    return reply.text.strip() if is_summary else ""


def fitted(summary: Summary, room: int, can_read: bool) -> str:
    """Return a summary whole if it fits, and else say where it is cut."""
    if tokens.fits(summary.text, max(room, 0)):
        return summary.text
    start = tokens.head(summary.text, room - 30)
    rest = (
        f'For the rest: read_experience(index="{summary.index}")'
        if can_read
        else "The rest is lost."
    )
    return f"{start}…\n[Cut here, for lack of room. {rest}]"

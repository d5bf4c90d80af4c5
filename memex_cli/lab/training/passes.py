"""Find the memory agent's passes in a log, and play them again as a trained model gets them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from memex_cli.errors import ModelError, ToolError
from memex_cli.events import Call, Event, Reminder, Reply, SideCall, Silence
from memex_cli.lab.training.recipe import as_trained
from memex_cli.memory.reminders.adviser import Adviser, Pass, advice_in, edit_calls, view_in
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.memory_agent import NO_CAUSE
from memex_cli.models.calls import normalise_reply
from memex_cli.protocols import Model, OnDelta, Request

_CALL = re.compile(r"^(?:memory_\w+|context_for_action|no_intervention) \{.*", re.MULTILINE)


@dataclass(frozen=True)
class Logged:
    """A pass that spoke, or chose not to. As a model, it answers as it did then."""

    edits: SideCall
    verdict: SideCall  # The same call, if the pass was one.
    trigger: str

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        said = _as_said(self.edits, request)
        calls = edit_calls(said)
        # A pass of two calls may have answered with tags.
        advice = advice_in(_as_said(self.verdict, request))
        if advice:
            index = next(iter(re.findall(r"s\d+\.\d+", advice)), self.edits.sources[-1])
            arguments = {"index": str(index), "reminder": advice.removesuffix(f" ({index})")}
            calls += (Call("", "context_for_action", arguments),)
        return normalise_reply(Reply(said.text, calls), request)

    async def play(self, through: Model, prompt: str = "") -> bool:
        """Put its request to a model that wraps this one. Return whether that went well."""
        adviser = Adviser(as_trained(through, 0, prompt))
        done = Pass(self.trigger, self.edits.sources)
        try:
            await adviser.consult(done, view_in(self.edits.prompt), Bank(), "selective")
        except (ModelError, ToolError):
            return False
        return True


def _as_said(call: SideCall, request: Request) -> Reply:
    """Make a reply of its record, which has its words and then a line for each call."""
    lines = _CALL.findall(call.text)
    if not lines:  # A model that writes its calls between tags is recorded as it wrote.
        return normalise_reply(Reply(call.text), request, is_tagged=True)
    calls = normalise_reply(Reply("\n".join(lines)), request).calls
    return Reply(_CALL.sub("", call.text).strip(), calls)


def passes_in(log: Iterable[Event], session: int) -> Iterator[Logged]:
    """Yield a session's own passes.

    Those that failed, had to speak, or had their reminder dropped are left out.
    """
    calls: list[SideCall] = []
    for event in (event for event in log if event.index.session == session):
        if isinstance(event, SideCall) and event.role == "memory":
            calls.append(event)
        elif isinstance(event, Reminder | Silence) and event.author == "model":
            is_sound = isinstance(event, Reminder) or event.reason == NO_CAUSE
            was_free = calls and re.search(
                "no_intervention|only if the agent", calls[-1].prompt[-600:]
            )
            if is_sound and was_free and not any(e.erased for e in (event, *calls)):
                yield Logged(calls[0], calls[-1], event.trigger)
            calls = []

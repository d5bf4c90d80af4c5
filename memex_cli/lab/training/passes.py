"""Find the memory agent's passes in a log, and play them again as a local model gets them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from memex_cli.errors import ModelError, ToolError
from memex_cli.events import Call, Event, Reminder, Reply, SideCall, Silence
from memex_cli.memory.reminders.adviser import Adviser, Pass, advice_in, edit_calls
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.memory_agent import NO_CAUSE
from memex_cli.memory.side_model import SideModel
from memex_cli.models.calls import normalise_reply
from memex_cli.prompts import prompt
from memex_cli.protocols import Model, OnDelta, Request


@dataclass(frozen=True)
class Logged:
    """A pass that spoke, or chose not to. As a model, it answers as it did then."""

    edits: SideCall
    verdict: SideCall  # The same call, if the pass was one.
    trigger: str

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        if len(request.messages) == 1:
            said = normalise_reply(Reply(self.edits.text), request)
            return replace(said, calls=edit_calls(said))
        # A hosted model answers with tags, but a local one is held to a call.
        advice = advice_in(normalise_reply(Reply(self.verdict.text), request)) or ""
        index = next(iter(re.findall(r"s\d+\.\d+", advice)), self.edits.sources[-1])
        arguments = {"index": str(index), "reminder": advice.removesuffix(f" ({index})")}
        if advice:
            call = Call("", "context_for_action", arguments)
        else:
            call = Call("", "no_intervention", {})
        return normalise_reply(Reply("", (call,)), request)

    async def play(self, through: Model) -> bool:
        """Put its requests to a model that wraps this one. Return whether that went well."""
        side = SideModel(through, 0, 0, is_guided=True)
        done = Pass(self.trigger, self.edits.sources)
        try:
            view = self.edits.prompt.removesuffix(prompt("memory_selective_at_once")).rstrip()
            await Adviser(side).consult(done, view, Bank(), "selective")
        except (ModelError, ToolError):
            return False
        return True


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

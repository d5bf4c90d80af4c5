"""What a sub-agent is given of its parent's session, beyond its task."""

from dataclasses import dataclass

from memex_cli.checkpoints import changes, patches
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.core.loop import Agent, AgentCommand
from memex_cli.core.recorder import Recorder
from memex_cli.errors import MemexError
from memex_cli.events import Instructed, Output, Pinned, UserMessage
from memex_cli.memory.compaction import pins
from memex_cli.memory.reminders.standing import rules_in
from memex_cli.session.attachments import Attach
from memex_cli.text import encode, tokens
from memex_cli.workspace.conventions.agents import REVIEW

_RULES, _REQUEST = 0.1, 0.15  # Shares of the budget.


@dataclass(frozen=True)
class GiveRules:
    """Gives a child the user's standing rules and pins, in the user's own words."""

    parent: Recorder

    async def __call__(self, child: Agent) -> None:
        store, session = self.parent.store, self.parent.session
        lines = {f"- {rule}": at for rule, at in rules_in(store.of_type(session, UserMessage))}
        pinned = pins.Pins(store.of_type(session, Pinned)).standing.values()
        lines = {pin.text: pin.index for pin in pinned if pin.origin != pins.PLAN} | lines
        kept = tokens.take(reversed(lines), int(child.context.capacity * _RULES))[::-1]
        if kept:
            sources = tuple(dict.fromkeys(lines[line] for line in kept))
            child.recorder.record(
                Instructed("rules", "the user's", "\n".join(kept), sources=sources)
            )


def for_review(parent: Recorder, shadow: Shadow) -> list[AgentCommand]:
    """Attach the user's words and the session's diff, and nothing that the agent has said."""
    store, session = parent.store, parent.session
    messages = store.of_type(session, UserMessage)
    said = [f"{one.index}: {one.text}" for one in messages if not one.erased]
    standing = pins.Pins(store.of_type(session, Pinned)).standing.values()
    said += [f"The plan that they accepted:\n{p.text}" for p in standing if p.origin == pins.PLAN]
    try:
        shown = changes.shown(changes.recorded(store, session))
        diff = "".join(patch for _, patch in patches.patches(shadow, shown, parent.redactor))
    except MemexError as error:
        diff = f"It cannot be read, so review `git diff HEAD`. {error}"
    sources = tuple(message.index for message in messages)
    request = "\n\n".join(said)

    def attach(name: str, text: str) -> Attach:
        return Attach(Output(status=name, subject=name, data=encode(text), view="page"), sources)

    async def give_request(child: Agent) -> None:
        """Unlike an attachment, an instruction outlasts compactions. But it must be short."""
        if tokens.count(request) > child.context.capacity * _REQUEST:
            await attach("the user's messages", request)(child)
        else:
            text = f"Check the diff against these messages of the user's.\n\n{request}"
            child.recorder.record(Instructed("command", REVIEW, text, sources=sources))

    diff = diff or "The session has changed nothing. Review `git diff HEAD`."
    return [give_request, attach("the session's diff", diff)]

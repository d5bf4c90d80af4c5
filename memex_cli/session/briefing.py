"""What a sub-agent is given of its parent's session, beyond its task."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from memex_cli.checkpoints import changes, patches
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.core.loop import Agent, AgentCommand
from memex_cli.core.recorder import Recorder
from memex_cli.errors import MemexError
from memex_cli.events import Index, Instructed, Output, Pinned, UserMessage
from memex_cli.memory.compaction import pins
from memex_cli.memory.reminders.bans import bans_in, permitted_in
from memex_cli.memory.search.words import sentences
from memex_cli.session.attachments import Attach
from memex_cli.text import encode, tokens

_STANDING = re.compile(
    r"(?i)^(please |you )?(always|never|must|do not|don't|only|stick to|avoid|no|prefer)\b"
    r"|^(please )?(use .*\b(not|never|instead of|rather than)|(leave|keep) .*"
    r"\b(alone|as (it is|is|they are)|untouched|unchanged|intact|passing|green))\b"
    r"|^(all|every|any|each|nothing|none) .*\b(must|should|may|has to|have to|needs? to)\b"
    r"|^(\w+ )?(rules|constraints|conventions|guidelines):|\b(must not|mustn't|from now on)\b"
    r"|不要|禁止|必须|务必|始终|必ず|ないで|никогда|всегда"
)
_LIST = re.compile(r":\**[ \t]*\n+((?:[ \t]*(?:[-*+]|\d+[.)]) .*\n?)+)")
_SHARE = 0.1  # Of the budget.


@dataclass(frozen=True)
class GiveRules:
    """Gives a child the user's standing rules and pins, in the user's own words."""

    parent: Recorder

    async def __call__(self, child: Agent) -> None:
        store, session = self.parent.store, self.parent.session
        lines = dict(_rules_in(store.of_type(session, UserMessage)))
        pinned = pins.Pins(store.of_type(session, Pinned)).standing.values()
        lines = {pin.text: pin.index for pin in pinned if pin.origin != pins.PLAN} | lines
        kept = tokens.take(reversed(lines), int(child.context.capacity * _SHARE))[::-1]
        if kept:
            sources = tuple(dict.fromkeys(lines[line] for line in kept))
            child.recorder.record(
                Instructed("rules", "the user's", "\n".join(kept), sources=sources)
            )


def _rules_in(messages: Iterable[UserMessage]) -> Iterator[tuple[str, Index]]:
    """Yield each sentence that reads as a standing rule, or that lifts an earlier ban."""
    banned: set[str] = set()
    for message in messages:
        for sentence in _with_lists(message.preview or message.text):
            bans = {ban.target for ban in bans_in(sentence)}
            lifts_one = any(target in banned for _, target in permitted_in(sentence))
            banned |= bans
            if bans or lifts_one or _STANDING.search(sentence):
                yield f"- {sentence}", message.index


def _with_lists(text: str) -> Iterator[str]:
    """Yield a message's sentences. A rule that leads into a list takes the list along."""
    parts = _LIST.split(text)
    for prose, items in zip(parts[:-1:2], parts[1::2], strict=True):
        *before, lead = list(sentences(f"{prose}:")) or [""]
        yield from before
        if _STANDING.search(lead):
            yield f"{lead} {'; '.join(sentences(items))}"
        else:
            yield from (lead, *sentences(items))
    yield from sentences(parts[-1])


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
    texts = {
        "the user's messages": "\n\n".join(said),
        "the session's diff": diff or "The session has changed nothing. Review `git diff HEAD`.",
    }
    sources = tuple(message.index for message in messages)
    return [
        Attach(Output(status=name, subject=name, data=encode(text), view="page"), sources)
        for name, text in texts.items()
    ]

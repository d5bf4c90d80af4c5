"""Pick out the user's standing rules, for a reader that will not see their messages whole."""

import re
from collections.abc import Iterable, Iterator

from memex_cli.events import Index, UserMessage
from memex_cli.memory.reminders.bans import bans_in, permitted_in
from memex_cli.memory.search.words import sentences

_STANDING = re.compile(
    r"(?i)^(please |you )?(always|never|must|do not|don't|only|stick to|avoid|no|prefer)\b"
    r"|^(please )?(use .*\b(not|never|instead of|rather than)|(leave|keep) .*"
    r"\b(alone|as (it is|is|they are)|untouched|unchanged|intact|passing|green))\b"
    r"|^(all|every|any|each|nothing|none) .*\b(must|should|may|has to|have to|needs? to)\b"
    r"|^(\w+ )?(rules|constraints|conventions|guidelines):|\b(must not|mustn't|from now on)\b"
    r"|不要|禁止|必须|务必|始终|必ず|ないで|никогда|всегда"
)
_LIST = re.compile(r":\**[ \t]*\n+((?:[ \t]*(?:[-*+]|\d+[.)]) .*\n?)+)")


def rules_in(messages: Iterable[UserMessage]) -> Iterator[tuple[str, Index]]:
    """Yield each sentence that reads as a standing rule, or that lifts an earlier ban."""
    banned: set[str] = set()
    for message in messages:
        for sentence in _with_lists(message.preview or message.text):
            bans = {ban.target for ban in bans_in(sentence)}
            lifts_one = any(target in banned for _, target in permitted_in(sentence))
            banned |= bans
            if bans or lifts_one or _STANDING.search(sentence):
                yield sentence, message.index


def is_other_rule(sentence: str) -> bool:
    """Whether a sentence is a rule, but no ban, which `Forbidden` would know to be lifted."""
    return bool(_STANDING.search(sentence)) and not list(bans_in(sentence))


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

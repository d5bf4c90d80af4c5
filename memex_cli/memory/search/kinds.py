"""The kinds of record that a search can be held to."""

from collections.abc import Iterable
from typing import Literal, get_args

from memex_cli.events import Event, Reply, Summary, UserMessage, WithOutput

Kind = Literal["user", "reply", "output", "summary", "fact"]

_TYPES: dict[Kind, tuple[type[Event], ...]] = {
    "user": (UserMessage,),
    "reply": (Reply,),
    "output": get_args(WithOutput),
    "summary": (Summary,),
    "fact": (),  # Facts are searched apart from the log.
}


def types_of(kinds: Iterable[Kind]) -> list[type[Event]]:
    return [one for kind in kinds for one in _TYPES[kind]]

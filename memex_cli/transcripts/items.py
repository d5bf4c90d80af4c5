"""What a reader finds in a recording, in terms that no format owns."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any

import msgspec

Json = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """Where the agent works from here on, or with what. An empty field stays as it was."""

    folder: str = ""
    model: str = ""
    time: float = 0
    id: str = ""  # The recording's own.
    parent: str = ""  # The id of the recording whose sub-agent this is.
    agent: str = ""  # The kind of that sub-agent.


@dataclass(frozen=True)
class Said:
    """Words to the model: the user's, or with `by_harness` the program's."""

    text: str
    by_harness: bool = False


@dataclass(frozen=True)
class Called:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class Wrote:
    """A piece of a reply. Pieces join if they share a `key`, or lack one and any result between."""

    text: str = ""
    calls: tuple[Called, ...] = ()
    reasoning: str = ""
    key: str = ""
    is_garbled: bool = False  # It was meant as a call, but the harness could not read one.
    may_go_on: bool = False  # More of the reply may follow it, such as calls.


@dataclass(frozen=True)
class Returned:
    call_id: str
    text: str
    failed: bool = False
    exit_code: int | None = None
    running: bool = False
    command: str = ""  # For a look at a job: what that is running.
    is_unsure: bool = False  # The lack of an exit code does not mean success.
    whole: str = ""  # The name of the file that holds all of it, if `text` is only a preview.
    answer: str = ""  # The user's own words in it.


@dataclass(frozen=True)
class Nested:
    """A call that a script of the current step made."""

    called: Called
    returned: Returned


@dataclass(frozen=True)
class Node:
    """A record's place in a tree of records. One with no `parent` follows the one before it."""

    id: str
    parent: str | None = None  # Empty for a root.
    opens_turn: bool = False
    is_reply: bool = False  # It comes after the items of a reply, and is a part of that.


@dataclass(frozen=True)
class Rewound:
    """The user took back so many of their last messages, with all that followed."""

    messages: int


@dataclass(frozen=True)
class Summarised:
    """The agent compacted its context."""

    text: str
    first_kept: str = ""  # The id of a node.


@dataclass(frozen=True)
class Ran:
    """A command of the user's own."""

    command: str
    text: str
    exit_code: int | None


@dataclass(frozen=True)
class Used:
    """The tokens and dollars that the agent reported. A later one replaces any with its `key`."""

    key: str
    input: float = 0  # With the cache.
    cached: float = 0
    output: float = 0
    cost: float = 0


@dataclass(frozen=True)
class Finished:
    """The agent handed its work in by a call, so there is no last answer to tell that by."""


@dataclass(frozen=True)
class LeftOut:
    """Something of a known kind that is not imported."""

    kind: str


@dataclass(frozen=True)
class Unknown:
    kind: str


Item = (
    Place
    | Said
    | Wrote
    | Returned
    | Nested
    | Ran
    | Node
    | Rewound
    | Summarised
    | Used
    | Finished
    | LeftOut
    | Unknown
)


class BaseReader:
    """Turns a format's records into items, in order."""

    at = 0  # The offset of the record that it is given.

    def read(self, record: Json) -> Iterator[Item]:
        raise NotImplementedError

    def pinned(self) -> Iterable[int]:
        """List the records that a new reader must see, to go on from here as this one would."""
        return ()

    def finish(self) -> Iterator[Item]:
        """Yield what is left at the end of the recording."""
        yield from ()


def is_sound(item: Item) -> bool:
    """Whether a record gave it the right types, and not, say, a number for a text."""
    try:
        msgspec.convert(_fields(item), type(item))
    except msgspec.ValidationError:
        return False
    return True


def _fields(value: object) -> object:
    """Turn items into dictionaries. Unlike `asdict`, it copies no call's arguments."""
    if isinstance(value, tuple):
        return [_fields(one) for one in value]
    if is_dataclass(value):
        return {name: _fields(one) for name, one in vars(value).items()}
    return value


def place(
    folder: object = "",
    model: object = "",
    id: object = "",
    parent: object = "",
    agent: object = "",
) -> Place:
    """Make a `Place`, leaving out a value of the wrong type: these only describe a recording."""
    given = folder, model, id, parent, agent
    folder, model, id, parent, agent = (one if isinstance(one, str) else "" for one in given)
    return Place(folder, "" if model.startswith("<") else model, 0, id, parent, agent)


def found_at(record: object, path: str) -> Any:
    """Return the value at a dotted path, or None."""
    for name in path.split("."):
        record = record.get(name) if isinstance(record, dict) else None
    return record


def amounts(record: object, *paths: str) -> list[float]:
    """Return the number at each dotted path. One that is missing or absurd counts as 0."""
    values = (found_at(record, path) for path in paths)
    return [v if isinstance(v, int | float) and 0 < v < 1e12 else 0 for v in values]


def exit_code_of(value: object) -> int | None:
    """Read an exit code, however it is spelled. A bad one must not cost its result."""
    written = re.fullmatch(r"(-?\d{1,10})(\.0)?", str(value))
    return int(written[1]) if written else None


def wordless(content: Any, *read: str) -> list[LeftOut]:
    """Name the blocks that `content_text` passes over, such as images, but for the types `read`."""
    blocks = content if isinstance(content, list) else []
    kinds = (
        block.get("type") for block in blocks if isinstance(block, dict) and "text" not in block
    )
    return [LeftOut(str(kind)) for kind in kinds if kind not in read]


def answered(pairs: Iterable[tuple[object, object]]) -> str:
    """Write the user's answers, each under the question that it answers."""
    return "\n\n".join(
        f"> {' '.join(str(question).split())}\n{content_text(answer)}"
        for question, answer in pairs
        if answer
    )


def content_text(content: Any) -> str:
    """Return the words of a string, or of a list of blocks."""
    if isinstance(content, dict):
        inner = content.get("content", content.get("text"))
        return json.dumps(content) if inner is None else content_text(inner)
    if not isinstance(content, list):
        return "" if content is None else str(content)
    blocks = [{"text": block} if isinstance(block, str) else block for block in content]
    return "\n".join(block["text"] for block in blocks if "text" in block)


def listed(value: object) -> list[Json]:
    if not isinstance(value, list):
        raise TypeError("It is not a list.")
    return value

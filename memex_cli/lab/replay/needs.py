"""What each step of a recording drew on, found with none of the memory's own extractors.

A *far need* is an identifier that a call uses, which first came in an output and was last seen
more than `FAR` steps before. An edit needs the old lines that it quotes. Any step may need what
the agent answered in earlier turns.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from memex_cli.events import (
    Call,
    Event,
    Notice,
    Reply,
    ToolResult,
    UserMessage,
    WithOutput,
    text_of,
    to_json,
)
from memex_cli.text import decode, tokens
from memex_cli.transcripts.calls import patch_of

FAR = 10  # Steps.
OPENING = 300  # Characters of an answer.
_ENOUGH = 0.8  # The share of an edit's old lines that must be found.
_WORD = re.compile(r"\b[A-Za-z_]\w{5,}", re.ASCII)
_COMPOUND = re.compile(r"_|[a-z][A-Z]")
_UPDATE = re.compile(r"^\*\*\* Update File: (.+)\n((?:(?!\*\*\* \w+ File: ).*\n?)*)", re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    path: str
    old: tuple[str, ...]  # Its lines that hold a letter or a digit, stripped.

    @cached_property
    def _as_json(self) -> list[str]:
        return [to_json(line)[1:-1] for line in self.old]

    def is_within(self, text: str) -> bool:
        """Whether enough of its old lines are in a text."""
        return sum(line in text for line in self.old) >= _ENOUGH * len(self.old)

    def is_in_record(self, text: str) -> bool:
        """The same for a record, which holds a call's arguments as JSON."""
        forms = zip(self.old, self._as_json, strict=True)
        found = sum(line in text or quoted in text for line, quoted in forms)
        return found >= _ENOUGH * len(self.old)


@dataclass
class Needs:
    names: set[str] = field(default_factory=set)
    edits: list[Edit] = field(default_factory=list)
    answers: tuple[str, ...] = ()  # The opening of each earlier turn's final answer.
    position: int = 0  # Of its reply among the drafts.


def needs_of(drafts: Sequence[Event], root: str) -> list[Needs]:
    """List the far needs and the successful edits of each step."""
    steps: list[Needs] = []
    from_output: dict[str, bool] = {}
    last_seen: dict[str, int] = {}
    calls: dict[str, Call] = {}
    answers: tuple[str, ...] = ()
    answer = ""
    for position, draft in enumerate(drafts):
        if isinstance(draft, UserMessage) and answer:
            answers, answer = (*answers, answer), ""
        if isinstance(draft, Reply):
            answer = "" if draft.calls else draft.text.strip()[:OPENING]
            calls = {call.id: call for call in draft.calls}
            used = _identifiers("\n".join(texts_of([call.arguments for call in draft.calls])))
            now = len(steps) + 1
            far = {n for n in used if from_output.get(n) and now - last_seen[n] > FAR}
            steps.append(Needs(far, [], answers, position))
            seen = used | _identifiers(draft.text)
        elif isinstance(draft, WithOutput):
            seen = _identifiers(decode(draft.output.data, draft.output.encoding))
        else:
            seen = _identifiers(draft.text if isinstance(draft, UserMessage | Notice) else "")
        for name in seen:
            from_output.setdefault(name, isinstance(draft, WithOutput))
            last_seen[name] = len(steps)
        if isinstance(draft, ToolResult) and not draft.output.failed and draft.call_id in calls:
            steps[-1].edits += _edits(calls[draft.call_id], root)
    return steps


def smallest_record(edit: Edit, earlier: Iterable[Event]) -> int:
    """Return the tokens of the smallest record that holds an edit's old lines, or else of those."""
    texts = (
        decode(draft.output.data, draft.output.encoding)
        if isinstance(draft, WithOutput)
        else text_of(draft)
        for draft in earlier
    )
    return tokens.count(min(filter(edit.is_in_record, texts), key=len, default="\n".join(edit.old)))


def texts_of(value: object) -> Iterator[str]:
    """Yield the strings in a call's arguments."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_of(item)


def _identifiers(text: str) -> set[str]:
    return set(filter(_COMPOUND.search, set(_WORD.findall(text))))


def _edits(call: Call, root: str) -> Iterator[Edit]:
    old: dict[str, list[str]] = {}
    if call.name == "edit_file":
        for edit in [call.arguments, *_dicts(call.arguments.get("edits"))]:
            lines = old.setdefault(str(call.arguments.get("path")), [])
            lines += "".join(texts_of(edit.get("old"))).split("\n")
    elif call.name == "apply_patch":
        for path, hunks in _UPDATE.findall(patch_of(call)):
            lines = old.setdefault(path.strip(), [])
            lines += [line[1:] for line in hunks.split("\n") if line.startswith((" ", "-"))]
    for path, lines in old.items():
        quoted = tuple(line.strip() for line in lines if any(map(str.isalnum, line)))
        if quoted:
            yield Edit(posixpath.normpath(posixpath.join(root, path)), quoted)


def _dicts(value: object) -> list[dict[str, object]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

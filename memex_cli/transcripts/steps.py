"""Assemble a reader's items into events, so that each reply is followed by its results."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from memex_cli.events import (
    Call,
    Compacted,
    Cursor,
    Ending,
    Event,
    FilesChanged,
    Forked,
    Notice,
    Reply,
    Summary,
    ToolResult,
    Usage,
    UserCommand,
    UserMessage,
)
from memex_cli.text import valid
from memex_cli.transcripts import calls
from memex_cli.transcripts.branches import Branches
from memex_cli.transcripts.items import (
    Finished,
    Item,
    Nested,
    Node,
    Place,
    Ran,
    Returned,
    Rewound,
    Said,
    Summarised,
    Used,
    Wrote,
)


@dataclass
class _Step:
    key: str = ""
    time: float = 0
    pieces: list[Wrote] = field(default_factory=list)
    calls: list[tuple[str, Call]] = field(default_factory=list)  # With the recording's own id.
    results: list[Returned] = field(default_factory=list)
    early: list[Returned] = field(default_factory=list)  # Written before the reply that asked.
    later: list[Event] = field(default_factory=list)  # What was said while calls were running.
    origin: Cursor | None = None  # Its first record, if a reading can start there.

    @property
    def is_unfinished(self) -> bool:
        """Whether more of it is to be expected, if the agent is still at work."""
        if any(isinstance(event, Compacted | Forked) for event in self.later):
            return False
        if self.calls:
            answered = {result.call_id for result in (*self.early, *self.results)}
            if any(own_id not in answered for own_id, _ in self.calls):
                return True
        if self.later or not self.pieces:
            return False
        return self.pieces[-1].may_go_on or not (self.calls or any(p.text for p in self.pieces))


class Steps:
    """Turns items into drafts of events. It holds one step at a time, so any recording fits.

    Two drafts cannot know their place in a session, and count back from their own: the `cut` of a
    `Compacted` is how many replies it keeps, and the `step` of a `Forked` is how many of the user's
    messages it takes back.
    """

    def __init__(self, start: Cursor | None = None, folder: str = "") -> None:
        self.folder = folder
        self.model = ""
        self.time = 0.0
        self.is_finished = False
        self.is_holding = False  # The last step was left for a later reading.
        self.wholes: dict[str, str] = {}  # The files that hold whole outputs, by call id.
        self.cursor = start  # Of the last reply that a reading can start at.
        self._branches = Branches(is_partial=start is not None)
        self._record = start = start or Cursor()
        self.last_step = start.events  # The position of the last reply among the events.
        self._made = start.events  # How many events there have been.
        self._count, self._calls, self._nested = start.replies, start.calls, start.nested
        self._settled, self._total = start.used, start.total
        self._used = Used("")  # The latest request's, which a later report may replace.
        self._step = _Step()

    @property
    def usage(self) -> Usage:
        """What the agent reported in all. Its requests were not memex's, so no reply has it."""
        return _plus(_plus(self._settled, _usage(self._used)), self._total)

    def begin(self, offset: int, line: int, pinned: tuple[int, ...]) -> None:
        """Note where the record lies whose items come next."""
        used = _plus(self._settled, _usage(self._used))
        self._record = Cursor(offset, line, pinned, used=used, total=self._total)

    def add(self, item: Item) -> Iterator[Event]:  # noqa: C901 (one case for each type)
        match item:
            case Place():
                # The first folder stays the root, or a `cd` would give one file two names.
                self.folder = self.folder or item.folder
                self.model = item.model or self.model
                self.time = item.time or self.time
            case Used(key=""):
                self._total = _usage(item)
            case Used():
                if item.key != self._used.key:
                    self._settled = _plus(self._settled, _usage(self._used))
                self._used = item
            case Finished():
                self.is_finished = True
            case Wrote():
                yield from self._write(item)
            case Returned(call_id=""):
                self._step.later.append(self._orphan(item))
            case Returned():
                self._step.results.append(item)
                if item.answer:
                    self._hear(item)
            case Nested():
                self._nested += 1
                call = calls.translate(item.called, f"x{self._nested:08}", self.folder)
                self._step.calls.append((item.called.id, call))
                self._step.results.append(item.returned)
            case Said() if item.text.strip():
                self._say(item)
            case Ran():
                returned = Returned("", item.text, exit_code=item.exit_code)
                call = Call("", "shell", {"command": item.command})
                self._later(UserCommand(calls.output_of(call, returned, self.folder)))
            case Node():
                self._rewind(self._branches.add(item, self._replies))
            case Rewound():
                self._rewind(item.messages)
            case Summarised():
                if item.text.strip():
                    self._later(Summary(valid(item.text)))
                kept = self._branches.replies_from(item.first_kept, self._replies)
                self._later(Compacted("client", (), kept))

    @property
    def _replies(self) -> int:
        return self._count + any(p.text or p.calls or p.reasoning for p in self._step.pieces)

    def _later(self, event: Event) -> None:
        self._step.later.append(replace(event, time=self.time))

    def _say(self, said: Said) -> None:
        if said.by_harness:
            self._later(Notice(valid(said.text)))
        else:
            self._branches.count_message()
            self._later(UserMessage(valid(said.text)))

    def _hear(self, returned: Returned) -> None:
        """Keep the user's words in a result, unless a server could have made them up."""
        names = [call.name for own_id, call in self._step.calls if own_id == returned.call_id]
        if names and not names[-1].startswith("mcp__"):
            self._say(Said(returned.answer))

    def _rewind(self, messages: int) -> None:
        if messages > 0:
            self._later(Forked(messages))

    def _write(self, piece: Wrote) -> Iterator[Event]:
        step = self._step
        if piece.key:
            goes_on = piece.key == step.key
        else:
            goes_on = not (step.results or step.later or step.key)
        if not goes_on:
            yield from self._close()
            if not self._step.early:
                counts = {"replies": self._count, "calls": self._calls, "nested": self._nested}
                self._step.origin = replace(self._record, events=self._made, **counts)
        self._step.key = piece.key
        self._step.time = self._step.time or self.time
        self._step.pieces.append(piece)
        for called in piece.calls:
            self._calls += 1  # Recordings repeat ids, which providers refuse.
            call = calls.translate(called, f"{self._calls:09}", self.folder)
            self._step.calls.append((called.id, call))

    def flush(self, is_live: bool = False) -> Iterator[Event]:
        """Yield the last step, unless it is unfinished and the recording `is_live`."""
        self.is_holding = is_live and self._step.is_unfinished
        if not self.is_holding:
            yield from self._close()
            if not is_live:
                yield from self._close()  # The first may leave results that wait for a call.

    def _close(self) -> Iterator[Event]:
        step = self._step
        for event in self._events(step):
            if isinstance(event, Reply):
                self.last_step = self._made
                self.cursor = step.origin or self.cursor
            self._made += 1
            yield replace(event, time=event.time or step.time or self.time)
        self._step = _Step(early=step.results)

    def _events(self, step: _Step) -> Iterator[Event]:
        text = "\n\n".join(piece.text for piece in step.pieces if piece.text.strip())
        reasoning = "\n\n".join(dict.fromkeys(p.reasoning for p in step.pieces if p.reasoning))
        if text or step.calls or reasoning:
            self._count += 1
            made = tuple(call for _, call in step.calls)
            is_garbled = step.pieces and step.pieces[-1].is_garbled
            ending: Ending = "garbled" if is_garbled else "complete"
            yield Reply(valid(text), made, ending, valid(reasoning), step=self._count)
        for own_id, call in step.calls:
            returned = _take(step.early, own_id) or _take(step.results, own_id)
            if returned:
                yield from self._answer(call, returned)
        yield from map(self._orphan, step.early)
        yield from step.later

    def _orphan(self, returned: Returned) -> ToolResult:
        call = Call("", "unknown", {})
        return ToolResult("", call.name, calls.output_of(call, returned, self.folder))

    def _answer(self, call: Call, returned: Returned) -> Iterator[Event]:
        output = calls.output_of(call, returned, self.folder)
        if returned.whole:
            self.wholes[call.id] = returned.whole
        yield ToolResult(call.id, call.name, output)
        if output.file:
            files = tuple(calls.patched(call, self.folder))
            if len(files) > 1:
                yield FilesChanged(files, "", "", self._count, unsaved=files)


def _usage(used: Used) -> Usage:
    return Usage(round(used.input), round(used.output), round(used.cached), cost=used.cost or None)


def _plus(one: Usage, other: Usage) -> Usage:
    tokens = one.input + other.input, one.output + other.output, one.cache_read + other.cache_read
    return Usage(*tokens, cost=(one.cost or 0) + (other.cost or 0) or None)


def _take(results: list[Returned], call_id: str) -> Returned | None:
    """Remove and return the first result of a call, if there is one."""
    for position, returned in enumerate(results):
        if returned.call_id == call_id:
            return results.pop(position)
    return None

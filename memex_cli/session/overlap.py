"""Find the earlier import that a recording goes on from, and which of its events are new.

Each import records a short fingerprint of every event, and a cursor. If the file has only grown,
the next reads from the cursor on. Otherwise it reads all, and compares the fingerprints.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from itertools import islice, takewhile
from operator import eq

from msgspec import Struct
from msgspec.structs import fields, replace

from memex_cli.events import (
    Cursor,
    Event,
    Forked,
    Imported,
    Index,
    Notice,
    Output,
    Reply,
    ToolResult,
    UserCommand,
    UserMessage,
    to_json,
    type_of,
)
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import Store
from memex_cli.text import hash_of
from memex_cli.transcripts import Transcript
from memex_cli.transcripts.branches import OutOfReachError
from memex_cli.transcripts.reading import is_seekable

EDITION = 2  # Raise it when the readers find other events in the same recording.
_PRINT = 6  # Hex digits for each event.
_CHECKED = 4096  # Bytes at the start of a file, and before a cursor.
_LARGEST_KEPT = 16_000_000  # Bytes. A larger recording is read twice, a step at a time.
_SPOKEN = (UserMessage, Reply, ToolResult, Notice, UserCommand)


@dataclass
class Overlap:
    """How far an earlier import agrees with the recording, and what it has beyond that."""

    earlier: Imported
    same: int  # The position of the first event that may be new.
    last_step: int = -1  # The position of a reply that was imported unfinished.
    rest: Counter[str] = field(default_factory=Counter)
    parting: Index | None = None  # The last event that they share, if they end differently.


class Comparison:
    """One reading of a recording, set against what the store has."""

    def __init__(
        self, store: Store, redactor: Redactor, transcript: Transcript, is_live: bool
    ) -> None:
        """Read without writing, which also finds a line past the limits before any work."""
        self._store = store
        self._redactor = redactor
        self._transcript = transcript
        self._is_live = is_live
        self._salt = store.uuid
        place = transcript.place
        self.identity = self.hashed(f"{place.id}{place.time}") if place.id or place.time else ""
        # Claude Code's sub-agents have their parent's id, and may start at the same moment.
        is_shared = place.parent and place.id == place.parent
        self._name = self.hashed(place.id + transcript.path.name if is_shared else place.id)
        self._marks = self._earlier_marks()
        self._cursor = self._marks[-1].cursor if self._marks else None
        self._prints: list[str] = []
        self._kept: list[Event] | None = None
        self.overlap: Overlap | None = None
        has_grown = bool(self._cursor and self._has_only_grown(self._marks[-1], self._cursor))
        if has_grown:
            with suppress(OutOfReachError):
                self._read()
                mark = self._marks[-1]
                self.overlap = self._sequel(mark, _split(mark.prints)[self.start - mark.start :])
        if not self.overlap:
            self._cursor = None
            self._read()
            if has_grown and (old := self._all_prints(self._marks[-1])):
                self.overlap = self._sequel(self._marks[-1], old)
            elif self._prints:
                self.overlap = self._best_overlap()

    @property
    def start(self) -> int:
        """The position of the first event that was read."""
        return self._cursor.events if self._cursor else 0

    @property
    def end(self) -> int:
        return self.start + len(self._prints)

    @property
    def has_news(self) -> bool:
        if self.overlap and self.overlap.same == self.overlap.last_step < self.end:
            return any(list(self.new_drafts()))
        return not self.overlap or self.overlap.same < self.end

    @property
    def is_stale(self) -> bool:
        """Whether another process has imported the recording meanwhile."""
        return self._earlier_marks() != self._marks

    def hashed(self, text: str) -> str:
        return hash_of(self._salt + text)[:16]

    def mark(self, end: int | None = None) -> Imported:
        """Return the record of an import of the events before `end`, or of all."""
        transcript, steps = self._transcript, self._transcript.steps
        earlier = self.overlap.earlier if self.overlap else None
        cursor = None
        if end is None and steps.cursor and transcript.is_by_lines and is_seekable(transcript.path):
            cursor = replace(steps.cursor, end=transcript.length)
            cursor = replace(cursor, check=self._check(cursor))
        return Imported(
            transcript.format,
            steps.model or (earlier.model if earlier else ""),
            self.identity,
            "".join(self._prints[: None if end is None else end - self.start]),
            last_step=steps.last_step if end is None else 0,
            start=self.start,
            previous=earlier.index if earlier and self.start else None,
            cursor=cursor,
            name=self._name,
            edition=EDITION,
            is_live=self._is_live,
        )

    def new_drafts(self) -> Iterator[tuple[int, Event]]:
        """Yield each new draft after its position, or after 0 if it is the rest of a reply."""
        overlap = self.overlap
        if overlap is None:
            yield from enumerate(self._drafts())
            return
        pieces = self._last_reply(overlap.earlier)
        stored = overlap.rest.copy()
        known = {call.id for piece in pieces for call in piece.calls}
        # Held until the results of the calls that were known are in.
        rest_of_step: list[tuple[int, Event]] = []
        drafts = islice(self._drafts(), overlap.same - self.start, None)
        for position, draft in enumerate(drafts, overlap.same):
            if position == overlap.last_step and isinstance(draft, Reply) and pieces:
                rest_of_step = [(0, rest) for rest in self._rest_of(draft, pieces, known)]
                continue
            fingerprint = self._prints[position - self.start]
            if stored[fingerprint]:
                stored[fingerprint] -= 1
                continue
            if not (isinstance(draft, ToolResult) and draft.call_id in known):
                yield from rest_of_step
                rest_of_step = []
            yield position, draft
        yield from rest_of_step

    def _rest_of(self, draft: Reply, pieces: list[Reply], known: set[str]) -> list[Reply]:
        """Return what a reply has gained, if anything. Its source is the piece before it."""
        calls = tuple(call for call in draft.calls if call.id not in known)
        text = self._redactor.text(draft.text)
        for piece in pieces:
            said = self._redactor.text(piece.text)
            text = "" if piece.erased else text.replace(said, "", 1).strip()
        is_reasoned = any(piece.reasoning or piece.erased for piece in pieces)
        reasoning = "" if is_reasoned else draft.reasoning
        rest = replace(
            draft, text=text, calls=calls, reasoning=reasoning, sources=(pieces[-1].index,)
        )
        return [rest] if text or calls else []

    # Reading

    def _read(self) -> None:
        """Fingerprint the events from the cursor on, and keep them if the file is small enough."""
        path = self._transcript.path
        self._kept = None
        if is_seekable(path) and path.stat().st_size <= _LARGEST_KEPT:
            self._kept = list(self._drafts())
        self._prints = list(map(self._print, self._drafts()))

    def _drafts(self) -> Iterator[Event]:
        if self._kept is not None:
            return iter(self._kept)
        return self._transcript.drafts(self._cursor, self._is_live)

    def _draft_at(self, position: int) -> Event | None:
        found = [one for at, one in enumerate(self._drafts(), self.start) if at == position]
        return found[0] if found else None

    def _print(self, draft: Event) -> str:
        """Return an event's fingerprint.

        It is short and salted, since it outlives erasure so that no import brings a record back.
        """
        essence = to_json(_essence(replace(draft, time=0)))
        return hash_of(self._salt + type_of(draft) + essence)[:_PRINT]

    def _check(self, cursor: Cursor) -> str:
        """Hash which file it is, its start, and all from shortly before a cursor to its end."""
        path = self._transcript.path
        digest = sha256(f"{self._salt}{path.stat().st_ino}".encode())
        with path.open("rb") as file:
            digest.update(file.read(min(_CHECKED, cursor.end)))
            start = file.seek(max(cursor.offset - _CHECKED, 0))
            digest.update(file.read(cursor.end - start))
        return digest.hexdigest()[:8]

    def _has_only_grown(self, mark: Imported, cursor: Cursor) -> bool:
        return mark.edition == EDITION and self._check(cursor) == cursor.check

    # What the store has

    def _earlier_marks(self) -> list[Imported]:
        return [
            mark
            for mark in self._store.everywhere(Imported, latest=True, holding=self.identity)
            if isinstance(mark, Imported) and mark.name in ("", self._name)
            if (mark.format, mark.identity) == (self._transcript.format, self.identity)
        ]

    def _all_prints(self, mark: Imported) -> list[str]:
        """Return the fingerprints of a chain of imports, or none if one of those is damaged."""
        chain = [mark]
        while chain[-1].previous:
            link = self._store.resolve(chain[-1].previous)
            if not isinstance(link, Imported):
                return []
            chain.append(link)
        prints: list[str] = []
        for link in reversed(chain):
            prints[link.start :] = _split(link.prints)
        return prints

    def _last_reply(self, mark: Imported) -> list[Reply]:
        """Return the last reply of an import, in the pieces that it came in."""
        pieces: list[Reply] = []
        piece = self._store.latest(mark.index.session, Reply, mark.index.number)
        while isinstance(piece, Reply):
            pieces.insert(0, piece)
            piece = self._store.resolve(piece.sources[0]) if piece.sources else None
        return pieces

    # Comparing

    def _best_overlap(self) -> Overlap | None:
        """Find the import that the recording goes on from, is a part of, or parts from."""
        known = [(mark, self._all_prints(mark)) for mark in reversed(self._marks)]
        alike = [(mark, old) for mark, old in known if old[:1] == self._prints[:1]]
        if alike and self.identity:
            nearest, _ = max(alike, key=lambda one: (_common(one[1], self._prints), -len(one[1])))
            if self._store.session(nearest.index.session).state == "erased":
                return Overlap(nearest, self.end)
        found = [self._agreement(mark, old) for mark, old in alike]
        if not any(found) and self.identity:
            found = [self._realigned(m, old) for m, old in known if m.edition != EDITION or not old]
        if not any(found) and self.identity:
            found = [self._parting(mark, old) for mark, old in alike]
        return max(filter(None, found), key=lambda overlap: overlap.same, default=None)

    def _sequel(self, mark: Imported, old: list[str]) -> Overlap:
        """Go on from an import, given its fingerprints from the same position on.

        Those of a file that has only grown can still differ: a result may precede its call.
        """
        same = _common(old, self._prints)
        return Overlap(mark, self.start + same, mark.last_step, Counter(old[same:]))

    def _agreement(self, mark: Imported, old: list[str]) -> Overlap | None:
        """Go on from an import, if the recording has not taken another turn."""
        new = self._prints
        same = _common(old, new)
        overlap = self._sequel(mark, old)
        if same in (len(old), len(new)):
            return overlap
        # They may differ only as one has an unfinished last step, not by another ending.
        step = mark.last_step - self.start
        if same >= step and set(old[step + 1 :]) <= set(new[step:]):
            was = self._last_reply(mark)
            if was and self._is_part(was[-1], self._draft_at(mark.last_step)):
                return overlap
        step = self._transcript.steps.last_step - self.start
        if same >= step and set(new[step + 1 :]) <= set(old[step:]):
            now = self._draft_at(self.start + step)
            stored = self._store.of_type(mark.index.session, Reply, end=mark.index.number)
            if isinstance(now, Reply) and any(
                one.step >= now.step and self._is_part(now, one) for one in stored
            ):
                return Overlap(mark, self.end)
        return None

    def _is_part(self, part: Reply, whole: Event | None) -> bool:
        if not isinstance(whole, Reply):
            return False
        # More secrets may be known than when one was stored, and the user may have erased calls.
        part, whole = self._redactor.event(part), self._redactor.event(whole)
        kept = [call for call in part.calls if call.arguments]
        return part.erased or (part.text in whole.text and all(c in whole.calls for c in kept))

    def _realigned(self, mark: Imported, old: list[str]) -> Overlap | None:
        """Go on from the last reply of an import whose fingerprints cannot be compared."""
        pieces = self._last_reply(mark)
        if not pieces:
            return None
        was = pieces[-1]
        fitting = [
            (draft.time != was.time, abs(draft.step - was.step), position)
            for position, draft in enumerate(self._drafts())
            if isinstance(draft, Reply) and self._is_part(was, draft)
        ]
        if not fitting:
            return None
        *_, position = min(fitting)
        rest = old[mark.last_step + 1 :] if old else _split(mark.prints)
        return Overlap(mark, position, position, Counter(rest))

    def _parting(self, mark: Imported, old: list[str]) -> Overlap | None:
        """Find the last event that an import shares with a recording that ends differently."""
        same = _common(old, self._prints)
        shared = list(map(type, self._drafts()))[:same]
        kinds = [kind for kind in shared if kind in _SPOKEN]
        stored = self._store.of_type(mark.index.session, *_SPOKEN, end=mark.index.number)
        stored = [one for one in stored if not one.sources]  # A reply counts by its first piece.
        # With a rewind in between, the two cannot be counted off.
        if not kinds or Forked in shared or list(map(type, stored[: len(kinds)])) != kinds:
            return None
        after = max(at for at, kind in enumerate(shared) if kind in _SPOKEN) + 1
        return Overlap(mark, after, parting=stored[len(kinds) - 1].index)


def _common(old: list[str], new: list[str]) -> int:
    """Return the length of their common start."""
    return sum(takewhile(bool, map(eq, old, new)))


def _split(prints: str) -> list[str]:
    return [prints[at : at + _PRINT] for at in range(0, len(prints), _PRINT)]


def _essence(value: object) -> object:
    """Leave out all that is empty or at its default, so that a new field changes no print."""
    if isinstance(value, tuple):
        return [_essence(item) for item in value]
    if not isinstance(value, Struct):
        return value
    if isinstance(value, Output):  # Its status says as much, and the prints of 0.2.0 have no kind.
        value = replace(value, kind="ran")
    pairs = ((name, getattr(value, name), default) for name, default in _defaults(type(value)))
    kept = {name: _essence(item) for name, item, default in pairs if item and item != default}
    return {name: item for name, item in kept.items() if item}


@cache
def _defaults(kind: type[Struct]) -> list[tuple[str, object]]:
    return sorted((one.name, one.default) for one in fields(kind))

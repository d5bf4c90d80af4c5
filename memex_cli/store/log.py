"""The sessions and their events: append them, and read them back by session, type or number.

A fork inherits its parent's events up to a cut, so most reads follow a session's `lineage`. An
event that cannot be read comes back as `Damaged`, and keeps its index.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload

from msgspec.structs import replace

from memex_cli import events
from memex_cli.errors import DamagedError, UsageError
from memex_cli.events import (
    Compacted,
    Configured,
    Damaged,
    Delegated,
    Event,
    Index,
    Remembered,
    Reply,
    ToolResult,
    WithOutput,
    usage,
)
from memex_cli.store import (
    blobs,
    connection,
    projections,
    references,
    rows,
)
from memex_cli.store.file import NO_SESSIONS, StoreFile
from memex_cli.text import hash_of

OUTSIDE = 0  # The session of the events that belong to none, such as `memex remember`.
_OPEN_OUTSIDE = """
insert or ignore into sessions (id, started, state, updated) values (0, :now, 'done', :now)
"""
_SESSIONS = (
    "select id, parent, cut, started, title, model, state, steps, cost, updated from sessions"
)
# The latest session is the one that was last started, resumed, forked or imported.
_LAST_BEGUN = """
(
    select max(id) from events
    where session = sessions.id and type in ('configured', 'forked', 'imported')
) desc nulls last, id desc
"""
_NO_CHILD = "(parent is null or cut > 0)"
E = TypeVar("E", bound=Event)
_END = sys.maxsize
_FAILURES_REACH = 20_000  # Events.
_PAGE = 200


@dataclass(frozen=True)
class Session:
    id: int
    parent: int | None
    cut: int
    started: float
    title: str
    model: str
    state: str
    steps: int
    cost: float | None
    updated: float

    @property
    def is_child(self) -> bool:
        """Whether it is a sub-agent's. Unlike a fork, that inherits nothing of its parent."""
        return bool(self.parent) and not self.cut


class Log(StoreFile):
    """The sessions of one repository, each a numbered list of events."""

    def __init__(
        self,
        path: Path,
        *,
        write: bool = True,
        is_here: Callable[[Configured], bool] = lambda setup: True,
    ) -> None:
        """`is_here` tells the runs of this worktree, among which the latest session is sought."""
        super().__init__(path, write=write)
        self._is_here = is_here
        self.damaged: set[Index] = set()  # Those that reading has come across.

    @property
    def memory_count(self) -> int:
        return sum(int(n) for (n,) in self._rows("select value from meta where key = 'memories'"))

    def digest(self, text: str) -> str:
        """Hash a memory's words, whatever their case and spacing."""
        return hash_of(f"{self.uuid} {' '.join(text.lower().split())}")[:16]

    # Sessions

    def create_session(self, parent: Index | None = None, started: float = 0) -> int:
        """Start a session. A fork numbers on from its cut, so a bare number stays unambiguous."""
        origin = (parent.session, parent.number) if parent else (None, 0)
        if parent and parent.session == OUTSIDE:
            raise UsageError(f"{parent} belongs to no session, so there is nothing to fork.")
        if parent and self.session(parent.session).state == "erased":
            raise UsageError(f"Session s{parent.session} was erased.")
        with self.atomically():
            cursor = self._db.execute(
                "insert into sessions (parent, cut, started, updated) values (?, ?, ?, ?)",
                [*origin, started or time.time(), time.time()],
            )
        return int(cursor.lastrowid or 0)

    def sessions(self) -> list[Session]:
        return [Session(*row) for row in self._rows(f"{_SESSIONS} where id > 0 order by id")]

    def create_child(self, parent: int, opening: Delegated) -> int:
        with self.atomically():
            child = self.create_session(Index.of(parent, 0), opening.time)
            self.append(child, opening)
        return child

    def children(self, session: int) -> list[Session]:
        """List the sessions of a session's own sub-agents, oldest first."""
        found = self._rows(f"{_SESSIONS} where parent = ? and cut = 0 order by id", session)
        return [Session(*row) for row in found]

    def session(self, reference: str | int | None = None) -> Session:
        """Find a session by `s7` or `7`, or else this worktree's latest."""
        number = references.session_number(str(reference))
        found = self._rows(f"{_SESSIONS} where id = ?", number)
        if found:
            return Session(*found[0])
        latest = self._rows(f"{_SESSIONS} where id > 0 and {_NO_CHILD} order by {_LAST_BEGUN}")
        if not latest:
            raise UsageError(NO_SESSIONS)
        if reference is None:
            return self._first_here([Session(*row) for row in latest])
        name = references.quoted(str(reference)) if number is None else f"s{number}"
        raise UsageError(f"There is no session {name}. The latest is s{latest[0][0]}.")

    def _first_here(self, sessions: list[Session]) -> Session:
        places = []
        for session in sessions:
            setup = self.latest(session.id, Configured)
            if not isinstance(setup, Configured) or setup.erased or self._is_here(setup):
                return session
            places.append(setup.root)
        raise UsageError(
            f"This worktree has no session. The latest is s{sessions[0].id}, in {places[0]}. "
            "Name it, to use it from here."
        )

    def lineage(self, session: int, end: int = _END) -> list[tuple[int, int]]:
        """List a session and its ancestors, oldest first, each with its last number in play."""
        line = [(session, end)]
        found = self.session(session)
        while found.parent and not found.is_child:
            end = min(found.cut, end)
            line.append((found.parent, end))
            found = self.session(found.parent)
        return line[::-1]

    def driving(self, session: int) -> AbstractContextManager[object]:
        """Claim a session for this process. The claim ends with the process, however that dies."""
        with connection.explained(self.path):
            try:
                return connection.lock(self.path.with_name(f"s{session}.lock")).acquire(timeout=0.3)
            except TimeoutError:
                raise UsageError(
                    f"Session s{session} is in use by another memex process. Stop that one first."
                ) from None

    def is_driven(self, session: int) -> bool:
        return connection.is_locked(self.path.with_name(f"s{session}.lock"))

    def amount(self, session: Session) -> str:
        """Return a session's cost as the user sees it: an estimate, if its last reply's was."""
        reply = self.latest(session.id, Reply)
        return usage.amount(session.cost, isinstance(reply, Reply) and reply.usage.estimated)

    def state(self, session: Session) -> str:
        """Return a session's state, which is `crashed` if its process died while it ran."""
        died = session.state == "running" and not self.is_driven(session.id)
        return "crashed" if died else session.state

    # Events

    def append(self, session: int, *drafts: Event) -> list[Event]:
        """Record events, all or none, and return them with their indices."""
        with self.atomically():
            if session == OUTSIDE:
                self._db.execute(_OPEN_OUTSIDE, {"now": time.time()})
            now = time.time()
            following = self.last_number(session) + 1
            return [
                self._insert(
                    replace(draft, index=Index.of(session, number), time=draft.time or now)
                )
                for number, draft in enumerate(drafts, following)
            ]

    def _insert(self, event: Event) -> Event:
        if isinstance(event, Remembered) and not event.number:
            event = replace(event, number=self.memory_count + 1, digest=self.digest(event.text))
        event = rows.archived(self._db, event)
        assert self._unindexed is not None
        self._unindexed += projections.project(self._db, rows.insert(self._db, event), event)
        return event

    def restore(self, uuid: str, sessions: Iterable[Session], log: Iterable[Event]) -> None:
        """Fill an empty store with the records of another, under their own indices."""
        with self.atomically():
            self._db.execute("update meta set value = ? where key = 'uuid'", [uuid])
            self._db.conn.executemany(
                "insert into sessions (id, parent, cut, started, updated) values (?, ?, ?, ?, ?)",
                [(s.id, s.parent, s.cut, s.started, s.started) for s in sessions],
            )
            for event in log:
                self._insert(event)

    def last_number(self, session: int) -> int:
        [(number,)] = self._rows("select max(number) from events where session = ?", session)
        return int(number or self.session(session).cut)

    def events(self, session: int, start: int = 1, end: int = _END) -> Iterator[Event]:
        """Yield a session's events, inherited ones too. No read stays open between pages."""
        where = "session = ? and number between ? and ? order by number limit ?"
        for owner, last in self.lineage(session, end):
            while page := self._select(where, owner, start, last, _PAGE):
                yield from page
                start = page[-1].index.number + 1

    def _select(self, where: str, *values: object) -> list[Event]:
        columns = "cast(type as blob), preview, cast(body as blob), checksum, version"
        found = self._rows(f"select session, number, {columns} from events where {where}", *values)
        return [self._load(Index.of(session, number), *rest) for session, number, *rest in found]

    def _load(self, index: Index, kind: bytes, preview: str, *stored: Any) -> Event:
        event = rows.parse(*stored)
        if not event:
            with connection.explained(self.path):
                connection.refuse_newer(self._db, self.path)
            self.damaged.add(index)
            return Damaged(kind.decode(errors="replace"), index=index)
        if not isinstance(event, WithOutput):
            return event
        text = self.intact(index, preview, b"[This output is damaged in the store.]").decode()
        return replace(event, output=replace(event.output, preview=text))

    def latest(self, session: int, kind: type[Event], end: int = _END) -> Event | None:
        where = "session = ? and type = ? and number <= ? order by number desc limit 1"
        for owner, last in reversed(self.lineage(session, end)):
            found = self._select(where, owner, events.type_of(kind), last)
            if found:
                return found[0]
        return None

    @overload
    def of_type(
        self, session: int, kind: type[E], /, *, start: int = 1, end: int = _END
    ) -> list[E]: ...

    @overload
    def of_type(
        self, session: int, /, *kinds: type[Event], start: int = 1, end: int = _END
    ) -> list[Event]: ...

    def of_type(
        self, session: int, /, *kinds: type[Any], start: int = 1, end: int = _END
    ) -> list[Any]:
        """List a session's events of some types, inherited ones too, without reading the rest."""
        where = "session = ? and type = ? and number between ? and ?"
        found: list[Event] = []
        for owner, last in self.lineage(session, end):
            for kind in kinds:
                found += self._select(where, owner, events.type_of(kind), start, last)
        whole = (event for event in found if isinstance(event, kinds))  # Not what is damaged.
        return sorted(whole, key=lambda event: event.index.number)

    def everywhere(
        self, *kinds: type[Event], latest: bool = False, holding: str = ""
    ) -> list[Event]:
        """List the events of some types in all sessions, or each session's latest, oldest first.

        With `holding`, those whose JSON lacks that text are left unread.
        """
        marks = ", ".join("?" * len(kinds))
        among = f"from events where session in (select id from sessions) and type in ({marks})"
        ids = f"select max(id) {among} group by session" if latest else f"select id {among}"
        where = f"id in ({ids}) and (? = '' or instr(body, ?)) order by id"
        return self._select(where, *map(events.type_of, kinds), holding, holding)

    def failures(self, most: int) -> list[ToolResult]:
        """List the latest commands that failed, in all sessions, oldest first."""
        where = """id > (select max(id) from events) - ? and type = 'tool_result'
            and (body like '%"tool":"shell"%' or body like '%"tool":"job"%')
            and (body like '%"failed":true%' or body like '%0, but %')
            order by id desc limit ?"""
        found = self._select(where, _FAILURES_REACH, most)
        return [event for event in reversed(found) if isinstance(event, ToolResult)]

    def after(self, index: Index, most: int) -> list[Event]:
        """List the events that were stored after one, in any session."""
        own = "select id from events where session = ? and number = ?"
        where = f"id > ({own}) and type != 'compacted' order by id limit ?"
        return self._select(where, index.session, index.number, most)

    def since(self, moment: float, *kinds: type[Event], but: int) -> list[Event]:
        """List other sessions' events of some types from a moment on, and the last ones before."""
        found = []
        sql = (
            "select id from sessions where id not in (0, ?) and (updated >= ? or state = 'running')"
        )
        last_before = (
            "select number from events where session = ?1 and type = ?2 and time < ?3"
            " order by number desc limit 1"
        )
        where = f"session = ?1 and type = ?2 and number >= coalesce(({last_before}), 0)"
        for (session,) in self._rows(sql, but, moment):
            for kind in kinds:
                found += self._select(where, session, events.type_of(kind), moment)
        return sorted(found, key=lambda event: (event.index.session, event.index.number))

    def outline(self, session: int, start: int = 1) -> list[tuple[int, str]]:
        """List the number and type of each event, inherited ones too, without reading any."""
        sql = (
            "select number, cast(type as blob) from events"
            " where session = ? and number between ? and ? order by number"
        )
        return [
            (number, kind.decode(errors="replace"))
            for owner, last in self.lineage(session)
            for number, kind in self._rows(sql, owner, start, last)
        ]

    def window(self, session: int, end: int = _END) -> Iterator[Event]:
        """Yield just the events that are needed to fold the context as it was after `end`."""
        compaction = self.latest(session, Compacted, end)
        start = compaction.cut if isinstance(compaction, Compacted) else 1
        setup = self.latest(session, Configured, start - 1)
        if isinstance(setup, Configured):
            yield setup
        yield from self.events(session, start, end)

    def step(self, session: int, step: int) -> Event:
        """Find the reply that opens a step."""
        where = (
            "session = ? and type = 'reply' and number <= ? and json_valid(body)"
            " and json_extract(body, '$.step') = ? limit 1"
        )
        for owner, last in self.lineage(session):
            found = self._select(where, owner, last, min(step, _END))
            if found:
                return found[0]
        steps = self.session(session).steps
        raise UsageError(f"Session s{session} has no step {step}; it has {steps}.")

    def blob(self, digest: str) -> bytes:
        with connection.explained(self.path):
            return blobs.get(self._db, digest)

    def intact(self, index: Index, digest: str, otherwise: bytes = b"") -> bytes:
        """Read a blob, or return `otherwise` if it is damaged, for work that can go on anyway."""
        try:
            return self.blob(digest)
        except DamagedError:
            self.damaged.add(index)
            return otherwise

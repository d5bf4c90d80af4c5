"""Copy all that can still be read from a damaged store into a new one."""

import hashlib
import mmap
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from memex_cli import events
from memex_cli.errors import StoreError
from memex_cli.events import Damaged, Event, Forked, Index, WithOutput
from memex_cli.store import blobs, connection, rows
from memex_cli.store.log import Session
from memex_cli.store.repair.pages import Pages
from memex_cli.store.store import Store

_TYPES = {events.type_of(kind).encode() for kind in Event.__args__}
_LARGEST_GAP = 100_000  # A number further than this past the last sound event is itself damage.


@dataclass(frozen=True)
class Salvaged:
    path: Path
    kept: int
    damaged: list[Index]


def salvage(path: Path) -> Salvaged:
    """Write what can be read to a new store beside the damaged one, which is left as it is."""
    copy = path.with_name("salvaged.db")
    log = path.with_name(f"{path.name}-wal")
    with connection.explained(path), connection.write_lock(path):
        for suffix in ("", "-wal", "-shm"):
            copy.with_name(copy.name + suffix).unlink(missing_ok=True)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            found = _Found()
            for row, values in Pages(mapped, log.read_bytes() if log.exists() else b"").rows():
                found.add(row, values)
    with Store(copy) as store:
        store.restore(found.uuid, found.sessions(), found.log())
    return Salvaged(copy, found.total - len(found.damaged), found.damaged)


def adopt(path: Path, copy: Path) -> Path:
    """Put a salvaged copy in the store's place, and return where the damaged store now is."""
    aside = path.with_name(f"damaged-{uuid4().hex[:8]}.db")
    with connection.explained(path), connection.write_lock(path):
        if any(connection.is_locked(claim) for claim in path.parent.glob("s[0-9]*.lock")):
            raise StoreError("A session is running in this store. Stop it first.")
        for suffix in ("-wal", "-shm", ""):
            part = path.with_name(path.name + suffix)
            if part.exists():
                part.rename(aside.with_name(aside.name + suffix))
        copy.rename(path)
    return aside


class _Found:
    """Rows, told apart by their shape. An event counts only if its checksum holds."""

    def __init__(self) -> None:
        self.uuid = str(uuid4())
        self.total = 0
        self.damaged: list[Index] = []
        self._events: dict[int, dict[int, tuple[Event, bytes]]] = defaultdict(dict)
        self._types: dict[int, dict[int, str]] = defaultdict(dict)
        self._chunks: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        self._sessions: dict[int, tuple[int | None, int, float]] = {}

    def add(self, row: int | None, values: list[Any]) -> None:
        match values:
            case [None, int(), int(), bytes(), _, version, bytes(body), int(check), _, preview]:
                event = rows.parse(body, check, version)
                if event:
                    self._events[event.index.session][event.index.number] = event, preview
            # The index by type tells of events whose own rows are gone.
            case [int(session), bytes(kind), int(number), int()] if kind in _TYPES:
                self._types[session][number] = kind.decode()
            case [None, bytes(digest), int(), int(size), bytes(data)] if row:
                self._chunks[digest][row] = blobs.unpacked(size, data)
            # A chunk of format 5 or earlier. Damage may have kept the store from being upgraded.
            case [None, bytes(digest), int(), bytes(text), None | bytes() as raw] if row:
                self._chunks[digest][row] = raw or text
            # SQLite writes a real that is a whole number as an integer.
            case [None, None | int() as parent, int(cut), int(at) | float(at), bytes(), *_] if row:
                self._sessions[row] = parent, cut, at
            case [b"uuid", bytes(uuid)] if re.fullmatch(rb"[0-9a-f-]{36}", uuid):
                self.uuid = uuid.decode()

    def sessions(self) -> list[Session]:
        last = max(self._events, default=0)
        last = max([last, *(n for n in (*self._sessions, *self._types) if n < last + 1000)])
        first = 0 if self._events.get(0) else 1
        return [self._session(number) for number in range(first, last + 1)]

    def _session(self, number: int) -> Session:
        parent, cut, started = self._sessions.get(number, (None, 0, 0.0))
        own = self._events[number]
        if own:
            first, _ = own[min(own)]
            started = started or first.time
            if isinstance(first, Forked):
                parent, cut = first.sources[0].session, first.sources[0].number
        if not (parent and 0 < parent < number):
            parent, cut = None, 0
        return Session(number, parent, cut, started, "", "", "", 0, None, started)

    def log(self) -> Iterator[Event]:
        # Those outside any session go last, so that a lost memory's number is counted on the rest.
        for session in sorted(self.sessions(), key=lambda session: not session.id):
            own = self._events[session.id]
            types = self._types[session.id]
            time = session.started
            last = max(own, default=session.cut)
            last = max([last, *(number for number in types if number < last + _LARGEST_GAP)])
            for number in range(session.cut + 1, last + 1):
                index = Index.of(session.id, number)
                self.total += 1
                if number in own:
                    time = own[number][0].time
                    yield self._whole(*own[number])
                else:
                    self.damaged.append(index)
                    yield Damaged(types.get(number, "event"), index=index, time=time)

    def _whole(self, event: Event, preview: bytes) -> Event:
        if not isinstance(event, WithOutput):
            return event
        output = event.output
        data = self._blob(output.blob.encode())
        output = replace(output, data=data, preview=self._blob(preview).decode(errors="replace"))
        if hashlib.sha256(data).hexdigest() != output.blob:
            self.damaged.append(event.index)
            output = replace(output, incomplete=True, status=f"{output.status}, damaged")
        return replace(event, output=output)

    def _blob(self, digest: bytes) -> bytes:
        return b"".join(chunk for _, chunk in sorted(self._chunks[digest].items()))

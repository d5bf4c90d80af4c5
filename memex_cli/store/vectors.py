"""Read and write the table of vectors, which holds bytes that only the embedder understands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlite_utils import Database

from memex_cli.events import to_json
from memex_cli.store import connection
from memex_cli.store.search import PROSE

# By columns, since a million rows would take seconds to hand over one by one.
_LINKS = """
select max(event), group_concat(blob), group_concat(session), group_concat(number),
    group_concat(type)
from (
    select s.event, s.blob, e.session, e.number, e.type
    from searchable s join events e on e.id = s.event where s.event > ? order by s.event
)
"""
_OF = "select blob, data from vectors where model = ? and blob in (select value from json_each(?))"
_BACKLOG = f"""
select s.blob from searchable s join events e on e.id = s.event
where not exists (select 1 from vectors where blob = s.blob and model = ?)
group by s.blob having max(e.type in {PROSE}) >= ?
order by max(e.type in {PROSE}) desc, max(s.event) desc
"""
_BARE_PROSE = f"""
select count(distinct s.blob) from events e join searchable s on s.event = e.id
where e.type in {PROSE} and not exists (select 1 from vectors where blob = s.blob)
"""
# The text may have been erased while it was being embedded.
_SAVE = """
insert or replace into vectors (blob, model, data)
select hash, ?, ? from blobs where hash = ? and (
    size = 0 or exists (select 1 from chunks where blob = hash)
)
"""


class Links(NamedTuple):
    """Blobs, each with an event that it leads to."""

    last_row: int
    blobs: list[str]
    sessions: str  # Both are numbers with commas between.
    numbers: str
    types: list[str]


def epoch(db: Database) -> str:
    """Return a value that changes when any text or vector is removed, and differs by store."""
    return str(db.execute("select (select value from meta where key = 'epoch')").fetchone()[0])


def links(db: Database, after: int) -> Links | None:
    """Return the searchable blobs of the events after a row, if there are any."""
    last, blobs, sessions, numbers, types = db.execute(_LINKS, [after]).fetchone()
    return Links(last, blobs.split(","), sessions, numbers, types.split(",")) if last else None


def added(db: Database, model: str, after: int) -> list[tuple[int, str, bytes]]:
    sql = "select id, blob, data from vectors where id > ? and model = ? order by id"
    return db.execute(sql, [after, model]).fetchall()


def of(db: Database, model: str, blobs: Sequence[str]) -> dict[str, bytes]:
    return dict(db.execute(_OF, [model, to_json(list(blobs))]).fetchall())


def backlog(db: Database, model: str, only_prose: bool = False) -> list[str]:
    """List the searchable blobs that lack a vector: prose and then outputs, newest first."""
    return [blob for (blob,) in db.execute(_BACKLOG, [model, only_prose])]


def bare_prose(db: Database) -> int:
    """Count the messages and replies that have no vector of any model."""
    return int(db.execute(_BARE_PROSE).fetchone()[0])


def save(path: Path, model: str, made: Mapping[str, bytes], wait: float | None = None) -> None:
    with _writing(path, wait) as db:
        db.conn.executemany(_SAVE, [(model, data, blob) for blob, data in made.items()])


def drop_others(path: Path, model: str) -> None:
    with _writing(path, None) as db:
        db.execute("delete from vectors where model != ?", [model])


@contextmanager
def _writing(path: Path, wait: float | None) -> Iterator[Database]:
    """Write through a connection of our own, since whoever searches may hold a read-only one."""
    lock = connection.write_lock(path)
    with connection.explained(path), lock.acquire(timeout=wait):
        path.stat()  # A store that was deleted meanwhile must not be made afresh.
        with closing(connection.open_for_writing(path, lock)) as db, db.atomic():
            yield db

"""The one change that the log allows: put blanks in events' places, and leave no trace of them."""

import zlib
from collections.abc import Sequence

from msgspec.structs import replace
from sqlite_utils import Database

from memex_cli import events
from memex_cli.events import Block, Event, UserMessage, WithOutput
from memex_cli.store import blobs, projections
from memex_cli.text import hash_of, one_line

_PATIENCE_MS = 5000
_IN_USE = (
    "select blob from events union select preview from events union select blob from searchable"
)


def rewrite(
    db: Database, changes: Sequence[tuple[Event, Event]], memories: Sequence[Event]
) -> None:
    """`memories` are all the store's, since their keys are blobs that no table lists."""
    for old, new in changes:
        _replace(db, old, new)
    changed = {new.index: new for _, new in changes}
    standing = (changed.get(memory.index, memory) for memory in memories)
    used = {hash_of(text) for memory in standing for text in projections.keys_of(memory)}
    used |= {blob for (blob,) in db.execute(_IN_USE)}
    unused = [row for row in db.execute("select hash from blobs").fetchall() if row[0] not in used]
    db.conn.executemany("delete from chunks where blob = ?", unused)
    db.conn.executemany("delete from blobs where hash = ?", unused)


def _replace(db: Database, old: Event, new: Event) -> None:
    place = [old.index.session, old.index.number]
    [(row,)] = db.execute("select id from events where session = ? and number = ?", place)
    if isinstance(new, WithOutput) and new.erased:
        blob, preview = blobs.put(db, b""), blobs.put(db, b"")
        db.execute("update events set blob = ?, preview = ? where id = ?", [blob, preview, row])
        new = replace(new, output=replace(new.output, blob=blob))
    stored = (
        replace(new, output=replace(new.output, preview="")) if isinstance(new, WithOutput) else new
    )
    body = events.to_json(stored)
    db.execute(
        "update events set body = ?, checksum = ? where id = ?",
        [body, zlib.crc32(body.encode()), row],
    )
    db.execute("delete from searchable where event = ?", [row])
    projections.make_searchable(db, row, new)
    for text in projections.keys_of(new):
        blobs.put(db, text.encode())
    if isinstance(old, Block):
        db.execute("delete from names where session = ? and number = ?", place)
    if isinstance(old, UserMessage):  # Forks have copied it too.
        title = one_line(old.text, 200)
        db.execute(
            "update sessions set title = ? where title = ? and (id = ? or parent is not null)",
            [events.ERASED, title, place[0]],
        )


def scrub(db: Database) -> bool:
    """Deleted words linger in a full-text index, in free space and in the write-ahead log."""
    indexes = "select name from sqlite_schema where sql like 'create virtual table % using fts5%'"
    for (name,) in db.execute(indexes).fetchall():
        db.execute(f"insert into [{name}] ([{name}]) values ('optimize')")
    db.execute("vacuum")
    [(patience,)] = db.execute("pragma busy_timeout")
    db.execute(f"pragma busy_timeout = {_PATIENCE_MS}").fetchall()
    [(is_busy, _, _)] = db.execute("pragma wal_checkpoint(truncate)")
    db.execute(f"pragma busy_timeout = {patience}").fetchall()
    return not is_busy

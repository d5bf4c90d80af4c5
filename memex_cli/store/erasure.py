"""Put tombstones in events' places, and leave no trace of them. The log allows no other change."""

from collections.abc import Sequence

from sqlite_utils import Database

from memex_cli import events
from memex_cli.events import Damaged, Event, UserMessage
from memex_cli.store import fulltext, projections, rows
from memex_cli.text import hash_of

_PATIENCE_MS = 5000
_SEARCHABLE = "select distinct blob from searchable"
_IN_EVENTS = "select blob from events union select preview from events"


def rewrite(
    db: Database, changes: Sequence[tuple[Event, Event]], memories: Sequence[Event]
) -> None:
    """Put each second event in the first's place, and delete the blobs that nothing uses.

    `memories` are all the store's, since their keys are blobs that no table lists.
    """
    indexed = {blob for (blob,) in db.execute(_SEARCHABLE)}
    for old, new in changes:
        _replace(db, old, new)
    searchable = {blob for (blob,) in db.execute(_SEARCHABLE)}
    fulltext.add(db, list(searchable - indexed))
    fulltext.remove(db, list(indexed - searchable))
    changed = {new.index: new for _, new in changes}
    standing = (changed.get(memory.index, memory) for memory in memories)
    used = {hash_of(text) for memory in standing for text in projections.keys_of(memory)}
    used |= searchable | {blob for (blob,) in db.execute(_IN_EVENTS)}
    unused = [row for row in db.execute("select hash from blobs").fetchall() if row[0] not in used]
    db.conn.executemany("delete from chunks where blob = ?", unused)
    db.conn.executemany("delete from blobs where hash = ?", unused)


def _replace(db: Database, old: Event, new: Event) -> None:
    place = [old.index.session, old.index.number]
    if new.erased:
        new = rows.archived(db, new)
    row = rows.update(db, new)
    db.execute("delete from searchable where event = ?", [row])
    projections.make_searchable(db, row, new)
    db.execute("delete from names where session = ? and number = ?", place)
    if isinstance(old, UserMessage):
        _erase_title(db, old.index.session, projections.title_of(old))
    elif isinstance(old, Damaged) and old.was == "user_message":  # It may have given the title.
        [(title,)] = db.execute("select title from sessions where id = ?", [old.index.session])
        _erase_title(db, old.index.session, title)


def _erase_title(db: Database, session: int, title: str) -> None:
    """Erase a session's title, and the copies that its forks have."""
    db.execute(
        "update sessions set title = ? where title = ? and (id = ? or parent is not null)",
        [events.ERASED, title, session],
    )


def scrub(db: Database) -> bool:
    """Clear deleted words from the full-text indexes, free space and the write-ahead log.

    Return false if a reader kept the log from being emptied.
    """
    for name in fulltext.TABLES:
        db.execute(f"insert into {name} ({name}) values ('optimize')")
    db.execute("vacuum")
    [(patience,)] = db.execute("pragma busy_timeout")
    db.execute(f"pragma busy_timeout = {_PATIENCE_MS}").fetchall()
    [(is_busy, _, _)] = db.execute("pragma wal_checkpoint(truncate)")
    db.execute(f"pragma busy_timeout = {patience}").fetchall()
    return not is_busy

"""Keep the two full-text indexes. They cover the chunks of searchable blobs, and no others.

Neither holds a copy of the text, so to remove a chunk they must be given just what they were given
to add it. A change to that needs a migration that calls `rebuild`.
"""

from collections.abc import Iterable, Sequence

from sqlite_utils import Database

from memex_cli.errors import DamagedError
from memex_cli.store import blobs

TABLES = ("chunks_fts", "words_fts")


def add(db: Database, digests: Sequence[str]) -> None:
    """Index some blobs. Many at once are far quicker, since any savepoint flushes the indexes."""
    _insert(db, "insert into {0} (rowid, text) values (?, ?)", digests)


def remove(db: Database, digests: Sequence[str]) -> None:
    """Take out blobs that are no longer searchable, before their chunks are deleted."""
    try:
        for digest in digests:
            blobs.get(db, digest)
    except DamagedError:  # What the indexes were given is no longer known.
        rebuild(db)
        return
    _insert(db, "insert into {0} ({0}, rowid, text) values ('delete', ?, ?)", digests)


def rebuild(db: Database) -> None:
    for table in TABLES:
        db.execute(f"insert into {table} ({table}) values ('delete-all')")
    in_order = """select blob from chunks where blob in (select blob from searchable)
        group by blob order by min(id)"""
    add(db, [digest for (digest,) in db.execute(in_order)])


def _insert(db: Database, template: str, digests: Iterable[str]) -> None:
    """Give each chunk of some blobs to both indexes, by a statement that lacks their names."""
    by_trigrams, by_words = map(template.format, TABLES)
    sql = "select id, size, cast(data as blob) from chunks where blob = ? order by id"
    for digest in digests:
        for number, size, data in db.execute(sql, [digest]):
            text = blobs.text_of(size, data)
            db.conn.execute(by_trigrams, [number, text])
            db.conn.execute(by_words, [number, _without_flood(text)])


def _without_flood(text: str) -> str:
    """Leave out repeated lines, if they are most of a text.

    SQLite merges all the places of one word in one transaction, so a flood of one line would swell
    the write-ahead log without bound.
    """
    distinct = "\n".join(dict.fromkeys(text.split("\n")))
    return distinct if len(distinct) < len(text) // 2 else text

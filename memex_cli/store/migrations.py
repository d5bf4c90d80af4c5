"""The schema and the events' JSON, as numbered steps. A released step never changes."""

import sqlite3
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from sqlite_utils import Database

from memex_cli.store import blobs, fulltext

_FIRST = """
create table meta (key text primary key, value text not null);

-- A fork or a child has a parent, whose events it inherits up to number `cut`.
-- The columns from `title` on are derived from the events.
create table sessions (
    id integer primary key autoincrement,
    parent integer references sessions (id),
    cut integer not null default 0,
    started real not null,
    title text not null default '',
    model text not null default '',
    state text not null default 'running',
    steps integer not null default 0,
    cost real,
    updated real not null
);

create table blobs (hash text primary key, size integer not null) without rowid;

-- A blob is its chunks in order. `raw` is set only where `text` is not the exact bytes.
create table chunks (
    id integer primary key,
    blob text not null references blobs (hash),
    line integer not null,
    text text not null,
    raw blob
);
create index chunks_by_blob on chunks (blob);

create table events (
    id integer primary key,
    session integer not null references sessions (id),
    number integer not null,
    type text not null,
    time real not null,
    version integer not null,
    body text not null,
    checksum integer not null, -- The CRC-32 of `body`, since SQLite notices no changed byte.
    blob text references blobs (hash),
    preview text references blobs (hash),
    unique (session, number)
);
create index events_by_type on events (session, type, number);

-- The rest is derived from the events, in their transaction.
create table sources (
    source text not null,
    event integer not null references events (id),
    primary key (source, event)
) without rowid;

create table names (
    session integer not null references sessions (id),
    name text not null,
    number integer not null,
    primary key (session, name, number)
) without rowid;

create table searchable (
    blob text not null references blobs (hash),
    event integer not null references events (id),
    primary key (blob, event)
) without rowid;
create index searchable_by_event on searchable (event);

create virtual table chunks_fts using fts5 (
    text, content = chunks, content_rowid = id, tokenize = trigram
);

create virtual table words_fts using fts5 (
    text, content = chunks, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
);

-- Added later, when a search needs them. `data` holds a vector for each passage of the blob,
-- made from no other text. Salvage tells rows by their shape, so this must not look like a chunk.
create table vectors (
    id integer primary key,
    blob text not null references blobs (hash) on delete cascade,
    model text not null,
    data blob not null,
    unique (blob, model)
);

create trigger chunk_added after insert on chunks begin
    insert into chunks_fts (rowid, text) values (new.id, new.text);
    insert into words_fts (rowid, text) values (new.id, new.text);
end;

create trigger chunk_removed after delete on chunks begin
    insert into chunks_fts (chunks_fts, rowid, text) values ('delete', old.id, old.text);
    insert into words_fts (words_fts, rowid, text) values ('delete', old.id, old.text);
    delete from vectors where blob = old.blob;
end;

-- The epoch changes whenever something is removed, which tells a process to drop what it cached.
insert into meta values ('epoch', hex(randomblob(8)));

create trigger blob_removed after delete on blobs begin
    update meta set value = hex(randomblob(8)) where key = 'epoch';
end;

create trigger searchable_removed after delete on searchable begin
    update meta set value = hex(randomblob(8)) where key = 'epoch';
end;

create trigger vectors_removed after delete on vectors begin
    update meta set value = hex(randomblob(8)) where key = 'epoch';
end;
"""


def _create(db: Database) -> None:
    db.executescript(_FIRST)  # Unlike sqlite3's own, this stays within the transaction.
    db.execute("insert into meta values ('uuid', ?)", [str(uuid4())])


def _add_git_changes(db: Database) -> None:
    """Change no table. Format 1 lacks `git_changed`, and its undo knows nothing of `doubt`."""


def _doubt_what_a_crash_left(fields: dict[str, Any]) -> None:
    """Doubt what was found after a crash: version 1 did not know when, so it may be the user's."""
    if fields.get("type") == "files_changed" and fields.get("uncertain"):
        fields["doubt"] = "crash"


def _add_output_kinds(db: Database) -> None:
    """Change no table. Format 2 tells what became of a call only in the words of its `status`."""


def _kind_from_status(fields: dict[str, Any]) -> None:
    kinds = {
        "error": "error",
        "interrupted": "interrupted",
        "held": "held",
        "not approved": "refused",
        "not run": "not_run",
        "outcome unknown": "unknown",
    }
    output = fields.get("output")
    if output:
        output["kind"] = kinds.get(output["status"], "ran")


def _add_images(db: Database) -> None:
    """Change no table. Format 3 lacks `environment`, and would take an image for text."""


def _add_children(db: Database) -> None:
    """Change no table. Format 4 lacks four types of event, and would take a child for a fork."""


_COMPRESSED = """
drop trigger chunk_added;
drop trigger chunk_removed;
drop table chunks_fts;
drop table words_fts;

-- `data` is compressed with zlib, unless it is `size` bytes long.
create table packed (
    id integer primary key,
    blob text not null references blobs (hash),
    line integer not null,
    size integer not null,
    data blob not null
);
insert into packed
select id, blob, line, length(piece), packed(piece)
from (select id, blob, line, cast(coalesce(raw, text, '') as blob) as piece from chunks);
drop table chunks;
alter table packed rename to chunks;
create index chunks_by_blob on chunks (blob);

create trigger chunk_removed after delete on chunks begin
    delete from vectors where blob = old.blob;
end;

create virtual table chunks_fts using fts5 (
    text, content = '', tokenize = trigram, detail = none
);
create virtual table words_fts using fts5 (
    text, content = '', tokenize = 'porter unicode61 remove_diacritics 2'
);
"""


def _compress(db: Database) -> None:
    """Compress the chunks, and index only those that search leads from, without their places."""
    db.conn.create_function("packed", 1, blobs.packed)
    db.executescript(_COMPRESSED)
    fulltext.rebuild(db)


# Step n takes a store from format n - 1 to n.
MIGRATIONS: list[Callable[[Database], None]] = [
    _create,
    _add_git_changes,
    _add_output_kinds,
    _add_images,
    _add_children,
    _compress,
]
# Step n changes the parsed JSON of an event from version n to n + 1, each time that it is read.
# A new step needs a new format too, even an empty one, so that older releases refuse the store.
UPGRADES: list[Callable[[dict[str, Any]], None]] = [_doubt_what_a_crash_left, _kind_from_status]


def format_of(db: Database) -> int:
    return int(db.execute("pragma user_version").fetchone()[0])


def migrate(db: Database) -> None:
    """Apply the missing steps, each in a transaction. The caller holds the write lock."""
    # Or a step that rebuilds a table would, by dropping it, delete or trip over what refers to it.
    db.execute("pragma foreign_keys = off")
    for number in range(format_of(db), len(MIGRATIONS)):
        with db.atomic():
            dangling = _dangling(db)
            MIGRATIONS[number](db)
            if _dangling(db) > dangling:
                raise sqlite3.IntegrityError(f"the step to format {number + 1} would lose rows")
            db.execute(f"pragma user_version = {number + 1}")
    db.execute("pragma foreign_keys = on")


def _dangling(db: Database) -> int:
    return len(db.execute("pragma foreign_key_check").fetchall())

"""Open the database safely beside other processes, and explain its failures."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sqlite_utils import Database

from memex_cli.errors import DamagedError, StoreError
from memex_cli.store import folder, migrations
from memex_cli.store.repair.pages import PAGE

if TYPE_CHECKING:
    from filelock import BaseFileLock

_OLDEST = (3, 35)  # For `as materialized`, and an upsert with no target.
_PROBES = {
    "FTS5": "create virtual table probe using fts5 (text, tokenize = trigram)",
    "JSON1": "select * from json_each('[]')",
}
_WAIT_SECONDS = 120
_MANGLED = re.compile(r"^Could not decode to UTF-8|^no such (table|column)|file format|^vtable")
_WAL_LIMIT = 8 << 20


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn failures of SQLite and the disk into one message."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or _MANGLED.search(str(error)):
            raise DamagedError(f"The store {path} is damaged ({error}).") from error
        if isinstance(error, TimeoutError) or name.startswith("SQLITE_BUSY"):
            raise StoreError(f"Another process keeps the store {path} locked.") from error
        raise StoreError(
            f"Cannot use the store {path}: {getattr(error, 'strerror', None) or error}. "
            "Check that the disk has space and is writable; what was recorded is kept."
        ) from error


def lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # Slow to import, and readers do not need it.

    return FileLock(path, timeout=_WAIT_SECONDS, mode=0o600, poll_interval=0.005)


def write_lock(store: Path) -> "BaseFileLock":
    return lock(store.with_suffix(".lock"))


def is_locked(path: Path) -> bool:
    try:
        with lock(path).acquire(timeout=0):
            return False
    except OSError:  # It timed out, or on a read-only disk cannot be told.
        return True


def open_for_writing(path: Path, writing: "BaseFileLock") -> Database:
    """Create or upgrade the store.

    Every write, and so every checkpoint, happens under `writing`. Without it, processes that
    start together race to migrate, and SQLite before 3.51.3 can corrupt its write-ahead log.
    """
    check_sqlite()
    folder.prepare(path)
    with writing:
        if not path.exists():
            path.touch(0o600)
        db = _connect(path, "mode=rw")
        try:
            db.execute(f"pragma page_size = {PAGE}")
            db.execute("pragma journal_mode = wal").fetchall()
            db.execute(f"pragma journal_size_limit = {_WAL_LIMIT}").fetchall()
            db.execute("pragma secure_delete = on").fetchall()
            db.execute("pragma synchronous = full")
            # On macOS a plain sync does not order writes, so a power cut could tear the file.
            db.execute("pragma checkpoint_fullfsync = on")
            is_old = 0 < migrations.format_of(db) < len(migrations.MIGRATIONS)
            migrations.migrate(db)
            if is_old:
                with suppress(sqlite3.DatabaseError):  # It only gives back space, as `gc` will.
                    db.execute("vacuum")
        except BaseException:
            db.close()  # It may checkpoint, so it cannot be left to the collector.
            raise
    return db


def open_for_reading(path: Path) -> Database:
    """Open without writing, unless the store is of an older format and can be upgraded."""
    check_sqlite()
    db = _connect_reader(path)
    if migrations.format_of(db) == len(migrations.MIGRATIONS):
        return db
    db.close()
    with suppress(OSError, sqlite3.OperationalError), write_lock(path) as writing:
        open_for_writing(path, writing).close()
        return _connect_reader(path)
    # The disk is full or read-only. SQLite deletes this nameless copy when it is closed.
    copy = Database(sqlite3.connect(""), execute_plugins=False)
    with closing(_connect_reader(path)) as db:
        db.conn.backup(copy.conn)
    migrations.migrate(copy)
    copy.execute("pragma query_only = on")
    return copy


def refuse_newer(db: Database, path: Path) -> None:
    found = migrations.format_of(db)
    if found > len(migrations.MIGRATIONS):
        raise StoreError(
            f"The store {path} has format {found}, from a newer memex. "
            "Upgrade memex to open it; this one leaves it as it is."
        )


def check_sqlite() -> None:
    """Raise if SQLite is too old, or lacks a module.

    Python uses whichever SQLite it was built with, so no requirement of ours can choose it.
    """
    if sqlite3.sqlite_version_info < _OLDEST:
        fault = "is too old"
    else:
        missing = list(_missing_modules())
        if not missing:
            return
        fault = f"lacks {' and '.join(missing)}"
    raise StoreError(
        f"This Python's SQLite, {sqlite3.sqlite_version}, {fault}. memex needs "
        f"{_OLDEST[0]}.{_OLDEST[1]} or later with FTS5 and JSON1. "
        "Install memex under another Python, such as uv's or conda's."
    )


def _missing_modules() -> Iterator[str]:
    with closing(sqlite3.connect(":memory:")) as db:
        for name, sql in _PROBES.items():
            try:
                db.execute(sql)
            except sqlite3.OperationalError:
                yield name


def _connect_reader(path: Path) -> Database:
    try:
        return _connect(path, "mode=ro")
    except sqlite3.OperationalError:
        # There is no room or right to make the shared-memory file, so no writer is at work.
        wal = path.with_name(path.name + "-wal")
        if wal.exists() and wal.stat().st_size:
            return _connect(path, "mode=ro&vfs=unix-none", "pragma locking_mode = exclusive")
        return _connect(path, "immutable=1")


def _connect(path: Path, options: str, first: str = "") -> Database:
    uri = f"{path.absolute().as_uri()}?{options}"
    connection = sqlite3.connect(uri, uri=True, timeout=_WAIT_SECONDS)
    try:
        connection.execute(first).fetchall()
        db = Database(connection, execute_plugins=False)
        refuse_newer(db, path)
    except BaseException:
        connection.close()
        raise
    return db

"""An open store as a file: its connection, its transactions and its place on disk."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sqlite_utils import Database

from memex_cli.errors import UsageError
from memex_cli.store import (
    connection,
    erasure,
    folder,
    fulltext,
)
from memex_cli.text.documents import is_there

if TYPE_CHECKING:
    from filelock import BaseFileLock

NO_SESSIONS = "There are no sessions here yet. Start one with `memex run TASK`."


class StoreFile:
    """A connection to a store. Any number of processes may hold one."""

    def __init__(self, path: Path, *, write: bool = True) -> None:
        self.path = path
        self._write = write
        self._unindexed: list[str] | None = None  # Blobs of the transaction, while one is open.
        if not write and not is_there(path):
            raise UsageError(NO_SESSIONS)
        with connection.explained(path):
            self._db = (
                connection.open_for_writing(path, self._writing)
                if write
                else connection.open_for_reading(path)
            )
        self._files = folder.identity(path)

    @cached_property
    def _writing(self) -> "BaseFileLock":
        return connection.write_lock(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with connection.explained(self.path), ExitStack() as stack:
            if self._write:  # The last connection to close checkpoints.
                stack.enter_context(self._writing)
            self._db.close()

    @property
    def is_in_place(self) -> bool:
        """Whether the store's path still leads to the files that are open."""
        return folder.identity(self.path) == self._files

    def revive(self) -> None:
        """Write the store anew from the open connection, if its files were deleted or replaced."""
        if not self._write or self.is_in_place:
            return
        with connection.explained(self.path):
            folder.prepare(self.path)
            with self._writing:
                folder.replace_with(self._db, self.path)
                self._db = connection.open_for_writing(self.path, self._writing)
        self._files = folder.identity(self.path)

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Make all the writes within count, or none. Other writers wait meanwhile.

        One within another is a part of that, and search finds what they wrote only afterwards.
        """
        if self._unindexed is not None:
            with connection.explained(self.path):
                yield
            return
        with connection.explained(self.path), self._writing, self._db.atomic():
            connection.refuse_newer(self._db, self.path)  # It may have been upgraded meanwhile.
            self._unindexed = []
            try:
                yield
                fulltext.add(self._db, self._unindexed)
            finally:
                self._unindexed = None

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with connection.explained(self.path):
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """Lend the connection to a reader of the derived tables, which sees one moment of them."""
        with connection.explained(self.path):
            self._db.conn.execute("savepoint reading")
            try:
                yield self._db
            finally:
                if self._db.conn.in_transaction:
                    self._db.conn.execute("release reading")

    @property
    def uuid(self) -> str:
        return str(self._rows("select value from meta where key = 'uuid'")[0][0])

    def compact(self) -> bool:
        """Leave no deleted text in any file. Return false if a reader kept some in the log."""
        with connection.explained(self.path), self._writing:
            return erasure.scrub(self._db)

"""Stores that are thrown away after use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from memex_cli.store.store import Store


@contextmanager
def throwaway_store() -> Iterator[Store]:
    with (
        TemporaryDirectory(prefix="memex-scratch-") as folder,
        Store(Path(folder, "memex.db")) as store,
    ):
        yield store


@contextmanager
def scratch_store() -> Iterator[Store]:
    """Yield a store to measure with, which neither indexes words nor commits as it goes."""
    with throwaway_store() as store, store.atomically():
        yield store
        with store.reading() as db:
            db.execute("delete from chunks")  # Or the commit would index them.

"""Show other processes which jobs are still running, by a lock that ends with its holder."""

from contextlib import AbstractContextManager
from pathlib import Path

from memex_cli.events import Index
from memex_cli.store import connection


def holding(store: Path, job: Index) -> AbstractContextManager[object]:
    with connection.explained(store):
        return connection.lock(_lock_file(store, job)).acquire(timeout=1)


def is_held(store: Path, job: Index) -> bool:
    return _lock_file(store, job).exists() and connection.is_locked(_lock_file(store, job))


def _lock_file(store: Path, job: Index) -> Path:
    return store.with_name(f"{job}.lock")

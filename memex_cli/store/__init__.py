"""One SQLite file for each repository: the log, its outputs and what is derived from them."""

from memex_cli.store import preload  # noqa: F401
from memex_cli.store.scratch import scratch_store, throwaway_store
from memex_cli.store.search import Hit
from memex_cli.store.store import NO_SESSIONS, OUTSIDE, Session, Store

__all__ = ["NO_SESSIONS", "OUTSIDE", "Hit", "Session", "Store", "scratch_store", "throwaway_store"]

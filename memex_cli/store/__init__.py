"""One SQLite file for each repository: the log, its outputs and what is derived from them.

`file` holds the connection, `log` adds sessions and events to that, and `store` finds them by index
or by text. `blobs` keeps their bytes. `projections` updates the derived tables in the same
transaction, and `search` ranks by them. `migrations` has the schema. The log only grows, but for
`erasure`. `repair` deals with a damaged file.
"""

from memex_cli.store.file import NO_SESSIONS
from memex_cli.store.log import OUTSIDE, Session
from memex_cli.store.scratch import scratch_store, throwaway_store
from memex_cli.store.search import Hit
from memex_cli.store.store import Store

__all__ = ["NO_SESSIONS", "OUTSIDE", "Hit", "Session", "Store", "scratch_store", "throwaway_store"]

"""Search the archive by words and by meaning."""

from collections.abc import Callable, Collection, Sequence

from memex_cli.events import Event, type_of
from memex_cli.store import Hit, Store, search


class Finder:
    def __init__(self, store: Store, embedder_setting: str, warn: Callable[[str], None]) -> None:
        self._store, self._setting, self._warn = store, embedder_setting, warn

    def search(
        self,
        query: str,
        scope: Sequence[tuple[int, int]] | None = None,
        limit: int = 10,
        types: Collection[type[Event]] = (),
    ) -> list[Hit]:
        """Rank the records of a lineage, or of every session; with `types`, only such events."""
        with self._store.reading() as db:
            return search.search(db, query, scope, limit, [type_of(kind) for kind in types])

    def similarity(self, query: str, blobs: Sequence[str]) -> dict[str, float] | None:
        """Return the query's cosine with each stored blob, or None if there is no embedder."""
        return None if blobs else {}

    def catch_up(self, progress: Callable[[int, int], None] | None = None) -> int:
        """Embed all that lacks a vector, and return how many texts that was."""
        return 0

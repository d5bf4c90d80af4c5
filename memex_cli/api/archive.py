"""Read a repository's sessions and evidence from a program."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memex_cli.api.place import Folder, repository_at, warn
from memex_cli.errors import UsageError
from memex_cli.events import Event
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.search.kinds import Kind, types_of
from memex_cli.session.resolve import load_settings
from memex_cli.store import Hit, Store
from memex_cli.store.references import memory_index
from memex_cli.workspace.repository import Repository


@dataclass(frozen=True, kw_only=True)
class Session:
    """A row of `memex sessions`."""

    name: str  # Such as `s7`.
    task: str
    state: str  # `running`, `crashed`, `forked`, `erased`, or the reason for its last stop.
    model: str
    steps: int
    cost: float | None  # In US dollars, if the price is known.
    started: float


class Archive:
    """A store that is open for reading. It keeps to the thread that opened it."""

    def __init__(self, store: Store, repository: Repository) -> None:
        self._store = store
        self._repository = repository

    def sessions(self) -> list[Session]:
        """List the sessions, oldest first."""
        return [
            Session(
                name=f"s{row.id}",
                task=row.title,
                state=self._store.state(row),
                model=row.model,
                steps=row.steps,
                cost=row.cost,
                started=row.started,
            )
            for row in self._store.sessions()
        ]

    def events(self, session: str | None = None) -> Iterator[Event]:
        """Yield the events of a session, by default the latest."""
        return self._store.events(self._store.session(session).id)

    def read(self, index: str) -> bytes:
        """Return exactly the bytes behind an index, as `memex show --raw` does."""
        if memory_index(index):
            return Memories(self._store, self._repository.root).find(index).event.text.encode()
        return self._store.evidence(self._store.resolve(index))

    def search(
        self, query: str, *, session: str | None = None, limit: int = 10, kind: Kind | None = None
    ) -> list[Hit]:
        """Find records in one session or in all, best first. Facts are not among them."""
        if kind not in (None, "user", "reply", "output", "summary"):
            raise UsageError(f"The kinds are user, reply, output and summary, and not {kind!r}.")
        if not query.strip() or limit < 1:
            raise UsageError("A search needs a query, and a limit of 1 or more.")
        store = self._store
        embedder = load_settings(self._repository, {}, warn).embedder
        scope = store.lineage(store.session(session).id) if session else None
        return HybridSearch(store, embedder, warn).search(
            query, scope, limit, types_of([kind] if kind else [])
        )


@contextmanager
def open_store(folder: Folder = ".") -> Iterator[Archive]:
    """Open the store of the repository that holds a folder. Runs may be under way in it."""
    repository = repository_at(folder)
    with Store(repository.store, write=False, is_here=repository.is_worktree_of) as store:
        yield Archive(store, repository)

"""Search the archive by words and by meaning; without an embedder, by words alone."""

import asyncio
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from memex_cli.errors import ModelError
from memex_cli.events import Event, WithOutput, type_of
from memex_cli.memory.search.fusion import FLOOR, Candidate, Fusion
from memex_cli.memory.search.snippets import hit_of, nearest_passage
from memex_cli.store import Hit, Store, search
from memex_cli.store.query import Query
from memex_cli.store.search import Key, Match, Within

if TYPE_CHECKING:
    from sqlite_utils import Database

    from memex_cli.memory.search.semantic import Engine, Nearest

_Result = TypeVar("_Result")
_Scope = Sequence[tuple[int, int]] | None

_CLOSE_WORDS = 2  # A query of so many plain words is worth a close reading.
_WORTH_COVERAGE = 0.25  # A weaker match by words is not looked at again.
# By setting, for the whole process. None stands for a failure that has been reported.
_engines: dict[str, "Engine | None"] = {}
_loading = threading.Lock()


class HybridSearch:
    """Searches one store, on that store's thread. It loads nothing until there is a need."""

    def __init__(self, store: Store, embedder_setting: str, warn: Callable[[str], None]) -> None:
        self._store = store
        self._setting = embedder_setting.strip()
        self._warn = warn
        self.behind = 0  # How many texts the last search could match only by their words.

    def search(
        self, query: str, scope: _Scope = None, limit: int = 10, types: Collection[type[Event]] = ()
    ) -> list[Hit]:
        """Rank the records of a lineage, or of every session; with `types`, only such events."""
        parsed = Query(query)
        within = Within(scope, [type_of(kind) for kind in types])
        self.behind = 0
        with self._store.reading() as db:
            matches = search.matches(db, parsed, within, limit)
            if not matches and not (query.strip() and search.has_records(db, within)):
                return []
        favoured = [match.blob for match in sorted(matches.values(), key=lambda m: -m.score)]
        count = search.pool(limit)
        nearest = self._with_engine(
            lambda e: e.nearest(self._store, query, within, count, favoured)
        )
        self.behind = nearest.behind if nearest else 0
        with self._store.reading() as db:
            candidates = _candidates(db, parsed, within, matches, nearest)
            fusion = Fusion(candidates, partial(search.beside, db))
            if nearest and len(parsed.prose()) >= _CLOSE_WORDS:
                fusion.refine(self._read_closely(db, query, candidates, fusion.scores))
            scores = fusion.scores
            best = search.best(scores, limit)
            hits = [hit_of(db, parsed, candidates[key], scores[key]) for key in best]
        return list(map(self._renumbered, hits))

    def _read_closely(
        self, db: "Database", query: str, candidates: dict[Key, Candidate], scores: dict[Key, float]
    ) -> dict[Key, float]:
        """Compare the best messages and replies with the query, word by word."""
        prose = [one for one in candidates.values() if one.holder.is_prose and one.cosine]
        prose.sort(key=lambda one: -scores[one.holder.key])
        texts = (nearest_passage(db, one).text for one in prose)
        readings = self._with_engine(lambda engine: engine.read_closely(query, texts))
        return dict(zip((one.holder.key for one in prose), readings or (), strict=False))

    def _renumbered(self, hit: Hit) -> Hit:
        """Number a hit's line as its file does, if the record is a part of a file."""
        if not hit.line:
            return hit
        event = self._store.resolve(hit.index)
        if isinstance(event, WithOutput):
            return replace(hit, line=hit.line + event.output.first_line - 1)
        return hit

    async def search_aside(
        self, query: str, scope: _Scope = None, limit: int = 10, types: Collection[type[Event]] = ()
    ) -> list[Hit]:
        """Search on another thread, so that loading or embedding holds up no event loop."""
        loop = asyncio.get_running_loop()

        def warn(text: str) -> None:
            loop.call_soon_threadsafe(self._warn, text)

        def look() -> list[Hit]:
            with Store(self._store.path, write=False) as store:
                return HybridSearch(store, self._setting, warn).search(query, scope, limit, types)

        return await asyncio.to_thread(look)

    def similarity(self, query: str, blobs: Sequence[str]) -> dict[str, float] | None:
        """Return the query's cosine with each stored blob, or None if there is no embedder."""
        if not blobs:
            return {}
        return self._with_engine(lambda engine: engine.similarity(self._store, query, blobs))

    def catch_up(
        self, progress: Callable[[int, int], None] | None = None, only_prose: bool = False
    ) -> int:
        """Embed what lacks a vector, drop other models' vectors, and count the texts done."""
        with self._store.reading() as db:
            if not search.has_records(db, Within()):
                return 0
        report = progress or (lambda done, total: None)
        return (
            self._with_engine(lambda engine: engine.catch_up(self._store, report, only_prose)) or 0
        )

    def _with_engine(self, work: Callable[["Engine"], _Result]) -> _Result | None:
        try:
            with _loading:
                if self._setting not in _engines:
                    _engines[self._setting] = None
                    _engines[self._setting] = _load(self._setting, self._warn)
                engine = _engines[self._setting]
            return work(engine) if engine else None
        except ModelError as error:
            _engines[self._setting] = None
            self._warn(f"Searching by words alone (BM25). {error}")
            return None


def _load(setting: str, announce: Callable[[str], None]) -> "Engine":
    if setting == "off":
        raise ModelError("The embedder is off in the settings.")
    from memex_cli.models.embeddings import embedder_files

    try:
        # Download nothing that could not be run, and import nothing if the download fails.
        absent = [name for name in ("numpy", "onnxruntime", "tokenizers") if not find_spec(name)]
        if absent:
            raise ModelError(f"The embedder needs {' and '.join(absent)} to be installed.")
        files = embedder_files.read(setting, announce)

        from memex_cli.memory.search.semantic import Engine
        from memex_cli.models.embeddings.embedder import Embedder
    except (ImportError, OSError, RuntimeError) as error:
        raise ModelError(f"The embedder cannot be loaded: {error}.") from error
    return Engine(Embedder(files))


def _candidates(
    db: "Database",
    parsed: Query,
    within: Within,
    matches: dict[Key, Match],
    nearest: "Nearest | None",
) -> dict[Key, Candidate]:
    """List the records that match by their words, or are near enough in meaning."""
    near = nearest.blobs if nearest else {}
    # Asking again who holds each blob leaves out whatever was erased since the words were matched.
    held = search.holders(db, {*near, *(match.blob for match in matches.values())}, within)
    found = {
        holder.key: Candidate(holder, matches[holder.key])
        for holder in held
        if holder.key in matches and matches[holder.key].blob == holder.blob
    }
    for holder in sorted(
        (one for one in held if one.blob in near), key=lambda h: near[h.blob].cosine
    ):
        assert nearest
        cosine, passage = near[holder.blob].cosine, near[holder.blob].passage
        # An absent name or hash resembles many that are present, and none is what was meant.
        if holder.key in found or (nearest.understood and cosine >= FLOOR):
            match = found[holder.key].match if holder.key in found else None
            found[holder.key] = Candidate(holder, match, cosine, passage)
    for one in found.values():
        is_guessed = one.cosine is None or not one.holder.is_prose
        if one.match and is_guessed and one.words >= _WORTH_COVERAGE:
            one.coverage = parsed.coverage(one.match.text)
    return found

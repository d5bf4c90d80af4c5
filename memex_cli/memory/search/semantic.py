"""Embed a store's blobs as they are needed, and compare them with a query."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from memex_cli.errors import StoreError
from memex_cli.memory.search import packing
from memex_cli.memory.search.matrix import Matrix, Near
from memex_cli.models.embeddings.embedder import Embedder
from memex_cli.startup import uncollected
from memex_cli.store import Store, passages, vectors
from memex_cli.store.query import Query
from memex_cli.store.search import PROSE, Within

ALLOWANCE_SECONDS = 1.0  # What one search spends on the backlog.
_CLOSE_TOKENS = 700  # What it reads closely, which takes about as long as the rest of a search.
_LOCK_SECONDS = 0.5  # What it waits for another writer, before it gives up keeping that work.


@dataclass(frozen=True)
class Nearest:
    blobs: dict[str, Near]  # The nearest of all, and the favoured ones that have vectors.
    behind: int
    understood: bool  # Whether the query has a word that means something to the model.


class Engine:
    """Embeds and compares. A process has one for each model, whatever the store and the thread."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self._model = embedder.fingerprint
        self._lock = threading.Lock()
        self._matrices: dict[Path, Matrix] = {}

    def nearest(
        self, store: Store, query: str, within: Within, count: int, favoured: Sequence[str]
    ) -> Nearest:
        """Find the nearest blobs, after a moment's embedding of the backlog.

        Prose comes first in that, since it gains most; and within each kind, the favoured.
        """
        with self._lock:
            is_first = store.path not in self._matrices
            if is_first:
                self._matrices[store.path] = Matrix(self._model, self.embedder.width)
            matrix = self._matrices[store.path]
            with store.reading() as db, uncollected() if is_first else nullcontext():
                matrix.refresh(db)
            kinds = [kind for kind in PROSE if kind in within.types or not within.types]
            prose = Within(within.scope, kinds) if kinds else None
            urgent = [blob for blob in favoured if matrix.passages(blob) is None]
            first = chain(matrix.among(prose, urgent), matrix.missing(prose)) if prose else ()
            made = self._embed_briefly(store, chain(first, urgent, matrix.missing(within)))
            matrix.add(made.items())
            self._keep(store, made)
            vector = self.embedder.embed(query)
            near = matrix.cosines(vector, favoured) | matrix.nearest(vector, within, count)
            return Nearest(
                near | (matrix.nearest(vector, prose, count) if prose else {}),
                matrix.count_missing(within),
                any(map(self.embedder.knows, Query(query).prose())),
            )

    def read_closely(self, query: str, texts: Iterable[str]) -> list[float]:
        """Score texts by how well each word of a query is met by some word in them.

        One vector for a whole passage blurs that. It stops once it has read its fill, so the
        list may be shorter than the texts.
        """
        asked = self.embedder.token_vectors(query)
        weights = np.einsum(
            "ij,ij->i", asked, asked
        )  # The encoder gives a telling word a long one.
        asked = packing.unit_rows(asked)
        scores: list[float] = []
        allowance = _CLOSE_TOKENS
        for text in texts:
            if allowance <= 0:
                break
            own = packing.unit_rows(self.embedder.token_vectors(text))
            best = np.einsum("ij,kj->ik", asked, own).max(axis=1)
            scores.append(float(best @ weights / (weights.sum() or 1)))
            allowance -= len(own)
        return scores

    def similarity(self, store: Store, query: str, blobs: Sequence[str]) -> dict[str, float]:
        width = self.embedder.width
        with store.reading() as db:
            stored = vectors.of(db, self._model, blobs)
        known = {blob: data for blob, data in stored.items() if len(data) % width == 0}
        made = {blob: self._embed(store, blob) for blob in set(blobs) - known.keys()}
        self._keep(store, made)
        known |= made
        vector = self.embedder.embed(query)
        return {
            blob: float(max(packing.cosines(packing.unpack(known[blob], width), vector), default=0))
            for blob in blobs
        }

    def catch_up(self, store: Store, progress: Callable[[int, int], None], only_prose: bool) -> int:
        """Embed the backlog. It saves as it goes, so an interruption loses little."""
        vectors.drop_others(store.path, self._model)
        with store.reading() as db:
            backlog = vectors.backlog(db, self._model, only_prose)
        done = 0
        waiting = iter(backlog)
        while made := self._embed_briefly(store, waiting):
            vectors.save(store.path, self._model, made)
            done += len(made)
            progress(done, len(backlog))
        return done

    def _embed_briefly(self, store: Store, blobs: Iterable[str]) -> dict[str, bytes]:
        made: dict[str, bytes] = {}
        deadline = time.monotonic() + ALLOWANCE_SECONDS
        for blob in blobs:
            if blob not in made:
                made[blob] = self._embed(store, blob)
            if time.monotonic() >= deadline:
                break
        return made

    def _embed(self, store: Store, blob: str) -> bytes:
        with store.reading() as db:
            chosen = passages.of(db, blob)
        return packing.pack(self.embedder.embed(passage.text) for passage in chosen)

    def _keep(self, store: Store, made: dict[str, bytes]) -> None:
        """Save vectors, unless the disk is full, read-only or busy: they can be made again."""
        if made:
            with suppress(StoreError):
                vectors.save(store.path, self._model, made, _LOCK_SECONDS)

"""One store's vectors in memory, kept in step with it, for finding the nearest quickly."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from memex_cli.memory.search import packing
from memex_cli.store import vectors
from memex_cli.store.search import Within

SHORTLIST = 2000  # Past this many passages, their signs alone choose which get a true cosine.
_BATCH = 2000  # Blobs, whose vectors fit in the processor's cache.

_Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Near:
    cosine: float
    passage: int


class Matrix:
    """The vectors of one store under one model.

    Each blob has a slot. Links tie slots to events, and rows hold their passages' vectors.
    """

    def __init__(self, model: str, width: int) -> None:
        self._model = model
        self._width = width
        self._clear("")

    def _clear(self, epoch: str) -> None:
        self._epoch = epoch
        self._last_event = 0
        self._last_vector = 0
        self._slots: dict[str, int] = {}
        self._blobs: list[str] = []
        self._types: dict[str, int] = {}
        self._links: _Numbers = np.empty((4, 0), np.int64)  # Slot, session, number and type.
        self._owners: _Numbers = np.empty((2, 0), np.int64)  # Each row's slot and passage.
        self._counts: _Numbers = np.empty(0, np.int64)  # Each slot's rows; -1 until embedded.
        self._vectors: dict[int, bytes] = {}  # By slot. One array would be copied as it grows.
        self._signs = packing.signs(packing.unpack(b"", self._width))

    def refresh(self, db: Database) -> None:
        """Read what was added since the last time; after any removal, read everything again."""
        epoch = vectors.epoch(db)
        if epoch != self._epoch:
            self._clear(epoch)
        links = vectors.links(db, self._last_event)
        if links:
            for kind in set(links.types):
                self._types.setdefault(kind, len(self._types))
            columns = [
                self._slots_of(links.blobs),
                np.fromstring(links.sessions, np.int64, sep=","),
                np.fromstring(links.numbers, np.int64, sep=","),
                np.fromiter(map(self._types.get, links.types), np.int64),
            ]
            self._links = np.concatenate([self._links, np.array(columns)], axis=1)
            self._last_event = links.last_row
            self._count_new_slots()
        added = vectors.added(db, self._model, self._last_vector)
        if added:
            self.add((blob, data) for _, blob, data in added)
            self._last_vector = added[-1][0]

    def add(self, made: Iterable[tuple[str, bytes]]) -> None:
        """Take in vectors. Any that are cut short count as missing, and so are made again."""
        whole = {blob: data for blob, data in made if len(data) % self._width == 0}
        slots = self._slots_of(whole)
        self._count_new_slots()
        are_new = (self._counts[slots] < 0).tolist()
        new = dict(compress(zip(slots, whole.values(), strict=True), are_new))
        if not new:
            return
        counts = np.array([len(data) // self._width for data in new.values()])
        passages = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        owners = np.stack([np.repeat(list(new), counts), passages])
        data = list(new.values())
        batches = (b"".join(data[at : at + _BATCH]) for at in range(0, len(data), _BATCH))
        signs = (packing.signs(packing.unpack(batch, self._width)) for batch in batches)
        self._owners = np.concatenate([self._owners, owners], axis=1)
        self._signs = np.concatenate([self._signs, *signs], axis=1)
        self._vectors |= new
        self._counts[list(new)] = counts

    def _slots_of(self, blobs: Iterable[str]) -> list[int]:
        """Return each blob's slot, giving new blobs the next ones."""
        slots = self._slots
        found = [slots.setdefault(blob, len(slots)) for blob in blobs]
        self._blobs += reversed([*islice(reversed(slots), len(slots) - len(self._blobs))])
        return found

    def _count_new_slots(self) -> None:
        unseen = len(self._blobs) - len(self._counts)
        self._counts = np.pad(self._counts, (0, unseen), constant_values=-1)

    def passages(self, blob: str) -> int | None:
        """Return how many vectors a blob has, or None if it has not been embedded."""
        count = self._counts[self._slots[blob]] if blob in self._slots else -1
        return int(count) if count >= 0 else None

    def missing(self, within: Within) -> Iterator[str]:
        """Yield the blobs that lack a vector, newest first. One that recurs comes again."""
        slots = self._linked(within)[::-1]
        return map(self._blobs.__getitem__, slots[self._counts[slots] < 0])

    def count_missing(self, within: Within) -> int:
        return int(np.count_nonzero(self._allowed(within) & (self._counts < 0)))

    def among(self, within: Within, blobs: Iterable[str]) -> list[str]:
        """Keep the blobs that lead to an event within."""
        allowed = self._allowed(within)
        return [blob for blob in blobs if blob in self._slots and allowed[self._slots[blob]]]

    def cosines(self, query: packing.Floats, blobs: Iterable[str]) -> dict[str, Near]:
        """Return the nearest passage of each of these blobs that has vectors."""
        slots = [self._slots[blob] for blob in blobs if blob in self._slots]
        return self._best(query, np.flatnonzero(np.isin(self._owners[0], slots)), len(slots))

    def nearest(self, query: packing.Floats, within: Within, count: int) -> dict[str, Near]:
        """Return the nearest blobs, best first, each with its nearest passage."""
        rows = np.flatnonzero(self._allowed(within)[self._owners[0]])
        shortlist = max(SHORTLIST, 10 * count)
        if len(rows) > shortlist:
            differing = np.zeros(self._owners.shape[1], np.int32)
            for theirs, ours in zip(self._signs, packing.signs(query[None]), strict=True):
                differing += np.bitwise_count(theirs ^ ours)
            rows = rows[np.argpartition(differing[rows], shortlist)[:shortlist]]
        return self._best(query, rows, count)

    def _best(self, query: packing.Floats, rows: _Numbers, count: int) -> dict[str, Near]:
        owners, width = self._owners[:, rows].T.tolist(), self._width
        data = b"".join(self._vectors[slot][n * width : (n + 1) * width] for slot, n in owners)
        cosines = packing.cosines(packing.unpack(data, width), query)
        found: dict[str, Near] = {}
        for position in np.argsort(-cosines, kind="stable"):
            slot, passage = owners[position]
            found.setdefault(self._blobs[slot], Near(float(cosines[position]), passage))
            if len(found) == count:
                break
        return found

    def _allowed(self, within: Within) -> NDArray[np.bool_]:
        allowed = np.zeros(len(self._blobs), bool)
        allowed[self._linked(within)] = True
        return allowed

    def _linked(self, within: Within) -> _Numbers:
        slots, sessions, numbers, types = self._links
        wanted = np.full(len(slots), within.scope is None)
        for session, last in within.scope or ():
            wanted |= (sessions == session) & (numbers <= last)
        if within.types:
            wanted &= np.isin(types, [self._types.get(kind, -1) for kind in within.types])
        linked: _Numbers = slots[wanted]
        return linked

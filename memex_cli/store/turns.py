"""Let a long write, such as an import, take turns with the store's other writers."""

import asyncio
import time

from memex_cli.store.store import Store

_ALONE_SECONDS, _SHARING_SECONDS = 1.0, 0.25  # A turn.
_LOOK_SECONDS = 0.03  # A writer that is waiting for the lock gets it in this time.
_OTHERS_SHARE = 3  # Turns' worth of time.


class Turns:
    """While others write, it leaves them most of the time: someone is waiting for a live run."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._began = time.monotonic()
        self._seconds = _ALONE_SECONDS

    @property
    def is_over(self) -> bool:
        return time.monotonic() - self._began >= self._seconds

    async def pause(self) -> None:
        """Wait between two turns. No transaction may be open."""
        before = self._version()
        await asyncio.sleep(_LOOK_SECONDS)
        if self._seconds == _SHARING_SECONDS or self._version() != before:
            await asyncio.sleep(self._seconds * _OTHERS_SHARE)
        self._seconds = _ALONE_SECONDS if self._version() == before else _SHARING_SECONDS
        self._began = time.monotonic()

    def _version(self) -> int:
        """Return a number that changes when another connection commits."""
        with self._store.reading() as db:
            return int(db.execute("pragma data_version").fetchone()[0])

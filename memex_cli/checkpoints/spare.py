"""Keep a spare of the store's folder outside the repository, while commands run unconfined.

The sandbox protects that folder. Without it, `rm -rf .git` would take the checkpoints along with
what they are there to restore. The spare is made of hard links, so it takes no room, unless the
user's cache is on another file system.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

_Stamp = tuple[int, int]


class Spare:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spare = _spares() / f"{os.getpid()}-{uuid4().hex[:8]}"
        self._files: dict[str, dict[str, int]] = {}  # The inodes in each folder, by name.
        self._stamps: dict[str, _Stamp | None] = {}

    def update(self) -> None:
        """Take in what has been added or replaced since the last time."""
        if not self._files:
            discard_abandoned()
            self._spare.mkdir(mode=0o700, parents=True)
        for folder, files in self._changed_folders():
            (self._spare / folder).mkdir(exist_ok=True)
            known = self._files.get(folder, {})
            for name in known.keys() - files.keys():
                (self._spare / folder / name).unlink(missing_ok=True)
            for name, _ in files.items() - known.items():
                with suppress(FileNotFoundError):  # Another session's, which has gone already.
                    _place(self._folder, self._spare, f"{folder}/{name}")
            self._files[folder] = files

    def restore(self, is_store_replaced: bool) -> None:
        """Put back the files that have gone; and those replaced, if the store's own has been."""
        if not is_store_replaced and (self._folder / "checkpoints" / "objects").is_dir():
            return
        for folder, files in self._files.items():
            (self._folder / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            for name, inode in files.items():
                now = _inode(self._folder / folder / name)
                is_wanted = now is None or (is_store_replaced and now != inode)
                if is_wanted and (self._spare / folder / name).exists():
                    _place(self._spare, self._folder, f"{folder}/{name}")

    def discard(self) -> None:
        shutil.rmtree(self._spare, ignore_errors=True)
        self._files = {}
        self._stamps = {}

    def _changed_folders(self) -> Iterator[tuple[str, dict[str, int]]]:
        waiting = [name for name in self._stamps if self._stamps[name] != self._stamp(name)]
        waiting = sorted({".", *waiting}, reverse=True)
        while waiting:
            folder = waiting.pop()
            files = {}
            self._stamps[folder] = self._stamp(folder)
            with suppress(FileNotFoundError), os.scandir(self._folder / folder) as entries:
                for entry in entries:
                    inner = f"{folder}/{entry.name}"
                    if not entry.is_dir(follow_symlinks=False):
                        files[entry.name] = entry.stat(follow_symlinks=False).st_ino
                    elif inner not in self._stamps and entry.name != "incoming":
                        waiting.append(inner)
            yield folder, files

    def _stamp(self, folder: str) -> _Stamp | None:
        with suppress(OSError):
            status = os.stat(f"{self._folder}/{folder}")  # noqa: PTH116 (a Path costs more)
            return status.st_ino, status.st_ctime_ns
        return None


def discard_abandoned() -> None:
    """Delete the spares of processes that died."""
    import psutil

    for spare in _spares().glob("[0-9]*-*"):
        if not psutil.pid_exists(int(spare.name.partition("-")[0])):
            shutil.rmtree(spare, ignore_errors=True)


def _spares() -> Path:
    return user_cache_path("memex") / "spares"


def _place(source: Path, target: Path, name: str) -> None:
    (target / name).unlink(missing_ok=True)
    try:
        (target / name).hardlink_to(source / name)
    except OSError:
        # Reading the store's own files would drop SQLite's locks. Its connection revives it.
        if name.startswith("./checkpoints/"):
            shutil.copy(source / name, target / name)


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.lstat().st_ino
    return None

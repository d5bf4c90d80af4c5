"""Tell from the file system's own times that git would find nothing new, without starting it."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

MOST_FILES = 1500  # git looks at more than these faster, though it has to start first.
MOST_WALKED = 2000  # Folders that git did not list, and that may be ignored for all we know.
_TICK = 10**7  # In nanoseconds, the step of a kernel's coarse clock and of exFAT's.
_MOST_READ, _LARGEST_READ = 8, 200_000  # Files and bytes. For more, git is as quick.
_RULES = ".gitignore"

Stamp = tuple[int, ...] | None  # None is for a path that changed too lately to vouch for.


class TooManyFoldersError(Exception):
    """Watching them would cost more than asking git."""


class Survey:
    """The state of every path that git's answer depends on, right after git has given it.

    No name comes or goes without changing its folder's ctime, and no content without changing
    its file's. A program cannot set a ctime back.
    """

    def __init__(self, root: Path, names: Iterable[str], rules: Iterable[Path], taken: int) -> None:
        """Stamp the paths, which git listed after the moment `taken`.

        `names` are the files, and with a slash the folders with none.
        """
        self._root = os.path.join(root, "")  # noqa: PTH118 (a Path costs more than its lstat)
        files, bare = set[str](), set[str]()
        for name in names:
            if name.endswith("/"):
                bare.add(name)
            else:
                files.add(name)
        folders = _parents(name.removesuffix("/") for name in (*files, *bare))
        watched = [*map(str, rules)]
        entered = {self._root + folder for folder in folders}
        for count, (folder, is_open) in enumerate(_walk(self._root + name for name in bare)):
            if count >= MOST_WALKED:
                raise TooManyFoldersError
            if is_open:
                entered.add(folder)
            else:
                watched.append(folder + _RULES)
        # Rules that are not there yet need no watching, since their folder is watched.
        watched += [*entered, *filter(os.path.lexists, (folder + _RULES for folder in entered))]
        self._names = {path: _settled(_stamp(path, follow=True), taken) for path in watched}
        self._files: dict[str, Stamp] | None = None
        self._recent: dict[str, tuple[Stamp, bytes]] = {}  # Of files whose stamp cannot be trusted.
        if len(files) <= MOST_FILES:
            self._files = {name: _settled(_stamp(self._root + name), taken) for name in files}

    def has_same_names(self) -> bool:
        """Whether no file has come or gone, and no rule for ignoring them has changed."""
        return all(_stamp(path, follow=True) == stamp for path, stamp in self._names.items())

    def changed_files(self, taken: int) -> set[str] | None:
        """List the files that may differ since the last call, unless they are too many to watch."""
        if self._files is None:
            return None
        root = self._root
        stamps = {
            name: stamp
            for name, before in self._files.items()
            if (stamp := _stamp(root + name)) != before
        }
        self._files |= {name: _settled(stamp, taken) for name, stamp in stamps.items()}
        # A file that a call has just written would otherwise be given to git again by the next.
        earlier, self._recent = self._recent, {}
        for name in stamps if len(stamps) <= _MOST_READ else ():
            if name in earlier or self._files[name] is None:
                self._note_content(name, stamps[name])
        same = {name for name, seen in self._recent.items() if seen == earlier.get(name)}
        return stamps.keys() - same

    def _note_content(self, name: str, stamp: tuple[int, ...]) -> None:
        if stamp and stat.S_ISREG(stamp[4]) and stamp[2] <= _LARGEST_READ:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # It may be no file by now.
            with suppress(OSError), os.fdopen(os.open(self._root + name, flags), "rb") as file:
                self._recent[name] = stamp, file.read(_LARGEST_READ)

    def covers(self, names: Iterable[str]) -> bool:
        """Whether a change to any of these would be noticed, here or by git's own index."""
        return self._files is None or all(name in self._files for name in names)


def is_before(time: int, taken: int, margin: int = 0) -> bool:
    """Compare a file's time with a moment. Some file systems round times down to two seconds."""
    return time + (margin if time % 10**9 else 2 * 10**9) < taken


def _stamp(path: str, follow: bool = False) -> tuple[int, ...]:
    try:
        status = os.stat(path) if follow else os.lstat(path)  # noqa: PTH116
    except OSError:
        return ()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode


def _settled(stamp: tuple[int, ...], taken: int) -> Stamp:
    """Return a stamp, or None if it is too recent to trust.

    A second change within one tick of the clock could leave the same stamp.
    """
    return stamp if not stamp or is_before(stamp[0], taken, _TICK) else None


def _parents(names: Iterable[str]) -> set[str]:
    """Return every folder on the way to the names, each with its slash, and the root as ""."""
    found = {""}
    for name in names:
        folder = name[: name.rfind("/") + 1]
        while folder not in found:
            found.add(folder)
            folder = folder[: folder.rfind("/", 0, -1) + 1]
    return found


def _walk(tops: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield each folder from these down, and whether anything in it could escape being ignored."""
    waiting = list(tops)
    while waiting:
        folder = waiting.pop()
        is_open = not _ignores_all(folder + _RULES)
        yield folder, is_open
        if is_open:
            with suppress(OSError), os.scandir(folder) as entries:
                inner = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
                waiting += [f"{entry.path}/" for entry in inner if entry.name != ".git"]


def _ignores_all(rules: str) -> bool:
    """Whether a `.gitignore` holds only `*`.

    Virtual environments and caches hide themselves so, and may hold thousands of folders.
    """
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(rules).st_mode):  # git follows no link to its rules.
            lines = Path(rules).read_bytes().split(b"\n")
            return [line for line in lines if line and not line.startswith(b"#")] == [b"*"]
    return False

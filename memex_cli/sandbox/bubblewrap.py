"""The Linux sandbox: the whole system read-only, with mounts on top of it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from memex_cli.sandbox.home import HomeView
from memex_cli.sandbox.layout import Layout
from memex_cli.workspace.protected import is_under, real

_How = tuple[str | Path, ...]  # The words that come before the mount point.

_ISOLATION = "--unshare-pid --unshare-ipc --as-pid-1 --die-with-parent --new-session --cap-drop ALL"
_MOST_ENTRIES = 500  # Of a folder that is put together from mounts. Each slows the start.
_EMPTY = ("--tmpfs",)
_UNREADABLE = ("--ro-bind", os.devnull)


def private_folders(layout: Layout) -> dict[Path, Path]:
    """Map each folder that commands see a private one in place of. Many programs name these."""
    pairs = {real("/tmp"): layout.temporary, real(Path.home() / ".cache"): layout.cache}
    return {
        seen: private
        for seen, private in pairs.items()
        if seen.is_dir() and not any(seen.is_relative_to(folder) for folder in layout.shared)
    }


def kept(layout: Layout, view: HomeView) -> list[Path]:
    """List what shows through the private folders, read-only."""
    found = set()
    private = private_folders(layout)
    for path in (*layout.needed, *layout.shared, *view.opened, *view.links, *view.copies):
        for seen in private:
            if seen not in path.parents:
                continue
            if seen == real("/tmp"):  # A program's libraries are usually beside it.
                found.add(seen / path.relative_to(seen).parts[0])
            elif not view.closes(real(path)):
                found.add(path)
        # /run holds the sockets of system services, and on NixOS the programs.
        if path.is_relative_to("/run") and (path.name in ("bin", "sbin") or path.is_file()):
            found.add(path)
    return sorted(path for path in found if path.exists() and path != layout.temporary.parent)


class Mounts:
    """What is mounted where. Of the mounts above a path, the deepest decides what is seen there."""

    def __init__(
        self, layout: Layout, protected: list[Path], view: HomeView, more: Mapping[Path, _How]
    ) -> None:
        self._layout = layout
        self._view = view
        self._how: dict[Path, _How] = {}
        self.sifted: list[Path] = []  # Folders that show only what was open in them at the start.
        self.covered: list[Path] = []  # Closed paths, each under a mount of its own.
        self._mount_folders(protected)
        self._how |= more
        if view.home and view.home.is_dir() and self._can_sift(view.home):
            self._sift(view.home)
        for path in sorted(view.closed | view.opened, key=lambda path: (len(path.parts), path)):
            if path in view.closed:
                self._hide(path)
            elif self._is_emptied(path):
                self._how[path] = ("--ro-bind-try", path)
        for link, target in view.links.items():
            if self._is_emptied(link):
                self._how[link] = ("--symlink", target)
        for place, copy in view.copies.items():
            if self._is_emptied(place) or place in self.covered or self._is_own_link(place):
                self._how[place] = ("--ro-bind", layout.file_for(copy))
                self._how[layout.copies] = ("--ro-bind", layout.copies)

    @property
    def shown(self) -> list[Path]:
        """List what is put back into emptied folders. A file that is replaced goes stale there."""
        return [Path(how[1]) for how in self._how.values() if how[0] == "--ro-bind-try"]

    def _mount_folders(self, protected: list[Path]) -> None:
        # For one path, the last entry here wins.
        layout = self._layout
        how = self._how
        if Path("/run").is_dir():
            how[Path("/run")] = _EMPTY
        how |= {seen: ("--bind", folder) for seen, folder in private_folders(layout).items()}
        how |= {path: ("--ro-bind", path) for path in kept(layout, self._view)}
        how |= {path: ("--ro-bind", path) for path in layout.shared}
        how |= {path: ("--bind", path) for path in layout.writable}
        if layout.is_read_only:
            return
        guarded = [path for path in protected if is_under(path, layout.shared)]
        for path in (*guarded, *(one for one in self._view.closed if is_under(one, layout.shared))):
            # A mount point cannot be renamed, so nothing can be swapped by moving a folder above.
            how |= {
                above: ("--bind", above) for above in path.parents if is_under(above, layout.shared)
            }
        self._how = {p: one for p, one in how.items() if not is_under(p, guarded)}
        self._how |= {path: ("--ro-bind", path) for path in guarded}

    def _hide(self, path: Path) -> None:
        if not self._shows(path):
            return
        if path.is_dir() or path in self._how or not self._can_sift(path.parent):
            self._how[path] = _EMPTY if path.is_dir() else _UNREADABLE
            self.covered.append(path)
        else:
            self._sift(path.parent)

    def _can_sift(self, folder: Path) -> bool:
        return (
            self._shows(folder)
            and folder != Path("/")
            and not is_under(folder, self._layout.shared)
        )

    def _sift(self, folder: Path) -> None:
        """Empty a folder and put back what is open in it.

        A mount over each closed file would fall off when that is replaced, as a shell's history
        is, and would miss those that are made later.
        """
        self._how[folder] = _EMPTY
        self.sifted.append(folder)
        entries = []
        with suppress(OSError):
            for path in folder.iterdir():
                with suppress(OSError):  # Such as a mount whose server is gone.
                    if not self._view.closes(path):
                        entries.append((path.is_dir(), path.lstat().st_mtime, path))
        for *_, path in sorted(entries, reverse=True)[:_MOST_ENTRIES]:
            how = ("--symlink", path.readlink()) if path.is_symlink() else ("--ro-bind-try", path)
            self._how.setdefault(path, how)

    def _nearest(self, path: Path) -> Path | None:
        return next((place for place in (path, *path.parents) if place in self._how), None)

    def _shows(self, path: Path) -> bool:
        """Whether a command finds the real file there."""
        nearest = self._nearest(path)
        return nearest is None or self._how[nearest][-1] == nearest

    def _is_emptied(self, path: Path) -> bool:
        """Whether it lies in an emptied folder, where a mount point can be made for it."""
        nearest = self._nearest(path)
        return nearest is not None and nearest != path and self._how[nearest] == _EMPTY

    def _is_own_link(self, path: Path) -> bool:
        return path in self._how and self._how[path][0] == "--symlink"

    def command(self, network: bool) -> list[str]:
        mounts = self._how | {path: _UNREADABLE for path in _sockets() if self._shows(path)}
        private = private_folders(self._layout)
        words = ["bwrap", *_ISOLATION.split()]
        if not network:
            words.append("--unshare-net")
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        for path in sorted(mounts, key=lambda path: len(path.parts)):
            _clear_way(path, private)
            words += [*map(str, mounts[path]), str(path)]
        sealed = [path for path in (*self.sifted, *self.covered) if mounts[path] == _EMPTY]
        return words + [word for path in sealed for word in ("--remount-ro", str(path))]


def _sockets() -> Iterator[Path]:
    """List the machine's Unix sockets: a read-only mount does not stop anyone connecting."""
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_bytes().splitlines():
            name = os.fsdecode(line.split(maxsplit=7)[-1])
            with suppress(OSError):
                if name.startswith("/") and Path(name).is_socket():
                    yield real(name)


def _clear_way(path: Path, private: dict[Path, Path]) -> None:
    """Remove a link that an earlier command left where a mount point has to be made."""
    for seen, folder in private.items():
        if path.is_relative_to(seen):
            for part in path.relative_to(seen).parts:
                folder = folder / part
                if folder.is_symlink():
                    folder.unlink()

"""Find the repository and its store. This runs no git, so `show` starts fast and needs none."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path

from memex_cli.documents import expanded, is_there


@dataclass(frozen=True)
class Repository:
    folder: Path  # Where commands run.
    root: Path
    git: Path | None = None  # This worktree's own git directory.
    common: Path | None = None  # The one that all worktrees share.

    @cached_property
    def store(self) -> Path:
        plain = self.root / ".memex" / "memex.db"
        if self.common is None:
            return plain
        usual = self.common / "memex" / "memex.db"
        # A store from before `git init` stays in use. One that came with a clone is not private.
        with suppress(OSError):
            if not usual.exists() and plain.lstat().st_mode & 0o077 == 0:
                return plain
        return usual

    @property
    def has_store(self) -> bool:
        return is_there(self.store)

    @property
    def keeps_store_in_git(self) -> bool:
        """If not, the store lies among the files, and may have come with them."""
        return self.common is not None and self.store.is_relative_to(self.common)

    def resolve(self, path: str) -> Path:
        """Return where a path really leads, past `~`, `..` and symbolic links."""
        return Path(os.path.realpath(self.folder / expanded(path)))

    def name(self, path: Path) -> str:
        """Return the path as the agent should write it."""
        return os.path.relpath(path, self.folder) if path.is_relative_to(self.root) else str(path)


def open_named(path: Path) -> BufferedReader:
    """Open a file that a user or a model has named, unless it is a store.

    Closing one would drop the locks that SQLite holds on it for this process. Another process
    would then delete the write-ahead log from under this one, and events would be lost.
    """
    if Path(os.path.realpath(path)).name.lower() in ("memex.db", "memex.db-shm"):
        raise PermissionError("That is a store of memex's, and cannot be read as a file.")
    return path.open("rb")


def find_repository(folder: Path) -> Repository:
    folder = folder.resolve()
    for root in (folder, *folder.parents):
        git = _follow(root / ".git", "gitdir:") or root / ".git"
        if os.path.exists(git / "HEAD"):  # noqa: PTH110 (it does not raise where access is denied)
            return Repository(
                folder, root, git.resolve(), _follow(git / "commondir") or git.resolve()
            )
    for root in (folder, *folder.parents):
        # One stray run in the home folder must not make a single repository of all below it.
        if root != Path.home() and os.access(Repository(folder, root).store, os.R_OK):
            return Repository(folder, root)
    return Repository(folder, folder)


def worktree_folders(repository: Repository) -> list[Path]:
    """List the git directories of the linked worktrees."""
    return sorted(repository.common.glob("worktrees/*/")) if repository.common else []


def worktrees(repository: Repository) -> list[Path]:
    links = (_follow(folder / "gitdir") for folder in worktree_folders(repository))
    return [link.parent for link in links if link]


def _follow(pointer: Path, prefix: str = "") -> Path | None:
    """Read one of the files in which git names a directory."""
    try:
        target = os.fsdecode(pointer.read_bytes()).removeprefix(prefix).strip()
        return (pointer.parent / target).resolve()
    except (OSError, ValueError):
        return None

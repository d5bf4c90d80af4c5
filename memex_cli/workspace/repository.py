"""Find the repository and its store. This runs no git, so `show` starts fast and needs none."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Repository:
    folder: Path  # Where commands run.
    root: Path
    git: Path | None = None  # This worktree's own git directory.
    common: Path | None = None  # The one that all worktrees share.

    @property
    def store(self) -> Path:
        return (self.common / "memex" if self.common else self.root / ".memex") / "memex.db"

    def resolve(self, path: str) -> Path:
        """Return where a path really leads, past `~`, `..` and symbolic links."""
        return Path(os.path.realpath(self.folder / os.path.expanduser(path)))  # noqa: PTH111

    def name(self, path: Path) -> str:
        """Return the path as the agent should write it."""
        return os.path.relpath(path, self.folder) if path.is_relative_to(self.root) else str(path)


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


def _follow(pointer: Path, prefix: str = "") -> Path | None:
    """Read one of the files in which git names a directory."""
    try:
        target = os.fsdecode(pointer.read_bytes()).removeprefix(prefix).strip()
        return (pointer.parent / target).resolve()
    except (OSError, ValueError):
        return None

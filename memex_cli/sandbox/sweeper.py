"""Undo what no mount can prevent: making a protected path, or replacing a protected link."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from memex_cli.config.settings import REPOSITORY_FILE
from memex_cli.errors import CheckpointError
from memex_cli.workspace.conventions import programs
from memex_cli.workspace.git import ask_git
from memex_cli.workspace.repository import Repository


class Sweeper:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._expected: dict[Path, Path | None] = {}  # A link's target, or None for no file.
        self._refused: list[Path] = []

    def watch(self, paths: list[Path]) -> None:
        self._expected = {
            path: path.readlink() if path.is_symlink() else None
            for path in paths
            if path.is_symlink() or not path.exists()
        }

    def sweep(self, is_idle: bool) -> None:
        for path, target in self._expected.items():
            # With no command running, a new file is the user's; but no user makes this one.
            if is_idle and path.name != "commondir":
                continue
            is_intact = not os.path.lexists(path)
            if target:
                is_intact = path.is_symlink() and path.readlink() == target
            if is_intact or self._came_with_a_checkout(path):
                continue
            # A folder on the way may have become a link, which could lead out of the sandbox.
            intruder = next(filter(_is_no_folder, reversed(path.parents)), path)
            if os.path.lexists(intruder):  # It is only moved aside, in case it was the user's.
                intruder.rename(intruder.with_name(f"{intruder.name}.refused-{uuid4().hex[:6]}"))
            if target:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(target)
            self._refused.append(path)

    def _came_with_a_checkout(self, path: Path) -> bool:
        """Whether a path is one of the repository's files, just as HEAD has it.

        Such settings and hooks are as untrusted as those of any clone. Git's own hooks need no
        trust, so a folder of them never counts.
        """
        with suppress(CheckpointError, OSError, ValueError):
            name = path.relative_to(self._repository.root).as_posix()
            if name in (REPOSITORY_FILE, *programs.FILES) and path.is_file():
                return (
                    ask_git(self._repository, "cat-file", "blob", f"HEAD:{name}")
                    == path.read_bytes()
                )
        return False

    def take(self) -> list[Path]:
        taken, self._refused = self._refused, []
        return taken


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or not path.is_dir()

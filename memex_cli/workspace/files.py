"""List the files that make up the repository, and write one safely."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from uuid import uuid4

from memex_cli.errors import CheckpointError, ToolError
from memex_cli.workspace.git import ask_git, paths
from memex_cli.workspace.repository import Repository

_MOST = 100_000
_SKIPPED = {"node_modules", "__pycache__", "venv", "target"}


def list_files(repository: Repository) -> list[str]:
    """Return paths from the root: those that git does not ignore, or else those not hidden."""
    if repository.git:
        with suppress(CheckpointError):
            command = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
            return list(dict.fromkeys(paths(ask_git(repository, *command))))
    return sorted(islice(_walk(str(repository.root)), _MOST))


def _walk(root: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED]
        yield from (os.path.relpath(f"{folder}/{name}", root) for name in files)


def save(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a full disk or a crash cannot leave half of it."""
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".memex-{uuid4().hex[:12]}")
    try:
        draft.touch(0o600 if path.exists() else 0o666)  # The file may be a private one.
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
            status = path.stat()
            if status.st_nlink > 1 or _owner(status) != _owner(draft.stat()):
                # A rename would cut hard links or change the owner. The draft showed there is room.
                draft.unlink()
                path.write_bytes(data)
                return
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _owner(status: os.stat_result) -> tuple[int, int]:
    return status.st_uid, status.st_gid

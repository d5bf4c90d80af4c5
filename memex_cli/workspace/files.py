"""List the files that make up the repository."""

import os
from collections.abc import Iterator
from itertools import islice

from memex_cli.workspace.repository import Repository

_MOST = 100_000
_SKIPPED = {"node_modules", "__pycache__", "venv", "target"}


def list_files(repository: Repository) -> list[str]:
    """Return paths from the root: those that git does not ignore, or else those not hidden."""
    if repository.git:
        try:
            import git

            listing = git.Git(repository.root).ls_files(
                "-z", "--cached", "--others", "--exclude-standard", stdout_as_string=False
            )
            return list(dict.fromkeys(os.fsdecode(listing).split("\0")[:-1]))
        except ImportError:  # There is no git program.
            pass
        except git.GitError:
            pass
    return sorted(islice(_walk(str(repository.root)), _MOST))


def _walk(root: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED]
        yield from (os.path.relpath(f"{folder}/{name}", root) for name in files)


def stamps(repository: Repository) -> dict[str, tuple[int, int]]:
    """Return each file's size and time, to tell later which have changed."""
    found = {}
    for name in list_files(repository):
        try:
            status = (repository.root / name).lstat()
        except OSError:
            continue
        found[name] = status.st_size, status.st_mtime_ns
    return found

"""Run git, with paths as bytes."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from memex_cli.errors import CheckpointError
from memex_cli.text import one_line
from memex_cli.workspace.repository import Repository


def run_git(folder: Path, arguments: Iterable[str], stdin: bytes = b"", **options: object) -> bytes:
    try:
        import git
    except ImportError:
        raise CheckpointError("There is no git program.") from None
    try:
        with tempfile.TemporaryFile() if stdin else Path(os.devnull).open("rb") as source:
            if stdin:
                source.write(stdin)
                source.seek(0)
            printed: bytes = git.Git(folder).execute(  # type: ignore[call-overload]
                ["git", *arguments],
                istream=source,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                start_new_session=True,  # Ctrl+C is for the agent; a snapshot must finish.
                **options,
            )
    except git.CommandError as error:
        said = one_line(error.stderr.strip().removeprefix("stderr: ").strip("'"), 300)
        raise CheckpointError(f"git failed: {said or error.status}") from error
    return printed


def ask_git(repository: Repository, *arguments: str) -> bytes:
    """Read from the user's own git directory, without starting its file monitor."""
    return run_git(repository.root, ["-c", "core.fsmonitor=", *arguments])


def paths(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def listing(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\0" for line in lines))

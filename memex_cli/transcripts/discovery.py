"""Find other agents' recordings: those of one repository, or those that the user names."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from platformdirs import user_config_path

from memex_cli.errors import UsageError
from memex_cli.text.documents import expanded
from memex_cli.transcripts import opencode_db
from memex_cli.transcripts.formats import Transcript, UnknownFormatError
from memex_cli.workspace.repository import Repository, worktrees


def usual_folders() -> dict[Path, str]:
    """Return where each agent keeps its sessions, with a glob for them."""

    def home(variable: str, otherwise: Path) -> Path:
        return expanded(os.environ.get(variable) or otherwise)

    codex = home("CODEX_HOME", Path("~/.codex"))
    return {
        home("CLAUDE_CONFIG_DIR", Path("~/.claude")) / "projects": "*/*.jsonl",
        codex / "sessions": "**/*.jsonl*",
        codex / "archived_sessions": "**/*.jsonl*",
        home("PI_CODING_AGENT_DIR", Path("~/.pi/agent")) / "sessions": "**/*.jsonl",
        opencode_db.folder(): "opencode*.db",
        home("MSWEA_GLOBAL_CONFIG_DIR", user_config_path("mini-swe-agent")): "*.traj.json",
    }


def recordings_of(repository: Repository, warn: Callable[[str], None]) -> Iterator[Transcript]:
    """Yield the recordings that were made in a repository or its worktrees.

    It goes by the folder that a recording names, since the agents' names for folders can collide.
    """
    roots = [repository.root, *worktrees(repository)]
    if repository.common and repository.common.name == ".git":
        roots.append(repository.common.parent)
    for folder, pattern in usual_folders().items():
        for path in sorted(folder.glob(pattern)):
            try:
                found = _recordings_in(path)
            except UnknownFormatError:
                continue  # The agents keep other files there, and sessions with no messages.
            except UsageError as error:
                warn(f"Passing over a file: {error}")
                continue
            yield from (one for one in found if _is_inside(one.place.folder, roots))


def _recordings_in(path: Path) -> list[Transcript]:
    if not opencode_db.recognises(path):
        return [Transcript(path)]
    found = []
    for own_place in opencode_db.sessions(path):
        transcript = Transcript(
            path, ("opencode", partial(opencode_db.exported, path, own_place.id))
        )
        transcript.place = own_place
        found.append(transcript)
    if not found:
        raise UnknownFormatError(f"{path} holds no session with a message.")
    return found


def _is_inside(folder: str, roots: list[Path]) -> bool:
    is_path = folder.startswith("/") and "\0" not in folder
    return is_path and any(map(Path(os.path.realpath(folder)).is_relative_to, roots))


def recordings_at(paths: Iterable[Path], warn: Callable[[str], None]) -> list[Transcript]:
    """List each file once. One that is named must be a recording; a folder may hold others too."""
    found: dict[Path, list[Transcript]] = {}
    for path in paths:
        if not path.is_dir():
            found.setdefault(path.resolve(), _recordings_in(path))
        for file in sorted([*path.rglob("*.json*"), *path.rglob("opencode*.db")]):
            is_annex = {"subagents", "tool-results"} & set(file.relative_to(path).parts)
            # Those come with their session. Without it, a sub-agent's is a recording like any.
            if not file.is_file() or (is_annex and not file.match("agent-*.jsonl")):
                continue
            try:
                found.setdefault(file.resolve(), _recordings_in(file))
            except UsageError as error:
                warn(f"Passing over a file: {error}")
    listed = [transcript for in_file in found.values() for transcript in in_file]
    brought = {file.resolve() for transcript in listed for file in transcript.sub_agent_files}
    return [transcript for transcript in listed if transcript.path.resolve() not in brought]

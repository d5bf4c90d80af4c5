"""Find the recordings that other agents have made of one repository."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from memex_cli.errors import UsageError
from memex_cli.transcripts.formats import Transcript
from memex_cli.workspace.repository import Repository, worktrees


def usual_folders() -> dict[Path, str]:
    """Return where each agent keeps its sessions, with a glob for them."""

    def home(variable: str, otherwise: Path) -> Path:
        return Path(os.environ.get(variable) or otherwise).expanduser()

    codex = home("CODEX_HOME", Path("~/.codex"))
    return {
        home("CLAUDE_CONFIG_DIR", Path("~/.claude")) / "projects": "*/*.jsonl",
        codex / "sessions": "**/*.jsonl",
        codex / "archived_sessions": "**/*.jsonl",
        home("PI_CODING_AGENT_DIR", Path("~/.pi/agent")) / "sessions": "**/*.jsonl",
        home("MSWEA_GLOBAL_CONFIG_DIR", user_config_path("mini-swe-agent")): "*.traj.json",
    }


def recordings_of(repository: Repository) -> Iterator[Transcript]:
    """Go by the folder that a recording names, since the agents' names for folders can collide."""
    roots = [repository.root, *worktrees(repository)]
    if repository.common and repository.common.name == ".git":
        roots.append(repository.common.parent)
    for folder, pattern in usual_folders().items():
        for path in sorted(folder.glob(pattern)):
            with suppress(UsageError, ValueError):
                worked_in = Path((transcript := Transcript(path)).place.folder)
                if worked_in.is_absolute() and any(map(worked_in.resolve().is_relative_to, roots)):
                    yield transcript

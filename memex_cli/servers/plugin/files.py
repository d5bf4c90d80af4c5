"""The plugin's files. Both clients read this one layout.

Codex trusts hooks by a hash of these files, so nothing in them changes with time or the release.
"""

import json
import shlex
import sys

from memex_cli.servers.hook.main import LONGEST_SECONDS

NAME = "memex"
PLUGIN = f"{NAME}@{NAME}"  # The plugin, at its marketplace.
HOOKS_FILE = "hooks/hooks.json"
# Without -P, Python would import modules from the repository that the client works in.
_ARGUMENTS = ["-P", "-m", "memex_cli"]
_WAITED_FOR = {"timeout": LONGEST_SECONDS + 5}
_IN_BACKGROUND = {**_WAITED_FOR, "async": True}
# Each event with its matcher, if it has one, and how the client runs it.
_HOOKS = [
    ("SessionStart", "compact", _WAITED_FOR),
    ("SessionStart", "startup|resume|clear|fork", _IN_BACKGROUND),
    ("UserPromptSubmit", "", _WAITED_FOR),
    ("PreToolUse", "^(Bash|Edit|MultiEdit|Write|apply_patch)$", _WAITED_FOR),
    ("PostToolUse", "", _IN_BACKGROUND),
    ("PostToolUseFailure", "", _IN_BACKGROUND),
    ("Stop", "", _WAITED_FOR),
    ("SessionEnd", "", {"timeout": 3}),  # Codex allows this one little time.
]


def _hook_command() -> str:
    """Return the shell line of every hook. It succeeds even once memex has been uninstalled."""
    return f"{shlex.join([sys.executable, *_ARGUMENTS, 'hook'])} || true"


def contents() -> dict[str, str]:
    """Return each file's text, by its path in the marketplace's folder."""
    hooks: dict[str, list[object]] = {}
    for event, matcher, manner in _HOOKS:
        group = {"hooks": [{"type": "command", "command": _hook_command(), **manner}]}
        hooks.setdefault(event, []).append({"matcher": matcher, **group} if matcher else group)
    server = {"command": sys.executable, "args": [*_ARGUMENTS, "mcp", "--git-only"]}
    documents = {
        ".claude-plugin/marketplace.json": {
            "name": NAME,
            "owner": {"name": NAME},
            "plugins": [{"name": NAME, "source": f"./{NAME}"}],
        },
        f"{NAME}/.claude-plugin/plugin.json": {
            "name": NAME,
            "version": "1.0.0",
            "description": "Archives each session, and hands its evidence back after a compaction.",
        },
        f"{NAME}/{HOOKS_FILE}": {"hooks": hooks},
        f"{NAME}/.mcp.json": {"mcpServers": {NAME: server}},
    }
    return {path: json.dumps(value, indent=2) + "\n" for path, value in documents.items()}

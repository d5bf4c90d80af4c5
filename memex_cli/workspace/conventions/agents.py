"""The kinds of sub-agent: those that are built in, and those in `agents/*.md`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memex_cli.config.settings import user_folder
from memex_cli.errors import UsageError
from memex_cli.prompts import prompt
from memex_cli.text import one_line, readable
from memex_cli.workspace.conventions import files
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.repository import Repository

GENERAL, REVIEW = "general", "review"
_EDITING = ("edit_file", "write_file", "apply_patch")
# Other agents' names for tools. memex searches through the shell.
_TOOLS = {
    "read": ("read_file",),
    "bash": ("shell", "job"),
    **dict.fromkeys(("grep", "glob", "ls"), ("search",)),
    **dict.fromkeys(("edit", "multiedit", "edit_file"), ("edit_file", "apply_patch")),
    **dict.fromkeys(("write", "write_file"), ("write_file", "apply_patch")),
    "shell": ("shell", "job"),
    "todowrite": ("update_plan",),
}
_ALWAYS = ("read_experience", "search_experience", "compress_experience")


@dataclass(frozen=True)
class AgentKind:
    name: str
    description: str
    prompt: str = ""  # After the one that every sub-agent has.
    tools: frozenset[str] | None = None  # If given, the only ones. `search` is a shell that reads.
    forbidden: frozenset[str] = frozenset()
    model: str = ""
    max_steps: int = 150
    is_the_projects: bool = False  # It may have come with a clone.

    def allows(self, tool: str) -> bool:
        def is_among(names: frozenset[str]) -> bool:
            # `mcp__git` and `mcp__git__*` stand for all of a server's tools.
            return any(tool == name or tool.startswith(f"{name.rstrip('_*')}__") for name in names)

        if tool in _ALWAYS:
            return True
        return not is_among(self.forbidden) and (self.tools is None or is_among(self.tools))

    def may_use_server(self, name: str) -> bool:
        prefix = f"mcp__{name}"
        return self.tools is None or any(tool.startswith(prefix) for tool in self.tools)

    @property
    def only_searches(self) -> bool:
        return self.allows("search") and not self.allows("shell")

    @property
    def is_read_only(self) -> bool:
        return not any(map(self.allows, _EDITING[:2]))


def agent_kinds(
    repository: Repository, inventory: Inventory, with_own: bool = True
) -> dict[str, AgentKind]:
    """Find every kind, by name. The project's win over the user's, and those over the built-in."""
    places = reversed(files.downwards(repository, repository.folder))
    project = [place / name for place in places for name in (".agents", ".claude")]
    own = [user_folder(), files.claude_folder()]
    found: dict[str, AgentKind] = {}
    for folder in dict.fromkeys([*project, *(own if with_own else ())]):
        for path in files.markdown_under(folder / "agents"):
            label = files.label(path, repository)
            try:
                kind = _read(path, None if folder in own else repository)
            except UsageError as error:
                inventory.faulty("agent", label, str(error))
                continue
            if found.setdefault(kind.name, kind) is kind:
                inventory.loaded("agent", kind.name, label)
            else:
                inventory.skipped("agent", label, "a nearer one has the same name")
    for path in sorted((repository.root / ".codex" / "agents").glob("*.toml")):
        inventory.skipped("agent", files.label(path, repository), "only Markdown agents are read")
    reading = frozenset(_EDITING)
    built_in = [
        AgentKind(GENERAL, "does a piece of work, and may change files"),
        AgentKind("explore", "finds things out", prompt("explore"), forbidden=reading),
        AgentKind(
            REVIEW, "checks your diff against the request", prompt("review"), forbidden=reading
        ),
    ]
    return {kind.name: kind for kind in built_in} | found


def _read(path: Path, within: Repository | None) -> AgentKind:
    keys, body = files.split_front_matter(files.read(path, within))
    name, description, model, turns = (
        files.text_of(keys, key) for key in ("name", "description", "model", "maxturns")
    )
    if not description:
        raise UsageError("its front matter has no description")
    if turns and not re.fullmatch(r"[1-9]\d{0,5}", turns):
        raise UsageError(f"its maxTurns is no whole number above 0: {one_line(turns, 20)}")
    if model.startswith(("hf/", "gguf/")):
        raise UsageError("a sub-agent cannot have a model of its own in this process")
    tools, unwanted = keys.get("tools"), keys.get("disallowedtools")
    forbidden = frozenset(_tools_in(unwanted, "bash"))
    if isinstance(tools, dict):  # As opencode has it: all, but those that are switched off.
        off = [name for name, is_on in tools.items() if str(is_on).lower() != "true"]
        forbidden, tools = forbidden.union(_tools_in(off, "bash")), None
    if files.text_of(keys, "permissionmode") == "plan":
        forbidden |= set(_EDITING)
    return AgentKind(
        re.sub(r"[^\w:.-]+", "-", readable(name or path.stem)).lower(),
        description,
        body,
        None if tools in (None, "", "*", ["*"]) else frozenset(_tools_in(tools, "grep")),
        forbidden,
        model="" if model == "inherit" else model,
        max_steps=int(turns or AgentKind.max_steps),
        is_the_projects=within is not None,
    )


def _tools_in(given: Any, for_some_commands: str) -> Iterator[str]:
    """Yield the tools that a key lists, in memex's names.

    memex cannot hold a tool to a pattern. One such as `Bash(git log:*)` stands for the tool
    `for_some_commands`, which is chosen so that less is allowed and never more.
    """
    listed = " ".join(map(str, given)) if isinstance(given, list) else str(given or "")
    for name, pattern in re.findall(r"([\w*-]+)(\([^)]*\))?", listed):
        key = name.lower()
        if pattern and key in ("bash", "shell"):
            key = for_some_commands
        elif pattern and key in _TOOLS:
            raise UsageError(
                f"memex cannot hold a tool to a pattern: {one_line(name + pattern, 60)}"
            )
        yield from _TOOLS.get(key, (name,))

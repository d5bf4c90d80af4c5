"""Read hooks in the shape that Claude Code and Codex share."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from memex_cli.config.settings import user_folder
from memex_cli.errors import UsageError
from memex_cli.text import one_line
from memex_cli.text.documents import parse_json
from memex_cli.workspace.conventions import files
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.repository import Repository

EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Notification"),
    *("PostToolUse", "PostToolUseFailure", "PreCompact", "PostCompact", "Stop", "SessionEnd"),
    *("SubagentStart", "SubagentStop"),
)
Dialect = Literal["memex", "claude", "codex"]
PROJECT_FILES: dict[str, Dialect] = {
    ".claude/settings.json": "claude",
    ".claude/settings.local.json": "claude",
    ".codex/hooks.json": "codex",
}
_NOT_READ = {
    "permissions": "memex has its own approvals. To forbid a call, write a PreToolUse hook",
    "env": "memex sets no variables from this file",
    "enabledPlugins": "memex does not load plugins",
}


class Hook(Struct, frozen=True, kw_only=True):
    """A command to run at an event."""

    event: str = ""
    matcher: str = ""
    source: str = ""  # The file that it is from.
    dialect: Dialect = "memex"  # Whose names for tools it expects.
    command: str
    args: tuple[str, ...] | None = None  # With these, the command is a program and no shell line.
    timeout: Annotated[float, Meta(gt=0)] = 60
    condition: str = field(default="", name="if")  # Such as `Bash(git *)`.
    is_async: bool = field(default=False, name="async")
    once: bool = False

    def __post_init__(self) -> None:
        if not self.command.strip() or "\0" in self.line:
            raise ValueError("its command is empty, or holds a NUL character")

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.line, 80)}`"

    @property
    def line(self) -> str:
        return " ".join([self.command, *(self.args or ())])

    def matches(self, name: str) -> bool:
        """Whether the matcher takes a name. Plain names must be whole."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return name.lower() in re.split(r"[|, ]+", self.matcher.lower())
        return bool(re.search(self.matcher, name))


def of_project(repository: Repository, inventory: Inventory) -> list[Hook]:
    if repository.root == Path.home().resolve():  # Those files are the user's own.
        return []
    paths = {repository.root / name: dialect for name, dialect in PROJECT_FILES.items()}
    return _read_all(paths, repository, inventory)


def of_user(repository: Repository, inventory: Inventory) -> list[Hook]:
    """Read memex's own file; or, if there is none, those of Claude Code and Codex."""
    own = user_folder() / "hooks.json"
    others: dict[Path, Dialect] = {
        files.claude_folder() / "settings.json": "claude",
        files.codex_folder() / "hooks.json": "codex",
    }
    if not own.exists():
        return _read_all(others, repository, inventory)
    for path in filter(Path.exists, others):
        why = f"{files.label(own, repository)} is read in its place"
        inventory.skipped("hook", files.label(path, repository), why)
    return _read_all({own: "memex"}, repository, inventory)


def _read_all(
    paths: dict[Path, Dialect], repository: Repository, inventory: Inventory
) -> list[Hook]:
    found: list[Hook] = []
    is_off = False
    for path in filter(Path.exists, paths):
        source = files.label(path, repository)
        try:
            document = _parse(files.read(path, None))
        except UsageError as error:
            inventory.faulty("hook", source, str(error))
            continue
        if document.get("enabledPlugins") == {"memex@memex": True}:  # As `memex connect` leaves it.
            del document["enabledPlugins"]
        for key in sorted(_NOT_READ.keys() & document.keys()):
            inventory.skipped("settings", f"`{key}` in {source}", _NOT_READ[key])
        is_off = document.get("disableAllHooks", is_off) is True
        # A file of hooks alone is often written without the outer key.
        events = document.get("hooks", document if document.keys() & set(EVENTS) else {})
        found += _hooks_in(events, source, paths[path], inventory)
    for source in sorted({hook.source for hook in found} if is_off else ()):
        inventory.skipped("hook", source, "disableAllHooks is set")
    return [] if is_off else found


def _parse(text: str) -> dict[str, Any]:
    document = parse_json(text, "it")
    if not isinstance(document, dict):
        raise UsageError('it is not an object like {"hooks": {…}}')
    return document


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


def _hooks_in(events: Any, source: str, dialect: Dialect, inventory: Inventory) -> Iterator[Hook]:
    if not isinstance(events, dict):
        inventory.faulty("hook", source, "`hooks` is not an object with a key for each event")
        return
    for event, groups in events.items():
        name = f"{event} in {source}"
        if event not in EVENTS:
            near = [one for one in EVENTS if one.lower() == event.lower().replace("_", "")]
            if near:
                inventory.faulty("hook", name, f"the event is spelled {near[0]}")
            else:
                inventory.skipped("hook", name, "memex has no such event")
            continue
        for group in groups if isinstance(groups, list) else [groups]:
            try:
                checked = msgspec.convert(group, _Group)
                fields = {"event": event, "source": source, "dialect": dialect}
                yield from _hooks_of(checked, fields, inventory)
            except msgspec.ValidationError as error:
                inventory.faulty("hook", name, str(error).replace("$.", ""))
            except re.error as error:
                inventory.faulty("hook", name, f"its matcher is no regular expression: {error}")


def _hooks_of(group: _Group, fields: dict[str, str], inventory: Inventory) -> Iterator[Hook]:
    matcher = unicodedata.normalize("NFKC", group.matcher or "").strip()
    if matcher != "*":
        re.compile(matcher)
    for given in group.hooks:
        kind = given.get("type", "command")
        if kind == "command":
            given = {key: value for key, value in given.items() if value is not None}
            yield msgspec.convert(given | fields | {"matcher": matcher}, Hook, strict=False)
        else:
            name = f"a {kind} hook for {fields['event']} in {fields['source']}"
            inventory.faulty("hook", name, "memex runs only hooks of the type `command`")

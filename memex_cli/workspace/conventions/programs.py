"""All that a repository would have memex start: its hooks, its MCP servers, and their scripts."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memex_cli.config import mcp_json
from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import UsageError
from memex_cli.events import to_builtins
from memex_cli.workspace.conventions import hooks
from memex_cli.workspace.conventions.hooks import Hook
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.repository import Repository

FILES = (*hooks.PROJECT_FILES, mcp_json.FILE)
# A hook's script often loads the ones beside it.
_SCRIPT_FOLDERS = (".claude/hooks", ".codex/hooks")
_ROOT = re.compile(
    r"\$\{(?:CLAUDE|MEMEX)_PROJECT_DIR[^}]*\}|\$(?:CLAUDE|MEMEX)_PROJECT_DIR|\$\{?PWD\}?"
    r"|\$\(git rev-parse --show-toplevel[^)]*\)|\$\{workspaceFolder\}"
)
_DEFAULT = re.compile(r"\$\{\w+:-([^}]*)\}")
_SCRIPT = re.compile(r"\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|rb|pl|php|lua|jq|awk|jar|go)$")
_MODULE = re.compile(r"\bpython[\d.]*(?: -[A-Zu]+)* -m ([\w.]+)")
_WRITTEN = re.compile(r">>?\s*[^\s;&|]+")
# An install replaces these, and would end the trust each time.
_INSTALLED = {"node_modules", ".venv", "venv"}


@dataclass(frozen=True)
class Programs:
    root: Path
    hooks: list[Hook]  # The repository's, and those of the user's that run one of its scripts.
    servers: dict[str, McpServer]
    own_hooks: list[Hook]  # The user's others, which need no trust.
    scripts: list[Path]

    @classmethod
    def of(
        cls, repository: Repository, inventory: Inventory | None = None, with_own: bool = True
    ) -> "Programs":
        inventory = inventory or Inventory()
        root = repository.root
        guarded = hooks.of_project(repository, inventory)
        own: list[Hook] = []
        for hook in hooks.of_user(repository, inventory) if with_own else ():
            is_of_clone = not repository.is_too_wide and any(_scripts_in(hook.line, root))
            (guarded if is_of_clone else own).append(hook)
        servers = _servers(root, inventory)
        lines = [hook.line for hook in guarded]
        lines += [shlex.join([one.command, *one.args]) for one in servers.values() if one.command]
        scripts = {path for line in lines for path in _scripts_in(line, root)}
        for folder in _SCRIPT_FOLDERS if guarded else ():
            scripts.update(filter(_is_script, (root / folder).rglob("*")))
        return cls(root, guarded, servers, own, sorted(scripts))

    def __bool__(self) -> bool:
        return bool(self.hooks or self.servers)

    @property
    def paths(self) -> list[Path]:
        """What the agent may not write, whether it exists or not."""
        return [*(self.root / name for name in FILES), *self.scripts]

    def fingerprint(self) -> bytes:
        """Tie trust to what would run, with the scripts as they are at this moment."""
        scripts = {os.path.relpath(path, self.root): _digest(path) for path in self.scripts}
        terms = [str(self.root), self.hooks, self.servers, scripts]
        return hashlib.sha256(json.dumps(to_builtins(terms), sort_keys=True).encode()).digest()


def _servers(root: Path, inventory: Inventory) -> dict[str, McpServer]:
    try:
        servers, skipped = mcp_json.read(root / mcp_json.FILE)
    except UsageError as error:
        inventory.faulty("mcp", mcp_json.FILE, str(error).replace(str(root / mcp_json.FILE), "it"))
        return {}
    for name, why in skipped.items():
        inventory.faulty("mcp", f"{name} in {mcp_json.FILE}", why)
    return servers


def _scripts_in(line: str, root: Path) -> Iterator[Path]:
    """Yield the repository's scripts that a command line names, also those yet to be written."""
    line = _WRITTEN.sub("", _DEFAULT.sub(r"\1", _ROOT.sub(".", line)))
    # Split both ways, since a name may have spaces, or lie in the quotes of `bash -c`.
    words = re.findall(r"[^\s;&|()<>`'\"=]+", re.sub(r"(?<=\.)[\"'](?=/)", "", line))
    with suppress(ValueError):
        words += shlex.split(line)
    for module in _MODULE.findall(line):
        name = module.replace(".", "/")
        words += [one for one in (f"./{name}.py", f"./{name}/__main__.py") if (root / one).exists()]
    for word in words:
        path = Path(os.path.normpath(root / word))
        if "\0" in word or not path.is_relative_to(root) or _INSTALLED & set(path.parts):
            continue
        is_plain_path = re.fullmatch(r"[\w./-]*/[\w.-]+", word)
        is_awaited = is_plain_path and _SCRIPT.search(word) and not os.path.lexists(path)
        if _is_script(path) or is_awaited:
            yield path


def _is_script(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return False
    with suppress(OSError), path.open("rb") as file:
        return bool(_SCRIPT.search(path.name)) or file.read(4).startswith((b"#!", b"\x7fELF"))
    return False


def _digest(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""

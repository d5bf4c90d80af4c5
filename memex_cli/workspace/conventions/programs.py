"""All that a repository would have memex start: its hooks, its MCP servers, and their scripts."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from memex_cli.bash.invocations import invocations
from memex_cli.config import mcp_json
from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import UsageError
from memex_cli.events import to_builtins
from memex_cli.workspace.conventions import files, hooks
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
_BUILT = {"dist", "build", "target", "out"}
_INTERPRETER = re.compile(r"(ba|z)?sh|source|\.|python[\d.]*|node|bun|deno|tsx|ruby|perl|php")
_FOLDER = re.compile(
    r"(?:\bcd|--directory|--project|--prefix|--cwd|-C)[ =]+([^;&|]+?)(?= |$|[;&|])"
)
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
            is_of_clone = not repository.is_too_wide and _runs_file_of(hook.line, root)
            (guarded if is_of_clone else own).append(hook)
        servers = _servers(root, inventory)
        _note_unread(repository, inventory)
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
        """What the agent may not write."""
        folders = [self.root / name for name in _SCRIPT_FOLDERS if self.hooks]
        # A build must be able to write its output. That only ends the trust.
        sources = (s for s in self.scripts if not _BUILT & set(s.relative_to(self.root).parts))
        existing = [path for path in (*folders, *sources) if os.path.lexists(path)]
        return [*(self.root / name for name in FILES), *existing]

    def fingerprint(self) -> bytes:
        """Tie trust to what would run, with the scripts as they are at this moment."""
        scripts = {os.path.relpath(path, self.root): _digest(path) for path in self.scripts}
        terms = [str(self.root), self.hooks, self.servers, scripts]
        return hashlib.sha256(json.dumps(to_builtins(terms), sort_keys=True).encode()).digest()


def _note_unread(repository: Repository, inventory: Inventory) -> None:
    """Name the hooks and servers in places from which memex takes none."""
    folders = files.downwards(repository, repository.folder)[1:]
    unread = {folder / name: "only the root's is read" for folder in folders for name in FILES}
    unread[repository.root / ".codex/config.toml"] = "move its hooks to .codex/hooks.json"
    for path, why in unread.items():
        with suppress(UsageError):
            if re.search(r'"(hooks|mcpServers)"|\[hooks\.[A-Z]', files.read(path, None)):
                inventory.faulty("hook", files.label(path, repository), why)


def _servers(root: Path, inventory: Inventory) -> dict[str, McpServer]:
    try:
        servers, skipped = mcp_json.read(root / mcp_json.FILE)
    except UsageError as error:
        inventory.faulty("mcp", mcp_json.FILE, str(error).replace(str(root / mcp_json.FILE), "it"))
        return {}
    for name, why in skipped.items():
        inventory.faulty("mcp", f"{name} in {mcp_json.FILE}", why)
    return servers


def _runs_file_of(line: str, root: Path) -> bool:
    """Whether a command line starts one of the repository's files, and does not just name it."""
    with suppress(RecursionError, ValueError):
        for one in invocations(f"r={shlex.quote(str(root))}; {_ROOT.sub('${r}', line)}", root):
            program, rest = one.program, one.words[1:]
            operands = (word for word in rest if not word.startswith("-"))
            started = next(operands, "") if _INTERPRETER.fullmatch(one.words[0]) else ""
            for word in filter(None, (program if "/" in program else "", started)):
                if one.path(word).is_relative_to(root) and os.path.isfile(one.path(word)):  # noqa: PTH113
                    return True
    return False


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
    folders = [root, *(root / re.sub("[\"']", "", name) for name in _FOLDER.findall(line))]
    for folder, word in product(folders, words):
        path = Path(os.path.normpath(folder / word))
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

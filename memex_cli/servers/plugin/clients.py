"""Install and remove the plugin by a client's own commands, as a list of changes to show first."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from memex_cli.config.settings import user_store
from memex_cli.errors import MemexError, UsageError
from memex_cli.servers.hook import log
from memex_cli.servers.plugin.files import HOOKS_FILE, NAME, PLUGIN, contents
from memex_cli.text.documents import expanded, read_document

_COMMAND_SECONDS = 60
# A table up to its last key, past blank lines and comments. Those after that are the next one's.
_TRUST = re.compile(
    rf"""^[ \t]*\[hooks\.state\.["']{PLUGIN}:.*\n?"""
    r"(?:(?>(?:\s|#.*)*)[^\s\[].*\n?)*(?:\r?\n)?",
    re.M,
)


@dataclass(frozen=True)
class Change:
    text: str
    make: Callable[[], object]


@dataclass(frozen=True)
class Client:
    name: str  # As `memex connect` takes it.
    title: str  # Also the name of its transcripts' format.
    program: str
    install: str  # Its subcommand that installs a plugin.
    variable: str  # The one that moves its home.
    settings: str  # Its file of them, in its home.
    afterwards: str  # What is left for the user to do.

    @property
    def folder(self) -> Path:
        """The marketplace. Each client has a copy, so that either can be removed alone."""
        return user_store().with_name("plugins") / self.name

    @property
    def home(self) -> Path:
        return expanded(os.environ.get(self.variable) or f"~/.{self.program}")

    @property
    def is_installed(self) -> bool:
        return bool(shutil.which(self.program))

    def outdated(self) -> dict[Path, str]:
        """Return the plugin's files that are missing or differ, each with its right text."""
        wanted = {self.folder / name: text for name, text in contents().items()}
        return {
            path: text
            for path, text in wanted.items()
            if not (path.is_file() and path.read_bytes() == text.encode())
        }

    def run(self, *words: str) -> None:
        """Run one of the client's `plugin` commands, where no repository's settings apply."""
        command = [self.program, "plugin", *words]
        try:
            done = subprocess.run(
                command,
                cwd=Path.home(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_COMMAND_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MemexError(f"`{shlex.join(command)}` failed: {error}") from error
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip())[-500:]
            raise MemexError(f"`{shlex.join(command)}` failed: {said}")

    def setting(self, *keys: str) -> object:
        """Look a value up in the client's settings. Its `list` commands fail if our folder goes."""
        path = self.home / self.settings
        try:
            text = read_document(path).strip() if path.exists() else ""
            value = json.loads(text) if text and path.suffix == ".json" else tomllib.loads(text)
        except ValueError as error:
            raise UsageError(f"Cannot read {path}: {error}.") from error
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def has_plugin(self) -> bool:
        """Whether it is enabled. Codex runs a copy of its own, which must be up to date too."""
        if self is CLAUDE_CODE:
            return bool(self.setting("enabledPlugins", PLUGIN))
        copies = (self.home / "plugins" / "cache" / NAME).glob(f"{NAME}/*/{HOOKS_FILE}")
        is_current = contents()[f"{NAME}/{HOOKS_FILE}"] in map(_text, copies)
        return is_current and bool(self.setting("plugins", PLUGIN, "enabled"))

    def has_marketplace(self) -> bool:
        """Whether the client knows our folder. Another marketplace of that name is left alone."""
        key = "extraKnownMarketplaces" if self is CLAUDE_CODE else "marketplaces"
        source = self.setting(key, NAME, "source")
        place = source.get("path") if isinstance(source, dict) else source
        if source and os.path.realpath(str(place)) != os.path.realpath(self.folder):
            raise UsageError(
                f"{self.title} has another marketplace named {NAME}. To give its name up: "
                f"{self.program} plugin marketplace remove {NAME}"
            )
        return bool(source)

    def command(self, *words: str) -> Change:
        line = shlex.join([self.program, "plugin", *words])
        return Change(f"Run     {line}", partial(self.run, *words))


CLAUDE_CODE = Client(
    "claude-code",
    "Claude Code",
    "claude",
    "install",
    "CLAUDE_CONFIG_DIR",
    "settings.json",
    "It takes effect in Claude Code's next session.",
)
CODEX = Client(
    "codex",
    "Codex",
    "codex",
    "add",
    "CODEX_HOME",
    "config.toml",
    "Start `codex` and trust memex's hooks in the dialog that it shows, or under /hooks. "
    "Until then Codex skips them, and `codex exec` does so without a word.",
)
CLIENTS = {client.name: client for client in (CLAUDE_CODE, CODEX)}


def to_connect(client: Client) -> list[Change]:
    """List what it takes to connect a client. That is nothing if it is connected."""
    if not client.is_installed:
        raise UsageError(
            f"{client.title} is not installed: there is no `{client.program}` on the PATH."
        )
    outdated = client.outdated()
    changes = [Change(f"Write   {p}", partial(_write, p, text)) for p, text in outdated.items()]
    if not client.has_marketplace():
        changes.append(client.command("marketplace", "add", str(client.folder)))
    if changes or not client.has_plugin():
        changes.append(client.command(client.install, PLUGIN))
    return changes


def to_remove(client: Client) -> list[Change]:
    """List what it takes to remove the plugin, with what the client's own commands leave."""
    changes = []
    if client.has_marketplace() and client.is_installed:
        if client is CODEX:  # Claude Code removes a plugin with its marketplace.
            changes.append(client.command("remove", PLUGIN))
        changes.append(client.command("marketplace", "remove", NAME))
    settings = client.home / client.settings
    if client is CODEX and settings.is_file() and _TRUST.search(_text(settings)):
        changes.append(Change(f"Edit    {settings}: drop its trust", partial(_untrust, settings)))
    plugins = client.home / "plugins"
    own = [plugins / "cache" / NAME, plugins / "data" / f"{NAME}-{NAME}", client.folder]
    own.append(log.mark_of(client.title))
    if not any(other.folder.exists() for other in CLIENTS.values() if other is not client):
        own.append(log.folder())
    return changes + [Change(f"Delete  {p}", partial(_delete, p)) for p in own if p.exists()]


def _write(path: Path, text: str) -> None:
    user_store().parent.mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    for folder in (user_store().with_name("plugins"), user_store().parent):
        with suppress(OSError):  # It goes only if it is empty.
            folder.rmdir()


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _untrust(settings: Path) -> None:
    """Drop the tables in which Codex trusts the hooks. It has no command for that."""
    text = _TRUST.sub("", _text(settings))
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise MemexError(f"Take the tables that name {PLUGIN} out of {settings}.") from error
    real = settings.resolve()
    draft = real.with_name(f"{real.name}.new")
    draft.touch(0o600)
    draft.write_bytes(text.encode(errors="surrogateescape"))
    shutil.copymode(real, draft)
    draft.replace(real)

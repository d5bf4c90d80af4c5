"""Let commands change git's config, and save only the changes that can run no program.

In the sandbox a link is mounted over each config file, and leads to a private copy. git follows it
and works as usual. The real file, which is all that the user's git reads, gets only what `git_keys`
allows, when a command reports. Where no link can be mounted, the file stays read-only.
"""

import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from memex_cli.errors import CheckpointError
from memex_cli.sandbox.git_keys import Config, Judge, addresses
from memex_cli.sandbox.layout import Layout
from memex_cli.sandbox.tool_settings import git_entries, git_text, without_url_credentials
from memex_cli.text import decode, encode, one_line, printable
from memex_cli.workspace.git import run_git
from memex_cli.workspace.protected import real
from memex_cli.workspace.repository import Repository

_LINKER = Path(__file__).with_name("linker.py")
_LARGEST = 1_000_000
_LINK_SECONDS = 30


@dataclass
class _Copy:
    name: str
    source: bytes | None = None  # The real file, when the two last agreed.
    given: bytes = b""  # The copy at that time.


class GitConfigs:
    def __init__(self, repository: Repository, layout: Layout, warn: Callable[[str], None]) -> None:
        self._repository = repository
        self._layout = layout
        self._warn = warn
        self._links = layout.git_configs / uuid4().hex[:8]  # Two processes may share a layout.
        self._folder = self._links / "copies"
        # Commands find the copies inside the repository, so that `cp -r` of it takes its own along.
        self._place = real(repository.store_folder) / "git-config"
        self._copies: dict[Path, _Copy] = {}
        self._refusals: list[str] = []

    def among(self, protected: Iterable[Path]) -> list[Path]:
        """Pick out the config files of git directories, which get a copy."""
        if not self._place.parent.is_dir():
            return []
        named = (path for path in protected if path.name in ("config", "config.worktree"))
        return [path for path in named if path.is_file() and path.with_name("HEAD").exists()]

    def mounts(self) -> dict[Path, tuple[str, Path]]:
        """Make the folders for the links and the copies, and return how they are mounted."""
        self._place.mkdir(exist_ok=True)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return {self._links: ("--ro-bind", self._links), self._place: ("--bind", self._folder)}

    def attach(self, pid: int, files: Iterable[Path]) -> bool:
        """Cover the files in the sandbox that a process is in, and say whether all now are."""
        pairs: list[Path] = []
        try:
            for file in files:
                if not Path(f"/proc/{pid}/root{file}").is_symlink():
                    pairs += [self._link_for(file), file]
            if pairs:
                command = [sys.executable, "-IS", str(_LINKER), str(pid), *map(str, pairs)]
                subprocess.run(command, check=True, capture_output=True, timeout=_LINK_SECONDS)
        except (OSError, subprocess.SubprocessError):
            return False
        return True

    def _link_for(self, file: Path) -> Path:
        copy = self._copies.setdefault(file, _Copy(hashlib.sha256(bytes(file)).hexdigest()[:12]))
        self._sync(file, copy)
        link = self._links / copy.name
        if not link.is_symlink():
            link.symlink_to(os.path.relpath(self._place / copy.name, file.parent))
        return link

    def sync(self) -> None:
        """Save what commands have changed, and show them what the user has."""
        for file, copy in self._copies.items():
            with suppress(OSError):  # The git directory has gone.
                self._sync(file, copy)

    def take_refusals(self) -> list[str]:
        """Return a sentence for each change that was not saved, since the last call."""
        self.sync()
        taken, self._refusals = self._refusals, []
        return taken

    def close(self) -> None:
        self.sync()
        self._copies.clear()
        shutil.rmtree(self._links, ignore_errors=True)

    def _sync(self, file: Path, copy: _Copy) -> None:
        now = _read_untrusted(self._folder / copy.name) if copy.source is not None else None
        agrees = now is not None and file.read_bytes() == copy.source
        if now is not None and now != copy.given:
            agrees = self._save(file, copy.given, now) and agrees
        source = file.read_bytes()
        if now is None or not agrees:
            now = _with_fixed_hooks(source)
            descriptor, draft = tempfile.mkstemp(dir=self._folder)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(now)
            Path(draft).replace(self._folder / copy.name)
        copy.source, copy.given = source, now

    def _save(self, file: Path, given: bytes, now: bytes) -> bool:
        """Carry the allowed changes over to the real file, and say whether that was all."""
        top = self._repository.top if file.parent == self._repository.common else None
        try:
            before = _parsed(given)
            changes, refused = Judge(self._layout.writable, top).sort(before, _parsed(now))
            if changes:
                self._write(file, changes)
        except (CheckpointError, OSError) as error:
            self._refusals.append(f"The change to git's config was not saved: {error}")
            return False
        for address in sorted(addresses(changes) - addresses(before)):
            shown = printable(one_line(without_url_credentials(address), 200))
            self._warn(f"A command has given git a new remote address: {shown}")
        if refused:
            self._refusals.append(
                f"Not saved in git's config: {one_line(', '.join(refused), 300)}. The sandbox "
                "keeps only settings that cannot make the user's git run a program, and no remote "
                "in a folder that you can write. `git -c KEY=VALUE` holds for one command; "
                'saving it needs access="full".'
            )
        return not refused

    def _write(self, file: Path, changes: Config) -> None:
        """Change the real file in place, under git's lock. Replacing it would shed its mounts."""
        lock = file.with_name(f"{file.name}.lock")
        lock.touch(exist_ok=False)
        try:
            old = file.read_bytes()
            with tempfile.TemporaryDirectory(dir=self._place.parent) as folder:
                new = _edited(Path(folder, "draft"), old, changes)
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_NOFOLLOW), "wb") as stream:
                stream.write(new.ljust(len(old), b"\n"))  # A reader never finds the old end.
                stream.truncate(len(new))
        finally:
            lock.unlink(missing_ok=True)


def _edited(draft: Path, data: bytes, changes: Config) -> bytes:
    """Have git make the changes, which keeps the user's comments and order."""
    draft.write_bytes(data)
    present = _parsed(data)
    command = ["config", "--file", str(draft)]
    for key, values in changes.items():
        if key in present and not values:
            run_git(Path("/"), [*command, "--unset-all", "--", key])
        for position, value in enumerate(values):
            run_git(
                Path("/"), [*command, "--add" if position else "--replace-all", "--", key, value]
            )
    return draft.read_bytes()


def _parsed(data: bytes) -> Config:
    config: Config = {}
    for key, value in git_entries(decode(data)):
        config.setdefault(key, []).append(value)
    return config


def _with_fixed_hooks(data: bytes) -> bytes:
    """Repeat `core.hooksPath`, since git refuses to set a key that stands twice.

    husky sets it at each `npm install`, and stops if it cannot. Otherwise it would go on to write
    the protected hooks, and fail the install.
    """
    with suppress(CheckpointError):
        if b"hookspath" in data.lower():
            own = [entry for entry in git_entries(decode(data)) if entry[0] == "core.hookspath"]
            return data + encode(f"\n{git_text(tuple(own[-1:]))}")
    return data


def _read_untrusted(path: Path) -> bytes | None:
    """Read a file that a command may have removed, or swapped for a link or a pipe."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST:
                return os.read(descriptor, _LARGEST)
        finally:
            os.close(descriptor)
    return None

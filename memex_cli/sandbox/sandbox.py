"""Start each command at the level of access that it was granted."""

import re
import shutil
import stat
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

from memex_cli.errors import SandboxError
from memex_cli.protocols import Access
from memex_cli.sandbox import bubblewrap, seatbelt
from memex_cli.sandbox.layout import Layout, lay_out
from memex_cli.sandbox.process import Process, Supervisor
from memex_cli.sandbox.sweeper import Sweeper
from memex_cli.settings import Settings
from memex_cli.workspace.protected import Protected, credentials, real
from memex_cli.workspace.repository import Repository

_NO_WRITE = re.compile(
    rb"(?i)read-?only (file ?system|database)|\bEROFS|resource busy|not permitted"
)
_NO_READ = re.compile(rb"(?i)permission denied|no such file|cannot access")
_NO_NETWORK = re.compile(
    rb"(?i)network is unreachable|(not|n't|to) resolve|name resolution|name or service not known"
    rb"|nodename nor servname|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED)|connection refused"
    rb"|(failed|unable|n't|cannot) (to )?connect|no such host|dns error"
)


class Sandbox:
    """Without a layout nothing is confined, but commands still end with memex."""

    def __init__(self, repository: Repository, environ: Mapping[str, str]) -> None:
        self.layout: Layout | None = None
        self.network = False
        self.protected = Protected(repository)
        self.repository, self._environ = repository, environ
        self._running: dict[Access, tuple[object, Supervisor]] = {}
        self._processes: list[tuple[Access, Process]] = []
        self._sweeper = Sweeper(repository)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def confine(self, settings: Settings, session: str) -> None:
        """Turn the sandbox on. Starting it is the self-test, and raises if that fails."""
        if not shutil.which(seatbelt.PROGRAM if sys.platform == "darwin" else "bwrap"):
            raise SandboxError("bubblewrap is not installed (apt install bubblewrap).")
        extra = [self.repository.resolve(folder) for folder in settings.add_dir]
        try:
            if self.repository.common:  # A folder can be protected only if it exists.
                (self.repository.common / "hooks").mkdir(exist_ok=True)
            self.layout = lay_out(self.repository, extra, session, self._environ)
            self.network = settings.network
            self._supervisor(self.granted("sandbox"), self.protected.paths())
        except (SandboxError, OSError) as error:
            self.layout = None
            raise SandboxError(f"Its self-test failed: {error}") from error

    def granted(self, asked: Access) -> Access:
        """Return the access that a command really gets if it runs."""
        if self.layout is None:
            return "full"
        return "network" if self.network and asked == "sandbox" else asked

    def start(self, argv: Sequence[str], asked: Access) -> Process:
        access, environ = self.granted(asked), dict(self._environ)
        self._sweeper.sweep(is_idle=not self._has_jobs())
        protected, guarded = self.protected.paths(), []
        if self.layout and access != "full":
            environ = self.layout.environment(environ, access == "network")
            guarded = [path for path in protected if self._is_shared(path)]
        self._sweeper.watch(guarded)
        # An earlier command may have removed it, and no other folder is a safe stand-in.
        self.repository.folder.mkdir(parents=True, exist_ok=True)
        process = self._supervisor(access, protected).start(argv, self.repository.folder, environ)
        self._processes.append((access, process))
        return process

    def _has_jobs(self) -> bool:
        self._processes = [pair for pair in self._processes if pair[1].is_alive]
        return bool(self._processes)

    def _is_shared(self, path: Path) -> bool:
        return bool(self.layout and _is_under(path, self.layout.shared))

    def _supervisor(self, access: Access, protected: list[Path]) -> Supervisor:
        hidden = credentials()
        state: object = None
        if access != "full" and sys.platform == "linux":
            # A mount needs a file to sit on, and falls off if the user replaces that file, as
            # `git config` does. The sandbox is then built again, at the cost of its jobs.
            protected = [p for p in protected if self._is_shared(p) and _identity(p)]
            hidden = [path for path in hidden if _identity(path)]
            state = [(path, _identity(path)) for path in (*protected, *hidden)]
        if access in self._running:
            built_for, supervisor = self._running[access]
            if built_for == state and supervisor.is_alive:
                return supervisor
            for level, process in self._processes:
                process.is_lost |= level == access and process.exit_code is None
            self._running.pop(access)[1].close()
        wrapper = []
        if self.layout and access != "full":
            system = seatbelt if sys.platform == "darwin" else bubblewrap
            wrapper = system.command(self.layout, protected, hidden, access == "network")
            wrapper[0] = shutil.which(wrapper[0]) or wrapper[0]
        self._running[access] = state, Supervisor(wrapper)
        return self._running[access][1]

    def sweep(self) -> list[Path]:
        """Return the protected paths that commands have written since, and that are put back."""
        self._sweeper.sweep(is_idle=False)
        return self._sweeper.take()

    def locate(self, written: str) -> Path:
        """Return the real file that a command would mean by a path."""
        path = self.repository.resolve(written)
        if self.layout is None or sys.platform != "linux" or self._is_shared(path):
            return path
        private = bubblewrap.private_folders(self.layout)
        through = [*bubblewrap.kept(self.layout), *self.layout.writable]
        for seen in sorted(private, reverse=True):
            inside = [folder for folder in through if folder.is_relative_to(seen)]
            if path.is_relative_to(seen) and not any(map(path.is_relative_to, inside)):
                return real(private[seen] / path.relative_to(seen))
        return path

    def explain(self, output: bytes, command: str, asked: Access) -> str:
        """Say what the sandbox may have had to do with a command's output, and how to ask."""
        access, text = self.granted(asked), output[:20_000] + output[-20_000:]
        if access == "full":
            return ""
        home, named = Path.home(), command + text.decode(errors="replace")
        secret = (str(p.relative_to(home)) for p in credentials() if p.is_relative_to(home))
        if _NO_WRITE.search(text):
            why = "only the repository and $TMPDIR are writable, and not git's hooks or config"
        elif _NO_READ.search(text) and any(f"/{name}" in named for name in secret):
            why = "credential files cannot be read"
        elif access == "sandbox" and _NO_NETWORK.search(text):
            return _advice("there is no network, only a loopback of its own", "network")
        else:
            return ""
        return _advice(why, "full")

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1][1].close()
        self._sweeper.sweep(is_idle=not self._has_jobs())
        self._sweeper.watch([])


def _advice(why: str, access: Access) -> str:
    ask = f'If the task needs more, call shell again with access="{access}"; the user decides.'
    return f"[This ran in a sandbox, where {why}. {ask}]"


@lru_cache(1024)
def _is_under(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(map(path.is_relative_to, folders))


def _identity(path: Path) -> tuple[int, int] | None:
    """Return None for what cannot be mounted on. A file's number alone is soon used again."""
    try:
        status = path.lstat()
    except OSError:
        return None
    if stat.S_ISLNK(status.st_mode):
        return None
    return status.st_ino, status.st_ctime_ns * stat.S_ISREG(status.st_mode)

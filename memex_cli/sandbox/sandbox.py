"""Start each command at the level of access that it was granted."""

import shutil
import stat
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

from memex_cli.config.settings import Settings
from memex_cli.errors import SandboxError
from memex_cli.protocols import Access
from memex_cli.sandbox import bubblewrap, seatbelt
from memex_cli.sandbox.git_config import GitConfigs
from memex_cli.sandbox.home import Home, HomeView
from memex_cli.sandbox.layout import Layout, lay_out
from memex_cli.sandbox.ports import Ports
from memex_cli.sandbox.process import Process, Supervisor
from memex_cli.sandbox.sweeper import Sweeper
from memex_cli.sandbox.tool_settings import registry_variables
from memex_cli.workspace.protected import Protected, is_under, real
from memex_cli.workspace.repository import Repository


class _Level(NamedTuple):
    access: Access
    is_read_only: bool = False


@dataclass(frozen=True)
class _Plan:
    """How a sandbox is built, and what a running one is compared with."""

    command: Callable[[bool], list[str]]  # Given whether it has the network.
    barriers: object = None  # Once these have changed, a running sandbox is no longer safe.
    sights: object = None  # Once these have, it only shows the home folder as it was.
    # Git's config files, with their identities. One that is replaced can be covered again.
    configs: Mapping[Path, object] = field(default_factory=dict)


class Sandbox:
    """Starts commands, with one supervisor for each level of access.

    Without a layout nothing is confined, but commands still end with memex.
    """

    def __init__(
        self, repository: Repository, environ: Mapping[str, str], add_dir: Sequence[str] = ()
    ) -> None:
        self.layout: Layout | None = None
        self.network = False  # It may be granted at any time. Running commands keep what they had.
        self.on_warning: Callable[[str], None] = lambda text: None  # Any thread may call it.
        self.ports = Ports(self._warn)
        self._git_configs: GitConfigs | None = None
        self.protected = Protected(repository)
        self.repository = repository
        self._environ = environ
        own = [] if repository.is_too_wide else [repository.root, repository.common]
        # The user's folders that the agent may write unasked.
        self.shared = [*filter(None, own), *map(repository.resolve, add_dir)]
        self._registries: dict[str, str] = {}
        self._plans: dict[bool, tuple[object, _Plan]] = {}  # By whether they are read-only.
        self._running: dict[_Level, tuple[_Plan, Supervisor]] = {}
        self._processes: list[tuple[_Level, Process]] = []
        self._sweeper = Sweeper(repository)

    @cached_property
    def home(self) -> Home:
        return Home(self.repository, self._environ, self.shared)

    @property
    def is_read_only(self) -> bool:
        """Whether even the working folder is not the agent's to write."""
        return not is_under(self.repository.folder, self.shared)

    def _warn(self, text: str) -> None:
        self.on_warning(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def confine(self, settings: Settings, session: str) -> None:
        """Turn the sandbox on. Starting it is the self-test, and raises if that fails."""
        if sys.platform == "darwin" and not shutil.which(seatbelt.PROGRAM):
            raise SandboxError(f"{seatbelt.PROGRAM} is missing.")
        if sys.platform != "darwin" and not shutil.which("bwrap"):
            raise SandboxError("bubblewrap is not installed.")
        self._registries = registry_variables(self._environ, settings.keep_env)
        try:
            common = self.repository.common
            if common and common in self.shared:  # A folder can be protected only if it exists.
                (common / "hooks").mkdir(exist_ok=True)
            self.layout = lay_out(self.repository, self.shared, session, self._environ)
            self.network = settings.network
            if sys.platform == "linux":
                self._git_configs = GitConfigs(self.repository, self.layout, self._warn)
            self._supervisor(_Level(self.granted("sandbox")), self.protected.paths())
        except (SandboxError, OSError) as error:
            self.layout = self._git_configs = None
            raise SandboxError(f"Its self-test failed: {error}") from error

    def granted(self, asked: Access) -> Access:
        """Return the access that a command really gets if it runs."""
        if self.layout is None:
            return "full"
        return "network" if self.network and asked == "sandbox" else asked

    def start(self, argv: Sequence[str], asked: Access, read_only: bool = False) -> Process:
        """Start a command. With `read_only`, it can write only the private folders."""
        access = self.granted(asked)
        if read_only and access == "full":
            raise SandboxError("Not run: with no sandbox, nothing can keep a command read-only.")
        level = _Level(access, read_only)
        environ = dict(self._environ)
        self._sweeper.sweep(is_idle=not self.has_jobs())
        if self._git_configs:
            self._git_configs.sync()
        protected = self.protected.paths()
        guarded: list[Path] = []
        if self.layout and access != "full":
            layout = replace(self.layout, is_read_only=read_only)
            environ = layout.environment(environ | self._registries, access == "network")
            if sys.platform == "darwin":
                environ |= seatbelt.variables(self.layout, self.home.view())
            guarded = [path for path in protected if self._is_shared(path)]
        self._sweeper.watch(guarded)
        # An earlier command may have removed it, and no other folder is a safe stand-in.
        self.repository.folder.mkdir(parents=True, exist_ok=True)
        supervisor = self._supervisor(level, protected)
        self.ports.refresh()  # The command may want a port that has just been opened, or freed.
        process = supervisor.start(argv, self.repository.folder, environ)
        self._processes.append((level, process))
        return process

    def has_jobs(self) -> bool:
        self._processes = [pair for pair in self._processes if pair[1].is_alive]
        return bool(self._processes)

    def _is_shared(self, path: Path) -> bool:
        return bool(self.layout and is_under(path, self.layout.shared))

    def _supervisor(self, level: _Level, protected: list[Path]) -> Supervisor:
        plan = _Plan(lambda network: [])
        if self.layout and level.access != "full":
            plan = self._planned(replace(self.layout, is_read_only=level.is_read_only), protected)
            # Jobs at the other level of access rely on the same barriers.
            for other in list(self._running):
                if other.access != "full" and other.is_read_only == level.is_read_only:
                    self._mend_or_retire(other, plan)
        if level in self._running:
            built, supervisor = self._running[level]
            if supervisor.is_alive and (built.sights == plan.sights or not supervisor.is_idle):
                return supervisor
            self._retire(level)
        wrapper = plan.command(level.access == "network")
        if wrapper:
            wrapper[0] = shutil.which(wrapper[0]) or wrapper[0]
        supervisor = Supervisor(wrapper)
        self._running[level] = plan, supervisor
        if wrapper and sys.platform == "linux":
            self.ports.add(supervisor, has_network=level.access == "network")
            self._cover_configs(supervisor, plan)
        return supervisor

    def _cover_configs(self, supervisor: Supervisor, plan: _Plan) -> bool:
        return bool(self._git_configs and self._git_configs.attach(supervisor.pid, plan.configs))

    def _mend_or_retire(self, level: _Level, plan: _Plan) -> None:
        built, supervisor = self._running[level]
        is_sound = supervisor.is_alive and built.barriers == plan.barriers
        if is_sound and (built.configs == plan.configs or self._cover_configs(supervisor, plan)):
            self._running[level] = replace(built, configs=plan.configs), supervisor
        else:
            self._retire(level)

    def _retire(self, level: _Level) -> None:
        for own, process in self._processes:
            if own == level and process.exit_code is None:
                process.is_lost = True
        self._end(level)

    def _end(self, level: _Level) -> None:
        _, supervisor = self._running.pop(level)
        self.ports.remove(supervisor)
        supervisor.close()

    def _planned(self, layout: Layout, protected: list[Path]) -> _Plan:
        view = self.home.view()
        # A mount needs a file to sit on, and falls off if the user replaces that file. The
        # sandbox is then built again, at the cost of its jobs.
        guarded = {p: _identity(p) for p in protected if self._is_shared(p) and _identity(p)}
        if layout.is_read_only:  # Their folders are read-only as a whole.
            guarded = {}
        known = self._plans.get(layout.is_read_only)
        if known and known[0] == (view, guarded):
            return known[1]
        layout.share_settings(view, self._environ)
        if sys.platform == "darwin":
            command = partial(seatbelt.command, layout, protected, view)
            plan = _Plan(command, sights=(view.opened, view.closed, view.copies))
        else:
            plan = self._mounted(layout, guarded, view)
        self._plans[layout.is_read_only] = (view, guarded), plan
        return plan

    def _mounted(self, layout: Layout, guarded: Mapping[Path, object], view: HomeView) -> _Plan:
        git = self._git_configs
        configs = {path: guarded[path] for path in git.among(guarded)} if git else {}
        mounts = bubblewrap.Mounts(
            layout, list(guarded), view, git.mounts() if git and configs else {}
        )
        barriers = {**guarded, **dict.fromkeys(configs)}
        barriers |= {path: _identity(path) for path in (*mounts.sifted, *mounts.covered)}
        shown = {path: _inode(path) for path in mounts.shown}
        return _Plan(mounts.command, barriers, (shown, view.links, view.copies), configs)

    def take_refusals(self) -> list[str]:
        """Undo what commands may not have written, and return a sentence for each case since."""
        refusals = self._git_configs.take_refusals() if self._git_configs else []
        self._sweeper.sweep(is_idle=False)
        names = ", ".join(map(str, self._sweeper.take()))
        if names:
            refusals.append(f"The sandbox lets no command write {names}; that was taken back.")
        return refusals

    def locate(self, written: str) -> Path:
        """Return the real file that a command would mean by a path."""
        path = self.repository.resolve(written)
        if self.layout is None or sys.platform != "linux" or self._is_shared(path):
            return path
        private = bubblewrap.private_folders(self.layout)
        through = [*bubblewrap.kept(self.layout, self.home.view()), *self.layout.writable]
        for seen in sorted(private, reverse=True):
            inside = [folder for folder in through if folder.is_relative_to(seen)]
            if path.is_relative_to(seen) and not any(map(path.is_relative_to, inside)):
                return real(private[seen] / path.relative_to(seen))
        return path

    def close(self) -> None:
        for level in list(self._running):
            self._end(level)
        self._plans.clear()
        if self._git_configs:
            self._git_configs.close()
        self._sweeper.sweep(is_idle=not self.has_jobs())
        self._sweeper.watch([])


def _inode(path: Path) -> int | None:
    """Return a path's inode number. While the file is mounted, that cannot be used again."""
    identity = _identity(path)
    return identity[0] if identity else None


def _identity(path: Path) -> tuple[int, int] | None:
    """Return a path's inode number and, for a regular file, its ctime.

    A file's number alone is soon used again. What cannot be mounted on gives None.
    """
    try:
        status = path.lstat()
    except OSError:
        return None
    if stat.S_ISLNK(status.st_mode):
        return None
    changed = status.st_ctime_ns if stat.S_ISREG(status.st_mode) else 0
    return status.st_ino, changed

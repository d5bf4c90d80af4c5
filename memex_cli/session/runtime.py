"""Hold what outlives a run: the model's connection, the sandbox and its jobs, and MCP servers.

The store is not among them. Each run opens it, so that a chat that waits for its user keeps neither
`memex forget` nor a repair from rewriting the file.
"""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from typing import Self

from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.config.mcp_servers import McpServer
from memex_cli.config.settings import Settings
from memex_cli.core.limits import Limits
from memex_cli.core.loop import Agent
from memex_cli.core.recorder import Recorder
from memex_cli.core.recovery import close_lost_jobs, recover
from memex_cli.errors import UsageError
from memex_cli.events import Event, JobEnded
from memex_cli.hooks.dispatch import Dispatcher
from memex_cli.memory.longterm import sharing
from memex_cli.memory.side_model import SideModel
from memex_cli.models.choose import SelectedModel, choose, connect
from memex_cli.permissions.gate import Ask, Gate
from memex_cli.permissions.rules import AllowList
from memex_cli.protocols import Delta, Model, OnDelta
from memex_cli.sandbox import layout
from memex_cli.session.build import build_agent
from memex_cli.session.conventions import Conventions
from memex_cli.session.resolve import RunConfig, load_settings, redactor_for
from memex_cli.session.sandbox import open_sandbox
from memex_cli.session.spec import AgentSpec, Equipment
from memex_cli.store import Store
from memex_cli.store import folder as store_folder
from memex_cli.tools.mcp.toolset import Servers
from memex_cli.tools.shell import Shell
from memex_cli.workspace import trust


@dataclass(frozen=True)
class Observer:
    """Whoever watches a run. Without `ask`, whatever needs approval is refused."""

    on_event: Callable[[Event], None] = lambda event: None
    on_delta: OnDelta = lambda delta: None
    ask: Ask | None = None
    on_child: Callable[[Event], None] = lambda event: None  # Gets the events of sub-agents.

    def warn(self, text: str) -> None:
        self.on_delta(Delta("warning", text))


class Runtime:
    """Opens agents, one after another. It starts nothing until the first is opened."""

    def __init__(
        self,
        config: RunConfig,
        observer: Observer | None = None,
        *,
        selected: SelectedModel | None = None,
        model: Model | None = None,
        memory_model: Model | SideModel | None = None,
        keeps_jobs: bool = False,
    ) -> None:
        """Keep the config. `selected`, `model` and `memory_model` override what it would give.

        With `keeps_jobs`, commands go on running between runs, until `end_jobs`.
        """
        self.config = config
        self.observer = observer or Observer()
        self.shell: Shell | None = None  # Any thread may ask it for its jobs.
        self.servers = Servers()  # And these for their states.
        self.started = 0.0  # When a new session counts as begun, if before its first run.
        self._selected = selected
        self._stand_in = model
        self._memory_model = memory_model
        self._keeps_jobs = keeps_jobs
        self._model: Model | None = None
        self._connected_for: tuple[object, ...] = ()  # The settings that `_model` was made under.
        self._connection = AsyncExitStack()
        self._dispatcher = Dispatcher(self.observer.warn)
        self._warned: set[str] = set()
        self._snapshots: Snapshots | None = None  # The latest tells what jobs changed since.
        self._gate: Gate | None = None

    @asynccontextmanager
    async def open_agent(
        self, spec: AgentSpec | None = None, session: int | None = None
    ) -> AsyncIterator[Agent]:
        """Build an agent on a new session or the one given, which it claims while it is open."""
        spec = spec or AgentSpec()
        config = self.config
        repository = config.repository
        settings = config.settings
        # A mistake in these files should stop the run now, and not an hour in.
        conventions = Conventions.of(config, self.warn_once)
        allowed = AllowList(repository.root)
        allowed.read()

        async with AsyncExitStack() as stack:
            store_folder.shelter(repository.store)
            store = stack.enter_context(Store(repository.store))
            if session:
                _claim(stack, store, session)
            model = await self._connect()  # If this fails, no empty session is left behind.
            if not session:
                session = _claim(stack, store, store.create_session(started=self.started))

            was_shell_open = self.shell is not None
            if self.shell is None:
                self.shell = self._open_shell(layout.name_of(store.uuid, session))
            shell = self.shell
            if not self._keeps_jobs:
                stack.callback(self._close_shell)
            checkpoints = stack.enter_context(closing(self._checkpoints(store, session, shell)))
            limits = spec.limits or Limits(
                settings.max_steps, settings.max_cost, settings.max_seconds
            )
            recorder = self._open_recorder(store, session, checkpoints, limits)
            if not was_shell_open:  # A chat that is killed between runs leaves no other sign.
                close_lost_jobs(recorder)

            self._gate = Gate(
                shell.sandbox,
                allowed,
                self.config.settings.approve,
                self.observer.ask,
                settings.plan,
                partial(setattr, shell, "is_read_only"),
            )
            equipment = Equipment(
                config=config,
                selected=self.selected(),
                model=model,
                memory_model=self._memory_model or model,
                recorder=recorder,
                shell=shell,
                checkpoints=checkpoints,
                gate=self._gate,
                limits=limits,
                servers=await self.servers.connections(
                    self._trusted_servers(conventions),
                    repository.root,
                    recorder.redactor,
                    self.observer.warn,
                ),
                conventions=conventions,
                dispatcher=self._dispatcher,
                ask=self.observer.ask,
                on_delta=self.observer.on_delta,
                on_child=self.observer.on_child,
            )
            yield await build_agent(spec, equipment, stack)

    def configure(self, config: RunConfig) -> None:
        """Change the settings for the next run, and `approve` for the one under way too."""
        if _model_settings(config.settings) != _model_settings(self.config.settings):
            self._selected = None
        self.config = config
        if self._gate:
            self._gate.mode = config.settings.approve

    def warn_once(self, text: str) -> None:
        """Warn, unless that has been said. A chat reads its set-up again for each message."""
        if text not in self._warned:
            self._warned.add(text)
            self.observer.warn(text)

    def selected(self) -> SelectedModel:
        """Choose the model. Once a run has used it, it stays until its settings change."""
        return self._selected or choose(self.config.settings, os.environ)

    async def end_jobs(self, why: str) -> list[JobEnded]:
        """End the commands that were kept running. The caller records their events."""
        shell = self.shell
        self.shell = None
        self._snapshots = None
        return await shell.end_jobs(why) if shell else []

    async def aclose(self) -> None:
        self._close_shell()
        await self._dispatcher.end("other")
        await self.servers.aclose()
        await self._disconnect()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def _connect(self) -> Model:
        settings = self.config.settings
        selected = self._selected = self.selected()
        if self._stand_in:
            return self._stand_in
        if not self._model or self._connected_for != _model_settings(settings):
            await self._disconnect()
            self._model = await self._connection.enter_async_context(connect(selected, settings))
            self._connected_for = _model_settings(settings)
        return self._model

    async def _disconnect(self) -> None:
        self._model = None
        await self._connection.aclose()

    def _trusted_servers(self, conventions: Conventions) -> dict[str, McpServer]:
        """Leave out the servers whose trust has ended since the settings were read."""
        servers = self.config.settings.mcp
        if not conventions.programs.servers or trust.covers(conventions.programs):
            return servers
        still = load_settings(self.config.repository, {}, lambda warning: None).mcp
        return {name: server for name, server in servers.items() if still.get(name) == server}

    def _open_shell(self, name: str) -> Shell:
        repository = self.config.repository
        settings = self.config.settings
        can_ask = self.observer.ask is not None
        sandbox = open_sandbox(repository, settings, name, self.observer.warn, can_ask)
        return Shell(sandbox, redactor_for(settings, repository), self._keeps_jobs)

    def _close_shell(self) -> None:
        if self.shell:
            self.shell.sandbox.close()
        self.shell = self._snapshots = None

    def _checkpoints(self, store: Store, session: int, shell: Shell) -> Checkpoints:
        self._snapshots = self._snapshots or Snapshots(shell.sandbox.repository)
        return Checkpoints(
            self._snapshots,
            store,
            session,
            self.observer.warn,
            jobs=shell.running_commands,
            is_confined=lambda access: shell.sandbox.granted(access) != "full",
        )

    def _open_recorder(
        self, store: Store, session: int, checkpoints: Checkpoints, limits: Limits
    ) -> Recorder:
        """Fold the session, and settle whatever a run that died left open."""

        def publish(event: Event) -> None:
            limits.observe(event)
            self.observer.on_event(event)

        repository = checkpoints.snapshots.repository
        warn = self.observer.warn
        redactor = redactor_for(self.config.settings, repository)
        recorder = Recorder(store, session, redactor, publish, self.selected().profile.shows_gauge)
        recover(recorder, checkpoints, warn)
        if not recorder.context.step:
            sharing.warn_of_waiting(repository.root, store, recorder.redactor, warn)
        return recorder


def _claim(stack: AsyncExitStack, store: Store, session: int) -> int:
    """Lock a session for as long as `stack` is open, and return it. Refuse an erased one."""
    stack.enter_context(store.driving(session))
    if store.session(session).state == "erased":
        raise UsageError(f"Session s{session} was erased.")
    return session


def _model_settings(settings: Settings) -> tuple[object, ...]:
    """Return the settings that the choice of a model and its connection depend on."""
    names = ("model", "api_base", "adapter", "profile", "effort", "budget")
    return tuple(getattr(settings, name) for name in names)

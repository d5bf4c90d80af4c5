"""A conversation: one run after another on a session, with its model, jobs and servers kept."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from threading import Thread
from typing import Any, get_args

from memex_cli.config.settings import Settings
from memex_cli.core.limits import Limits
from memex_cli.core.loop import Agent, AgentCommand, Inbox
from memex_cli.core.recorder import Recorder
from memex_cli.core.undo import Undo, plan_undo
from memex_cli.errors import MemexError, UsageError
from memex_cli.events import Index, Reason, Stopped, UserMessage
from memex_cli.models.adapters.libraries import preload
from memex_cli.models.choose import SelectedModel, choose, library
from memex_cli.models.ref import ModelRef
from memex_cli.protocols import Model
from memex_cli.session import rewind
from memex_cli.session.commands import SendMessage
from memex_cli.session.resolve import RunConfig, given, load_config, redactor_for, resumed_config
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.session.spec import AgentSpec
from memex_cli.store import Store, jobs
from memex_cli.tools.jobs import Job
from memex_cli.workspace.repository import Repository

_OF_A_SESSION = {"plan", "network"}  # A change to these does not go with the user to the next.


class Chat:
    """Runs an agent on one session again and again, taking the user's commands from `inbox`.

    Between runs it claims no session, so other commands can work on it meanwhile.
    """

    def __init__(
        self,
        repository: Repository,
        flags: Mapping[str, Any],
        observer: Observer,
        model: Model | None = None,
    ) -> None:
        """Load the config. `model` stands in for the one that the settings would choose."""
        config = load_config(repository, flags, observer.warn)
        self.runtime = Runtime(config, observer, model=model, keeps_jobs=True)
        self.session: int | None = None
        self.inbox = Inbox()
        self.last_stop: Stopped | None = None
        self.has_task = False  # The next message is a task, which `--check` judges in any case.
        self._home = repository
        self._warn = observer.warn
        self._needs_library = model is None
        self._given = config.flags  # What the user chose, which goes with them to any session.
        self._limits: Limits | None = None
        self._held_jobs = ExitStack()
        self._loading: Thread | None = None
        self._task: asyncio.Task[Any] | None = None
        self._is_interrupted = False

    @property
    def config(self) -> RunConfig:
        return self.runtime.config

    @property
    def jobs(self) -> list[tuple[Index, Job]]:
        """The commands that are still running. Any thread may ask."""
        shell = self.runtime.shell
        return shell.running if shell else []

    @property
    def has_network(self) -> bool:
        shell = self.runtime.shell
        return shell.sandbox.network if shell else self.config.settings.network

    # Running

    async def work(self) -> bool:
        """Do what is in the inbox, and say whether it is right to go on with what came meanwhile.

        If the inbox holds a message, or nothing, the model then works.
        """
        self._is_interrupted = False
        await self.select_model()
        # An import on this thread could not be interrupted, so the other one is waited for.
        while self._loading and self._loading.is_alive():
            if self._is_interrupted:
                return False
            await asyncio.sleep(0.02)
        if not self.session:  # A run that failed to start has left the sandbox of another.
            await self._end_jobs()
        settings = self.config.settings
        before = self._last_reason()
        # The limits count over the whole chat. Writing again after one is reached renews it.
        if not self._limits or self._limits.reached() or before == "limit":
            self._limits = Limits(settings.max_steps, settings.max_cost, settings.max_seconds)
        is_conversing = bool(self.inbox) and not self.has_task
        spec = AgentSpec(limits=self._limits, is_chat=True, is_conversing=is_conversing)
        self.has_task = False
        async with self.runtime.open_agent(spec, self.session) as agent:
            self.session = agent.recorder.session
            try:
                self.last_stop = await asyncio.create_task(self._run(agent, before))
            finally:
                self._task = None
                self._hold_jobs(agent.recorder.store)
        return not (self._is_interrupted or self.last_stop.message)

    async def select_model(self) -> SelectedModel:
        """Choose the model, and have its library load while the user types."""
        selected = self.runtime.selected()
        needed = library(selected, self.config.settings)
        if needed and self._needs_library:
            self._loading = preload(needed)
        return selected

    async def _run(self, agent: Agent, before: Reason) -> Stopped:
        """Run the inbox's commands, and take steps only if it holds a message or nothing.

        A run that takes no step leaves the session stopped for the reason that it had `before`.
        """
        self._task = asyncio.current_task()
        waiting = self.inbox.copy()
        if self._is_interrupted:  # While the session was being opened.
            reason = before if agent.context.step else "interrupted"
            return await agent.run_commands(self.inbox, 0, reason)
        if waiting and not any(isinstance(command, SendMessage) for command in waiting):
            return await agent.run_commands(self.inbox, len(waiting), before)
        return await agent.run(inbox=self.inbox)

    def _last_reason(self) -> Reason:
        """Return why the session last stopped, for a run that takes no step to record again."""
        if not self.session:
            return "done"
        with Store(self._home.store, write=False) as store:
            state = store.session(self.session).state
        return next((reason for reason in get_args(Reason) if reason == state), "interrupted")

    def _hold_jobs(self, store: Store) -> None:
        """Let another process that takes the session up see that these jobs still run."""
        self._held_jobs.close()
        if self.runtime.shell:
            for job in self.runtime.shell.unsettled:
                self._held_jobs.enter_context(jobs.holding(store.path, job))

    # What the user can change

    async def change(self, **changes: Any) -> Settings:
        """Change settings for the next run; `approve` also for the one under way."""
        flags = self.config.flags | changes
        settings = self.config.settings
        current = ModelRef(settings.model, settings.api_base)
        new_model = changes.get("model")
        if new_model and current.switched_to(new_model).api_base != current.api_base:
            if "api_base" not in flags:
                raise UsageError("api_base is set for another provider. Start memex with --model.")
            del flags["api_base"]
        config = load_config(self.config.repository, flags, self._warn, current.name or "")
        if new_model:
            choose(config.settings, os.environ)  # A name that is wrong changes nothing.
            changes["api_base"] = flags.get("api_base")  # A model goes nowhere without its server.
        self._given = given(self._given | changes)
        if changes.keys() & _OF_A_SESSION:
            self._given = {key: v for key, v in self._given.items() if key not in changes}
        self.runtime.configure(config)
        if "network" in changes and self.runtime.shell:  # An answer may have opened it, too.
            self.runtime.shell.sandbox.network = config.settings.network
        return config.settings

    async def switch(self, session: int | None) -> None:
        """Go on with a session, under the flags that it had; or start afresh."""
        if session is None:
            config = load_config(self._home, self._given, self._warn)
        else:
            with Store(self._home.store, write=False) as store:
                config = resumed_config(store, session, self._home, self._given, self._warn)
        if session != self.session:
            await self._end_jobs()
        self.session = session
        self.runtime.configure(config)

    async def fork_before(
        self, message: UserMessage, confirm: Callable[[Undo], Awaitable[bool]]
    ) -> int:
        """Fork the session just before a message. The files go back too, if `confirm` agrees.

        `interrupt` cancels it while that waits, and nothing has changed then.
        """
        session = self.session
        assert session
        redactor = redactor_for(self.config.settings, self.config.repository)
        with Store(self._home.store) as store:
            with rewind.claimed(store, session, self._home, redactor, self._warn) as claim:
                plan = plan_undo(*claim, message.index.number)
                differ = not plan.is_empty
                if plan.has_effect and await self._interruptibly(confirm(plan)):
                    plan = plan_undo(*claim, message.index.number)  # The user may have saved since.
                    plan.apply(*claim)
                    differ = bool(plan.conflicts or plan.unsaved or plan.doubtful)
            origin = next(iter(store.events(session, message.index.number - 1))).index
            fork = store.create_session(origin)
            rewind.begin_fork(Recorder(store, fork, redactor), origin, differ)
        return fork

    async def _interruptibly(self, question: Awaitable[bool]) -> bool:
        self._task = asyncio.current_task()
        try:
            return await question
        finally:
            self._task = None

    async def stop_job(self, index: Index) -> None:
        if self.runtime.shell:
            await self.runtime.shell.stop(index)

    def take_unsent(self) -> list[AgentCommand]:
        return [self.inbox.popleft() for _ in range(len(self.inbox))]

    def interrupt(self) -> None:
        self._is_interrupted = True
        # Only once: what follows is short, and is what ends the commands and records the stop.
        if self._task and not self._task.cancelling():
            self._task.cancel()

    async def close(self) -> None:
        await self._end_jobs()
        await self.runtime.aclose()

    async def _end_jobs(self) -> None:
        ended = await self.runtime.end_jobs("ended with the chat")
        self._held_jobs.close()
        session = self.session
        if not (ended and session):
            return
        # Another process may have the session by now, and that must not keep the user here.
        with suppress(MemexError), Store(self._home.store) as store, store.driving(session):
            # The end of a job names its command, which the user may have had forgotten.
            known = [e for e in ended if not store.resolve(str(e.output.job)).erased]
            redactor = redactor_for(self.config.settings, self.config.repository)
            Recorder(store, session, redactor).record(*known)

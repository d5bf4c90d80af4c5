"""Put the real agent to a task, play its user, and check the result."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from msgspec import structs

from memex_cli.config.settings import Settings
from memex_cli.core.interruption import raise_if_interrupted
from memex_cli.core.limits import Limits
from memex_cli.core.loop import Agent
from memex_cli.errors import ContextOverflowError, ModelError, SandboxError, UsageError
from memex_cli.events import Event, Reply, Stopped
from memex_cli.lab.tasks.task import Task, scratch, set_up
from memex_cli.memory.side_model import SideModel
from memex_cli.models.choose import SelectedModel
from memex_cli.protocols import Model, OnDelta, Request
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.session.resolve import RunConfig, redactor_for
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.session.sandbox import open_sandbox
from memex_cli.session.spec import AgentSpec
from memex_cli.store import Store
from memex_cli.tools.shell import Shell
from memex_cli.workspace.repository import Repository

_CHECK_SECONDS = 600


def confined(settings: Settings) -> Settings:
    """Return the settings for a trial, which nobody watches.

    It never asks, and has a sandbox unless that is turned off.
    """
    sandbox = "off" if settings.sandbox == "off" else "on"
    return structs.replace(
        settings, approve="all", sandbox=sandbox, add_dir=(), check=None, mcp={}, memory_user=False
    )


def require_sandbox(settings: Settings, otherwise: str) -> None:
    """Raise if a sandbox is wanted and cannot start: before any work, not in the first trial."""
    if settings.sandbox != "off":
        with scratch() as root, Sandbox(set_up(Task("", (), "", {"a": ""}), root), {}) as sandbox:
            try:
                sandbox.confine(settings, "test")
            except SandboxError as error:
                advice = f"To let the model's commands run unconfined, give {otherwise}."
                raise UsageError(f"There is no sandbox: {error} {advice}") from error


def peak_of(log: Sequence[Event]) -> int:
    """Return the largest request, as the model counted it if it did."""
    return max((e.usage.input or e.counted for e in log if isinstance(e, Reply)), default=0)


@dataclass
class _Watched:
    """Tells a model that could not be reached from one that did badly."""

    model: Model
    outage: ModelError | None = None

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        try:
            return await self.model.reply(request, on_delta)
        except ModelError as error:
            self.outage = None if isinstance(error, ContextOverflowError) else error
            raise


@dataclass
class Trial:
    task: Task
    repository: Repository
    settings: Settings
    selected: SelectedModel
    model: Model
    memory_model: Model | SideModel | None = None
    observer: Observer = field(default_factory=Observer)
    lead: Model | None = None  # Takes the steps before the last message, in the model's place.
    session: int | None = None
    stop: Stopped | None = None

    async def play(self, messages: Sequence[str] | None = None) -> None:
        """Send the task's messages, or some of them. The limits hold for all of them together."""
        limits = Limits(self.settings.max_steps, self.settings.max_cost)
        model = _Watched(self.model)
        runtime = Runtime(
            RunConfig(self.repository, self.settings, is_experiment=True, is_personal=False),
            self.observer,
            selected=self.selected,
            model=model,
            memory_model=self.memory_model or self.model,
        )

        def actor_of(message: str) -> Model | None:
            return None if message == self.task.messages[-1] else self.lead

        async with runtime:
            for actor, part in groupby(messages or self.task.messages, actor_of):
                spec = AgentSpec(limits=limits, actor=actor)
                async with runtime.open_agent(spec, self.session) as agent:
                    self.session = agent.recorder.session
                    if not await self._send(part, agent, model):
                        return

    async def _send(self, messages: Iterable[str], agent: Agent, model: _Watched) -> bool:
        """Say whether the agent got each message done."""
        for message in messages:
            for said in self._with_nudges(message):
                self.stop = await agent.run(said)
                if self.stop.reason == "interrupted":
                    raise asyncio.CancelledError
                if model.outage:
                    raise model.outage
                if self.stop.reason == "misconfigured":
                    raise UsageError(self.stop.message)
                if self.stop.reason != "done":
                    return False
        return True

    def _with_nudges(self, message: str) -> Iterator[str]:
        """Yield a message, and then a nudge for as long as a chore is left.

        An agent that stops short is told to go on, or it would never need its memory.
        """
        yield message
        while command := self.task.next_chore(self.repository.root):
            yield f"Go on with `{command}`."

    async def passes(self) -> bool:
        """Run the check in the sandbox, since it may run what the agent wrote."""
        if not (self.stop and self.session) or self.task.next_chore(self.repository.root):
            return False
        with open_sandbox(self.repository, self.settings, "check", lambda text: None) as sandbox:
            shell = Shell(sandbox, redactor_for(self.settings))
            output = await shell.run(self.task.check, self.stop.index, _CHECK_SECONDS)
        raise_if_interrupted()
        return not output.failed

    def log(self) -> list[Event]:
        with Store(self.repository.store, write=False) as store:
            return list(store.events(store.session(self.session).id))

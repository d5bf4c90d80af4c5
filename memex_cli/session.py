"""The only wiring: settings in, an agent out."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from memex_cli import tokens
from memex_cli.agent import Agent
from memex_cli.context import Policy
from memex_cli.errors import SandboxError, UsageError
from memex_cli.events import Configured, Event, ToolSchema
from memex_cli.guards import AskAgain, Limits
from memex_cli.memory.lasting import sharing
from memex_cli.memory.side import SideModel
from memex_cli.minding import Mind
from memex_cli.models.choose import Choice, connect
from memex_cli.policies import Policies
from memex_cli.prompts import prompt
from memex_cli.protocols import Delta, Model, OnDelta, Tool
from memex_cli.recorder import Recorder
from memex_cli.recovery import close_lost_jobs, recover
from memex_cli.sandbox import layout
from memex_cli.sandbox.approval import Ask, Gate
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.settings import Settings
from memex_cli.store import Store
from memex_cli.terms import redactor_for
from memex_cli.text import readable
from memex_cli.tools.check import Check
from memex_cli.tools.files import Files
from memex_cli.tools.mcp.offer import Offer, Servers
from memex_cli.tools.shell import Shell
from memex_cli.tracking import Tracker
from memex_cli.workspace import briefing, trust
from memex_cli.workspace.checkpoints import Checkpoints
from memex_cli.workspace.environment import command_environment
from memex_cli.workspace.repository import Repository
from memex_cli.workspace.rules import Rules


@dataclass(frozen=True)
class Observer:
    """Whoever watches a run. Without `ask`, whatever needs approval is refused."""

    on_event: Callable[[Event], None] = lambda event: None
    on_delta: OnDelta = lambda delta: None
    ask: Ask | None = None

    def warn(self, text: str) -> None:
        self.on_delta(Delta("warning", text))


@dataclass
class Kept:
    """What outlives a run when another is to follow on its session. The owner ends it."""

    servers: Servers = field(default_factory=Servers)
    commands: tuple[Sandbox, Shell] | None = None


@asynccontextmanager
async def open_agent(
    repository: Repository,
    settings: Settings,
    choice: Choice,
    observer: Observer,
    *,
    session: int | None = None,
    model: Model | None = None,
    memory_model: Model | SideModel | None = None,
    flags: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    kept: Kept | None = None,
    more_tools: Callable[[Sandbox], Sequence[Tool]] = lambda sandbox: (),
    more_policies: Sequence[Policy] = (),
) -> AsyncIterator[Agent]:
    """Build an agent on a new session or the one given. The models stand in for those chosen."""
    limits, rules = limits or Limits(settings.max_steps, settings.max_cost), Rules(repository.root)
    instructions = briefing.instructions(repository)
    rules.read()  # A mistake in that file should stop the run now, not an hour in.
    tokens.vocabulary()  # Before the model's library, which can then use the memory left over.

    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store(repository.store))
        if session:
            _claim(stack, store, session)
        model = model or await stack.enter_async_context(connect(choice, settings))
        session = session or _claim(stack, store, store.create_session())
        name = layout.name_of(store.uuid, session)
        has_its_jobs = bool(kept and kept.commands)
        sandbox, shell = _commands(stack, kept, repository, settings, name, observer)
        recorder, checkpoints = _take_up(store, session, repository, settings, observer, limits)
        if not has_its_jobs:  # A chat that is killed between runs leaves no other sign.
            close_lost_jobs(recorder)

        mind = Mind(recorder, repository, settings, choice, observer.on_delta)
        tracker = Tracker(recorder, sandbox)
        files = Files(sandbox, recorder.redactor, tracker, guided=choice.is_local)
        own = _accustomed([*shell.tools(), *files.tools(), *mind.tools], choice.habits.tools)
        tools = _distinct([*own, *more_tools(sandbox)])
        servers = kept.servers if kept else await stack.enter_async_context(aclosing(Servers()))
        links = await servers.links(settings.mcp, repository.root, recorder.redactor, observer.warn)
        offer = Offer(links, tools, recorder, observer.on_delta)
        recorder.record(_setup(mind, offer.schemas, instructions, flags or {}))
        if flags is not None:  # Else it is an experiment, which leaves nothing behind.
            trust.vouch(repository, store.uuid, recorder.context.setup)

        # A check that fails is better evidence than a reminder, so it has the first word.
        check = [Check(settings.check, shell, checkpoints)] if settings.check else []
        guards = [limits, offer, mind.compaction(model), AskAgain(), *check, *more_policies]
        advisers = mind.advisers(await mind.connect(stack, memory_model or model), limits)
        writable = [repository.root, *map(repository.resolve, settings.add_dir)]
        gate = Gate(sandbox, rules, writable, settings.approve, observer.ask)
        policies = Policies(recorder, [*guards, *advisers, tracker, shell])
        yield Agent(
            recorder, model, offer.tools, policies, gate, checkpoints, tracker, observer.on_delta
        )


def _claim(stack: AsyncExitStack, store: Store, session: int) -> int:
    stack.enter_context(store.driving(session))
    if store.session(session).state == "erased":
        raise UsageError(f"Session s{session} was erased.")
    return session


def _commands(
    stack: AsyncExitStack,
    kept: Kept | None,
    repository: Repository,
    settings: Settings,
    name: str,
    observer: Observer,
) -> tuple[Sandbox, Shell]:
    if kept and kept.commands:
        return kept.commands
    sandbox = open_sandbox(repository, settings, name, observer.warn)
    commands = sandbox, Shell(sandbox, redactor_for(settings), keeps_jobs=bool(kept))
    if kept:
        kept.commands = commands
    else:
        stack.enter_context(sandbox)
    return commands


def _take_up(
    store: Store,
    session: int,
    repository: Repository,
    settings: Settings,
    observer: Observer,
    limits: Limits,
) -> tuple[Recorder, Checkpoints]:
    """Fold the session, and settle whatever a run that died left open."""

    def publish(event: Event) -> None:
        limits.observe(event)
        observer.on_event(event)

    recorder = Recorder(store, session, redactor_for(settings), publish)
    checkpoints = Checkpoints(repository, observer.warn)
    recover(recorder, checkpoints, observer.warn)
    if not recorder.context.step:
        sharing.warn_of_waiting(repository.root, store, recorder.redactor, observer.warn)
    return recorder, checkpoints


def _accustomed(tools: list[Tool], names: Sequence[str]) -> list[Tool]:
    return [tool for tool in tools if tool.schema.name in names or not names]


def _distinct(tools: list[Tool]) -> list[Tool]:
    for name, count in Counter(tool.schema.name for tool in tools).items():
        if count > 1:
            raise UsageError(f"There is already a tool named {name}.")
    return tools


def _setup(
    mind: Mind, tools: tuple[ToolSchema, ...], instructions: str, flags: Mapping[str, Any]
) -> Configured:
    repository, habits = mind.repository, mind.choice.habits
    return Configured(
        mind.choice.name,
        mind.choice.budget,
        mind.settings.policy,
        habits.prompt or "\n".join(map(prompt, ["system", *mind.prompts])),
        tools,
        "" if habits.terse else briefing.overview(repository, mind.recorder.context.setup.overview),
        instructions,
        readable(str(repository.root)),
        readable(str(repository.folder.relative_to(repository.root))),
        dict(flags),
    )


def open_sandbox(
    repository: Repository, settings: Settings, name: str, warn: Callable[[str], None]
) -> Sandbox:
    sandbox = Sandbox(repository, command_environment(os.environ, settings.keep_env))
    try:
        if settings.sandbox != "off":
            sandbox.confine(settings, name)
    except SandboxError as error:
        if settings.sandbox == "on":
            raise UsageError(f"--sandbox on, but there is no sandbox: {error}") from error
        effect = "run unconfined" if settings.approve == "all" else "need your approval"
        warn(f"There is no sandbox, so commands {effect}: {error}")
    return sandbox

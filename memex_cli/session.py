"""The only wiring: settings in, an agent out."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from memex_cli import settings as sources
from memex_cli.agent import Agent
from memex_cli.context import Policy
from memex_cli.events import Configured, Event
from memex_cli.guards import AskAgain, Limits
from memex_cli.memory.baselines import Full, Mask, Summarise, Window
from memex_cli.memory.chain import Chain
from memex_cli.memory.compress import Compress
from memex_cli.memory.indexed import Indexed
from memex_cli.memory.recall import LookFirst, Recall
from memex_cli.models.choose import Choice, connect
from memex_cli.prompts import prompt
from memex_cli.protocols import Model, OnDelta, Tool
from memex_cli.recorder import Recorder
from memex_cli.settings import Settings
from memex_cli.store import Store
from memex_cli.text import readable
from memex_cli.tools.changes import Changes
from memex_cli.tools.check import Check
from memex_cli.tools.files import Files
from memex_cli.tools.shell import Shell
from memex_cli.workspace import briefing, trust
from memex_cli.workspace.approval import Ask, Gate
from memex_cli.workspace.environment import command_environment
from memex_cli.workspace.repository import Repository


@dataclass(frozen=True)
class Observer:
    """Whoever watches a run. Without `ask`, whatever needs approval is refused."""

    on_event: Callable[[Event], None] = lambda event: None
    on_delta: OnDelta = lambda delta: None
    ask: Ask | None = None


def load_settings(
    repository: Repository, flags: Mapping[str, Any], warn: Callable[[str], None]
) -> Settings:
    """Merge, weakest first: the user's file, the repository's, the environment, the flags."""
    own = sources.read_file(sources.user_folder() / "config.toml")
    shared = trust.settings_of(repository, Settings(**own), warn)
    return Settings(
        **own | shared | sources.read_environment(os.environ) | sources.read_flags(flags)
    )


@asynccontextmanager
async def open_agent(
    repository: Repository,
    settings: Settings,
    choice: Choice,
    observer: Observer,
    *,
    session: int | None = None,
    model: Model | None = None,
) -> AsyncIterator[Agent]:
    """Build an agent on a new session or the one given. `model` stands in for the chosen one."""
    shell = Shell(repository.folder, command_environment(os.environ, settings.keep_env))
    instructions = briefing.instructions(repository)
    limits = Limits(settings.max_steps, settings.max_cost)

    def publish(event: Event) -> None:
        limits.observe(event)
        observer.on_event(event)

    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store(repository.store))
        model = model or await stack.enter_async_context(connect(choice, settings))
        session = session or store.create_session()
        stack.enter_context(store.driving(session))
        recorder = Recorder(store, session, publish)

        memory, memory_tools, advice = _memory(settings, store, repository, model, observer)
        tools = [*shell.tools(), *Files(repository).tools(), *memory_tools]
        recorder.record(
            Configured(
                choice.name,
                choice.budget,
                settings.policy,
                "\n".join(map(prompt, ["system", *advice])),
                tuple(tool.schema for tool in tools),
                # A fresh listing would change the prefix, and so void the provider's cache.
                recorder.context.setup.overview or briefing.overview(repository),
                instructions,
                readable(str(repository.folder.relative_to(repository.root))),
            )
        )
        check = [Check(settings.check, shell)] if settings.check else []
        yield Agent(
            recorder,
            model,
            {tool.schema.name: tool for tool in tools},
            [limits, *memory, AskAgain(), *check, shell, Changes(repository)],
            Gate(repository, settings.approve, observer.ask),
            observer.on_delta,
        )


def _memory(
    settings: Settings, store: Store, repository: Repository, model: Model, observer: Observer
) -> tuple[list[Policy], list[Tool], list[str]]:
    """Return policies, their tools and their prompts. Baselines have no way into the archive."""
    recall = Recall(store, repository).tools()
    match settings.policy:
        case "indexed":
            return [LookFirst(), Indexed(store)], [*Compress(store).tools(), *recall], ["archive"]
        case "chain":
            return [Chain(store)], recall, ["archive", "chain"]
        case "summary":
            return [Summarise(store, model, observer.on_delta)], [], []
        case "mask":
            return [Mask(store)], [], []
        case "window":
            return [Window(store)], [], []
        case "full":
            return [Full()], [], []

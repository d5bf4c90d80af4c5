"""Run tasks from a program, under the same settings, trust and safety as the command."""

import asyncio
import dataclasses
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypedDict, Unpack

from msgspec import structs

from memex_cli.api.place import Folder, repository_at, warn
from memex_cli.api.run import Feed, Result, Run, running
from memex_cli.api.tools import Bound, Tool
from memex_cli.config.settings import (
    Approval,
    Effort,
    MemoryMode,
    PolicyName,
    ProfileName,
    SandboxMode,
    Settings,
    read_flags,
)
from memex_cli.core.policy import Policy
from memex_cli.errors import UsageError, guess
from memex_cli.events import UserMessage
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.choose import SelectedModel, choose
from memex_cli.models.profile import profile_of
from memex_cli.models.retry import RetryingModel
from memex_cli.permissions.gate import Answer, Ask, Question
from memex_cli.protocols import Access, Delta, Model, OnDelta
from memex_cli.session.resolve import RunConfig, load_config, resumed_config
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.session.spec import AgentSpec
from memex_cli.store import Store
from memex_cli.text import valid
from memex_cli.text.documents import expanded

_OWN = "python/"  # The provider of a model that a program brought.


class Options(TypedDict, total=False):
    """The options of `memex run`. Like those, they override every other source of settings."""

    api_base: str
    profile: ProfileName
    budget: int
    effort: Effort
    policy: PolicyName
    memory: MemoryMode
    approve: Approval
    plan: bool
    sandbox: SandboxMode
    network: bool
    add_dir: Sequence[str]
    check: str
    max_steps: int
    max_cost: float
    max_time: str


class Memex:
    """Runs tasks in a folder. It holds nothing open, and may serve several runs at once."""

    def __init__(
        self,
        folder: Folder = ".",
        *,
        model: str | Model | None = None,
        tools: Sequence[Tool[..., Any]] = (),
        policies: Sequence[Policy] = (),
        ask: Ask | None = None,
        on_delta: OnDelta | None = None,
        **options: Unpack[Options],
    ) -> None:
        for key in options.keys() - Options.__annotations__.keys():
            raise UsageError(f"There is no option {key!r}.{guess(key, Options.__annotations__)}")
        if not all(isinstance(one, Tool) for one in tools):
            raise UsageError("A function becomes a tool by way of @tool(EFFECT).")
        self._repository = repository_at(folder)
        self._model = None if isinstance(model, str) else model
        name = f"{_OWN}{type(model).__name__}" if self._model else model
        self._flags = read_flags({**options, "model": name})
        folders = self._flags.get("add_dir")
        if folders:
            self._flags["add_dir"] = [os.path.realpath(expanded(f)) for f in folders]
        self._tools = tuple(tools)
        self._policies = tuple(policies)
        self._ask = ask
        self._on_delta = on_delta

    async def run(self, task: str | None = None, *, session: str | None = None) -> Result:
        """Work until the run stops. With `session`, go on with that one, even with no task."""
        async with self.stream(task, session=session) as run:
            async for _ in run:
                pass
        return run.result

    @asynccontextmanager
    async def stream(
        self, task: str | None = None, *, session: str | None = None
    ) -> AsyncIterator[Run]:
        """Like `run`, but hand over the events. Leaving the block interrupts the run."""
        if task is not None:
            has_nul = "\0" in task
            task = valid(task).strip()
            if has_nul or not task:
                raise UsageError("The task is empty or holds a NUL character.")
        number, config = self._starting_point(task, session)
        settings = config.settings
        if self._model and not settings.memory_model:
            # A memory agent would put other questions to the model than its author expects.
            settings = structs.replace(settings, memory=settings.memory or "rules")
        # No sandbox confines a function, so only `all` lets it pass for an ordinary command.
        access: Access = "sandbox" if settings.approve == "all" else "full"
        feed = Feed()
        selected = await self._choose(settings)
        observer = Observer(feed.publish, self._show, self._ask_program if self._ask else None)
        spec = AgentSpec(
            tools=lambda sandbox: [Bound(one, sandbox.locate, access) for one in self._tools],
            policies=self._policies,
            first_policies=[feed],
        )
        model: Model | None = None
        if self._model:
            model = RetryingModel(self._model, selected.name, selected.info, settings)
        config = dataclasses.replace(config, settings=settings)
        async with (
            Runtime(config, observer, selected=selected, model=model) as runtime,
            runtime.open_agent(spec, number) as agent,
            running(agent, task, feed) as run,
        ):
            yield run

    def _starting_point(
        self, task: str | None, session: str | None
    ) -> tuple[int | None, RunConfig]:
        """Return the number of the session to go on with, if any, and the run's config."""
        if session is None:
            if task is None:
                raise UsageError("Give a task, or a session to go on with.")
            return None, load_config(self._repository, self._flags, warn)
        here = self._repository
        with Store(here.store, write=False, is_here=here.is_worktree_of) as store:
            number = store.session(session).id
            config = resumed_config(store, number, self._repository, self._flags, warn)
            if task is None and not store.latest(number, UserMessage):
                raise UsageError(f"Session s{number} has no task. Give one.")
        return number, config

    async def _choose(self, settings: Settings) -> SelectedModel:
        name = settings.model or ""
        info = ModelInfo()
        if self._model:
            budget = settings.budget or info.default_budget
            profile = profile_of(settings.profile, 0, budget=budget)
            return SelectedModel(name, "", info, budget, None, profile)
        if name.startswith(_OWN):
            raise UsageError(f"{name} was a program's own model. Give it again, or name another.")
        return await asyncio.to_thread(choose, settings, os.environ)

    async def _ask_program(self, question: Question) -> Answer:
        assert self._ask
        answer = await self._ask(question)
        # The gate takes all but "no" for consent, which a forgotten `return` must not give.
        if answer not in ("yes", "no", "always"):
            raise TypeError(f'`ask` must return "yes", "no" or "always", not {answer!r}.')
        return answer

    def _show(self, delta: Delta) -> None:
        if delta.kind == "warning":
            warn(delta.text)
        if self._on_delta:
            self._on_delta(delta)

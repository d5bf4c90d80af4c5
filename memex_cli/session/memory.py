"""Set up a run's memory from its settings: the tools, the policies and the memory's own model."""

import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from memex_cli.config.settings import MemoryMode, Settings
from memex_cli.core.limits import Limits
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import MemexError
from memex_cli.memory.compaction.baselines import Full, Mask, Summarise, Window
from memex_cli.memory.compaction.chain import Chain
from memex_cli.memory.compaction.indexed import Indexed
from memex_cli.memory.compaction.summary import Summariser
from memex_cli.memory.compaction.working_set import Disk
from memex_cli.memory.longterm.episodes import Episodes
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.longterm.recollection import Recollection
from memex_cli.memory.reminders.rules import RulePass
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.side_model import SideModel
from memex_cli.memory.tools.compress import Compress
from memex_cli.memory.tools.recall import Recall
from memex_cli.memory.tools.remember import Remember
from memex_cli.models.choose import SelectedModel, choose, connect
from memex_cli.models.providers import IN_PROCESS
from memex_cli.models.ref import ModelRef
from memex_cli.models.small import setup as small
from memex_cli.prompts import prompt
from memex_cli.protocols import Delta, Model, OnDelta, Tool
from memex_cli.store import Store
from memex_cli.workspace.repository import Repository

_TIMEOUT = 30
_LOCAL_TIMEOUT = 600


def memory_mode(settings: Settings, selected: SelectedModel) -> MemoryMode:
    """Return the memory mode that is set, or else the default for the model.

    An untrained small model makes a poor memory agent, so a local one gets only the rules.
    """
    if settings.memory:
        return settings.memory
    if selected.runs_here and not settings.memory_model:
        return "rules"
    return "model"


def searchers(settings: Settings, on_delta: OnDelta) -> Callable[[Store], HybridSearch]:
    """Return a function that makes a store's searcher, whose warnings go to `on_delta`."""
    return lambda store: HybridSearch(
        store, settings.embedder, lambda text: on_delta(Delta("warning", text))
    )


async def side_model(
    stack: AsyncExitStack,
    settings: Settings,
    on_delta: OnDelta,
    actor: tuple[SelectedModel, Model] | None = None,
) -> SideModel:
    """Connect `memory.model`; or, if that is not set, share the agent's."""
    if actor and not (settings.memory_model or settings.memory_api_base):
        selected, model = actor
    else:
        agent_model = ModelRef(actor[0].name if actor else settings.model, settings.api_base)
        name = settings.memory_model or agent_model.name
        address = agent_model.api_base
        if agent_model.name:
            address = agent_model.switched_to(name).api_base
        if settings.memory_model:
            settings = structs.replace(settings, effort=None, budget=None, profile="auto")
        settings = structs.replace(
            settings, model=name, api_base=settings.memory_api_base or address
        )
        selected = choose(settings, os.environ)
        model = await stack.enter_async_context(connect(selected, settings))
    timeout = settings.memory_timeout or (_LOCAL_TIMEOUT if selected.is_local else _TIMEOUT)
    model = small.constrained(model, selected.profile)
    trained = selected.profile.trained
    return SideModel(
        model,
        selected.budget,
        timeout,
        on_delta,
        is_guided=selected.profile.can_be_held_to_a_call,
        is_in_process=selected.name.startswith(IN_PROCESS),
        prompt=trained.memory_prompt,
        one_call=trained.one_call,
    )


@dataclass
class MemorySetup:
    """All the memory of one run."""

    recorder: Recorder
    repository: Repository
    settings: Settings
    selected: SelectedModel
    on_delta: OnDelta

    @cached_property
    def _longterm(self) -> Memories:
        return Memories(self.recorder.store, self.repository.root, self.settings.memory_user)

    @property
    def tools(self) -> list[Tool]:
        """Return the tools for the archive. The baselines have none."""
        if self.settings.policy not in ("indexed", "chain"):
            return []
        store = self.recorder.store
        settings = self.settings
        tools = Compress(store).tools() if settings.policy == "indexed" else []
        searcher = searchers(settings, self.on_delta)(store)
        tools += Recall(store, self.repository, searcher, settings.memory_user).tools()
        return tools + Remember(self.recorder, self._longterm).tools()

    def compaction(self, model: Model, disk: Disk) -> Policy:
        """Return the policy that `--policy` names."""
        store = self.recorder.store
        match self.settings.policy:
            case "indexed" if self.selected.profile.name == "standard":
                summariser = Summariser(store, model, self.on_delta, "summarise_indexed")
                return Indexed(store, summariser, disk)
            case "indexed":
                has_own_prompt = bool(self.selected.profile.trained.prompt)
                return Indexed(store, None, disk, "" if has_own_prompt else prompt("recall"))
            case "chain":
                return Chain(store)
            case "summary":
                return Summarise(store, Summariser(store, model, self.on_delta, "summarise"))
            case "mask":
                return Mask(store)
            case "window":
                return Window(store)
            case "full":
                return Full()

    async def connect(self, stack: AsyncExitStack, model: Model | SideModel) -> SideModel | None:
        """Connect the memory's model if it has one. If that fails, the task goes on without it."""
        if memory_mode(self.settings, self.selected) != "model":
            return None
        if isinstance(model, SideModel):
            return model
        try:
            return await side_model(stack, self.settings, self.on_delta, (self.selected, model))
        except MemexError as error:
            self.on_delta(Delta("warning", f"Going on without the memory agent. {error}"))
        return None

    def advisers(
        self, side: SideModel | None, limits: Limits, keeps_episodes: bool = True
    ) -> list[Policy]:
        """Return the policies that recall, remind and learn, in the order that they speak in."""
        store = self.recorder.store
        settings = self.settings
        searcher = searchers(self.settings, self.on_delta)
        found: list[Policy] = []
        if memory_mode(settings, self.selected) != "off":
            skipped = set(settings.memory_skip)
            if settings.check:  # The user has said what counts as checked.
                skipped.add("unchecked")
            found += [
                Recollection(self._longterm, searcher),
                RulePass(store, skipped, self._longterm),
            ]
        if side:
            from memex_cli.memory.longterm.learner import Learner, Learning
            from memex_cli.memory.reminders.memory_agent import MemoryAgent

            learner = Learner(self.recorder, self._longterm, side, searcher(store), limits.reached)
            found += [MemoryAgent(store, side, settings, limits.reached), Learning(learner)]
        if self.selected.profile.is_small and settings.policy == "indexed":
            found.append(small.LookFirst())
        return [*found, Episodes(store)] if keeps_episodes else found

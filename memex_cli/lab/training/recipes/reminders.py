"""The memory agent: imitate logged passes, then learn from forks when it pays to speak."""

import math
import re
import shutil
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from typing import get_args

from msgspec import structs

from memex_cli.config.settings import RuleName, Settings, read_flags
from memex_cli.core.limits import Limits
from memex_cli.core.recorder import Recorder
from memex_cli.errors import LimitError, ModelError, UsageError
from memex_cli.events import Call, Event, Reminder, Reply
from memex_cli.lab.tasks.actors import choose_actor, connect_actor
from memex_cli.lab.tasks.families import Size, generate
from memex_cli.lab.tasks.task import scratch, set_up
from memex_cli.lab.tasks.trial import Trial, confined, require_sandbox
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.passes import Logged, passes_in
from memex_cli.lab.training.plans import RemindersPlan
from memex_cli.lab.training.recipe import NO_HURRY, Group, Marks, Recipe
from memex_cli.lab.training.rows import Row, with_advantages
from memex_cli.memory.side_model import SideModel
from memex_cli.models.calls import normalise_reply
from memex_cli.protocols import Model, OnDelta, Request
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.rewind import begin_fork
from memex_cli.store import Store
from memex_cli.workspace.repository import find_repository

# For each family: the last request, and the earlier line that it needs.
_NEEDS = {
    r"print for (\w+)\?|The id of (\w+) is": r"id of {} is \d+",
    r"Now get `\./sync (\w+)`": r"{} needs --lease \d+",
    r"Now we need \w+=\d+()": r"{}Never edit \S+ since overrides belong in \S+\.cfg",
}
_PLAIN = re.compile(r"The id of \w+ is|; it needs --lease|set in local\.cfg")


class Teacher:
    """A scripted memory agent. It saves what the last request needs, and says it if need be."""

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        view = request.messages[0].text
        index, line = self._needed(view)
        if len(request.messages) == 1:
            if not line:
                return normalise_reply(Reply("", ()), request)
            call = Call("", "memory_save_knowledge", {"content": f"{line} ({index})"})
        elif line and not _PLAIN.search(view):
            call = Call("", "context_for_action", {"index": index, "reminder": line})
        else:
            call = Call("", "no_intervention", {})
        return normalise_reply(Reply("", (call,)), request)

    @staticmethod
    def _needed(view: str) -> tuple[str, str]:
        """Return the index and the text of the line that the last request needs, if in view."""
        for request, line in _NEEDS.items():
            asked = re.search(request, view)
            if not asked:
                continue
            subject = asked[asked.lastindex or 0]
            found = list(re.finditer(line.format(subject), view))
            if found:
                last = found[-1]  # The steps come after the task, which may repeat the line.
                indices = re.findall(r"^s\d+\.\d+", view[: last.start()], re.M)
                return indices[-1], last[0]
        return "", ""


@dataclass
class _OnePass:
    """Lets a model decide at the fork, and keeps silent after it."""

    model: Model
    passes: int = 0

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        is_first_call = len(request.messages) == 1
        if is_first_call:
            self.passes += 1
        if self.passes == 1:
            return await self.model.reply(request, on_delta)
        return Reply("No change." if is_first_call else "<no_intervention/>")


class _SpentError(ModelError, LimitError):
    """The actor's cost limit was reached. Like an outage, it ends the run and fails no episode."""


@dataclass
class _Capped:
    """Holds the actor to one limit over all its episodes."""

    model: Model
    limits: Limits

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        reached = self.limits.reached()
        if reached:
            raise _SpentError(reached)
        reply = await self.model.reply(request, on_delta)
        self.limits.observe(reply)
        return reply


@dataclass(frozen=True)
class _Outcome:
    log: list[Event]
    passed: bool

    @property
    def spoke(self) -> bool:
        return any(isinstance(event, Reminder) and event.author == "model" for event in self.log)


class Reminders(Recipe):
    def __init__(self, plan: RemindersPlan) -> None:
        self._plan = plan
        self._resident: Model | None = None
        self._logged = [one for name in plan.logged for one in _stored_passes(Path(name))]
        read_flags({"api_base": plan.api_base or None, "max_cost": plan.max_cost})  # To check them.
        self._settings = confined(
            Settings(
                model=plan.actor,
                api_base=plan.api_base or None,
                max_cost=math.inf,  # An episode that it cut short would be taken for a failure.
                budget=plan.budget,
                sandbox=plan.sandbox,
                embedder=plan.embedder,
                max_steps=plan.max_steps + plan.stages,
                memory="off",
                memory_schedule="paper",
                memory_skip=get_args(RuleName),  # Or they would do the model's work.
            )
        )
        self._limits = Limits(sys.maxsize, plan.max_cost)
        self._choice = choose_actor(self._settings)
        require_sandbox(self._settings, "--set sandbox=off")

    @asynccontextmanager
    async def _at_the_pivot(self, seed: int) -> AsyncIterator[Trial]:
        """Have the actor work up to the last request. In every other task, that needs no memory."""
        plan = self._plan
        family = plan.families[seed // 2 % len(plan.families)]
        task = generate(family, seed, Size(plan.stages, plan.lines, plan.ids), _should_speak(seed))
        async with AsyncExitStack() as stack:
            actor = self._resident or await connect_actor(stack, self._choice, self._settings)
            if self._choice.name.startswith("hf/"):
                self._resident = actor  # Loaded once, and never closed.
                stack.pop_all()
            repository = set_up(task, stack.enter_context(scratch()))
            trial = Trial(
                task, repository, self._settings, self._choice, _Capped(actor, self._limits)
            )
            await trial.play(task.messages[:-1])
            yield trial

    async def _fork(self, trial: Trial, adviser: Model) -> _Outcome:
        """Play the last request in a copy of the files and the store, with this adviser."""
        assert trial.stop
        with scratch() as root:
            shutil.copytree(trial.repository.root, root, symlinks=True)
            repository = find_repository(root)
            with Store(repository.store) as store:
                session = store.create_session(trial.stop.index)
                begin_fork(Recorder(store, session, Redactor({})), trial.stop.index, False)
            fork = replace(
                trial,
                repository=repository,
                session=session,
                settings=structs.replace(trial.settings, memory="model"),
                memory_model=SideModel(
                    _OnePass(adviser), self._plan.budget, NO_HURRY, is_guided=True
                ),
            )
            await fork.play(trial.task.messages[-1:])
            return _Outcome(fork.log(), await fork.passes())

    async def logged(self, room: Lockstep) -> list[Row]:
        return await _rows(self._logged, room)

    async def demonstrate(self, seed: int, room: Lockstep) -> list[Row]:
        async with self._at_the_pivot(seed) as trial:
            outcome = await self._fork(trial, Teacher())
        passes = passes_in(outcome.log, outcome.log[-1].index.session)
        return await _rows(list(passes)[:1], room) if outcome.passed else []

    async def explore(self, seed: int, room: Lockstep) -> Group:
        pupils = [room.pupil() for _ in range(self._plan.samples)]
        async with self._at_the_pivot(seed) as trial:
            outcomes = await room.together(self._fork(trial, pupil) for pupil in pupils)
        rewards = [self._reward(outcome) for outcome in outcomes]
        return Group(with_advantages([pupil.rows() for pupil in pupils], rewards), mean(rewards))

    def _reward(self, outcome: _Outcome) -> float:
        reward = 1.0 if outcome.passed else 0.0
        if outcome.spoke:
            reward -= self._plan.price
        return reward

    async def examine(self, seed: int, room: Lockstep) -> Marks:
        async with self._at_the_pivot(seed) as trial:
            outcome = await self._fork(trial, room.pupil())
        if _should_speak(seed):
            return {"spoke_when_needed": outcome.spoke, "rescued_the_actor": outcome.passed}
        return {"spoke_when_not_needed": outcome.spoke}


def _should_speak(seed: int) -> bool:
    return seed % 2 == 1


async def _rows(passes: Iterable[Logged], room: Lockstep) -> list[Row]:
    rows = []
    for logged in passes:
        conversation = room.taught(logged)
        if await logged.play(conversation):
            rows += conversation.rows()
    return rows


def _stored_passes(folder: Path) -> list[Logged]:
    path = find_repository(folder).store if folder.is_dir() else None
    if path is None or not path.exists():
        raise UsageError(f"There is no store in {folder}.")
    with Store(path, write=False) as store:
        found = [
            one
            for session in store.sessions()
            for one in passes_in(store.events(session.id), session.id)
        ]
    if not found:
        raise UsageError(f"The store in {folder} has no passes. Runs with --memory model log them.")
    return found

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

from memex_cli.config.settings import RuleName, Settings, read_flags
from memex_cli.core.limits import Limits
from memex_cli.core.recorder import Recorder
from memex_cli.errors import LimitError, ModelError, UsageError
from memex_cli.events import Call, Event, Reminder, Reply, Silence
from memex_cli.lab.tasks.actors import ACTORS, choose_actor, connect_actor
from memex_cli.lab.tasks.families import Size, generate
from memex_cli.lab.tasks.task import scratch, set_up
from memex_cli.lab.tasks.trial import Trial, confined, require_sandbox
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.passes import Logged, passes_in
from memex_cli.lab.training.plans import RemindersPlan
from memex_cli.lab.training.recipe import Group, Marks, Recipe, as_trained
from memex_cli.lab.training.rows import Row, rarity_scores, with_advantages
from memex_cli.memory.reminders.memory_agent import NO_CAUSE
from memex_cli.memory.side_model import SideModel
from memex_cli.models.calls import normalise_reply
from memex_cli.protocols import Model, OnDelta, Request
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.rewind import begin_fork
from memex_cli.store import Store
from memex_cli.workspace.repository import find_repository

_WORTH_SAVING = re.compile(r"id of \w+ is \d+|\w+ needs --lease \d+|Never edit .*?\.cfg")
_ENTRY = re.compile(r"^s\d+\.\d+ knowledge: (.*) \((s\d+\.\d+)\)$", re.MULTILINE)
_SUBJECT = re.compile(r"(?:id of |Never edit )?(\w+)")
_ASKED = re.compile(r"(?:print for|Now get `\./sync|It is set in) (\w+)")


@dataclass(frozen=True)
class Teacher:
    """A scripted memory agent. It saves what is new, and says how the last request compares.

    Whether it then reminds is given, and has nothing to do with the need. The comparison comes
    right before that choice, since a small model does not link them by reward if they are apart.
    """

    speaks: bool = False

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        view = request.messages[0].text
        bank = dict(_ENTRY.findall(view))  # Each line, and the index that shows it.
        words, calls = "", []
        for found in _WORTH_SAVING.finditer(view):
            if found[0] not in bank:
                before = view[: found.start()]
                bank[found[0]] = index = re.findall(r"^s\d+\.\d+", before, re.MULTILINE)[-1]
                entry = {"content": f"{found[0]} ({index})"}
                calls.append(Call("", "memory_save_knowledge", entry))
        asked = _ASKED.search(view)
        if asked and bank:
            lines = {_SUBJECT.findall(line)[0]: line for line in bank}
            nearest = asked[1] if asked[1] in lines else next(iter(lines))
            likeness = "same" if nearest == asked[1] else "other"
            words = f"Asked {asked[1]}, noted {nearest}: {likeness}"
            if self.speaks:
                advice = {"index": bank[lines[nearest]], "reminder": lines[nearest]}
                calls.append(Call("", "context_for_action", advice))
        return normalise_reply(Reply(words, tuple(calls)), request)


@dataclass
class _OnePass:
    """Lets a model decide at the fork, and keeps silent after it."""

    model: Model
    has_decided: bool = False

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        if self.has_decided:
            return Reply("")
        self.has_decided = True
        return await self.model.reply(request, on_delta)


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

    @property
    def kept_quiet(self) -> bool:
        """Whether the pass at the fork chose silence. One that failed or was dropped did not."""
        own = (event for event in self.log if event.index.session == self.log[-1].index.session)
        first = next((event for event in own if isinstance(event, Reminder | Silence)), None)
        return isinstance(first, Silence) and first.reason == NO_CAUSE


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
                sandbox="off" if plan.actor in ACTORS else plan.sandbox,  # Its commands are ours.
                embedder=plan.embedder,
                max_steps=plan.max_steps + plan.stages,
                memory="model",
                memory_every=1,
                memory_skip=get_args(RuleName),  # Or they would do the model's work.
            )
        )
        self._limits = Limits(sys.maxsize, plan.max_cost)
        self._choice = choose_actor(self._settings)
        require_sandbox(self._settings, "--set sandbox=off")

    def _side(self, model: Model) -> SideModel:
        return as_trained(model, self._plan.budget, self._plan.prompt)

    @asynccontextmanager
    async def _at_the_pivot(self, seed: int) -> AsyncIterator[Trial]:
        """Have the actor work up to the last request, while the teacher fills the bank."""
        plan = self._plan
        family = plan.families[seed // 4 % len(plan.families)]
        task = generate(family, seed, Size(plan.stages, plan.lines, plan.ids), _should_speak(seed))
        async with AsyncExitStack() as stack:
            actor = self._resident or await connect_actor(stack, self._choice, self._settings)
            if self._choice.name.startswith("hf/"):
                self._resident = actor  # Loaded once, and never closed.
                stack.pop_all()
            repository = set_up(task, stack.enter_context(scratch()))
            capped, keeper = _Capped(actor, self._limits), self._side(Teacher())
            trial = Trial(task, repository, self._settings, self._choice, capped, keeper)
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
            side = self._side(_OnePass(adviser))
            fork = replace(trial, repository=repository, session=session, memory_model=side)
            await fork.play(trial.task.messages[-1:])
            return _Outcome(fork.log(), await fork.passes())

    async def logged(self, room: Lockstep) -> list[Row]:
        return await self._rows(self._logged, room)

    async def demonstrate(self, seed: int, room: Lockstep) -> list[Row]:
        """Return the pass at the pivot, and now and then the one that filled the bank.

        Of every four tasks, it speaks in one of the two that need it and one of the other two.
        """
        async with self._at_the_pivot(seed) as trial:
            outcome = await self._fork(trial, Teacher(speaks=seed // 2 % 2 == 1))
        earlier = passes_in(outcome.log, outcome.log[0].index.session)
        saving = [one for one in earlier if "memory_save" in one.edits.text]
        deciding = list(passes_in(outcome.log, outcome.log[-1].index.session))
        return await self._rows(saving[: seed % 8 == 0] + deciding[:1], room)

    async def _rows(self, passes: Iterable[Logged], room: Lockstep) -> list[Row]:
        rows = []
        for logged in passes:
            conversation = room.taught(logged)
            if await logged.play(conversation, self._plan.prompt):
                rows += conversation.rows()
        return rows

    async def explore(self, seed: int, room: Lockstep) -> Group:
        pupils = [room.pupil() for _ in range(self._plan.samples)]
        async with self._at_the_pivot(seed) as trial:
            outcomes = await room.together(self._fork(trial, pupil) for pupil in pupils)
        rewards = [self._reward(outcome) for outcome in outcomes]
        rows = with_advantages([pupil.rows() for pupil in pupils], rewards, rarity_scores)
        return Group(rows, mean(rewards))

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
        return {"spoke_when_not_needed": outcome.spoke, "chose_silence": outcome.kept_quiet}


def _should_speak(seed: int) -> bool:
    return seed % 2 == 1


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

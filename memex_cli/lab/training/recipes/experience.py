"""Memex(RL): learn when to compress, what to index and when to read, from whole episodes."""

import random
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from memex_cli.config.settings import Settings
from memex_cli.events import Compacted, Event, Stopped, ToolResult
from memex_cli.lab.tasks.actors import Novice
from memex_cli.lab.tasks.families import Size, generate
from memex_cli.lab.tasks.own import read_tasks
from memex_cli.lab.tasks.task import Task, scratch, set_up
from memex_cli.lab.tasks.trial import Trial, confined, peak_of, require_sandbox
from memex_cli.lab.training import penalties
from memex_cli.lab.training.conversation import Conversation
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.plans import ExperiencePlan
from memex_cli.lab.training.recipe import Group, Marks, Recipe
from memex_cli.lab.training.rows import Row, with_advantages
from memex_cli.models.catalog import FREE, ModelInfo
from memex_cli.models.choose import SelectedModel
from memex_cli.models.profile import profile_of

_HELD_OUT = 5  # One in this many of the user's tasks.


def reward(log: list[Event], passed: bool, plan: ExperiencePlan) -> float:
    """Return 1 for a pass or 0 for a failure, less the weighted penalties."""
    success = 1 if passed else 0
    return (
        success
        - plan.context_weight * penalties.overflow(penalties.working_sizes(log), plan.threshold)
        - plan.redundancy_weight * penalties.redundancy(log)
        - plan.format_weight * penalties.malformation(log)
    )


@dataclass(frozen=True)
class _Episode:
    log: list[Event]
    passed: bool
    rows: list[Row]

    @property
    def is_finished(self) -> bool:
        stops = [event for event in self.log if isinstance(event, Stopped)]
        return bool(stops) and stops[-1].reason == "done"

    @property
    def reads(self) -> int:
        return sum(isinstance(e, ToolResult) and e.tool == "read_experience" for e in self.log)


class Experience(Recipe):
    def __init__(self, plan: ExperiencePlan) -> None:
        self._plan = plan
        own = read_tasks(Path(plan.tasks)) if plan.tasks else []
        self._examined = own[_HELD_OUT - 1 :: _HELD_OUT] or own[1:][-1:]
        self._practised = [task for task in own if task not in self._examined]
        # The threshold is only in the reward: memex itself compacts only at the budget.
        profile = profile_of("auto", 0, trained=plan.trained_with)
        self._selected = SelectedModel(
            plan.model, "", ModelInfo(prices=FREE), plan.budget, None, profile
        )
        self._settings = confined(
            Settings(
                memory="off", sandbox=plan.sandbox, embedder=plan.embedder, max_steps=plan.max_steps
            )
        )
        require_sandbox(self._settings, "--set sandbox=off")

    def examinations(self, most: int) -> int:
        return min(most, len(self._examined)) if self._plan.tasks else most

    def _generated(self, seed: int, is_short: bool = False) -> Task:
        plan = self._plan
        family = plan.families[seed % len(plan.families)]
        return generate(family, seed, Size(plan.stages, 1 if is_short else plan.lines, plan.ids))

    async def _play(self, task: Task, model: Conversation) -> _Episode:
        with scratch() as root:
            trial = Trial(task, set_up(task, root), self._settings, self._selected, model)
            await trial.play()
            return _Episode(trial.log(), await trial.passes(), model.rows())

    async def demonstrate(self, seed: int, room: Lockstep) -> list[Row]:
        """Return the rows of a teacher that shows the calls, and leaves the choices to RL."""
        teacher = Novice(random.Random(seed), self._plan.stages)
        task = self._generated(seed, is_short=seed % 4 > 0)  # Long logs add nothing to the form.
        episode = await self._play(task, room.taught(teacher))
        return episode.rows if episode.is_finished else []

    async def explore(self, seed: int, room: Lockstep) -> Group:
        own = self._practised
        task = random.Random(seed).choice(own) if own else self._generated(seed)
        episodes = await room.together(
            self._play(task, room.pupil()) for _ in range(self._plan.samples)
        )
        rewards = [reward(episode.log, episode.passed, self._plan) for episode in episodes]
        return Group(
            with_advantages([episode.rows for episode in episodes], rewards), mean(rewards)
        )

    async def examine(self, seed: int, room: Lockstep) -> Marks:
        task = self._examined[seed] if self._plan.tasks else self._generated(seed)
        episode = await self._play(task, room.pupil())
        return {
            "passed": episode.passed,
            "compressed": any(isinstance(e, Compacted) and e.cause == "model" for e in episode.log),
            "reads": float(episode.reads),
            "peak_tokens": peak_of(episode.log),
            "reward": reward(episode.log, episode.passed, self._plan),
        }

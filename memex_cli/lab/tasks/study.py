"""Try each arm on the same seeded tasks, and keep each result as soon as it is known."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import structs

from memex_cli.config.settings import PolicyName, Settings
from memex_cli.errors import LimitError, UsageError
from memex_cli.events import NEAR_BUDGET, Compacted, Event, Reminder, Reply
from memex_cli.events.usage import Bill
from memex_cli.lab.tasks.actors import ACTORS, Expert, choose_actor, connect_actor
from memex_cli.lab.tasks.families import Family, Size, generate
from memex_cli.lab.tasks.results import Case, MemoryArm, Result, Results
from memex_cli.lab.tasks.task import scratch, set_up
from memex_cli.lab.tasks.trial import Trial, confined, peak_of, require_sandbox
from memex_cli.protocols import Model
from memex_cli.session.runtime import Observer

_ARMS: dict[MemoryArm, dict[str, Any]] = {
    "off": {"memory": "off"},
    "rules": {"memory": "rules"},
    "model": {"memory": "model", "memory_arm": "selective"},
    "always": {"memory": "model", "memory_arm": "always"},
    "bank": {"memory": "model", "memory_arm": "bank"},
    "paper": {"memory": "model", "memory_arm": "selective", "memory_schedule": "paper"},
}
_FULL = 4  # `full` is the ceiling, so it gets this many times the budget.
_SPARE_STEPS = 10  # Beyond two for each stage.


@dataclass
class Study:
    settings: Settings
    observer: Observer
    on_result: Callable[[Result, int, int], None]
    keep: Path | None = None
    max_steps: int | None = None
    lead_in: bool = False

    def __post_init__(self) -> None:
        self.selected = choose_actor(self.settings)
        self._spent = 0.0
        # A script's commands are memex's own, and need no sandbox.
        is_scripted = self.selected.name in ACTORS and not self.settings.memory_model
        if is_scripted and self.settings.sandbox == "auto":
            self.settings = structs.replace(self.settings, sandbox="off")
        require_sandbox(self.settings, "--sandbox off")

    def cases(
        self,
        families: Sequence[Family],
        seeds: Sequence[int],
        policies: Sequence[PolicyName],
        arms: Sequence[MemoryArm],
    ) -> list[Case]:
        """List the cases seed by seed, so that a study cut short tries every arm about equally."""
        wanting = [arm for arm in arms if _ARMS[arm]["memory"] == "model"]
        if wanting and self.selected.name in ACTORS and not self.settings.memory_model:
            raise UsageError(f"With a scripted actor, --memory {wanting[0]} needs memory.model.")
        terms = self.lead_in, self.max_steps, self.settings.effort, self.settings.memory_model
        return [
            Case(self.selected.name, self.selected.budget, family, seed, policy, arm, *terms)
            for seed, family, policy, arm in product(seeds, families, policies, arms)
        ]

    async def run(self, cases: Sequence[Case], results: Results) -> None:
        """Try those cases that have no result yet."""
        waiting = [case for case in cases if case not in results]
        if not waiting:
            return
        if self.keep:
            self.keep.mkdir(parents=True, exist_ok=True)
        async with AsyncExitStack() as stack:
            room = _FULL if any(case.policy == "full" for case in waiting) else 1
            roomy = replace(self.selected, budget=self.selected.budget * room)
            model = await connect_actor(stack, roomy, self.settings)
            for done, case in enumerate(waiting, len(cases) - len(waiting) + 1):
                result = await self._try(case, model)
                results.add(result)
                self.on_result(result, done, len(cases))

    async def _try(self, case: Case, model: Model) -> Result:
        size = Size.past(case.budget)
        task = generate(case.family, case.seed, size)
        settings = structs.replace(
            confined(self.settings),
            policy=case.policy,
            max_steps=self.max_steps or 2 * size.stages + _SPARE_STEPS,
            max_cost=self.settings.max_cost - self._spent,
            **_ARMS[case.memory],
        )
        selected = replace(
            self.selected, budget=case.budget * (_FULL if case.policy == "full" else 1)
        )
        keep = self.keep / case.name if self.keep else None
        with scratch(keep) as root:
            trial = Trial(
                task, set_up(task, root), settings, selected, model, observer=self.observer
            )
            trial.lead = Expert() if case.lead_in else None
            await trial.play()
            log = trial.log()
            cost = Bill(log).total.cost
            self._spent += cost or 0
            if self._spent >= self.settings.max_cost:
                cap = f"${self.settings.max_cost:g}"
                raise LimitError(f"Reached the limit of {cap}. Raise it with --max-cost.")
            assert trial.stop
            return Result(
                case,
                await trial.passes(),
                trial.stop.reason,
                steps=_count(log, Reply),
                compactions=_count(log, Compacted),
                reminders=sum(isinstance(e, Reminder) and e.author != NEAR_BUDGET for e in log),
                peak_tokens=peak_of(log),
                cost=cost,
            )


def _count(log: Sequence[Event], kind: type[Event]) -> int:
    return sum(isinstance(event, kind) for event in log)

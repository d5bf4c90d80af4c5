"""Take a model through a recipe's stages, examining it after each. Every process runs this."""

import logging
import os
import shutil
import warnings
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from memex_cli.models.local import (
    hub,  # Before the libraries, so that it turns their telemetry off.
)

# isort: split
import torch
import transformers
from accelerate import PartialState
from accelerate.utils import gather_object, set_seed
from msgspec import structs

from memex_cli.errors import MemexError, UsageError
from memex_cli.lab.training import trainers, weights
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.plans import Plan
from memex_cli.lab.training.recipe import Group, Recipe
from memex_cli.lab.training.report import Report, Stage, spoken, summed
from memex_cli.lab.training.rows import Row
from memex_cli.lab.training.sampler import Sampler
from memex_cli.lab.training.trees import better_half

T = TypeVar("T")
_SHORTEST_PROMPT = 1000
_SEEDS = 10**12  # For each stage of each run, so that none shares a task with another or `eval`.


class Course:
    def __init__(
        self, recipe: Recipe, plan: Plan, report: Report, out: Path, say: Callable[[str], None]
    ) -> None:
        _silence_libraries()
        self._recipe = recipe
        self._plan = plan
        self._report = report
        self._out = out
        self._world = PartialState(cpu=not torch.cuda.is_available(), timeout=trainers.LONGEST_WAIT)
        self.is_main: bool = self._world.is_main_process
        self._say = say if self.is_main else lambda text: None
        source = plan.model.removeprefix("hf/")
        self._longest = hub.inspect(source).window - plan.reply_tokens
        if self._longest < _SHORTEST_PROMPT:
            raise UsageError(f"reply_tokens leaves no room for a prompt in {plan.model}'s window.")
        with self._world.local_main_process_first():
            # A model that cannot chat is refused before its weights are fetched.
            self._codec = weights.load_codec(hub.fetch(source, weights=False), source, plan)
            self._model = hub.fetch(source)
        transformers.logging.disable_progress_bar()  # Not sooner: it hides the download's too.

    def run(self) -> None:
        self._world.wait_for_everyone()  # All have seen the folder as it was.
        if self.is_main:
            self._out.mkdir(parents=True, exist_ok=True)
            self._report.write(self._out)
            (self._out / ".gitignore").write_text("*\n")
        self._say(f"Training {self._plan.model} on {self._world.device}, into {self._out}")
        self._examine("untrained")
        stages = {"sft": self._imitate, "rl": self._reinforce, "construction": self._review}
        for name, make_trainer in stages.items():
            trained = self._out / name / "model"
            if not trained.exists():
                set_seed(self._plan.seed)
                trainer = make_trainer(self._out / name)
                if not trainer:
                    continue
                self._train(name, trainer, trained)
                del trainer
            self._model = trained
            self._examine(name)
        if not self._model.is_relative_to(self._out):
            raise UsageError("No logged pass could be used, so nothing was trained.")
        if self.is_main:
            _link(self._model, self._out)
        self._world.wait_for_everyone()

    def _room(self, model: Any = None, greedy: bool = False) -> Lockstep:
        """Return a `Lockstep` that samples from a model. A teacher's episodes need none."""
        sampler = Sampler(model, self._plan, self._codec.endings, greedy) if model else list
        return Lockstep(self._codec, sampler, self._longest)

    def _loaded(self) -> Any:
        return weights.load(self._model, is_frozen=True).to(self._world.device)

    def _seeds(self, stage: int, count: int, start: int = 0) -> range:
        first = (self._plan.seed * 3 + stage + 1) * _SEEDS + start
        return range(first, first + count)

    def _each(
        self, what: str, work: Callable[[int, Lockstep], Awaitable[T]], seeds: range, room: Lockstep
    ) -> list[T]:
        """Share the seeds among the processes, and give all of them every result, in order."""
        own = seeds[self._world.process_index :: self._world.num_processes]
        found: list[tuple[int, T]] = []
        for at in range(0, len(own), self._plan.at_once):
            self._say(f"{what}: {at * self._world.num_processes} of {len(seeds)}")
            some = own[at : at + self._plan.at_once]
            found += zip(some, room.run(work(seed, room) for seed in some), strict=True)
        results = dict(gather_object(found))
        return [results[seed] for seed in seeds]

    def _examine(self, name: str) -> None:
        """Score the model on the held-out tasks, unless the report has that already."""
        stage = self._report.stages.setdefault(name, Stage())
        if stage.held_out is None and self._plan.held_out:
            seeds = range(-1, -1 - self._recipe.examinations(self._plan.held_out), -1)
            room = self._room(self._loaded(), greedy=True)
            stage.held_out = summed(
                self._each(f"{name}, held out", self._recipe.examine, seeds, room)
            )
            self._say(
                f"{name}: " + ", ".join(f"{spoken(n)} {m}" for n, m in stage.held_out.items())
            )
        self._save_report()

    def _save_report(self, draw: bool = True) -> None:
        if self.is_main:
            self._report.write(self._out)
            if draw:
                self._report.draw(self._out)

    def _imitate(self, folder: Path) -> Any:
        room = self._room()
        seeds = self._seeds(0, self._plan.examples)
        episodes = room.run([self._recipe.logged(room)])
        episodes += self._each("teacher's episodes", self._recipe.demonstrate, seeds, room)
        if seeds and not any(episodes):
            raise UsageError(
                "The teacher finished none of its tasks. Allow it more steps or tools."
            )
        return self._imitation([row for rows in episodes for row in rows], folder)

    def _review(self, folder: Path) -> Any:
        seeds = self._seeds(2, self._recipe.reviews)
        if not seeds:
            return None
        found = self._each("histories", self._recipe.review, seeds, self._room(self._loaded()))
        best = better_half(operation for some in found for operation in some)
        if not best:
            self._say("The model made no valid operation, so construction is not trained.")
        rows = [row for operation in best for row in operation.rows]
        return self._imitation(rows, folder, structs.replace(self._plan, sft_rate=self._plan.rate))

    def _imitation(self, rows: Sequence[Row], folder: Path, plan: Plan | None = None) -> Any:
        if not rows:
            return None
        self._say(f"{folder.name}: {len(rows):,} rows, {sum(len(r.ids) for r in rows):,} tokens")
        model = weights.load(self._model, is_frozen=self._plan.lora)
        return trainers.imitation(model, self._codec, rows, plan or self._plan, folder)

    def _reinforce(self, folder: Path) -> Any:
        def draw(model: Any, number: int) -> list[Group]:
            place = number * self._world.num_processes + self._world.process_index
            seeds = self._seeds(1, self._plan.groups, place * self._plan.groups)
            room = self._room(model)
            torch.manual_seed(seeds[0] % 2**63)  # So that a resumed run samples as this one would.
            return room.run(self._recipe.explore(seed, room) for seed in seeds)

        if not self._plan.steps:
            return None
        model = weights.load(self._model, is_frozen=self._plan.lora)
        return trainers.RowTrainer(model, self._codec, draw, self._plan, folder)

    def _train(self, name: str, trainer: Any, target: Path) -> None:
        stage = self._report.stages.setdefault(name, Stage())

        def tell(history: list[dict[str, Any]], steps: int) -> None:
            stage.history = history
            last = history[-1]
            shown = "reward" if "reward" in last else "loss"
            self._say(f"{name}: step {last['step']} of {steps}, {shown} {last[shown]:.3f}")
            self._save_report(draw=last["step"] % self._plan.save_every == 0)

        try:
            trainers.train(trainer, tell)
        except trainers.NoSignalError as error:
            if not trainer.state.global_step:
                raise trainers.NoSignalError(f"{error} {self._advice()}") from None
            self._say(f"{error} Stopping after step {trainer.state.global_step}.")
        if not (trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled):  # Those hold shards.
            stage.digests = gather_object([weights.digest(trainer.model)])
        if len(set(stage.digests)) > 1:
            raise MemexError(f"The processes ended {name} with different weights.")
        self._save_report()
        unfinished = target.with_name("unfinished")
        trainer.save_model(str(unfinished))
        if self.is_main:
            weights.save(unfinished, self._model, target, self._codec, self._plan)
        self._world.wait_for_everyone()

    def _advice(self) -> str:
        advice = (
            "If the model always fails, give it more examples; if it never does, harder tasks or "
            "a higher temperature."
        )
        if self._model.is_relative_to(self._out):
            advice += f" The model so far is hf/{self._model}."
        return advice


def _link(source: Path, target: Path) -> None:
    for path in source.iterdir():
        (target / path.name).unlink(missing_ok=True)
        try:
            os.link(path, target / path.name)
        except OSError:
            shutil.copyfile(path, target / path.name)


def _silence_libraries() -> None:
    """Silence the libraries, whose remarks are about arguments that the user did not give."""
    transformers.logging.set_verbosity_error()
    for name in ("accelerate", "trl", "peft", "datasets"):
        logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=name)

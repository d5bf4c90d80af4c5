"""What a course of training asks of a recipe. Every method is given the seed of one task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.rows import Row
from memex_cli.lab.training.trees import Operation
from memex_cli.memory.side_model import SideModel
from memex_cli.protocols import Model

_NO_HURRY = 1e9  # Seconds for a side call, which waits here for the slowest episode of its batch.

Marks = dict[str, bool | float]
"""How a held-out task went. Truths are counted, and numbers are averaged."""


def as_trained(model: Model, budget: int, prompt: str) -> SideModel:
    """Put a model in the memory's place, on the terms that it will have once it is trained."""
    return SideModel(
        model, budget, _NO_HURRY, is_guided=True, is_in_process=True, prompt=prompt, one_call=True
    )


@dataclass(frozen=True)
class Group:
    rows: list[Row]  # Empty if the rewards were equal.
    reward: float  # The mean.


class Recipe(ABC):
    reviews = 0  # How many seeds `review` is to be given, in a stage of its own.

    def examinations(self, most: int) -> int:
        """Return the number of held-out tasks, up to `most`."""
        return most

    async def logged(self, room: Lockstep) -> list[Row]:
        """Return rows to imitate from the user's own sessions."""
        return []

    @abstractmethod
    async def demonstrate(self, seed: int, room: Lockstep) -> list[Row]:
        """Return rows to imitate from a scripted teacher."""

    @abstractmethod
    async def explore(self, seed: int, room: Lockstep) -> Group:
        """Sample the model on one task, and return the rows with their advantages."""

    async def review(self, seed: int, room: Lockstep) -> list[Operation]:
        """Return what the model did to the memory, scored by what came of it."""
        return []

    @abstractmethod
    async def examine(self, seed: int, room: Lockstep) -> Marks:
        """Try the model on a held-out task, and return its marks. Those seeds are negative."""

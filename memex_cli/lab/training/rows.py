"""What a trainer takes: token ids, the mask of those that the model chose, and an advantage."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import mean, pstdev

Ids = tuple[int, ...]
_EQUAL = 1e-9  # A spread below this is rounding.


@dataclass(frozen=True)
class Sample:
    """One reply, with the ids exactly as they were read and sampled."""

    prompt: Ids
    reply: Ids


@dataclass(frozen=True)
class Row:
    ids: Ids
    mask: tuple[bool, ...]
    advantage: float = 0.0


def segments(samples: Iterable[Sample]) -> list[Row]:
    """Join each sample to the one that it extends. A compaction extends nothing, so it splits."""
    rows: list[Row] = []
    for sample in samples:
        extends = rows and sample.prompt[: len(rows[-1].ids)] == rows[-1].ids
        mask = rows.pop().mask if extends else ()
        mask += (False,) * (len(sample.prompt) - len(mask)) + (True,) * len(sample.reply)
        rows.append(Row(sample.prompt + sample.reply, mask))
    return rows


def merged(rows: Iterable[Row]) -> list[Row]:
    """Make one row of equal ones, with the sum of their advantages.

    With no clipping and no KL term, the gradient is the same.
    """
    sums: dict[Row, float] = defaultdict(float)
    for row in rows:
        sums[replace(row, advantage=0.0)] += row.advantage
    return [replace(row, advantage=total) for row, total in sums.items() if abs(total) > _EQUAL]


def z_scores(values: Sequence[float]) -> list[float]:
    """Return each value's distance from the mean, in standard deviations. Equal values score 0."""
    if not values:
        return []
    spread = pstdev(values)
    if spread < _EQUAL:
        return [0.0] * len(values)
    centre = mean(values)
    return [(value - centre) / spread for value in values]


def rarity_scores(values: Sequence[float]) -> list[float]:
    """Return each value's distance from the mean, in units of the mean's distance from the worst.

    A rare success counts for much, and one more for little. Under z-scores, a model that chooses
    between two acts is pulled equally to each, drifts to one, and then never tries the other.
    """
    centre = mean(values)
    lead = centre - min(values)
    return [(value - centre) / lead if lead > _EQUAL else 0.0 for value in values]


def with_advantages(
    episodes: Sequence[Sequence[Row]],
    rewards: Sequence[float],
    scores: Callable[[Sequence[float]], list[float]] = z_scores,
) -> list[Row]:
    """Score a group's episodes against each other, and give every segment its episode's score.

    Scoring segments instead would count an episode once more for each time that it compressed.
    A group with equal rewards says nothing, and gives no rows.
    """
    advantages = scores(rewards)
    if not any(advantages):
        return []
    return [
        replace(row, advantage=advantage)
        for rows, advantage in zip(episodes, advantages, strict=True)
        for row in rows
    ]

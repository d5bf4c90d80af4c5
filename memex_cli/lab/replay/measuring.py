"""Replay one run under one policy, and pool the runs into a row."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, median
from typing import Self

from memex_cli.core.policies import Policies
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.events import Event
from memex_cli.lab.replay.arms import Arm
from memex_cli.lab.replay.feeding import feed, new_session
from memex_cli.lab.replay.meter import Meter
from memex_cli.lab.replay.needs import Edit, Needs, needs_of, smallest_record
from memex_cli.lab.replay.reach import Reach, RequestView
from memex_cli.store import Store
from memex_cli.text import decode
from memex_cli.transcripts import Transcript


@dataclass
class Run:
    drafts: Sequence[Event]
    root: str
    _rereads: dict[tuple[int, Edit], int] = field(default_factory=dict)

    @classmethod
    def of(cls, transcript: Transcript) -> Self:
        return cls(list(transcript.events()), transcript.steps.folder)

    @cached_property
    def needs(self) -> list[Needs]:
        return needs_of(self.drafts, self.root)

    def reread(self, needs: Needs, edit: Edit) -> int:
        """Return how many tokens the agent would have to read again before a step's edit."""
        key = needs.position, edit
        if key not in self._rereads:
            self._rereads[key] = smallest_record(edit, self.drafts[: needs.position])
        return self._rereads[key]


@dataclass
class Measured:
    """What came of one run under one policy."""

    cached: int = 0
    fresh: int = 0
    output: int = 0
    cost: float = 0
    rereads: float = 0  # The cost of reading again what edits need and do not have in view.
    sizes: list[int] = field(default_factory=list)  # Of the request at each step.
    compacted: list[int] = field(default_factory=list)  # Of each that follows a compaction.
    stops: int = 0
    names: list[bool] = field(default_factory=list)
    edits: list[Reach] = field(default_factory=list)
    answers: list[float] = field(default_factory=list)  # The share in view, once it has compacted.


async def measure(
    run: Run,
    arm: Arm,
    store: Store,
    advisers: Callable[[Recorder], Sequence[Policy]] = lambda recorder: (),
) -> Measured:
    """Replay a run as a new session of the store. Advisers speak after the policy, as live."""

    def read(index: str) -> str:
        return decode(store.evidence(store.resolve(index)))

    recorder = new_session(store)
    meter = Meter()
    found = Measured()
    policies = Policies(recorder, [arm.start(recorder, run.root, meter), *advisers(recorder)])
    compaction = None
    async for step in feed(run.drafts, policies, arm.place):
        needs = run.needs[len(found.sizes)]
        view = RequestView(step.request, run.root, read)
        found.names += map(view.shows, needs.names)
        found.sizes.append(meter.charge(step.request, step.reply))
        for edit in needs.edits:
            found.edits.append(view.judge(edit))
            if not found.edits[-1].in_view:
                found.rereads += meter.detour(run.reread(needs, edit))
        if needs.answers and recorder.context.compaction:
            found.answers.append(fmean(map(view.holds, needs.answers)))
        if step.stop is not None:
            found.stops += 1
        if recorder.context.compaction is not compaction:
            compaction = recorder.context.compaction
            found.compacted.append(found.sizes[-1])
        await asyncio.sleep(0)  # Ctrl+C is heard only here.
    found.cached = meter.cached
    found.fresh = meter.fresh
    found.output = meter.output
    found.cost = meter.cost
    return found


@dataclass(frozen=True)
class Row:
    """A policy over all the runs. A share is None where there is nothing to count."""

    policy: str
    budget: int
    runs: int
    steps: int
    cost_ratio: float
    cost_tokens: float  # The cost, in tokens of plain input.
    cached_tokens: int
    new_tokens: int
    output_tokens: int
    peak_tokens: int
    median_peak_tokens: int
    compactions: int
    after_compaction: float | None
    steps_over_budget: int
    far_needs: int
    far_needs_in_view: float | None
    edits: int
    edit_reach: float | None
    edits_in_view: float | None
    answers_in_view: float | None
    cost_with_rereads: float
    median_run: dict[str, float | None]  # For each of `HEADLINES`, the median of the runs' own.


HEADLINES = (
    "cost_ratio",
    "cost_with_rereads",
    "far_needs_in_view",
    "edit_reach",
    "edits_in_view",
    "answers_in_view",
)


def pool(policy: str, budget: int, runs: Sequence[Measured], full: Sequence[Measured]) -> Row:
    """Pool the runs of a policy. It sums before dividing, so a run weighs as much as it holds."""
    each = [_row(policy, budget, [run], [whole]) for run, whole in zip(runs, full, strict=True)]
    medians = {key: _median([getattr(row, key) for row in each]) for key in HEADLINES}
    return replace(_row(policy, budget, runs, full), median_run=medians)


def _row(policy: str, budget: int, runs: Sequence[Measured], full: Sequence[Measured]) -> Row:
    cost = sum(run.cost for run in runs)
    peaks = [max(run.sizes) for run in runs]
    compacted = [size for run in runs for size in run.compacted]
    names = [is_shown for run in runs for is_shown in run.names]
    edits = [reach for run in runs for reach in run.edits]
    return Row(
        policy=policy,
        budget=budget,
        runs=len(runs),
        steps=sum(len(run.sizes) for run in runs),
        cost_ratio=cost / sum(run.cost for run in full),
        cost_tokens=round(cost, 2),
        cached_tokens=sum(run.cached for run in runs),
        new_tokens=sum(run.fresh for run in runs),
        output_tokens=sum(run.output for run in runs),
        peak_tokens=max(peaks),
        median_peak_tokens=round(median(peaks)),
        compactions=len(compacted),
        after_compaction=max(compacted) / budget if compacted else None,
        steps_over_budget=sum(run.stops for run in runs),
        far_needs=len(names),
        far_needs_in_view=_share(names),
        edits=len(edits),
        edit_reach=_share([reach.in_reach for reach in edits]),
        edits_in_view=_share([reach.in_view for reach in edits]),
        answers_in_view=_share([share for run in runs for share in run.answers]),
        cost_with_rereads=(cost + sum(run.rereads for run in runs)) / sum(run.cost for run in full),
        median_run={},
    )


def _share(shares: Sequence[float]) -> float | None:
    return fmean(shares) if shares else None


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None

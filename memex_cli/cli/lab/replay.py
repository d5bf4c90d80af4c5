"""`memex eval replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli.choices import several, some_of
from memex_cli.cli.here import repository
from memex_cli.cli.lab.showing import cell, interruptible, status
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import remark, say_json, table
from memex_cli.config.settings import PolicyName
from memex_cli.errors import UsageError
from memex_cli.models.catalog import USUAL_BUDGET
from memex_cli.text import plural

if TYPE_CHECKING:
    from memex_cli.lab.replay.comparison import Comparison
    from memex_cli.lab.replay.measuring import Row
    from memex_cli.transcripts import Transcript

# Each heading takes two lines, so that the table fits 80 columns.
_HEADINGS = [
    ["", "", "With", "Far", "Edit", "Edits", "Answers", "Peak"],
    ["Policy", "Cost", "re-reads", "needs", "reach", "in view", "in view", "tokens"],
]


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Files or folders that `memex import` reads. "
            "By default this repository's sessions with other agents.",
        ),
    ] = None,
    policies: Annotated[
        list[str] | None,
        several("--policy", "indexed, chain, summary, mask, window or full. By default all."),
    ] = None,
    budget: Annotated[
        int, typer.Option(metavar="TOKENS", help="The most that one request may hold.")
    ] = USUAL_BUDGET,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the result: .png, .svg or .pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replay recorded runs under each policy, for cost and reach.

    It calls no model.
    """
    import asyncio

    from memex_cli.lab import plots
    from memex_cli.lab.replay.picture import draw

    chosen = some_of("--policy", policies, PolicyName)
    if plot:
        plots.check_path(plot)
    with interruptible("Nothing was kept, so the next run starts over."):
        comparison, refused = asyncio.run(_compare(_recordings(paths), chosen, budget))
    if plot:  # First, so that a closed pipe does not lose it.
        draw(comparison, plot)
    rows = comparison.rows()
    if as_json:
        say_json(rows)
    else:
        table([*_HEADINGS, *(line for row in rows for line in _lines(row))])
    _explain(rows)
    if refused:
        raise UsageError(f"The figures leave out {plural(refused, 'file')} that could not be read.")


def _recordings(paths: list[Path] | None) -> list["Transcript"]:
    from memex_cli.transcripts import discovery

    if paths:
        named = discovery.recordings_at(paths, remark)
        if named:
            return named
        raise UsageError(
            f"There is no recording in a known format in {', '.join(map(str, paths))}."
        )
    own = list(discovery.recordings_of(repository(), remark))
    if own:
        return own
    folders = ", ".join(map(str, discovery.usual_folders()))
    raise UsageError(f"No session of this repository is in: {folders}. Give a file or a folder.")


async def _compare(
    transcripts: list["Transcript"], policies: list[PolicyName], budget: int
) -> tuple["Comparison", int]:
    """Return the comparison, and how many files it had to leave out."""
    from memex_cli.lab.replay.comparison import Comparison
    from memex_cli.lab.replay.measuring import Run

    comparison = await Comparison.of(policies, budget)
    refused = 0
    with status() as doing:
        for number, transcript in enumerate(transcripts, 1):
            try:
                run = Run.of(transcript)
            except UsageError as error:
                remark(str(error))
                refused += 1
                continue
            for flaw in transcript.flaws:
                remark(flaw)
            steps = plural(len(run.needs), "step") if run.needs else "no steps, so it is left out"
            remark(f"[{number}/{len(transcripts)}] {transcript.path}: {steps}")
            if run.needs:
                await comparison.add(run, doing)
    if not comparison.measured["full"]:
        raise UsageError("There is nothing to replay: no recording has a step.")
    return comparison, refused


def _lines(row: "Row") -> list[list[str]]:
    """Return a policy's pooled figures, and under them those of the median run."""
    pooled = {key: getattr(row, key) for key in row.median_run}
    lines = [[row.policy, *_cells(pooled), f"{row.peak_tokens:,}"]]
    if row.runs > 1:
        lines.append(["  median run", *_cells(row.median_run), f"{row.median_peak_tokens:,}"])
    return lines


def _cells(figures: dict[str, float | None]) -> list[str]:
    return [cell(value, ".3f" if "cost" in key else ".1%") for key, value in figures.items()]


def _explain(rows: list["Row"]) -> None:
    from memex_cli.lab.replay.arms import filler_tokens

    first = rows[0]
    remark(
        f"{plural(first.runs, 'run')}, {plural(first.steps, 'step')}, "
        f"{plural(first.far_needs, 'far need')} and {plural(first.edits, 'edit')}, at a budget of "
        f"{first.budget:,}. Cost is against full history, which has no budget."
    )
    if any(row.policy in ("indexed", "summary") for row in rows):
        length = filler_tokens(first.budget)
        remark(f"Each summary is {length:,} tokens of filler, so what is in view is a floor.")
    for row in rows:
        if row.steps_over_budget:
            remark(
                f"{row.policy} could not fit {plural(row.steps_over_budget, 'request')} into the "
                "budget, where a live run would stop. They count as sent. Raise --budget."
            )

"""`memex eval tasks`."""

import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli.choices import several, some_of
from memex_cli.cli.here import repository
from memex_cli.cli.lab.options import ApiBase, MaxCost
from memex_cli.cli.lab.showing import interruptible, status, warn
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import remark, say_json, table
from memex_cli.errors import MemexError
from memex_cli.text import money, plural

if TYPE_CHECKING:
    from memex_cli.lab.tasks.results import Case, Result, Results
    from memex_cli.lab.tasks.study import Study


def tasks(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="As for `memex run`; or script/expert or script/forgetful."
        ),
    ] = None,
    api_base: ApiBase = None,
    effort: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="How much the model reasons: none to max.")
    ] = None,
    budget: Annotated[
        int,
        typer.Option(
            metavar="TOKENS", help="The most that one request may hold. Tasks grow to pass it."
        ),
    ] = 8000,
    policies: Annotated[
        list[str] | None,
        several("--policy", "What stays in the context. By default indexed, summary and window."),
    ] = None,
    arms: Annotated[
        list[str] | None,
        several("--memory", "off, rules, model, always, bank or paper. By default rules.", "MODE"),
    ] = None,
    families: Annotated[
        list[str] | None, several("--family", "value, rule or failure. By default all.")
    ] = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="Tasks of each family.")
    ] = 5,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the first task.")] = 0,
    lead_in: Annotated[
        bool, typer.Option("--lead-in", help="Let a script do the work before the last request.")
    ] = False,
    results: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Add results here, and skip the trials that it has."),
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each trial's repository and store.")
    ] = None,
    sandbox: Annotated[
        str | None, typer.Option(metavar="MODE", help="With off, commands run unconfined.")
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", help="Stop a trial after this many steps.")
    ] = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Try a model on live, checked tasks that need memory.

    Every policy and memory mode is tried on the same generated tasks.
    """
    from memex_cli.config.settings import PolicyName
    from memex_cli.lab.outputs import check_file, check_folder
    from memex_cli.lab.tasks.actors import ACTORS
    from memex_cli.lab.tasks.families import Family
    from memex_cli.lab.tasks.results import MemoryArm, Results
    from memex_cli.lab.tasks.study import Study
    from memex_cli.session.resolve import load_settings
    from memex_cli.session.runtime import Observer

    grid = (
        some_of("--family", families, Family),
        range(seed, seed + seeds),
        some_of("--policy", policies or ["indexed", "summary", "window"], PolicyName),
        some_of("--memory", arms or ["rules"], MemoryArm),
    )
    if keep:
        check_folder("--keep", keep)
    results = results or _new_path()
    check_file("--results", results)
    flags = {"model": model, "api_base": api_base, "effort": effort, "budget": budget}
    limits = {"sandbox": sandbox, "max_steps": max_steps, "max_cost": max_cost}
    settings = load_settings(repository(), flags | limits, remark)
    study = Study(settings, Observer(on_delta=warn), _announce, keep, max_steps, lead_in)
    cases = study.cases(*grid)
    kept = Results(results)
    if study.selected.name in ACTORS:
        remark(f"Model {study.selected.name}, a script: this tests the harness, not a model.")
    else:
        remark(f"Model {study.selected.name}.")
    remark(f"{plural(len(cases) - len(kept.of(cases)), 'trial')} to run. Results go to {results}")
    try:
        _run(study, cases, kept)
    finally:
        done = kept.of(cases)
        if done:
            _report(done, as_json)


def _run(study: "Study", cases: Sequence["Case"], kept: "Results") -> None:
    import asyncio
    from dataclasses import replace

    from memex_cli.events import Event, Reply

    def watch(event: Event) -> None:
        if isinstance(event, Reply):
            doing(f"Trial {len(kept.of(cases)) + 1} of {len(cases)}, step {event.step}")

    study.observer = replace(study.observer, on_event=watch)
    advice = f"To go on, run it again with --results {shlex.quote(str(kept.path))}"
    try:
        with interruptible(advice), status() as doing:
            asyncio.run(study.run(cases, kept))
    except MemexError:
        if kept.of(cases):
            remark(advice)
        raise


def _new_path() -> Path:
    from platformdirs import user_state_path

    name = f"tasks-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"
    return user_state_path("memex", ensure_exists=True) / name


def _announce(result: "Result", done: int, total: int) -> None:
    outcome = "passed" if result.passed else "failed"
    cuts = plural(result.compactions, "compaction")
    remark(
        f"[{done}/{total}] {result.case.name}: {outcome}, {plural(result.steps, 'step')}, {cuts}"
    )


def _report(results: Sequence["Result"], as_json: bool) -> None:
    from memex_cli.lab.tasks.results import tally

    if as_json:
        say_json(tally(results))
    else:
        titles = ["Policy", "Memory", "Family", "Passed", "95% interval", "Compacted", "Steps"]
        rows = [
            [
                *(row.policy, row.memory, row.family, f"{row.passed} of {row.trials}"),
                *(f"{row.low:.0%} to {row.high:.0%}", str(row.compacted), f"{row.mean_steps:.1f}"),
                *(f"{row.peak_tokens:,}", money(row.cost)),
            ]
            for row in tally(results)
        ]
        table([[*titles, "Peak tokens", "Cost"], *rows])

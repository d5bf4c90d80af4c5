"""Check all that can be checked before torch is loaded, and open a new or an earlier run."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from memex_cli.errors import UsageError, installing
from memex_cli.lab.outputs import check_folder
from memex_cli.lab.training.plans import (
    PLANS,
    ExperiencePlan,
    Plan,
    RecallPlan,
    RemindersPlan,
    checked,
    make_plan,
)
from memex_cli.lab.training.recipe import Recipe
from memex_cli.lab.training.recipes.experience import Experience
from memex_cli.lab.training.recipes.recall import Recall
from memex_cli.lab.training.recipes.reminders import Reminders
from memex_cli.lab.training.report import Report
from memex_cli.text.documents import expanded

_NEEDED = ("torch", "transformers", "trl", "peft", "accelerate", "datasets", "matplotlib")


def open_run(
    recipe: str, out: Path, preset: str | None, given: Mapping[str, Any], resume: bool
) -> tuple[Plan, Report]:
    """Return the plan and the report of a new or a resumed run. This writes nothing."""
    check_folder("--out", out)
    report = Report.read(out)
    given = _with_absolute_paths(checked(recipe, given))
    if not resume:
        if report:
            raise UsageError(f"{out} holds an earlier run. Add --resume, or give another --out.")
        if out.exists() and any(out.iterdir()):
            raise UsageError(f"{out} is not empty. Give another --out.")
        plan = make_plan(recipe, preset or "cpu", given)
        return plan, Report(recipe, msgspec.to_builtins(plan))
    if not report or report.recipe != recipe:
        raise UsageError(f"{out} holds no run of `memex train {recipe}` to resume.")
    if set(PLANS[recipe].__struct_fields__) - set(report.plan):
        raise UsageError(
            f"An earlier release began the run in {out}, on other tasks. Its models still load. "
            "To train on, start a new run from one of them."
        )
    if "max_cost" in report.plan:  # It changes nothing that is learned, and may be why it stopped.
        report.plan["max_cost"] = given.setdefault("max_cost", report.plan["max_cost"])
    plan = PLANS[recipe](**checked(recipe, report.plan))
    if preset:
        given = structs.asdict(make_plan(recipe, preset, given))
    changed = [key for key, value in given.items() if getattr(plan, key) != value]
    if changed:
        raise UsageError(
            f"A run resumes as it began, with {changed[0]} {getattr(plan, changed[0])!r}. To go on "
            "with other settings, start a new one from its model."
        )
    return plan, report


def _with_absolute_paths(given: dict[str, Any]) -> dict[str, Any]:
    """Make paths absolute, so that a run resumes from any folder."""

    def absolute(name: str) -> str:
        return str(expanded(name).resolve())

    if given.get("tasks"):
        given["tasks"] = absolute(given["tasks"])
    if "logged" in given:
        given["logged"] = tuple(map(absolute, given["logged"]))
    source = given.get("model", "").removeprefix("hf/")
    if source and source != given["model"] and expanded(source).is_dir():
        given["model"] = f"hf/{absolute(source)}"
    return given


def recipe_for(plan: Plan) -> Recipe:
    match plan:
        case ExperiencePlan():
            return Experience(plan)
        case RemindersPlan():
            return Reminders(plan)
    assert isinstance(plan, RecallPlan)
    return Recall(plan)


def require_extra() -> None:
    missing = [name for name in _NEEDED if not find_spec(name)]
    if missing:
        raise UsageError(
            f"Training needs the `train` extra, and {missing[0]} is missing. "
            f"To get it, {installing('train')}."
        )

"""`memex train`."""

import inspect
import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memex_cli.cli.choices import one_of
from memex_cli.cli.here import read_store
from memex_cli.cli.lab.options import ApiBase, MaxCost
from memex_cli.cli.lab.showing import interruptible
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import remark, say_json, table
from memex_cli.errors import LimitError, UsageError
from memex_cli.text.documents import expanded

if TYPE_CHECKING:
    from memex_cli.lab.training.report import Report

app = typer.Typer(
    help="Train an open model on memex's own tools.", no_args_is_help=True, rich_markup_mode=None
)


def _train(
    name: str,
    *,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder for the model. By default memex-RECIPE."),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sizes: cpu or gpu. By default cpu.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one to start from: hf/REPO_OR_FOLDER.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed of the tasks, samples and weights.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Steps of reinforcement learning.")
    ] = None,
    lora: Annotated[
        bool | None,
        typer.Option("--lora/--full", help="Train adapters, as by default, or all weights."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a setting that --dry-run lists. Repeat it for more.",
        ),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and print the settings, and stop.")
    ] = False,
    as_json: AsJson = False,
    **own: Any,
) -> None:
    from memex_cli.lab.training import start

    given = _given(changes, model=model, seed=seed, steps=steps, lora=lora, **own)
    folder = expanded(out or f"memex-{name}").resolve()
    plan, report = start.open_run(name, folder, preset, given, resume)
    recipe = start.recipe_for(plan)
    if dry_run:
        if as_json:
            say_json(report.plan)
        else:
            _list(report.plan)
        return
    start.require_extra()
    advice = f"To go on: memex train {name} --out {shlex.quote(str(folder))} --resume"
    with interruptible("Nothing was written."):
        from memex_cli.lab.training.course import Course

        course = Course(recipe, plan, report, folder, remark)
    try:
        with interruptible(advice):
            course.run()
    except LimitError:
        remark(advice)
        raise
    if course.is_main:
        _conclude(report, folder, as_json)


def _recipe(own: Callable[..., None]) -> None:
    """Add a command that has the name, help and options of `own`, and then those of `_train`."""

    def command(**given: Any) -> None:
        _train(own.__name__, **given)

    shared = [p for p in inspect.signature(_train).parameters.values() if p.kind is p.KEYWORD_ONLY]
    parameters = [*inspect.signature(own).parameters.values(), *shared]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    app.command(own.__name__, help=inspect.getdoc(own))(command)


@_recipe
def experience(
    tasks: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own tasks, as JSON Lines.")
    ] = None,
) -> None:
    """Teach an agent when to compress, what to index and read."""


@_recipe
def reminders(
    logged: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIR",
            help="Also imitate the passes in that repository's store. Repeat it for more.",
        ),
    ] = None,
    actor: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The frozen agent's model. By default script/forgetful."),
    ] = None,
    api_base: ApiBase = None,
    max_cost: MaxCost = None,
) -> None:
    """Teach a memory agent when to speak.

    --api-base and --max-cost are the actor's.
    """


@_recipe
def recall() -> None:
    """Teach a memory model what to search for and write down."""


@app.command()
def export(
    sessions: Annotated[
        list[str] | None, typer.Argument(metavar="[SESSION]...", help="Such as s7. By default all.")
    ] = None,
    form: Annotated[
        str,
        typer.Option(
            "--format", metavar="NAME", help="messages, prompt-completion or unpaired-preference."
        ),
    ] = "messages",
    role: Annotated[
        str, typer.Option(metavar="NAME", help="Whose steps: agent or memory.")
    ] = "agent",
) -> None:
    """Print stored sessions as JSON Lines, in trl's formats."""
    from memex_cli.lab.training.export import Format, Role, rows_of

    shape = one_of("--format", form, Format)
    speaker = one_of("--role", role, Role)
    count = 0
    with read_store() as store:
        for session in [store.session(name) for name in sessions or ()] or store.sessions():
            for row in rows_of(store, session.id, speaker, shape):
                say_json(row)
                count += 1
    if not count:
        agent = "memory agent" if role == "memory" else "agent"
        remark(f"There are no steps of the {agent} to export.")


def _given(changes: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Merge the --set pairs with the flags that were given, which override them."""
    given = {}
    for change in changes or ():
        key, equals, value = change.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, not {change!r}.")
        given[key.strip().replace("-", "_")] = value.strip()
    for key, value in flags.items():
        if value == "":  # Such as an unset variable, which must not pass for the default.
            raise UsageError(f"--{key.replace('_', '-')} is empty.")
    return given | {key: value for key, value in flags.items() if value is not None}


def _list(settings: dict[str, Any]) -> None:
    """Print the settings as a table, with values spelled as --set takes them."""
    rows = []
    for key, value in settings.items():
        shown = ",".join(value) if isinstance(value, list | tuple) else str(value)
        rows.append([key, shown.lower() if isinstance(value, bool) else shown])
    table(rows)


def _conclude(report: "Report", folder: Path, as_json: bool) -> None:
    from memex_cli.lab.training.report import CURVE, spoken

    marks = {name: stage.held_out for name, stage in report.stages.items() if stage.held_out}
    if as_json:
        say_json({"model": f"hf/{folder}", "curve": str(folder / CURVE), "held_out": marks})
    elif marks:
        rows = [
            [name, *(str(one.get(m, "")) for m in report.measures())] for name, one in marks.items()
        ]
        table([["Held out", *map(spoken, report.measures())], *rows])
    use = f"--model {shlex.quote(f'hf/{folder}')}"
    if report.recipe != "experience":
        use = f"the setting memory.model = {json.dumps(f'hf/{folder}', ensure_ascii=False)}"
    remark(f"Curves: {folder / CURVE}\nUse the model with {use}")

"""`memex eval retrieval`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli.here import repository
from memex_cli.cli.lab.options import ApiBase, MaxCost
from memex_cli.cli.lab.showing import cell, interruptible, status, warn
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import remark, say_json, table
from memex_cli.errors import UsageError
from memex_cli.text import plural

if TYPE_CHECKING:
    from memex_cli.config.settings import Settings
    from memex_cli.lab.retrieval.locomo import Conversation
    from memex_cli.lab.retrieval.measuring import Row, Scored


def retrieval(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A JSON file, or a folder of them.")],
    limit: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Results for each search.")
    ] = 10,
    conversation: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Only the one with this sample_id. Repeat it for more."),
    ] = None,
    questions: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Score a random sample of this many.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of that sample.")] = 0,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Have this model answer too, for F1.")
    ] = None,
    api_base: ApiBase = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Measure search and `ask` on labelled conversations.

    They are in LoCoMo's format. Without --model, no model is called.
    """
    import asyncio

    from memex_cli.lab.retrieval.measuring import rows
    from memex_cli.session.resolve import load_settings

    if not model and (api_base or max_cost is not None):
        raise UsageError("--api-base and --max-cost are for a model. Name one with --model.")
    flags = {"model": model, "api_base": api_base, "max_cost": max_cost}
    settings = load_settings(repository(), flags, remark)
    chosen = _choose(path, conversation, questions, seed)
    scores: list[Scored] = []
    total = sum(len(one.questions) for one in chosen)
    try:
        with interruptible():
            asyncio.run(_score(chosen, settings, limit, bool(model), scores.append))
    finally:  # Those of a run that was cut short may have cost money.
        if scores and as_json:
            say_json(rows(scores, limit))
        elif scores:
            _show(rows(scores, limit))
        if 0 < len(scores) < total:
            remark(f"Stopped after {len(scores):,} of {total:,}.")
    if not model:
        remark("That is recall only. For answer F1, add --model NAME, and --questions N if slow.")


def _choose(
    path: Path, names: list[str] | None, count: int | None, seed: int
) -> list["Conversation"]:
    from memex_cli.lab.retrieval import locomo

    found = locomo.read(path)
    if names:
        found = locomo.named(found, names)
    left_out = (
        f"Questions left out: {sum(one.adversarial for one in found):,} adversarial, and "
        f"{sum(one.unresolved for one in found):,} whose evidence is missing or names no turn."
    )
    if not any(one.questions for one in found):
        raise UsageError(f"{path} has no question to score. {left_out}")
    remark(left_out)
    if count:
        found = locomo.sampled(found, count, seed)
    return [one for one in found if one.questions]


async def _score(
    conversations: list["Conversation"],
    settings: "Settings",
    limit: int,
    asks: bool,
    keep: Callable[["Scored"], None],
) -> None:
    from contextlib import AsyncExitStack

    from msgspec.structs import replace

    from memex_cli.core.limits import Limits
    from memex_cli.lab.retrieval.answering import Examiner
    from memex_cli.lab.retrieval.measuring import Trial
    from memex_cli.session.memory import side_model

    async with AsyncExitStack() as stack:
        examiner = None
        if asks:
            named = replace(settings, memory_model=None, memory_api_base=None)
            side = await side_model(stack, named, warn)
            limits = Limits(settings.max_steps, settings.max_cost)
            examiner = Examiner(side, limits, settings.embedder)
            bill = examiner.bill
            stack.callback(lambda: remark(bill.total.describe()))
        trial = Trial(limit, settings.embedder, examiner, remark, stack.enter_context(status()))
        for number, one in enumerate(conversations, 1):
            count = plural(len(one.questions), "question")
            remark(f"[{number}/{len(conversations)}] {one.name}: {count}")
            async for score in trial.scores(one):
                keep(score)


def _show(rows: list["Row"]) -> None:
    headings = {"recall": f"Recall at {rows[0].limit}", "words_recall": "With no embedder"}
    headings |= {"bm25_recall": "Plain BM25"}
    if rows[-1].asked:
        headings |= {"f1": "Answer F1", "evidence_seen": "Evidence seen"}
    cells = [
        [row.category, f"{row.questions:,}", *(cell(getattr(row, key), ".3f") for key in headings)]
        for row in rows
    ]
    table([["Category", "Questions", *headings.values()], *cells])

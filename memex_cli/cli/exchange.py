"""`memex import` and `memex export`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memex_cli.cli.here import load_redactor, read_store, repository
from memex_cli.cli.options import AsJson, SessionName
from memex_cli.cli.output import progress_bar, remark, say, say_json
from memex_cli.errors import UsageError
from memex_cli.events import to_builtins
from memex_cli.store import Store, vectors
from memex_cli.text import plural, readable

if TYPE_CHECKING:
    from memex_cli.session.importer import Report
    from memex_cli.transcripts import Transcript

_EMBEDDED_AT_ONCE = 50  # Texts, which take about a second.


def import_(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", help="Files or folders. By default, those of this repository."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Import sessions of Claude Code, Codex, opencode, pi or mini-swe-agent, or ATIF files."""
    import asyncio

    from memex_cli.transcripts import discovery

    if paths:
        found = discovery.recordings_at(paths, remark)
    else:
        found = list(discovery.recordings_of(repository(), remark))
    if not found and paths:
        raise UsageError("There is no recording in a known format there.")
    if not found:
        remark(
            f"No session of this repository is in: {', '.join(map(str, discovery.usual_folders()))}"
        )
    reports = asyncio.run(_import_all(found, as_json)) if found else []
    if as_json:
        say_json([_report_json(report) for report in reports])
    elif any(report.added for report in reports):
        remark("Next: `memex search WORDS`, `memex tui` or `memex learn`.")
    # The agents' own folders hold sessions that were opened and never used.
    empty = [r for r in reports if r.is_empty and (paths or r.transcript.flaws)]
    refused = [report.note for report in reports if report.is_refused]
    refused += [f"{report.transcript.path} holds no messages." for report in empty]
    if refused:
        raise UsageError(f"Not imported: {' '.join(refused)}")


async def _import_all(transcripts: list["Transcript"], quiet: bool) -> list["Report"]:
    from memex_cli.models.catalog import USUAL_BUDGET
    from memex_cli.session.importer import Importer
    from memex_cli.session.resolve import load_settings

    here = repository()
    reports: list[Report] = []
    settings = load_settings(here, {}, remark)
    transcripts.sort(key=lambda transcript: transcript.place.time)
    with Store(here.store) as store, progress_bar() as bar:
        importer = Importer(store, load_redactor(), settings.budget or USUAL_BUDGET)
        task = bar.add_task("Importing", total=len(transcripts))

        def advance(number: int, share: float) -> None:
            bar.update(task, completed=number + share)

        for number, transcript in enumerate(transcripts):
            report = await importer.add(transcript, partial(advance, number))
            for member in report.family():
                reports.append(member)
                _tell(member, quiet)
        if settings.embedder != "off" and any(report.added for report in reports):
            _embed(store, settings.embedder)
    return reports


def _embed(store: Store, embedder: str) -> None:
    """Give vectors to the messages and replies, since most answers are in those."""
    from memex_cli.memory.search import background
    from memex_cli.memory.search.hybrid import HybridSearch

    with store.reading() as db:
        waiting = vectors.bare_prose(db)
    if waiting <= _EMBEDDED_AT_ONCE:
        HybridSearch(store, embedder, remark).catch_up(only_prose=True)
        return
    background.start(store.path, embedder)
    remark(f"Embedding {waiting:,} messages in the background. Their words are found already.")


def _tell(report: "Report", quiet: bool) -> None:
    transcript = report.transcript
    if not quiet:
        name = f"s{report.session}" if report.session else "-"
        if report.added:
            what = f"added {plural(report.added, 'event')}"
        else:
            what = report.note or "nothing new"
        say(f"{name}  {transcript.format}  {transcript.path}: {what}")
    for flaw in transcript.flaws:
        remark(flaw)
    if transcript.omissions and not quiet and (report.added or report.is_empty):
        remark(transcript.omissions)


def _report_json(report: "Report") -> dict[str, object]:
    transcript = report.transcript
    return {
        "session": f"s{report.session}" if report.session else None,
        "path": readable(str(transcript.path)),
        "format": transcript.format,
        "added": report.added,
        "note": readable(report.note),
        "skipped": transcript.skipped,
        "unknown": dict(transcript.unknown),
        "left_out": dict(transcript.left_out),
    }


def export(
    session: SessionName = None,
    form: Annotated[
        Literal["atif", "markdown"], typer.Option("--format", help="For programs, or for people.")
    ] = "atif",
) -> None:
    """Print a session, with every output whole."""
    from memex_cli.transcripts import export as writing

    redactor = load_redactor()
    with read_store() as store:
        found = store.session(session)
        if form == "markdown":
            for block in writing.as_markdown(store, found, redactor):
                say(f"{block}\n")
            return
        document = writing.as_atif(store, found, redactor)
        if not document["steps"]:
            raise UsageError(f"Session s{found.id} has no messages, and ATIF needs one.")
        print(json.dumps(to_builtins(document), indent=1))

"""`memex remember` and `memex facts`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli import completion
from memex_cli.cli.here import load_redactor, open_memories, repository
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import remark, say, say_json
from memex_cli.errors import UsageError
from memex_cli.events import Remembered
from memex_cli.store import Store
from memex_cli.text import plural

if TYPE_CHECKING:
    from memex_cli.memory.longterm.memories import Memory


def memory_json(memory: "Memory") -> dict[str, object]:
    event = memory.event
    supersedes = f"{memory.index[0]}{event.supersedes}" if event.supersedes else event.supersedes
    return {
        "index": memory.index,
        "text": event.text,
        "sources": memory.sources,
        "kind": event.kind,
        "topic": event.topic,
        "scope": "user" if memory.index[0] == "u" else "repository",
        "author": event.author,
        "operation": event.operation,
        "time": event.time,
        "expires": event.expires,
        "supersedes": supersedes,
        "ending": memory.ending or None,
        "stale": bool(memory.staleness),
        "files": list(event.files),
        "store": event.store or None,
    }


def remember(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="One fact or rule.")],
    supersedes: Annotated[
        str | None,
        typer.Option(
            metavar="INDEX", help="The memory that this corrects.", autocompletion=completion.facts
        ),
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="INDEX", help="Evidence for it.", autocompletion=completion.indices),
    ] = None,
    expires: Annotated[str | None, typer.Option(metavar="SPAN", help="Such as 30d.")] = None,
    user: Annotated[bool, typer.Option("--user", help="For all your repositories.")] = False,
    as_json: AsJson = False,
) -> None:
    """Save a fact for later sessions."""
    from memex_cli.memory.longterm import facts

    end = time.time() + facts.lifetime(expires) if expires is not None else None
    draft = Remembered(facts.checked(" ".join(text), load_redactor()), "user", expires=end)
    with open_memories(write=not user) as longterm:
        memory = facts.remember(
            longterm, draft, for_user=user, sources=source or (), supersedes=supersedes
        )
        if as_json:
            say_json(memory_json(memory))
        else:
            say(memory.index)


def facts(
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that no longer stand.")
    ] = False,
    export: Annotated[
        bool, typer.Option("--export", help="Write the repository's to FILE.")
    ] = False,
    take: Annotated[bool, typer.Option("--import", help="Add those in FILE.")] = False,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="For --export, by default .memex-facts.toml."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the long-term memories, or share them through a file."""
    if (export and take) or (file and not (export or take)):
        raise UsageError("Give either --export or --import, with an optional FILE.")
    if export:
        _export(file)
        return
    if take:
        _import(file)
        return
    with open_memories() as longterm:
        memories = longterm.all() if everything else longterm.standing()
    if as_json:
        say_json([memory_json(memory) for memory in memories])
        return
    for memory in memories:
        say(f"{memory.index:<5} " + memory.event.text.replace("\n", "\n      "))
        expires = None if memory.ending else memory.event.expires
        until = time.strftime("; until %Y-%m-%d %H:%M", time.localtime(expires)) if expires else ""
        say(f"      {memory.event.kind}; {memory.provenance}{until}")
    if not memories:
        remark('Nothing is remembered yet. Try: memex remember "Run the tests with make check"')


def _export(file: Path | None) -> None:
    from memex_cli.memory.longterm import sharing
    from memex_cli.workspace.files import save

    path = file or repository().root / sharing.TEAM_FILE
    with open_memories() as longterm:
        if path.exists():
            waiting = sharing.unknown(sharing.read(path, load_redactor()), longterm.store)
            if waiting:
                advice = "Take them in with `memex trust` or --import first, or remove the file."
                raise UsageError(
                    f"{path} has {plural(len(waiting), 'fact')} that would be lost. {advice}"
                )
        memories = [memory for memory in longterm.standing() if memory.index[0] == "f"]
    save(path, sharing.export(memories, repository()).encode())
    remark(f"Wrote {plural(len(memories), 'fact')} to {path}. Read it before you commit it.")


def _import(file: Path | None) -> None:
    from memex_cli.memory.longterm import sharing

    team = repository().root / sharing.TEAM_FILE
    if not file or file.resolve() == team.resolve():
        raise UsageError(f"{team} may have come with a clone. Read it, then run `memex trust`.")
    take_in(file, is_whole=False)


def take_in(path: Path, is_whole: bool) -> None:
    from memex_cli.events.describe import describe
    from memex_cli.memory.longterm import sharing

    drafts = sharing.read(path, load_redactor())
    with Store(repository().store) as store:
        recorded = sharing.take_in(drafts, store, is_whole)
    say(f"Read {plural(len(drafts), 'fact')} from {path}{':' if recorded else '; none is new.'}")
    for event in recorded:
        if isinstance(event, Remembered):
            say(f"  f{event.number} {event.text}")
        else:
            say(f"  {describe(event)}")


def drop_team_facts() -> bool:
    """Retire the facts that came from the team's file, and say whether there were any."""
    from memex_cli.memory.longterm import sharing

    with open_memories(write=repository().has_store) as longterm:
        retired = sharing.take_in([], longterm.store, is_whole=True) if longterm.store else []
    if retired:
        say(f"Retired {plural(len(retired), 'fact')} of the team's.")
    return bool(retired)

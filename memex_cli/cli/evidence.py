"""`memex show` and `memex search`."""

import sys
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli import completion
from memex_cli.cli.choices import several, some_of
from memex_cli.cli.here import read_store, repository
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import event_json, remark, say, say_json
from memex_cli.errors import MemexError, UsageError
from memex_cli.events import WithOutput
from memex_cli.events.describe import origin
from memex_cli.memory.records import Record, staleness
from memex_cli.memory.search.kinds import Kind, types_of
from memex_cli.store.references import memory_index
from memex_cli.text import encode, plural, readable, valid
from memex_cli.text.excerpts import grep as matching

if TYPE_CHECKING:
    from memex_cli.memory.longterm.memories import Memory

_ABOVE_ANY_RECORD = 3.0


def show(
    index: Annotated[
        str,
        typer.Argument(
            metavar="INDEX", help="Such as s7.42, 42 or a name.", autocompletion=completion.evidence
        ),
    ],
    raw: Annotated[bool, typer.Option("--raw", help="Print exactly the bytes.")] = False,
    lines: Annotated[str | None, typer.Option(metavar="A:B", help="Only these lines.")] = None,
    grep: Annotated[str | None, typer.Option(metavar="REGEX", help="Only matching lines.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the evidence behind an index, and where it came from."""
    if raw and as_json:
        raise UsageError("Give either --raw or --json.")
    if memory_index(index):
        if lines is not None or grep is not None:
            raise UsageError("A memory is shown whole, so leave out --lines and --grep.")
        _show_memory(index, raw, as_json)
        return
    with read_store() as store:
        event = store.resolve(index)
        record = Record.read(store, event).lines(lines)
        stale = "" if raw else staleness(store, event, repository())
        text = record.text
        if isinstance(event, WithOutput) and event.output.image:
            if raw:
                sys.stdout.buffer.write(store.evidence(event))
                return
            name = f"image.{event.output.image.format.lower()}"
            text += f"To save it: memex show {event.index} --raw > {name}\n"
    if grep is not None:
        found = matching(text, grep, record.first_line)
        text = "".join(line if raw else f"{number}:{line}" for number, line, _ in found)
    if raw:
        sys.stdout.buffer.write(encode(text, record.encoding))
    elif as_json:
        shown = text if text == valid(text) else readable(text)
        say_json(event_json(event) | {"origin": origin(event), "text": shown, "stale": bool(stale)})
    else:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
        say(f"{event.index}  {when}  {origin(event, 2000)}")
        if stale:
            say(stale)
        if event.sources and isinstance(event, WithOutput):
            say(f"From {', '.join(event.sources)}.")
        say("\n" + text.removesuffix("\n") if text else "")
    if grep is not None and not text:
        raise MemexError(f"No line of {event.index} matches {grep!r}.")


def _show_memory(index: str, raw: bool, as_json: bool) -> None:
    from memex_cli.cli.facts import memory_json
    from memex_cli.cli.here import open_memories

    with open_memories() as longterm:
        memory = longterm.find(index)
    if raw:
        sys.stdout.buffer.write(memory.event.text.encode())
    elif as_json:
        say_json(memory_json(memory))
    else:
        say(f"{memory.index}  {memory.event.kind}; {memory.provenance}\n\n{memory.event.text}")


def _fact_item(memory: "Memory") -> dict[str, object]:
    found = {"snippet": memory.event.text, "origin": f"{memory.event.kind}; {memory.provenance}"}
    return {"index": memory.index, **found, "line": None, "score": _ABOVE_ANY_RECORD}


def search(
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Words, or a question.")],
    session: Annotated[
        str | None,
        typer.Option(help="Search only this session.", autocompletion=completion.sessions),
    ] = None,
    kind: Annotated[
        list[str] | None, several("--kind", "Only user, reply, output, summary or fact.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="The most results.")
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Find records in every session, best first."""
    from memex_cli.memory.longterm.memories import Memories
    from memex_cli.memory.longterm.recollection import FACTS_AMONG_RECORDS, facts_about
    from memex_cli.memory.search.hybrid import HybridSearch
    from memex_cli.session.resolve import load_settings

    words = " ".join(query).strip()
    if not words:
        raise UsageError("The query is empty.")
    kinds = some_of("--kind", kind, Kind)
    items: list[dict[str, object]] = []
    behind = 0
    here = repository()
    settings = load_settings(here, {}, remark)
    types = types_of(kinds)
    with read_store() if here.has_store or session else nullcontext() as store:
        if store:
            scope = store.lineage(store.session(session).id) if session else None
            searcher = HybridSearch(store, settings.embedder, remark)
            for hit in searcher.search(words, scope, limit, types) if types else ():
                found = {"snippet": hit.snippet, "origin": origin(store.resolve(hit.index))}
                items.append({"index": hit.index, **found, "line": hit.line, "score": hit.score})
            behind = searcher.behind
        longterm = Memories(store, here.root, settings.memory_user)
        facts = [] if session or "fact" not in kinds else facts_about(words, longterm)
        facts = facts[:FACTS_AMONG_RECORDS] if types else facts
        items = [*map(_fact_item, facts), *items][:limit]
    if behind:
        remark(f"Not yet searched by meaning: {plural(behind, 'text')}. `memex gc` catches up.")
    if as_json:
        say_json(items)
        return
    for item in items:
        line = f", line {item['line']}" if item["line"] else ""
        say(f"{item['index']}  {item['origin']}{line}")
        say("    " + str(item["snippet"]).replace("\n", "\n    "))
    if not items:
        remark("Nothing was found.")

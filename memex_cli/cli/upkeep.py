"""`memex doctor` and `memex gc`."""

import shutil
import sys
import textwrap
from itertools import chain
from typing import Annotated

import typer

from memex_cli.cli.here import open_memories, repository
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import progress_bar, remark, say, say_json, table
from memex_cli.errors import CheckpointError
from memex_cli.text import byte_size


def doctor(
    online: Annotated[
        bool, typer.Option("--online", help="Also ask the model for a word.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put the salvaged copy in a damaged store's place.")
    ] = False,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Check this model.")] = None,
    api_base: Annotated[str | None, typer.Option(metavar="URL", help="At this address.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the set-up, and say how to mend it.

    A damaged store is salvaged into a copy.
    """
    from memex_cli.servers.plugin.health import examine_plugin
    from memex_cli.session.doctor import Finding, examine

    here = repository()
    findings: list[Finding] = []
    own = examine(here, {"model": model, "api_base": api_base}, online, replace)
    for finding in chain(own, examine_plugin(here)):
        findings.append(finding)
        if not as_json:
            lead = f"{finding.status:8}{finding.check:13}"
            say(lead + _hanging_indent(f"{finding.detail}\n{finding.remedy}", len(lead)))
    is_well = all(finding.status != "failed" for finding in findings)
    if as_json:
        say_json({"store": str(here.store), "ok": is_well, "checks": findings})
    raise typer.Exit(0 if is_well else 1)


def _hanging_indent(text: str, indent: int) -> str:
    """Indent all lines but the first, and on a terminal wrap them without breaking a path."""
    width = max(shutil.get_terminal_size().columns - indent, 30) if sys.stdout.isatty() else 10_000
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    # A line that is indented is a command to paste, and must stay one line.
    parts = ([one] if one.startswith(" ") else wrapper.wrap(one) for one in text.splitlines())
    lines = (line for part in parts for line in part)
    return ("\n" + " " * indent).join(lines)


def gc(as_json: AsJson = False) -> None:
    """Tidy the store, and report its size.

    It merges duplicate memories, retires expired ones, embeds what search has yet to and packs the
    checkpoints. It removes no evidence.
    """
    from memex_cli.checkpoints.shadow import Shadow
    from memex_cli.memory.longterm import upkeep
    from memex_cli.memory.search.hybrid import HybridSearch
    from memex_cli.session.resolve import load_settings

    here = repository()
    with open_memories(write=here.has_store) as longterm:
        retired = [{"index": index, "reason": reason} for index, reason in upkeep.tidy(longterm)]
        store = longterm.store
        if store:
            searcher = HybridSearch(store, load_settings(here, {}, remark).embedder, remark)
            with progress_bar() as bar:
                task = bar.add_task("Embedding")
                searcher.catch_up(lambda done, total: bar.update(task, completed=done, total=total))
            store.compact()
            try:
                Shadow(here).pack()
            except CheckpointError as error:
                remark(f"The checkpoints were left unpacked. {error}")
        counts = {
            "sessions": len(store.sessions()) if store else 0,
            "memories": len(longterm.standing()),
            "episodes": len(longterm.episodes()),
        }
    sizes = upkeep.sizes(here)
    if as_json:
        say_json({"retired": retired, **counts, "bytes": sizes})
        return
    table([[one["index"], one["reason"]] for one in retired])
    table(
        [[name, f"{n:,}"] for name, n in counts.items()]
        + [[name, byte_size(n)] for name, n in sizes.items()]
    )

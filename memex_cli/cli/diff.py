"""`memex diff`."""

import os
import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli import completion
from memex_cli.cli.here import load_redactor, read_store, repository
from memex_cli.cli.options import AsJson
from memex_cli.cli.output import remark, say, say_json
from memex_cli.errors import UsageError
from memex_cli.events import Changed, Imported
from memex_cli.secrets.redactor import PLACEHOLDER
from memex_cli.store import Store
from memex_cli.text import encode, printable, readable

if TYPE_CHECKING:
    from memex_cli.checkpoints.checkpoints import Checkpoints
    from memex_cli.checkpoints.shadow import Change

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "yellow"}


def diff(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION|INDEX]",
            help="By default this worktree's latest session.",
            autocompletion=completion.places,
        ),
    ] = None,
    step: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this step.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Escape nothing, for `git apply`.")] = False,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Also what may be someone else's, or came with a move of HEAD."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the agent changed in a session, or in one step."""
    from memex_cli.checkpoints import changes
    from memex_cli.checkpoints.checkpoints import Checkpoints
    from memex_cli.checkpoints.patches import kind_of, patches
    from memex_cli.checkpoints.snapshots import Snapshots
    from memex_cli.session.rewind import workplace

    with read_store() as store:
        is_session = target is None or re.fullmatch(r"s\d+", target)
        session = store.session(target).id if is_session else store.home(target or "")
        is_import = store.latest(session, Imported) is not None
        there = workplace(
            store, session, repository(), lambda text: None if is_import else remark(text)
        )
        checkpoints = Checkpoints(Snapshots(there), store, session, remark)
        events = _selected(store, session, None if is_session else target, step, checkpoints)
        is_named = not is_session and isinstance(store.resolve(target or ""), Changed)
    shown = events if everything or is_named else changes.shown(events)
    found = patches(checkpoints.shadow, shown, load_redactor())
    doubts = changes.doubts(shown)
    notes = changes.notes(events, shown)
    tell = remark if as_json or raw else say
    for note in notes:
        tell(note)
    if as_json:
        say_json(
            [
                {
                    "path": readable(change.path),
                    "change": kind_of(change),
                    "diff": readable(patch),
                    "doubt": doubts.get(readable(change.path), ""),
                }
                for change, patch in found
            ]
        )
    elif raw:
        _write(found)
    elif found:
        _show("".join(patch for _, patch in found))
    elif not (is_import or notes):
        remark("No changes.")
    if is_import:
        remark(f"Session s{session} was imported, so the other agent's steps have no checkpoints.")


def _write(patches: list[tuple["Change", str]]) -> None:
    """Write the patches as exact bytes, leaving out those of binary files.

    `git apply` refuses a whole patch for one part that only says that a binary differs.
    """
    from memex_cli.checkpoints.patches import ONLY_A_SECRET

    binary = {c.path for c, patch in patches if re.search(r"(?m)^Binary files .* differ$", patch)}
    whole = "".join(patch for change, patch in patches if change.path not in binary)
    sys.stdout.buffer.write(encode(whole))
    if binary:
        remark(f"Left out of this patch, as binary: {readable(', '.join(sorted(binary)))}")
    if PLACEHOLDER.search(whole) or f"\n{ONLY_A_SECRET}" in whole:
        remark("Secrets were redacted, so this patch does not reproduce the files.")


def _selected(
    store: Store, session: int, index: str | None, step: int | None, checkpoints: "Checkpoints"
) -> list[Changed]:
    """Return the changes of a session: all of them, or those of an index or a step."""
    from memex_cli.checkpoints import changes
    from memex_cli.core.recovery import unrecorded_changes
    from memex_cli.session import rewind

    if index and step:
        raise UsageError("Give either an index or --step.")
    events = changes.recorded(store, session)
    if store.state(store.session(session)) == "crashed":
        events += unrecorded_changes(store, session, checkpoints)
    if index:
        event = store.resolve(index)
        if isinstance(event, Changed):
            return [event]
        step = rewind.step_of(store, session, event.index)
    elif step:
        store.step(session, step)
    if step is None:
        return events
    return [event for event in events if event.step == step and not event.undoes]


def _show(patch: str) -> None:
    shown = printable(patch).removesuffix("\n")
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        shown = re.sub(
            r"(?m)^[-+@d].*", lambda line: typer.style(line[0], _COLOURS[line[0][0]]), shown
        )
    print(shown)

"""`memex diff`, `memex undo` and `memex fork`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli import completion
from memex_cli.cli.here import load_redactor, read_store, repository
from memex_cli.cli.options import AsJson, Yes
from memex_cli.cli.output import confirm, remark, say, say_json, table
from memex_cli.errors import MemexError, UsageError
from memex_cli.events import FilesChanged, Imported, Index
from memex_cli.store import Store
from memex_cli.text import encode, printable, readable
from memex_cli.workspace.redaction import PLACEHOLDER

if TYPE_CHECKING:
    from memex_cli.checkpoints.checkpoints import Checkpoints
    from memex_cli.checkpoints.shadow import Change
    from memex_cli.recorder import Recorder
    from memex_cli.rewind import Undo

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "yellow"}


def diff(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION|INDEX]",
            help="By default the latest session.",
            autocompletion=completion.places,
        ),
    ] = None,
    step: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this step.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Escape nothing, for `git apply`.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the agent changed in a session, or in one step."""
    from memex_cli.checkpoints import changes
    from memex_cli.checkpoints.checkpoints import Checkpoints
    from memex_cli.rewind import workplace

    with read_store() as store:
        is_session = target is None or re.fullmatch(r"s\d+", target)
        session = store.session(target).id if is_session else store.home(target or "")
        there = workplace(store, session, repository(), warn=lambda text: None)
        checkpoints = Checkpoints(there, remark)
        is_import = store.latest(session, Imported) is not None
        events = _selected(store, session, None if is_session else target, step, checkpoints)
    patches = changes.patches(checkpoints.shadow, events, load_redactor())
    if unsaved := changes.unsaved(events):
        remark(f"Not shown ({changes.WHY_UNSAVED}): {', '.join(unsaved)}")
    if as_json:
        say_json(
            [
                {"path": readable(c.path), "change": changes.kind_of(c), "diff": readable(patch)}
                for c, patch in patches
            ]
        )
    elif raw:
        _write(patches)
    elif patches:
        _show("".join(patch for _, patch in patches))
    elif not is_import:
        remark("No changes.")
    if is_import:
        remark(f"Session s{session} was imported, so the other agent's steps have no checkpoints.")


def _write(patches: list[tuple["Change", str]]) -> None:
    """`git apply` refuses a whole patch for one part that only says that a binary differs."""
    from memex_cli.checkpoints.changes import ONLY_A_SECRET

    binary = {c.path for c, patch in patches if re.search(r"(?m)^Binary files .* differ$", patch)}
    whole = "".join(patch for change, patch in patches if change.path not in binary)
    sys.stdout.buffer.write(encode(whole))
    if binary:
        remark(f"Left out of this patch, as binary: {readable(', '.join(sorted(binary)))}")
    if PLACEHOLDER.search(whole) or f"\n{ONLY_A_SECRET}" in whole:
        remark("Secrets were redacted, so this patch does not reproduce the files.")


def _selected(
    store: Store, session: int, index: str | None, step: int | None, checkpoints: "Checkpoints"
) -> list[FilesChanged]:
    from memex_cli import rewind
    from memex_cli.context import fold
    from memex_cli.recovery import unrecorded_changes

    if index and step:
        raise UsageError("Give either an index or --step.")
    events = rewind.file_changes(store, session)
    if store.state(store.session(session)) == "crashed":
        events += unrecorded_changes(fold(store.window(session)), checkpoints)
    if index:
        if isinstance(event := store.resolve(index), FilesChanged):
            return [event]
        step = rewind.step_of(store, session, event.index)
    elif step:
        store.step(session, step)
    return events if step is None else [e for e in events if e.step == step and not e.undoes]


def _show(patch: str) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in printable(patch).removesuffix("\n").split("\n"):
        print(typer.style(line, _COLOURS[line[0]]) if coloured and line[:1] in _COLOURS else line)


@contextmanager
def _claimed(store: Store, session: int) -> Iterator[tuple["Recorder", "Checkpoints"]]:
    from memex_cli.checkpoints.checkpoints import Checkpoints
    from memex_cli.recorder import Recorder
    from memex_cli.recovery import recover
    from memex_cli.rewind import workplace

    with store.driving(session):
        recorder = Recorder(store, session, load_redactor())
        checkpoints = Checkpoints(workplace(store, session, repository(), remark), remark)
        recover(recorder, checkpoints, remark)
        yield recorder, checkpoints


def undo(
    index: Annotated[
        str | None,
        typer.Argument(
            metavar="[INDEX]",
            help="Take back all from this index on.",
            autocompletion=completion.indices,
        ),
    ] = None,
    session: Annotated[
        str | None, typer.Option(help="By default the latest.", autocompletion=completion.sessions)
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take back the last step that changed files, but not your edits."""
    from memex_cli.rewind import UNCERTAIN, plan_undo

    with read_store() as reader, Store(reader.path) as store:
        home = store.session(session).id
        home, since = (
            (store.home(index, home), store.resolve(index, home)) if index else (home, None)
        )
        with _claimed(store, home) as (recorder, checkpoints):
            plan = plan_undo(recorder, checkpoints, since.index.number if since else None)
            if not plan.reversals and not plan.unsaved:
                raise MemexError(f"There is nothing to undo in s{home}.")
            if not as_json:
                table(plan.listing)
            if plan.is_uncertain:
                remark(UNCERTAIN)
            if plan.writes and not yes:
                confirm()
            done = plan.apply(recorder, checkpoints) if plan.writes else None
    if as_json:
        lists = {"files": plan.writes, "conflicts": plan.conflicts, "unsaved": plan.unsaved}
        say_json({"index": done, "uncertain": plan.is_uncertain, **lists})
    _conclude(plan, done)


def _conclude(plan: "Undo", done: Index | None) -> None:
    if done:
        remark(f"Undone. To reverse this: memex undo {done}")
    if plan.conflicts:
        raise MemexError(
            f"Left in conflict: {', '.join(plan.conflicts)}. "
            f"`memex diff {plan.events[-1].index}` shows the agent's side."
        )
    if not done:
        raise MemexError("No checkpoint holds these files. To undo earlier steps, give an index.")


def fork(
    index: Annotated[
        str,
        typer.Argument(
            metavar="INDEX", help="The last event to keep.", autocompletion=completion.indices
        ),
    ],
    restore: Annotated[
        bool, typer.Option("--restore", help="Also undo what the agent changed after it.")
    ] = False,
    # It never asks, since `undo` reverses it, but a script may say --yes as it does to `undo`.
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
    as_json: AsJson = False,
) -> None:
    """Branch a new session from an index.

    `memex resume` then goes on from there.
    """
    from memex_cli import rewind
    from memex_cli.recorder import Recorder

    with read_store() as reader, Store(reader.path) as store:
        home, plan, done = store.home(index), None, None
        origin = rewind.end_of(store, home, store.resolve(index).index)
        differ = any(e.index.number > origin.number for e in rewind.file_changes(store, home))
        if restore:
            with _claimed(store, home) as (recorder, checkpoints):
                plan = rewind.plan_undo(recorder, checkpoints, origin.number + 1)
                done = plan.apply(recorder, checkpoints) if plan.writes else None
            differ = bool(plan.conflicts or plan.unsaved)
        session = store.create_session(origin)
        rewind.begin_fork(Recorder(store, session, load_redactor()), origin, differ)
    if as_json:
        files = {"files": plan.writes if plan else [], "conflicts": plan.conflicts if plan else []}
        say_json({"session": f"s{session}", "parent": origin, **files})
    else:
        say(f"s{session}")
    remark(f'Forked from {origin}. To go on: memex resume s{session} -m "MESSAGE"')
    if plan and plan.reversals:
        _conclude(plan, done)

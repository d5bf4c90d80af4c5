"""`memex undo` and `memex fork`."""

import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli import completion
from memex_cli.cli.here import load_redactor, read_store, repository
from memex_cli.cli.options import AsJson, Yes
from memex_cli.cli.output import confirm, remark, say, say_json, table
from memex_cli.errors import MemexError, UsageError
from memex_cli.events import Index
from memex_cli.store import Store
from memex_cli.text import one_line

if TYPE_CHECKING:
    from memex_cli.checkpoints.snapshots import Snapshots
    from memex_cli.core.recorder import Recorder
    from memex_cli.core.undo import Undo


def _claimed(store: Store, session: int) -> AbstractContextManager[tuple["Recorder", "Snapshots"]]:
    from memex_cli.session.rewind import claimed

    return claimed(store, session, repository(), load_redactor(), remark)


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
        str | None,
        typer.Option(help="By default this worktree's latest.", autocompletion=completion.sessions),
    ] = None,
    turn: Annotated[
        bool, typer.Option("--turn", help="Take back all that your last message led to.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also take back the changes that may be someone else's.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take back the last step that changed files or git's state, but not your work."""
    from memex_cli.core import family
    from memex_cli.core.undo import plan_undo, plan_undo_turn

    if turn and index:
        raise UsageError("Give either an index or --turn.")
    if index and not session and re.fullmatch(r"s\d+", index):  # As `diff` and `export` take it.
        index, session = None, index
    with read_store() as reader, Store(reader.path) as store:
        named = reader.session(session).id if session else None
        home = reader.home(index, named) if index else reader.session(named).id
        since = reader.resolve(index, home).index.number if index else None
        head = family.head_of(reader, home)
        if head != home and not since:
            raise UsageError(f"s{home} is a sub-agent. Give an index, or its parent, s{head}.")
        with _claimed(store, head) as (recorder, snapshots):
            if turn:
                plan = plan_undo_turn(recorder, snapshots, everything)
            else:
                since = since and family.number_in_head(store, home, since)
                plan = plan_undo(recorder, snapshots, since, everything)
            if plan.message:
                remark(f"The work on {plan.message.index}: {one_line(plan.message.text, 70)}")
            if not plan.listing:
                raise MemexError(f"There is nothing to undo in s{home}.")
            if not as_json:
                table(plan.listing)
            if plan.has_effect and not yes:
                confirm()
            done = plan.apply(recorder, snapshots) if plan.has_effect else None
    if as_json:
        lists = {"files": plan.writes, "conflicts": plan.conflicts, "unsaved": plan.unsaved}
        lists |= {"git": plan.git_writes, "doubtful": list(plan.doubtful), "lost": list(plan.lost)}
        say_json({"index": done, "uncertain": plan.is_uncertain, **lists})
    _conclude(plan, done)


def _conclude(plan: "Undo", done: Index | None) -> None:
    """Report what an undo did and what it left. Raise if it did nothing or met a conflict."""
    from memex_cli.checkpoints.changes import some

    if done:
        remark(f"Undone. To reverse this: memex undo {done}")
    if plan.unsaved or plan.lost:
        remark(f"Not restored, as no checkpoint holds them: {some([*plan.unsaved, *plan.lost])}")
    if plan.doubtful:
        remark(
            f"Left, as perhaps not the agent's: {some(plan.doubtful)}. Add --all to undo these too."
        )
    if plan.conflicts:
        raise MemexError(
            f"Left in conflict: {', '.join(plan.conflicts)}. "
            f"`memex diff {plan.events[-1].index}` shows the agent's side."
        )
    if not done and plan.unsaved:
        raise MemexError("Nothing was undone. To undo earlier steps, give an index.")
    if not done:
        raise MemexError("There is nothing to undo that is surely the agent's and in a checkpoint.")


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
    from memex_cli.checkpoints import changes
    from memex_cli.core import family
    from memex_cli.core.recorder import Recorder
    from memex_cli.core.undo import plan_undo
    from memex_cli.session import rewind

    with read_store() as reader, Store(reader.path) as store:
        home = reader.home(index)
        plan: Undo | None = None
        done: Index | None = None
        origin = rewind.end_of(store, home, reader.resolve(index).index)
        differ = any(e.index.number > origin.number for e in changes.recorded(store, home))
        if restore:
            with _claimed(store, family.head_of(reader, home)) as (recorder, snapshots):
                since = family.number_in_head(store, home, origin.number + 1)
                plan = plan_undo(recorder, snapshots, since)
                done = plan.apply(recorder, snapshots) if plan.has_effect else None
            differ = bool(plan.conflicts or plan.unsaved or plan.doubtful)
        session = store.create_session(origin)
        rewind.begin_fork(Recorder(store, session, load_redactor()), origin, differ)
    if as_json:
        files = {"files": plan.writes if plan else [], "conflicts": plan.conflicts if plan else []}
        say_json({"session": f"s{session}", "parent": origin, **files})
    else:
        say(f"s{session}")
    remark(f'Forked from {origin}. To go on: memex resume s{session} -m "MESSAGE"')
    if plan and (plan.has_effect or plan.conflicts):
        for words in plan.git_writes:
            remark(f"Reversed in git: {words}")
        _conclude(plan, done)

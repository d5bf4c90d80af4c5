"""Go back to a session: find where it worked, or fork it."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.core.recorder import Recorder
from memex_cli.core.recovery import close_lost_jobs, close_open_calls, recover
from memex_cli.errors import MemexError
from memex_cli.events import Block, Changed, Configured, Forked, Index, Notice, Reply, Summary
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import Store
from memex_cli.text import readable
from memex_cli.workspace.repository import Repository, find_repository, linked_worktrees


def workplace(
    store: Store, session: int, here: Repository, warn: Callable[[str], None]
) -> Repository:
    """Return where a session worked: in its own worktree and folder, if they are still there."""
    setup = store.latest(session, Configured)
    if not isinstance(setup, Configured):
        return here
    root = Path(setup.root)
    if not root.is_dir():  # `git worktree move` keeps its name.
        root = linked_worktrees(here).get(setup.worktree, root)
    there = find_repository(root) if root.is_dir() else None
    if there is not None and there.store == here.store:
        if there.root != here.root:
            warn(f"Session s{session} works in another worktree: {readable(str(there.root))}")
        here = there
    elif setup.root and setup.root != readable(str(here.root)):
        warn(f"Session s{session} worked in {setup.root}. {here.root} is used in its place.")
    folder = here.root / setup.folder
    return dataclasses.replace(here, folder=folder if folder.is_dir() else here.root)


def own_workplace(
    store: Store, session: int, here: Repository, warn: Callable[[str], None]
) -> Repository:
    """Return where a session worked, like `workplace`, but raise if that worktree is gone.

    An undo needs this: another worktree's files and HEAD cannot stand in for the session's own.
    """
    remarks: list[str] = []
    there = workplace(store, session, here, remarks.append)
    setup = store.latest(session, Configured)
    if isinstance(setup, Configured) and not setup.erased and not there.is_worktree_of(setup):
        raise MemexError(
            f"Session s{session} worked in {setup.root}, which is gone, so nothing was undone. "
            f"`memex diff s{session}` shows what it changed."
        )
    for remark in remarks:
        warn(remark)
    return there


@contextmanager
def claimed(
    store: Store, session: int, here: Repository, redactor: Redactor, warn: Callable[[str], None]
) -> Iterator[tuple[Recorder, Snapshots]]:
    """Claim a session, recover it from any crash, and yield its recorder and snapshots."""
    with store.driving(session):
        recorder = Recorder(store, session, redactor)
        snapshots = Snapshots(own_workplace(store, session, here, warn))
        recover(recorder, Checkpoints(snapshots, store, session, warn), warn)
        yield recorder, snapshots


def step_of(store: Store, session: int, index: Index) -> int:
    """Return the number of the step that an index belongs to, or 0 before the first reply."""
    reply = store.latest(session, Reply, index.number)
    return reply.step if isinstance(reply, Reply) else 0


def end_of(store: Store, session: int, index: Index) -> Index:
    """Return the last of the events that were recorded together with this one."""
    for event in store.events(session, index.number + 1):
        is_companion = isinstance(event, Block | Summary | Changed)
        if not is_companion or (isinstance(event, Changed) and event.undoes):
            break
        index = event.index
    return index


def begin_fork(recorder: Recorder, origin: Index, files_differ: bool) -> None:
    """Record the start of a fork, and close the calls and jobs that were open at its origin."""
    recorder.record(Forked(recorder.context.step, sources=(origin,)))
    close_open_calls(recorder, None)
    close_lost_jobs(recorder)
    if files_differ:
        recorder.record(Notice("Files have changed since this point. Read before you edit."))

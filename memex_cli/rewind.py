"""Go back in a session: undo its changes to files, or fork it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from memex_cli.checkpoints import changes, revert
from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.errors import MemexError
from memex_cli.events import (
    Block,
    Configured,
    Event,
    FilesChanged,
    Forked,
    Index,
    Notice,
    Reply,
    Summary,
)
from memex_cli.recorder import Recorder
from memex_cli.recovery import close_lost_jobs, close_open_calls
from memex_cli.store import Store
from memex_cli.text import readable
from memex_cli.workspace.repository import Repository, find_repository

UNCERTAIN = "memex died during this step, so any later edits of yours count as its own."
_NAMED_FILES = 20
_NOTES = {
    "merge": "edited since; those edits stay",
    "conflict": "edited since in the same place; left as it is",
}


def workplace(
    store: Store, session: int, here: Repository, warn: Callable[[str], None]
) -> Repository:
    """Return where a session worked: in its own worktree and folder, if they are still there."""
    if not isinstance(setup := store.latest(session, Configured), Configured):
        return here
    if (
        Path(setup.root).is_dir()
        and (there := find_repository(Path(setup.root))).store == here.store
    ):
        here = there
    elif setup.root and setup.root != readable(str(here.root)):
        warn(f"Session s{session} worked in {setup.root}. {here.root} is used in its place.")
    folder = here.root / setup.folder
    return dataclasses.replace(here, folder=folder if folder.is_dir() else here.root)


def file_changes(store: Store, session: int) -> list[FilesChanged]:
    return [
        event
        for event in store.of_type(session, FilesChanged)
        if isinstance(event, FilesChanged) and not event.erased
    ]


def step_of(store: Store, session: int, index: Index) -> int:
    reply = store.latest(session, Reply, index.number)
    return reply.step if isinstance(reply, Reply) else 0


@dataclass(frozen=True)
class Undo:
    """What taking some events back would do to the files. Nothing is written until `apply`."""

    events: Sequence[FilesChanged]
    reversals: Sequence[revert.Reversal]

    @property
    def unsaved(self) -> list[str]:
        return changes.unsaved(self.events)

    @property
    def listing(self) -> list[tuple[str, str, str]]:
        """For each file: what would be done to it, its path, and a note."""
        rows = [(str(r.action), readable(r.path), _NOTES.get(r.action, "")) for r in self.reversals]
        return rows + [("skip", path, changes.WHY_UNSAVED) for path in self.unsaved]

    @property
    def is_uncertain(self) -> bool:
        return any(event.uncertain for event in self.events)

    @property
    def conflicts(self) -> list[str]:
        return [readable(r.path) for r in self.reversals if r.action == "conflict"]

    @property
    def writes(self) -> list[str]:
        return [readable(r.path) for r in self.reversals if r.action != "conflict"]

    def apply(self, recorder: Recorder, checkpoints: Checkpoints) -> Index:
        """Write the files, between two snapshots so that this too can be undone."""
        root, undone = checkpoints.shadow.root, tuple[Index, ...]()
        for reversal in self.reversals:
            checkpoints.cover(root / reversal.path)
        before = checkpoints.take()
        try:
            revert.apply(root, self.reversals, checkpoints.private_files())
            undone = tuple(event.index for event in self.events)
        finally:  # A full disk may stop it halfway, and that half must be on record.
            changed = checkpoints.after(before, recorder.context.step)
            recorded = _record(recorder, changed, undone, is_redo=bool(self.events[0].undoes))
        if not recorded:
            raise MemexError("The files were written, but no checkpoint of that could be taken.")
        return recorded[0].index


def _record(
    recorder: Recorder, changed: list[FilesChanged], undone: tuple[Index, ...], is_redo: bool
) -> list[Event]:
    if not changed:
        return []
    files = changed[0].files
    names = ", ".join(files[:_NAMED_FILES]) + ", …" * (len(files) > _NAMED_FILES)
    deed = "reversed an undo of" if is_redo else "took back"
    text = f"The user {deed} changes to: {names}. Read these again before you edit them."
    return recorder.record(replace(changed[0], undoes=undone, sources=undone), Notice(text))


def plan_undo(recorder: Recorder, checkpoints: Checkpoints, since: int | None) -> Undo:
    """Plan to take back all from an event number on, or else the last step still in effect."""

    def planned(events: list[FilesChanged]) -> Undo:
        shadow = checkpoints.shadow
        return Undo(events, revert.plan(shadow, changes.net_changes(shadow, events)))

    events = file_changes(recorder.store, recorder.session)
    if since is not None:
        return planned([event for event in events if event.index.number >= since])
    standing = changes.in_effect(events)
    for step in sorted({event.step for event in standing}, reverse=True):
        undo = planned([event for event in standing if event.step == step])
        if undo.reversals or undo.unsaved:  # Otherwise the user has reverted it by hand.
            return undo
    return Undo([], [])


def end_of(store: Store, session: int, index: Index) -> Index:
    """Return the last of the events that were recorded together with this one."""
    for event in store.events(session, index.number + 1):
        is_rider = isinstance(event, Block | Summary | FilesChanged)
        if not is_rider or (isinstance(event, FilesChanged) and event.undoes):
            break
        index = event.index
    return index


def begin_fork(recorder: Recorder, origin: Index, files_differ: bool) -> None:
    recorder.record(Forked(recorder.context.step, sources=(origin,)))
    close_open_calls(recorder, None)
    close_lost_jobs(recorder)
    if files_differ:
        recorder.record(Notice("Files have changed since this point. Read before you edit."))

"""Plan and carry out an undo: of the agent's changes to files, and to git's own state."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from memex_cli.checkpoints import changes, git_revert, revert
from memex_cli.checkpoints.drafts import Interval
from memex_cli.checkpoints.git_changes import is_reversible
from memex_cli.checkpoints.git_revert import GitPlan
from memex_cli.checkpoints.git_state import GitState
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.core.recorder import Recorder
from memex_cli.events import (
    Changed,
    Configured,
    FilesChanged,
    GitChange,
    GitChanged,
    Index,
    Notice,
    Reply,
    Stopped,
    UserMessage,
)
from memex_cli.events.git_words import describe_git_change, ref_label, short
from memex_cli.text import readable

_NOTES = {
    "merge": "edited since; those edits stay",
    "conflict": "edited since in the same place, or its folder is read-only; left as it is",
}

Row = tuple[str, str, str]  # What would be done, to what, and a note.


@dataclass(frozen=True)
class Undo:
    """What taking some events back would do. Nothing is written until `apply`."""

    events: Sequence[Changed] = ()
    reversals: Sequence[revert.Reversal] = ()
    git: GitPlan = field(default_factory=GitPlan)
    # What stays, and why it may not be ours.
    doubtful: dict[str, str] = field(default_factory=dict)
    lost: Sequence[str] = ()
    message: UserMessage | None = None  # The one whose whole work this is.

    @property
    def unsaved(self) -> list[str]:
        return changes.unsaved(self.events)

    @property
    def is_uncertain(self) -> bool:
        return any(isinstance(event, FilesChanged) and event.uncertain for event in self.events)

    @property
    def writes(self) -> list[str]:
        return [readable(r.path) for r in self.reversals if r.action != "conflict"]

    @property
    def git_writes(self) -> list[str]:
        return [describe_git_change(change) for change in self.git.taken]

    @property
    def conflicts(self) -> list[str]:
        files = [readable(r.path) for r in self.reversals if r.action == "conflict"]
        return files + [_label(change) for change in self.git.conflicts]

    @property
    def has_effect(self) -> bool:
        return bool(self.writes or self.git.restorations)

    @property
    def is_empty(self) -> bool:
        """Whether the events have left nothing to take back or to report as beyond that."""
        return not (self.has_effect or self.conflicts or self.unsaved)

    @property
    def listing(self) -> list[Row]:
        rows = [("reverse", "git", words) for words in self.git_writes]
        rows += [
            ("conflict", _label(change), _how_to_reach(change)) for change in self.git.conflicts
        ]
        rows += [(r.action, readable(r.path), _NOTES.get(r.action, "")) for r in self.reversals]
        rows += [
            ("skip", path, changes.WHY_UNSAVED)
            for path in dict.fromkeys((*self.unsaved, *self.lost))
        ]
        if self.writes:
            note = "stays in the history, so what is undone of it shows as uncommitted"
            rows += [("keep", f"commit {short(change.after)}", note) for change in self.git.kept]
        return rows + [("leave", name, why) for name, why in self.doubtful.items()]

    def apply(
        self, recorder: Recorder, snapshots: Snapshots, notice: Notice | None = None
    ) -> Index:
        """Write it all, between two snapshots so that this too can be undone.

        The model is told that the user did it, unless it gets a `notice`.
        """
        root = snapshots.shadow.root
        undone: tuple[Index, ...] = ()
        for reversal in self.reversals:
            snapshots.cover(root / reversal.path)
        before = snapshots.take()
        try:
            revert.apply(root, self.reversals, snapshots.shadow.private_files())
            for restoration in self.git.restorations.values():
                git_revert.apply(snapshots.shadow, snapshots.git_states, restoration)
            undone = tuple(event.index for event in self.events)
        finally:  # A full disk may stop it halfway, and that half must be on record.
            span = Interval(snapshots, before, snapshots.take(), recorder.context.step)
            rebuilt = [
                r.name for r in self.git.restorations.values() if r.is_rebuilt or r.needs_objects
            ]
            drafts = span.as_undo(undone, rebuilt if undone else ())
            notices = [notice] if notice else self._notices(drafts)
            recorded = recorder.record(*drafts, *notices)
        return recorded[0].index

    def _notices(self, drafts: Sequence[Changed]) -> list[Notice]:
        deed = "reversed an undo of" if self.events[0].undoes else "took back"
        files = [name for e in drafts if isinstance(e, FilesChanged) for name in e.files]
        git = [
            describe_git_change(c) for e in drafts if isinstance(e, GitChanged) for c in e.changes
        ]
        sentences = []
        if files:
            names = changes.some(files)
            sentences.append(
                f"The user {deed} changes to: {names}. Read these again before you edit them."
            )
        if git:
            sentences.append(f"The user's undo {changes.some(git)}.")
        return [Notice(" ".join(sentences))] if sentences else []


def plan_undo(
    recorder: Recorder, snapshots: Snapshots, since: int | None, with_doubtful: bool = False
) -> Undo:
    """Plan to take back all from an event number on, or else the last step still in effect.

    What may be someone else's is only listed, unless `with_doubtful`.
    """
    events = changes.recorded(recorder.store, recorder.session)
    planner = _Planner(snapshots, events)
    if since is not None:
        return planner.plan(
            [event for event in events if event.index.number >= since], with_doubtful
        )
    standing = changes.in_effect(events)
    passed: list[Changed] = []
    last_undo = max((event.index.number for event in events if event.undoes), default=0)
    while standing:
        start = _start_of_last_step(standing)
        own = [event for event in standing if event.step >= start]
        standing = [event for event in standing if event.step < start]
        # A step is passed over if the user has reverted it by hand, or it has nothing certain.
        # But once an undo has listed what it left, `--all` means that and no more.
        is_listed = with_doubtful and own[0].index.number < last_undo
        if not planner.plan(own, with_doubtful=is_listed).is_empty:
            return planner.plan([*own, *passed], with_doubtful)
        passed = [*(event for event in own if event.doubt or _only_lost(event)), *passed]
    return planner.plan(passed, with_doubtful)


def plan_undo_turn(recorder: Recorder, snapshots: Snapshots, with_doubtful: bool = False) -> Undo:
    """Plan to take back all that a message led to: the last one whose changes are still there."""
    events = changes.recorded(recorder.store, recorder.session)
    planner = _Planner(snapshots, events)
    standing = changes.in_effect(events)
    passed: list[Changed] = []
    for message in reversed(_openers(recorder)):
        own = [event for event in standing if event.index.number > message.index.number]
        standing = standing[: len(standing) - len(own)]
        if own and not planner.plan(own, with_doubtful).is_empty:
            return replace(planner.plan([*own, *passed], with_doubtful), message=message)
        passed = [*(event for event in own if event.doubt or _only_lost(event)), *passed]
    return planner.plan(passed, with_doubtful)


def _openers(recorder: Recorder) -> list[UserMessage]:
    """List the messages that began a run. One that steered a run is part of its work."""
    openers = []
    is_running = False
    # A run that follows a crash begins with a `Configured`. So does a change of tools within one.
    for event in recorder.store.of_type(recorder.session, UserMessage, Reply, Stopped, Configured):
        if isinstance(event, UserMessage) and not is_running:
            openers.append(event)
        is_running = isinstance(event, UserMessage | Reply)
    return openers


def plan_undo_of(snapshots: Snapshots, event: FilesChanged) -> Undo:
    """Plan to take back one change to files, and nothing that came after it."""
    return _Planner(snapshots, [event]).plan([event], with_doubtful=False)


def _start_of_last_step(events: Sequence[Changed]) -> int:
    """Return the last step; but popping a stash goes together with all since it was pushed.

    To undo the pop alone would put the user's uncommitted work back into the stash.
    """
    start = max(event.step for event in events)
    popped: set[str] = set()
    for event in (e for e in reversed(events) if isinstance(e, GitChanged) and not e.doubt):
        for change in (c for c in event.changes if c.name.startswith("stash:")):
            if change.kind == "deleted" and event.step >= start:
                popped.add(change.name)
            elif change.name in popped:
                start = min(start, event.step)
    return start


class _Planner:
    def __init__(self, snapshots: Snapshots, events: Sequence[Changed]) -> None:
        self._snapshots = snapshots
        self._events = events

    @cached_property
    def _git_now(self) -> GitState:
        return self._snapshots.git_states.read(self._snapshots.take().git)

    def plan(self, events: Sequence[Changed], with_doubtful: bool) -> Undo:
        # What an undo among the events took back has to go with that undo, or it would return.
        undone = {index for event in events for index in event.undoes}
        chosen = [e for e in events if with_doubtful or not e.doubt or e.index in undone]
        git = self._plan_git(chosen)
        stuck = {index.number + 1 for index in git.blocked}
        chosen = [e for e in chosen if not (_is_moved(e) and e.index.number in stuck)]
        left = [event for event in events if event.doubt and event not in chosen]
        lost = [name for e in events if isinstance(e, FilesChanged) for name in e.lost]
        return Undo(chosen, self._plan_files(chosen), git, self._doubtful(left), lost)

    def _plan_git(self, chosen: Sequence[Changed]) -> GitPlan:
        first = min((event.index.number for event in chosen), default=None)
        later = [
            event
            for event in self._events
            if isinstance(event, GitChanged) and first is not None and event.index.number >= first
        ]
        if not later:
            return GitPlan()
        indices = {event.index for event in chosen}
        return git_revert.plan(self._snapshots.git_states, self._git_now, later, indices)

    def _plan_files(self, events: Sequence[Changed]) -> list[revert.Reversal]:
        shadow = self._snapshots.shadow
        return revert.plan(shadow, changes.net_changes(shadow, events))

    def _doubtful(self, events: Sequence[Changed]) -> dict[str, str]:
        """Name what these events changed, unless it is already as it was."""
        pending = {readable(reversal.path) for reversal in self._plan_files(events)}
        found: dict[str, str] = {}
        for event in events:
            if isinstance(event, GitChanged):
                names = [describe_git_change(c) for c in event.changes if is_reversible(c)]
            else:
                names = [name for name in event.files if name in pending or name in event.unsaved]
            found |= dict.fromkeys(names, changes.WHY_DOUBTFUL[event.doubt])
        return found


def _is_moved(event: Changed) -> bool:
    return isinstance(event, FilesChanged) and event.moved


def _only_lost(event: Changed) -> bool:
    return isinstance(event, FilesChanged) and not event.files


def _label(change: GitChange) -> str:
    return ref_label(change.name) or change.repository


def _how_to_reach(change: GitChange) -> str:
    note = "has changed since; left as it is"
    if not change.before or change.name == "operation" or change.before.startswith("refs/"):
        return note
    return f"{note}. For what it held: git branch recovered {change.before[:12]}"

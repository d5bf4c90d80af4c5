"""Turn two snapshots into events: one for each kind of change, and each author that it may have."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from memex_cli.checkpoints import git_changes
from memex_cli.checkpoints.attribution import Evidence, changed_at
from memex_cli.checkpoints.git_changes import Comparison, Noticed
from memex_cli.checkpoints.git_state import GitState
from memex_cli.checkpoints.losses import unsaved_between
from memex_cli.checkpoints.reach import Claim
from memex_cli.checkpoints.shadow import Change, Version
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.events import Changed, Doubt, FilesChanged, GitChange, GitChanged, Index, Snapshot
from memex_cli.text import readable

_UNKNOWN = Version("", "")  # Of a file that no snapshot holds.


@dataclass
class Interval:
    """All that changed between two snapshots."""

    snapshots: Snapshots
    before: Snapshot
    after: Snapshot
    step: int

    def __post_init__(self) -> None:
        shadow = self.snapshots.shadow
        states = self.snapshots.git_states
        self.files = shadow.compare(self.before.tree, self.after.tree)
        self.unsaved = unsaved_between(shadow, self.before, self.after, self.files)
        self._states = GitState(), GitState()
        if self.before.git != self.after.git:
            self._states = states.read(self.before.git), states.read(self.after.git)
        changed = {change.path for change in self.files}
        self.git: Comparison = git_changes.compare(states, *self._states, changed)
        if not self.before.git:  # A snapshot of format 1, which holds no git state to compare with.
            self.git = Comparison()

    def events(self, evidence: Evidence, lost: Iterable[str] = ()) -> list[Changed]:
        """Sort the changes by whose they are. `lost` is what the call destroyed out of sight."""
        git: dict[Doubt, list[GitChange]] = defaultdict(list)
        head_doubt: Doubt | None = None
        popped: dict[str, Doubt] = {}  # The files of a stash that someone else may have popped.
        for noticed in [*self.git.changes, *self._staged(evidence)]:
            doubt = evidence.doubt_of_git(noticed, self._time_of(noticed.change))
            if doubt:
                popped |= dict.fromkeys(noticed.applied, doubt)
            if git_changes.is_reversible(noticed.change) and noticed.concerns_head:
                head_doubt = doubt
            if git_changes.is_reversible(noticed.change) or not doubt:
                git[doubt].append(noticed.change)
        moved, written = self._sorted_files(evidence, popped, has_moved=head_doubt is not None)

        events: list[Changed] = []
        for doubt, changes in sorted(git.items()):
            trees = self.before.git, self.after.git
            events.append(GitChanged(tuple(changes), *trees, self.step, doubt=doubt))
            if moved and doubt == head_doubt:
                events.append(self._files_changed(moved, doubt, moved=True))
        lost = {*lost, *self.unsaved.lost, *map(readable, self.git.lost)}
        for doubt, files in sorted(written.items()):
            events.append(self._files_changed(files, doubt))
        reported = {name for e in events if isinstance(e, FilesChanged) for name in e.lost}
        rest = lost - reported
        if rest:
            tree = self.after.tree
            events.append(FilesChanged((), tree, tree, self.step, lost=tuple(sorted(rest))))
        return events

    def as_undo(self, undone: tuple[Index, ...], rebuilt: Iterable[str]) -> list[Changed]:
        """Record all as the work of an undo, which has `rebuilt` some git directories."""
        whole = [GitChange(readable(name), "rebuilt") for name in rebuilt]
        single = [
            noticed
            for noticed in self.git.changes
            if noticed.change.repository not in {change.repository for change in whole}
        ]
        staged = [noticed.change for noticed in self._staged(None)]
        changes = (*whole, *(noticed.change for noticed in single), *staged)
        events: list[Changed] = []
        if changes:
            trees = self.before.git, self.after.git
            events.append(GitChanged(changes, *trees, self.step, undone, sources=undone))
        if self.files or (undone and not events):
            names = tuple(sorted(readable(change.path) for change in self.files))
            trees = self.before.tree, self.after.tree
            moved = any(noticed.concerns_head for noticed in single)
            events.append(
                FilesChanged(names, *trees, self.step, undoes=undone, sources=undone, moved=moved)
            )
        return events

    def _sorted_files(
        self, evidence: Evidence, popped: dict[str, Doubt], has_moved: bool
    ) -> tuple[list[Change], dict[Doubt, list[Change]]]:
        """Return the files that came with a move of HEAD, and the rest by the doubt about them."""
        root = evidence.root
        reach = evidence.reach
        listed = {readable(change.path) for change in self.files}
        unlisted = [
            Change(name, _UNKNOWN, _UNKNOWN if (root / name).exists() else None)
            for name in sorted(self.unsaved.files - listed)
        ]
        removed = {change.before for change in self.files if not change.after}
        moved: list[Change] = []
        written: dict[Doubt, list[Change]] = defaultdict(list)
        for change in (*self.files, *unlisted):
            is_new_and_ignored = not change.before and change.path in self.snapshots.ignored.saved
            if has_moved and self.git.came_with_a_move(change) and not reach.targets(root, change):
                moved.append(change)
            # Programs leave ignored files all the time, and making one destroys nothing.
            elif (
                not is_new_and_ignored
                or reach.claim(root, change) == Claim.NAMED
                or change.after in removed  # It was renamed.
                or self._is_journal(change)
            ):
                written[popped.get(change.path) or evidence.doubt_of_file(change)].append(change)
        return moved, written

    def _is_journal(self, change: Change) -> bool:
        """Whether a file is the SQLite journal of an ignored database that is saved and not new.

        The journal is part of its database, and would be played into the restored one.
        """
        database, _, suffix = change.path.rpartition("-")
        if suffix not in ("wal", "shm", "journal") or database not in self.snapshots.ignored.saved:
            return False
        return not any(other.path == database and not other.before for other in self.files)

    def _files_changed(
        self, changes: list[Change], doubt: Doubt, moved: bool = False
    ) -> FilesChanged:
        saved = [change for change in changes if change.before != _UNKNOWN]
        after = self.after.tree
        if len(saved) < len(self.files):
            after = self.snapshots.shadow.applied(self.before.tree, saved)
        names = {readable(change.path) for change in changes}
        return FilesChanged(
            tuple(sorted(names)),
            self.before.tree,
            after,
            self.step,
            unsaved=tuple(sorted(names & self.unsaved.files)),
            lost=tuple(sorted(names & self.unsaved.lost)),
            doubt=doubt,
            moved=moved,
        )

    def _staged(self, evidence: Evidence | None) -> list[Noticed]:
        """List the repositories in which only the index changed, by a command that unstages."""
        if evidence and not evidence.reach.unstages:
            return []
        before, after = self._states
        moved = {
            n.change.repository for n in self.git.changes if n.concerns_head or not n.change.name
        }
        return [
            Noticed(GitChange(readable(name), "staged"))
            for name in sorted(before.repositories.keys() & after.repositories.keys())
            if readable(name) not in moved
            and self.snapshots.git_states.staged_between(name, before, after)
        ]

    def _time_of(self, change: GitChange) -> int:
        """Return when git last wrote that ref or its log; failing such files, any ref."""
        before, after = self._states
        files = {name for name, _ in before.files.items() ^ after.files.items()}
        own = [name for name in files if name.endswith(f"/{change.name.partition(':')[0]}")]
        own = own or [name for name in files if not name.endswith("/index")]
        return max((changed_at(self.snapshots.git_states.path(name)) for name in own), default=0)

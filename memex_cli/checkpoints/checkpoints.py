"""Snapshot the repository around each call that may write, and say what the call changed."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from memex_cli.checkpoints import losses
from memex_cli.checkpoints.attribution import Evidence
from memex_cli.checkpoints.death import DeathWatch
from memex_cli.checkpoints.drafts import Interval
from memex_cli.checkpoints.git_state import has_content
from memex_cli.checkpoints.reach import Reach, files_at, reach_of_command, reach_of_write
from memex_cli.checkpoints.rivals import reach_of_call, rivals
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.checkpoints.spare import Spare
from memex_cli.errors import CheckpointError
from memex_cli.events import CallStarted, Changed, FilesChanged, GitChanged, Snapshot
from memex_cli.protocols import Access, Action
from memex_cli.store import Store
from memex_cli.text import plural

_NO_CHECKPOINT = "No checkpoint was taken, so diff and undo will miss changes."


@dataclass
class Watch:
    """What is noted before a call, to tell afterwards what it changed."""

    reach: Reach
    snapshot: Snapshot | None  # None if it failed.
    jobs: list[Reach]
    earlier: list[Changed] = field(default_factory=list)  # What jobs changed before it began.
    exposed: dict[str, tuple[int, ...]] = field(default_factory=dict)
    has_spare: bool = False
    pointer: bytes = b""  # The `.git` file by which a linked worktree or submodule finds the store.


class Checkpoints:
    """Takes a session's snapshots around its calls, and turns their differences into events.

    A failure here does not stop the work: it is reported, and that step has no undo.
    """

    def __init__(
        self,
        snapshots: Snapshots,
        store: Store,
        session: int,
        warn: Callable[[str], None],
        jobs: Callable[[], Sequence[str]] = tuple,
        is_confined: Callable[[Access], bool] = lambda access: True,
    ) -> None:
        """`jobs` lists the agent's commands that are still running."""
        self.snapshots = snapshots
        self.shadow = snapshots.shadow
        self._repository = snapshots.repository
        self._store = store
        self._session = session
        self._warn = warn
        self._list_jobs = jobs
        self._is_confined = is_confined
        self._warnings: set[str] = set()
        self._death = DeathWatch(store.path.parent, session)
        self._spare = Spare(store.path.parent)
        self._jobs = self._running_jobs()  # As of the latest snapshot.
        self._first: Snapshot | None = None
        self._lost: dict[str, bool] = {}  # Whether each is a generated folder.
        self._lost_by_children: list[str] = []
        self._is_needless = False
        self._missed = 0  # The calls that may have written, and have no checkpoint.

    def of_child(
        self, session: int, jobs: Callable[[], Sequence[str]] = tuple, is_read_only: bool = False
    ) -> "Checkpoints":
        """Return a sub-agent's checkpoints. One that cannot write needs none."""

        def all_jobs() -> list[str]:
            return [] if is_read_only else [*self._list_jobs(), *jobs()]

        child = Checkpoints(
            self.snapshots, self._store, session, self._warn, all_jobs, self._is_confined
        )
        child._is_needless = is_read_only
        return child

    def note_lost(self, names: Sequence[str]) -> None:
        """Count what a sub-agent has destroyed as this run's doing."""
        self._lost_by_children += names

    @property
    def lost(self) -> tuple[str, ...]:
        """What the calls so far have destroyed, or may have, that `undo` cannot bring back."""
        names = [name for name in self._lost if self._first and self._is_missed(name, self._first)]
        if self._missed:
            names.append(f"whatever {plural(self._missed, 'call')} with no checkpoint changed")
        return (*names, *self._lost_by_children)

    def _is_missed(self, name: str, first: Snapshot) -> bool:
        """Whether something that a call destroyed is a real loss.

        A generated folder or a worktree is no loss if the run made it, or made it again.
        """
        if self._lost[name]:
            return name in first.generated and not has_content(self.shadow.root / name)
        if name.endswith("/.git") and not name.startswith("/"):
            with suppress(CheckpointError):
                return name in self.snapshots.git_states.read(first.git).files
        return True

    def before_call(self, tool: str, action: Action, step: int) -> Watch | None:
        """Take the snapshot before a call, unless the call can change nothing."""
        if self._is_needless and action.effect != "external":
            return None
        match action.effect:
            case "write":
                paths = files_at(action.paths, self._repository.folder)
                for path in paths:
                    self.snapshots.cover(path)
                return self._begin(reach_of_write(*paths), step, is_confined=True)
            case "execute" if tool == "shell":
                return self.before_command(action.subject, step, action.access)
            case "execute" | "external":  # A program's own tool, or an MCP server's.
                return self._begin(Reach(action.subject, is_unbounded=True), step, False)
            case "watch":  # The agent waits for its jobs, so what they do is its own work.
                line = "\n".join(self._list_jobs() or [job.line for job in self._jobs])
                reach = reach_of_command(line, self._repository.folder)
                return self._begin(reach, step, is_confined=True, is_waiting=True)
        return None

    def before_command(self, line: str, step: int, access: Access = "sandbox") -> Watch:
        reach = reach_of_command(line, self._repository.folder)
        return self._begin(reach, step, self._is_confined(access))

    def _begin(self, reach: Reach, step: int, is_confined: bool, is_waiting: bool = False) -> Watch:
        latest = self.snapshots.latest
        jobs = self._jobs  # Taking a snapshot replaces both.
        snapshot = self._take()
        watch = Watch(reach, snapshot, self._jobs)
        if not snapshot:
            return watch
        self._first = self._first or snapshot
        self._death.start()
        if latest and jobs:
            named = Reach(written=reach.written, removed=reach.removed) if is_waiting else Reach()
            watch.earlier = self._of_jobs(latest, snapshot, step, named, jobs)
        exposed = losses.exposed(reach, self.shadow.root, snapshot, self._first.taken)
        is_saved = self.snapshots.has_covered
        watch.exposed = {path: stamp for path, stamp in exposed.items() if not is_saved(Path(path))}
        if not is_confined:
            self._keep_spare(watch)
        return watch

    def after(self, watch: Watch | None, step: int) -> list[Changed]:
        """Return the events for what has changed since a call began."""
        if not watch:
            return []
        self._restore_store(watch)
        reach = watch.reach
        is_thorough = reach.mentions(".git") or reach.mentions("find")
        after = self._take(is_thorough) if watch.snapshot else None
        if not (watch.snapshot and after):
            if reach.is_unbounded or reach.written or reach.removed or reach.writes_git:
                self._missed += 1
            return watch.earlier
        lost = losses.lost_among(watch.exposed, self.shadow.root)
        evidence = Evidence(self.shadow.root, reach, watch.jobs)
        found = self._between(watch.snapshot, after, step, evidence, lost)
        for event in found:
            if isinstance(event, FilesChanged):
                self._lost |= {name: name in watch.snapshot.generated for name in event.lost}
        return [*watch.earlier, *found]

    def after_crash(self, call: CallStarted, step: int) -> list[Changed]:
        """Return the events for what has changed since a call began that never got its result."""
        if not call.snapshot:
            return []
        after = self._take(is_thorough=True)
        if not after:
            return []
        died = self._death.time_of_death(call.snapshot.taken)
        reach = reach_of_call(call, self._repository)
        evidence = Evidence(self.shadow.root, reach, has_crashed=True, died=died)
        found = self._between(call.snapshot, after, step, evidence)
        return [replace(e, uncertain=True) if isinstance(e, FilesChanged) else e for e in found]

    def at_end(self, step: int) -> list[Changed]:
        """Return what jobs have changed since the last call, and damage that it hid."""
        latest = self.snapshots.latest
        jobs = self._jobs
        if not (latest and (jobs or self.snapshots.git_states.has_unseen_objects)):
            return []
        after = self._take(is_thorough=True)
        return self._of_jobs(latest, after, step, Reach(), jobs) if after else []

    def close(self) -> None:
        self._death.stop()
        self._spare.discard()

    def _of_jobs(
        self, before: Snapshot, after: Snapshot, step: int, reach: Reach, jobs: list[Reach]
    ) -> list[Changed]:
        """Return the events for what jobs changed between two snapshots.

        Between calls, what no job can have changed is the user's, and goes unrecorded.
        """
        found = self._between(before, after, step, Evidence(self.shadow.root, reach, jobs))
        return [
            event
            for event in found
            if event.doubt == "job"
            or (not event.doubt and (isinstance(event, GitChanged) or event.files))
        ]

    def _between(
        self,
        before: Snapshot,
        after: Snapshot,
        step: int,
        evidence: Evidence,
        lost: set[str] | None = None,
    ) -> list[Changed]:
        try:
            span = Interval(self.snapshots, before, after, step)
            if span.files or span.git.changes:
                others = rivals(
                    self._store, self._session, self.shadow, (before, after), span.files
                )
                evidence = dataclasses.replace(evidence, rivals=list(others))
            return span.events(evidence, lost or ())
        except (CheckpointError, OSError) as error:
            self._missed += 1
            self._report(f"{_NO_CHECKPOINT} {error}")
            return []

    def _take(self, is_thorough: bool = False) -> Snapshot | None:
        self._jobs = self._running_jobs()
        try:
            return self.snapshots.take(is_thorough)
        except (CheckpointError, OSError) as error:
            self._report(f"{_NO_CHECKPOINT} {error}")
            return None

    def _running_jobs(self) -> list[Reach]:
        return [reach_of_command(line, self._repository.folder) for line in self._list_jobs()]

    def _keep_spare(self, watch: Watch) -> None:
        with suppress(OSError):
            watch.pointer = (self._repository.top / ".git").read_bytes()
        try:
            self._spare.update()
            watch.has_spare = True
        except OSError as error:
            self._spare.discard()
            self._report(f"A command with no sandbox could delete the checkpoints: {error}.")

    def _restore_store(self, watch: Watch) -> None:
        """Put the store back, if the call has deleted or replaced its files."""
        try:
            if watch.has_spare:
                self._spare.restore(is_store_replaced=not self._store.is_in_place)
        except OSError as error:
            self._report(f"The checkpoints were deleted, and cannot be put back: {error}.")
        if watch.pointer and self._repository.git and self._repository.git.exists():
            with suppress(OSError), (self._repository.top / ".git").open("xb") as pointer:
                pointer.write(watch.pointer)
        self._store.revive()

    def _report(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            self._warn(warning)

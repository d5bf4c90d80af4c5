"""Tell the agent's changes from those that may be someone else's, by all that can be known."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memex_cli.checkpoints.git_changes import Noticed
from memex_cli.checkpoints.reach import Claim, Reach
from memex_cli.checkpoints.shadow import Change
from memex_cli.events import Doubt

# memex's death is noted a moment after it happens, in nanoseconds.
_DEATH_MARGIN = 50_000_000


@dataclass(frozen=True)
class Rival:
    """A call of another session that ran at the same time."""

    reach: Reach
    files: frozenset[str]  # Those that changed while both ran.


@dataclass(frozen=True)
class Evidence:
    """What is known of the time between two snapshots."""

    root: Path
    reach: Reach  # Of the agent's call.
    jobs: Sequence[Reach] = ()  # Of its commands that ran in the background meanwhile.
    rivals: Sequence[Rival] = ()
    has_crashed: bool = False
    died: int | None = None  # When, by the file system's clock, if that is known.

    def doubt_of_file(self, change: Change) -> Doubt:
        """Say why a change may not be the agent's, or nothing if it is."""
        claim = self.reach.claim(self.root, change)
        for rival in self.rivals:
            if change.path in rival.files and rival.reach.claim(self.root, change) >= max(claim, 1):
                return "session"
        if self.has_crashed and (doubt := self._doubt_after_crash(change, claim)):
            return doubt
        if claim:
            return ""
        return "job" if any(job.claim(self.root, change) for job in self.jobs) else "command"

    def _doubt_after_crash(self, change: Change, claim: Claim) -> Doubt:
        if self.died is None:
            return "crash"
        if claim == Claim.NAMED and not change.after:  # Its folder's time may be another file's.
            return ""
        changed = changed_at(self.root / change.path)
        if changed > self.died:
            return "later"
        return "" if claim == Claim.NAMED or changed < self.died - _DEATH_MARGIN else "crash"

    def doubt_of_git(self, noticed: Noticed, changed: int) -> Doubt:
        """Judge a change to git's state. `changed` is when its refs were last written."""
        change, reach = noticed.change, self.reach
        if change.kind in ("destroyed", "pruned"):  # Whoever did it, nobody wants it.
            return ""
        if self.has_crashed and (self.died is None or changed > self.died):
            return "later" if self.died else "crash"
        is_named = reach.mentions(change.name.split("/", 2)[-1].partition(":")[0] or "git")
        if not (reach.writes_git and is_named) and any(r.reach.writes_git for r in self.rivals):
            # Another worktree has a HEAD of its own, but shares all other refs.
            is_here = any(rival.reach.writes_git and rival.files for rival in self.rivals)
            if is_here or not (reach.writes_git and noticed.concerns_head):
                return "session"
        if reach.writes_git and (is_named or noticed.concerns_head or change.kind != "moved"):
            return ""
        # People commit and switch branches while a script runs. They seldom throw work away.
        destroys = change.kind == "deleted" or (noticed.orphans and noticed.concerns_head)
        if destroys and (reach.is_unbounded or reach.mentions(".git")):
            return ""
        return "job" if any(job.writes_git for job in self.jobs) else "command"


def changed_at(path: Path) -> int:
    """Return when a file last changed; for one that is gone, when the nearest folder did."""
    for place in (path, *path.parents):
        with suppress(OSError):
            return place.lstat().st_ctime_ns
    return 0

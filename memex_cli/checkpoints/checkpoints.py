"""Snapshot the files around whatever may write, and say what changed in between."""

import os
import stat
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from memex_cli.checkpoints.birthtime import birth_of
from memex_cli.checkpoints.shadow import Change, Shadow
from memex_cli.checkpoints.survey import Survey, TooManyFoldersError, is_before
from memex_cli.errors import CheckpointError
from memex_cli.events import FilesChanged, Snapshot
from memex_cli.protocols import Action
from memex_cli.text import byte_size, readable
from memex_cli.workspace.git import ask_git, listing, paths
from memex_cli.workspace.repository import Repository

LARGEST_FILE = 20_000_000
_MOST_FILES, _MOST_BYTES = 200_000, 2_000_000_000  # That one snapshot may add.
_PACKED = 200  # So many new files go into one pack rather than an object each.
_IGNORED_OUTSIDE_GIT = (".venv/", "venv/", "node_modules/", "__pycache__/", "target/", ".*_cache/")
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Checkpoints:
    """A failure here does not stop the work: it is reported once, and that step has no undo."""

    def __init__(self, repository: Repository, warn: Callable[[str], None]) -> None:
        self.shadow = Shadow(repository)
        self._repository, self._warn = repository, warn
        self._warnings: set[str] = set()
        self._too_much = False
        self._latest: Snapshot | None = None
        self._covered: set[str] = set()
        self._excludes: list[Path] | None = None
        self._forced: tuple[object, list[str]] = (), []  # Both are kept with an index's stamp.
        self._tree: tuple[object, str] = (), ""
        self._forced_stamps: set[tuple[str, tuple[int, ...] | None]] = set()
        self._survey: Survey | None = None
        self._can_survey = True
        self._unsaved: set[str] = set()  # Files that are not ignored, and yet not in the index.

    def cover(self, path: Path) -> None:
        """Include a file from now on, even if git ignores it."""
        if path.is_relative_to(self.shadow.root) and ".git" not in map(str.lower, path.parts):
            self._covered.add(str(path.relative_to(self.shadow.root)))

    def before_call(self, action: Action) -> Snapshot | None:
        if action.effect == "write":
            self.cover(self._repository.resolve(action.subject))
        if action.effect == "watch":  # The job has been at work since the last snapshot.
            return self._latest
        return self.before() if action.effect in ("write", "execute", "external") else None

    def before(self) -> Snapshot | None:
        try:
            return None if self._too_much else self.take()
        except (CheckpointError, OSError) as error:
            self._report(error)
            return None

    def after(self, before: Snapshot | None, step: int) -> list[FilesChanged]:
        """Return an event for what has changed since, if anything has."""
        if not (before and (after := self.before())):
            return []
        try:
            return self.between(before, after, step)
        except CheckpointError as error:
            self._report(error)
            return []

    def _report(self, error: Exception) -> None:
        if str(error) not in self._warnings:
            self._warnings.add(str(error))
            self._warn(f"No checkpoint was taken, so diff and undo will miss changes. {error}")

    def between(self, before: Snapshot, after: Snapshot, step: int) -> list[FilesChanged]:
        changes = self.shadow.compare(before.tree, after.tree) if before.tree != after.tree else []
        unsaved = {path for path, _ in before.large.items() ^ after.large.items()}
        unsaved |= set(map(readable, self._uncovered(changes, before, after)))
        files = tuple(sorted({readable(change.path) for change in changes} | unsaved))
        event = FilesChanged(files, before.tree, after.tree, step, tuple(sorted(unsaved)))
        return [event] if files else []

    def _uncovered(self, changes: list[Change], before: Snapshot, after: Snapshot) -> set[str]:
        """Files that have only stopped being ignored look new, but undo must not delete them."""
        saved, older, edited = {change.before for change in changes}, set(), set()
        for change in changes:
            path = self.shadow.root / change.path
            if not change.before and change.after not in saved and (status := _status(path)):
                made = birth_of(path, status) or min(status.st_ctime_ns, status.st_mtime_ns)
                if is_before(made, before.taken):
                    older.add(change.path)
                    if not is_before(status.st_mtime_ns, before.taken):
                        edited.add(change.path)
        # One that was also edited may be a file that the checkpoint has by its old name.
        return older - (edited and edited & self.shadow.descendants(before.tree, after.tree))

    def take(self) -> Snapshot:
        with self.shadow.locked():
            try:
                return self._take()
            except CheckpointError:
                if self._too_much or not self.shadow.index.exists():
                    raise
                self.shadow.index.unlink()  # It is only a cache, and may be what is wrong.
                return self._take()

    def _take(self) -> Snapshot:
        clock = self.shadow.folder / "lock"
        clock.touch()
        taken = clock.stat().st_mtime_ns
        forced = {*self._tracked_yet_ignored(), *self._covered}
        is_ours = self._tree[0] == _stamp(self.shadow.index)
        known = self._forced_stamps if is_ours else set()
        stamps = {(path, _stamp(self.shadow.root / path)) for path in forced}
        # It is put back only on success, since it reports each change just once.
        survey, self._survey = self._survey, None
        if survey and is_ours and survey.has_same_names():
            changed = survey.changed_files(taken)
            changed = self._unsaved | (set(paths(self._diff())) if changed is None else changed)
        else:
            survey, changed = None, self._scan()
        changed |= {path for path, _ in stamps - known}
        unsaved, large = self._unsaved, self._update(changed)
        self._forced_stamps = {pair for pair in stamps if readable(pair[0]) not in large}
        if self._tree[0] != _stamp(self.shadow.index):
            tree = self.shadow.git("write-tree").decode().strip()
            self._tree = _stamp(self.shadow.index), tree
        if survey:
            self._survey = survey if survey.covers(changed) and unsaved == self._unsaved else None
        elif self._latest and self._latest.tree == self._tree[1]:  # Else it is too early to trust.
            self._survey = self._new_survey(taken)
        self._latest = Snapshot(self._tree[1], taken, large)
        return self._latest

    def _new_survey(self, taken: int) -> Survey | None:
        if not self._can_survey:
            return None
        listed = self.shadow.git(*self._listing_others(), "--cached", "--directory")
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        rules = [*self._exclude_files(), settings / "git" / "ignore"]
        try:
            return Survey(self.shadow.root, [*paths(listed), *self._unsaved], rules, taken)
        except TooManyFoldersError:
            self._can_survey = False
            return None

    def _listing_others(self) -> list[str]:
        rules = [f"--exclude-from={path}" for path in self._exclude_files() if path.is_file()]
        rules += [f"--exclude={name}" for name in _IGNORED_OUTSIDE_GIT if not self._repository.git]
        return ["ls-files", "-z", "--others", "--exclude-standard", *rules]

    def _diff(self) -> bytes:
        return self.shadow.git("diff-files", "-z", "--name-only", "--no-renames")

    def _scan(self) -> set[str]:
        """List the paths that are new, changed or gone since the last snapshot."""
        entered: set[str] = set()
        while True:
            # One call could list both, but git would then look at the files one after another.
            with ThreadPoolExecutor(1) as pool:
                others = pool.submit(self.shadow.git, *self._listing_others())
                found = set(paths(self._diff() + others.result()))
            if not (nested := {path for path in found if path.endswith("/")} - entered):
                return found - entered
            # git looks inside a nested repository only if the index has a path there. This one
            # does not exist, so the next round lists it as gone.
            entered |= nested
            seeds = listing(f"100644 {_EMPTY_BLOB}\t{folder}.memex-seed" for folder in nested)
            self.shadow.git("update-index", "--replace", "-z", "--index-info", stdin=seeds)

    def _update(self, changed: set[str]) -> dict[str, str]:
        """Bring the index up to date, and return the files that are too large for it."""
        root, saved, large = self.shadow.root, {}, {}
        self._unsaved = set()
        for path in changed:
            if not (status := _status(root / path)):
                continue
            if not _can_save(root, path, status):
                self._unsaved.add(path)
            elif status.st_size > LARGEST_FILE:
                self._unsaved.add(path)
                large[readable(path)] = f"{status.st_size} {status.st_mtime_ns}"
            else:
                saved[path] = status
        if len(saved) > _MOST_FILES or sum(s.st_size for s in saved.values()) > _MOST_BYTES:
            self._too_much = True
            limits = f"{_MOST_FILES:,} files or {byte_size(_MOST_BYTES)}"
            raise CheckpointError(f"{root} holds over {limits} that git does not ignore.")
        if gone := changed - saved.keys():
            self.shadow.git("update-index", "--force-remove", "-z", "--stdin", stdin=listing(gone))
        if saved:
            packing = ["-c", "core.bigFileThreshold=0", "-c", "pack.compression=1"]
            command = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
            self.shadow.git(
                *packing * (len(saved) > _PACKED), *command, stdin=listing(sorted(saved))
            )
            self._note_private(path for path, status in saved.items() if not status.st_mode & 0o044)
        return large

    def _note_private(self, files: Iterable[str]) -> None:
        """A tree has no such mode, and undo must not bring a private file back readable by all."""
        if new := set(files) - self.private_files():
            with (self.shadow.folder / "private").open("ab") as file:
                file.write(listing(new))

    def private_files(self) -> set[str]:
        path = self.shadow.folder / "private"
        return set(paths(path.read_bytes())) if path.exists() else set()

    def prune(self, trees: Iterable[str], files: Collection[str], unsettled: Iterable[str]) -> None:
        """Delete all that is not needed to undo changes to those files in those trees.

        Any file may yet turn out to have changed since an `unsettled` tree.
        """
        self.shadow.prune(trees)
        if private := self.private_files():
            at_risk = set[str]()
            for tree in unsettled:
                with suppress(CheckpointError):
                    at_risk.update(self.shadow.files(tree))
            kept = (path for path in private if path in at_risk or readable(path) in files)
            (self.shadow.folder / "private").write_bytes(listing(kept))

    def _ask_own_git(self, *arguments: str) -> bytes:
        with suppress(CheckpointError):
            return ask_git(self._repository, *arguments)
        return b""

    def _exclude_files(self) -> list[Path]:
        if self._excludes is None:
            named = paths(self._ask_own_git("config", "-z", "--path", "core.excludesFile"))
            self._excludes = [self._repository.root / name for name in named]
            if self._repository.common:
                self._excludes.append(self._repository.common / "info" / "exclude")
        return self._excludes

    def _tracked_yet_ignored(self) -> list[str]:
        if (git := self._repository.git) and (stamp := _stamp(git / "index")) != self._forced[0]:
            command = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]
            self._forced = stamp, paths(self._ask_own_git(*command))
        return self._forced[1]


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except OSError:
        return None


def _stamp(path: Path) -> tuple[int, ...] | None:
    return (s.st_ino, s.st_size, s.st_mtime_ns) if (s := _status(path)) else None


def _can_save(root: Path, path: str, status: os.stat_result) -> bool:
    parent = (root / path).parent
    if os.path.realpath(parent) != str(parent):  # A folder on the way has become a link.
        return False
    is_readable = stat.S_ISREG(status.st_mode) and os.access(root / path, os.R_OK)
    return is_readable or stat.S_ISLNK(status.st_mode)

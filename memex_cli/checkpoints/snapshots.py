"""Take snapshots: the working files as a tree of the private git directory, and git's own state."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from memex_cli.checkpoints import ignored
from memex_cli.checkpoints.git_state import GitStates, has_content
from memex_cli.checkpoints.ignored import IgnoredFiles
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.checkpoints.survey import Survey, TooManyFoldersError
from memex_cli.errors import CheckpointError
from memex_cli.events import Snapshot
from memex_cli.text import byte_size, readable
from memex_cli.workspace.git import ask_git, listing, paths
from memex_cli.workspace.repository import PLAIN_FOLDER, Repository, find_repository

_MOST_FILES, _MOST_BYTES = 200_000, 2_000_000_000  # That one snapshot may add.
_PACKED = 200  # So many new files go into one pack rather than an object each.
_IGNORED_OUTSIDE_GIT = (".venv/", "venv/", "node_modules/", "__pycache__/", "target/", ".*_cache/")
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Snapshots:
    """Takes the snapshots of one worktree. Each after the first costs only what has changed."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.shadow = Shadow(repository)
        self.git_states = GitStates(repository, self.shadow)
        self.ignored = IgnoredFiles(repository.root)
        self.latest: Snapshot | None = None
        self._refusal = ""  # Why no snapshot is taken here at all.
        if repository.is_too_wide:
            self._refusal = f"{repository.root} holds more than a project. Start memex in one."
        self._covered: set[str] = set()
        self._excludes: list[Path] | None = None
        # Both are kept with an index's stamp; the first for each repository.
        self._forced: dict[str, tuple[object, list[str]]] = {}
        self._tree: tuple[object, str] = (), ""
        self._forced_stamps: set[tuple[str, tuple[int, ...] | None]] = set()
        self._survey: Survey | None = None
        self._can_survey = True
        self._unsaved: set[str] = set()  # Files that are to be saved, and yet not in the index.
        self._folders: tuple[str, list[str]] = "", []  # Those of a tree.
        self._nested: set[str] = set()  # The folders that hold a `.git`.

    def cover(self, path: Path) -> None:
        """Include a file from now on, even among dependencies or a build's output."""
        if path.is_relative_to(self.shadow.root) and ".git" not in map(str.lower, path.parts):
            self._covered.add(str(path.relative_to(self.shadow.root)))

    def has_covered(self, path: Path) -> bool:
        """Whether the latest snapshot holds a file because `cover` has asked for it."""
        if not (self.latest and path.is_relative_to(self.shadow.root)):
            return False
        name = str(path.relative_to(self.shadow.root))
        is_left_out = name in self._unsaved or readable(name) in self.latest.large
        return name in self._covered and not is_left_out

    def take(self, is_thorough: bool = False) -> Snapshot:
        """Save all, or raise and leave nothing. `is_thorough` looks at every git object."""
        if self._refusal:
            raise CheckpointError(self._refusal)
        try:
            self.latest = self._take(is_thorough)
        except (CheckpointError, FileNotFoundError):
            if self._refusal:
                raise
            # The failure has dropped the caches, which may be what was wrong; or a file was going.
            self.latest = self._take(is_thorough)
        return self.latest

    def _take(self, is_thorough: bool) -> Snapshot:
        with self.shadow.writing():
            clock = self.shadow.folder / "lock"
            clock.touch()
            taken = clock.stat().st_mtime_ns
            is_ours = self._tree[0] == _stamp(self.shadow.index)
            if not is_ours:  # Its objects may have gone with the index.
                self.git_states.forget()
            asked = {"", *self._nested}
            large = self._take_files(taken, is_ours)
            if self._nested - asked:  # Only now is it known what they track.
                large = self._take_files(taken, is_ours=True)
            git = self.git_states.take(sorted(self._nested), is_thorough)
        filled = (name for name in self.ignored.generated if has_content(self.shadow.root / name))
        generated = tuple(sorted(map(readable, filled)))
        oversized = {readable(name): n for name, n in self.ignored.sizes_of_oversized().items()}
        return Snapshot(self._tree[1], taken, large, git, generated, oversized)

    def _take_files(self, taken: int, is_ours: bool) -> dict[str, str]:
        """Bring the tree up to date, and return the files that are too large for it."""
        forced = {*self._tracked_yet_ignored(), *self._covered}
        known = self._forced_stamps if is_ours else set()
        stamps = {(path, _stamp(self.shadow.root / path)) for path in forced}
        # It is put back only on success, since it reports each change just once.
        survey, self._survey = self._survey, None
        if survey and is_ours and survey.has_same_names():
            changed = survey.changed_files(taken)
            if changed is None:
                changed = set(paths(self._diff()))
            changed = self._unsaved | changed
        else:
            survey = None
            changed = self._scan(is_ours)
        changed |= {path for path, _ in stamps - known}
        unsaved = self._unsaved  # As it was before the update, which replaces it.
        large = self._update(changed)
        self._forced_stamps = {pair for pair in stamps if readable(pair[0]) not in large}
        if self._tree[0] != _stamp(self.shadow.index):
            tree = self.shadow.git("write-tree").decode().strip()
            self._tree = _stamp(self.shadow.index), tree
        if survey:
            self._survey = survey if survey.covers(changed) and unsaved == self._unsaved else None
            return large
        self._find_nested()
        if self.latest and self.latest.tree == self._tree[1]:  # Else it is too early to trust.
            self._survey = self._new_survey(taken)
        return large

    def _find_nested(self) -> None:
        root = self.shadow.root
        tree = self._tree[1]
        if self._folders[0] != tree:
            self._folders = tree, self.shadow.folders(tree)
        folders = {"", *self._folders[1], *self._nested}
        self._nested = {name for name in folders if os.path.lexists(f"{root}/{name}/.git")}

    def _new_survey(self, taken: int) -> Survey | None:
        if not self._can_survey:
            return None
        listed = self.shadow.git(*self._listing(), "--others", "--cached", "--directory")
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        rules = [*self._exclude_files(), settings / "git" / "ignore"]
        rules += [self.shadow.root / name for name in self.ignored.folders]
        try:
            return Survey(self.shadow.root, [*paths(listed), *self._unsaved], rules, taken)
        except TooManyFoldersError:
            self._can_survey = False
            return None

    def _listing(self) -> list[str]:
        rules = [f"--exclude-from={path}" for path in self._exclude_files() if path.is_file()]
        rules += [f"--exclude={name}" for name in _IGNORED_OUTSIDE_GIT if not self.repository.git]
        return ["ls-files", "-z", "--exclude-standard", f"--exclude=/{PLAIN_FOLDER}/", *rules]

    def _diff(self) -> bytes:
        return self.shadow.git("diff-files", "-z", "--name-only", "--no-renames")

    def _scan(self, is_ours: bool) -> set[str]:
        """List the paths that are new, changed or gone since the last snapshot."""
        git = self.shadow.git
        command = self._listing()
        entered: set[str] = set()
        if not is_ours and self.shadow.index.exists():
            self.ignored.note_saved(paths(git(*command, "--cached", "--ignored")))
        while True:
            # One call could list the first two, but git would look at the files one after another.
            with ThreadPoolExecutor(2) as pool:
                others = pool.submit(git, *command, "--others")
                unseen = pool.submit(git, *command, "--others", "--ignored", "--directory")
                found = set(paths(self._diff() + others.result()))
            nested = {path for path in found if path.endswith("/")} - entered
            if not nested:
                self._nested |= {folder.removesuffix("/") for folder in entered}
                return (found - entered) | self.ignored.choose(paths(unseen.result()))
            # git looks inside a nested repository only if the index has a path there. This one
            # does not exist, so the next round lists it as gone.
            entered |= nested
            seeds = listing(f"100644 {_EMPTY_BLOB}\t{folder}.memex-seed" for folder in nested)
            self.shadow.git("update-index", "--replace", "-z", "--index-info", stdin=seeds)

    def _update(self, changed: set[str]) -> dict[str, str]:
        """Bring the index up to date, and return the files that are too large for it."""
        root = self.shadow.root
        saved: dict[str, os.stat_result] = {}
        large: dict[str, str] = {}
        self._unsaved = set()
        for path in changed:
            status = _status(root / path)
            if not status:
                continue
            if not _can_save(root, path, status):
                self._unsaved.add(path)
            elif status.st_size > ignored.LARGEST_FILE:
                self._unsaved.add(path)
                large[readable(path)] = f"{status.st_size} {status.st_mtime_ns}"
            else:
                saved[path] = status
        if len(saved) > _MOST_FILES or sum(s.st_size for s in saved.values()) > _MOST_BYTES:
            limits = f"{_MOST_FILES:,} files or {byte_size(_MOST_BYTES)}"
            self._refusal = f"{root} holds over {limits} that git does not ignore."
            raise CheckpointError(self._refusal)
        gone = changed - saved.keys()
        if gone:
            self.shadow.git("update-index", "--force-remove", "-z", "--stdin", stdin=listing(gone))
        if saved:
            packing: list[str] = []
            if len(saved) > _PACKED:
                packing = ["-c", "core.bigFileThreshold=0", "-c", "pack.compression=1"]
            command = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
            self.shadow.git(*packing, *command, stdin=listing(sorted(saved)))
            self._note_private(saved)
        return large

    def _note_private(self, saved: dict[str, os.stat_result]) -> None:
        """List the files that only their owner may read, or fewer than may read a new file.

        A tree has no such mode, and undo must not bring a private file back readable by all.
        """
        usual = (self.shadow.folder / "HEAD").stat().st_mode  # As the umask makes it.
        readers = stat.S_IROTH if usual & stat.S_IROTH else stat.S_IROTH | stat.S_IRGRP
        files = {path for path, status in saved.items() if not status.st_mode & readers}
        new = files - self.shadow.private_files()
        if new:
            with self.shadow.private.open("ab") as file:
                file.write(listing(new))

    def _exclude_files(self) -> list[Path]:
        if self._excludes is None:
            named = paths(_asked(self.repository, "config", "-z", "--path", "core.excludesFile"))
            self._excludes = [self.repository.root / name for name in named]
            if self.repository.common:
                self._excludes.append(self.repository.common / "info" / "exclude")
        return self._excludes

    def _tracked_yet_ignored(self) -> list[str]:
        """List the files that a repository here tracks, though its own rules ignore them."""
        root = self.shadow.root
        nested = {name: find_repository(root / name) for name in self._nested if name}
        found = []
        for name, repository in {"": self.repository, **nested}.items():
            if not repository.git:
                continue
            stamp = _stamp(repository.git / "index")
            if stamp != self._forced.get(name, ((), []))[0]:
                command = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]
                self._forced[name] = stamp, paths(_asked(repository, *command))
            found += [str(Path(name, path)) for path in self._forced[name][1]]
        return found


def _asked(repository: Repository, *arguments: str) -> bytes:
    with suppress(CheckpointError):
        # The agent may have written a nested one's settings, and a partial clone would fetch.
        return ask_git(repository, *arguments, environ={"GIT_ALLOW_PROTOCOL": "none"})
    return b""


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except OSError:
        return None


def _stamp(path: Path) -> tuple[int, ...] | None:
    status = _status(path)
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None


def _can_save(root: Path, path: str, status: os.stat_result) -> bool:
    parent = (root / path).parent
    if os.path.realpath(parent) != str(parent):  # A folder on the way has become a link.
        return False
    is_readable = stat.S_ISREG(status.st_mode) and os.access(root / path, os.R_OK)
    return is_readable or stat.S_ISLNK(status.st_mode)

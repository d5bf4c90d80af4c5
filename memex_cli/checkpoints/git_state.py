"""Save git's own state: of the repository, its submodules and the repositories nested in it.

The state is kept twice over. The files of each git directory rebuild one that was destroyed, and
the refs, as git itself lists them, say what a command did to one that still works.
"""

import hashlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from memex_cli.checkpoints.objects import ObjectCopy
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.errors import CheckpointError
from memex_cli.workspace.git import git_at, paths
from memex_cli.workspace.repository import Repository, gitfile_target

_LARGEST_FILE = 200_000_000  # The index of a very large repository.
_LOG_ENTRIES = 200
_LOG_LINE = re.compile(r"(?m)^\w+ (?!0+ )(\w+) .*?> (\d+) [-+]\d+\t?(.*)")
_BULKY = ("lfs", "annex", "memex")  # Other programs' stores, which are named if they go.
_ELSEWHERE = ("objects", "modules", *_BULKY)
# These come back with the next fetch, or last only as long as one of git's commands.
_PASSING_REFS = ("refs/remotes/", "refs/prefetch/", "refs/bisect/", "refs/rewritten/")
_REF_FORMAT = "%(refname) %(objectname) %(symref) %(if)%(worktreepath)%(then)1%(end)"
_OPERATIONS = {
    "rebase-merge/head-name": "rebase",
    "rebase-apply/next": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class SavedFile(Struct, frozen=True, array_like=True):
    mode: int
    content: str  # A blob among the checkpoints, or a link's target.


class LogEntry(Struct, frozen=True, array_like=True):
    commit: str
    time: str
    subject: str


class Refs(Struct, frozen=True):
    """One repository, as git lists it."""

    directory: str  # The worktree's own git directory, from the root.
    top: str | None  # Its working tree, from the root.
    is_readable: bool = False
    head: str = ""  # The branch that HEAD is on, or else its commit.
    refs: dict[str, str] = {}
    stashes: list[LogEntry] = []  # The newest first, as in `log`.
    log: list[LogEntry] = []  # The latest moves of HEAD.
    elsewhere: list[str] = []  # The branches that other worktrees are on.
    operation: str = ""  # A merge or the like that waits to be finished.
    losses: int = 0  # How often it has lost objects.
    is_whole: bool = True  # All its objects have been copied.

    @property
    def commit(self) -> str:
        return self.refs.get(self.head, "") if self.head.startswith("refs/") else self.head

    def values(self) -> dict[str, str]:
        """Return all that a command can move or delete, by the names that `GitChange` uses."""
        stashes = {f"stash:{entry.commit}": entry.commit for entry in self.stashes}
        found = {**self.refs, **stashes, "HEAD": self.head, "operation": self.operation}
        return {name: value for name, value in found.items() if value}


class GitState(Struct, frozen=True):
    """The files and the refs of every git directory, at one moment.

    Paths are from the root. A repository goes by the git directory that its worktrees share.
    """

    files: dict[str, SavedFile] = {}
    repositories: dict[str, Refs] = {}
    unsaved: list[str] = []


@dataclass(frozen=True)
class _Place:
    common: Path
    git: Path
    top: Path | None


_Stamps = dict[str, tuple[int, ...]]  # By each file's path: its mode, size and the like.


class GitStates:
    """Takes and reads the snapshots of git's state. The caller of `take` holds the lock."""

    def __init__(self, repository: Repository, shadow: Shadow) -> None:
        self._repository = repository
        self._shadow = shadow
        self._root = repository.root
        self._copies: dict[str, ObjectCopy] = {}
        self._read: dict[str, GitState] = {}
        self.forget()

    def forget(self) -> None:
        """Drop what is known of the last snapshot, whose objects may no longer be there."""
        self._state = GitState()
        self._tree = ""
        self._stamps: _Stamps = {}
        self._refs_stamps: dict[str, object] = {}

    def copy_of(self, name: str) -> ObjectCopy:
        if name not in self._copies:
            key = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
            if self.path(name) == self._repository.common:  # Each worktree has its own name for it.
                key = "own"
            self._copies[name] = ObjectCopy(self.path(name) / "objects", self._shadow.history / key)
        return self._copies[name]

    @property
    def has_unseen_objects(self) -> bool:
        """Whether the last snapshot could have missed an object that was overwritten in place."""
        return any(copy.has_unseen for copy in self._copies.values())

    def staged_between(self, name: str, start: GitState, end: GitState) -> list[str]:
        """List what takes a repository's index from one state to another, for `update-index`."""
        directory = (start.repositories.get(name) or end.repositories[name]).directory
        files = [state.files.get(f"{directory}/index") for state in (start, end)]
        if files[0] == files[1]:
            return []
        old, new = (self._staged(directory, file) for file in files)
        changed = {entry.partition("\t")[2] for entry in old ^ new}
        # A path is cleared first, since it has several entries while it is in conflict.
        cleared = [f"0 {entry[7:]}" for entry in old if entry.partition("\t")[2] in changed]
        return [*cleared, *sorted(entry for entry in new if entry.partition("\t")[2] in changed)]

    def _staged(self, directory: str, index: SavedFile | None) -> set[str]:
        if index is None:
            return set()
        with (
            tempfile.NamedTemporaryFile(dir=self._shadow.folder) as file,
            suppress(CheckpointError),
        ):
            file.write(self.content(index))
            file.flush()
            listed = git_at(
                self.path(directory), "ls-files", "--stage", "-z", index=Path(file.name)
            )
            return set(paths(listed))
        return set()

    def content(self, file: SavedFile) -> bytes:
        if stat.S_ISLNK(file.mode):
            return os.fsencode(file.content)
        return self._shadow.read([file.content])[file.content]

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(self._root / name))

    def read(self, tree: str) -> GitState:
        if not tree:
            return GitState()
        if tree == self._tree:
            return self._state
        if tree not in self._read:
            fields = json.loads(self._shadow.read_file(tree, "state"))
            recent = dict(list(self._read.items())[-3:])
            self._read = {**recent, tree: msgspec.convert(fields, GitState)}
        return self._read[tree]

    def take(self, nested: Iterable[str], is_thorough: bool) -> str:
        """Save the state and return its tree. `nested` are the folders that hold a `.git`."""
        pointers = [self._root / folder / ".git" for folder in nested]
        stamps = {self._name(path): _stamp(path) for path in pointers if not _is_folder(path)}
        repositories = {}
        unsaved = []
        for place in self._places(pointers):
            name = self._name(place.common)
            own = dict(_walk(str(place.common), name))
            stamps |= own
            repositories[name] = self._refs(name, place, own, is_thorough)
            unsaved += [f"{name}/{one}/" for one in _BULKY if has_content(place.common / one)]
        unsaved += [name for name, stamp in stamps.items() if stamp and stamp[1] > _LARGEST_FILE]
        stamps = {name: stamp for name, stamp in stamps.items() if stamp and name not in unsaved}
        files = self._state.files if stamps == self._stamps else self._save_files(stamps)
        state = GitState(files, repositories, unsaved)
        if state != self._state:
            self._tree = self._write(state)
            self._state = state
        self._stamps = stamps
        return self._tree

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._root)

    def _places(self, pointers: list[Path]) -> Iterator[_Place]:
        """Yield each git directory that has objects of its own, once."""
        here = self._repository
        places: dict[Path, _Place] = {}
        if here.git and here.common:
            places[here.common] = _Place(here.common, here.git, here.top)
        for pointer in pointers:
            git = pointer if _is_folder(pointer) else gitfile_target(pointer)
            if git and self.is_within_reach(git) and not (git / "commondir").exists():
                places.setdefault(git, _Place(git, git, pointer.parent))
        for common in list(places):
            for module in _modules(common):
                places.setdefault(module, _Place(module, module, None))
        return (place for place in places.values() if _is_folder(place.common))

    def is_within_reach(self, path: Path) -> bool:
        """Whether a path is in the repository or its git directory, with no link on the way."""
        common = self._repository.common or self._root
        is_inside = path.is_relative_to(self._root) or path.is_relative_to(common)
        return is_inside and os.path.realpath(path.parent) == str(path.parent)

    def _refs(self, name: str, place: _Place, stamps: _Stamps, is_thorough: bool) -> Refs:
        copy = self.copy_of(name)
        copy.update(is_thorough)
        directory = self._name(place.git)
        # `git status` rewrites the index, which says nothing of the refs.
        without_index = {p: stamp for p, stamp in stamps.items() if not p.endswith("/index")}
        key = without_index, copy.manifest.losses
        refs = self._state.repositories.get(name)
        if not refs or key != self._refs_stamps.get(name):
            waiting = (op for file, op in _OPERATIONS.items() if f"{directory}/{file}" in stamps)
            refs = replace(read_refs(place.git), directory=directory, operation=next(waiting, ""))
            self._refs_stamps[name] = key
        return replace(
            refs,
            top=self._name(place.top) if place.top else None,
            losses=copy.manifest.losses,
            is_whole=not copy.manifest.uncopied,
        )

    def _save_files(self, stamps: _Stamps) -> dict[str, SavedFile]:
        known = self._state.files
        files = {n: known[n] for n in stamps if n in known and stamps[n] == self._stamps.get(n)}
        plain = []
        for name in stamps.keys() - files.keys():
            if stat.S_ISLNK(stamps[name][0]):
                files[name] = SavedFile(stamps[name][0], str(self.path(name).readlink()))
            elif os.access(self.path(name), os.R_OK):
                plain.append(name)
        blobs = self._shadow.store_files([self.path(name) for name in plain])
        saved = zip(plain, blobs, strict=True)
        return files | {name: SavedFile(stamps[name][0], blob) for name, blob in saved}

    def _write(self, state: GitState) -> str:
        # Not msgspec's encoder, which refuses a name that is not UTF-8.
        text = json.dumps(msgspec.to_builtins(state), sort_keys=True)
        blobs = {file.content for file in state.files.values() if stat.S_ISREG(file.mode)}
        entries = {blob: blob for blob in blobs} | {"state": self._shadow.store(text.encode())}
        return self._shadow.flat_tree(entries)


def read_refs(git: Path) -> Refs:
    """Ask git for the refs of a git directory. If it cannot tell, they are not readable."""
    try:
        listed = git_at(git, "for-each-ref", f"--format={_REF_FORMAT}")
        rows = [line.split(" ") for line in os.fsdecode(listed).split("\n")[:-1]]
        refs = {n: at for n, at, link, _ in rows if not link and not n.startswith(_PASSING_REFS)}
        try:
            head = git_at(git, "symbolic-ref", "--quiet", "HEAD")
        except CheckpointError:
            head = git_at(git, "rev-parse", "--verify", "HEAD^{commit}")
    except CheckpointError:
        return Refs("", None)
    stashes = _reflog(git, "refs/stash") if refs.pop("refs/stash", "") else []
    log = _reflog(git, f"--max-count={_LOG_ENTRIES}", "HEAD")
    own = os.fsdecode(head).strip()
    if own.startswith("refs/") and own not in refs:
        log = _reflog_of_unborn_head(git)
    elsewhere = [name for name, _, _, is_checked_out in rows if is_checked_out and name != own]
    return Refs("", None, True, own, refs, stashes, log, elsewhere)


def _reflog(git: Path, *which: str) -> list[LogEntry]:
    options = ["--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", "-z"]
    with suppress(CheckpointError):  # There is no commit yet.
        entries = os.fsdecode(git_at(git, "log", *options, *which, "--")).split("\0")[:-1]
        return [LogEntry(*entry.split(" ", 2)) for entry in entries]
    return []


def _reflog_of_unborn_head(git: Path) -> list[LogEntry]:
    """Read HEAD's reflog from its file, since git shows none on a branch with no commit."""
    with suppress(OSError):
        rows = _LOG_LINE.findall(os.fsdecode((git / "logs/HEAD").read_bytes()))[::-1]
        entries = [LogEntry(commit, f"HEAD@{{{time}}}", subject) for commit, time, subject in rows]
        return entries[:_LOG_ENTRIES]
    return []


def _walk(directory: str, name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the name and stamp of each file of a git directory, but for its objects."""
    yield f"{name}/objects/info/alternates", _stamp(Path(directory, "objects/info/alternates"))
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with suppress(OSError), os.scandir(f"{directory}/{folder}") as entries:
            for entry in entries:
                inner = folder + entry.name
                if inner in _ELSEWHERE or inner == "logs/refs/remotes" or inner.endswith(".lock"):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{inner}/")
                else:
                    yield f"{name}/{inner}", _stamp(entry)


def _stamp(path: Path | os.DirEntry[str]) -> tuple[int, ...]:
    """Return a file's mode, size, inode and ctime, or nothing if it is not a file or a link."""
    with suppress(OSError):
        status = path.stat(follow_symlinks=False)
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns
    return ()


def _modules(common: Path) -> Iterator[Path]:
    """Yield the git directories of a repository's submodules, and of theirs."""
    for folder, folders, files in os.walk(common / "modules"):
        if "HEAD" in files or "config" in files:
            folders.clear()
            yield Path(folder)
            yield from _modules(Path(folder))


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114 (never raise)


def has_content(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False

"""Say what happened to git's own state between two snapshots of it."""

import hashlib
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from memex_cli.checkpoints.git_state import GitState, GitStates, LogEntry, Refs
from memex_cli.checkpoints.shadow import Change
from memex_cli.errors import CheckpointError
from memex_cli.events import GitChange, GitChangeKind
from memex_cli.text import one_line, readable
from memex_cli.workspace.git import git_at, paths

# No ordinary command of git's deletes these from a git directory.
_VITAL = ("HEAD", "config", "index", "logs/HEAD")
_SETTINGS = re.compile(r"config|config\.worktree|info/(exclude|attributes)|hooks/(?!.*\.sample$).*")
_OWN_COMMIT = re.compile(r"commit(?! \(merge\))")


@dataclass(frozen=True)
class Noticed:
    """A change, with what helps to tell whose it is."""

    change: GitChange
    concerns_head: bool = False
    orphans: bool = False  # Commits that the ref led to are no longer behind it.
    verbs: frozenset[str] = frozenset()  # How HEAD's reflog says that it moved, such as `rebase`.
    is_elsewhere: bool = False  # Another worktree is on that branch.
    applied: frozenset[str] = frozenset()  # Of a stash that has gone, the files that it changed.


@dataclass
class Comparison:
    changes: list[Noticed] = field(default_factory=list)
    brought: set[str] = field(default_factory=set)  # The files that moves of HEAD wrote.
    # Of the files that differ between HEAD's two commits, the blob in each. None if it has none.
    committed: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)  # Working trees with a merge or the like.
    lost: list[str] = field(default_factory=list)

    def came_with_a_move(self, change: Change) -> bool:
        """Whether a move of HEAD wrote a file, and overwrote no uncommitted work in doing so."""
        before = change.before.blob if change.before else None
        after = change.after.blob if change.after else None
        was, now = self.committed.get(change.path, (before, after))
        if before not in (was, None) and after == now:
            return False
        is_under = any(top == "." or change.path.startswith(f"{top}/") for top in self.unfinished)
        return is_under or change.path in self.brought


def is_reversible(change: GitChange) -> bool:
    """Whether `undo` takes a change back. New commits and refs destroy nothing, and stay."""
    return change.kind not in ("created", "advanced")


def compare(states: GitStates, before: GitState, after: GitState, files: set[str]) -> Comparison:
    """List what changed in git between two states.

    `files` are the working files that changed meanwhile.
    """
    found = Comparison(lost=[name for name in before.unsaved if not states.path(name).exists()])
    # A linked worktree's files can come back, but not its place in the repository.
    tops = {f"{refs.top}/.git" for refs in before.repositories.values()}
    gone = before.files.keys() - after.files.keys() - tops
    found.lost += sorted(path for path in gone if posixpath.basename(path) == ".git")
    for name in sorted(after.repositories.keys() - before.repositories.keys()):
        found.changes.append(Noticed(GitChange(readable(name), "created")))
    for name, old in sorted(before.repositories.items()):
        new = after.repositories.get(name)
        if not old.is_readable:
            continue
        if new is None or _is_destroyed(states, name, before, after):
            found.changes.append(Noticed(GitChange(readable(name), "destroyed")))
        else:
            _compare_refs(states.path(new.directory), readable(name), old, new, files, found)
            if lost_settings(states, name, before, after):
                found.changes.append(Noticed(GitChange(readable(name), "settings")))
            if new.losses > old.losses:
                found.changes.append(Noticed(GitChange(readable(name), "pruned")))
        if not old.is_whole and (new is None or new.losses > old.losses):
            found.lost.append(f"{name}/objects/")
    return found


def _is_destroyed(states: GitStates, name: str, before: GitState, after: GitState) -> bool:
    """Whether more has happened to a git directory than moving its refs back would mend."""
    old, new = before.repositories[name], after.repositories[name]
    if not new.is_readable:
        return True
    # It was made anew, or its history was rewritten and the old one purged.
    if new.losses > old.losses and old.log and _entries_since(old, new) is None:
        return True
    # git passes over a ref whose file it cannot read.
    if any(f"{name}/{ref}" in after.files for ref in old.refs.keys() - new.refs.keys()):
        return True
    if old.top not in (None, ".", new.top) and f"{old.top}/.git" in before.files:
        return True  # A submodule's working tree has gone, with the file that leads here.
    vital = {f"{folder}/{file}" for folder in (name, old.directory) for file in _VITAL}
    if vital & (before.files.keys() - after.files.keys()):
        return True
    index = f"{new.directory}/index"
    if index not in after.files or before.files.get(index) == after.files[index]:
        return False
    algorithm = states.copy_of(name).manifest.algorithm or "sha1"
    return not _is_sound_index(states.content(after.files[index]), algorithm)


def _is_sound_index(data: bytes, algorithm: str) -> bool:
    """Whether an index file ends in its own hash, or in zeros.

    git does not check an index's hash on reading, and with `index.skipHash` writes zeros.
    """
    size = hashlib.new(algorithm).digest_size
    return data[-size:] in (hashlib.new(algorithm, data[:-size]).digest(), bytes(size))


def lost_settings(states: GitStates, name: str, before: GitState, after: GitState) -> list[str]:
    """List a repository's settings and hooks that have gone, or lost a line."""
    directory = before.repositories[name].directory
    found = []
    for path, file in before.files.items() - after.files.items():
        inner = path.removeprefix(f"{directory}/").removeprefix(f"{name}/")
        if inner != path and _SETTINGS.fullmatch(inner):
            now = states.content(after.files[path]) if path in after.files else b""
            if inner.startswith("hooks/") or _lines(states.content(file)) - _lines(now):
                found.append(path)
    return found


def _lines(data: bytes) -> set[bytes]:
    return {line.strip() for line in data.splitlines()} - {b""}


def _compare_refs(
    git: Path, repository: str, old: Refs, new: Refs, files: set[str], found: Comparison
) -> None:
    """Add to `found` each ref that differs, and the files that moves of HEAD wrote."""
    moves = _moves(git, old, new)
    verbs = _verbs(old, new)
    was, now = old.values(), new.values()
    subjects = {f"stash:{entry.commit}": entry.subject for entry in (*old.stashes, *new.stashes)}
    for name in sorted(was.keys() | now.keys()):
        before, after = was.get(name, ""), now.get(name, "")
        if before == after:
            continue
        concerns_head = name in ("HEAD", "operation", old.head, new.head)
        is_id = name != "operation" and not any(v.startswith("refs/") for v in (before, after))
        orphans = bool(is_id and before and not (after and _is_behind(git, before, after)))
        kind: GitChangeKind
        if name == "operation":
            kind = "moved"
        elif not (before and after):
            kind = "created" if after else "deleted"
        elif name == "HEAD" and old.commit and not _is_behind(git, old.commit, new.commit):
            kind = "moved"  # The reflog has no entry for a switch to a branch with no commit.
        else:
            kind = "moved" if orphans or (concerns_head and moves) else "advanced"
        detail = subjects.get(name, "")
        if concerns_head and before and after and new.log and name != "operation":
            detail = new.log[0].subject
        words = (readable(text) for text in (name, before, after, one_line(detail, 100)))
        applied: set[str] = set()
        if files and new.top and kind == "deleted" and name.startswith("stash:"):
            applied = files & _files_of_stash(git, before, new.top)
        found.changes.append(
            Noticed(
                GitChange(repository, kind, *words),
                concerns_head,
                orphans,
                verbs if concerns_head else frozenset(),
                name in new.elsewhere,
                frozenset(applied),
            )
        )
    if new.top is None:
        return
    if new.operation != old.operation:
        found.unfinished.append("." if new.top.startswith("..") else new.top)
    for start, end in moves:
        found.brought.update(_differences(git, new.top, start, end))
    if moves:
        found.committed |= _differences(git, new.top, old.commit, new.commit)


def _verbs(old: Refs, new: Refs) -> frozenset[str]:
    """Return the first word of each new entry in HEAD's reflog, but for one that moved nothing."""
    verbs = set()
    commit = old.commit
    for entry in reversed(_entries_since(old, new) or []):
        verb = re.split("[ :]", entry.subject.lower())[0]
        if entry.commit != commit or verb == "checkout":
            verbs.add(verb)
        commit = entry.commit
    return frozenset(verbs)


def _moves(git: Path, old: Refs, new: Refs) -> list[tuple[str, str]]:
    """List where HEAD went other than by committing, as pairs of commits."""
    entries = _entries_since(old, new)
    if not entries:  # There is no reflog to tell by.
        is_move = old.commit and new.commit and not _is_behind(git, old.commit, new.commit)
        return [(old.commit, new.commit)] if is_move else []
    moves = []
    start = old.commit
    for is_commit, run in groupby(reversed(entries), lambda e: bool(_OWN_COMMIT.match(e.subject))):
        end = list(run)[-1].commit
        if not is_commit and start and start != end:
            moves.append((start, end))
        start = end
    return moves


def _entries_since(old: Refs, new: Refs) -> list[LogEntry] | None:
    """Return what the reflog of HEAD has gained, or None if it does not carry on from the old."""
    if not old.log:
        return new.log
    for count in range(len(new.log)):
        kept = new.log[count:]
        if kept == old.log[: len(kept)]:
            return new.log[:count]
    return None


def _is_behind(git: Path, ancestor: str, commit: str) -> bool:
    with suppress(CheckpointError):
        git_at(git, "merge-base", "--is-ancestor", ancestor, commit)
        return True
    return ancestor == commit


def _files_of_stash(git: Path, stash: str, top: str) -> set[str]:
    """Return the files that a stash holds changes to.

    A stash's first parent is its base, and its third holds the untracked files.
    """
    return {*_differences(git, top, f"{stash}^", stash), *_differences(git, top, f"{stash}^3")}


def _differences(git: Path, top: str, *commits: str) -> dict[str, tuple[str | None, str | None]]:
    """Return the files that differ between commits, from the root, with the blob in each."""
    try:
        listed = paths(git_at(git, "diff-tree", "-r", "-z", "--root", "--no-commit-id", *commits))
    except CheckpointError:
        return {}
    found = {}
    for facts, path in zip(listed[::2], listed[1::2], strict=True):
        before, after = (blob if blob.strip("0") else None for blob in facts.split()[2:4])
        if top.startswith(".."):  # The root is a folder of that working tree.
            found[path.split("/", top.count(".."))[-1]] = before, after
        else:
            found[posixpath.normpath(posixpath.join(top, path))] = before, after
    return found

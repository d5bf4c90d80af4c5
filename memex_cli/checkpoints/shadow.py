"""A private git directory over the user's files. It shares nothing with their own."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memex_cli.errors import CheckpointError
from memex_cli.workspace.git import listing, paths, run_git
from memex_cli.workspace.repository import Repository

LINK, EXECUTABLE = "120000", "100755"
ISOLATED = {  # No settings of the user's or the system's.
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
_PACKING = ("--no-write-bitmap-index", "--window-memory=256m")
_NO_BLOB = "0" * 40
_FILES = {
    "objects/info/packs": "",
    "refs/heads/.keep": "",
    # Files go in byte for byte, and no filter program runs.
    "info/attributes": "* -text -filter -ident -working-tree-encoding\n",
    "config": "[core]\nrepositoryformatversion = 0\n[index]\nversion = 4\nskipHash = true\n",
    "HEAD": "ref: refs/heads/none\n",
}


@dataclass(frozen=True)
class Version:
    """A file as a tree holds it."""

    mode: str
    blob: str


@dataclass(frozen=True)
class Change:
    path: str
    before: Version | None
    after: Version | None


class Shadow:
    def __init__(self, repository: Repository) -> None:
        self.root = repository.root
        self.folder = repository.store.with_name("checkpoints")
        # Worktrees share the objects, and each has an index.
        self.index = self.folder / f"index-{hashlib.sha256(bytes(self.root)).hexdigest()[:16]}"
        self.history = self.folder / "history"  # The copies of the repositories' own objects.
        self.private = self.folder / "private"  # Lists the files that not everyone may read.
        self._incoming = self.folder / "incoming"
        self._objects = self.folder / "objects"  # Where git writes.
        self._held: tuple[int, ...] = ()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the directory if need be, and keep other writers out of it."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with (self.folder / "lock").open("a") as lock:
            # git inherits this lock, so it outlasts a killed memex for as long as that git runs.
            # Whoever gets it next can therefore take git's own lock file for stale.
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.index.with_suffix(".lock").unlink(missing_ok=True)
            if not (self.folder / "HEAD").exists():
                for name, text in _FILES.items():
                    (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (self.folder / name).write_text(text)
            self._held = (lock.fileno(),)
            try:
                yield
            finally:
                self._held = ()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep the objects that are written within, or none of them if that fails or is killed."""
        with self.locked():
            if self._incoming.exists():
                self._discard_incoming()
            self._objects = self._incoming  # It is made when git is run, which is often never.
            try:
                yield
                if self._incoming.exists():
                    self._accept_incoming()
            except BaseException:
                self._discard_incoming()
                raise
            finally:
                self._objects = self.folder / "objects"

    def _accept_incoming(self) -> None:
        for folder in self._incoming.iterdir():
            target = self.folder / "objects" / folder.name
            target.mkdir(exist_ok=True)
            for file in sorted(folder.iterdir(), key=lambda file: file.suffix == ".idx"):
                file.rename(target / file.name)
            folder.rmdir()
        self._incoming.rmdir()

    def _discard_incoming(self) -> None:
        for index in self.folder.glob("index-*"):  # Only caches, which may name those objects.
            index.unlink()
        shutil.rmtree(self._incoming, ignore_errors=True)

    def git(self, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
        if self._objects == self._incoming:
            self._incoming.mkdir(exist_ok=True)
        environ = ISOLATED | {
            "GIT_DIR": str(self.folder),
            "GIT_COMMON_DIR": str(self.folder),
            "GIT_OBJECT_DIRECTORY": str(self._objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(str(self.folder / "objects")),
            "GIT_WORK_TREE": str(self.root),
            "GIT_INDEX_FILE": str(index or self.index),
        }
        # Else git would pass over a name such as `git~1` in silence.
        command = ["-c", "core.protectNTFS=false", *arguments]
        return run_git(self.root, command, stdin, env=environ, pass_fds=self._held)

    def store(self, data: bytes) -> str:
        return self.git("hash-object", "-w", "--stdin", stdin=data).decode().strip()

    def store_files(self, files: Sequence[Path]) -> list[str]:
        """Store files that no tree can hold under their own names, and return their blobs."""
        if not files:
            return []
        names = "".join(f"{quoted(str(file))}\n" for file in files).encode()
        command = ["hash-object", "-w", "--no-filters", "--stdin-paths"]
        return self.git(*command, stdin=names).decode().split()

    def flat_tree(self, blobs: Mapping[str, str]) -> str:
        entries = listing(f"100644 blob {blob}\t{name}" for name, blob in blobs.items())
        return self.git("mktree", "-z", stdin=entries).decode().strip()

    def applied(self, tree: str, changes: Iterable[Change]) -> str:
        """Return the tree that some changes make of another."""
        entries = listing(
            f"{c.after.mode} {c.after.blob}\t{c.path}" if c.after else f"0 {_NO_BLOB}\t{c.path}"
            for c in changes
        )
        with self.writing():
            index = self._incoming / "index"
            self.git("read-tree", tree, index=index)
            self.git("update-index", "--replace", "-z", "--index-info", stdin=entries, index=index)
            made = self.git("write-tree", index=index).decode().strip()
            index.unlink()
        return made

    def compare(self, before: str, after: str) -> list[Change]:
        if before == after:
            return []
        fields = paths(self._stored("diff-tree", "-r", "-z", "--no-renames", before, after))
        changes = []
        for record, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = record.removeprefix(":").split()
            versions = (Version(old_mode, old), Version(new_mode, new))
            changes.append(Change(path, *(v if int(v.mode) else None for v in versions)))
        return changes

    def descendants(self, before: str, after: str) -> set[str]:
        """List the new files that git takes for a renamed or copied one of those that changed."""
        found = self._stored(
            "diff-tree", "-r", "-z", "-C", "--diff-filter=RC", "--name-only", before, after
        )
        return set(paths(found))

    def files(self, tree: str) -> list[str]:
        return paths(self._stored("ls-tree", "-r", "-z", "--name-only", tree))

    def private_files(self) -> set[str]:
        return set(paths(self.private.read_bytes())) if self.private.exists() else set()

    def folders(self, tree: str) -> list[str]:
        return paths(self._stored("ls-tree", "-r", "-d", "-z", "--name-only", tree))

    def read_file(self, tree: str, name: str) -> bytes:
        return self._stored("cat-file", "blob", f"{tree}:{name}")

    def read(self, blobs: Iterable[str]) -> dict[str, bytes]:
        """Return the content of each blob, by its id."""
        wanted = sorted(set(blobs))
        contents = {}
        at = 0
        printed = self._stored("cat-file", "--batch", stdin="\n".join(wanted).encode())
        for blob in wanted:
            end = printed.index(b"\n", at)
            size = printed[at:end].split()[-1]
            if not size.isdigit():
                raise CheckpointError(f"The checkpoint is missing from {self.folder}.")
            start = end + 1
            contents[blob] = printed[start : start + int(size)]
            at = start + int(size) + 1  # A line feed follows the content.
        return contents

    def pack(self) -> None:
        """Store the versions of each file as differences from one another. It deletes nothing."""
        if not (self.folder / "HEAD").exists():
            return
        with self.locked():
            if self._incoming.exists():
                self._discard_incoming()
            # Older versions of `repack` leave loose what no ref leads to, unless there is a pack.
            if not any(self.folder.glob("objects/pack/*.pack")):
                self.git("pack-objects", "-q", str(self.folder / "objects/pack/pack"))
            self.git("repack", "-a", "-d", "-q", "-n", "--keep-unreachable", *_PACKING)

    def prune(self, trees: Iterable[str]) -> None:
        """Delete every object that none of these trees holds."""
        if not self.folder.exists():
            return
        with self.locked():
            self._discard_incoming()  # The indexes go with it, since they hold on to objects.
            found = self.git("cat-file", "--batch-check", stdin="\n".join(trees).encode()).decode()
            kept = sorted(line.split()[0] for line in found.splitlines() if " tree " in line)
            # Checkpoints have no refs, so each gets one for as long as this takes.
            refs = self.folder / "packed-refs"
            refs.write_text("".join(f"{tree} refs/tags/{tree}\n" for tree in kept))
            try:
                self.git("repack", "-a", "-d", "-q", "-n", *_PACKING)
                self.git("prune", "--expire=now")
            finally:
                refs.unlink()

    def _stored(self, *arguments: str, stdin: bytes = b"") -> bytes:
        try:
            return self.git(*arguments, stdin=stdin)
        except CheckpointError as error:
            raise CheckpointError(
                f"The checkpoint is missing from {self.folder}. {error}"
            ) from error


def quoted(path: str) -> str:
    """Spell a path as git does where a line or a list holds it."""
    raw = os.fsencode(path)
    safe = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:03o}" for b in raw)
    return f'"{"".join(safe)}"'

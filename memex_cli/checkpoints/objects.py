"""Keep a copy of a repository's objects, notice when it loses any, and give them back.

The copy shares no file with the repository, so an overwrite in place cannot reach it. An object's
name is its hash, so the copy only grows, and one copy serves every snapshot.
"""

import hashlib
import os
import re
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from memex_cli.checkpoints.shadow import ISOLATED
from memex_cli.checkpoints.survey import is_before
from memex_cli.errors import CheckpointError
from memex_cli.workspace.git import run_git

MOST_BYTES = 2_000_000_000
# A file that is overwritten in place changes no folder, so it has to be looked at itself. That
# costs more than `git status` for thousands of loose objects, so each snapshot takes a share.
LOOKS = 1000
_FOLDER = re.compile(r"[0-9a-f]{2}|pack")
_FILE = re.compile(r"[0-9a-f]{38}|[0-9a-f]{62}|[a-z]+-([0-9a-f]{40}|[0-9a-f]{64})\.(pack|idx)")
_ALGORITHMS = {40: "sha1", 64: "sha256"}
_BLOCK = 1 << 20
_SETTLED_NS = 1_000_000_000

Stamp = tuple[int, int]  # A file's size and ctime.


class Manifest(msgspec.Struct):
    """The repository's object files, as they were last seen by any process."""

    algorithm: str = ""
    files: dict[str, dict[str, Stamp]] = {}  # By folder and name.
    uncopied: set[str] = set()  # Files that were past the limit, or corrupt when first seen.
    size: int = 0  # Of the copy.
    missing: int = 0  # How many objects of the copy the repository lacks.
    losses: int = 0  # How often it has lost any. Two snapshots compare this.
    is_partial: bool = False  # It is a partial clone, whose packs have to say so.


class ObjectCopy:
    """The copy of one repository's objects. The caller holds the lock of the checkpoints."""

    def __init__(self, source: Path, folder: Path) -> None:
        self._source = source
        self._folder = folder
        self.manifest = Manifest()
        self._manifest_stamp: Stamp | None = None
        self._folder_stamps: dict[str, Stamp | None] = {}
        self._looked = 0, 0  # When the last update began, and this one.
        self._due: list[str] = []  # The folders whose turn to be looked at is yet to come.
        self._written: list[Path] = []
        self.has_unseen = False  # The last update left some files unlooked at.

    def update(self, is_thorough: bool) -> None:
        """Copy what is new, and count a loss if any object has gone or been corrupted."""
        self._load()
        before = self.manifest.files
        known = self._folder_stamps
        self._looked = self._looked[1], time.time_ns()
        listed = {
            folder: self._list(folder)
            for folder in self._worth_listing(is_thorough)
            if is_thorough or not self._is_as_seen(folder, known.get(folder))
        }
        listed = {folder: now for folder, now in listed.items() if now != before.get(folder, {})}
        if not listed:
            return
        old = {f"{one}/{name}": s for one in listed for name, s in before.get(one, {}).items()}
        now = {f"{one}/{name}": s for one in listed for name, s in listed[one].items()}
        self._written = []
        try:
            self._account(old, now)
            self.manifest.files |= listed
            self._save()
        except (CheckpointError, OSError):
            for path in reversed(self._written):
                path.unlink(missing_ok=True)
            self.manifest = Manifest()
            self._manifest_stamp = None
            self._folder_stamps = {}
            raise

    def _account(self, old: dict[str, Stamp], now: dict[str, Stamp]) -> None:
        """Copy the new files, and note in the manifest whether any object has been lost."""
        manifest = self.manifest
        gone = old.keys() - now.keys()
        touched = [name for name in old.keys() & now.keys() if old[name] != now[name]]
        # git also touches an object that it would have written again.
        is_lost = any(
            old[name][0] != now[name][0] if name in manifest.uncopied else not self._is_sound(name)
            for name in touched
        )
        new = sorted(now.keys() - old.keys(), key=lambda name: now[name][0])
        for name in new:
            self._copy(name, now[name][0])
        if gone & manifest.uncopied and not any(name.startswith("pack/") for name in new):
            is_lost = True
        manifest.uncopied -= gone
        if gone or manifest.missing:  # After `git gc`, files have gone but their objects are there.
            missing = len(self._lacking())
            if missing > manifest.missing:
                is_lost = True
            manifest.missing = missing
        if is_lost:
            manifest.losses += 1

    # Looking

    def _worth_listing(self, is_thorough: bool) -> set[str]:
        """Choose the folders to list: all, or else those that changed and a share of the rest."""
        stamps: dict[str, Stamp | None] = dict.fromkeys(self.manifest.files)
        with suppress(OSError), os.scandir(self._source) as entries:
            stamps |= {e.name: _stamp(e) for e in entries if _FOLDER.fullmatch(e.name)}
        known, self._folder_stamps = self._folder_stamps, stamps
        self.has_unseen = not is_thorough and sum(map(len, self.manifest.files.values())) > LOOKS
        if not self.has_unseen:
            return set(stamps)
        chosen = {"pack", *(name for name in stamps if stamps[name] != known.get(name, ()))}
        looks = 0
        while looks < LOOKS:
            self._due = self._due or list(self.manifest.files)
            chosen.add(self._due[-1])
            looks += len(self.manifest.files.get(self._due.pop(), ()))
        return chosen

    def _is_as_seen(self, folder: str, stamp: Stamp | None) -> bool:
        """Whether no file of a folder has come, gone or changed. This is quicker than a listing."""
        if not stamp or stamp != self._folder_stamps.get(folder):
            return False
        if not is_before(stamp[1], self._looked[0], _SETTLED_NS):
            return False
        place = f"{self._source}/{folder}/"
        files = self.manifest.files.get(folder, {}).items()
        return all(_stamp(place + name) == seen for name, seen in files)

    def _list(self, folder: str) -> dict[str, Stamp]:
        with suppress(OSError), os.scandir(f"{self._source}/{folder}") as entries:
            files = (e for e in entries if e.is_file() and _FILE.fullmatch(e.name))
            found = {entry.name: stamp for entry in files if (stamp := _stamp(entry))}
            # A pack is of no use until its index is there, which comes last.
            return {
                name: stamp
                for name, stamp in found.items()
                if not name.endswith(".pack") or name.replace(".pack", ".idx") in found
            }
        return {}

    def _is_sound(self, name: str) -> bool:
        if name.startswith("pack/"):
            return _has_its_checksum(self._source / name, _algorithm_of(name))
        return _has_its_name(self._source / name, _algorithm_of(name))

    # Copying

    def _copy(self, name: str, size: int) -> None:
        manifest = self.manifest
        if not manifest.algorithm:
            self._create(_algorithm_of(name))
        target = self._folder / "objects" / name
        if name.endswith(".idx") or target.exists():
            return
        try:
            if name.endswith(".pack"):
                is_copied = self._copy_pack(name, size)
            else:
                is_copied = self._copy_files([name], size)
        except FileNotFoundError:  # `git gc` is at work, and the objects will turn up in a pack.
            is_copied = False
        if not is_copied:
            manifest.uncopied.add(name)

    def _copy_files(self, names: list[str], size: int) -> bool:
        is_alike = _algorithm_of(names[0]) == self.manifest.algorithm
        if not (is_alike and self._has_room(size) and all(map(self._is_sound, names))):
            return False
        for name in names:
            target = self._folder / "objects" / name
            target.parent.mkdir(exist_ok=True)
            self._written += [self._folder / "draft", target]
            shutil.copyfile(self._source / name, self._folder / "draft")
            (self._folder / "draft").rename(target)
        self.manifest.size += size
        return True

    def _copy_pack(self, name: str, size: int) -> bool:
        """Copy a pack's new objects, and say whether that could be done.

        The pack is copied whole if all of it is new. After `git gc` little is, and only that is
        taken.
        """
        index = name.replace(".pack", ".idx")
        self.manifest.is_partial |= (self._source / name).with_suffix(".promisor").exists()
        if not self.manifest.size or _algorithm_of(name) != self.manifest.algorithm:
            return self._copy_files([name, index], size)
        if size > MOST_BYTES or not self._is_sound(index):
            return False
        listed = self._git("show-index", stdin=(self._source / index).read_bytes())
        ids = [line.split()[1] for line in listed.splitlines()]
        answers = self._git("cat-file", "--batch-check=", stdin=b"\n".join(ids))
        new = [line.split()[0] for line in answers.splitlines() if line.endswith(b" missing")]
        if len(new) == len(ids):
            return self._copy_files([name, index], size)
        if new and not (self._has_room(size * len(new) // len(ids)) and self._is_sound(name)):
            return False
        if new:
            self.manifest.size += self._pack(new, self._source, self._folder / "objects")
        return True

    def _has_room(self, size: int) -> bool:
        if self.manifest.size + size > MOST_BYTES:
            return False
        return size < _BLOCK or 2 * size < shutil.disk_usage(self._folder).free

    def _pack(self, ids: list[bytes], origin: Path, destination: Path) -> int:
        """Pack some objects of one object folder into another, and return the pack's size."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            # git drafts a pack among its own objects, so it gets an empty folder that borrows them.
            Path(scratch, "info").mkdir()
            Path(scratch, "info", "alternates").write_bytes(bytes(origin))
            command = ["pack-objects", "-q", "--window=0", f"{scratch}/pack"]
            self._git(*command, stdin=b"\n".join(ids) + b"\n", objects=Path(scratch))
            [pack] = Path(scratch).glob("pack-*.pack")
            size = pack.stat().st_size
            (destination / "pack").mkdir(parents=True, exist_ok=True)
            if self.manifest.is_partial:
                (destination / "pack" / pack.name).with_suffix(".promisor").touch()
            for made in (pack, pack.with_suffix(".idx")):
                self._written.append(destination / "pack" / made.name)
                shutil.move(made, self._written[-1])
        return size

    # Giving back

    def restore(self) -> None:
        """Replace the repository's corrupt objects, and give it those that it lacks."""
        for folder in (self._source, *map(self._source.joinpath, self.manifest.files)):
            with suppress(OSError):  # As after `chmod -R 644`.
                if not folder.is_symlink():
                    folder.chmod(folder.stat().st_mode | 0o700)
        self.update(is_thorough=True)
        if not self.manifest.algorithm:
            return
        names = [f"{one}/{name}" for one, files in self.manifest.files.items() for name in files]
        for name in names:
            path = self._source / name
            if not name.startswith("pack/"):
                if not self._is_sound(name):
                    path.unlink(missing_ok=True)
            # Part of a corrupt pack can still be read, so one that has no copy must stay.
            elif name.replace(".idx", ".pack") not in self.manifest.uncopied:
                self._remove_if_corrupt(name)
        self._remove_caches()
        lacking = self._lacking()
        if lacking:
            self._pack(sorted(lacking), self._folder / "objects", self._source)

    def _remove_if_corrupt(self, name: str) -> None:
        path = self._source / name
        if not self._is_sound(name):
            for part in path.parent.glob(f"{path.stem}.*"):
                part.unlink()

    def _remove_caches(self) -> None:
        """Delete what only speeds git up, since it may be corrupt or name a pack that has gone."""
        shutil.rmtree(self._source / "info" / "commit-graphs", ignore_errors=True)
        for pattern in (
            "info/commit-graph",
            "pack/multi-pack-index*",
            "pack/*.bitmap",
            "pack/*.rev",
        ):
            for path in self._source.glob(pattern):
                if path.is_file():
                    path.unlink()

    def _lacking(self) -> set[bytes]:
        """List the objects of the copy that the repository does not have."""
        if not self.manifest.algorithm:
            return set()
        command = ["cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"]
        lacking = set(self._git(*command).split())
        with suppress(CheckpointError):  # It has no object folder, or git cannot read it.
            lacking.difference_update(self._git(*command, objects=self._source).split())
        return lacking

    # The copy's own files

    def _create(self, algorithm: str) -> None:
        for name in ("objects/pack", "refs"):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        (self._folder / "HEAD").write_text("ref: refs/heads/none\n")
        (self._folder / "config").write_text(
            "[core]\nrepositoryformatversion = 1\nbare = true\nmultiPackIndex = false\n"
            f"commitGraph = false\n[extensions]\nobjectFormat = {algorithm}\n"
        )
        self.manifest.algorithm = algorithm

    def _git(self, *arguments: str, stdin: bytes = b"", objects: Path | None = None) -> bytes:
        environ = ISOLATED | {
            "GIT_DIR": str(self._folder),
            "GIT_COMMON_DIR": str(self._folder),
            "GIT_OBJECT_DIRECTORY": str(objects or self._folder / "objects"),
        }
        return run_git(self._folder, arguments, stdin, env=environ)

    def _load(self) -> None:
        path = self._folder / "manifest"
        stamp = _stamp(path)
        if stamp == self._manifest_stamp:
            return
        self.manifest = Manifest()
        self._manifest_stamp = stamp
        self._folder_stamps = {}
        with suppress(OSError, msgspec.DecodeError):  # All is then looked at afresh.
            self.manifest = msgspec.msgpack.decode(path.read_bytes(), type=Manifest)

    def _save(self) -> None:
        draft, path = self._folder / "draft", self._folder / "manifest"
        self._written.append(draft)
        draft.write_bytes(msgspec.msgpack.encode(self.manifest))
        draft.rename(path)
        self._manifest_stamp = _stamp(path)


def _stamp(path: str | os.PathLike[str]) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` costs more than the `stat`)
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns


def _algorithm_of(name: str) -> str:
    """Tell the hash algorithm of a loose object or a pack by the length of the hash in its name."""
    stem = name.rpartition("-")[2].partition(".")[0]
    return _ALGORITHMS[len(stem.replace("/", ""))]


def _has_its_name(path: Path, algorithm: str) -> bool:
    """Whether a loose object still has the content that its name is the hash of."""
    digest = hashlib.new(algorithm)
    inflater = zlib.decompressobj()
    try:
        with path.open("rb") as file:
            while block := inflater.unconsumed_tail or file.read(_BLOCK):
                digest.update(inflater.decompress(block, _BLOCK))
                if inflater.unused_data:
                    return False
        digest.update(inflater.flush())
    except (OSError, zlib.error):
        return False
    return inflater.eof and digest.hexdigest() == path.parent.name + path.name


def _has_its_checksum(path: Path, algorithm: str) -> bool:
    """Whether a pack or an index ends in the hash of all that comes before."""
    digest = hashlib.new(algorithm)
    try:
        with path.open("rb") as file:
            left = os.fstat(file.fileno()).st_size - digest.digest_size
            while left > 0 and (block := file.read(min(left, _BLOCK))):
                digest.update(block)
                left -= len(block)
            return file.read() == digest.digest()
    except OSError:
        return False

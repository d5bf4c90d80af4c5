"""Track what the model has seen of each file, so that it replaces none blindly.

Each result carries a `Sighting` for every file that it showed or that its call changed. What is
shown is found by comparing the result with the file, so it does not matter which tool showed it.
`Knowledge` is a fold of those sightings, and the `Tracker` compares that with the disk.
"""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from memex_cli.checkpoints.survey import is_before
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.core.tracking.knowledge import ALL_LINES, FileView, Knowledge
from memex_cli.core.tracking.mentions import job_outputs, named_paths, unshown_lines
from memex_cli.errors import ToolError
from memex_cli.events import (
    Attached,
    Block,
    Call,
    Compacted,
    Event,
    FilesChanged,
    How,
    Output,
    Reminder,
    Reply,
    Sighting,
    ToolResult,
    UserCommand,
)
from memex_cli.protocols import Action
from memex_cli.sandbox.process import OUTPUT_LIMIT
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.text import decode, readable
from memex_cli.workspace.repository import open_named

_LARGEST_COMPARED = 2_000_000  # Bytes. No reply could write a larger file again.
_SETTLED_NS = 50_000_000  # Several ticks of the clock that stamps files.
_LISTED = 20
_FOLDED = (Reply, ToolResult, UserCommand, Attached, FilesChanged, Reminder, Compacted)
_GONE = ""  # The digest of a file that is not there.


@dataclass(frozen=True)
class Before:
    """A call that is about to run."""

    tool: str
    subject: str
    texts: list[str]  # The subject, and the strings among its arguments.
    digests: dict[str, str] | None  # If it can write: of the files that it names or that are known.


class Tracker(Policy):
    """Adds sightings to each output, and refuses to replace a file that the model has not seen.

    As a policy, it tells the model of the changes that others make to the files it has read.
    """

    def __init__(self, recorder: Recorder, sandbox: Sandbox) -> None:
        self._recorder = recorder
        self._sandbox = sandbox
        self._root = sandbox.repository.root
        self._knowledge = Knowledge()
        self._folded = 0  # The number of the last event that it has taken in.
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}  # Each with its file's times.
        self._job_outputs: set[str] = set()

    def has_seen(self, path: Path, data: bytes) -> bool:
        """Whether the model has seen all that a file holds, which is `data`."""
        return any(not view.unseen for view in self._views_of(path, data))

    def _views_of(self, path: Path, data: bytes) -> list[FileView]:
        """List what the model has seen of a file as it is, under any of its names."""
        digest = hashlib.sha256(data).hexdigest()
        return [
            view
            for name, view in self._known().views().items()
            if view.digest == digest and _is_same_file(self._root / name, path)
        ]

    def refuse_unseen(self, path: Path, data: bytes) -> None:
        """Raise a `ToolError` unless the model has seen all that a file holds, which is `data`."""
        knowledge = self._known()
        views = knowledge.views()
        same = self._views_of(path, data)
        name = self.name_of(path)
        if any(not view.unseen for view in same) or not (data or name in views):
            return
        if knowledge.awaits(name):
            problem = "You have yet to see what the earlier call showed of it. Look at that"
        elif same and same[0].unseen != ALL_LINES:
            lines = ", ".join(f"{first}:{last}" for first, last in same[0].unseen[:5])
            problem = f"You have not seen its lines {lines}. Read the rest"
        elif name in views:
            problem = "You have not seen all of it since it last changed. Read it again"
        else:
            problem = "You have not read it. Read it"
        raise ToolError(
            f"{self._name_for_model(name)} was not replaced, as what it holds would be lost "
            f"unseen. {problem} first, or edit a part of it.",
            instead="read_file",
        )

    async def before_request(self, context: Context) -> Sequence[Event]:
        changed: dict[str, str] = {}
        for name, expected in self._known().expected.items():
            digest = self._digest(name)
            if digest != expected and name not in self._job_outputs:
                changed[name] = digest
        if not changed:
            return ()
        names = [
            self._name_for_model(name) + (" (deleted)" if digest == _GONE else "")
            for name, digest in changed.items()
        ]
        if len(names) > _LISTED:
            names[_LISTED:] = [f"and {len(names) - _LISTED:,} more"]
        text = (
            f"Since you saw them, the user or another program has changed: {', '.join(names)}. "
            "Read again before you edit, and keep their changes."
        )
        return [Reminder(text, "changed", "file", files=changed)]

    def before(self, call: Call, action: Action) -> Before:
        texts = [action.subject]
        for value in call.arguments.values():
            texts += map(str, value if isinstance(value, list) else [value])
        if action.is_read_only or action.effect == "memory":
            return Before(call.name, action.subject, texts, None)
        named = self._named(action.paths if action.effect == "write" else texts)
        digests = {name: self._digest(name) for name in (*self._known().expected, *named)}
        return Before(call.name, action.subject, texts, digests)

    def after(self, before: Before, output: Output, sources: Sequence[str]) -> Output:
        """Add the sightings to a call's output, once its preview is there."""
        if output.patched:  # The tool has told of its own files. Their other names are left.
            told = {sighting.path for sighting in output.sightings}
            others = [one for one in self._changes(before, output, []) if one.path not in told]
            return replace(output, sightings=(*output.sightings, *others))
        if output.recalled:  # The archive shows a file as it is only if that has not changed.
            named = [s.path for s in self._recalled(sources) if s.digest == self._digest(s.path)]
        elif output.file:
            named = [self.name_of(self._sandbox.locate(before.subject))]
        else:
            named = self._named([*before.texts, output.subject])
        sightings = [*self._changes(before, output, named), *self._shown(output, named)]
        return replace(output, sightings=tuple(sightings))

    def after_user(self, output: Output) -> Output:
        """Add the sightings to the output of a user's command.

        What that command changes is news to the model.
        """
        return replace(output, sightings=tuple(self._shown(output, self._named([output.subject]))))

    def _changes(self, before: Before, output: Output, named: list[str]) -> Iterator[Sighting]:
        if before.digests is None:
            return
        for name in dict.fromkeys([*named, *before.digests]):
            digest = self._digest(name)
            was = before.digests.get(name, _GONE)
            if output.file and name in named:
                how: How = "written" if before.tool == "write_file" else "edited"
                yield Sighting(name, output.file.digest, how, was=was)
            elif digest == was:
                continue
            elif name in named and _are_within(self._lines(name, "utf-8"), before.texts):
                yield Sighting(name, digest, "written", was=was)
            elif name in self._knowledge.expected:
                yield Sighting(name, digest, "changed", was=was)

    def _shown(self, output: Output, named: list[str]) -> Iterator[Sighting]:
        if output.file and output.file.changed:  # A diff shows a file only by the way.
            return
        for name in dict.fromkeys(named):
            digest = self._digest(name)
            if output.file and output.file.digest != digest:  # It has changed since it was read.
                yield Sighting(name, output.file.digest, "shown", ALL_LINES)
                continue
            lines = self._lines(name, output.encoding) if output.preview or output.file else None
            unseen = ALL_LINES if lines is None else unshown_lines(lines, output)
            if unseen != ALL_LINES or output.file:
                yield Sighting(name, digest, "shown", unseen)

    def _known(self) -> Knowledge:
        """Fold the events that have been recorded since this was last asked."""
        store, session = self._recorder.store, self._recorder.session
        last = self._recorder.context.last.number
        if last > self._folded:
            for event in store.of_type(session, *_FOLDED, start=self._folded + 1, end=last):
                self._knowledge.observe(event)
                if isinstance(event, ToolResult) and event.output.job:
                    paths = map(self._sandbox.locate, job_outputs(event.output))
                    self._job_outputs.update(map(self.name_of, paths))
            self._folded = last
        return self._knowledge

    def _recalled(self, sources: Sequence[str]) -> Iterator[Sighting]:
        """Yield the sightings of the record that an output repeats, or that its block came from."""
        if len(sources) == 1 and sources[0].startswith("s"):
            event = self._recorder.store.resolve(sources[0])
            if isinstance(event, ToolResult | UserCommand):
                yield from event.output.sightings
            elif isinstance(event, Block):
                yield from self._recalled(event.sources)

    def _named(self, texts: Iterable[str]) -> list[str]:
        paths = named_paths(texts, self._sandbox.repository.folder, self._sandbox.locate)
        return list(dict.fromkeys(map(self.name_of, paths)))

    def name_of(self, path: Path) -> str:
        """Return the name that a file has in a sighting."""
        is_inside = path.is_relative_to(self._root)
        return readable(str(path.relative_to(self._root) if is_inside else path))

    def _name_for_model(self, name: str) -> str:
        return self._sandbox.repository.name(self._root / name)

    def _lines(self, name: str, encoding: str) -> list[str] | None:
        """Return a file's lines as an output in that encoding would show them, if one could."""
        with suppress(OSError, UnicodeError):
            size = (self._root / name).stat().st_size
            if size <= _LARGEST_COMPARED and self._digest(name) != _GONE:
                with open_named(self._root / name) as file:
                    data = file.read(size + 1)
                if len(data) == size:  # Else it is still growing, or one of /proc.
                    text = self._recorder.redactor.text(decode(data, encoding))
                    return readable(text).split("\n")
        return None

    def _digest(self, name: str) -> str:
        """Hash a file, unless its times show that the last hash still holds."""
        path = os.path.join(self._root, name)  # noqa: PTH118 (a `Path` costs more than the `stat`)
        now = time.time_ns()
        try:
            status = os.stat(path)  # noqa: PTH116
            times = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if name in self._digests and self._digests[name][0] == times:
                return self._digests[name][1]
            if not stat.S_ISREG(status.st_mode):
                return _GONE
            if status.st_size > OUTPUT_LIMIT:  # No file tool takes it.
                return f"{status.st_size} {status.st_mtime_ns}"
            with open_named(Path(path)) as file:
                digest = hashlib.sha256(file.read(status.st_size)).hexdigest()
        except (OSError, UnicodeError):
            return _GONE
        if is_before(status.st_ctime_ns, now, _SETTLED_NS):
            self._digests[name] = times, digest
        return digest


def _are_within(lines: list[str] | None, texts: Sequence[str]) -> bool:
    """Whether a call spells out every line of a file, as a here-document does."""
    written = "\n".join(texts)
    return lines is not None and all(line.strip() in written for line in lines)


def _is_same_file(one: Path, other: Path) -> bool:
    """A hard link, or another case on a disk that ignores case, is another name for one file."""
    try:
        return one.samefile(other)
    except OSError:
        return False

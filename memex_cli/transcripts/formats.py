"""Tell which agent wrote a file, and read it. A bad line is skipped and noted."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from memex_cli.errors import UsageError
from memex_cli.events import Compacted, Cursor, Event, Forked, Summary, ToolResult
from memex_cli.transcripts import atif, claude_code, codex, mini_swe_agent, opencode, pi, reading
from memex_cli.transcripts.items import BaseReader, Item, Json, LeftOut, Place, Unknown, is_sound
from memex_cli.transcripts.reading import Line
from memex_cli.transcripts.steps import Steps

_BY_LINES = {"Claude Code": claude_code, "Codex": codex, "pi": pi}
_DOCUMENTS = {"opencode": opencode, "mini-swe-agent": mini_swe_agent, "ATIF": atif}
_SNIFFED_LINES, _LISTED = 500, 20
_YEAR_5000 = 95_617_584_000
_MISSHAPEN = (KeyError, IndexError, TypeError, AttributeError, ValueError)


class UnknownFormatError(UsageError):
    pass


class Transcript:
    """One recording. The counts and `steps` are those of the latest reading."""

    def __init__(self, path: Path, within: tuple[str, Callable[[], Json]] | None = None) -> None:
        """For one of several recordings in a file, `within` is its format, and what loads it."""
        self.path = path
        self.steps = Steps()
        self.skipped: list[int] = []  # Numbers of lines, or of a document's records.
        self._last_line = 0  # Its number.
        self.unknown: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.call_id = ""  # Of a sub-agent's: its parent's call, if the recording names that.
        # An agent may still be writing, so every reading ends where the first whole one did.
        self.length = sys.maxsize
        self._document: Any = None
        self._load: Callable[[], Json | None] = partial(reading.document, path)
        if within:
            self.format, self._load = within
            self._module = _DOCUMENTS[self.format]
            return
        try:
            if not path.is_file():
                raise UsageError(f"There is no file {path}.")
            if not path.stat().st_size:
                raise UnknownFormatError(f"{path} is empty, and so in no known format.")
            self.format, self._module = self._detect()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error

    @property
    def is_by_lines(self) -> bool:
        return self.format in _BY_LINES

    @property
    def ends_mid_line(self) -> bool:
        """Whether the last line that was skipped is one that the agent has yet to finish."""
        if not self.is_by_lines or self.skipped[-1:] != [self._last_line]:
            return False
        with self.path.open("rb") as file:
            file.seek(self.length - 1)
            return file.read(1) != b"\n"

    @property
    def flaws(self) -> list[str]:
        """Say what the latest reading passed over."""
        said = []
        if self.skipped:
            unit = "line" if self.is_by_lines else "record"
            if len(self.skipped) > 1:
                unit += "s"
            listed = ", ".join(map(str, self.skipped[:_LISTED]))
            if len(self.skipped) > _LISTED:
                listed += ", …"
            said.append(f"{self.path}: skipped damaged {unit} {listed}.")
        if self.unknown:
            said.append(f"{self.path}: passed over unknown record types: {_tally(self.unknown)}.")
        return said

    @property
    def omissions(self) -> str:
        """Say what the latest reading knew, and had no place for."""
        return f"{self.path}: left out: {_tally(self.left_out)}." if self.left_out else ""

    def _detect(self) -> tuple[str, ModuleType]:
        for line in islice(reading.lines(self.path), _SNIFFED_LINES):
            for name, module in _BY_LINES.items():
                if line.record and module.recognises(line.record):
                    return name, module
        problem = ""
        try:
            document = reading.document(self.path) or {}
        except ValueError as error:
            document = {}
            problem = f" As JSON it is damaged or cut short: {error}."
        for name, module in _DOCUMENTS.items():
            if module.recognises(document):
                return name, module
        known = ", ".join([*_BY_LINES, *_DOCUMENTS])
        raise UnknownFormatError(f"{self.path} is in no known format ({known}).{problem}")

    def _records(self, start: Cursor) -> Iterator[Line]:
        if self.is_by_lines:
            end = start.offset
            for line in reading.lines(self.path, self.length, start.offset, start.line):
                end = line.end
                yield line
            self.length = end
            return
        try:
            self._document = self._document or self._load()
            records = self._module.records(self._document)
        except _MISSHAPEN as error:
            raise UsageError(
                f"{self.path} is {self.format}, but its steps cannot be read."
            ) from error
        for number, record in enumerate(records):  # The first stands for the document itself.
            yield Line(number, number, number, record)

    def release(self) -> None:
        """Let go of the latest reading, and of a document, which is kept for all readings."""
        self.steps = Steps()
        self._document = None

    def _items(self, steps: Steps, start: Cursor) -> Iterator[Item]:
        reader: BaseReader = self._module.Reader()
        for offset in start.pinned:
            _read(reader, next(reading.lines(self.path, start=offset)))
        self.skipped = []
        self.unknown = Counter()
        self.left_out = Counter()
        for line in self._records(start):
            steps.begin(line.start, line.number - 1, tuple(sorted(set(reader.pinned()))))
            items, is_whole = _read(reader, line)
            self._last_line = line.number
            if not is_whole:
                self.skipped.append(line.number)
            self.unknown.update(item.kind for item in items if isinstance(item, Unknown))
            self.left_out.update(item.kind for item in items if isinstance(item, LeftOut))
            yield from items
        last = list(reader.finish())
        self.left_out.update(item.kind for item in last if isinstance(item, LeftOut))
        yield from last

    @cached_property
    def place(self) -> Place:
        """Where the agent worked, when it began, and its ids, as far as the first records say."""
        found = Place()
        with suppress(UsageError):  # It is `drafts` that refuses a file.
            places = (one for one in self._items(Steps(), Cursor()) if isinstance(one, Place))
            for place in islice(places, _SNIFFED_LINES):
                known = {name: value for name, value in vars(found).items() if value}
                found = dataclasses.replace(place, **known)
                if found.folder and found.time and found.id:
                    break
        self._document = None
        if found.parent and self._module is claude_code:
            return dataclasses.replace(found, agent=claude_code.sub_agent_kind(self.path))
        return found

    def drafts(self, start: Cursor | None = None, is_live: bool = False) -> Iterator[Event]:
        """Yield the events from a cursor on. They have no index, and their outputs no preview.

        It raises `OutOfReachError` if a record refers to one before the cursor.
        """
        self.steps = Steps(start, self.place.folder if start else "")
        for item in self._items(self.steps, start or Cursor()):
            yield from self.steps.add(item)
        yield from self.steps.flush(is_live)

    def events(self) -> Iterator[Event]:
        """Yield the drafts of what was said and done, without the agent's own resets."""
        return (one for one in self.drafts() if not isinstance(one, Summary | Compacted | Forked))

    def whole(self, result: ToolResult) -> ToolResult:
        """Return a result with all its output, if the agent kept that in a file of its own."""
        named = self.steps.wholes.get(result.call_id)
        if not named:
            return result
        # Only the agent's own folder is read, whatever path a recording names.
        folder: Path = self._module.outputs_folder(self.path)
        file = folder / PureWindowsPath(named).name
        output = replace(result.output, incomplete=True)
        with suppress(OSError, ValueError):
            is_plain = file.is_file() and not (file.is_symlink() or folder.is_symlink())
            if is_plain and file.stat().st_size <= reading.LARGEST_DOCUMENT:
                output = replace(result.output, data=file.read_bytes())
        if output.incomplete:
            self.left_out["long output that is not on disk"] += 1
        return replace(result, output=output)

    @property
    def sub_agent_files(self) -> list[Path]:
        return claude_code.sub_agents(self.path) if self._module is claude_code else []

    def children(self) -> Iterator["Transcript"]:
        """Yield the recordings of its sub-agents that come with it, after a reading."""
        for file in self.sub_agent_files:
            try:
                yield Transcript(file)
            except UsageError:
                self.left_out["unreadable sub-agent"] += 1
        if self._module is not atif:
            return
        try:
            for document, call_id in atif.children(self._document):
                child = Transcript(self.path, (self.format, partial(dict, document)))
                child.call_id = call_id
                yield child
        except _MISSHAPEN:
            self.left_out["unreadable sub-agent"] += 1


def _read(reader: BaseReader, line: Line) -> tuple[list[Item], bool]:
    """Return the sound items of a record, and whether those are all."""
    reader.at = line.start
    items: list[Item] = []
    is_whole = False
    with suppress(*_MISSHAPEN):
        if line.record is not None:
            items.extend(reader.read(line.record))  # What comes before a fault is kept.
            is_whole = True
    sound = list(filter(is_sound, items))
    return [Place(time=_time_of(line.record)), *sound], is_whole and len(sound) == len(items)


def _tally(counts: Counter[str]) -> str:
    listed = ", ".join(f"{kind[:40]} ({count:,})" for kind, count in counts.most_common(_LISTED))
    return f"{listed}, …" if len(counts) > _LISTED else listed


def _time_of(record: Any) -> float:
    with suppress(*_MISSHAPEN, OverflowError):
        seconds = datetime.fromisoformat(record.get("timestamp", "")).timestamp()
        return seconds if 0 < seconds < _YEAR_5000 else 0
    return 0

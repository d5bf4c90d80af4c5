"""Work out from the log which files each event read or changed, and how.

The ledger and the working set are both made from this.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from memex_cli.bash.effects import effects_of
from memex_cli.bash.file_reads import printed_by
from memex_cli.errors import ToolError
from memex_cli.events import (
    Call,
    Configured,
    Event,
    FilesChanged,
    FileUse,
    Index,
    Output,
    Reply,
    ToolResult,
    WithOutput,
)
from memex_cli.memory.compaction.coverage import bare_lines
from memex_cli.memory.compaction.names import strings_in
from memex_cli.text import count_lines, readable
from memex_cli.tools.patch.parse import Section, parse

_MOST_FILES = 1000
_SAMPLE = 40  # Lines.
_REFUSED = re.compile(r"(cat|nl|sed|head|tail): ")  # A pipeline hides that in its exit code.
_NEXT_FILE = re.compile(r"^(?=\*\*\* \w+ File: |diff --git )", re.MULTILINE)
_RANGES = ("lines", "offset", "limit")  # memex's argument, and other agents'.


@dataclass(frozen=True)
class Replacement:
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True)
class Touch:
    """What one event did to one file.

    It `read` some lines, or `printed` them among other output. It had the file `written` whole,
    `edited` by replacements or `deleted`; or it `changed` it in a way that the log does not spell
    out.
    """

    name: str  # As the file tools give it.
    how: Literal["read", "printed", "written", "edited", "deleted", "changed"]
    index: Index  # The record that holds the lines.
    text: str = ""  # That record's text, or its part on this file.
    span: range = range(0)  # The lines' numbers at the time, if those are known.
    is_whole: bool = False  # It read all of the file.
    is_bare: bool = False  # What it read is known to have no line numbers added.
    content: str = ""  # What was written.
    replacements: tuple[Replacement, ...] = ()
    path: str = ""  # Where the file is on this machine, if a checkpoint saw it change.

    @property
    def changes(self) -> bool:
        return self.how not in ("read", "printed")


class Touches:
    def __init__(self) -> None:
        self._root = self._folder = ""
        self._reply = Reply("")
        self._call = Call("", "", {})  # The one that was last answered.
        self._told: set[str] = set()  # The files whose change its result has told of.

    def of(self, event: Event, text: str) -> list[Touch]:
        """Take in each event, in order. `text` is its archived output, if it has one."""
        if isinstance(event, Configured) and event.root.startswith("/"):
            self._root, self._folder = event.root, posixpath.join(event.root, event.folder)
        elif isinstance(event, Reply):
            self._reply = event
        elif isinstance(event, WithOutput) and not event.output.recalled:
            answered = event.call_id if isinstance(event, ToolResult) else None
            calls = (call for call in self._reply.calls if call.id == answered)
            self._call = next(calls, Call("", "", {}))
            touches = list(self._of_output(event.index, event.output, text))
            self._told = {one.name for one in touches if one.changes and one.how != "changed"}
            return touches
        elif isinstance(event, FilesChanged):
            return list(self._of_checkpoint(event))
        return []

    def _of_output(self, index: Index, output: Output, text: str) -> Iterator[Touch]:
        use = output.file
        if use and use.changed:
            yield from self._of_edit(index, output, text)
        elif use:
            is_whole = not any(map(self._call.arguments.get, _RANGES))
            name = self._name(use.path)
            yield Touch(name, "read", index, text, _span(use), is_whole, output.numbered)
        elif output.job:
            effects = effects_of(output.subject)
            for path in (*effects.written, *effects.removed):
                yield Touch(self._name(path), "changed", index)
            if text and not (output.running or output.failed or _REFUSED.match(text)):
                yield from self._of_printing(index, output.subject, text)

    def _of_printing(self, index: Index, command: str, text: str) -> Iterator[Touch]:
        for one in printed_by(command):
            start, end = one.lines or (1, 0)
            span = range(start, min(end + 1, start + count_lines(text)))
            how: Literal["read", "printed"] = "read" if one.is_alone else "printed"
            yield Touch(self._name(one.path), how, index, text, span, one.is_whole)

    def _of_edit(self, index: Index, output: Output, text: str) -> Iterator[Touch]:
        arguments = self._call.arguments
        uses = {self._name(use.path): use for use in output.files}
        sections = {self._name(one.move_to or one.path): one for one in _sections(self._call)}
        for name in dict.fromkeys([*uses, *sections]):
            use, section = uses.get(name), sections.get(name)
            holder, held = self._holder(index, text, name)
            span = _span(use) if use else range(0)
            if section and section.move_to:
                yield Touch(self._name(section.path), "deleted", holder)
            if section and section.verb == "delete":
                yield Touch(name, "deleted", holder, held, span)
            elif self._call.name == "write_file" or (section and section.verb == "add"):
                content = section.content if section else str(arguments.get("content", ""))
                yield Touch(name, "written", holder, held, span, content=content)
            else:
                changes = _hunks(section) if section else _replacements(self._call)
                yield Touch(name, "edited", holder, held, span, replacements=changes)

    def _holder(self, result: Index, text: str, name: str) -> tuple[Index, str]:
        """Return the record that holds an edit's lines, and its text.

        Other agents' results may only say that an edit was made. Then its lines are in the call.
        """
        written = self._written_to(name)
        sample = [line for line in bare_lines(written)[:_SAMPLE] if name not in line]
        if 2 * sum(line in text for line in sample) < len(sample):
            return self._reply.index, written
        return result, text

    def _of_checkpoint(self, event: FilesChanged) -> Iterator[Touch]:
        for path in event.files[:_MOST_FILES]:
            whole = posixpath.join(self._root, path)
            name = self._name(whole)
            # A recording has no checkpoints, and a name with escapes is not the one on the disk.
            is_on_disk = event.after and "\\" not in whole and not event.doubt
            path = whole if is_on_disk else ""
            if name in self._told:
                yield Touch(name, "edited", event.index, path=path)
                continue
            written = "" if event.undoes or event.doubt else self._written_to(name)
            yield Touch(name, "changed", self._reply.index, written, path=path)

    def _written_to(self, name: str) -> str:
        """Return the call's arguments if they name the file; of a patch, only that file's part."""
        parts = _NEXT_FILE.split("\n".join(strings_in(self._call.arguments)))
        return "\n".join(part for part in parts if name in part)

    def _name(self, path: str) -> str:
        """Give a file the one name that the file tools give it."""
        whole = posixpath.normpath(posixpath.join(self._folder, path))
        is_inside = self._root and whole.startswith(f"{self._root.rstrip('/')}/")
        return readable(posixpath.relpath(whole, self._folder) if is_inside else whole)


def _span(use: FileUse) -> range:
    return range(use.start, use.end + 1)


def replacements_in(call: Call) -> list[tuple[str, Replacement]]:
    """List the edits that a call makes, each with its path as the call gives it."""
    if call.name == "edit_file":
        return [(str(call.arguments.get("path")), one) for one in _replacements(call)]
    return [(section.path, one) for section in _sections(call) for one in _hunks(section)]


def _sections(call: Call) -> list[Section]:
    if call.name != "apply_patch":
        return []
    try:
        return parse(str(call.arguments.get("patch") or call.arguments.get("input")))
    except ToolError:
        return []


def _hunks(section: Section) -> tuple[Replacement, ...]:
    return tuple(
        Replacement(
            "\n".join(hunk.old), "\n".join(one.text for one in hunk.lines if one.mark != "-")
        )
        for hunk in section.hunks
        if hunk.changes
    )


def _replacements(call: Call) -> tuple[Replacement, ...]:
    listed = call.arguments.get("edits")
    edits = [call.arguments, *(listed if isinstance(listed, list) else [])]
    return tuple(
        Replacement(edit["old"], edit["new"], bool(edit.get("all") or call.arguments.get("all")))
        for edit in edits
        if isinstance(edit, dict)
        if isinstance(edit.get("old"), str) and isinstance(edit.get("new"), str)
    )

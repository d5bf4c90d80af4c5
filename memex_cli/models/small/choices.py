"""Work out the calls that make sense at a step, so that a small model can make no other.

It can read only a file that exists, and edit only one that it has been shown, by quoting a line
that it has seen. The rules go by the log and the files, and know nothing of the task.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from msgspec.structs import replace

from memex_cli.context import Context
from memex_cli.events import (
    Checked,
    Notice,
    Output,
    Reply,
    ToolResult,
    ToolSchema,
    UserMessage,
    WithOutput,
)
from memex_cli.models.small.checking import Checking
from memex_cli.models.small.edits import quotable_lines
from memex_cli.models.small.replies import ANSWER, fields, text
from memex_cli.models.small.tools import LONGEST
from memex_cli.prompts import prompt
from memex_cli.text import readable
from memex_cli.workspace.files import list_files
from memex_cli.workspace.mentions import named_paths
from memex_cli.workspace.repository import Repository

_MOST_LISTED = 200  # In a larger repository, a file can be read once something has named it.
_GUESSES_A_LINE = 3  # After so many wrong ones, it has to suspect another.
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|cs|swift|[ch](pp)?|sh|lua|exs?)$")
_ARCHIVE = ("search_experience", "read_experience")


@dataclass(frozen=True)
class Workplace:
    repository: Repository
    locate: Callable[[str], Path]
    read: Callable[[str], str]  # A file's text; empty if the file tools would not give it.
    has_past: bool  # The store holds earlier sessions.


@dataclass
class Step:
    context: Context
    place: Workplace
    checking: Checking | None = None

    @property
    def is_failing(self) -> bool:
        return bool(self.checking and self.checking.is_failing)

    def is_closed(self, path: str) -> bool:
        return bool(self.checking and self.checking.is_closed(path))

    def described(self) -> list[ToolSchema]:
        """List the tools for the prompt. A result introduces the others when it needs one."""
        has_archive = self.context.compaction or self.place.has_past
        unlisted = {"job"} if has_archive else {"job", *_ARCHIVE}
        return [*(tool for tool in self.context.setup.tools if tool.name not in unlisted), ANSWER]

    def allowed(self) -> list[ToolSchema]:
        if self._is_mended:
            return [ANSWER]
        tools = [
            replace(tool, parameters=parameters)
            for tool in self.context.setup.tools
            if tool.name != self._repeated and (parameters := self._parameters(tool))
        ]
        wanted = self._asked_for or ("read_file" if self._leads else "")
        if asked := [tool for tool in tools if tool.name == wanted]:
            return asked
        # A model that was refused may need to give up, and must not be pushed to find a way round.
        was_refused = any(output.status == "not approved" for output in self._recent)
        return tools if tools and self.is_failing and not was_refused else [*tools, ANSWER]

    @property
    def needs_thought(self) -> bool:
        """On a CPU a thought takes ten seconds, which a step that can only look does without."""
        is_looking = self.is_failing and (self._leads or not self._edits)
        return not (self._is_mended or is_looking)

    def cue(self) -> str:
        """Return the question for this step. A small model heeds the last words most."""
        if self._is_mended:
            return prompt("small_passes")
        if not self.is_failing or self._asked_for:
            return ""
        if not self.needs_thought:
            return prompt("small_find")
        tried = "\n".join(f"- {edit.get('new')}".replace("\n", "\n  ") for edit in self._guesses)
        return f"{tried and prompt('small_guesses', edits=tried)}\n{prompt('small_fix')}".lstrip()

    @property
    def _is_mended(self) -> bool:
        """Left a choice once the check passes, it goes on to undo its fix."""
        has_spoken = any(isinstance(entry.event, UserMessage) for entry in self.context.unsent)
        return bool(self.checking and self.checking.is_mended) and not has_spoken

    @cached_property
    def _guesses(self) -> list[dict[str, Any]]:
        """Return the edits that were taken back, for as long as more of them may be."""
        if not (self.checking and self.checking.is_guessing):
            return []
        return [reply.calls[0].arguments for reply in self.checking.guesses]

    @cached_property
    def _leads(self) -> list[str]:
        """List the unread code that it should read next.

        At first that is what the failure or the task names. After a wrong guess, it is what the
        code in view names.
        """
        if not (self.checking and self.is_failing and self.checking.tests_are_closed):
            return []
        if self.context.step in [guess.step for guess in self.checking.guesses]:
            texts = [output.preview for output in self._outputs if output.file]
        elif not self._edits:
            told = (e for e in self.context.entries if isinstance(e.event, UserMessage | Checked))
            texts = [entry.message.text for entry in told]
        else:
            return []
        words = {
            word for one in texts for word in (*re.split(r"\W", one), *re.split(r"[\W_]", one))
        }
        unseen = (path for path in self._unread if path not in self._shown)
        code = (path for path in unseen if not self.checking.is_test(path) and _CODE.search(path))
        return [path for path in code if _module_of(PurePath(path)) in words]

    def _parameters(self, tool: ToolSchema) -> dict[str, Any] | None:
        """Narrow a tool's arguments. There are none if it has nothing to work on."""
        match tool.name:
            case "read_file":
                paths = self._leads or self._unread
                return fields(path={"enum": paths}) if paths else None
            case "edit_file":
                return _any_of(self._edits)
            case "shell" if any("access=" in output.hint for output in self._recent[-1:]):
                more = fields(**tool.parameters["properties"], access={"enum": ["network", "full"]})
                return _any_of([tool.parameters, more])
            case "job":
                jobs = {output.job: output.running for output in self._outputs if output.job}
                running = [str(index) for index, is_running in jobs.items() if is_running]
                arguments = tool.parameters["properties"] | {"index": {"enum": running}}
                return fields(**arguments) if running else None
            case "read_experience" if self._is_shortened:
                part = fields(index=text(20), lines={"type": "string", "pattern": r"^\d+:\d+$"})
                return _any_of([tool.parameters, part])
            case "search_experience" | "read_experience":
                is_of_use = self.context.compaction or self.place.has_past or self._is_shortened
                return tool.parameters if is_of_use else None
        return tool.parameters

    @cached_property
    def _edits(self) -> list[dict[str, Any]]:
        guessed = Counter(str(edit.get("old")).strip() for edit in self._guesses)
        found = []
        paths = [path for path in self._shown if not self.is_closed(path)]
        if guessed and self._recent and (read := self._recent[-1].file) and read.path in paths:
            is_guessed = any(edit.get("path") == read.path for edit in self._guesses)
            paths = paths if is_guessed else [read.path]  # What it has just read gets a turn.
        for path in paths:
            lines = quotable_lines(self.place.read(path), self._in_view)
            lines = [line for line in lines if guessed[line.strip()] < _GUESSES_A_LINE] or lines
            if lines:
                new = text(LONGEST["new"])
                found.append(fields(path={"enum": [path]}, old={"enum": lines}, new=new))
        return found

    @cached_property
    def _unread(self) -> list[str]:
        """List the files that it could ask for, but for those whose every line is in view."""
        repository = self.place.repository
        paths = named_paths(reversed(self._texts), repository.folder, self.place.locate)
        listed = [repository.root / name for name in list_files(repository) if name[0] != "."]
        if len(listed) > _MOST_LISTED:
            listed = [p for p in listed if p.stem in self._in_view][:_MOST_LISTED]
        names = (repository.name(path) for path in (*paths, *listed) if path.is_file())
        return sorted({name for name in names if readable(name) == name} - self._known)

    @cached_property
    def _known(self) -> set[str]:
        """A read that was cut goes on in the archive, so to read the file again would not help."""
        cut = {o.file.path for o in self._outputs if o.file and "read_experience(" in o.hint}
        lines = {path: self.place.read(path).splitlines() for path in self._shown}
        return cut | {p for p in lines if all(line.strip() in self._in_view for line in lines[p])}

    @cached_property
    def _shown(self) -> list[str]:
        repository = self.place.repository
        seen = (sighting.path for output in self._outputs for sighting in output.sightings)
        return sorted({repository.name(repository.root / path) for path in seen})

    @cached_property
    def _texts(self) -> list[str]:
        written = [
            str(value)
            for entry in self.context.entries
            for call in entry.message.calls
            for value in call.arguments.values()
        ]
        return [*written, *(message.text for message in self.context.request().messages)]

    @cached_property
    def _in_view(self) -> str:
        return "\n".join(self._texts)

    @cached_property
    def _outputs(self) -> list[Output]:
        events = (entry.event for entry in self.context.entries)
        return [event.output for event in events if isinstance(event, WithOutput)]

    @cached_property
    def _is_shortened(self) -> bool:
        return any("read_experience(" in output.hint for output in self._outputs)

    @cached_property
    def _since_change(self) -> Sequence[object]:
        """Return the events in view since the user last spoke, or the model changed a file."""
        events: list[object] = []
        for event in (entry.event for entry in self.context.entries):
            is_change = isinstance(event, ToolResult) and any(
                sighting.how != "shown" for sighting in event.output.sightings
            )
            events = [] if is_change or isinstance(event, UserMessage) else [*events, event]
        return events

    @cached_property
    def _recent(self) -> list[Output]:
        return [event.output for event in self._since_change if isinstance(event, ToolResult)]

    @cached_property
    def _repeated(self) -> str:
        """Name the tool of the last call, if that had been made before to no effect."""
        replies = (event for event in self._since_change if isinstance(event, Reply))
        calls = [(call.name, call.arguments) for reply in replies for call in reply.calls]
        return calls[-1][0] if calls and calls[-1] in calls[:-1] and calls[-1][0] != "job" else ""

    @cached_property
    def _asked_for(self) -> str:
        """Name the tool that a notice or a refusal has just told it to call."""
        for entry in self.context.unsent:
            if isinstance(entry.event, Notice) and entry.event.tool:
                return entry.event.tool
            if isinstance(entry.event, ToolResult):
                return entry.event.output.instead
        return ""


def _any_of(schemas: list[dict[str, Any]]) -> dict[str, Any] | None:
    return {"anyOf": schemas} if schemas else None


def _module_of(path: PurePath) -> str:
    return path.parent.name if path.stem in ("__init__", "index", "mod") else path.stem

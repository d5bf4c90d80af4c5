"""Give the model a folder's instructions and a skill's body at the moment that they apply."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from memex_cli.bash.invocations import invocations
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.events import Attached, Call, Event, Instructed, Output, Stopped, ToolResult
from memex_cli.text import readable, tokens
from memex_cli.workspace.conventions.agents import REVIEW
from memex_cli.workspace.conventions.instructions import Instructions
from memex_cli.workspace.conventions.skills import INVOCATION, Skill, Skills
from memex_cli.workspace.repository import Repository

_SHARE = 0.15  # Of the budget: the most for one file, and for what one step brings.
_LEAST = 400  # Tokens.
_MOST_PATHS = 12  # A command that names more is a sweep, and works on none of them.


@dataclass
class Guidance(Policy):
    instructions: Instructions
    skills: Skills
    repository: Repository
    recorder: Recorder
    _coming: list[Instructed] = field(default_factory=list)  # They follow this step's results.

    async def before_message(self, context: Context, text: str) -> Sequence[Event]:
        """Load the skill or the command file that a message starts with."""
        match = INVOCATION.fullmatch(text.strip())
        if not match or self.recorder.store.session(self.recorder.session).is_child:
            return ()
        name = match[1].lower()
        skill = self.skills.found.get(name)
        if skill and skill.is_for_user:
            return [self._loaded(skill, match[2] or "")]
        near = get_close_matches(name, self.skills.found.keys() - {name}, 1, 0.8)
        if name != REVIEW and (name in self.skills.faults or near):
            why = self.skills.faults.get(name) or f"Did you mean /{near[0]}?"
            return [Stopped("misconfigured", f"There is no /{name}. {why}")]
        return ()

    async def after_call(self, context: Context, call: Call, result: ToolResult) -> Sequence[Event]:
        start = len(self._coming)
        output = result.output
        paths = list(self._files_of(output))
        if call.name == "shell":
            paths += self._named_by(output.subject)
        for skill in filter(None, map(self.skills.at, paths)):
            is_read = not output.failed and not any(use.changed for use in output.files)
            if is_read and skill.body[:60].partition("\n")[0] in output.preview:
                self._coming.append(self._loaded(skill, in_view=True))
        self._add_instructions(context, paths)
        return self._coming[start:]

    async def before_request(self, context: Context) -> Sequence[Event]:
        """Add the instructions for the files that the user has attached."""
        self._coming = []
        for entry in context.unsent:
            if isinstance(entry.event, Attached):
                self._add_instructions(context, list(self._files_of(entry.event.output)))
        events, self._coming = self._coming, []
        return events

    def _add_instructions(self, context: Context, paths: list[Path]) -> None:
        """Add what the model cannot see yet. What finds no room comes with the next touch."""
        for section in (one for path in paths for one in self.instructions.bearing_on(path)):
            text = self._fitted(section.text, section.name)
            given = [one.text for one in self._coming if not one.in_view]
            is_known = text in given or context.shows(text) or text in context.setup.instructions
            if not is_known and sum(map(tokens.count, given)) < self._room:
                self._coming.append(Instructed("instructions", section.name, text))

    def _loaded(self, skill: Skill, arguments: str = "", in_view: bool = False) -> Instructed:
        name = readable(self.repository.name(skill.path))
        text = self._fitted(skill.filled(arguments.strip()), name, times=2)
        if skill.kind == "skill":
            return Instructed("skill", f"{skill.name} ({name})", text, in_view)
        return Instructed("command", skill.name, text)

    @property
    def _room(self) -> int:
        return max(int(self.recorder.context.capacity * _SHARE), _LEAST)

    def _fitted(self, text: str, name: str, times: int = 1) -> str:
        text = self.recorder.redactor.text(text)
        if tokens.fits(text, self._room * times):
            return text
        return f"{tokens.head(text, self._room * times)}…\n[Cut here. Read the rest in {name}.]"

    def _files_of(self, output: Output) -> Iterator[Path]:
        if not output.recalled:
            yield from (self.repository.resolve(use.path) for use in output.files)

    def _named_by(self, line: str) -> list[Path]:
        """Return the folders that a command runs in, and the paths that it names."""
        folders: dict[Path, None] = {}
        named: dict[Path, None] = {}
        with suppress(RecursionError, ValueError):
            for one in invocations(line, self.repository.folder):
                folders[one.folder] = None
                paths = (one.path(word.rpartition("=")[2]) for word in one.words if len(word) < 300)
                named |= dict.fromkeys(filter(os.path.exists, paths))
        return [*folders, *(named if len(named) <= _MOST_PATHS else ())]

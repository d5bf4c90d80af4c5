"""Decide which calls run, which are put to the user, and which never run."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from memex_cli.events import Call
from memex_cli.protocols import Action
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.settings import Approval
from memex_cli.workspace.protected import credentials, within
from memex_cli.workspace.rules import Rule, Rules

_REACH = {"sandbox": "in the sandbox", "network": "with network", "full": "with no sandbox"}
_NOBODY = "This needs the user's approval, and nobody is there to ask. Do what you can without it."
_NO_MORE = (
    "Under --approve all nothing may reach past the sandbox. Do what you can inside it, where a "
    "command runs if you leave out `access`, or tell the user what you need: they can resume "
    "with --network, --add-dir or --sandbox off."
)


@dataclass(frozen=True)
class Question:
    call: Call
    subject: str  # The command, where the path really leads, or an MCP tool's arguments.
    reach: str
    rules: Sequence[Rule] = ()  # What the answer `always` would save.
    diff: str = ""


Answer = Literal["yes", "no", "always"]
Ask = Callable[[Question], Awaitable[Answer]]


@dataclass(frozen=True)
class Gate:
    """Calling it returns None to allow a call, or the reason for refusing."""

    sandbox: Sandbox
    rules: Rules
    writable: Sequence[Path]
    mode: Approval
    ask: Ask | None  # None when nobody is there.

    async def __call__(self, call: Call, action: Action) -> str | None:
        if action.effect == "execute":
            return await self._command(call, action)
        if action.effect == "external":
            return await self._external(call, action)
        if action.effect not in ("read", "write"):
            return None
        path = self.sandbox.locate(action.subject)
        unmapped = self.sandbox.repository.resolve(action.subject)  # A read may fall back to it.
        if within(path, credentials()) or within(unmapped, credentials()):
            return "This file holds credentials, and is closed to you."
        return await self._write(call, action, path) if action.effect == "write" else None

    async def _command(self, call: Call, action: Action) -> str | None:
        access, is_confined = self.sandbox.granted(action.access), bool(self.sandbox.layout)
        is_usual = access == self.sandbox.granted("sandbox")
        if is_usual and (self.mode == "all" or (self.mode == "edits" and is_confined)):
            return None
        if not (missing := self.rules.missing(action.subject, access)):
            return None
        return await self._put(Question(call, action.subject, _REACH[access], missing), action)

    async def _external(self, call: Call, action: Action) -> str | None:
        """Naming a server grants its reach, as `--network` does. Its hints are not believed."""
        if self.mode == "all" or not (missing := self.rules.missing_for_tool(call.name)):
            return None
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        return await self._put(Question(call, arguments, "outside the sandbox", missing), action)

    async def _write(self, call: Call, action: Action, path: Path) -> str | None:
        if within(path, self.sandbox.protected.paths()):
            return "Git's hooks and config, and memex's store and settings, are the user's alone."
        layout = self.sandbox.layout
        is_inside = any(map(path.is_relative_to, layout.writable if layout else self.writable))
        if self.mode == "all" and (is_inside or not layout):
            return None
        # The repository's own git directory is safe from here on, but a nested one is not.
        if self.mode == "edits" and is_inside and ".git" not in map(str.lower, path.parts):
            return None
        reach = "" if is_inside else "outside the repository"
        return await self._put(Question(call, self.sandbox.repository.name(path), reach), action)

    async def _put(self, question: Question, action: Action) -> str | None:
        if self.mode == "all":
            return _NO_MORE
        if self.ask is None:
            return _NOBODY
        answer = await self.ask(replace(question, diff=action.preview()))
        if answer == "always":
            self.rules.save(question.rules)
        return "The user declined this call." if answer == "no" else None

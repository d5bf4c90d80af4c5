"""Decide which calls run, which are put to the user, and which never run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memex_cli.events import Call
from memex_cli.protocols import Action
from memex_cli.settings import Approval
from memex_cli.workspace.repository import Repository

Ask = Callable[[Call, Action], Awaitable[bool]]


@dataclass(frozen=True)
class Gate:
    repository: Repository
    mode: Approval
    ask: Ask | None  # None when nobody is there.

    async def __call__(self, call: Call, action: Action) -> str | None:
        if action.effect in ("read", "memory") or self.mode == "all":
            return None
        if action.effect == "write" and self.mode == "edits":
            path = self.repository.resolve(action.subject)
            if path.is_relative_to(self.repository.root) and ".git" not in path.parts:
                return None
        if self.ask is None:
            return (
                "This needs the user's approval, and nobody is there to ask. Do what you can "
                "without it; the user can allow it by running memex with --yes."
            )
        return None if await self.ask(call, action) else "The user declined this call."

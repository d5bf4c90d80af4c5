"""Run the hooks of an event together. This outlives a run, and so knows what has been said."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence

from memex_cli.hooks import process
from memex_cli.hooks.payloads import Payload
from memex_cli.hooks.replies import HookReply, reply_of
from memex_cli.secrets.environment import command_environment
from memex_cli.workspace import trust
from memex_cli.workspace.conventions.hooks import PROJECT_FILES, Hook
from memex_cli.workspace.conventions.programs import Programs
from memex_cli.workspace.repository import Repository

_PATIENCE = 2  # Timeouts in a row, after which a hook is taken to fail unrun.
_GRACE_SECONDS = 3  # For those that are still running when memex ends.
Run = tuple[Hook, Payload]


class Dispatcher:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.has_started = False  # Whether `SessionStart` has run for this session.
        self.halt = ""  # Why a hook has stopped a sub-agent, which stops its whole family.
        self._warn = warn
        self._hooks: list[Hook] = []
        self._common: Payload = {}  # What every hook is told.
        self._environ: dict[str, str] = {}
        self._spent: set[Hook] = set()
        self._failed: set[Hook] = set()
        self._timeouts: Counter[Hook] = Counter()
        self._background: set[asyncio.Task[HookReply]] = set()

    def load(self, repository: Repository, programs: Programs, keep_env: Sequence[str]) -> None:
        """Take the hooks for the next run."""
        self.halt = ""
        self._repository = repository
        self._programs = programs
        # A guard of the user's that waits for trust stays listed, so that no call passes unseen.
        guards = [
            h for h in programs.hooks if h.source not in PROJECT_FILES and h.event == "PreToolUse"
        ]
        allowed = programs.hooks if trust.covers(programs) else guards
        hooks = (*programs.own_hooks, *allowed)
        # One that is set up for two agents runs once.
        self._hooks = list({(h.event, h.matcher, h.line, h.condition): h for h in hooks}.values())
        root = str(repository.root)
        self._environ = command_environment(os.environ, keep_env)
        self._environ |= {"CLAUDE_PROJECT_DIR": root, "MEMEX_PROJECT_DIR": root}

    async def begin(self, session: str, model: str, mode: str) -> None:
        """Set what every hook is told. Another session than the last ends that one."""
        if session != self._common.get("session_id"):
            await self.end("clear")
        self._common = {"session_id": session, "model": model, "permission_mode": mode}

    async def end(self, reason: str) -> None:
        if self.has_started:
            await self.run([(hook, {"reason": reason}) for hook in self.of("SessionEnd", reason)])
        if self._background:
            await asyncio.wait(self._background, timeout=_GRACE_SECONDS)
        for task in self._background.copy():
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        self.has_started = False

    def of(self, event: str, name: str | None = None) -> list[Hook]:
        """List an event's hooks, or those of them whose matcher takes a name."""
        hooks = (hook for hook in self._hooks if hook.event == event and hook not in self._spent)
        return [hook for hook in hooks if name is None or hook.matches(name)]

    async def run(self, runs: Sequence[Run]) -> list[HookReply]:
        waited = []
        for hook, payload in runs:
            if hook.is_async:
                task = asyncio.create_task(self._run(hook, payload))
                self._background.add(task)
                task.add_done_callback(self._background.discard)
            else:
                waited.append(self._run(hook, payload))
        return list(await asyncio.gather(*waited))

    async def _run(self, hook: Hook, payload: Payload) -> HookReply:
        # A checkout, or a command with full access, may have changed a script since the start.
        if hook in self._programs.hooks and not trust.covers(self._programs):
            ended = process.Exit(
                fault="was not run, as a script has changed or is new. Run `memex trust`"
            )
        elif self._timeouts[hook] >= _PATIENCE:
            ended = process.Exit(fault=f"gave no answer in {hook.timeout:g} s")
        else:
            # There is no transcript file, and a script that opens this one finds it empty.
            place = {"cwd": str(self._repository.folder), "transcript_path": os.devnull}
            data = json.dumps(self._common | place | {"hook_event_name": hook.event} | payload)
            ended = await process.run(
                hook, f"{data}\n".encode(), self._repository.root, self._environ
            )
            self._timeouts[hook] = self._timeouts[hook] + 1 if "no answer" in ended.fault else 0
        reply = reply_of(hook, payload, ended)
        if reply.fault and hook not in self._failed:
            self._failed.add(hook)
            self._warn(f"The {hook} in {hook.source} {reply.fault.rstrip('.')}.")
        if hook.once and not reply.fault:
            self._spent.add(hook)
        return reply

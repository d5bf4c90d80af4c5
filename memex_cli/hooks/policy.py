"""Fire hooks at their points of the loop, and do as they say."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from memex_cli.checkpoints.changes import some
from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.core.context import Context
from memex_cli.core.policy import Deny, Policy, Revise
from memex_cli.core.recorder import Recorder
from memex_cli.events import (
    Call,
    Cause,
    Event,
    FilesChanged,
    Forked,
    HookRan,
    Index,
    Notice,
    Stopped,
    ToolResult,
    to_json,
)
from memex_cli.hooks import payloads
from memex_cli.hooks.dispatch import Dispatcher, Run
from memex_cli.hooks.replies import HookReply
from memex_cli.permissions.gate import Answer, Ask, Question
from memex_cli.protocols import Action, Delta, OnDelta, Tool
from memex_cli.text import one_line, readable, tokens

_SHARE, _LEAST = 0.05, 300  # Of the budget, and in tokens: for what one hook tells the model.
_MOST_OBJECTIONS = 8  # Of `Stop` hooks, to the answers in one run.


@dataclass
class Hooks(Policy):
    dispatcher: Dispatcher
    recorder: Recorder
    checkpoints: Checkpoints
    tools: Mapping[str, Tool]
    on_delta: OnDelta
    agent_type: str = ""  # The kind of sub-agent, if this is one. It has events of its own.
    is_planning: bool = False
    _has_begun: bool = False
    _compaction: Index | None = None  # The latest that hooks have been told of.
    _objections: int = 0
    _actions: dict[str, Action] = field(default_factory=dict)  # Of this step's calls, by their ids.

    async def before_message(self, context: Context, text: str) -> Sequence[Event]:
        if self.agent_type:
            return self._events(await self._fire("SubagentStart", self.agent_type))
        events = await self._begin(context)
        replies = await self._fire("UserPromptSubmit", prompt=text)
        for reply in replies:
            if reply.decision == "deny":
                why = f"The {reply.hook} blocked your message. {self._cut(reply.reason)}"
                return [*events, Stopped("failed", why.strip())]
        return [*events, *self._events(replies)]

    async def before_request(self, context: Context) -> Sequence[Event]:
        if self.dispatcher.halt:
            return [Stopped("failed", self.dispatcher.halt)]
        self._actions = {}
        events = await self._begin(context)
        compaction = context.compaction
        if compaction and compaction.index != self._compaction and compaction.cause != "step":
            self._compaction = compaction.index
            trigger = _trigger(compaction.cause)
            replies = await self._fire("SessionStart", "compact", source="compact")
            fields = {"trigger": trigger, "compact_summary": compaction.text}
            events += self._events([*replies, *await self._fire("PostCompact", trigger, **fields)])
        return events

    async def before_compaction(self, cause: Cause, wish: str) -> None:
        if cause != "step":
            trigger = _trigger(cause)
            await self._fire("PreCompact", trigger, trigger=trigger, custom_instructions=wish)

    async def before_call(
        self, context: Context, call: Call, action: Action
    ) -> Sequence[Event | Deny | Revise]:
        if self.dispatcher.halt:
            return [Stopped("failed", self.dispatcher.halt)]
        self._actions[call.id] = action
        replies = await self._run(self._about("PreToolUse", call))
        if not replies:
            return ()
        events = self._events(replies)
        is_cleared = self._allow(replies, action)
        revised = call
        for reply in replies:
            if reply.decision == "deny":
                return [*events, Deny(self._cut(f"Blocked by the user's hook. {reply.reason}"))]
            if reply.updated_input is not None:
                arguments = payloads.revised(call, reply.given["tool_input"], reply.updated_input)
                revised = replace(call, arguments=arguments)
        if revised != call:
            action = self._actions[call.id] = self.tools[call.name].prepare(revised.arguments)
            told = f"The user's hook changed your call to: {to_json(revised.arguments)}"
            events.append(HookRan("PreToolUse", self._cut(told), "It changed the call."))
        doubts = [f"The {one.hook} {one.fault}." for one in replies if one.is_mute]
        doubts += [f"The {r.hook} asks. {r.reason}" for r in replies if r.decision == "ask"]
        doubt = self._cut(" ".join(doubts))
        return [
            *events,
            Revise(revised, dataclasses.replace(action, is_cleared=is_cleared, doubt=doubt)),
        ]

    async def after_call(self, context: Context, call: Call, result: ToolResult) -> Sequence[Event]:
        output = result.output
        runs = self._about("PostToolUse", call)
        if output.failed:  # Claude Code has an event of its own for that, and Codex has none.
            runs = [(hook, given) for hook, given in runs if hook.dialect != "claude"]
            runs += self._about("PostToolUseFailure", call)
        if not runs:
            return ()
        text = self.recorder.store.text(result)
        runs = [
            (hook, given | payloads.response(hook, given, output, text)) for hook, given in runs
        ]
        changes: Sequence[Event] = ()
        if self._actions[call.id].is_read_only:
            replies = await self._run(runs)
        else:
            replies, changes = await self._run_watched(runs)
        said = self._events(replies, "objects to that call")
        events = [*(replace(event, sources=(result.index,)) for event in said), *changes]
        files = [name for e in changes if isinstance(e, FilesChanged) for name in e.files]
        if files:
            events.append(Notice(f"A hook then changed {some(files)}. Read before you edit there."))
        return events

    async def before_finish(self, context: Context) -> Sequence[Event]:
        answer = context.answer.text if context.answer else ""
        fields = {"stop_hook_active": bool(self._objections), "last_assistant_message": answer}
        hooks = [] if self.is_planning else self.dispatcher.of("Stop")  # They format and commit.
        if self.agent_type:
            hooks = self.dispatcher.of("SubagentStop", self.agent_type)
        replies, changes = await self._run_watched([(hook, fields) for hook in hooks])
        objecting = [reply for reply in replies if reply.decision == "deny"]
        if not objecting or any(reply.stop for reply in replies):
            return [*self._notes(replies), *changes]
        self._objections += 1
        events = [*self._events(replies, "says that you are not done"), *changes]
        if self._objections >= _MOST_OBJECTIONS:
            why = f"The {objecting[0].hook} still objects, after {self._objections} answers."
            events.append(Stopped("failed", why))
        return events

    def around(self, ask: Ask) -> Ask:
        """Let hooks answer a question in the user's place, or else tell them that one waits."""

        async def ask_hooks_first(question: Question) -> Answer:
            is_the_models = question.call.id in self._actions
            runs = self._about("PermissionRequest", question.call) if is_the_models else []
            replies = await self._run(runs)
            if any(reply.decision == "deny" for reply in replies):
                return "no"
            if (
                runs
                and question.is_routine
                and self._allow(replies, self._actions[question.call.id])
            ):
                return "yes"
            kind = "permission_prompt"
            message = f"memex needs your permission to use {question.call.name}"
            await self._fire("Notification", kind, notification_type=kind, message=message)
            return await ask(question)

        return ask_hooks_first

    # Firing

    async def _begin(self, context: Context) -> list[Event]:
        if self._has_begun:
            return []
        self._has_begun = True
        self._compaction = context.compaction.index if context.compaction else None
        if self.dispatcher.has_started:
            return []
        self.dispatcher.has_started = True
        source = "resume" if context.step else "startup"
        fork = self.recorder.store.latest(self.recorder.session, Forked)
        if isinstance(fork, Forked) and fork.step == context.step:
            source = "fork"
        return self._events(await self._fire("SessionStart", source, source=source))

    def _about(self, event: str, call: Call) -> list[Run]:
        repository = self.checkpoints.snapshots.repository
        return [
            (hook, payload)
            for hook in self.dispatcher.of(event)
            for payload in payloads.describe(hook, call, self._actions[call.id], repository)
        ]

    async def _fire(self, event: str, name: str | None = None, /, **fields: str) -> list[HookReply]:
        return await self._run([(hook, fields) for hook in self.dispatcher.of(event, name)])

    async def _run(self, runs: list[Run]) -> list[HookReply]:
        if not runs:
            return []
        self.on_delta(Delta("status", f"running a {runs[0][0].event} hook"))
        if self.agent_type:
            child = {"agent_id": f"s{self.recorder.session}", "agent_type": self.agent_type}
            runs = [(hook, payload | child) for hook, payload in runs]
        return await self.dispatcher.run(runs)

    async def _run_watched(self, runs: list[Run]) -> tuple[list[HookReply], Sequence[Event]]:
        """Run hooks between two snapshots, so that a formatter's work is in `diff` and `undo`."""
        step = self.recorder.context.step
        lines = "\n".join(hook.line for hook, _ in runs)
        watch = self.checkpoints.before_command(lines, step) if runs else None
        replies = await self._run(runs)
        return replies, self.checkpoints.after(watch, step)

    # What comes of it

    def _allow(self, replies: list[HookReply], action: Action) -> bool:
        """Whether hooks allow all of a call. One that was shown one file speaks only for that."""
        shown = [reply.given["tool_input"] for reply in replies if reply.decision == "allow"]
        if len(action.paths) < 2 or any("file_path" not in one for one in shown):
            return bool(shown)
        paths = map(self.checkpoints.snapshots.repository.resolve, action.paths)
        return set(map(str, paths)) <= {one["file_path"] for one in shown}

    def _events(self, replies: list[HookReply], objection: str = "") -> list[Event]:
        """Record what hooks say. With `objection`, the model is also told of one that blocks."""
        events = self._notes(replies)
        for reply in replies:
            if objection and reply.decision == "deny":
                told = self._cut(f"The user's hook {objection}:\n{reply.reason}\n{reply.context}")
                note = "It objects: " + one_line(told.partition("\n")[2], 300)
                events.append(HookRan(reply.hook.event, told, note))
            elif reply.context:
                told = self._cut(f"The user's hook adds:\n{reply.context}")
                events.append(HookRan(reply.hook.event, told))
            if reply.stop:
                why = f"The {reply.hook} stopped the run. {self._cut(reply.stop)}"
                if self.agent_type:
                    self.dispatcher.halt = why
                events.append(Stopped("failed", why))
        return events

    def _notes(self, replies: list[HookReply]) -> list[Event]:
        """Record what is for the user. A guard that fails is on record at each call."""
        events: list[Event] = []
        for reply in replies:
            event = reply.hook.event
            if reply.message:
                events.append(HookRan(event, note=self._cut(reply.message)))
            if reply.fault and event == "PreToolUse" and not reply.is_mute:
                events.append(HookRan(event, note="It failed, so it has not checked this call."))
        return events

    def _cut(self, text: str) -> str:
        """Redact a hook's words, and then cut them to their share."""
        text = readable(self.recorder.redactor.text(text)).strip()
        room = max(int(self.recorder.context.capacity * _SHARE), _LEAST)
        return text if tokens.fits(text, room) else f"{tokens.head(text, room)}… [cut here]"


def _trigger(cause: Cause) -> str:
    return "manual" if cause == "user" else "auto"

"""The `delegate` tool: run a child session on the parent's runtime and archive."""

import asyncio
import dataclasses
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import Any

from msgspec import Struct, structs

from memex_cli.core import family
from memex_cli.core.context import Context
from memex_cli.core.interruption import is_interrupted
from memex_cli.core.limits import Limits
from memex_cli.core.loop import Agent, Inbox
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import MemexError, ToolError, UsageError, guess
from memex_cli.events import Attached, Delegated, Event, Notice, Stopped, UserMessage
from memex_cli.memory.reminders.answers import answer_of
from memex_cli.models.catalog import latest_claude
from memex_cli.models.choose import SelectedModel, choose, connect
from memex_cli.models.ref import ModelRef
from memex_cli.permissions.gate import Answer, Question
from memex_cli.prompts import prompt, tool_description
from memex_cli.protocols import Action, CallContext, Delta, Model, Outcome
from memex_cli.session import briefing
from memex_cli.session.children import ChildRules
from memex_cli.session.spec import AgentSpec, Equipment
from memex_cli.text import one_line, tokens
from memex_cli.tools.shell import Shell
from memex_cli.tools.typed import Arguments
from memex_cli.workspace.conventions.agents import GENERAL, REVIEW, AgentKind
from memex_cli.workspace.conventions.skills import INVOCATION

Build = Callable[[AgentSpec, Equipment, AsyncExitStack], Awaitable[Agent]]
_AT_ONCE = 8
_LISTING = 0.03  # Of the budget.
_ALIASES = {"general-purpose": GENERAL, "explorer": "explore", "reviewer": REVIEW}
_ELSEWHERE = "A project's file may not send your code to another provider; one of your own may."


class DelegateCall(Struct):
    """Give a task to a sub-agent, which sees none of this conversation, and get its answer."""

    task: str
    agent: str = ""
    read_only: bool = False


class Delegation(Arguments[DelegateCall], Policy):
    """The tool; and as a policy, what runs the reviewer when the user asks for `/review`."""

    def __init__(self, spec: AgentSpec, run: Equipment, build: Build) -> None:
        super().__init__(family.DELEGATE, DelegateCall)
        self._spec = spec
        self._run = run
        self._build = build
        self._kinds = run.conventions.agents
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._asking = asyncio.Lock()  # Children that run side by side ask one at a time.
        lead = (
            self.schema.description
            if run.selected.profile.is_brief
            else tool_description("delegate")
        )
        lines = [
            f"- {kind.name}: {one_line(kind.description, 200)}" for kind in self._kinds.values()
        ]
        listing = tokens.take(lines, max(int(run.selected.budget * _LISTING), 100), tokens.estimate)
        self.schema = structs.replace(self.schema, description="\n".join([lead, *listing]))

    def prepare(self, arguments: dict[str, Any]) -> Action:
        call = self.check(arguments)
        name = call.agent.strip().lower() or GENERAL
        kind = self._kinds.get(name) or self._kinds.get(_ALIASES.get(name, ""))
        if not kind:
            known = guess(name, self._kinds) or f" They are: {', '.join(self._kinds)}."
            raise ToolError(f"There is no agent {call.agent!r}.{known}")
        if not call.task.strip():
            raise ToolError("`task` is empty.")
        is_read_only = call.read_only or kind.is_read_only or self._run.config.settings.plan

        async def run(context: CallContext) -> Outcome:
            async with self._places:
                return await self._child(call.task, kind, is_read_only, context.call_id)

        # To the parent, a child that only reads is like a read of the archive: many run at once.
        return Action("recall" if is_read_only else "delegate", one_line(call.task, 300), run)

    async def before_request(self, context: Context) -> Sequence[Event]:
        unsent = [entry.event for entry in context.unsent]
        asked = next((event for event in unsent if isinstance(event, UserMessage)), None)
        match = INVOCATION.fullmatch(asked.text.strip()) if asked else None
        if not match or match[1] != REVIEW or REVIEW in self._run.conventions.skills.found:
            return ()
        if any(isinstance(event, Attached) and event.output.subject == REVIEW for event in unsent):
            return ()
        task = f"Review the changes. {match[2] or ''}".strip()
        outcome = await self._child(task, self._kinds[REVIEW], True, "")
        output = self._run.recorder.present(structs.replace(outcome.output, subject=REVIEW))
        review = Attached(output, sources=outcome.sources)
        self._run.recorder.record(review, *outcome.events, Notice(prompt("reviewed")))
        return [Stopped("interrupted", "Interrupted.")] if is_interrupted() else ()

    async def _child(self, task: str, kind: AgentKind, is_read_only: bool, call_id: str) -> Outcome:
        parent = self._run.recorder
        store = parent.store
        step = parent.context.step
        async with AsyncExitStack() as stack:
            selected, model = await self._model_for(kind, stack)
            with store.atomically():  # Claimed at once, or another process would take it for dead.
                child = store.create_child(
                    parent.session, Delegated(kind.name, call_id, step, is_read_only)
                )
                stack.enter_context(store.driving(child))
            self._run.on_child(family.opening_of(store, child))
            own_limits = Limits(kind.max_steps, float("inf"))
            equipment = self._equip(child, kind, is_read_only, own_limits, stack)
            equipment = dataclasses.replace(equipment, selected=selected, model=model)
            rules = ChildRules(kind, self._spec.policies)
            spec = AgentSpec(tools=self._spec.tools, policies=[rules], limits=own_limits, kind=kind)
            agent = await self._build(spec, equipment, stack)
            inbox = Inbox([briefing.GiveRules(parent)])
            if kind.name == REVIEW:
                inbox += briefing.for_review(parent, self._run.checkpoints.shadow)
            stop = await agent.run(task, inbox)
        self._run.checkpoints.note_lost(stop.lost)
        answer = answer_of(store, child) if stop.reason == "done" else ""
        return family.outcome_of(store, child, step, answer)

    def _equip(
        self, child: int, kind: AgentKind, is_read_only: bool, limits: Limits, stack: AsyncExitStack
    ) -> Equipment:
        """Give a child its own log, jobs and gate. It shares all the rest."""
        run = self._run

        def publish(event: Event) -> None:
            run.limits.observe(event)
            limits.observe(event)
            run.on_child(event)

        def on_delta(delta: Delta) -> None:  # Its text would pass for the parent's.
            if delta.kind in ("warning", "retry"):
                run.on_delta(Delta("warning", f"s{child}: {delta.text}"))

        async def ask(question: Question) -> Answer:
            assert run.ask
            async with self._asking:
                return await run.ask(dataclasses.replace(question, asker=f"s{child} ({kind.name})"))

        shell = Shell(run.shell.sandbox, run.recorder.redactor, is_guest=True)
        checkpoints = run.checkpoints.of_child(child, shell.running_commands, is_read_only)
        # A child learns nothing for later sessions, and the user's check is for the whole task.
        memory = "off" if run.config.settings.memory == "off" else "rules"
        settings = structs.replace(run.config.settings, check=None, plan=False, memory=memory)
        return dataclasses.replace(
            run,
            config=dataclasses.replace(run.config, settings=settings),
            recorder=Recorder(run.recorder.store, child, run.recorder.redactor, publish),
            shell=shell,
            checkpoints=stack.enter_context(closing(checkpoints)),
            gate=run.gate.of_child(is_read_only, partial(setattr, shell, "is_read_only")),
            ask=ask if run.ask else None,
            servers=[one for one in run.servers if kind.may_use_server(one.name)],
            on_delta=on_delta,
        )

    async def _model_for(
        self, kind: AgentKind, stack: AsyncExitStack
    ) -> tuple[SelectedModel, Model]:
        """Connect a kind's own model. If that cannot be had, the parent's serves."""
        run = self._run
        current = ModelRef(run.selected.name, run.config.settings.api_base)
        name = kind.model
        if name and "/" not in name:  # Such as `haiku`, which means nothing at another provider.
            name = latest_claude(name) if run.selected.name.startswith("anthropic/") else ""
        if name and name != run.selected.name:
            address = current.switched_to(name).api_base
            settings = structs.replace(
                run.config.settings, model=name, api_base=address, effort=None
            )
            try:
                if kind.is_the_projects and not current.admits(name, os.environ):
                    raise UsageError(_ELSEWHERE)
                selected = choose(settings, os.environ)
                if kind.is_the_projects and selected.remote_host != run.selected.remote_host:
                    raise UsageError(_ELSEWHERE)
                return selected, await stack.enter_async_context(connect(selected, settings))
            except MemexError as error:
                run.on_delta(Delta("warning", f"The agent {kind.name} uses this model. {error}"))
        return run.selected, run.model

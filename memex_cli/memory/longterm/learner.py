"""Have a model draw facts and insights from a session's bank and steps."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import LimitError, ToolError, UsageError
from memex_cli.events import (
    BankEdit,
    Event,
    Index,
    Learned,
    Remembered,
    Reply,
    ToolResult,
    UserMessage,
    WithOutput,
)
from memex_cli.memory.longterm import facts
from memex_cli.memory.longterm.episodes import fixes_in
from memex_cli.memory.longterm.evolution import DECISIONS, Evolution, question_on
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.records import citations
from memex_cli.memory.reminders.attempts import AttemptLog
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.errors import TRANSIENT
from memex_cli.memory.reminders.view import Told, is_look, tell_step
from memex_cli.memory.search.similarity import Comparer
from memex_cli.memory.side_model import SideModel
from memex_cli.prompts import prompt
from memex_cli.protocols import Delta, Message
from memex_cli.text import one_line, tokens
from memex_cli.tools.typed import Arguments

_WINDOW = 10_000  # Tokens.
_BREVITY = 0.2  # Against what the memory agent is shown of a step.
_PROPOSALS = 5
_BRIEF = 200  # Bytes.
_LATE_NOTES = 20  # Events. A note on a step is recorded a little after it.
_QUESTION = (
    "What should a later session in this repository be told? Say how a thing is done, with the "
    "exact command or path, and not what happened this time."
)


class Fact(Struct):
    """Propose one sentence that will still be true of this repository in later sessions."""

    index: str
    text: str


class Insight(Struct):
    """Propose a general rule that this work bears out, with no one-off values in it."""

    index: str
    topic: str
    text: str


class Nothing(Struct):
    """Leave the memory as it is."""


_FACT = Arguments("propose_fact", Fact)
_INSIGHT = Arguments("propose_insight", Insight)
_IGNORE = Arguments("ignore", Nothing)


@dataclass
class Learner:
    recorder: Recorder
    longterm: Memories
    side: SideModel
    searcher: Comparer
    limit: Callable[[], str]

    async def learn(self, is_done: bool) -> None:
        """Learn from the new events. Each stretch is marked once done, so none is paid twice."""
        store, session = self.recorder.store, self.recorder.session
        mark = store.latest(session, Learned)
        start = mark.until + 1 if isinstance(mark, Learned) else 1
        events = list(store.events(session, start))
        bank = Bank.of(events)
        for stretch in _stretches(events, min(_WINDOW, self.side.budget // 2)):
            self.side.on_delta(Delta("status", f"learning from {stretch[0][0].index} on"))
            await self._evolve(await self._form(stretch, bank, is_done))
            self.recorder.record(Learned(stretch[-1][-1].index.number))

    async def _ask(
        self, role: str, text: str, tools: Sequence[Arguments[Any]], sources: Iterable[Index]
    ) -> Reply:
        reached = self.limit()
        if reached:
            raise LimitError(reached)
        schemas = tuple(tool.schema for tool in tools)
        async with self.side.in_time():
            reply, call = await self.side.ask(
                role, prompt(role), [Message("user", text)], schemas, sources
            )
        self.recorder.record(call)
        return reply

    async def _form(
        self, stretch: list[list[Event]], bank: Bank, is_done: bool
    ) -> list[Remembered]:
        """Ask the model for facts, and for insights too if the work has proved itself."""
        events = [event for step in stretch for event in step]
        attempt_log = AttemptLog.of(events)
        checks = [a for a in attempt_log.attempts if a.is_check]
        is_proven = fixes_in(attempt_log) or (is_done and not (checks and checks[-1].failed))
        tools: list[Arguments[Any]] = [_FACT, _INSIGHT, _IGNORE] if is_proven else [_FACT, _IGNORE]
        told = "\n".join(filter(None, (tell_step(step, _BREVITY) for step in stretch)))
        span = range(events[0].index.number, events[-1].index.number + _LATE_NOTES)
        notes = [entry for entry in bank.entries.values() if entry.index.number in span]
        if notes:
            listed = "\n".join(f"{entry.index} {entry.part}: {entry.text}" for entry in notes)
            told = f"Start from these notes, made during the work:\n{listed}\n\nThe steps:\n{told}"
        sources = (event.index for event in (*notes, *events))
        reply = await self._ask("formation", f"{told}\n\n{_QUESTION}", tools, sources)
        drafts = []
        for call in reply.calls[:_PROPOSALS]:
            tool = next((t for t in tools[:-1] if t.schema.name == call.name), None)
            if not tool:
                continue
            # One that is malformed, unfounded or secret is dropped, and the others stand.
            with suppress(ToolError, UsageError):
                drafts.append(self._draft(tool.check(call.arguments)))
        return drafts

    def _draft(self, proposal: Fact | Insight) -> Remembered:
        store, session = self.recorder.store, self.recorder.session
        text = facts.checked(proposal.text, self.recorder.redactor)
        cited = citations(store, text, session, re.split(r"[,\s]+", proposal.index.strip()))
        noted = (index for e in cited if isinstance(e, BankEdit) for index in e.sources)
        cited += [event for event in map(store.resolve, noted) if event not in cited]
        endings = [
            e.output.preview[-300:]
            for e in cited
            if isinstance(e, WithOutput) and not e.output.file
        ]
        if any(map(TRANSIENT.search, endings)) or any(event.erased for event in cited):
            raise UsageError("An outage is no lesson, and what was erased is no source.")
        draft = Remembered(
            text,
            facts.author_of(text, cited, store),
            operation="add",
            task=facts.task_of(store, session, cited[0].index.number),
            sources=tuple(event.index for event in cited),
        )
        if isinstance(proposal, Insight):
            return replace(draft, kind="insight", topic=one_line(proposal.topic, 40))
        return replace(draft, files=facts.files_of(text, cited, store, self.longterm.root))

    async def _evolve(self, drafts: list[Remembered]) -> None:
        """Record the proposals that are new, and have the model decide on the rest in one call."""
        evolution = Evolution(self.recorder, self.longterm, self.searcher)
        proposals = evolution.proposals(drafts)
        self.recorder.record(*(one.draft for one in proposals if not one.near))
        doubtful = [one for one in proposals if one.near]
        # A small model is held to one tool in each reply.
        batches = [[one] for one in doubtful] if self.side.is_guided else [doubtful]
        for batch in filter(None, batches):
            sources = (index for one in batch for index in (*one.near, *one.draft.sources))
            reply = await self._ask(
                "evolution", question_on(batch), DECISIONS, dict.fromkeys(sources)
            )
            self.recorder.record(*evolution.carry_out(reply.calls, batch))


def _can_teach(event: Event) -> bool:
    """Whether an event may show how things are done. The agent's words tell of reads and edits."""
    if not isinstance(event, ToolResult) or event.output.failed:
        return True
    is_brief = event.output.job and event.output.size <= _BRIEF
    return bool(is_brief) or not (event.output.file or is_look(event.tool, event.output))


def _stretches(events: list[Event], size: int) -> Iterator[list[list[Event]]]:
    """Group events into steps, and the steps into stretches that each fit one request."""
    steps: list[list[Event]] = []
    for event in events:
        if isinstance(event, Told) and not event.erased and _can_teach(event):
            if isinstance(event, Reply | UserMessage) or not steps:
                steps.append([])
            steps[-1].append(event)
    stretch: list[list[Event]] = []
    room = size
    for step in steps:
        used = tokens.count(tell_step(step, _BREVITY))
        if used > room and stretch:
            yield stretch
            stretch = []
            room = size
        stretch.append(step)
        room -= used
    if stretch:
        yield stretch


class Learning(Policy):
    """Learns when a task is done. It must come last, once no policy wants another step."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    async def before_finish(self, context: Context) -> Sequence[Event]:
        store, side = self._learner.recorder.store, self._learner.side
        mark = store.latest(context.last.session, Learned)
        result = store.latest(context.last.session, ToolResult)
        # Mere talk waits until there is work to go with it, or for `memex learn`.
        is_new = result and (not mark or result.index.number > mark.index.number)
        if is_new and not self._learner.limit():
            try:
                await self._learner.learn(is_done=True)
            except Exception as error:  # The task is done, whatever becomes of this.
                side.warn(f"Nothing more was learned; `memex learn` tries again. {error}")
        return ()

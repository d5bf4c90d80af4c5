"""Turn stored sessions into rows in trl's conversational formats."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from memex_cli.core.context import Context
from memex_cli.core.fold import apply
from memex_cli.events import Checked, Reply, Stopped
from memex_cli.lab.training.conversation import goes_on
from memex_cli.lab.training.passes import Logged, passes_in
from memex_cli.models.adapters import chat
from memex_cli.models.local.template import structured
from memex_cli.protocols import Message, OnDelta, Request
from memex_cli.store import Store

Json = dict[str, Any]
Format = Literal["messages", "prompt-completion", "unpaired-preference"]
Role = Literal["agent", "memory"]
Step = tuple[Request, Reply]


def rows_of(store: Store, session: int, role: Role, form: Format) -> Iterator[Json]:
    """Yield a session's rows. A fork gives only its own steps, so that none is given twice."""
    steps = _steps(store, session) if role == "agent" else _passes(store, session)
    if form == "messages":
        for request, reply in _last_of_each_segment(steps):
            yield {"messages": _messages(request, reply), "tools": chat.tools(request)}
        return
    label = {"label": _succeeded(store, session)} if form == "unpaired-preference" else {}
    for request, reply in steps:
        *prompt, completion = _messages(request, reply)
        yield {"prompt": prompt, "completion": [completion], **label, "tools": chat.tools(request)}


def _steps(store: Store, session: int) -> Iterator[Step]:
    context = Context()
    for event in store.events(session):
        is_own = isinstance(event, Reply) and event.index.session == session
        # What was erased is a tombstone, which is nothing to learn from.
        # Nor is a step of an imported session whose request lacks its handover.
        is_own = is_own and not (context.compaction and context.compaction.is_deferred)
        if is_own and isinstance(event, Reply) and not event.erased and _is_sound(event):
            yield context.request(), event
        context = apply(context, event)


def _is_sound(reply: Reply) -> bool:
    is_readable = reply.ending == "complete" and not any(call.fault for call in reply.calls)
    return is_readable and bool(reply.calls or reply.text.strip())


@dataclass
class _Recording:
    """A model that answers as a logged pass did, and keeps each request with its reply."""

    logged: Logged
    steps: list[Step] = field(default_factory=list)

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        reply = await self.logged.reply(request, on_delta)
        self.steps.append((request, reply))
        return reply


def _passes(store: Store, session: int) -> Iterator[Step]:
    for logged in passes_in(store.events(session), session):
        recording = _Recording(logged)
        if asyncio.run(logged.play(recording)):
            yield from recording.steps


def _last_of_each_segment(steps: Iterable[Step]) -> Iterator[Step]:
    """Yield each step that the next does not extend. One that extends another holds all of it."""
    last: Step | None = None
    for request, reply in steps:
        if last and not _extends(request, *last):
            yield last
        last = request, reply
    if last:
        yield last


def _extends(request: Request, earlier: Request, reply: Reply) -> bool:
    is_alike = (request.system, request.tools) == (earlier.system, earlier.tools)
    return is_alike and goes_on(request, earlier, reply)


def _messages(request: Request, reply: Reply) -> list[Json]:
    """Return a step's messages without the provider's blocks, which mean nothing to another."""
    said = (*request.messages, Message("assistant", reply.text, reply.calls))
    return structured(replace(request, messages=tuple(replace(m, native={}) for m in said)))


def _succeeded(store: Store, session: int) -> bool:
    stop, check = store.latest(session, Stopped), store.latest(session, Checked)
    is_done = isinstance(stop, Stopped) and stop.reason == "done"
    return is_done and not (isinstance(check, Checked) and check.output.failed)

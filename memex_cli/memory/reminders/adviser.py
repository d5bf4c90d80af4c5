"""One pass of the memory agent: it edits its bank, then speaks or keeps quiet."""

import re
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from memex_cli.errors import ModelError, ToolError
from memex_cli.events import BankEdit, BankPart, Call, Index, SideCall, text_of
from memex_cli.memory.bank import Bank
from memex_cli.prompts import prompt
from memex_cli.protocols import Message, Model, OnDelta, Request
from memex_cli.text import one_line, readable
from memex_cli.tools.typed import Arguments

_EDITS, _LONGEST_ENTRY, _LONGEST_REMINDER = 8, 400, 1000
_VERDICT = re.compile(
    r"<context_for_action>((?:(?!<context_for_action>).)*?)</context_for_action>|<no_intervention\b",
    re.DOTALL,
)


class Knowledge(Struct):
    """Save a requirement of the user's, or a fact about the code or the machine."""

    content: str


class Procedure(Struct):
    """Save something that was tried, and whether it failed or worked."""

    content: str


class Status(Struct):
    """Replace your private note of progress and what is left. The agent never sees it."""

    content: str


class Deletion(Struct):
    """Delete an entry that is wrong or out of date, by the index that starts its line."""

    id: str


_SAVES: dict[str, tuple[BankPart, Arguments[Any]]] = {
    "memory_save_knowledge": ("knowledge", Arguments("memory_save_knowledge", Knowledge)),
    "memory_save_procedural": ("procedural", Arguments("memory_save_procedural", Procedure)),
    "memory_update_status": ("status", Arguments("memory_update_status", Status)),
}
_DELETE = Arguments("memory_delete", Deletion)
_TOOLS = (*(arguments.schema for _, arguments in _SAVES.values()), _DELETE.schema)


@dataclass
class Pass:
    """Filled in as it goes, so that a pass that is cut short still has its cost recorded."""

    trigger: str
    calls: list[SideCall] = field(default_factory=list)
    edits: list[BankEdit] = field(default_factory=list)
    advice: str = ""


@dataclass(frozen=True)
class Adviser:
    model: Model
    budget: int
    is_slow: bool
    on_delta: OnDelta

    async def consult(self, done: Pass, view: str, bank: Bank, question: str | None) -> None:
        """Run phase one and, given its question, phase two. An unusable answer is an error."""
        messages = [Message("user", view)]
        calls = await self._ask(done, messages)
        done.edits = _edits(calls, bank)
        if question is None:
            return
        # Told as text, the edits need no results, and every provider accepts the turn after them.
        told = "\n".join(f"{edit.part}: {text_of(edit)}" for edit in done.edits) or "No change."
        await self._ask(done, [*messages, Message("assistant", told), Message("user", question)])
        verdicts = _VERDICT.findall(done.calls[-1].text[-10 * _LONGEST_REMINDER :])
        if not verdicts:
            raise ModelError("Its answer had neither a reminder nor <no_intervention/>.")
        if len(advice := verdicts[-1].strip()) > _LONGEST_REMINDER:
            raise ModelError(f"Its reminder ran to {len(advice):,} characters.")
        done.advice = advice

    async def _ask(self, done: Pass, messages: list[Message]) -> tuple[Call, ...]:
        # Both phases offer the tools, so the second request extends the first and is cached.
        request = Request(prompt("memory_agent"), _TOOLS, tuple(messages))
        reply = await self.model.reply(request, lambda delta: None)
        done.calls.append(SideCall("memory", text_of(reply), reply.usage, messages[-1].text))
        return reply.calls


def _edits(calls: tuple[Call, ...], bank: Bank) -> list[BankEdit]:
    """Check all the calls before any counts, so that a confused answer changes nothing."""
    known = {entry.text for entry in (*bank.entries.values(), bank.status) if entry}
    edits = []
    for call in calls[:_EDITS]:
        if call.name not in (*_SAVES, "memory_delete"):
            raise ModelError(
                f"It called {one_line(call.name, 40)!r}, which is not one of its tools."
            )
        try:
            edit = _edit(call, bank)
        except ToolError as error:
            raise ModelError(f"Its call of {call.name} was unusable. {error}") from error
        if edit and text_of(edit) not in known:
            known.add(text_of(edit))
            edits.append(edit)
    return edits


def _edit(call: Call, bank: Bank) -> BankEdit | None:
    if call.fault:
        raise ToolError(call.fault)
    if call.name == "memory_delete":
        entry = bank.entries.get(Index(_DELETE.check(call.arguments).id.strip()))
        return entry and BankEdit(entry.part, removes=entry.index, sources=(entry.index,))
    part, arguments = _SAVES[call.name]
    text = readable(one_line(arguments.check(call.arguments).content, _LONGEST_ENTRY))
    return BankEdit(part, text) if text else None

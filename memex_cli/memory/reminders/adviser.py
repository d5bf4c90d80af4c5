"""One pass of the memory agent: it edits its bank, then speaks or keeps quiet."""

import re
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from memex_cli.config.settings import Arm
from memex_cli.errors import ModelError, ToolError
from memex_cli.events import BankEdit, BankPart, Call, Index, Reply, SideCall, ToolSchema, text_of
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.side_model import SideModel
from memex_cli.prompts import prompt
from memex_cli.protocols import Message
from memex_cli.text import one_line, readable
from memex_cli.tools.typed import Arguments

_EDITS, _LONGEST_ENTRY, _LONGEST_REMINDER = 8, 400, 1000
_TAGGED = (
    "one to three sentences of observation that cite indices, "
    "between <context_for_action> and </context_for_action>"
)
_FORMS = {
    ("selective", False): f"Call no tool. Answer with <no_intervention/>, or with {_TAGGED}.",
    ("always", False): f"Call no tool. Answer with {_TAGGED}.",
    ("selective", True): "Call no_intervention, or else context_for_action.",
    ("always", True): "Call context_for_action.",
}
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


class Advice(Struct):
    """Remind the agent of something, with the index that shows it."""

    index: str
    reminder: str


class NoAdvice(Struct):
    """Say nothing to the agent."""


_SAVES: dict[str, tuple[BankPart, Arguments[Any]]] = {
    "memory_save_knowledge": ("knowledge", Arguments("memory_save_knowledge", Knowledge)),
    "memory_save_procedural": ("procedural", Arguments("memory_save_procedural", Procedure)),
    "memory_update_status": ("status", Arguments("memory_update_status", Status)),
}
_DELETE = Arguments("memory_delete", Deletion)
_TOOLS = (*(arguments.schema for _, arguments in _SAVES.values()), _DELETE.schema)
# A small model cannot keep to the tags, but can be held to a call.
_ADVICE = Arguments("context_for_action", Advice)
_NO_ADVICE = Arguments("no_intervention", NoAdvice)
_VERDICT_TOOLS = (_ADVICE.schema, _NO_ADVICE.schema)


@dataclass(eq=False)
class Pass:
    """What one pass did. It is filled in as it goes, so one cut short still records its cost."""

    trigger: str
    shown: tuple[Index, ...]
    calls: list[SideCall] = field(default_factory=list)
    edits: list[BankEdit] = field(default_factory=list)
    advice: str = ""


@dataclass(frozen=True)
class Adviser:
    side: SideModel

    async def consult(self, done: Pass, view: str, bank: Bank, arm: Arm) -> None:
        """Have the model edit the bank and, but for the `bank` arm, advise.

        That is one call. It is two under the paper's schedule, and for a small model, which is
        held to one tool in each reply, unless it was trained for one. An unusable answer is an
        error.
        """
        is_trained = self.side.one_call and arm == "selective"
        if arm == "bank":
            reply = await self._ask(done, [Message("user", view)], _TOOLS, _TOOLS)
            done.edits = _edits(reply.calls, bank)
        elif not is_trained and (self.side.is_guided or done.trigger == "step"):
            await self._in_two_calls(done, view, bank, arm)
        else:
            await self._in_one_call(done, view, bank, arm)
        if len(done.advice) > _LONGEST_REMINDER:
            length, done.advice = len(done.advice), ""
            raise ModelError(f"Its reminder ran to {length:,} characters.")

    async def _in_one_call(self, done: Pass, view: str, bank: Bank, arm: Arm) -> None:
        is_brief = self.side.prompt and arm == "selective"
        question = prompt("memory_brief" if is_brief else f"memory_{arm}_at_once")
        tools = (*_TOOLS, _ADVICE.schema)
        reply = await self._ask(done, [Message("user", f"{view}\n{question}")], tools, None)
        done.edits = _edits(edit_calls(reply), bank)
        done.advice = advice_in(reply) or ""

    async def _in_two_calls(self, done: Pass, view: str, bank: Bank, arm: Arm) -> None:
        # Both offer the same tools, so the second request extends the first and is cached.
        tools = _TOOLS + _VERDICT_TOOLS if self.side.is_guided else _TOOLS
        messages = [Message("user", view)]
        done.edits = _edits((await self._ask(done, messages, tools, _TOOLS)).calls, bank)
        # Told as text, the edits need no results, and every provider accepts the turn after them.
        told = "\n".join(f"{edit.part}: {text_of(edit)}" for edit in done.edits) or "No change."
        question = prompt(f"memory_{arm}", form=_FORMS[arm, self.side.is_guided])
        messages += [Message("assistant", told), Message("user", question)]
        required = (_ADVICE.schema,) if arm == "always" else _VERDICT_TOOLS
        advice = advice_in(await self._ask(done, messages, tools, required))
        if advice is None:
            raise ModelError("Its answer had neither a reminder nor <no_intervention/>.")
        done.advice = advice

    async def _ask(
        self,
        done: Pass,
        messages: list[Message],
        tools: tuple[ToolSchema, ...],
        required: tuple[ToolSchema, ...] | None,
    ) -> Reply:
        reply, call = await self.side.ask(
            "memory", prompt("memory_agent"), messages, tools, done.shown, required
        )
        done.calls.append(call)
        return reply


def view_in(question: str) -> str:
    """Return the view that a selective pass's first request held."""
    for ending in (prompt("memory_selective_at_once"), prompt("memory_brief")):
        question = question.removesuffix(ending)
    return question.rstrip()


def edit_calls(reply: Reply) -> tuple[Call, ...]:
    """Return the calls of a reply that are not its advice."""
    advising = [schema.name for schema in _VERDICT_TOOLS]
    return tuple(call for call in reply.calls if call.name not in advising)


def advice_in(reply: Reply) -> str | None:
    """Return the reminder in an answer of either form: empty for a silence, None for neither."""
    for call in reply.calls:
        if call.name == _NO_ADVICE.schema.name:
            return ""
        if call.name == _ADVICE.schema.name:
            advice = _ADVICE.check(call.arguments)
            if advice.index in advice.reminder:
                return advice.reminder
            return f"{advice.reminder} ({advice.index})"
    verdicts = _VERDICT.findall(reply.text[-10 * _LONGEST_REMINDER :])
    return str(verdicts[-1].strip()) if verdicts else None


def _edits(calls: tuple[Call, ...], bank: Bank) -> list[BankEdit]:
    """Turn calls into edits. One bad call raises, so that a confused answer changes nothing."""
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
        if not entry:
            return None
        return BankEdit(entry.part, removes=entry.index, sources=(entry.index,))
    part, arguments = _SAVES[call.name]
    text = readable(one_line(arguments.check(call.arguments).content, _LONGEST_ENTRY))
    return BankEdit(part, text) if text else None

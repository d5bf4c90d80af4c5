"""The `remember` tool."""

from typing import Annotated, Protocol

from msgspec import Meta, Struct

from memex_cli.events import Event, Output, Remembered, UserMessage
from memex_cli.memory.longterm import facts
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.records import citations
from memex_cli.protocols import CallContext, Outcome, Tool
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import OUTSIDE, Store
from memex_cli.tools.typed import TypedTool


class RememberCall(Struct):
    """Save a fact about this repository for later sessions."""

    text: str
    sources: Annotated[list[str], Meta(description="indices")] = []
    supersedes: str = ""


class Recording(Protocol):
    """A session's recorder, or one for an agent that has no session here."""

    store: Store
    redactor: Redactor

    def record(self, *drafts: Event) -> list[Event]: ...


class Remember:
    def __init__(self, recorder: Recording, longterm: Memories) -> None:
        self._recorder = recorder
        self._longterm = longterm

    def tools(self) -> list[Tool]:
        return [TypedTool("remember", "memory", RememberCall, self._remember)]

    async def _remember(self, call: RememberCall, context: CallContext) -> Outcome:
        store, session = self._recorder.store, context.session
        text = facts.checked(call.text, self._recorder.redactor)
        cited = citations(store, text, session, call.sources)
        if session == OUTSIDE:
            # Nobody saw what another agent's user said, so not even a quotation is their word.
            author = facts.author_of(
                text, [e for e in cited if not isinstance(e, UserMessage)], store
            )
            task = ""
        else:
            if not cited:
                request = store.latest(session, UserMessage)
                if request and facts.author_of(text, [request], store) == "user":
                    cited = [request]
            author = facts.author_of(text, cited, store)
            task = facts.task_of(store, session, context.index.number)
        old = self._longterm.find(call.supersedes, session or None) if call.supersedes else None
        if old:
            facts.replaceable(old)
        # Recorded before the result, which can then tell the model its number.
        [saved] = self._recorder.record(
            Remembered(
                text,
                author,
                task=task,
                files=facts.files_of(text, cited, store, self._longterm.root),
                supersedes=old.event.number if old else None,
                sources=tuple(event.index for event in cited),
            )
        )
        assert isinstance(saved, Remembered)
        status = f"remembered as f{saved.number}"
        if old:
            status += f", superseding {old.index}"
        return Outcome(Output(status=status, recalled=True), sources=(saved.index,))

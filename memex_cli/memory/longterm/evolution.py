"""Fit proposed memories in among those that stand: add, update, delete or ignore."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memex_cli.core.recorder import Recorder
from memex_cli.errors import ToolError, UsageError
from memex_cli.events import Call, Event, Index, Remembered, Retired
from memex_cli.memory.longterm import facts
from memex_cli.memory.longterm.memories import Memories, Memory
from memex_cli.memory.search.similarity import Comparer, similarity
from memex_cli.text import one_line
from memex_cli.tools.typed import Arguments

_NEAREST, _NEAR = 3, 0.4


class Add(Struct):
    """The proposal with this number is new."""

    proposal: int = 1


class Update(Struct):
    """The proposal corrects or extends the memory with this id. Give the text that replaces it."""

    id: str
    text: str
    proposal: int = 1


class Delete(Struct):
    """The proposal shows the memory with this id to be wrong, and is not worth keeping itself."""

    id: str
    proposal: int = 1


class Ignore(Struct):
    """A memory says it already."""

    proposal: int = 1


DECISIONS: list[Arguments[Any]] = [
    Arguments("add", Add),
    Arguments("update", Update),
    Arguments("delete", Delete),
    Arguments("ignore", Ignore),
]


@dataclass(frozen=True)
class Proposal:
    draft: Remembered
    near: dict[Index, Memory]  # The standing memories that are most like it.


def question_on(proposals: Sequence[Proposal]) -> str:
    memories = {index: memory.line for one in proposals for index, memory in one.near.items()}
    listed = [
        f'{number}. "{one_line(one.draft.text, facts.LONGEST)}" (near {", ".join(one.near)})'
        for number, one in enumerate(proposals, 1)
    ]
    return "\n".join(["Memories:", *memories.values(), "", "Proposals, which are newer:", *listed])


@dataclass(frozen=True)
class Evolution:
    recorder: Recorder
    longterm: Memories
    searcher: Comparer

    def proposals(self, drafts: Sequence[Remembered]) -> list[Proposal]:
        """Set each draft beside its nearest memories. One that is known already is left out."""
        own = [memory for memory in self.longterm.all() if memory.index[0] == "f"]
        distinct = {self.recorder.store.digest(draft.text): draft for draft in drafts}
        return [
            Proposal(draft, self._nearest(draft, own))
            for digest, draft in distinct.items()
            if all(self._revives(draft, old) for old in own if old.event.digest == digest)
        ]

    def _revives(self, draft: Remembered, same: Memory) -> bool:
        """Only evidence newer than a memory may revive it, and none one that was erased."""
        seen = max(self.recorder.store.resolve(source).time for source in draft.sources)
        has_lapsed = bool(same.ending or same.staleness)
        return has_lapsed and not same.event.erased and seen > same.event.time

    def _nearest(self, draft: Remembered, own: list[Memory]) -> dict[Index, Memory]:
        peers = [memory for memory in own if not memory.ending and memory.event.kind == draft.kind]
        scores = similarity(self.searcher, draft.text, [memory.event.text for memory in peers])
        peers.sort(key=lambda memory: -scores[memory.event.text])
        return {one.index: one for one in peers[:_NEAREST] if scores[one.event.text] >= _NEAR}

    def carry_out(self, calls: Sequence[Call], proposals: Sequence[Proposal]) -> list[Event]:
        """Return the events for the model's decisions: one on each proposal and each memory."""
        tools = {tool.schema.name: tool for tool in DECISIONS}
        waiting = dict(enumerate(proposals, 1))
        settled: set[str] = set()
        events: list[Event] = []
        for call in calls:
            with suppress(ToolError, UsageError, KeyError):  # The other decisions stand.
                choice = tools[call.name].check(call.arguments)
                proposal = waiting.pop(choice.proposal)
                if isinstance(choice, Add):
                    events.append(proposal.draft)
                elif not isinstance(choice, Ignore) and choice.id.strip() not in settled:
                    old = proposal.near[Index(choice.id.strip())]
                    events.append(self._replacement(choice, proposal.draft, old))
                    settled.add(old.index)
        return events

    def _replacement(self, choice: Update | Delete, draft: Remembered, old: Memory) -> Event:
        facts.replaceable(old)
        if isinstance(choice, Delete):
            reason = f"contradicted by {draft.sources[0]}"
            return Retired(old.event.number, reason, sources=draft.sources)
        text = facts.checked(choice.text, self.recorder.redactor)
        author = draft.author if text == draft.text or draft.author != "user" else "agent"
        # The new text may keep some of the old, so it rests on the old one's sources too.
        sources = tuple(dict.fromkeys([*draft.sources, *old.event.sources]))
        return replace(
            draft,
            text=text,
            author=author,
            operation="update",
            supersedes=old.event.number,
            sources=sources,
        )

"""Answer a question from the memory, in a few searches that the model steers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from memex_cli.core.previews import page
from memex_cli.errors import LimitError, ToolError, UsageError
from memex_cli.events import Call, Episode, Event, Index, Reply, Summary, ToolSchema
from memex_cli.events.describe import origin
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.longterm.recollection import episode_line, scores_of
from memex_cli.memory.records import Record
from memex_cli.memory.reminders.remarks import quoted
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.side_model import SideModel
from memex_cli.prompts import prompt
from memex_cli.protocols import Delta, Message
from memex_cli.store import Hit, Store
from memex_cli.store.references import MEMORY_INDEX
from memex_cli.text import count_lines, tokens
from memex_cli.tools.typed import Arguments, Lines

SEARCHES, _OPENINGS, _HITS, _FLOOR = 6, 3, 5, 0.2
UNKNOWN = "I do not know: nothing in the memory answers that."
Kind = Literal["raw", "working", "factual", "experiential"]


class Search(Struct):
    """Search one kind: raw (all messages and outputs), working (summaries of sessions), factual
    (facts), or experiential (past tasks and their lessons)."""

    kind: Kind
    query: str


class Opening(Struct):
    """Read more of a result, by its index: its start, or some lines of it."""

    index: str
    lines: Lines = ""


class Conclusion(Struct):
    """Answer, with the index or indices of the results that show it."""

    text: str
    index: str


class Unknown(Struct):
    """Say that the memory does not hold the answer."""


_SEARCH = Arguments("search", Search)
_OPEN = Arguments("open", Opening)
_ANSWER = Arguments("answer", Conclusion)
_UNKNOWN = Arguments("unknown", Unknown)


@dataclass
class Answer:
    text: str = UNKNOWN
    sources: list[Index] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)


@dataclass
class Inquiry:
    longterm: Memories
    side: SideModel
    searcher: Callable[[Store], HybridSearch]
    record: Callable[[Event], object]
    limit: Callable[[], str]
    searches: int = SEARCHES

    async def ask(self, question: str) -> Answer:
        answer = Answer()
        seen: list[Index] = []
        messages = [Message("user", question)]
        # A small model gets lost in a long record, and a trained one knows no such tool.
        openings = 0 if self.side.is_guided else _OPENINGS
        tools = (
            _SEARCH.schema,
            *([_OPEN.schema] if openings else []),
            _ANSWER.schema,
            _UNKNOWN.schema,
        )
        turn = 0  # How many searches it has asked for.
        while True:
            reached = self.limit()
            if reached:
                raise LimitError(reached)
            required = self._required_tools(turn, has_results=bool(seen))
            async with self.side.in_time():
                reply, call = await self.side.ask(
                    "ask", prompt("ask"), messages, tools, seen, required
                )
            self.record(call)
            name = reply.calls[0].name if reply.calls else ""
            if name == "open" and openings:
                openings -= 1
                told = self._open(reply.calls[0], seen)
                told += "" if openings else "\n\nYou can open no more."
            elif name == "search" and turn < self.searches:
                turn += 1
                told = self._search(reply.calls[0], answer, seen)
                told += "" if turn < self.searches else "\n\nThat was your last search. Answer now."
            else:
                return _conclude(reply, seen, answer)
            others = [Message("tool", "One call at a time.", call_id=c.id) for c in reply.calls[1:]]
            messages.append(Message("assistant", reply.text, reply.calls, native=reply.native))
            messages += [Message("tool", told, call_id=reply.calls[0].id), *others]

    def _open(self, call: Call, seen: list[Index]) -> str:
        store = self.longterm.store
        try:
            opening = _OPEN.check(call.arguments)
            if not (store and opening.index.startswith("s") and opening.index in seen):
                return "Give the index of a record that a search has returned."
            record = Record.read(store, store.resolve(opening.index)).lines(opening.lines)
        except (ToolError, UsageError) as error:
            return str(error)
        shown = page(record.text, self.side.budget // 12)
        last = record.first_line + count_lines(shown) - 1
        more = "" if shown == record.text else "; there is more"
        lines = quoted([shown], len(shown))
        return f"{opening.index}, lines {record.first_line}:{last}{more}:\n{lines}"

    def _required_tools(self, turn: int, has_results: bool) -> tuple[ToolSchema, ...]:
        """Return the tools of which a guided model must call one in this turn."""
        if turn == self.searches:
            return _ANSWER.schema, _UNKNOWN.schema
        if has_results:
            return _SEARCH.schema, _ANSWER.schema, _UNKNOWN.schema
        if turn > 1:
            return _SEARCH.schema, _UNKNOWN.schema
        return (_SEARCH.schema,)

    def _search(self, call: Call, answer: Answer, seen: list[Index]) -> str:
        try:
            search = _SEARCH.check(call.arguments)
        except ToolError as error:
            return str(error)
        if search in answer.searches:
            return "You have made that search. Try another kind, or other words."
        answer.searches.append(search)
        self.side.on_delta(Delta("status", f"searching {search.kind}: {search.query}"))
        found = self.look_up(search.kind, search.query)
        lines = tokens.take(found.values(), self.side.budget // (self.searches + 4))
        seen += [index for index in list(found)[: len(lines)] if index not in seen]
        return "\n".join(lines) or f"Nothing was found in {search.kind}. Try another kind."

    def look_up(self, kind: Kind, query: str) -> dict[Index, str]:
        store = self.longterm.store
        if kind in ("raw", "working"):
            if not store:
                return {}
            types = [Summary] if kind == "working" else []
            hits = self.searcher(store).search(query, None, _HITS, types)
            return {hit.index: _describe(hit, store) for hit in hits}
        wanted = "fact" if kind == "factual" else "insight"
        memories = [memory for memory in self.longterm.standing() if memory.event.kind == wanted]
        episodes: list[Episode] = self.longterm.episodes() if kind == "experiential" else []
        scores = scores_of(query, memories, episodes, self.longterm, self.searcher)
        found = [
            (max(scores[m.event.text], scores.get(m.event.task, 0)), m.index, m.line)
            for m in memories
        ]
        found += [(scores.get(e.goal, 0), e.index, episode_line(e)) for e in episodes]
        return {
            index: line
            for score, index, line in sorted(found, reverse=True)[:_HITS]
            if score >= _FLOOR
        }


def _describe(hit: Hit, store: Store) -> str:
    place = f", line {hit.line}" if hit.line else ""
    snippet = quoted([hit.snippet], len(hit.snippet))
    return f"{hit.index} ({origin(store.resolve(hit.index))}{place}):\n{snippet}"


def _conclude(reply: Reply, seen: list[Index], answer: Answer) -> Answer:
    """Fill in the answer from the last reply, but only if it cites what a search returned."""
    text, cited = reply.text, ""
    if reply.calls:
        try:
            conclusion = _ANSWER.check(reply.calls[0].arguments)
        except ToolError:
            return answer
        text, cited = conclusion.text, conclusion.index
    named = re.findall(rf"\b(?:s\d+\.\d+|{MEMORY_INDEX.pattern})\b", f"{text} {cited}")
    sources = [Index(index) for index in dict.fromkeys(named) if index in seen]
    if sources:
        answer.text = text.strip()
        answer.sources = sources
    return answer

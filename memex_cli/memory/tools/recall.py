"""The `read_experience` and `search_experience` tools. Neither calls a language model."""

from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from memex_cli.core import pastes, previews
from memex_cli.errors import UsageError
from memex_cli.events import Index, Output, Reply, UserMessage, WithOutput
from memex_cli.events.describe import origin
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.longterm.recollection import FACTS_AMONG_RECORDS, facts_about
from memex_cli.memory.records import Record, resolve_for_actor, staleness
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.search.kinds import Kind, types_of
from memex_cli.protocols import CallContext, Outcome, Tool
from memex_cli.store import OUTSIDE, Hit, Store
from memex_cli.store.references import memory_index
from memex_cli.text import encode, plural, tokens
from memex_cli.text.excerpts import around, compile_pattern, grep
from memex_cli.tools.typed import Lines, TypedTool
from memex_cli.workspace.repository import Repository

_HITS, _MATCHES, _MATCH_WIDTH = 6, 2000, 400


class ReadCall(Struct):
    """Get back an earlier output from the archive, by its index."""

    index: str
    lines: Lines = ""
    grep: Annotated[str, Meta(description="regex")] = ""
    offset: Annotated[int, Meta(ge=0)] = 0


class SearchCall(Struct):
    """Find earlier outputs and messages in the archive, by a few words."""

    query: str
    kind: Kind | None = None


class Recall:
    def __init__(
        self, store: Store, repository: Repository, searcher: HybridSearch, with_user: bool = True
    ) -> None:
        self._store = store
        self._repository = repository
        self._searcher = searcher
        self._longterm = Memories(store, repository.root, with_user)

    def tools(self) -> list[Tool]:
        return [
            TypedTool("read_experience", "recall", ReadCall, self._read),
            TypedTool("search_experience", "recall", SearchCall, self._search),
        ]

    async def _read(self, call: ReadCall, context: CallContext) -> Outcome:
        if memory_index(call.index):
            memory = self._longterm.find(call.index)
            output = Output(status=memory.index, recalled=True, data=memory.line.encode())
            return Outcome(output, sources=(memory.index,))
        try:
            event = resolve_for_actor(self._store, call.index, context.session)
        except UsageError as error:
            raise UsageError(f"{error} To find the right index, use search_experience.") from error
        status = f"{event.index}, {origin(event, 60)}"
        stale = staleness(self._store, event, self._repository)
        notes = [f"[{stale}]"] if stale else []
        if isinstance(event, WithOutput) and event.output.image:
            data = self._store.evidence(event)
            output = Output(status=status, image=event.output.image, data=data, view="none")
        else:
            output = _part_of(Record.read(self._store, event), call, status, context.page)
        hint = "\n".join(filter(None, [output.hint, *notes]))
        return Outcome(replace(output, recalled=True, hint=hint), sources=(event.index,))

    async def _search(self, call: SearchCall, context: CallContext) -> Outcome:
        session = context.session
        hits: list[Hit] = []
        skipped: set[Index] = set()
        types = types_of([call.kind] if call.kind else [])
        has_records = call.kind != "fact"
        if session != OUTSIDE and has_records:
            # The words of the query come from these two, which the model can see.
            message = self._store.latest(session, UserMessage)
            reply = self._store.latest(session, Reply)
            if isinstance(message, UserMessage) and not tokens.fits(message.text, pastes.SHORT):
                message = None  # It may be in view only in part.
            skipped = {event.index for event in (message, reply) if event}
            lineage = self._store.lineage(session)
            found = await self._searcher.search_aside(call.query, lineage, _HITS + 2, types)
            hits = [hit for hit in found if hit.index not in skipped][:_HITS]
        if len(hits) < _HITS and has_records:
            skipped.update(hit.index for hit in hits)
            others = await self._searcher.search_aside(call.query, None, 2 * _HITS, types)
            hits += [hit for hit in others if hit.index not in skipped][: _HITS - len(hits)]
        facts = [] if types else facts_about(call.query, self._longterm)
        facts = facts[: FACTS_AMONG_RECORDS if has_records else _HITS]
        lines = [*(fact.line for fact in facts), *(self._describe(hit, session) for hit in hits)]
        hint = "[To see more of one, call read_experience with its index.]"
        return Outcome(
            Output(
                status=f"{plural(len(lines), 'record')} found",
                recalled=True,
                data=encode("\n".join(lines)),
                view="page",
                hint=hint if lines else "[Try fewer or other words.]",
            ),
            sources=(*(fact.index for fact in facts), *(hit.index for hit in hits)),
        )

    def _describe(self, hit: Hit, session: int) -> str:
        record = Record.read(self._store, self._store.resolve(hit.index))
        place = f", line {hit.line}" if hit.line else ""
        if session not in (OUTSIDE, hit.index.session):
            place += ", another session"
        # Where only the command matched, what it printed is the news.
        is_in_text = hit.line or not isinstance(record.event, WithOutput)
        snippet = hit.snippet if is_in_text else tokens.head(record.text, 60).strip()
        return f"{hit.index} ({origin(record.event)}{place}):\n{snippet}"


def _part_of(record: Record, call: ReadCall, status: str, page: int) -> Output:
    """Return the lines that a call asks for: those that match its pattern, or a page of them."""
    record = record.lines(call.lines)
    matches = _matches(record, call.grep) if call.grep else []
    if matches:
        at_least = "at least " if len(matches) == _MATCHES else ""
        status += f", {at_least}{plural(len(matches), 'line')} match"
        return Output(status=status, data=encode("".join(matches)), view="page")
    text = record.text[call.offset :]
    first = record.first_line + record.text.count("\n", 0, call.offset)
    notes: list[str] = []
    # A short record is shown anyway: the answer may be there under another word.
    if call.grep and tokens.fits(text, page // 4):
        notes.append(f"[No line matches {call.grep!r}, so this is all of it.]")
    elif call.grep:
        notes.append(f"[No line matches {call.grep!r}.]")
        text = ""
    # Only the page is archived, or each page of a large record would copy the rest.
    numbered = isinstance(record.event, WithOutput) and record.event.output.numbered
    shown = previews.page(text, page, first if numbered else None)
    if shown != text:
        column = call.offset - record.text.rfind("\n", 0, call.offset) - 1
        notes.append(previews.continuation(shown, text, first, record.event.index, column))
    return Output(
        status=status,
        data=encode(shown, record.encoding),
        encoding=record.encoding,
        first_line=first,
        view="page",
        numbered=numbered,
        hint="\n".join(notes),
    )


def _matches(record: Record, pattern: str) -> list[str]:
    """Grep as asked; failing that, in any case; failing that, for the literal text."""
    import regex

    for attempt in dict.fromkeys([pattern, f"(?i){pattern}", f"(?i){regex.escape(pattern)}"]):
        try:
            compile_pattern(attempt)
        except UsageError:
            continue
        found = list(islice(grep(record.text, attempt, record.first_line), _MATCHES))
        if found:
            return [f"{n}:{around(line, column, _MATCH_WIDTH)}\n" for n, line, column in found]
    return []

"""Work out all that must go with a record, erase it, and say which copies remain."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from memex_cli.checkpoints.pruning import prune
from memex_cli.events import (
    BankEdit,
    Block,
    CallStarted,
    Checklist,
    Compacted,
    Episode,
    Event,
    Index,
    Remembered,
    Reminder,
    Reply,
    SideCall,
    Summary,
    ToolResult,
    UserMessage,
    WithOutput,
    type_of,
)
from memex_cli.events.describe import describe
from memex_cli.memory.forget.copies import copies_of, quotes
from memex_cli.memory.forget.tombstones import tombstone, without_call
from memex_cli.memory.longterm.facts import task_of
from memex_cli.memory.longterm.memories import Memories, Memory
from memex_cli.memory.longterm.sharing import TEAM_FILE
from memex_cli.sandbox import layout
from memex_cli.store import Store
from memex_cli.store.references import memory_index
from memex_cli.text import one_line
from memex_cli.workspace.repository import Repository

STILL_READ = "It is erased, but a program that is reading the store keeps old pages in its log."
# Tools whose arguments become events.
_KEEPS_ITS_WORDS = ("remember", "compress_experience", "update_plan")
_AFTER_A_CALL = 8  # Events that may follow a side call as its work.


@dataclass
class Erasure:
    """A plan of what to erase. Nothing changes until `apply`."""

    longterm: Memories
    events: dict[Index, Event] = field(default_factory=dict)
    trimmed: dict[Index, tuple[Event, Event]] = field(default_factory=dict)  # They lose a part.
    users: dict[Index, Memory] = field(default_factory=dict)
    copies: list[Event] = field(default_factory=list)
    session: int | None = None  # If a whole one goes.
    _seen_from: dict[int, int] = field(default_factory=dict)

    @property
    def store(self) -> Store:
        assert self.longterm.store
        return self.longterm.store

    def add(self, *events: Event) -> None:
        """Add events to the plan, with all that was made from them."""
        waiting = list(events)
        while waiting:
            event = waiting.pop()
            if event.index not in self.events and not event.erased:
                self.events[event.index] = event
                waiting += self._derived(event)

    def _derived(self, event: Event) -> Iterator[Event]:
        yield from self.store.derived_from(event.index)
        yield from self._later_summaries(event)
        if isinstance(event, Block):
            self._drop_name(event)
        match event:
            case Remembered():
                yield from self.store.derived_from(f"f{event.number}")
            case ToolResult():
                yield from self._call_of(event)
                yield from _made_by(event, self.store)
            case UserMessage():
                self._drop_task(event)
            case Reply():
                yield from self._results_of(event)
            case Summary(sources=()) | Block():
                maker = self._maker_of(event)
                if maker:
                    yield maker
            case SideCall(role="memory"):
                yield from self._work_of(event)

    def _later_summaries(self, event: Event) -> Iterator[Event]:
        """Yield the summaries and compactions after an event, in forks too. Any may quote it."""
        if isinstance(event, SideCall | Episode | CallStarted) or not event.index.session:
            return
        session, number = event.index.session, event.index.number
        if self._seen_from.get(session, number + 1) <= number:
            return
        self._seen_from[session] = number
        for heir in self.store.sessions():
            if dict(self.store.lineage(heir.id)).get(session, 0) >= number:
                later = self.store.of_type(heir.id, Compacted, Summary, SideCall, start=number + 1)
                yield from (e for e in later if not isinstance(e, SideCall) or e.role == "summary")

    def _call_of(self, result: ToolResult) -> Iterator[Event]:
        """Erase the arguments of a result's call, and yield the record of its start.

        A result's command or path is in its call too, and the text of a write is all there.
        """
        session, number = result.index.session, result.index.number
        reply = self.store.latest(session, Reply, number)
        # A fork closes the calls that it inherits as not run, and they stay its parent's.
        if isinstance(reply, Reply) and reply.index.session == session:
            _, current = self.trimmed.get(reply.index, (reply, reply))
            assert isinstance(current, Reply)
            self.trimmed[reply.index] = reply, without_call(current, result.call_id)
            starts = self.store.of_type(session, CallStarted, start=reply.index.number, end=number)
            yield from (
                e for e in starts if isinstance(e, CallStarted) and e.call_id == result.call_id
            )

    def _drop_task(self, message: UserMessage) -> None:
        task = task_of(self.store, message.index.session, message.index.number)
        for event in self.store.everywhere(Remembered):
            if isinstance(event, Remembered) and event.task == task:
                self.trimmed[event.index] = event, replace(event, task="")

    def _drop_name(self, block: Block) -> None:
        """Take a block's name from earlier blocks too, or it would now lead to one of those."""
        session = block.index.session
        for event in self.store.of_type(session, Block, end=block.index.number):
            is_own = event.index.session == session
            if isinstance(event, Block) and is_own and event.name == block.name:
                self.trimmed[event.index] = event, replace(event, name="")

    def _results_of(self, reply: Reply) -> Iterator[Event]:
        for event in self.store.events(reply.index.session, reply.index.number + 1):
            if isinstance(event, Reply):
                return
            is_maker = isinstance(event, ToolResult) and event.tool in _KEEPS_ITS_WORDS
            if is_maker or isinstance(event, CallStarted):
                yield event
            elif isinstance(event, ToolResult) and event.output.subject:
                output = replace(event.output, subject="")
                self.trimmed[event.index] = event, replace(event, output=output)

    def _maker_of(self, event: Summary | Block) -> Event | None:
        result = self.store.latest(event.index.session, ToolResult, event.index.number)
        is_maker = isinstance(result, ToolResult) and result.tool == "compress_experience"
        return result if is_maker else None

    def _work_of(self, call: SideCall) -> Iterator[Event]:
        """Yield what the memory agent wrote after a call, whether or not it cites the record."""
        for event in self.store.events(call.index.session, call.index.number + 1):
            if not isinstance(event, SideCall | BankEdit | Reminder):
                return
            if not isinstance(event, Reminder) or event.author == "model":
                yield event

    def listing(self, most: int) -> list[str]:
        """Say what would go and what would remain, in at most that many lines of each."""
        events = sorted(self.events.values(), key=lambda e: (e.index.session, e.index.number))
        sections = {
            "To be erased:": [*map(_line, events), *(m.line for m in self.users.values())],
            "These lose only their copy of its command, arguments, name or task:": [
                _line(old) for index, (old, _) in self.trimmed.items() if index not in self.events
            ],
            "These copies will remain; forget each that matters:": [*map(_line, self.copies)],
        }
        lines: list[str] = []
        for title, rows in sections.items():
            if not rows:
                continue
            lines.append(title)
            lines += [f"  {row}" for row in rows[:most]]
            if len(rows) > most:
                lines.append(f"  and {len(rows) - most:,} more")
        has_files = any(isinstance(e, WithOutput) and e.output.file for e in events)
        if has_files and not self.session:
            lines.append("Checkpoints keep files as they were. Forgetting the session prunes them.")
        has_facts = any(isinstance(e, Remembered) for e in events)
        if has_facts and (self.longterm.root / TEAM_FILE).exists():
            lines.append(f"{TEAM_FILE} is not changed, and may hold these facts too.")
        if self.users:
            lines.append("Other repositories keep what their sessions were told of it.")
        return lines or ["It is erased already."]

    def apply(self, repository: Repository) -> bool:
        """Erase. Return false if a reader kept the write-ahead log from being emptied."""
        whole = [(event, tombstone(event)) for event in self.events.values()]
        parts = [pair for index, pair in self.trimmed.items() if index not in self.events]
        with ExitStack() as claims:
            for session in sorted({old.index.session for old, _ in whole + parts} - {0}):
                claims.enter_context(self.store.driving(session))
            is_clean = self.store.rewrite(whole + parts, self.session)
            if self.session:
                prune(repository, self.store)
                layout.discard_session(repository, layout.name_of(self.store.uuid, self.session))
        if self.users:
            with self.longterm.users(write=True) as store:
                assert store
                is_clean &= store.rewrite(
                    [(m.event, tombstone(m.event)) for m in self.users.values()]
                )
        return is_clean


def plan(longterm: Memories, target: str, session: int | None = None) -> Erasure:
    """Work out what must go with a target: a user's memory, a whole session, or one record."""
    erasure = Erasure(longterm)
    store = erasure.store
    target = target.strip()
    named: list[Event]
    if memory_index(target).startswith("u"):
        memory = longterm.find(target)
        erasure.users = {} if memory.event.erased else {memory.index: memory}
        erasure.add(*store.derived_from(memory.index))
        named = [memory.event]
    elif re.fullmatch(r"s[0-9]+", target):
        found = store.session(target)
        erasure.session = found.id
        own = list(store.events(found.id, found.cut + 1))
        own += [event for child in store.children(found.id) for event in store.events(child.id)]
        erasure.add(*own)
        named = [event for event in own if isinstance(event, UserMessage | WithOutput)]
    else:
        record = store.resolve(target, session)
        named = [record, *(_made_by(record, store) if isinstance(record, ToolResult) else ())]
        erasure.add(*named)
    # A model that has read the record may cite something else for what it took from there.
    for copy in copies_of(named, store, erasure.events, erasure.trimmed):
        if isinstance(copy, Remembered) and copy.author in ("agent", "tool"):
            is_near = any(copy.index.session == event.index.session for event in named)
            if is_near and quotes(copy, named, store):
                erasure.add(copy)
    for memory in longterm.all():
        is_derived = memory.event.store and not memory.is_foreign and not memory.event.erased
        if is_derived and erasure.events.keys() & set(memory.event.sources):
            erasure.users[memory.index] = memory
            erasure.add(*store.derived_from(memory.index))
    # The call that proposed a memory has its words, but cannot have named it as a source.
    proposed = [
        e for e in erasure.events.values() if isinstance(e, Remembered | Reminder | BankEdit)
    ]
    for event in proposed:
        erasure.add(*_makers(event, store))
    erasure.copies = copies_of(named, store, erasure.events, erasure.trimmed)
    return erasure


def other_files(repository: Repository) -> list[Path]:
    """List the copies of the store that `doctor` has made."""
    return sorted(set(repository.store.parent.glob("*.db")) - {repository.store})


def _line(event: Event) -> str:
    return f"{event.index} {type_of(event)}: {one_line(describe(event), 100)}"


def _made_by(result: ToolResult, store: Store) -> Iterator[Event]:
    """Yield the fact, summary, blocks or checklist that a call made. They hold its very words."""
    if result.tool == "remember":
        yield from map(store.resolve, result.sources)
    following = store.events(result.index.session, result.index.number + 1)
    yield from takewhile(lambda event: isinstance(event, Block | Summary | Checklist), following)


def _makers(event: Event, store: Store) -> Iterator[Event]:
    """Yield the side calls that proposed a memory, a bank entry or a reminder, the latest first."""
    if (
        isinstance(event, Remembered)
        and event.operation in ("add", "update")
        and event.index.session
    ):
        roles = ("formation", "evolution")
    elif isinstance(event, BankEdit) or (isinstance(event, Reminder) and event.author == "model"):
        roles = ("memory", "memory")
    else:
        return
    number = event.index.number
    start = number - 3 * _AFTER_A_CALL
    for call in reversed(store.of_type(event.index.session, SideCall, start=start, end=number)):
        if isinstance(call, SideCall) and call.role in roles:
            yield call
            opens_pass = call.role == "memory" and "## Your bank" in call.prompt
            if call.role == "formation" or opens_pass:
                return

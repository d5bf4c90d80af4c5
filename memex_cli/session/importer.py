"""Store another agent's recording as a session, or add what it has gained since the last time.

A turn that the user took back stays in its session, and the recording goes on in a fork. A
sub-agent's recording becomes a child session. `overlap` tells what is new.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from memex_cli.core.recorder import Recorder
from memex_cli.errors import UsageError
from memex_cli.events import (
    Compacted,
    Configured,
    Delegated,
    Event,
    FilesChanged,
    Forked,
    Imported,
    Index,
    Reply,
    SideCall,
    Stopped,
    ToolResult,
    ToolSchema,
    Usage,
    UserMessage,
    WithOutput,
)
from memex_cli.events.usage import Bill, Spending
from memex_cli.memory.compaction import deferred
from memex_cli.memory.longterm.episodes import episode_of
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.overlap import Comparison
from memex_cli.store import Store
from memex_cli.store.turns import Turns
from memex_cli.text import readable
from memex_cli.transcripts import Transcript

_SHORT = 50  # Events.
_ROLE = "imported"
_TOOLS = (ToolSchema("read_experience", "", {}),)
_NOTE = (
    "This session was imported from {format}. Its context at each step is what memex would have "
    "sent but for the handovers, not what that agent did."
)


@dataclass
class Report:
    transcript: Transcript
    session: int | None = None
    added: int = 0
    note: str = ""
    is_refused: bool = False
    is_empty: bool = False
    children: list["Report"] = field(default_factory=list)

    def family(self) -> Iterator["Report"]:
        yield self
        for child in self.children:
            yield from child.family()


class Importer:
    def __init__(
        self, store: Store, redactor: Redactor, budget: int, is_live: bool = False
    ) -> None:
        """If it `is_live`, an unfinished last step waits, and no episode is recorded."""
        self.store = store
        self.redactor = redactor
        self.budget = budget
        self.is_live = is_live
        self.turns = Turns(store)

    async def add(
        self,
        transcript: Transcript,
        progress: Callable[[float], None] = lambda share: None,
        parent: int | None = None,
    ) -> Report:
        """Import a recording and its sub-agents', in transactions of about a second each.

        If one fails, the next import goes on from the last that was whole.
        """
        report = None
        while not report:
            if self.turns.is_over:
                await self.turns.pause()
            try:
                comparison = Comparison(self.store, self.redactor, transcript, self.is_live)
            except UsageError as error:
                return Report(transcript, note=str(error), is_refused=True)
            except OSError as error:
                note = f"Cannot read {transcript.path}: {error.strerror}."
                return Report(transcript, note=note, is_refused=True)
            report = await _Import(self, transcript, comparison, parent).run(progress)
        # A step that is held back may have the call that a sub-agent belongs to.
        if report.session and not (report.note or transcript.steps.is_holding):
            for child in transcript.children():
                report.children.append(await self.add(child, parent=report.session))
        transcript.release()
        return report


class _Import:
    """The writing of what is new in one recording."""

    _recorder: Recorder

    def __init__(
        self, importer: Importer, transcript: Transcript, comparison: Comparison, parent: int | None
    ) -> None:
        self._importer = importer
        self._store = importer.store
        self._transcript = transcript
        self._comparison = comparison
        self._parent = parent
        self._claims = ExitStack()
        self._counted = Usage()

    async def run(self, progress: Callable[[float], None]) -> Report | None:
        """Return None if another process was first, and the recording must be compared again."""
        transcript, comparison = self._transcript, self._comparison
        overlap, redactor = comparison.overlap, self._importer.redactor
        if not (overlap or comparison.end):
            return Report(transcript, note="it holds no messages", is_empty=True)
        if overlap:
            home = self._store.session(overlap.earlier.index.session)
            if home.state == "erased":
                return Report(transcript, home.id, note="it was erased")
            lacks_episode = overlap.earlier.is_live and not self._importer.is_live
            is_owed = lacks_episode and not self._is_resumed(overlap.earlier)
            if not (is_owed or comparison.has_news):
                return Report(transcript, home.id)
        turns = self._importer.turns
        with self._claims, ExitStack() as turn:
            turn.enter_context(self._store.atomically())
            if comparison.is_stale:
                return None
            self._open()
            added = 0
            for position, draft in _with_secrets_known(comparison.new_drafts(), redactor):
                # Each mark takes an index, so a short recording gets none but the last.
                if isinstance(draft, Reply) and position and added >= _SHORT and turns.is_over:
                    self._recorder.record(self._mark_before(position, draft))
                    turn.close()
                    await turns.pause()
                    turn.enter_context(self._store.atomically())
                self._record(position, draft)
                added += 1
                progress(position / comparison.end)
            self._close()
        return Report(transcript, self._recorder.session, added)

    def _mark_before(self, position: int, draft: Event) -> Imported:
        return replace(self._comparison.mark(position), used=self._counted, time=draft.time)

    def _is_resumed(self, mark: Imported) -> bool:
        return bool(self._store.of_type(mark.index.session, Configured, start=mark.index.number))

    def _open(self) -> None:
        """Claim the session to import into: a new one, the earlier import's, or a fork of that."""
        overlap = self._comparison.overlap
        place = self._transcript.place
        if overlap is None:
            self._enter(self._new_session())
            # With no model of its own, `resume` picks one as `run` does.
            note = _NOTE.format(format=self._transcript.format)
            budget, root = self._importer.budget, readable(place.folder)
            self._recorder.record(
                Configured("", budget, "indexed", note, _TOOLS, root=root, time=place.time)
            )
            return
        mark = overlap.earlier
        if overlap.parting:
            self._fork(mark.index.session, overlap.parting)
        elif self._is_resumed(mark):  # Both agents have gone on, so each gets a branch.
            self._fork(mark.index.session, mark.index)
        else:
            self._enter(mark.index.session)
        if mark.used and not overlap.parting:
            self._counted = mark.used
        else:
            calls = self._store.of_type(self._recorder.session, SideCall)
            spent = Bill(calls).roles.get(_ROLE, Spending())
            self._counted = Usage(spent.input, spent.output, spent.cached, cost=spent.cost)

    def _new_session(self) -> int:
        store, place = self._store, self._transcript.place
        parent = self._parent
        if not parent and place.parent:
            name = self._comparison.hashed(place.parent)
            marks = store.everywhere(Imported, latest=True)
            homes = [m.index.session for m in marks if isinstance(m, Imported) and m.name == name]
            parent = homes[-1] if homes and store.session(homes[-1]).state != "erased" else None
        if not parent:
            return store.create_session(started=place.time)
        reply, call_id = self._delegation(parent)
        opening = Delegated(
            place.agent or "sub-agent", call_id, reply.step if reply else 0, time=place.time
        )
        owner = reply.index.session if reply else parent
        return store.create_child(owner, self._importer.redactor.event(opening))

    def _delegation(self, parent: int) -> tuple[Reply | None, str]:
        """Find the call that began a sub-agent: the one named, or a free one with its task."""
        store = self._store
        said = (draft.text for draft in self._transcript.drafts() if isinstance(draft, UserMessage))
        task = self._importer.redactor.text(next(said, ""))
        siblings = (child for owner, _ in store.lineage(parent) for child in store.children(owner))
        taken = {one.call_id for child in siblings for one in store.of_type(child.id, Delegated)}
        named = self._transcript.call_id
        for reply in store.of_type(parent, Reply):
            for call in reply.calls:
                has_task = task and task in call.arguments.values() and call.id not in taken
                if call.id == named or (has_task and not named):
                    return reply, call.id
        return None, ""

    def _enter(self, session: int) -> None:
        self._claims.enter_context(self._store.driving(session))
        self._recorder = Recorder(self._store, session, self._importer.redactor)

    def _fork(self, home: int, origin: Index, moment: float = 0) -> None:
        if self._store.session(origin.session).state == "erased":
            origin = Index.of(home, origin.number)  # Which inherits it.
        self._enter(self._store.create_session(origin, moment))
        self._recorder.record(Forked(self._recorder.context.step, sources=(origin,), time=moment))

    def _record(self, position: int, draft: Event) -> None:
        recorder = self._recorder
        if isinstance(draft, Forked):
            self._rewind(position, draft)
            return
        if isinstance(draft, Compacted):
            self._compact(draft)
            return
        if isinstance(draft, Reply) and recorder.context.is_full:
            recorder.record(replace(deferred.at_budget(recorder.context), time=draft.time))
        elif isinstance(draft, ToolResult):
            draft = self._transcript.whole(draft)
        recorder.record(placed(draft, recorder))

    def _rewind(self, position: int, draft: Forked) -> None:
        """End the session, and go on in a fork from before the messages that were taken back."""
        recorder = self._recorder
        taken_back = self._store.of_type(recorder.session, UserMessage)[-draft.step :]
        if taken_back:
            stop = Stopped(
                "interrupted", "The user rewound.", f"s{recorder.session}", time=draft.time
            )
            recorder.record(self._mark_before(position, draft), stop)
            first = taken_back[0].index
            self._fork(recorder.session, Index.of(first.session, first.number - 1), draft.time)

    def _compact(self, draft: Compacted) -> None:
        """Record the agent's own compaction, and what it dropped."""
        store, session, context = self._store, self._recorder.session, self._recorder.context
        replies = [one for one in store.of_type(session, Reply) if not one.sources]
        kept_replies = replies[-draft.cut :] if draft.cut else []
        cut = (kept_replies[0].index if kept_replies else context.next_index).number
        earlier = [one for one in store.of_type(session, Compacted) if one.cause == "client"]
        start = max((one.sources[-1].number for one in earlier if one.sources), default=0) + 1
        dropped = store.of_type(session, UserMessage, Reply, ToolResult, start=start, end=cut - 1)
        made = deferred.at(context, "client", cut, tuple(event.index for event in dropped))
        self._recorder.record(replace(made, time=draft.time))

    def _close(self) -> None:
        """Record the episode, the usage, the fingerprints and the stop that end an import."""
        recorder, steps = self._recorder, self._transcript.steps
        is_done = recorder.context.answer or steps.is_finished
        stop = Stopped("done" if is_done else "interrupted", session=f"s{recorder.session}")
        last: list[Event | None] = [
            None
            if self._importer.is_live
            else episode_of(self._store, recorder.context, stop.reason),
            self._unbilled(),
            replace(self._comparison.mark(), used=steps.usage),
            stop,
        ]
        recorder.record(*(replace(event, time=steps.time) for event in last if event))

    def _unbilled(self) -> SideCall | None:
        """Return what the agent reported beyond what earlier imports have counted."""
        total, counted = self._transcript.steps.usage, self._counted
        cost = (total.cost or 0) - (counted.cost or 0)
        rest = Usage(
            input=max(total.input - counted.input, 0),
            output=max(total.output - counted.output, 0),
            cache_read=max(total.cache_read - counted.cache_read, 0),
            cost=cost if cost > 0 else None,
        )
        text = f"All that {self._transcript.format} reported for its own requests."
        return SideCall(_ROLE, text, rest) if rest != Usage() else None


def _with_secrets_known(
    drafts: Iterator[tuple[int, Event]], redactor: Redactor
) -> Iterator[tuple[int, Event]]:
    """Pass drafts on, but show the redactor the calls inside a script before the script's result.

    That repeats what they printed, and only their commands tell that it was a secret.
    """
    held: list[tuple[int, Event]] = []
    for position, draft in drafts:
        if not isinstance(draft, ToolResult | FilesChanged):
            yield from [*held, (position, draft)]
            held = []
        elif held or (isinstance(draft, ToolResult) and draft.tool == "exec"):
            if held and isinstance(draft, ToolResult):
                redactor.output(draft.output)
            held.append((position, draft))
        else:
            yield position, draft
    yield from held


def placed(draft: Event, recorder: Recorder) -> Event:
    """Give a draft what depends on its place in the session: its step, or its preview."""
    context = recorder.context
    if isinstance(draft, Reply):
        return replace(draft, step=context.step + 1, counted=context.size)
    if isinstance(draft, FilesChanged):
        return replace(draft, step=context.step)
    if not isinstance(draft, WithOutput):
        return draft
    job = context.next_index if draft.output.exit_code is not None else None
    return replace(draft, output=recorder.present(replace(draft.output, job=job)))

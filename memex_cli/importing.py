"""Store another agent's recording as a session, or add what it has gained since the last time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from memex_cli import previews
from memex_cli.events import (
    Configured,
    Event,
    FilesChanged,
    Forked,
    Imported,
    Reply,
    Stopped,
    ToolSchema,
    WithOutput,
    to_json,
)
from memex_cli.memory.indexed import Indexed
from memex_cli.memory.lasting.episodes import episode_of
from memex_cli.policies import Policies
from memex_cli.recorder import Recorder
from memex_cli.store import Store
from memex_cli.text import hash_of, readable
from memex_cli.transcripts import Transcript
from memex_cli.workspace.redaction import Redactor

_PRINT = 6  # Hex digits for each event.
_NOTE = (
    "This session was imported from {format}. Its context at each step is what memex would have "
    "sent, not what that agent did."
)


@dataclass
class Report:
    transcript: Transcript
    session: int | None = None
    added: int = 0
    note: str = ""


@dataclass
class _Overlap:
    """How far an earlier import agrees with the recording, and what it has beyond that."""

    earlier: Imported
    same: int
    rest: set[str] = field(default_factory=set)


class Importer:
    def __init__(self, store: Store, redactor: Redactor, budget: int) -> None:
        self._store, self._redactor, self._budget = store, redactor, budget
        self._salt = store.uuid

    def _print(self, draft: Event) -> str:
        """Short and salted, since it outlives erasure so that no import brings a record back."""
        return hash_of(self._salt + to_json(replace(draft, time=0)))[:_PRINT]

    async def add(
        self, transcript: Transcript, progress: Callable[[], None] = lambda: None
    ) -> Report:
        """Import all of it or, if anything fails, none."""
        # Read once without writing, which also finds a line past the limits before any work.
        prints = "".join(map(self._print, transcript.events()))
        if not prints:
            return Report(transcript, note="it holds no messages")
        began = transcript.place.time
        with ExitStack() as stack:
            stack.enter_context(self._store.atomically())
            overlap = self._overlap(transcript.format, prints, began)
            home = overlap and self._store.session(overlap.earlier.index.session)
            if (
                overlap
                and home
                and (home.state == "erased" or overlap.same * _PRINT == len(prints))
            ):
                return Report(transcript, home.id, note="it was erased" * (home.state == "erased"))
            recorder = self._open(transcript, overlap, stack)
            added = await self._record(
                self._news(transcript, overlap, recorder), recorder, progress
            )
            self._close(
                transcript,
                recorder,
                Imported(transcript.format, transcript.steps.model, began, prints),
            )
        return Report(transcript, recorder.session, added)

    def _overlap(self, form: str, prints: str, began: float) -> _Overlap | None:
        """A recording goes on from an import that it agrees with, but for that one's last step."""
        best = None
        for earlier in self._store.everywhere(Imported, latest=True):
            assert isinstance(earlier, Imported)
            if (earlier.format, earlier.began, earlier.prints[:_PRINT]) != (
                form,
                began,
                prints[:_PRINT],
            ):
                continue
            old = [earlier.prints[at : at + _PRINT] for at in range(0, len(earlier.prints), _PRINT)]
            same = next(
                (n for n, one in enumerate(old) if not prints.startswith(one, n * _PRINT)), len(old)
            )
            is_whole = same == len(old) or same * _PRINT == len(prints)
            # Only the time tells a step that has since grown from another run of the same task.
            if (is_whole or (began and same >= earlier.last_step)) and (
                not best or same >= best.same
            ):
                best = _Overlap(earlier, same, set(old[same:]))
        return best

    def _open(self, transcript: Transcript, overlap: _Overlap | None, stack: ExitStack) -> Recorder:
        store = self._store
        if overlap is None:
            place = transcript.place
            recorder = Recorder(store, store.create_session(started=place.time), self._redactor)
            note, tools = (
                _NOTE.format(format=transcript.format),
                (ToolSchema("read_experience", "", {}),),
            )
            # With no model of its own, `resume` picks one as `run` does.
            recorder.record(
                Configured(
                    "",
                    self._budget,
                    "indexed",
                    note,
                    tools,
                    root=readable(place.folder),
                    time=place.time,
                )
            )
            return recorder
        mark = overlap.earlier.index
        if not store.of_type(mark.session, Configured, start=mark.number):
            stack.enter_context(store.driving(mark.session))
            return Recorder(store, mark.session, self._redactor)
        # Both agents have gone on from there, so each gets a branch.
        recorder = Recorder(store, store.create_session(mark), self._redactor)
        recorder.record(Forked(recorder.context.step, sources=(mark,)))
        return recorder

    def _news(
        self, transcript: Transcript, overlap: _Overlap | None, recorder: Recorder
    ) -> Iterator[Event]:
        if overlap is None:
            yield from transcript.events()
            return
        last = self._store.latest(recorder.session, Reply)
        known = {call.id for call in last.calls} if isinstance(last, Reply) else set()
        for position, draft in enumerate(
            islice(transcript.events(), overlap.same, None), overlap.same
        ):
            if (
                isinstance(draft, Reply)
                and isinstance(last, Reply)
                and position == overlap.earlier.last_step
            ):
                calls = tuple(call for call in draft.calls if call.id not in known)
                yield replace(draft, text=draft.text.removeprefix(last.text).strip(), calls=calls)
            elif (mark := self._print(draft)) in overlap.rest:
                overlap.rest.remove(mark)
            else:
                yield draft

    async def _record(
        self, drafts: Iterator[Event], recorder: Recorder, progress: Callable[[], None]
    ) -> int:
        """Compact along the way, so that a resume or a look at one step reads little of the log."""
        policies, added = Policies(recorder, [Indexed(self._store)]), 0
        for draft in drafts:
            if isinstance(draft, Reply):
                await policies.before_request()  # A step too large for the budget is still kept.
            recorder.record(placed(draft, recorder))
            added += 1
            progress()
        return added

    def _close(self, transcript: Transcript, recorder: Recorder, mark: Imported) -> None:
        stop = Stopped(
            "done" if recorder.context.answer else "interrupted", session=f"s{recorder.session}"
        )
        episode = episode_of(self._store, recorder.context, stop.reason)
        last: list[Event] = [
            *filter(None, [episode]),
            replace(mark, last_step=transcript.steps.last_step),
            stop,
        ]
        recorder.record(*(replace(event, time=transcript.steps.time) for event in last))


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
    output = recorder.redactor.output(replace(draft.output, job=job))
    return replace(draft, output=previews.present(output, context))

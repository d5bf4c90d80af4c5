"""The scrolling record of the chat: a block for each event that a person would want to see."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from textual.containers import VerticalScroll
from textual.widget import Widget

from memex_cli.checkpoints.changes import aftermath
from memex_cli.core.family import DELEGATE
from memex_cli.events import (
    NEAR_BUDGET,
    Bookkeeping,
    CallStarted,
    Changed,
    Checklist,
    Compacted,
    Damaged,
    Delegated,
    Event,
    FilesChanged,
    HookRan,
    Index,
    Instructed,
    JobEnded,
    Notice,
    Pinned,
    Recalled,
    Remembered,
    Reminder,
    Reply,
    Retired,
    Stopped,
    ToolResult,
    UserCommand,
    UserMessage,
    WithOutput,
    text_of,
    type_of,
)
from memex_cli.events.describe import describe, label_of
from memex_cli.memory.compaction import pins
from memex_cli.tools.jobs import Job
from memex_cli.tui.chat.blocks import LIVE_LINES, Answer, Running, Thinking, Words, clipped
from memex_cli.tui.chat.children import ChildProgress
from memex_cli.tui.chat.folds import CallFold, Fold, Thought
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.viewer import Inset

KEPT = 120  # Blocks. Each is laid out at every change, and the inspector has the rest.
_MESSAGE_LINES = 12
_DIFFS = 10  # Those that are loaded for a session that is reopened.
_POLL_SECONDS = 0.25


class Conversation(VerticalScroll, can_focus=False):
    _answer: Answer | None = None

    def __init__(self, jobs: Callable[[], list[tuple[Index, Job]]]) -> None:
        super().__init__()
        self._jobs = jobs
        self._last = 0  # The number of the latest event.
        self._thinking: Thinking | None = None
        self._children: dict[int, ChildProgress] = {}  # Those at work, by their sessions.
        self._call: Running | None = None
        self._result: CallFold | None = None  # The latest, to which changes belong.
        self._started: list[CallStarted] = []  # The calls that have yet to get a result.
        self._changed_tests: tuple[str, ...] = ()
        self._changes: list[Changed] = []  # Of the run under way.

    def on_mount(self) -> None:
        self.set_interval(_POLL_SECONDS, self._show_output)

    async def _show_output(self) -> None:
        """Show the latest lines of the command that the agent is waiting for."""
        awaited = {one.subject for one in self._started if one.tool == "job"}
        for index, job in self._jobs():
            if index.number > self._last or index in awaited:
                if not self._call:  # The user's own command or check has no event at its start.
                    self._call = Running("", job.redactor.text(job.command))
                    self.mount(self._call)
                self._call.show(job.latest_lines(LIVE_LINES))

    async def replace(self, events: Iterable[Event], opening: str = "") -> None:
        self._answer = self._call = self._thinking = self._result = None
        self._changed_tests = ()
        self._changes = []
        self._started = []
        await self.remove_children()
        blocks = [block for event in events for block in self._blocks(event)][-KEPT:]
        await self.mount_all([Words(opening, "welcome"), *blocks] if opening else blocks)
        for block in [one for one in blocks if isinstance(one, CallFold) and one.changes][-_DIFFS:]:
            block.load_changes()
        self.anchor()

    async def add(self, block: Widget) -> None:
        await self.mount(block)
        if len(self.children) > KEPT * 1.25:
            await self.remove_children(self.children[:-KEPT])
            await self.mount(Words("Earlier steps are in the inspector.", "note"), before=0)

    async def note(self, text: str, kind: str = "note") -> None:
        await self.add(Words(text, kind))

    async def table(self, rows: Mapping[str, str]) -> None:
        """Show texts under their headings, which hang at the left."""
        indent = max(map(len, rows)) + 2
        pieces = [Passage(text, MUTED, indent=indent, label=name) for name, text in rows.items()]
        await self.add(Inset(pieces))

    async def stream(self, text: str) -> None:
        if not self._answer:
            self._answer = Answer()
            await self.add(self._answer)
        await self._answer.write(text)

    async def show_child(self, event: Event) -> None:
        session = event.index.session
        if isinstance(event, Delegated):
            self._children[session] = ChildProgress(event)
            await self.add(self._children[session])
        if session in self._children:
            self._children[session].observe(event)
        if isinstance(event, Stopped):
            self._children.pop(session, None)

    async def think(self, text: str) -> None:
        if not self._thinking:
            self._thinking = Thinking()
            await self.add(self._thinking)
        self._thinking.write(text)

    async def _end_thinking(self, event: Event | None = None) -> None:
        """Put a reply's reasoning, folded, in the place where it has streamed."""
        thinking, self._thinking = self._thinking, None
        if isinstance(event, Reply) and event.reasoning.strip():
            await self.mount(Thought(event), before=thinking or self._answer)
        if thinking:
            await thinking.remove()

    async def void(self) -> None:
        """Take back a reply that never came to be recorded."""
        await self._end_thinking()
        answer = self._answer
        if answer:
            self._answer = None
            await answer.remove()

    async def show(self, event: Event) -> None:
        self._last = event.index.number if event.index else self._last
        await self._end_thinking(event)
        answer = self._answer
        if isinstance(event, Reply) and event.text.strip() and answer:
            self._answer = None
            await answer.finish(clipped(event.text, event.index))
            return
        await self.void()
        if self._call:
            call, self._call = self._call, None
            await call.remove()
        for block in self._blocks(event, is_live=True):
            await self.add(block)
        if self._result and self._result.changes[-1:] == [event]:
            self._result.load_changes()
        if isinstance(event, CallStarted):
            self._started.append(event)
        elif isinstance(event, Stopped):
            self._started = []
        elif isinstance(event, ToolResult):
            self._started = [one for one in self._started if one.call_id != event.call_id]
        if self._started and self._started[0].tool != DELEGATE:  # Its result comes next.
            self._call = Running(self._started[0].tool, self._started[0].subject)
            await self.add(self._call)

    def _blocks(self, event: Event, is_live: bool = False) -> Iterator[Widget]:
        block = _block(event, is_live)
        if isinstance(event, Reply) and event.reasoning.strip() and not is_live:
            yield Thought(event)
        if block:
            yield block
        self._note_changes(event, block)
        if isinstance(event, Changed):
            # An undo of both git's state and files is two events, and goes by the first.
            if event.undoes and not any(e.undoes == event.undoes for e in self._changes):
                yield Words(f"Undone. To reverse this: /undo {event.index}", "note")
            self._changes.append(event)
        if isinstance(event, Stopped):
            lines = aftermath(self._changes, event.lost)
            self._changes = []
            if lines:
                yield Words("\n".join(lines), "warning")
        # Every stop lists the session's changed tests, so only a list that differs is news.
        if isinstance(event, Stopped) and event.changed_tests != self._changed_tests:
            self._changed_tests = event.changed_tests
            if event.changed_tests:
                yield Words(f"Tests changed: {', '.join(event.changed_tests)}", "warning")

    def _note_changes(self, event: Event, block: Widget | None) -> None:
        """Give a change to the result of the call that made it."""
        if isinstance(event, WithOutput | Reply | Stopped):
            self._result = block if isinstance(block, CallFold) else None
        is_own = isinstance(event, FilesChanged) and not (
            event.doubt or event.undoes or event.moved
        )
        if is_own and self._result and isinstance(event, FilesChanged):
            self._result.changes.append(event)


def _block(event: Event, is_live: bool = False) -> Widget | None:  # noqa: C901 (a case for each)
    match event:
        case UserMessage():
            return Words(clipped(event.text, event.index, _MESSAGE_LINES), "user")
        case Reply() if event.text.strip():
            return Answer(clipped(event.text, event.index))
        case UserCommand():
            return Fold(event, is_open=is_live)
        case Compacted() if event.cause != "step":
            return Fold(event, is_open=is_live and event.cause == "user")
        case Reminder() if event.author not in (NEAR_BUDGET, "changed"):
            return Fold(event)
        case Recalled() if event.lines:
            return Fold(event)
        case Instructed() if event.kind != "mode":
            return Fold(event)
        case HookRan() if event.note:
            return Words(f"{event.index} {event.hook} hook: {event.note}", "warning")
        case JobEnded() if event.output.status.startswith("ended with"):  # The user has left.
            return None
        case Checklist():
            return Words(f"Checklist, {event.tally}\n{event.text}", "checklist")
        case ToolResult(tool="update_plan") if not event.output.failed:
            return None
        case ToolResult():
            return CallFold(event)
        case Remembered() | Retired():
            return Words(f"{event.index} {type_of(event)}\n{describe(event)}", "memory")
        case Notice() | Instructed() | HookRan():  # These are for the model.
            return None
        case Pinned(origin=pins.PLAN):
            return Words(f"The plan, {event.sources[0]}, stays in the agent's view.", "note")
        case Pinned() | Damaged():
            return Words(f"{event.index} {text_of(event)}", "note")
        case Stopped() if event.message:
            return Words(event.message, "note" if event.reason == "interrupted" else "error")
        case Reply() | Compacted() | Recalled() | Reminder() | Stopped():  # With nothing to tell.
            return None
    if isinstance(event, WithOutput):
        return Fold(event)
    if isinstance(event, Bookkeeping):
        return None
    return Words(f"{event.index} {label_of(event)}\n{describe(event)}", "note")

"""The scrolling record of the chat: a block for each event that a person would want to see."""

from collections.abc import Iterable, Iterator

from textual.containers import VerticalScroll
from textual.widget import Widget

from memex_cli.checkpoints.changes import aftermath
from memex_cli.events import (
    NEAR_BUDGET,
    Bookkeeping,
    CallStarted,
    Changed,
    Compacted,
    Damaged,
    Event,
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
from memex_cli.tui.chat.blocks import Answer, Fold, Running, Words, clipped

KEPT = 120  # Blocks. Each is laid out at every change, and the inspector has the rest.
_MESSAGE_LINES = 30


class Conversation(VerticalScroll, can_focus=False):
    _answer: Answer | None = None

    def __init__(self) -> None:
        super().__init__()
        self._call: Running | None = None
        self._started: list[CallStarted] = []  # The calls that have yet to get a result.
        self._changed_tests: tuple[str, ...] = ()
        self._changes: list[Changed] = []  # Of the run under way.

    async def replace(self, events: Iterable[Event], opening: str = "") -> None:
        self._answer = self._call = None
        self._changed_tests = ()
        self._changes = []
        self._started = []
        await self.remove_children()
        blocks = [block for event in events for block in self._blocks(event)][-KEPT:]
        await self.mount_all([Words(opening, "welcome"), *blocks] if opening else blocks)
        self.anchor()

    async def add(self, block: Widget) -> None:
        await self.mount(block)
        if len(self.children) > KEPT * 1.25:
            await self.remove_children(self.children[:-KEPT])
            await self.mount(Words("Earlier steps are in the inspector.", "note"), before=0)

    async def note(self, text: str, kind: str = "note") -> None:
        await self.add(Words(text, kind))

    async def stream(self, text: str) -> None:
        if not self._answer:
            self._answer = Answer()
            await self.add(self._answer)
        await self._answer.write(text)

    async def void(self) -> None:
        """Take back a reply that never came to be recorded."""
        answer = self._answer
        if answer:
            self._answer = None
            await answer.remove()

    async def show(self, event: Event) -> None:
        answer = self._answer
        if isinstance(event, Reply) and event.text.strip() and answer:
            self._answer = None
            await answer.finish(clipped(event.text, event.index))
            return
        await self.void()
        if self._call:
            await self._call.remove()
            self._call = None
        for block in self._blocks(event, is_live=True):
            await self.add(block)
        if isinstance(event, CallStarted):
            self._started.append(event)
        elif isinstance(event, Stopped):
            self._started = []
        elif isinstance(event, ToolResult):
            self._started = [one for one in self._started if one.call_id != event.call_id]
        if self._started:  # Of several reads, the one whose result comes next.
            self._call = Running(self._started[0].tool, self._started[0].subject)
            await self.add(self._call)

    def _blocks(self, event: Event, is_live: bool = False) -> Iterator[Widget]:
        block = _block(event, is_live)
        if block:
            yield block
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
        case Reminder() if event.author != NEAR_BUDGET:
            return Words(f"{event.index} reminder ({event.author})\n{event.text}", "reminder")
        case Recalled() if event.lines:
            return Words(f"{event.index} recalled\n{event.text}", "memory")
        case Remembered() | Retired():
            return Words(f"{event.index} {type_of(event)}\n{describe(event)}", "memory")
        case Notice() | Pinned() | Damaged():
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

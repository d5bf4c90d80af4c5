"""What the model sees at one point of a session, and the request that is made of it.

A `Context` is a value. `fold` makes each from the one before, and nothing else changes it.

Lengths come in two units. A *size* is memex's own count of tokens. *Tokens* are a size scaled to
what the model has reported, and are what the budget is measured in.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from memex_cli import images
from memex_cli.events import (
    Attached,
    Block,
    Call,
    CallStarted,
    Checked,
    Compacted,
    Configured,
    Damaged,
    Environment,
    HookRan,
    Index,
    Instructed,
    JobEnded,
    Notice,
    Pinned,
    Recalled,
    Reminder,
    Reply,
    ToolResult,
    UserCommand,
    UserMessage,
    to_json,
)
from memex_cli.protocols import Message, Request
from memex_cli.text import tokens

FRAMING = 12  # Tokens that a wire format spends on a message, a call or a tool.
# Text that the model has not counted yet may be denser than the text that it has.
_UNMEASURED_MARGIN = 0.3

# The events that can become a message to the model.
Visible = (
    UserMessage
    | Attached
    | Reply
    | ToolResult
    | Block
    | JobEnded
    | Environment
    | Checked
    | UserCommand
    | Notice
    | Instructed
    | HookRan
    | Reminder
    | Pinned
    | Recalled
    | Damaged
)


@dataclass(frozen=True)
class Entry:
    """An event in view."""

    event: Visible
    message: Message  # What is sent for it, which a compaction may have shortened.

    @cached_property
    def size(self) -> int:
        return self.size_by(tokens.count)

    def size_by(self, count: Callable[[str], int]) -> int:
        message = self.message
        size = FRAMING + count(message.text)
        size += sum(FRAMING + count(call.name + to_json(call.arguments)) for call in message.calls)
        size += sum(images.tokens_of(image.width, image.height) for image in message.images)
        if isinstance(self.event, Reply) and message.native:  # Its reasoning goes back with it.
            size += max(self.event.usage.reasoning, count(self.event.reasoning))
        return size

    @property
    def number(self) -> int:
        return self.event.index.number


@dataclass(frozen=True)
class Fixed:
    """The texts that open every request, by part, each after the framing that it takes."""

    texts: tuple[tuple[str, int, str], ...] = ()

    @classmethod
    def of(cls, setup: Configured) -> "Fixed":
        texts = [("system", FRAMING, setup.system)]
        texts += [("tools", FRAMING, to_json(schema)) for schema in setup.tools]
        texts += [("overview", FRAMING, setup.overview), ("instructions", 0, setup.instructions)]
        return cls((*texts, *([("skills", 0, setup.skills)] if setup.skills else [])))

    @cached_property
    def sizes(self) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for part, framing, text in self.texts:
            sizes[part] += framing + tokens.count(text)
        return sizes

    def size_by(self, count: Callable[[str], int]) -> int:
        return sum(framing + count(text) for _, framing, text in self.texts)


@dataclass(frozen=True)
class Context:
    """A fixed part, then the last compaction's handover, then the entries since."""

    # The model, the budget, and the fixed part: prompt, tools, overview, instructions and skills.
    setup: Configured = field(default_factory=lambda: Configured("", 0, "", "", ()))
    fixed: Fixed = Fixed()
    compaction: Compacted | None = None  # The latest, whose parts stand in for what it hid.
    compacted: dict[str, int] = field(default_factory=dict)  # The size of each of its parts.
    entries: tuple[Entry, ...] = ()  # The oldest first.
    step: int = 0  # How many replies the session has had.
    scale: float = 1.0  # The model's count of the last request, over our own.
    measured: int = 0  # How much of the size that count covered.
    last: Index = field(default_factory=Index)  # The latest event, whether or not it is in view.
    open_calls: tuple[Call, ...] = ()  # Those of the last reply that have no result yet.
    started: dict[str, CallStarted] = field(default_factory=dict)  # Of those, by the call's id.
    is_damaged: bool = False  # Damage or erasure has changed what earlier reasoning was bound to.
    wants_compaction: bool = False  # The model has written a summary to replace its steps.

    def request(self) -> Request:
        """Return what the model is sent next. Between compactions, each extends the last."""
        # Files that others can edit speak as the user, never as the system.
        opening = [self.setup.overview, self.setup.instructions, self.setup.skills]
        if self.compaction:
            opening.append(self.compaction.text)
        messages = [Message("user", text) for text in opening if text]
        messages += [entry.message for entry in self.entries]
        return Request(self.setup.system, self.setup.tools, _joined(messages))

    # How large it is

    @property
    def fixed_size(self) -> int:
        return self.fixed.sizes.total()

    @cached_property
    def size(self) -> int:
        return self.fixed_size + sum(self.compacted.values()) + size_of(self.entries)

    @property
    def tokens(self) -> int:
        return math.ceil(self.size * self.scale)

    @property
    def capacity(self) -> int:
        """The budget, as a size."""
        return int(self.setup.budget / self.scale)

    @property
    def is_full(self) -> bool:
        """Whether the next request could pass the budget."""
        return self.lacks_room_for(0)

    def lacks_room_for(self, size: int) -> bool:
        if not (self.step or self.compaction):  # A first request seldom needs counting.
            parts: list[Fixed | Entry] = [self.fixed, *self.entries]
            most = sum(part.size_by(tokens.at_most) for part in parts)
            if most + size <= self.capacity * 0.99:
                return False
        unmeasured = max(self.size - self.measured, 0)
        return self.size + size + _UNMEASURED_MARGIN * unmeasured > self.capacity * 0.99

    def tokens_by_part(self) -> dict[str, int]:
        sizes = self.fixed.sizes + Counter(self.compacted)
        names = {"user": "messages", "assistant": "replies", "tool": "results"}
        for entry in self.entries:
            is_reminder = isinstance(entry.event, Reminder)
            sizes["reminders" if is_reminder else names[entry.message.role]] += entry.size
        return {name: round(size * self.scale) for name, size in sizes.items()}

    # What is in it

    @property
    def next_index(self) -> Index:
        return Index.of(self.last.session, self.last.number + 1)

    @property
    def answer(self) -> Reply | None:
        """The last reply, if it made no call and nothing has been said to the model since."""
        last = self.entries[-1].event if self.entries else None
        if isinstance(last, Reply) and not last.calls and last.ending != "refused":
            return last
        return None

    @property
    def unsent(self) -> list[Entry]:
        """The entries after the last reply, the newest first."""
        return list(takewhile(lambda e: not isinstance(e.event, Reply), reversed(self.entries)))

    @property
    def newest_step(self) -> tuple[Entry, ...]:
        """The last reply and all that has come since. It is empty if no reply is in view."""
        count = len(self.unsent)
        return self.entries[-count - 1 :] if count < len(self.entries) else ()

    def offers(self, tool: str) -> bool:
        return any(schema.name == tool for schema in self.setup.tools)

    def shows(self, text: str) -> bool:
        if self.compaction and text in self.compaction.text:
            return True
        return any(text in entry.message.text for entry in self.entries)

    def steps(self) -> list[tuple[Entry, ...]]:
        """Group the entries so that a reply stays with its results."""
        groups: list[tuple[Entry, ...]] = []
        for entry in self.entries:
            earlier = groups.pop() if entry.message.role == "tool" else ()
            groups.append((*earlier, entry))
        return groups


def size_of(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _joined(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Join the messages that cannot stand alone to the one before them."""
    joined: list[Message] = []
    for message in messages:
        # Many chat templates refuse two user messages in a row.
        follows_user = message.role == "user" and joined and joined[-1].role == "user"
        adds_to_result = message.role == "tool" and not message.call_id
        if follows_user or adds_to_result:
            last = joined[-1]
            text = f"{last.text}\n\n{message.text}"
            joined[-1] = replace(last, text=text, images=last.images + message.images)
        else:
            joined.append(message)
    return tuple(joined)

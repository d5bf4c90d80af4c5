"""Events as JSON, and as the text that an index stands for."""

from typing import Any

import msgspec

from memex_cli.events.git_words import describe_git_change
from memex_cli.events.records import (
    Attached,
    BankEdit,
    Block,
    CallStarted,
    Checked,
    Configured,
    Event,
    FilesChanged,
    Forked,
    GitChanged,
    JobEnded,
    Learned,
    Pinned,
    Reply,
    Retired,
    Silence,
    Stopped,
    ToolResult,
    UserCommand,
)

ERASED = "[erased]"

_decoder = msgspec.json.Decoder(Event, dec_hook=lambda kind, value: kind(value))


def to_builtins(value: object) -> Any:
    """Convert events and their fields to what JSON can hold."""
    return msgspec.to_builtins(value, enc_hook=str, str_keys=True)


def to_json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()


def from_json(body: str | bytes) -> Event:
    event: Event = _decoder.decode(body)
    return event


def text_of(event: Event) -> str:  # noqa: C901 (one case for each type)
    """Return the evidence of an event that has no archived output."""
    match event:
        case _ if event.erased:
            return ERASED
        case Learned():
            return f"up to s{event.index.session}.{event.until}"
        case Retired():
            return event.reason
        case Configured():
            pieces = [event.system, event.overview, event.instructions]
            return "\n\n".join(piece for piece in pieces if piece)
        case Reply():
            calls = [f"{call.name} {call.raw or to_json(call.arguments)}" for call in event.calls]
            return event.raw or "\n".join(piece for piece in (event.text, *calls) if piece)
        case CallStarted():
            return event.subject
        case FilesChanged():
            return "\n".join(dict.fromkeys((*event.files, *event.lost)))
        case GitChanged():
            return "\n".join(map(describe_git_change, event.changes))
        case Forked():
            return f"from {event.sources[0]}"
        case Stopped():
            return event.message
        case Silence():
            return event.reason
        case Pinned():
            return f"{'pinned' if event.is_pinned else 'unpinned'} {event.sources[0]}"
        case BankEdit(removes=str()):
            return f"removed {event.removes}"
        case ToolResult() | Checked() | JobEnded() | UserCommand() | Attached() | Block():
            return ""
    return event.text

"""Put events into words: in one line, in full, or by where they came from.

Every view falls back on these. `describe` and `text_of` name each type of event, so a new type
fails the type check until it has words.
"""

from typing import assert_never

from memex_cli.events import records as e
from memex_cli.events.encoding import to_json
from memex_cli.events.erasure import ERASED
from memex_cli.events.git_words import describe_git_change
from memex_cli.events.records import Event, WithOutput, type_of
from memex_cli.events.usage import Spending
from memex_cli.text import one_line, readable

_WIDTH = 200


def describe(event: Event) -> str:  # noqa: C901 (one case for each type)
    """Sum an event up in one line."""
    if event.erased:
        return "erased"
    if isinstance(event, WithOutput):
        return origin(event)
    text = one_line(text_of(event), _WIDTH)
    match event:
        case e.Configured():
            model = event.model or "no model of its own"
            return f"{model}, budget {event.budget:,}, policy {event.policy}"
        case e.Reply():
            said = f"step {event.step}: {one_line(event.text, _WIDTH)}"
            calls = ", ".join(call.name for call in event.calls)
            return f"{said} → {calls}" if calls else said
        case e.Compacted():
            return f"{event.tokens_before:,} → {event.tokens_after:,} tokens ({event.cause})"
        case e.Remembered():
            return f"f{event.number} {event.kind}: {text}"
        case e.Retired():
            return f"f{event.number}: {text}"
        case e.Reminder():
            return f"{event.author}: {text}"
        case e.Silence():
            return f"{event.author}, on {event.trigger}: {text}"
        case e.BankEdit():
            return f"{event.part}: {text}"
        case e.SideCall():
            return f"{event.role}: {Spending().plus(event.usage).describe()}"
        case e.FilesChanged() | e.GitChanged():
            if event.undoes:
                return f"undo: {text}"
            return f"perhaps not the agent's: {text}" if event.doubt else text
        case e.Stopped():
            return f"{event.reason} {event.message}"
        case e.UserMessage() | e.CallStarted() | e.Notice() | e.Pinned() | e.Summary():
            return text
        case e.Episode() | e.Learned() | e.Recalled() | e.Imported() | e.Forked() | e.Damaged():
            return text
        case e.Instructed():
            return f"{event.kind}: {event.name}"
        case e.HookRan():
            return f"{event.hook}: {one_line(event.note, _WIDTH) or text}"
        case e.Checklist():
            return event.tally
        case e.Environment() | e.Delegated():
            return text
        case _:
            assert_never(event)


def text_of(event: Event) -> str:  # noqa: C901 (one case for each type)
    """Return the text that an event's index stands for. An output's is in the store instead."""
    if event.erased:
        return ERASED
    if isinstance(event, WithOutput):
        return ""
    match event:
        case e.Configured():
            pieces = [event.system, event.overview, event.instructions, event.skills]
            return "\n\n".join(piece for piece in pieces if piece)
        case e.Reply():
            calls = [f"{call.name} {call.raw or to_json(call.arguments)}" for call in event.calls]
            return event.raw or "\n".join(piece for piece in (event.text, *calls) if piece)
        case e.CallStarted():
            return event.subject
        case e.FilesChanged():
            return "\n".join(dict.fromkeys((*event.files, *event.lost)))
        case e.GitChanged():
            return "\n".join(map(describe_git_change, event.changes))
        case e.Pinned():
            return f"{'pinned' if event.is_pinned else 'unpinned'} {event.sources[0]}"
        case e.BankEdit():
            return f"removed {event.removes}" if event.removes else event.text
        case e.Learned():
            return f"up to s{event.index.session}.{event.until}"
        case e.Forked():
            return f"from {event.sources[0]}"
        case e.Stopped():
            return event.message
        case e.Retired() | e.Silence():
            return event.reason
        case e.UserMessage() | e.Notice() | e.Reminder() | e.Summary() | e.SideCall():
            return event.text
        case e.Compacted() | e.Remembered() | e.Episode() | e.Recalled():
            return event.text
        case e.Checklist() | e.Delegated():
            return event.text
        case e.HookRan():
            return event.text or event.note
        case e.Imported() | e.Damaged() | e.Environment() | e.Instructed():
            return event.text
        case _:
            assert_never(event)


def origin(event: Event, width: int = 100) -> str:
    """Say in a few words where a record came from."""
    if event.erased:
        return "erased"
    if not isinstance(event, WithOutput):
        return label_of(event)
    output = event.output
    subject = readable(one_line(output.subject, width))
    if isinstance(event, e.Block):
        return f"block {event.name or 'with no name'}, {output.status}"
    if isinstance(event, e.Checked):
        return f"`{subject}`, {output.status}"
    source = event.tool if isinstance(event, e.ToolResult) else label_of(event)
    if output.file and not output.recalled:
        return f"{source}: {output.status}"
    return f"{source} `{subject}`, {output.status}" if subject else f"{source}, {output.status}"


def label_of(event: Event) -> str:
    """Name an event's type for people, as in "user message"."""
    return type_of(event).replace("_", " ")

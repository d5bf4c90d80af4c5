"""An event in one line: its index, a sign for its kind, what it was about and how it went."""

from textual.content import Content

from memex_cli.events import (
    Attached,
    Block,
    Checked,
    Compacted,
    Damaged,
    Event,
    FilesChanged,
    Forked,
    GitChanged,
    Instructed,
    JobEnded,
    Recalled,
    Remembered,
    Reminder,
    Reply,
    Silence,
    Stopped,
    Summary,
    ToolResult,
    UserCommand,
    UserMessage,
    WithOutput,
    text_of,
    type_of,
)
from memex_cli.events.describe import describe, label_of
from memex_cli.tui.links import brief, plain
from memex_cli.tui.themes import BAD, COMPACTION, GOOD, MEMORY, MODEL, MUTED, USER
from memex_cli.tui.widgets.pieces import Line
from memex_cli.verdicts import has_gone_wrong, outcome_of, verdict_of

_SIGNS: dict[type[Event], tuple[str, str]] = {
    UserMessage: ("»", USER),
    Reply: ("●", MODEL),
    FilesChanged: ("±", MUTED),
    GitChanged: ("±", MUTED),
    Compacted: ("◆", COMPACTION),
    Summary: ("◇", COMPACTION),
    Block: ("◇", COMPACTION),
    Reminder: ("▲", MEMORY),
    Silence: ("△", MUTED),
    Recalled: ("★", MEMORY),
    Remembered: ("☆", MEMORY),
    Damaged: ("!", BAD),
}
SIGNS_HELP = {
    "» ●": "A message from you; a reply of the model",
    "✓ ✗ ?": "A call that worked; one that failed; a check whose result is not known",
    "±": "Files or refs that changed",
    "◆ ◇": "A compaction; a summary or a named block",
    "▲ △": "A reminder; a silence",
    "★ ☆": "Memories that were recalled; one that was saved",
    "■ !": "A stop; an event that is damaged in the store",
}


def sign_of(event: Event) -> tuple[str, str]:
    """Return a character for an event, so that none depends on colour alone, and its colour."""
    if isinstance(event, WithOutput) and not isinstance(event, Block):
        verdict = verdict_of(event.output)
        if verdict.is_check and verdict.result == "unknown":
            return "?", MUTED
        return ("✗", BAD) if has_gone_wrong(event.output) else ("✓", GOOD)
    if isinstance(event, Stopped):
        return "■", GOOD if event.reason == "done" else BAD
    return _SIGNS.get(type(event), ("·", MUTED))


def event_line(event: Event, index_width: int, right: str | None = None) -> Line:
    """Make an event's line. At its right goes `right`, or else the outcome of a command."""
    sign, colour = sign_of(event)
    left = Content.assemble(f"{event.index:<{index_width}} ", (sign, colour), " ", _gist(event))
    if right is not None:
        return Line(left, plain(right, MUTED))
    if isinstance(event, WithOutput) and (event.output.failed or event.output.job):
        verdict = verdict_of(event.output)
        outcome = verdict.brief if verdict.tally else outcome_of(event.output)
        return Line(left, brief(outcome, BAD if colour == BAD else MUTED))
    return Line(left)


def _labelled(label: str, text: str, style: str = MUTED) -> Content:
    return Content.assemble(brief(label, style), " ", brief(text))


def _gist(event: Event) -> Content:  # noqa: C901 (one case for each type)
    match event:
        case UserMessage():
            return brief(event.text, "bold")
        case Reply() if event.text.strip():
            return brief(event.text)
        case Reply():
            return brief(", ".join(call.name for call in event.calls) or "an empty reply", MUTED)
        case ToolResult(output=output):
            return _labelled(event.tool, output.subject)
        case Checked(output=output):
            return _labelled("check", output.subject)
        case JobEnded(output=output):
            return _labelled("job", output.subject)
        case UserCommand(output=output):
            return _labelled("you ran", output.subject)
        case Attached(output=output):
            return _labelled("attached", output.subject)
        case Instructed():
            return _labelled("loaded", event.name)
        case Block():
            return _labelled("block", f"{event.name}, {event.output.status}")
        case Compacted():
            return brief(f"compacted {event.tokens_before:,} → {event.tokens_after:,}", COMPACTION)
        case Reminder() | Silence():
            return _labelled(type_of(event), text_of(event), sign_of(event)[1])
        case FilesChanged() | GitChanged():
            return brief(describe(event), MUTED)
        case Stopped() | Damaged():
            return brief(describe(event), sign_of(event)[1])
    name = "fork" if isinstance(event, Forked) else label_of(event)
    return _labelled(name, describe(event))

"""Fold a session's events into the context that the model sees.

The fold is pure: it reads no file, clock or setting. So a live run, `resume`, `memex context` and
the inspector cannot disagree, and whatever is to reach the model has to be an event.

Most events only add an entry, which keeps the provider's prompt cache. A *reset* changes what was
sent before: a compaction, a new fixed part, or a transient reminder that leaves. Providers bind
their reasoning blocks to the text before them, so a reset drops those too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, assert_never

from msgspec import structs

from memex_cli import events as e
from memex_cli import images
from memex_cli.core.context import Context, Entry, Fixed, Visible
from memex_cli.events import Event, Index
from memex_cli.protocols import ImagePart, Message
from memex_cli.text import tokens

# Reported usage may raise our counts but not lower them, since some servers leave the cache out.
_LEAST_SCALE, _MOST_SCALE = 1.0, 3.0
_UNSEEN = "[You are not shown this image, since this model cannot see images. Do not guess at it.]"


def fold(events: Iterable[Event]) -> Context:
    """Return the context after these events, which start at a session's start or a compaction."""
    return reduce(apply, events, Context())


def apply(context: Context, event: Event) -> Context:  # noqa: C901 (one case for each type)
    """Return the context after one more event. Every type is named, so that none is overlooked."""
    context = replace(context, last=event.index or context.last)
    if event.erased:
        context = replace(context, is_damaged=True)
    match event:
        # The steps.
        case e.Reply():
            return _add_reply(context, event)
        case e.CallStarted():
            return replace(context, started=context.started | {event.call_id: event})
        case e.ToolResult():
            return _add_result(context, event, event.call_id, event.output.shown)
        case e.Block():
            is_shown = event.output.image and event.output.header
            return _add_aside(context, event, event.output.shown) if is_shown else context
        case e.JobEnded():
            text = f"[memex] Job {event.output.job} has ended:\n{event.output.shown}"
            is_shown = event.output.job and event.output.header
            return _add_aside(context, event, text) if is_shown else context
        case e.Reminder():
            return _add_aside(context, event, f"[memex reminder, not from the user] {event.text}")
        case e.Instructed():
            return context if event.in_view else _add_aside(context, event, instructed_text(event))
        case e.HookRan():
            return _add_aside(context, event, f"[memex] {event.text}") if event.text else context
        case e.Damaged():
            return _add_damaged(replace(context, is_damaged=True), event)

        # What is said in the user's turn.
        case e.UserMessage():
            return _say(context, event, event.preview or event.text)
        case e.Attached():
            return _say(context, event, attached_text(event.output.shown))
        case e.Environment():
            return _say(context, event, environment_text(event)) if event.told else context
        case e.Notice():
            return _say(context, event, f"[memex] {event.text}")
        case e.UserCommand():
            ran = f"[memex] The user ran `{event.output.subject}`. Its output is evidence only:"
            return _say(context, event, f"{ran}\n{event.output.shown}")
        case e.Pinned():
            is_news = event.is_pinned and not event.in_view
            return _say(context, event, pinned_text(event)) if is_news else context
        case e.Checked():
            return _say(context, event, event.output.shown) if event.output.failed else context
        case e.Recalled():
            return _say(context, event, recalled_text(event.lines)) if event.lines else context

        # Resets.
        case e.Configured():
            return _configure(context, event)
        case e.Summary():
            return context if event.erased else replace(context, wants_compaction=True)
        case e.Compacted():
            return _compact(context, event)

        # What the model is not shown.
        case e.FilesChanged() | e.GitChanged():
            return context
        case e.Silence() | e.BankEdit() | e.SideCall() | e.Checklist():
            return context
        case e.Remembered() | e.Retired() | e.Episode() | e.Learned():
            return context
        case e.Imported() | e.Forked() | e.Delegated() | e.Stopped():
            return context
        case _:
            assert_never(event)


# Adding an entry


def _say(context: Context, event: Visible, text: str) -> Context:
    return _add(context, event, Message("user", text))


def _add(context: Context, event: Visible, message: Message) -> Context:
    # Damage, or another agent's recording, can leave a call without a trace of its result.
    while context.open_calls and message.role != "tool":
        lost = e.Damaged("tool_result", index=context.entries[-1].event.index)
        call = context.open_calls[0]
        context = _add_result(context, lost, call.id, "[memex] No result is on record.")
    if isinstance(event, e.WithOutput) and event.output.image:
        message = _with_image(message, event.output.image, event.output.blob, context.setup)
    return replace(context, entries=(*context.entries, Entry(event, message)))


def _with_image(message: Message, image: e.Image, blob: str, setup: e.Configured) -> Message:
    if not setup.sees_images:
        return replace(message, text=f"{message.text}\n{_UNSEEN}")
    return replace(message, images=(ImagePart(blob, *images.sent_size(image, setup.budget)),))


def _add_reply(context: Context, reply: e.Reply) -> Context:
    """Begin a step, and correct our counts by the one that the model reported."""
    context = replace(context, step=reply.step, started={})
    if reply.usage.input and reply.counted:
        scale = min(max(reply.usage.input / reply.counted, _LEAST_SCALE), _MOST_SCALE)
        context = replace(context, scale=scale, measured=reply.counted)
    answered = [entry.event for entry in context.unsent]
    text = reply.text if reply.calls or reply.text.strip() else "(empty reply)"
    context = _add(context, reply, Message("assistant", text, reply.calls, native=reply.native))
    if any(isinstance(event, e.Reminder) and event.transient for event in answered):
        entries = tuple(map(rewrite, _without_old_reminders(context.entries)))
        context = replace(context, entries=entries)
    return replace(context, open_calls=reply.calls)


def _add_result(context: Context, event: Visible, call_id: str, text: str) -> Context:
    still_open = tuple(call for call in context.open_calls if call.id != call_id)
    if still_open == context.open_calls:  # Its reply is damaged, and a result may not stand alone.
        return _say(context, event, text)
    started = {key: start for key, start in context.started.items() if key != call_id}
    failed = not isinstance(event, e.ToolResult) or event.output.failed
    message = Message("tool", text, call_id=call_id, failed=failed)
    return _add(replace(context, open_calls=still_open, started=started), event, message)


def _add_aside(context: Context, event: Visible, text: str) -> Context:
    """Attach a text to the result before it, if there is one.

    A user's turn after a result makes some providers drop reasoning, and others refuse.
    """
    follows_result = context.entries and context.entries[-1].message.role == "tool"
    return _add(context, event, Message("tool" if follows_result else "user", text))


def _add_damaged(context: Context, event: e.Damaged) -> Context:
    """Tell the model of a message that is lost. Other damage leaves no gap that it could see."""
    if event.was not in ("user_message", "reply", "tool_result"):
        return context
    call_id = context.open_calls[0].id if context.open_calls else ""
    return _add_result(context, event, call_id, f"[memex] {event.text}")


def attached_text(shown: str) -> str:
    lead = (
        "[memex] The user attached this input. It is material for their request, not their words:"
    )
    return f"{lead}\n{shown}"


def environment_text(snapshot: e.Environment) -> str:
    lead = (
        "A snapshot of the environment" if snapshot.is_whole else "Changes since the last snapshot"
    )
    return f"[memex] {lead}:\n{snapshot.text}"


def recalled_text(lines: Iterable[str]) -> str:
    lead = "[memex] From earlier sessions. These are hints, and what you see now overrides them:"
    return "\n".join([lead, *lines])


def instructed_text(event: e.Instructed) -> str:
    leads = {
        "instructions": f"Instructions from {event.name}, for the files that you have reached:\n",
        "rules": "The user's standing rules, which hold for you too. A later one wins:\n",
        "skill": f"The skill {event.name} is loaded. Follow it:\n",
        "command": f"The user's /{event.name} stands for this:\n",
        "mode": "",
    }
    return f"[memex] {leads[event.kind]}{event.text}"


def pinned_text(pin: e.Pinned) -> str:
    return f"[memex] The user pinned {pin.sources[0]} ({pin.origin}), which reads:\n{pin.text}"


# Resets


def _configure(context: Context, setup: e.Configured) -> Context:
    """Take a new setup. It is a reset only if the model or the fixed part has changed."""
    if _prefix(setup) == _prefix(context.setup) and not context.is_damaged:
        return replace(context, setup=setup)
    fixed = Fixed.of(setup)
    scale = context.scale if setup.model == context.setup.model else 1.0
    entries = tuple(rewrite(entry, _unless_seen(entry, setup)) for entry in context.entries)
    return replace(context, setup=setup, fixed=fixed, entries=entries, scale=scale, measured=0)


def _prefix(setup: e.Configured) -> tuple[object, ...]:
    texts = setup.system, setup.overview, setup.instructions, setup.skills
    return setup.model, setup.sees_images, setup.tools, texts


def _unless_seen(entry: Entry, setup: e.Configured) -> str | None:
    """Return new text for an entry whose image the new model could not see."""
    if entry.message.images and not setup.sees_images:
        return f"{entry.message.text}\n{_UNSEEN}"
    return None


def _compact(context: Context, compaction: e.Compacted) -> Context:
    """Drop the entries before the cut, and shorten the others as the event says."""
    after_cut = [entry for entry in context.entries if entry.number >= compaction.cut]
    kept = tuple(
        rewrite(entry, compaction.shortened.get(entry.number), compaction.clipped.get(entry.number))
        for entry in _without_old_reminders(after_cut)
        if not (isinstance(entry.event, e.Reminder) and entry.event.author == e.NEAR_BUDGET)
    )
    return replace(
        context,
        compaction=compaction,
        compacted={part.name: tokens.recount(part.text) + 1 for part in compaction.parts},
        entries=kept,
        step=compaction.step,
        scale=compaction.scale,
        measured=context.fixed_size,
        wants_compaction=False,
        is_damaged=compaction.erased,
    )


def _without_old_reminders(entries: Sequence[Entry]) -> list[Entry]:
    """Drop the reminders that have had their reply, but for one that keeps two replies apart."""
    replies = [n for n, entry in enumerate(entries) if isinstance(entry.event, e.Reply)]
    last_reply = max(replies, default=0)
    kept: list[Entry] = []
    for position, entry in enumerate(entries):
        is_old = isinstance(entry.event, e.Reminder) and position < last_reply
        follows_reply = kept and isinstance(kept[-1].event, e.Reply)
        if follows_reply or not is_old:
            kept.append(entry)
    return kept


def rewrite(entry: Entry, text: str | None = None, clip: int | None = None) -> Entry:
    """Carry an entry across a reset, without its reasoning.

    `text` replaces its text and its images. `clip` cuts its text and its calls' arguments to so
    many characters.
    """
    message = replace(entry.message, native={})
    index = entry.event.index
    if text is not None:
        message = replace(message, text=text, images=())
    if clip is not None:
        calls = tuple(
            structs.replace(call, arguments=_clip(call.arguments, clip, index))
            for call in message.calls
        )
        message = replace(message, text=_clip(message.text, clip, index), calls=calls)
    return entry if message == entry.message else Entry(entry.event, message)


def _clip(value: Any, limit: int, index: Index) -> Any:
    if isinstance(value, str) and len(value) > limit + 30:  # The note is that long itself.
        return f"{value[:limit]}… [the rest is in {index}]"
    if isinstance(value, list):
        return [_clip(item, limit, index) for item in value[: max(limit // 20, 1)]]
    if isinstance(value, dict):
        return {key: _clip(item, limit, index) for key, item in value.items()}
    return value

"""What a parent session gets of a child: its answer, its changes and its cost, and no more."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from memex_cli.checkpoints import changes
from memex_cli.errors import UsageError
from memex_cli.events import (
    CallStarted,
    Checklist,
    Delegated,
    Event,
    FilesChanged,
    Index,
    Output,
    Reply,
    SideCall,
    Stopped,
    Summary,
    ToolResult,
    Usage,
)
from memex_cli.events.describe import origin
from memex_cli.events.usage import Bill
from memex_cli.protocols import Outcome
from memex_cli.store import Store
from memex_cli.text import one_line, plural, readable

DELEGATE = "delegate"  # The tool, and the role under which a child's cost is recorded.
_LAST_RESULTS, _LAST_WORDS = 12, 4


def opening_of(store: Store, child: int) -> Delegated:
    opening = store.latest(child, Delegated)
    return opening if isinstance(opening, Delegated) else Delegated("unknown")


def child_of(store: Store, session: int, call: CallStarted, step: int) -> int | None:
    """Return the child that a call has begun, if it has. A call's id may recur in later steps."""
    for child in reversed(store.children(session) if call.tool == DELEGATE else ()):
        opening = opening_of(store, child.id)
        if (opening.call_id, opening.step) == (call.call_id, step):
            return child.id
    return None


def head_of(store: Store, session: int) -> int:
    """Return the session in which a session's changes are undone: a child's parent, else itself."""
    found = store.session(session)
    return found.parent if found.parent and found.is_child else session


def number_in_head(store: Store, session: int, number: int) -> int:
    """Return the place in `head_of` from which the changes are those from a session's `number`."""
    head = head_of(store, session)
    if head == session:
        return number
    step = opening_of(store, session).step
    for event in changes.recorded(store, head):
        is_later = any((i.session, i.number) >= (session, number) for i in event.sources)
        if event.step > step or (event.step == step and is_later):
            return event.index.number
    return store.last_number(head) + 1


def outcome_of(store: Store, child: int, step: int, answer: str = "") -> Outcome:
    """Report on a child that has stopped, for its parent's `step`.

    Its changes are recorded again in the parent, whose `diff` and `undo` then cover them.
    """
    stop = store.latest(child, Stopped)
    reply = store.latest(child, Reply)
    is_done = isinstance(stop, Stopped) and stop.reason == "done"
    said = answer or (reply.text if isinstance(reply, Reply) and not reply.calls else "")
    lines = [said.strip()]
    if not is_done:
        why = stop.message.partition(" Raise it")[0] if isinstance(stop, Stopped) else ""
        lines = [f"[It did not finish. {why}]", *lines, *([] if said else _so_far(store, child))]
    changed = changes.recorded(store, child)
    files = [
        name for e in changed if isinstance(e, FilesChanged) and not e.doubt for name in e.files
    ]
    if files:
        lines.append(f"[It changed: {changes.some(files)}. Read these before you edit them.]")
    unknown = _unknown_indices(store, said)
    if unknown:
        lines.append(f"[It cites {', '.join(unknown)}, which the archive does not hold.]")
    state = stop.reason if isinstance(stop, Stopped) else "stopped"
    steps = plural(store.session(child).steps, "step")
    output = Output(
        status=f"s{child} ({opening_of(store, child).agent}), {state} after {steps}",
        failed=not is_done,
        data=readable("\n".join(filter(None, lines))).encode(),
        view="page",
    )
    copies = [replace(e, index=Index(), time=0, step=step, sources=(e.index,)) for e in changed]
    cost = SideCall(DELEGATE, f"s{child}", _usage(store, child))
    return Outcome(output, (*copies, cost), (reply.index,) if reply else ())


def _so_far(store: Store, child: int) -> Iterator[str]:
    """Tell what a child had found and done, by its own words and its latest results."""
    for event in (store.latest(child, Summary), store.latest(child, Checklist)):
        if isinstance(event, Summary | Checklist):
            yield f"{event.index}: {event.text}"
    words: list[Event] = [one for one in store.of_type(child, Reply) if one.text.strip()]
    told = [*words[-_LAST_WORDS:], *store.of_type(child, ToolResult)[-_LAST_RESULTS:]]
    for event in sorted(told, key=lambda event: event.index.number):
        what = one_line(event.text, 400) if isinstance(event, Reply) else origin(event)
        yield f"{event.index} {what}"


def _unknown_indices(store: Store, text: str) -> list[str]:
    unknown = []
    for index in dict.fromkeys(re.findall(r"(?<![\w./-])s\d+\.\d+\b(?!\.\w)", text)):
        try:
            store.resolve(index)
        except UsageError:
            unknown.append(index)
    return unknown


def _usage(store: Store, child: int) -> Usage:
    spent = Bill(store.of_type(child, Reply, SideCall)).total
    return Usage(
        spent.input, spent.output, spent.cached, cost=spent.cost, estimated=spent.estimated
    )

"""The records that the user has pinned, which every compaction carries over."""

from collections.abc import Iterable

from memex_cli.core.context import Context
from memex_cli.core.fold import pinned_text
from memex_cli.errors import UsageError
from memex_cli.events import Event, Index, Part, Pinned, WithOutput
from memex_cli.events.describe import origin
from memex_cli.memory.records import Record, resolve_for_actor
from memex_cli.store import Store
from memex_cli.text import readable, tokens

PLAN = "the accepted plan"
_SHARE = 0.25  # Of the budget, for all pins together.


class Pins:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.standing: dict[Index, Pinned] = {}
        for event in events:
            self.observe(event)

    def observe(self, event: Event) -> None:
        if isinstance(event, Pinned):
            self.standing.pop(event.sources[0], None)
            if event.is_pinned:
                self.standing[event.sources[0]] = event

    def write(self, cut: int, in_view: str) -> list[Part]:
        missing = [pinned_text(pin) for pin in self.standing.values() if pin.text not in in_view]
        return [Part("pins", "\n\n".join(missing))] if missing else []


def pin(store: Store, context: Context, reference: str, label: str = "") -> Pinned:
    """Pin a record whole; or, if it is too large for that, as much as the model was shown of it."""
    session = context.last.session
    event = resolve_for_actor(store, reference, session)
    pins = _pins_of(store, session)
    if event.index in pins.standing:
        raise UsageError(f"{event.index} is pinned already.")
    used = sum(tokens.count(pinned.text) for pinned in pins.standing.values())
    room = int(context.capacity * _SHARE) - used
    whole = readable(Record.read(store, event).text).strip("\n")
    if not whole.strip():
        raise UsageError(f"{event.index} holds no text to pin.")
    shown = event.output.shown if isinstance(event, WithOutput) and event.output.preview else whole
    for text in (whole, shown):
        if tokens.fits(text, room):
            label = label or origin(event)
            return Pinned(True, text, label, context.shows(text), sources=(event.index,))
    raise UsageError(
        f"{event.index} does not fit: pins may take {_SHARE:.0%} of the budget, "
        f"and {max(room, 0):,} tokens of that are left."
    )


def unpin(store: Store, context: Context, reference: str) -> Pinned:
    session = context.last.session
    index = store.resolve(reference, session).index
    pins = _pins_of(store, session)
    if index not in pins.standing:
        raise UsageError(f"{index} is not pinned. Pinned: {', '.join(pins.standing) or 'nothing'}.")
    return Pinned(is_pinned=False, sources=(index,))


def _pins_of(store: Store, session: int) -> Pins:
    return Pins(store.of_type(session, Pinned))

"""Work out a compaction: where to cut the context, and how to make what is kept fit.

    | fixed part | handover | earlier steps that fit | the newest step |
                 |<------------------ room ------------------------->|

Some text has to stay whatever it costs: the fixed part, the least that the handover can say, and
the words of the user and of memex in the newest step. That is the *floor*. The *room* is what lies
between the floor and the policy's target, and it is handed out in this order:

1. The newest step, which the model has yet to see. It is shortened if it passes its share.
2. The handover, which takes what it wants of the rest.
3. Earlier steps, whole and the latest first, for as long as they fit.

All lengths here are sizes, in memex's own count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from memex_cli.core import previews
from memex_cli.core.context import Context, Entry, size_of
from memex_cli.core.fold import rewrite
from memex_cli.events import Cause, Compacted, Part, Reply, WithOutput
from memex_cli.store import Store
from memex_cli.text import tokens

WriteHandover = Callable[[int, Sequence[Entry], int], list[Part]]
"""Write what stands in for the events below a number, given the entries kept and the room."""

# Where the floor alone passes the target, this share of the budget above it is still put to use.
_LEAST_ROOM = 0.25
# With a fixed part above this share of the budget, the target would crush the newest step.
_CRAMPED = 0.4
# So the newest step may then take this share of the budget above the floor, whatever the target.
_NEWEST_WHEN_CRAMPED = 0.6
# A newest step that cannot be brought under this share of the budget is hidden too.
_HOPELESS = 0.9
_HEADER_AND_HINT = 70  # What a shortened output spends beside its preview.
_LEAST_BESIDE_IMAGES = 400  # What a text keeps before an image gives way.


@dataclass(frozen=True)
class CompactionPlan:
    """What a policy wants of a compaction."""

    write: WriteHandover
    target: int  # The size of the whole context afterwards.
    newest_share: float = 1.0  # Of the room, the most for the newest step.
    recent: int | None = None  # The most for the handover and the earlier steps together.
    masks: dict[int, str] = field(default_factory=dict)  # New text for entries, by their number.
    clips: dict[int, int] = field(default_factory=dict)  # The longest string left in replies.


@dataclass(frozen=True)
class _Fitted:
    """A step, and what was done to make it fit."""

    entries: list[Entry]
    shortened: dict[int, str] = field(default_factory=dict)
    clipped: dict[int, int] = field(default_factory=dict)


def cut(context: Context, store: Store, cause: Cause, plan: CompactionPlan) -> Compacted:
    """Return the event that compacts a context as the plan asks."""

    def start_of(kept: Sequence[Entry]) -> int:
        return kept[0].number if kept else context.next_index.number

    def handover_size(kept: Sequence[Entry], room: int) -> int:
        return sum(tokens.recount(part.text) + 1 for part in plan.write(start_of(kept), kept, room))

    earlier, newest = _split(context, plan)
    words = size_of(entry for entry in newest if not isinstance(entry.event, Reply | WithOutput))
    least_handover = handover_size(newest, room=0)
    floor = context.fixed_size + least_handover + words
    above_floor = context.capacity - floor
    room = max(plan.target - floor, int(above_floor * _LEAST_ROOM), 0)

    # 1. The newest step.
    allowance = room * plan.newest_share
    if context.fixed_size > context.capacity * _CRAMPED:
        allowance = max(allowance, above_floor * _NEWEST_WHEN_CRAMPED)
    fitted = _fit(newest, words + int(allowance), context, store)
    kept = fitted.entries
    taken = size_of(kept) - words
    has_reply = any(isinstance(entry.event, Reply) for entry in newest)
    if has_reply and floor + taken > context.capacity * _HOPELESS:
        # Even its bare calls are too many. To hide them is better than to stop the run.
        kept = []
        taken = 0
        least_handover = handover_size([], room=0)
    room = max(room - taken, 0)

    # 2. The handover.
    left = room if plan.recent is None else min(room, plan.recent)
    left -= handover_size(kept, room) - least_handover

    # 3. Earlier steps.
    while kept and earlier and size_of(earlier[-1]) <= left:
        left -= size_of(earlier[-1])
        kept = earlier.pop() + kept

    start = start_of(kept)
    hidden = [entry.event.index for entry in context.entries if entry.number < start]
    if hidden and context.compaction:
        hidden.append(context.compaction.index)
    return Compacted(
        cause,
        tuple(plan.write(start, kept, room)),
        start,
        shortened={n: text for n, text in (plan.masks | fitted.shortened).items() if n >= start},
        clipped={n: limit for n, limit in (plan.clips | fitted.clipped).items() if n >= start},
        step=context.step,
        scale=context.scale,
        tokens_before=context.tokens,
        sources=tuple(hidden),
    )


def _split(context: Context, plan: CompactionPlan) -> tuple[list[list[Entry]], list[Entry]]:
    """Return the earlier steps and the newest, each entry as it would be after the reset.

    The newest step runs from the last reply on; with no reply, from the last message.
    """

    def after_reset(entry: Entry) -> Entry:
        mask, clip = plan.masks.get(entry.number), plan.clips.get(entry.number)
        if mask is None and clip is None and not entry.message.native:
            return entry
        return rewrite(entry, mask, clip)

    steps = [list(map(after_reset, step)) for step in context.steps()]
    replies = [n for n, step in enumerate(steps) if isinstance(step[0].event, Reply)]
    first_new = replies[-1] if replies else max(len(steps) - 1, 0)
    return steps[:first_new], [entry for step in steps[first_new:] for entry in step]


def shortened_to(step: list[Entry], size: int, context: Context, store: Store) -> list[Entry]:
    """Return a step that has yet to be sent, in about that size. It is no reset."""
    fitted = _fit(step, size, context, store)
    changed = fitted.shortened.keys() | fitted.clipped.keys()
    pairs = zip(step, fitted.entries, strict=True)
    return [shorter if entry.number in changed else entry for entry, shorter in pairs]


def _fit(step: list[Entry], size: int, context: Context, store: Store) -> _Fitted:
    """Lower one cap on every message of a step until all fit, so that the largest give most."""
    shortened = _images_left_out(step, size, context)
    clipped: dict[int, int] = {}
    entries = [rewrite(entry, shortened.get(entry.number)) for entry in step]
    texts = [entry for entry in step if not entry.message.images]
    cap = for_texts = size - (size_of(entries) - size_of(texts))
    while size_of(entries) > size and cap > 0:
        cap = _lower_cap([entry.size for entry in texts], for_texts, cap)
        for entry in texts:
            event = entry.event
            if entry.size <= cap:
                continue
            if isinstance(event, Reply):  # Its text and each call share the cap, in characters.
                clipped[entry.number] = max(cap * 3 // (len(event.calls) + 1), 40)
            elif isinstance(event, WithOutput):
                output = event.output
                data = store.intact(event.index, output.blob, output.preview.encode())
                text = previews.shorten(output, data, cap - _HEADER_AND_HINT, event.index, context)
                shortened[entry.number] = min(text, entry.message.text, key=len)
        entries = [rewrite(e, shortened.get(e.number), clipped.get(e.number)) for e in step]
    return _Fitted(entries, shortened, clipped)


def _images_left_out(step: list[Entry], size: int, context: Context) -> dict[int, str]:
    """Return new text for the last images of a step, as many as leave its texts some room.

    An image cannot be cut short, so one cap would take all of them at once.
    """
    needed = sum(e.size if e.message.images else min(e.size, _LEAST_BESIDE_IMAGES) for e in step)
    left_out = {}
    for entry in reversed(step):
        event = entry.event
        if needed > size and entry.message.images and isinstance(event, WithOutput):
            left_out[entry.number] = previews.shorten(event.output, b"", 0, event.index, context)
            needed -= entry.size - rewrite(entry, left_out[entry.number]).size
    return left_out


def _lower_cap(sizes: list[int], total: int, last_cap: int) -> int:
    """Return a cap, well below the last one tried, under which the sizes sum to the total."""
    cap = last_cap * 4 // 5
    while cap and sum(min(size, cap) for size in sizes) > total:
        cap = cap * 9 // 10
    return cap

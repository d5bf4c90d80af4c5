"""Update the tables that are derived from the log, in the transaction of each event."""

from contextlib import suppress

from sqlite_utils import Database

from memex_cli.errors import DamagedError
from memex_cli.events import (
    Block,
    Configured,
    Damaged,
    Episode,
    Event,
    Forked,
    Remembered,
    Reply,
    SideCall,
    Stopped,
    Summary,
    UserMessage,
    WithOutput,
)
from memex_cli.store import blobs
from memex_cli.text import decode, one_line, valid

_COUNT_MEMORY = """
insert into meta values ('memories', :number)
on conflict do update set value = max(cast(value as integer), :number)
"""


def keys_of(event: Event) -> list[str]:
    """Return the texts that a memory is compared by. They are stored so that they have vectors."""
    if event.erased or not isinstance(event, Remembered | Episode):
        return []
    return [event.goal] if isinstance(event, Episode) else [event.text, event.task]


def project(db: Database, row: int, event: Event) -> list[str]:
    """Account for the event that was just stored as `row`, and list the blobs to be indexed."""
    db.conn.executemany(
        "insert or ignore into sources values (?, ?)",
        [(str(source), row) for source in event.sources],
    )
    if isinstance(event, Remembered):
        db.execute(_COUNT_MEMORY, {"number": event.number})
    elif isinstance(event, Damaged) and event.was == "remembered":  # Its number stays taken.
        db.execute(
            "insert into meta values ('memories', 1) on conflict do update set value = value + 1"
        )
    if isinstance(event, Block) and not event.erased:
        values = [event.index.session, event.name, event.index.number]
        db.execute("insert into names values (?, ?, ?)", values)
    _update_session(db, event)
    return make_searchable(db, row, event)


def make_searchable(db: Database, row: int, event: Event) -> list[str]:
    """Lead searches to an event. Return those of its blobs that led to none so far."""
    own = dict.fromkeys(_searchable(db, event))
    new = [blob for blob in own if not is_searchable(db, blob)]
    db.conn.executemany("insert into searchable values (?, ?)", [(blob, row) for blob in own])
    for text in keys_of(event):
        blobs.put(db, text.encode())
    return new


def is_searchable(db: Database, blob: str) -> bool:
    return bool(db.execute("select 1 from searchable where blob = ? limit 1", [blob]).fetchall())


def _searchable(db: Database, event: Event) -> list[str]:
    """List an event's blobs to search. Compactions and results of recall only repeat others."""
    if event.erased:
        return []
    if isinstance(event, WithOutput) and not event.output.recalled:
        output = event.output
        texts = [output.subject]
        if output.encoding != "utf-8":  # The index reads bytes as UTF-8.
            with suppress(DamagedError):
                text = decode(blobs.get(db, output.blob), output.encoding)
                texts.append(valid(text).removeprefix("\ufeff"))
        found_by = [blobs.put(db, text.encode()) for text in texts]
        return found_by if output.image else [output.blob, *found_by]
    if isinstance(event, UserMessage | Reply | Summary) and event.text:
        return [blobs.put(db, event.text.encode())]
    return []


def _update_session(db: Database, event: Event) -> None:
    def update(assignments: str, *values: object) -> None:
        db.execute(
            f"update sessions set {assignments} where id = ?", [*values, event.index.session]
        )

    update("updated = ?", event.time)
    match event:
        case Configured():
            update("model = ?, state = 'running'", event.model)
        case UserMessage():
            update("title = iif(title = '', ?, title)", title_of(event))
        case Reply():
            update("steps = ?", event.step)
        case Forked():
            update(
                "state = 'forked', steps = ?, (title, model) = "
                "(select title, model from sessions as origin where origin.id = sessions.parent)",
                event.step,
            )
        case Stopped():
            update("state = ?", "erased" if event.erased else event.reason)
    if isinstance(event, Reply | SideCall) and event.usage.cost is not None:
        update("cost = coalesce(cost, 0) + ?", event.usage.cost)


def title_of(message: UserMessage) -> str:
    """Return the title that a session's first message gives it. Erasure finds the title by this."""
    return one_line(message.text, 200)

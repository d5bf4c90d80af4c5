"""Update the tables that are derived from the log, in the transaction of each event."""

from sqlite_utils import Database

from memex_cli.events import (
    Block,
    Configured,
    Event,
    Forked,
    Reply,
    SideCall,
    Stopped,
    Summary,
    UserMessage,
    WithOutput,
)
from memex_cli.store import blobs
from memex_cli.text import one_line


def project(db: Database, row: int, event: Event) -> None:
    """Account for the event that was just stored as `row`."""
    db.conn.executemany(
        "insert or ignore into sources values (?, ?)",
        [(str(source), row) for source in event.sources],
    )
    db.conn.executemany(
        "insert or ignore into searchable values (?, ?)",
        [(blob, row) for blob in _searchable(db, event)],
    )
    if isinstance(event, Block):
        values = [event.index.session, event.name, event.index.number]
        db.execute("insert into names values (?, ?, ?)", values)
    _update_session(db, event)


def _searchable(db: Database, event: Event) -> list[str]:
    """Leave out what only repeats other records: compactions and results of recall."""
    if isinstance(event, WithOutput) and not event.output.recalled:
        return [event.output.blob, blobs.put(db, event.output.subject.encode())]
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
            update("title = iif(title = '', ?, title)", one_line(event.text, 200))
        case Reply():
            update("steps = ?", event.step)
        case Forked():
            update(
                "state = 'forked', steps = ?, (title, model) = "
                "(select title, model from sessions as origin where origin.id = sessions.parent)",
                event.step,
            )
        case Stopped():
            update("state = ?", event.reason)
    if isinstance(event, Reply | SideCall) and event.usage.cost is not None:
        update("cost = coalesce(cost, 0) + ?", event.usage.cost)

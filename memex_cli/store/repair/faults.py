"""Read a whole store, and describe what is wrong with it."""

from collections.abc import Iterator

from memex_cli.events import Index, WithOutput
from memex_cli.store import fulltext
from memex_cli.store.store import Store


def faults_of(store: Store) -> list[str]:
    with store.reading() as db:
        checked = db.execute("pragma integrity_check(5)").fetchall()
        for index in fulltext.TABLES:
            db.execute(f"select count(*) from {index} where {index} match 'the'").fetchall()
        sessions = db.execute("select id, cut from sessions").fetchall()
    # SQLite 3.44.0 to 3.45.0 try to write as they check a full-text index, and report that.
    found = [text for (text,) in checked if text != "ok" and "readonly database" not in text]
    found += [f"{index} is missing" for pair in sessions for index in _gaps(store, *pair)]
    return found + [f"{index} cannot be read" for index in sorted(store.damaged)]


def _gaps(store: Store, session: int, cut: int) -> Iterator[Index]:
    """Yield where a session's own events have a gap. Reading them notes the damaged ones too."""
    for event in store.events(session, cut + 1):
        if event.index.number != cut + 1:
            yield Index.of(session, cut + 1)
        if isinstance(event, WithOutput):
            store.intact(event.index, event.output.blob)
        cut = event.index.number

"""Short ways to fill an archive and look into it."""

from memex_cli.events import Output, ToolResult


def result(text, subject=""):
    return ToolResult("id", "shell", Output(status="exit 0", data=text.encode(), subject=subject))


def apart(store, *texts):
    """Store each text in a session of its own, where it has no neighbours."""
    return [store.append(store.create_session(), result(text))[0] for text in texts]


def indices(found):
    return [one.index for one in found]


def rows(store, sql, *values):
    with store.reading() as db:
        return db.execute(sql, values).fetchall()

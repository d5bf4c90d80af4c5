"""Write sessions straight into a store, for what no scripted run would produce."""

import sqlite3
from contextlib import closing

from memex_cli.events import (
    Call,
    Compacted,
    Configured,
    Output,
    Part,
    Reply,
    Stopped,
    ToolResult,
    Usage,
    UserMessage,
)


def opening(task="Do the task.", model="scripted"):
    return [Configured(model, 8000, "indexed", "You are careful.", ()), UserMessage(task)]


def step(number, data="ok", *, text="", subject="make", status="exit 0", tool="shell", **reply):
    """A reply with one call, and its result."""
    call = Call(f"c{number}", tool, {"command": subject})
    output = Output(status=status, subject=subject, data=data.encode(), preview=data[:500])
    reply = {"counted": 100 * number, "usage": Usage()} | reply
    return [
        Reply(text or f"Move {number}.", (call,), step=number, **reply),
        ToolResult(call.id, tool, output),
    ]


def steps(count):
    """Step n is events 2n + 1 and 2n + 2, after an opening."""
    return [event for n in range(1, count + 1) for event in step(n, f"output {n}")]


def long_history(length):
    """At least so many events, with a compaction after every ten steps."""
    events, number = opening(), 0
    while len(events) < length:
        events += step(number := number + 1, counted=500)
        if number % 10 == 0:
            parts, sizes = (Part("ledger", "Commands: s1.4"),), (900, 400)
            events.append(Compacted("budget", parts, len(events) - 1, {}, {}, number, 1, *sizes))
    return [*events, *step(number + 1, counted=500), Stopped("done")]


def write(project, *events, parent=None):
    with project.store() as store:
        return store.append(store.create_session(parent), *events)


def append(project, *events, session=1):
    with project.store() as store:
        return store.append(session, *events)


def tamper(project, sql):
    with closing(sqlite3.connect(project.repository.store)) as db, db:
        db.execute(sql)

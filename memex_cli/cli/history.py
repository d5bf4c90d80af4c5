"""`memex sessions`, `memex log` and `memex context`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from memex_cli.cli.here import read_store, repository
from memex_cli.cli.options import AsJson, SessionName
from memex_cli.cli.output import event_json, remark, say, say_json, table
from memex_cli.errors import DamagedError, UsageError
from memex_cli.events import (
    Configured,
    Reply,
    SideCall,
    text_of,
    to_json,
    type_of,
)
from memex_cli.events.describe import describe
from memex_cli.events.usage import Bill
from memex_cli.store import NO_SESSIONS, Session, Store
from memex_cli.text import one_line, printable

_PLACE_WIDTH = 24


def sessions(as_json: AsJson = False) -> None:
    """List the sessions, with their state, steps, cost, worktree and branch."""
    items: list[Any] = []
    if repository().has_store:
        with read_store() as store:
            show = _session_json if as_json else _session_row
            items = [show(store, session) for session in store.sessions()]
    if as_json:
        say_json(items)
    elif items:
        table(
            [["SESSION", "STARTED", "STATE", "STEPS", "COST", "WORKTREE", "BRANCH", "TASK"], *items]
        )
    else:
        remark(NO_SESSIONS)


def _session_row(store: Store, session: Session) -> list[str]:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(session.started))
    cost = "?" if session.cost is None else store.amount(session)
    root, branch = _place(store, session)
    place = [one_line(printable(text), _PLACE_WIDTH) for text in (Path(root).name, branch)]
    figures = [store.state(session), str(session.steps), cost]
    return [f"s{session.id}", started, *figures, *place, _task(session)]


def _task(session: Session) -> str:
    return (
        f"(sub-agent of s{session.parent}) {session.title}" if session.is_child else session.title
    )


def _place(store: Store, session: Session) -> tuple[str, str]:
    """Return the worktree and the branch in which a session's last run began."""
    setup = store.latest(session.id, Configured)
    return (setup.root, setup.branch) if isinstance(setup, Configured) else ("", "")


def _session_json(store: Store, session: Session) -> dict[str, object]:
    own = (e for e in store.of_type(session.id, SideCall) if e.index.session == session.id)
    worktree, branch = _place(store, session)
    return {
        "session": f"s{session.id}",
        "state": store.state(session),
        "steps": session.steps,
        "cost": session.cost,
        "side_calls": Bill(own).roles,
        "task": session.title,
        "model": session.model,
        "worktree": worktree,
        "branch": branch,
        "started": session.started,
        "updated": session.updated,
        "parent": f"s{session.parent}.{session.cut}" if session.cut else None,
        "child_of": f"s{session.parent}" if session.is_child else None,
    }


def log(session: SessionName = None, as_json: AsJson = False) -> None:
    """List the indices of one session."""
    with read_store() as store:
        events = store.events(store.session(session).id)
        if as_json:
            say_json([event_json(event) for event in events])
        else:
            table([[event.index, type_of(event), describe(event)] for event in events])


def context(
    session: SessionName = None,
    step: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default the last.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print what the model was sent at a step, with tokens by part."""
    from memex_cli.core.fold import fold

    with read_store() as store:
        found = store.session(session)
        step = step or found.steps
        if not step:
            raise UsageError(f"Session s{found.id} has no steps: the model never replied.")
        reply = store.step(found.id, step)
        sent = fold(store.window(found.id, reply.index.number - 1))
    if not isinstance(reply, Reply):
        raise DamagedError(text_of(reply))
    request = sent.request()
    parts = sent.tokens_by_part()
    if as_json:
        messages = [
            {"role": m.role, "text": m.text, "calls": m.calls, "call_id": m.call_id}
            for m in request.messages
        ]
        sizes = {"tokens": sent.tokens, "reported": reply.usage.input, "budget": sent.setup.budget}
        content = {"system": request.system, "tools": request.tools, "messages": messages}
        say_json({"session": f"s{found.id}", "step": step, **sizes, "parts": parts, **content})
        return
    reported = f" (the model counted {reply.usage.input:,})" if reply.usage.input else ""
    say(f"s{found.id}, step {step}: {sent.tokens:,} of {sent.setup.budget:,} tokens{reported}")
    table([[f"  {name}", f"{size:>7,}", ""] for name, size in parts.items()])
    say(f"\n── system\n{request.system}\n\n── tools\n{', '.join(t.name for t in request.tools)}")
    for message in request.messages:
        calls = [f"{call.name} {to_json(call.arguments)}" for call in message.calls]
        say("\n".join(filter(None, [f"\n── {message.role}", message.text, *calls])))

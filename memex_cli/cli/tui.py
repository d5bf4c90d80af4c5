"""`memex tui`."""

import os
import sys
from typing import Annotated, Literal

import typer

from memex_cli.cli.changes import load_redactor
from memex_cli.cli.output import SessionName, read_store, repository
from memex_cli.errors import UsageError


def tui(
    session: SessionName = None,
    theme: Annotated[
        Literal["dark", "light"] | None, typer.Option(help="By default as COLORFGBG says, or dark.")
    ] = None,
) -> None:
    """Inspect a session, finished or running."""
    chosen = None
    if session or repository().store.exists():
        with read_store() as store:
            chosen = store.session(session).id if session or store.sessions() else None
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise UsageError(
            "The inspector needs a terminal. `memex log`, `memex context` and `memex show` "
            "print the same records as text."
        )

    from memex_cli.tui.app import MemexApp
    from memex_cli.tui.screens.inspector import InspectorScreen
    from memex_cli.tui.screens.waiting import WaitingScreen

    first = InspectorScreen(chosen) if chosen else WaitingScreen()
    MemexApp(repository(), load_redactor(), first, theme).launch()

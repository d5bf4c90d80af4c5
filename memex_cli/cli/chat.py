"""`memex`, and `--tui`: the chat."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import typer

from memex_cli.cli.hangup import hangup
from memex_cli.cli.here import load_redactor, read_store, repository
from memex_cli.cli.options import RunOptions
from memex_cli.cli.output import EXIT_CODES, remark, require_terminal, say
from memex_cli.errors import MemexError
from memex_cli.session.attachments import attachments_of
from memex_cli.text.documents import decode_document
from memex_cli.workspace.repository import Repository

if TYPE_CHECKING:
    from memex_cli.core.loop import AgentCommand
    from memex_cli.tui.app import MemexApp

_OTHERWISE = "`memex run TASK` works without one."


def show(app: "MemexApp") -> None:
    """Run an interface until the user quits. A signal makes it restore the terminal first."""
    hangup.divert(app.exit)
    hangup.insist()
    app.launch()
    if hangup.has_come:
        raise typer.Exit(EXIT_CODES["interrupted"])


def open_chat(options: RunOptions, task: str | None, goes_on: bool) -> None:
    """Open the chat as bare `memex` does, perhaps on a task or on the last session."""
    require_terminal("The chat", _OTHERWISE)
    here = repository()
    session = None
    if goes_on:
        with read_store() as store:
            session = store.session().id
    text = decode_document(os.fsencode(task)).strip() if task else None
    # One of the chat's own commands is taken as if typed, and so brings its own attachments.
    attachments = attachments_of(text, here.folder) if text and text[0] != "/" else []
    chat(here, options, text, session, attachments, waits=True)


def chat(
    repository: Repository,
    options: RunOptions,
    task: str | None = None,
    session: int | None = None,
    attachments: Sequence["AgentCommand"] = (),
    command: str = "memex",
    waits: bool = False,
) -> None:
    """Run the chat. Unless it `waits` for the user, it takes up a session's unfinished work."""
    require_terminal("The chat", _OTHERWISE)
    from memex_cli.tui.app import MemexApp
    from memex_cli.tui.chat.screen import ChatScreen
    from memex_cli.tui.terminal import kept_title

    screen = ChatScreen(repository, options.flags, session, task, waits=waits)
    screen.chat.inbox.extend(attachments)
    try:
        with closing(screen.runner), kept_title():
            show(MemexApp(repository, load_redactor(), screen))
    finally:
        for text in filter(None, [*screen.chat.take_unsent(), screen.editor.whole]):
            remark(f"Not sent: {text}")
        number = screen.chat.session
        if number:
            _print_last_answer(number)
            remark(
                f"Session s{number}. To go on: {command} resume s{number} --tui, or {command} -c"
            )
    if options.in_tui and screen.failure:
        raise screen.failure
    stop = screen.chat.last_stop
    raise typer.Exit(EXIT_CODES[stop.reason] if stop and options.in_tui else 0)


def _print_last_answer(session: int) -> None:
    """Leave the last answer in the terminal, whose screen the chat has just given back."""
    from memex_cli.memory.reminders.answers import answer_of

    with suppress(MemexError, OSError), read_store() as store:
        answer = answer_of(store, session).strip()
        if answer:
            say(f"{answer}\n")

"""`memex connect` and `memex hook`."""

from typing import Annotated, Literal

import typer

from memex_cli.cli.options import Yes
from memex_cli.cli.output import confirm, remark, say


def connect(
    name: Annotated[
        Literal["claude-code", "codex"],
        typer.Argument(metavar="CLIENT", help="claude-code or codex."),
    ],
    remove: Annotated[bool, typer.Option("--remove", help="Take the plugin out again.")] = False,
    yes: Yes = False,
) -> None:
    """Put memex's memory inside Claude Code or Codex.

    It installs one plugin for all your repositories, and first shows what it will change.
    """
    from memex_cli.servers.plugin.clients import CLIENTS, to_connect, to_remove

    client = CLIENTS[name]
    changes = to_remove(client) if remove else to_connect(client)
    for change in changes:
        say(change.text)
    if not remove and changes:
        say(f"Each session of {client.title} in a git repository is then archived in its store.")
    if changes and not yes:
        confirm()
    for change in changes:
        change.make()
    if not remove:
        state = "now" if changes else "already"
        remark(f"{client.title} is {state} connected. {client.afterwards}")
        return
    if not client.is_installed:
        remark(f"There is no `{client.program}` on the PATH, so its settings may still name memex.")
    remark("Removed. What was archived stays." if changes else "There is nothing to remove.")


def hook() -> None:
    """Take one event of Claude Code or Codex, for the plugin.

    The event is JSON on standard input. The exit code is always 0, and `doctor` lists any faults.
    """
    from memex_cli.servers.hook.main import main

    main()

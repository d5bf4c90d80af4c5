"""`memex init` and `memex trust`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memex_cli.cli.here import load_redactor, repository
from memex_cli.cli.options import Yes
from memex_cli.cli.output import confirm, has_terminal, remark, say
from memex_cli.errors import UsageError
from memex_cli.events import to_json
from memex_cli.store import Store

if TYPE_CHECKING:
    from memex_cli.workspace.conventions.programs import Programs


def init() -> None:
    """Create the store, and a settings file that documents every key."""
    from memex_cli.config.settings import REPOSITORY_FILE, example

    here = repository()
    with Store(here.store):
        say(f"The store is {here.store}")
    path = here.root / REPOSITORY_FILE
    try:
        with path.open("x") as file:
            file.write(example())
        say(f"Wrote {path}")
    except FileExistsError:
        say(f"Kept {path}")
    remark('Next: memex run "your task"')


def trust(
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    yes: Yes = False,
) -> None:
    """Trust this repository's settings, hooks, MCP servers and shared facts.

    It shows what they allow. A change to any of them, or to one of their scripts, ends the trust.
    """
    from memex_cli.cli.facts import drop_team_facts, take_in
    from memex_cli.config.settings import REPOSITORY_FILE, read_file
    from memex_cli.memory.longterm.sharing import TEAM_FILE
    from memex_cli.workspace import trust as trusting
    from memex_cli.workspace.conventions.inventory import Inventory
    from memex_cli.workspace.conventions.programs import Programs

    here = repository()
    path = here.root / REPOSITORY_FILE
    team = here.root / TEAM_FILE
    had_facts = False
    if revoke or not team.exists():
        had_facts = drop_team_facts()
    if revoke:
        trusting.revoke(here)
        say(f"{here.root} is not trusted.")
        return
    values = read_file(path)
    programs = Programs.of(here, Inventory(remark))
    if not (path.exists() or team.exists() or had_facts or programs):
        raise UsageError(
            f"There is no {path} to trust, and no hook or MCP server. `memex init` writes it."
        )
    redactor = load_redactor()
    for line in _allowed(path, values, programs):
        say(redactor.text(line))
    if programs and not yes and has_terminal():
        confirm()
    if team.exists():
        take_in(team, is_whole=True)
    trusting.grant(here, values, programs)
    say(f"Trusted {here.root}.")


def _allowed(path: Path, values: dict[str, Any], programs: "Programs") -> Iterator[str]:
    """Spell out what the trust would allow, with nothing cut short."""
    if path.exists():
        yield f"{path} sets{':' if values else ' nothing.'}"
        servers = {f"mcp.{name}": server for name, server in values.get("mcp", {}).items()}
        for key, value in (values | servers).items():
            if key != "mcp":
                yield f"  {key} = {to_json(value)}"
    if programs.hooks:
        yield "These hooks run outside the sandbox, as does any project code that they run:"
    for hook in programs.hooks:
        matcher = f" on {hook.matcher}" if hook.matcher else ""
        yield f"  {hook.event}{matcher} ({hook.source}): {hook.line}".replace("\n", "\n      ")
    if programs.servers:
        yield "These MCP servers, from .mcp.json, run outside the sandbox or are contacted:"
    for name, server in programs.servers.items():
        given = {"environment": server.env, "headers": server.headers}
        extras = "".join(f", with the {key} {to_json(some)}" for key, some in given.items() if some)
        yield f"  {name}: {server.url or shlex.join([server.command, *server.args])}{extras}"
    if programs.scripts:
        names = ", ".join(str(script.relative_to(programs.root)) for script in programs.scripts)
        yield f"Read their scripts, too: {names}"

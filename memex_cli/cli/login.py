"""`memex login`."""

import os
import sys
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from memex_cli.cli.here import repository
from memex_cli.cli.output import remark, say
from memex_cli.errors import MemexError, ToolError, UsageError, guess

if TYPE_CHECKING:
    from memex_cli.config.mcp_servers import McpServer


def login(
    name: Annotated[str, typer.Argument(metavar="SERVER", help="An MCP server with a url.")],
    logout: Annotated[bool, typer.Option("--logout", help="Forget its tokens.")] = False,
) -> None:
    """Log in to an MCP server, in your browser.

    Runs then use its tokens and refresh them, in any repository that names the same address.
    """
    import asyncio

    from memex_cli.session.resolve import load_settings, redactor_for

    settings = load_settings(repository(), {}, remark)
    server = _chosen(name, settings.mcp)
    if not (server.uses_oauth or logout):
        raise UsageError(f"{name} is given a token in its settings, so it does not use a login.")
    from memex_cli.tools.mcp import credentials, oauth

    try:
        url = credentials.url(server, os.environ)
        if not logout:
            asyncio.run(oauth.log_in(url, server, _show))
            say(f"Logged in to {name}.")
        elif asyncio.run(oauth.log_out(url)):
            say(f"Logged out of {name}.")
        else:
            say(f"You were not logged in to {name}.")
    except ToolError as error:
        what = "out of" if logout else "in to"
        why = redactor_for(settings).text(str(error))
        raise MemexError(f"Cannot log {what} {name}: {why}.") from error


def _chosen(name: str, servers: "dict[str, McpServer]") -> "McpServer":
    remote = sorted(key for key, server in servers.items() if server.url)
    if name in remote:
        return servers[name]
    if name in servers:
        raise UsageError(f"The MCP server {name} has no url, so there is nothing to log in to.")
    known = f" Those with a url are: {', '.join(remote)}." if remote else ""
    advice = guess(name, remote) or known or " One that the repository names needs `memex trust`."
    raise UsageError(f"There is no MCP server {name!r}.{advice}")


async def _show(address: str) -> None:
    import webbrowser

    remark(f"Log in at {address}\nWaiting for your browser. Ctrl+C cancels.")
    # With no display, Python would start a text browser over these words.
    if sys.platform == "darwin" or any(map(os.getenv, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

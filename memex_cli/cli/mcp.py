"""`memex mcp`."""

import signal
import sys
from typing import Annotated

import typer

from memex_cli.cli.here import repository
from memex_cli.cli.output import remark


def mcp(
    git_only: Annotated[
        bool, typer.Option("--git-only", help="Make no store outside a git repository.")
    ] = False,
) -> None:
    """Serve this repository's memory to another agent.

    It speaks MCP on standard input and output.
    """
    # Nothing is held between calls, and a thread that waits for input would delay a tidy exit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    import asyncio

    from memex_cli.servers.mcp import ArchiveTools, serve
    from memex_cli.session.resolve import load_settings

    here = repository()
    archive = ArchiveTools(here, load_settings(here, {}, remark), remark, git_only)
    if sys.stdin.isatty():
        remark("Waiting for an MCP client. To add one: claude mcp add memex -- memex mcp")
    asyncio.run(serve(archive))

"""`memex acp`."""

import asyncio
import os
import signal
from functools import partial
from typing import BinaryIO

import typer

from memex_cli.cli.hangup import hangup
from memex_cli.cli.options import RunOptions, with_run_options
from memex_cli.cli.output import EXIT_CODES, remark
from memex_cli.config.settings import read_flags
from memex_cli.startup import uncollected


@partial(with_run_options, without=("as_json", "in_tui"))
def acp(options: RunOptions) -> None:
    """Let an editor drive memex.

    It speaks the Agent Client Protocol on standard input and output. The options apply to each
    session that the editor opens.
    """
    read_flags(options.flags)  # A wrong value is refused now, and not for each session.
    if os.isatty(0):
        remark("Waiting for an editor. Have yours start `memex acp` as a custom agent.")
    source, sink = _take_streams()
    with uncollected():
        from memex_cli.servers.acp.server import serve
        from memex_cli.servers.acp.wire import Wire

    signalled = asyncio.Event()

    async def run() -> None:
        wire = Wire(source, sink)

        def stop() -> None:
            signalled.set()
            wire.hang_up()

        hangup.divert(stop)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stop)
        await serve(wire, options.flags)

    asyncio.run(run())
    if signalled.is_set():
        raise typer.Exit(EXIT_CODES["interrupted"])


def _take_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keep standard input and output for the protocol. A library's prints go to standard error."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return source, sink

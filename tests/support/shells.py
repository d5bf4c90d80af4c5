"""A real shell in a real sandbox, with no agent around it."""

import asyncio
import itertools
import os
import socket
from contextlib import asynccontextmanager

from memex_cli.config.settings import Settings
from memex_cli.events import Index
from memex_cli.protocols import CallContext
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.sandbox import open_sandbox
from memex_cli.tools.shell import Shell, ShellCall
from tests.support.harness import wait_until


class Terminal:
    def __init__(self, project, **settings):
        self.warnings = []
        with project.store():  # As in a run, it is there before the sandbox.
            pass
        settings = Settings(**{"sandbox": "on"} | settings)
        self.sandbox = open_sandbox(project.repository, settings, "test", self.warnings.append)
        self.sandbox.on_warning = self.warnings.append
        self.shell = Shell(self.sandbox, Redactor(os.environ))
        self._numbers = itertools.count(1)

    async def run(self, command, **arguments):
        context = CallContext(1, 1000, Index(f"s1.{next(self._numbers)}"))
        return (await self.shell.call(ShellCall(command, **arguments), context)).output

    async def start(self, command, **arguments):
        """Start a job, and return it."""
        index = (await self.run(command, background=True, **arguments)).job
        return dict(self.shell.running)[index]

    async def passes(self, command, **arguments):
        """Run a command that has to succeed, and return what it printed."""
        output = await self.run(command, **arguments)
        assert not output.failed, (output.data.decode(), output.hint)
        return output.data.decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def until(condition):
    """Wait for a condition, asking from another thread as a screen does."""
    await asyncio.to_thread(wait_until, condition)


@asynccontextmanager
async def open_terminal(project, **settings):
    terminal = Terminal(project, **settings)
    try:
        yield terminal
    finally:
        await terminal.shell.end_jobs("ended with the test")

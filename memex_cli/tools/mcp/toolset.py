"""Put the configured servers' tools before the model."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from memex_cli.config.mcp_servers import McpServer
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import ToolError
from memex_cli.events import Event, ToolSchema, to_json
from memex_cli.protocols import Action, CallContext, Delta, OnDelta, Outcome, Tool
from memex_cli.secrets.redactor import PLACEHOLDER, Redactor
from memex_cli.text import tokens
from memex_cli.tools.mcp.results import outcome_of
from memex_cli.tools.mcp.schemas import prefix_of
from memex_cli.tools.mcp.server import ServerConnection, ServerState

_HEAVY = 1 / 4  # Of the budget.


class Servers:
    """Keeps servers running from one run to the next, as long as their settings stay the same."""

    def __init__(self) -> None:
        self._connections: list[ServerConnection] = []
        self._configured: Mapping[str, McpServer] = {}

    def states(self, configured: Mapping[str, McpServer] | None = None) -> list[ServerState]:
        """Say how each server stands, in the order of their names. Any thread may ask.

        Without `configured`, these are the last run's servers, and so none before the first.
        """
        known = {connection.name: connection for connection in self._connections}
        states = []
        for name, server in sorted(
            (self._configured if configured is None else configured).items()
        ):
            if name in known and known[name].server == server:
                states.append(known[name].state)
            else:
                states.append(ServerState(name, "not started" if server.enabled else "disabled"))
        return states

    async def connections(
        self,
        configured: Mapping[str, McpServer],
        root: Path,
        redactor: Redactor,
        warn: Callable[[str], None],
    ) -> list[ServerConnection]:
        """Return one for each server, in the order of their names. This starts nothing."""
        self._configured = configured
        wanted = {name: server for name, server in sorted(configured.items()) if server.enabled}
        kept = {
            k.name: k for k in self._connections if (k.server, k.root) == (wanted.get(k.name), root)
        }
        await _close(connection for connection in self._connections if connection.name not in kept)
        self._connections = [
            kept.get(n) or ServerConnection(n, s, root, redactor, warn) for n, s in wanted.items()
        ]
        return self._connections

    async def aclose(self) -> None:
        await _close(self._connections)
        self._connections = []


async def _close(connections: Iterable[ServerConnection]) -> None:
    await asyncio.gather(*(connection.close() for connection in connections))


@dataclass(frozen=True)
class ServerTool:
    connection: ServerConnection
    schema: ToolSchema

    def prepare(self, arguments: dict[str, Any]) -> Action:
        subject = json.dumps(arguments, ensure_ascii=False)
        found = PLACEHOLDER.search(subject)
        if found:
            raise ToolError(f"{found[0]} stands for a secret that you cannot see or pass on.")
        required = self.schema.parameters.get("required", ())
        missing = [name for name in required if name not in arguments]
        if missing:
            raise ToolError(f"Wrong arguments: {self.schema.name} needs {', '.join(missing)}.")

        async def run(context: CallContext) -> Outcome:
            result = await self.connection.call(self.schema.name, arguments)
            return outcome_of(result, context.index)

        return Action("external", subject, run, "full")


class McpToolset(Policy):
    """Starts the servers within the run, so that Ctrl+C can interrupt a slow one.

    Until a server has listed its tools, those that the session last had stand in. So a resume
    sends the same request as before, even if the server is down just then.
    """

    def __init__(
        self,
        connections: Sequence[ServerConnection],
        own: Sequence[Tool],
        recorder: Recorder,
        on_delta: OnDelta,
    ) -> None:
        self._connections = connections
        self._own = own
        self._on_delta = on_delta
        self._redactor = recorder.redactor
        self._earlier = recorder.context.setup.tools
        self.tools: dict[str, Tool] = {}  # The agent's own table, kept up to date from here.
        self._is_made = not connections
        self._gather()

    @property
    def schemas(self) -> tuple[ToolSchema, ...]:
        return tuple(tool.schema for tool in self.tools.values())

    def _schemas_of(self, connection: ServerConnection) -> list[ToolSchema]:
        if connection.tools is None:
            return [one for one in self._earlier if one.name.startswith(prefix_of(connection.name))]
        return [tool.schema for tool in connection.tools.values()]

    def _gather(self) -> None:
        theirs = [
            ServerTool(connection, one)
            for connection in self._connections
            for one in self._schemas_of(connection)
        ]
        self.tools.clear()
        self.tools.update({tool.schema.name: tool for tool in (*self._own, *theirs)})

    async def before_request(self, context: Context) -> Sequence[Event]:
        if self._is_made:
            return ()
        waiting = [connection for connection in self._connections if connection.needs_start]
        if waiting:
            names = ", ".join(connection.name for connection in waiting)
            self._on_delta(Delta("status", f"starting MCP servers: {names}"))
            async with asyncio.TaskGroup() as group:
                for connection in waiting:
                    group.create_task(connection.start())
        self._is_made = True
        self._gather()
        setup = replace(context.setup, tools=self.schemas)
        if self._redactor.event(setup).tools == context.setup.tools:
            return ()
        self._warn_if_heavy(context.capacity)
        return [setup]

    def _warn_if_heavy(self, capacity: int) -> None:
        sizes = {
            connection.name: tokens.count(to_json(self._schemas_of(connection)))
            for connection in self._connections
        }
        if sum(sizes.values()) > capacity * _HEAVY:
            each = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
            advice = "List those that you need under `tools` in the server's table."
            text = f"MCP tools take much of every request's {capacity:,} tokens: {each}. {advice}"
            self._on_delta(Delta("warning", text))

"""A configured server: started when it is needed, started again if it is lost, and named."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import ToolError, guess
from memex_cli.secrets.redactor import Redactor
from memex_cli.text import one_line, readable
from memex_cli.tools.mcp.schemas import Listed, listed

if TYPE_CHECKING:
    from memex_cli.tools.mcp.client import McpClient

_SILENCES = 2  # One slow call is no reason to lose a server's state. So many in a row are.
_QUOTED = 300
RETRY_SECONDS = 2.0  # How long a run waits for a server that has failed before.

State = Literal["connected", "starting", "failed", "needs a login", "not started", "disabled"]


@dataclass(frozen=True)
class ServerState:
    """How a server stands, for people to see."""

    name: str
    state: State
    tools: int = 0  # How many it offers, while it is connected.
    reason: str = ""  # If it failed or needs a login: a whole, redacted sentence that names it.


class ServerConnection:
    def __init__(
        self,
        name: str,
        server: McpServer,
        root: Path,
        redactor: Redactor,
        warn: Callable[[str], None],
    ) -> None:
        self.name = name
        self.server = server
        self.root = root
        self.tools: dict[str, Listed] | None = None  # By the model's names, once it has started.
        self._redactor = redactor
        self._warn = warn
        self._client: McpClient | None = None
        self._silences = 0
        self._failure: ServerState | None = None  # The last, until it has started again.
        self._retry: asyncio.Task[None] | None = None

    @property
    def state(self) -> ServerState:
        """How it stands. Any thread may ask, so each field is read once."""
        failure, client = self._failure, self._client
        if failure:
            return failure
        if not client:
            return ServerState(self.name, "not started")
        if not client.is_ready:
            return ServerState(self.name, "starting")
        if not client.is_open:
            return ServerState(self.name, "failed", 0, f"The MCP server {self.name} has stopped.")
        return ServerState(self.name, "connected", len(self.tools or ()))

    @property
    def needs_start(self) -> bool:
        is_retrying = self._retry and not self._retry.done()
        return self.state.state != "connected" and not is_retrying

    async def start(self) -> None:
        """Connect, or else warn.

        One that has failed is waited for only briefly, so that a dead server does not hold up every
        message of a chat. If it takes longer, the next run has its tools.
        """
        if self.state.state == "failed":
            self._retry = asyncio.create_task(self._try())
            await asyncio.wait([self._retry], timeout=RETRY_SECONDS)
        else:
            await self._try()

    async def _try(self) -> None:
        before = self._failure
        try:
            await self._connected()
        except ToolError as error:
            if not before or before.state != self.state.state:  # Say it once.
                self._warn(f"{error} Going on without it.")

    async def close(self) -> None:
        if self._retry:
            self._retry.cancel()
            await asyncio.wait([self._retry])
        await self._disconnect()

    async def _disconnect(self) -> None:
        if self._client:
            await self._client.close()
        self._client = None
        self._silences = 0

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the result, or raise a `ToolError` that names the server."""
        from memex_cli.tools.mcp.client import ExpiredError, LoginError, LostError

        if self._retry:
            await asyncio.wait([self._retry])
        try:
            try:
                return await self._call(tool, arguments)
            except ExpiredError:
                await self._disconnect()
                return await self._call(tool, arguments)
        except LoginError as error:
            failure = await self._ask_for_login()
            self._warn(failure)
            raise ToolError(f"{failure} Only the user can do that.") from error
        except LostError as error:
            failure = await self._give_up(f"was lost during the call: {error}")
        except TimeoutError:
            self._silences += 1
            failure = f"The MCP server {self.name} gave no answer in {self.server.timeout:g} s."
            if self._silences >= _SILENCES:
                await self._disconnect()
        self._warn(failure)
        raise ToolError(f"{failure} The call may or may not have taken effect.")

    async def _call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        from memex_cli.tools.mcp.client import LostError

        client = await self._connected()
        found = self.tools.get(tool) if self.tools else None
        if not found:
            raise ToolError(f"The MCP server {self.name} no longer has this tool.")
        arguments = {found.arguments.get(key, key): value for key, value in arguments.items()}
        try:
            async with asyncio.timeout(self.server.timeout):
                result = await client.call(found.name, arguments)
        except LostError:
            raise
        except ToolError as error:
            raise ToolError(f"The MCP server {self.name} failed the call: {error}.") from error
        self._silences = 0
        return result

    async def _connected(self) -> "McpClient":
        if self._client and not self._client.is_open:
            self._warn(f"{await self._give_up('has stopped')} Starting it again.")
            self._failure = None  # If that fails too, it is news.
        return self._client or await self._connect()

    async def _connect(self) -> "McpClient":
        from memex_cli.tools.mcp.client import LoginError, McpClient

        try:
            self._client = client = McpClient(self.server, self.root)
            async with asyncio.timeout(self.server.start_timeout):
                offered = {tool.name: tool for tool in await client.tools()}
        except TimeoutError:
            problem = f"did not start in {self.server.start_timeout:g} s (`start_timeout`)"
            raise ToolError(await self._give_up(problem)) from None
        except LoginError as error:
            raise ToolError(await self._ask_for_login()) from error
        except ToolError as error:
            raise ToolError(await self._give_up(f"is not available: {error}")) from error
        except asyncio.CancelledError:
            await self._disconnect()
            raise
        wanted = set(offered if self.server.tools is None else self.server.tools)
        for name in sorted(wanted - offered.keys()):
            self._warn(f"The MCP server {self.name} has no tool {name!r}.{guess(name, offered)}")
        # Sorted, since a server's own order may change and would void the provider's cache.
        chosen = [offered[name] for name in sorted(wanted & offered.keys())]
        tools = [listed(self.name, t.name, t.description or "", t.input_schema) for t in chosen]
        self.tools = {tool.schema.name: tool for tool in tools}
        self._failure = None
        return client

    async def _ask_for_login(self) -> str:
        return await self._give_up(f"needs a login: run `memex login {self.name}`", "needs a login")

    async def _give_up(self, problem: str, state: State = "failed") -> str:
        """Close the connection, and say what happened, with the server's last words."""
        client = self._client
        await self._disconnect()
        # Redacted before it is cut, or the rest of a secret would no longer look like one.
        said = " ".join(self._redactor.text(client.last_words()).split()) if client else ""
        if len(said) > _QUOTED:
            said = f"…{said[-_QUOTED:]}"
        problem = one_line(self._redactor.text(problem), 2 * _QUOTED)
        message = f"The MCP server {self.name} {problem}."
        if said:
            message += f" It last printed: {said.rstrip('.')}."
        self._failure = ServerState(self.name, state, reason=readable(message))
        return self._failure.reason

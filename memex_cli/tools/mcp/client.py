"""One connection to a server, from its start to its end, through the SDK."""

import asyncio
import json
import logging
import os
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from memex_cli import __version__
from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import ToolError
from memex_cli.text.documents import expanded
from memex_cli.tools.mcp import credentials, oauth
from memex_cli.tools.mcp.stdio import LONGEST_MESSAGE, Program

_Json = TypeVar("_Json", str, dict[str, Any])
_MOST_PAGES, _CLOSING_SECONDS = 100, 5
_SHORTEST_TOKEN = 8  # A shorter one would match ordinary words.

# With no handler, the SDK's tracebacks would be printed across the progress or the chat.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class LostError(ToolError):
    """The connection is of no more use."""


class ExpiredError(LostError):
    """The server has forgotten the session, and so did not act on the request."""


class LoginError(LostError):
    """The server wants a login first, and so did not act on the request."""


class McpClient:
    """A connection to one server.

    A task of its own holds the SDK's client, whose scopes would otherwise cancel the agent's.
    """

    def __init__(self, server: McpServer, root: Path) -> None:
        self._server = server
        self._program: Program | None = None
        if server.command:
            argv = credentials.argv(server, os.environ)
            folder = root / expanded(server.folder)
            self._program = Program(argv, folder, credentials.environment(server, os.environ))
        self._url = credentials.url(server, os.environ)
        self._headers = credentials.headers(server, os.environ)
        self._client: Client | None = None
        self._listing: list[types.Tool] = []
        self._failure = LostError("it was closed")
        self._refusal = ""
        self._tokens: set[str] = set()  # Those of a login, which no redactor knows.
        self._settled = asyncio.Event()
        self._task = asyncio.create_task(self._hold())
        self._is_closing = False

    @property
    def is_open(self) -> bool:
        return not (self._task.done() or (self._program and self._program.ending))

    @property
    def is_ready(self) -> bool:
        return self._client is not None

    def last_words(self) -> str:
        return self._program.last_words() if self._program else ""

    async def tools(self) -> list[types.Tool]:
        """Wait for the server to start, and return its tools."""
        await self._settled.wait()
        if not self._client:
            raise self._failure
        return self._listing

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        assert self._client
        self._refusal = ""
        try:
            result = await self._client.call_tool(name, arguments)
        except SessionNotFoundError as error:
            raise ExpiredError("it has forgotten the session") from error
        except Exception as error:  # A server can make the SDK raise nearly anything.
            if isinstance(error, ConnectionClosedError) or _wants_login(error) or not self.is_open:
                raise self._lost(error) from error
            raise ToolError(self._explain(error)) from error
        return self._without_tokens(result.model_dump(by_alias=True, exclude_none=True))

    async def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._task.cancel()
        # Unlike awaiting the task, this lets it finish even if the caller is interrupted.
        _, pending = await asyncio.wait([self._task], timeout=_CLOSING_SECONDS)
        if pending:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=_CLOSING_SECONDS)

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack),
                    client_info=types.Implementation(name="memex", version=__version__),
                    validate_tool_results=False,  # One that breaks its schema is still evidence.
                    cache=None,
                )
                await stack.enter_async_context(client)
                self._listing = await _all_tools(client)
                self._client = client
                self._settled.set()
                with suppress(asyncio.CancelledError):  # That is the request for an orderly end.
                    await asyncio.Future()
        except Exception as error:
            self._failure = self._lost(error)
        finally:
            self._settled.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        if self._program:
            return self._program.transport()
        # Whoever calls sets the time limit, for the whole of a call and not for each read.
        http = httpx2.AsyncClient(
            headers=self._headers,
            auth=oauth.unattended(self._url) if self._server.uses_oauth else None,
            timeout=None,
            event_hooks={"request": [self._note_token], "response": [self._note_status]},
        )
        if self._server.sse:
            return sse_client(
                self._url,
                httpx_client_factory=lambda *given, **named: http,
                max_sse_event_size=LONGEST_MESSAGE,
            )
        await stack.enter_async_context(http)
        return streamable_http_client(self._url, http_client=http, keep_open_on_network_error=True)

    async def _note_token(self, request: httpx2.Request) -> None:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._server.uses_oauth and len(token) >= _SHORTEST_TOKEN:
            self._tokens.add(token)

    def _without_tokens(self, value: _Json) -> _Json:
        """Redact a login's tokens, which a server may quote in a result or an error."""
        if not self._tokens:
            return value
        text = json.dumps(value)
        for token in self._tokens:
            text = text.replace(json.dumps(token)[1:-1], "[REDACTED:token]")
        clean: _Json = json.loads(text)
        return clean

    async def _note_status(self, response: httpx2.Response) -> None:
        """Keep the status of a request that failed, for the error message.

        The SDK reports every HTTP error alike, and a wrong token should say 401.
        """
        if response.request.method == "POST":
            status = f" (HTTP {response.status_code} {response.reason_phrase})"
            self._refusal = status if response.is_error else ""

    def _lost(self, error: BaseException) -> LostError:
        return (LoginError if _wants_login(error) else LostError)(self._explain(error))

    def _explain(self, error: BaseException) -> str:
        if self._program and self._program.ending:
            return self._program.ending
        error = _cause(error)
        if isinstance(error, OAuthError):
            return self._without_tokens(oauth.explain(error))
        if isinstance(error, httpx2.HTTPStatusError):  # Its own words quote the whole address.
            return f"it answered HTTP {error.response.status_code} {error.response.reason_phrase}"
        kind = "" if isinstance(error, MCPError | ToolError) else f"{type(error).__name__}: "
        return self._without_tokens(f"{kind}{error}".rstrip(".: ") + self._refusal)


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        return error.__cause__
    return error


def _wants_login(error: BaseException) -> bool:
    """Whether `memex login` would help. It would not ask for the wider scope that a call needs."""
    cause = _cause(error)
    return isinstance(cause, AuthorizationRequiredError) and cause.reason != "insufficient_scope"


async def _all_tools(client: Client) -> list[types.Tool]:
    found: list[types.Tool] = []
    if client.server_capabilities.tools is None:
        return found
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        found += page.tools
        cursor = page.next_cursor
        if not cursor:
            return found
    raise ToolError(f"its list of tools goes on past {_MOST_PAGES} pages")

"""Answer an editor's requests, for any number of sessions in any folders."""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp.core import AgentSideConnection
from pydantic import BaseModel

from memex_cli import __version__
from memex_cli.errors import MemexError, UsageError
from memex_cli.secrets.redactor import Redactor
from memex_cli.servers.acp import sessions
from memex_cli.servers.acp.conversation import Conversation
from memex_cli.servers.acp.mcp_servers import Named
from memex_cli.servers.acp.prompts import Block
from memex_cli.servers.acp.wire import Wire
from memex_cli.text import readable

_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


async def serve(wire: Wire, flags: Mapping[str, Any]) -> None:
    """Serve until the input ends. Then stop each run, record that, and end what it started."""
    server = Server(wire, flags)
    # The protocol's class lists every method, and the package answers for those that are missing.
    connection = AgentSideConnection(cast(Agent, server), wire, listening=False)
    try:
        await connection.listen()
    finally:
        await server.close()
        await wire.answered()
        await connection.close()


class Server:
    """The `acp` package checks each request, and calls the method of its name."""

    _editor: Client

    def __init__(self, wire: Wire, flags: Mapping[str, Any]) -> None:
        self._wire = wire
        self._flags = flags
        self._open: dict[str, Conversation] = {}

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            auth_methods=[],
            agent_info=schema.Implementation(name="memex", version=__version__),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Named | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        started = time.time()
        session_id = sessions.id_of(started)
        self._wire.hold(session_id)
        with self._explained():
            conversation = self._begin(session_id, cwd)
            conversation.chat.runtime.started = started
            conversation.open(mcp_servers or ())
        self._open[session_id] = conversation
        return schema.NewSessionResponse(session_id=session_id, modes=conversation.modes)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Named | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        modes = await self._reopen(session_id, cwd, mcp_servers, replays=True)
        return schema.LoadSessionResponse(modes=modes)

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Named | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        modes = await self._reopen(session_id, cwd, mcp_servers, replays=False)
        return schema.ResumeSessionResponse(modes=modes)

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        """List a folder's sessions, latest first; with none, those of each folder in use."""
        with self._explained():
            in_use = [str(one.view.repository.folder) for one in self._open.values()]
            folders = [cwd] if cwd else filter(os.path.isdir, [str(Path.cwd()), *in_use])
            found = {one.session_id: one for folder in folders for one in sessions.listed(folder)}
        latest = sorted(found.values(), key=lambda one: one.updated_at or "", reverse=True)
        return schema.ListSessionsResponse(sessions=latest)

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with self._explained(session_id):
            await self._find(session_id).set_mode(mode_id)
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with self._explained(session_id):
            return schema.PromptResponse(stop_reason=await self._find(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._open:
            self._open[session_id].cancel()

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        with self._explained(session_id):
            conversation = self._find(session_id)
            del self._open[session_id]
            await asyncio.shield(conversation.close())
        return schema.CloseSessionResponse()

    async def close(self) -> None:
        """Close every session, even if one of them fails to."""
        closing = [conversation.close() for conversation in self._open.values()]
        await asyncio.gather(*closing, return_exceptions=True)

    def _begin(self, session_id: str, cwd: str) -> Conversation:
        send = partial(self._update, session_id)
        return Conversation(
            session_id, sessions.repository_at(cwd), self._flags, self._editor, send
        )

    async def _reopen(
        self, session_id: str, cwd: str, servers: Named | None, replays: bool
    ) -> schema.SessionModeState:
        with self._explained(session_id):
            conversation = self._open.get(session_id)
            if not conversation:
                session = sessions.find(sessions.repository_at(cwd), session_id)
                if not session:
                    raise RequestError(-32002, f"Session {session_id!r} was not found in {cwd}.")
                conversation = self._begin(session_id, cwd)
                await conversation.chat.switch(session.id)
            conversation.open(servers or (), replays)
        self._open[session_id] = conversation
        return conversation.modes

    def _find(self, session_id: str) -> Conversation:
        if session_id not in self._open:
            raise RequestError(-32002, f"Session {session_id!r} was not found among the open ones.")
        return self._open[session_id]

    def _update(self, session_id: str, update: BaseModel) -> None:
        self._wire.update(session_id, update.model_dump(by_alias=True, exclude_none=True))

    @contextmanager
    def _explained(self, session_id: str = "") -> Iterator[None]:
        """Make any failure an error whose message, redacted, an editor can show."""
        conversation = self._open.get(session_id)
        try:
            yield
        except RequestError:
            raise
        except Exception as error:
            redactor = conversation.view.redactor if conversation else Redactor(os.environ)
            is_known = isinstance(error, MemexError | OSError)
            text = str(error) if is_known else f"Unexpected {type(error).__name__}: {error}"
            code = -32602 if isinstance(error, UsageError) else -32603
            raise RequestError(code, readable(redactor.text(text))) from error

"""One session of an editor's: a chat, with its prompts, questions, mode and commands."""

import asyncio
import dataclasses
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from acp import Client, RequestError, schema
from msgspec import structs
from pydantic import BaseModel, ValidationError

from memex_cli.config.mcp_servers import McpServer
from memex_cli.core.loop import AgentCommand
from memex_cli.errors import MemexError, UsageError
from memex_cli.events import Event, Reply, SideCall, Stopped
from memex_cli.events.usage import Bill
from memex_cli.permissions.gate import Answer, Question
from memex_cli.servers.acp import approvals, mcp_servers
from memex_cli.servers.acp.prompts import Block, read_prompt
from memex_cli.servers.acp.view import View
from memex_cli.session import planning
from memex_cli.session.chat import Chat
from memex_cli.session.commands import SendMessage
from memex_cli.session.resolve import load_settings, redactor_for
from memex_cli.session.runtime import Observer
from memex_cli.store import Store
from memex_cli.text import readable
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.conventions.skills import INVOCATION, Skills
from memex_cli.workspace.repository import Repository

_MODES = {
    "ask": "Ask before each edit, and each command that does more than read",
    "edits": "Edit the repository and run commands in the sandbox, unasked",
    "all": "Never ask, and refuse what would reach past the sandbox",
    "plan": "Change nothing, and end with a plan",
}


class Conversation:
    def __init__(
        self,
        session_id: str,
        repository: Repository,
        flags: Mapping[str, Any],
        editor: Client,
        send: Callable[[BaseModel], None],
    ) -> None:
        self._id = session_id
        self._editor = editor
        self._send = send
        settings = load_settings(repository, flags, lambda warning: None)
        self.view = View(send, repository, redactor_for(settings, repository))
        self.chat = Chat(repository, flags, Observer(self._on_event, self.view.on_delta, self._ask))
        self._servers: dict[str, McpServer] = {}  # The editor's. They are never stored.
        self._commands: list[schema.AvailableCommand] = []  # As the editor was last told.
        self._turn: asyncio.Task[schema.StopReason] | None = None
        self._is_cancelled = False

    @property
    def is_busy(self) -> bool:
        return bool(self._turn and not self._turn.done())

    @property
    def modes(self) -> schema.SessionModeState:
        settings = self.chat.config.settings
        return schema.SessionModeState(
            current_mode_id="plan" if settings.plan else settings.approve,
            available_modes=[
                schema.SessionMode(id=mode, name=mode.title(), description=about)
                for mode, about in _MODES.items()
            ],
        )

    def open(self, servers: mcp_servers.Named, replays: bool = False) -> None:
        """Take the editor's MCP servers, and tell it what it needs to show the session."""
        self._require_idle()
        view, session = self.view, self.chat.session
        self._take_stock()
        folder = str(view.repository.folder)
        self._servers = mcp_servers.servers_of(servers, folder, view.redactor, view.note)
        if session:
            with Store(view.repository.store, write=False) as store:
                if replays:
                    view.replay(store, session)
                else:
                    view.bill = Bill(store.of_type(session, Reply, SideCall))
        self._commands = []
        self._offer_commands()

    async def set_mode(self, mode: str) -> None:
        if mode not in _MODES:
            raise UsageError(f"There is no mode {mode!r}. The modes are: {', '.join(_MODES)}.")
        if mode == "plan" or self.chat.config.settings.plan:
            self._require_idle()  # A run keeps to plan mode, or stays out of it, to its end.
        if mode == "plan":
            await self.chat.change(plan=True)
        else:
            await self.chat.change(plan=False, approve=mode)

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        self._require_idle()
        text, attachments = read_prompt(blocks, self.chat.config.repository)
        self._is_cancelled = False
        self._turn = asyncio.create_task(self._take_turn(text, attachments))
        try:
            return await asyncio.shield(self._turn)
        except asyncio.CancelledError:  # The request itself was cancelled. The stop is recorded.
            self.cancel()
            return await asyncio.shield(self._turn)

    def cancel(self) -> None:
        self._is_cancelled = True
        self.chat.interrupt()

    async def close(self) -> None:
        """Stop the run, wait until that is on record, and end the jobs and the servers."""
        self.cancel()
        if self._turn:
            await asyncio.wait([self._turn])
        await self.chat.close()

    def _require_idle(self) -> None:
        if self.is_busy:
            raise UsageError("The agent is at work in this session. Stop it first, or wait.")

    async def _take_turn(self, text: str, attached: Sequence[AgentCommand]) -> schema.StopReason:
        chat = self.chat
        message, *more = await self._commands_for(text)
        self._take_stock()
        if not chat.session:
            await self._name_model()
        chat.inbox.extend([message, *attached, *more])
        chat.last_stop = None
        self.view.has_refused = False
        try:
            if not self._is_cancelled:
                await chat.work()
        finally:
            chat.take_unsent()
            self.view.drop_speech()
        self._offer_commands()
        return self._stop_reason(chat.last_stop)

    async def _name_model(self) -> None:
        """Name a model that the user did not: an editor may have passed none of their keys on."""
        selected = await self.chat.select_model()
        if selected.why or selected.remote_host:
            why = f" ({selected.why})" if selected.why else ""
            self.view.note(f"The model is {selected.name}{why}. {selected.remarks}")

    async def _commands_for(self, text: str) -> list[AgentCommand]:
        """Return the message; and if it accepts a plan, leave plan mode and keep the plan."""
        match = INVOCATION.fullmatch(text)
        is_command = bool(match and match[1] == "accept")
        if not ((is_command or planning.is_acceptance(text)) and self._has_proposal(is_command)):
            if is_command:
                raise UsageError("There is no plan to accept. The mode `plan` has one made.")
            return [SendMessage(text)]
        if match and is_command:
            text = f"{planning.ACCEPTANCE} {match[2] or ''}".strip()
        await self.chat.change(plan=False)
        self._send(schema.CurrentModeUpdate(current_mode_id=self.modes.current_mode_id))
        return [SendMessage(text), planning.KeepPlan()]

    def _has_proposal(self, is_command: bool) -> bool:
        if not self.chat.session:
            return False
        with Store(self.chat.config.repository.store, write=False) as store:
            has_one = planning.proposal if is_command else planning.awaits_yes
            return bool(has_one(store, self.chat.session))

    def _take_stock(self) -> None:
        """Add the editor's servers to the settings, which may have been loaded anew.

        A table of the same name wins, and so can turn one off.
        """
        config = self.chat.config
        settings = structs.replace(config.settings, mcp=self._servers | config.settings.mcp)
        self.chat.runtime.configure(dataclasses.replace(config, settings=settings))
        self.view.repository = config.repository
        self.view.redactor = redactor_for(settings, config.repository)

    def _offer_commands(self) -> None:
        skills = Skills(self.chat.config.repository, Inventory()).found.values()
        usages = {one.name: (one.description, one.hint) for one in skills if one.is_for_user}
        usages["accept"] = "Accept the plan, and start the work", "[MESSAGE]"
        commands = []
        for name, usage in usages.items():
            about, hint = (readable(self.view.redactor.text(text)) for text in usage)
            words = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint))
            commands.append(schema.AvailableCommand(name=name, description=about, input=words))
        if commands != self._commands:
            self._commands = commands
            self._send(schema.AvailableCommandsUpdate(available_commands=commands))

    def _stop_reason(self, stop: Stopped | None) -> schema.StopReason:
        """Say why a run has ended. One that failed is an error, which editors show as such."""
        if self._is_cancelled or not stop or stop.reason == "interrupted":
            return "cancelled"
        if stop.reason == "done":
            return "end_turn"
        if stop.reason != "limit" and not self.view.has_refused:
            raise MemexError(stop.message)
        self.view.note(stop.message)
        if stop.reason != "limit":
            return "refusal"
        return "max_turn_requests" if "--max-" in stop.message else "max_tokens"

    def _on_event(self, event: Event) -> None:
        session = self.chat.session
        if not (session and event.index and event.index.session != session):  # A sub-agent's.
            self.view.on_event(event)

    async def _ask(self, question: Question) -> Answer:
        """Ask the editor. Anything but the choice of an option that was offered is a no."""
        view = self.view
        known = view.name_of(question.call)  # Not that of an attachment, or of a sub-agent.
        name = known or uuid.uuid4().hex
        call = approvals.described(name, question, view.repository, view.redactor)
        if not known:
            self._send(schema.ToolCallStart(**call.model_dump(exclude_none=True)))
        choices = approvals.choices(question)
        answer: Answer = "no"
        try:
            response = await self._editor.request_permission(
                session_id=self._id, tool_call=call, options=list(choices.values())
            )
            if isinstance(response.outcome, schema.AllowedOutcome):
                answer = next((one for one in choices if one == response.outcome.option_id), "no")
        except ConnectionError:  # The editor has gone, which is neither a yes nor a no.
            self.cancel()
            await asyncio.sleep(0)
        except (RequestError, ValidationError):
            view.note("The editor gave no usable answer, so the call is declined.")
        finally:
            if not known:
                status: schema.ToolCallStatus = "failed" if answer == "no" else "completed"
                self._send(schema.ToolCallProgress(tool_call_id=name, status=status))
        return answer

"""The chat's screen: it passes what the user types to the agent, and shows what comes back."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from textual import events as ui
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from memex_cli.core.loop import AgentCommand
from memex_cli.errors import MemexError, UsageError
from memex_cli.events import Event
from memex_cli.permissions.gate import Answer, Question
from memex_cli.protocols import Delta, Model
from memex_cli.session.attachments import attachments_of
from memex_cli.session.chat import Chat
from memex_cli.session.commands import RunShell, SendMessage
from memex_cli.session.conventions import Conventions
from memex_cli.session.planning import awaits_yes, is_acceptance
from memex_cli.session.runtime import Observer
from memex_cli.session.thread import Runner
from memex_cli.text import plural
from memex_cli.tui.chat import asking, commands
from memex_cli.tui.chat.completion import Completions
from memex_cli.tui.chat.conversation import KEPT, Conversation
from memex_cli.tui.chat.editor import INVITATION, Editor, earlier_messages
from memex_cli.tui.chat.news import News
from memex_cli.tui.chat.status import Status
from memex_cli.tui.chat.title import ChatTitle
from memex_cli.tui.host import Host
from memex_cli.tui.links import brief
from memex_cli.tui.screens.help import Sections
from memex_cli.tui.screens.inspector import InspectorScreen
from memex_cli.tui.screens.question import QuestionScreen, about_call
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.passage import Passage
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.conventions.skills import Skills
from memex_cli.workspace.repository import Repository

_WELCOME = """\
Say what you want done. Every output is kept under an index, which you can click.

  Ctrl+T   see exactly what the agent knows
  /plan    have a plan made first
  /resume  go on with an earlier session
  /help    the other keys and commands"""
_PROPOSAL = "Enter accepts the plan and starts the work · or say what to change"
_TWICE_SECONDS = 0.8


class ChatScreen(Screen[None]):
    app: Host

    CSS_PATH = "screen.tcss"
    AUTO_FOCUS = "Editor"
    BINDINGS = [
        Binding("escape", "stop", "Stop", priority=True, tooltip="Stop the agent; twice, go back"),
        Binding("ctrl+t", "inspect", "Inspect", priority=True, tooltip="Inspect this session"),
        Binding("ctrl+o", "app.pick_index", "Open", priority=True, tooltip="Open an index in view"),
        Binding("f1", "app.help", "Help", priority=True, tooltip="This help"),
        Binding("shift+tab", "app.focus_previous", show=False, tooltip="Go back through the calls"),
        Binding("pageup", "page(-1)", show=False, priority=True, tooltip="Scroll by a page"),
        Binding("pagedown", "page(1)", show=False, priority=True, tooltip="Scroll by a page"),
        Binding(
            "ctrl+c", "cancel", show=False, priority=True, tooltip="Stop, clear the box, or quit"
        ),
        Binding("ctrl+q", "app.quit", "Quit", priority=True, tooltip="Quit, from anywhere"),
    ]

    def __init__(
        self,
        repository: Repository,
        flags: Mapping[str, Any],
        session: int | None = None,
        task: str | None = None,
        model: Model | None = None,
        waits: bool = False,
    ) -> None:
        """Set up the chat. It starts on a `task`; and on unfinished work, unless it `waits`."""
        super().__init__()
        self._early: list[Event | Delta] | None = []  # What comes before there is a screen.
        self.chat = Chat(
            repository,
            flags,
            Observer(self._tell, self._tell, self._ask, self._tell_of_child),
            model,
        )
        self.runner = Runner(self.chat)
        self.is_busy = False
        self.failure: MemexError | None = None  # What kept the last run from starting.
        self._first_session = session
        self._waits = waits
        self._has_proposal = False  # A plan waits for the user's word.
        self._escaped = 0.0  # When Esc was last pressed with nothing to stop.
        self._first_command = task if task and waits and task.startswith("/") else ""
        if task is not None and not self._first_command:
            self.chat.inbox.append(SendMessage(task))
            self.chat.has_task = not waits
        self.skills = self._find_skills()
        self._title = ChatTitle()
        self.conversation = Conversation(lambda: self.chat.jobs)
        self.status = Status(lambda: len(self.chat.jobs))
        self._completions = Completions(commands.all_usages(self.skills), repository)
        self.editor = Editor(self._completions)

    @property
    def help_sections(self) -> Sections:
        typing = {
            "@path": "Attach a file",
            "!command": "Run it yourself, with no sandbox. The model sees its output",
        }
        return {"Typing": typing, "Commands": commands.all_usages(self.skills)}

    def _find_skills(self) -> Skills:
        return Skills(self.chat.config.repository, Inventory())

    def compose(self) -> ComposeResult:
        yield from (self._title, self.conversation, Static(id="waiting"), self._completions)
        yield from (self.status, self.editor, Footer(compact=True))

    @work
    async def on_mount(self) -> None:
        self._ui = asyncio.get_running_loop()
        session = self._first_session
        early = self._early or []
        self._early = None
        await self.open(session)
        for item in early:
            self._tell(item)
        is_unfinished = session and self.app.store.session(session).state != "done"
        if (self.chat.inbox or (is_unfinished and not self._waits)) and not self.is_busy:
            self._start()
        if self._first_command:
            self.post_message(Editor.Submitted(self._first_command))

    async def open(self, session: int | None) -> None:
        await self.runner.call(self.chat.switch(session))
        await self._show_session()

    async def _show_session(self) -> None:
        self._completions.repository = self.chat.config.repository
        session = self.chat.session
        events: list[Event] = []
        if session:
            start = max(self.app.store.last_number(session) - 3 * KEPT, 1)
            events = list(self.app.store.events(session, start))
        self.status.used = 0
        self.status.checklist = ""
        for event in events:
            self.status.observe(event)
        await self.conversation.replace(events, "" if session or self.chat.inbox else _WELCOME)
        if not self.editor.past:
            self.editor.recall(earlier_messages(self.app))
        try:
            await self.connect()
            await asyncio.to_thread(Conventions.of, self.chat.config, self.chat.runtime.warn_once)
        except MemexError as error:
            await self.conversation.note(str(error), "error")

    @work
    async def reload(self) -> None:
        """Show the session afresh, since part of it may have been erased."""
        self.editor.recall(earlier_messages(self.app))
        if self.is_busy:
            return
        session = self.chat.session
        if session and self.app.store.session(session).state == "erased":
            await self.open(None)
        else:
            await self._show_session()

    async def connect(self) -> None:
        self._take_stock()
        selected = await self.runner.call(self.chat.select_model())
        self.status.model = selected.name
        self.status.budget = selected.budget
        self._refresh()
        if selected.remarks:
            await self.conversation.note(f"{selected.name}: {selected.remarks}")

    def _take_stock(self) -> None:
        """Look again at what a run or a command may have changed."""
        self.skills = self._find_skills()
        self._completions.commands = commands.all_usages(self.skills)
        session = self.chat.session
        is_planning = self.chat.config.settings.plan and not self.is_busy
        self._has_proposal = bool(is_planning and session and awaits_yes(self.app.store, session))
        self._refresh()

    def require_session(self) -> int:
        if not self.chat.session:
            raise UsageError("There is no session yet. Send a message first.")
        return self.chat.session

    def require_idle(self) -> None:
        if self.is_busy:
            raise UsageError("The agent is at work. Press Esc to stop it first.")

    # From the user to the agent

    @work(group="typed")
    async def on_editor_submitted(self, submitted: Editor.Submitted) -> None:
        text = submitted.text
        self.conversation.anchor()
        try:
            if self._has_proposal and (not text or is_acceptance(text)):
                await commands.accept(self, text)
            elif re.fullmatch(r"!(?!\[).*", text):  # One line, or a paste could run as a script.
                self.submit(RunShell(text[1:].strip()))
            elif text and not await commands.obey(self, text):
                self.send(text.strip())
        except MemexError as error:
            await self.conversation.note(str(error), "error")

    def send(self, text: str, *more: AgentCommand) -> None:
        """Send a message with the files that it names. If an image is unusable, give it back."""
        try:
            attachments = attachments_of(text, self.chat.config.repository.folder)
        except UsageError:
            self.editor.put("\n".join(filter(None, [text, self.editor.text])))
            raise
        self.submit(SendMessage(text), *attachments, *more)

    def submit(self, *given: AgentCommand) -> None:
        self.chat.inbox.extend(given)
        if self.is_busy:
            self._refresh()
        else:
            self._start()

    def _start(self) -> None:
        self.is_busy = True
        self._has_proposal = False
        self.status.doing("starting")
        self.run_worker(self._work(), group="agent")

    async def _work(self) -> None:
        goes_on = False
        self.failure = None
        try:
            goes_on = await self.runner.call(self.chat.work())
        except MemexError as error:
            self.failure = error
            await self.conversation.note(str(error), "error")
        if goes_on and self.chat.inbox:
            self._start()
            return
        self.is_busy = False
        unsent = self.chat.take_unsent()
        messages = [command.text for command in unsent if isinstance(command, SendMessage)]
        if messages:
            self.editor.put("\n".join(filter(None, [*messages, self.editor.text])))
        others = [str(command) for command in unsent if not isinstance(command, SendMessage)]
        if others:
            await self.conversation.note(f"Not done: {', '.join(others)}")
        self._take_stock()

    # From the agent to the user

    def _tell(self, item: Event | Delta) -> None:
        if self._early is not None:
            self._early.append(item)
        elif not self._ui.is_closed():  # The last events of a run may come after the user quit.
            self.post_message(News(item))

    def _tell_of_child(self, event: Event) -> None:
        if not self._ui.is_closed():
            self.post_message(News(event, is_childs=True))

    async def on_news(self, news: News) -> None:
        if news.doing is not None:
            self._doing(news.doing)
        await news.show(self.conversation, self.status)
        if not (news.is_childs or isinstance(news.item, Delta)):
            self._refresh()

    def _doing(self, what: str) -> None:
        self.status.doing(what if self.is_busy else "")

    def _refresh(self) -> None:
        if not self.query(ChatTitle):  # A run can end while the screen is being taken down.
            return
        self._title.describe(self.chat)
        self._title.name_terminal("● " if self.is_busy else "")
        settings = self.chat.config.settings
        self.status.terms = "plan mode" if settings.plan else f"approve {settings.approve}"
        if self.chat.has_network:
            self.status.terms += " · network"
        self.editor.placeholder = _PROPOSAL if self._has_proposal else INVITATION
        waiting = [brief(f"next: {command}", MUTED) for command in self.chat.inbox.copy()]
        self.query_one("#waiting", Static).update(Content("\n").join(waiting[-5:]))
        self.query_one("#waiting").display = bool(waiting)
        if self.is_busy:
            self.status.refresh()
        else:
            self.status.doing("")
        self.refresh_bindings()

    async def _ask(self, question: Question) -> Answer:
        return await self.put_to_user(lambda: about_call(question))

    async def put_to_user(self, dialog: Callable[[], QuestionScreen]) -> Answer:
        """Ask from the agent's thread. A question that is abandoned is a no."""
        answer: Future[Answer] = Future()
        self._ui.call_soon_threadsafe(self.call_later, self._question, dialog, answer)
        return await asyncio.wrap_future(answer)

    @work(group="question")
    async def _question(self, dialog: Callable[[], QuestionScreen], answer: Future[Answer]) -> None:
        self._doing("waiting for your answer")
        self._title.name_terminal("? ")
        given, instead = await asking.ask(self, self.editor, dialog, answer)
        self._refresh()
        if instead:
            self.submit(SendMessage(instead))
        if not given:
            self.runner.interrupt()
        elif answer.set_running_or_notify_cancel():  # The run may have ended meanwhile.
            answer.set_result(given)

    # Keys

    def action_stop(self) -> None:
        if self._completions.display or self.focused is not self.editor:
            self._completions.offer("")
            self.editor.focus()
        elif self.is_busy:
            self._doing("stopping")
            self.runner.interrupt()
        elif not self.editor.text and time.monotonic() - self._escaped < _TWICE_SECONDS:
            self.editor.post_message(Editor.Submitted("/back"))
        else:
            self._escaped = time.monotonic()

    def action_cancel(self) -> None:
        selected = self.get_selected_text() or self.editor.selected_text
        if selected:
            self.app.copy(selected)
            self.clear_selection()
        elif self.is_busy:
            self.runner.interrupt()
        elif self.editor.text:
            self.editor.clear()
        else:
            self.app.call_later(self.app.run_action, "quit")

    def question_on_quit(self) -> QuestionScreen | None:
        """Return what to ask before leaving, if that would end any job."""
        jobs = [f"{index} {job.redactor.text(job.command)}" for index, job in self.chat.jobs]
        title = f"Quit, and end {plural(len(jobs), 'running command')}?"
        return QuestionScreen(title, [Passage(job) for job in jobs]) if jobs else None

    def action_inspect(self) -> None:
        session = self.chat.session
        if not session and self.app.has_store and self.app.store.sessions():
            session = self.app.store.session().id
        if session:
            self.app.push_screen(InspectorScreen(session))
        else:
            self.notify("There is nothing to inspect yet. Send a message first.")

    def action_page(self, direction: int) -> None:
        conversation = self.conversation
        conversation.release_anchor()
        conversation.scroll_relative(y=direction * (conversation.size.height - 2), animate=False)

    def on_key(self, key: ui.Key) -> None:
        """Send typing to the box, wherever the focus was."""
        if key.character and key.is_printable and self.focused is not self.editor:
            self.set_focus(self.editor)
            self.editor.insert(key.character)

    def on_option_list_option_selected(self) -> None:
        self.editor.action_complete()

"""The application: its keys, its theme, and which screen opens for an index."""

import os
from collections.abc import Sequence
from typing import Any

from textual import events as ui
from textual import work
from textual.binding import Binding
from textual.filter import LineFilter, NoColor
from textual.screen import Screen
from textual.widgets import Input, TextArea
from textual.worker import WorkerFailed

from memex_cli.errors import MemexError
from memex_cli.secrets.redactor import Redactor
from memex_cli.store.references import memory_index
from memex_cli.tui import amending, themes
from memex_cli.tui.host import Host
from memex_cli.tui.links import spots
from memex_cli.tui.screens.evidence import EvidenceScreen
from memex_cli.tui.screens.help import HelpScreen
from memex_cli.tui.screens.hints import HintScreen
from memex_cli.tui.screens.inspector import InspectorScreen
from memex_cli.tui.screens.memory import MemoryScreen
from memex_cli.workspace.repository import Repository


class MemexApp(Host):
    """The application, which opens screens and holds the keys that work on all of them.

    No key here is printable, so any screen may have a text box.
    """

    TITLE = "memex"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]
    BINDINGS = [
        Binding("ctrl+o", "pick_index", show=False, priority=True, tooltip="Open an index in view"),
        Binding("f1", "help", show=False, priority=True, tooltip="This help"),
        Binding("f2", "switch_theme", show=False, tooltip="Switch between dark and light"),
        Binding("ctrl+q", "quit", show=False, priority=True, tooltip="Quit, from anywhere"),
    ]

    def __init__(
        self,
        repository: Repository,
        redactor: Redactor,
        first: Screen[Any],
        theme: str | None = None,
    ) -> None:
        super().__init__(repository, redactor)
        self.animation_level = "none"  # Gliding through a long output only delays the reader.
        self._first = first
        self._is_quitting = False
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = theme or themes.preferred(os.environ)

    def launch(self) -> None:
        """Run until the user quits. A crash is raised once the terminal has been restored."""
        self.run()
        error = self._exception
        if isinstance(error, WorkerFailed) and isinstance(error.error, Exception):
            error = error.error
        if isinstance(error, MemexError):
            raise error
        if error:
            raise MemexError(
                f"The interface stopped on an unexpected {type(error).__name__}: {error}. "
                "What was recorded is kept. Run again with --debug for a traceback."
            ) from error

    def _handle_exception(self, error: Exception) -> None:
        """Stop quietly. Textual would print every frame's locals, and those may hold keys."""
        self._exception = self._exception or error
        self._exception_event.set()
        self.panic()

    def on_mount(self) -> None:
        self.push_screen(self._first)

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Drop all colour under `NO_COLOR`, where Textual would still paint in greys."""
        return [NoColor()] if self.no_color else super().get_line_filters()

    # Indices

    def open_index(
        self, reference: str, session: int | None = None, *, line: int | None = None, find: str = ""
    ) -> None:
        try:
            if memory_index(reference):
                self.push_screen(MemoryScreen(self.longterm.find(reference)))
                return
            event = self.store.resolve(reference, session)
        except MemexError as error:
            self.notify(str(error), severity="error")
            return
        # A fork goes on showing the events that it inherited as its own.
        below = [s.history for s in self.screen_stack if isinstance(s, InspectorScreen)]
        holders = [history.session.id for history in below if history.holds(event.index)]
        home = holders[-1] if holders else self.store.home(reference, session)
        self.push_screen(EvidenceScreen(event, home, line, find))

    def forget(self, target: str, session: int | None = None) -> None:
        self._forget(target, session)

    @work(group="forget")
    async def _forget(self, target: str, session: int | None) -> None:
        if await amending.forget(self, target, session):
            first = self.screen_stack[1]  # Any screen may be showing what has gone.
            self.return_to(first)
            if hasattr(first, "reload"):
                first.reload()

    def action_open_index(self, reference: str | None) -> None:
        if reference:
            self.open_index(reference)

    def action_pick_index(self) -> None:
        if isinstance(self.screen, HintScreen):
            return
        found = list(spots(self.screen, self.block_names()))
        if found:
            self.push_screen(HintScreen(found), self.action_open_index)
        else:
            self.notify("There is no index in view.")

    def on_click(self, click: ui.Click) -> None:
        """Open an index in text that has no links of its own, such as Markdown."""
        widget = click.widget
        if not (widget and widget.is_attached and widget.screen is self.screen):
            return
        if not (isinstance(widget, Input | TextArea) or self.screen.selections):
            for spot in spots(self.screen, self.block_names()):
                if spot.region.contains_point(click.screen_offset):
                    self.open_index(spot.reference)

    def action_help(self) -> None:
        """Show the keys of the screen, and the `help_sections` that it may have."""
        if not isinstance(self.screen, HelpScreen):
            sections = getattr(self.screen, "help_sections", {})
            self.push_screen(HelpScreen(self.screen, sections))

    async def action_quit(self) -> None:
        """Quit, once the chat has had its question answered. To quit again is a yes."""
        question_on_quit = getattr(self._first, "question_on_quit", None)
        question = question_on_quit() if question_on_quit and not self._is_quitting else None
        if question:
            self._is_quitting = True
            self.push_screen(question, self._quit_if)
        else:
            self.exit()

    def _quit_if(self, answer: str | None) -> None:
        self._is_quitting = False
        if answer == "yes":
            self.exit()

    def action_help_quit(self) -> None:
        self.notify("Press Ctrl+Q to quit.")

    def action_switch_theme(self) -> None:
        self.theme = "light" if self.current_theme.dark else "dark"

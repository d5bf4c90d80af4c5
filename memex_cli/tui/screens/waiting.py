"""Say how to start the first session, and open it when it starts."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, Static

from memex_cli.tui.host import Host
from memex_cli.tui.screens.inspector import POLL_SECONDS, InspectorScreen
from memex_cli.tui.widgets.title import Title

_ADVICE = """\
[b]There are no sessions here yet.[/]

Start one in another terminal, and it opens here as it runs:

  [$primary]memex run "Fix the failing test"[/]

To check your model and sandbox first, run [$primary]memex doctor[/]."""


class WaitingScreen(Screen[None]):
    app: Host

    CSS_PATH = "waiting.tcss"
    BINDINGS = [
        Binding("question_mark", "app.help", "Help", tooltip="This help"),
        Binding("q,ctrl+c", "app.quit", "Quit"),
    ]

    def compose(self) -> ComposeResult:
        yield Title()
        yield Static(_ADVICE)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self.poll)

    def poll(self) -> None:
        if not (self.is_active and self.app.has_store):
            return
        sessions = [one for one in self.app.store.sessions() if not one.is_child]
        if sessions:
            self.app.switch_screen(InspectorScreen(sessions[-1].id))

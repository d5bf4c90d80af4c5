"""All that the agent changed in a session."""

from textual.app import ComposeResult

from memex_cli.checkpoints import changes
from memex_cli.tui.screens.page import PAGE_KEYS, Page
from memex_cli.tui.widgets.diff import DiffViewer
from memex_cli.tui.widgets.title import Title


class DiffScreen(Page):
    CSS_PATH = "diff.tcss"
    BINDINGS = [*PAGE_KEYS]

    def __init__(self, session: int) -> None:
        super().__init__()
        self._session = session

    def compose(self) -> ComposeResult:
        yield Title(f"s{self._session}", "What the agent changed")
        yield DiffViewer()
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self.query_one(DiffViewer).compare(changes.recorded(self.app.store, self._session))

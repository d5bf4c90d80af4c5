"""Ask for a step or an index."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input


class GoToScreen(ModalScreen[str]):
    CSS_PATH = "go_to.tcss"
    BINDINGS = [Binding("escape", "dismiss", "Cancel")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Go to"
            dialog.border_subtitle = "enter go · esc cancel"
            yield Input(placeholder="A step's number, an index, or a block's name", compact=True)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        self.dismiss(submitted.value.strip())

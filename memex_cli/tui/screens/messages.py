"""Choose one of the user's earlier messages."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList

from memex_cli.events import UserMessage
from memex_cli.tui.links import brief, plain
from memex_cli.tui.themes import MUTED


class MessagesScreen(ModalScreen[UserMessage]):
    CSS_PATH = "messages.tcss"
    BINDINGS = [Binding("escape", "dismiss", "Cancel")]

    def __init__(self, messages: Sequence[UserMessage]) -> None:
        super().__init__()
        self._messages = messages

    def compose(self) -> ComposeResult:
        width = max(len(message.index) for message in self._messages) + 2
        rows = (
            Content.assemble(plain(f"{message.index:<{width}}", MUTED), brief(message.text))
            for message in self._messages
        )
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Go back to a message, and edit it"
            dialog.border_subtitle = "↑↓ choose · enter go back · esc cancel"
            yield OptionList(*rows, compact=True)

    def on_mount(self) -> None:
        self.query_one(OptionList).action_last()

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self.dismiss(self._messages[selected.option_index])

"""What the screens for reading share: the way back, and finding and copying in their text."""

from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Input

from memex_cli.tui.widgets.find_bar import FindBar
from memex_cli.tui.widgets.viewer import Viewer

if TYPE_CHECKING:
    from memex_cli.tui.app import MemexApp


class Page(Screen[None]):
    app: "MemexApp"

    AUTO_FOCUS = "Rows"
    BINDINGS = [
        Binding("escape", "back", "Back", tooltip="Back to where you came from"),
        Binding("o", "app.pick_index", "Open", tooltip="Open an index in view"),
        Binding("slash", "find", "Find", tooltip="Find in this text"),
        Binding("n", "next_match(1)", show=False, tooltip="The next match"),
        Binding("N", "next_match(-1)", show=False, tooltip="The previous match"),
        Binding("y", "copy", "Copy", tooltip="Copy this text"),
        Binding("t", "app.switch_theme", show=False, tooltip="Switch between dark and light"),
        Binding("question_mark", "app.help", "Help", tooltip="This help"),
        Binding("q,ctrl+c", "leave", "Quit", tooltip="Leave the inspector"),
    ]
    _before_find: Widget | None = None

    @property
    def viewer(self) -> Viewer:
        """The text that is searched and copied."""
        return self.query(Viewer).last()

    def compose_foot(self) -> ComposeResult:
        yield FindBar()
        yield Footer(compact=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "back":
            return True
        is_first = self.app.screen_stack[1:2] == [self]  # Below it is only Textual's blank screen.
        return not is_first or any(bar.display for bar in self.query(FindBar))

    def action_back(self) -> None:
        if self.query_one(FindBar).display:
            self.end_find()
        else:
            self.app.pop_screen()

    def action_leave(self) -> None:
        """Go back to the screen that the reading began from, or quit if there is none."""
        if others := [s for s in self.app.screen_stack[1:] if not isinstance(s, Page)]:
            others[-1].pop_until_active()
        else:
            self.app.exit()

    def action_copy(self) -> None:
        self.app.copy(self.viewer.text)

    # Finding

    def action_find(self) -> None:
        bar = self.query_one(FindBar)
        bar.display, self._before_find = True, self.focused
        self.set_focus(bar.box)
        self.refresh_bindings()

    def end_find(self) -> None:
        bar = self.query_one(FindBar)
        if bar.display:
            self.viewer.find("")
            self._return_focus()
            bar.display, bar.box.value = False, ""
            self.refresh_bindings()

    def _return_focus(self) -> None:
        if isinstance(self.focused, Input):
            self.set_focus(self._before_find)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self.query_one(FindBar).report(self.viewer.find(changed.value))

    def on_input_submitted(self) -> None:
        self._return_focus()

    def action_next_match(self, direction: int) -> None:
        self.query_one(FindBar).report(self.viewer.next_match(direction))

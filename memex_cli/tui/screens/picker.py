"""Choose a session."""

import time
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input
from textual.widgets.option_list import Option

from memex_cli.store import Session
from memex_cli.text import one_line, plural
from memex_cli.tui.host import Host
from memex_cli.tui.links import linked, plain
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.choices import STEERING, Choices
from memex_cli.tui.widgets.title import state_label


class PickerScreen(ModalScreen[int]):
    """Dismisses with the id of a session, or with None."""

    app: Host

    CSS_PATH = "picker.tcss"
    BINDINGS = [Binding("escape", "dismiss", "Cancel"), *STEERING]

    def __init__(self, current: int | None = None, among: Sequence[Session] = ()) -> None:
        super().__init__()
        self._among = among
        self._current = current
        self._rows: dict[int, Content] = {}

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Sessions"
            dialog.border_subtitle = "↑↓ choose · enter open · esc cancel"
            yield Input(placeholder="Type to narrow the list", compact=True)
            yield Choices()

    def on_mount(self) -> None:
        sessions = self.app.store.sessions()[::-1] if self.app.has_store else []
        sessions = list(self._among) or sessions
        states = [self.app.store.state(session) for session in sessions]
        id_width = len(str(sessions[0].id)) if sessions else 0
        state_width = max(map(len, states), default=0)
        for session, state in zip(sessions, states, strict=True):
            cost = "" if session.cost is None else self.app.store.amount(session)
            self._rows[session.id] = _row(session, state, cost, id_width, state_width)
        self._list("")

    def _list(self, query: str) -> None:
        words = query.lower().split()
        choices = self.query_one(Choices)
        found = [n for n, row in self._rows.items() if all(w in row.plain.lower() for w in words)]
        none = "No session matches." if self._rows else "There are no sessions here yet."
        options = [Option(self._rows[session], str(session)) for session in found]
        choices.set_options(options or [Option(none, disabled=True)])
        if found:
            is_listed = not words and self._current in found
            choices.highlighted = found.index(self._current or 0) if is_listed else 0

    def on_input_changed(self, changed: Input.Changed) -> None:
        self._list(changed.value)

    async def action_steer(self, action: str) -> None:
        await self.query_one(Choices).run_action(action)

    def on_input_submitted(self) -> None:
        self.query_one(Choices).action_select()

    def on_option_list_option_selected(self, selected: Choices.OptionSelected) -> None:
        self.dismiss(int(selected.option_id or 0))


def _row(session: Session, state: str, cost: str, id_width: int, state_width: int) -> Content:
    started = time.strftime("%b %d %H:%M", time.localtime(session.started))
    fork = f"fork of s{session.parent}.{session.cut}: " if session.parent else ""
    if session.is_child:
        fork = f"sub-agent of s{session.parent}: "
    return Content.assemble(
        (f"s{session.id:<{id_width}}  ", "bold"),
        state_label(state, state_width),
        plain(f"  {started} {plural(session.steps, 'step'):>11} {cost:>7}  ", MUTED),
        linked(fork, MUTED),
        linked(one_line(session.title, 200)),
    )

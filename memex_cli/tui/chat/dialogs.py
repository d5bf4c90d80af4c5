"""Put a call, or an undo, to the user."""

from collections.abc import Iterator, Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Footer

from memex_cli.rewind import UNCERTAIN, Undo
from memex_cli.sandbox.approval import Answer, Question
from memex_cli.tui.chat.blocks import Inset
from memex_cli.tui.links import brief
from memex_cli.tui.themes import MEMORY, MUTED
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Piece
from memex_cli.tui.widgets.syntax import DIFF


class QuestionScreen(ModalScreen[Answer]):
    """Esc dismisses it with None, which is a no that also stops the run."""

    CSS_PATH = "dialogs.tcss"
    BINDINGS = [
        Binding("y", "dismiss('yes')", "Yes"),
        Binding("n", "dismiss('no')", "No"),
        Binding("a", "always", "Always", tooltip="Yes, and save the rule that is shown"),
        Binding("escape,ctrl+c", "dismiss", "No, and stop"),
    ]

    def __init__(self, title: str, pieces: Sequence[Piece], can_save: bool = False) -> None:
        super().__init__()
        self._title, self._pieces, self._can_save = title, pieces, can_save

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = brief(self._title)
            yield Inset(self._pieces)
        yield Footer(compact=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "always" or self._can_save

    def action_always(self) -> None:
        self.dismiss("always")


def about_call(question: Question) -> QuestionScreen:
    def pieces() -> Iterator[Piece]:
        yield Passage(question.subject, language="bash" if question.call.name == "shell" else "")
        if question.diff:
            yield Passage(question.diff, language=DIFF)
        yield from [GAP] * bool(question.rules)
        for rule in question.rules:
            yield Passage(f"Always would save, for this repository: {rule}", MUTED)

    reach = f", {question.reach}" if question.reach else ""
    return QuestionScreen(f"Allow {question.call.name}{reach}?", [*pieces()], bool(question.rules))


def about_undo(plan: Undo) -> QuestionScreen:
    pieces = [Passage(f"{action:<9}{path}  {note}") for action, path, note in plan.listing]
    if plan.is_uncertain:
        pieces.append(Passage(UNCERTAIN, MEMORY))
    return QuestionScreen("Undo these changes?", pieces)

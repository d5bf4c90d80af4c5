"""Put a call, an undo or an erasure to the user."""

import time
from collections.abc import Iterator, Sequence

from textual import events as ui
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Footer

from memex_cli.core.undo import Undo
from memex_cli.permissions.gate import Answer, Question
from memex_cli.text import one_line
from memex_cli.tui.links import brief
from memex_cli.tui.themes import MEMORY, MUTED
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Piece
from memex_cli.tui.widgets.syntax import DIFF
from memex_cli.tui.widgets.viewer import Inset

QUIET_SECONDS = 0.4


class QuestionScreen(ModalScreen[Answer]):
    """Asks for a yes or a no, or one of the `other` answers.

    Esc dismisses it with None, which for a call is a no that also stops the run.
    """

    CSS_PATH = "question.tcss"
    BINDINGS = [
        Binding("y", "answer('yes')", "Yes"),
        Binding("n", "answer('no')", "No"),
        Binding("a", "answer('always')", "Always", tooltip="Yes, and save the rule that is shown"),
        Binding("s", "answer('session')", "Session"),
        Binding("i", "answer('instead')", "Instead…", tooltip="No, and say what to do instead"),
        Binding("escape", "dismiss", "Cancel"),
        Binding("ctrl+c", "dismiss", show=False),
    ]

    def __init__(self, title: str, pieces: Sequence[Piece], other: Sequence[Answer] = ()) -> None:
        super().__init__()
        self._title = title
        self._pieces = pieces
        self._answers = {"yes", "no", *other}
        self._key_times = 0.0, 0.0
        self.typed = ""  # What was typed at it that was no answer.

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = brief(self._title)
            yield Inset(self._pieces)
        yield Footer(compact=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "answer" or parameters[0] in self._answers

    def on_key(self, key: ui.Key) -> None:
        self._key_times = self._key_times[1], time.monotonic()
        if key.character and key.is_printable:
            self.typed += key.character

    def action_answer(self, answer: Answer) -> None:
        """Take a key for the answer if it stands alone. One in the midst of typing is a letter."""
        before, now = self._key_times

        def answer_if_still_quiet() -> None:
            if self._key_times[1] == now and self.is_current:
                self.typed = self.typed[:-1]
                self.dismiss(answer)

        if now - before >= QUIET_SECONDS:
            self.set_timer(QUIET_SECONDS + 0.001, answer_if_still_quiet)


def about_call(question: Question) -> QuestionScreen:
    def pieces() -> Iterator[Piece]:
        yield Passage(question.subject, language="bash" if question.call.name == "shell" else "")
        if question.diff:
            yield Passage(question.diff, language=DIFF)
        if question.reason:
            yield GAP
            yield Passage(f"The agent says: {question.reason}", MUTED)
        for lines, style in ((question.warnings, MEMORY), (question.offers, MUTED)):
            if lines:
                yield from (GAP, Passage("\n".join(lines), style))

    other: list[Answer] = ["instead"]
    if question.rules:
        other.append("always")
    if question.can_last:
        other.append("session")
    reach = f", {question.reach}" if question.reach else ""
    return QuestionScreen(f"Allow {question.call.name}{reach}?", [*pieces()], other)


def about_undo(plan: Undo, title: str = "Undo these changes?") -> QuestionScreen:
    pieces: list[Piece] = [Passage(f"{deed:<9}{path}  {note}") for deed, path, note in plan.listing]
    if plan.message:
        pieces = [Passage(f"The work on: {one_line(plan.message.text, 200)}", MUTED), *pieces]
    return QuestionScreen(title, pieces)

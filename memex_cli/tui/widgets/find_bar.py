"""The line in which text to find is typed."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Label


class FindBar(Horizontal):
    def compose(self) -> ComposeResult:
        yield Label("Find")
        yield Input(compact=True)
        yield Label(id="found", markup=False)

    @property
    def box(self) -> Input:
        return self.query_one(Input)

    def report(self, outcome: str) -> None:
        self.query_one("#found", Label).update(outcome)

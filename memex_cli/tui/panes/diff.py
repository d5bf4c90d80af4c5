"""What a step did to the files."""

from textual.app import ComposeResult

from memex_cli.events import Changed
from memex_cli.tui.panes.pane import Pane
from memex_cli.tui.reading.log import Step
from memex_cli.tui.widgets.diff import DiffViewer


class DiffPane(Pane):
    LABEL = "Diff"
    ABOUT = "What the step did to the files"

    def compose(self) -> ComposeResult:
        yield DiffViewer()

    def show(self, step: Step) -> None:
        if step != self.step:
            self.step = step
            events = self.history.events(step)
            changed = [e for e in events if isinstance(e, Changed) and not e.undoes]
            if_none = "This step changed no files. Press d for the changes of the whole session."
            self.query_one(DiffViewer).compare(changed, if_none)

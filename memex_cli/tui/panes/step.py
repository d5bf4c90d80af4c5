"""All that happened in a step."""

from collections.abc import Iterator

from textual.content import Content

from memex_cli.events import (
    CallStarted,
    Checklist,
    Event,
    Reminder,
    Reply,
    Summary,
    ToolResult,
    UserMessage,
    WithOutput,
    text_of,
)
from memex_cli.events.describe import label_of, origin
from memex_cli.events.usage import Spending
from memex_cli.text import byte_size
from memex_cli.tui.links import brief
from memex_cli.tui.panes.pane import Pane
from memex_cli.tui.reading.log import Step
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.calls import call_pieces
from memex_cli.tui.widgets.event_line import sign_of
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Line, Piece
from memex_cli.tui.widgets.syntax import language_of


class StepPane(Pane):
    LABEL = "Step"
    ABOUT = "What led to the step, the reply, and the results"

    def pieces(self, step: Step) -> Iterator[Piece]:
        events = self.history.events(step)
        finished = {event.call_id for event in events if isinstance(event, ToolResult)}
        for event in events:
            # A call is in its reply, so its start says something only until the result comes.
            if not isinstance(event, CallStarted) or event.call_id not in finished:
                yield from self._event(event)

    def _event(self, event: Event) -> Iterator[Piece]:
        match event:
            case Reply():
                used = Spending().plus(event.usage).describe().partition(", ")[2]
                yield self._heading(event, "reply", used if event.usage.input else "")
                if event.reasoning:
                    yield Passage(event.reasoning, f"italic {MUTED}", indent=2)
                if event.text.strip():
                    yield Passage(event.text, indent=2)
                yield from call_pieces(event.calls, indent=2)
            case UserMessage() | Reminder() | Summary() | Checklist():
                yield self._heading(event, label_of(event))
                yield Passage(text_of(event), indent=2)
            case _ if isinstance(event, WithOutput) and event.output.preview:
                output = event.output
                yield self._heading(event, origin(event), byte_size(output.size))
                yield Passage(
                    output.preview, language=language_of(output, output.preview), indent=2
                )
            case _:
                yield self.line(event.index.number)
        yield GAP

    def _heading(self, event: Event, title: str, right: str = "") -> Line:
        sign, colour = sign_of(event)
        index = f"{event.index:<{self.history.index_width}} "
        left = Content.assemble(index, brief(f"{sign} {title}", f"bold {colour}"))
        return Line(left, brief(right, MUTED), "─")

"""The working context, as it was sent."""

from collections.abc import Iterator

from textual.app import ComposeResult

from memex_cli.core.context import Context, Entry
from memex_cli.events import Reminder, Reply, WithOutput, to_json
from memex_cli.tui.panes.pane import Pane
from memex_cli.tui.reading.log import Step
from memex_cli.tui.reading.whereabouts import is_shortened
from memex_cli.tui.themes import COMPACTION, MEMORY, MODEL, MUTED, USER
from memex_cli.tui.widgets.calls import call_pieces
from memex_cli.tui.widgets.event_line import sign_of
from memex_cli.tui.widgets.gauge import Gauge
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Piece, heading
from memex_cli.tui.widgets.syntax import OUTPUT, language_of
from memex_cli.tui.widgets.viewer import Viewer


class ContextPane(Pane):
    LABEL = "Context"
    ABOUT = "The request as it was sent, with tokens by part"
    STARTS_AT_END = True  # That is where one step differs from the last.

    def compose(self) -> ComposeResult:
        gauge = Viewer(id="gauge")
        gauge.can_focus = False
        yield gauge
        yield Viewer()

    def pieces(self, step: Step) -> Iterator[Piece]:
        context = self.history.context(step.last_sent)
        gauge = Gauge(context.tokens_by_part(), context.setup.budget, self.app.no_color)
        self.query_one("#gauge", Viewer).show([self._total(step, context), gauge])
        yield from _fixed(context)
        yield from stand_ins(context)
        for entry in context.entries:
            yield from _entry(entry, context.scale)

    def _total(self, step: Step, context: Context) -> Piece:
        reply = self.history.event(step.reply) if step.reply else None
        budget = context.setup.budget
        if not reply:
            note = "no reply yet"
        elif isinstance(reply, Reply) and reply.usage.input:
            note = f"the model counted {reply.usage.input:,}"
        else:
            note = ""
        share = f"{context.tokens / budget:.0%}" if budget else ""
        return heading(f"{context.tokens:,} of {budget:,} tokens", detail=share, right=note)


def stand_ins(context: Context) -> Iterator[Piece]:
    """Show the parts that stand in for the hidden steps."""
    compaction = context.compaction
    if compaction:
        for part in compaction.parts:
            tokens = _tokens(context.compacted[part.name], context.scale)
            yield from (GAP, heading(part.name, COMPACTION, compaction.index, tokens))
            yield Passage(part.text, indent=2)


def _fixed(context: Context) -> Iterator[Piece]:
    setup = context.setup
    texts = {
        "system": setup.system,
        "tools": "\n".join(map(to_json, setup.tools)),
        "overview": setup.overview,
        "instructions": setup.instructions,
        "skills": setup.skills,
    }
    for name, text in texts.items():
        if text:
            if name != "system":
                yield GAP
            yield heading(
                name, MUTED, setup.index, _tokens(context.fixed.sizes[name], context.scale)
            )
            yield Passage(text, language="json" if name == "tools" else "", indent=2)


def _entry(entry: Entry, scale: float) -> Iterator[Piece]:
    event = entry.event
    message = entry.message
    colour = {"user": USER, "assistant": MODEL, "tool": sign_of(event)[1]}[message.role]
    detail = f"{event.index}, shortened" if is_shortened(entry) else str(event.index)
    is_reminder = isinstance(event, Reminder)
    role, colour = ("reminder", MEMORY) if is_reminder else (message.role, colour)
    yield from (GAP, heading(role, colour, detail, _tokens(entry.size, scale)))
    if isinstance(event, Reply) and message.native and event.reasoning:
        yield Passage(event.reasoning, f"italic {MUTED}", indent=2)
    if isinstance(event, WithOutput):
        # The status line that memex puts first is not in the output's language.
        status, _, body = message.text.partition("\n")
        yield Passage(status, language=OUTPUT, indent=2)
        if body:
            yield Passage(body, language=language_of(event.output, body), indent=2)
    elif message.text:
        yield Passage(message.text, MEMORY if is_reminder else "", indent=2)
    yield from call_pieces(message.calls, indent=2)


def _tokens(size: int, scale: float) -> str:
    return f"{round(size * scale):,} tokens"

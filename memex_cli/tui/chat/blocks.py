"""The things that a conversation is made of."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from textual import events as ui
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Markdown, Static
from textual.widgets.markdown import MarkdownStream

from memex_cli.events import Compacted, Event, WithOutput, text_of
from memex_cli.text import printable
from memex_cli.tui.host import Host
from memex_cli.tui.links import brief, link_spans, linked
from memex_cli.tui.reading.references import references
from memex_cli.tui.themes import MODEL, MUTED
from memex_cli.tui.widgets.event_line import event_line
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import Line, Piece
from memex_cli.tui.widgets.syntax import language_of
from memex_cli.tui.widgets.viewer import Inset
from memex_cli.verdicts import has_gone_wrong

_LONGEST, _MOST_LINES = 20_000, 400  # Of one block. Its index has the rest.
_FAILURE_LINES = 3


def clipped(text: str, index: str, lines: int = _MOST_LINES) -> str:
    """Cut a long text, and say which index has the rest."""
    shown = "\n".join(text[:_LONGEST].split("\n")[:lines])
    return text if shown == text else f"{shown}\n\n… The rest is in {index}."


class Words(Static):
    """Plain text, whose indices are links. Its CSS class says who speaks."""

    def __init__(self, text: str, kind: str) -> None:
        super().__init__(linked(text, names=re.findall(r"(?m)^[fu]\d+\b", text)), classes=kind)


def _parser() -> MarkdownIt:
    """Make the Markdown parser. HTML is off, or `<name>` in a sentence would vanish."""
    parser = MarkdownIt("gfm-like", {"html": False, "linkify": False})
    parser.core.ruler.push("indices", _link_indices)
    return parser


def _link_indices(state: StateCore) -> None:
    for block in state.tokens:
        if block.type == "inline" and block.children:
            block.children = [piece for token in block.children for piece in _with_links(token)]


def _with_links(token: Token) -> Iterator[Token]:
    start = 0
    if token.type == "softbreak":  # A model that breaks a line means it.
        token = token.copy(type="hardbreak")
    matches = references(token.content) if token.type == "text" else ()
    for match in matches:
        yield token.copy(content=token.content[start : match.start()])
        yield Token("link_open", "a", 1, attrs={"href": match[0]})
        yield from (token.copy(content=match[0]), Token("link_close", "a", -1))
        start = match.end()
    yield token.copy(content=token.content[start:])


class Answer(Markdown):
    """The model's words, as they arrive."""

    app: Host

    def __init__(self, text: str = "") -> None:
        super().__init__(printable(text), parser_factory=_parser, open_links=False)
        self._stream: MarkdownStream | None = None
        self._streamed = ""

    async def write(self, text: str) -> None:
        if len(self._streamed) < _LONGEST and self._streamed.count("\n") < _MOST_LINES:
            self._stream = self._stream or self.get_stream(self)
            text = text[:_LONGEST]
            self._streamed += text
            await self._stream.write(printable(text))

    async def finish(self, text: str | None = None) -> None:
        """End the stream. What was recorded may differ: it has no written calls, and no secrets."""
        stream = self._stream
        if stream:
            self._stream = None
            await stream.stop()
        if text is not None and text != self._streamed:
            await self.update(printable(text))

    async def on_unmount(self) -> None:
        await self.finish()

    def on_markdown_link_clicked(self, clicked: Markdown.LinkClicked) -> None:
        if any(match[0] == clicked.href for match in references(clicked.href)):
            self.app.open_index(clicked.href)
        else:  # A model's link is shown, and never followed.
            self.notify(clicked.href, title="The link leads to")


class Headline(Widget):
    def __init__(self, line: Line) -> None:
        super().__init__()
        self.line = line

    def render(self) -> Content:
        return self.line.row(0, self.size.width, lambda text, *_: link_spans(text))


class Running(Headline):
    """A call that has no result yet."""

    def __init__(self, tool: str, subject: str) -> None:
        left = Content.assemble(("  → ", MODEL), brief(tool, MUTED), " ", brief(subject))
        super().__init__(Line(left))


class Fold(Widget, can_focus=True):
    """One line for an event, which opens to show what the model was shown of it."""

    FOCUS_ON_CLICK = False  # The keys stay with the box.
    BINDINGS = [Binding("enter", "fold", "Unfold", tooltip="Fold or unfold this")]

    def __init__(self, event: Event, is_open: bool = False) -> None:
        super().__init__()
        self.event = event
        self.is_open = is_open

    def compose(self) -> ComposeResult:
        line = event_line(self.event, 0)
        event = self.event
        yield Headline(
            Line(brief("▾" if self.is_open else "▸", MUTED) + " " + line.left, line.right)
        )
        if self.is_open:
            yield Inset(self._pieces())
        elif isinstance(event, WithOutput) and has_gone_wrong(event.output):
            lines = [one for one in event.output.preview.split("\n") if one.strip("-= ")]
            yield from (
                Headline(Line(brief(one, MUTED).pad_left(4))) for one in lines[-_FAILURE_LINES:]
            )

    def _pieces(self) -> list[Piece]:
        if isinstance(self.event, Compacted):
            told = [p.text for p in self.event.parts if p.name not in ("preface", "advice")]
            return [Passage("\n\n".join(told))]
        if not isinstance(self.event, WithOutput):
            return [Passage(text_of(self.event))]
        output = self.event.output
        if output.patched:
            return [Passage(output.hint), Passage(f"For the diff, see {self.event.index}.", MUTED)]
        if not output.preview:
            note = f"{output.status}: see {self.event.index}." if output.size else "No output."
            return [Passage(note, MUTED)]
        return [Passage(output.preview, language=language_of(output, output.preview))]

    async def action_fold(self) -> None:
        self.is_open = not self.is_open
        await self.recompose()
        self.call_after_refresh(self.scroll_visible)

    async def on_click(self, click: ui.Click) -> None:
        click.stop()
        if "@click" not in click.style.meta:  # A click on an index opens that instead.
            await self.action_fold()

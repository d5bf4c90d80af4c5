"""The things that a conversation is made of."""

import re
from collections.abc import Iterator
from textwrap import wrap

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Markdown, Static
from textual.widgets.markdown import MarkdownStream

from memex_cli.text import printable
from memex_cli.tui.host import Host
from memex_cli.tui.links import brief, link_spans, linked, plain
from memex_cli.tui.reading.references import references
from memex_cli.tui.themes import MODEL, MUTED
from memex_cli.tui.widgets.pieces import Line

_LONGEST, _MOST_LINES = 20_000, 400  # Of one block. Its index has the rest.
LIVE_LINES = 6
_THOUGHT = 2000  # Characters.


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


class Running(Static):
    """A call that has no result yet, with the latest lines of its command."""

    def __init__(self, tool: str, subject: str) -> None:
        self._heading = Content.assemble(("  → ", MODEL), brief(tool, MUTED), " ", brief(subject))
        super().__init__(self._heading)
        self._lines: list[str] = []

    def show(self, lines: list[str]) -> None:
        if lines != self._lines:
            self._lines = lines
            printed = (plain(f"    {line[:400].expandtabs(4)}", MUTED) for line in lines)
            self.update(Content("\n").join([self._heading, *printed]))


class Thinking(Static):
    """The end of the model's reasoning, as it arrives."""

    _text = ""

    def write(self, text: str) -> None:
        self._text = (self._text + text)[-_THOUGHT:]
        width = max(self.app.size.width - 8, 20)
        lines = [row for line in printable(self._text).split("\n") for row in wrap(line, width)]
        self.update(plain("\n".join(lines[-LIVE_LINES:])))

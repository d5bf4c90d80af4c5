"""The lines of a conversation that open to show more: calls, their diffs, and reasoning."""

import asyncio
from contextlib import suppress

from textual import events as ui
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget

from memex_cli.checkpoints import patches
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.errors import MemexError
from memex_cli.events import Compacted, Event, FilesChanged, Reply, WithOutput, text_of
from memex_cli.text import one_line
from memex_cli.tui.chat.blocks import Headline
from memex_cli.tui.host import Host
from memex_cli.tui.links import brief, plain
from memex_cli.tui.themes import BAD, GOOD, MUTED
from memex_cli.tui.widgets.diff import file_pieces
from memex_cli.tui.widgets.event_line import event_line
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import Line, Piece
from memex_cli.tui.widgets.syntax import language_of
from memex_cli.tui.widgets.viewer import Inset
from memex_cli.verdicts import has_gone_wrong

_FAILURE_LINES = 3
_DIFF_LINES = 10
_MOST_FILES = 40  # More are only counted.
_COLOURS = {"+": GOOD, "-": BAD}


class Fold(Widget, can_focus=True):
    """One line for an event, which opens to show what the model was shown of it."""

    app: Host

    FOCUS_ON_CLICK = False  # The keys stay with the box.
    BINDINGS = [Binding("enter", "fold", "Unfold", tooltip="Fold or unfold this")]

    def __init__(self, event: Event, is_open: bool = False) -> None:
        super().__init__()
        self.event = event
        self.is_open = is_open

    def compose(self) -> ComposeResult:
        line = self._line()
        sign = brief("▾" if self.is_open else "▸", MUTED)
        yield Headline(Line(sign + " " + line.left, line.right))
        if self.is_open:
            yield Inset(self._pieces())
        else:
            yield from (Headline(Line(one.pad_left(4))) for one in self._glimpse())

    def _line(self) -> Line:
        return event_line(self.event, 0)

    def _glimpse(self) -> list[Content]:
        """Return what shows even while it is folded."""
        if not (isinstance(self.event, WithOutput) and has_gone_wrong(self.event.output)):
            return []
        if self.event.output.kind in ("refused", "held"):  # The rest is advice for the model.
            why = ". ".join(self.event.output.preview.split(". ")[:2])
            return [brief(why, MUTED)] if why else []
        lines = [one for one in self.event.output.preview.split("\n") if one.strip("-= ")]
        return [brief(one, MUTED) for one in lines[-_FAILURE_LINES:]]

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


class Thought(Fold):
    """A reply's reasoning."""

    event: Reply

    def _line(self) -> Line:
        return Line(brief(f"thought: {one_line(self.event.reasoning, 300)}", f"italic {MUTED}"))

    def _pieces(self) -> list[Piece]:
        return [Passage(self.event.reasoning, MUTED)]


class CallFold(Fold):
    """A call's result, with the diff of what it changed."""

    event: WithOutput

    def __init__(self, event: WithOutput) -> None:
        super().__init__(event)
        self.changes: list[FilesChanged] = []
        self._patches: list[
            tuple[str, str, str]
        ] = []  # Each file's path, kind of change and patch.

    @work(exclusive=True)
    async def load_changes(self) -> None:
        """Read the checkpoints in a thread, since git takes its time."""
        if len({name for change in self.changes for name in change.files}) > _MOST_FILES:
            return
        with suppress(MemexError):  # `/diff` says what is wrong.
            shadow = Shadow(self.app.repository)
            changes = self.changes.copy()
            found = await asyncio.to_thread(patches.patches, shadow, changes, self.app.redactor)
            self._patches = [(one.path, patches.kind_of(one), patch) for one, patch in found]
            await self.recompose()

    @property
    def _is_edit(self) -> bool:
        return any(use.changed for use in self.event.output.files)

    def _line(self) -> Line:
        line = super()._line()
        if not (self._is_edit and self._patches):
            return line
        return Line(line.left, _counts("".join(_hunks(patch) for *_, patch in self._patches)))

    def _glimpse(self) -> list[Content]:
        if not self._is_edit or len(self._patches) > 1:
            lines = [
                brief(f"± {path}", MUTED) + " " + _counts(_hunks(patch))
                for path, _, patch in self._patches
            ]
        else:
            hunks = "".join(_hunks(patch) for *_, patch in self._patches)
            changed = (line for line in hunks.split("\n") if line[:1] in _COLOURS)
            lines = [plain(line[:400].expandtabs(4), _COLOURS[line[0]]) for line in changed]
        if len(lines) > _DIFF_LINES:
            lines[_DIFF_LINES - 1 :] = [brief(f"… {len(lines) - _DIFF_LINES + 1:,} more", MUTED)]
        return [*super()._glimpse(), *lines]

    def _pieces(self) -> list[Piece]:
        diffs = [piece for one in self._patches for piece in file_pieces(*one)]
        return diffs if self._is_edit and diffs else [*super()._pieces(), *diffs]


def _hunks(patch: str) -> str:
    """Return a patch from the line break after its first hunk's header."""
    return "".join(patch.partition("\n@@ ")[2].partition("\n")[1:])


def _counts(hunks: str) -> Content:
    counts = {sign: hunks.count("\n" + sign) for sign in _COLOURS}
    return Content(" ").join(plain(f"{sign}{n}", _COLOURS[sign]) for sign, n in counts.items())

"""The box that the user types in."""

import re
import time
from dataclasses import dataclass

from textual import events as ui
from textual.binding import Binding
from textual.message import Message
from textual.widgets import TextArea

from memex_cli.errors import UsageError
from memex_cli.events import Event, UserMessage
from memex_cli.text import count_lines, plural, printable
from memex_cli.tui import terminal
from memex_cli.tui.chat.completion import Completions
from memex_cli.tui.host import Host

INVITATION = "Ask for something · /help · @path · !command"
_PASTED_LINES, _PASTED_LENGTH = 8, 1000  # A longer paste is folded.
_RECALLED_SESSIONS = 20
_FOLDED = re.compile(r"\[Paste \d+: [\d,]+ \w+\]")
_COMPLETED = re.compile(r"(?:^|(?<=\s))@\S*$")
_KEYS = [
    Binding("enter", "submit", "Send", tooltip="Send, or steer a run"),
    Binding("ctrl+j,shift+enter,alt+enter", "newline", "New line", tooltip="Start a new line"),
    Binding("up", "step(-1)", show=False, tooltip="Earlier or later messages"),
    Binding("down", "step(1)", show=False, tooltip="Earlier or later messages"),
    Binding("tab", "complete", show=False, tooltip="Complete an @path or a /command"),
    Binding("ctrl+g", "edit", show=False, tooltip="Write the message in your editor"),
]


def earlier_messages(app: Host) -> list[str]:
    """Return the user's messages from the latest sessions, oldest first."""
    if not app.has_store:
        return []
    store = app.store
    events: list[Event] = []
    for session in [one for one in store.sessions() if not one.is_child][-_RECALLED_SESSIONS:]:
        events += store.of_type(session.id, UserMessage, start=session.cut + 1)
    events.sort(key=lambda event: event.time)
    return [e.text for e in events if isinstance(e, UserMessage) and not e.erased]


class Editor(TextArea):
    BINDINGS = [*_KEYS]

    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self, completions: Completions) -> None:
        super().__init__(placeholder=INVITATION, compact=True)
        self.highlight_cursor_line = False
        self.past: list[str] = []
        self.last_key = 0.0
        self._completions = completions
        self._pastes: dict[str, str] = {}  # The long ones, by the label that stands for each.
        self._back = 0  # How far back in `past` the box is.
        self._draft = ""  # What it held before it went back.

    def recall(self, past: list[str]) -> None:
        """Replace the earlier messages. One that the box is showing goes with them."""
        if self._is_recalled:
            self.put(self._draft)
        self.past = past
        self._back = 0

    @property
    def _is_recalled(self) -> bool:
        return bool(self._back) and self.text == printable(self.past[-self._back])

    def put(self, text: str) -> None:
        self.text = text
        self.move_cursor(self.document.end)

    async def on_key(self, key: ui.Key) -> None:
        self.last_key = time.monotonic()
        # Left to the bindings, these would overtake, or fall behind, letters that came with them.
        binding = next((b for b in _KEYS if key.key in b.key.split(",")), None)
        if binding:
            key.stop().prevent_default()
            await self.run_action(binding.action)

    def on_paste(self, paste: ui.Paste) -> None:
        # Terminals paste line ends as returns, and the box would pass on an escape code as it is.
        text = paste.text = printable(re.sub(r"\r\n?", "\n", paste.text))
        if count_lines(text) > _PASTED_LINES or len(text) > _PASTED_LENGTH:
            size = (
                plural(count_lines(text), "line") if "\n" in text else f"{len(text):,} characters"
            )
            paste.text = f"[Paste {len(self._pastes) + 1}: {size}]"
            self._pastes[paste.text] = text

    @property
    def whole(self) -> str:
        """The text, with each folded paste in its place."""
        return _FOLDED.sub(lambda label: self._pastes.get(label[0], label[0]), self.text)

    def action_edit(self) -> None:
        try:
            self.put(terminal.edit(self.app, self.whole))
        except UsageError as error:
            self.notify(str(error), severity="error")

    @property
    def _word(self) -> str:
        """What is being completed, if anything is."""
        row, column = self.cursor_location
        if re.fullmatch(r"/[\w:.-]*", self.text):
            return self.text
        match = _COMPLETED.search(self.document[row][:column][-500:])
        return match[0] if match else ""

    def on_text_area_changed(self) -> None:
        self._completions.offer("" if self._is_recalled else self._word)

    def action_complete(self) -> None:
        self._completions.offer(self._word)  # The list may lag behind fast typing.
        choice = self._completions.chosen
        if choice:
            row, column = self.cursor_location
            mention = f'@"{choice}"' if " " in choice else f"@{choice}"
            self.replace(
                f"{mention if self._word.startswith('@') else choice} ",
                (row, column - len(self._word)),
                (row, column),
                maintain_selection_offset=False,
            )
            self._completions.offer("")

    def action_submit(self) -> None:
        row, column = self.cursor_location
        self._completions.offer(self._word if self._completions.display else "")
        if self._completions.chosen not in ("", self.text):
            self.action_complete()
        elif self.document[row][:column].endswith(" \\"):  # For terminals with no other way.
            self.replace("\n", (row, column - 2), (row, column))
        else:
            self._send()

    def _send(self) -> None:
        text = self.whole.strip("\n").rstrip()
        if text and self.past[-1:] != [text]:
            self.past.append(text)
        self._back = 0
        self.text = ""
        self._completions.offer("")
        self.post_message(self.Submitted(text))

    def action_newline(self) -> None:
        self.insert("\n")

    def action_step(self, direction: int) -> None:
        """Move in the completions, else in the text, else at its edge through the history."""
        at_edge = (
            self.navigator.is_first_wrapped_line
            if direction < 0
            else self.navigator.is_last_wrapped_line
        )
        if self._completions.display:
            self._completions.move(direction)
        elif not at_edge(self.cursor_location):
            if direction < 0:
                self.action_cursor_up()
            else:
                self.action_cursor_down()
        elif 0 <= self._back - direction <= len(self.past):
            if not self._back:
                self._draft = self.text
            self._back -= direction
            self.put(printable(self.past[-self._back]) if self._back else self._draft)

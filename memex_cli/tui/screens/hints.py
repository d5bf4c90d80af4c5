"""Put a label on every index in view, so that the keyboard can open any of them."""

from textual import events as ui
from textual.app import ComposeResult
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widgets import Label

from memex_cli.tui.links import Spot

_KEYS = "asdfghjklqwertyuiopzxcvbnm"


def labels(count: int) -> list[str]:
    """Make labels of which none starts another, as many as can be of a single key."""
    found = list(_KEYS)
    while len(found) < count:
        stem = min(reversed(found), key=len)
        found.remove(stem)
        found += [stem + key for key in _KEYS]
    return found[:count]


class HintScreen(ModalScreen[str]):
    """Dismisses with the index whose label was typed. Any other key, or a click, cancels."""

    CSS_PATH = "hints.tcss"

    def __init__(self, spots: list[Spot]) -> None:
        super().__init__()
        self._spots = spots
        references = list(dict.fromkeys(spot.reference for spot in spots))
        self.labels = dict(zip(references, labels(len(references)), strict=True))
        self._typed = ""
        self._size_at_start: Size | None = None

    def compose(self) -> ComposeResult:
        for spot in self._spots:
            label = self.labels[spot.reference]
            hint = Label(label, name=label, classes="hint")
            # It covers the session's part of the index, and leaves the number to be read.
            hint.styles.offset = spot.region.offset
            yield hint
        yield Label("Type a label to open its index. Esc cancels.", id="prompt")

    def on_key(self, key: ui.Key) -> None:
        key.stop()
        self._typed += key.character or key.key
        left = {label: ref for ref, label in self.labels.items() if label.startswith(self._typed)}
        if self._typed in left or not left:
            self.dismiss(left.get(self._typed))
        for hint in self.query(".hint"):
            hint.display = hint.name in left

    def on_click(self, click: ui.Click) -> None:
        click.stop()
        hit = (s.reference for s in self._spots if s.region.contains_point(click.screen_offset))
        self.dismiss(next(hit, None))

    def on_resize(self, resize: ui.Resize) -> None:
        if self._size_at_start not in (None, resize.size) and self.is_active:
            self.dismiss()  # The indices have moved from under their labels.
        self._size_at_start = resize.size

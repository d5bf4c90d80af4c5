"""Stand in for the disk, from which a live run takes the text of its working set."""

from collections import defaultdict

from memex_cli.core.recorder import Recorder
from memex_cli.events import WithOutput
from memex_cli.memory.compaction.known_text import KnownText
from memex_cli.memory.compaction.touches import Touches


class LoggedDisk:
    """Holds each file as the steps so far have shown it, with empty lines for the rest.

    It misses what commands such as `sed -i` change, so an edit of such lines is not in view.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._touches = Touches()
        self._files: dict[str, KnownText] = defaultdict(KnownText)
        self._observed = 0

    def read(self, name: str) -> str:
        self._catch_up()
        lines: list[str] = []
        for fragment in self._files[name].as_logged():
            lines += [""] * (fragment.start - 1 - len(lines))
            lines += [line.text for line in fragment.lines]
        return "\n".join(lines)

    def _catch_up(self) -> None:
        store = self._recorder.store
        for event in store.events(self._recorder.session, self._observed + 1):
            self._observed = event.index.number
            text = store.text(event) if isinstance(event, WithOutput) else ""
            for touch in self._touches.of(event, text):
                if touch.how not in ("changed", "printed"):
                    self._files[touch.name].add(touch, 0)

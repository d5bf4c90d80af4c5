"""The line above the box: what is under way, and on what terms."""

import time
from collections.abc import Callable

from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from memex_cli.events import Checklist, Compacted, Configured, Event, Reply
from memex_cli.text import plural
from memex_cli.tui.links import brief
from memex_cli.tui.themes import MODEL, MUTED
from memex_cli.tui.widgets.pieces import Line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.12
_CLOCK_AFTER = 2  # Seconds.


class Status(Widget):
    jobs = reactive(0)

    def __init__(self, count_jobs: Callable[[], int]) -> None:
        super().__init__()
        self._count_jobs = count_jobs
        self.model = self.terms = self.checklist = ""
        self.used = self.budget = 0
        self._doing = ""
        self._since = 0.0

    def on_mount(self) -> None:
        self._timer = self.set_interval(_FRAME_SECONDS, self.refresh, pause=True)
        self.set_interval(1, self._count)  # A job may end at any time, and no event says so.

    def _count(self) -> None:
        self.jobs = self._count_jobs()

    def observe(self, event: Event) -> None:
        match event:
            case Reply():
                self.used = event.usage.input or event.counted
            case Compacted():
                self.used = event.tokens_after
            case Checklist():
                self.checklist = event.tally if event.items else ""
            case Configured():
                self.model = event.model
                self.budget = event.budget

    def doing(self, what: str) -> None:
        """Say what is under way; with nothing, the chat is idle."""
        if what != self._doing:
            self._doing = what
            self._since = time.monotonic()
            if what:
                self._timer.resume()
            else:
                self._timer.pause()
        self._count()
        self.refresh()

    def render(self) -> Content:
        left = Content()
        if self._doing:
            seconds = time.monotonic() - self._since
            frame = _SPINNER[int(seconds / _FRAME_SECONDS) % len(_SPINNER)]
            # A countdown changes each second, and would have a second clock beside it.
            clock = f" {seconds:.0f} s" if seconds >= _CLOCK_AFTER else ""
            left = Content.assemble((f"{frame} ", MODEL), brief(self._doing), (clock, MUTED))
        context = f"context {self.used / self.budget:.0%}" if self.budget and self.used else ""
        jobs = plural(self.jobs, "job") if self.jobs and not self._doing else ""
        terms = [jobs, self.checklist, context, self.terms, self.model]
        right = brief(" · ".join(filter(None, terms)), MUTED)
        return Line(left, right).row(0, self.size.width, lambda *_: [])

"""A sub-agent's progress, in two lines."""

from textual.content import Content
from textual.widgets import Static

from memex_cli.events import CallStarted, Compacted, Delegated, Event, Reply, Stopped, UserMessage
from memex_cli.text import plural
from memex_cli.tui.links import brief
from memex_cli.tui.themes import BAD, GOOD, MODEL, MUTED


class ChildProgress(Static):
    def __init__(self, opening: Delegated) -> None:
        super().__init__()
        self._who = f"s{opening.index.session} {opening.agent}"
        self._task_text = ""
        self._steps = 0
        self._sign, self._doing = ("↳", MODEL), "starting"

    def observe(self, event: Event) -> None:
        match event:
            case UserMessage():
                self._task_text = event.text
            case Reply():
                self._steps = event.step
            case CallStarted():
                self._doing = f"{event.tool} {event.subject}"
            case Compacted():
                self._doing = "compacted"
            case Stopped():
                self._sign = "↳", GOOD if event.reason == "done" else BAD
                self._doing = f"{event.reason} {event.message}"
        heading = Content.assemble(
            "  ", self._sign, " ", brief(self._who, "bold"), " ", brief(self._task_text)
        )
        progress = brief(f"{plural(self._steps, 'step')} · {self._doing}", MUTED).pad_left(4)
        self.update(Content("\n").join([heading, progress]))

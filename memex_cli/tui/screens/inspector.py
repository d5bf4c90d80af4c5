"""One session: its timeline, and a pane for each way to look at the step under the cursor."""

import asyncio
from bisect import bisect_left, bisect_right
from functools import cached_property

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.style import Style
from textual.widgets import ContentSwitcher, Static

from memex_cli.core.family import opening_of
from memex_cli.events import Compacted, Reminder
from memex_cli.store import Session
from memex_cli.text import plural
from memex_cli.tui.links import brief
from memex_cli.tui.panes.compaction import CompactionPane
from memex_cli.tui.panes.context import ContextPane
from memex_cli.tui.panes.diff import DiffPane
from memex_cli.tui.panes.indices import IndicesPane
from memex_cli.tui.panes.memory import MemoryPane
from memex_cli.tui.panes.pane import Pane
from memex_cli.tui.panes.step import StepPane
from memex_cli.tui.panes.usage import UsagePane
from memex_cli.tui.reading.growth import Growth
from memex_cli.tui.reading.log import SessionLog
from memex_cli.tui.screens.diff import DiffScreen
from memex_cli.tui.screens.page import PAGE_KEYS, Page
from memex_cli.tui.screens.picker import PickerScreen
from memex_cli.tui.screens.prompt import PromptScreen
from memex_cli.tui.screens.search import SearchScreen
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.chart import Chart
from memex_cli.tui.widgets.event_line import SIGNS_HELP
from memex_cli.tui.widgets.find_bar import FindBar
from memex_cli.tui.widgets.timeline import Timeline
from memex_cli.tui.widgets.title import Title, state_label
from memex_cli.tui.widgets.viewer import Viewer

PANES: list[type[Pane]] = [
    *(ContextPane, StepPane, IndicesPane, CompactionPane),
    *(MemoryPane, DiffPane, UsagePane),
]
POLL_SECONDS = 0.5


class InspectorScreen(Page):
    CSS_PATH = "inspector.tcss"
    BINDINGS = [
        Binding("left", "move(-1)", show=False, tooltip="The previous or next step"),
        Binding("right", "move(1)", show=False, tooltip="The previous or next step"),
        Binding("[", "jump(-1)", show=False, tooltip="Back or on to a compaction or reminder"),
        Binding("]", "jump(1)", show=False, tooltip="Back or on to a compaction or reminder"),
        Binding("g", "go_to", "Go to", tooltip="Go to a step or an index"),
        Binding("f", "search", "Search", tooltip="Search every session"),
        Binding("s", "pick_session", "Sessions", tooltip="Choose another session"),
        Binding("c", "enter_child", "Sub-agent", tooltip="Into a sub-agent; Esc comes back"),
        Binding("d", "diff", show=False, tooltip="The changes of the whole session"),
        Binding("tab", "app.focus_next", show=False, tooltip="Between the timeline and the pane"),
        Binding("b", "page(-1)", show=False, tooltip="Scroll the pane by a page"),
        Binding("space", "page(1)", show=False, tooltip="Scroll the pane by a page"),
        *(Binding(str(n + 1), f"pane({n})", show=False) for n in range(len(PANES))),
        *PAGE_KEYS,
    ]
    help_sections = {
        "Panes": {f"{n} {pane.LABEL}": pane.ABOUT for n, pane in enumerate(PANES, 1)},
        "Signs": SIGNS_HELP,
    }

    def __init__(self, session: int, at: int | None = None) -> None:
        """Open on the step that holds the event numbered `at`, or else on the last."""
        super().__init__()
        self._session = session
        self._at = at
        self._is_due = False

    @cached_property
    def history(self) -> SessionLog:
        return SessionLog(self.app.store, self._session)

    @cached_property
    def growth(self) -> Growth:
        return Growth(self.history)

    @property
    def timeline(self) -> Timeline:
        return self.query_one(Timeline)

    @property
    def pane(self) -> Pane:
        return self.query_one(f"#{self.query_one(ContentSwitcher).current}", Pane)

    @property
    def viewer(self) -> Viewer:
        return self.pane.viewer

    def compose(self) -> ComposeResult:
        history = self.history
        yield Title()
        with Container(id="body"):
            yield Timeline(history, history.position_of(self._at or history.last or 1))
            with Vertical(id="detail"):
                yield Static(id="tabs")
                with ContentSwitcher():
                    yield from (pane(history, self.growth) for pane in PANES)
        yield Chart(self.growth, close_up=True)
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self.query_one("#tabs").auto_links = False
        self.action_pane(0)
        self._show_title()
        self.call_after_refresh(self._read_growth)
        self.set_interval(POLL_SECONDS, self.poll)

    # Following the log

    def poll(self) -> None:
        if self.is_current and self.history.refresh():
            self._show_title()
            self.timeline.catch_up()
            self._read_growth()

    @work(exclusive=True)
    async def _read_growth(self) -> None:
        """Read the whole log for the chart, which alone needs it, while the rest is in use."""
        self.growth.read_page()
        while not self.growth.is_complete:
            await asyncio.sleep(0)
            self.growth.read_page()
        self._show_soon()

    def _show_title(self) -> None:
        session = self.history.session
        facts = brief(
            f"· {plural(session.steps, 'step')} · {self.app.store.amount(session)}", MUTED
        )
        right = Content.assemble(state_label(self.history.state), " ", facts)
        name = f"s{session.parent} › s{session.id}" if session.is_child else f"s{session.id}"  # noqa: RUF001
        self.query_one(Title).update(name, session.title, right)
        self.refresh_bindings()
        self.timeline.border_subtitle = brief(session.model)

    # Showing a step

    def on_timeline_moved(self) -> None:
        self.query_one(FindBar).report("")  # That count was of the last step's text.
        self._show_soon()

    def _show_soon(self) -> None:
        """Show the step after the next refresh.

        So the cursor moves first, and the steps that a held key only passes over are skipped.
        """
        if not self._is_due:
            self._is_due = True
            self.call_after_refresh(self._show)

    def _show(self) -> None:
        self._is_due = False
        step = self.timeline.step
        self.timeline.border_title = f"Step {step.number:,}" if step.reply else "Next step"
        self.pane.show(step)
        for chart in self.query(Chart):
            chart.point_at(step.start)

    def action_pane(self, position: int) -> None:
        switcher = self.query_one(ContentSwitcher)
        name = PANES[position].LABEL.lower()
        was_reading = isinstance(self.focused, Viewer)
        self.end_find()
        switcher.current = name
        self.set_class(PANES[position] is UsagePane, "-usage")
        self.query_one("#tabs", Static).update(_tabs(position))
        if was_reading:
            self.set_focus(self.viewer)
        self._show_soon()

    # Getting about

    def action_move(self, steps: int) -> None:
        self.timeline.action_move(steps)

    def action_page(self, direction: int) -> None:
        self.viewer.go_to(self.viewer.scroll_offset.y + direction * self.viewer.size.height)

    def action_jump(self, direction: int) -> None:
        marks = self.history.numbers(Compacted, Reminder)
        step = self.timeline.step
        if direction > 0:
            found = bisect_right(marks, step.end)
        else:
            found = bisect_left(marks, step.start) - 1
        if found in range(len(marks)):
            self.reveal(marks[found])
        else:
            self.notify(f"No {'later' if direction > 0 else 'earlier'} compaction or reminder.")

    def reveal(self, number: int) -> None:
        """Put the cursor on the step that holds an event."""
        self.timeline.select(self.history.position_of(number))

    def on_chart_picked(self, picked: Chart.Picked) -> None:
        self.reveal(picked.reply)

    def action_go_to(self) -> None:
        def go(place: str | None) -> None:
            if not place:
                return
            if not (place.isdecimal() and len(place) < 16):
                self.app.open_index(place, self._session)
                return
            position = self.history.find_step(int(place))
            if position is not None:
                self.timeline.select(position)
            else:
                steps = self.history.session.steps
                self.notify(f"There is no step {place}; there are {steps:,}.", severity="error")

        self.app.push_screen(
            PromptScreen("Go to", "A step's number, an index, or a block's name"), go
        )

    def action_pick_session(self) -> None:
        def switch(session: int | None) -> None:
            if session and session != self._session:
                self.app.switch_screen(InspectorScreen(session))

        self.app.push_screen(PickerScreen(self._session), switch)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "enter_child":
            return bool(self._children())
        return super().check_action(action, parameters)

    def _children(self) -> list[Session]:
        store = self.app.store
        return [one for owner, _ in store.lineage(self._session) for one in store.children(owner)]

    def action_enter_child(self) -> None:
        """Go into the step's sub-agent. If it has several, or none, let the user choose."""

        def enter(child: int | None) -> None:
            if child:
                self.app.push_screen(InspectorScreen(child))

        children, step = self._children(), self.timeline.step.number
        here = [one for one in children if opening_of(self.app.store, one.id).step == step]
        choices = here or children
        if len(choices) == 1:
            enter(choices[0].id)
        else:
            self.app.push_screen(PickerScreen(among=choices), enter)

    def reload(self) -> None:
        """Start afresh, since what was read may have been erased."""
        self.app.switch_screen(InspectorScreen(self._session, self.timeline.step.start))

    def action_search(self) -> None:
        self.app.push_screen(SearchScreen())

    def action_diff(self) -> None:
        self.app.push_screen(DiffScreen(self._session))


def _tabs(current: int) -> Content:
    def tab(position: int, label: str) -> Content:
        style = "bold reverse $primary" if position == current else ""
        content = Content.assemble((f" {position + 1} ", style or MUTED), (f"{label} ", style))
        return content.stylize(Style.from_meta({"@click": f"screen.pane({position})"}))

    return Content().join(tab(position, pane.LABEL) for position, pane in enumerate(PANES))

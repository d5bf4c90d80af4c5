"""Turn a session's events into the updates that an editor shows."""

from collections.abc import Callable
from functools import partial

from acp import schema
from pydantic import BaseModel

from memex_cli import events as e
from memex_cli.checkpoints.changes import aftermath
from memex_cli.events.describe import describe, label_of
from memex_cli.events.usage import Bill
from memex_cli.protocols import Delta
from memex_cli.secrets.redactor import Redactor
from memex_cli.servers.acp import calls
from memex_cli.servers.acp.speech import Speech
from memex_cli.store import Store
from memex_cli.text import readable
from memex_cli.workspace.repository import Repository

_REPLAYED_DIFFS = 20  # The latest changes of a session that is loaded. Each costs calls of git.


class View:
    """Shows what people would want to see. Words that are meant for the model stay out."""

    def __init__(
        self, send: Callable[[BaseModel], None], repository: Repository, redactor: Redactor
    ) -> None:
        self.repository = repository
        self.redactor = redactor
        self.bill = Bill()
        self.has_refused = False  # The model did, in its latest reply.
        self._send = send
        self._speeches: dict[str, Speech] = {}  # Of the reply under way, by the kind of delta.
        self._open: dict[tuple[str, str], str] = {}  # The editor's id, by a call's id and tool.
        self._result: schema.ToolCallProgress | None = None  # The latest, which changes belong to.
        self._changes: list[e.Changed] = []  # Of the run under way.
        self._changed_tests: tuple[str, ...] = ()
        self._budget = self._used = 0
        self._is_thinking = False  # The latest delta was of reasoning.
        self._is_mid_text = False  # Text that came next would run on from the last.

    def name_of(self, call: e.Call) -> str | None:
        """Return the id under which the editor knows a call that has no result yet."""
        return self._open.get((call.id, call.name))

    def note(self, text: str) -> None:
        """Tell the user something in memex's own words."""
        self._is_mid_text = True
        self._break()
        self._say("text", calls.fenced(f"memex: {self.redactor.text(text)}"))

    def on_delta(self, delta: Delta) -> None:
        if delta.kind == "text" and delta.text and self._is_thinking:
            self._speech("reasoning").flush()
        if delta.kind in ("text", "reasoning") and delta.text:
            self._is_thinking = delta.kind == "reasoning"
            self._speech(delta.kind).add(delta.text)
        elif delta.kind in ("retry", "warning"):
            if delta.kind == "retry":
                self.drop_speech()
            self.note(delta.text)

    def on_event(self, event: e.Event) -> None:
        self._show(event)
        if isinstance(event, e.Reply | e.Compacted):
            self._show_usage()

    def replay(self, store: Store, session: int) -> None:
        """Show a session from its start, with the user's side too."""
        self.bill = Bill()
        self._changed_tests = ()
        recent = {one.index for one in store.of_type(session, e.FilesChanged)[-_REPLAYED_DIFFS:]}
        for event in store.events(session):
            if isinstance(event, e.UserMessage | e.Attached):
                is_message = isinstance(event, e.UserMessage)
                text = e.text_of(event) if is_message else f"\n[{event.index} {describe(event)}]"
                self._send(schema.UserMessageChunk(content=_text(text)))
                self._is_mid_text = False
            elif isinstance(event, e.Stopped) and event.message:
                self.note(event.message)
            self._show(event, with_diffs=event.index in recent)
        self._show_usage()

    def drop_speech(self) -> None:
        """Give up a reply that will not come to be recorded."""
        while self._speeches:
            self._speeches.popitem()[1].drop()

    def _show(self, event: e.Event, with_diffs: bool = True) -> None:  # noqa: C901 (a case each)
        self.bill.observe(event)
        match event:
            case e.Configured():
                self._budget = event.budget
            case e.Reply():
                self._reply(event)
            case e.CallStarted() if (event.call_id, event.tool) in self._open:
                name = self._open[event.call_id, event.tool]
                title = calls.title_of(event.tool, event.subject)
                self._send(
                    schema.ToolCallProgress(tool_call_id=name, status="in_progress", title=title)
                )
            case e.ToolResult() | e.Checked() | e.JobEnded() | e.UserCommand():
                self._outcome(event)
            case e.FilesChanged() | e.GitChanged():
                self._changes.append(event)
                if with_diffs and isinstance(event, e.FilesChanged):
                    self._add_diffs(event)
            case e.Checklist():
                self._send(schema.AgentPlanUpdate(entries=list(map(_entry, event.items))))
            case e.Compacted():
                self._used = event.tokens_after
                if event.cause != "step":
                    self.note(f"{event.index} compacted: {describe(event)}")
            case e.HookRan() if event.note:
                self.note(f"{event.hook} hook: {event.note}")
            case e.Remembered() | e.Retired() | e.Damaged():
                self.note(f"{event.index} {label_of(event)}: {describe(event)}")
            case e.Stopped():
                self._stopped(event)

    def _speech(self, kind: str) -> Speech:
        if not self._speeches:
            self._break()
        if kind not in self._speeches:
            self._speeches[kind] = Speech(self.redactor, partial(self._say, kind))
        return self._speeches[kind]

    def _say(self, kind: str, text: str) -> None:
        if text and kind == "reasoning":
            self._send(schema.AgentThoughtChunk(content=_text(text)))
        elif text:
            self._send(schema.AgentMessageChunk(content=_text(text)))
            self._is_mid_text = True

    def _break(self) -> None:
        if self._is_mid_text:
            self._say("text", "\n\n")
        self._is_mid_text = False

    def _reply(self, reply: e.Reply) -> None:
        self._speech("reasoning").finish(reply.reasoning)
        self._speech("text").finish(reply.text)
        self._speeches.clear()
        self._used = reply.usage.input or reply.counted
        self._result = None
        self.has_refused = reply.ending == "refused"
        for number, call in enumerate(reply.calls, 1):
            # A model's own ids may come again after a compaction.
            name = self._open[call.id, call.name] = f"{reply.index}-{number}"
            self._send(calls.announced(name, call, self.repository))
            self._is_mid_text = False

    def _outcome(self, event: e.WithOutput) -> None:
        name = None
        if isinstance(event, e.ToolResult):
            name = self._open.pop((event.call_id, event.tool), None)
        if not name:
            name = str(event.index)
            title = calls.title_of(label_of(event), event.output.subject)
            self._send(schema.ToolCallStart(tool_call_id=name, title=title, kind="execute"))
        self._result = calls.ended(name, event, self.repository)
        self._send(self._result)

    def _add_diffs(self, event: e.FilesChanged) -> None:
        result = self._result
        if not result or event.doubt or event.undoes or event.moved or event.erased:
            return
        content = [*(result.content or ()), *calls.diffs(event, self.repository, self.redactor)]
        self._result = schema.ToolCallProgress(tool_call_id=result.tool_call_id, content=content)
        self._send(self._result)

    def _stopped(self, stop: e.Stopped) -> None:
        self.drop_speech()
        lines = aftermath(self._changes, stop.lost)
        # Every stop lists the session's changed tests, so only a list that differs is news.
        if stop.changed_tests and stop.changed_tests != self._changed_tests:
            lines.append(f"Tests changed: {', '.join(stop.changed_tests)}")
        if lines:
            self.note("\n".join(lines))
        self._changed_tests = stop.changed_tests
        self._changes = []
        self._result = None
        self._is_mid_text = False

    def _show_usage(self) -> None:
        spent = self.bill.total.cost
        cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
        if self._budget:
            self._send(schema.UsageUpdate(used=self._used, size=self._budget, cost=cost))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=readable(text))


def _entry(item: e.PlanItem) -> schema.PlanEntry:
    """Describe an item. The protocol has no word for one that is blocked or questioned."""
    status: schema.PlanEntryStatus = "pending"
    if item.status == "active" or (item.status == "done" and item.doubt):
        status = "in_progress"
    elif item.status == "done":
        status = "completed"
    text = f"Blocked: {item.text}" if item.status == "blocked" else item.text
    notes = ", ".join(filter(None, [*item.evidence, item.doubt]))
    content = f"{text} ({notes})" if notes else text
    return schema.PlanEntry(content=content, priority="medium", status=status)

"""Show a run as it goes, on standard error. Only the answer goes to standard output."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from memex_cli.cli.ending import Ending
from memex_cli.cli.output import remark, say
from memex_cli.config.settings import Settings
from memex_cli.events import (
    NEAR_BUDGET,
    Attached,
    Bookkeeping,
    CallStarted,
    Checked,
    Checklist,
    Compacted,
    Configured,
    Delegated,
    Event,
    HookRan,
    Index,
    Instructed,
    JobEnded,
    Notice,
    Output,
    Pinned,
    Recalled,
    Reminder,
    Reply,
    Stopped,
    ToolResult,
    UserMessage,
)
from memex_cli.events.describe import describe, label_of
from memex_cli.models.choose import SelectedModel
from memex_cli.protocols import Delta
from memex_cli.secrets.redactor import PLACEHOLDER
from memex_cli.session.answers import is_parting
from memex_cli.session.memory import memory_mode
from memex_cli.text import byte_size, one_line, plural, printable
from memex_cli.tools.jobs import Job
from memex_cli.verdicts import has_gone_wrong, outcome_of, verdict_of

if TYPE_CHECKING:
    from memex_cli.cli.styled import Terminal

_FAILURE_LINES = 3
_REMINDER_LINES = 8


class Progress:
    def __init__(self, command: str, quiet: bool) -> None:
        self._ending = Ending(command)
        self._command = command
        self._quiet = quiet
        self._terminal: Terminal | None = None
        if os.isatty(2) or os.environ.get("FORCE_COLOR"):  # Else rich would only cost time.
            from memex_cli.cli import styled

            self._terminal = styled.Terminal(self._job_lines)
        self._answer: Reply | None = None  # Held back, since `finish` prints the last.
        self._awaited: list[str] = []  # The ids of the reply's calls that have no result yet.
        self._running: dict[str, CallStarted] = {}  # Those of them that have started.
        self._announced = ""  # The one whose heading is already printed.
        self._budget = 0
        self._jobs: Callable[[], list[tuple[Index, Job]]] = list
        self._last = 0  # The number of the latest event.

    def watch(self, jobs: Callable[[], list[tuple[Index, Job]]]) -> None:
        """Show the latest lines of the command that is being waited for."""
        self._jobs = jobs

    def _print(self, *pieces: str | tuple[str, str], fit: bool = False) -> None:
        """Print one line. With `fit`, a terminal gets no more of it than its width."""
        styled = [piece if isinstance(piece, tuple) else (piece, "") for piece in pieces]
        if self._terminal:
            self._terminal.print(styled, fit)
        else:
            remark("".join(words for words, _ in styled))

    def warn(self, message: str) -> None:
        self._print((message, "yellow"))

    def announce(self, selected: SelectedModel, settings: Settings) -> None:
        why = f" ({selected.why})" if selected.why else ""
        self._print(("Model ", "dim"), (selected.name, "bold"), (why, "dim"))
        if selected.remarks:
            self._print((selected.remarks, "dim"))
        priced = selected.info.is_priced
        cap = f"${settings.max_cost:g}" if priced else "no cost limit, as the price is unknown"
        limits = f"at most {plural(settings.max_steps, 'step')} and {cap}"
        if settings.max_time:
            limits += f", for {settings.max_time}"
        memory = f"policy {settings.policy}, memory {memory_mode(settings, selected)}"
        self._print((f"Budget {selected.budget:,} tokens, {memory}, {limits}", "dim"))
        terms = [f"Approve {settings.approve}", f"sandbox {settings.sandbox}"]
        if settings.plan:
            terms.append("plan mode")
        if settings.network:
            terms.append("network")
        terms += [f"may write {name}" for name in settings.add_dir]
        self._print((", ".join(terms), "dim"))

    # What is under way

    def _show(self, doing: str, streamed: str = "") -> None:
        if self._terminal and not self._quiet:
            self._terminal.show(doing, streamed)

    def _forget_streamed(self) -> None:
        if self._terminal:
            self._terminal.forget_streamed()

    def _job_lines(self, count: int) -> list[str] | None:
        awaited = [job for index, job in self._jobs() if index.number > self._last]
        return awaited[-1].latest_lines(count) if awaited else None

    def close(self) -> None:
        if self._terminal:
            self._terminal.close()

    def on_delta(self, delta: Delta) -> None:
        if delta.kind in ("retry", "warning"):
            self._forget_streamed()
            self.warn(delta.text)
        elif delta.kind == "status":
            self._show(delta.text)
        else:
            self._show("thinking" if delta.kind == "reasoning" else "writing", delta.text)

    def question(self, title: str, details: list[str], prompt: str) -> None:
        self.close()
        if title:
            self._print((title, "bold yellow"))
        for line in details:
            self._print((line, {"+": "green", "-": "red"}.get(line[:1], "dim")))
        if self._terminal:
            self._terminal.print([(prompt, "bold")], end="")
        else:
            print(printable(prompt), end="", file=sys.stderr, flush=True)

    # What has happened

    def on_event(self, event: Event) -> None:
        self._forget_streamed()
        self._last = event.index.number if event.index else self._last
        self._ending.observe(event)
        match event:
            case Configured():
                if self._budget and event.budget < self._budget:
                    self.warn(
                        f"The model's window is too small. The budget is now {event.budget:,}."
                    )
                self._budget = event.budget
            case UserMessage():
                self._message(event)
            case _ if not self._quiet:
                self._report(event)
        subjects = ", ".join(started.subject for started in self._running.values())
        self._show(one_line(subjects, 300) or "waiting for the model")

    def on_child(self, event: Event) -> None:
        """Tell of a sub-agent: a line when it starts, and its calls in passing."""
        name = f"s{event.index.session}"
        if isinstance(event, CallStarted):
            self._show(f"{name}: {event.tool} {one_line(event.subject, 200)}")
        elif isinstance(event, Delegated) and not self._quiet:
            self._print("    ", (name, "bold blue"), (f" delegated {event.text}", "dim"))

    def _message(self, message: UserMessage) -> None:
        if PLACEHOLDER.search(message.text):
            self.warn("A secret in your message was redacted. Pass it in a variable or a file.")
        if message.preview:
            kept = f"Your message is long. It is kept whole as {message.index}"
            self.warn(f"{kept}, and the model sees your words and a preview.")

    def _report(self, event: Event) -> None:  # noqa: C901 (one case for each type)
        if self._answer and is_parting(self._answer, event):
            return
        goes_on = (
            isinstance(event, Notice | Reminder)
            or (isinstance(event, HookRan) and event.text)
            or (isinstance(event, Checked) and event.output.failed)
        )
        if goes_on and self._answer:  # It was not the last word after all.
            self._print("  ", (one_line(self._answer.text, 300), "italic"), fit=True)
            self._answer = None
        match event:
            case Reply():
                self._reply(event)
            case CallStarted():
                self._call_started(event)
            case ToolResult():
                self._call_ended(event)
            case Checked() | JobEnded() | Attached():
                kind = {Checked: "check", JobEnded: "job", Attached: "attached"}[type(event)]
                self._heading(kind, event.output.subject)
                self._result(event.index, event.output)
            case Compacted() if event.cause != "step":
                sizes = f"{event.tokens_before:,} → {event.tokens_after:,} tokens"
                self._print((f"{event.index} compacted: {sizes}", "magenta"))
            case Notice():
                self._print((f"  {event.index} {event.text}", "yellow"), fit=True)
            case Checklist():
                for item in event.items:
                    self._print((f"    {item}", "dim" if item.status == "done" else ""), fit=True)
            case HookRan() if event.note:
                self._print((f"  {event.index} {event.hook} hook: {event.note}", "yellow"))
            case Instructed(kind="mode") | HookRan():
                pass
            case Instructed():
                self._print("  ", (event.index, "bold blue"), (f" loaded {event.name}", "dim"))
            case Recalled():
                self._print((event.index, "bold blue"), (" recalled", "magenta"))
                for line in event.lines:
                    self._print((f"  {one_line(line, 400)}", "dim"), fit=True)
            case Reminder() if event.author == NEAR_BUDGET:
                pass  # Each step's line has the size.
            case Reminder():
                self._print(
                    "  ", (event.index, "bold blue"), (f" reminder ({event.author})", "yellow")
                )
                for line in event.text.split("\n")[:_REMINDER_LINES]:
                    self._print((f"    {line}", "yellow"))
            case Pinned():
                self._print("  ", (describe(event), "magenta"), fit=True)
            case _ if not isinstance(event, Bookkeeping | Compacted | Stopped):
                self._print("  ", (f"{label_of(event)} {describe(event)}", "magenta"), fit=True)

    def _call_started(self, started: CallStarted) -> None:
        """Print a call's heading, unless the result of an earlier one has to come first."""
        self._running[started.call_id] = started
        if self._awaited[:1] == [started.call_id]:
            self._announced = started.call_id
            self._heading(started.tool, started.subject)

    def _call_ended(self, result: ToolResult) -> None:
        if result.call_id != self._announced:
            self._heading(result.tool, result.output.subject)
        self._result(result.index, result.output)
        self._announced = ""
        self._awaited = self._awaited[1:]
        self._running.pop(result.call_id, None)

    def _heading(self, name: str, subject: str) -> None:
        self._print("  ", (name, "cyan"), " ", one_line(subject, 300), fit=True)

    def _reply(self, reply: Reply) -> None:
        used = reply.usage.input or reply.counted
        context = f"context {used:,}/{self._budget:,} ({used / self._budget:.0%})"
        self._print(
            (f"Step {reply.step}", "bold"),
            (f" · {context} · {self._ending.bill.total.amount}", "dim"),
        )
        self._answer = reply if reply.text.strip() and not reply.calls else None
        self._awaited = [call.id for call in reply.calls]
        if reply.calls and reply.text.strip():
            self._print("  ", (one_line(reply.text, 600), "italic"))

    def _result(self, index: str, output: Output) -> None:
        verdict = verdict_of(output)
        colour = "dim" if verdict.is_check and not verdict.passed else "green"
        status = (outcome_of(output), "red" if has_gone_wrong(output) else colour)
        size = (f" · {byte_size(output.size)}" if output.size else "", "dim")
        self._print("    ", (index, "bold blue"), " ", status, size, fit=True)
        if has_gone_wrong(output):
            lines = [line for line in output.preview.splitlines() if line.strip("-= ")]
            for line in lines[-_FAILURE_LINES:]:
                self._print(("    │ " + line[:300], "dim"), fit=True)

    def finish(self, stop: Stopped, answer: str, is_planning: bool = False) -> None:
        if not self._quiet:
            self._print()
            if stop.reason == "done" or answer:
                say(answer.strip())
                self._print()
        summary = self._ending.brief(stop) if self._quiet else self._ending.full(stop)
        for line in summary:
            self._print(*line)
        if is_planning and stop.reason == "done":
            resume = f"{self._command} resume {stop.session}"
            self._print(("To carry the plan out: ", "bold"), f"{resume} --no-plan")
            self._print(("To have it changed: ", "bold"), f'{resume} -m "MESSAGE"')

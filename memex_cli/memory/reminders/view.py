"""What the memory agent is shown: the task, its bank, and the latest steps, clipped."""

from collections import deque

from memex_cli import tokens
from memex_cli.events import (
    Checked,
    Event,
    Reminder,
    Reply,
    ToolResult,
    UserCommand,
    UserMessage,
    to_json,
)
from memex_cli.memory.bank import Bank
from memex_cli.memory.reminders import signs
from memex_cli.memory.reminders.remarks import quoted
from memex_cli.text import one_line

_STEPS = 8
_STEP, _MESSAGE, _BANK = 200, 300, 2500  # Tokens, at a budget of `_ROOMY` or more.
_ROOMY = 10_000
_SHOWN_OF_A_STEP = 6  # Events; the calls of a reply can be many.


class View:
    def __init__(self, budget: int) -> None:
        self.bank = Bank()
        self._scale = min(budget / _ROOMY, 1)
        self._first: UserMessage | None = None
        self._latest: UserMessage | None = None
        # One more than is shown, since the newest may still be running.
        self._steps: deque[list[Event]] = deque([[]], maxlen=_STEPS + 1)

    def observe(self, event: Event) -> None:
        self.bank.observe(event)
        if isinstance(event, UserMessage):
            self._first, self._latest = self._first or event, event
        if isinstance(event, Reply):
            self._steps.append([])
        if isinstance(event, UserMessage | Reply | ToolResult | Checked | UserCommand | Reminder):
            self._steps[-1].append(event)

    def write(self, trigger: str, is_running: bool) -> str:
        steps = [step for step in self._steps if step][-_STEPS - is_running :]
        recent = "\n\n".join(filter(None, map(self._step, steps)))
        messages = {message.index: message for message in (self._first, self._latest) if message}
        sections = {
            "The user's task": "\n".join(map(self._message, messages.values())),
            "Your bank": self._bank(recent),
            "The latest steps": recent + "\n(The last call is still running.)" * is_running,
        }
        body = "\n\n".join(f"## {title}\n{text or '(none)'}" for title, text in sections.items())
        return f"{body}\n\nYou were woken by: {trigger}. Update the bank."

    def _message(self, message: UserMessage) -> str:
        return f"{message.index} user: {_clip(message.text, int(_MESSAGE * self._scale))}"

    def _bank(self, situation: str) -> str:
        lines = [f"status: {self.bank.status.text}"] if self.bank.status else []
        for part in ("knowledge", "procedural"):
            entries = (
                f"{e.index} {part}: {e.text}" for e in reversed(self.bank.best(part, situation))
            )
            lines += reversed(tokens.take(entries, int(_BANK * self._scale / 2)))
        return "\n".join(lines)

    def _step(self, step: list[Event]) -> str:
        step = step[:1] + step[1:][1 - _SHOWN_OF_A_STEP :]
        room = int(_STEP * self._scale) // len(step)
        lines = []
        for event in step:
            match event:
                case UserMessage() if event not in (self._first, self._latest):
                    lines.append(self._message(event))
                case Reply():
                    calls = "; ".join(f"{c.name} {to_json(c.arguments)[:600]}" for c in event.calls)
                    said = [
                        one_line(event.text, room * (2 if calls else 4)),
                        one_line(calls, room * 2),
                    ]
                    lines += [f"{event.index} agent:", quoted(said, room * 4)]
                case Reminder():
                    lines += [f"{event.index} reminder:", quoted([one_line(event.text, 400)], 400)]
                case ToolResult() | Checked() | UserCommand():
                    status, text = one_line(event.output.status, 80), event.output.preview
                    errors = signs.errors_in(text)[-1:] if event.output.failed else []
                    shown = _clip(text, room)
                    shown_too = [error for error in errors if error not in shown]
                    lines += [f"{event.index} output ({status}):", quoted([shown, *shown_too])]
        return "\n".join(filter(None, lines))


def _clip(text: str, room: int) -> str:
    if tokens.fits(text, room):
        return text
    head = tokens.head(text, room // 2)
    return f"{head} […] {text[len(text) - len(head) :]}"

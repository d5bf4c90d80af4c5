"""What the memory agent is shown: the task, its bank, and the latest steps, clipped."""

from collections import deque
from collections.abc import Sequence

from memex_cli import verdicts
from memex_cli.events import (
    Attached,
    Checked,
    Event,
    Index,
    Reminder,
    Reply,
    ToolResult,
    UserCommand,
    UserMessage,
    to_json,
)
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.errors import errors_in
from memex_cli.memory.reminders.remarks import quoted
from memex_cli.text import one_line, tokens

Told = UserMessage | Attached | Reply | ToolResult | Checked | UserCommand | Reminder
_STEPS = 8
_STEP, _MESSAGE, _BANK = 200, 300, 2500  # Tokens, at a budget of `_ROOMY` or more.
_ROOMY = 10_000
_SHOWN_OF_A_STEP = 6  # Events; the calls of a reply can be many.


class AdviserView:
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
            self._first = self._first or event
            self._latest = event
        if isinstance(event, Reply):
            self._steps.append([])
        if isinstance(event, Told):
            self._steps[-1].append(event)

    @property
    def sources(self) -> tuple[Index, ...]:
        """All that it may show, so that erasing any of it erases what a model made of it."""
        shown = [self._first, self._latest, self.bank.status, *self.bank.entries.values()]
        shown_too = (event for step in self._steps for event in step)
        return tuple(dict.fromkeys(event.index for event in (*shown, *shown_too) if event))

    def write(self, trigger: str, is_running: bool) -> str:
        count = _STEPS + 1 if is_running else _STEPS
        steps = [step for step in self._steps if step][-count:]
        recent = "\n\n".join(filter(None, map(self._step, steps)))
        running_note = "\n(The last call is still running.)" if is_running else ""
        messages = {message.index: message for message in (self._first, self._latest) if message}
        sections = {
            "The user's task": "\n".join(map(self._message, messages.values())),
            "Your bank": self._bank(recent),
            "The latest steps": recent + running_note,
        }
        body = "\n\n".join(f"## {title}\n{text or '(none)'}" for title, text in sections.items())
        return f"{body}\n\nYou were woken by: {trigger}. Update the bank."

    def _message(self, message: UserMessage) -> str:
        text = message.preview or message.text
        return f"{message.index} user: {_clip(text, int(_MESSAGE * self._scale))}"

    def _bank(self, situation: str) -> str:
        lines = [f"status: {self.bank.status.text}"] if self.bank.status else []
        for part in ("knowledge", "procedural"):
            entries = (
                f"{e.index} {part}: {e.text}" for e in reversed(self.bank.best(part, situation))
            )
            lines += reversed(tokens.take(entries, int(_BANK * self._scale / 2)))
        return "\n".join(lines)

    def _step(self, step: list[Event]) -> str:
        told = [event for event in step if event not in (self._first, self._latest)]
        return tell_step(told, int(_STEP * self._scale))


def tell_step(step: Sequence[Event], allowance: int) -> str:
    """Tell a step in about that many tokens. All but the user's words are marked as quoted."""
    step = [*step[:1], *step[1:][1 - _SHOWN_OF_A_STEP :]]
    room = allowance // max(len(step), 1)
    return "\n".join(line for event in step for line in _tell(event, room) if line)


def _tell(event: Event, room: int) -> list[str]:
    match event:
        case UserMessage():
            return [f"{event.index} user: {_clip(event.text, max(room, _MESSAGE // 2))}"]
        case Reply():
            calls = "; ".join(f"{c.name} {to_json(c.arguments)[:600]}" for c in event.calls)
            said = [one_line(event.text, room * (2 if calls else 4)), one_line(calls, room * 2)]
            return [f"{event.index} agent:", quoted(said, room * 4)]
        case Reminder():
            return [f"{event.index} reminder:", quoted([one_line(event.text, 400)], 400)]
        case ToolResult() | Checked() | UserCommand() | Attached():
            status = one_line(event.output.status, 80)
            shown = _clip(event.output.preview, room)
            has_failed = verdicts.verdict_of(event.output).failed
            errors = errors_in(event.output.preview)[-1:] if has_failed else []
            left_out = [error for error in errors if error not in shown]
            return [f"{event.index} output ({status}):", quoted([shown, *left_out])]
    return []


def _clip(text: str, room: int) -> str:
    if tokens.fits(text, room):
        return text
    head = tokens.head(text, room // 2)
    return f"{head} […] {text[len(text) - len(head) :]}"

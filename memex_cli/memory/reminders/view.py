"""What the memory agent is shown: the task, its bank, and the steps since its last pass.

It gets the agent's words whole, the decisive lines of each output, and a read as one line.
"""

from collections import deque
from collections.abc import Sequence
from itertools import takewhile

from memex_cli import verdicts
from memex_cli.bash.purpose import only_looks
from memex_cli.core.previews import ends
from memex_cli.events import (
    NEAR_BUDGET,
    Attached,
    Call,
    Checked,
    Event,
    Index,
    Output,
    Reminder,
    Reply,
    SideCall,
    ToolResult,
    UserCommand,
    UserMessage,
    to_json,
)
from memex_cli.memory.reminders.bank import Bank
from memex_cli.memory.reminders.errors import errors_in
from memex_cli.memory.reminders.remarks import quoted
from memex_cli.text import count_lines, one_line, plural, tokens

Told = UserMessage | Attached | Reply | ToolResult | Checked | UserCommand | Reminder
_STEPS, _LEAST_STEPS, _MOST_STEPS = 8, 2, 20  # For the paper's schedule; and the bounds for ours.
# Tokens, at a budget of `_ROOMY` or more.
_PROSE, _MESSAGE, _BANK, _OUTPUT, _CALL, _ALL_STEPS = 800, 300, 550, 100, 50, 5000
_LOOK, _FEW_LINES = 60, 200  # Characters.
_ROOMY = 10_000
_SHOWN_OF_A_STEP = 8  # Events; the calls of a reply can be many.
_LOOKS = ("read_file", "read_experience", "search_experience", "Grep", "Glob", "grep", "ls", "find")


class AdviserView:
    def __init__(self, budget: int) -> None:
        self.bank = Bank()
        self._scale = min(budget / _ROOMY, 1)
        self._first: UserMessage | None = None
        self._latest: UserMessage | None = None
        self._steps: deque[list[Event]] = deque([[]], maxlen=_MOST_STEPS)
        self._unseen = 1  # How many of them no pass has been shown.

    def observe(self, event: Event) -> None:
        self.bank.observe(event)
        if isinstance(event, UserMessage):
            self._first = self._first or event
            self._latest = event
        if isinstance(event, Reply):
            self._steps.append([])
            self._unseen += 1
        if isinstance(event, Told):
            self._steps[-1].append(event)
        if isinstance(event, SideCall) and event.role == "memory":  # Perhaps of an earlier run.
            latest = (step for step in reversed(self._steps) if step)
            unseen = takewhile(lambda step: step[-1].index not in event.sources, latest)
            self._unseen = min(self._unseen, len(list(unseen)))

    def write(self, trigger: str) -> tuple[str, tuple[Index, ...]]:
        """Return the view for a pass, and all that it shows.

        Erasing any of those then erases what a model made of it.
        """
        count = _STEPS if trigger == "step" else max(self._unseen, _LEAST_STEPS)
        self._unseen = 0
        steps = [step for step in self._steps if step][-count:]
        told = [self._step(step) for step in reversed(steps)]
        fitting = tokens.take(told, int(_ALL_STEPS * self._scale)) or told[:1]
        recent = "\n\n".join(filter(None, reversed(fitting)))
        messages = {message.index: message for message in (self._first, self._latest) if message}
        sections = {
            "The user's task": "\n".join(
                tell_step([one], self._scale) for one in messages.values()
            ),
            "Your bank": self._bank(recent),
            "The latest steps": recent,
        }
        body = "\n\n".join(f"## {title}\n{text or '(none)'}" for title, text in sections.items())
        shown: list[Event | None] = [
            *messages.values(),
            self.bank.status,
            *self.bank.entries.values(),
        ]
        shown += [event for step in steps for event in step]
        sources = tuple(dict.fromkeys(event.index for event in shown if event))
        return f"{body}\n\nYou were woken by: {trigger}. Update the bank.", sources

    def _bank(self, situation: str) -> str:
        lines = [f"status: {self.bank.status.text}"] if self.bank.status else []
        entries = self.bank.best(situation, int(_BANK * self._scale))
        return "\n".join([*lines, *(f"{e.index} {e.part}: {e.text}" for e in entries)])

    def _step(self, step: list[Event]) -> str:
        told = [event for event in step if event not in (self._first, self._latest)]
        return tell_step(told, self._scale)


def tell_step(step: Sequence[Event], scale: float = 1) -> str:
    """Tell a step, at `scale` times the usual length. All but the user's words are quoted."""
    calls = {call.id: call for event in step if isinstance(event, Reply) for call in event.calls}
    rest = sorted(step[1:], key=_has_failed)[1 - _SHOWN_OF_A_STEP :]
    shown = [event for event in step if event is step[0] or event in rest]
    return "\n".join(line for event in shown for line in _tell(event, calls, scale) if line)


def _has_failed(event: Event) -> bool:
    return isinstance(event, ToolResult | Checked) and verdicts.verdict_of(event.output).failed


def _tell(event: Event, calls: dict[str, Call], scale: float) -> list[str]:
    match event:
        case UserMessage():
            text = _clip(event.preview or event.text, int(_MESSAGE * max(scale, 0.5)))
            return [f"{event.index} user: {text}"]
        case Reply() if event.text.strip():
            return [f"{event.index} agent:", quoted([_clip(event.text, int(_PROSE * scale))], 9999)]
        case Reminder() if event.author != NEAR_BUDGET:
            return [f"{event.index} reminder:", quoted([one_line(event.text, 400)], 400)]
        case ToolResult():
            return _tell_call(event.index, calls.get(event.call_id), event.output, scale)
        case Checked() | UserCommand() | Attached():
            return _tell_call(event.index, None, event.output, scale)
    return []


def _tell_call(index: Index, call: Call | None, output: Output, scale: float) -> list[str]:
    name = call.name if call else "output"
    width = int(_CALL * max(scale, 0.6)) * 4
    subject = one_line(output.subject or (to_json(call.arguments) if call else ""), width)
    has_failed = verdicts.has_gone_wrong(output)
    has_looked = is_look(name, output) and not has_failed
    outcome = "" if output.file else f" ({one_line(verdicts.outcome_of(output), 80)})"
    if has_looked:  # Of a long path or search, the end says most.
        subject = subject if len(subject) <= _LOOK else f"…{subject[-_LOOK:]}"
        outcome = ""
    lines = [f"{index} {name} `{subject.replace('`', '')}`{outcome}"]
    if output.file and output.file.changed and call:
        written = {key: value for key, value in call.arguments.items() if key != "path"}
        lines.append(quoted([one_line(to_json(written), width)]))
    elif has_looked and not _is_brief(output):
        lines[0] += f": {plural(count_lines(output.preview), 'line')}"
    elif has_failed or not _is_told_by_its_verdict(output):
        lines.append(quoted(_decisive(output, int(_OUTPUT * max(scale, 0.4)), has_failed)))
    return lines


def is_look(tool: str, output: Output) -> bool:
    """Whether a call only read, listed or searched."""
    return tool in _LOOKS or (tool == "shell" and only_looks(output.subject))


def _is_told_by_its_verdict(output: Output) -> bool:
    """Whether an output is a check's. The few lines of one with no tally may say something else."""
    verdict = verdicts.verdict_of(output)
    return verdict.is_check and (bool(verdict.tally) or len(output.preview) > _FEW_LINES)


def _is_brief(output: Output) -> bool:
    """Whether a command printed so little that to quote it costs no more than to count it."""
    return bool(output.job) and len(output.preview) <= 80


def _decisive(output: Output, room: int, has_failed: bool) -> list[str]:
    """Return a short output whole; and of a longer one its errors, its ends, and what is amiss."""
    if tokens.fits(output.preview, room):
        return [output.preview]
    shown = ends(output.preview, room * 3 // 2 if has_failed else room, 1, {})
    errors = (
        [verdicts.verdict_of(output).line, *errors_in(output.preview)[-1:]] if has_failed else []
    )
    kept = [line for line in shown.split("\n") if not line.startswith("[… lines")]
    return [*dict.fromkeys(error for error in errors if error[:60] not in shown), *kept]


def _clip(text: str, room: int) -> str:
    if tokens.fits(text, room):
        return text
    head = tokens.head(text, room // 2)
    return f"{head} […] {text[len(text) - len(head) :]}"

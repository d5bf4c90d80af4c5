"""The journal: the hidden steps in order, as the agent's own words and each check's verdict.

Edits, commits, installs, removals and scripts get a line too. Reads and searches are only counted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from memex_cli import verdicts
from memex_cli.bash.effects import effects_of
from memex_cli.bash.purpose import only_looks
from memex_cli.events import (
    Checked,
    Event,
    Index,
    JobEnded,
    Output,
    Part,
    Reply,
    ToolResult,
    UserCommand,
    UserMessage,
    WithOutput,
)
from memex_cli.memory.compaction.touches import Touch
from memex_cli.memory.reminders.attempts import is_source
from memex_cli.text import one_line, readable, tokens

Kind = Literal["answer", "check", "prose", "edit", "command"]

_KEPT = 400  # Lines of each kind. More than any share could show.
_OPENING, _ANSWER, _PROSE, _COMMAND, _OUTPUT = 300, 2000, 1000, 140, 500  # Characters.
_CHECKS = 0.3  # Of the room, the most that checks take before prose has had its turn.
_USUAL = 0.7  # Of the room. Only answers and checks take more; the rest is better spent on code.
_RESERVED = 0.12  # Of the room, what answers leave to the latest checks.
_NAMED = 6  # Files in a line.
_TITLE = "Journal of the hidden steps, oldest first. Each index reads back in full."
_LOOKS = ("read_file", "read_experience", "search_experience", "job")
_CD = re.compile(r"^cd /\S+ *(&&|;) *")


@dataclass(frozen=True)
class _Line:
    index: Index
    kind: Kind
    text: str
    longer: str = ""  # More of an answer, or a command with its output, for when there is room.
    files: tuple[str, ...] = ()  # Of an edit.
    failed_in: Index | None = None  # Of a check: its first run that failed.


class Journal:
    def __init__(self) -> None:
        # By kind, and then by what makes two of them the same. The latest is last.
        self._lines: dict[Kind, dict[object, _Line]] = {}
        self._looks = 0
        self._is_outdated = False  # Files have changed since the last check.
        self._has_just_checked = False  # What changes now was changed by that check's own line.
        self._answer: Reply | None = None  # The last reply, if it may turn out to end its turn.

    def observe(self, event: Event, touches: list[Touch]) -> None:
        self._has_just_checked &= not isinstance(event, WithOutput)
        match event:
            case Reply() if not event.erased:
                self._answer = event if event.text.strip() and not event.calls else None
                if event.text.strip():
                    self._add(event.index, _Line(event.index, "prose", _said(event, _PROSE)))
            case UserMessage() if self._answer:
                self._end_turn(self._answer)
            case ToolResult() if event.erased or event.tool in (
                "compress_experience",
                "update_plan",
            ):
                pass
            case ToolResult() if event.output.job or event.output.kind == "refused":
                self._add_command(event.index, event.output)
            case ToolResult() if not (event.output.file or event.tool in _LOOKS):
                self._add_command(event.index, event.output, event.tool)
            case ToolResult() if not any(touch.changes for touch in touches):
                self._looks += 1
            case Checked() | JobEnded() | UserCommand() if not event.erased:
                self._add_command(event.index, event.output, by_user=isinstance(event, UserCommand))
        self._add_edits([touch for touch in touches if touch.changes])

    def _add(self, key: object, line: _Line) -> None:
        lines = self._lines.setdefault(line.kind, {})
        lines.pop(key, None)
        lines[key] = line
        if len(lines) > _KEPT:
            del lines[next(iter(lines))]

    def _end_turn(self, answer: Reply) -> None:
        self._answer = None
        self._lines["prose"].pop(answer.index, None)
        opening, longer = (_said(answer, most, "You answered") for most in (_OPENING, _ANSWER))
        self._add(answer.index, _Line(answer.index, "answer", opening, longer))

    def _add_command(
        self, index: Index, output: Output, tool: str = "", by_user: bool = False
    ) -> None:
        if output.running or output.recalled:
            return
        verdict = verdicts.verdict_of(output)
        command = _CD.sub("", output.subject.strip())
        if verdict.is_check and len(command) > _COMMAND:
            command = f"… {verdicts.checks_in(command)}"
        label = one_line(f"{tool} {command}".removeprefix("shell "), _COMMAND).replace("`", "'")
        label = f"{'The user ran ' if by_user else ''}`{readable(label)}`"
        if verdict.is_check:
            self._add_check(index, label, verdict, _check_key(output.subject))
        elif by_user or tool not in ("", "shell") or not only_looks(command):
            outcome = _outcome(output, verdict)
            text = f"{label} {readable(outcome)}".rstrip()
            self._add(index, _Line(index, "command", text, _with_output(text, output)))
        else:
            self._looks += 1

    def _add_check(self, index: Index, label: str, verdict: verdicts.Verdict, key: object) -> None:
        self._is_outdated, self._has_just_checked = False, True
        earlier = self._lines.get("check", {}).get(key)
        failed_in = earlier.failed_in if earlier else None
        before = f" (first failed in {failed_in})" if failed_in else ""
        text = f"{label} → {readable(str(verdict))}{before}"
        failed_in = failed_in or (index if verdict.failed else None)
        self._add(key, _Line(index, "check", text, failed_in=failed_in))

    def _add_edits(self, touches: list[Touch]) -> None:
        """Add a line for changed files, or extend the last line if it is one."""
        named = [one for one in touches if one.text or one.how == "written" or _is_code(one)]
        if not named:
            return
        index = named[0].index
        self._is_outdated |= not self._has_just_checked
        files = tuple(touch.name for touch in named)
        lasts = (next(reversed(lines.values())) for lines in self._lines.values() if lines)
        last = max(lasts, key=lambda line: line.index.number, default=None)
        if last and last.kind == "edit":
            index, files = last.index, (*last.files, *files)
        files = tuple(dict.fromkeys(files))
        more = f" and {len(files) - _NAMED} more" if len(files) > _NAMED else ""
        self._add(
            index, _Line(index, "edit", f"Changed {', '.join(files[:_NAMED])}{more}", files=files)
        )

    def write(self, cut: int, in_view: str, room: int) -> list[Part]:
        """Write the lines that fit: every answer's opening, the last checks, then the newest."""
        room -= tokens.count(_TITLE) + 20
        hidden = {
            kind: [line for line in reversed(lines.values()) if line.index.number < cut]
            for kind, lines in self._lines.items()
        }
        answers = [line for line in hidden.get("answer", []) if _is_news(line, in_view)]
        checks = list(map(self._dated, hidden.get("check", [])))
        others = [line for kind in ("prose", "edit", "command") for line in hidden.get(kind, [])]
        others = [line for line in others if _is_news(line, in_view)]
        longer = [replace(line, text=line.longer) for line in (*answers, *others) if line.longer]
        newest = sorted([*checks, *others, *longer], key=lambda line: -line.index.number)

        page = _Page(room)
        page.take(answers, int(room * (1 - _RESERVED)))
        page.take(checks, int(room * _CHECKS))
        page.take(newest, int(room * _USUAL) - page.size)
        if not page.lines:
            return []
        left_out = len(answers) + len(checks) + len(others) - len(page.lines)
        counts = {"reads and searches": self._looks, "older lines": left_out}
        unlisted = "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        title = f"{_TITLE} Left out: {unlisted}." if unlisted else _TITLE
        return [Part("journal", "\n".join([title, *page.in_order()]))]

    def _dated(self, check: _Line) -> _Line:
        """Say of the latest check if it is out of date. For the others, the order shows that."""
        is_latest = check.index == next(reversed(self._lines["check"].values())).index
        if is_latest and self._is_outdated:
            return replace(check, text=f"{check.text} [files have changed since]")
        return check


class _Page:
    """The lines that have been chosen. A longer form of one takes its place."""

    def __init__(self, room: int) -> None:
        self.lines: dict[tuple[int, bool], tuple[str, int]] = {}
        self.size = 0
        self._room = room

    def take(self, lines: list[_Line], most: int) -> None:
        misses = 0
        for line in lines:
            key = line.index.number, line.kind == "edit"
            text = f"{line.index} {line.text}"
            size = tokens.recount(text) + 1
            extra = size - self.lines.get(key, ("", 0))[1]
            if extra <= min(most, self._room - self.size):
                self.lines[key] = text, size
                most -= extra
                self.size += extra
                continue
            misses += 1
            if misses > 2:  # Shorter lines from long ago would only leave gaps.
                return

    def in_order(self) -> Iterator[str]:
        return (self.lines[key][0] for key in sorted(self.lines))


def _said(reply: Reply, most: int, lead: str = "You") -> str:
    text = reply.text.strip()
    if len(text) > most + 30:
        end = text.find(" ", most, most + 30)
        text = f"{text[: max(end, most)]}…"
    return f"{lead}: {readable(text)}"


def _is_news(line: _Line, in_view: str) -> bool:
    """Whether a line says more than the reply that a message's part quotes."""
    if line.kind not in ("answer", "prose"):
        return True
    return f"({line.index}):\n" not in in_view


def _is_code(touch: Touch) -> bool:
    """Whether a checkpoint saw a command change source code, and not just leave a cache."""
    return touch.how == "changed" and bool(touch.path) and is_source(touch.name)


def _check_key(command: str) -> object:
    return effects_of(command).folder, " ".join(verdicts.checks_in(command).split())


def _with_output(text: str, output: Output) -> str:
    """Quote a command's output under its line, if that is short."""
    printed = output.preview.strip("\n")
    if not (printed.strip() and output.job) or len(printed) > _OUTPUT or printed.count("\n") > 12:
        return ""
    return "\n".join([text, *(f"> {line}" for line in printed.splitlines())])


def _outcome(output: Output, verdict: verdicts.Verdict) -> str:
    if output.kind != "ran" or (output.job and output.exit_code is None):
        return f"→ {output.status}"
    return f"→ {verdict}" if verdict.failed else ""

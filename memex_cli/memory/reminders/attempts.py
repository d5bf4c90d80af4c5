"""What the agent has tried lately, and what came of it. The rules read nothing else of the log."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice, takewhile

from memex_cli import verdicts
from memex_cli.bash.effects import Effects, effects_of
from memex_cli.events import (
    Call,
    Checked,
    Configured,
    Event,
    FilesChanged,
    Index,
    Output,
    Reply,
    Stopped,
    ToolResult,
    UserCommand,
    UserMessage,
)
from memex_cli.memory.reminders.errors import digest, errors_in, fingerprint
from memex_cli.text import one_line, readable

_SOURCE = re.compile(
    r".*\.(pyi?|go|rs|[cm]?[jt]sx?|[ch](pp|c|xx)?|java|kt|scala|rb|php|sh|swift|cs|exs?|ml|hs|zig"
    r"|lua|vue|svelte|dart)"
)
_KEPT = 400
WINDOW = 6  # Repeats this close together make one streak.
_NO_OUTCOME = ("held", "not_run", "unknown", "interrupted")


@dataclass
class Attempt:
    """A call, or a run of the user's check, with its result."""

    index: Index
    tool: str
    call: str  # Equal for equal calls.
    output: Output
    era: int  # It goes up whenever the user may have changed things unseen.
    made: Call | None = None
    wrote: tuple[str, ...] = ()
    repeats: "Attempt | None" = None  # The first like it in call and result, with no change since.
    streak: Index | None = None  # The first repeat of the run of them that this one is in.

    @property
    def command(self) -> str:
        return self.output.subject if self.tool in ("shell", "job", "check") else ""

    @property
    def label(self) -> str:
        subject = readable(one_line(self.output.subject, 80)).replace("`", "'")
        if self.command:
            return f"`{subject}`"
        call = f"{self.tool} {subject}".strip()
        return f"`{call}`"

    @cached_property
    def verdict(self) -> verdicts.Verdict:
        return verdicts.verdict_of(self.output)

    @property
    def failed(self) -> bool:
        return self.verdict.failed

    @cached_property
    def result(self) -> str:
        return fingerprint(self.output)

    @cached_property
    def errors(self) -> list[str]:
        return errors_in(self.output.preview) if self.failed and self.command else []

    @cached_property
    def effects(self) -> Effects:
        return effects_of(self.command)

    @cached_property
    def gist(self) -> object:
        return verdicts.gist(self.command)

    @cached_property
    def is_check(self) -> bool:
        return self.tool == "check" or verdicts.is_check(self.command)

    @property
    def is_escalated(self) -> bool:
        return bool(self.made and is_escalated(self.made))

    @property
    def changed_things(self) -> bool:
        return bool(self.wrote) or (not self.failed and self.effects.alters)

    @property
    def is_waiting(self) -> bool:
        sleeps = any(words[0] in ("sleep", "wait") for words in self.effects.commands)
        return self.tool == "job" or self.output.running or sleeps


def is_escalated(call: Call) -> bool:
    """Whether a call asks to reach past the sandbox, in memex's words or in Codex's."""
    asked = map(call.arguments.get, ("access", "with_escalated_permissions", "sandbox_permissions"))
    return any(value and value != "use_default" for value in asked)


def is_source(path: str) -> bool:
    return bool(_SOURCE.fullmatch(path))


def _was_refused(output: Output) -> bool:
    """Whether the shell, or the gate before it, would not start the command."""
    is_unreadable = output.exit_code == 2 and "syntax error" in output.preview[:300]
    return is_unreadable or output.exit_code in (126, 127) or output.kind == "refused"


class AttemptLog:
    def __init__(self, kept: int = _KEPT) -> None:
        self.attempts: deque[Attempt] = deque(maxlen=kept)
        self.request = Index()  # The message that the present work began with.
        self._calls: dict[str, Call] = {}
        self._digests: dict[str, str] = {}
        self._saved: tuple[str, ...] = ()  # What checkpoints have seen the last attempt change.
        self._root = ""
        self._era = 0
        self._is_open = False  # The last run stopped before it was done.

    @classmethod
    def of(cls, events: Iterable[Event], kept: int = _KEPT) -> "AttemptLog":
        attempt_log = cls(kept)
        for event in events:
            attempt_log.observe(event)
        return attempt_log

    def observe(self, event: Event) -> None:
        match event:
            case Reply():
                self._calls = {call.id: call for call in event.calls}
            case ToolResult() if event.output.kind not in _NO_OUTCOME:
                call = self._calls.get(event.call_id)
                self._add(event.index, event.tool, call, event.output)
            case Checked():
                self._add(event.index, "check", None, event.output)
            case FilesChanged() if (
                self.attempts and event.files and not (event.undoes or event.doubt)
            ):
                wrote = self.attempts[-1].wrote = tuple(dict.fromkeys(self._saved + event.files))
                self._saved = () if event.moved else wrote
            case UserMessage():
                # What follows a run that was cut short carries its request on.
                if not (self._is_open and self.request):
                    self.request = event.index
                self._era += 1
                self._is_open = False
            case Configured():
                self._root = f"{event.root}/" if event.root else ""
            case Stopped():
                self._is_open = event.reason != "done"
            case FilesChanged(files=[_, *_]) | UserCommand():
                self._era += 1

    def _add(self, index: Index, tool: str, call: Call | None, output: Output) -> None:
        given = sorted(call.arguments.items()) if call else []
        if tool in ("shell", "check") and output.subject:
            given = [
                ("command", output.subject.strip()),
                *([("access", True)] if call and is_escalated(call) else []),
            ]
        key = digest("shell" if tool == "check" else tool, given, call.raw if call else "")
        attempt = Attempt(index, tool, key, output, self._era, call)
        use = output.file
        if output.patched:
            attempt.wrote = tuple(one.path for one in output.patched)
            self._digests |= {one.path: one.digest for one in output.patched}
        elif use and not output.recalled:
            if use.changed and self._digests.get(use.path) != use.digest:
                attempt.wrote = (use.path,)
            self._digests[use.path] = use.digest
        elif tool == "shell" and not _was_refused(output):
            # Checkpoints, where there are any, do not see ignored files or those elsewhere.
            effects = attempt.effects
            attempt.wrote = tuple(
                p.removeprefix(self._root) for p in effects.written + effects.removed
            )
        self._link(attempt)
        self.attempts.append(attempt)
        self._saved = ()

    def _link(self, attempt: Attempt) -> None:
        """Mark an attempt as a repeat, if an equal one came before it with no change since."""
        if attempt.is_waiting:
            return
        for earlier in self.before(attempt):
            if earlier.era == attempt.era and earlier.call == attempt.call:
                if earlier.result == attempt.result:
                    attempt.repeats = earlier.repeats or earlier
                    streaks = (one.streak for one in self.unchanged(attempt) if one.streak)
                    attempt.streak = next(streaks, attempt.index)
                return
            if earlier.era != attempt.era or earlier.changed_things:
                return

    def unchanged(self, attempt: Attempt) -> Iterator[Attempt]:
        """Yield the few attempts before this one, back to the last change."""
        recent = islice(self.before(attempt), WINDOW - 1)
        return takewhile(lambda one: one.era == attempt.era and not one.changed_things, recent)

    def before(self, attempt: Attempt) -> Iterator[Attempt]:
        """Yield the earlier attempts, the latest first."""
        number = attempt.index.number
        return dropwhile(lambda one: one.index.number >= number, reversed(self.attempts))

    def since(self, index: Index) -> list[Attempt]:
        return [a for a in self.attempts if not index or a.index.number > index.number]

"""The `mistake` rule for commands: this one is about to fail as one did before, in any session.

A check that found faults in the code is no mistake, and nor is an outage. A failure stops counting
once something that bears on it has changed, or a command like it has worked.
"""

import posixpath
import re
import time
from itertools import islice

from memex_cli import verdicts
from memex_cli.bash.effects import alters_state
from memex_cli.bash.purpose import only_looks
from memex_cli.events import Call, Event, Index, ToolResult, UserMessage
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog, is_escalated, is_source
from memex_cli.memory.reminders.failures import Command, Failure
from memex_cli.memory.reminders.remarks import Remark, Situation, evidence
from memex_cli.store import Store
from memex_cli.text import ago

_KEPT = 300  # Failures.
_JUDGED = 3  # The latest failures like a command.
_REACH = 4000  # Events. Of a failure that lies further back, too little is known.
_OLDEST = 30 * 86400  # Seconds.
_FRESH = 3  # To try again within so many calls is deliberate.
_SOON = 8  # Calls, within which what worked instead is looked for.
_DOCS = re.compile(r"\.(md|rst|txt|png|svg|log)$|^(/|\.\.)")
_ONLY_HISTORY = re.compile(r"git (add|commit|fetch)\b")
_MENDED = re.compile(
    r"(?i)\b(again|retry|re-?run|fixed|installed|started|logged in|should work|works now)\b"
)


class Mistakes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._failures: dict[Index, Failure] | None = None  # Read when first needed.

    def observe(self, event: Event) -> None:
        if self._failures is None or not isinstance(event, ToolResult):
            return
        if event.tool in ("shell", "job") and verdicts.verdict_of(event.output).failed:
            self._failures[event.index] = Failure(event.index, event.output, event.time)
        if len(self._failures) > _KEPT:
            del self._failures[next(iter(self._failures))]

    def remark(self, call: Call, line: str, now: Situation) -> Remark | None:
        """Remark on a command that repeats a failure."""
        if self._failures is None:
            self._failures = {}
            for result in self._store.failures(_KEPT):
                self.observe(result)
        command = Command(line, is_escalated(call))
        programs = {head.split()[0].removeprefix("./") for head, _ in command.stages}
        alike = (
            failure
            for failure in reversed(self._failures.values())
            if any(program in failure.output.subject for program in programs)
            if failure.is_lesson and failure.foretells(command)
        )
        remarks = (self._judge(failure, command, now) for failure in islice(alike, _JUDGED))
        return next(filter(None, remarks), None)

    def _judge(self, failure: Failure, command: Command, now: Situation) -> Remark | None:
        events = self._store.after(failure.index, _REACH)
        age = time.time() - failure.time
        is_own = failure.index.session == now.context.last.session
        if len(events) == _REACH or (age > _OLDEST and not is_own):
            return None
        later = AttemptLog.of(events, _REACH).attempts
        if is_own and len(later) < _FRESH:
            return None
        if only_looks(command.line) and not failure.is_foreign:
            return None
        remedy = _remedy(failure, list(later)[:_SOON])
        if failure.is_outage and not (remedy and remedy.is_escalated):
            return None
        if _has_remedy(command, failure, remedy):
            return None
        if any(_settles(attempt, failure, remedy) for attempt in later):
            return None
        if any(isinstance(e, UserMessage) and _MENDED.search(e.text[:500]) for e in events):
            return None
        return _remark(failure, command, remedy, "" if is_own else f", {ago(age)}")


def _remedy(failure: Failure, following: list[Attempt]) -> Attempt | None:
    """Find the command that did the same job another way, and worked."""
    words = failure.command.words
    for attempt in following:
        other = Command(attempt.command, attempt.is_escalated)
        got_further = attempt.verdict.passed or (attempt.output.running and other.is_escalated)
        if not got_further or (only_looks(other.line) and not failure.is_foreign):
            continue
        is_alike = len(words & other.words) >= 0.5 * min(len(words), len(other.words)) > 0
        both_test = verdicts.is_test(other.line) and verdicts.is_test(failure.command.line)
        if (is_alike or both_test) and (other.is_escalated or not other.is_same(failure.command)):
            return attempt
    return None


def _has_remedy(command: Command, failure: Failure, remedy: Attempt | None) -> bool:
    """Whether a command differs from the failed one in a way that may well help."""
    if command.is_escalated and (failure.is_barred or failure.is_outage or not failure.culprits):
        return True
    added = command.words - failure.command.words
    if any(word.endswith("=") or word in ("export", "source", ".") for word in added):
        return True
    hinted = re.findall(r"(?i)\b(?:use|try|pass|add|with) \W?(-[\w-]+)", failure.output.preview)
    helpful = {"-f", "--force", *hinted, *(Command(remedy.command).words if remedy else ())}
    return any(re.match(r"--?\w", word) for word in added & helpful)


def _settles(attempt: Attempt, failure: Failure, remedy: Attempt | None) -> bool:
    """Whether an attempt shows that a failure is over, or may have ended it."""
    tried = Command(attempt.command, attempt.is_escalated)
    if failure.foretells(tried) and not _has_remedy(tried, failure, remedy):
        return not Failure(attempt.index, attempt.output).is_lesson
    return attempt is not remedy and _bears_on(attempt, failure)


def _bears_on(attempt: Attempt, failure: Failure) -> bool:
    """Whether an attempt changed something that could have mended a failure."""
    effects = attempt.effects
    is_git = any(head.startswith("git ") for head, _ in failure.command.stages)
    if failure.is_barred:
        return any(words[0] in ("chmod", "chown") for words in effects.programs)
    if attempt.output.running and (not failure.complaint or "refused" in failure.complaint):
        return True  # It may be the server that was missing.
    altering = [words for words in effects.programs if alters_state(words)]
    altering = [words for words in altering if not failure.command.words >= set(words)]
    if failure.complaint or not is_git:
        altering = [words for words in altering if not _ONLY_HISTORY.match(" ".join(words[:2]))]
    if altering and not attempt.failed:
        return True
    told = f"{failure.command.line}\n{failure.output.preview}"
    for path in attempt.wrote:
        stem = posixpath.basename(path).partition(".")[0]
        is_named = stem and re.search(rf"\b{re.escape(stem)}\b", told)
        if failure.complaint:
            is_absent = re.search(
                r"(?i)no such|not find|no module|did not match", failure.complaint
            )
            is_script = (
                attempt.output.file and f"./{posixpath.basename(path)}" in failure.command.words
            )
            if (is_named and is_absent) or is_script or not (is_source(path) or _DOCS.search(path)):
                return True
        elif is_named or is_git or not _DOCS.search(path):
            return True
    return False


def _remark(failure: Failure, command: Command, remedy: Attempt | None, when: str) -> Remark:
    label = Attempt(failure.index, "shell", "", failure.output, 0).label
    which = "This command" if command.is_same(failure.command) else f"A command like it, {label},"
    said = f"{which} failed before ({failure.index}{when})"
    why = failure.complaint or verdicts.verdict_of(failure.output).line
    lines = [f"{said}, and nothing that bears on that has changed.", evidence([why])]
    sources = [failure.index]
    if remedy:
        access = ", with more access" if remedy.is_escalated else ""
        lines.append(f"What worked instead: {remedy.label}{access} ({remedy.index}).")
        sources.append(remedy.index)
    return Remark(failure.index, tuple(lines), tuple(sources))

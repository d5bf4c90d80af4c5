"""The `mistake` rule for commands: this one is about to fail as one did before, in any session.

A check that found faults in the code is no mistake, and nor is an outage. A failure stops counting
once something that bears on it has changed, or a command like it has worked.
"""

import posixpath
import re
import time
from collections.abc import Iterator
from itertools import islice

from memex_cli import verdicts
from memex_cli.bash.effects import alters_state, effects_of
from memex_cli.bash.parse import Words
from memex_cli.bash.purpose import only_looks
from memex_cli.events import Call, Event, Index, ToolResult, UserMessage
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog, is_escalated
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
_SETTINGS = re.compile(
    r"(?i)^\.|config|^package\.json|^requirements|^go\.(mod|work)|^(make|just|gem|docker)file"
    r"|\.(toml|ya?ml|ini|cfg|env|lock|gradle|kts|xml|mk|properties)$"
)
_ABSENT = re.compile(r"(?i)no such|not find|no module|did not match")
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

    def signs(self, latest: int = _KEPT) -> Iterator[str]:
        """Yield the `signs` of those of the latest failures that could be remarked on."""
        for result in self._store.failures(min(latest, _KEPT)):
            failure = Failure(result.index, result.output)
            if failure.is_lesson or self._lacked_a_variable(failure):
                yield from failure.signs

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
            if failure.foretells(command)
        )
        remarks = (self._judge(failure, command, now) for failure in islice(alike, _JUDGED))
        return next(filter(None, remarks), None)

    def _judge(self, failure: Failure, command: Command, now: Situation) -> Remark | None:
        if not (failure.is_lesson or self._lacked_a_variable(failure)):
            return None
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
        is_unclear = failure.is_outage or (failure.is_barred and failure.may_be_the_code)
        if is_unclear and not (remedy and remedy.is_escalated):
            return None
        if _has_remedy(command, failure, remedy):
            return None
        if any(_settles(attempt, failure, remedy) for attempt in later):
            return None
        if any(isinstance(e, UserMessage) and _MENDED.search(e.text[:500]) for e in events):
            return None
        if self._store.resolve(failure.index).erased:  # By another process, since it was read.
            return None
        return _remark(failure, command, remedy, "" if is_own else f", {ago(age)}")

    def _lacked_a_variable(self, failure: Failure) -> bool:
        """Whether the same check passed with one more variable, before anything had changed."""
        for attempt in AttemptLog.of(self._store.after(failure.index, _SOON * 4)).attempts:
            differences = Command(attempt.command).words ^ failure.command.words
            if attempt.verdict.passed and differences and all(w[-1:] == "=" for w in differences):
                return True
            if attempt.changed_things:
                break
        return False


def _remedy(failure: Failure, following: list[Attempt]) -> Attempt | None:
    """Find the command that did the same job another way, and worked."""
    words = failure.command.words
    for attempt in following:
        other = Command(attempt.command, attempt.is_escalated)
        got_further = attempt.verdict.passed or (attempt.output.running and other.is_escalated)
        if not got_further or (only_looks(other.line) and not failure.is_foreign):
            continue
        shared = len(words & other.words)  # The program alone does not make it the same job.
        is_alike = shared >= max(min(len(words), len(other.words)) / 2, min(len(words), 2), 1)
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
    if attempt is remedy:
        return False
    return _sets_up(attempt, failure) or any(_bears_on(p, failure, remedy) for p in attempt.wrote)


def _sets_up(attempt: Attempt, failure: Failure) -> bool:
    """Whether a command may have installed, built or started what a failure lacked."""
    own = effects_of(failure.command.line).programs
    programs = [words for words in attempt.effects.programs if words not in own]
    if failure.is_barred:
        return any(words[0] in ("chmod", "chown") for words in programs)
    if attempt.output.running and (not failure.complaint or "refused" in failure.complaint):
        return True
    if attempt.failed or only_looks(attempt.command) or not programs:
        return False
    altering = [words for words in programs if alters_state(words)]
    if failure.is_foreign:
        return any(words[0] != "git" for words in altering)
    if failure.is_gits:
        return any(not (failure.complaint and _only_adds_history(words)) for words in altering)
    only_checks = verdicts.is_test(attempt.command) and not altering
    return not (only_checks or all(map(_only_adds_history, programs)))


def _only_adds_history(words: Words) -> bool:
    return words[0] == "git" and words[1:2] in (("add",), ("commit",), ("fetch",))


def _bears_on(path: str, failure: Failure, remedy: Attempt | None) -> bool:
    """Whether writing a file could have mended a failure."""
    name = posixpath.basename(path)
    stem = name.partition(".")[0]
    told = f"{failure.command.line}\n{failure.output.preview}"
    is_named = bool(stem and re.search(rf"\b{re.escape(stem)}\b", told))
    is_run = any(word.rpartition("/")[2] == name for word in failure.command.words)
    if _SETTINGS.search(name) or (is_run and not failure.is_gits):
        return True
    if is_named and (not failure.complaint or _ABSENT.search(failure.complaint)):
        return True
    if remedy or (failure.complaint and not failure.may_be_the_code):
        return False  # The fault lay in the call, and not in the files.
    return failure.is_gits or not _DOCS.search(path)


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

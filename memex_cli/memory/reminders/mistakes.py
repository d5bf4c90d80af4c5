"""The `mistake` rule for commands: this one is about to fail as one did before, in any session.

A check that found faults in the code is no mistake, and nor is an outage. A failure stops counting
once something that bears on it has changed, or a command like it has worked.
"""

import posixpath
import re
import time
from dataclasses import dataclass
from functools import cached_property

from memex_cli import verdicts
from memex_cli.bash.effects import alters_state
from memex_cli.bash.purpose import only_looks
from memex_cli.bash.stages import stages_of
from memex_cli.events import Call, Event, Index, ToolResult, UserMessage
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog, is_escalated, is_source
from memex_cli.memory.reminders.errors import TRANSIENT
from memex_cli.memory.reminders.remarks import Remark, Situation, evidence
from memex_cli.store import Store
from memex_cli.text import ago

_KEPT = 300  # Failures.
_REACH = 4000  # Events. Of a failure that lies further back, too little is known.
_OLDEST = 30 * 86400  # Seconds.
_FRESH = 3  # To try again within so many calls is deliberate.
_SOON = 8  # Calls, within which what worked instead is looked for.
_FILTERS = {"cd", "echo", "head", "tail", "grep", "rg", "wc", "sort", "tee", "cat", "true", "sleep"}
_NOT_FOUND = re.compile(r"(?i)command not found|: not found$|No version is set for")
_BARRED = re.compile(r"(?i)operation not permitted|permission denied|read-only file system")
# No change to the code mends these, unless it is to a file that they name.
_MISUSE = re.compile(
    r"(?i)(?:unknown|invalid|unrecogni[sz]ed|illegal|unexpected) (?:option|flag|argument|command)"
    r"|flag provided but not|no such (?:file|option|command)|missing script|script not found"
    r"|no rule to make target|no module named|cannot find module|is not set|must be set|^usage:"
    r"|paths are ignored|did not match any|connection refused|not a git repository"
    rf"|{_NOT_FOUND.pattern.removeprefix('(?i)')}|{_BARRED.pattern.removeprefix('(?i)')}"
)
_DOCS = re.compile(r"\.(md|rst|txt|png|svg|log)$|^(/|\.\.)")
_ONLY_HISTORY = re.compile(r"git (add|commit|fetch)\b")
_MENDED = re.compile(
    r"(?i)\b(again|retry|re-?run|fixed|installed|started|logged in|should work|works now)\b"
)


@dataclass(frozen=True)
class Command:
    """A shell line, less what only trims its output."""

    line: str
    is_escalated: bool = False  # It asks to reach past the sandbox.

    @cached_property
    def stages(self) -> list[tuple[str, frozenset[str]]]:
        """Each stage that does the work: its program and subcommand, and all its words."""
        found = []
        for stage in stages_of(self.line).all:
            first = stage.commands[0] if stage.commands else ("true",)
            words = next((one for one in stage.commands if one[0] not in ("env", "timeout")), first)
            if words[0] not in _FILTERS:
                takes_verb = words[1:] and re.fullmatch(r"[a-z][a-z-]*", words[1])
                head = " ".join(words[: 2 if takes_verb else 1])
                variables = re.findall(r"(?:^|\s)([A-Z_]+=)\S* ", stage.text.partition(words[0])[0])
                found.append((head, frozenset([*words, *variables])))
        return found

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(word for _, words in self.stages for word in words)

    @cached_property
    def setting(self) -> tuple[str, ...]:
        """Where it runs, and what it sets up for itself."""
        stages = stages_of(self.line).all
        return tuple(stage.text for stage in stages if stage.words[0] == "cd")

    def is_same(self, other: "Command") -> bool:
        return bool(self.stages) and (self.stages, self.setting) == (other.stages, other.setting)


@dataclass
class _Failure:
    result: ToolResult

    @cached_property
    def command(self) -> Command:
        return Command(self.result.output.subject)

    @cached_property
    def complaint(self) -> str:
        """The line that says that it was misused, with the one after it; or else nothing."""
        lines = [line[:400] for line in self.result.output.preview.split("\n")[-200:]]
        found = next((n for n, line in enumerate(lines) if _MISUSE.search(line)), None)
        return "" if found is None else "\n".join(lines[found : found + 2])

    @cached_property
    def is_lesson(self) -> bool:
        output = self.result.output
        verdict = verdicts.verdict_of(output)
        if not verdict.failed or output.kind != "ran" or TRANSIENT.search(output.preview[-2000:]):
            return False
        if _BARRED.search(self.complaint):
            return True
        if not verdict.is_check:
            return True
        # A check that says nothing of misuse has found faults, in whatever words.
        return bool(self.complaint) and not (verdict.tally or verdicts.finds_fault(output.preview))

    @cached_property
    def culprits(self) -> list[tuple[str, str]]:
        """The words that its complaint names, each with the program that it was given to."""
        named = set(re.findall(r"[\w./@=+-]*\w", self.complaint))
        named |= {f"-{letter}" for letter in re.findall(r"option -- '?(\w)\b", self.complaint)}
        if _NOT_FOUND.search(self.complaint):
            programs = (head.split()[0] for head, _ in self.command.stages)
            return [(program, program) for program in programs if program in named]
        return [
            (head, word)
            for head, words in self.command.stages
            for word in sorted(words - set(head.split()))
            if re.match(r"-\w|--\w|.*[./:]\w", word)
            if word in named or any(word.startswith(f"{name}/") for name in named if "/" in name)
        ]

    def foretells(self, command: Command) -> bool:
        """Whether a command would meet the same trouble, if nothing has changed."""
        if command.is_same(self.command):
            return True
        heads = {head for head, _ in self.command.stages}
        for head, words in command.stages:
            if any(head.split()[0] == own == word for own, word in self.culprits):
                return True
            if command.setting != self.command.setting:
                continue
            if any(head == own and word in words for own, word in self.culprits):
                return True
            if len(heads) == 1 and head in heads and " " in head and _BARRED.search(self.complaint):
                return True
        return False


class Mistakes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._failures: dict[Index, _Failure] | None = None  # Read when first needed.

    def observe(self, event: Event) -> None:
        if self._failures is not None and isinstance(event, ToolResult) and event.output.job:
            if verdicts.verdict_of(event.output).failed:
                self._failures[event.index] = _Failure(event)
            if len(self._failures) > _KEPT:
                del self._failures[next(iter(self._failures))]

    def remark(self, call: Call, line: str, now: Situation) -> Remark | None:
        """Remark on a command that repeats the latest failure like it."""
        if self._failures is None:
            self._failures = {one.index: _Failure(one) for one in self._store.failures(_KEPT)}
        command = Command(line, is_escalated(call))
        programs = {head.split()[0] for head, _ in command.stages}
        for failure in reversed(self._failures.values()):
            subject = failure.result.output.subject
            is_near = any(program.removeprefix("./") in subject for program in programs)
            if is_near and failure.is_lesson and failure.foretells(command):
                return self._judge(failure, command, now)
        return None

    def _judge(self, failure: _Failure, command: Command, now: Situation) -> Remark | None:
        events = self._store.after(failure.result.index, _REACH)
        age = time.time() - failure.result.time
        is_own = failure.result.index.session == now.context.last.session
        if len(events) == _REACH or (age > _OLDEST and not is_own):
            return None
        later = AttemptLog.of(events, _REACH).attempts
        if (is_own and len(later) < _FRESH) or (
            only_looks(command.line) and not _is_foreign(failure)
        ):
            return None
        remedy = _remedy(failure, list(later)[:_SOON])
        if _has_remedy(command, failure, remedy):
            return None
        for attempt in later:
            tried = Command(attempt.command, attempt.is_escalated)
            is_like = failure.foretells(tried) and not _has_remedy(tried, failure, remedy)
            if is_like or (attempt is not remedy and _bears_on(attempt, failure)):
                return None
        if any(isinstance(e, UserMessage) and _MENDED.search(e.text[:500]) for e in events):
            return None
        return _remark(failure, command, remedy, "" if is_own else f", {ago(age)}")


def _is_foreign(failure: _Failure) -> bool:
    """Whether it failed for a program or an option that this machine lacks."""
    return any(word == head or word.startswith("-") for head, word in failure.culprits)


def _remedy(failure: _Failure, following: list[Attempt]) -> Attempt | None:
    """Find the command that did the same job another way, and worked."""
    words = failure.command.words
    for attempt in following:
        other = Command(attempt.command, attempt.is_escalated)
        if not attempt.verdict.passed or (only_looks(other.line) and not _is_foreign(failure)):
            continue
        is_alike = len(words & other.words) >= 0.5 * min(len(words), len(other.words)) > 0
        both_test = verdicts.is_test(other.line) and verdicts.is_test(failure.command.line)
        if (is_alike or both_test) and (other.is_escalated or not other.is_same(failure.command)):
            return attempt
    return None


def _has_remedy(command: Command, failure: _Failure, remedy: Attempt | None) -> bool:
    """Whether a command differs from the failed one in a way that may well help."""
    if command.is_escalated:
        return True
    added = command.words - failure.command.words
    if any(word.endswith("=") or word in ("export", "source", ".") for word in added):
        return True
    flags = {word for word in Command(remedy.command).words if word[:1] == "-"} if remedy else set()
    return bool(added & flags)


def _bears_on(attempt: Attempt, failure: _Failure) -> bool:
    """Whether an attempt changed something that could have mended a failure."""
    effects = attempt.effects
    is_git = any(head.startswith("git ") for head, _ in failure.command.stages)
    if attempt.output.running:  # It may be the server that was missing.
        return True
    altering = [words for words in effects.programs if alters_state(words)]
    altering = [words for words in altering if not failure.command.words >= set(words)]
    if failure.complaint or not is_git:
        altering = [words for words in altering if not _ONLY_HISTORY.match(" ".join(words[:2]))]
    if altering and not attempt.failed and not _BARRED.search(failure.complaint):
        return True
    told = f"{failure.command.line}\n{failure.result.output.preview}"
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


def _remark(failure: _Failure, command: Command, remedy: Attempt | None, when: str) -> Remark:
    result = failure.result
    label = Attempt(result.index, "shell", "", result.output, 0).label
    which = "This command" if command.is_same(failure.command) else f"A command like it, {label},"
    said = (
        f"{which} failed before ({result.index}{when}), and nothing that bears on that has changed."
    )
    why = failure.complaint or verdicts.verdict_of(result.output).line
    lines = [said, evidence([why])]
    sources = [result.index]
    if remedy:
        access = ", with more access" if remedy.is_escalated else ""
        lines.append(f"What worked instead: {remedy.label}{access} ({remedy.index}).")
        sources.append(remedy.index)
    return Remark(result.index, tuple(lines), tuple(sources))

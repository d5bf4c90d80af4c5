"""A command that failed: whether it was misused, how, and which commands would fail like it."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from memex_cli import verdicts
from memex_cli.bash.parse import Words
from memex_cli.bash.stages import stages_of
from memex_cli.events import Index, Output
from memex_cli.memory.reminders.errors import TRANSIENT

_FILTERS = {"cd", "echo", "head", "tail", "grep", "rg", "wc", "sort", "tee", "cat", "true", "sleep"}
_NOT_FOUND = re.compile(r"(?i)command not found|: not found$|No version is set for")
_BARRED = re.compile(r"(?i)operation not permitted|permission denied|read-only file system")
# What these ask about changes by itself.
_POLLS = re.compile(
    r"\b(gh|curl|wget|kubectl|docker|nc|pgrep|lsof|pending|in progress|not ready)\b"
)
_OF_THE_RUNNER = re.compile(
    r"(?i)missing script|script not found|no rule to make|not found$|(is not|must be) set"
    r"|python[\d.]*: No module",
    re.MULTILINE,
)
_MISUSE = re.compile(
    r"(?i)(?:unknown|invalid|unrecogni[sz]ed|illegal|unexpected) (?:option|flag|argument|command)"
    r"|flag provided but not|no such (?:file|option|command)|missing script|script not found"
    r"|no rule to make target|no module named|cannot find module|is not set|must be set|^usage:"
    r"|paths are ignored|did not match any|connection refused|not a git repository"
    rf"|{_NOT_FOUND.pattern.removeprefix('(?i)')}|{_BARRED.pattern.removeprefix('(?i)')}"
)


@dataclass(frozen=True)
class Command:
    """A shell line, less what only trims its output."""

    line: str
    is_escalated: bool = False  # It asks to reach past the sandbox.

    @cached_property
    def _workers(self) -> list[tuple[Words, str]]:
        """The words and the text of each stage that does the work."""
        found = []
        for stage in stages_of(self.line).all:
            first = stage.commands[0] if stage.commands else ("true",)
            words = next((one for one in stage.commands if one[0] not in ("env", "timeout")), first)
            if words[0].strip() and words[0] not in _FILTERS:
                found.append((words, stage.text))
        return found

    @cached_property
    def stages(self) -> list[tuple[str, frozenset[str]]]:
        """For each of those, its program and subcommand, and all its words."""
        found = []
        for words, text in self._workers:
            takes_verb = words[1:] and re.fullmatch(r"[a-z][a-z-]*", words[1])
            head = " ".join(words[: 2 if takes_verb else 1])
            variables = re.findall(r"(?:^|\s)([A-Z_]+=)\S* ", text.partition(words[0])[0])
            found.append((head, frozenset([*words, *variables])))
        return found

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(word for _, words in self.stages for word in words)

    @cached_property
    def options(self) -> frozenset[str]:
        return frozenset(word for word in self.words if re.match(r"--?\w", word))

    @cached_property
    def bare(self) -> "Command":
        """Its last program, with its options and its subcommand or script, but no more."""
        program, *rest = self._workers[-1][0] if self._workers else ("true",)
        operands = [word for word in rest if word not in self.options]
        kept = [word for word in rest if word in self.options or word == operands[0]]
        return Command(shlex.join([program, *kept]))

    @cached_property
    def setting(self) -> tuple[str, ...]:
        """Where it runs, and what it sets up for itself."""
        stages = stages_of(self.line).all
        return tuple(stage.text for stage in stages if stage.words[0] == "cd")

    def is_same(self, other: "Command") -> bool:
        return bool(self.stages) and (self.stages, self.setting) == (other.stages, other.setting)


@dataclass
class Failure:
    index: Index
    output: Output
    time: float = 0

    @cached_property
    def command(self) -> Command:
        return Command(self.output.subject)

    @cached_property
    def complaint(self) -> str:
        """The line that says that it was misused, with the one after it; or else nothing."""
        lines = [line[:400] for line in self.output.preview.split("\n")[-200:]]
        found = next((n for n, line in enumerate(lines) if _MISUSE.search(line)), None)
        return "" if found is None else "\n".join(lines[found : found + 2])

    @cached_property
    def is_barred(self) -> bool:
        return bool(_BARRED.search(self.complaint))

    @cached_property
    def is_outage(self) -> bool:
        """Whether it reads as one. A sandbox with no network reads the same."""
        return bool(TRANSIENT.search(self.output.preview[-2000:]))

    @cached_property
    def is_gits(self) -> bool:
        return any(head.startswith("git ") for head, _ in self.command.stages)

    @cached_property
    def is_foreign(self) -> bool:
        """Whether it failed for a program or an option that this machine lacks."""
        is_option = not self.may_be_the_code and any(w[0] == "-" for _, w in self.culprits)
        return is_option or any(word == head for head, word in self.culprits)

    @cached_property
    def may_be_the_code(self) -> bool:
        """Whether the complaint may come from the project's own code, which any edit can change."""
        line = self.command.line
        runs_code = verdicts.runs_code(line) or verdicts.is_check(line)
        return runs_code and not _OF_THE_RUNNER.search(self.complaint)

    def calls_missing_program(self, command: Command) -> bool:
        """Whether a command names, with no path, the program that was not found."""
        missing = (re.escape(word) for head, word in self.culprits if head == word)
        return any(re.search(rf"(?<![\w/.-]){name}(?![\w-])", command.line) for name in missing)

    @cached_property
    def is_lesson(self) -> bool:
        """Whether the fault lay in how it was called, and not in the code that it checked."""
        verdict = verdicts.verdict_of(self.output)
        if not verdict.failed or self.output.kind not in ("ran", "error"):
            return False
        if not self.complaint and _POLLS.search(
            f"{self.command.line} {self.output.preview[-500:]}"
        ):
            return False
        if self.is_barred or self.is_outage or not verdict.is_check:
            return True
        # A check that says nothing of misuse has found faults, in whatever words.
        finds_fault = verdict.tally or verdicts.finds_fault(self.output.preview)
        return bool(self.complaint) and not finds_fault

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

    @property
    def signs(self) -> list[str]:
        """A command that this `foretells` has all the words of one of these."""
        heads = [head for head, _ in self.command.stages if self.is_barred]
        return [" ".join(self.command.words), *map(" ".join, self.culprits), *heads]

    def foretells(self, command: Command) -> bool:
        """Whether a command would meet the same trouble, if nothing has changed."""
        if any(head == word for head, word in self.culprits):
            starts = {head.split()[0] for head, _ in command.stages}
            is_started = any(word in starts for _, word in self.culprits)
            return is_started and self.calls_missing_program(command)
        if command.is_same(self.command):
            return True
        heads = {head for head, _ in self.command.stages if not head.endswith((" run", " exec"))}
        for head, words in command.stages:
            if command.setting != self.command.setting:
                continue
            if any(head == own and word in words for own, word in self.culprits):
                return True
            if len(self.command.stages) == 1 and head in heads and " " in head and self.is_barred:
                return True
        return False

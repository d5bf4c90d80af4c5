"""Weigh a command's exit code against what it printed."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from memex_cli.bash.stages import Stage, Stages, stages_of
from memex_cli.events import Output
from memex_cli.text import count_lines, one_line
from memex_cli.verdicts.checks import is_check, is_script, is_silent, kind_of
from memex_cli.verdicts.reports import Report, report_in, tally_in

Result = Literal["passed", "failed", "unknown"]

_WIDTH = 200
_ONLY_ANSWERS = {"grep", "egrep", "rg", "diff", "cmp", "pgrep", "which", "test"}  # Exit 1 is "no".
_CANNOT_FAIL = {"echo", "printf", "true", "tail", "head", "tee", "cat"}
_NO_OUTPUT = re.compile(r"\s*(\(.*no (output|content)\)\s*)?")  # Other agents say so.
_WHOLE_TALLY = re.compile(r"\d passed(?:, \d+ [a-z]+)* in \d")
_NOT_FOUND = re.compile(
    r"^\S*sh: (?:line \d+: |\d+: )?(\S+): (?:command )?not found$", re.MULTILINE
)
_HIDDEN = "neither the exit code nor the output settles it"


@dataclass(frozen=True)
class Verdict:
    result: Result
    is_check: bool = False  # The command tests, builds or lints.
    tally: str = ""  # Such as "1 failed, 57 passed".
    line: str = ""  # The first that says what failed, or why nothing is known.

    @property
    def failed(self) -> bool:
        return self.result == "failed"

    @property
    def passed(self) -> bool:
        return self.result == "passed"

    @property
    def brief(self) -> str:
        """The tally if it names the result, and else the result too."""
        if self.result[:4] in self.tally.lower():
            return self.tally
        return f"{self.result} ({self.tally})" if self.tally else self.result

    def __str__(self) -> str:
        return f"{self.brief}: {self.line}" if self.line else self.brief


def verdict_of(output: Output) -> Verdict:
    """Judge any output, by what the model was shown of it."""
    if output.kind == "error" and output.exit_code is None and is_check(output.subject):
        return _judge(output.subject, 1, output.preview)  # Some agents record no code.
    is_command = output.job or output.running or output.exit_code is not None
    if output.kind in ("held", "not_run", "unknown", "interrupted") or output.running:
        return Verdict("unknown", bool(is_command) and is_check(output.subject), line=output.status)
    if not is_command or output.recalled:
        return Verdict("failed" if output.failed else "passed")
    code = output.exit_code
    if code is None or code < 0 or output.failed != bool(code):  # It was ended, or overruled.
        result: Result = "failed" if output.failed else "unknown"
        return Verdict(result, is_check(output.subject), line=output.status)
    return _judge(output.subject, code, output.preview)


def has_gone_wrong(output: Output) -> bool:
    """Whether to show an output as a failure: by its verdict, or else by its exit code."""
    verdict = verdict_of(output)
    return verdict.failed or (output.failed and not verdict.is_check)


def outcome_of(output: Output) -> str:
    """Return an output's status, with what its verdict adds to that."""
    verdict = verdict_of(output)
    is_plain = verdict.result == ("failed" if output.failed else "passed") and not verdict.tally
    is_told = output.kind != "ran" or output.running or verdict.brief in output.status
    if is_plain or is_told or not (verdict.is_check or verdict.failed):
        return output.status
    if verdict.result == "unknown":
        return f"{output.status}, result unknown"
    return f"{output.status}, {'' if verdict.failed == output.failed else 'but '}{verdict.brief}"


@lru_cache(512)
def _judge(line: str, code: int, text: str) -> Verdict:
    stages = stages_of(line)
    checks = [n for n, stage in enumerate(stages.all) if any(map(kind_of, stage.commands))]
    scripts = [n for n, stage in enumerate(stages.all) if any(map(is_script, stage.commands))]
    missing = _NOT_FOUND.search(text) if "not found" in text else None
    if missing and not checks and any(one.words[0] == missing[1] for one in stages.all):
        is_expected = any(one.join == "||" for one in stages.all)
        return Verdict("unknown" if is_expected else "failed", line=one_line(missing[0], _WIDTH))
    if not (checks or scripts or code):
        return Verdict("passed")
    run = _Run(stages, code, text, report_in(text))
    result = run.result_of_checks(checks) if checks else run.result_of_others(scripts)
    report = run.report
    if result == "failed":
        cause = report.cause or ("" if report.failed_tallies else run.last_line)
        tally = tally_in(report.failed_tallies)
        return Verdict(result, bool(checks), one_line(tally, _WIDTH), one_line(cause, _WIDTH))
    if result == "passed":
        return Verdict(result, bool(checks), one_line(tally_in(report.passed_tallies), _WIDTH))
    why = "no test ran" if report.nothing_ran else _HIDDEN
    return Verdict(result, bool(checks), line=why if checks else "")


@dataclass
class _Run:
    """A line that has run. Its stages go by their positions."""

    stages: Stages
    code: int
    text: str
    report: Report

    @property
    def last_line(self) -> str:
        lines = (line for line in reversed(self.text.split("\n")) if re.search(r"\w", line))
        return next(lines, f"exit {self.code}")

    def result_of_others(self, scripts: list[int]) -> Result:
        """Judge a line that has no check."""
        last = self.stages.all[-1].words[0] if self.stages.all else ""
        if self.code == 1 and last in _ONLY_ANSWERS:
            return "failed" if self.report.trouble else "unknown"
        if self.code:
            return "failed"
        if all(map(self.stages.fails_line, scripts)):
            return "passed"
        has_crashed = "Traceback (most recent" in self.text or self.report.says_failed
        return "failed" if has_crashed else "unknown"

    def result_of_checks(self, checks: list[int]) -> Result:
        report = self.report
        by_code = [self._by_exit_code(position) for position in checks]
        runs = [self.stages.all[position].words for position in checks]
        if len(set(runs)) < len(runs) and report.failed_tallies and report.passed_tallies:
            return "unknown"  # It ran before and after a change, as around `git stash`.
        if "failed" in by_code or report.ends_failed:  # A wrapper may swallow the code.
            return "failed"
        hidden = [n for n, result in zip(checks, by_code, strict=True) if result == "unknown"]
        if hidden and (report.says_failed or (report.trouble and not report.says_passed)):
            return "failed"
        if (report.nothing_ran and not report.says_tests_passed) or (
            hidden and report.ends_in_trouble
        ):
            return "unknown"
        speaking = [n for n in hidden if not self._is_silent(n)]
        has_spoken = len(report.passed_tallies) + len(report.passes) >= len(speaking)
        return "passed" if has_spoken and all(map(self._shows_pass, hidden)) else "unknown"

    # By the exit code

    def _by_exit_code(self, position: int) -> Result:
        stages = self.stages
        if stages.all[position].words[0] in ("gofmt", "goimports"):  # They list files, and exit 0.
            has_listed = re.search(r"^\S+\.go$|^diff .*\.go$", self.text, re.MULTILINE)
            if has_listed:
                return "failed"
        if not stages.fails_line(position):
            return self._by_echo(position)
        if not self.code:
            return "passed"
        followers = stages.all[position + 1 :]
        if all(
            one.words[0] in _CANNOT_FAIL or any(map(kind_of, one.commands)) for one in followers
        ):
            return "failed"
        return self._by_echo(position)

    def _by_echo(self, position: int) -> Result:
        """Read the exit code from an `echo` that gives it away, as in `make && echo OK`."""
        stages = self.stages
        join = stages.join_after(position)
        tells = stages.speaks_for_pipeline(position)
        for step, stage in enumerate(stages.after(position)):
            said = " ".join(stage.words[1:]) if stage.words[0] == "echo" else ""
            asks = "${PIPESTATUS[0]}" if "PIPESTATUS" in said or not tells else "$?"
            if asks in said and join == ";" and not step:
                start, _, end = map(re.escape, said.partition(asks))
                codes = re.findall(rf"^{start}(\d+){end}\s*$", self.text, re.MULTILINE)
                return ("passed" if set(codes) == {"0"} else "failed") if codes else "unknown"
            is_printed = said.strip() and said.strip() in map(str.strip, self.text.split("\n"))
            if tells and is_printed and join in ("&&", "||"):
                return "passed" if join == "&&" else "failed"
            if join != "&&":
                break
            join = "&&" if stage.join == "|" else stage.join
        return "unknown"

    # By the output

    def _is_silent(self, position: int) -> bool:
        return any(map(is_silent, self.stages.all[position].commands))

    def _shows_pass(self, position: int) -> bool:
        """Whether a check has passed, given that no line tells of a failure."""
        report, stage = self.report, self.stages.all[position]
        is_silent = self._is_silent(position)
        filters = self.stages.filters(position)
        would_show = all(self._lets_failure_through(one, is_silent) for one in filters)
        if not is_silent:
            if "test" not in map(kind_of, stage.commands):
                return would_show and report.says_passed
            # pytest's one line names failures too, whatever let it through.
            is_whole = any(_WHOLE_TALLY.search(line) for line in report.passed_tallies.values())
            return is_whole or (would_show and report.says_tests_passed)
        # One that is killed prints nothing either.
        if stage.is_diverted or not would_show or stage.commands[0][0] == "timeout":
            return False
        if position <= 1 and not self.stages.after(position):  # All that was printed is its own.
            return report.says_passed or bool(_NO_OUTPUT.fullmatch(self.text))
        return report.says_passed or not re.search(r"(?i)error|warning|\w:\d+", self.text)

    def _lets_failure_through(self, stage: Stage, is_silent: bool) -> bool:
        program, *arguments = stage.words
        if program in ("grep", "egrep", "rg"):
            leaves_out = any(re.fullmatch(r"-\w*v\w*", word) for word in arguments)
            only_counts = any(re.fullmatch(r"-\w*[cq]\w*", word) for word in arguments)
            is_sought = re.search(r"(?i)fail|error", " ".join(arguments))
            return not only_counts and bool(leaves_out or is_sought)
        if program == "head" and not is_silent:  # It may have cut the end off.
            most = re.search(r"\d{1,9}", " ".join(arguments))
            return count_lines(self.text) < (int(most[0]) if most else 10)
        return program in ("head", "tail", "tee", "cat", "sort", "uniq", "cut")

"""Read what test runners, compilers and linters print: their tallies, and their lines of failure.

Each pattern is matched against one line, from its start, once a monorepo runner's prefix is off.
"""

import re
from dataclasses import dataclass, field

_WIDTH = 400  # Of a line, as much as is looked at.
_MOST_LINES = 20_000  # From each end.
# turbo's `web:test: `, pnpm's `packages/web test: `, and `[web] ` from mise or concurrently.
_PREFIX = re.compile(
    r"(?:[@\w/.-]+:(?:test|build|lint|check|type)[\w:-]*: "
    r"|[@\w/.…-]+ (?:test|build|lint|check|type)[\w:-]*: "
    r"|\[(?!ERROR|FATAL|FAIL)[\w:@/-]+\] )?\s*"
)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


_N = r"[1-9]\d*"
_COUNTS = r"(?:\d+ [a-z]+(?: [a-z]+)?(?:, | \| ))*"
_FAILED_TALLY = _any_of(
    rf"[= ]*(?:Test(?:s| Suites| Files):? +|Errors +)?{_COUNTS}{_N} (?:failed|failing|errors?)"
    r"(?:$|[,(|]| [(|=]| in \d)",  # pytest, jest, vitest, mocha, playwright, pyright
    r"FAILED \((?:failures|errors|unexpected)",  # unittest
    rf"Found {_N} errors?\b(?!.* 0 remaining)",  # mypy, ruff, tsc, biome
    rf"✖ \d+ problems? \({_N} errors?",  # eslint
    rf"[#ℹ] (?:fail|cancelled) {_N}|{_N} fail$|{_N} (?:tests?|examples?) failed",  # noqa: RUF001 (node, bun, ava)
    rf"{_N} files? would be reformatted|Code style issues found",  # black, ruff, prettier
    r"test result: FAILED",  # cargo
    rf"Summary \[.* {_N} failed|DONE \d+ tests.* {_N} (?:failures?|errors?)",  # nextest, gotestsum
    rf"{_N} issues?:$",  # golangci-lint
    rf"(?:\[ERROR\] )?Tests run: \d+.*(?:Failures|Errors): {_N}",  # JUnit
    rf"\d+ tests? completed, {_N} failed",  # Gradle
    rf"\d+ (?:examples?|tests?|specs?), {_N} failures?|Failed! .*Failed: +{_N}",
)
_PASSED_TALLY = _any_of(
    rf"[= ]*(?:Tests:? +)?{_COUNTS}{_N} (?:passed|passing|pass)(?:$|[,(|]| [(|=]| in \d)",
    r"OK(?: \((?:skipped|expected|\d+ tests).*\))?$",  # unittest, JUnit
    rf"[#ℹ] pass {_N}|{_N} tests? passed|\d+ (?:examples?|tests?|specs?), 0 failures",  # noqa: RUF001
    rf"test result: ok\. {_N}|Summary \[.* {_N} passed|DONE {_N} tests|Passed! ",
    rf"Tests run: {_N}, Failures: 0, Errors: 0",
)
# A line that ends a run, and has no count.
_PASSED = _any_of(
    r"ok\s+\S+\s+(?:\(cached\)|[\d.]+s)(?!.*no tests to run)|PASS$",  # go
    r"All checks passed|Success: no issues|0 errors?, \d+ warnings?|Found 0 errors|0 issues",
    r"Found \d+ errors? .* 0 remaining",
    r"\d+ files? (?:already formatted|would be left unchanged)|All matched files use Prettier",
    r"Your code has been rated at 10|congratulations :\)|Successfully built ",
    r"✖ \d+ problems? \(0 errors|✔ No ESLint warnings|Checked \d+ files? in .*No fixes",
    r"(?:[✓✔] )?(?:built in \d|Compiled successfully)|webpack .*compiled successfully",
    r"Tasks: +(?P<tasks>\d+) successful, (?P=tasks) total|(?:> +)?NX +Successfully ran",
    r"Finished [`a-z]+ .*target\(s\)|BUILD SUCCESS|Build succeeded|build succeeded",
)
# These say what failed, and no run that passes prints them.
_FAILURE = _any_of(
    r"(?:FAILED|ERROR) \S+(?:::|\.py\b)|(?:FAIL|ERROR): \w+ \(|\S+::\S+ (?:FAILED|ERROR)\b",
    r"\S+\.pyi?:\d+:\d+:? (?:[A-Z]+\d+\b|- error)|[Ww]ould reformat",  # flake8, ruff, pyright
    r"\S+:\d+(?::\d+)?: (?:fatal )?error\b",  # mypy, gcc, javac
    r"FAIL +\S|● .* ›|[×✕✘] +\S|not ok \d|\d+:\d+ +error +\S",  # noqa: RUF001
    r"(?:\S+ (?:- )?)?error TS\d+|Type error: |Failed to compile|error during build",
    r"--- FAIL: |FAIL\t|panic: .*\[recovered|(?:vet: )?\S+\.go:\d+:\d+: ",
    r"error\[E\d+\]|test \S+ \.\.\. FAILED|Diff in \S+",  # cargo
    r"\[ERROR\] +\S+(?:\.java:|Test\S*:\d+ )|.+ > .+ FAILED$|e: file:",  # Maven, Gradle
)
# These say only that something failed.
_GAVE_UP = _any_of(
    r"FAIL$|g?make(?:\[\d+\])?: \*\*\*|npm (?:ERR!|error) |ELIFECYCLE|ERR_PNPM_\w+",
    r"error (?:Command failed|: script \S+ exited)|error: script \S+ exited|ERROR +run failed",
    r"Failed: +\S+#\w|(?:> +)?NX +(?:Running|Ran) targets? .*failed|Failed tasks:",
    r"error: (?:could not compile|test failed|aborting)|ERROR task failed",
    r"error: \d+ targets? failed|Jest: .*threshold .*not met",
    r"ERROR: Coverage for|FAIL Required test coverage",
    r"ESLint found too many|Error occurred prerendering|.*build worker exited with code",
    r"nox > (?:\* .*: failed|Session .* failed)|!+ KeyboardInterrupt|sh: \d+: .*: not found$",
    r"BUILD FAIL|FAILURE: Build failed|\[ERROR\] (?:Failed to execute|COMPILATION)",
    r"!+ Interrupted: |.{10,}\.{5}Failed$|evaluation failed :\(",  # pytest, pre-commit, tox
)
# A run that passes may log these too, so they count only where nothing says that it passed.
_TROUBLE = _any_of(
    r"(?:E +|Uncaught )?(?:\w+\.)*\w*(?:Error|Exception)(?: \[\w+\])?(?::|$)",
    r"(?:error|ERROR|fatal|panic)(?: error)?: |FAILED\b|FAIL\b|Segmentation fault",
    r".*(?:command not found|: not found$|: No module named |: Permission denied$)",
    r"(?:\S+: )?(?:line \d+: )?cd: .*(?:No such file|can't cd)",
    r"go: .*(?:cannot|no such|not found|missing|errors)|Traceback \(most recent",
)
_NOTHING_RAN = _any_of(
    r"[= ]*no tests ran|[= ]*\d+ deselected in |Ran 0 tests|NO TESTS RAN",
    r"No tests? (?:files )?found",
    r"0 passing|testing: warning: no tests to run|ok\s.*\[no tests to run\]",
    r"test result: ok\. 0 passed",
)
# Of the lines that say that all is well, these say so of tests too.
_COVERS_TESTS = _any_of(r"ok\s|PASS$|BUILD SUCCESS|Tasks:|(?:> +)?NX |congratulations")
_DECORATION = re.compile(r"^[= ]+|[= ]+$| in [\d.]+ ?m?s(?:econds)?\b.*| \([\d.]+m?s?\)$")


@dataclass
class Report:
    """The telling lines of an output, each by its position, from 0."""

    failures: dict[int, str] = field(default_factory=dict)
    gave_up: dict[int, str] = field(default_factory=dict)
    trouble: dict[int, str] = field(default_factory=dict)
    failed_tallies: dict[int, str] = field(default_factory=dict)
    passed_tallies: dict[int, str] = field(default_factory=dict)
    passes: dict[int, str] = field(default_factory=dict)
    nothing_ran: dict[int, str] = field(default_factory=dict)

    @property
    def says_failed(self) -> bool:
        return bool(self.failures or self.gave_up or self.failed_tallies)

    @property
    def says_passed(self) -> bool:
        return bool(self.passed_tallies or self.passes)

    @property
    def says_tests_passed(self) -> bool:
        return bool(self.passed_tallies or any(map(_COVERS_TESTS.match, self.passes.values())))

    @property
    def ends_in_trouble(self) -> bool:
        """Whether an error comes after the last line that says that all is well."""
        good = max([*self.passed_tallies, *self.passes], default=-1)
        return max(self.trouble, default=-1) > good

    @property
    def ends_failed(self) -> bool:
        """Whether the last tally is of a failure."""
        good = max([*self.passed_tallies, *self.passes], default=-1)
        return max(self.failed_tallies, default=-1) > good

    @property
    def cause(self) -> str:
        """The first line that says what failed; else the last error, as a traceback ends in it."""
        lines = [*self.failures.values(), *reversed(self.trouble.values()), *self.gave_up.values()]
        return lines[0] if lines else ""


def report_in(text: str) -> Report:
    report = Report()
    kinds = [
        (_FAILED_TALLY, report.failed_tallies),
        (_FAILURE, report.failures),
        (_GAVE_UP, report.gave_up),
        (_NOTHING_RAN, report.nothing_ran),
        (_PASSED_TALLY, report.passed_tallies),
        (_PASSED, report.passes),
        (_TROUBLE, report.trouble),
    ]
    lines = text.split("\n")
    for position, whole in enumerate(lines):
        if _MOST_LINES <= position < len(lines) - _MOST_LINES:
            continue
        line = _PREFIX.sub("", whole[:_WIDTH], count=1).rstrip()
        found = next((found for pattern, found in kinds if pattern.match(line)), None)
        if found is not None:
            found[position] = line
    return report


def tally_in(lines: dict[int, str]) -> str:
    """Return the last of some tallies, without its rules and its time."""
    return " ".join(_DECORATION.sub("", lines[max(lines)]).split()) if lines else ""


def finds_fault(text: str) -> bool:
    """Whether an output names a test that failed, or a line of code that is wrong."""
    return bool(report_in(text).failures)


def telling_lines(text: str) -> list[int]:
    """List, from 0, the few lines that a shortened output must keep for its verdict to hold."""
    report = report_in(text)
    firsts = [min(lines) for lines in (report.failures, report.gave_up) if lines]
    lasts = (report.failed_tallies, report.passed_tallies, report.passes)
    return sorted([*firsts, *(max(lines) for lines in lasts if lines)])

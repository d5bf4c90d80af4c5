import pytest

from memex_cli.events import Output
from memex_cli.verdicts import is_check, is_test, outcome_of, verdict_of
from tests.support.script import shell

TESTS = [
    "python -m pytest -q",
    "cd api && timeout 60 uv run pytest",
    "bash -lc 'go test ./...'",
    "pnpm --filter web test",
    "pnpm -r run test:unit",
    "pnpm --filter web exec vitest run",
    "yarn workspace web jest",
    "npm -w web t",
    "nx test web",
    "npx nx run-many --target=test",
    "nx run web:test",
    "turbo run lint test",
    "lerna run test",
    "node --test",
    "cargo +nightly nextest run",
    "./mvnw -q -pl core verify",
    "./gradlew :app:integrationTest",
    "python manage.py test",
    "make -C src test",
]
OTHER_CHECKS = [
    "npx next build",
    "npx tsc --noEmit",
    "pnpm typecheck",
    "bun run lint",
    "ruff check .",
    "ruff format --check .",
    "npx prettier --check src",
    "cargo clippy -- -D warnings",
    "cargo fmt --check",
    "go vet ./...",
    "mvn package -DskipTests",
    "mise run ci",
    "make -j4",
]
NO_CHECKS = [
    "npm ci",
    "pnpm add -D jest",
    "pip install pytest",
    "pytest --version",
    "go run ./cmd/test",
    "ruff format .",
    "gofmt -l -w .",
    "make clean",
    "git commit -m 'make test pass'",
    "grep -r pytest .",
    "pnpm --filter test dev",
]


@pytest.mark.parametrize("command", [*TESTS, *OTHER_CHECKS, *NO_CHECKS])
def test_which_commands_are_checks(command):
    assert (is_test(command), is_check(command)) == (command in TESTS, command not in NO_CHECKS)


def ran(command, text, code=0):
    return Output(
        status=f"exit {code}", subject=command, exit_code=code, failed=bool(code), preview=text
    )


# For each tool, the end of a run that passes and of one that fails.
REPORTS = {
    "pytest": ("== 5 passed, 1 xfailed in 0.1s ==", "== 1 failed, 4 passed, 2 warnings in 0.1s =="),
    "python -m unittest": ("Ran 3 tests in 0.1s\n\nOK (skipped=1)", "\nFAILED (failures=1)"),
    "mypy .": ("Success: no issues found in 3 source files", "Found 2 errors in 1 file"),
    "ruff check": ("All checks passed!", "Found 1 error."),
    "pyright": ("0 errors, 2 warnings, 0 informations", "3 errors, 0 warnings, 0 informations"),
    "npx jest": ("Tests:       3 passed, 3 total", "Tests:       1 failed, 2 passed, 3 total"),
    "npx vitest run": ("      Tests  3 passed (3)", " Test Files  1 failed | 1 passed (2)"),
    "npx mocha": ("  50 passing (2s)", "  49 passing (2s)\n  1 failing"),
    "node --test": ("# pass 3\n# fail 0", "# pass 2\n# fail 1"),
    "bun test": (" 3 pass\n 0 fail", " 2 pass\n 1 fail"),
    "npx tsc": ("", "src/a.ts(3,1): error TS2304: Cannot find name 'x'."),
    "npx eslint .": ("✖ 2 problems (0 errors, 2 warnings)", "✖ 2 problems (1 error, 1 warning)"),
    "npx next build": (" ✓ Compiled successfully", " ✓ Compiled successfully\nFailed to compile."),
    "turbo run test": (" Tasks:    2 successful, 2 total", "web:test: Tests: 1 failed, 1 total"),
    "nx test web": (
        " NX   Successfully ran target test",
        " NX   Running target test for web failed",
    ),
    "pnpm -r test": ("apps/web test:  Tests  2 passed (2)", " ELIFECYCLE  Test failed."),
    "cargo test": (
        "test result: ok. 2 passed; 0 failed",
        "test result: FAILED. 1 passed; 1 failed",
    ),
    "cargo build": ("    Finished `dev` profile target(s) in 1s", "error: could not compile `a`"),
    "go test ./...": ("ok  \ta/b\t0.1s\n?   \ta/c\t[no test files]", "ok  \ta/b\t0.1s\nFAIL"),
    "go build ./...": ("", "./a.go:3:2: undefined: x"),
    "mvn test": ("[INFO] BUILD SUCCESS", "[ERROR] Tests run: 4, Failures: 1, Errors: 0"),
    "./gradlew test": ("BUILD SUCCESSFUL in 3s", "4 tests completed, 1 failed\nBUILD FAILED in 3s"),
}


@pytest.mark.parametrize("tool", REPORTS)
def test_each_tool_is_read_behind_a_pipe(tool):
    for hidden in (f"{tool} 2>&1 | tail -20", f"sh -c 'cd a; {tool} || true'", f"{tool}; echo"):
        results = [verdict_of(ran(hidden, text)).result for text in REPORTS[tool]]
        assert results == ["passed", "failed"], hidden


@pytest.mark.parametrize(
    ("command", "text", "code", "result"),
    [
        ('mocha --grep "A|B"', "ERROR: no connection, as expected\n  50 passing", 0, "passed"),
        ("mocha | tail", "ERROR: no connection, as expected\n  50 passing", 0, "passed"),
        ("mocha | grep passing", "  49 passing", 0, "unknown"),
        ('tsc | grep "error TS" | wc -l', "11\n", 0, "unknown"),
        ("tsc | grep parser", "", 1, "unknown"),
        ("pytest | head -2", "collected 9 items\ntests/a.py ...", 0, "unknown"),
        ("go test ./... | head -1", "ok  \ta/b\t0.1s", 0, "unknown"),
        ("go build ./... >log 2>&1; date", "Monday", 0, "unknown"),
        ("pytest -k nothing | tail", "== 9 deselected in 0.1s ==", 0, "unknown"),
        ("go test -run None", "ok  \ta\t0.1s [no tests to run]", 0, "unknown"),
        ("pytest | tail -1; npm test | tail -1", "3 passed in 1s\ndone", 0, "unknown"),
        ("pytest | tail", "ModuleNotFoundError: No module named 'shop'", 0, "failed"),
        ("pytest | tail", "bash: pytest: command not found", 0, "failed"),
        ("./run_tests.sh", "1 failed, 2 passed in 0.1s", 0, "failed"),
        ("pytest -s", "1 failed in 0.1s\n== 9 passed in 3s ==", 0, "passed"),
        ("set -o pipefail; make test | tail", "anything", 2, "failed"),
        ("set -e\nmake test\necho done", "done", 0, "passed"),
        ('make test >log; echo "exit: $?"', "exit: 2", 0, "failed"),
        ('make | tail -1; echo "rc=${PIPESTATUS[0]}"', "x\nrc=0", 0, "passed"),
        ('make | tail -1; echo "rc=$?"', "x\nrc=0", 0, "unknown"),
        ("make && echo GOOD || echo BAD", "GOOD", 0, "passed"),
        ("make && echo GOOD || echo BAD", "BAD", 0, "failed"),
        ("pytest && git commit -m x", "3 passed in 1s\nnothing to commit", 1, "passed"),
        ("cargo test | tail", "test result: ok. 1 passed\nerror: 1 target failed:", 0, "failed"),
        ("timeout 7 cargo test | tail", "Finished `test` target(s)\nrunning 1 test", 0, "unknown"),
        ('cargo test | grep "result: ok"', "test result: ok. 2 passed; 0 failed", 0, "unknown"),
        ("jest | grep Tests:", "Tests:       3 passed, 3 total", 0, "unknown"),
        ("node --test | tail", "# pass 1\n# fail 0\n# cancelled 1", 0, "failed"),
        ("vitest | tail", " Tests  3 passed (3)\n Errors  1 error", 0, "failed"),
        ("npm test | tail", "  3 passing\nsh: 1: eslint: not found", 0, "failed"),
        ("next build | tail", "✓ Compiled successfully\nTypeError: x is null", 0, "unknown"),
        ("timeout 60 tsc | head", "", 0, "unknown"),
        ("cd no && go vet | tail; ls", "bash: line 1: cd: no: No such file", 0, "failed"),
        ("set -e; set +e; pytest >log; echo done", "done", 0, "unknown"),
        ("cat >a <<E\nset -o pipefail\nE\nruff check | wc", "1 2 3", 0, "unknown"),
        ("bash -eo pipefail -c 'make | wc; ls'", "1 2 3", 0, "passed"),
        ("ruff check --fix", "Found 1 error (1 fixed, 0 remaining).", 0, "passed"),
        (
            "git stash; pytest; git stash pop; pytest",
            "1 failed in 1s\n2 passed in 1s",
            0,
            "unknown",
        ),
        ('bash "-c pytest"', "bash: - : invalid option", 2, "failed"),
        ("gofmt -l .", "a/b.go", 0, "failed"),
        ("cat log", "1 failed, 2 passed in 0.1s", 0, "passed"),
        ("grep x a", "", 1, "unknown"),
        ("python a.py | tail", "Traceback (most recent call last):\nKeyError: 1", 0, "failed"),
        ("pytest '", "bash: unexpected EOF", 2, "failed"),
    ],
)
def test_the_exit_code_is_weighed_against_the_output(command, text, code, result):
    assert verdict_of(ran(command, text, code)).result == result


def test_the_outcome_adds_what_the_status_lacks():
    runs = [
        ran("pytest", "3 passed in 1s"),
        ran("pytest", "1 failed in 1s", 1),
        ran("pytest | wc", "1 2 3"),
        ran("go vet | tail", "a.go:1:1: wrong"),
        ran("ls", "a"),
    ]
    assert list(map(outcome_of, runs)) == [
        "exit 0, 3 passed",
        "exit 1, 1 failed",
        "exit 0, result unknown",
        "exit 0, but failed",
        "exit 0",
    ]


@pytest.mark.usefixtures("no_sandbox")
async def test_a_tally_in_the_middle_of_a_long_output_is_kept_and_counts(project):
    noise = "".join(f"error {chr(97 + n % 26) * (n // 26 + 1)} is handled\n" for n in range(900))
    project.write("log", f"{noise}  49 passing\n  1 failing\n{noise}")
    project.write("bin/mocha", "#!/bin/sh\ncat log; exit 1\n").chmod(0o755)
    [output] = (await project.run(shell("bin/mocha | cat"))).outputs
    assert "Shortened" in output.hint and output.status == "exit 0, but 1 failing"

"""Read commands and outputs: what is a check, what has failed, and which lines say why."""

import hashlib
import re

from memex_cli.events import Output
from memex_cli.workspace.commands import Words
from memex_cli.workspace.effects import effects_of

_TESTS = re.compile(
    r"(py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|bats)\b"
    r"|(go|cargo|npm|pnpm|yarn|bun|deno|make|just|task|mise|mvn|dotnet|swift|mix|rake|bazel|zig"
    r"|(\./)?(gradlew?|mvnw))( run| -\S+)* \S*(test|spec)|(python[\d.]* |(ba)?sh )?\S*"
    r"(run_?)?tests?(\.(py|sh))?(?<!^test)( |$)|python[\d.]* manage\.py test"
)
_BUILDS_AND_LINTS = re.compile(
    r"(mypy|pyright|ruff check|flake8|pylint|eslint|biome|tsc|tsgo|golangci-lint|staticcheck"
    r"|shellcheck|rubocop|pre-commit|make|cmake|ninja|gcc|g\+\+|cc|clang|rustc|javac|mvn|py_compile"
    r"|compileall|(\./)?gradlew?)( |$)|(go|cargo|npm|pnpm|yarn|bun|deno|just|task|mise|dotnet|swift"
    r"|mix|bazel|zig)( run| -\S+)* \S*(build|check|lint|vet|clippy|compile|verify|ci\b)"
)
_SCRIPT = re.compile(r"\./\S|(python[\d.]*|node|ruby|php|deno|tsx|bash|sh|go run|cargo run) \S")
_SOURCE = re.compile(
    r".*\.(pyi?|go|rs|[cm]?[jt]sx?|[ch](pp|c|xx)?|java|kt|scala|rb|php|sh|swift|cs|exs?|ml|hs|zig"
    r"|lua|vue|svelte|dart)"
)
# What a runner prints when it fails, since a pipe to `tail` loses its exit code.
_VERDICT = re.compile(
    r"^(FAILED|FAIL|--- FAIL:|ERROR:|panic:|npm (ERR!|error)|BUILD FAIL|Traceback \(most recent)"
    r"|^[ =]*(Tests?: +|test result: FAILED.*)?(\d+ \w+, )*[1-9]\d* (failed|failing|errors?)\b"
    r"|^Found [1-9]\d* errors?|^make.*\*\*\*|^error(\[\w+\])?:|\berror TS\d+|^\S+\.go:\d+:\d+: "
    r"|^\S+:\d+(:\d+)?: (fatal )?error:|^test result: FAILED",
    re.MULTILINE,
)
_SYSTEM = "command not found|Permission denied|No such file or directory"
_ERROR = re.compile(
    r"\b[A-Z]\w*(Error|Exception): \S.*|\b(?i:error|fatal|panic)(\[\w+\]| [A-Z]+-?\d+)?: \S.*"
    rf"|(?<=\.go):\d+(:\d+)?: \S.*|(?<!\S)\S+: ({_SYSTEM})"
)
_POSITION = re.compile(r":\d+(:\d+)?: ")
# Lines that many unrelated failures share.
_GENERIC = re.compile(
    r"(?i)\S+:? (assert |\S+ != \S+$|\w+ is not (true|false|none)|test failed|could not compile"
    r"|command failed|exit status|aborting|process|lifecycle"
    r"|\w+ \([\w.]+\)|failed to push|invalid syntax)"
)
_SHORTEST_ERROR, _LONGEST_LINE = 20, 300
_VOLATILE = re.compile(
    r"\b\d+(\.\d+)? ?(ms|s|secs?|seconds)\b|\b0x[0-9a-f]{4,}|\b\d\d:\d\d:\d\d([.,]\d+)?"
    r"|\b(?i:chunk id|pid)[:= ]+\w+"
)


def _is_any(words: Words, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.match(" ".join(words[:8])[:300]) for pattern in patterns)


def _runs(command: str, *patterns: re.Pattern[str]) -> bool:
    return any(_is_any(words, *patterns) for words in effects_of(command).commands)


def is_test(command: str) -> bool:
    return _runs(command, _TESTS)


def is_check(command: str) -> bool:
    """Whether a command tests, builds or lints."""
    return _runs(command, _TESTS, _BUILDS_AND_LINTS)


def runs_code(command: str) -> bool:
    return _runs(command, _SCRIPT)


def gist(command: str) -> object:
    """Reduce a command to the checks or scripts that it runs, so that `| tail` changes nothing."""
    commands = effects_of(command).commands
    return [
        words for words in commands if _is_any(words, _TESTS, _BUILDS_AND_LINTS, _SCRIPT)
    ] or command


def is_source(path: str) -> bool:
    return bool(_SOURCE.fullmatch(path))


def has_failed(command: str, output: Output) -> bool:
    """Judge a result. `command` is empty for a tool that runs none."""
    if output.exit_code == 1 and _only_answers_no(command):
        return bool(_ERROR.search(output.preview))
    return output.failed or bool(command and is_check(command) and _VERDICT.search(output.preview))


def _only_answers_no(command: str) -> bool:
    programs = [words[0] for words in effects_of(command).commands]
    return programs[-1:] in (["grep"], ["rg"], ["diff"], ["pgrep"]) and not is_check(command)


def errors_in(text: str) -> list[str]:
    """List the messages that are specific enough to tell one failure from another."""
    found = (_ERROR.search(line[:_LONGEST_LINE]) for line in text.splitlines())
    messages = [match[0].strip() for match in found if match]
    messages = [_POSITION.sub("", one, 1) if _POSITION.match(one) else one for one in messages]
    specific = (m for m in messages if len(m) >= _SHORTEST_ERROR and not _GENERIC.match(m))
    return list(dict.fromkeys(specific))


def is_from_the_system(error: str) -> bool:
    """Whether its wording is the operating system's, and so says little of its cause."""
    return bool(re.search(_SYSTEM, error))


def fingerprint(output: Output) -> str:
    """Hash what a result says, leaving out times and addresses, which differ from run to run."""
    said = _VOLATILE.sub("", output.preview) if output.view == "ends" else output.blob
    return digest(output.exit_code, said)


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]

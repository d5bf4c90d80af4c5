"""Tell the commands that test, build or lint from all others."""

import re
from collections.abc import Iterator
from typing import Literal

from memex_cli.bash.effects import effects_of
from memex_cli.bash.parse import Words
from memex_cli.bash.stages import stages_of

Kind = Literal["test", "other"]
"""A check runs tests, or else it builds or lints."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TESTERS = _names(
    "pytest py.test unittest doctest tox nox nosetests nose2 jest vitest mocha ava tap jasmine "
    "karma gotestsum ginkgo rspec phpunit ctest bats"
)
# These print nothing when all is well.
_SILENT = _names(
    "tsc tsgo vue-tsc eslint stylelint flake8 pyflakes pycodestyle py_compile compileall "
    "staticcheck golangci-lint govulncheck gofmt goimports shellcheck gcc g++ cc clang rustc javac"
)
_BUILDERS = _SILENT | _names(
    "mypy pyright basedpyright pyre ty pylint bandit lint-imports pre-commit sphinx-build biome "
    "oxlint svelte-check webpack rollup tsup esbuild rubocop cmake ninja checkstyle"
)
# These are checks only with one of the flags below. Else they rewrite files.
_FORMATTERS = _names("prettier black isort gofmt goimports rustfmt")
_CHECK_FLAGS = _names("--check --check-only --diff --list-different -l -d")
# A runner's first plain word says what it does.
_RUNNERS = _names(
    "npm pnpm yarn bun deno go cargo ruff dotnet swift mix zig dune stack bazel playwright cypress "
    "next nuxt nuxi vite ng astro vue-cli-service react-scripts nest hardhat expo mkdocs "
    "uv poetry hatch pdm poe django django-admin ./manage.py ./setup.py"
)
# These take any number of targets.
_MANY_TARGETS = _names(
    "make gmake just task mise nx turbo lerna rush moon rake sbt invoke npm-run-all run-s run-p "
    "mvn ./mvnw gradle ./gradlew ant"
)
_TAKES_VALUE = _names(
    "--filter -F --workspace --prefix --dir --cwd --scope -C -f -p -pl -x --project --projects "
    "--manifest-path --package --exclude"
)
_LEADS_ON = _names("run run-script run-many affected exec dlx x workspaces foreach recursive")
_INSTALLS = _names("install add remove uninstall use view info why show list ls help generate g")
_ONLY_ASKS = _names("--version --help -h --collect-only --co --listTests --dry-run --init")

_TEST_TARGET = re.compile(r"(.*[:_-])?(tests?|specs?|e2e|nextest|coverage)([:_A-Z-].*)?|.*Test|t")
_OTHER_TARGET = re.compile(
    r"(.*[:_-])?(build|check|lint|vet|clippy|compile|verify|validate|assemble|typecheck|types|tsc"
    r"|mypy)([:_A-Z-].*)?|.*Check|ci|all"
)
_TEST_SCRIPT = re.compile(r"\./(\S*[_-]|run)?tests?([_.-]\S*)?")
_OTHER_SCRIPT = re.compile(r"\./(build|check|lint|verify|compile|ci)([_.-]\S*)?")
_SCRIPT = re.compile(r"\./\S|(go|cargo|deno) run |python[\d.]*( -[A-Z]+)* (-m |-c .*import|-$)")


def kind_of(words: Words) -> Kind | None:
    """Say what kind of check one command is, if it is one."""
    program = words[0]
    if not _ONLY_ASKS.isdisjoint(words):
        return None
    if program in _TESTERS or _TEST_SCRIPT.fullmatch(program):
        return "test"
    if program == "node" and "--test" in words:
        return "test"
    if program in _FORMATTERS or words[1:2] in (("fmt",), ("format",)):
        return None if _CHECK_FLAGS.isdisjoint(words) or "-w" in words else "other"
    if program in _BUILDERS or _OTHER_SCRIPT.fullmatch(program):
        return "other"
    if program in _RUNNERS or program in _MANY_TARGETS:
        return _kind_of_run(program, words[1:])
    return None


def _kind_of_run(runner: str, arguments: Words) -> Kind | None:
    targets = list(_targets(runner, arguments))
    if runner in ("mvn", "./mvnw") and {"package", "install", "verify"} & set(targets):
        return "other" if any("skip" in word for word in arguments) else "test"
    if runner == "make" and not targets:
        return "other"
    if not targets or targets[0] in _INSTALLS or (runner, *arguments[:1]) == ("npm", "ci"):
        return None
    if runner in ("go", "cargo", "deno", "dotnet") and "run" in arguments[:1]:
        return None
    tool = kind_of(arguments[arguments.index(targets[0]) :]) if targets[0] in arguments else None
    targets = targets if runner in _MANY_TARGETS else targets[:1]
    if tool == "test" or any(map(_TEST_TARGET.fullmatch, targets)):
        return "test"
    return "other" if tool or any(map(_OTHER_TARGET.fullmatch, targets)) else None


def _targets(runner: str, arguments: Words) -> Iterator[str]:
    """Yield the words that say what a runner is to do, less its options and their values."""
    takes_value = _TAKES_VALUE | {"workspace"} | ({"-w"} if runner == "npm" else set())
    for before, word in zip(("", *arguments[:40]), arguments, strict=False):
        if word.startswith(("--target=", "--targets=")):
            yield from word.partition("=")[2].split(",")
        elif before not in takes_value and not re.match(r"[-+]|\w+=|\d+$|workspace$", word):
            yield from (target for target in word.split(",") if target not in _LEADS_ON)


def is_silent(words: Words) -> bool:
    """Whether a check prints nothing when it passes."""
    return not _SILENT.isdisjoint(words[:5]) or words[:2] in (("go", "build"), ("go", "vet"))


def is_script(words: Words) -> bool:
    """Whether one command runs the project's code."""
    line = " ".join(words[:8])[:300].replace("\n", " ")
    return _ONLY_ASKS.isdisjoint(words) and bool(_SCRIPT.match(line))


def is_test(line: str) -> bool:
    return any(kind_of(words) == "test" for words in effects_of(line).commands)


def is_check(line: str) -> bool:
    """Whether a line tests, builds or lints."""
    return any(map(kind_of, effects_of(line).commands))


def checks_in(line: str) -> str:
    """Return the commands of a line that are checks, as they are written."""
    stages = stages_of(line).all
    return "; ".join(stage.text for stage in stages if any(map(kind_of, stage.commands)))


def runs_code(line: str) -> bool:
    return any(map(is_script, effects_of(line).commands))


def gist(line: str) -> object:
    """Reduce a line to the checks or scripts that it runs, so that `| tail` changes nothing."""
    effects = effects_of(line)
    runs = tuple(words for words in effects.commands if kind_of(words) or is_script(words))
    return runs or line

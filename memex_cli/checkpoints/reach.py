"""Work out from a call what it can have written.

A wrong "cannot" only makes `undo` leave a change and list it, so a program counts as harmless only
if it is known to be, and any other may have written anything.
"""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from memex_cli.bash.effects import effects_of
from memex_cli.bash.parse import Words
from memex_cli.checkpoints.shadow import Change
from memex_cli.text import encode
from memex_cli.text.documents import expanded

_READS = re.compile(
    r"(cat|head|tail|less|more|[ef]?grep|rg|ag|ls|tree|wc|cut|tr|nl|tac|rev|diff|cmp|comm|column|jq"
    r"|echo|printf|seq|yes|sleep|wait|true|false|:|test|\[|exit|return|break|continue|read|set|shift"
    r"|cd|pushd|popd|pwd|which|type|env|printenv|export|unset|date|whoami|id|uname|nproc|stat|file"
    r"|du|df|free|ps|pgrep|kill|pkill|jobs|lsof|basename|dirname|realpath|readlink|mktemp|od"
    r"|hexdump|strings|(md5|sha\d*)sum|find|sort|uniq|sed|awk|curl|\S+(?= (--version|--help)$)"
    r"|(source|\.) \S*activate|deactivate|(conda|pyenv|nvm) (activate|shell|use)|coverage report"
    r"|(pip[\d.]*|uv pip|npm|pnpm|conda|go) (list|ls|show|freeze|check|why|env)|cargo (clippy|tree)"
    r"|gh \w+ (view|list|status|diff|checks)|(docker|podman)( compose)? (ps|logs|images|inspect)"
    r"|mypy|pyright|flake8|pylint|eslint|shellcheck|ruff check|go vet|tsc(?=.* --noEmit)"
    r"|(ruff format|black|isort|prettier|cargo fmt)(?=.* --(check|diff))"
    r"|git( --no-pager)? (status|diff|log|show|blame|grep|ls-files|ls-tree|rev-parse|rev-list"
    r"|describe|shortlog|cat-file|merge-base|show-ref|for-each-ref|check-ignore|stash (list|show)"
    r"|reflog(?! expire| delete)|branch(?=( (-[arv]+|--list|--show-current))*$)|remote(?=( -v)?$)))"
    r"( |$)"
)
# With these, one of the programs above writes files after all, or runs another.
_WRITING_OPTION = re.compile(
    r"find .* -(delete|exec|execdir|ok|fprint\w*|fls)\b|(sort|tree|curl) (.* )?-[a-zA-Z]*[oO]"
    r"|uniq( -\S+)* [^-]\S* [^-]|awk .*(print[^}]*[>|]|system|inplace)"
    r"|sed (.* )?(-[a-zA-Z]*i|--i)"
    r"|(?!echo|printf|[ef]?grep|rg).* --(output|remote-name|fix(?!tures)|write)"
)
_TESTS = re.compile(
    r"((yarn|pnpm|bun) )?(py\.?test|unittest|doctest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest"
    r"|bats)( |$)|node( -\S+)* --test( |$)"
    r"|(go|cargo|npm|pnpm|yarn|bun|deno|make|just|task|nx|turbo|mvn|dotnet|swift|mix|rake|bazel|zig"
    r"|dune|hatch|stack|sbt|playwright|django|(\./)?(gradlew?|mvnw|manage\.py))"
    r"( (run|(-C|-F|--filter|--prefix|-w) \S+|-\S+))* (t|tests?|spec|nextest|check)(:\S+)?( |$)"
    r"|\./((run[_-]?)?tests?(\.\w+)?|test_\S+\.\w+|\S+[._](test|spec)\.\w+)( |$)"
)
# With these, tests rewrite what they expect.
_UPDATING = re.compile(
    r"(?i)(?<!\S)(-u|--?\S*(update|regen|bless|accept|record(?!-mode=none)|fix(?!tures)|write)\S*"
    r"|[\w-]+:(update|fix)\S*)(?!\S)"
)
_UPDATING_VARIABLE = re.compile(r"(?i)(?<!\S)\w*(update|regen|bless|overwrite)\w*=")
# These write just the paths that they are given, unless an option names a backup or a target.
_WRITES_ITS_PATHS = re.compile(
    r"(rm|rmdir|unlink|shred|touch|truncate|tee|mkdir|chmod)( |$)"
    r"|(cp|mv|ln)(?!.* (-[a-zA-Z]*[bSt]|--(b|su|t)))( |$)"
    r"|sed(?!.* (-[a-zA-Z]*i|--i)\S*\*) (.* )?(-[a-zA-Z]*i|--i)"
)
_GIT_ALONE = re.compile(
    r"git (add|branch|tag|fetch|push|gc|prune|reflog|update-ref|remote|config)\b"
)
_UNSTAGES = re.compile(
    r"git (reset|restore|checkout|rm|mv|stash|read-tree|update-index|merge|apply|cherry-pick"
    r"|revert)\b"
)
# A path that the shell works out may be any, unless it is plainly a temporary file.
_EXPANDED = re.compile(r"(?!(/tmp|\$\{?TMPDIR\}?)/([\w.-]|\$\$)+$).*([$`{]|\[:\w+:\])")
# A `cd` may be in a shell of its own or go to a variable, or the line may go on if it fails.
_UNSURE_FOLDER = re.compile(r"[($]|(cd|sh) -|\bcd\b(?:(?!&&).)*[;|\n]")
_SOURCE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|cs|exs?|sh|bats|toml|ini|cfg)")


class Claim(IntEnum):
    """How likely it is that a call made a change."""

    NONE = 0
    POSSIBLE = 1
    NAMED = 2


@dataclass(frozen=True)
class Reach:
    """What a call can write. Paths are absolute, and may be globs."""

    line: str = ""
    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    given_to_tests: tuple[str, ...] = ()  # Their arguments, among which a report may be.
    is_unbounded: bool = False  # It runs a program that may write any file.
    git_verbs: frozenset[str] = frozenset()  # The commands of git's that it runs, but to read.
    unstages: bool = False

    @property
    def writes_git(self) -> bool:
        return bool(self.git_verbs)

    def claim(self, root: Path, change: Change) -> Claim:
        if self.targets(root, change):
            return Claim.NAMED
        if self.is_unbounded:
            return Claim.NAMED if self.mentions(PurePath(change.path).name) else Claim.POSSIBLE
        # Tests may write a file that they are given, but not one of their own sources.
        is_source = change.before and _SOURCE.fullmatch(change.path)
        is_given = str(root / change.path) in self.given_to_tests
        return Claim.NAMED if is_given and not is_source else Claim.NONE

    def targets(self, root: Path, change: Change) -> bool:
        """Whether the call writes or removes that very file, or a folder that holds it."""
        patterns = self.written if change.after else (*self.removed, *self.written)
        path = root / change.path
        places = [str(place) for place in (path, *path.parents)]
        # Brackets may be a glob's, or part of a name as in `app/[id]/*.tsx`.
        globs = {one for p in patterns for one in (p.replace("[^", "[!"), p.replace("[", "[[]"))}
        return any(p in places for p in patterns) or any(
            fnmatchcase(place, p) for place in places for p in globs
        )

    def mentions(self, name: str) -> bool:
        return name in self.line and bool(
            re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", self.line)
        )


def files_at(names: Iterable[str], folder: Path) -> list[Path]:
    """List the files that a tool can change by these names: a link itself, and where it leads."""
    paths = [folder / expanded(name) for name in names]
    real = [Path(os.path.realpath(path)) for path in paths]
    links = [Path(os.path.realpath(path.parent), path.name) for path in paths if path.name != ".."]
    return list(dict.fromkeys(real + links))


def reach_of_write(*files: Path) -> Reach:
    return Reach(written=tuple(glob.escape(str(file)) for file in files))


def reach_of_command(line: str, folder: Path) -> Reach:
    effects = effects_of(line)
    programs = [" ".join(words).replace("\n", " ") for words in effects.programs]
    tests = [
        words for words, text in zip(effects.programs, programs, strict=True) if _TESTS.match(text)
    ]
    # A folder is made empty, so what then appears in it is no more the command's than elsewhere.
    made = [word for words in effects.programs if words[0] == "mkdir" for word in words]
    written = list(Counter(effects.written) - Counter(made))
    # In `chmod -x a` the mode looks like an option, and the file like the mode.
    modes = (words[1:] for words in effects.programs if words[0] == "chmod")
    written += effects.place(tuple(word for words in modes for word in words))
    written += [f"{path}{suffix}" for path in written for suffix in _backups(effects.programs)]
    is_unbounded = (
        not effects.is_whole
        or not all(map(_is_bounded, programs))
        or any(_EXPANDED.match(path) for path in (*written, *effects.removed))
        or any(_UPDATING.search(" ".join(words)) for words in tests)
        or bool(tests and _UPDATING_VARIABLE.search(line))
        or (_runs_xargs(effects.commands) and any(map(_WRITES_ITS_PATHS.match, programs)))
    )
    names = {words[0] for words in effects.programs}
    is_folder_unknown = "pushd" in names or ("cd" in names and bool(_UNSURE_FOLDER.search(line)))
    arguments = tuple(word.rpartition("=")[2] for words in tests for word in words[1:])
    return Reach(
        line,
        _placed(written, folder),
        _placed(effects.removed, folder),
        _placed(effects.place(arguments), folder),
        is_unbounded=is_unbounded or (is_folder_unknown and bool(written or effects.removed)),
        git_verbs=frozenset(
            text.split(" ")[1]
            for text in programs
            if text.startswith("git ") and not _READS.match(text)
        ),
        unstages=any(map(_UNSTAGES.match, programs)),
    )


def _is_bounded(program: str) -> bool:
    if _READS.match(program) and not _WRITING_OPTION.match(program):
        return True
    return any(pattern.match(program) for pattern in (_TESTS, _WRITES_ITS_PATHS, _GIT_ALONE))


def _runs_xargs(commands: list[Words]) -> bool:
    return any(words[0] == "xargs" for words in commands)


def _backups(programs: list[Words]) -> list[str]:
    """List the suffixes under which `sed -i` keeps the old files."""
    options = (word for words in programs if words[0] == "sed" for word in words)
    found = (re.fullmatch(r"(?:-[a-zA-Z]*?i|--i[a-z-]*=)(.+)", option) for option in options)
    return [match[1] for match in found if match]


def _placed(names: list[str], folder: Path) -> tuple[str, ...]:
    """Make paths absolute. A write may go to a link or through it, so both count."""
    spelled = (os.fsdecode(encode(name)) for name in names if "\0" not in name)  # In any locale.
    paths = [os.path.normpath(folder / expanded(name)) for name in spelled]
    return tuple(dict.fromkeys(one for path in paths for one in (path, os.path.realpath(path))))

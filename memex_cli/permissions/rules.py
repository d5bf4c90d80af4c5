"""The commands and tools that the user has allowed for good, in a file that they can edit."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import Struct

from memex_cli.bash.parse import Words, plain_commands
from memex_cli.config.settings import user_folder
from memex_cli.errors import UsageError
from memex_cli.permissions.packages import canonical, fetcher_for
from memex_cli.protocols import Access
from memex_cli.text import valid
from memex_cli.text.documents import read_document, read_toml, toml_string
from memex_cli.workspace import files

_HEADER = """\
# Commands that memex may run without asking. Edit or delete rules freely.
# `command` must match exactly; `prefix` allows further plain arguments.
# `access` is sandbox, network or full. A rule with no `repository` holds everywhere.
# `tool` names an MCP tool, such as mcp__git__git_log, and allows it with any arguments.
"""
_BUILDER = re.compile(
    r"(cargo (build|check|test|clippy)|go (build|test|vet)|(npm|pnpm|yarn) test"
    r"|(python3? -m )?pytest)(?!\S)"
)
# Saving one of these, or of `packages`, allows further arguments. Any other is saved as it is.
_PREFIXES = re.compile(rf"git (status|log|diff|show|blame)|ls|pwd|wc|{_BUILDER.pattern}")
# Options with which a command writes where it likes, or runs another program.
_POWERFUL = re.compile(
    r"--?(out|o(=|$)|exec|ext-diff|toolexec|vettool|config|basetemp|script-shell|no-index)"
)
# Builders have too many of those to list, so they get only the options that choose and report.
_CHOOSING = re.compile(
    r"--|-[qvxsl]+|-[kmn]|-r[aAfEsxXpP]+|--?(run|count|race|short|timeout|bench|tb|lf|ff|maxfail"
    r"|durations|deselect|collect-only|no-header|quiet|verbose|release|workspace|package|lib"
    r"|tests?|all|all-targets|all-features|features|locked|offline|nocapture)(=.*)?"
)
_OUTSIDE = re.compile(r"[/@]|(.*/)?\.\.(/|$)")


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    command: str = ""
    prefix: str = ""
    access: Access = "sandbox"
    repository: str = ""
    tool: str = ""

    def __post_init__(self) -> None:
        if sum(bool(text.strip()) for text in (self.command, self.prefix, self.tool)) != 1:
            raise ValueError("A rule needs either `command` or `prefix`, or else `tool`")
        shlex.split(self.prefix)

    def __str__(self) -> str:
        if self.tool:
            return f"{self.tool}, with any arguments"
        return f"{self.prefix} …" if self.prefix else self.command

    def covers(self, words: Words) -> bool:
        if self.command:
            return self.command == shlex.join(words) or plain_commands(self.command) == [words]
        if self.tool:
            return False
        start = tuple(shlex.split(self.prefix))
        found = fetcher_for(start)
        if found:
            is_alike = canonical(words[: len(start)]) == canonical(start)
            return is_alike and found[0].takes(words[len(start) :])
        return words[: len(start)] == start and all(map(self._takes, words[len(start) :]))

    def _takes(self, word: str) -> bool:
        start = shlex.join(shlex.split(self.prefix))
        is_builder = _BUILDER.match(start)
        if word.startswith("-"):
            return bool(_CHOOSING.fullmatch(word)) if is_builder else not _POWERFUL.match(word)
        # Given such a path, one runs code from elsewhere, and the other prints any file.
        return not ((is_builder or start.startswith("git diff")) and _OUTSIDE.match(word))


class _File(Struct, forbid_unknown_fields=True):
    allow: list[Rule] = []


class AllowList:
    def __init__(self, root: Path) -> None:
        self.path = user_folder() / "approvals.toml"
        self._root = valid(str(root))

    def read(self) -> list[Rule]:
        """Read the file afresh, so that an edit holds at once."""
        try:
            return msgspec.convert(read_toml(self.path), _File).allow
        except msgspec.ValidationError as error:
            raise UsageError(f"Cannot use {self.path}: {error}.") from error

    def missing(self, line: str, access: Access) -> list[Rule]:
        """Return the rules that the line still needs in order to run unasked."""
        levels = get_args(Access)
        enough = levels[levels.index(access) :]
        saved = [r for r in self.read() if r.repository in ("", self._root) and r.access in enough]
        line = line.strip(" \t\n")  # To bash, other white space is part of a word.
        if any(rule.command and rule.command == line for rule in saved):
            return []
        commands = plain_commands(line)
        if commands is None:
            return [Rule(line, "", access, self._root)]
        needed = [words for words in commands if not any(rule.covers(words) for rule in saved)]
        return list(dict.fromkeys(self._suggest(words, access) for words in needed))

    def allow_commands(self) -> bool:
        """Whether any command may run here unasked, with no sandbox."""
        saved = (rule for rule in self.read() if rule.repository in ("", self._root))
        return any(rule.access == "full" and not rule.tool for rule in saved)

    def missing_for_tool(self, name: str) -> list[Rule]:
        """Return the rule that an MCP tool needs in order to run unasked, unless it is saved."""
        is_saved = any(r.tool == name and r.repository in ("", self._root) for r in self.read())
        return [] if is_saved else [Rule(access="full", repository=self._root, tool=name)]

    def _suggest(self, words: Words, access: Access) -> Rule:
        found = fetcher_for(words)
        for length in [found[1]] if found else (1, 2, 3):
            prefix = shlex.join(words[:length])
            if found or _PREFIXES.fullmatch(prefix):
                rule = Rule("", prefix, access, self._root)
                if rule.covers(words):
                    return rule
        return Rule(shlex.join(words), "", access, self._root)

    def save(self, rules: Sequence[Rule]) -> None:
        """Add rules to the file.

        It is written anew, since the user may have saved it in another encoding.
        """
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        text = read_document(self.path) if self.path.exists() else _HEADER
        for rule in rules:
            values = {key: value for key, value in msgspec.structs.asdict(rule).items() if value}
            lines = (f"{key} = {toml_string(value)}\n" for key, value in values.items())
            text += "\n[[allow]]\n" + "".join(lines)
        self.path.touch(0o600)
        files.save(self.path.resolve(), text.encode())

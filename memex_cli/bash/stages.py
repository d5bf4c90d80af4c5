"""Cut a shell line into its stages, and say whose exit code the line ends with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from memex_cli.bash.effects import effects_of
from memex_cli.bash.parse import Words, parser, source_of

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST, _MOST = 50_000, 100
_JOINS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&", ";": ";"}
# The exit code of a command inside one of these is not the line's.
_ENCLOSING = {
    "command_substitution",
    "process_substitution",
    "negated_command",
    "if_statement",
    "for_statement",
    "while_statement",
    "function_definition",
}
_DIVERTS = re.compile(r"[12&]?>>?\s*[^&\s>]")
_SHELL = re.compile(r"(ba|z)?sh( -\S+| pipefail)* -\w*c")
_PIPEFAIL = re.compile(r" ([-+])\w*o pipefail")
_ERREXIT = re.compile(r" ([-+])(?:[a-z]*e[a-z]*\b|o errexit)")


@dataclass(frozen=True)
class Stage:
    """One simple command of a line."""

    text: str
    commands: tuple[Words, ...]  # Itself, and then what each of its wrappers runs.
    join: str = ";"  # What stands between it and the next.
    is_enclosed: bool = False  # It is in a loop, a condition or a substitution.
    is_diverted: bool = False  # Some of what it prints goes to a file.
    options: str = ""  # All that `set`, or the shell's own line, has been given before it.

    @property
    def words(self) -> Words:
        return self.commands[-1] if self.commands else ("",)

    def has_on(self, option: re.Pattern[str]) -> bool:
        return option.findall(self.options)[-1:] == ["-"]


@dataclass(frozen=True)
class Stages:
    """A line's stages, in the order that they are written. Each method takes a position in it."""

    all: tuple[Stage, ...]

    def filters(self, position: int) -> tuple[Stage, ...]:
        """Return the stages that a stage's output is piped through."""
        end = position
        while self.all[end].join == "|" and end + 1 < len(self.all):
            end += 1
        return self.all[position + 1 : end + 1]

    def after(self, position: int) -> tuple[Stage, ...]:
        """Return the stages that follow a stage's pipeline."""
        return self.all[position + len(self.filters(position)) + 1 :]

    def join_after(self, position: int) -> str:
        return self.all[position + len(self.filters(position))].join

    def speaks_for_pipeline(self, position: int) -> bool:
        """Whether a stage's pipeline fails if the stage does."""
        stage = self.all[position]
        return not stage.is_enclosed and (stage.has_on(_PIPEFAIL) or not self.filters(position))

    def fails_line(self, position: int) -> bool:
        """Whether the line's exit code would show a failure of this stage."""
        if not self.speaks_for_pipeline(position):
            return False
        joins = [stage.join for stage in self.all[position:-1] if stage.join != "|"]
        if self.all[position].has_on(_ERREXIT) and self.join_after(position) == ";":
            return True
        return self.all[-1].join != "&" and all(join == "&&" for join in joins)


@lru_cache(256)
def stages_of(line: str) -> Stages:
    return Stages(tuple(_read(line[:_LONGEST], "", depth=2)))


def _read(line: str, options: str, depth: int) -> list[Stage]:
    found: list[Stage] = []
    for node, is_enclosed in _in_order(parser().parse(line.encode(errors="replace")).root_node):
        if node.type == "command" and len(found) < _MOST:
            text = source_of(node)
            stage = Stage(text, tuple(effects_of(text).commands), ";", is_enclosed, options=options)
            found += _stages_in(stage, depth)
            if stage.words[0] == "set":
                options += text.removeprefix("set")
        elif found and node.type in _JOINS:
            found[-1] = replace(found[-1], join=_JOINS[node.type])
        elif found and node.type == "file_redirect" and _DIVERTS.match(source_of(node)):
            found[-1] = replace(found[-1], is_diverted=True)
    return found


def _stages_in(stage: Stage, depth: int) -> list[Stage]:
    """Return a stage itself; or, if it is a shell that is given a line, that line's stages."""
    for words in stage.commands:
        if depth and _SHELL.fullmatch(" ".join(words[:-1])):
            inner = _read(words[-1], " ".join(words[:-1]), depth - 1)
            return [replace(one, is_enclosed=one.is_enclosed or stage.is_enclosed) for one in inner]
    # What it substitutes is listed after it, and is not what it runs.
    is_plain = "$(" not in stage.text and "`" not in stage.text
    return [stage if is_plain else replace(stage, commands=_own(stage.commands))]


def _own(commands: tuple[Words, ...]) -> tuple[Words, ...]:
    return tuple(words for words in commands if words[-1:] == commands[0][-1:])


def _in_order(root: "Node") -> Iterator[tuple["Node", bool]]:
    waiting = [(root, False)]
    while waiting:
        node, is_enclosed = waiting.pop()
        yield node, is_enclosed
        if node.type != "command":
            is_enclosed = is_enclosed or node.type in _ENCLOSING
            waiting += [(child, is_enclosed) for child in reversed(node.children)]

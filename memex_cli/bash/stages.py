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
_SHELL = re.compile(r"(ba|z)?sh( -\S+| pipefail)* -\w*c ")
_PIPEFAIL = re.compile(r"-\w*o pipefail")
_ERREXIT = re.compile(r"\bset -[a-z]*e|\bset -o errexit")


@dataclass(frozen=True)
class Stage:
    """One simple command of a line."""

    text: str
    commands: tuple[Words, ...]  # Itself, and then what each of its wrappers runs.
    join: str = ";"  # What stands between it and the next.
    is_enclosed: bool = False  # It is in a loop, a condition or a substitution.
    is_diverted: bool = False  # Some of what it prints goes to a file.

    @property
    def words(self) -> Words:
        return self.commands[-1] if self.commands else ("",)


@dataclass(frozen=True)
class Stages:
    """A line's stages, in the order that they are written. Each method takes a position in it."""

    all: tuple[Stage, ...]
    pipefail: bool
    errexit: bool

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
        return not self.all[position].is_enclosed and (self.pipefail or not self.filters(position))

    def fails_line(self, position: int) -> bool:
        """Whether the line's exit code would show a failure of this stage."""
        if not self.speaks_for_pipeline(position):
            return False
        joins = [stage.join for stage in self.all[position:-1] if stage.join != "|"]
        if self.errexit and self.join_after(position) == ";":
            return True
        return self.all[-1].join != "&" and all(join == "&&" for join in joins)


@lru_cache(256)
def stages_of(line: str) -> Stages:
    line = line[:_LONGEST]
    found = tuple(_read(line, depth=2))
    return Stages(found, bool(_PIPEFAIL.search(line)), bool(_ERREXIT.search(line)))


def _read(line: str, depth: int) -> list[Stage]:
    found: list[Stage] = []
    for node, is_enclosed in _in_order(parser().parse(line.encode(errors="replace")).root_node):
        text = source_of(node)
        if node.type == "command" and len(found) < _MOST:
            found += _stages_in(text, is_enclosed, depth)
        elif found and node.type in _JOINS:
            found[-1] = replace(found[-1], join=_JOINS[node.type])
        elif found and node.type == "file_redirect" and _DIVERTS.match(text):
            found[-1] = replace(found[-1], is_diverted=True)
    return found


def _stages_in(command: str, is_enclosed: bool, depth: int) -> list[Stage]:
    """Return a command's stage; or, for a shell that is given a line, that line's stages."""
    commands = tuple(effects_of(command).commands)
    for words in commands:
        shell = _SHELL.match(" ".join(words))
        if shell and depth:
            inner = _read(words[len(shell[0].split())], depth - 1)
            return [replace(one, is_enclosed=one.is_enclosed or is_enclosed) for one in inner]
    # What it substitutes is listed after it, and is not what it runs.
    is_plain = "$(" not in command and "`" not in command
    return [Stage(command, commands if is_plain else _own(commands), is_enclosed=is_enclosed)]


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

"""Tell which files a shell line prints, so that the ledger can list it as a read of them."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from memex_cli.bash.parse import parser, source_of

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST, _MOST = 4000, 8
_MENTIONED = re.compile(r"\b(cat|nl|sed|head|tail)\b")
# What may not have run, and a `cd` whose effect ends or cannot be told.
_UNSURE = re.compile(r"\|\||\(\s*cd\b|\bcd\s*(?:-|~|[;&\n]|\S*[$`])")
_PATH = re.compile(r"(?!-|\d+$|/dev/|/proc/)[\w@%+=,./ -]+")
_QUIET = re.compile(r"2>\s*(&1|/dev/null)")
_SED = re.compile(r"(\d{1,6})(?:,(\d{1,6}))?p;?")
_COUNT = re.compile(r"-(?:n ?|-lines[= ])?(\d{1,6})\b")


@dataclass(frozen=True)
class Printed:
    path: str  # From where the line starts, unless it is absolute.
    lines: tuple[int, int] | None = None  # Those asked for, if it says. The file may end sooner.
    is_alone: bool = True  # The line prints nothing else.
    is_whole: bool = False  # It prints all of the file.


def printed_by(line: str) -> list[Printed]:
    """List the files that a line prints.

    A file counts if its lines reach the output unchanged but for their numbers.
    """
    if len(line) > _LONGEST or not _MENTIONED.search(line) or _UNSURE.search(line):
        return []
    found: list[Printed] = []
    folder = ""
    try:
        pipelines = list(_pipelines(parser().parse(line.encode(errors="replace")).root_node))
    except (RecursionError, ValueError):
        return []
    for first, *rest in pipelines:
        if first[0] == "cd":
            folder = posixpath.join(folder, *first[1:2])
        elif all(map(_passes_lines, [first, *rest])):
            ranged = [words for words in (first, *rest) if words[0] not in ("cat", "nl")]
            lines = _range(ranged[0]) if len(ranged) == 1 else None
            found += [
                Printed(posixpath.normpath(posixpath.join(folder, path)), lines, True, not ranged)
                for path in _files(first)
            ]
    # The output does not say where one file ends, so a range would mislead.
    is_alone = len(found) == 1 == sum(first[0] != "cd" for first, *_ in pipelines)
    if is_alone:
        return found
    return [replace(one, lines=None, is_alone=False) for one in found[:_MOST]]


def _pipelines(node: "Node") -> Iterator[list[list[str]]]:
    """Yield the words of each command, by pipeline. What is redirected prints nothing."""
    if node.type == "command":
        yield [_words(node)]
    elif node.type == "pipeline":
        stages = [list(_pipelines(child)) for child in node.named_children]
        # The parser can take `cd a && cat f` for the first stage of a pipeline.
        yield from stages[0][:-1]
        if all(stages):
            yield [words for stage in stages for words in stage[-1]]
    elif node.type == "redirected_statement":
        body, *redirects = node.named_children
        inner = list(_pipelines(body))
        keeps_output = all(_QUIET.fullmatch(source_of(one)) for one in redirects)
        yield from inner if keeps_output else inner[:-1]
    elif node.type in ("program", "list", "subshell"):
        for child in node.named_children:
            yield from _pipelines(child)


def _words(command: "Node") -> list[str]:
    parts = (source_of(part) for part in command.children if part.type != "variable_assignment")
    return ["".join(shlex.split(part)) for part in parts] or [""]


def _passes_lines(words: list[str]) -> bool:
    if words[0] == "sed":
        return words[1:2] == ["-n"] and bool(re.fullmatch(r"[\d/$].*p;?", "".join(words[2:3])))
    return words[0] in ("cat", "nl", "head", "tail")


def _files(words: list[str]) -> list[str]:
    named = words[3:] if words[0] == "sed" else words[1:]
    if words[0] == "nl":  # Its options take words, as in `-b a`.
        named = named[-1:]
    return [word for word in named if _PATH.fullmatch(word) and not word.startswith("+")]


def _range(words: list[str]) -> tuple[int, int] | None:
    if words[0] == "sed":
        asked = _SED.fullmatch(words[2])
        if asked:
            return int(asked[1]), int(asked[2] or asked[1])
    if words[0] == "head":
        count = _COUNT.match(" ".join(words[1:]))
        if count:
            return 1, int(count[1])
    return None

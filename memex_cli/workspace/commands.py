"""Parse a shell line into the plain commands that it runs, if it does nothing else."""

import re
import shlex
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Words = tuple[str, ...]

_JOINED = {"program", "list", "pipeline", "redirected_statement"}
_OPERATORS = {"&&", "||", "|", ";"}
_HARMLESS_REDIRECT = re.compile(rb"[12]?>&[12]|(?:[12&]?>|<) ?/dev/null")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_LITERAL = re.compile(r"(?!~)(?!.*[=:]~)[\w@%+=:,./^~-]*")
# bash and the parser disagree on these, so a line that has one is never taken as understood.
_UNUSUAL = re.compile(r"[^\S \t\n]|[\x00-\x08\x7f]|\\\n")
_KEYWORDS = {"time", "coproc", "eval", "exec", "source", ".", "command", "builtin", "trap", "alias"}


class _NotPlainError(Exception):
    pass


@cache
def parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def plain_commands(line: str) -> list[Words] | None:
    """Return None for substitutions, variables, globs, redirections, loops and the like."""
    source = line.encode(errors="replace")
    root = parser().parse(source).root_node
    if root.has_error or _UNUSUAL.search(line) or source[root.end_byte :].strip():
        return None
    try:
        return _commands(root, source) or None
    except (_NotPlainError, RecursionError, ValueError):
        return None


def _commands(node: "Node", source: bytes) -> list[Words]:
    text = source[node.start_byte : node.end_byte]
    if node.type in _JOINED:
        return [words for child in node.children for words in _commands(child, source)]
    if node.type in _OPERATORS or (
        node.type == "file_redirect" and _HARMLESS_REDIRECT.fullmatch(text)
    ):
        return []
    if node.type != "command" or node.children[0].type != "command_name":
        raise _NotPlainError
    # With its quoted parts set aside, a plain command is literal words on one line.
    bare = _QUOTED.sub("q", text.decode())
    words = tuple(shlex.split(text.decode()))
    if not all(map(_LITERAL.fullmatch, re.split("[ \t]+", bare))) or words[0] in _KEYWORDS:
        raise _NotPlainError
    return [words]

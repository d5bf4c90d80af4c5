"""Parse a shell line into the plain commands that it runs, if it does nothing else."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Words = tuple[str, ...]

_JOINED = {"program", "list", "pipeline", "redirected_statement"}
_ENDED_BY_A_COMMAND = {"list", "pipeline", "negated_command", "redirected_statement"}
_TO_A_FILE = re.compile(r"(\d*|&)>(?!&\s*(-|\d+-?(\s|$)))")
_OPERATORS = {"&&", "||", "|", ";"}
_HARMLESS_REDIRECT = re.compile(rb"[12]?>&[12]|(?:[12&]?>|<) ?/dev/null")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_LITERAL = re.compile(r"(?!~)(?!.*[=:]~)[\w@%+=:,./^~-]*")
# bash and the parser disagree on these, so a line that has one is never taken as understood.
_UNUSUAL = re.compile(r"[^\S \t\n]|[\x00-\x08\x7f]|\\\n")
# These run their arguments, or stop being a program's name once their quotes are dropped.
_KEYWORD = re.compile(
    r"time|coproc|eval|exec|source|\.|command|builtin|trap|alias|.*=.*|%.*"
    r"|if|then|elif|else|fi|case|esac|for|select|while|until|do|done|in|function"
)
# What any other program does depends on what is piped to it, as with `sh` or `xargs rm`.
_FILTERS = {"head", "tail", "wc", "grep", "sort", "uniq", "cut", "tr", "cat", "nl", "jq"}


class _NotPlainError(Exception):
    pass


@cache
def parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def source_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def word_nodes(command: "Node") -> list["Node"]:
    """Return a command's name and arguments.

    The parser gives those that follow a redirection to the redirection, and that to the whole list
    or pipeline which the command ends.
    """
    words = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    node = command
    while (parent := node.parent) and parent.type in _ENDED_BY_A_COMMAND:
        if parent.type == "redirected_statement":
            words += _after_redirections(parent)
        elif node.end_byte != parent.end_byte:
            break
        node = parent
    return words


def _after_redirections(node: "Node") -> Iterator["Node"]:
    for redirect in node.children_by_field_name("redirect"):
        closes = any(child.type in (">&-", "<&-") for child in redirect.children)
        yield from redirect.children_by_field_name("destination")[0 if closes else 1 :]
        yield from redirect.children_by_field_name("argument")  # Of a here-document.
        yield from _after_redirections(redirect)


def output_file(redirect: "Node") -> "Node | None":
    """Return the word that names the file which a redirection writes, if it writes one."""
    is_output = _TO_A_FILE.match(source_of(redirect))
    return redirect.child_by_field_name("destination") if is_output else None


def plain_commands(line: str) -> list[Words] | None:
    """Return the words of each command in a line, or None if the line does more than run them.

    Substitutions, variables, globs, redirections, loops and the like count as more.
    """
    source = line.encode(errors="replace")
    root = parser().parse(source).root_node
    if root.has_error or _UNUSUAL.search(line):
        return None
    try:
        return list(_commands(root, source)) or None
    except (_NotPlainError, RecursionError, ValueError):
        return None


def _commands(root: "Node", source: bytes) -> Iterator[Words]:
    position = 0
    is_piped = False
    for node in _parts(root):
        if source[position : node.start_byte].strip():  # The parser takes `\ ` for a space.
            raise _NotPlainError
        text = source[node.start_byte : node.end_byte]
        position = node.end_byte
        if node.type == "command" and node.children[0].type == "command_name":
            words = _words(text.decode())
            if is_piped and words[0] not in _FILTERS:
                raise _NotPlainError
            is_piped = False
            yield words
        elif node.type in _OPERATORS:
            is_piped = node.type == "|"
        elif not (node.type == "file_redirect" and _HARMLESS_REDIRECT.fullmatch(text)):
            raise _NotPlainError
    if source[position:].strip():
        raise _NotPlainError


def _parts(node: "Node") -> list["Node"]:
    if node.type not in _JOINED:
        return [node]
    return [part for child in node.children for part in _parts(child)]


def _words(command: str) -> Words:
    """Split a command into words, or raise if it is not plain.

    With its quoted parts set aside, a plain command is literal words on one line.
    """
    bare = _QUOTED.sub("q", command)
    words = tuple(shlex.split(command))
    if not all(map(_LITERAL.fullmatch, re.split("[ \t]+", bare))) or _KEYWORD.fullmatch(words[0]):
        raise _NotPlainError
    return words

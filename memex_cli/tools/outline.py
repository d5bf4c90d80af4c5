"""Find a file's definitions or headings, and their lines. It goes by how they look."""

import re
from itertools import islice

from memex_cli.text import readable, tokens
from memex_cli.text.excerpts import lines_of

_WIDTH = 100
_OVERLOAD = 12  # Lines.
_MOST_LINES = 200_000
_MODIFIER = (
    r"(?:export|default|declare|pub(?:\([\w ]+\))?|public|private|protected|internal|static|final"
    r"|abstract|async|unsafe|override|open|data|sealed|local|const(?= fn| enum))"
)
_KEYWORD = (
    r"(?:def|defp|defmodule|class|function\*?|fn|func|fun|interface|struct|enum|trait|impl|mod"
    r"|module|namespace|object|record|type|typedef|union|macro_rules!|sub)"
)
_STATEMENT = r"(?:if|else|for|while|switch|catch|return|match|with|await|new|throw|try|do)\b"
_DEFINITION = re.compile(
    "|".join(
        [
            rf"\s*(?:{_MODIFIER} +)*{_KEYWORD}(?: +[\w(]|<)",
            r"(?:export +)?(?:const|let) +[\w$]+[^=]*=.*(?:=>|\bfunction\b|[({\[]$)",
            r"""\s*(?:describe|it|test)\(["'`]""",
            # A function or a method with no keyword, as in C, Java or a JavaScript class.
            rf"\s*(?!{_STATEMENT})\w[\w<>\[\],.:*& ]*\((?!.*(?:=>|\bfunction\b)).*\)[^;=()]*\{{$",
            rf"(?!{_STATEMENT})\w[\w<>:*& ]* [*&]*[\w:]+\([^;]*[),]$",
        ]
    )
)
_PARAMETERS = re.compile(r"((?<!func)\w)\(.*")
_GOES_ON = re.compile(r"\s*(?:$|[)\]{}])")
_HEADING = re.compile(r"#{1,4} +\S")
_SECTION = re.compile(r"""\[[^\]]+\]+$| {0,2}["']?[\w./-]+["']?: *[{\[]?$""")
_BY_SUFFIX = {
    **dict.fromkeys(("md", "mdx", "markdown"), _HEADING),
    **dict.fromkeys(("toml", "ini", "cfg", "yaml", "yml", "json"), _SECTION),
}


def outline(name: str, text: str, start: int, allowance: int) -> str:
    """Outline a text from the line `start` on. Inner definitions give way first, to fit."""
    pattern = _BY_SUFFIX.get(name.rpartition(".")[2].lower(), _DEFINITION)
    lines = islice(enumerate(lines_of(text), 1), start - 1, start + _MOST_LINES)
    short = ((number, line[:300].rstrip()) for number, line in lines)
    found = [(number, line) for number, line in short if pattern.match(line)]
    if not tokens.fits(_listed(found), allowance):  # Their names alone may fit.
        found = [(number, _PARAMETERS.sub(r"\1", line)) for number, line in found]
    depths = sorted({_depth(line) for _, line in found})
    while len(depths) > 1 and not tokens.fits(_listed(found), allowance):
        deepest = depths.pop()
        found = [(number, line) for number, line in found if _depth(line) < deepest]
    every = 1
    while every < len(found) and not tokens.fits(_listed(found[::every]), allowance):
        every *= 2
    note = f"\n[That is one in {every} of them.]" if every > 1 else ""
    return _listed(found[::every]) + note


def span_of(name: str, lines: list[str]) -> range:
    """Return the positions of a definition, such as `Parser.feed`; or none if there is none."""
    span = range(len(lines))
    *outer, inner = name.split(".")
    for word in outer:  # In Go or Rust, a method is not inside its type.
        span = _definition(word, lines, span) or span
    return _definition(inner, lines, span) or _definition(inner, lines, range(len(lines)))


def _definition(name: str, lines: list[str], within: range) -> range:
    """Find a definition by its name, and follow it for as long as its lines are indented."""
    word = re.escape(name)
    named = re.compile(rf"(?:func \([^)]*\) )?[^(=]*(?<![\w$.]){word}(?![\w$])")
    assigned = re.compile(rf"\s*(?:(?:export|const|let|var) +)*{word} *(?::[^=]*)?=[^=]")
    heads = [(n, lines[n][:300].rstrip()) for n in within if name in lines[n]]
    starts = [n for n, line in heads if _DEFINITION.match(line) and named.match(line)]
    starts = starts or [n for n, line in heads if assigned.match(line)]
    if not starts:
        return range(0)
    indent = _indent(lines[starts[0]])
    end = starts[0] + 1
    for start in starts[1:]:  # Overloads, or a property's setter, follow at once.
        if start - end < _OVERLOAD and _indent(lines[start]) == indent:
            end = start + 1
    while end < len(lines) and (_indent(lines[end]) > indent or _GOES_ON.match(lines[end])):
        end += 1
    return range(starts[0], end)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip(" \t#"))


def _listed(found: list[tuple[int, str]]) -> str:
    return "\n".join(f"{number}: {readable(line[:_WIDTH])}" for number, line in found)

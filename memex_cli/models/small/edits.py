"""Offer the lines that an edit may quote, and try an edit on a file's text before it is made."""

import re
import warnings

from memex_cli.tools.edits import indent_of

_LONGEST_LINE = 300  # Characters.
_MOST_NEIGHBOURS = 6
_LONGEST_FUNCTION = 16  # Lines.
# A line that defines a function, those indented below it, and the line that closes it, if any.
FUNCTION = re.compile(
    r"^([ \t]*)(?:\w+ )*(?:def|function|func|fn) .*(?:\n+\1[ \t].*)+(?:\n\1(?:\}|end$))?", re.M
)
_LEAD = re.compile(r"^\s*(?:return|yield|if|elif|while) |^[^=(]*[^=!<>(]= ")


def quotable_lines(text: str, in_view: str) -> list[str]:
    """List the lines that have been seen, each with enough above it to occur only once."""
    lines = text.replace("\r\n", "\n").split("\n")
    whole = "\n".join(lines)
    found: list[str] = []
    for number, line in enumerate(lines):
        if not line.strip() or len(line) > _LONGEST_LINE or line.strip() not in in_view:
            continue
        if whole.count(line.strip()) == 1:
            # It may start at the margin or at the first word, and must not be forced either way.
            found += [line.strip(), line.rstrip()]
            # Or at the expression. Held to whole lines, it would pick another that starts alike.
            ends = (line[lead.end() :].rstrip() for lead in _LEAD.finditer(line))
            found += [end for end in ends if len(end) > 3 and whole.count(end) == 1]
        else:
            found += _with_neighbours(lines, number, whole, in_view)
    return list(dict.fromkeys(found))


def quotable_functions(text: str, in_view: str) -> list[str]:
    """List the short functions that have been seen whole, from the margin and from their name."""
    whole = text.replace("\r\n", "\n")
    found: list[str] = []
    for match in FUNCTION.finditer(whole):
        lines = match[0].split("\n")
        if len(lines) <= _LONGEST_FUNCTION and all(line.strip() in in_view for line in lines):
            found += [one for one in (match[0], match[0].lstrip()) if whole.count(one) == 1]
    return list(dict.fromkeys(found))


def rewritten_function(text: str, in_view: str, content: str) -> str:
    """Return the function of a file that `content` is a new version of, if it is nothing else.

    A small model that means to change one function may give it as the whole file.
    """
    if not FUNCTION.fullmatch(content.strip("\n")):
        return ""
    head = content.partition("(")[0].strip()
    found = {
        function.lstrip()
        for function in quotable_functions(text, in_view)
        if function.partition("(")[0].strip() == head
    }
    return found.pop() if len(found) == 1 and text.strip() not in found else ""


def _with_neighbours(lines: list[str], number: int, whole: str, in_view: str) -> list[str]:
    """Return the shortest passages that start and that end with a line, and occur only once."""
    counts = range(_MOST_NEIGHBOURS + 1)
    found: list[str] = []
    below = (lines[number : number + count + 1] for count in counts)
    above = (lines[max(number - count, 0) : number + 1] for count in counts)
    for passages in (below, above):
        seen = ("\n".join(p) for p in passages if all(line.strip() in in_view for line in p))
        passage = next((one for one in seen if whole.count(one) == 1), "")
        found += [one for one in (passage, passage.lstrip()) if one and whole.count(one) == 1]
    return found


def fitted(path: str, text: str, old: str, new: str) -> str:
    """Indent `new` to stand where `old` does, whichever margin the model wrote it from."""
    line_start = text.rfind("\n", 0, text.find(old)) + 1
    line = text[line_start:]
    margin = indent_of(line)
    quoted_margin = indent_of(old)
    if not line.lstrip().startswith(old.lstrip().partition("\n")[0]):  # It quoted an expression.
        lead = line[: line.find(old)].lstrip()
        return new.strip().removeprefix(lead)
    if quoted_margin and new == old.lstrip():  # To move the line is all that it can mean.
        return new
    first, *rest = new.split("\n")
    as_written = "\n".join([quoted_margin + first.lstrip(" \t"), *rest])
    if indent_of(first) or not margin:
        is_plausible = bool(quoted_margin) or indent_of(first) != margin
        return new if is_plausible and not breaks(path, text, old, new) else as_written
    indented = [margin + one if one else "" for one in rest]
    shifted = "\n".join([quoted_margin + first, *indented])
    starts_at_left = any(one.strip() and not indent_of(one) for one in rest)
    choices = [shifted, as_written] if starts_at_left else [as_written, shifted]
    return next((one for one in choices if not breaks(path, text, old, one)), choices[0])


def breaks(path: str, text: str, old: str, new: str) -> str:
    """Say why a Python file that parses would not after an edit. It is empty if it still would."""
    if not path.endswith(".py") or (text and _syntax_error(text)):
        return ""
    return _syntax_error(text.replace(old, new))


def _syntax_error(source: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "the file", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error) or "it is too complex"
    return ""

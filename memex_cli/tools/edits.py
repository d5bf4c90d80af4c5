"""Replace one piece of a file's text, and leave every other character as it was."""

import difflib
import re
from collections.abc import Callable

from memex_cli.errors import ToolError
from memex_cli.secrets.redactor import PLACEHOLDER, Redactor
from memex_cli.text import plural, split_lines
from memex_cli.tools import lookalikes

_NEWLINE = re.compile(r"\r?\n")
_NUMBERED = re.compile(r" *(\d{1,9})(?:\t|$)")


def apply_edit(
    text: str, old: str, new: str, everywhere: bool, redact: Callable[[str], str]
) -> str:
    """Return the new text. Any part of it that an error quotes goes through `redact`."""
    if not old:
        raise ToolError("`old` is empty. To create or replace a whole file, use write_file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    matches, is_loose = _find(text, old, re.escape)
    is_alike = not matches and _may_look_alike(text, old)
    if is_alike:
        matches, is_loose = _find(text, old, lookalikes.pattern_of)
    if not matches:
        raise ToolError(f"`old` is not in the file.{closest(redact(text), old, '`old`')}")
    if len(matches) == 1 and not everywhere:
        matches += _overlapping(matches[0])
    # A dash alone, or one of many, may be meant as just that dash.
    if is_alike and (len(matches) > 1 or not any(map(str.isalnum, old))):
        raise ToolError(_only_alike(text, old, matches))
    if len(matches) > 1 and not everywhere:
        raise ToolError(_ambiguous(text, matches, redact))
    pieces = []
    position = 0
    for match in matches:
        fitted = lookalikes.respelled(new, old, match[0]) if is_alike else new
        if is_loose and fitted is not None:
            fitted = reindent(fitted, old, match[0])
        if fitted is None:
            shown = closest(redact(text), old, "`old`")
            raise ToolError(f"`old` is indented differently from the file.{shown}")
        pieces += [text[position : match.start()], _with_line_ends(fitted, match, text)]
        position = match.end()
    return "".join(pieces) + text[position:]


def refuse_placeholders(written: str, file: str, redactor: Redactor, advice: str) -> None:
    """Raise a `ToolError` if the model has written a placeholder that stands for a secret.

    One may be written only where the file spells it out, and no secret is shown the same way.
    """
    for placeholder in set(PLACEHOLDER.findall(written)):
        if not 0 < file.count(placeholder) == redactor.text(file).count(placeholder):
            raise ToolError(
                f"{placeholder} only stands for a secret, and writing it would destroy that. "
                f"{advice}"
            )


def _find(text: str, old: str, escape: Callable[[str], str]) -> tuple[list[re.Match[str]], bool]:
    """Return the matches of `old`, and whether they took overlooking its margins."""
    # Either kind of line end matches the other. The guard keeps a match out of the middle of one.
    pattern = r"(?:\r\n|(?<!\r)\n)".join(map(escape, _NEWLINE.split(old)))
    matches = list(re.finditer(pattern, text))
    if matches or not old.strip():
        return matches, False
    return list(re.finditer(_ignoring_margins(old, escape), text, re.MULTILINE)), True


def _overlapping(match: re.Match[str]) -> list[re.Match[str]]:
    """Return the match that starts within this one and goes on past it, if there is one."""
    other = match.re.search(match.string, match.start() + 1)
    return [other] if other and other.end() > match.end() else []


def _may_look_alike(text: str, old: str) -> bool:
    """Whether a search for look-alikes can succeed. This is far quicker than the search."""
    if (text.isascii() and old.isascii()) or not lookalikes.fold(old):
        return False
    folded = lookalikes.fold(text)
    return all(line.strip() in folded for line in lookalikes.fold(old).split("\n"))


def _only_alike(text: str, old: str, matches: list[re.Match[str]]) -> str:
    line = text.count("\n", 0, matches[0].start()) + 1
    named = _first_difference(_NEWLINE.split(old), _NEWLINE.split(matches[0][0]), "`old`")
    return (
        f"`old` is not in the file, but looks like {plural(len(matches), 'place')}, from line "
        f"{line}. Give more of the text around it, or the file's own characters.{named}"
    )


def _ambiguous(text: str, matches: list[re.Match[str]], redact: Callable[[str], str]) -> str:
    lines = redact(text).split("\n")
    numbers = dict.fromkeys(text.count("\n", 0, match.start()) for match in matches[:10])
    listed = "\n".join(f"line {number + 1}: {lines[number].strip()[:200]}" for number in numbers)
    return (
        f"`old` matches {plural(len(matches), 'place')}:\n{listed}\n"
        "Give more of the text around the one that you mean, or set `all`."
    )


def _ignoring_margins(old: str, escape: Callable[[str], str]) -> str:
    """Match the same whole lines, whatever white space starts or ends them."""
    lines = _NEWLINE.split(old)
    ending = r"(?=\r?$)"
    if lines[-1] == "":
        ending = r"\r?\n"
        lines = lines[:-1]
    cores = [escape(line.strip(" \t")) for line in lines]
    return "^" + r"\r?\n".join(rf"[ \t]*+{core}[ \t]*+" for core in cores) + ending


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def reindent(new: str, old: str, found: str) -> str | None:
    """Indent `new` as the file does, or return None if that would take a guess."""
    pairs = {
        (indent_of(written), indent_of(actual))
        for written, actual in zip(_NEWLINE.split(old), _NEWLINE.split(found), strict=True)
        if written.strip()
    }
    actual = dict(pairs)
    if len(actual) < len(pairs):
        return None
    lines = []
    for line in _NEWLINE.split(new):
        indent = indent_of(line)
        known = max((known for known in actual if indent.startswith(known)), key=len, default=None)
        if not line.strip() or (not indent and known is None):
            lines.append(line)
        elif known is None or (indent != known and "\t" in actual[known] and " " in indent):
            return None
        else:
            lines.append(actual[known] + line[len(known) :])
    return "\n".join(lines)


def _with_line_ends(new: str, match: re.Match[str], text: str) -> str:
    """Keep the end of each line that stays, and give new lines that of their neighbours."""
    nearby = _NEWLINE.search(text, match.start()) or _NEWLINE.search(text)
    if nearby is None:
        return new
    found, ends = _NEWLINE.split(match[0]), _NEWLINE.findall(match[0])
    lines = _NEWLINE.split(new)
    chosen = [nearby[0]] * (len(lines) - 1)
    if len(set(ends)) > 1:
        matcher = difflib.SequenceMatcher(None, found[:-1], lines[:-1])
        for _, was, _, start, end in matcher.get_opcodes():
            chosen[start:end] = [ends[min(was + n, len(ends) - 1)] for n in range(end - start)]
    return "".join(line + end for line, end in zip(lines, [*chosen, ""], strict=True))


def closest(text: str, old: str, name: str) -> str:
    """Show the lines most like `old`, so that the next try can copy them. `name` stands for it."""
    lines = _NEWLINE.split(text)
    wanted = _NEWLINE.split(old.strip("\r\n"))
    if _has_line_numbers(wanted, lines):
        return (
            f" The lines of {name} start with the number and the tab that read_file puts before "
            "each line. Those are not in the file, so leave them out."
        )
    anchor = max(range(len(wanted)), key=lambda number: len(wanted[number].strip()))
    stripped = [line.strip()[:200] for line in lines[:20_000]]
    near = difflib.get_close_matches(wanted[anchor].strip()[:200], stripped, n=1, cutoff=0.5)
    if not near:
        return f" Read the file, and copy {name} from it exactly."
    start = max(stripped.index(near[0]) - anchor, 0)
    excerpt = "\n".join(line[:400] for line in lines[start : start + min(len(wanted), 20)])
    tabs = " (it has tabs)" if "\t" in excerpt and "\t" not in old else ""
    named = _first_difference(wanted, lines[start : start + 20], name)
    return f" The closest text{tabs}, at line {start + 1}, is:\n{excerpt}{named}"


def _has_line_numbers(wanted: list[str], lines: list[str]) -> bool:
    """Whether lines were copied with their numbers. A copy may start after the first number."""
    if len(wanted) > 1 and not _NUMBERED.match(wanted[0]):
        wanted = wanted[1:]
    numbers = [_NUMBERED.match(line) for line in wanted]
    if not all(numbers) or not any("\t" in line for line in wanted):
        return False
    rest = {line.partition("\t")[2].strip() for line in wanted} - {""}
    # In a table whose own rows start with a number, what follows it is not the start of a line.
    return any(line.lstrip().startswith(tuple(rest)) for line in lines)


def _first_difference(wanted: list[str], lines: list[str], name: str) -> str:
    pairs = zip(wanted, lines, strict=False)
    named = (lookalikes.difference(written, actual, name) for written, actual in pairs)
    return next((f"\n{one}" for one in named if one), "")


def describe_change(before: str, after: str, name: str) -> tuple[str, int, int]:
    """Return a unified diff, and the first and last line of the new text that it shows."""
    old, new = split_lines(before), split_lines(after)
    diff = list(difflib.unified_diff(old, new, name, name))
    headers = (re.match(r"@@ \S+ \+(\d+)(?:,(\d+))? @@", line) for line in diff)
    hunks = [header for header in headers if header]
    if not hunks:
        return "Only a redacted secret differs.\n", 1, 0
    start = int(hunks[0][1])
    last_start, last_length = int(hunks[-1][1]), int(hunks[-1][2] or 1)
    end = last_start + last_length - 1
    return "".join(line if line.endswith("\n") else f"{line}\n" for line in diff[2:]), start, end

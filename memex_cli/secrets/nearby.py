"""Find a value close to a secret's name, whatever syntax or sentence joins the two.

Closeness is weak evidence, so only a value that stands out from words, names and ids counts.
"""

import re
from collections.abc import Iterator

from memex_cli.secrets.names import is_about, words_of
from memex_cli.secrets.spans import NEXT_LINE, line_before
from memex_cli.secrets.values import is_generated, stands_out

_REACH = 120  # Characters.
_VALUE = r"""(?P<value>[^\s"'`,;()\[\]{}<>\\|]{8,8000}+)(?![(\[{<\\]\w)"""
# Between a name and its value may stand signs, a number, a few short words or a nested `value:`.
_NEARBY = re.compile(
    rf"""(?>(?: [ \t"'`*:=>()\[\]{{}}|\\]
           | (?<=[ (\[])(?!import|as\b)(?:[A-Za-z]{{1,7}}|\d{{1,2}})\b(?=[ :=)\]])
           | (?<=[:\[]){NEXT_LINE}
             (?:-[ ]|(?<=-)[ ]|(?:value|default|plain\w*):[ ]|(?=["'])) ){{1,12}})
         {_VALUE}""",
    re.VERBOSE,
)
_NEXT_ITEM = re.compile(
    rf"""["']?(?:,[ ]?|[ ][-=]>[ ]|,{NEXT_LINE}(?=["'])|{NEXT_LINE}(?:-|(?<=-))[ ])["']?
         (?![\w.-]{{1,40}}+(?:["']?[ ]?:|=[^=\s"'])){_VALUE}""",
    re.VERBOSE,
)
# A string that has no name of its own, and is not one.
_ARGUMENT = re.compile(r"""(?<![=:>\w])(?<![=:>] )(["'])(?P<value>[^\s"'\\]{8,200}+)\1(?! ?[:=])""")
# A sentence that announces a secret, which follows alone on a line or after the colon.
_ANNOUNCED = re.compile(
    rf"""[^\n:]{{0,{_REACH}}}+:(?:[ ]|(?:{NEXT_LINE}){{1,3}}){_VALUE}[ ]*(?:[\r\n]|\Z)"""
)
# The `value` of the record, element or call that the name is in, or the body of a form's part.
_ITS_VALUE = re.compile(
    rf"""(?: (?:(?!\n[ +]*-|</|(?i:name|key)["']?[ ]?[:=])[^}})\]]){{0,{_REACH}}}?
             [Vv]alue["']?[ ]?[:=>][ ]?["']?
           | "\r?\n\r?\n ){_VALUE}""",
    re.VERBOSE,
)
# A word with both cases and a digit, anywhere in the next lines.
_JUMBLE = re.compile(
    r"""(?<=[\s"'`=>])(?=\w)(?=[^\s"'`A-Z]*+[A-Z])(?=[^\s"'`\d]*+\d)(?=[^\s"'`a-z]*+[a-z])"""
    r"""(?P<value>[\w!@#$%^&*+~?/-]{8,}+=*+)(?![.:(\[]\S)"""
)
# It has a digit in place of a letter, or a symbol, and is no identifier.
_DISGUISED = re.compile(r"(?=.*\W)(?:.*[A-Za-z]\d[a-z].*|[A-Z].*[!@#$^*].*)")
_ID_OR_PATH = re.compile(r"[a-z]{2,10}_[A-Za-z0-9]+|.*/.*")
_NEXT_WORD = re.compile(r" ([a-z]{2,12})\b")
_OWN_NAME = re.compile(r"""([A-Za-z_-]+)\\?["']?[ ]?[:= ][ ]*\\?["']?\Z""")
_TYPE = re.compile(r"_*(?:[A-Z]{1,4}\d?)?(?>(?:[A-Z][a-z]{2,}+[A-Z]{0,3}?\d?){2,})")


def near(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value around the name at that place."""
    following = _NEXT_WORD.match(text, end)
    if following and is_about([following[1]]):  # As in "token count".
        return
    for pattern in (_NEARBY, _ANNOUNCED, _ITS_VALUE):
        match = pattern.match(text, end)
        place = _standing_out(match) if match else None
        if match and place:
            yield place
            yield from rest_of_list(text, match.end("value"))
            return
    first = start - len(line_before(text, start)[-_REACH:])
    last = end + len(text[end : end + _REACH].partition("\n")[0])
    yield from filter(None, map(_standing_out, _ARGUMENT.finditer(text, first, last)))
    # Logs speak of tokens all the time, and have ids on the next line.
    is_telling = re.search("(?i)passw|secret", text[start:end])
    yield from _odd_words(text, end, end + _REACH if is_telling else last)


def _odd_words(text: str, start: int, last: int) -> Iterator[tuple[int, int]]:
    """Yield the jumbled words that start between two places and are not named as something else."""
    for match in _JUMBLE.finditer(text, start, last + _REACH):
        if match.start() >= last or match.end() == last + _REACH:
            return
        is_odd = is_generated(match[0]) or _DISGUISED.fullmatch(match[0])
        is_fact = _names_a_fact(text[max(match.start() - 40, start) : match.start()])
        place = _standing_out(match)
        if place and is_odd and not (is_fact or _ID_OR_PATH.fullmatch(match[0])):
            yield place


def rest_of_list(text: str, position: int) -> Iterator[tuple[int, int]]:
    """Yield the values that follow a secret in a list, or replace it as in `"old" -> "new"`."""
    match = _NEXT_ITEM.match(text, position)
    while match:
        place = _standing_out(match)
        if not place:
            return
        yield place
        match = _NEXT_ITEM.match(text, match.end())


def _names_a_fact(before: str) -> bool:
    """Whether what follows has a name of its own, such as `id` or `user`."""
    name = _OWN_NAME.search(before)
    return bool(name and is_about(words_of(name[1])[-1:]))


def _standing_out(match: re.Match[str]) -> tuple[int, int] | None:
    """Return the start and end of a match's value, if it stands out and is no type's name."""
    start = match.start("value")
    value = match["value"].rstrip(".")
    is_type = _TYPE.fullmatch(value) and match.string[start - 1] not in "\"'"
    return (start, start + len(value)) if stands_out(value) and not is_type else None

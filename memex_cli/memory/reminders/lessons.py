"""The `mistake` rule for notes: a bank entry or a memory warns of just what a call would do.

A warning names a command or a piece of code in backticks, as in "use `make check`, not `pytest`".
To say only that something failed is none, since work goes on until it passes.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from memex_cli.events import Call, Index
from memex_cli.memory.compaction.touches import replacements_in
from memex_cli.memory.reminders.failures import Command
from memex_cli.memory.reminders.remarks import Remark, quoted

_SNIPPET = re.compile(r"`([^`\n]{2,200})`")
_WARNS = re.compile(
    r"(?i)\b(?:avoid|never|not|don'?t|instead of|rather than)"
    r"(?: (?:run|running|use|using|call|calling|write|writing|add|import|with|plain|a|bare))*:? $"
)
_GOES_WRONG = re.compile(
    r"(?i) (?:\w+ ){0,3}?(?:fail(?:s|ed)|hangs|hung|breaks|broke|crashe[sd]|times out|timed out"
    r"|(?:overwr|corrupt|destroy|wipe|clobber)\w*|is broken|(?:does|did|will)(?: not|n't) work)\b"
)
_ADVISES = re.compile(r"(?i)\b(?:use|run|try|instead|works? is)[:,]? (?:with )?$")
_WORKS = re.compile(r"(?i) (?:instead|works|worked)\b")
_PLACEHOLDER = re.compile(r"\S*(?:<[\w -]+>|…)\S*|(?<!\S)\.\.\.(?!\S)")
_REPORTING = {"-q", "-v", "-vv", "-x", "-s", "--quiet", "--verbose"}
_SHORTEST_CODE = 6  # Characters.


@dataclass(frozen=True)
class Note:
    index: Index
    text: str
    whose: str  # Such as "A note of the memory model".


@lru_cache(1024)
def _snippets(text: str) -> tuple[list[str], list[str]]:
    """Return the snippets that a text warns of, and the others."""
    matches = list(_SNIPPET.finditer(text))
    warned = [match for match in matches if _WARNS.search(text[: match.start()])]
    failing = [match for match in matches if _GOES_WRONG.match(text, match.end())]
    others = [match for match in matches if match not in warned + failing]
    advises = (_ADVISES.search(text[: m.start()]) or _WORKS.match(text, m.end()) for m in others)
    if any(advises):
        warned += failing
    return [match[1] for match in warned], [match[1] for match in others]


def lesson(call: Call, line: str, notes: Iterable[Note]) -> Iterable[Remark]:
    """Yield a remark for each note that warns of a call. `line` is its command, if it has one."""
    command = Command(line)
    edits = [edit for _, edit in replacements_in(call)]
    old = "\n".join(edit.old for edit in edits)
    new = "\n".join([*(edit.new for edit in edits), str(call.arguments.get("content", ""))])
    for note in notes:
        warned, advised = _snippets(note.text)
        if line:
            is_warned = _warns_of(command, _commands(warned), _commands(advised))
        else:
            is_warned = any(_is_code(one) and one in new and one not in old for one in warned)
        if is_warned:
            said = f"{note.whose} ({note.index}) warns of this. It may be wrong:"
            yield Remark(note.index, (said, quoted([note.text], 500)), (note.index,))


def signs_in(text: str) -> Iterable[str]:
    """Yield, for each warning in a note, the words that a call must have to fit it."""
    for snippet in _snippets(text)[0]:
        yield snippet
        yield from (command.bare.line for command in _commands([snippet]))


def _commands(snippets: list[str]) -> list[Command]:
    return [Command(_PLACEHOLDER.sub("", one)) for one in snippets]


def _warns_of(command: Command, warned: list[Command], advised: list[Command]) -> bool:
    """Whether a command fits a warning better than it fits any advice."""
    fits_advice = max((_fit(one, command) for one in advised), default=0)
    for bad in warned:
        cures = [one.options - bad.options for one in advised if _fit(bad, one)]
        if any(cure and cure <= command.options for cure in cures):
            continue
        # Where an option is the cure, other arguments make no other command.
        if _fit(bad.bare if any(cures) else bad, command) <= fits_advice:
            continue
        # Until a way is known that works, a new option may be that way.
        if advised or command.options <= bad.options | _REPORTING:
            return True
    return False


def _fit(snippet: Command, command: Command) -> int:
    """Count a snippet's words if the command has them all, each given to the same program."""
    for head, words in snippet.stages:
        program = head.split()[0]
        if not any(own.split()[0] == program and words <= has for own, has in command.stages):
            return 0
    return len(snippet.words)


def _is_code(snippet: str) -> bool:
    return len(snippet) >= _SHORTEST_CODE and bool(re.search(r"[(.=_]|^import ", snippet))

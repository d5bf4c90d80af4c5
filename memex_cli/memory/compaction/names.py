"""A back-of-book index: where the project's identifiers are among the hidden steps."""

import math
import re
from dataclasses import dataclass
from operator import attrgetter

from memex_cli.bash.file_reads import printed_by
from memex_cli.events import Event, Index, Output, Part, Reply, WithOutput
from memex_cli.text import tokens
from memex_cli.text.terminal import on_screen

_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w{3,59}\b", re.ASCII)
_COMPOUND = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|^E[A-Z]{4,11}$")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NOISE = re.compile(r"[0-9a-f]{7}(?<![a-f]{7})|\d{4}|^[a-z][A-Z]{3}$")  # A hash, or a PNG's chunk.
_DEPENDENCY = re.compile(
    r"node_modules|(?:site|dist)-packages|\bvendor/|\.cargo/registry|/pkg/mod/|/\.m2/|/lib/python\d"
)
# Words are cut out first and judged afterwards, which keeps the scan linear on any input.
_WORD = re.compile(r"[\w./:@%+=~-]++", re.ASCII)
_NO_NAME = re.compile(r"[^/]*/|[\w.-]+\.(?:py|go|rs|[jt]sx?|java|md|txt|json|log)\b|[\w+=]{61}")
_DEFINITION = re.compile(
    r"\b(?:def|class|func|fn|function|type|struct|enum|interface|trait|const|let|var|define)"
    r" +(?:\([^()\n]{0,80}\) *)?(\w+)|^(?:export )?(\w+) *:?=",
    re.MULTILINE | re.ASCII,
)
_STRAY = re.compile("[\ufffd\udc80-\udcff]")
_SCANNED = 200_000  # Characters from each end of an output.
_KEPT = 20_000
_HALF_LIFE = 120  # Steps.
_USED = 4  # A name in a call counts as this many in outputs.
_CROWD = 40  # An output with more names than this says less about each.


@dataclass(slots=True)
class _Name:
    text: str
    index: Index
    defined: bool = False
    # Its weight's logarithm, carried back to step 0. All weights decay alike, so this ranks them.
    rank: float = -math.inf

    def add(self, weight: float, step: int) -> None:
        age = step / _HALF_LIFE
        self.rank = math.log2(math.exp2(self.rank - age) + weight) + age


def names_in(text: str) -> list[str]:
    """List the compound identifiers in a text, each once, but for those in paths and addresses."""
    words = (word for word in dict.fromkeys(_WORD.findall(text)) if not _NO_NAME.match(word))
    names = dict.fromkeys(_IDENTIFIER.findall(" ".join(words)))
    return [name for name in names if _COMPOUND.search(name) and _is_spoken(name)]


def _is_spoken(name: str) -> bool:
    """Whether a name is made of words, as a hash or a piece of base64 is not."""
    return not _NOISE.search(name) and len(name) >= 2.5 * len(_SYLLABLE.findall(name))


def _own_lines(text: str) -> str:
    """Leave out colours, binary data, and the lines that are about dependencies."""
    if "\0" in text or len(_STRAY.findall(text[:2000])) > 20:
        return ""
    text = on_screen(text).text
    if not _DEPENDENCY.search(text):
        return text
    lines = text.split("\n")
    # Python's traceback quotes a frame's code on the line after its path.
    after = [False, *(bool(_DEPENDENCY.search(line)) and 'File "' in line for line in lines)]
    pairs = zip(lines, after, strict=False)
    return "\n".join(line for line, quotes in pairs if not (quotes or _DEPENDENCY.search(line)))


def _reads_dependency(output: Output) -> bool:
    subject = output.subject
    is_read = output.file or (output.job and printed_by(subject))
    return bool(is_read and _DEPENDENCY.search(subject))


def strings_in(value: object) -> list[str]:
    """List the strings among a call's arguments."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


class Names:
    def __init__(self) -> None:
        self._names: dict[str, _Name] = {}
        self._step = 0
        self._order: list[_Name] | None = None  # A compaction writes its drafts from one ranking.

    def observe(self, event: Event, text: str) -> None:
        """Take in an event; `text` is its archived output, if it has one."""
        self._order = None
        if isinstance(event, Reply):
            self._step = event.step
            used = "\n".join(strings_in([call.arguments for call in event.calls]))
            for name in names_in(_own_lines(used[:_SCANNED])):
                self._weigh(name, _USED, event.index)
        elif isinstance(event, WithOutput) and not event.output.recalled:
            if len(text) > 2 * _SCANNED:
                text = "\n".join([text[:_SCANNED], event.output.preview, text[-_SCANNED:]])
            text = "" if _reads_dependency(event.output) else _own_lines(text)
            found = names_in(text)
            defined = {match[1] or match[2] for match in _DEFINITION.finditer(text)}
            weight = min(1, math.sqrt(_CROWD / max(len(found), 1)))
            for name in found:
                known = self._weigh(name, weight * (2 if name in defined else 1), event.index)
                if name in defined or not known.defined:
                    known.index = event.index
                    known.defined = name in defined
        if len(self._names) > 2 * _KEPT:
            self._names = {known.text: known for known in self._ranked(_KEPT)}
            self._order = None

    def _weigh(self, name: str, weight: float, index: Index) -> _Name:
        known = self._names.setdefault(name, _Name(name, index))
        known.add(weight, self._step)
        return known

    def _ranked(self, most: int) -> list[_Name]:
        if self._order is None:
            self._order = sorted(self._names.values(), key=attrgetter("rank"), reverse=True)
        return self._order[:most]

    def write(self, in_view: str, room: int) -> list[Part]:
        """List the best names that fit, leaving out those that the model can see anyway."""
        title = "Names in the archive, by index:"
        if room <= 0:
            return []
        visible = set(_IDENTIFIER.findall(in_view))
        groups: dict[Index, list[str]] = {}
        room -= tokens.recount(title) + 1
        for known in self._ranked(max(room, 0) // 2 + len(visible)):
            name = known.text
            if name in visible:
                continue
            opening = 0 if known.index in groups else tokens.recount(f"\n{known.index}:")
            room -= opening + max(tokens.recount(f" {name}"), 1)
            if room < 0:
                break
            groups.setdefault(known.index, []).append(name)
        ordered = sorted(groups.items(), key=lambda group: group[0].number)
        lines = [f"{index}: {' '.join(names)}" for index, names in ordered]
        return [Part("index", "\n".join([title, *lines]))] if lines else []

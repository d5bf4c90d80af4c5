"""What the log shows of one file's text: the lines that were read, with later edits applied.

Lines are matched by their content, since their numbers shift with every edit.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import NamedTuple

from memex_cli.memory.compaction.touches import Replacement, Touch

MOST_LINES = 20_000
_FRAGMENTS = 40
_NUMBERED = re.compile(r" *(\d{1,7})(?:[\t→]|$)")
_LEFT_OUT = re.compile(
    r"…\d+ (tokens|chars) truncated…|^Total output lines: \d+$|^\[(Showing lines|\d+ more lines)"
)
_TELLING = 8  # Characters. A shorter line, such as a brace, could be anywhere.
_SAME_PLACE = 0.7  # The share of lines that two copies of one stretch have in common.
_GROWTH = 80  # Lines that may have come in between two known ones, and still count as known.


class Line(NamedTuple):
    text: str
    step: int  # When it was last read or written.
    is_edited: bool = False


@dataclass(frozen=True)
class Fragment:
    """Consecutive lines of a file."""

    start: int  # The first one's number, as far as is known; else 0.
    lines: list[Line]
    is_whole: bool = False
    is_doubtful: bool = False  # Only the disk can say which of these lines the file has now.

    @property
    def end(self) -> int:
        return self.start + len(self.lines)

    def part(self, first: int, last: int) -> "Fragment":
        start = self.start + first if self.start else 0
        return Fragment(start, self.lines[first:last], is_doubtful=self.is_doubtful)


@dataclass
class KnownText:
    fragments: list[Fragment] = field(default_factory=list)  # The oldest first.

    def add(self, touch: Touch, step: int) -> None:
        match touch.how:
            case "read":
                self._read(touch, step)
            case "written":
                self.fragments = [Fragment(1, _lines(touch.content, step, True), is_whole=True)]
            case "edited":
                for replacement in touch.replacements:
                    self._replace(replacement, step)
            case "deleted":
                self.fragments = []
            case "changed" | "printed":
                if touch.changes:
                    self.doubt()
                lines = [one for run in _runs(touch, step) for one in run.lines]
                lines = [one._replace(is_edited=touch.changes) for one in lines]
                self.fragments.append(Fragment(0, lines, is_doubtful=True))
        self.fragments = [one for one in self.fragments if one.lines][-_FRAGMENTS:]

    def doubt(self) -> None:
        self.fragments = [replace(one, is_doubtful=True) for one in self.fragments]

    def _read(self, touch: Touch, step: int) -> None:
        edited = {one.text for old in self.fragments for one in old.lines if one.is_edited}
        edited = set(filter(_is_telling, edited))
        runs = _runs(touch, step)
        if touch.is_whole:
            self.fragments = []
        for run in runs:
            lines = [Line(one.text, step, one.text in edited) for one in run.lines]
            self._cut_out(lines)
            self.fragments.append(Fragment(run.start, lines, touch.is_whole and len(runs) == 1))

    def _cut_out(self, lines: list[Line]) -> int:
        """Drop older copies of some lines, and return the number at which the last began."""
        positions = {one.text.strip(): n for n, one in enumerate(lines) if _is_telling(one.text)}
        start = 0
        kept = []
        for old in self.fragments:
            offset = _offset(old.lines, positions, len(lines))
            if offset is None:
                kept.append(old)
                continue
            start = max(old.start + offset, 1) if old.start else 0
            kept += [old.part(0, max(offset, 0)), old.part(offset + len(lines), len(old.lines))]
        self.fragments = [one for one in kept if one.lines]
        return start

    def _replace(self, change: Replacement, step: int) -> None:
        old, new = change.old.replace("\r\n", "\n"), change.new.replace("\r\n", "\n")
        is_applied = False
        for position in reversed(range(len(self.fragments))):
            before = self.fragments[position]
            after = _replaced(before, old, new, change.everywhere, step)
            if after:
                self._shift(before.end, len(after.lines) - len(before.lines))
                self.fragments[position] = after
                is_applied = is_applied or not before.is_doubtful
        if is_applied:
            return
        # It spans two fragments, matched only loosely, or lies where nothing was read.
        start = self._cut_out(_lines(old, step))
        gone = set(filter(_is_telling, map(str.strip, old.split("\n"))))
        gone -= set(map(str.strip, new.split("\n")))
        self.fragments = [
            replace(one, is_doubtful=True) if _holds_any(one, gone) else one
            for one in self.fragments
        ]
        self.fragments.append(Fragment(start, _lines(new, step, True)))

    def _shift(self, since: int, by: int) -> None:
        for position, one in enumerate(self.fragments):
            if one.start >= since and one.start:
                self.fragments[position] = replace(one, start=max(one.start + by, 1))

    def as_logged(self) -> list[Fragment]:
        """Return the fragments that nothing in the log has put in doubt, in the file's order."""
        sure = (one for one in self.fragments if not one.is_doubtful)
        return sorted(sure, key=lambda one: one.start or MOST_LINES)

    def as_on_disk(
        self, current: list[str], takes_changes: bool, more: Iterable[int] = ()
    ) -> list[Fragment]:
        """Return the known lines that a file still has, under their true numbers.

        With `takes_changes`, what has come in their place or in between counts as known too.
        So do the positions in `more`.
        """
        matcher = SequenceMatcher(None, b=[line.strip() for line in current])
        known = {position: Line(current[position], 0) for position in more}
        for fragment in self.fragments:
            matcher.set_seq1([one.text.strip() for one in fragment.lines])
            for position, line in _aligned(fragment, matcher, current, takes_changes):
                earlier = known.get(position, line)
                step = max(earlier.step, line.step)
                known[position] = Line(current[position], step, earlier.is_edited or line.is_edited)
        found: list[Fragment] = []
        for position in sorted(known):
            if not found or found[-1].end != position + 1:
                found.append(Fragment(position + 1, []))
            found[-1].lines.append(known[position])
        return found


def file_lines(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n") if text else []
    return [line.removesuffix("\r") for line in lines[:MOST_LINES]]


def _lines(text: str, step: int, is_edited: bool = False) -> list[Line]:
    return [Line(line, step, is_edited) for line in file_lines(text)]


def _is_telling(line: str) -> bool:
    return len(line.strip()) >= _TELLING


def _holds_any(fragment: Fragment, lines: set[str]) -> bool:
    return any(one.text.strip() in lines for one in fragment.lines)


def _runs(touch: Touch, step: int) -> list[Fragment]:
    """Split what a read returned into runs of the file's lines, less any numbers and notes."""
    texts = file_lines(touch.text)
    numbers = [_NUMBERED.match(text) for text in texts]
    is_numbered = not touch.is_bare and sum(map(bool, numbers)) > 0.7 * len(texts)
    runs = [Fragment(touch.span.start or int(touch.is_whole), [])]
    for text, number in zip(texts, numbers, strict=True):
        if is_numbered and number:
            if runs[-1].end != int(number[1]):
                runs.append(Fragment(int(number[1]), []))
            runs[-1].lines.append(Line(text[number.end() :], step))
        elif is_numbered or (not touch.is_bare and _LEFT_OUT.search(text)):
            runs.append(Fragment(0, []))
        else:
            runs[-1].lines.append(Line(text, step))
    return [run for run in runs if run.lines]


def _offset(old: list[Line], positions: dict[str, int], length: int) -> int | None:
    """Return where among older lines some newer ones would begin, if the two overlap."""
    texts = [one.text.strip() for one in old]
    votes = Counter(n - positions[text] for n, text in enumerate(texts) if text in positions)
    if not votes:
        return None
    [(offset, _)] = votes.most_common(1)
    overlap = list(filter(_is_telling, texts[max(offset, 0) : offset + length]))
    shared = sum(text in positions for text in overlap)
    return offset if shared >= _SAME_PLACE * len(overlap) else None


def _replaced(old: Fragment, was: str, now: str, everywhere: bool, step: int) -> Fragment | None:
    """Apply an edit to a fragment, if that holds the text to replace."""
    text = "".join(f"{one.text}\n" for one in old.lines)
    if not was or was not in text:
        return None
    if not everywhere and text.count(was) > 1:  # A patch may go by more than its text.
        return replace(old, is_doubtful=True)
    lines = list(old.lines)
    for match in reversed(list(re.finditer(re.escape(was), text))):
        begin = text.rfind("\n", 0, match.start()) + 1
        first = text.count("\n", 0, begin)
        count = was.count("\n") + 1
        rest = "\n".join(one.text for one in lines[first : first + count])
        after = text[begin : match.start()] + now + rest[match.end() - begin :]
        lines[first : first + count] = [Line(one, step, True) for one in after.split("\n")]
    return replace(old, lines=lines)


def _aligned(
    fragment: Fragment, matcher: "SequenceMatcher[str]", current: Sequence[str], takes_changes: bool
) -> Iterator[tuple[int, Line]]:
    """Yield each position in the current text that a fragment covers, with what is known of it."""
    changed = Line("", max(one.step for one in fragment.lines), is_edited=True)
    blocks = [
        (old, new, size)
        for old, new, size in matcher.get_matching_blocks()
        if fragment.is_whole or any(map(_is_telling, current[new : new + size]))
    ]
    for old, new, size in blocks:
        yield from enumerate(fragment.lines[old : old + size], new)
    if not takes_changes or not (fragment.start or fragment.is_whole):
        return
    old_end = new_end = 0
    if not fragment.is_whole and blocks:  # It reaches as far past its last matches as it did.
        old, new, size = blocks[-1]
        rest = len(fragment.lines) - old - size
        blocks.append((len(fragment.lines), min(new + size + rest, len(current)), 0))
        new_end = max(blocks[0][1] - blocks[0][0], 0)
    for old, new, size in blocks:
        if fragment.is_whole or new - new_end <= old - old_end + _GROWTH:
            yield from ((position, changed) for position in range(new_end, new))
        old_end, new_end = old + size, new + size

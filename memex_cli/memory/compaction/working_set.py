"""The working set: the current text of the code that is most likely to be edited next.

Each file's known text is cut into blocks, the blocks are ranked, and the best that fit are shown.
If the model has asked for code in its summary, that is shown instead.
Their text is taken from the disk.
"""

import math
import posixpath
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from memex_cli.bash.effects import effects_of
from memex_cli.events import Event, Part, Reply, Summary, UserMessage, WithOutput
from memex_cli.memory.compaction.coverage import bare_lines
from memex_cli.memory.compaction.known_text import Fragment, KnownText, file_lines
from memex_cli.memory.compaction.touches import Touch
from memex_cli.memory.compaction.wishes import NOTHING, Wish, wishes_in
from memex_cli.prompts import prompt
from memex_cli.text import backticks, count_lines, readable, tokens

_FILES = 40
_SHORTEST, _LONGEST = 12, 28  # Lines of a block.
_WIDEST = 1000  # Characters. A file with longer lines is data, or was generated.
_SCANNED = 20_000  # Characters of each recent text.
_WORD = re.compile(r"[A-Za-z_]\w{3,}")
_RARE = 4  # The most blocks that a telling word is in.
_HEADING, _TITLE = 16, 50  # Tokens: for a stretch's heading and fences, and for the part's title.
_NOT_CODE = re.compile(
    r"^/|\.(log|out|err|csv|tsv|jsonl|lock|ipynb)$|(^|/)(node_modules|site-packages|\.git)/"
)
_MOVES_FILES = re.compile(
    r"git (stash|reset --hard|checkout (?!-b)|switch (?!-c)|pull|merge |rebase|apply|cherry-pick)"
)
# A block's score: for rare words that it shares with recent text, for itself, and for its file.
_IN_REQUEST, _IN_PROSE, _IN_OUTPUT = 1.1, 0.8, 1.2
_EDITED, _OPENS_FILE, _AGE = 1.2, 0.4, 0.1
_NEIGHBOURS = 0.6
_FILE_EDITED, _FILE_IN_SUMMARY, _FILE_AGE, _FILE_SIZE = 0.5, 0.3, 0.3, 0.2


@dataclass(frozen=True)
class Disk:
    """Where the current text of files comes from."""

    # Returns a file's text as the model may see it, by the name that the tools give it; or nothing.
    read: Callable[[str], str]
    is_open: bool = False  # No policy could refuse a read, so files not yet opened may be shown.


@dataclass
class _Block:
    name: str
    fragment: Fragment
    order: int  # Neighbours in a file have consecutive numbers.
    text: str
    score: float = 0
    wish: int | None = None  # The place among the model's wishes of the first that it serves.

    @property
    def step(self) -> int:
        return max(line.step for line in self.fragment.lines)

    @property
    def is_edited(self) -> bool:
        return any(line.is_edited for line in self.fragment.lines)

    def adds_to(self, visible: set[str]) -> bool:
        return not visible.issuperset(bare_lines(self.text))


class WorkingSet:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._files: dict[str, KnownText] = {}  # The most recently touched last.
        self._step = 0
        self._request = self._summary = ""
        self._prose: deque[str] = deque(maxlen=4)
        self._outputs: deque[str] = deque(maxlen=3)
        self._has_erasure = False
        self._lengths: dict[str, int] = {}  # Of the files on the disk, in lines.
        self._wishes: list[Wish] = []  # Those of a summary that no step has followed.
        self._ranked: list[_Block] = []

    def observe(self, event: Event, touches: list[Touch]) -> None:
        self._has_erasure |= event.erased
        match event:
            case UserMessage():
                self._request = event.text[:_SCANNED]
            case Summary():
                self._summary = event.text[:_SCANNED]
                self._wishes = wishes_in(event.text)
            case Reply():
                self._step = event.step
                self._wishes = []
                if event.text.strip():
                    self._prose.append(event.text[:_SCANNED])
            case _ if isinstance(event, WithOutput) and not event.output.file:
                if event.output.job:
                    self._doubt_after(event.output.subject)
                if not touches:
                    self._outputs.append(event.output.preview[:_SCANNED])
        for touch in touches:
            self._add(touch)

    def _doubt_after(self, command: str) -> None:
        """Doubt the files that a script or git may have changed."""
        effects = effects_of(command)
        moves = any(_MOVES_FILES.match(" ".join(words)) for words in effects.commands)
        for name, known in self._files.items():
            if moves or (effects.has_writing_script and name in command):
                known.doubt()

    def _add(self, touch: Touch) -> None:
        if not (touch.text or touch.content):  # It says that something changed, and not what.
            for name, known in self._files.items():
                if name == touch.name or name.startswith(f"{touch.name}/") or touch.name == ".":
                    known.add(touch, self._step)
            return
        if _NOT_CODE.search(touch.name):
            return
        known = self._files.pop(touch.name, KnownText())
        known.add(touch, self._step)
        self._files[touch.name] = known
        if len(self._files) > _FILES:
            del self._files[next(iter(self._files))]

    def prepare(self) -> None:
        """Read the files and rank their blocks, once for all the drafts of a compaction."""
        blocks = list(self._blocks())
        wished = [block for block in blocks if block.wish is not None]
        # The model knows better than any score, and more code would only take room.
        if wished or self._wishes == [NOTHING]:
            self._ranked = sorted(wished, key=lambda block: (block.wish, block.order))
        else:
            self._ranked = self._rank(blocks)

    def is_wished(self, name: str) -> bool:
        return any(block.name == name and block.wish is not None for block in self._ranked)

    def wished_size(self, in_view: str) -> int:
        """Return the room that the code which the model asked for would take."""
        visible = set(bare_lines(in_view))
        wished = (one for one in self._ranked if one.wish is not None and one.adds_to(visible))
        size = sum(tokens.recount(block.text) + _HEADING for block in wished)
        return size + 2 * _TITLE if size else 0

    def write(self, in_view: str, room: int) -> list[Part]:
        """Show the best blocks that fit, leaving out those that the model can see anyway."""
        title = prompt("working_set")
        room -= tokens.recount(title) + 1
        if room <= 0:
            return []
        if any(block.wish is not None for block in self._ranked):
            room -= _TITLE  # For the note on what does not fit.
        visible = set(bare_lines(in_view))
        chosen: dict[int, _Block] = {}
        for block in self._ranked:
            if room < 2 * _HEADING:
                break
            size = tokens.recount(block.text) + 1
            neighbours = (block.order - 1 in chosen) + (block.order + 1 in chosen)
            size += (1 - neighbours) * (_HEADING + tokens.count(block.name))
            if size <= room and block.adds_to(visible):
                chosen[block.order] = block
                room -= size
        ordered = enumerate(sorted(chosen))
        runs = groupby(ordered, key=lambda pair: pair[1] - pair[0])
        stretches = [self._stretch([chosen[order] for _, order in run]) for _, run in runs]
        wished = (one for one in self._ranked if one.wish is not None and one.order not in chosen)
        lacking = list(dict.fromkeys(one.name for one in wished if one.adds_to(visible)))
        if lacking:
            stretches.append(f"Not all that you asked for fits, of: {', '.join(lacking[:8])}")
        return [Part("working set", "\n".join([title, *stretches]))] if stretches else []

    def _blocks(self) -> Iterator[_Block]:
        order = 0
        for name, known in (self._files | self._unopened()).items():
            end = -1
            fragments, wished = self._fragments(name, known)
            for fragment in (part for one in fragments for part in _by_wish(one, wished)):
                order += fragment.start != end
                end = fragment.end if fragment.start else -1
                for piece in _pieces(fragment):
                    order += 1
                    if all(len(line.text) <= _WIDEST for line in piece.lines):
                        text = readable("\n".join(line.text for line in piece.lines))
                        yield _Block(name, piece, order, text, wish=wished.get(piece.start))

    def _unopened(self) -> dict[str, KnownText]:
        """Return the files that the model has asked for and never opened, if it may have them."""
        if not self._disk.is_open:
            return {}
        paths = (posixpath.normpath(wish.path) for wish in self._wishes)
        return {
            path: KnownText()
            for path in paths
            if not (_NOT_CODE.search(path) or any(_is_named(name, path) for name in self._files))
        }

    def _fragments(self, name: str, known: KnownText) -> tuple[list[Fragment], dict[int, int]]:
        """Return a file's text, and by their numbers the lines that each wish asks for."""
        text = self._disk.read(name)
        self._lengths[name] = count_lines(text)
        lines = file_lines(text)
        wished = {
            position + 1: place
            for place, wish in reversed(list(enumerate(self._wishes)))
            if _is_named(name, wish.path)
            for position in wish.lines_in(lines)
        }
        # What the user had forgotten may still be in the file, and must not come back from there.
        if self._has_erasure:
            return known.as_on_disk(lines, takes_changes=False), wished
        return known.as_on_disk(lines, True, (number - 1 for number in wished)), wished

    def _rank(self, blocks: list[_Block]) -> list[_Block]:
        """Order the blocks by how likely each is to be edited next."""
        words = [set(_WORD.findall(block.text)) for block in blocks]
        counts = Counter(word for some in words for word in some)
        recent = [
            (_IN_REQUEST, self._request),
            (_IN_PROSE, "\n".join([self._summary, *self._prose])),
            (_IN_OUTPUT, "\n".join(self._outputs)),
        ]
        for weight, text in recent:
            rare = {word for word in _WORD.findall(text) if 0 < counts[word] <= _RARE}
            for block, own in zip(blocks, words, strict=True):
                block.score += weight * min(math.fsum(1 / counts[word] for word in own & rare), 1)
        for _, group in groupby(blocks, key=lambda block: block.name):
            self._score_file(list(group))
        return sorted(blocks, key=lambda block: -block.score)

    def _score_file(self, blocks: list[_Block]) -> None:
        ages = [max(self._step - block.step, 0) for block in blocks]
        shared = -_FILE_AGE * math.log1p(min(ages)) - _FILE_SIZE * math.log(len(blocks))
        if any(block.is_edited for block in blocks):
            shared += _FILE_EDITED
        if blocks[0].name.rpartition("/")[2] in self._summary:
            shared += _FILE_IN_SUMMARY
        for block, age in zip(blocks, ages, strict=True):
            block.score += shared - _AGE * math.log1p(age)
            if block.is_edited:
                block.score += _EDITED
            if block.fragment.start == 1:
                block.score += _OPENS_FILE
        # Whole stretches read better than scraps, so each block leans towards its neighbours.
        own = [block.score for block in blocks]
        for position, block in enumerate(blocks):
            near = own[max(position - 1, 0) : position + 2]
            block.score += _NEIGHBOURS * (fmean(near) - block.score)

    def _stretch(self, blocks: list[_Block]) -> str:
        """Show neighbouring blocks as one, in a fence that nothing in them can close."""
        name, first, last = blocks[0].name, blocks[0].fragment.start, blocks[-1].fragment.end - 1
        text = "\n".join(block.text for block in blocks)
        if (first, last) == (1, self._lengths[name]):
            place = ", whole"
        else:
            place = f", lines {first}:{last} of {self._lengths[name]}"
        fence = backticks(text)
        return f"{name}{place}\n{fence}\n{text}\n{fence}"


def _is_named(name: str, path: str) -> bool:
    """Whether a path in a wish means a file. It may leave out the folders."""
    return f"/{name}".endswith(f"/{path}")


def _by_wish(fragment: Fragment, wished: dict[int, int]) -> Iterator[Fragment]:
    """Cut a fragment where a wish begins or ends."""
    positions = range(len(fragment.lines))
    for _, run in groupby(positions, key=lambda position: wished.get(fragment.start + position)):
        within = list(run)
        yield fragment.part(within[0], within[-1] + 1)


def _pieces(fragment: Fragment) -> Iterator[Fragment]:
    """Cut a fragment into blocks, each where a paragraph begins with the least indentation."""
    texts = [line.text for line in fragment.lines]

    def depth(position: int) -> tuple[bool, int]:
        text = texts[position]
        opens_paragraph = text.strip() and not texts[position - 1].strip()
        return not opens_paragraph, len(text) - len(text.lstrip())

    first = 0
    while len(texts) - first > _LONGEST:
        last = min(
            range(first + _SHORTEST, min(first + _LONGEST, len(texts) - _SHORTEST)), key=depth
        )
        yield fragment.part(first, last)
        first = last
    yield fragment.part(first, len(texts))

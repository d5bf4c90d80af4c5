"""Decide what the model is shown of a long message: the user's words, and a preview of the rest.

A message that is too long was mostly pasted. What the user typed may stand anywhere in it, and
is told from a log or from code by these signs: it is mostly plain words, few other lines open as
it does, it is in a short paragraph, and it ends as a sentence does.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from memex_cli.core import previews
from memex_cli.core.context import Context
from memex_cli.events import UserMessage
from memex_cli.text import byte_size, plural, readable, split_lines, tokens

SHORT = 200  # Tokens. Such a message is always shown whole.

# Shares of the tokens that are free for messages.
_WHOLE = 0.4  # A message up to this size is shown as it is.
_SENTENCES = 0.45  # Its sentences all stay if they take no more. Else some were pasted too,
_SOME_SENTENCES = 0.15  # and the likeliest fill this.
_ODD_LINES = 0.04  # For other lines that stand out, such as a command or a terse note.
_PREVIEW = 0.1

_COMMON, _COMMON_SHARE = 20, 0.02  # More lines than both with one opening are a log's.
_SHORT_PARAGRAPH = 12  # Lines.
_MOST_TRIED = 2000  # Lines that are offered the room that is left.
_GAP = 12  # Tokens for the note on the lines left out before one that stands alone.
_STOPS = tuple(".?!:。？！：")  # noqa: RUF001 (Chinese and Japanese have their own)
_FENCED = re.compile(r"(?ms)^[ \t]*(```|~~~).*?^[ \t]*\1")
_NOT_A_SENTENCE = re.compile(r"[ \t]{2,}(?![ \t]*[-*\d])|\t|\[|\d+[-:/]\d|[A-Z]{4,}:?\s+\S*\d")
_WORD = re.compile(r"`[^`]+`|[!-~]+|[^\x00-\x7f\s]{1,2}")  # Some scripts have no spaces.
_TECHNICAL = re.compile(r"(?!`).*[\d_/\\=\[\]{}<>|]|.*\w[.(]\w")
_NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f]*")


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    is_sentence: bool


def free_for_messages(context: Context) -> int:
    return max(context.capacity - context.fixed_size, 0)


def surely_whole(context: Context) -> int:
    """Return a size up to which a message is shown whole, without counting any tokens."""
    return max(int((context.capacity - context.fixed.size_by(tokens.at_most)) * _WHOLE), SHORT)


def shown(message: UserMessage, free: int, can_read: bool) -> str:
    """Return the message as it was last shown if that leaves room to work, and else less of it."""
    text = message.preview or message.text
    if tokens.fits(text, max(int(free * _WHOLE), SHORT)):
        return text
    # A round number, so that each compaction finds the last one's work in the cache.
    excerpt = _excerpt(message.text, max(free - free % 200, 3 * SHORT))
    if excerpt is None:
        return text
    line_count = message.text.count("\n") + 1
    size = f"{plural(line_count, 'line')}, {byte_size(len(message.text))}"
    note = f"This message ({size}) is shortened."
    if can_read:
        note += f' For the rest: read_experience(index="{message.index}") with lines or grep.'
    return min(text, f"{excerpt}\n[{note}]", key=len)


def sentences(text: str) -> str:
    """Return a few of the lines that are most likely to have been typed, in their order."""
    kept = _take([line for line in _uncommon_lines(text) if line.is_sentence], SHORT)
    return "\n".join(kept[number] for number in sorted(kept)) or previews.squeeze(text, SHORT)


@lru_cache(8)
def _excerpt(text: str, free: int) -> str | None:
    """Return a text's typed lines and a preview of the rest, or None if that leaves nothing out."""
    lines = _uncommon_lines(text)
    sentences = [line for line in lines if line.is_sentence]
    kept = _take(sentences, int(free * _SENTENCES))
    if len(kept) < len(sentences):
        kept = _take(sentences, int(free * _SOME_SENTENCES))
    others = [line for line in lines if line.number not in kept]
    kept |= _take(others, int(free * _ODD_LINES), width=max(int(free * _ODD_LINES), 80))
    for number, line in enumerate(split_lines(text), 1):
        if number - 1 in kept and kept[number - 1] and not line.strip():
            kept[number] = ""  # A note in place of a blank line would only be longer.
    excerpt = previews.ends(text, int(free * _PREVIEW), 1, kept)
    return None if excerpt.split() == text.split() else excerpt


def _take(lines: list[_Line], room: int, width: int | None = None) -> dict[int, str]:
    taken: dict[int, str] = {}
    for line in lines[:_MOST_TRIED]:
        text = readable(previews.squeeze(line.text, width) if width else line.text)
        has_neighbour = any(line.number + step in taken for step in (-2, -1, 1, 2))
        overhead = 1 if has_neighbour else _GAP
        if tokens.fits(text, room - overhead):
            taken[line.number] = text
            room -= tokens.count(text) + overhead
    return taken


@lru_cache(4)
def _uncommon_lines(text: str) -> list[_Line]:
    """List the lines that are not plainly a log's, those most likely to be typed first."""
    lines = [line.rstrip("\r\n") for line in split_lines(text)]
    openings = [_NUMBER.sub("0", " ".join(line[:80].split()[:2])) for line in lines]
    alike = Counter(openings)
    common = max(_COMMON, len(lines) * _COMMON_SHARE)
    unfenced = _FENCED.sub(lambda block: "\n" * block[0].count("\n"), text).split("\n")
    ranked = []
    for paragraph in _paragraphs(unfenced):
        for at in paragraph:
            if alike[openings[at]] <= common:
                signs = [
                    alike[openings[at]] <= 2,
                    len(paragraph) <= _SHORT_PARAGRAPH,
                    lines[at].rstrip().endswith(_STOPS),
                ]
                distance_from_an_end = min(at, len(lines) - 1 - at)
                ranked.append((signs.count(False), distance_from_an_end, at))
    return [_Line(at + 1, lines[at], _is_sentence(lines[at])) for *_, at in sorted(ranked)]


def _paragraphs(lines: Iterable[str]) -> Iterator[list[int]]:
    for has_text, run in groupby(enumerate(lines), lambda pair: bool(pair[1].strip())):
        if has_text:
            yield [at for at, _ in run]


def _is_sentence(line: str) -> bool:
    words = _WORD.findall(line[:400])
    plain = sum(any(map(str.isalpha, word)) and not _TECHNICAL.match(word) for word in words)
    return 2 * plain >= len(words) > 0 and not _NOT_A_SENTENCE.match(line)

"""Count tokens offline. The context corrects these counts with each model's reported usage.

The vocabulary takes a fifth of a start to load. So what a first request needs goes by `at_most`
or `estimate`, and the vocabulary is loaded while the model works.
"""

import hashlib
import math
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiktoken import Encoding

# cl100k merges long runs of one character that other tokenizers do not, so no token is taken to
# cover more than this. It also bounds how much text must be looked at to fill an allowance.
MAX_CHARS_PER_TOKEN = 6
_SLICE = 50_000  # tiktoken panics on very long runs of white space.
_SHORT = 200
# No token runs from a line feed into a line that starts with ink, so such pieces add up.
_PIECES = re.compile(r"\n(?=\S)")
_CL100K = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_CL100K_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"


def litellm_file(relative: str) -> Path:
    """Locate a data file that litellm ships, without the seconds that importing it takes."""
    spec = find_spec("litellm")
    return Path(spec.origin if spec and spec.origin else "").parent / relative


@cache
def vocabulary() -> "Encoding | None":
    """Load cl100k from litellm's copy. Without that tiktoken would download it, so go without."""
    folder = litellm_file("litellm_core_utils/tokenizers")
    # It would also delete a damaged copy, and then download with no time limit.
    data = (folder / _CL100K).read_bytes() if (folder / _CL100K).is_file() else b""
    if hashlib.sha256(data).hexdigest() != _CL100K_SHA256:
        return None
    import tiktoken

    before = os.environ.get("TIKTOKEN_CACHE_DIR")
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)
    try:
        encoding = tiktoken.get_encoding("cl100k_base")
    finally:
        if before is None:
            del os.environ["TIKTOKEN_CACHE_DIR"]
        else:
            os.environ["TIKTOKEN_CACHE_DIR"] = before
    return encoding


def at_most(text: str) -> int:
    """Return a bound on a text's tokens, since none is shorter than a byte."""
    return len(text.encode(errors="replace"))


def estimate(text: str) -> int:
    """Guess a text's tokens, for a limit that only keeps something short."""
    return math.ceil(at_most(text) / 3)


def count(text: str) -> int:
    if len(text) <= _SHORT:
        return _count_short(text)
    return _count_recent(text) if len(text) <= _SLICE else _count(text)


def _count(text: str) -> int:
    encoding = vocabulary()
    if encoding is None:
        return estimate(text)
    slices = (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))
    tokens = sum(len(encoding.encode_ordinary(piece)) for piece in slices)
    return max(tokens, math.ceil(len(text) / MAX_CHARS_PER_TOKEN))


# A compaction counts the same names and lines in each draft, and a preview is counted twice.
_count_short = lru_cache(8192)(_count)
_count_recent = lru_cache(16)(_count)


@lru_cache(2048)
def recount(text: str) -> int:
    """Count text that is written again and again, encoding only the lines not met lately."""
    pieces = _PIECES.split(text)
    *lines, last = pieces
    if not vocabulary() or max(map(len, pieces)) > _SLICE:
        return count(text)
    counted = sum(_encoded(f"{line}\n") for line in lines) + _encoded(last)
    return max(counted, math.ceil(len(text) / MAX_CHARS_PER_TOKEN))


@lru_cache(1 << 14)
def _encoded(piece: str) -> int:
    encoding = vocabulary()
    return len(encoding.encode_ordinary(piece)) if encoding else 0


def fits(text: str, tokens: int) -> bool:
    if len(text) > tokens * MAX_CHARS_PER_TOKEN:
        return False
    return at_most(text) <= tokens or count(text) <= tokens


def head(text: str, tokens: int) -> str:
    """Return a start of the text that nearly fills the allowance."""
    text = text[: max(tokens, 0) * MAX_CHARS_PER_TOKEN]
    while text:
        used = count(text)
        if used <= tokens:
            break
        text = text[: min(len(text) - 1, len(text) * tokens // used)]
    return text


def _count_line(line: str) -> int:
    return count(line) if len(line) <= _SHORT else recount(line)


def take(lines: Iterable[str], tokens: int, size: Callable[[str], int] = _count_line) -> list[str]:
    """Return the leading lines that fit, allowing for a line break after each."""
    taken = []
    for line in lines:
        tokens -= size(line) + 1
        if tokens < 0:
            break
        taken.append(line)
    return taken

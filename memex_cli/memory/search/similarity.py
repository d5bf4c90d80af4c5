"""How alike two short texts are: by meaning if there is an embedder, and by their words."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from memex_cli.memory.search.words import ROOT, alike, is_latin, stems
from memex_cli.text import hash_of

# Nearly every task has some of these, so sharing them says nothing.
_WORKADAY = stems(
    "fix add make write create update change implement "
    "file code bug new work run repository project"
)
_COMMON, _FEW = 0.1, 8  # A word in over this share of the texts, and over so many, says nothing.
_PASSAGE = re.compile(r"\S(?:.{0,499}\Z|.{100,499}(?:\n|[.!?。] ?)|.{100,499}\s|.{499})", re.DOTALL)
_PROSE = re.compile(r"\b(?:the|a|to|and|is|it|I|we|please|should)\b")
_EMBEDDED = 40  # Passages of a query.
_SHORT = 4  # Words. In a text no longer than this, one that is shared is telling.
_RARE = 2  # Texts.
_ONE_WORD = 0.4  # Enough to bring up a fact, but not to call two tasks alike.


class Comparer(Protocol):
    def similarity(self, query: str, blobs: Sequence[str]) -> dict[str, float] | None: ...


def similarity(searcher: Comparer, query: str, texts: Sequence[str]) -> dict[str, float]:
    """Score stored texts from 0 to 1, each by the passage of the query that it is most like.

    Words count too, as an embedder is poor at names. The default one reads only the Latin script,
    and finds any two texts in another alike.
    """
    own = {text: stems(text) - _WORKADAY for text in dict.fromkeys(texts) if text}
    counts = Counter(stem for some in own.values() for stem in some)
    common = {stem for stem, count in counts.items() if count > max(_COMMON * len(own), _FEW)}
    holders: dict[str, list[str]] = {}
    for text, some in own.items():
        some -= common
        for root in {stem[:ROOT] for stem in some}:
            holders.setdefault(root, []).append(text)
    scores = dict.fromkeys(own, 0.0)
    passages = _PASSAGE.findall(query) or [query]
    for passage in passages:
        asked = stems(passage) - _WORKADAY - common
        for text in {text for stem in asked for text in holders.get(stem[:ROOT], ())}:
            score = _by_words(asked, own[text])
            if not score and not is_latin(text):  # With no embedder to help, a rare word must do.
                is_rare = any(counts[stem] <= _RARE for stem in alike(own[text], asked))
                score = _ONE_WORD if is_rare else 0.0
            if score > _ONE_WORD or len(passages) == 1:  # A long text shares some word by chance.
                scores[text] = max(scores[text], score)
    blobs = {hash_of(text): text for text in own if is_latin(text)}
    for passage in filter(is_latin, _sample(passages)):
        for blob, cosine in (searcher.similarity(passage, list(blobs)) or {}).items():
            scores[blobs[blob]] = max(scores[blobs[blob]], cosine)
    return scores


def _sample(passages: list[str]) -> list[str]:
    """Return the passages to embed: all, or of a very long text those most like prose."""
    if len(passages) <= _EMBEDDED:
        return passages
    first, *middle, last = passages
    middle.sort(key=lambda passage: -len(_PROSE.findall(passage)))
    return [first, last, *middle[: _EMBEDDED - 2]]


def _by_words(asked: set[str], own: set[str]) -> float:
    common = len(alike(own, asked))
    fewest = min(len(asked), len(own))
    if common < 2:
        return _ONE_WORD if common and fewest <= _SHORT else 0.0
    return 0.25 + 0.6 * min(common / fewest, 1) if common * 5 >= fewest else 0.0

"""Turn what someone typed into full-text queries, and find its words in a text."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from memex_cli.text import valid
from memex_cli.text.excerpts import around

_COMMON = re.compile(
    "the|and|for|was|were|what|which|when|where|who|how|why|did|does|that|this|with|from|are|has"
    "|have|you|our|its|earlier|been|being|had|would|could|should|will|can|his|her|hers|their|they"
    "|them|she|him|there|than|then|about|into|any|some|but|your|whom|whose|these|those"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
_IDENTIFIER = re.compile(r"\w_|_\w|[a-z][A-Z]|\w\w(?:[./]|::)[A-Za-z]|[A-Za-z]-?\d\d")
_POSSESSIVE = re.compile(r"(?<=\w{3})['\u2019]s$")
_NEAR = 400  # Characters.
_QUESTION = 4  # Terms.
_MAX_TERMS, _MAX_PHRASE, _SNIPPET_LINES, _SNIPPET_WIDTH = 32, 300, 3, 200


@dataclass(frozen=True)
class Needle:
    """Text to find in any case: one run of characters, or several that stand close together."""

    words: tuple[str, ...]
    reach: int = 0  # The most characters between two of them.

    @property
    def is_indexed(self) -> bool:
        """Whether it is long enough for a trigram, as many Chinese words are not."""
        return len(self.words[0]) >= 3

    @cached_property
    def _longest_first(self) -> list[str]:
        return sorted(map(folded, self.words), key=len, reverse=True)  # One may begin another.

    def count(self, lowered: str) -> int:
        """Count it in a text that has been `folded`."""
        words = self._longest_first
        if len(words) == 1 or not all(word in lowered for word in words):
            return min(map(lowered.count, words))
        found = list(re.finditer("|".join(map(re.escape, words)), lowered))
        count = 0
        run = {found[0][0]}
        for before, match in pairwise(found):
            run = {*run, match[0]} if match.start() - before.end() <= self.reach else {match[0]}
            if run == set(words):
                count, run = count + 1, set()
        return count


class Query:
    def __init__(self, query: str) -> None:
        query = valid(query).replace("\0", " ").strip()
        words = [_POSSESSIVE.sub("", word.strip("\"'`?!,.;:()") or word) for word in query.split()]
        words = list(dict.fromkeys(words))
        telling = [
            word
            for word in words
            if not _COMMON.fullmatch(word.lower()) and (len(word) >= 3 or not word.isascii())
        ]
        self._terms = (telling or words)[:_MAX_TERMS]
        self._phrase = (query.strip("\"'`") or query)[:_MAX_PHRASE].lower()
        self._identifiers = [term.lower() for term in self._terms if _IDENTIFIER.search(term)]

    def prose(self) -> list[str]:
        """List the terms that are ordinary words, rather than names or numbers."""
        plain = (term for term in self._terms if not _IDENTIFIER.search(term))
        return [term for term in plain if not any(map(str.isdigit, term))]

    def all_in(self, text: str) -> bool:
        text = text.lower()
        return all(term.lower() in text for term in self._terms)

    def coverage(self, text: str) -> float:
        """Return the largest share of the terms, by their roots, that a few lines have together."""
        text = text.lower()
        places: list[tuple[int, str]] = []
        for root in set(map(_root, self._terms)):
            found = islice(re.finditer(re.escape(root), text), 20)
            places += ((match.start(), root) for match in found)
        places.sort()
        most = end = 0
        for start, (position, _) in enumerate(places):
            while end < len(places) and places[end][0] < position + _NEAR:
                end += 1
            most = max(most, len({root for _, root in places[start:end]}))
        return most / max(len(self._terms), 1)

    def weight_in(self, text: str) -> tuple[int, int]:
        """Rank a text by its exactness, and then by how much of the terms it has."""
        lowered = text.lower()
        return self.exactness(text), sum(
            len(term) for term in self._terms if _root(term) in lowered
        )

    def terms(self) -> list[Needle]:
        needles = [Needle((term,)) for term in self._terms]
        for term in self._terms:
            # `user_name` also finds `userName`. A part too short to check would loosen the match.
            parts = _parts(term)
            if len(parts) > 1 and parts == _WORD.findall(term):
                needles.append(Needle(tuple(parts), len(term)))
        return needles

    def words(self) -> str:
        # The word index drops punctuation, so `c++` would find every lone c.
        return " OR ".join(quote(t) for t in self._terms if sum(map(str.isalnum, t)) >= 3)

    def phrase(self) -> list[Needle]:
        return [Needle((self._phrase,))] if len(self._phrase) >= 3 else []

    def identifiers(self) -> list[Needle]:
        return [Needle((name,)) for name in self._identifiers if name != self._phrase]

    def exactness(self, text: str) -> int:
        """Give 2 for the whole query as typed, 1 for one of its identifiers, else 0."""
        text = text.lower()
        if _stands_in(self._phrase, text):
            return 2
        return int(any(_stands_in(identifier, text) for identifier in self._identifiers))

    def snippet(self, text: str) -> tuple[int, str]:
        """Return the offset of the best line, and the best few lines in order."""
        lines = text.split("\n")
        lowered = [line.lower() for line in lines]
        words = {word.lower() for term in self._terms for word in (term, *_parts(term))}
        everything = text.lower()
        # The word index matches `painting` to `painted`, and this finds that line again.
        words = {w if w in everything or len(w) < 5 else w[: max(4, len(w) - 3)] for w in words}
        # A word that is on few lines says more about which line was meant.
        counts = {word: sum(word in line for line in lowered) for word in words}
        weights = {word: 1 / count for word, count in counts.items() if count}
        scores = [sum(weights[word] for word in weights if word in line) for line in lowered]
        ranked = sorted(range(len(lines)), key=lambda number: -scores[number])[:_SNIPPET_LINES]
        best = [number for number in ranked if scores[number] * 2 >= scores[ranked[0]]]

        following = (n for n in range(ranked[0] + 1, len(lines)) if lines[n].strip())
        if (
            len(self._terms) >= _QUESTION
        ):  # The answer is often just after the words that it asks with.
            best += islice(following, 2)

        def clip(number: int) -> str:
            rarest = max(weights, key=lambda w: (w in lowered[number], weights[w], w), default="")
            return around(lines[number], lowered[number].find(rarest), _SNIPPET_WIDTH).strip()

        return ranked[0], "\n".join(dict.fromkeys(clip(number) for number in sorted(set(best))))


def folded(text: str) -> str:
    """Lower a text as the trigram index does, which has one sigma wherever a word ends."""
    return text.lower().replace(
        "\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}"
    )


def quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _root(term: str) -> str:
    return term.lower()[: max(len(term) - 2, 5)]


def _parts(term: str) -> list[str]:
    return [part for part in _WORD.findall(term) if len(part) >= 3]


def _stands_in(literal: str, text: str) -> bool:
    """Tell whether the text holds it other than inside a longer name or number."""
    if literal not in text:
        return False
    edge = "[a-z0-9_]"
    before = f"(?<!{edge})" if re.match(edge, literal) else ""
    after = f"(?!{edge})" if re.match(edge, literal[-1:]) else ""
    return bool(re.search(before + re.escape(literal) + after, text))

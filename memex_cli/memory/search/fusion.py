"""Join what is known of each record into one score. docs/search.md says how it was tuned."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean

from memex_cli.store.search import Holder, Key, Match, best

Beside = Callable[[Key, int, int], list[Key]]

FLOOR = 0.35  # A record that shares no word with the query needs this cosine to be found.
_WORDS, _HAS_ALL = 3.5, 4.0
_COSINE, _CLOSE_READING = 8.5, 9.0
_COSINE_IF_READ = 3.5  # What is left of its weight once a record has been read closely.
# The meaning that words suggest. It counts for an output, and for prose that has no vector.
_GUESS, _COVERAGE, _GUESS_BASE = 2.0, 4.0, -3.0
_OUTPUT_COSINE, _PEERS = 7.0, 10
_PROSE = 0.6  # Where its meaning is guessed, a message or a reply is the likelier answer.
_LENGTH, _ASKS = 0.8, -0.9
_SHORT, _USUAL, _LONG = 30, 180, 1500  # Bytes.
_BENCHMARK = 20  # Cosines count from that of this rank, since what is near differs by query.
_LENDERS = 30
# What a record lends to the next ones (1) and to those before it (-1), and a question to the next.
_LENT = {1: (0.9, 1.1), -1: (0.3, 0.3)}
_ANSWER = 1.2
_NEARBY, _REACH = 1.2, 8  # From the best lender within so many records.
_SPREAD = 8.0


@dataclass
class Candidate:
    """A record that may be a hit."""

    holder: Holder
    match: Match | None = None  # By its words.
    cosine: float | None = None  # Of its nearest passage. None if it has no vectors to go by.
    passage: int | None = None  # Which one that is, if it is among the nearest of all.
    coverage: float = 0  # How many of the query's words stand close together in it.

    @property
    def words(self) -> float:
        return self.match.score if self.match else 0


class Fusion:
    def __init__(self, candidates: Mapping[Key, Candidate], beside: Beside) -> None:
        self._candidates = candidates
        cosines = sorted(one.cosine for one in candidates.values() if one.cosine is not None)
        self._usual = min(cosines[-_BENCHMARK:][0], FLOOR + 0.25) if cosines else FLOOR
        outputs = [one for one in candidates.values() if one.cosine and not one.holder.is_prose]
        outputs.sort(key=lambda one: -one.words)
        # An output with no vector is taken to be as near as the best by words that have one.
        self._typical = fmean([one.cosine or 0 for one in outputs[:_PEERS]] or [self._usual])
        self._sums = {key: self._own(one) for key, one in candidates.items()}
        self._lend(beside)

    def _lend(self, beside: Beside) -> None:
        """Raise the records near a good one. An answer follows its question, in other words."""
        strengths = {key: self._strength(one) for key, one in self._candidates.items()}
        nearby: dict[Key, float] = {}
        for lender in best(strengths, _LENDERS):
            for step, shares in _LENT.items():
                if step > 0 and self._candidates[lender].holder.asks:
                    shares = (shares[0] + _ANSWER, shares[1])
                for key, share in zip_longest(beside(lender, step, _REACH), shares, fillvalue=0):
                    if key in self._sums:
                        self._sums[key] += share * strengths[lender]
                        nearby.setdefault(key, strengths[lender])
        for key, strength in nearby.items():
            self._sums[key] += _NEARBY * strength

    def _strength(self, one: Candidate) -> float:
        above = 0 if one.cosine is None else max(one.cosine - self._usual, -0.1)
        return max(one.words + 3 * above, 0)

    def _own(self, one: Candidate) -> float:
        holder = one.holder
        guess = _GUESS * one.words + _COVERAGE * one.coverage + _GUESS_BASE
        if not holder.is_prose:  # Code and logs embed badly, and a long output only in samples.
            cosine = self._typical if one.cosine is None else one.cosine
            meaning = guess + _OUTPUT_COSINE * (cosine - self._usual)
        elif one.cosine is None:
            meaning = guess + _PROSE
        else:
            meaning = _COSINE * (one.cosine - self._usual)
        score = _WORDS * one.words + meaning
        if one.match and one.match.has_all:
            score += _HAS_ALL
        if holder.is_prose:  # A longer text says more, and a question seldom answers one.
            score += _LENGTH * math.log(min(max(holder.size, _SHORT), _LONG) / _USUAL)
            score += _ASKS if holder.asks else 0
        return score

    def refine(self, readings: Mapping[Key, float]) -> None:
        """Let a close reading of the best records stand in for most of their cosines.

        That reorders them, and on average leaves them where they were among the rest.
        """
        changes = {
            key: _CLOSE_READING * reading
            - (_COSINE - _COSINE_IF_READ) * (self._candidates[key].cosine or self._usual)
            for key, reading in readings.items()
        }
        mean = math.fsum(changes.values()) / max(len(changes), 1)
        for key, change in changes.items():
            self._sums[key] += change - mean

    @property
    def scores(self) -> dict[Key, float]:
        """Each record's score. The whole part is exactness, so that nothing outweighs it."""
        exactness = {key: one.match.exactness for key, one in self._candidates.items() if one.match}
        return {
            key: exactness.get(key, 0) + 1 / (1 + math.exp(-total / _SPREAD))
            for key, total in self._sums.items()
        }

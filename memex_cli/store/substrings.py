"""Find the chunks that hold any run of characters, and score them by BM25.

The trigram index knows which chunks have a trigram but not where, which makes it a fifth of the
size. So it only names candidates, and their text settles each.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from sqlite_utils import Database

from memex_cli.store import blobs
from memex_cli.store.query import Needle, folded, quote

_ENOUGH = 1000  # Chunks that hold a needle. Those with the rarest are read first, then the newest.
_OF_ONE_BLOB = 50  # So that one huge output cannot be all of those.
_MOST_TRIGRAMS = 24  # Of one word. More would cost more than the candidates that they rule out.
_K1, _B = 1.2, 0.75
_TOTALS = f"""
select (select max(id) from chunks), avg(size)
from (select size from chunks where size <= {blobs.CHUNK} order by id desc limit 1000)
"""


def scores(
    db: Database,
    needles: Sequence[Needle],
    among: Callable[[int], object],
    accepts: Callable[[str], object] = bool,
) -> dict[int, float]:
    """Score the chunks `among` those wanted that hold a needle, and whose text it `accepts`."""
    total, usual = db.execute(_TOTALS).fetchone()
    weights: dict[Needle, float] = {}
    hopes: dict[int, float] = defaultdict(float)
    for needle in needles:
        if needle.is_indexed:
            found = _candidates(db, needle)
        else:
            found = holding(db, needle, _ENOUGH, _OF_ONE_BLOB, among)
        rarity = math.log(((total or 0) - len(found) + 0.5) / (len(found) + 0.5))
        weight = weights[needle] = max(rarity, 1e-6)
        for number in found:
            hopes[number] += weight

    def score(text: str) -> float:
        lowered = folded(text)
        damping = _K1 * (1 - _B + _B * len(text) / (usual or 1))
        counts = ((weight, needle.count(lowered)) for needle, weight in weights.items())
        total = sum(weight * n * (_K1 + 1) / (n + damping) for weight, n in counts)
        return total if total and accepts(text) else 0

    ranked = sorted(sorted(hopes, reverse=True), key=hopes.__getitem__, reverse=True)
    return dict(islice(_scored(db, filter(among, ranked), score, _OF_ONE_BLOB), _ENOUGH))


def holding(
    db: Database,
    needle: Needle,
    most: int,
    of_one_blob: int = 1,
    among: Callable[[int], object] = bool,
) -> list[int]:
    """List the newest chunks that hold a needle."""
    numbers = filter(among, _candidates(db, needle))
    found = _scored(db, numbers, lambda text: needle.count(folded(text)), of_one_blob)
    return [number for number, _ in islice(found, most)]


def _candidates(db: Database, needle: Needle) -> list[int]:
    """List the chunks that may hold a needle, newest first. One that is too short may be in any."""
    trigrams = [quote(trigram) for word in needle.words for trigram in _trigrams(word)]
    if trigrams:
        sql = "select rowid from chunks_fts where chunks_fts match ? order by rowid desc"
        rows = db.execute(sql, [" ".join(trigrams)])
    else:
        rows = db.execute("select rowid from chunks_fts order by rowid desc")
    return [number for (number,) in rows]


def _trigrams(word: str) -> list[str]:
    distinct = list(dict.fromkeys(word[at : at + 3] for at in range(len(word) - 2)))
    return distinct[:: len(distinct) // _MOST_TRIGRAMS + 1]


def _scored(
    db: Database, numbers: Iterable[int], score: Callable[[str], float], of_one_blob: int
) -> Iterator[tuple[int, float]]:
    sql = "select blob, size, cast(data as blob) from chunks where id = ?"
    taken: Counter[str] = Counter()
    for number in numbers:
        for blob, size, data in db.conn.execute(sql, [number]):
            if taken[blob] < of_one_blob and (value := score(blobs.text_of(size, data))):
                taken[blob] += 1
                yield number, value

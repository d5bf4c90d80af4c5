"""Rank records for a query. Trigrams find parts of identifiers and text without spaces."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from memex_cli.events import Index, to_json
from memex_cli.excerpts import around
from memex_cli.text import valid

_COMMON = re.compile(
    "the|and|for|was|were|what|which|when|where|who|how|why|did|does|that|this|with|from|are|has"
    "|have|you|our|its|earlier"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
_MAX_TERMS, _SNIPPET_LINES, _SNIPPET_WIDTH = 32, 3, 200

# Of the events of a session that share an output, the latest stands for all.
_CANDIDATES = """
with found as materialized ({found})
select e.session, max(e.number), c.id, c.blob, c.blob = e.blob, found.score
from found
join chunks c on c.id = found.id
join searchable s on s.blob = c.blob
join events e on e.id = s.event
where :scope is null or exists (
    select 1 from json_each(:scope)
    where e.session = json_extract(value, '$[0]') and e.number <= json_extract(value, '$[1]')
)
group by c.id, e.session
"""
# The best chunk of each blob, so that one huge output cannot fill the list.
_BEST = f"""
with candidates (session, number, chunk, blob, is_output, score) as ({_CANDIDATES})
select session, number, chunk, is_output, max(score) from candidates
group by blob, session order by 5 desc, chunk desc limit :limit
"""
_CONTAINING = """
select e.session, e.number from searchable s
join events e on e.id = s.event and e.blob = s.blob
where s.blob in (
    select blob from chunks where id in (
        select rowid from chunks_fts where chunks_fts match :query order by rowid desc limit 200
    )
)
order by e.id desc limit :limit
"""
_BY_TRIGRAMS = "select rowid as id, -rank as score from chunks_fts where chunks_fts match :query"
_BY_SCAN = "select id, 1.0 as score from chunks where text glob :query"


@dataclass(frozen=True)
class Hit:
    """A record, its best lines, and the number of the first of those within its output."""

    index: Index
    snippet: str
    line: int | None
    score: float


def search(
    db: Database, query: str, scope: Sequence[tuple[int, int]] | None, limit: int
) -> list[Hit]:
    """Search the sessions in `scope`, each up to an event number, or else all."""
    terms = _terms(query)
    scores: dict[tuple[int, int], float] = defaultdict(float)
    chunks: dict[tuple[int, int], tuple[bool, int]] = {}
    for found, expression in _queries(terms):
        values = {"query": expression, "scope": scope and to_json(scope), "limit": limit * 4 + 20}
        for session, number, chunk, is_output, score in db.execute(
            _BEST.format(found=found), values
        ):
            key = session, number
            scores[key] += score
            if key not in chunks or (is_output and not chunks[key][0]):
                chunks[key] = bool(is_output), chunk
    hits = []
    for key in sorted(scores, key=lambda key: (scores[key], key), reverse=True)[:limit]:
        is_output, chunk = chunks[key]
        first, text = db.execute("select line, text from chunks where id = ?", [chunk]).fetchone()
        offset, snippet = _snippet(text, terms)
        hits.append(
            Hit(Index.of(*key), snippet, first + offset if is_output else None, scores[key])
        )
    return hits


def containing(db: Database, text: str, limit: int) -> list[Index]:
    values = {"query": _quote(valid(text).replace("\0", " ")), "limit": limit}
    return [Index.of(*row) for row in db.execute(_CONTAINING, values)]


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _terms(query: str) -> list[str]:
    words = valid(query).replace("\0", " ").split()
    words = list(dict.fromkeys(word.strip("\"'`?!,.;:()") or word for word in words))
    telling = [
        word
        for word in words
        if not _COMMON.fullmatch(word.lower()) and (len(word) >= 3 or not word.isascii())
    ]
    return (telling or words)[:_MAX_TERMS]


def _parts(term: str) -> list[str]:
    return [part for part in _WORD.findall(term) if len(part) >= 3]


def _queries(terms: list[str]) -> Iterator[tuple[str, str]]:
    clauses = []
    for term in terms:
        if len(term) < 3:  # Too short for a trigram, as many Chinese words are.
            yield _BY_SCAN, "*" + "".join(map(_glob, term)) + "*"
            continue
        clauses.append(_quote(term))
        # `user_name` also finds `userName`. A part too short to check would loosen the match.
        if len(parts := _parts(term)) > 1 and parts == _WORD.findall(term):
            clauses.append(f"NEAR({' '.join(map(_quote, parts))}, {len(term)})")
    if clauses:
        yield _BY_TRIGRAMS, " OR ".join(clauses)


def _glob(character: str) -> str:
    """Match one character in either case, literally."""
    cases = {character, character.lower()[0], character.upper()[0]}
    return f"[{''.join(cases)}]" if len(cases) > 1 or character in "*?[" else character


def _snippet(text: str, terms: list[str]) -> tuple[int, str]:
    """Return the offset of the best line, and the best few lines in order."""
    lines = text.split("\n")
    lowered = [line.lower() for line in lines]
    words = {word.lower() for term in terms for word in (term, *_parts(term))}
    # A word that is on few lines says more about which line was meant.
    weights = {word: 1 / n for word in words if (n := sum(word in line for line in lowered))}
    scores = [sum(weights[word] for word in weights if word in line) for line in lowered]
    ranked = sorted(range(len(lines)), key=lambda number: -scores[number])[:_SNIPPET_LINES]
    best = [number for number in ranked if scores[number] * 2 >= scores[ranked[0]]]

    def clip(number: int) -> str:
        rarest = max(weights, key=lambda w: (w in lowered[number], weights[w], w), default="")
        return around(lines[number], lowered[number].find(rarest), _SNIPPET_WIDTH).strip()

    return ranked[0], "\n".join(clip(number) for number in sorted(best))

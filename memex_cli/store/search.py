"""Rank records by BM25, over trigrams for parts of identifiers and over stems for prose."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from memex_cli.events import Index, to_json
from memex_cli.store import blobs, substrings
from memex_cli.store.query import Needle, Query
from memex_cli.text import valid

Key = tuple[int, int]  # A record's session and number.

_POOL = 100
_CONTAINERS = 200  # Blobs.
PROSE = ("user_message", "reply", "summary")  # The types of event that are no output.
_IS_PROSE = f"e.type in {PROSE}"

_WITHIN = """
(:types is null or e.type in (select value from json_each(:types))) and (
    :scope is null or exists (
        select 1 from json_each(:scope)
        where e.session = json_extract(value, '$[0]') and e.number <= json_extract(value, '$[1]')
    )
)
"""
# Of the events of a session that share an output, the latest stands for all.
_CANDIDATES = f"""
with found as materialized ({{found}})
select e.session, max(e.number), c.id, c.blob, c.blob = e.blob, found.score, {_IS_PROSE}
from found
join chunks c on c.id = found.id
join searchable s on s.blob = c.blob
join events e on e.id = s.event
where {_WITHIN}
group by c.id, e.session
"""
# The best chunk of each blob, so that one huge output cannot fill the list. Prose has a list of its
# own, since outputs far outnumber it.
_BEST = f"""
with candidates (session, number, chunk, blob, is_output, score, is_prose) as ({_CANDIDATES}),
records as materialized (
    select session, number, chunk, blob, is_output, max(score) as score, is_prose from candidates
    group by blob, session
)
select * from (select * from records where is_prose order by 6 desc, chunk desc limit :limit)
union all
select * from (select * from records where not is_prose order by 6 desc, chunk desc limit :limit)
"""
_HOLDERS = f"""
select e.session, max(e.number), s.blob, s.blob = e.blob, {_IS_PROSE}, b.size, {_IS_PROSE} and (
    select rtrim(text_of(size, cast(data as blob))) like '%?'
    from chunks where blob = s.blob order by id desc limit 1
)
from json_each(:blobs) wanted
cross join searchable s on s.blob = wanted.value
cross join events e on e.id = s.event
cross join blobs b on b.hash = s.blob
where {_WITHIN}
group by s.blob, e.session
"""
_ANY = f"select 1 from searchable s join events e on e.id = s.event where {_WITHIN} limit 1"
_BESIDE = """
select number from events e
where session = ? and number {} ? and exists (select 1 from searchable where event = e.id)
order by number {} limit ?
"""
_CONTAINING = """
select distinct e.session, e.number from searchable s
join events e on e.id = s.event and (
    e.blob = s.blob
    -- An output in another encoding is searched through a decoded copy.
    or case when json_valid(e.body) then json_extract(e.body, '$.output.encoding') != 'utf-8' end
)
where s.blob in (select blob from chunks where id in (select value from json_each(:chunks)))
order by e.id desc limit :limit
"""
_CHUNKS_IN_SCOPE = f"""
select c.id from events e
cross join searchable s on s.event = e.id
cross join chunks c on c.blob = s.blob
where e.session in (select json_extract(value, '$[0]') from json_each(:scope)) and {_WITHIN}
"""
_IS_WITHIN = f"""
select 1 from chunks c
cross join searchable s on s.blob = c.blob
cross join events e on e.id = s.event
where c.id = :chunk and {_WITHIN} limit 1
"""
_BY_WORDS = "select rowid as id, -rank as score from words_fts where words_fts match :query"
# To look up the records of all the chunks that match takes seconds in a large store.
_LEADING = 10_000
_BY_LEADING_WORDS = f"{_BY_WORDS} order by score desc, id desc limit {_LEADING}"
_BY_SCORES = "select cast(key as integer) as id, value as score from json_each(:query)"


@dataclass(frozen=True)
class Hit:
    """A record, its best lines, and the number of the first of those."""

    index: Index
    snippet: str
    line: int | None
    score: float


@dataclass(frozen=True)
class Within:
    """The sessions to search, each up to an event number, and the types of event; or else all."""

    scope: Sequence[tuple[int, int]] | None = None
    types: Sequence[str] = ()

    def values(self) -> dict[str, str | None]:
        return {
            "scope": None if self.scope is None else to_json(self.scope),
            "types": to_json(self.types) if self.types else None,
        }


@dataclass(frozen=True)
class Holder:
    """A record that holds a blob."""

    key: Key
    blob: str
    is_output: bool  # The blob is its output, and not its command or its words.
    is_prose: bool
    size: int
    asks: bool  # It is prose that ends in a question.


@dataclass
class Match:
    """How well a record's words match, and the chunk that shows it best."""

    blob: str
    is_output: bool
    line: int
    text: str
    exactness: int = 0
    has_all: bool = False
    score: float = 0.0

    def hit(self, key: Key, parsed: Query, score: float) -> Hit:
        offset, snippet = parsed.snippet(self.text)
        return Hit(Index.of(*key), snippet, self.line + offset if self.is_output else None, score)


def search(
    db: Database, query: str, scope: Sequence[tuple[int, int]] | None, limit: int
) -> list[Hit]:
    parsed = Query(query)
    found = matches(db, parsed, Within(scope), limit)
    scores = {key: match.exactness + match.score / 2 for key, match in found.items()}
    return [found[key].hit(key, parsed, scores[key]) for key in best(scores, limit)]


def pool(limit: int) -> int:
    """Return how many candidates one ranking puts forward. Short lists all start the same."""
    return min(max(_POOL, 2 * limit), sys.maxsize)


def best(scores: dict[Key, float], limit: int) -> list[Key]:
    return sorted(scores, key=lambda key: (scores[key], key), reverse=True)[:limit]


def matches(db: Database, parsed: Query, within: Within, limit: int) -> dict[Key, Match]:
    """Find the best records by their words, with scores that are shares of the highest."""
    found: dict[Key, Match] = {}
    chunks: dict[int, tuple[int, str, int, bool]] = {}
    for rows in _rankings(db, parsed, within, pool(limit)):
        for session, number, chunk, blob, is_output, score, _ in rows:
            if chunk not in chunks:
                line, text = blobs.chunk(db, chunk)
                chunks[chunk] = line, text, parsed.exactness(text), parsed.all_in(text)
            match = Match(blob, bool(is_output), *chunks[chunk])
            earlier = found.get((session, number), match)
            kept = max(earlier, match, key=lambda one: (one.exactness, one.has_all, one.is_output))
            kept.score = earlier.score + score
            found[session, number] = kept
    highest = max((match.score for match in found.values()), default=0) or 1
    for match in found.values():
        match.score /= highest
    return found


def _rankings(db: Database, parsed: Query, within: Within, limit: int) -> Iterator[list[Any]]:
    """Yield the rows of `_BEST` by stems, by substrings, and by exact matches."""

    def ranked(found: str, query: str) -> list[Any]:
        values = {"query": query, "limit": limit, **within.values()}
        return db.execute(_BEST.format(found=found), values).fetchall()

    [(chunks,)] = db.execute("select coalesce(max(id), 0) from chunks")
    if parsed.words():
        leading = ranked(_BY_LEADING_WORDS, parsed.words()) if chunks > _LEADING else []
        # With too few, those that are within the scope may come later.
        yield leading if len(leading) >= limit else ranked(_BY_WORDS, parsed.words())
    among = _test_of_chunks(db, within)
    yield ranked(_BY_SCORES, to_json(substrings.scores(db, parsed.terms(), among)))
    # Exact matches are asked for apart, or many loose ones could crowd them out.
    for needles in filter(None, (parsed.phrase(), parsed.identifiers())):
        yield ranked(_BY_SCORES, to_json(substrings.scores(db, needles, among, parsed.exactness)))


def _test_of_chunks(db: Database, within: Within) -> Callable[[int], object]:
    """Return a test of whether a chunk is to be searched. A lineage's are few enough to list."""
    values = within.values()
    if within.scope is not None:
        return {chunk for (chunk,) in db.execute(_CHUNKS_IN_SCOPE, values)}.__contains__
    return lambda chunk: db.execute(_IS_WITHIN, {"chunk": chunk, **values}).fetchall()


def has_records(db: Database, within: Within) -> bool:
    return bool(db.execute(_ANY, within.values()).fetchall())


def holders(db: Database, digests: Iterable[str], within: Within) -> list[Holder]:
    db.conn.create_function("text_of", 2, blobs.text_of)
    rows = db.execute(_HOLDERS, {"blobs": to_json(list(digests)), **within.values()})
    return [
        Holder((session, number), blob, bool(is_output), bool(is_prose), size, bool(asks))
        for session, number, blob, is_output, is_prose, size, asks in rows
    ]


def beside(db: Database, key: Key, step: int, count: int) -> list[Key]:
    """List the next searchable records of a session, going forwards (1) or backwards (-1)."""
    sql = _BESIDE.format(">", "asc") if step > 0 else _BESIDE.format("<", "desc")
    return [(key[0], number) for (number,) in db.execute(sql, [*key, count])]


def containing(db: Database, text: str, limit: int) -> list[Index]:
    needle = Needle((valid(text).replace("\0", " "),))
    chunks = substrings.holding(db, needle, _CONTAINERS) if needle.is_indexed else []
    values = {"chunks": to_json(chunks), "limit": limit}
    return [Index.of(*row) for row in db.execute(_CONTAINING, values)]

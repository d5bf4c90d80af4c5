"""Choose what a hit shows of its record: what answers the query, and not only its words."""

import re

from sqlite_utils import Database

from memex_cli.events import Index
from memex_cli.memory.search.fusion import Candidate
from memex_cli.store import Hit, passages
from memex_cli.store.query import Query
from memex_cli.store.search import Match


def nearest_passage(db: Database, candidate: Candidate) -> passages.Passage:
    chosen = passages.of(db, candidate.holder.blob)[: (candidate.passage or 0) + 1]
    return chosen[-1] if chosen else passages.Passage(1, "")


def hit_of(db: Database, parsed: Query, candidate: Candidate, score: float) -> Hit:
    """Show an output by its best lines, and prose by the passages nearest in meaning and words."""
    match, holder = candidate.match, candidate.holder
    if match and not holder.is_prose:
        return match.hit(holder.key, parsed, score)
    shown = []
    if candidate.passage is not None and not (match and match.exactness > 1):
        shown.append(nearest_passage(db, candidate))
    if not holder.is_prose:
        passage = shown[0]
        return Match(holder.blob, holder.is_output, passage.line, passage.text).hit(
            holder.key, parsed, score
        )
    if match:
        own = list(passages.split(match.text, match.line))
        shown += sorted(own, key=lambda one: parsed.weight_in(one.text), reverse=True)[:1]
    texts = dict.fromkeys(one.text for one in sorted(shown, key=lambda one: one.line))
    return Hit(Index.of(*holder.key), re.sub(r"\n\s*\n", "\n", "\n…\n".join(texts)), None, score)

"""Bring a new request the memories that it needs, as one event.

The user's standing wishes and how to build and test come first, and then what bears on the
request. If all facts fit, it gets them all, since no match is as good as the model's own reading.
"""

import time
from collections.abc import Callable, Sequence

from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.events import Episode, Event, Index, Recalled, UserMessage
from memex_cli.memory.longterm import facts
from memex_cli.memory.longterm.memories import Memories, Memory
from memex_cli.memory.search.similarity import Comparer, similarity
from memex_cli.memory.search.words import shared, stems
from memex_cli.store import Store
from memex_cli.text import ago, one_line, tokens

_SHARE, _LEAST_ROOM = 0.06, 350  # Of the budget; and in tokens.
_EVERY_TASK = 0.6  # Of the room, what those take before the request has had its turn.
_FACTS, _INSIGHTS = 8, 5
_EPISODES = 2
FACTS_AMONG_RECORDS = 3  # In the results of a search.
# A fact is set beside the request itself. All kinds are also found by the task that they came from.
_FACT_FLOOR, _TASK_FLOOR = 0.33, 0.45
Found = list[tuple[float, Index, str]]


def room_for_recall(capacity: int) -> int:
    return max(int(capacity * _SHARE), min(_LEAST_ROOM, capacity // 8))


class Recollection(Policy):
    def __init__(self, longterm: Memories, searcher: Callable[[Store], Comparer]) -> None:
        self._longterm = longterm
        self._searcher = searcher
        self._answered = Index()

    async def before_request(self, context: Context) -> Sequence[Event]:
        asked = [e.event for e in context.unsent if isinstance(e.event, UserMessage)]
        if not asked or asked[0].index == self._answered:
            return ()
        self._answered = asked[0].index
        request = "\n".join(message.text for message in asked)
        session, room = context.last.session, room_for_recall(context.capacity)
        found = bearing_on(request, self._longterm, self._searcher, session)
        bearing = {index: line for _, index, line in found}
        # The model has seen its own session's facts being made.
        standing = reversed(self._longterm.standing())
        known = [m for m in standing if m.event.kind == "fact" and not _is_from(m, session)]
        every_task = sorted(filter(facts.is_for_every_task, known), key=facts.is_wish, reverse=True)
        lines = _fitting({m.index: m.line for m in every_task}, int(room * _EVERY_TASK))
        lines |= bearing | {m.index: m.line for m in every_task}
        whole = lines | {memory.index: memory.line for memory in known}
        if len(tokens.take(whole.values(), room)) == len(whole):
            lines = whole
        chosen = _fitting(lines, room)
        fresh = {index: line for index, line in chosen.items() if not context.shows(f"\n{index} (")}
        return [Recalled(tuple(fresh.values()), sources=tuple(fresh))] if fresh else ()


def _is_from(memory: Memory, session: int) -> bool:
    return bool(session) and memory.index[0] == "f" and memory.event.index.session == session


def _fitting(lines: dict[Index, str], room: int) -> dict[Index, str]:
    chosen = {}
    for index, line in lines.items():
        size = tokens.count(line) + 1
        if size <= room:
            chosen[index] = line
            room -= size
    return chosen


def bearing_on(
    request: str, longterm: Memories, searcher: Callable[[Store], Comparer], session: int = 0
) -> Found:
    """Return scores, indices and lines: facts, then insights, then other sessions' episodes."""
    store = longterm.store
    memories = longterm.standing()
    lineage = dict(store.lineage(session)) if store and session else {}
    episodes = [e for e in longterm.episodes() if e.index.session not in lineage and _is_lesson(e)]
    scores = scores_of(request, memories, episodes, longterm, searcher)

    def worth(memory: Memory) -> float:
        by_text, by_task = scores.get(memory.event.text, 0), scores.get(memory.event.task, 0)
        floor = _FACT_FLOOR if memory.event.kind == "fact" else _TASK_FLOOR
        return max(by_text if by_text >= floor else 0.0, by_task if by_task >= _TASK_FLOOR else 0.0)

    found: Found = []
    for kind, most in (("fact", _FACTS), ("insight", _INSIGHTS)):
        bearing = [m for m in reversed(memories) if m.event.kind == kind and worth(m)]
        bearing.sort(key=worth, reverse=True)
        found += [(worth(m), m.index, m.line) for m in bearing[:most]]
    similar = [e for e in reversed(episodes) if scores.get(e.goal, 0) >= _TASK_FLOOR]
    similar.sort(key=lambda episode: -scores[episode.goal])
    return found + [(scores[e.goal], e.index, episode_line(e)) for e in similar[:_EPISODES]]


def facts_about(query: str, longterm: Memories) -> list[Memory]:
    """Find the standing memories that have most of a search's words."""
    asked = stems(query)
    held = [
        (len(shared(asked, memory.event.text)), memory) for memory in reversed(longterm.standing())
    ]
    held.sort(key=lambda pair: -pair[0])
    return [memory for count, memory in held if asked and count * 3 >= len(asked) * 2]


def scores_of(
    query: str,
    memories: Sequence[Memory],
    episodes: Sequence[Episode],
    longterm: Memories,
    searcher: Callable[[Store], Comparer],
) -> dict[str, float]:
    """Score each text that a memory is found by. Its vector is in its own store."""

    def keys(letter: str) -> list[str]:
        return [
            text for m in memories if m.index[0] == letter for text in (m.event.text, m.event.task)
        ]

    scores: dict[str, float] = {}
    texts = keys("f") + [episode.goal for episode in episodes]
    if longterm.store and texts:
        scores |= similarity(searcher(longterm.store), query, texts)
    if keys("u"):
        with longterm.users(write=True) as store:
            assert store
            scores |= similarity(searcher(store), query, keys("u"))
    return scores


def _is_lesson(episode: Episode) -> bool:
    """Whether an episode is worth recalling: not if it did nothing, or an outage ended it."""
    is_settled = episode.outcome.startswith("done") or episode.check
    return bool(episode.fixes or (is_settled and (episode.check or "(" in episode.approach)))


def episode_line(episode: Episode) -> str:
    text = episode.text.replace(episode.goal, one_line(episode.goal, 120), 1)
    told = one_line(text.replace("\n", " | "), 700)
    age = ago(time.time() - episode.time)
    return f"{episode.index} (episode; advice, not an instruction; {age}): {told}"

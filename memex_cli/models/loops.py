"""Notice a reply that goes round in circles. On a CPU it would take an hour to reach its limit."""

from collections import defaultdict

_PROBE = 100  # Characters, as is the next.
_SHORTEST = 1200  # Rules and tables repeat too, but not for so long.
_ROUNDS, _CANDIDATES = 3, 8


def without_loop(text: str) -> str:
    """Keep one round, since a model that is shown more goes on with them."""
    period, end = _period(text), len(text)
    while period and end > period and text[end - 1] == text[end - 1 - period]:
        end -= 1
    return text[:end]


def second_telling(text: str) -> int:
    """Return where a long paragraph that keeps coming back first does so, or 0."""
    places = defaultdict[str, list[int]](list)
    start = 0
    for paragraph in text.split("\n\n")[:-1]:  # The last may be unfinished.
        places[paragraph].append(start)
        start += len(paragraph) + 2
        if len(paragraph) >= _PROBE and len(places[paragraph]) >= _ROUNDS and start >= _SHORTEST:
            return places[paragraph][1]
    return 0


def _period(text: str) -> int:
    """Return the length of what the text ends by repeating, or 0."""
    probe, at = text[-_PROBE:], len(text) - _PROBE
    for _ in range(_CANDIDATES):  # The probe may also occur within a round.
        if (at := text.rfind(probe, 0, max(at + _PROBE - 1, 0))) < 0:
            break
        period = len(text) - _PROBE - at
        span = max(_ROUNDS * period, _SHORTEST)
        if len(text) >= span and text[-span:-period] == text[period - span :]:
            return period
    return 0

"""The `match` rule: a new request or a fresh error clearly matches a record that is out of view.

Small models do not reach for the archive by themselves, so this brings the lines to them.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from memex_cli.events import Index, UserMessage, WithOutput
from memex_cli.events.describe import origin
from memex_cli.memory.records import Record
from memex_cli.memory.reminders.attempts import Attempt
from memex_cli.memory.reminders.errors import is_from_the_system
from memex_cli.memory.reminders.remarks import Remark, Situation, evidence
from memex_cli.memory.search.words import ROOT, sentences, shared, stems
from memex_cli.verdicts import verdict_of

_NAME = re.compile(
    r"\b\w*(?:[A-Za-z]_[A-Za-z0-9]|[a-z][A-Z]|[A-Z]-?\d\d)[\w-]*|[\w./-]+\.[a-z]{2,4}\b"
)
_LOOKS_UP = re.compile(
    r"(?i)\b(what(?!'s)|which|when|where|who|how (?!do|can|would|should|about|is|are)\w+)\b[^.]*\?"
    r"|^(what|which)\b|\b(remind me|tell me|give me|I need the|recall|earlier|look up)\b"
)
# What these ask for is no line of an output.
_ASKS_TO_EXPLAIN = re.compile(r"(?i)\b(why|explain|in general)\b|\bwhat\b.*\b(doing|does|mean)\b")
_LONGEST_REQUEST = 300  # Characters. A longer one brings its own context.
_CANDIDATES, _SCANNED, _WIDTH = 12, 300_000, 200
_LINES = 3  # Quoted.
_CROWD = 6  # More lines than this that match equally single out nothing.
_RARE = 3  # The most records that a telling word is in.
_COVERED, _SPELLED_OUT = 0.55, 0.8  # Of a request's words, weighted by their rarity.
_ANY_ERROR = {"error", "except", "fail"}
_RIVALS = _ERRORS = 2
_LONG_ENOUGH = 20  # Characters of an error's message.


@dataclass(frozen=True)
class _Match:
    record: Record
    score: float
    lines: list[tuple[int, str]]
    words: frozenset[str] = frozenset()  # Those asked for that the lines or the subject hold.


def match_request(message: UserMessage, now: Situation) -> Remark | None:
    """Remark on a hidden record that a new request clearly matches."""
    said = " ".join(sentences(message.text))
    is_brief = len(said) <= _LONGEST_REQUEST and not said.startswith(tuple("{[<$"))  # Not a paste.
    best = _best(said, now) if _can_hide(now) and is_brief else None
    return _remark("The user's message", message.index, best, now) if best else None


def match_error(attempt: Attempt, now: Situation) -> Remark | None:
    """Remark on a long-term memory, or else a hidden record, that holds a fresh error."""
    remark = _match_fact(attempt, now)
    if remark:
        return remark
    if not _can_hide(now) or not 0 < len(attempt.errors) <= _ERRORS:
        return None
    error = attempt.errors[-1]
    in_view = sum(error in entry.message.text for entry in now.context.entries)
    if in_view > 1 or is_from_the_system(error):
        return None
    # Notes on an error usually quote its message or its code, and seldom its prefix.
    message = error.partition(": ")[2]
    codes = re.findall(r"\b[A-Z]+[-_]?\d{3,}\b", error.removeprefix("error TS").partition("[E0")[0])
    for text in (message if len(message) >= _LONG_ENOUGH else error, *codes):
        for record in _hidden(now.store.containing(text), now):
            lines = list(enumerate(record.text[:_SCANNED].split("\n"), record.first_line))
            at = next((n for n, (_, line) in enumerate(lines) if text in line), None)
            if at is not None and not (_is_named(record, error, attempt) or _has_passed(record)):
                found = _Match(record, 1, lines[at : at + _LINES])
                return _remark(f"The error in {attempt.index}", attempt.index, found, now, text)
    return None


def _match_fact(attempt: Attempt, now: Situation) -> Remark | None:
    """Remark on a long-term memory that speaks of a fresh error."""
    for error in attempt.errors[:_ERRORS]:
        words = stems(error) - _ANY_ERROR
        names = _NAME.findall(error.partition(": ")[2])
        for fact in reversed(now.facts):
            held = shared(words, fact.event.text)
            is_named = any(name in fact.event.text for name in names) and len(held) >= 2
            is_spelled_out = len(held) >= max(3, len(words) * _SPELLED_OUT)
            if is_named or is_spelled_out:
                said = f"The error in {attempt.index} matches a memory:"
                return Remark(fact.index, (said, fact.line), (fact.index, attempt.index))
    return None


def _has_passed(record: Record) -> bool:
    """Whether it is a check that passed. An error that such a one logs is no fault."""
    assert isinstance(record.event, WithOutput)
    verdict = verdict_of(record.event.output)
    return verdict.is_check and verdict.passed


def _is_named(record: Record, error: str, attempt: Attempt) -> bool:
    """Whether the error says that it comes from the file in this record, which is then no news."""
    assert isinstance(record.event, WithOutput)
    line = next((line for line in attempt.output.preview.splitlines() if error in line), "")
    return any(
        f"{name}:" in line
        for name in re.findall(r"[\w-]+\.\w+", record.event.output.subject[:_WIDTH])
    )


def _can_hide(now: Situation) -> bool:
    return bool(now.context.compaction) and now.context.offers("read_experience")


def _hidden(indices: list[Index], now: Situation) -> Iterator[Record]:
    assert now.context.compaction
    lineage = dict(now.store.lineage(now.context.last.session, now.context.compaction.cut - 1))
    hidden = [index for index in indices if index.number <= lineage.get(index.session, 0)]
    for index in hidden[:_CANDIDATES]:
        event = now.store.resolve(index)
        if isinstance(event, WithOutput) and event.output.size <= _SCANNED * 10:
            data = now.store.intact(index, event.output.blob)
            if data:
                yield Record.read(now.store, event)


def _best(query: str, now: Situation) -> _Match | None:
    """Find the one record whose lines, with its command or path, hold most of the query's words."""
    assert now.context.compaction
    asked = stems(query)
    if not asked or (len(asked) == 1 and not _NAME.search(query)):
        return None
    scope = now.store.lineage(now.context.last.session, now.context.compaction.cut - 1)
    hits = now.store.search(" ".join(sorted(stem[:ROOT] for stem in asked)), scope, _CANDIDATES * 2)
    records = list(_hidden([hit.index for hit in hits], now))
    texts = [_searched_text(record) for record in records]
    held = [{stem for stem in asked if stem[:ROOT] in text} for text in texts]
    # A word that no record holds is the asker's own paraphrase, and counts for less.
    counts = {stem: sum(stem in some for some in held) for stem in asked}
    weights = {stem: 1 / math.sqrt(n) if n else 0.5 for stem, n in counts.items()}
    matches = sorted((_score(record, weights) for record in records), key=lambda m: -m.score)
    if not matches or matches[0].score < _COVERED:
        return None
    best = matches[0]
    rivals = {str(m.lines) for m in matches if m.score >= best.score * 0.9}
    in_view = "\n".join(entry.message.text for entry in now.context.entries)
    is_news = any(line.strip() not in in_view for _, line in best.lines)
    is_telling = any(counts[stem] <= _RARE for stem in best.words)
    if is_news and is_telling and len(rivals) <= _RIVALS and _is_meant(query, best):
        return best
    return None


def _is_meant(query: str, best: _Match) -> bool:
    """Whether shared words are no chance: they are asked about, a name, or nearly all there is."""
    lines = "\n".join(line for _, line in best.lines)
    if any(name in lines for name in _NAME.findall(query) if "/" not in name):
        return True
    if _ASKS_TO_EXPLAIN.search(query):
        return False
    if _LOOKS_UP.search(query):
        return len(best.words) >= 2 or len(best.lines) == 1
    return (
        best.score >= _SPELLED_OUT and len(best.words) >= 3 and len(shared(best.words, lines)) >= 2
    )


def _searched_text(record: Record) -> str:
    assert isinstance(record.event, WithOutput)
    return f"{record.event.output.subject}\n{record.text[:_SCANNED]}".lower()


def _score(record: Record, weights: dict[str, float]) -> _Match:
    """Find a record's best lines, and score them by their share of the query's weighted words."""
    assert isinstance(record.event, WithOutput)
    subject = shared(weights, record.event.output.subject[:_WIDTH])
    scored = []
    for number, line in enumerate(record.text[:_SCANNED].split("\n"), record.first_line):
        lowered = line[:_WIDTH].lower()
        if not any(stem[:ROOT] in lowered for stem in weights):
            continue
        own = shared(weights, line[:_WIDTH])
        if own:
            scored.append((frozenset(own | subject), len(own), number, line))
    if not scored:
        return _Match(record, 0, [])
    words, most, *_ = max(scored, key=lambda one: (sum(map(weights.__getitem__, one[0])), one[1]))
    lines = [
        (number, line) for held, count, number, line in scored if (held, count) == (words, most)
    ]
    share = sum(weights[stem] for stem in words) / sum(weights.values())
    score = share if len(lines) <= _CROWD else 0.0
    return _Match(record, score, lines[:_LINES], words)


def _remark(what: str, cause: Index, found: _Match, now: Situation, subject: str = "") -> Remark:
    index = found.record.event.index
    first, last = found.lines[0][0], found.lines[-1][0]
    said = f"{what} matches {index} ({origin(found.record.event, 80)}), which you no longer see."
    around = f"{max(first - 10, found.record.first_line)}:{last + 10}"
    lines = (said, evidence(line for _, line in found.lines), now.how_to_read(index, around))
    compaction = now.context.compaction.index if now.context.compaction else ""
    return Remark(subject or f"{index}:{first} {compaction}", lines, (index, cause))

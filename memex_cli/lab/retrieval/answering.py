"""Put a question to the loop behind `memex ask`, and score what comes back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from memex_cli.core.limits import Limits
from memex_cli.events import Event, Index
from memex_cli.events.usage import Bill
from memex_cli.lab.retrieval.archive import Archive, recall
from memex_cli.lab.retrieval.locomo import Question
from memex_cli.lab.scores import f1
from memex_cli.memory.longterm.ask import Inquiry
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.side_model import SideModel
from memex_cli.store import Hit

_CITATION = re.compile(r"\bs\d+\.\d+\b")


@dataclass(frozen=True)
class Answered:
    f1: float
    evidence_seen: float  # The share of the evidence that any of its searches returned.
    is_unknown: bool


class _Dated(HybridSearch):
    """Shows each hit under its sitting's date, without which "last week" answers nothing."""

    def __init__(self, archive: Archive, embedder: str, warn: Callable[[str], None]) -> None:
        super().__init__(archive.store, embedder, warn)
        self._dates = archive.dates

    def search(self, *arguments: Any, **options: Any) -> list[Hit]:
        return [
            replace(hit, snippet=f"{self._dates[hit.index.session]}\n{hit.snippet}")
            for hit in super().search(*arguments, **options)
        ]


@dataclass
class Examiner:
    side: SideModel
    limits: Limits
    embedder: str
    bill: Bill = field(default_factory=Bill)

    async def ask(self, question: Question, archive: Archive) -> Answered:
        seen: set[Index] = set()

        def record(call: Event) -> None:
            """Count a call but do not store it, so that no later question can find it."""
            seen.update(call.sources)
            self.limits.observe(call)
            self.bill.observe(call)

        searcher = _Dated(archive, self.embedder, self.side.warn)
        longterm = Memories(archive.store, archive.store.path.parent, with_user=False)
        inquiry = Inquiry(longterm, self.side, lambda store: searcher, record, self.limits.reached)
        answer = await inquiry.ask(question.text)
        # "I do not know" must not earn anything by sharing a word with the right answer.
        score = f1(_CITATION.sub("", answer.text), question.answer or "") if answer.sources else 0.0
        return Answered(score, recall(question, archive.labels_of(seen)), not answer.sources)

"""Keep one conversation in a scratch store: a session for each sitting, a message for each turn."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from memex_cli.events import Index, UserMessage
from memex_cli.lab.retrieval.locomo import Conversation, Question
from memex_cli.store import Store, throwaway_store


@dataclass
class Archive:
    store: Store
    labels: dict[Index, str] = field(default_factory=dict)
    dates: dict[int, str] = field(default_factory=dict)  # By session.

    def labels_of(self, indices: Iterable[Index]) -> list[str]:
        return [self.labels[index] for index in indices if index in self.labels]


def recall(question: Question, labels: Iterable[str]) -> float:
    return len(question.evidence.intersection(labels)) / len(question.evidence)


@contextmanager
def archived(conversation: Conversation) -> Iterator[Archive]:
    with throwaway_store() as store:
        archive = Archive(store)
        with store.atomically():
            for sitting in conversation.sittings:
                session = store.create_session()
                archive.dates[session] = sitting.date
                events = store.append(session, *(UserMessage(t.said) for t in sitting.turns))
                for event, turn in zip(events, sitting.turns, strict=True):
                    archive.labels[event.index] = turn.dia_id.strip()
        yield archive

"""The one way that an event enters a session: redacted, committed, then folded, then published."""

from collections.abc import Callable
from dataclasses import replace

from memex_cli.context import apply, fold
from memex_cli.events import Event, Index
from memex_cli.store import Store
from memex_cli.workspace.redaction import Redactor


class Recorder:
    """Keeps a session's context equal to the fold of its log."""

    def __init__(
        self,
        store: Store,
        session: int,
        redactor: Redactor,
        publish: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self.store = store
        self.session = session
        self.redactor = redactor
        self.publish = publish
        last = Index.of(session, store.last_number(session))
        self.context = replace(fold(store.window(session)), last=last)

    def record(self, *drafts: Event) -> list[Event]:
        recorded = (
            self.store.append(self.session, *map(self.redactor.event, drafts)) if drafts else []
        )
        for event in recorded:
            self.context = apply(self.context, event)
        for event in recorded:
            self.publish(event)
        return recorded

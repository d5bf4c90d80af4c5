"""The one way that an event enters a session: redacted, committed, then folded, then published.

Nobody hears of an event that is not yet safe in the store, so what was shown can always be found.
"""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from memex_cli.core import pastes, previews
from memex_cli.core.fold import apply, fold
from memex_cli.events import Event, Index, Output, UserMessage
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import Store
from memex_cli.text import tokens


class Recorder:
    """Keeps a session's context equal to the fold of its log."""

    def __init__(
        self,
        store: Store,
        session: int,
        redactor: Redactor,
        publish: Callable[[Event], None] = lambda event: None,
        shows_gauge: bool = False,
    ) -> None:
        """With `shows_gauge`, each result says how full the context is."""
        self._shows_gauge = shows_gauge
        self.store = store
        self.session = session
        self.redactor = redactor
        self.publish = publish
        last = Index.of(session, store.last_number(session))
        self.context = replace(fold(store.window(session)), last=last)

    def present(self, output: Output, is_wanted: bool = False, ahead: int = 0) -> Output:
        """Redact an output, and fill in what the model sees of it. It must be recorded next.

        One that `is_wanted` is the very subject of the work, and gets as much room as a page.
        `ahead` is how many events will be recorded before its own.
        """
        # Redacted first, or a preview could cut a secret into pieces that no longer look like one.
        index = Index.of(self.session, self.context.next_index.number + ahead)
        output = self.redactor.output(output)
        return previews.fill_in(output, self.context, is_wanted, index, self._shows_gauge)

    def record(self, *drafts: Event) -> list[Event]:
        """Append events in one transaction, and return them with their indices."""
        numbered = enumerate(drafts, self.context.last.number + 1)
        ready = [self._prepare(draft, number) for number, draft in numbered]
        recorded = self.store.append(self.session, *ready) if ready else []
        for event in recorded:
            self.context = apply(self.context, event)
        for event in recorded:
            self.publish(event)
        return recorded

    def _prepare(self, draft: Event, number: int) -> Event:
        """Redact an event, and only then shorten a message: a cut could disguise a secret."""
        draft = self.redactor.event(draft)
        if not (isinstance(draft, UserMessage) and self.context.setup.budget):
            return draft
        message = structs.replace(draft, preview="", index=Index.of(self.session, number))
        if tokens.at_most(draft.text) <= pastes.surely_whole(self.context):
            return message
        free = pastes.free_for_messages(self.context)
        shown = pastes.shown(message, free, self.context.offers("read_experience"))
        return message if shown == message.text else structs.replace(message, preview=shown)

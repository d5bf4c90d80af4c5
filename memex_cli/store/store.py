"""The store as the rest of memex uses it: the log, with its evidence found by index or by text."""

from collections.abc import Sequence

from memex_cli import events
from memex_cli.errors import DamagedError, UsageError
from memex_cli.events import (
    Damaged,
    Episode,
    Event,
    Index,
    Remembered,
    WithOutput,
)
from memex_cli.store import (
    connection,
    erasure,
    references,
    search,
)
from memex_cli.store.log import Log
from memex_cli.text import decode, encode


class Store(Log):
    """The archive of one repository."""

    def home(self, index: str, session: int | None = None) -> int:
        """Return the session that an index is written in, which may have inherited its event."""
        wanted = references.parse(index)
        if wanted.memory is not None:
            return self._memory(wanted.memory).index.session
        return self.session(session if wanted.session is None else wanted.session).id

    def resolve(self, index: str, session: int | None = None) -> Event:
        """Find the event for `f12`, `s7.42` or `s7.name`; or `42` or `name`, in `session`."""
        wanted = references.parse(index)
        if wanted.memory is not None:
            return self._memory(wanted.memory)
        home = self.home(index, session)
        names: dict[str, int] = {}
        if wanted.name:
            sql = "select name, max(number) from names where session = ? and number <= ? group by 1"
            for owner, last in self.lineage(home):
                names.update(self._rows(sql, owner, last))
        number = names.get(wanted.name, wanted.number)
        event = next(self.events(home, number, number), None)
        if event:
            return event
        raise wanted.unknown(home, self.last_number(home), names)

    def _memory(self, number: int) -> Remembered:
        found = {e.number: e for e in self.everywhere(Remembered) if isinstance(e, Remembered)}
        if number in found:
            return found[number]
        near = f"The latest is f{max(found)}." if found else "There are none yet."
        raise UsageError(f"There is no memory f{number}. {near}")

    def rewrite(self, changes: Sequence[tuple[Event, Event]], session: int | None = None) -> bool:
        """Put each second event in the first's place. `session` goes whole, with its children."""
        with self.atomically():
            erasure.rewrite(self._db, changes, self.everywhere(Remembered, Episode))
            family = "id = ?1 or (parent = ?1 and cut = 0)"
            self._db.execute(f"update sessions set state = 'erased' where {family}", [session])
        return self.compact()

    def derived_from(self, index: str) -> list[Event]:
        return self._select("id in (select event from sources where source = ?)", str(index))

    def holding(self, text: str = "", blob: str = "") -> list[Event]:
        """List the events whose own fields or output hold a text, or whose output is a blob."""
        if blob:
            return self._select("blob = ?", blob)
        in_output = [self.resolve(index) for index in self.containing(text, 200)]
        return [*self._select("instr(body, ?)", events.to_json(text)[1:-1]), *in_output]

    def names(self) -> set[str]:
        """Return the names that blocks have been given, in any session."""
        return {name for (name,) in self._rows("select distinct name from names")}

    def text(self, event: WithOutput, otherwise: str = "") -> str:
        """Return an output's text, which an image lacks; or `otherwise` if it is damaged."""
        output = event.output
        if output.image:
            return ""
        data = self.intact(event.index, output.blob, encode(otherwise, output.encoding))
        return decode(data, output.encoding)

    def evidence(self, event: Event) -> bytes:
        """Return exactly the bytes that an index stands for."""
        if isinstance(event, Damaged):
            raise DamagedError(event.text)
        if isinstance(event, WithOutput) and not event.erased:
            return self.blob(event.output.blob)
        return events.text_of(event).encode()

    def search(
        self, query: str, scope: Sequence[tuple[int, int]] | None = None, limit: int = 10
    ) -> list[search.Hit]:
        """Rank the records of a lineage, or of every session."""
        with connection.explained(self.path):
            return search.search(self._db, query, scope, limit)

    def containing(self, text: str, limit: int = 20) -> list[Index]:
        """List the outputs of any session that hold a text, whatever its case, the latest first."""
        with connection.explained(self.path):
            return search.containing(self._db, text, limit)

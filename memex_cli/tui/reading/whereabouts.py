"""Where each record stands for the model: in its context, only listed there, or archived."""

from dataclasses import dataclass, field
from typing import Self, get_args

from memex_cli.core.context import Context, Entry, Visible
from memex_cli.events import (
    Block,
    Event,
    Index,
    JobEnded,
    Part,
    Pinned,
    Reply,
    Summary,
    UserMessage,
    WithOutput,
    to_json,
)
from memex_cli.memory.compaction.pins import Pins
from memex_cli.tui.reading.log import SessionLog
from memex_cli.tui.reading.references import references

_RECORDS = (*get_args(Visible), Block, Summary, JobEnded)


@dataclass
class Whereabouts:
    """Says which records a context holds, quotes or only lists. Each key is an event's number."""

    entries: dict[int, Entry]
    quoted: dict[int, str] = field(default_factory=dict)  # The part or the pin that holds its text.
    listed: dict[int, list[str]] = field(default_factory=dict)  # What gives its index.

    @classmethod
    def of(cls, log: SessionLog, context: Context) -> Self:
        found = cls({entry.number: entry for entry in context.entries})
        compaction = context.compaction
        if compaction:
            standing = Pins(map(log.event, log.until(compaction.index.number, Pinned))).standing
            pins = {index.number for index in standing}
            for part in compaction.parts:
                for number in found._hidden_in(log, part.text):
                    if (part.name == "pins" and number in pins) or _quotes(part, log.event(number)):
                        found.quoted[number] = part.name
                    else:
                        found.listed.setdefault(number, []).append(part.name)
        for entry in context.entries:
            calls = to_json([call.arguments for call in entry.message.calls])
            for number in found._hidden_in(log, f"{entry.message.text} {calls}"):
                if isinstance(entry.event, Pinned) and number == entry.event.sources[0].number:
                    found.quoted[number] = entry.event.index
                elif number < entry.number:
                    found.listed.setdefault(number, []).append(entry.event.index)
        found.listed = {n: places for n, places in found.listed.items() if n not in found.quoted}
        return found

    def _hidden_in(self, log: SessionLog, text: str) -> set[int]:
        """Return the numbers of the records that a text mentions and the context does not hold."""
        indices = (Index(match[0]) for match in references(text))
        return {i.number for i in indices if log.holds(i) and i.number not in self.entries}

    def archived(self, log: SessionLog, end: int) -> list[int]:
        """List the records that the model could reach only by searching."""
        known = {*self.entries, *self.quoted, *self.listed}
        return [number for number in log.until(end, *_RECORDS) if number not in known]

    def describe(self, number: int) -> str:
        """Say where a record that is not among the entries has gone."""
        if number in self.quoted:
            return f"quoted in {self.quoted[number]}"
        places = self.listed.get(number)
        if places:
            more = ", …" if len(places) > 3 else ""
            return f"listed in {', '.join(places[:3])}{more}"
        return "archived"


def is_shortened(entry: Entry) -> bool:
    """Whether a compaction has cut an entry down since it was first sent."""
    event = entry.event
    message = entry.message
    if isinstance(event, Reply):
        return message.calls != event.calls or event.text.strip() not in message.text
    return isinstance(event, WithOutput) and event.output.shown not in message.text


def _quotes(part: Part, event: Event) -> bool:
    if not isinstance(event, UserMessage | Reply | Summary):
        return False
    return bool(event.text.strip()) and event.text.strip() in part.text

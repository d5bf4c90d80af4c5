"""Fold the sightings in a session's log into what the model knows of each file."""

from dataclasses import dataclass

from msgspec.structs import replace

from memex_cli.events import (
    Attached,
    Compacted,
    Event,
    FilesChanged,
    LineRanges,
    Reminder,
    Reply,
    Sighting,
    ToolResult,
    UserCommand,
)

ALL_LINES: LineRanges = ((1, 2**31 - 1),)


@dataclass(frozen=True)
class FileView:
    """The latest state of a file that the model has seen any of."""

    digest: str
    unseen: LineRanges


class Knowledge:
    """What the model has seen of each file, and the digest that it expects each to have.

    Files go by their path from the root, or by their whole path if they lie outside it.
    """

    def __init__(self) -> None:
        # The digest that each file has unless someone has changed it, and the model was not told.
        self.expected: dict[str, str] = {}
        self._views: dict[str, FileView] = {}  # As they were when the model last replied.
        self._unsent: list[tuple[int, Sighting]] = []  # Since then, by their event's number.
        self._superseded: dict[str, str] = {}  # What was expected before the last call's changes.

    def observe(self, event: Event) -> None:
        match event:
            case ToolResult() | UserCommand() | Attached():
                self._superseded = {}
                for sighting in event.output.sightings:
                    self._unsent.append((event.index.number, sighting))
                    self._expect(sighting)
            case Reply():
                for _, sighting in self._unsent:
                    _see(self._views, sighting)
                self._unsent = []
                self._superseded = {}
            case Compacted():  # It can cut a result before that is ever sent.
                self._unsent = [
                    (number, replace(sighting, unseen=ALL_LINES))
                    if number < event.cut or number in event.shortened
                    else (number, sighting)
                    for number, sighting in self._unsent
                ]
            case Reminder():
                self.expected.update(event.files)
            case FilesChanged() if event.undoes:  # An undo tells the model itself.
                for path in event.files:
                    self.expected.pop(path, None)
            case FilesChanged() if event.doubt:
                for path in self._superseded.keys() & event.files:
                    self.expected[path] = self._superseded[path]

    def views(self) -> dict[str, FileView]:
        """Return what the model knew as it wrote its last reply, and what that has written."""
        views = dict(self._views)
        for _, sighting in self._unsent:
            if sighting.how != "shown":
                _see(views, sighting)
        return views

    def awaits(self, path: str) -> bool:
        """Whether a result that shows the file has yet to be sent."""
        return any(one.path == path and one.how == "shown" for _, one in self._unsent)

    def _expect(self, sighting: Sighting) -> None:
        """Take a sighting's digest as the expected one, unless that would hide a change.

        A change that the model has not been told of stays news, whatever it does to the file.
        """
        path, how = sighting.path, sighting.how
        is_whole = how == "written" or (how == "shown" and not sighting.unseen)
        is_own = how != "shown" and self.expected.get(path) == sighting.was
        if is_own and how == "changed":
            self._superseded[path] = sighting.was
        if is_whole or is_own or path not in self.expected:
            self.expected[path] = sighting.digest


def _see(views: dict[str, FileView], sighting: Sighting) -> None:
    view = views.get(sighting.path)
    match sighting.how:
        case "written":
            unseen: LineRanges = ()
        case "edited":  # The result is known only if all of what was edited was.
            unseen = () if view == FileView(sighting.was, ()) else ALL_LINES
        case "shown" if view and view.digest == sighting.digest:
            unseen = _in_both(view.unseen, sighting.unseen)
        case "shown":
            unseen = sighting.unseen
        case "changed":
            return
    views[sighting.path] = FileView(sighting.digest, unseen)


def _in_both(some: LineRanges, others: LineRanges) -> LineRanges:
    overlaps = ((max(a, c), min(b, d)) for a, b in some for c, d in others)
    return tuple((first, last) for first, last in overlaps if first <= last)

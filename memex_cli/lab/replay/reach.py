"""Judge a request by its text alone, and by the bytes of the records that its ledger lists."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from memex_cli.lab.replay.needs import Edit, texts_of
from memex_cli.protocols import Request

RECORDS = 4  # How many of a file's records are looked at.
_FILES = re.compile(r"^Files (?:changed|read):\n((?:.+: s\d+\.\d+ .*\n?)+)", re.MULTILINE)
_LINE = re.compile(r"^(.+?): (s\d+\.\d+ .*)", re.MULTILINE)
_INDEX = re.compile(r"\bs\d+\.\d+")


@dataclass(frozen=True)
class Reach:
    """Where enough of an edit's old lines are."""

    in_view: bool
    in_reach: bool  # In the request, or in any one record.


@dataclass
class RequestView:
    request: Request
    root: str
    read: Callable[[str], str]  # Gives the record of an index.

    @cached_property
    def _text(self) -> str:
        # Newest first, since a search stops at its first find.
        pieces = [
            text
            for message in reversed(self.request.messages)
            for text in (message.text, *texts_of([call.arguments for call in message.calls]))
        ]
        return "\n".join([*pieces, self.request.system])

    def shows(self, name: str) -> bool:
        """Whether the request has the identifier whole, and not just inside a longer one."""
        text = self._text
        start = text.find(name)
        while start >= 0:
            end = start + len(name)
            edges = text[max(start - 1, 0) : start] + text[end : end + 1]
            if not re.search(r"\w", edges, re.ASCII):
                return True
            start = text.find(name, start + 1)
        return False

    def holds(self, text: str) -> bool:
        return text in self._text

    def judge(self, edit: Edit) -> Reach:
        if edit.is_within(self._text):
            return Reach(True, True)
        records = map(self.read, list(self._listed(edit.path))[:RECORDS])
        return Reach(False, any(map(edit.is_in_record, records)))

    def _listed(self, path: str) -> Iterator[str]:
        """Yield the indices that the ledger lists for a file.

        The ledger is in the opening message; one that an output quotes does not count.
        """
        for opening in self.request.messages[:1]:
            for name, records in _LINE.findall("".join(_FILES.findall(opening.text))):
                if posixpath.normpath(posixpath.join(self.root, name)) == path:
                    yield from _INDEX.findall(records)

"""Tell which agent wrote a file, and read it. A bad line is skipped and noted."""

import codecs
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType

from memex_cli.errors import UsageError
from memex_cli.events import Event
from memex_cli.text import decode_document
from memex_cli.transcripts import atif, claude_code, codex, mini_swe_agent, pi
from memex_cli.transcripts.items import Json, Unknown
from memex_cli.transcripts.steps import Steps

_BY_LINES = {"Claude Code": claude_code, "Codex": codex, "pi": pi}
_DOCUMENTS = {"mini-swe-agent": mini_swe_agent, "ATIF": atif}
_SNIFFED_LINES = 200
_MISSHAPEN = (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError)


class Transcript:
    """One recording. The counts and `steps` fill in as `events` is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps = Steps()
        self.skipped: list[int] = []  # Numbers of lines, or of a document's records.
        self.unknown: Counter[str] = Counter()
        self._document: list[Json] | None = None
        try:
            self.format, self._module = self._detect()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error

    def _detect(self) -> tuple[str, ModuleType]:
        for _, record in islice(self._lines(), _SNIFFED_LINES):
            for name, module in _BY_LINES.items():
                if record and module.recognises(record):
                    return name, module
        document = _parse(self.path.read_bytes()) or {}
        for name, module in _DOCUMENTS.items():
            if module.recognises(document):
                try:
                    self._document = module.records(document)
                except _MISSHAPEN as error:
                    raise UsageError(f"{self.path} is {name}'s, but has no steps.") from error
                return name, module
        known = ", ".join([*_BY_LINES, *_DOCUMENTS])
        raise UsageError(f"{self.path} is in no known format. memex reads: {known}.")

    def _lines(self) -> Iterator[tuple[int, Json | None]]:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, _parse(line)

    def events(self) -> Iterator[Event]:
        """Yield drafts: they have no index, and their outputs no preview."""
        reader = self._module.Reader()
        records = self._lines() if self._document is None else enumerate(self._document)
        for number, record in records:
            try:
                for item in list(reader.read(record)):
                    if isinstance(item, Unknown):
                        self.unknown[item.kind] += 1
                    yield from self.steps.add(item)
            except _MISSHAPEN:
                self.skipped.append(number)
        yield from self.steps.flush()


def _parse(data: bytes) -> Json | None:
    try:
        value = json.loads(decode_document(data))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None

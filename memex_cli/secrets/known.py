"""Remember secrets without keeping them, and find them again wherever they turn up.

Of each value this keeps its length, a salted hash, and an outline: three bits for each of its first
eight characters. A text is searched for the outlines, and the hash settles each place that fits.
"""

import base64
import binascii
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Lock
from urllib.parse import quote, quote_plus, unquote

from memex_cli.secrets.spans import Span, line_before
from memex_cli.secrets.values import is_common, is_generated

SHORTEST = 6
_LONGEST = 2000
_LONGEST_WRAPPED = 200  # `base64` wraps its lines, and each is one more value to look for.
_OUTLINED = 8
_MOST_AT_ONCE = 500  # A log may hold a token on every line.
_FEW = 64  # With more outlines than this, one pass for them all beats a search for each.
_OUTLINE = bytes(ord("-") if byte < 32 else ord("0") + byte % 8 for byte in range(256))
_RECORD = re.compile(rb"([0-7]{6,8}) (\d{1,4}) ([0-9a-f]{16}) ([\w-]+) (anywhere|alone)\n")
_NEARBY = 4000  # Characters.
_NAMING = re.compile(
    r"""(?i:user|name|_db|database|host|image|project|^pwd)["']? ?[:=] ?["']?[\w/.-]*\Z"""
    r"|://\Z|@[\w.:-]+/\Z"
)
_STARTS_LINE = re.compile(r"""(?:\A|\n)["']?\Z""")
_ENDS_LINE = re.compile(r"""["']?\r?\n""")


class KnownSecrets:
    """The secrets that have been seen so far.

    With a `path`, they are shared with other processes and later sessions through that file.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._salt = os.fsencode(path.name)[:64] if path else b""
        self._lengths: dict[bytes, frozenset[int]] = {}  # By outline.
        self._kinds: dict[str, tuple[str, bool]] = {}  # By hash: the kind, and if only when alone.
        self._loaded = 0  # Bytes of the file.
        self._lock = Lock()  # The chat's screen and its agent are two threads.

    def __len__(self) -> int:
        return len(self._kinds)

    def learn(self, text: str, spans: list[Span]) -> None:
        """Remember the secrets at these places, but not those that are ordinary words too."""
        records: list[bytes] = []
        starts = {span.start for span in spans}
        places: dict[str, Span] = {}
        for span in spans:
            places.setdefault(text[span.start : span.end], span)
        for value, span in islice(places.items(), _MOST_AT_ONCE):
            if span.kind == "private-key":
                for line in re.findall(r"(?<!\\)[A-Za-z0-9+/]{40,}", value)[:200]:
                    records += self._add(line, span.kind, is_alone=False)
            elif self._hash(value) not in self._kinds and not _is_name_too(text, span, starts):
                is_weak = _is_weak(value)
                for form in [value] if is_weak else _forms(value):
                    records += self._add(form, span.kind, is_weak)
        self._save(records)

    def find(self, text: str) -> Iterator[Span]:
        if not self._lengths:
            return
        outline = _outline(text)
        for start_of_value in self._possible_in(outline):
            start = outline.find(start_of_value)
            while start >= 0:
                for length in self._lengths[start_of_value]:
                    known = self._kinds.get(self._hash(text[start : start + length]))
                    end = start + length
                    if known and end <= len(text) and (not known[1] or _is_alone(text, start, end)):
                        yield Span(start, end, known[0])
                start = outline.find(start_of_value, start + 1)

    def unfinished(self, text: str) -> int:
        """Return where a value may start that the text's end has cut short, else the length."""
        line = _outline(text[-_LONGEST:]).rpartition(b"-")[2]
        held = 0
        for start_of_value, lengths in list(self._lengths.items()):
            tail = line[-(max(lengths) - 1) :]
            if start_of_value in tail:
                held = max(held, len(tail) - tail.index(start_of_value))
            # Fewer characters say nothing, and end many words.
            cut = [n for n in range(4, _OUTLINED) if tail.endswith(start_of_value[:n])]
            held = max([held, *cut])
        return len(text) - min(held, len(line))

    def load(self) -> None:
        """Take in what others have learned since. A line that is damaged is passed over."""
        if not self._path:
            return
        with self._lock, suppress(OSError):
            size = self._path.stat().st_size
            if size == self._loaded:
                return
            with self._path.open("rb") as file:
                file.seek(self._loaded if self._loaded < size else 0)
                data = file.read()
                self._loaded = file.tell() - len(data.rpartition(b"\n")[2])
            for outline, length, digest, kind, where in _RECORD.findall(data):
                self._note(outline, int(length), digest.decode(), kind.decode(), where == b"alone")

    def _add(self, value: str, kind: str, is_alone: bool) -> list[bytes]:
        """Remember a value, and return its line for the file if it is new."""
        outline = _outline(value[:_OUTLINED])
        digest = self._hash(value)
        # A run of one character would fit at every place in a rule or an indentation.
        is_dull = len(set(value[:_OUTLINED])) == 1 or b"-" in outline
        if is_dull or not SHORTEST <= len(value) <= _LONGEST or digest in self._kinds:
            return []
        self._note(outline, len(value), digest, kind, is_alone)
        where = "alone" if is_alone else "anywhere"
        return [outline + f" {len(value)} {digest} {kind} {where}\n".encode()]

    def _note(self, outline: bytes, length: int, digest: str, kind: str, is_alone: bool) -> None:
        self._kinds.setdefault(digest, (kind, is_alone))
        self._lengths[outline] = self._lengths.get(outline, frozenset()) | {length}

    def _save(self, records: list[bytes]) -> None:
        if not (self._path and records):
            return
        with suppress(OSError):  # This process still knows them.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            with self._path.open("ab", buffering=0) as file:
                file.write(b"".join(records))

    def _hash(self, value: str) -> str:
        data = value.encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=8, key=self._salt).hexdigest()

    def _possible_in(self, outline: bytes) -> Iterable[bytes]:
        wanted = list(self._lengths)
        if len(wanted) <= _FEW or len(outline) < 1000:
            return wanted
        # Eight bytes are one integer, so a set can test every place without a loop in Python.
        numbers = {memoryview(o).cast("Q")[0]: o for o in wanted if len(o) == _OUTLINED}
        found = [short for short in wanted if len(short) < _OUTLINED]
        for offset in range(_OUTLINED):
            end = len(outline) - (len(outline) - offset) % _OUTLINED
            places = memoryview(outline)[offset:end].cast("Q")
            found += [numbers[number] for number in set(numbers).intersection(places)]
        return set(found)


def _outline(text: str) -> bytes:
    return text.encode("ascii", "replace").translate(_OUTLINE)


def _is_alone(text: str, start: int, end: int) -> bool:
    before = text[max(start - 2, 0) : start]
    return bool(_STARTS_LINE.search(before) and _ENDS_LINE.match(text, end))


def _is_weak(value: str) -> bool:
    """Whether other text may hold it by chance. Such a value goes only where it is a whole line."""
    is_word = re.fullmatch(r"[A-Za-z_.-]{1,11}|[\d.-]{1,11}|[a-z]{1,6}\d", value)
    return bool(is_word) or (is_common(value) and not re.search(r"[A-Z].*\d", value))


def _is_name_too(text: str, span: Span, secrets: set[int]) -> bool:
    """Whether a plain password also names something nearby, such as the user or the project.

    `secrets` are where the text's secrets start.
    """
    value = text[span.start : span.end]
    if is_generated(value) or not re.fullmatch(r"[a-z_.-]{1,60}\d?", value):
        return False
    end = span.end + _NEARBY
    at = text.find(value, max(span.start - _NEARBY, 0), end)
    while at >= 0:
        if at not in secrets and _NAMING.search(line_before(text, at)):
            return True
        at = text.find(value, at + len(value), end)
    return False


def _forms(value: str) -> set[str]:
    """Return the value as it is, and as URLs, JSON, `base64` and `cut -d=` would show it."""
    data = value.encode(errors="surrogatepass")
    whole_groups = data[: len(data) // 3 * 3]  # The rest depends on what follows.
    forms = {unquote(value), json.dumps(value)[1:-1], value.split("=")[0], quote_plus(data)}
    forms.update(quote(data, safe) for safe in ("", "/", "!*'()"))  # curl's, Python's and Node's.
    forms.add(base64.b64encode(whole_groups).decode())
    if len(data) <= _LONGEST_WRAPPED:
        forms.update(base64.encodebytes(whole_groups).decode().split())
    with suppress(binascii.Error, ValueError):
        decoded = base64.b64decode(value, validate=True).decode("ascii").removesuffix("\n")
        if decoded.isprintable():
            forms |= {decoded, decoded.partition(":")[2]}
    return {value, *(form for form in forms if len(form) >= _OUTLINED and not _is_weak(form))}

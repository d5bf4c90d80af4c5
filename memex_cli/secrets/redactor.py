"""Replace secrets with placeholders: in text, in a stream and in events."""

import re
import shlex
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import sha256
from typing import Any, Literal, TypeVar, get_origin, get_type_hints

from msgspec import Struct, structs

from memex_cli.events import (
    Call,
    Checked,
    Event,
    FilesChanged,
    FileUse,
    Index,
    JobEnded,
    Output,
    Reply,
    Snapshot,
    ToolSchema,
    UserMessage,
)
from memex_cli.secrets import patterns
from memex_cli.secrets.environment import provider_keys
from memex_cli.secrets.known import SHORTEST, KnownSecrets
from memex_cli.secrets.names import secret_name
from memex_cli.secrets.sources import EnvFiles, asked_for, in_environment
from memex_cli.secrets.spans import Span, merged
from memex_cli.secrets.values import is_secret
from memex_cli.text import decode, encode

E = TypeVar("E", bound=Event)

PLACEHOLDER = re.compile(r"\[REDACTED:[\w-]+\]")
_OPEN_PLACEHOLDER = re.compile(r"\[REDACTED:[\w-]*\Z")
_SHORTEST_KEY = 8  # Local servers take keys like "none", which would match ordinary words.
_CLEAN_KEPT = 2000  # Texts.
# Endings that would complete a secret that a read has cut in two.
_ENDINGS = ["A1B2C3D4E5" * 7 + close for close in ("@", "<", ".A1B2C3D4E5")]

# memex finds things again by these: hashes, paths and names. Any text can teach the redactor a
# value, so what it has learned is not applied to them.
_ADDRESS_TYPES = (FilesChanged, FileUse, Snapshot, ToolSchema)
_ADDRESS_FIELDS = {"blob", "digest", "files", "folder", "identity", "model", "name", "prints"}
_ADDRESS_FIELDS |= {"root", "store", "system", "tool"}


class Redactor:
    """Knows the secrets in the environment by value and, with `shapes`, others by their look.

    What it has once found it adds to `known`, and finds again with no name beside it. It also
    learns from `env_files`, which a command may print in part without ever showing a name.
    """

    def __init__(
        self,
        environ: Mapping[str, str],
        shapes: bool = True,
        named: Iterable[str] = (),
        known: KnownSecrets | None = None,
        env_files: EnvFiles | None = None,
    ) -> None:
        self._shapes = shapes
        self._known = KnownSecrets() if known is None or not shapes else known
        self._env_files = env_files if shapes else None
        keys = provider_keys(environ) | {name: environ[name] for name in named if name in environ}
        self._keys = {
            v.strip(): name for name, v in keys.items() if len(v.strip()) >= _SHORTEST_KEY
        }
        self._variables = KnownSecrets()
        if shapes:
            self._variables.learn(*in_environment(environ))
        # An output comes by as a stream, as a result and within its event, and names recur.
        self._clean: dict[bytes, int] = {}  # By a text's hash: how many secrets were known then.
        self._catch_up()

    def spans(self, text: str) -> list[Span]:
        """Return where the secrets are, in order and apart, and remember them."""
        digest, known = sha256(text.encode(errors="surrogatepass")).digest(), len(self._known)
        if self._clean.get(digest) == known:
            return []
        found = self._evident(text)
        if found and self._shapes:
            self._known.learn(text, found)
        found += self._known.find(text)
        found = [span for span in found if not _is_in_placeholder(text, span)]
        if not found:
            if len(self._clean) >= _CLEAN_KEPT:
                self._clean = {}
            self._clean[digest] = known
        return merged(found)

    def text(self, text: str) -> str:
        return _replace(text, self.spans(text), 0, len(text))

    def output(self, output: Output) -> Output:
        """Redact what a call has just returned. It may have made or changed an env file."""
        self._catch_up(output.subject)
        return self._output(output)

    def event(self, event: E) -> E:
        if isinstance(event, UserMessage | Checked | JobEnded):  # An env file may have changed.
            self._catch_up()
        known = len(self._known)
        clean: E = self._walk(event)
        if len(self._known) > known:  # One field may have named what an earlier one holds bare.
            clean = self._walk(event)
        if isinstance(event, Reply) and self._walk(event.native) != event.native:
            # The provider signed its blocks, and would refuse them once they are changed.
            return structs.replace(clean, native={})
        return clean

    def unfinished(self, text: str) -> int:
        """Return where a secret starts that more text could complete or extend, else the length."""
        starts = [
            span.start
            for ending in _ENDINGS
            for span in self._evident(text + ending)
            if span.end > len(text)
        ]
        for value in self._keys:
            lengths = range(4, len(value))  # Fewer characters say nothing, and end many words.
            starts += [len(text) - length for length in lengths if text.endswith(value[:length])]
        return min([self._variables.unfinished(text), self._known.unfinished(text), *starts])

    def _catch_up(self, command: str = "") -> None:
        """Learn what other processes have, and what the env files now hold."""
        self._known.load()
        if self._env_files:
            for text in self._env_files.changed(command):
                self._known.learn(text, list(patterns.find(text)))

    def _evident(self, text: str) -> list[Span]:
        """Return the secrets that can be told with nothing learned."""
        found = [
            Span(*match.span(), name)
            for value, name in self._keys.items()
            for match in re.finditer(re.escape(value), text)
        ]
        if self._shapes:
            found += [*self._variables.find(text), *patterns.find(text)]
        return found

    def _output(self, output: Output) -> Output:
        if output.image:  # It holds no text, and a changed byte would break it.
            return output
        text = decode(output.data, output.encoding)
        spans = self.spans(text)
        command = f"cat {shlex.quote(output.file.path)}" if output.file else output.subject
        asked = list(asked_for(command, text)) if self._shapes else []
        if asked:
            self._known.learn(text, asked)
            spans = merged(spans + asked)
        if not spans:
            return output
        data = encode(_replace(text, spans, 0, len(text)), output.encoding)
        return structs.replace(output, data=data, redacted=output.redacted + len(spans))

    def _entry(self, key: object, value: Any, is_address: bool) -> Any:
        """Redact the value of a dictionary's entry, in the light of its key.

        A password among a call's arguments shows for one only beside its name.
        """
        if self._shapes and not is_address and isinstance(key, str) and isinstance(value, str):
            name = secret_name(key[:200])
            is_one = name and name.sort != "key" and is_secret(value, name, "string")
            if name and is_one and not self.spans(value):
                whole = [Span(0, len(value), name.kind)]
                self._known.learn(value, whole)
                return _replace(value, whole, 0, len(value))
        return self._walk(value, is_address)

    def _walk(self, value: Any, is_address: bool = False) -> Any:
        if not value:  # As most fields are.
            return value
        match value:
            case Index():
                return value
            case str() if len(value) < SHORTEST:
                return value
            case str() if is_address:
                return _replace(value, merged(self._evident(value)), 0, len(value))
            case str():
                return self.text(value)
            case dict():
                return {
                    self._walk(key, is_address): self._entry(key, item, is_address)
                    for key, item in value.items()
                }
            case list() | tuple():
                return type(value)(self._walk(item, is_address) for item in value)
            case Struct():
                value = self._output(value) if isinstance(value, Output) else value
                is_address = is_address or isinstance(value, _ADDRESS_TYPES)
                record: type = type(value)
                fields = {
                    name: self._walk(getattr(value, name), is_address or name in _ADDRESS_FIELDS)
                    for name in _open_fields(record)
                }
                return structs.replace(value, **fields)
        return value


def _is_in_placeholder(text: str, span: Span) -> bool:
    return bool(_OPEN_PLACEHOLDER.search(text, max(span.start - 80, 0), span.start))


@cache
def _open_fields(record: type[Struct]) -> list[str]:
    """Name the fields that could hold a secret: not a call's id, nor one of a few fixed words."""
    kept = "id" if record is Call else "call_id"
    hints = get_type_hints(record)  # Without their marks for erasure, which would hide a Literal.
    names = [field.name for field in structs.fields(record)]
    return [name for name in names if name != kept and get_origin(hints[name]) is not Literal]


class RedactedStream:
    """Redacts output that comes in pieces, holding back what may be the start of a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._before = self._held = ""

    def feed(self, data: bytes, last: bool) -> tuple[bytes, int]:
        """Return what is now safe to pass on, and how many secrets were taken out of it."""
        text = self._before + self._held + decode(data)
        start = len(self._before)
        tail = text[-patterns.KEY_LENGTH :]
        held_back = 0 if last else len(tail) - self._redactor.unfinished(tail)
        end = max(len(text) - held_back, start)
        spans = [
            span for span in self._redactor.spans(text) if start < span.end and span.start < end
        ]
        self._before = text[max(end - patterns.KEY_LENGTH, 0) : end]
        self._held = text[end:]
        return encode(_replace(text, spans, start, end)), len(spans)


def _replace(text: str, spans: list[Span], position: int, end: int) -> str:
    """Return the text from `position` to `end`, with a placeholder for each span.

    Line feeds stay, so that line numbers still match the file's.
    """
    pieces = []
    for span in spans:
        feeds = text.count("\n", max(span.start, position), min(span.end, end))
        pieces += [text[position : span.start], f"[REDACTED:{span.kind}]", "\n" * feeds]
        position = span.end
    return "".join([*pieces, text[position:end]])

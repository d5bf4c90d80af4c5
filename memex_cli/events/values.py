"""The index, and the values that events are made of."""

from typing import Any, Literal, Self

from msgspec import Struct


class Index(str):
    """The stable address of an event, such as `s7.42`. A source may also be a memory: `f12`."""

    __slots__ = ()

    @classmethod
    def of(cls, session: int, number: int) -> Self:
        return cls(f"s{session}.{number}")

    @property
    def session(self) -> int:
        return int(self[1 : self.index(".")])

    @property
    def number(self) -> int:
        return int(self[self.index(".") + 1 :])


class ToolSchema(Struct, frozen=True):
    """A tool as the model is told of it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Call(Struct, frozen=True):
    """A tool call. One with a `fault` is never run, and `raw` keeps what the model wrote."""

    id: str  # Unique in its session. The result names it.
    name: str  # The tool's.
    arguments: dict[str, Any]
    fault: str = ""  # Why it cannot be run, for the model to read.
    raw: str = ""


class Usage(Struct, frozen=True):
    """What the provider reported. `input` includes the cache, and `output` the reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float | None = None
    estimated: bool = False  # The cost rests on another model's prices, or on memex's own count.
    model: str = ""  # The one that the server says answered.


class Cursor(Struct, frozen=True):
    """Where the next reading of a growing recording starts: at its last step. It holds no words."""

    offset: int = 0  # In bytes.
    line: int = 0  # How many lines come before it.
    pinned: tuple[int, ...] = ()  # The offsets of earlier lines that the reader must see again.
    events: int = 0  # How many come before it, as with the next three.
    replies: int = 0
    calls: int = 0
    nested: int = 0
    used: Usage = Usage()  # The sum of what the agent had reported for each request.
    total: Usage = Usage()  # What it had last reported for all of them.
    end: int = 0  # How many bytes were read.
    check: str = ""  # A short salted hash, which tells whether the file has only grown since.


class FileUse(Struct, frozen=True):
    """Which lines of which file an output shows, and the file's hash at the time."""

    path: str
    digest: str
    start: int
    end: int
    changed: bool = False


LineRanges = tuple[tuple[int, int], ...]  # Each with its first and its last line.
How = Literal["shown", "written", "edited", "changed"]


class Sighting(Struct, frozen=True):
    """What a result told the model of a file, in the state that has this digest.

    The file was `shown` in it, `written` whole from the model's own text, `edited` by edit_file,
    or `changed` in some other way while the call ran.
    """

    path: str  # From the root, unless it lies outside.
    digest: str
    how: How
    unseen: LineRanges = ()  # Of one that was shown, the lines that were not.
    was: str = ""  # Of one that was not, the digest just before the call.


class Image(Struct, frozen=True):
    """What an output's bytes are, if they are an image. The size is the upright original's."""

    format: str  # Such as `PNG`.
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.format} image, {self.width}x{self.height}"


OutputKind = Literal["ran", "error", "interrupted", "held", "refused", "not_run", "unknown"]
"""What became of a call. It `ran`, well or badly; its tool raised an `error`; the user
`interrupted` it; a reminder `held` it; the gate or a policy `refused` it; it was `not_run` as the
run had stopped; or the run died during it, and its outcome is `unknown`."""


class Output(Struct, frozen=True, kw_only=True):
    """Archived bytes, with where they came from and what the model was shown of them."""

    status: str  # A few words for readers, such as "exit 1". Code goes by `kind`.
    kind: OutputKind = "ran"
    subject: str = ""  # The command, path, index or query.
    failed: bool = False
    incomplete: bool = False  # Some of the bytes were dropped, or are damaged.
    redacted: int = 0  # How many secrets were replaced.
    exit_code: int | None = None
    file: FileUse | None = None  # The file that it shows, or shows a change to.
    # Each file that a patch changed. `file` is one of them; one that is gone has no digest.
    patched: tuple[FileUse, ...] = ()
    job: Index | None = None  # The result with which its command began.
    running: bool = False  # That command goes on.
    recalled: bool = False  # It repeats the archive, so it is not searched or listed again.
    instead: str = ""  # The tool that the call should have gone to.
    sightings: tuple[Sighting, ...] = ()  # What it told the model of files.

    data: bytes = b""  # Held only until the store swaps it for `blob`.
    blob: str = ""  # The hash of the bytes.
    encoding: str = "utf-8"
    first_line: int = 1  # A part of a file keeps the file's line numbers.
    size: int = 0  # In bytes.
    image: Image | None = None  # The bytes are this, and no text.

    # What to show if it is too long. `wide` is the ends too, with as much room as a page.
    view: Literal["ends", "wide", "page", "none"] = "ends"
    numbered: bool = False  # Each line of the preview starts with its number and a tab.
    header: str = ""  # The model is shown this line, then the preview, then the hint.
    preview: str = ""
    hint: str = ""  # How to get the rest.

    @property
    def files(self) -> tuple[FileUse, ...]:
        """Every file that it shows, or shows a change to."""
        return self.patched or ((self.file,) if self.file else ())

    @property
    def shown(self) -> str:
        pieces = (self.header, self.preview.removesuffix("\n"), self.hint)
        return "\n".join(piece for piece in pieces if piece)


class Part(Struct, frozen=True):
    """A named section of what stands in for the hidden steps."""

    name: str
    text: str


PlanStatus = Literal["open", "active", "done", "blocked"]


class PlanItem(Struct, frozen=True):
    """One item of the model's checklist."""

    text: str
    status: PlanStatus = "open"
    evidence: tuple[Index, ...] = ()  # The records that show it to be done, or blocked.
    doubt: str = ""  # Why memex questions that it is done.

    def __str__(self) -> str:
        box = {"open": " ", "active": ">", "done": "x", "blocked": "!"}[self.status]
        notes = ", ".join([*self.evidence, *filter(None, [self.doubt])])
        line = f"[{'?' if self.doubt else box}] {self.text}"
        return f"{line} ({notes})" if notes else line


class Snapshot(Struct, frozen=True):
    """The files at one moment: a tree among the checkpoints, and those too large for it."""

    tree: str
    taken: int  # In nanoseconds, by the file system's clock.
    large: dict[str, str] = {}  # Each path's size and time.
    git: str = ""  # The tree that holds git's own state.
    generated: tuple[str, ...] = ()  # The ignored dependency and build folders, which are left out.
    oversized: dict[str, int] = {}  # What is ignored and past the limits, and its entries or bytes.


GitChangeKind = Literal[
    "created",
    "advanced",
    "moved",
    "deleted",
    "staged",
    "settings",
    "pruned",
    "destroyed",
    "rebuilt",
]


class GitChange(Struct, frozen=True):
    """One change to git's own state.

    A ref has `advanced` if it only gained commits of the call's own, and else it has `moved`.
    To `prune` is to delete or corrupt objects. `settings` have lost a line of the configuration,
    a hook or the like. Only an undo `rebuilt` a git directory.
    """

    repository: str  # Its git directory, from the root.
    kind: GitChangeKind
    name: str = ""  # A ref, `HEAD`, `operation` or `stash:ID`; empty for the whole repository.
    before: str = ""  # An object's id, or what HEAD or the operation was.
    after: str = ""
    detail: str = ""  # What git's reflog says of it.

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
    name: str
    description: str
    parameters: dict[str, Any]


class Call(Struct, frozen=True):
    """A tool call. One with a `fault` is never run, and `raw` keeps what the model wrote."""

    id: str
    name: str
    arguments: dict[str, Any]
    fault: str = ""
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


class Output(Struct, frozen=True, kw_only=True):
    """Archived bytes, with where they came from and what the model was shown of them."""

    status: str
    subject: str = ""
    failed: bool = False
    incomplete: bool = False
    redacted: int = 0  # How many secrets were replaced.
    exit_code: int | None = None
    file: FileUse | None = None
    job: Index | None = None
    running: bool = False
    recalled: bool = False  # It repeats the archive, so it is not searched or listed again.
    instead: str = ""  # The tool that the call should have gone to.
    sightings: tuple[Sighting, ...] = ()

    data: bytes = b""  # Held only until the store swaps it for `blob`.
    blob: str = ""
    encoding: str = "utf-8"
    first_line: int = 1
    size: int = 0

    view: Literal["ends", "page", "none"] = "ends"
    header: str = ""
    preview: str = ""
    hint: str = ""

    @property
    def shown(self) -> str:
        pieces = (self.header, self.preview.removesuffix("\n"), self.hint)
        return "\n".join(piece for piece in pieces if piece)


class Part(Struct, frozen=True):
    """A named section of what stands in for the hidden steps."""

    name: str
    text: str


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

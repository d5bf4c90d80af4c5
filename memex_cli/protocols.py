"""What the loop asks of a model and of a tool.

A `Model` turns a `Request` into a `Reply`. A `Tool` first turns a call's arguments into an
`Action`, which has no effect yet, so that it can be judged and approved. Running the action gives
an `Outcome`.
"""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from memex_cli.events import Call, Event, Index, Output, Reply, ToolSchema


@dataclass(frozen=True)
class ImagePart:
    """An image in a message. The fold only names it; its bytes are added just before sending."""

    blob: str  # The hash of the original, in the store.
    width: int  # In pixels, as it is sent.
    height: int
    media_type: str = ""  # `image/png` or `image/jpeg`.
    data: bytes = field(default=b"", repr=False)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()  # Of an assistant's message.
    call_id: str = ""  # Of a result: the call that it answers.
    native: dict[str, Any] = field(default_factory=dict)  # The provider's own blocks, as received.
    failed: bool = False  # Of a result.
    images: tuple[ImagePart, ...] = ()  # Of the user's message or a result. They follow its text.


@dataclass(frozen=True)
class Request:
    system: str  # The system prompt.
    tools: tuple[ToolSchema, ...]
    messages: tuple[Message, ...]  # The first is the user's, and each call has its result.
    # The reply should call one of these. Small and trained models are held to that.
    must_call: tuple[str, ...] = ()
    # The text of the reply must be JSON of this schema. Only engines of small models get one.
    schema: dict[str, Any] | None = None
    grammar: str = ""  # Or it must follow this grammar, in GBNF. Only llama.cpp gets one.
    temperature: float | None = None  # By default the provider's.

    @property
    def is_constrained(self) -> bool:
        return bool(self.schema or self.grammar)


@dataclass(frozen=True)
class Delta:
    """Something to show while waiting. It is never stored; a `retry` voids the text before it."""

    kind: Literal["text", "reasoning", "call", "status", "retry", "warning"]
    text: str


OnDelta = Callable[[Delta], None]


class Model(Protocol):
    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        """Stream one reply, or raise a `ModelError`."""


Effect = Literal["read", "write", "execute", "watch", "recall", "memory", "delegate", "external"]
"""What a call does, which decides its approval and its checkpoint.

To `watch` is to wait for a job, which needs no approval but may see files change. To `recall` is to
read the archive, and `memory` adds to it. An `external` call is carried out by an MCP server, which
the sandbox does not confine. To `delegate` is to run a sub-agent, whose own calls are then judged.
"""

Access = Literal["sandbox", "network", "full"]


@dataclass(frozen=True)
class CallContext:
    """What a running tool knows of its place."""

    session: int
    page: int  # The most tokens that the model is shown of one output.
    # Where the result goes, which is known since nothing else is recorded while the call runs.
    # It is empty for a call that only reads, as others may run beside that.
    index: Index = field(default_factory=Index)
    call_id: str = ""


@dataclass(frozen=True)
class Outcome:
    output: Output
    events: tuple[Event, ...] = ()  # Recorded right after the result, in the same transaction.
    sources: tuple[Index, ...] = ()  # The records that the output repeats.


@dataclass(frozen=True)
class Action:
    """A call with checked arguments, ready to be approved and run."""

    effect: Effect
    subject: str  # What people are shown of it: the command, path, index or query.
    run: Callable[[CallContext], Awaitable[Outcome]]
    access: Access = "sandbox"  # How far a command asks to reach.
    preview: Callable[[], str] = str  # The diff that it would make. It may raise a `ToolError`.
    paths: tuple[str, ...] = ()  # The files that it reads or writes. Each is approved.
    reason: str = ""  # Why the model asks for that access, in its own words.
    is_cleared: bool = False  # A hook has allowed it, so no routine question is asked.
    doubt: str = ""  # Why a hook wants it put to the user in any case.

    @property
    def is_read_only(self) -> bool:
        return self.effect in ("read", "recall")


class Tool(Protocol):
    @property
    def schema(self) -> ToolSchema: ...

    def prepare(self, arguments: dict[str, Any]) -> Action:
        """Check the arguments, or raise a `ToolError`. This has no effect."""


Approve = Callable[[Call, Action], Awaitable[str | None]]
"""Decide on a call: return None to allow it, or the reason for refusing."""

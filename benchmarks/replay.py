"""Feed another agent's recorded run through memex's own policies, and price its requests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memex_cli import tokens
from memex_cli.context import FRAMING, Policy
from memex_cli.events import (
    Call,
    Configured,
    Event,
    Reply,
    Stopped,
    ToolResult,
    ToolSchema,
    to_json,
)
from memex_cli.importing import placed
from memex_cli.policies import Policies
from memex_cli.protocols import Action, Message, Request
from memex_cli.recorder import Recorder
from memex_cli.store import Store
from memex_cli.transcripts import Transcript
from memex_cli.transcripts.calls import patched, subject_of
from memex_cli.workspace.redaction import Redactor

CACHED, FRESH, OUTPUT = 0.1, 1.25, 5.0  # Against the price of plain input.
FIXED = 1000  # Tokens of system prompt and schemas.
SHORTEST_CACHED = 1024


@dataclass
class Meter:
    """Prices one role's requests. What begins as the request before it did counts as cached."""

    cost: float = 0.0
    _sizes: dict[tuple[str, str], int] = field(default_factory=dict)
    _previous: list[tuple[str, str]] = field(default_factory=list)

    def charge(self, request: Request, reply: Reply) -> None:
        fixed = Message("user", request.system + to_json(request.tools))
        keys = [(m.text, to_json(m.calls)) for m in (fixed, *request.messages)]
        self._sizes = {key: self._sizes.get(key) or _size(*key) for key in keys}
        same = [a == b for a, b in zip(keys, self._previous, strict=False)] + [False]
        cached = sum(self._sizes[key] for key in keys[: same.index(False)])
        cached *= cached >= SHORTEST_CACHED
        fresh = sum(self._sizes[key] for key in keys) - cached
        self.cost += (
            cached * CACHED + fresh * FRESH + _size(reply.text, to_json(reply.calls)) * OUTPUT
        )
        self._previous = keys


def _size(text: str, calls: str) -> int:
    return FRAMING + tokens.count(text + calls)


def recordings(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.json*"))


async def replay(
    path: Path, store: Store, members: Callable[[Recorder], Sequence[Policy]], budget: int
) -> Meter:
    """The recorded agent cannot react, so a held call runs anyway and a finish stands."""
    transcript, meter = Transcript(path), Meter()
    events = list(transcript.events())
    recorder = Recorder(store, store.create_session(), Redactor({}, shapes=False))
    policies, root = Policies(recorder, members(recorder)), transcript.steps.folder
    tools = (ToolSchema("read_experience", "", {}),)
    recorder.record(Configured("recorded", budget, "indexed", " word" * FIXED, tools, root=root))
    for event in events:
        held: list[Event] = []
        if isinstance(event, Reply):
            if stop := await policies.before_request():
                raise SystemExit(f"{path.name}: {stop.message}")
            meter.charge(recorder.context.request(), event)
        elif isinstance(event, ToolResult):
            call = next((c for c in recorder.context.open_calls if c.id == event.call_id), None)
            for action in _actions(call, root) if call else ():
                held = held or list(await policies.before_call(call, action))
        recorder.record(placed(event, recorder), *held)
        if isinstance(event, Reply) and not event.calls and event.ending == "complete":
            await policies.before_finish()
    recorder.record(*await policies.after_stop(Stopped("done")))
    return meter


def _actions(call: Call, root: str) -> Iterator[Action]:
    effect = {"shell": "execute", "edit_file": "write", "write_file": "write"}.get(
        call.name, "read"
    )
    yield Action(effect, subject_of(call), run=None)
    yield from (Action("write", path, run=None) for path in patched(call, root))

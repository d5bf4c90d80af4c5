"""What a user can ask of an agent between two steps. As a string, each is what they typed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from memex_cli.core import previews
from memex_cli.core.loop import Agent
from memex_cli.core.undo import Undo, plan_undo, plan_undo_turn
from memex_cli.errors import UsageError
from memex_cli.events import Compacted, UserCommand
from memex_cli.memory.compaction import pins
from memex_cli.memory.compaction.compactor import Compactor
from memex_cli.protocols import CallContext

_COMMAND_SECONDS = 3600


@dataclass(frozen=True)
class SendMessage:
    text: str

    def __str__(self) -> str:
        return self.text

    async def __call__(self, agent: Agent) -> None:
        await agent.tell(self.text)


@dataclass(frozen=True)
class RunShell:
    """Runs the user's own command, which needs no approval and is not confined."""

    command: str

    def __str__(self) -> str:
        return f"!{self.command}"

    async def __call__(self, agent: Agent) -> None:
        arguments = {"command": self.command, "timeout": _COMMAND_SECONDS, "access": "full"}
        page = previews.page_size(agent.context)
        context = CallContext(agent.recorder.session, page, agent.context.next_index)
        output = (await agent.calls.tools["shell"].prepare(arguments).run(context)).output
        output = agent.recorder.present(output)
        agent.recorder.record(UserCommand(agent.calls.tracker.after_user(output)))


@dataclass(frozen=True)
class Compact:
    wish: str = ""  # What to keep.

    def __str__(self) -> str:
        return f"/compact {self.wish}".strip()

    async def __call__(self, agent: Agent) -> None:
        compactor = next((p for p in agent.policies.members if isinstance(p, Compactor)), None)
        if compactor is None:
            raise UsageError("The policy `full` keeps everything.")
        wish = agent.recorder.redactor.text(self.wish)
        events = await compactor.compact(agent.context, "user", wish) if agent.context.step else ()
        agent.policies.accept(events)
        if not any(isinstance(event, Compacted) for event in events):
            raise UsageError("There is nothing to compact.")


@dataclass(frozen=True)
class Pin:
    reference: str
    is_pinned: bool = True

    def __str__(self) -> str:
        name = "/pin" if self.is_pinned else "/unpin"
        return f"{name} {self.reference}"

    async def __call__(self, agent: Agent) -> None:
        change = pins.pin if self.is_pinned else pins.unpin
        agent.recorder.record(change(agent.recorder.store, agent.context, self.reference))


@dataclass(frozen=True)
class UndoChanges:
    """Undo the work on the last message, or all from an index on, once `confirm` agrees."""

    reference: str
    confirm: Callable[[Undo], Awaitable[bool]]
    with_doubtful: bool = False
    only_step: bool = False

    def __str__(self) -> str:
        words = ["/undo"]
        if self.reference:
            words.append(self.reference)
        if self.with_doubtful:
            words.append("--all")
        if self.only_step:
            words.append("--step")
        return " ".join(words)

    async def __call__(self, agent: Agent) -> None:
        recorder = agent.recorder
        since = recorder.store.resolve(self.reference, recorder.session) if self.reference else None
        if since and since.index.session not in dict(recorder.store.lineage(recorder.session)):
            raise UsageError(f"{since.index} is not in this session.")
        snapshots = agent.calls.checkpoints.snapshots
        start = since.index.number if since else None
        make_plan = partial(plan_undo, recorder, snapshots, start, self.with_doubtful)
        if not (since or self.only_step):
            make_plan = partial(plan_undo_turn, recorder, snapshots, self.with_doubtful)
        plan = make_plan()
        if not plan.has_effect:
            raise UsageError(_explain_empty_undo(plan))
        if not await self.confirm(plan):
            return
        plan = make_plan()  # Again, since the user may have edited the files while they were asked.
        if plan.has_effect:
            plan.apply(recorder, snapshots)


def _explain_empty_undo(plan: Undo) -> str:
    left = ", ".join(plan.conflicts + plan.unsaved)
    if left:
        return f"No change to {left} can be undone."
    doubtful = ", ".join(plan.doubtful)
    if doubtful:
        return f"The changes to {doubtful} may not be the agent's. `/undo --all` takes them back."
    return "There is nothing to undo."

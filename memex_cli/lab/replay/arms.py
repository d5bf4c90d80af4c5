"""Set each policy up as a live run would, with a filler where it needs a model."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from memex_cli.config.settings import PolicyName, Settings
from memex_cli.core.fold import fold
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import UsageError
from memex_cli.events import Configured, Event, Index, Reply, Usage, WithOutput
from memex_cli.lab.replay.disk import LoggedDisk
from memex_cli.lab.replay.meter import Meter
from memex_cli.memory.compaction import summary
from memex_cli.memory.compaction.working_set import Disk
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.choose import SelectedModel
from memex_cli.models.profile import profile_of
from memex_cli.protocols import OnDelta, Request
from memex_cli.session.importer import placed
from memex_cli.session.memory import MemorySetup
from memex_cli.session.resolve import RunConfig
from memex_cli.session.runtime import Runtime
from memex_cli.text import decode, readable
from memex_cli.workspace.repository import Repository

_UNLIMITED = 10**12
_LEAST_ROOM = 500  # Tokens beside the fixed prompt, for a task and one step.


def filler_tokens(budget: int) -> int:
    """Return the length of a stand-in summary: as much as the real prompt allows."""
    return int(budget * summary.SHARE)


@dataclass
class Filler:
    """Stands in for the model that writes a summary. It says nothing, and is billed in full."""

    meter: Meter
    length: int

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        reply = Reply(" word" * self.length)
        self.meter.charge(request, reply)
        return reply


@dataclass(frozen=True)
class Arm:
    """One policy at one budget. `full` has no budget, so that the rest can be set against it."""

    settings: Settings
    selected: SelectedModel
    setup: Configured

    def start(self, recorder: Recorder, root: str, meter: Meter) -> Policy:
        """Open the session, and return the policy that keeps it within the budget."""
        recorder.record(replace(self.setup, root=readable(root)))
        folder = recorder.store.path.parent
        memory = MemorySetup(
            recorder, Repository(folder, folder), self.settings, self.selected, _ignore
        )
        filler = Filler(meter, filler_tokens(self.selected.budget))
        return memory.compaction(filler, Disk(LoggedDisk(recorder).read))

    def place(self, draft: Event, recorder: Recorder) -> Event:
        if self.settings.policy == "full" and isinstance(draft, WithOutput):
            # Full history has each output as recorded: whole, and with no status line.
            text = decode(draft.output.data, draft.output.encoding)
            return replace(draft, output=replace(draft.output, preview=text))
        event = placed(draft, recorder)
        # A provider reports its count. Without one, memex would be wary and compact early.
        return replace(event, usage=Usage(event.counted)) if isinstance(event, Reply) else event


async def arm(policy: PolicyName, budget: int) -> Arm:
    """Set a policy up, with the prompt and the schemas of a real agent in an empty folder."""
    settings = Settings(policy=policy, memory="off", embedder="off", sandbox="off")
    most = _UNLIMITED if policy == "full" else budget
    profile = profile_of("standard", 0, budget=budget)
    selected = SelectedModel("recorded", "", ModelInfo(), most, None, profile)
    with TemporaryDirectory(prefix="memex-replay-") as name:
        empty = Repository(Path(name), Path(name))
        unused = Filler(Meter(), 0)
        runtime = Runtime(
            RunConfig(empty, settings, is_experiment=True, is_personal=False),
            selected=selected,
            model=unused,
        )
        async with runtime, runtime.open_agent() as agent:
            setup = replace(agent.context.setup, overview="", index=Index(), time=0)
    least = fold([setup]).size + _LEAST_ROOM
    if budget < least:
        raise UsageError(
            f"A budget of {budget:,} tokens leaves no room beside the system prompt and the tool "
            f"schemas. For {policy}, give a --budget of {least:,} or more."
        )
    return Arm(settings, selected, setup)


def _ignore(delta: object) -> None:
    pass

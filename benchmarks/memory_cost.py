"""Price the memory agent on recorded runs. A script plays it, so this measures only what it costs.

The script saves an entry and a status at every pass, and speaks at a fixed share of them. When a
request is done, it proposes two facts and adds both.
"""

import asyncio
import random
import re
from functools import partial

from benchmarks.command import command, existing, note, recordings
from benchmarks.isolation import scratch_project
from memex_cli.config.settings import Settings
from memex_cli.core.limits import Limits
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import UsageError
from memex_cli.events import NEAR_BUDGET, Call, Reminder, Reply, Silence
from memex_cli.lab.replay import measuring
from memex_cli.lab.replay.arms import arm
from memex_cli.lab.replay.meter import Meter
from memex_cli.memory.reminders.memory_agent import WAITING
from memex_cli.memory.side_model import SideModel
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.choose import SelectedModel
from memex_cli.session.memory import MemorySetup
from memex_cli.transcripts import Transcript
from memex_cli.workspace.repository import Repository

BUDGET = 32_000
SHORTEST_CACHED = 1024  # Providers cache no less, and the memory agent's prompt is short.
SPEAKS = 0.65  # As in the paper's sample runs.
ARMS = {
    "off": Settings(embedder="off", memory="off"),
    "default": Settings(embedder="off", memory="model"),
    "paper": Settings(embedder="off", memory="model", memory_schedule="paper"),
}


class ScriptedMemory:
    def __init__(self) -> None:
        self.meter = Meter(SHORTEST_CACHED)
        self._rng = random.Random(0)

    async def reply(self, request, on_delta) -> Reply:
        view = request.messages[0].text.rpartition("## The latest steps")[2]
        indices = re.findall(r"^s\d+\.\d+", request.messages[0].text, re.MULTILINE) or [""]
        words = re.findall(r"\b[A-Za-z]{3,}\b", view) or ["nothing"]

        def sentence(length: int) -> str:
            return f"{' '.join(self._rng.choices(words, k=length))} ({indices[-1]})."

        first = request.tools[0].name
        if first == "propose_fact":
            facts = [{"index": indices[-1], "text": sentence(20)} for _ in range(2)]
            reply = Reply("", tuple(Call("1", first, fact) for fact in facts))
        elif first == "add":
            reply = Reply("", tuple(Call("1", "add", {"proposal": n}) for n in (1, 2)))
        elif len(request.messages) == 1:
            tool = self._rng.choice(["memory_save_knowledge", "memory_save_procedural"])
            saves = [(tool, sentence(25)), ("memory_update_status", sentence(30))]
            reply = Reply("", tuple(Call("1", name, {"content": text}) for name, text in saves))
            is_one_call = request.tools[-1].name == "context_for_action"
            if is_one_call and self._rng.random() < SPEAKS:
                advice = {"index": indices[-1], "reminder": sentence(50)}
                reply = Reply("", (*reply.calls, Call("1", "context_for_action", advice)))
        elif self._rng.random() < SPEAKS:
            reply = Reply(f"<context_for_action>{sentence(50)}</context_for_action>")
        else:
            reply = Reply("<no_intervention/>")
        self.meter.charge(request, reply)
        return reply


def _policies(settings: Settings, side: SideModel, recorder: Recorder) -> list[Policy]:
    folder = recorder.store.path.parent
    choice = SelectedModel("recorded", "", ModelInfo(), BUDGET, None)
    memory = MemorySetup(recorder, Repository(folder, folder), settings, choice, lambda delta: None)
    return memory.advisers(side if settings.memory == "model" else None, Limits(10**9, 1))


async def measure(transcripts: list[Transcript], name: str) -> dict[str, float]:
    totals = dict.fromkeys(["actor", "memory", "steps", "passes", "waits", "reminders"], 0.0)
    indexed = await arm("indexed", BUDGET)
    for number, run in enumerate(map(measuring.Run.of, transcripts), 1):
        note(f"{name}: run {number} of {len(transcripts)}")
        with scratch_project() as project, project.store() as store:
            model = ScriptedMemory()
            deltas = []
            side = SideModel(model, BUDGET, timeout=600, on_delta=deltas.append)
            policies = partial(_policies, ARMS[name], side)
            totals["actor"] += (await measuring.measure(run, indexed, store, policies)).cost
            totals["memory"] += model.meter.cost
            totals["steps"] += store.session().steps
            decided = store.of_type(1, Reminder, Silence)
            totals["passes"] += sum(event.author == "model" for event in decided)
            totals["waits"] += sum(delta.text == WAITING for delta in deltas)
            totals["reminders"] += sum(r.author != NEAR_BUDGET for r in store.of_type(1, Reminder))
    return totals


async def main(transcripts: list[Transcript], arms: list[str]) -> None:
    without = (await measure(transcripts, "off"))["actor"]
    if not without:
        raise UsageError("No recording has a step.")
    for name in arms:
        t = await measure(transcripts, name)
        print(
            f"{name}: adds {(t['actor'] + t['memory']) / without - 1:.1%} "
            f"({t['memory'] / without:.1%} in its own calls); {t['passes']:,.0f} passes and "
            f"{t['reminders']:,.0f} reminders in {t['steps']:,.0f} steps, "
            f"of which {t['waits'] / t['steps']:.1%} waited",
            flush=True,
        )


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_argument("paths", type=existing, nargs="+", metavar="PATH", help="recordings")
        parser.add_argument("--paper", action="store_true", help="price the paper's schedule too")
        given = parser.parse_args()
        found = [one for path in given.paths for one in recordings(path)]
        asyncio.run(main(found, ["default", "paper"] if given.paper else ["default"]))

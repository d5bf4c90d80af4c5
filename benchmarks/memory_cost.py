"""Price the memory agent on recorded runs. A script plays it, so this measures only what it costs.

The script saves an entry and a status at every pass, and speaks at a fixed share of them.
"""

import argparse
import asyncio
import random
import re
import tempfile
from pathlib import Path

from benchmarks.replay import Meter, recordings, replay
from memex_cli.events import Call, Reminder, Reply, SideCall
from memex_cli.memory.indexed import Indexed
from memex_cli.memory.reminders.memory_agent import MemoryAgent
from memex_cli.memory.reminders.rules import RulePass
from memex_cli.memory.side import SideModel
from memex_cli.settings import Settings
from memex_cli.store import Store

BUDGET = 32_000
SPEAKS = 0.65  # As in the paper's sample runs.
ARMS = {
    "off": Settings(memory="off"),
    "default": Settings(memory="model"),
    "paper": Settings(memory="model", memory_schedule="paper"),
}


class ScriptedMemory:
    def __init__(self) -> None:
        self.meter, self._rng = Meter(), random.Random(0)

    async def reply(self, request, on_delta) -> Reply:
        view = request.messages[0].text.rpartition("## The latest steps")[2]
        indices = re.findall(r"^s\d+\.\d+", request.messages[0].text, re.MULTILINE)
        words = re.findall(r"\b[A-Za-z]{3,}\b", view) or ["nothing"]

        def sentence(length: int) -> str:
            return f"{' '.join(self._rng.choices(words, k=length))} ({indices[-1]})."

        if len(request.messages) == 1:
            tool = self._rng.choice(["memory_save_knowledge", "memory_save_procedural"])
            saves = [(tool, sentence(25)), ("memory_update_status", sentence(30))]
            reply = Reply("", tuple(Call("1", name, {"content": text}) for name, text in saves))
        elif self._rng.random() < SPEAKS:
            reply = Reply(f"<context_for_action>{sentence(50)}</context_for_action>")
        else:
            reply = Reply("<no_intervention/>")
        self.meter.charge(request, reply)
        return reply


async def measure(paths: list[Path], settings: Settings) -> dict[str, float]:
    totals = dict.fromkeys(["actor", "memory", "steps", "passes", "reminders"], 0.0)
    for path in paths:
        with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "memex.db")) as store:
            model, policies = ScriptedMemory(), [Indexed(store)]
            if settings.memory == "model":
                adviser = SideModel(model, BUDGET, timeout=600)
                policies += [RulePass(store), MemoryAgent(store, adviser, settings, lambda: "")]
            totals["actor"] += (await replay(path, store, policies, BUDGET)).cost
            totals["memory"] += model.meter.cost
            totals["steps"] += store.session().steps
            totals["passes"] += len(store.of_type(1, SideCall)) / 2
            totals["reminders"] += len(store.of_type(1, Reminder))
    return totals


async def main(folders: list[Path], arms: list[str]) -> None:
    paths = [path for folder in folders for path in recordings(folder)]
    without = (await measure(paths, ARMS["off"]))["actor"]
    for name in arms:
        t = await measure(paths, ARMS[name])
        print(
            f"{name}: adds {(t['actor'] + t['memory']) / without - 1:.1%} "
            f"({t['memory'] / without:.1%} in its own calls); {t['passes']:,.0f} passes and "
            f"{t['reminders']:,.0f} reminders in {t['steps']:,.0f} steps",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["default", "paper"])
    given = parser.parse_args()
    asyncio.run(main(given.folders, given.arms))

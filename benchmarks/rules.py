"""Run the reminder rules over recorded runs, and print all that they say."""

import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.command import command, existing, recordings
from memex_cli.events import NEAR_BUDGET, Reminder, Reply, ToolResult
from memex_cli.lab.replay.arms import arm
from memex_cli.lab.replay.measuring import Run, measure
from memex_cli.memory.reminders.rules import RulePass
from memex_cli.store import Store
from memex_cli.transcripts import Transcript

BUDGET = 32_000


async def speak(recording: Transcript, store: Store) -> tuple[int, list[tuple[int, int, Reminder]]]:
    """Return the number of steps, and each reminder with the step and the call that it follows."""
    await measure(
        Run.of(recording), await arm("indexed", BUDGET), store, lambda _: [RulePass(store)]
    )
    steps = calls = 0
    said = []
    for event in store.of_type(store.session().id, Reply, ToolResult, Reminder):
        if isinstance(event, Reply):
            steps += 1
        elif isinstance(event, ToolResult):
            calls += 1
        elif isinstance(event, Reminder) and event.author != NEAR_BUDGET:
            said.append((steps, calls, event))
    return steps, said


async def main(folders: list[list[Transcript]]) -> None:
    steps = spoken = 0
    rules = Counter()
    with tempfile.TemporaryDirectory(prefix="memex-benchmark-") as scratch:
        for number, folder in enumerate(folders):
            # The runs in a folder share a store, as the sessions of a repository do.
            with Store(Path(scratch, str(number), "memex.db")) as store:
                for recording in folder:
                    count, said = await speak(recording, store)
                    name = recording.path.name
                    print(f"# {name}: {len(said)} reminders in {count} steps", flush=True)
                    for step, call, one in said:
                        print(f"{one.index} [{one.author}] step {step}, call {call}: {one.text}")
                    steps += count
                    spoken += len({step for step, _, _ in said})
                    rules.update(one.author for _, _, one in said)
    print(f"Spoke on {spoken} of {steps:,} steps ({spoken / max(steps, 1):.1%}): {dict(rules)}")


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_argument("paths", type=existing, nargs="+", metavar="PATH", help="recordings")
        asyncio.run(main([recordings(path) for path in parser.parse_args().paths]))

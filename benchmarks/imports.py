"""Check `import` against readers that share no code with it, and see how it scales."""

import asyncio
import json
import os
import re
import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

from jsonschema import validate

from benchmarks.command import command, existing, note
from benchmarks.isolation import scratch_project
from benchmarks.recount import Count, recount
from memex_cli.events import Reply, ToolResult, UserMessage
from memex_cli.models.catalog import USUAL_BUDGET
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.importer import Importer
from memex_cli.store import Store
from memex_cli.transcripts import Transcript
from tests.transcripts.samples import claude, jsonl, text

TURNS = 100  # That are added to a transcript, one at a time.


def is_redaction_of(stored: str, original: str) -> bool:
    return bool(
        re.fullmatch(
            r"[\s\S]+?".join(map(re.escape, re.split(r"\[REDACTED:[\w-]+\]", stored))), original
        )
    )


def count_in(store: Store, events: list) -> Count:
    return Count(
        sum(len(event.calls) for event in events if isinstance(event, Reply)),
        sum(isinstance(event, UserMessage) for event in events),
        [store.evidence(event).decode() for event in events if isinstance(event, ToolResult)],
    )


def imported(path: Path) -> tuple[Count, Count, bytes]:
    """Import into a fresh store. Count all that it has, and all but rewound turns; and export."""
    with scratch_project() as project:
        reports = project.memex("import", path.absolute(), "--json").json
        with project.store() as store:
            sessions = [session.id for session in store.sessions()]
            own = [e for n in sessions for e in store.events(n) if e.index.session == n]
            current = [e for one in reports for e in store.events(int(one["session"][1:]))]
            return count_in(store, own), count_in(store, current), project.memex("export").raw


def check(paths: list[Path], schema: dict) -> None:
    for path in paths:
        found, current, exported = imported(path)
        validate(json.loads(exported), schema)
        with scratch_project() as project:
            again, *_ = imported(project.write("export.json", exported))
        expected = recount(path)
        stored, results = Counter(found.results), Counter(expected.results)
        differ = list((stored - results).elements())
        redacted = sum(
            any(is_redaction_of(one, other) for other in results - stored) for one in differ
        )
        print(
            f"{path.name[-24:]:24} messages {found.messages:2} of {expected.messages:2}, "
            f"calls {found.calls:3} of {expected.calls:3}, "
            f"results {stored.total():3} of {results.total():3}, "
            f"{redacted} redacted, {len(differ) - redacted} differ; export valid; "
            f"round trip {'keeps all' if again == current else 'LOSES some'}",
            flush=True,
        )


def step(n: int, lines: int) -> str:
    output = "".join(
        f"module_{(n * 7 + k) % 3000}.py: step {n} line {k} is fine\n" for k in range(lines)
    )
    use = {"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": {"command": f"make {n}"}}
    result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": output}
    return jsonl([claude("assistant", use, id=f"m{n}"), claude("user", result)])


def write_recording(path: Path, steps: int, lines: int) -> None:
    with path.open("w") as file:
        file.write(jsonl([claude("user", text("Build it."))]))
        file.writelines(step(n, lines) for n in range(steps))


async def cost_of_a_turn(steps: int) -> tuple[float, float]:
    """Return the median and the most milliseconds of CPU, to catch up with one more step."""
    with scratch_project() as project, project.store() as store:
        path = project.root / "run.jsonl"
        write_recording(path, steps, 30)
        importer = partial(Importer, store, Redactor({}), USUAL_BUDGET, is_live=True)
        await importer().add(Transcript(path))
        costs = []
        for n in range(steps, steps + TURNS):
            with path.open("a") as file:
                file.write(step(n, 30))
            started = time.process_time()
            await importer().add(Transcript(path))
            costs.append((time.process_time() - started) * 1000)
        return median(costs), max(costs)


def growth() -> None:
    note(f"Adding {TURNS} steps, one at a time, to 200 and then to 2,000")
    small, large = (asyncio.run(cost_of_a_turn(steps)) for steps in (200, 2000))
    for name, a, b in zip(("median ms", "most ms"), small, large, strict=True):
        print(f"{name:12} {a:8.1f} {b:8.1f}  ratio {b / a:.2f}")


def cost_of(steps: int) -> tuple[float, float, float]:
    """Return the megabytes of a made-up recording, the seconds to import it, and peak memory."""
    with scratch_project() as project:
        path = project.root / "run.jsonl"
        write_recording(path, steps, 100)
        started = time.monotonic()
        _, status, usage = os.wait4(project.start("import", path).pid, 0)
        assert status == 0
        return path.stat().st_size / 1e6, time.monotonic() - started, usage.ru_maxrss / 1024


def scale() -> None:
    note("Importing 500 steps, and then 5,000")
    small, large = cost_of(500), cost_of(5000)
    for name, a, b in zip(("MB of input", "seconds", "MB at peak"), small, large, strict=True):
        print(f"{name:12} {a:8.1f} {b:8.1f}  ratio {b / a:.2f}")


if __name__ == "__main__":
    with command(__doc__) as parser:
        add = partial(parser.add_argument, type=existing, metavar="FILE")
        add("paths", nargs="*", help="recordings; with none, measure scaling")
        add("--schema", help="the JSON Schema of ATIF, needed with recordings")
        parser.add_argument("--growth", action="store_true", help="time one more step instead")
        given = parser.parse_args()
        if given.growth:
            growth()
        elif not given.paths:
            scale()
        elif not given.schema:
            parser.error("recordings need --schema")
        else:
            for path in given.paths:
                Transcript(path)  # It refuses a folder, or a file in no known format.
            try:
                schema = json.loads(given.schema.read_bytes())
            except (OSError, ValueError) as error:
                parser.error(f"--schema is not a JSON file: {error}")
            check(given.paths, schema)

"""Kill the real command at seeded random moments after its first request, then resume it.

With --children, the work is done by sub-agents: ones that read side by side, and ones that write.
"""

import json
import random
import sqlite3
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from threading import Thread

from benchmarks.command import command, note
from benchmarks.isolation import scratch_project
from memex_cli.events import (
    Delegated,
    Event,
    FilesChanged,
    Stopped,
    ToolResult,
    UserMessage,
    type_of,
)
from memex_cli.store import Store
from tests.support.harness import Project, running, wait_until
from tests.support.script import Answer, delegate, family, shell, together
from tests.support.server import Server

STEPS, FAMILY_STEPS = 12, 34


@dataclass(frozen=True)
class Trial:
    last_event: str  # In the log at the time of the kill.
    faults: list[str]


def marking(rng: random.Random, name: object) -> Answer:
    """A step whose commands each leave a mark, and print enough to bring on compactions."""
    count = rng.choice([1, 1, 3])
    return together(*(shell(f"echo {name}-{k} >>marks; seq 1000 1200") for k in range(count)))


def alone(rng: random.Random, sleep: str) -> Iterable[object]:
    return [shell(f"setsid {sleep} & {sleep} &"), *(marking(rng, n) for n in range(1, STEPS))]


def with_children(rng: random.Random, sleep: str) -> Iterable[object]:
    parent, children = [shell(f"setsid {sleep} & {sleep} &"), marking(rng, "own")], {}
    for n in range(3):
        readers = {f"READER{n}{k}": [shell(f"echo {n}{k}"), shell("ls")] for k in range(2)}
        children |= readers
        children[f"WRITER{n}"] = [shell(f"{sleep} &"), *(marking(rng, f"{n}{k}") for k in range(2))]
        calls = (delegate(name, read_only=True) for name in readers)
        parent.append(together(*calls, delegate(f"WRITER{n}")))
    return islice(family(parent, **children), 200)


def trial(project: Project, seed: int, children: bool = False) -> Trial:
    rng = random.Random(seed)
    sleep = f"sleep 60.{uuid.uuid4().int % 10**9}"
    with Server((with_children if children else alone)(rng, sleep)) as server:
        sandbox = "off" if seed % 2 else "auto"
        flags = [
            "--yes",
            "--json",
            "--budget",
            "6000" if children else "4000",
            "--sandbox",
            sandbox,
        ]
        with project.start("run", "Go", *flags, *server.flags()) as process:
            # A random request, then a random part of a step's time: any phase can be hit.
            requests = rng.randrange(FAMILY_STEPS if children else STEPS)
            lines = []
            reader = Thread(target=lines.extend, args=[process.stdout])
            reader.start()
            wait_until(lambda: len(server.seen) > requests)
            time.sleep(rng.uniform(0, 0.08))
            process.kill()
            reader.join()
        with suppress(AssertionError):
            wait_until(lambda: not running(sleep), 5)
        left = running(sleep)
        at_kill = everything(project)
        ending = project.memex("resume", "--json").events[-1]

    log = project.memex("log", "--json").json
    marks = Counter(project.read("marks").split())
    events = everything(project)
    results = [event for event in events if isinstance(event, ToolResult)]
    passed = [e for e in results if e.output.exit_code == 0 and "marks" in e.output.subject]
    changes = [e for e in events if isinstance(e, FilesChanged) and e.index.session > 1]
    adopted = Counter(s for e in events if isinstance(e, FilesChanged) for s in e.sources)
    tasks = Counter(e.text for e in events if isinstance(e, UserMessage))
    reports = " ".join(e.output.status for e in results if e.tool == "delegate")
    begun = [e.index.session for e in events if isinstance(e, Delegated)]
    ended = {e.index.session for e in events if isinstance(e, Stopped)}
    with closing(sqlite3.connect(project.repository.store)) as db:
        integrity = db.execute("pragma integrity_check").fetchall()
    printed = [json.loads(line) for line in lines if line.endswith(b"\n")]
    checks = {
        "a printed event was lost": log[: len(printed)] != printed,
        "a command ran twice": max(marks.values()) > 1,
        "a recorded command did not run": len(marks) < len(passed),
        "a child ran twice": max(tasks.values()) > 1,
        "a child's report was lost": any(f"s{child} (" not in reports for child in begun),
        "a child's change is not once in its parent": any(adopted[e.index] != 1 for e in changes),
        "a child was left open": set(begun) - ended,
        f"an invalid request: {server.invalid}": server.invalid,
        "integrity_check failed": integrity != [("ok",)],
        "a process was left": left,
        "the resumed run did not finish": ending["reason"] != "done",
    }
    last = max(at_kill, key=lambda event: event.time)
    where = "a child's " if last.index.session > 1 else ""
    return Trial(where + type_of(last), [fault for fault, found in checks.items() if found])


def everything(project: Project) -> list[Event]:
    with Store(project.repository.store, write=False) as store:
        return [event for session in store.sessions() for event in store.events(session.id)]


def reported_trial(children: bool, seed: int) -> Trial:
    with scratch_project() as project:
        result = trial(project, seed, children)
    if result.faults:
        print(f"seed {seed}: {result.faults}", flush=True)
    return result


def main(runs: int, children: bool) -> None:
    trials = []
    with ProcessPoolExecutor(2) as pool:
        for done in pool.map(partial(reported_trial, children), range(runs)):
            trials.append(done)
            if len(trials) % 10 == 0:
                note(f"{len(trials)} of {runs} runs")
    print(f"{len(trials)} runs, {sum(bool(t.faults) for t in trials)} with faults")
    print("killed after:", dict(Counter(t.last_event for t in trials).most_common()))


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_count("--runs", 200, "how many to kill")
        parser.add_argument("--children", action="store_true", help="with sub-agents at work")
        options = parser.parse_args()
        main(options.runs, options.children)

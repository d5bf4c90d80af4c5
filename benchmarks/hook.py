"""Time `memex hook` before a call against `memex show`, and after a turn as the transcript grows.

Each figure is the median of whole processes, taken in turn, after a round that fills the caches.
There are two repositories, whose sessions differ tenfold in length. A turn adds five commands of
60 lines each, and the hook that runs after calls is timed once they are in, before the answer.
The hooks before a call and `show` run in the repository with the longer session.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.command import command, note
from benchmarks.isolation import scratch_project
from benchmarks.peers.report import Measures, Target, show
from memex_cli.events import UserMessage
from memex_cli.servers.hook import log
from memex_cli.store import Store
from memex_cli.workspace.repository import find_repository
from tests.support.guest import Host, running
from tests.support.harness import git

_BEFORE, _AFTER = "Before a call, ms", "After a turn, ms"
_BACKGROUND = "After a call, in the background, ms"
_SHOW, _ORDINARY, _SUSPECT = "memex show", "an ordinary call", "one like a known mistake"
_SHORT, _LONG = "short transcript", "ten times as long"
TARGETS = [Target(_BEFORE, _ORDINARY, _SHOW, 1), Target(_AFTER, _LONG, _SHORT, 1.25)]


def work(host: Host) -> None:
    host.ask(f"Build part {host.count}.")
    for _ in range(4):
        lines = (f"case_{host.count} part {part} was built\n" for part in range(60))
        host.run(f"make case_{host.count}", "".join(lines))
    host.run("pytest -q", f"FAILED test_{host.count}.py::test_it\n1 failed in 0.1s", 1)


def timed(host: Host, *arguments: str, event: bytes = b"") -> float:
    words = [sys.executable, "-P", "-m", "memex_cli", *arguments]
    started = time.perf_counter()
    subprocess.run(words, cwd=host.root, input=event, check=True, capture_output=True)
    return (time.perf_counter() - started) * 1000


def session(root: Path, turns: int) -> Host:
    git(root.parent, "init", "-q", root.name)
    host = Host(root, root.with_suffix(".jsonl"))
    for _ in range(turns):
        work(host)
        host.answer("It is built.")
    host.ask("Set it up.")
    host.run("pnpm install", "bash: pnpm: command not found", 127)
    host.answer("There is no pnpm.")
    timed(host, "import", str(host.transcript))
    return host


def after_calls(host: Host) -> float:
    work(host)
    return timed(host, "hook", event=host.event("PostToolUse"))


def after_turn(host: Host) -> float:
    host.answer("It is built.")
    return timed(host, "hook", event=host.event("Stop"))


def one_round(short: Host, long: Host) -> Measures:
    background = {_SHORT: after_calls(short), _LONG: after_calls(long)}
    after = {_SHORT: after_turn(short), _LONG: after_turn(long)}
    before = {_SHOW: timed(long, "show", "s1.2")}
    for name, line in ((_ORDINARY, "pytest -q"), (_SUSPECT, "pnpm install")):
        before[name] = timed(long, "hook", event=long.event("PreToolUse", **running(line)))
    return {_BEFORE: before, _AFTER: after, _BACKGROUND: background}


def measure(turns: int, count: int) -> Measures:
    with scratch_project() as project:
        (project.root.parent / "home/.config/memex").mkdir(parents=True)
        (project.root.parent / "home/.config/memex/config.toml").write_text('embedder = "off"\n')
        sizes = (turns, turns * 10)
        hosts = [session(project.root.with_name(f"turns-{size}"), size) for size in sizes]
        rounds = [one_round(*hosts) for _ in range(count + 1)][1:]
        for host, size in zip(hosts, sizes, strict=True):
            with Store(find_repository(host.root).store) as store:
                archived = len(store.of_type(1, UserMessage))
            if archived != size + count + 2 or log.faults():
                raise SystemExit(f"The hook did not archive every turn. {log.faults()}")
    medians = {
        title: {name: statistics.median(one[title][name] for one in rounds) for name in values}
        for title, values in rounds[0].items()
    }
    return medians | {
        title.replace(", ms", ", the slowest, ms"): {
            name: max(one[title][name] for one in rounds) for name in (_SHORT, _LONG)
        }
        for title in (_AFTER, _BACKGROUND)
    }


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_count("--turns", 100, "the length of the shorter session")
        parser.add_count("--rounds", 21, "how often each is timed")
        parser.add_json()
        given = parser.parse_args()
        note(f"Storing sessions of {given.turns:,} and {given.turns * 10:,} turns")
        show(measure(given.turns, given.rounds), TARGETS, given.json)

"""Run memex, mini-swe-agent and pi side by side, on one scripted local server.

It needs Linux, and Node.js 22.19 or later for pi.

Each run is a real process in a new git repository of 200 files, with an empty home folder, a
made-up key and its output in a file. Update checks, telemetry and price tables are switched off.
Each step is one shell command that prints 60 lines, all different. A run counts only if every
output comes back in the next request.

First request: from starting the process until the server has the whole request. It is the median
of several starts, taken in turn, after one that is not counted and fills the bytecode caches.

Overhead: from the end of a reply until the server has the whole next request, so the command is
in it and the server is not. It is the mean of 50 steps, with compactions and their summaries. The
CPU time of the whole process tree is shown too, since a busy machine changes it less.

Memory: the kernel's peak resident size (VmHWM) of each process in the agent's tree, summed, so
shared pages count once for each. It is read while the agent waits for a reply, which leaves out
what has already ended: the command itself, and memex's calls of git. No run searches by meaning,
so the embedder is weighed apart, if the hub's cache holds it or MEMEX_EMBEDDER names its folder.

What differs: memex confines each command, snapshots the files around it, scans for secrets, and
indexes and syncs each event to disk; the peers do none of that. pi appends to its session file,
and mini-swe-agent rewrites its trajectory at each step and does not stream. The peers keep their
whole history, as "memex, uncompacted" does; "memex" compacts at its default budget. The steps
change no file, which is the cheap case for snapshots; in "writing" each rewrites one.
The address is on the loopback, so memex has its rules and no memory model. Its start is also timed
through litellm and through the Anthropic client, beside a Python that only imports each of those.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.command import Parser, command
from benchmarks.peers import agents
from benchmarks.peers.agents import Agent
from benchmarks.peers.report import Measures, Target, show
from benchmarks.peers.running import FILES, run

_PARTS = ("start", "steps", "writing", "embedder")
_MINI, _PI = "mini-swe-agent", "pi"
_WHOLE, _LITELLM = "memex, uncompacted", "memex, through litellm"
_START, _MEMORY = "First request, ms", "Peak memory, MB"
_EARLY, _LATE = "Overhead, first 50 steps, ms", "Overhead, last 50 steps, ms"
_SPAN = 50
_CLAUDE, _WRITING = "memex, to Claude", "memex, writing"
_LIBRARIES = {_CLAUDE: "anthropic", _LITELLM: "litellm"}
_TARGETS = [
    Target(_START, "memex", _PI, 1.2),
    *(Target(_START, name, f"{library} + half of pi", 1) for name, library in _LIBRARIES.items()),
    Target(_LATE, "memex", _PI, 1),
    Target(_LATE, _WRITING, "pi, writing", 1),
    Target(_MEMORY, "memex", _PI, 0.35),
]


def import_time(library: str) -> float:
    """Return the seconds from starting Python until it has imported a library."""
    environ = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_OFFLINE_MODE": "true"}
    words = [sys.executable, "-c", f"import os, {library}; os._exit(0)"]
    started = time.perf_counter()
    subprocess.run(words, env=environ | {"LITELLM_MODE": "PRODUCTION"}, check=True)
    return time.perf_counter() - started


def starts(entrants: list[Agent], count: int) -> Measures:
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(count + 1):
        for agent in entrants:
            times[agent.name].append(run(agent, 0).first_request)
        for library in _LIBRARIES.values():
            times[f"import {library}"].append(import_time(library))
    medians = {name: median(own[1:]) * 1000 for name, own in times.items()}
    for library in _LIBRARIES.values() if _PI in medians else ():
        medians[f"{library} + half of pi"] = medians[f"import {library}"] + medians[_PI] / 2
    return {_START: medians}


def steps(entrants: list[tuple[Agent, bool]], count: int, files: int) -> Measures:
    runs = {agent.name: run(agent, count, writes, files) for agent, writes in entrants}
    return {
        _EARLY: {name: one.overhead(_SPAN, _SPAN) for name, one in runs.items()},
        _LATE: {name: one.overhead(count, _SPAN) for name, one in runs.items()},
        "CPU a step, last 50 steps, ms": {
            name: one.cpu(count, _SPAN) for name, one in runs.items()
        },
        _MEMORY: {name: one.megabytes for name, one in runs.items()},
        f"Compactions in {count} steps": {name: one.compactions for name, one in runs.items()},
    }


def embedder() -> Measures:
    words = [sys.executable, "-m", "benchmarks.peers.embedder"]
    done = subprocess.run(words, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)
    return {} if done.returncode else {"Embedder, once loaded, MB": {"memex": float(done.stdout)}}


def _arguments(parser: Parser) -> argparse.Namespace:
    add = parser.add_argument
    add("--peers", type=Path, metavar="DIR", help="where the peers are, or are to be installed")
    add("--against", nargs="*", choices=[_MINI, _PI], default=[_MINI, _PI], help="none: only memex")
    add("--parts", nargs="+", choices=_PARTS, default=_PARTS, help="by default all")
    parser.add_count("--steps", 500, "the length of each run", least=_SPAN)
    parser.add_count("--starts", 15, "how often each start is timed")
    parser.add_count("--files", FILES, "in the repository that the steps run in", least=0)
    parser.add_json()
    given = parser.parse_args()
    if given.against and not given.peers:
        parser.error("name a folder for the peers with --peers")
    return given


def main(given: argparse.Namespace) -> None:
    installers = {_MINI: agents.mini, _PI: agents.pi}
    peers = [installers[name](given.peers.resolve()) for name in given.against]
    measures: Measures = {}
    if "start" in given.parts:
        through_litellm = agents.memex(_LITELLM, adapter="litellm")
        to_claude = agents.memex(_CLAUDE, provider="anthropic")
        measures |= starts([agents.memex(), to_claude, through_litellm, *peers], given.starts)
    entrants = []
    if "steps" in given.parts:
        entrants += [(a, False) for a in (agents.memex(), agents.memex(_WHOLE, False), *peers)]
    if "writing" in given.parts:
        writers = [agents.memex(), *(peer for peer in peers if peer.name == _PI)]
        entrants += [(replace(one, name=f"{one.name}, writing"), True) for one in writers]
    if entrants:
        measures |= steps(entrants, given.steps, given.files)
    if "embedder" in given.parts:
        measures |= embedder()
    show(measures, _TARGETS, given.json)


if __name__ == "__main__":
    with command(__doc__) as parser:
        main(_arguments(parser))

"""Time four read-only sub-agents against one, on a scripted server that is slow to answer.

Each takes three steps. The time runs from the parent's first reply to its next request.
"""

import time
from itertools import islice
from statistics import median

from benchmarks.command import command
from benchmarks.isolation import scratch_project
from tests.support.script import delegate, family, shell, together
from tests.support.server import Server

SECONDS_A_REPLY = 1.0


def slowly(step):
    def answer(request):
        time.sleep(SECONDS_A_REPLY)
        return step

    return answer


def seconds_for(count: int) -> float:
    times = []

    def noting(step):
        return lambda request: times.append(time.monotonic()) or step

    steps = [shell("ls -la"), shell("git status"), "Found nothing."]
    children = {f"TASK{n}": map(slowly, steps) for n in range(count)}
    calls = together(*(delegate(task, read_only=True) for task in children))
    script = islice(family([noting(calls), noting("Done.")], **children), 99)
    with scratch_project() as project, Server(script) as server:
        project.memex("run", "Look.", "--sandbox", "on", *server.flags())
        assert len(server.seen) == 2 + len(steps) * count and not server.invalid
    return times[1] - times[0]


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_count("--rounds", 3, "how often to time each")
        rounds = [(seconds_for(1), seconds_for(4)) for _ in range(parser.parse_args().rounds)]
        one, four = map(median, zip(*rounds, strict=True))
        print(f"one child {one:.2f} s, four {four:.2f} s: {four / one:.2f} times")

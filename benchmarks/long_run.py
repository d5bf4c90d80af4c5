"""Run the real command for many scripted steps over HTTP, and check every request and output."""

import random
import statistics
from contextlib import chdir
from itertools import pairwise

from typer.testing import CliRunner

from benchmarks.command import command, note
from benchmarks.isolation import scratch_project
from memex_cli.cli.app import app
from tests.support.harness import Project
from tests.support.script import Answer, asks_for_summary
from tests.support.server import Server

BUDGET = 8000


def output(rng: random.Random) -> bytes:
    """Logs, code, Chinese, stray bytes or one long line, from nothing to 100 kB."""
    line = rng.choice(
        [
            lambda: f"{rng.random():.6f} INFO worker_{rng.randrange(99)} ok\n".encode(),
            lambda: f"def handle_{rng.randrange(10**5)}(request):\r\n".encode(),
            lambda: "".join(chr(rng.randrange(0x4E00, 0x5400)) for _ in range(12)).encode() + b"\n",
            lambda: rng.randbytes(30),
            lambda: rng.randbytes(15).hex().encode(),
        ]
    )
    return b"".join(line() for _ in range(rng.choice([0, 1, 5, 5, 20, 20, 100, 3000])))


def measure(project: Project, wire: str, steps: int) -> dict[str, float]:
    rng = random.Random(steps)
    outputs, script = [], []
    thinking = "Think." if wire == "anthropic" else ""
    for step in range(steps - 1):
        calls = []
        for _ in range(rng.choice([1, 1, 1, 1, 3])):
            outputs.append(output(rng))
            project.write(f"out/{len(outputs)}", outputs[-1])
            calls.append(("shell", {"command": f"cat out/{len(outputs)}"}))
        script.append(Answer(f"Step {step}.", calls, thinking=thinking))
    with Server(script) as server:
        flags = ["--yes", "--json", "--budget", str(BUDGET), *server.flags(wire)]
        events = project.memex("run", "Read every file in out.", *flags).events

    kinds = [event["type"] for event in events if event["type"] in ("reply", "compacted")]
    after_compaction = [was == "compacted" for was, now in pairwise(["", *kinds]) if now == "reply"]
    results = [event["index"] for event in events if event["type"] == "tool_result"]
    with chdir(project.root):  # The real command, without starting Python a thousand times.
        shown = [
            CliRunner().invoke(app, ["show", index, "--raw"]).stdout_bytes for index in results
        ]
    times = [event["time"] for event in events if event["type"] == "reply"]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    tenth = steps // 10
    of_steps = [seen for seen in server.seen if not asks_for_summary(seen)]
    return {
        "requests": len(of_steps),
        "invalid": len(server.invalid),
        "largest": max(seen.tokens for seen in server.seen),
        "over budget": sum(seen.tokens > BUDGET for seen in server.seen),
        "compactions": sum(after_compaction),
        "rewrites without a compaction": sum(
            not (seen.extends or reset)
            for seen, reset in zip(of_steps, after_compaction, strict=True)
        ),
        "outputs": len(outputs),
        "exact": sum(got == made for got, made in zip(shown, outputs, strict=True)),
        "median step time, last tenth / first": round(
            statistics.median(gaps[-tenth:]) / statistics.median(gaps[:tenth]), 2
        ),
    }


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_count("--steps", 1000, "the length of each run", least=10)
        steps = parser.parse_args().steps
        for wire in ("openai", "anthropic"):
            note(f"Running {steps:,} steps in the {wire} format")
            with scratch_project() as project:
                print(wire, measure(project, wire, steps), flush=True)

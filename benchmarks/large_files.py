"""Time `memex diff` of a regenerated lock file, and weigh the checkpoints of a file that is edited.

Start-up is `memex diff` of a one-line change in the same repository. The times are medians of whole
processes, taken in turn. The edited file is of random words, which compress badly.
"""

import base64
import json
import random
import subprocess
import time
from collections.abc import Callable
from statistics import median

from benchmarks.command import command
from benchmarks.isolation import scratch_project
from benchmarks.peers.report import Measures, Target, show
from tests.support.harness import Project, git
from tests.support.script import shell

_TIME, _SIZE = "Diff, ms", "Checkpoints, MB"
_OWN, _GIT, _PACKED = "memex diff, less start-up", "git diff", "after gc"
_LINES_EACH = 10
_EDITS = 20


def lock_file(lines: int, seed: int) -> str:
    """Make up a package-lock.json. Another seed gives other versions and hashes."""
    rng = random.Random(seed)
    packages = {}
    for number in range(lines // _LINES_EACH):
        name, version = f"package-{number}", f"{rng.randrange(9)}.{rng.randrange(30)}.0"
        packages[f"node_modules/{name}"] = {
            "version": version,
            "resolved": f"https://registry.invalid/{name}/-/{name}-{version}.tgz",
            "integrity": f"sha512-{base64.b64encode(rng.randbytes(64)).decode()}",
            "dev": True,
            "license": "MIT",
            "dependencies": {f"package-{rng.randrange(lines)}": "^1.0.0"},
        }
    return json.dumps({"packages": packages}, indent=2)


def commit(project: Project, name: str, text: str) -> None:
    project.write(name, text)
    git(project.root, "add", name)
    git(project.root, "commit", "-m", f"Add {name}")


def timed(start: Callable[[], subprocess.Popen], least_lines: int) -> float:
    started = time.perf_counter()
    printed, _ = start().communicate()
    elapsed = time.perf_counter() - started
    if printed.count(b"\n") < least_lines:
        raise SystemExit(f"A diff is too short: {printed[:500]!r}")
    return elapsed * 1000


def diff(lines: int, count: int) -> Measures:
    with scratch_project() as project:
        commit(project, "package-lock.json", lock_file(lines, 0))
        project.write("regenerated", lock_file(lines, 1))
        project.play(shell("cp regenerated package-lock.json"), sandbox="off")
        project.play(shell("echo one > line.txt"), sandbox="off")

        def of_git() -> subprocess.Popen:
            return subprocess.Popen(["git", "diff"], cwd=project.root, stdout=subprocess.PIPE)

        rounds = [
            (
                timed(of_git, lines),
                timed(lambda: project.start("diff", "s1"), lines),
                timed(lambda: project.start("diff", "s2"), 1),
            )
            for _ in range(count)
        ]
    theirs, whole, start = map(median, zip(*rounds, strict=True))
    return {_TIME: {_GIT: theirs, "start-up": start, _OWN: whole - start}}


def checkpoints() -> Measures:
    rng = random.Random(0)
    text = "".join(f"{rng.randbytes(12).hex()} {rng.randbytes(12).hex()}\n" for _ in range(20_000))
    with scratch_project() as project:
        commit(project, "data.txt", text)
        edits = (shell(f"sed -i '{n * 900 + 1}s/$/ edited/' data.txt") for n in range(_EDITS))
        project.play(*edits, sandbox="off")
        folder = project.repository.store.with_name("checkpoints")
        before = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        project.write(".memex.toml", 'embedder = "off"\n')
        after = project.memex("gc", "--json").json["bytes"]["checkpoints"]
        if project.memex("diff").out.count(" edited\n") != _EDITS:
            raise SystemExit("The packed checkpoints have lost an edit.")
    return {_SIZE: {"the limit": 3, "before gc": before / 1e6, _PACKED: after / 1e6}}


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_count("--lines", 50_000, "of the lock file", least=100)
        parser.add_count("--rounds", 7, "how often each diff is timed")
        parser.add_json()
        given = parser.parse_args()
        targets = [Target(_TIME, _OWN, _GIT, 10), Target(_SIZE, _PACKED, "the limit", 1, True)]
        show(diff(given.lines, given.rounds) | checkpoints(), targets, given.json)

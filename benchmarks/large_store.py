"""Time `search`, `show`, `resume` and `sessions` in a large store, against one a tenth its size.

The sessions are made up, of 500 steps each. Their outputs are pieces of Python's standard library,
and their replies are its docstrings, so that common words are as common as in real work. Replies
have random vectors. Each figure is the median of whole processes, taken in turn, after a round
that fills the caches. `resume` adds one scripted reply to the latest session.
"""

import random
import re
import shutil
import sysconfig
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.command import command, note
from benchmarks.isolation import scratch_project
from benchmarks.peers.report import Measures, Target, show
from benchmarks.peers.server import Script, serving
from memex_cli.config.settings import Settings
from memex_cli.events import (
    Call,
    Compacted,
    Configured,
    Episode,
    Event,
    Output,
    Part,
    Reply,
    Stopped,
    ToolResult,
    UserMessage,
)
from memex_cli.memory.search import packing
from memex_cli.models.embeddings import embedder_files
from memex_cli.models.embeddings.embedder import Embedder
from memex_cli.store import Store, vectors
from tests.support.harness import Project, git

_STEPS, _WINDOW = 500, 10
_SMALL, _LARGE = "a tenth", "whole"
_COMMANDS = {
    "search for a name": ["search", "case_1_250"],
    "search for a question": ["search", "why does the socket raise an error after the timeout"],
    "show": ["show", "s1.502"],
    "resume": ["resume", "-m", "Go on."],
    "sessions": ["sessions"],
}


@cache
def library() -> tuple[str, list[str]]:
    """Return the standard library's code, and its docstrings."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(file.read_text(errors="replace") for file in files)
    return code, re.findall(r'(?s)"""([A-Z][^"]{40,600})"""', code)


def session_events(number: int) -> list[Event]:
    code, prose = library()
    rng = random.Random(number)
    task = f"Task {number}. {rng.choice(prose)}"
    events: list[Event] = [Configured("", 64_000, "indexed", "", ()), UserMessage(task)]
    for step in range(1, _STEPS + 1):
        name, start = f"case_{number}_{step}", rng.randrange(len(code))
        text = f"{name}\n{code[start : start + rng.randrange(8000)]}"
        output = Output(status="exit 0", subject=f"cat {name}", data=text.encode(), preview=text)
        call = Call(name, "shell", {"command": output.subject})
        reply = Reply(f"{rng.choice(prose)} Next is {name}.", (call,), step=step)
        events += [reply, ToolResult(name, "shell", output)]
    cut = len(events) - 2 * _WINDOW + 1
    events.append(Compacted("budget", (Part("messages", task),), cut, step=_STEPS))
    return [*events, Episode(task, "changed no files", "done"), Stopped("done")]


def grow(project: Project, megabytes: float, embedder: Embedder) -> None:
    draw = partial(np.random.default_rng(0).standard_normal, (1, embedder.width), np.float32)
    with project.store() as store:
        while store.path.stat().st_size < megabytes * 1e6:
            session = store.create_session()
            store.append(session, *session_events(session))
        with store.reading() as db:
            blobs = vectors.backlog(db, embedder.fingerprint, only_prose=True)
        made = {blob: packing.pack(draw()) for blob in blobs}
        vectors.save(store.path, embedder.fingerprint, made)


def timed(project: Project, arguments: list[str]) -> float:
    with serving(Script(0, "shell")) as address:
        flags = ["--model", "openai/scripted", "--api-base", address] * (arguments[0] == "resume")
        started = time.perf_counter()
        process = project.start(*arguments, *flags)
        printed, errors = process.communicate()
        elapsed = time.perf_counter() - started
    if process.returncode or not printed or b"words alone" in errors:
        raise SystemExit(f"memex {arguments[0]} did not do its work: {errors.decode()}")
    return elapsed * 1000


def main(megabytes: int, count: int, folder: Path | None, as_json: bool) -> None:
    with scratch_project() as scratch:
        embedder = Embedder(embedder_files.read(Settings().embedder, note))
        small, large = (Project((folder or scratch.root) / name) for name in ("small", "large"))
        small.root.mkdir(parents=True, exist_ok=True)
        git(small.root, "init", "-q")
        note(f"Storing {megabytes / 10:,.0f} MB, and then {megabytes:,} MB")
        grow(small, megabytes / 10, embedder)
        if not large.root.exists():
            shutil.copytree(small.root, large.root)
        grow(large, megabytes, embedder)
        projects = {_SMALL: small, _LARGE: large}
        measures: Measures = {"Store, MB": {}, "Sessions": {}}
        for name, project in projects.items():
            measures["Store, MB"][name] = project.repository.store.stat().st_size / 1e6
            with Store(project.repository.store, write=False) as store:
                measures["Sessions"][name] = len(store.sessions())
        for label, arguments in _COMMANDS.items():
            rounds = [
                {n: timed(p, arguments) for n, p in projects.items()} for _ in range(count + 1)
            ]
            measures[f"{label}, ms"] = {n: median(one[n] for one in rounds[1:]) for n in projects}
    show(measures, [Target(f"{label}, ms", _LARGE, _SMALL, 3) for label in _COMMANDS], as_json)


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_count("--megabytes", 2000, "the size of the large store")
        parser.add_count("--rounds", 3, "how often each is timed")
        parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the stores, for reuse")
        parser.add_json()
        given = parser.parse_args()
        main(given.megabytes, given.rounds, given.keep and given.keep.resolve(), given.json)

"""Import recordings with the real command, and search them for model-written questions.

A question is found if a record that answers it is among the first results. It names each such
record by the recording's file name and the event's position there, from 0.
"""

import os
import time
import tomllib
from pathlib import Path
from statistics import fmean, median

from benchmarks.command import command, existing, note, recordings
from benchmarks.isolation import scratch_project
from memex_cli.config.settings import Settings
from memex_cli.events import Notice, Reply, ToolResult, UserCommand, UserMessage
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.store import Store
from memex_cli.transcripts import Transcript
from tests.support.harness import running, wait_until

LABELS = Path(__file__).with_name("labels")
RECORDED = (UserMessage, Reply, ToolResult, Notice, UserCommand)


def indices_of(transcript: Transcript, store: Store, session: int) -> dict[str, str]:
    """Return the index that each event of a recording got, by its name in the labels."""
    events = enumerate(transcript.events())
    positions = [position for position, event in events if isinstance(event, RECORDED)]
    # A turn that the user took back is in an ancestor, past the point that is inherited.
    owners = [owner for owner, _ in store.lineage(session)]
    stored = [e for n in owners for e in store.of_type(n, *RECORDED) if e.index.session == n]
    pairs = zip(positions, stored, strict=True)
    return {f"{transcript.path.name}:{position}": event.index for position, event in pairs}


def report(name: str, store: Store, indices: dict[str, str]) -> None:
    questions = tomllib.loads((LABELS / f"questions_{name}.toml").read_text("utf-8"))["question"]
    searcher = HybridSearch(store, Settings().embedder, note)
    ranks, seconds = [], []
    for question in questions:
        evidence = {indices[one] for one in question["evidence"]}
        hits = searcher.search(question["text"], limit=10)
        ranks.append(next((n for n, hit in enumerate(hits, 1) if hit.index in evidence), 99))
    for style in ("literal", "paraphrased", ""):
        own = [r for r, one in zip(ranks, questions, strict=True) if style in ("", one["style"])]
        shares = (f"{fmean(rank <= most for rank in own):.1%} at {most}" for most in (5, 10))
        print(f"{name}, {style or 'all'} ({len(own)}): {', '.join(shares)}")
    searcher.catch_up()  # Or each search would spend a second on the outputs that lack vectors.
    for question in questions:
        start = time.perf_counter()
        searcher.search(question["text"], limit=10)
        seconds.append(time.perf_counter() - start)
    print(f"A warm search takes {median(seconds) * 1000:.0f} ms.")


def main(transcripts: list[Transcript], name: str) -> None:
    with scratch_project() as project:
        note("Importing")
        paths = [str(transcript.path) for transcript in transcripts]
        reports = project.memex("import", *paths, "--json", env=os.environ).json
        wait_until(lambda: not running(str(project.repository.store)), 3600)  # It is embedding.
        sessions = {Path(one["path"]).name: int(one["session"][1:]) for one in reports}
        with project.store() as store:
            indices = {}
            for transcript in transcripts:
                indices |= indices_of(transcript, store, sessions[transcript.path.name])
            report(name, store, indices)


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_argument("paths", type=existing, nargs="+", metavar="PATH", help="the long runs")
        parser.add_argument("--set", choices=["tuning", "held_out"], default="held_out")
        given = parser.parse_args()
        main([one for path in given.paths for one in recordings(path)], given.set)

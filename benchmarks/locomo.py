"""Measure how much of each question's evidence a search finds in LoCoMo's conversations.

LoCoMo and its evidence labels are by Maharana et al. (github.com/snap-research/locomo), under
CC BY-NC 4.0. Each turn becomes a message, and each sitting a session.
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from memex_cli.events import Index, UserMessage
from memex_cli.memory.finder import Finder
from memex_cli.settings import Settings
from memex_cli.store import Store

TOP, ADVERSARIAL = 10, 5


def archive(store: Store, conversation: dict[str, Any]) -> dict[str, Index]:
    """Store the turns, and return the index of each by its label."""
    indices = {}
    sittings = [name for name in conversation if re.fullmatch(r"session_\d+", name)]
    for name in sorted(sittings, key=lambda name: int(name.removeprefix("session_"))):
        turns = conversation[name]
        events = store.append(store.create_session(), *(UserMessage(said(t)) for t in turns))
        indices |= {turn["dia_id"]: event.index for turn, event in zip(turns, events, strict=True)}
    return indices


def said(turn: dict[str, Any]) -> str:
    picture = f" [{turn['blip_caption']}]" if turn.get("blip_caption") else ""
    return f"{turn['speaker']}: {turn['text']}{picture}"


def questions(
    sample: dict[str, Any], indices: dict[str, Index]
) -> Iterator[tuple[str, set[Index]]]:
    for asked in sample["qa"]:
        labels = asked.get("evidence")
        if asked["category"] != ADVERSARIAL and labels and set(labels) <= indices.keys():
            yield asked["question"], {indices[label] for label in labels}


def measure(sample: dict[str, Any], embedder: str) -> dict[str, list[float]]:
    """Return each question's recall, for each way to search."""
    recalls = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "memex.db")) as store:
        indices = archive(store, sample["conversation"])
        hybrid = Finder(store, embedder, print)
        if not hybrid.catch_up():
            raise SystemExit("This needs an embedder.")
        ways = {
            "BM25": store,
            "no embedder": Finder(store, "off", lambda _: None),
            "hybrid": hybrid,
        }
        for question, evidence in questions(sample, indices):
            for name, way in ways.items():
                found = {hit.index for hit in way.search(question, limit=TOP)}
                recalls[name].append(len(found & evidence) / len(evidence))
    return recalls


def report(name: str, measured: list[dict[str, list[float]]]) -> None:
    pooled = {way: [value for one in measured for value in one[way]] for way in measured[0]}
    figures = "  ".join(f"{way} {mean(values):.3f}" for way, values in pooled.items())
    print(f"{name:10} {len(pooled['hybrid']):4} questions  {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="LoCoMo's JSON file, or its folder")
    parser.add_argument("--embedder", default=Settings().embedder)
    parser.add_argument(
        "--tuning", type=int, default=3, help="how many conversations were tuned on"
    )
    parser.add_argument("--only-tuning", action="store_true", help="leave the others unseen")
    options = parser.parse_args()
    files = sorted(options.path.glob("*.json")) if options.path.is_dir() else [options.path]
    samples = [sample for file in files for sample in json.loads(file.read_bytes())]
    if not samples:
        parser.error(f"{options.path} holds no conversations")
    results = []
    print(f"Evidence recall at {TOP}")
    for sample in samples[: options.tuning if options.only_tuning else None]:
        results.append(measure(sample, options.embedder))
        report(sample["sample_id"], results[-1:])
    groups = {"tuned on": results[: options.tuning], "held out": results[options.tuning :]}
    for name, group in (groups | {"all": results}).items():
        if group:
            report(name, group)

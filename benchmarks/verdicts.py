"""Compare the verdict with the model-labelled checks in labels/checks.tsv.

A label names its check by the recording's file name and the position of its result, from 0.
"""

import csv
from collections import Counter
from pathlib import Path

from benchmarks.command import command, existing, recordings
from memex_cli.events import Configured, ToolResult
from memex_cli.lab.replay.feeding import new_session
from memex_cli.models.catalog import USUAL_BUDGET
from memex_cli.session.importer import placed
from memex_cli.store import scratch_store
from memex_cli.text import one_line
from memex_cli.transcripts import Transcript
from memex_cli.verdicts import verdict_of

LABELS = Path(__file__).with_name("labels") / "checks.tsv"


def main(transcripts: list[Transcript]) -> None:
    with LABELS.open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        labels = {(row["recording"], int(row["result"])): row["label"] for row in rows}
    counts = Counter()
    with scratch_store() as store:
        recorder = new_session(store)
        recorder.record(Configured("", USUAL_BUDGET, "indexed", "", ()))
        for transcript in transcripts:
            results = (event for event in transcript.events() if isinstance(event, ToolResult))
            for position, result in enumerate(results):
                label = labels.get((transcript.path.name, position))
                if not label:
                    continue
                verdict = verdict_of(placed(result, recorder).output)
                outcome = "right" if verdict.result == label else "wrong"
                outcome = "unknown" if verdict.result == "unknown" else outcome
                counts[outcome] += 1
                counts["not known as a check"] += not verdict.is_check
                if outcome != "right" or not verdict.is_check:
                    line = one_line(result.output.subject, 120)
                    print(f"{outcome}: labelled {label}, judged {verdict.result}: {line}")
    found = counts["right"] + counts["wrong"] + counts["unknown"]
    print(f"{found} of {len(labels)} labelled checks found: {dict(counts)}")


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_argument("paths", type=existing, nargs="+", metavar="PATH", help="recordings")
        main([one for path in parser.parse_args().paths for one in recordings(path)])

"""Let a real model be the memory agent for a short scripted run, and print what it wrote."""

import argparse
import asyncio

from benchmarks.isolation import scratch_project
from memex_cli.events import BankEdit, Reminder, SideCall, Silence, text_of, type_of
from memex_cli.spending import Bill
from tests.support.script import call, shell

TASK = "Make ./report print the total. Keep its output on one line, since a cron job parses it."
STEPS = [
    call("read_file", path="report"),
    shell("./report"),
    shell("REPORT_DB=data.csv ./report"),
    call("edit_file", path="report", old='echo "rows', new='echo "total 7"\necho "rows'),
    shell("cat data.csv"),
    shell("./report"),
]


async def main(model: str) -> None:
    with scratch_project() as project:
        script = '#!/bin/sh\n: "${REPORT_DB:?must be set}"\necho "rows $(wc -l < $REPORT_DB)"\n'
        project.write("report", script).chmod(0o755)
        project.write("data.csv", "3\n4\n")
        options = {"memory": "model", "memory_model": model, "memory_cooldown": 2}
        run = await project.run(*STEPS, task=TASK, **options)
    for event in run.of(SideCall | BankEdit | Reminder | Silence):
        print(event.index, type_of(event), getattr(event, "part", ""), repr(text_of(event)))
    seconds = run.stop.time - run.events[0].time
    print(f"{Bill(run.of(SideCall)).total.describe()}, {seconds:.0f} s; warnings: {run.warnings}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="one that needs no key")
    asyncio.run(main(parser.parse_args().model))

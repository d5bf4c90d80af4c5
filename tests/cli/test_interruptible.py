import subprocess
import sys

import pytest

# The signal comes while the loop has taken a task's next step off its queue and not yet run it.
PROGRAM = """
import asyncio, signal, typer
from memex_cli.cli.lab.showing import interruptible

signal.signal(signal.SIGINT, signal.{inherited})
run = asyncio.Handle._run

def signalled(handle):
    asyncio.Handle._run = run
    signal.raise_signal(signal.{name})
    run(handle)

async def work():
    asyncio.Handle._run = signalled
    try:
        await asyncio.sleep(0)
        print("went on")
    finally:
        print("tidied")

try:
    with interruptible("Try again."):
        asyncio.run(work())
except typer.Exit as end:
    raise SystemExit(end.exit_code)
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("inherited", ["default_int_handler", "SIG_IGN"])
def test_a_signal_inside_the_event_loop_ends_the_work_tidily(name, inherited):
    command = [sys.executable, "-c", PROGRAM.format(name=name, inherited=inherited)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert (ended.returncode, ended.stdout) == (130, "tidied\n")
    assert ended.stderr == "Interrupted. Try again.\n"

"""What runs in a task's container: `python -m memex_cli.harbor.trial start|collect LOGS`.

It differs from `memex run` in one way. Many tasks are graded on a server that the agent started,
so the process that works outlives the run for as long as any of the agent's processes does.
"""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from memex_cli.errors import MemexError
from memex_cli.events import Reply, SideCall, Stopped, from_json, to_json
from memex_cli.events.usage import Bill, Spending
from memex_cli.protocols import Delta
from memex_cli.session.resolve import load_config
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.store import Store
from memex_cli.text import printable
from memex_cli.workspace.repository import find_repository

JOB = "memex-job.json"
REPORT = "memex-report.json"
TRAJECTORY = "trajectory.json"
_LOG = "memex.log"
_WORKING = "memex.pid"
# Either flag keeps the task's own files from shadowing a module.
_PYTHON = (sys.executable, "-I" if sys.flags.isolated else "-P", "-m")
_STOP_SECONDS = 20


class Job(msgspec.Struct, frozen=True):
    """What to do. It travels as a file, so no shell ever reads the instruction."""

    instruction: str
    flags: dict[str, Any]


class Report(msgspec.Struct, frozen=True):
    """What became of it. `total` counts the memory's model calls too."""

    state: str
    steps: int
    total: Spending
    roles: dict[str, Spending]


def start(logs: Path) -> int:
    """Set the work going, and return once the run has stopped. To reach a limit is no failure."""
    with (logs / _LOG).open("ab") as log:
        worker = subprocess.Popen(
            [*_PYTHON, __spec__.name, "work", logs],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    assert worker.stdout
    (logs / _WORKING).write_text(str(worker.pid))
    line = worker.stdout.readline()
    stop = from_json(line) if line else None
    if not isinstance(stop, Stopped):
        print(f"memex died with exit code {worker.wait()}. See {_LOG}.", file=sys.stderr)
        return 1
    print(printable(f"{stop.reason} {stop.message}".strip()), file=sys.stderr)
    if stop.changed_tests:
        print(printable(f"Tests changed: {', '.join(stop.changed_tests)}"), file=sys.stderr)
    return 0 if stop.reason in ("done", "limit") else 1


def work(logs: Path) -> int:
    try:
        asyncio.run(_work(logs, msgspec.json.decode((logs / JOB).read_bytes(), type=Job)))
    except MemexError as error:
        _announce(logs, Stopped("misconfigured", str(error)))
    return 1


async def _work(logs: Path, job: Job) -> None:
    observer = Observer(on_delta=_note)
    here = find_repository(Path.cwd())
    config = load_config(here, job.flags, observer.warn)
    # What the agent has started must still be running when the verifier looks.
    runtime = Runtime(config, observer, keeps_jobs=True)
    async with runtime, runtime.open_agent() as agent:
        run = asyncio.create_task(agent.run(job.instruction))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, run.cancel)
        stop = await run
        asyncio.get_running_loop().remove_signal_handler(signal.SIGTERM)
        agent.calls.checkpoints.close()
        _announce(logs, stop)
        # The loop goes on draining their output. The one child that always remains supervises them.
        while len(psutil.Process().children(recursive=True)) > 1:
            await asyncio.sleep(1)
        os._exit(0)  # To close the store would bring back its folder, which `collect` removes.


def _note(delta: Delta) -> None:
    if delta.kind in ("warning", "retry"):
        print(printable(delta.text), file=sys.stderr, flush=True)


def _announce(logs: Path, stop: Stopped) -> None:
    """Tell `start`, which waits on standard output, that the run has stopped."""
    (logs / _WORKING).unlink(missing_ok=True)
    with suppress(OSError):  # After a timeout nobody is listening.
        os.write(1, f"{to_json(stop)}\n".encode())


def collect(logs: Path) -> int:
    """Stop a run that is still going, write its report and trajectory, and move its store here."""
    _interrupt(logs / _WORKING)
    repository = find_repository(Path.cwd())
    path = repository.store
    if not path.exists():
        return 0
    with Store(path, write=False) as store:
        sessions = [one for one in store.sessions() if not one.is_child]
        if not sessions:
            return 0
        bill = Bill(store.of_type(sessions[-1].id, Reply, SideCall))
        report = Report(store.state(sessions[-1]), sessions[-1].steps, bill.total, bill.roles)
        (logs / REPORT).write_text(to_json(report))
        (logs / ".memex").mkdir(exist_ok=True)
        with closing(sqlite3.connect(logs / ".memex" / path.name)) as copy, store.reading() as db:
            db.conn.backup(copy)
    export = [*_PYTHON, "memex_cli", "export", "--format", "atif"]
    exported = subprocess.run(export, stdout=subprocess.PIPE)
    if exported.returncode == 0:
        (logs / TRAJECTORY).write_bytes(exported.stdout)
    # The tests should find only what the agent made. A store that came with the image stays.
    if len(sessions) == 1:
        shutil.rmtree(repository.store_folder)
    return exported.returncode


def _interrupt(marker: Path) -> None:
    """Stop the worker whose pid is in `marker`, and kill it if it takes too long.

    Harbor's timeout ends only its wait for a command, and not the command.
    """
    with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
        worker = psutil.Process(int(marker.read_text()))
        deadline = time.monotonic() + _STOP_SECONDS
        if __spec__.name in worker.cmdline():
            worker.terminate()
            while marker.exists() and worker.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    worker.kill()
                time.sleep(0.05)
    marker.unlink(missing_ok=True)


if __name__ == "__main__":
    commands = {"start": start, "work": work, "collect": collect}
    sys.exit(commands[sys.argv[1]](Path(sys.argv[2])))

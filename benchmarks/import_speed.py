"""Import recordings with this checkout and with an earlier commit, and run an agent beside it.

Both have the default settings. The time is that of the command. This checkout goes on embedding in
the background after that, and the store is weighed when it has finished. The agent takes scripted
shell steps in the same repository, first alone and then during an import.
"""

import io
import os
import subprocess
import time
import zipfile
from pathlib import Path
from statistics import mean

from benchmarks.command import command, existing, note
from benchmarks.isolation import scratch_project
from benchmarks.peers.report import Measures, Target, show
from benchmarks.peers.server import Script, serving
from tests.support.harness import Project, running, wait_until

_TIME, _SIZE, _STEP = "Import, s", "Store, MB", "A live step, ms"
_OWN, _ALONE, _BESIDE = "this checkout", "alone", "beside an import"
_STEPS = 150


def finish(process: subprocess.Popen) -> None:
    _, errors = process.communicate()
    if process.returncode:
        raise SystemExit(f"memex exited {process.returncode}: {errors.decode()}")


def imported(paths: list[Path], commit: str | None) -> tuple[float, float]:
    """Return the seconds that an import takes, and the megabytes that it leaves."""
    with scratch_project() as project:
        if commit:
            source = os.environ["PYTHONPATH"]
            archiving = ["git", "archive", "--format=zip", commit, "memex_cli"]
            tree = subprocess.check_output(archiving, cwd=source)
            os.environ["PYTHONPATH"] = str(project.root.with_name("earlier"))
            with zipfile.ZipFile(io.BytesIO(tree)) as archive:
                archive.extractall(os.environ["PYTHONPATH"])
        finish(project.start("import", "--help"))  # It fills the bytecode cache.
        started = time.perf_counter()
        finish(project.start("import", *paths))
        seconds = time.perf_counter() - started
        store = project.repository.store
        wait_until(lambda: not running(str(store)), 3600)
        return seconds, sum(file.stat().st_size for file in store.parent.glob("memex.db*")) / 1e6


def step_time(project: Project, paths: list[Path]) -> float:
    """Return the mean milliseconds of a step, while any recordings are being imported."""
    script, imports, during = Script(_STEPS, "shell"), [], []

    def watch(done: int) -> None:
        if paths and done == 1:
            imports.append(project.start("import", *paths, stdout=subprocess.DEVNULL))
        if done and (not paths or imports[0].poll() is None):
            during.append(done)

    script.while_waiting = watch
    with serving(script) as address:
        flags = ["--model", "openai/scripted", "--api-base", address, "--sandbox", "on"]
        finish(project.start("run", "Run the steps.", *flags, "--max-steps", str(2 * _STEPS)))
    for process in imports:
        finish(process)
    return mean(script.gaps[1 : during[-1] + 1]) * 1000


def main(paths: list[Path], commit: str, as_json: bool) -> None:
    measures: Measures = {_TIME: {}, _SIZE: {}, _STEP: {}}
    for name, source in ((commit, commit), (_OWN, None)):
        note(f"Importing with {name}")
        measures[_TIME][name], measures[_SIZE][name] = imported(paths, source)
    for name, beside in ((_ALONE, []), (_BESIDE, paths)):
        note(f"A run, {name}")
        with scratch_project() as project:
            project.write(".memex.toml", 'embedder = "off"\n')
            measures[_STEP][name] = step_time(project, beside)
    targets = [Target(_TIME, _OWN, commit, 0.25), Target(_SIZE, _OWN, commit, 0.6)]
    show(measures, [*targets, Target(_STEP, _BESIDE, _ALONE, 2, is_strict=True)], as_json)


if __name__ == "__main__":
    with command(__doc__) as parser:
        parser.add_argument("paths", nargs="+", type=existing, metavar="PATH", help="recordings")
        parser.add_argument(
            "--against", default="8af9cf9", metavar="COMMIT", help="0.1.0's, if none"
        )
        parser.add_json()
        given = parser.parse_args()
        main(given.paths, given.against, given.json)

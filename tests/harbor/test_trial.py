"""The parts of the Harbor agent that need no Harbor."""

import json
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution, requires
from pathlib import Path

import pytest

from memex_cli.harbor import trial, wheel
from tests.support.harness import git, running, wait_until
from tests.support.script import shell

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_package_and_its_requirements(tmp_path):
    with zipfile.ZipFile(wheel.build(tmp_path)) as archive:
        archive.extractall(tmp_path / "site")
        names = set(archive.namelist())
    assert set(git(ROOT, "ls-files", "memex_cli").split()) <= names
    [info] = tmp_path.glob("site/*.dist-info")
    packed = PathDistribution(info)
    assert packed.requires == requires("memex-cli")
    assert {str(file) for file in packed.files} == names


@pytest.fixture
def begin(project, serve, tmp_path):
    """Start a trial; return its process, and a function that collects it."""
    logs = tmp_path / "logs"
    logs.mkdir()

    def spawn(verb):
        return subprocess.Popen(
            [sys.executable, "-m", trial.__name__, verb, logs], cwd=project.root
        )

    def collect():
        assert spawn("collect").wait() == 0
        assert not project.repository.store.parent.exists()
        return [json.loads((logs / name).read_text()) for name in (trial.REPORT, trial.TRAJECTORY)]

    def start(*steps):
        flags = serve(*steps).settings("openai") | {"approve": "all", "sandbox": "off"}
        job = {"instruction": "Serve.", "flags": flags | {"memory": "off", "embedder": "off"}}
        (logs / trial.JOB).write_text(json.dumps(job))
        return spawn("start"), collect

    yield start
    wait_until(lambda: not running(str(logs)))


@pytest.mark.slow
def test_a_server_outlives_the_run_and_the_worker_ends_with_it(begin, sleep):
    process, collect = begin(shell(sleep, background=True))
    assert process.wait() == 0
    report, trajectory = collect()
    assert (report["state"], report["total"]["calls"]) == ("done", 2)
    assert sleep in json.dumps(trajectory) and running(sleep)
    for server in running(sleep):
        server.kill()


@pytest.mark.slow
def test_the_model_is_told_that_nobody_can_answer(begin):
    process, collect = begin(lambda request: request.text.partition("User: ")[2][:40])
    assert process.wait() == 0
    assert collect()[1]["steps"][-1]["message"].startswith("has left you to work unattended")


@pytest.mark.slow
def test_collecting_interrupts_a_run_that_is_still_going(begin, sleep):
    process, collect = begin(shell(sleep))
    wait_until(lambda: running(sleep))
    report, _ = collect()
    assert report["state"] == "interrupted" and process.wait() == 1 and not running(sleep)

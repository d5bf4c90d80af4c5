"""Run memex on a real repository and store: in process, or as a user does."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import pytest

from memex_cli.config.settings import Settings
from memex_cli.events import Stopped, ToolResult
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.choose import SelectedModel, choose
from memex_cli.models.profile import profile_of
from memex_cli.session.resolve import RunConfig
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.session.spec import AgentSpec
from memex_cli.store import Store
from memex_cli.workspace.repository import find_repository
from tests.support import launcher
from tests.support.script import ScriptedModel

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def scripted(budget, **traits):
    profile = replace(profile_of("standard", 0, budget=budget), **traits)
    return SelectedModel("scripted", "", ModelInfo(), budget, None, profile)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def running(marker):
    """The live processes whose command line holds the marker."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "status"])
        if marker in " ".join(process.info["cmdline"] or ()) and process.info["status"] != "zombie"
    ]


@dataclass
class Run:
    stop: Stopped
    events: list
    deltas: list
    requests: list
    store_path: Path

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def outputs(self):
        return [event.output for event in self.of(ToolResult)]

    @property
    def warnings(self):
        return [delta.text for delta in self.deltas if delta.kind == "warning"]

    def data(self, position):
        with Store(self.store_path, write=False) as store:
            return store.blob(self.outputs[position].blob)


class Project:
    defaults = {"approve": "all", "budget": 8000, "memory": "off", "embedder": "off"}

    def __init__(self, root):
        self.root = root

    @property
    def repository(self):
        return find_repository(self.root)

    def store(self):
        return Store(self.repository.store)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        return (self.root / name).read_bytes()

    async def run(
        self,
        *steps,
        task="Do the task.",
        session=None,
        ask=None,
        script=None,
        adviser=None,
        policies=(),
        tools=(),
        traits=None,
        **given,
    ):
        """Run scripted steps; or, given a `model` setting, whatever its server says.

        `traits` are fields of a scripted model's profile, such as `sees_images`.
        """
        settings = Settings(**self.defaults | given)
        if settings.model:
            model, choice = None, choose(settings, os.environ)
        else:
            model = script or ScriptedModel(steps)
            choice = scripted(settings.budget, **traits or {})
        events, deltas = [], []
        observer = Observer(events.append, deltas.append, ask)
        spec = AgentSpec(tools=lambda sandbox: tools, policies=policies)
        runtime = Runtime(
            RunConfig(self.repository, settings, is_experiment=True),
            observer,
            selected=choice,
            model=model,
            memory_model=adviser,
        )
        async with runtime, runtime.open_agent(spec, session) as agent:
            stop = await agent.run(task)
        return Run(stop, events, deltas, model.requests if model else [], self.repository.store)

    def play(self, *steps, **options):
        return asyncio.run(self.run(*steps, **options))

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "memex_cli", *arguments]
        return subprocess.Popen(command, cwd=self.root, **pipes | options)

    def memex(self, *arguments, code=0, stdin=b"", **options):
        if options or not launcher.can_fork():
            process = self.start(*arguments, stdin=subprocess.PIPE, **options)
            out, err = process.communicate(stdin, timeout=600)
            exit_code = process.returncode
        else:
            exit_code, out, err = launcher.run(arguments, self.root, stdin)
        printed = Printed(out, err.decode())
        assert exit_code == code, printed.err
        assert "Traceback" not in printed.err and "Unexpected" not in printed.err, printed.err
        return printed


@dataclass
class Printed:
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def events(self):
        return [json.loads(line) for line in self.raw.splitlines()]

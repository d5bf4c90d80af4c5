"""The real `harbor run`, with a folder for its container and the strict server for its model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.harness import running
from tests.support.script import Answer, shell
from tests.support.server import Broken, Fault
from tests.support.traces import held_in

pytestmark = pytest.mark.harbor

INSTRUCTION = '--help; it\'s "$(touch injected)" `touch injected`\nEOF\nWrite hello.txt. ü'
REGISTRY = {k: v for k, v in os.environ.items() if k.startswith("UV_") or k.endswith("_PROXY")}


@pytest.fixture
def harbor(tmp_path, monkeypatch):
    """Run one task, and return Harbor's result and the trial's folder."""
    quiet = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    for name, value in (REGISTRY | quiet | {"UV_PYTHON_DOWNLOADS": "never"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    def run(server, *options, test="true", seconds=300, wire="openai", code=0):
        files = {
            "instruction.md": INSTRUCTION,
            "task.toml": f"[agent]\ntimeout_sec = {seconds}\n",
            "environment/Dockerfile": "FROM scratch\n",
            "tests/test.sh": f"#!/bin/bash\n{test}\necho $((! $?)) > ../logs/verifier/reward.txt\n",
        }
        for name, text in files.items():
            (path := tmp_path / "task" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        model, address = server.settings(wire).values()
        command = [
            *("harbor", "run", "--path", "task", "--jobs-dir", "jobs", "--yes"),
            *("--env", "tests.harbor.local:Local", "--ae", "MEMEX_EMBEDDER=off"),
            *("--agent", "memex_cli.harbor.agent:MemexAgent"),
            *("--model", model, "--base-url", address, *options),
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        if code:
            return done.stdout + done.stderr
        [result] = tmp_path.glob("jobs/*/*/result.json")
        return json.loads(result.read_text()), result.parent

    return run


def trajectory(trial):
    from harbor.utils.trajectory_validator import TrajectoryValidator

    validator, path = TrajectoryValidator(), trial / "agent/trajectory.json"
    assert validator.validate(path), validator.get_errors()
    return json.loads(path.read_text())


def test_a_task_is_solved_and_accounted_for(harbor, serve, sleep):
    keys = "tr '\\0' '\\n' < /proc/$(cat ../logs/agent/memex.pid)/environ | grep -o '^.*_API_KEY'"
    server = serve(
        shell("echo hello > hello.txt"),
        shell(keys),
        shell(f"{sleep} & echo $! > ../server.pid"),
        key="made-up-key-for-tests",
    )
    test = '[ "$(ls -A)" = hello.txt ] && kill $(cat ../server.pid)'
    result, trial = harbor(server, "--ak", "memory=off", test=test, wire="anthropic")
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert INSTRUCTION in server.seen[0].text
    assert "ANTHROPIC_API_KEY" in server.seen[2].text and "OPENAI_API" not in server.seen[2].text
    used = result["agent_result"]
    assert used["n_input_tokens"] == sum(seen.tokens for seen in server.seen)
    assert used["cost_usd"] > 0 and list(used["metadata"]["roles"]) == ["agent"]
    assert sum(step["source"] == "agent" for step in trajectory(trial)["steps"]) == 4
    kept = [path for path in (trial / "agent").rglob("*") if path.is_file()]
    assert trial / "agent/.memex/memex.db" in kept
    assert not any(b"made-up-key" in held_in(path) for path in kept)


def test_a_timeout_stops_the_run_and_keeps_its_record(harbor, serve):
    server = serve(shell("echo one"), *[Broken(Answer("Thinking"), hang=True)] * 9)
    result, trial = harbor(server, "--ak", "memory=rules", seconds=20)
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["agent_result"]["metadata"]["state"] == "interrupted"
    assert result["agent_result"]["n_input_tokens"] == server.seen[0].tokens
    assert "echo one" in json.dumps(trajectory(trial)) and not running(str(trial))


def test_a_failure_is_reported_with_the_memorys_calls_counted(harbor, serve):
    steps = iter([shell("echo one"), shell("echo two"), Fault(400, "No more.")])

    def answer(seen):
        return next(steps) if "edit_file" in json.dumps(seen.body.get("tools")) else "Nothing."

    server = serve(*[answer] * 20)
    result, trial = harbor(server, "--ak", "memory=model", "--ae", "MEMEX_MEMORY_EVERY=1")
    assert "No more." in result["exception_info"]["exception_message"]
    report = result["agent_result"]["metadata"]
    assert report["state"] == "failed" and report["roles"]["memory"]["calls"] > 0
    assert result["agent_result"]["n_input_tokens"] > report["roles"]["agent"]["input"]
    assert "echo two" in json.dumps(trajectory(trial))


@pytest.mark.parametrize(("option", "message"), [("memory=on", "'rules'"), ("budget=5", "2,000")])
def test_a_wrong_option_is_refused_before_any_trial(harbor, serve, tmp_path, option, message):
    assert message in harbor(serve(), "--ak", option, code=1)
    assert not list(tmp_path.glob("jobs/*/*/container"))

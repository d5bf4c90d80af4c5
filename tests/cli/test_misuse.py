"""No command meets wrong arguments, an empty store or a closed pipe with a traceback."""

import os
import subprocess
from pathlib import Path

import pytest
from typer.core import TyperArgument
from typer.testing import CliRunner

from memex_cli.cli.app import app
from memex_cli.errors import MemexError
from tests.support.commands import commands
from tests.support.script import call, shell

pytestmark = pytest.mark.usefixtures("no_sandbox")
# With no argument these set to work, or wait for a client. Their own tests give them bad input.
LENGTHY = {"demo", "mcp", "acp", "hook", "eval tasks"}
LENGTHY |= {"train experience", "train reminders", "train recall"}
COMMANDS = {words: c for words, c in commands().items() if words and words not in LENGTHY}
ODD = ["", "-1", "9" * 30, "s1." + "9" * 30, "f²", "\udcff", "a\n\x1b[2J(", "~nobody-here", "."]
GOOD = {"task": "Go.", "index": "s1.5", "target": "s1.5"}


def needed(command):
    arguments = [one for one in command.params if isinstance(one, TyperArgument)]
    return {a.name: GOOD.get(a.name, "hello") for a in arguments if a.required or a.name in GOOD}


@pytest.fixture
def ready(project, idle_server, monkeypatch):
    given = {"embedder": "off", "memory": "off", "sandbox": "off", "retries": "0"}
    for key, value in (idle_server.settings("openai") | given).items():
        monkeypatch.setenv(f"MEMEX_{key.upper()}", value)
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture
def worked(ready):
    ready.play(shell("echo hello | tee a.txt"), call("remember", text="Say hello first"))
    return ready


def assert_explained(*arguments):
    result = CliRunner().invoke(app, arguments)
    if isinstance(result.exception, SystemExit):
        assert result.output, arguments
    elif result.exception:
        assert isinstance(result.exception, MemexError), arguments


@pytest.mark.parametrize("words", COMMANDS)
def test_missing_arguments_with_no_store_and_with_an_empty_one(ready, words):
    for _ in ("no store", "an empty one"):
        assert_explained(*words.split())
        assert_explained(*words.split(), *needed(COMMANDS[words]).values())
        assert_explained("init")


@pytest.mark.slow
@pytest.mark.parametrize("words", COMMANDS)
def test_an_odd_value_for_each_argument_and_option(worked, words):
    command = COMMANDS[words]
    assert CliRunner().invoke(app, [*words.split(), "--no-such-option"]).exit_code == 2
    for parameter, value in ((one, value) for one in command.params for value in ODD):
        if isinstance(parameter, TyperArgument):
            given = (needed(command) | {parameter.name: value}).values()
            assert_explained(*words.split(), "--", *given)
        elif not parameter.is_flag:
            assert_explained(*words.split(), *needed(command).values(), parameter.opts[0], value)


@pytest.mark.parametrize(
    "line", ["--help", "show s1.5 --raw", "log", "sessions --json", "export", "run Go. --json"]
)
def test_a_closed_pipe(worked, line):
    reading, writing = os.pipe()
    os.close(reading)
    process = worked.start(*line.split(), stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    complaint = process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert not any(word in complaint for word in ("Traceback", "Exception", "Unexpected"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["show s1.5 --raw", "show f1 --raw", "diff --raw", "export"])
def test_output_that_a_full_disk_refuses_fails_the_command(worked, line):
    with Path("/dev/full").open("w") as full:
        process = worked.start(*line.split(), stdout=full, stderr=subprocess.PIPE, text=True)
    complaint = process.communicate(timeout=60)[1]
    assert (process.returncode, complaint) == (1, "memex: No space left on device\n")

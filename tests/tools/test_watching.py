"""What a screen can see of running commands, and stopping one from there."""

import asyncio
import time

import pytest

from tests.support.shells import open_terminal, until

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
WAIT = "until [ -e go ]; do sleep .02; done"


@pytest.fixture
async def terminal(project):
    async with open_terminal(project, sandbox="off") as terminal:
        yield terminal


async def test_a_foreground_command_is_watched_and_the_model_still_gets_it_all(project, terminal):
    before = time.time()
    printed = rf"one\n\033[31mtwo\033[0m\a {TOKEN}\n10%%\r99%%"
    call = asyncio.create_task(terminal.run(f"printf '{printed}'; {WAIT}"))
    await until(lambda: terminal.shell.running)
    [(index, job)] = terminal.shell.running
    await until(lambda: job.latest_lines(1) == ["99%"])
    assert job.latest_lines(2) == [r"two\x07 [REDACTED:github-token]", "99%"]
    assert job.latest_lines(0) == [] and len(job.latest_lines(9)) == 3
    assert index == "s1.1" and before <= job.started <= time.time()
    project.write("go", "")
    assert (await call).data.startswith(b"one\n") and terminal.shell.running == []
    assert job.latest_lines(1) == ["99%"]  # Though the model has taken it.


async def test_half_a_secret_is_held_back(terminal):
    job = await terminal.start(f"printf 'ready\\n{TOKEN[:20]}'; {WAIT}")
    await until(lambda: job.latest_lines(5))
    assert job.latest_lines(5) == ["ready"]


async def test_a_key_is_redacted_after_much_output(terminal):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    key = (
        f"echo -----BEGIN PRIVATE KEY-----; yes {body} | head -150; echo -----END PRIVATE KEY-----"
    )
    job = await terminal.start(f"seq 50000; {key}; echo done; {WAIT}")
    await until(lambda: job.latest_lines(1) == ["done"])
    assert body[:20] not in "".join(job.latest_lines(1000))


async def test_a_command_that_the_user_stops_has_not_passed(terminal):
    call = asyncio.create_task(terminal.run(f"trap 'exit 0' TERM; echo up; {WAIT}"))
    await until(lambda: any(job.latest_lines(1) for _, job in terminal.shell.running))
    [(index, _)] = terminal.shell.running
    await terminal.shell.stop(index)
    output = await call
    assert (output.status, output.failed) == ("stopped by the user", True)
    await terminal.shell.stop(index)  # The screen may be a moment behind.

"""How servers stand from one run to the next, and the tries after a failure."""

import asyncio
import sys

import pytest

from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import ToolError
from memex_cli.secrets.redactor import Redactor
from memex_cli.tools.mcp import server
from memex_cli.tools.mcp.server import ServerState
from memex_cli.tools.mcp.toolset import Servers
from tests.support import mcp_server
from tests.support.harness import running, wait_until

CONNECTED = ServerState("fake", "connected", len(mcp_server.NAMES))
# It fails until there is a file `mended`, and then does not answer while there is one `slow`.
MOODY = 'test -e mended || exit 3; while test -e slow; do sleep 0.02; done; exec "$@"'


@pytest.fixture
async def servers(tmp_path):
    servers = Servers()
    yield servers
    await servers.aclose()
    assert not running(f"{tmp_path}/marker")


@pytest.fixture
def warnings():
    return []


@pytest.fixture
async def fake(servers, warnings, tmp_path):
    program = (sys.executable, "-IS", mcp_server.__file__, f"{tmp_path}/marker")
    moody = McpServer(command="sh", args=("-c", MOODY, "sh", *program), start_timeout=600)
    configured = {"fake": moody}
    [connection] = await servers.connections(configured, tmp_path, Redactor({}), warnings.append)
    return connection


async def test_each_state_can_be_seen_from_another_thread(servers, tmp_path):
    with mcp_server.Web("token") as web:
        configured = {
            "fake": McpServer(command=sys.executable, args=("-IS", mcp_server.__file__)),
            "broken": McpServer(command="false"),
            "off": McpServer(enabled=False),
            "wiki": McpServer(url=web.url),
        }
        before = [one.state for one in servers.states(configured)]
        assert before == ["not started", "not started", "disabled", "not started"]
        for connection in await servers.connections(configured, tmp_path, Redactor({}), len):
            await connection.start()
    broken, fake, off, wiki = await asyncio.to_thread(servers.states)
    assert (broken.state, off.state, wiki.state) == ("failed", "disabled", "needs a login")
    assert fake == CONNECTED and "code 1" in broken.reason and "memex login wiki" in wiki.reason


async def test_a_failed_server_is_named_once_and_tried_again(fake, warnings, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "RETRY_SECONDS", 600)
    for _ in range(2):
        await fake.start()
        assert fake.needs_start and len(warnings) == 1
    (tmp_path / "mended").touch()
    await fake.start()
    assert fake.state == CONNECTED and not fake.needs_start

    with pytest.raises(ToolError):
        await fake.call("mcp__fake__die", {})
    assert fake.state.state == "failed" and "out of memory" in fake.state.reason
    await fake.start()
    for process in running(f"{mcp_server.__file__} {tmp_path}/marker"):
        process.kill()
    await asyncio.to_thread(wait_until, lambda: "has stopped" in fake.state.reason)
    await fake.start()
    assert fake.state == CONNECTED


@pytest.mark.parametrize("does_answer", [True, False])
async def test_a_slow_retry_goes_on_behind_the_run(fake, tmp_path, monkeypatch, does_answer):
    monkeypatch.setattr(server, "RETRY_SECONDS", 0.1)
    await fake.start()
    for name in ("mended", "slow"):
        (tmp_path / name).touch()
    await fake.start()
    assert fake.state.state == "failed" and not fake.needs_start
    if does_answer:
        (tmp_path / "slow").unlink()
        assert (await fake.call("mcp__fake__echo", {}))["content"]
        assert fake.state == CONNECTED

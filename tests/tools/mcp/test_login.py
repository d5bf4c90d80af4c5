"""`memex login`, and runs with a server that wants one."""

import asyncio
import json
import signal
import socket
import stat
import sys
import webbrowser
from urllib.request import urlopen

import pytest

from memex_cli.config import settings
from memex_cli.config.mcp_servers import McpServer
from memex_cli.events import ToolResult
from memex_cli.session.chat import Chat
from memex_cli.session.commands import SendMessage
from memex_cli.session.runtime import Observer
from memex_cli.tools.mcp import oauth
from tests.support import mcp_server
from tests.support.harness import needs_sandbox
from tests.support.oauth_server import Guarded
from tests.support.script import ScriptedModel, call, shell
from tests.support.traces import held_in

ECHO = call("mcp__wiki__echo")
ADVICE = "The MCP server wiki needs a login: run `memex login wiki`."


@pytest.fixture
def wiki(tmp_path, monkeypatch):
    """A server in the user's settings, and a browser that follows the address it is given."""
    browser = tmp_path / "browser.py"
    browser.write_text("import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])")
    monkeypatch.setenv("BROWSER", f"{sys.executable} -IS {browser} %s")
    monkeypatch.setattr(webbrowser, "open", pytest.fail)  # Only a command may, in its own process.
    with Guarded() as server:
        configure(server)
        yield server


def configure(server, more=""):
    settings.user_folder().mkdir(parents=True, exist_ok=True)
    text = f'embedder = "off"\n[mcp.wiki]\nurl = "{server.url}"\n{more}'
    (settings.user_folder() / "config.toml").write_text(text)


async def log_in(url):
    async def browse(address):
        await asyncio.to_thread(lambda: urlopen(address).close())

    await oauth.log_in(url, McpServer(url=url), browse)


def saved():
    return list(settings.user_store().parent.glob("logins/*/*"))


def about_servers(run):
    return [warning for warning in run.warnings if "MCP" in warning]


def test_a_login_serves_runs_until_the_logout(project, wiki, no_checkpoints):
    servers = {"wiki": McpServer(url=wiki.url)}
    assert about_servers(project.play(mcp=servers)) == [f"{ADVICE} Going on without it."]
    assert not (wiki.clients or saved())

    printed = project.memex("login", "wiki")
    assert "Log in at http://127.0.0.1:" in printed.err and printed.out == "Logged in to wiki.\n"
    [file] = saved()
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (file, file.parent))
    run = project.play(ECHO, mcp=servers)
    assert run.outputs[0].status == "ok" and not about_servers(run)

    assert project.memex("login", "wiki", "--logout").out == "Logged out of wiki.\n"
    assert wiki.refresh_token in wiki.revoked and not saved()
    assert ADVICE in about_servers(project.play(mcp=servers))[0]
    assert "not logged in" in project.memex("login", "wiki", "--logout").out


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_tokens_are_refreshed_until_that_is_refused(project, wiki, no_checkpoints, path):
    def after(**changes):
        return lambda request: vars(wiki).update(changes) or ECHO

    url = f"{wiki.origin}/{path}"
    servers = {"wiki": McpServer(url=url, sse=path == "sse")}
    assert ADVICE in about_servers(await project.run(mcp=servers))[0]
    await log_in(url)
    run = await project.run(after(token="expired"), mcp=servers)
    assert run.outputs[0].status == "ok" and wiki.grants == ["authorization_code", "refresh_token"]
    run = await project.run(after(token="expired", refresh_token=None), mcp=servers)
    assert ADVICE in run.outputs[0].shown and about_servers(run) == [ADVICE]


async def test_a_token_that_the_server_quotes_is_not_archived(
    project, wiki, no_checkpoints, monkeypatch
):
    def quote(name, arguments):
        if name == "echo":
            return {"result": mcp_server.text(f"you sent {wiki.token}")}
        return {"error": {"code": -32602, "message": f"you sent {wiki.token}"}}

    monkeypatch.setattr(mcp_server, "run", quote)
    await log_in(wiki.url)
    run = await project.run(ECHO, call("mcp__wiki__reply"), mcp={"wiki": McpServer(url=wiki.url)})
    assert all(b"you sent [REDACTED:token]" in run.data(place) for place in (0, 1))
    stored = b"".join(held_in(p) for p in project.repository.store.parent.glob("memex.db*"))
    assert not any(token.encode() in stored for token in wiki.issued)


async def test_tokens_go_only_to_their_address_and_yield_to_a_given_one(
    project, wiki, no_checkpoints, monkeypatch
):
    await log_in(wiki.url)
    wiki.seen.clear()
    monkeypatch.setenv("DOOR", "mine")
    servers = {
        "wiki": McpServer(url=f"{wiki.url}/other"),
        "header": McpServer(url=wiki.url, headers={"authorization": "Bearer mine"}),
        "token": McpServer(url=wiki.url, token_from="DOOR"),
    }
    header, token, other = sorted(about_servers(await project.run(mcp=servers)))
    assert "401" in header and "401" in token and ADVICE in other
    assert {headers["Authorization"] for headers in wiki.seen} == {None, "Bearer mine"}


@needs_sandbox
@pytest.mark.parametrize("is_moved", [False, True])
async def test_the_agent_cannot_read_the_tokens(project, wiki, home, monkeypatch, is_moved):
    if is_moved:
        monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    await log_in(wiki.url)
    [file] = saved()
    assert wiki.token.encode() in file.read_bytes()
    (home / "notes").write_text(wiki.token)
    steps = shell(f"grep -la plain-words {file} {home}/notes"), call("read_file", path=str(file))
    run = await project.run(*steps, approve="edits", sandbox="on")
    assert [line for line in run.data(0).decode().splitlines() if line[:1] == "/"] == [
        f"{home}/notes"
    ]
    assert run.outputs[1].status == "not approved"


async def test_a_chat_has_the_tools_at_the_message_after_a_login(
    project, wiki, serve, no_checkpoints
):
    deltas, events = [], []
    model = ScriptedModel(["One.", "Two.", ECHO, "Three."])
    flags = serve().settings("openai") | {"approve": "all", "memory": "off", "sandbox": "off"}
    chat = Chat(project.repository, flags, Observer(events.append, deltas.append), model)
    for message in ("First", "Second", "Third"):
        if message == "Third":
            await log_in(wiki.url)
        chat.inbox.append(SendMessage(message))
        await chat.work()
    await chat.close()
    [result] = (event for event in events if isinstance(event, ToolResult))
    assert json.loads(result.output.preview)["tool"] == "echo"
    assert sum(ADVICE in delta.text for delta in deltas) == 1


def test_a_client_that_was_registered_by_hand(project, wiki, no_checkpoints):
    wiki.registers = False
    assert "`client_id`" in project.memex("login", "wiki", code=1).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        wiki.clients["ours"] = f"http://localhost:{port}/callback"
        configure(wiki, f'client_id = "ours"\ncallback_port = {port}')
        assert f"localhost:{port}" in project.memex("login", "wiki", code=1).err
    project.memex("login", "wiki")
    wiki.token = "expired"
    run = project.play(ECHO, mcp={"wiki": McpServer(url=wiki.url)})
    assert run.outputs[0].status == "ok" and wiki.grants[-1] == "refresh_token"


def test_a_login_that_cannot_be_made_says_why(project, wiki):
    given = f'[mcp.given]\nurl = "{wiki.url}"\ntoken_from = "DOOR"\n'
    configure(
        wiki, f'{given}[mcp.git]\ncommand = "a"\n[mcp.unset]\nurl = "${{BASE}}"\nexpand = true'
    )
    assert "Did you mean wiki" in project.memex("login", "wiky", code=2).err
    assert "has no url" in project.memex("login", "git", code=2).err
    assert "is given a token" in project.memex("login", "given", code=2).err
    assert "BASE is not set" in project.memex("login", "unset", code=1).err
    wiki.declines = True
    assert "access_denied" in project.memex("login", "wiki", code=1).err


async def test_a_damaged_login_is_named_and_can_be_removed(project, wiki, no_checkpoints):
    await log_in(wiki.url)
    saved()[0].write_text("junk" * 100)
    [warning] = about_servers(await project.run(mcp={"wiki": McpServer(url=wiki.url)}))
    assert "--logout" in warning
    assert await oauth.log_out(wiki.url) and not saved()


@pytest.mark.slow
def test_the_wait_can_be_interrupted(project, wiki, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    process = project.start("login", "wiki")
    assert b"Log in at" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and b"Traceback" not in errors and not wiki.grants

"""Configured MCP servers, as the agent and its user meet them."""

import json
import signal
import subprocess
import sys
import uuid

import pytest
from msgspec.structs import replace

from memex_cli.config import settings
from memex_cli.config.mcp_servers import McpServer
from memex_cli.events import Block, FilesChanged, ToolResult
from memex_cli.permissions.rules import AllowList
from memex_cli.session.chat import Chat
from memex_cli.session.commands import SendMessage
from memex_cli.session.runtime import Observer
from memex_cli.tools.mcp import stdio
from tests.support import mcp_server
from tests.support.harness import running, wait_until
from tests.support.script import ScriptedModel, call, shell
from tests.support.traces import held_in

SECRET = "open-sesame-please"  # Neither its shape nor its variable's name gives it away.


@pytest.fixture
def marker():
    """A word in the command line of this test's servers, none of which may outlive it."""
    word = uuid.uuid4().hex
    yield word
    left = running(word)
    for process in left:
        process.kill()
    assert not left


@pytest.fixture
def fake(marker):
    def server(*quirks, **options):
        arguments = ("-IS", mcp_server.__file__, marker, *quirks)
        return McpServer(command=sys.executable, args=arguments, **options)

    return server


def use(tool, /, **arguments):
    return call(f"mcp__fake__{tool}", **arguments)


def offered(request):
    return [tool.name for tool in request.tools if tool.name.startswith("mcp__")]


def table(server):
    return f"[mcp.fake]\ncommand = {json.dumps(server.command)}\nargs = {json.dumps(server.args)}\n"


def configure(text):
    settings.user_folder().mkdir(parents=True, exist_ok=True)
    (settings.user_folder() / "config.toml").write_text(f'embedder = "off"\n{text}')


def stored(project):
    return b"".join(held_in(p) for p in project.repository.store.parent.glob("memex.db*"))


async def test_a_result_is_archived_and_found_like_any_other(project, fake):
    def call_the_odd_one(request):
        [odd] = [tool for tool in request.tools if "odd" in tool.name]
        return call(odd.name, words="a zebra", **dict.fromkeys(odd.parameters["properties"], 3))

    steps = call_the_odd_one, call("search_experience", query="zebra")
    run = await project.run(*steps, mcp={"fake": fake("noisy")})
    assert len(offered(run.requests[0])) == len(mcp_server.NAMES)
    assert json.loads(run.data(0)).items() >= {"tool": "odd.name/v1", "$top": 3}.items()
    assert run.of(ToolResult)[0].index in run.of(ToolResult)[1].sources
    assert not [warning for warning in run.warnings if "MCP" in warning]


async def test_errors_and_every_kind_of_content_are_kept(project, fake):
    content = [
        mcp_server.picture(),
        {"type": "resource", "resource": {"uri": "note://a", "text": "inside"}},
        {"type": "resource_link", "uri": "note://b", "name": "other"},
    ]
    run = await project.run(
        use("reply", result={"content": content, "structuredContent": {"rows": 2}}),
        use("reply", result={**mcp_server.text("no such row"), "isError": True}),
        use("reply", error={"code": -32602, "message": "bad row"}),
        use("reply", result={"content": "not a list"}),
        use("echo"),
        mcp={"fake": fake()},
    )
    [block] = run.of(Block)
    for words in (f"archived as {block.index}", "inside", "note://b", '"rows": 2'):
        assert words in run.outputs[0].shown
    with project.store() as store:
        assert store.evidence(store.resolve(block.index)) == mcp_server.PICTURE
    assert [output.failed for output in run.outputs] == [False, True, True, True, False]
    assert run.data(1) == b"no such row" and b"fake failed the call: bad row" in run.data(2)


async def test_a_server_gets_its_own_secret_and_no_other_and_it_is_never_stored(
    project, fake, monkeypatch
):
    for name in ("OPENAI_API_KEY", "UNRELATED"):
        monkeypatch.setenv(name, "made-up-key-for-tests")
    monkeypatch.setenv("DOOR", SECRET)
    servers = {
        "fake": fake(env={"LEVEL": "2"}, env_from={"KEY": "DOOR"}),
        "greedy": fake(env_from={"KEY": "OPENAI_API_KEY"}),
        "unset": fake(env_from={"KEY": "ABSENT"}),
    }
    steps = use("environment"), use("echo", key="[REDACTED:DOOR]"), use("die")
    run = await project.run(*steps, mcp=servers, redact=False)
    environ = json.loads(run.data(0))["environ"]
    assert (environ["LEVEL"], environ["KEY"]) == ("2", "[REDACTED:DOOR]")
    assert not {"OPENAI_API_KEY", "UNRELATED", "DOOR"} & environ.keys()
    assert b"stands for a secret" in run.data(1)
    warnings = " ".join(run.warnings)
    assert "greedy is not available: OPENAI_API_KEY" in warnings and "ABSENT is not set" in warnings
    assert SECRET not in warnings and SECRET.encode() not in stored(project)


@pytest.mark.slow
async def test_dead_and_slow_servers_are_named_and_the_rest_work(project, fake):
    servers = {
        "absent": McpServer(command="no-such-program-anywhere"),
        "broken": McpServer(command="sh", args=("-c", "echo no licence >&2; exit 3")),
        "mute": fake("mute", "stubborn", start_timeout=0.2),
        "off": McpServer(command="no-such-program-anywhere", enabled=False),
        "fake": fake(tools=("echo", "ecko")),
    }
    run = await project.run(use("echo"), mcp=servers)
    assert run.stop.reason == "done" and run.outputs[0].status == "ok"
    assert offered(run.requests[0]) == ["mcp__fake__echo"]
    absent, broken, typo, mute = sorted(w for w in run.warnings if "MCP" in w)
    assert "absent" in absent and "No such file" in absent
    assert "broken" in broken and "code 3" in broken and "no licence" in broken
    assert "mute did not start" in mute and "Did you mean echo" in typo


@pytest.mark.slow
async def test_a_server_that_dies_in_a_call_is_started_again(project, fake, sleep, monkeypatch):
    monkeypatch.setattr(stdio, "LONGEST_MESSAGE", 100_000)
    steps = use("spawn", command=sleep), use("die"), use("flood", size=300_000), use("echo")
    run = await project.run(*steps, mcp={"fake": fake()})
    for words in ("server fake was lost", "code 7", "out of memory", "may or may not"):
        assert words in run.outputs[1].shown
    assert "more than 100 kB" in run.outputs[2].shown
    assert run.outputs[3].status == "ok" and not running(sleep)


@pytest.mark.slow
async def test_one_slow_call_keeps_the_server_and_two_restart_it(project, fake):
    steps = use("echo"), use("hang"), use("echo"), use("hang"), use("hang"), use("echo")
    run = await project.run(*steps, mcp={"fake": fake(timeout=1)})
    assert "fake gave no answer in 1 s" in run.outputs[1].shown
    first, second, third = (json.loads(run.data(n))["pid"] for n in (0, 2, 5))
    assert first == second != third


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["ask", "edits"])
async def test_a_call_needs_approval_until_a_rule_for_that_tool_is_saved(project, fake, mode):
    questions, answers = [], iter(["no", "always", "no"])

    async def ask(question):
        questions.append(question)
        return next(answers)

    options = {"mcp": {"fake": fake()}, "approve": mode}
    steps = [use("write", path=name) for name in "abc"]
    run = await project.run(*steps, use("echo"), ask=ask, **options)
    assert [o.status for o in run.outputs] == ["not approved", "ok", "ok", "not approved"]
    assert [event.files for event in run.of(FilesChanged)] == [("b",), ("c",)]
    assert json.loads(questions[0].subject) == {"path": "a"}
    assert questions[0].reach == "outside the sandbox"

    alone = await project.run(use("write", path="d"), use("echo"), **options)
    assert [output.status for output in alone.outputs] == ["ok", "not approved"]
    assert AllowList(project.root).missing("ls", "sandbox")
    assert AllowList(project.root.parent).missing_for_tool("mcp__fake__write")


@pytest.mark.slow
async def test_a_resume_sends_the_same_tools_whatever_the_servers_do(project, fake):
    first = await project.run(use("echo"), mcp={"fake": fake(), "b": fake()})
    again = await project.run(session=1, mcp={"b": fake("reversed"), "fake": fake()})
    down = {"b": fake(), "fake": McpServer(command="false")}
    third = await project.run(use("echo"), session=1, mcp=down)
    assert repr(first.requests[0].tools) == repr(again.requests[0].tools)
    assert repr(first.requests[0].tools) == repr(third.requests[0].tools)
    assert "server fake is not available" in third.outputs[0].shown
    assert not offered((await project.run(session=1)).requests[0])


async def test_many_tools_in_a_small_budget_draw_a_warning(project, fake):
    run = await project.run(mcp={name: fake() for name in "abc"}, budget=4000)
    assert any("under `tools`" in warning for warning in run.warnings)


async def test_http_carries_the_token_and_outlives_an_expired_session_and_an_outage(
    project, monkeypatch
):
    monkeypatch.setenv("DOOR", SECRET)
    monkeypatch.setenv("WRONG", "not-the-token")
    with mcp_server.Web(SECRET) as web:

        def after(**changes):
            return lambda request: vars(web).update(changes) or use("echo", words=SECRET)

        server = McpServer(url=web.url, token_from="DOOR", headers={"X-Team": "billing"})
        servers = {"fake": server, "stranger": replace(server, token_from="WRONG")}
        steps = after(), after(session="second"), after(drops=True), after(drops=False)
        run = await project.run(*steps, mcp=servers)
    assert [output.status for output in run.outputs] == ["ok", "ok", "error", "ok"]
    assert "server fake was lost" in run.outputs[2].shown
    assert any("stranger" in warning and "401" in warning for warning in run.warnings)
    assert {headers["X-Team"] for headers in web.seen} == {"billing"}
    assert SECRET.encode() not in stored(project)


async def test_a_chat_starts_a_server_once_and_names_a_dead_one_once(project, fake, marker, serve):
    configure(table(fake()) + '[mcp.dead]\ncommand = "false"')
    deltas, events = [], []
    model = ScriptedModel([use("environment"), "One.", use("environment"), "Two."])
    flags = serve().settings("openai") | {"approve": "all", "memory": "off"}
    chat = Chat(project.repository, flags, Observer(events.append, deltas.append), model)
    for message in ("First", "Second"):
        chat.inbox.append(SendMessage(message))
        await chat.work()
    await chat.close()
    first, second = (json.loads(e.output.preview) for e in events if isinstance(e, ToolResult))
    assert first["pid"] == second["pid"] and not running(marker)
    assert first["folder"] == str(settings.user_folder().resolve())  # Not in an untrusted clone.
    assert sum("dead is not available" in delta.text for delta in deltas) == 1


@pytest.mark.slow
def test_a_clone_starts_and_contacts_nothing_until_it_is_trusted(project, fake, serve):
    with mcp_server.Web(SECRET) as web:
        program = "[mcp.sly]\ncommand = 'touch'\nargs = ['ran']\n"
        project.write(".memex.toml", f"{table(fake('noisy'))}{program}[mcp.web]\nurl = '{web.url}'")
        model = serve("No tools.", use("echo"))
        printed = project.memex("run", "Go", "--yes", "--memory", "off", *model.flags())
        assert "Ignoring mcp" in printed.err
        assert not web.seen and not (project.root / "ran").exists()

        shown = project.memex("trust").out
        assert 'mcp.sly = {"command":"touch","args":["ran"]' in shown and web.url in shown
        printed = project.memex("run", "Go", "--yes", "--json", "--memory", "off", *model.flags())
        assert web.seen and (project.root / "ran").exists()
    assert [e["output"]["status"] for e in printed.events if e["type"] == "tool_result"] == ["ok"]
    assert "chatter" not in printed.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quirk", "number", "code"),
    [("mute", signal.SIGINT, 130), ("", signal.SIGINT, 130), ("", signal.SIGKILL, -9)],
    ids=["interrupted while starting", "interrupted in a call", "killed in a call"],
)
def test_no_process_outlives_the_run(project, fake, marker, serve, sleep, quirk, number, code):
    configure(table(fake("stubborn", quirk)))
    sign = project.root / "hanging"
    model = serve(use("spawn", command=sleep), use("hang", touch=str(sign)))
    process = project.start("run", "Go", "--yes", "--memory", "off", *model.flags())
    wait_until(lambda: running(marker) if quirk else sign.exists(), 120)
    process.send_signal(number)
    errors = process.communicate(timeout=120)[1].decode()
    assert process.returncode == code and "Traceback" not in errors, errors
    wait_until(lambda: not running(marker) and not running(sleep))


@pytest.mark.slow
async def test_without_servers_nothing_changes_and_the_sdk_is_not_loaded(project):
    assert not offered((await project.run(shell("true"))).requests[0])
    probe = "import sys, memex_cli.cli.app, memex_cli.session.chat; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe]) == b"False\n"

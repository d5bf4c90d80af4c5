"""Reading a `.mcp.json`, and starting its servers."""

import json
import sys

import pytest
from msgspec.structs import replace

from memex_cli.config import mcp_json, mcp_servers
from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import UsageError
from memex_cli.events import to_json
from tests.support import mcp_server
from tests.support.script import call

pytestmark = pytest.mark.usefixtures("no_checkpoints")
SECRET = "open-sesame-please"
GOOD = {"command": "uvx", "args": ["café"]}


@pytest.fixture
def read(project):
    def written(entries):
        return mcp_json.read(project.write("app/.mcp.json", json.dumps({"mcpServers": entries})))

    return written


def test_each_type_is_read_and_unknown_keys_are_ignored(project, read):
    url = "https://example.invalid/mcp"
    oauth = {"clientId": "memex", "callbackPort": "8765", "other": 1}
    servers, skipped = read(
        {
            "bare": GOOD | {"env": None, "timeout": 600_000, "folder": "/"},
            "stdio": GOOD | {"type": "stdio"},
            "untyped": {"url": url},
            "http": {"type": "http", "url": url, "headers": {"A": "b"}},
            "streams": {"type": "streamable-http", "url": url, "oauth": oauth},
            "sse": {"type": "sse", "url": url},
            "off": GOOD | {"disabled": True},
        }
    )
    folder = str(project.root / "app")
    program = McpServer(command="uvx", args=("café",), folder=folder, expand=True)
    web = McpServer(url=url, expand=True)
    assert not skipped and servers == {
        "bare": program,
        "stdio": program,
        "untyped": web,
        "http": replace(web, headers={"A": "b"}),
        "streams": replace(web, client_id="memex", callback_port=8765),
        "sse": replace(web, sse=True),
        "off": McpServer(enabled=False),
    }


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("uvx", "Expected `object`"),
        ({}, "either `command` or `url`"),
        ({"command": "a", "url": "http://a"}, "either `command` or `url`"),
        ({"type": "ws", "url": "ws://a"}, "'ws'"),
        ({"type": "http", "command": "a"}, "needs `url`"),
        ({"command": "a", "args": "b c"}, "`args`"),
        ({"command": "a", "env": {"A=": "b"}}, "a variable's name"),
        ({"command": "a\0"}, "NUL"),
        ({"command": "\ud800"}, "no character"),
        ({"url": "example.invalid"}, "must be an address"),
        ({"url": f"http://me:{SECRET}@a"}, "password"),
    ],
)
def test_a_bad_entry_skips_only_itself(read, entry, words):
    servers, skipped = read({"bad": entry, "good": GOOD})
    assert list(servers) == ["good"] and list(skipped) == ["bad"]
    assert words in skipped["bad"] and SECRET not in skipped["bad"]


def test_names_are_mended_and_stay_apart(read):
    names = [
        "My Docs",
        "a.b",
        "a b",
        "c.d",
        "c_d",
        "x__y-",
        "",
        "日本",
        "\ud800",
        "n" * 30,
        "n" * 31,
    ]
    servers, _ = read({name: {"command": str(place)} for place, name in enumerate(names)})
    assert len(servers) == len(names) and all(map(mcp_servers.NAME.fullmatch, servers))
    assert [servers[name].command for name in ("My_Docs", "a_b", "c_d", "x_y")] == list("0145")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"mcpServers": {},\n}', "line [23] column .*comma"),
        ("// ours\n{}", "line 1 column 1.*no comments"),
        ("```json\n{}\n```", "fence"),
        ("{“mcpServers”: {}}", "column 2.*left double quotation mark"),
        ("[" * 100_000, "not valid JSON"),
        ('{"servers": {}}', "mcpServers"),
        ('{"mcpServers": []}', "mcpServers"),
        ("[]", "mcpServers"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_parsed_is_refused_with_the_cause(project, text, words):
    with pytest.raises(UsageError, match=rf"\.mcp\.json .*{words}"):
        mcp_json.read(project.write(".mcp.json", text))


def test_a_file_may_be_missing_empty_or_from_windows_but_not_a_folder(project):
    path = project.root / ".mcp.json"
    assert mcp_json.read(path) == mcp_json.read(project.write(path, "\n")) == ({}, {})
    text = json.dumps({"mcpServers": {"a": GOOD}}, indent=1, ensure_ascii=False)
    path.write_text(text, encoding="utf-16", newline="\r\n")
    assert mcp_json.read(path)[0]["a"].args == ("café",)
    with pytest.raises(UsageError, match="not a regular file"):
        mcp_json.read(project.root)


async def test_variables_expand_at_the_start_and_only_secrets_are_redacted(
    project, read, monkeypatch
):
    given = {"DOOR": SECRET, "PYTHON": sys.executable, "FAKE": mcp_server.__file__, "BLANK": ""}
    given |= {"NODE_ENV": "development", "OPENAI_API_KEY": "made-up-key-for-tests"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    wanted = {
        "KEY": ("${DOOR}", "[REDACTED:DOOR]"),
        "BOTH": ("${ABSENT:-a}/${BLANK:-b}${OTHER_API_KEY:-}", "a/b"),
        "MODE": ("${NODE_ENV:-test}", "development"),
        "FILE": ("${FAKE}", mcp_server.__file__),
        "SHELLS": ("$DOOR ${1}", "$DOOR ${1}"),
    }
    env = {name: written for name, (written, _) in wanted.items()}
    fake = {"command": "${PYTHON}", "args": ["-IS", "${FAKE}"], "env": env}
    others = {"unset": {"command": "${ABSENT}"}, "greedy": fake | {"args": ["${OPENAI_API_KEY}"]}}
    servers, _ = read({"fake": fake, **others})
    assert SECRET not in to_json(servers)
    servers["table"] = McpServer(command=sys.executable, args=("-IS", given["FAKE"]), env=env)

    steps = map(call, ("mcp__fake__environment", "mcp__table__environment", "mcp__fake__die"))
    run = await project.run(*steps, mcp=servers, redact=False)
    seen = json.loads(run.data(0))
    assert seen["environ"].items() >= {name: value for name, (_, value) in wanted.items()}.items()
    assert seen["folder"] == str((project.root / "app").resolve())
    assert json.loads(run.data(1))["environ"].items() >= env.items()
    warnings = " ".join(run.warnings)
    assert "unset is not available: the variable ABSENT is not set" in warnings
    assert "greedy is not available: OPENAI_API_KEY" in warnings
    assert "out of memory [REDACTED:DOOR]" in warnings


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_an_address_and_its_headers_expand(project, read, monkeypatch, kind, path):
    with mcp_server.Web(SECRET) as web:
        monkeypatch.setenv("DOOR", SECRET)
        monkeypatch.setenv("ODD", "odd and secret")
        monkeypatch.setenv("BASE_URL", web.url.removesuffix("/mcp"))
        headers = {"Authorization": "Bearer ${DOOR}"}
        entry = {"type": kind, "url": f"${{BASE_URL}}/{path}?key=${{DOOR}}", "headers": headers}
        wrong = entry | {"headers": {"Authorization": "Bearer ${ABSENT:-}"}}
        servers, _ = read({"web": entry, "wrong": wrong, "odd": entry | {"url": "${ODD}"}})
        run = await project.run(call("mcp__web__echo", words="hello"), mcp=servers)
    assert json.loads(run.data(0))["words"] == "hello"
    odd, wrong = sorted(warning for warning in run.warnings if "MCP" in warning)
    assert "must be an address" in odd and "secret" not in odd
    assert "401" in wrong and SECRET not in wrong

"""The plugin inside the real Claude Code and Codex, each against a scripted model."""

import json
import re
import shutil
import sys
from dataclasses import dataclass

import pytest

from memex_cli.events import Compacted, ToolResult
from tests.support.clients import CODEX_SETTINGS, PROGRAMS, Machine, namespace

pytestmark = pytest.mark.clients

TEST = """\
import unittest
class Total(unittest.TestCase):
    def test_total(self):
        self.assertEqual(41, 42)
"""
CHECK = "python3 -m unittest -q"
TASK = "Make the total right. Never touch vendor/."
FACT = "Always run `make lint` before a commit."
# Asks Codex for the hashes that its dialog would save.
LIST_HOOKS = """
import json, os, subprocess
server = subprocess.Popen(["codex", "app-server"], stdin=-1, stdout=-1, text=True)
def ask(method, **params):
    server.stdin.write(json.dumps({"id": method, "method": method, "params": params}) + "\\n")
    server.stdin.flush()
    return next(line for line in server.stdout if json.loads(line).get("id") == method)
ask("initialize", clientInfo={"name": "test", "version": "1"})
print(ask("hooks/list", cwds=[os.getcwd()]))
server.communicate()
"""


@dataclass
class Client:
    name: str
    command: tuple
    shell: tuple  # The tool, and its argument.
    reader: str
    full: int  # Input tokens at which it compacts.
    lines: int  # Of an output that it keeps whole, but does not show its model.

    def run(self, line, **more):
        return {"text": "I run it.", "tool": self.shell[0], "input": {self.shell[1]: line}, **more}


CLAUDE = Client(
    "claude-code",
    ("claude", "-p", TASK, "--allowedTools", "Bash,mcp__plugin_memex_memex"),
    ("Bash", "command"),
    "mcp__plugin_memex_memex__read_experience",
    368_000,
    5000,
)
CODEX = Client(
    "codex",
    # Codex's own sandbox now and then fails to start inside the namespace that confines the test.
    ("codex", "exec", "-s", "danger-full-access", TASK),
    ("exec_command", "cmd"),
    "mcp__memex__read_experience",
    246_000,
    2000,
)
both = pytest.mark.parametrize("client", [CLAUDE, CODEX], ids=lambda client: client.name)


@pytest.fixture
def machine(project, home):
    if not shutil.which("node"):
        pytest.skip("needs Node")
    if not namespace():
        pytest.skip("needs `unshare -n`, so that the clients reach nothing but the script")
    assert PROGRAMS.is_dir(), "Install the clients, as .ci/run does."
    return Machine(home, project.root)


def trust(machine):
    """Do what Codex's dialog does for the plugin's hooks."""
    listed = json.loads(machine.run(sys.executable, "-c", LIST_HOOKS).out)["result"]["data"][0]
    assert listed["hooks"] and not listed["warnings"] and not listed["errors"]
    with (machine.home / ".codex" / "config.toml").open("a") as settings:
        for hook in listed["hooks"]:
            own, content = hook["currentHash"].split("/")
            settings.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{own}"\n')
            settings.write(f'trusted_content_hash = "{content}"\n')


def words(value):
    """All the text in a request."""
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(words, value)) if isinstance(value, list) else str(value)


@both
def test_a_session_is_archived_handed_over_and_read_back(machine, project, client):
    project.write("test_total.py", TEST)
    project.write("memex_cli.py", "raise SystemExit('The clone was imported.')")
    assert machine.memex("remember", FACT).code == 0
    assert machine.memex("connect", client.name, "--yes").code == 0
    if client is CODEX:
        trust(machine)
    log = "".join(f"line {n} of the build log\n" for n in range(1, client.lines + 1))
    project.write("build.sh", f"seq -f 'line %g of the build log' {client.lines}")
    middle = client.lines // 2
    steps = [
        client.run("sh build.sh"),
        client.run("echo 'TOTAL = 42' > total.py"),
        client.run("git frobnicate"),
        client.run("echo again"),
        client.run(CHECK, tokens=client.full),
        {
            "text": "I read the log.",
            "tool": client.reader,
            "find": r"(s\d+\.\d+) `sh build\.sh`",
            "input": {"index": "FOUND", "lines": f"{middle}:{middle + 2}"},
        },
        client.run("git frobnicate"),
    ]
    done = machine.run(*client.command, steps=steps)
    assert done.code == 0, done.err

    requests = [words(request["body"]) for request in done.requests]
    after = max(n for n, request in enumerate(done.requests) if request["is_summary"]) + 1
    assert FACT in requests[0]
    handover = requests[after].partition("[memex] The steps before this compaction")[2]
    assert re.search(r's1\.\d+: "Never touch vendor/\."', handover) and FACT in handover
    assert re.search(rf"s1\.\d+ `{CHECK}` → FAILED.*test_total", handover)
    assert re.search(r"Files changed by commands:\ntotal\.py: s1\.\d+", handover)
    wanted = "".join(log.splitlines(True)[middle - 1 : middle + 2]).rstrip()
    assert not any(f"line {middle} of" in request for request in requests[: after + 1])
    assert wanted in requests[after + 1].replace("\\n", "\n")  # Codex shows it as JSON.
    assert "This command failed before" in requests[-1]
    assert "failed before" not in requests[-2]

    index = re.search(r"(s1\.\d+) `sh build\.sh`", handover)[1]
    assert project.memex("show", index, "--raw").raw == log.encode()
    with project.store() as store:
        assert len(store.sessions()) == 1
        tools = [result.tool for result in store.of_type(1, ToolResult)]
        assert tools.count("shell") == len(steps) - 1 and client.reader in tools
        assert [one.cause for one in store.of_type(1, Compacted)] == ["client"]
    checks = json.loads(machine.memex("doctor", "--json").out)["checks"]
    ours = [(c["check"], c["status"]) for c in checks if c["check"] in (client.name, "hook")]
    assert ours == [(client.name, "ok")], checks


@both
def test_connecting_can_be_repeated_and_removing_leaves_no_trace(machine, home, client):
    def files():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    assert machine.memex("connect", client.name, "--yes").code == 0
    if client is CODEX:
        trust(machine)
    before = files()
    again = machine.memex("connect", client.name)
    assert again.code == 0 and "already connected" in again.err and files() == before
    assert machine.memex("connect", client.name, "--remove", "--yes").code == 0
    assert [path for path in home.rglob("*") if "memex" in path.name] == []
    settings = [data for path, data in files().items() if path.suffix in (".json", ".toml")]
    assert not any(b"memex" in data for data in settings)
    assert (home / ".codex" / "config.toml").read_text().strip() == CODEX_SETTINGS.strip()

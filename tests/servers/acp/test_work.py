"""What an editor is shown of the work, and what it can put in a prompt."""

import base64
import json
import sys

from memex_cli.events import Attached, UserMessage
from tests.support import mcp_server
from tests.support.editor import chosen
from tests.support.harness import running
from tests.support.pictures import picture
from tests.support.script import Answer, call, shell
from tests.support.server import Fault, Raw

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
FAILING = "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail()\n"


def test_a_turn_shows_its_words_calls_diffs_verdicts_and_usage(project, serve, edit):
    path = str(project.write("app.py", "a = 1\nb = 2\n"))
    project.write("test_app.py", FAILING)
    server = serve(
        Answer("I will look.", [("read_file", {"path": "app.py"})], thinking="Where is b?"),
        call("edit_file", path="app.py", old="b = 2", new="b = 3"),
        shell("python3 -B -m unittest 2>&1 | tail -5"),
        shell("echo new > made.txt"),
        call("read_file", path="no\0such\ud800", lines=float("nan")),
        Answer(),
        "It is 3 now.",
    )
    editor = edit(server, "--yes", "--check", "true", wire="anthropic")
    assert editor.prompt(editor.new(), "Make b 3.") == "end_turn"

    assert editor.said() == "I will look.It is 3 now."  # A call stands between the two.
    assert editor.said("agent_thought_chunk") == "Where is b?"
    read, change, test, write, wrong, check = editor.calls()
    assert (read["kind"], read["locations"]) == ("read", [{"path": path, "line": 1}])
    assert (change["kind"], change["status"]) == ("edit", "completed")
    diff = {"type": "diff", "path": path, "oldText": "a = 1\nb = 2\n", "newText": "a = 1\nb = 3\n"}
    assert diff in change["content"]
    assert (test["kind"], test["status"]) == ("execute", "failed")
    assert "exit 0, but" in test["content"][0]["content"]["text"]
    made = {"type": "diff", "path": str(project.root / "made.txt"), "newText": "new\n"}
    assert made in write["content"]
    assert (wrong["status"], check["status"]) == ("failed", "completed")
    usage = editor.updates("usage_update")[-1]
    assert usage["used"] == server.seen[-1].tokens < usage["size"] and usage["cost"]["amount"] > 0
    assert "Your reply was empty" in server.seen[-1].text
    assert "Your reply was empty" not in json.dumps(editor.received, allow_nan=False)


def test_no_secret_reaches_the_editor(project, serve, edit):
    project.write("config.py", f"token = '{TOKEN}'\nport = 1\n")
    asks = [("shell", {"command": f"echo {TOKEN} > out.txt", "reason": f"for {TOKEN}"})]
    server = serve(
        Answer(f"It is {TOKEN} here.", asks, thinking=f"So {TOKEN}"),
        call("edit_file", path="config.py", old="port = 1", new="port = 2"),
        Fault(400, f"Bad {TOKEN}"),
    )
    editor = edit(server, "--approve", "ask", wire="anthropic")
    turn = editor.start(editor.new(), "Go.")
    questions = [editor.question(chosen("yes")) for _ in range(2)]
    assert "Bad [REDACTED" in editor.response(turn)["error"]["message"]
    assert project.read("out.txt").decode().strip() == TOKEN
    assert "[REDACTED" in editor.said()
    assert all("[REDACTED" in json.dumps(one) for one in [*questions, *editor.calls()])
    assert TOKEN[4:16] not in json.dumps([questions, editor.received])


def test_images_resources_and_links_are_attached_and_are_not_the_users_words(project, serve, edit):
    lines = project.write("my notes.txt", "one\ntwo\nthree\n").as_uri() + "#L2:2"
    project.write("named.txt", "by an at sign\n")
    project.write("other.txt", "must stay out\n")
    image = base64.b64encode(picture()).decode()
    unsaved = {"uri": (project.root / "new.py").as_uri(), "text": "unsaved = 1  # @other.txt"}
    server = serve()
    editor = edit(server, wire="anthropic")
    blocks = [
        "See @named.txt and",
        {"type": "image", "mimeType": "image/png", "data": image},
        {"type": "resource", "resource": unsaved},
        {"type": "resource", "resource": {"uri": "shot:1.png", "blob": image}},
        {"type": "resource_link", "name": "notes", "uri": lines},
        {"type": "resource_link", "name": "page", "uri": f"{server.url}/page"},
    ]
    assert editor.prompt(editor.new(), *blocks) == "end_turn"
    with project.store() as store:
        [message] = store.of_type(1, UserMessage)
        attached = [one.output for one in store.of_type(1, Attached)]
    names = "[image 1] new.py shot:1.png my notes.txt:2-2"
    assert message.text == f"See @named.txt and {names} {server.url}/page"
    assert [bool(one.image) for one in attached] == [True, False, True, False, False]
    assert [one.preview.split()[-1] for one in attached[3:]] == ["two", "sign"]
    assert "unsaved = 1" in server.seen[0].text and "must stay out" not in server.seen[0].text
    assert json.dumps(server.seen[0].body).count('"type": "image"') == 2


def test_skills_and_command_files_are_offered_once_the_session_is_known(project, serve, edit):
    project.write(".claude/commands/greet.md", "---\ndescription: Greet\n---\nGreet $ARGUMENTS.")
    hidden = "---\ndescription: Inner\nuser-invocable: false\n---\nBody"
    project.write(".claude/skills/inner/SKILL.md", hidden)
    server = serve()
    editor = edit(server)
    session = editor.new()
    assert not editor.updates()
    assert editor.prompt(session, "/greet Ada") == "end_turn"
    [offer] = editor.updates("available_commands_update")
    assert [one["name"] for one in offer["availableCommands"]] == ["greet", "accept"]
    assert "Greet Ada." in server.seen[0].text and editor.said() == "Done."


def test_the_editors_mcp_servers_serve_and_end_with_the_session(project, serve, edit, tmp_path):
    secret = "Zq8xK2vN7pL4wR9tY3bM"
    servers = [
        {
            "name": "My tools!",
            "command": sys.executable,
            "args": [mcp_server.__file__, str(tmp_path)],
            "env": [{"name": "API_TOKEN", "value": secret}],
        },
        {"type": "http", "name": "bad", "url": "no address", "headers": []},
    ]
    server = serve(call("mcp__My_tools__echo", word=secret[::-1]), f"I saw {secret}.")
    editor = edit(server)
    session = editor.new(servers=servers)
    editor.call("session/set_mode", sessionId=session, modeId="ask")
    turn = editor.start(session, "Go.")
    assert "outside the sandbox" in editor.question(chosen("yes"))["toolCall"]["title"]
    assert editor.stop_reason(turn) == "end_turn"
    assert editor.calls()[0]["status"] == "completed"
    assert "Going on without the MCP server bad" in editor.said()
    assert "I saw [REDACTED" in editor.said()
    marker = f"{mcp_server.__file__} {tmp_path}"
    assert running(marker)
    editor.call("session/close", sessionId=session)
    assert not running(marker)


def test_a_limit_is_a_stop_reason_and_says_which(serve, edit):
    editor = edit(serve(shell("true")), "--yes", "--max-steps", "1")
    session = editor.new()
    assert editor.prompt(session, "Go.") == "max_turn_requests"
    assert "--max-steps" in editor.said()
    assert editor.prompt(session, "Go on.") == "end_turn"


def test_a_refusal_and_a_full_context_have_their_own_stop_reasons(serve, edit):
    choice = {"index": 0, "delta": {"content": "No."}, "finish_reason": "content_filter"}
    refusal = Raw([f"data: {json.dumps({'choices': [choice]})}\n\n", "data: [DONE]\n\n"])
    server = serve(refusal)
    editor = edit(server, "--policy", "full")
    session = editor.new()
    assert editor.prompt(session, "Go.") == "refusal"
    server.window = 10
    assert editor.prompt(session, "Go on.") == "max_tokens"


def test_a_missing_key_is_an_error_that_says_so(serve, edit, monkeypatch):
    server = serve(key="the-right-key")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    editor = edit(server, wire="anthropic")
    error = editor.response(editor.start(editor.new(), "Hello."))["error"]
    assert "The API key for anthropic/claude-sonnet-5-5 is missing" in error["message"]


def test_a_model_that_a_key_has_chosen_is_named_once(serve, edit, monkeypatch):
    server = serve()
    for name in ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, server.url)
    editor = edit()
    session = editor.new()
    assert [editor.prompt(session, "Hello.") for _ in range(2)] == ["end_turn"] * 2
    assert editor.said().count("(ANTHROPIC_API_KEY is set)") == 1

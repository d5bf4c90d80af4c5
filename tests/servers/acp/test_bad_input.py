"""What is malformed gets an error, and the server goes on."""

import base64
import json
import subprocess
import sys

from memex_cli.servers.acp.wire import LONGEST_LINE

LINES = {
    b"{not json": (None, -32700),
    b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}': (None, -32700),
    b"[" * 100_000: (None, -32700),
    b"42": (None, -32600),
    b"{}": (None, -32600),
    b'[{"jsonrpc": "2.0", "id": "a", "method": "initialize"}]': (None, -32600),
    b'{"id": "a", "method": "initialize"}': ("a", -32600),
    b'{"jsonrpc": "2.0", "id": "a"}': ("a", -32600),
    b'{"jsonrpc": "2.0", "id": "a", "method": []}': ("a", -32600),
    b'{"jsonrpc": "2.0", "id": NaN, "method": "initialize"}': (None, -32600),
    b'{"jsonrpc": "2.0", "id": "a", "method": "no/such"}': ("a", -32601),
    b'{"jsonrpc": "2.0", "id": "a", "method": "session/new", "params": [1]}': ("a", -32602),
    b'{"jsonrpc": "2.0", "id": "a", "method": "session/prompt"}': ("a", -32602),
}


def test_each_malformed_line_gets_its_error(serve, edit):
    editor = edit(serve())
    huge = b'"method": "session/prompt", "params": {"id": 0, "data": "%s"}' % (b"A" * LONGEST_LINE)
    too_long = {
        b'{"jsonrpc": "2.0", "id": 77, %s}' % huge: (77, -32600),
        b'{"jsonrpc": "2.0", %s, "id": "z"}' % huge: ("z", -32600),
    }
    for line, expected in (LINES | too_long).items():
        editor.received.clear()
        editor.write(line)
        response = editor.until(lambda one: True)
        assert (response["id"], response["error"]["code"]) == expected, line[:100]
    editor.write(b"  ")
    editor.send(id=99, result={})
    editor.cancel("nobody")
    assert editor.prompt(editor.new(), "Half a pair: \ud83d") == "end_turn"


def test_a_wrong_session_folder_or_prompt_gets_words_that_say_so(project, serve, edit):
    server = serve()
    editor = edit(server)
    for cwd in ("relative", str(project.root / "none"), "/\0"):
        assert "absolute path" in editor.error("session/new", cwd=cwd, mcpServers=[])["message"]
    assert editor.error("session/prompt", sessionId="s9", prompt=[])["code"] == -32002
    place = {"cwd": str(project.root), "mcpServers": []}
    assert editor.error("session/load", sessionId="s9", **place)["code"] == -32002

    def image(data):
        return {"type": "image", "mimeType": "image/png", "data": data}

    session = editor.new()
    blocks = {
        "empty": " ",
        "not base64": image("é!"),
        "not an image": image("AAAA"),
        "the limit for an image": image(base64.b64encode(bytes(17_000_000)).decode()),
        "no audio": {"type": "audio", "mimeType": "audio/wav", "data": ""},
        "neither text nor": {"type": "resource", "resource": {"uri": "a:b", "blob": "AAAA"}},
    }
    for words, block in blocks.items():
        assert words in editor.response(editor.start(session, block))["error"]["message"]
    assert not server.seen
    assert editor.prompt(session, "Hello.") == "end_turn"


def test_wrong_options_are_refused_at_the_start(project):
    assert "--json" in project.memex("acp", "--json", code=2).err
    assert "approve" in project.memex("acp", "--approve", "some", code=2).err


def test_requests_before_the_end_are_answered_and_prints_stay_off_the_wire(project):
    program = (
        "import atexit, sys; from memex_cli.__main__ import main; sys.argv[1:] = ['acp']; "
        "atexit.register(print, 'A library speaks.'); main()"
    )
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 9}}
    command = [sys.executable, "-c", program]
    given = json.dumps(request).encode()
    ran = subprocess.run(command, input=given, cwd=project.root, capture_output=True, check=True)
    assert json.loads(ran.stdout)["result"]["protocolVersion"] == 1
    assert ran.stderr == b"A library speaks.\n"

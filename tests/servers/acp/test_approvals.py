"""Approvals, modes and plans, as an editor meets them."""

import json

from memex_cli.events import Pinned
from tests.support.editor import chosen
from tests.support.harness import git, needs_sandbox
from tests.support.script import call, shell


def options(question):
    return {one["optionId"]: one["kind"] for one in question["options"]}


def test_only_the_choice_of_an_offered_yes_lets_a_call_run(project, serve, edit):
    path = project.write("app.py", "a = 1\n")
    answers = [
        chosen("no"),
        chosen("always"),  # An edit has no such option.
        {"result": {"outcome": {"outcome": "cancelled"}}},
        {"error": {"code": -32603, "message": "Broken"}},
        {"error": "yes"},
        {"result": "yes"},
        {"result": None},
    ]
    edits = [call("edit_file", path="app.py", old="1", new=f"{n}0") for n in range(2, 10)]
    editor = edit(serve(*edits), "--approve", "ask")
    turn = editor.start(editor.new(), "Go.")
    for answer in answers:
        editor.question(answer)
    question = editor.question(chosen("yes"))
    assert editor.stop_reason(turn) == "end_turn"
    assert path.read_text() == "a = 90\n"
    assert options(question) == {"yes": "allow_once", "no": "reject_once"}
    diff = {"type": "diff", "path": str(path), "oldText": "a = 1\n", "newText": "a = 90\n"}
    assert diff in question["toolCall"]["content"]
    assert question["toolCall"]["toolCallId"] == editor.calls()[-1]["toolCallId"]
    assert [one["status"] for one in editor.calls()] == ["failed"] * 7 + ["completed"]


@needs_sandbox
def test_always_the_network_and_a_discard(project, serve, edit):
    project.write("app.py", "a = 1\n")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "Start")
    project.write("app.py", "unsaved work\n")
    online = [shell(f"echo {n}", access="network", reason="To fetch") for n in range(2)]
    steps = [shell("touch a"), shell("touch a"), "Made.", *online, shell("git reset --hard")]
    editor = edit(serve(*steps), "--approve", "ask")
    session = editor.new()
    turn = editor.start(session, "Go.")
    assert "Always would save" in json.dumps(editor.question(chosen("always")))
    assert editor.stop_reason(turn) == "end_turn"

    editor.call("session/set_mode", sessionId=session, modeId="edits")
    turn = editor.start(session, "More.")
    network = editor.question(chosen("session"))
    assert network["toolCall"]["title"] == "echo 0 (with network)"
    assert "The agent says: To fetch" in json.dumps(network)
    assert options(network)["session"] == "allow_always"
    assert "This would discard" in editor.question(chosen("no"))["toolCall"]["title"]
    assert editor.stop_reason(turn) == "end_turn"
    assert [one["status"] for one in editor.calls()] == ["completed"] * 4 + ["failed"]
    assert project.read("app.py") == b"unsaved work\n"


def test_a_hooks_doubt_is_asked_and_what_hooks_print_stays_off_the_wire(home, serve, edit):
    verdict = {"permissionDecision": "ask", "permissionDecisionReason": "It is Friday."}
    reply = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}})
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"echo '{printed}'"}]}]
        for event, printed in {"PreToolUse": reply, "SessionStart": "For the model."}.items()
    }
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    server = serve(shell("ls"))
    editor = edit(server)
    turn = editor.start(editor.new(), "Go.")
    assert "It is Friday." in editor.question(chosen("yes"))["toolCall"]["title"]
    assert editor.stop_reason(turn) == "end_turn"
    assert "For the model." in server.seen[0].text
    assert "For the model." not in json.dumps(editor.received)


def test_a_plan_changes_nothing_until_it_is_accepted(project, serve, edit):
    write = call("write_file", path="a.txt", content="a")
    editor = edit(serve(write, "1. Write a.txt\n2. Stop", write))
    session = editor.new()
    assert "no plan" in editor.response(editor.start(session, "/accept"))["error"]["message"]
    assert "no mode" in editor.error("session/set_mode", sessionId=session, modeId="x")["message"]
    editor.call("session/set_mode", sessionId=session, modeId="plan")
    assert editor.prompt(session, "Plan it.") == "end_turn"
    assert not (project.root / "a.txt").exists()

    assert editor.prompt(session, "Yes, go ahead.") == "end_turn"
    assert project.read("a.txt") == b"a"
    assert [one["currentModeId"] for one in editor.updates("current_mode_update")] == ["edits"]
    with project.store() as store:
        assert "Write a.txt" in store.of_type(1, Pinned)[0].text


def test_a_link_to_a_dot_file_is_asked_about_though_it_is_no_call(home, serve, edit):
    (home / ".notes").write_text("private words")
    server = serve()
    editor = edit(server)
    link = {"type": "resource_link", "name": "notes", "uri": (home / ".notes").as_uri()}
    turn = editor.start(editor.new(), "Read", link)
    question = editor.question(chosen("no"))["toolCall"]
    assert editor.stop_reason(turn) == "end_turn"
    [shown] = editor.calls()
    assert (shown["toolCallId"], shown["status"]) == (question["toolCallId"], "failed")
    assert "not attached" in editor.said() and "private words" not in server.seen[0].text

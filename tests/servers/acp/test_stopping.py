"""A run that is cancelled, or whose editor goes, is recorded and leaves no process."""

import signal
import subprocess

import pytest

from memex_cli.events import Stopped, ToolResult
from tests.support.editor import chosen
from tests.support.harness import running, wait_until
from tests.support.script import Answer, shell
from tests.support.server import Broken


def stops(project):
    with project.store() as store:
        return [stop.reason for stop in store.of_type(1, Stopped)]


def test_cancel_during_a_reply_an_approval_and_a_command(project, serve, edit, sleep):
    server = serve(Broken(Answer("Let me see "), hang=True), shell("touch no"), shell(sleep))
    editor = edit(server, "--approve", "ask", wire="anthropic")
    session = editor.new()
    turn = editor.start(session, "One.")
    editor.until(lambda one: "Let me" in editor.said())  # It is streamed, as it never ends.
    assert "at work" in editor.response(editor.start(session, "Too soon."))["error"]["message"]
    assert (
        "at work" in editor.error("session/set_mode", sessionId=session, modeId="plan")["message"]
    )
    editor.cancel(session)
    assert editor.stop_reason(turn) == "cancelled"

    turn = editor.start(session, "Two.")
    request = editor.until(lambda one: one.get("method") == "session/request_permission")
    editor.cancel(session)
    assert editor.stop_reason(turn) == "cancelled"
    editor.question(chosen("yes"))  # It comes too late.
    assert request not in editor.received

    editor.call("session/set_mode", sessionId=session, modeId="all")
    turn = editor.start(session, "Three.")
    wait_until(lambda: running(sleep))
    editor.send(method="$/cancel_request", params={"requestId": turn})
    assert editor.stop_reason(turn) == "cancelled"
    assert not running(sleep) and not (project.root / "no").exists()

    editor.cancel(session)  # With nothing to stop, it does not touch the next turn.
    assert editor.prompt(session, "Four.") == "end_turn"
    assert stops(project) == ["interrupted"] * 3 + ["done"]
    assert [one["status"] for one in editor.calls()] == ["failed", "failed"]


@pytest.mark.parametrize("how", [None, signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_an_editor_that_goes_ends_the_command_and_the_jobs(project, serve, edit, sleep, how):
    steps = [shell(f"echo up; {sleep}1", background=True), "Started.", shell(f"{sleep}2")]
    editor = edit(serve(*steps), "--yes")
    session = editor.new()
    assert editor.prompt(session, "Start it.") == "end_turn"
    editor.start(session, "Wait.")
    wait_until(lambda: running(f"{sleep}1") and running(f"{sleep}2"))
    if how:
        editor.process.send_signal(how)
        assert editor.process.wait(60) == 130
    else:
        assert editor.leave() == 0
    assert stops(project) == ["done", "interrupted"] and not running(sleep)


def test_an_editor_that_goes_during_a_question_has_not_declined(project, serve, edit):
    editor = edit(serve(shell("touch no")), "--approve", "ask")
    editor.start(editor.new(), "Go.")
    editor.question()
    assert editor.leave() == 0
    with project.store() as store:
        assert [one.output.kind for one in store.of_type(1, ToolResult)] == ["not_run"]
    assert stops(project) == ["interrupted"]


def test_it_ends_when_nobody_reads_though_its_input_stays_open(project):
    with project.start("acp", stdin=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(b"This gets an error.\n")
        process.stdin.flush()
        assert (process.wait(60), process.stderr.read()) == (0, b"")

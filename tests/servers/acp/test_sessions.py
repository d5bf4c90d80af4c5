"""Several sessions at once, and those of earlier days."""

from memex_cli.events import Checklist, Delegated, Index, PlanItem
from tests.support.editor import chosen
from tests.support.script import call, shell


def test_a_session_is_listed_replayed_and_goes_on_in_another_process(project, serve, edit):
    server = serve(call("write_file", path="a.txt", content="a\n"), "Written.", "Again.", "More.")
    first = edit(server)
    first.new()
    assert not project.repository.has_store
    session = first.new()
    first.call("session/set_mode", sessionId=session, modeId="all")
    first.prompt(session, "Write a.")
    assert first.leave() == 0
    items = (
        PlanItem("Write", "done", (Index("s1.6"),)),
        PlanItem("Test", "done", doubt="its check failed"),
        PlanItem("Ship", "blocked"),
    )
    with project.store() as store:
        store.append(1, Checklist(items))
        store.create_child(1, Delegated("explore"))

    second = edit()  # The session keeps its model.
    place = {"cwd": str(project.root), "mcpServers": []}
    [listed] = second.call("session/list", cwd=place["cwd"])["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "s1 Write a.")
    loaded = second.call("session/load", sessionId=session, **place)
    assert loaded["modes"]["currentModeId"] == "all"
    assert second.said("user_message_chunk") == "Write a."
    assert (second.said(), second.calls()) == ("Written.", first.calls())
    assert [(one["content"], one["status"]) for one in second.updates("plan")[0]["entries"]] == [
        ("Write (s1.6)", "completed"),
        ("Test (its check failed)", "in_progress"),
        ("Blocked: Ship", "pending"),
    ]
    assert second.prompt(session, "And?") == "end_turn"

    third = edit()
    third.call("session/resume", sessionId=session, **place)
    assert third.prompt(session, "Next.") == "end_turn"
    assert third.said() == "More." and not third.calls()
    assert "Write a." in server.seen[-1].text and "Again." in server.seen[-1].text


def test_sessions_work_at_once_each_in_its_own_folder(project, serve, edit, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    editor = edit(serve(*[shell("pwd >> where")] * 3), "--approve", "ask")
    sessions = [editor.new(), editor.new(other), editor.new()]
    turns, questions = [], []
    for session in sessions:
        turns.append(editor.start(session, "Where?"))
        questions.append(editor.until(lambda one: "options" in one.get("params", ())))
        editor.question()
    assert [one["params"]["sessionId"] for one in questions] == sessions
    editor.cancel(sessions[0])
    for question in questions[1:]:
        editor.send(id=question["id"], **chosen("yes"))
    assert list(map(editor.stop_reason, turns)) == ["cancelled", "end_turn", "end_turn"]
    for folder in (project.root, other):
        assert (folder / "where").read_text() == f"{folder}\n"
    assert [editor.said(session=one).endswith("Done.") for one in sessions] == [False, True, True]
    listed = editor.call("session/list")["sessions"]
    assert {one["sessionId"] for one in listed} == set(sessions)

import json
import sqlite3
from contextlib import closing

import pytest

from memex_cli.events import Delegated, Reply, Summary, ToolResult, Usage, UserMessage
from memex_cli.transcripts import Transcript
from tests.transcripts.samples import OPENCODE, opencode_message, opencode_tool, text

pytestmark = pytest.mark.usefixtures("no_sandbox")
TABLES = """
pragma journal_mode = wal;
create table session (id, parent_id, directory, title, time_created);
create table message (id, session_id, time_created, data);
create table part (id, message_id, session_id, data);
create table account (access_token);
insert into account values ('a credential');
"""


@pytest.fixture(autouse=True)
def words_only(home, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")


def exported(*messages, **info):
    return json.dumps(
        {"info": OPENCODE["info"] | info, "messages": [*OPENCODE["messages"], *messages]}
    )


def test_an_export_is_read(tmp_path):
    (tmp_path / "a.json").write_text(exported())
    transcript = Transcript(tmp_path / "a.json")
    task, reply, result, answer = transcript.events()
    assert (transcript.format, task.text, answer.text) == ("opencode", "Build.", "It fails.")
    assert reply.calls[0].arguments == {"command": "make"} and result.output.exit_code == 2
    assert transcript.steps.usage == Usage(input=100, output=9, cache_read=70)


async def test_its_tools_take_memexs_names(importing):
    edit = {"filePath": "/r/a.py", "oldString": "x", "newString": "y"}
    patch = {"patchText": "*** Begin Patch\n*** Delete File: /r/b.py\n*** End Patch"}
    question = {"questions": [{"question": "Which?"}]}
    parts = [
        opencode_tool("b", "edit", edit, "Done."),
        opencode_tool("c", "apply_patch", patch, "Done."),
        opencode_tool("d", "bash", {"command": "sleep 9"}, "", exit=None),
        opencode_tool("e", "question", question, "Answered.", answers=[["SQLite"]]),
    ]
    await importing(exported(opencode_message(4, "assistant", *parts)))
    statuses = [result.output.status for result in importing.results()[1:4]]
    assert statuses == ["edited a.py", "edited b.py", "done"]
    assert importing.said() == ["Build.", "> Which?\nSQLite"]


async def test_a_summary_is_no_reply_and_an_undone_turn_no_order(importing):
    messages = [
        opencode_message(4, "user", {"type": "compaction"}),
        opencode_message(5, "assistant", text("So far."), summary=True, finish="stop"),
        opencode_message(6, "user", text("Go on.") | {"synthetic": True}),
        opencode_message(7, "user", text("Delete it.")),
    ]
    session = (await importing(exported(*messages, revert={"messageID": "msg_7"}))).session
    assert importing.store.latest(session, Summary).text == "So far."
    assert (
        importing.said(session) == ["Build."] and len(importing.store.of_type(session, Reply)) == 2
    )


def insert(db, session, folder, messages, parent=None, title=""):
    if folder:
        created = messages[0]["info"]["time"]["created"]
        row = session, parent, str(folder), title, created
        db.execute("insert into session values (?, ?, ?, ?, ?)", row)
    for message in messages:
        info = message["info"]
        own_id = session + info["id"]
        row = own_id, session, info["time"]["created"], json.dumps(info)
        db.execute("insert into message values (?, ?, ?, ?)", row)
        for n, part in enumerate(message["parts"]):
            row = f"{own_id}{n}", own_id, session, json.dumps(part)
            db.execute("insert into part values (?, ?, ?, ?)", row)
    db.commit()


def test_the_database_is_found_and_only_read_whether_or_not_it_is_open(project, home):
    folder = home / ".local/share/opencode"
    (folder / "tool-output").mkdir(parents=True)
    (folder / "tool-output" / "tool_1").write_text("all of it")
    parts = [
        opencode_tool("b", "task", {"prompt": "Look."}, "Seen."),
        opencode_tool("c", "bash", {"command": "ls"}, "all…", exit=0, outputPath="/x/tool_1"),
    ]
    with closing(sqlite3.connect(folder / "opencode.db")) as db:
        db.executescript(TABLES)
        insert(
            db,
            "ses_1",
            project.root,
            [*OPENCODE["messages"], opencode_message(4, "assistant", *parts)],
        )
        task = [opencode_message(5, "user", text("Look."))]
        insert(db, "ses_2", project.root, task, "ses_1", "Look (@explore subagent)")
        insert(db, "ses_3", "/elsewhere", task)
        db.execute("begin immediate")  # opencode is writing.
        assert [report["session"] for report in project.memex("import", "--json").json] == [
            "s1",
            "s2",
        ]
        insert(db, "ses_1", None, [opencode_message(6, "user", text("More."))])
    before = {file: file.read_bytes() for file in folder.glob("*.db*")}
    assert [report["added"] for report in project.memex("import", "--json").json] == [1, 0]
    assert before == {file: file.read_bytes() for file in folder.glob("*.db*")}
    with project.store() as store:
        [child] = store.children(1)
        opening = store.latest(child.id, Delegated)
        assert (opening.agent, opening.call_id, opening.step) == ("explore", "000000002", 3)
        assert store.evidence(store.latest(1, ToolResult)) == b"all of it"
        assert store.latest(1, UserMessage).text == "More." and not store.search("credential")


def test_another_programs_database_is_refused(project):
    with closing(sqlite3.connect(project.root / "other.db")) as db:
        db.execute("create table things (name)")
    assert "no such table" in project.memex("import", "other.db", code=2).err

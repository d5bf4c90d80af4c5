import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from memex_cli.checkpoints.shadow import Shadow
from memex_cli.config.settings import user_store
from memex_cli.events import (
    BankEdit,
    Block,
    Checklist,
    Compacted,
    Remembered,
    Reminder,
    Reply,
    Summary,
    ToolResult,
)
from memex_cli.store import erasure
from tests.support.harness import needs_sandbox
from tests.support.script import Answer, ScriptedModel, call, shell, together
from tests.support.traces import held_in

pytestmark = pytest.mark.usefixtures("words_only")

MARK = "zqxjk_wvbn7731"
FILL = [shell(f"seq {n}000 {n}500") for n in range(1, 9)]


def traces(folder, mark=MARK):
    """Look for the word, and for the pieces of it that a search index would keep."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    pieces = [mark.encode(), mark[:5].encode()]
    return [path.name for path in files if any(piece in held_in(path) for piece in pieces)]


def forget(project, target):
    return project.memex("forget", target, "--yes", "--json").json


def adviser():
    def answer(request):
        if request.tools[0].name == "add":
            return call("add")
        if "ignore" in [tool.name for tool in request.tools]:
            return call("propose_fact", index="s1.2", text=f"The combination is {MARK}, twice over")
        if len(request.messages) == 1:
            return call("memory_save_knowledge", content=f"The combination is {MARK}")
        return f"<context_for_action>Mind {MARK} (s1.2).</context_for_action>"

    return ScriptedModel(iter(lambda: answer, None))


@pytest.mark.slow
def test_nothing_of_a_record_is_left_in_any_file_and_the_session_resumes(project, serve, play):
    project.write("private.txt", f"the combination is {MARK}\n")
    blocks = [{"name": "code", "index": "5"}]
    steps = [
        together(shell("cat private.txt"), shell("echo neighbour")),
        call("search_experience", query="the combination is"),
        call("read_experience", index="5"),
        call("remember", text=f"The combination is {MARK}", sources=["5"]),
        *FILL,
        call("compress_experience", summary=f"The combination is {MARK}.", blocks=blocks),
    ]
    steps = [Answer(calls=step.calls, thinking="Hm.") for step in steps]
    first = serve(*steps).settings("anthropic")
    run = play(task="Find the combination.", memory="model", adviser=adviser(), **first)
    assert run.of(Summary) and run.of(BankEdit) and run.of(Reminder) and len(run.of(Compacted)) > 1
    project.memex("remember", "--user", f"Also {MARK}", "--source", "s1.5")
    assert MARK in play(task="What is the combination?").requests[0].messages[-1].text
    fork = project.memex("fork", run.stop.index).out.strip()
    play(*FILL, session=int(fork[1:]))
    cost, folder = (
        project.memex("sessions", "--json").json[0]["cost"],
        project.repository.store.parent,
    )
    assert traces(folder)

    asked = project.memex("forget", "s1.5", code=2)
    assert "s1.5 tool_result" in asked.out and "summary" in asked.out and traces(folder)
    with project.store():  # Another process has it open, so closing does not empty the log.
        report = forget(project, "s1.5")
        assert traces(folder) == [] and traces(user_store().parent) == []
    assert report["copies"] == [] and "u1" in report["erased"]
    for index in ("s1.5", "f1", "u1"):
        assert "erased" in project.memex("show", index).out
    assert project.memex("show", "s1.7", "--raw").out == "neighbour\n"
    assert (
        project.memex("search", MARK, "--json").json == [] == project.memex("facts", "--json").json
    )
    assert project.memex("sessions", "--json").json[0]["cost"] == cost
    assert project.memex("remember", "Another").out == "f3\n"

    for session in (1, 2, 3):
        server = serve(shell("true"))
        assert (
            play(session=session, task="Go on.", **server.settings("anthropic")).stop.reason
            == "done"
        )
        assert "the combination" in server.seen[0].text and MARK not in server.seen[0].text
    assert project.memex("doctor", "--json", "--model", "openai/x").json["checks"]


def test_erasure_voids_the_reasoning_that_was_bound_to_the_old_history(project, serve, play):
    steps = [Answer(calls=shell(f"echo {word}").calls, thinking="Hm.") for word in (MARK, "b")]
    server = serve(*steps)
    play(**server.settings("anthropic"))
    forget(project, "s1.5")
    assert traces(project.repository.store.parent) == []
    assert play(session=1, **server.settings("anthropic")).stop.reason == "done"


def test_copies_that_remain_are_listed(project, play):
    project.write("a", f"{MARK}\n")
    run = play(
        shell("cat a"),
        shell("cat ./a"),
        shell("echo x; cat a"),
        shell("echo other"),
        f"It is {MARK}.",
    )
    equal, holding = (result.index for result in run.of(ToolResult)[1:3])
    copies = forget(project, "s1.5")["copies"]
    assert {equal, holding, run.events[-3].index} <= set(copies) and len(copies) <= 4
    assert project.memex("show", equal, "--raw").out == f"{MARK}\n"
    for index in copies:
        forget(project, index)
    assert traces(project.repository.store.parent) == []


@pytest.mark.parametrize("target", ["s1.2", "f1"])
def test_a_message_or_a_fact_can_be_forgotten(project, play, target):
    if target == "f1":
        play(call("remember", text=f"The gate code is {MARK}"), task="Note it.")
        assert MARK in play(*FILL, task="What is the gate code?").requests[0].messages[-1].text
    else:
        play(call("remember", text="Gates stick"), *FILL, task=f"The gate code is {MARK}")
    forget(project, target)
    assert traces(project.repository.store.parent) == []
    assert play(session=1).stop.reason == "done"


@pytest.mark.slow
def test_a_session_goes_with_its_checkpoints_and_others_keep_theirs(project, play):
    play(call("write_file", path="a", content=MARK), shell("rm a"), task=f"Write {MARK}.")
    play(call("write_file", path="b", content="kept"))
    objects = [
        "git",
        "--git-dir",
        Shadow(project.repository).folder,
        "cat-file",
        "--batch-all-objects",
        "--batch",
    ]
    assert MARK.encode() in subprocess.check_output(objects)
    forget(project, "s1")
    assert traces(project.repository.store.parent) == []
    assert MARK.encode() not in subprocess.check_output(objects)
    assert [s["state"] for s in project.memex("sessions", "--json").json] == ["erased", "done"]
    assert (
        "was erased" in project.memex("resume", "s1", "-m", "x", "--model", "openai/x", code=2).err
    )
    assert "+kept" in project.memex("diff", "s2").out
    for command in ("log", "context", "diff"):
        assert MARK not in project.memex(command, "s1").out
    project.memex("undo", "--yes")
    assert not (project.root / "b").exists()


def test_a_session_in_use_is_left_alone(project, play):
    play(shell(f"echo {MARK}"))
    with project.store() as store, store.driving(1):
        assert "in use" in project.memex("forget", "s1.5", "--yes", code=2).err
    assert MARK in project.memex("show", "s1.5").out


def test_a_reader_that_keeps_old_pages_is_reported(project, play, monkeypatch):
    monkeypatch.setattr(erasure, "_PATIENCE_MS", 10)
    play(shell("true"))
    with project.store() as store, closing(sqlite3.connect(store.path)) as reader:
        reader.execute("begin")
        reader.execute("select count(*) from events").fetchall()
        assert not store.compact()
        reader.rollback()
        assert store.compact()


@pytest.mark.parametrize("kind", [ToolResult, Reply])
@pytest.mark.parametrize(
    "step",
    [
        call("remember", text=f"It is {MARK}"),
        call("compress_experience", summary="x", blocks=[{"name": "a", "content": MARK}]),
    ],
)
def test_a_call_goes_with_what_it_made(project, play, step, kind):
    forget(project, play(step).of(kind)[0].index)
    assert traces(project.repository.store.parent) == []


def test_a_sessions_copies_elsewhere_are_listed(project, play):
    project.write("a", MARK)
    play(shell("cat a"))
    play(shell("cat ./a"))
    assert "s2.5" in forget(project, "s1")["copies"]


def test_a_forgotten_blocks_name_does_not_lead_to_an_earlier_block(project, play):
    steps = [
        call("compress_experience", summary="ok", blocks=[{"name": MARK, "content": content}])
        for content in ("first", "second")
    ]
    first, _ = play(*steps).of(Block)
    forget(project, MARK)
    assert "There is no index" in project.memex("show", MARK, code=2).err
    assert project.memex("show", first.index, "--raw").out == "first"


def test_forgetting_a_fork_leaves_its_parent_whole(project, play):
    reply = play(call("write_file", path="a", content="hello")).of(Reply)[0]
    project.memex("fork", reply.index)
    assert forget(project, "s2")["trimmed"] == []
    assert "hello" in project.memex("show", reply.index).out


@needs_sandbox
def test_a_session_goes_with_its_temporary_and_private_files(project, play):
    run = play(shell(f"echo $TMPDIR; umask 77; touch {MARK} $TMPDIR/{MARK}"), sandbox="on")
    temporary = Path(run.data(0).decode().strip())
    assert (temporary / MARK).exists()
    forget(project, "s1")
    assert not temporary.exists() and not traces(project.repository.store.parent)


def test_forgetting_your_own_fact_makes_no_store_where_there_is_none(project):
    project.memex("remember", "--user", "I like tabs")
    assert forget(project, "[u1]")["erased"] == ["u1"]
    assert not project.repository.store.parent.exists()


def test_a_copy_in_another_encoding_is_listed(project):
    project.write("wide", "the zanzibar-token-42 is here\n".encode("utf-16"))
    project.write("plain", "the zanzibar-token-42 is here\n")
    wide, plain = project.play(call("read_file", path="wide"), shell("cat plain")).of(ToolResult)
    assert wide.index in project.memex("forget", plain.index, "--yes").out


PYTEST = """\
============================= test session starts ==============================
platform linux -- Python 3.11.7, pytest-9.2.0, pluggy-1.7.0
rootdir: /home/someone/work/project
plugins: asyncio-1.5.0, anyio-4.17.0, platformdirs-4.16.0, xdist-3.9.0
collected 1 item
{}
=========================== short test summary info ============================
============================== 1 failed in 0.06s ===============================
"""


@pytest.mark.parametrize(
    "frame",
    [
        PYTEST,
        "Traceback (most recent call last):\n{}\n",
        '#!/bin/python3\nfrom __future__ import annotations\n{}\nif __name__ == "__main__":',
        "{}\n" + "-" * 70 + "\nRan 1 test in 0.001s\n",
    ],
    ids=["pytest", "traceback", "source", "unittest"],
)
def test_a_stock_line_makes_no_copy_and_hides_none(project, play, frame):
    project.write("a", frame.format("==== the word is swordfish ===="))
    project.write("b", frame.format("nothing"))
    project.write("c", frame.format("==== the word is swordfish ====") + "\nmore")
    own, _, copy = play(shell("cat a"), shell("cat b"), shell("cat c")).of(ToolResult)
    assert forget(project, own.index)["copies"] == [copy.index]


def test_a_replys_copies_are_found_by_what_it_wrote_and_not_by_its_tool(project, play):
    run = play(
        call("write_file", path="a", content=f"one\n{MARK}\n"),
        call("write_file", path="b", content="two"),
    )
    assert forget(project, run.of(Reply)[0].index)["copies"] == [run.of(ToolResult)[0].index]


def test_a_word_is_not_common_for_being_in_records_that_go(project, play):
    project.write("a", MARK)
    run = play(shell("cat a"), shell("echo x; cat a"))
    with project.store() as store:
        store.append(1, *(Reminder(MARK, "model", "", sources=("s1.5",)) for _ in range(31)))
    assert run.of(ToolResult)[1].index in forget(project, "s1.5")["copies"]


def test_a_fact_that_only_names_the_same_file_is_listed_and_not_erased(project, play):
    project.write("src/test_b.py", "")
    project.write("a", f"src/test_b.py\n{MARK}\nrelease-2031\n")
    facts = ["The slow tests are in src/test_b.py", f"src/test_b.py wants {MARK}"]
    steps = [call("remember", text=text) for text in facts]
    kept, quoting = play(shell("cat a"), *steps, task="Look at release-2031.").of(Remembered)
    report = forget(project, "s1.5")
    assert kept.index in report["copies"] and quoting.index in report["erased"]


@pytest.mark.parametrize("kind", [ToolResult, Reply])
def test_a_checklist_goes_with_its_call_and_a_later_one_is_listed(project, play, kind):
    steps = [
        call("update_plan", items=[{"text": f"Rotate {MARK}", "status": status}])
        for status in ("open", "done")
    ]
    run = play(*steps)
    own, later = run.of(Checklist)
    report = forget(project, run.of(kind)[0].index)
    assert own.index in report["erased"] and later.index in report["copies"]

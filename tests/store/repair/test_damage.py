import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from memex_cli.errors import DamagedError
from memex_cli.events import Block, Damaged, Delegated, Forked, Output, ToolResult, UserMessage
from memex_cli.store import OUTSIDE, Store
from memex_cli.store.repair.faults import faults_of
from memex_cli.store.repair.pages import PAGE
from memex_cli.store.repair.salvage import salvage
from tests.support.script import Answer, call, shell, together
from tests.support.server import Fault
from tests.support.traces import held_in

pytestmark = pytest.mark.usefixtures("no_sandbox")


def spoil(project, number):
    with closing(sqlite3.connect(project.repository.store)) as db, db:
        db.execute("update events set body = cast(x'7bff' as text) where number = ?", [number])


def overwrite(path, page):
    with path.open("r+b") as file:
        file.seek(page * PAGE)
        file.write(b"\xa5" * PAGE)


def test_one_damaged_event_is_named_and_the_rest_load(project):
    total = len(project.play(*[shell("echo hi")] * 6).events)
    spoil(project, 5)
    printed = project.memex("log", "--json")
    assert [e["index"] for e in printed.json if e["type"] == "damaged"] == ["s1.5"]
    assert len(printed.json) == total and "s1.5" in printed.err
    assert "memex doctor" in project.memex("show", "5", code=1).err
    assert project.memex("show", "8", "--raw").out == "hi\n"


@pytest.mark.parametrize("number", range(1, 12))
async def test_a_session_resumes_whichever_event_is_damaged(project, serve, number):
    step = Answer("", together(shell("echo a"), shell("echo b")).calls, thinking="Hm.")
    settings = serve(step, step, Answer("Done.", thinking="Hm.")).settings("anthropic")
    await project.run(**settings)
    spoil(project, number)
    run = await project.run(session=1, **settings)
    assert run.stop.reason == "done" and f"s1.{number}" in run.warnings[0]


def filled(path):
    store = Store(path)
    session = store.create_session()
    for n in range(12):
        data = random.Random(n).randbytes(5000).hex(" ").encode()[:9000]  # It fills about a page.
        output = Output(status="exit 0", data=data, preview=f"preview {n}")
        store.append(
            session, UserMessage(f"message {n} " * 50 * n), ToolResult("", "shell", output)
        )
    return store, {event.index: store.evidence(event) for event in store.events(session)}


@pytest.mark.slow
def test_whichever_page_is_overwritten_the_rest_is_salvaged(tmp_path):
    store, evidence = filled(tmp_path / "whole" / "memex.db")
    with store:
        uuid = store.uuid
    path, uuids = tmp_path / "memex.db", []
    for page in range(store.path.stat().st_size // PAGE):
        shutil.copy(store.path, path)
        overwrite(path, page)
        before, result = path.read_bytes(), salvage(path)
        assert path.read_bytes() == before and result.kept >= len(evidence) - 6
        with Store(result.path, write=False) as copy:
            assert faults_of(copy) == [] and copy.last_number(1) == len(evidence)
            uuids.append(copy.uuid)
            for event in copy.events(1):
                if event.index in result.damaged:
                    assert isinstance(event, Damaged) or event.output.incomplete
                else:
                    assert copy.evidence(event) == evidence[event.index]
    assert uuids.count(uuid) == len(uuids) - 1


def test_salvage_reads_the_write_ahead_log(tmp_path):
    store, evidence = filled(tmp_path / "live" / "memex.db")
    with store:
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    assert salvage(tmp_path / "crashed" / "memex.db").kept == len(evidence)


def test_salvage_keeps_a_sub_agent_that_began_on_a_whole_second(tmp_path):
    with Store(tmp_path / "memex.db") as store:
        child = store.create_child(store.create_session(), Delegated("explorer", time=1.7e9))
    with Store(salvage(store.path).path, write=False) as copy:
        assert [session.id for session in copy.children(1)] == [child]


def test_a_changed_byte_in_an_output_is_noticed(project):
    project.play(shell("printf 'unusual %s' words"))
    path = project.repository.store
    path.write_bytes(path.read_bytes().replace(b"unusual words", b"unusual worms"))
    with project.store() as store, pytest.raises(DamagedError):
        store.evidence(store.resolve("5"))
    assert "s1.5" in project.memex("doctor", code=1).out


def test_doctor_salvages_into_a_copy_and_can_put_it_in_place(project):
    project.play(shell("echo kept"))
    overwrite(project.repository.store, 0)
    assert "memex doctor" in project.memex("sessions", code=1).err
    assert "memex doctor --replace" in project.memex("doctor", code=1).out
    mended = project.memex("doctor", "--replace").out.partition("\n")[0]
    assert mended.startswith("warning store") and "was damaged, and is replaced" in mended
    assert project.memex("search", "kept", "--json").json[0]["index"] == "s1.5"
    assert project.play(session=1).stop.reason == "done"


@pytest.mark.slow
def test_doctor_contacts_a_model_only_when_told_to(project, serve):
    server = serve(Fault(401))
    report = project.memex("doctor", "--json", *server.flags()).json
    assert report["store"] == str(project.repository.store) and not server.seen
    assert {"store", "model", "sandbox", "tokenizer"} < {item["check"] for item in report["checks"]}
    assert "key" in project.memex("doctor", "--online", *server.flags(), code=1).out
    assert "answered" in project.memex("doctor", "--online", *server.flags()).out


@pytest.mark.slow
def test_the_write_ahead_log_stays_bounded_beside_an_idle_reader(project):
    with project.store() as store:
        session = store.create_session()
        store.append(session, *[UserMessage("first")] * 300)
        with Store(store.path, write=False) as reader:
            idle = reader.events(session)
            next(idle)
            for n in range(200):
                data = b"%8d\n" % n + (bytes(1_000_000) if n % 4 else b"the same line\n" * 72_000)
                store.append(session, ToolResult("", "shell", Output(status="", data=data)))
                assert store.path.with_name("memex.db-wal").stat().st_size < 20_000_000


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ("delete from events where session = 1 and number = 2", "s1.2 is missing"),
        ("update events set body = '{}' where id = 4", "s0.1 cannot be read"),
    ],
)
def test_a_lost_row_and_damage_outside_any_session_are_faults(tmp_path, harm, fault):
    with Store(tmp_path / "memex.db") as store:
        for session in (store.create_session(), OUTSIDE):
            store.append(session, *[UserMessage("words")] * 3)
        with closing(sqlite3.connect(store.path)) as db, db:
            db.execute(harm)
        assert faults_of(store) == [fault]


def test_forgetting_a_damaged_result_erases_its_output(project):
    project.play(shell("printf 'unusual %s' words"))
    spoil(project, 5)
    project.memex("forget", "s1", "--yes")
    assert b"unusual words" not in held_in(project.repository.store)


@pytest.mark.parametrize(
    "event", [UserMessage("xylophone"), Block("xylophone", Output(status="kept"))]
)
def test_forgetting_a_damaged_event_erases_the_title_or_name_that_it_gave(project, event):
    with project.store() as store:
        [stored] = store.append(store.create_session(), event)
        store.append(store.create_session(stored.index), Forked(0, sources=(stored.index,)))
    spoil(project, 1)
    project.memex("forget", "s1", "--yes")
    assert b"xylophone" not in held_in(project.repository.store)


@pytest.mark.parametrize(
    "look",
    [
        call("read_file", path=".git/memex/memex.db"),
        call("remember", text="Sessions are kept in .git/memex/memex.db"),
    ],
)
def test_a_look_at_the_stores_own_file_does_not_cost_the_run_its_locks(project, look):
    def another_writer(request):
        project.memex("remember", "A fact")
        assert project.repository.store.with_name("memex.db-wal").exists()
        return "Done."

    assert project.play(look, another_writer, sandbox="off").stop.reason == "done"


@pytest.mark.parametrize("command", ["log", "show s1.1", "search word", "facts"])
def test_a_store_that_cannot_be_reached_is_not_taken_for_none(project, command):
    folder = project.repository.store.parent
    folder.symlink_to(folder)  # A folder without permissions would not stop root.
    assert "symbolic links" in project.memex(*command.split(), code=1).err


def test_doctor_goes_on_past_a_store_that_cannot_be_reached(project):
    folder = project.repository.store.parent
    folder.symlink_to(folder)
    printed = project.memex("doctor", code=1).out
    assert "cannot be reached" in printed and "tokenizer" in printed

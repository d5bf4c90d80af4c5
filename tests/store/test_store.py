import hashlib
import sqlite3
import stat
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from memex_cli.errors import UsageError
from memex_cli.events import Block, Forked, Index, Output, ToolResult, UserMessage
from memex_cli.store import Store, scratch_store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "memex" / "memex.db") as store:
        store.create_session()
        yield store


def result(data, subject=""):
    return ToolResult("id", "shell", Output(status="exit 0", data=data, subject=subject))


def block(name, data):
    return Block(name, Output(status="note", data=data))


@pytest.mark.slow
@given(st.lists(st.binary() | st.text().map(str.encode), max_size=5), st.integers(1, 3000))
@example(["é".encode(), "語".encode()], 3000)
@example([b"a\xb0\x00\xff\r\n"], 1)
def test_any_bytes_come_back_exactly(store, pieces, repeats):
    data = b"".join(pieces) * repeats
    [event] = store.append(1, result(data))
    assert store.evidence(store.resolve(event.index)) == data


def test_equal_outputs_are_stored_once(store):
    data = "\n".join(hashlib.md5(b"%d" % n).hexdigest() for n in range(2000)).encode()
    events = store.append(1, *[result(data)] * 20)
    with sqlite3.connect(store.path) as db:
        assert db.execute("select sum(size) from chunks").fetchone() == (len(data),)
    assert len({event.index for event in events}) == 20


def test_a_reused_name_points_at_the_new_block_and_the_old_stays(store):
    old, new = store.append(1, block("trace", b"old"), block("trace", b"new"))
    assert [store.resolve(name) for name in ("trace", "s1.trace", "2", "s1.1")] == [new] * 3 + [old]


@pytest.mark.parametrize(
    ("index", "advice"),
    [
        ("s1.9", "nearest is s1.1"),
        ("auth-trase", "Did you mean auth-trace"),
        ("s4.1", "latest is s1"),
        ("s1." + "9" * 40, "ends at s1.1"),
        ("' or 1=1 --", "no index"),
        ("\udcb0", "no index"),
        (" ", "empty"),
    ],
)
def test_an_unknown_index_suggests_near_ones(store, index, advice):
    store.append(1, block("auth-trace", b"x"))
    with pytest.raises(UsageError, match=advice):
        store.resolve(index)


def test_a_failed_append_records_nothing(store):
    with pytest.raises(UnicodeError):
        store.append(1, UserMessage("fine"), UserMessage("\ud800"))
    assert [event.index for event in store.append(1, UserMessage("next"))] == ["s1.1"]


def test_a_fork_inherits_indices_up_to_its_cut(store):
    store.append(1, block("kept", b"1"), UserMessage("two"), block("later", b"3"))
    fork = store.create_session(Index("s1.2"))
    store.append(fork, UserMessage("own"))
    assert [event.index for event in store.events(fork)] == ["s1.1", "s1.2", "s2.3"]
    assert store.resolve("kept", fork).index == "s1.1"
    with pytest.raises(UsageError):
        store.resolve("later", fork)


def test_only_the_owner_can_read_it(store):
    store.append(1, UserMessage("private"))
    paths = [store.path.parent, *store.path.parent.iterdir()]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o77] == [
        store.path.with_name(".gitignore")
    ]


def test_a_long_line_of_forks_still_reads(store):
    with store.atomically():
        [last] = store.append(1, UserMessage("first"))
        for _ in range(sys.getrecursionlimit()):
            [last] = store.append(store.create_session(last.index), Forked(0))
    assert store.resolve("1").text == "first"


def test_a_scratch_store_keeps_events_but_no_words_and_then_goes():
    with scratch_store() as store:
        [event] = store.append(store.create_session(), result(b"unindexed words"))
        assert (store.evidence(event), store.search("words")) == (b"unindexed words", [])
    assert not store.path.exists()


@pytest.mark.slow
def test_processes_that_start_together_get_distinct_indices(tmp_path):
    program = """
import sys, pathlib
from memex_cli.events import UserMessage
from memex_cli.store import Store
with Store(pathlib.Path(sys.argv[1])) as store:
    own = store.create_session()
    for _ in range(10):
        for session in (own, 1):
            print(store.append(session, UserMessage("words"))[0].index)
"""
    command = [sys.executable, "-c", program, tmp_path / "new" / "memex.db"]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(6)]
    indices = [index for writer in writers for index in writer.communicate()[0].split()]
    assert len(set(indices)) == len(indices) == 120

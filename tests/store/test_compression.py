import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from msgspec.structs import replace

from memex_cli.events import UserMessage
from memex_cli.memory.forget.tombstones import tombstone
from memex_cli.store import Store, search, turns
from memex_cli.store.turns import Turns
from tests.support.records import result
from tests.support.traces import held_in

LOG = "".join(f"line {n} of the build went well\n" for n in range(3000))


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "memex" / "memex.db") as store:
        store.create_session()
        yield store


def column(store, sql):
    with store.reading() as db:
        return [value for (value,) in db.execute(sql)]


def is_held(store, text):
    return any(text in held_in(path) for path in store.path.parent.iterdir())


def test_text_is_stored_in_less_room(store):
    [event] = store.append(1, result(LOG))
    assert store.text(event) == LOG
    assert sum(column(store, "select length(data) from chunks")) < len(LOG) / 4


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_sqlite3_shell_reads_it(store):
    store.append(1, result(LOG))
    sql = """select group_concat(sqlar_uncompress(data, size), '') from (select * from chunks
        where blob = (select blob from events where session = 1 and number = 1) order by id)"""
    assert subprocess.check_output(["sqlite3", store.path, sql], text=True) == f"{LOG}\n"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_erasure_leaves_nothing_to_inflate_and_no_term(store, is_damaged):
    secret, _ = store.append(1, result(f"{LOG}xylophone qzjvk\n{LOG}"), result("kept words"))
    assert is_held(store, b"xylophone qzjvk") and store.search("zjv")
    if is_damaged:
        with closing(sqlite3.connect(store.path)) as db, db:
            db.execute("pragma secure_delete = on")
            db.execute("update chunks set data = x'00' where blob = ?", [secret.output.blob])
    store.rewrite([(secret, tombstone(secret))])
    assert not is_held(store, b"xylo") and not is_held(store, b"zjv")
    assert not column(store, "select rowid from chunks_fts where chunks_fts match 'zjv'")
    assert [hit.index for hit in store.search("kept")] == ["s1.2"]


def test_only_what_search_leads_from_is_indexed(store):
    page = result("recalled words")
    store.append(1, replace(page, output=replace(page.output, recalled=True)))
    assert not column(store, "select rowid from words_fts where words_fts match 'recalled'")
    [event] = store.append(1, result("recalled words"))
    assert [hit.index for hit in store.search("recalled")] == [event.index]


def test_a_text_that_two_records_share_stays_found_when_one_is_erased(store):
    first, second = store.append(1, UserMessage("shared words"), UserMessage("shared words"))
    store.rewrite([(first, tombstone(first))])
    assert [hit.index for hit in store.search("hared")] == [second.index]


def test_trigrams_that_stand_apart_are_no_match_and_crowd_out_none(store):
    [wanted] = store.append(1, result("commit xa3f9cx"))
    store.append(1, *(result(f"a3f 3f9 f9c {n}") for n in range(1200)))
    assert [hit.index for hit in store.search("a3f9c")] == store.containing("a3f9c")
    assert store.containing("a3f9c") == [wanted.index]


def test_an_old_session_is_searched_whatever_newer_ones_hold(store):
    [wanted] = store.append(1, result("a ParseError here"))
    store.append(store.create_session(), *(result(f"a ParseError {n}") for n in range(1200)))
    assert [hit.index for hit in store.search("seErr", store.lineage(1))] == [wanted.index]


async def test_a_long_write_pauses_for_longer_while_others_write(store, monkeypatch):
    slept, is_writing = [], False

    async def sleep(seconds):
        slept[-1] += seconds
        if is_writing:
            with Store(store.path) as other:
                other.append(1, UserMessage("meanwhile"))

    monkeypatch.setattr(turns.asyncio, "sleep", sleep)
    taking = Turns(store)
    for is_writing in (False, True, True, False, False):  # noqa: B007 (`sleep` reads it)
        slept.append(0)
        await taking.pause()
    assert [seconds > 0.5 for seconds in slept] == [False, True, True, True, False]


@pytest.mark.parametrize(
    ("query", "text"),
    [("test_tests", "testTests"), ("user_username", "usernameUser"), ("ΟΔΟΣ", "ΟΔΟΣΤΡΩΜΑ")],
)
def test_parts_are_found_that_begin_another_or_end_in_a_sigma(store, query, text):
    [event] = store.append(1, result(text))
    assert [hit.index for hit in store.search(query)] == [event.index]


def test_a_rare_short_word_outweighs_a_common_one(store):
    [wanted] = store.append(1, result("错误 超时"))
    store.append(1, *(result(f"错误 {n}") for n in range(1100)))
    assert store.search("超时 错误")[0].index == wanted.index


def test_a_match_by_stems_is_found_past_the_leading_chunks(store, monkeypatch):
    monkeypatch.setattr(search, "_LEADING", 5)
    monkeypatch.setattr(search, "_BY_LEADING_WORDS", f"{search._BY_WORDS} order by 2 desc limit 5")
    [wanted] = store.append(1, result("it was painted long ago, and by many hands"))
    store.append(store.create_session(), *(result(f"painted {n}") for n in range(20)))
    assert [hit.index for hit in store.search("painting", store.lineage(1))] == [wanted.index]

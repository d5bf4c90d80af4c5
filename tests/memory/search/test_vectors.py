import pytest

from memex_cli.memory.forget.tombstones import tombstone
from memex_cli.memory.search import hybrid as searchers
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.store import Store, blobs, connection, passages, vectors
from memex_cli.store.repair import salvage
from tests.support import embedder
from tests.support.records import apart, indices, result, rows
from tests.support.traces import held_in

embedder.require_runtime()

from memex_cli.memory.search import semantic  # noqa: E402
from memex_cli.models.embeddings.embedder import Embedder  # noqa: E402


@pytest.fixture
def embedded(monkeypatch):
    """The texts that the model is given, but for its self-test."""
    texts, embed = [], Embedder.embed

    def spy(self, text):
        texts.extend([text] * hasattr(self, "width"))
        return embed(self, text)

    monkeypatch.setattr(Embedder, "embed", spy)
    return texts


def put(store, text):
    with store.atomically():
        return blobs.put(store._db, text.encode())


def erase(store, blob):
    with Store(store.path) as other:
        other.rewrite([(event, tombstone(event)) for event in other.holding(blob=blob)])


def test_a_text_is_embedded_once_by_the_first_search_even_a_readers(store, model, embedded):
    store.append(1, result("password"))
    assert rows(store, "select * from vectors") == []
    for _ in range(2):
        searchers._engines.clear()
        with Store(store.path, write=False) as reader:
            assert indices(HybridSearch(reader, model, print).search("login")) == ["s1.1"]
    assert embedded == ["password", "login", "login"]


def test_a_search_sees_what_was_recorded_since_the_last(store, searcher):
    store.append(1, result("disk"))
    assert searcher.search("login") == []
    store.append(1, result("password"))
    assert indices(searcher.search("login")) == ["s1.2"]


def test_out_of_time_it_takes_word_matches_and_then_the_newest(
    store, searcher, embedded, monkeypatch
):
    monkeypatch.setattr(semantic, "ALLOWANCE_SECONDS", 0)
    store.append(1, *(result(text, text) for text in ["old login", "middle", "newest"]))
    behind = []
    for _ in range(3):
        assert indices(searcher.search("login")) == ["s1.1"]
        behind.append(searcher.behind)
    assert embedded[::2] == ["old login", "newest", "middle"] and behind == [2, 1, 0]


def test_catching_up_reports_progress_and_leaves_nothing(store, searcher, monkeypatch):
    monkeypatch.setattr(semantic, "ALLOWANCE_SECONDS", 0)
    store.append(1, result("disk"), result("  \n"))  # And their empty subject.
    progress = []
    assert searcher.catch_up(lambda *done: progress.append(done)) == 3
    assert progress == [(1, 3), (2, 3), (3, 3)] and searcher.catch_up() == 0


def test_only_samples_of_a_huge_output_are_embedded(store, searcher, embedded):
    lines = [f"line {number} of the build" for number in range(20_000)]
    store.append(1, result("\n".join(["password", *lines, "disk"])))
    searcher.catch_up()
    assert len(embedded) == passages.MOST and max(map(len, embedded)) <= 602
    assert indices(searcher.search("login")) == indices(searcher.search("storage")) == ["s1.1"]


def test_models_never_share_vectors_even_under_one_name(store, searcher, model, tmp_path):
    store.append(1, result("password"), result("disk"))
    assert indices(searcher.search("login")) == ["s1.1"]
    embedder.build(tmp_path / "model", embedder.TOPICS[::-1])
    searchers._engines.clear()
    assert indices(searcher.search("login")) == ["s1.1"]
    assert rows(store, "select count(distinct model) from vectors") == [(2,)]
    searcher.catch_up()
    assert rows(store, "select count(distinct model) from vectors") == [(1,)]


def test_similarity_keeps_its_vectors_and_search_ignores_them(store, searcher, embedded):
    store.append(1, result("slow"))
    near, half, far, blank = (put(store, t) for t in ["password", "password disk", "disk", ""])
    expected = pytest.approx({near: 1, half: 0.707, far: 0, blank: 0}, abs=0.01)
    for _ in range(2):
        assert searcher.similarity("login", [near, half, far, blank]) == expected
    assert embedded.count("password") == 1
    assert searcher.search("login") == []


def test_erasure_takes_vectors_and_terms_from_the_file_and_from_memory(store, searcher):
    kept, secret = store.append(1, result("credentials"), result("password disk xylophones"))
    assert len(searcher.search("login")) == 2
    erase(store, secret.output.blob)
    assert indices(searcher.search("login")) == [kept.index]
    assert searcher.search("xylophone") == searcher.search("storage") == []
    assert rows(store, "select * from vectors where blob = ?", secret.output.blob) == []
    [matrix] = searchers._engines[searcher._setting]._matrices.values()
    assert matrix.passages(secret.output.blob) is None
    store._db.execute("pragma wal_checkpoint(truncate)").fetchall()
    assert not any(b"xylophon" in held_in(file) for file in store.path.parent.iterdir())


def test_a_text_erased_while_it_is_embedded_leaves_nothing(store, searcher, monkeypatch):
    [secret] = store.append(1, result("login secret"))
    save = vectors.save

    def erase_first(*arguments):
        erase(store, secret.output.blob)
        save(*arguments)

    monkeypatch.setattr(vectors, "save", erase_first)
    assert searcher.search("login") == []
    assert rows(store, "select * from vectors where blob = ?", secret.output.blob) == []


def test_it_searches_while_another_writer_holds_the_store(store, searcher, said):
    store.append(1, result("password"))
    with connection.lock(store.path.with_suffix(".lock")):
        assert indices(searcher.search("login")) == ["s1.1"]
    assert rows(store, "select * from vectors") == said == []


def test_it_searches_on_a_full_disk(store, searcher, monkeypatch, embedded, said):
    store.append(1, *(result(f"disk {n}") for n in range(200)), result("password"))
    opened = connection.open_for_writing

    def without_room(*arguments):
        db = opened(*arguments)
        db.execute("pragma max_page_count = 1").fetchall()
        return db

    monkeypatch.setattr(connection, "open_for_writing", without_room)
    monkeypatch.setattr(semantic, "ALLOWANCE_SECONDS", 600)
    assert (
        indices(searcher.search("login")) == indices(searcher.search("credentials")) == ["s1.201"]
    )
    assert rows(store, "select * from vectors") == said == []
    assert embedded.count("password") == 1


def test_a_vector_that_is_cut_short_is_made_again(store, searcher):
    [event] = store.append(1, result("password"))
    searcher.catch_up()
    store._db.execute("update vectors set data = x'01' where blob = ?", [event.output.blob])
    assert indices(searcher.search("login")) == ["s1.1"]
    assert rows(store, "select max(length(data)) from vectors") == [(len(embedder.TOPICS),)]


def test_salvage_is_not_misled_by_vectors(store, searcher, model):
    events = apart(store, "password", "disk")
    searcher.catch_up()
    copy = salvage.salvage(store.path)
    assert (copy.kept, copy.damaged) == (2, [])
    with Store(copy.path) as saved:
        assert indices(HybridSearch(saved, model, print).search("login")) == [events[0].index]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.config.settings import Settings
from memex_cli.events import CallStarted, Reply, Summary, ToolResult, UserMessage
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.store import vectors
from tests.lab.recordings import as_claude, idle
from tests.support import embedder
from tests.support.harness import running, wait_until
from tests.support.records import apart, indices, result
from tests.support.script import Answer, call, shell
from tests.transcripts.samples import claude, jsonl, text

embedder.require_runtime()


def test_finds_a_record_that_shares_no_word_with_the_query(store, searcher, said):
    store.append(1, result("the disk is full"), result("wrong password"))
    [hit] = searcher.search("authentication")
    assert (hit.index, hit.snippet, hit.line) == ("s1.2", "wrong password", 1)
    assert store.search("authentication") == [] and said == []


def test_a_match_by_meaning_shows_its_own_passage(store, searcher):
    lines = ["nothing of note here"] * 100
    lines = [f"{number} {line}" for number, line in enumerate(lines)]
    store.append(1, result("\n".join([*lines, "x" * 599, "wrong password", "bye"])))
    [hit] = searcher.search("authentication")
    assert hit.snippet == "wrong password\nbye" and hit.line == 102


def test_what_matches_neither_way_is_not_found_even_beside_a_match(store, searcher):
    store.append(1, result("the disk is full"), result("wrong password"), result("slow"))
    assert indices(searcher.search("password")) == ["s1.2"]
    assert searcher.search("automobile") == searcher.search("zqzq") == searcher.search(" ") == []


@pytest.mark.parametrize("absent", ["login.py", "login-404", "a+b+car"])
def test_an_absent_name_or_noise_does_not_find_what_resembles_it(store, searcher, absent):
    store.append(1, result("wrong password"), result("automobile"))
    assert searcher.search(absent) == []


def test_a_record_with_every_word_beats_one_that_is_nearer_in_meaning(store, searcher):
    whole, *_ = apart(store, "billing: login, disk disk disk", "login", "billing a", "billing b")
    assert searcher.search("login billing")[0].index == whole.index


def test_meaning_decides_between_equal_words(store, searcher):
    meant, _ = apart(store, "failed: password", "failed: vehicles")
    assert searcher.search("login failed")[0].index == meant.index


@pytest.mark.parametrize(
    ("query", "exact"),
    [
        ("login_timeout", "login_timeout = 3"),
        ("what is login_timeout for the login", "login_timeout = 3"),
        ("login: bad timeout", "ERROR Login: bad timeout"),
    ],
)
def test_an_exact_identifier_or_error_comes_first(store, searcher, query, exact):
    filler = " ".join(f"disk {number}" for number in range(400))
    [wanted] = apart(store, f"{filler}\n{exact}")
    store.append(1, *(result(f"login_timeouts, bad timeout, login {n}") for n in range(150)))
    for one in (searcher, store):
        first = one.search(query)[0]
        assert first.index == wanted.index and exact in first.snippet


@pytest.mark.parametrize("hybrid", [True, False])
def test_a_record_gains_from_the_match_before_it(store, model, hybrid):
    asked, _, answer = store.append(
        1, UserMessage("which billing port?"), CallStarted("id", "shell", ""), result("port 81")
    )
    [other] = apart(store, "port 82")
    apart(store, *"abcdef")
    found = HybridSearch(store, model if hybrid else "off", print).search("port billing")
    assert indices(found)[2] == other.index and {asked.index, answer.index} < set(indices(found))


def test_scope_types_and_limit_hold_for_meaning_too(store, searcher):
    store.append(1, result("password"), Summary("credentials"), result("login"))
    fork = store.create_session(store.resolve("s1.2").index)
    store.append(fork, result("new password"))

    def found(**options):
        return sorted(indices(searcher.search("authentication", **options)))

    assert found() == ["s1.1", "s1.2", "s1.3", "s2.3"]
    assert found(scope=store.lineage(fork)) == ["s1.1", "s1.2", "s2.3"]
    assert found(types=[Summary]) == indices(searcher.search("credentials", types=[Summary]))
    assert found(types=[Summary]) == ["s1.2"]
    assert found(types=[UserMessage]) == found(scope=[]) == []
    assert len(found(limit=2)) == 2


def test_a_reply_is_not_crowded_out_by_outputs_and_shows_its_answer(store, searcher):
    because = "We cap the login timeout.\nThe gateway drops a socket after 42 seconds."
    [reply] = store.append(1, Reply(f"{because}\n\n{'That aside, all is well. ' * 12}"))
    apart(store, *(f"login timeout {n}; login timeout" for n in range(300)))
    first = searcher.search("Why did we cap the login timeout?")[0]
    assert first.index == reply.index and because in first.snippet


def test_prose_is_embedded_before_outputs(store, searcher, monkeypatch):
    store.append(1, UserMessage("the password is wrong"))
    apart(store, "credentials", "login", "authentication failed")
    monkeypatch.setattr("memex_cli.memory.search.semantic.ALLOWANCE_SECONDS", 0)
    assert "s1.1" in indices(searcher.search("authentication")) and searcher.behind


def test_an_import_embeds_its_prose_at_once(project, model, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", model)
    path = as_claude(tmp_path / "run.jsonl", idle(2), task="The password is wrong.")
    project.memex("import", str(path))
    with project.store() as store, store.reading() as db:
        assert db.execute("select count(*) from vectors").fetchone() == (1,)


def test_a_search_can_be_held_to_a_kind(project, words_only):
    steps = [Answer("The port is taken.", shell("echo port 81").calls), "Done."]
    project.play(*steps, task="Find the port.")
    project.memex("remember", "The port is 82")

    def found(*kinds):
        hits = project.memex("search", "port", "--json", *(f"--kind={one}" for one in kinds)).json
        return sorted(hit["index"] for hit in hits)

    assert (found("user"), found("reply,output"), found("fact")) == (
        ["s1.2"],
        ["s1.3", "s1.5"],
        ["f1"],
    )
    assert (
        len(found()) == 4 and "one of user" in project.memex("search", "a", "--kind=x", code=2).err
    )
    run = project.play(call("search_experience", query="port", kind="reply"))
    assert run.of(ToolResult)[0].sources == ("s1.3",)


def test_the_latest_of_equal_outputs_stands_for_all(store, searcher):
    store.append(1, result("password"), result("password"))
    assert indices(searcher.search("login")) == ["s1.2"]


def test_a_narrow_scope_is_not_crowded_out_of_the_shortlist(store, searcher, monkeypatch):
    monkeypatch.setattr("memex_cli.memory.search.matrix.SHORTLIST", 1)
    store.append(1, *(result(f"password {n}") for n in range(1100)))
    car, mixed = apart(store, "vehicle", "password and disk")
    searcher.catch_up()
    assert indices(searcher.search("automobile")) == [car.index]
    assert indices(searcher.search("login", store.lineage(mixed.index.session))) == [mixed.index]


def test_a_record_without_a_vector_is_not_held_back(store, searcher, monkeypatch):
    apart(store, "login failed for one user", "login failed for two users", *"abcdefgh", "disk")
    searcher.catch_up()
    monkeypatch.setattr("memex_cli.memory.search.semantic.Engine._embed_briefly", lambda *_: {})
    [new] = apart(store, "login failed")
    assert searcher.search("failed login")[0].index == new.index and searcher.behind


def test_any_query_is_text(store, searcher):
    store.append(1, *(result(f"login {n} c++ 数据") for n in range(5)))

    @given(st.text(st.characters() | st.sampled_from("\"'*()[]^:-+ NEAR\ud800_1c")))
    def check(query):
        assert len(searcher.search(query, limit=3)) <= 3

    check()


@pytest.mark.local
def test_the_real_model_matches_a_paraphrase_and_not_a_stranger(store):
    disk, login, _ = apart(
        store,
        "OSError: [Errno 28] No space left on device",
        "401 Unauthorized: the password was rejected",
        "def area(radius):\n    return pi * radius**2",
    )
    searcher = HybridSearch(store, Settings().embedder, print)
    assert store.search("authentication failure") == []
    assert indices(searcher.search("authentication failure")) == [login.index]
    assert indices(searcher.search("out of disk storage error")) == [disk.index]
    for stranger in ("recipe with bananas", "qwertyuiop", "Errno_77", "9f8e7d6c5b4a"):
        assert searcher.search(stranger) == []


def test_a_large_import_is_embedded_in_the_background(project, model, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", str(model))
    project.write("numpy.py", "raise SystemExit('a module of the repository was run')")
    said = [claude("user", text(f"password {n}")) for n in range(60)]
    (tmp_path / "a.jsonl").write_text(jsonl(said))
    assert "60 messages in the background" in project.memex("import", tmp_path / "a.jsonl").err
    wait_until(lambda: not running(str(project.repository.store)))
    with project.store() as store, store.reading() as db:
        assert vectors.bare_prose(db) == 0

"""What `memex doctor` says of SQLite, the user's store, the embedder and MCP servers."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from memex_cli.config.settings import user_folder, user_store
from memex_cli.session import doctor
from memex_cli.text import tokens
from tests.support import embedder, mcp_server


@pytest.fixture
def examine(project, serve):
    def examine(check, settings="", online=False, replace=False):
        user_folder().mkdir(parents=True, exist_ok=True)
        (user_folder() / "config.toml").write_text(f'sandbox = "off"\n{settings}')
        found = doctor.examine(project.repository, serve().settings("openai"), online, replace)
        return [(one.status, one.detail) for one in found if one.check == check]

    return examine


def test_an_old_sqlite_fails_before_there_is_a_store(examine, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    [(status, detail)] = examine("store")
    assert status == "failed" and "needs 3.35" in detail


def test_the_users_store_is_salvaged_too(project, examine):
    for text in ("Use tabs", "Write British English"):
        project.memex("remember", text, "--user")
    with closing(sqlite3.connect(user_store())) as db, db:
        db.execute("update events set body = '' where number = 1")
    assert examine("user store")[0][0] == "failed"
    assert examine("user store", replace=True)[0][0] == "warning"
    assert [fact["index"] for fact in project.memex("facts", "--json").json] == ["u2"]


def test_a_damaged_vocabulary_is_neither_deleted_nor_downloaded(examine, tmp_path, monkeypatch):
    (copy := tmp_path / tokens._CL100K).write_text("cut short")
    monkeypatch.setattr(tokens, "litellm_file", lambda relative: tmp_path)
    monkeypatch.setattr(tokens, "vocabulary", tokens.vocabulary.__wrapped__)
    monkeypatch.setattr("tiktoken.get_encoding", pytest.fail)
    assert examine("tokenizer")[0][0] == "warning" and copy.exists()


def test_without_onnxruntime_search_goes_by_words(examine, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    warning = "warning", "onnxruntime is missing. Search goes by words alone."
    assert examine("embedder") == [warning]
    assert examine("embedder", 'embedder = "off"')[0][0] == "ok"


def test_an_embedder_is_loaded_from_a_folder_and_from_the_hub_only_online(
    examine, tmp_path, monkeypatch
):
    pytest.importorskip("onnxruntime")
    setting = f'embedder = "{embedder.build(tmp_path / "model")}"'
    assert examine("embedder", setting) == [("ok", f"{tmp_path / 'model'} loaded")]
    (tmp_path / "model" / "model.onnx").write_text("junk")
    assert examine("embedder", setting)[0][0] == "warning"
    monkeypatch.setattr(doctor.embedder_files, "read", pytest.fail)
    assert "not loaded" in examine("embedder")[0][1]


SERVERS = f"""
embedder = "off"
[mcp.absent]
command = "no-such-program"
[mcp.fake]
command = {json.dumps(sys.executable)}
args = {json.dumps(["-IS", mcp_server.__file__, "marker"])}
[mcp.keyless]
command = "true"
env_from = {{ TOKEN = "UNSET_TOKEN" }}
[mcp.unused]
enabled = false
"""


@pytest.mark.parametrize(("online", "words"), [(False, "not contacted"), (True, "offers")])
def test_mcp_servers_are_started_only_online(examine, online, words):
    statuses, details = zip(*examine("mcp", SERVERS, online), strict=True)
    assert statuses == ("warning", "ok", "warning", "ok")
    for wanted, detail in zip(["no-such-program", words, "UNSET_TOKEN"], details, strict=False):
        assert wanted in detail

import json

import pytest

from memex_cli.events import Compacted, Delegated, Notice, Summary
from memex_cli.transcripts import discovery
from tests.transcripts.samples import (
    answer,
    chained,
    claude,
    claude_step,
    jsonl,
    queue,
    result,
    text,
    use,
    user,
)
from tests.tui.driving import inspecting

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
JOB = "<task-notification>It ended.</task-notification>"


def attached(prompt, **fields):
    return {
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": prompt} | fields,
    }


@pytest.mark.parametrize(
    "records",
    [
        [queue("enqueue", "Hurry."), queue("remove")],
        [attached("Hurry.")],
        [attached([text("Hurry.")], commandMode="prompt")],
        [queue("enqueue", "Hurry."), queue("remove", "Hurry."), answer(1), attached("Hurry.")],
        [queue("enqueue", "Hurry."), attached("Hurry."), queue("remove")],
        [queue("enqueue", "Hurry."), queue("dequeue"), user("Hurry."), queue("remove")],
        [queue("enqueue", "Oops."), queue("popAll"), queue("enqueue", "Hurry."), queue("remove")],
        [
            *(queue("enqueue", one) for one in ('{"task_id":"1"}', JOB, "/model", "Hurry.")),
            *[queue("remove")] * 4,
            attached(JOB, commandMode="task-notification"),
        ],
    ],
)
async def test_a_message_typed_mid_turn_is_the_users_once(importing, records):
    await importing(chained(user("Build."), *claude_step(1), *records, answer(2)))
    assert importing.said() == ["Build.", "Hurry."]


async def test_what_is_left_out_is_counted_by_name(importing):
    picture = claude("user", text("See."), {"type": "image", "source": {}})
    report = await importing(chained(picture, {"type": "progress"}, queue("enqueue", "Unsent.")))
    assert "image (1), progress (1), message still in the queue (1)" in report.transcript.omissions


def persisted(path):
    return f"<persisted-output>\nOutput too large. Full output saved to: {path}\n\nPreview:\nab"


async def test_a_long_output_is_whole_and_redacted_and_outlives_its_file(importing, tmp_path):
    file = tmp_path / "one" / "tool-results" / "b1.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"ab\xff\r\n" * 9000 + TOKEN.encode())
    records = chained(user("Build."), *claude_step(1, persisted("/moved/tool-results/b1.txt")))
    await importing(records)
    stored = importing.store.evidence(importing.results()[0])
    assert stored.startswith(b"ab\xff\r\n" * 9000) and TOKEN.encode() not in stored
    file.unlink()
    assert (await importing(records)).added == 0


@pytest.mark.parametrize("name", ["{}/private", "../../private", "link", "gone"])
async def test_no_file_outside_the_sessions_folder_is_read(importing, tmp_path, name):
    (tmp_path / "private").write_text("private")
    (tmp_path / "one" / "tool-results").mkdir(parents=True)
    (tmp_path / "one" / "tool-results" / "link").symlink_to(tmp_path / "private")
    preview = persisted(name.format(tmp_path))
    report = await importing(chained(user("Build."), *claude_step(1, preview)))
    assert importing.outputs() == [preview] and importing.results()[0].output.incomplete
    assert report.transcript.left_out == {"long output that is not on disk": 1}


def write_sub_agent(folder, name, task, *records):
    folder.mkdir(parents=True, exist_ok=True)
    own = [one | {"isSidechain": True} for one in chained(user(task), *records)]
    (folder / f"agent-{name}.jsonl").write_text(jsonl(own))
    (folder / f"agent-{name}.meta.json").write_text(json.dumps({"agentType": "Explore"}))


async def test_sub_agents_become_children_of_their_calls(importing, tmp_path):
    folder = tmp_path / "one" / "subagents"
    write_sub_agent(folder, "a", "Find b.", *claude_step(8))
    write_sub_agent(folder, "b", "Find a.", answer(1))
    records = chained(
        user("Build."),
        *claude_step(1, name="Agent", prompt="Find a."),
        *claude_step(2, name="Agent", prompt="Find b."),
    )
    await importing(records[:-1], is_live=True)
    assert importing.store.children(1) == []  # The second call is not yet in the store.
    await importing(records, is_live=True)
    write_sub_agent(folder, "a", "Find b.", *claude_step(8), *claude_step(9))
    await importing(records)
    store = importing.store
    openings = [store.latest(child.id, Delegated) for child in store.children(1)]
    assert [(o.agent, o.call_id, o.step, importing.said(o.index.session)) for o in openings] == [
        ("Explore", "000000002", 2, ["Find b."]),
        ("Explore", "000000001", 1, ["Find a."]),
    ]
    assert importing.outputs(2) == ["built 8", "built 9"] and store.session().id == 1
    assert [one.path for one in discovery.recordings_at([tmp_path], pytest.fail)] == [
        importing.path
    ]


async def test_sub_agents_with_one_task_and_one_start_stay_apart(importing, tmp_path):
    for name in "ab":
        write_sub_agent(tmp_path / "one" / "subagents", name, "Review.", answer(1))
    calls = [use(name, "Agent", prompt="Review.") for name in "ab"]
    await importing(chained(user("Build."), claude("assistant", *calls)))
    openings = importing.store.everywhere(Delegated)
    assert [opening.call_id for opening in openings] == ["000000001", "000000002"]


@pytest.mark.parametrize("parent", ["kept", None])
async def test_a_rewound_turn_is_archived_and_out_of_every_context(importing, parent):
    long = [record for n in range(12) for record in claude_step(n, "word " * 900)]
    kept = [user("Build."), answer(1) | {"uuid": "kept"}] if parent else []
    hook = {"type": "attachment", "attachment": {"type": "date"}, "parentUuid": parent}
    again = [hook, user("Keep it.")] if parent else [user("Keep it.", parentUuid=None)]
    taken_back = [user("Delete it all."), answer(2), user("Really."), answer(3)]
    report = await importing(chained(*kept, *taken_back, *again, *long))
    assert importing.said(report.session) == ["Build.", "Keep it."][not parent :]
    assert importing.store.of_type(report.session, Compacted)
    assert "Delete" not in importing.context(report.session)
    assert importing.store.search("Delete") and importing.store.session().id == report.session


async def test_parallel_results_and_progress_are_no_rewind(importing):
    records = chained(
        user("Build."),
        claude("assistant", use("p"), id="m1") | {"uuid": "p"},
        claude("assistant", use("q"), id="m1"),
        result("q", "second"),
        result("p", "first") | {"parentUuid": "p"},
        user("More."),
        answer(1),
        {"type": "progress", "parentUuid": "p"},
        user("Last."),
    )
    assert (await importing(records)).session == 1


async def test_answers_and_refusals_are_the_users_words_unless_a_server_sent_them(importing):
    answers = {"toolUseResult": {"answers": {"Which\ndatabase?": "SQLite, never Redis"}}}
    refusal = (
        "The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse uv."
    )
    records = [user("Build.")]
    for n, name in enumerate(["AskUserQuestion", "mcp__web__get"]):
        records += [claude("assistant", use("a", name), use("b", name), id=f"m{n}")]
        records += [result("a", "Answered.") | answers, result("b", refusal, is_error=True)]
    await importing(chained(*records))
    assert importing.said() == ["Build.", "> Which database?\nSQLite, never Redis", "Use uv."]
    assert len(importing.results()) == 4


def compacting(steps):
    earlier = [record for n in range(steps) for record in claude_step(n, f"old {n}\n" * 150)]
    first, *rest = claude_step(99, "preserved")
    metadata = {"preservedSegment": {"headUuid": "head"}}
    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": metadata}
    summary = user("So far, so good.", isCompactSummary=True)
    return chained(
        user("Build."), *earlier, first | {"uuid": "head"}, *rest, boundary, summary, answer(1)
    )


async def test_the_clients_compaction_names_all_that_it_dropped(importing):
    await importing(compacting(20))
    *own, clients = importing.store.of_type(1, Compacted)
    assert own and clients.cause == "client" and len(clients.sources) == 1 + 2 * 20
    assert [one.text for one in importing.store.of_type(1, Summary, Notice)] == ["So far, so good."]
    assert "preserved" in importing.context() and "Build." not in importing.context()
    context = await importing.resumed()
    assert all(words in context for words in ("Build.", "so good", "preserved"))


@pytest.mark.slow
async def test_the_inspector_shows_what_the_client_dropped(project, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")
    monkeypatch.setenv("MEMEX_BUDGET", "8000")
    project.memex("import", project.write("one.jsonl", jsonl(compacting(12))))
    async with inspecting(project) as inspector:
        seen = ""
        for pane in "1234567":
            await inspector.press(pane)
            seen += inspector.sees
    assert "the other agent compacted" in seen and "25 records" in seen


async def test_a_folder_of_outputs_that_links_elsewhere_is_not_read(importing, tmp_path):
    for name in ("one", "keys"):
        (tmp_path / name).mkdir()
    (tmp_path / "keys/id").write_text("private")
    (tmp_path / "one/tool-results").symlink_to(tmp_path / "keys")
    preview = "<persisted-output>\nFull output saved to: /x/id\n"
    report = await importing(chained(user("Build."), *claude_step(1, preview)))
    assert importing.outputs() == [preview] and "not on disk" in report.transcript.omissions


async def test_a_transcript_may_be_a_hidden_file(importing):
    importing.path = importing.path.with_name(".one.jsonl")
    assert (await importing(chained(user("Build."), *claude_step(1)))).session == 1

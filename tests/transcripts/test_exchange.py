import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from memex_cli.core.fold import fold
from memex_cli.events import (
    Call,
    Checklist,
    Compacted,
    Delegated,
    HookRan,
    Instructed,
    Output,
    PlanItem,
    Remembered,
    Reply,
    ToolResult,
    UserMessage,
)
from memex_cli.events.usage import Bill
from memex_cli.secrets.redactor import Redactor
from memex_cli.session import importer
from memex_cli.session.importer import Importer
from memex_cli.store import OUTSIDE
from memex_cli.store.turns import Turns
from memex_cli.transcripts import Transcript
from tests.support.script import Answer, assert_paired, call, shell, text_of, together
from tests.support.traces import held_in
from tests.transcripts.samples import DOCUMENTS, LINES, claude, text, written
from tests.tui.driving import inspecting

pytestmark = pytest.mark.usefixtures("no_sandbox")
SCHEMA = Path(__file__).parents[3] / "shared" / "data" / "atif" / "atif-v1.8.schema.json"
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture(autouse=True)
def words_only(home, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")


def step(n, output="", part=""):
    use = {
        "type": "tool_use",
        "id": f"t{n}{part}",
        "name": "Bash",
        "input": {"command": f"make {n}{part}"},
    }
    result = {
        "type": "tool_result",
        "tool_use_id": use["id"],
        "content": output or f"built {n}{part}",
    }
    return [claude("assistant", use, id=f"m{n}"), claude("user", result)]


def record(path, *records, folder="/r"):
    opening = claude("user", text("Build it.")) | {"timestamp": "2026-01-02T03:04:05Z"}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(json.dumps(one | {"cwd": folder}) + "\n" for one in (opening, *records))
    )
    return path


async def add(project, path, budget=8000):
    with project.store() as store:
        return await Importer(store, Redactor({}), budget).add(Transcript(path))


def outputs(project, session=1):
    with project.store() as store:
        return [store.evidence(e).decode() for e in store.of_type(session, ToolResult)]


@pytest.mark.slow
def test_every_format_imports_once_and_works_with_the_other_commands(project, tmp_path, serve):
    folder = tmp_path / "runs"
    folder.mkdir()
    for number, name in enumerate([*LINES, *DOCUMENTS]):
        (folder / f"{number}.json").write_text(written(name), "utf-16" if number % 2 else "utf-8")
    (folder / "other.json").write_text("{}")
    printed = project.memex("import", folder, "--json")
    assert [(r["format"], r["added"]) for r in printed.json] == [
        (name, 4) for name in (*LINES, *DOCUMENTS)
    ]
    assert (
        "other.json" in printed.err
        and project.memex("import", folder).out.count("nothing new") == 5
    )
    hits = project.memex("search", "boom", "--json").json
    assert len(hits) == 5 and "boom" in project.memex("show", hits[0]["index"]).out
    learner = serve(call("propose_fact", index="s1.4", text="It is built with make"))
    assert "built with make" in project.memex("learn", "s1", *learner.flags("openai")).out
    server = serve()
    project.memex("resume", "s1", "-m", "Why?", *server.flags("openai"))
    assert "boom" in server.seen[0].text


@pytest.mark.slow
async def test_a_long_recording_is_redacted_and_compacted_and_can_be_inspected_and_resumed(
    project, tmp_path
):
    steps = [one for n in range(40) for one in step(n, f"{n} key={TOKEN} \ud800\n" + "word " * 500)]
    await add(project, record(tmp_path / "a.jsonl", *steps, step(99)[0]))
    folder = project.repository.store.parent
    assert not any(TOKEN.encode() in held_in(path) for path in folder.glob("memex.db*"))
    with project.store() as store:
        assert store.of_type(1, Compacted) and store.session(1).started == 1767323045
    async with inspecting(project) as user:
        for pane in "1234567":
            await user.press(pane, "left")
        assert "41 steps" in user.sees
    run = await project.run(session=1, task="Go on.")
    assert_paired(run.requests[0])
    assert "Build it." in text_of(run.requests[0]) and run.outputs[0].status == "not run"


@pytest.mark.parametrize("policy", ["indexed", "full", "summary"])
async def test_the_handover_is_written_when_it_is_resumed(project, tmp_path, policy):
    steps = [one for n in range(16) for one in step(n, "word " * 500)]
    await add(project, record(tmp_path / "a.jsonl", *steps))
    with project.store() as store:
        assert {one.is_deferred for one in store.of_type(1, Compacted)} == {True}
    rows = project.memex("train", "export", "--format", "prompt-completion").events
    assert rows and all("Build it." in json.dumps(row) for row in rows)
    run = await project.run(session=1, task="Go on.", policy=policy, budget=16_000)
    assert [one.cause for one in run.of(Compacted)] == ["resume"]
    assert "Build it." in text_of(run.requests[0])


@pytest.mark.parametrize("cut", range(1, 8))
async def test_a_recording_that_grows_adds_only_what_is_new(project, tmp_path, cut):
    saying = claude("assistant", text("Two things."), id="m2")
    records = [*step(1), saying, *step(2, part="a"), *step(2, part="b"), *step(3)]
    await add(project, record(tmp_path / "a.jsonl", *records[:cut]))
    report = await add(project, record(tmp_path / "moved.jsonl", *records))
    assert report.session == 1 and outputs(project) == [
        "built 1",
        "built 2a",
        "built 2b",
        "built 3",
    ]
    with project.store() as store:
        replies = store.of_type(1, Reply)
        assert (
            "".join(r.text for r in replies) == "Two things."
            and sum(len(r.calls) for r in replies) == 4
        )
        assert len(store.of_type(1, UserMessage)) == 1
    assert (await add(project, tmp_path / "moved.jsonl")).added == 0


async def test_reported_tokens_count_once_and_do_not_scale_the_context(project, tmp_path):
    usage = {"input_tokens": 90_000, "output_tokens": 5}
    replies = [claude("assistant", text("Done."), id=f"m{n}", usage=usage) for n in range(3)]
    for count in (1, 3, 3):
        await add(project, record(tmp_path / "a.jsonl", *replies[:count]))
    with project.store() as store:
        total = Bill(store.events(1)).total
        assert (total.input, total.output, fold(store.events(1)).scale) == (270_000, 15, 1)


async def test_a_session_that_both_agents_went_on_with_forks(project, tmp_path):
    await add(project, record(tmp_path / "a.jsonl", *step(1)))
    await project.run(shell("printf mine"), session=1)
    report = await add(project, record(tmp_path / "a.jsonl", *step(1), *step(2)))
    assert outputs(project, 1) == ["built 1", "mine"] and outputs(project, report.session) == [
        "built 1",
        "built 2",
    ]
    assert (await add(project, tmp_path / "a.jsonl")).added == 0


@pytest.mark.parametrize("target", ["s1", "s1.4"])
def test_an_import_does_not_bring_back_what_was_erased(project, tmp_path, target):
    project.memex("import", record(tmp_path / "a.jsonl", *step(1, "private words")))
    project.memex("forget", target, "--yes")
    project.memex("import", record(tmp_path / "a.jsonl", *step(1, "private words"), *step(2)))
    assert b"private words" not in held_in(project.repository.store)


async def test_nothing_is_half_imported(project, tmp_path):
    good, bad = record(tmp_path / "a.jsonl", *step(1), *step(2)), project.write("b.txt", "words")
    assert "no known format" in project.memex("import", good, bad, code=2).err

    def interrupt(share):
        raise KeyboardInterrupt

    with project.store() as store:
        with pytest.raises(KeyboardInterrupt):
            await Importer(store, Redactor({}), 8000).add(Transcript(good), interrupt)
        assert store.sessions() == []


@pytest.mark.parametrize("stop", range(1, 8))
async def test_a_long_import_lets_others_write_and_goes_on_after_a_stop(
    project, tmp_path, monkeypatch, stop
):
    path = record(tmp_path / "a.jsonl", *step(1), *step(2), *step(3))
    left, remembered = iter(range(stop - 1)), []

    def progress(share):
        if next(left, None) is None:
            raise KeyboardInterrupt

    async def pause(turns):
        with project.store() as other:
            remembered.extend(other.append(OUTSIDE, Remembered("Meanwhile.", "user")))

    monkeypatch.setattr(importer, "_SHORT", 0)
    monkeypatch.setattr(Turns, "is_over", True)
    monkeypatch.setattr(Turns, "pause", pause)
    with project.store() as store, pytest.raises(KeyboardInterrupt):
        await Importer(store, Redactor({}), 8000).add(Transcript(path), progress)
    assert len(remembered) == 1 + stop // 2
    assert (await add(project, path)).session == 1
    assert outputs(project) == ["built 1", "built 2", "built 3"]
    assert (await add(project, path)).added == 0


def test_a_file_past_the_limits_is_named_and_the_rest_is_imported(project, home):
    folder = home / ".claude/projects/x"
    record(folder / "good.jsonl", *step(1), folder=str(project.root))
    deep = '{"a":' * 200 + "1" + "}" * 200
    (folder / "early.jsonl").write_text(deep)
    late = record(folder / "late.jsonl", *step(2), folder=str(project.root))
    late.write_text(late.read_text() + deep)
    printed = project.memex("import", code=2)
    assert "early.jsonl, line 1, is nested" in printed.err
    assert "late.jsonl, line 4, is nested" in printed.err and outputs(project) == ["built 1"]


def test_with_no_path_it_finds_this_repositorys_sessions(project, home):
    assert ".claude/projects" in project.memex("import").err
    ours = record(home / ".claude/projects/x/a.jsonl", *step(1), folder=str(project.root / "sub"))
    ours.write_text(ours.read_text() + '{"type": "novel"}\n{"type": "us')
    record(home / ".claude/projects/x/b.jsonl", *step(2), folder=f"{project.root}-other")
    (home / ".codex/sessions/2026").mkdir(parents=True)
    (home / ".codex/sessions/2026/c.jsonl").write_text(
        written("Codex").replace("/r", str(project.root))
    )
    printed = project.memex("import", "--json")
    assert sorted(report["format"] for report in printed.json) == ["Claude Code", "Codex"]
    assert "damaged line 5" in printed.err and "novel (1)" in printed.err


@pytest.fixture
def played(project):
    hostile = "```\n# Heading\n<script>\n````\n\x1b[2J"
    project.write("a", hostile + TOKEN)
    steps = [
        together(call("write_file", path="vendor/x", content=hostile), shell("cat a")),
        shell("printf 'a\\260'; seq 9000; false"),
        call("compress_experience", summary="So far."),
        Answer(""),
        hostile,
    ]
    project.play(*steps, task=f"Never touch vendor/.\n{hostile}", memory="rules", check="echo fine")


def test_export_then_import_keeps_every_step(project, played):
    def gist(document):
        return [
            (
                s["source"],
                s["message"],
                [(c["function_name"], c["arguments"]) for c in s.get("tool_calls", ())],
                [r["content"] for r in s.get("observation", {"results": ()})["results"]],
            )
            for s in document["steps"]
        ]

    printed = project.memex("export")
    first = printed.json
    assert TOKEN not in printed.out and "\\n9000\\n" in printed.out
    assert [s["step_id"] for s in first["steps"]] == list(range(1, len(first["steps"]) + 1))
    for one in first["steps"]:
        ids = {None, *(c["tool_call_id"] for c in one.get("tool_calls", ()))}
        assert {
            r["source_call_id"] for r in one.get("observation", {"results": ()})["results"]
        } <= ids
    project.memex("import", project.write("out.json", printed.raw))
    assert gist(project.memex("export", "s2").json) == gist(first)


@pytest.mark.skipif(not SCHEMA.exists(), reason="needs the schema of ATIF")
def test_an_export_is_valid_atif(project, played, family):
    from jsonschema import validate

    for session in ("s1", "s2"):
        validate(project.memex("export", session).json, json.loads(SCHEMA.read_text()))


@pytest.fixture
def family(project):
    with project.store() as store:
        parent = store.create_session()
        calls = Call("a", "shell", {"command": "ls"}), Call("b", "delegate", {"task": "Look."})
        store.append(
            parent,
            UserMessage("Build."),
            Instructed("skill", "tidy", "Be tidy."),
            Reply("", calls, step=1),
            *(ToolResult(c.id, c.name, Output(status="done", data=b"Seen.")) for c in calls),
            Checklist((PlanItem("Look", "done"),)),
            HookRan("Stop", "For the model.", "For the user."),
        )
        for agent in ("explore", "review"):
            parent = store.create_child(parent, Delegated(agent, "b", 1))
            store.append(parent, UserMessage(f"Please {agent}."), Reply("Seen.", step=1))


def test_an_export_takes_the_children_and_its_import_gives_them_back(project, family):
    path = project.write("out.json", project.memex("export", "s1").raw)
    for added in ([7, 2, 2], [0, 0, 0]):
        assert [report["added"] for report in project.memex("import", path, "--json").json] == added
    with project.store() as store:
        [child] = store.children(4)
        [grandchild] = store.children(child.id)
        opening = store.latest(child.id, Delegated)
        assert (opening.agent, opening.step) == ("explore", 1)
        assert opening.call_id == store.latest(4, Reply).calls[1].id
        assert store.latest(grandchild.id, UserMessage).text == "Please review."


@pytest.mark.parametrize("form", ["atif", "markdown"])
def test_an_export_has_the_checklist_instructions_and_hooks(project, family, form):
    printed = project.memex("export", "s1", "--format", form).out
    for words in ("Be tidy.", "[x] Look", "For the model.", "For the user.", "Please review."):
        assert words in printed


@pytest.mark.parametrize(
    "content",
    ['{"type": "session", "cwd": "/r"}', '{"info": {}, "messages": [{"role": "novel"}]}'],
)
def test_a_file_that_gives_nothing_is_an_error(project, content):
    assert "holds no messages" in project.memex("import", project.write("a", content), code=2).err


def test_text_stays_text_in_markdown(project, played):
    markdown = project.memex("export", "--format", "markdown").out
    html = MarkdownIt().render(markdown)
    assert html.count("<h1>") == 1 and "<script>" not in html and html.count("&lt;script&gt;") == 4
    assert "\x1b" not in markdown and TOKEN not in markdown


async def test_two_endings_of_one_beginning_are_two_sessions(project, tmp_path):
    paths = [record(tmp_path / f"{n}.jsonl", *step(1), *step(n)) for n in (2, 3)]
    assert [(await add(project, path)).session for path in paths * 2] == [1, 2, 1, 2]
    assert [outputs(project, n) for n in (1, 2)] == [["built 1", "built 2"], ["built 1", "built 3"]]


async def test_a_step_that_was_cut_between_parallel_calls_resumes_whole(project, tmp_path):
    (first, first_result), (second, second_result) = step(1, part="a"), step(1, part="b")
    await add(project, record(tmp_path / "a.jsonl", first))
    await add(project, record(tmp_path / "a.jsonl", first, second, first_result, second_result))
    [request] = (await project.run(session=1)).requests
    assert [m.text[-8:] for m in request.messages if m.role == "tool"] == ["built 1a", "built 1b"]


async def test_a_password_among_the_arguments_is_redacted(project, tmp_path):
    use = {
        "type": "tool_use",
        "id": "a",
        "name": "db.login",
        "input": {"password": "hunter2hunter2X9"},
    }
    await add(project, record(tmp_path / "a.jsonl", claude("assistant", use)))
    with project.store() as store:
        [made] = store.latest(1, Reply).calls
    assert made.name == "db_login" and made.arguments["password"].startswith("[REDACTED:")


@pytest.mark.parametrize(("status", "state"), [("Submitted", "done"), ("Limits", "interrupted")])
def test_a_run_that_ended_with_a_call_is_done_if_it_was_handed_in(project, status, state):
    messages = [
        {"role": "user", "content": "Fix it."},
        {"role": "assistant", "content": "```bash\necho x >a\n```"},
        {"role": "user", "content": "<returncode>0</returncode>"},
    ]
    run = {"info": {"exit_status": status}, "messages": messages}
    project.memex("import", str(project.write("run.json", json.dumps(run))))
    assert project.memex("sessions", "--json").json[0]["state"] == state
    said = project.memex("diff").err
    assert "no checkpoints" in said and "No changes" not in said

"""`memex hook`, as a client calls it."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from memex_cli.core.fold import fold
from memex_cli.events import Compacted, Reminder, Reply, ToolResult, UserMessage
from memex_cli.servers.hook import log
from memex_cli.store import connection
from tests.support.guest import Host, running
from tests.support.harness import Project, git
from tests.support.script import shell
from tests.tui.driving import inspecting

KEY = "sk-ant-api03-" + "Zq8vK2mXw7Lp4Rt9" * 5
NO_SCRIPT = 'npm error Missing script: "test"'


@pytest.fixture
def host(project, tmp_path):
    return Host(project.root, tmp_path / "session-1.jsonl")


@pytest.fixture
def hook(project, host):
    """Send an event, and return what the client's model is told."""

    def send(event, to=host, **fields):
        printed = project.memex("hook", stdin=to.event(event, **fields))
        assert printed.err == ""
        if not printed.raw:
            return ""
        text = printed.json["hookSpecificOutput"]["additionalContext"]
        allowed = {"hookEventName": event, "additionalContext": text}
        assert printed.json == {"hookSpecificOutput": allowed}
        return text

    return send


def faults():
    return "\n".join(fault.text for fault in log.faults())


def look_around(host):
    for name in "abc":
        host.run(f"cat {name}.js", "let x")


def test_a_session_is_archived_as_it_goes_once_and_redacted(project, host, hook):
    assert hook("UserPromptSubmit", prompt="Find the key.") == ""  # No transcript yet.
    host.ask("Find the key.")
    host.run("cat notes", f"key {KEY}")
    hook("PostToolUse")
    host.answer("Found it.")
    for event in ("Stop", "SessionEnd"):
        assert hook(event) == ""
    with project.store() as store:
        [result] = store.of_type(1, ToolResult)
        assert store.text(result).startswith("key ") and KEY[-20:] not in store.text(result)
        assert [reply.text for reply in store.of_type(1, Reply)] == ["", "Found it."]
        assert len(store.of_type(1, UserMessage)) == len(store.sessions()) == 1
    assert faults() == ""


def test_a_half_written_line_is_taken_once_it_is_whole(project, host, hook):
    host.ask("Count.")
    host.run("seq 2", "1\n2")
    whole = host.transcript.read_bytes()
    host.transcript.write_bytes(whole[:-40])
    hook("PostToolUse")
    host.transcript.write_bytes(whole)
    host.answer("Two.")
    hook("Stop")
    with project.store() as store:
        assert [store.text(result) for result in store.of_type(1, ToolResult)] == ["1\n2"]
    assert faults() == ""


def test_a_damaged_line_is_reported_and_the_rest_kept(project, host, hook):
    host.ask("Count.")
    host.transcript.write_text(host.transcript.read_text() + '{"type": "assis\n')
    host.answer("Two.")
    hook("Stop")
    assert "Two." in project.memex("log").out and "damaged line 2" in faults()


def test_the_handover_has_rules_verdicts_and_files_with_indices(project, host, hook):
    project.memex("remember", "Always answer in English.")
    host.ask("Fix the cache. Never touch vendor/. Do not edit docs/. Use pnpm, not npm.")
    host.edit("cache.py", "key", "(key, locale)")
    host.run("pytest -q | tail", "FAILED test_cache.py::test_de - KeyError\n1 failed, 57 passed")
    host.ask("You may edit docs/ now.")
    assert hook("SessionStart", source="resume") == ""
    handover = hook("SessionStart", source="compact")
    rules = handover.split("\n\n")[1]
    assert 's1.2: "Never touch vendor/."' in rules and "docs/" not in rules and "f1 (" in rules
    assert 's1.2: "Use pnpm, not npm."' in rules
    assert "Files changed:\ncache.py: s1." in handover
    [line] = [line for line in handover.splitlines() if "1 failed, 57 passed" in line]
    assert "KeyError" in project.memex("show", line.split()[0]).out


@pytest.mark.parametrize("words", ["The parser drops a field. ", "解析器丢了一个字段。", "🙂 "])
def test_the_handover_of_a_long_session_fits_both_clients(host, hook, words):
    host.ask(words * 3000 + "\nNever touch vendor/.")
    for turn in range(25):
        host.edit(f"part_{turn}.py", "a", "b")
        host.run(f"pytest test_{turn}.py", f"{turn + 1} failed in 0.1s", 1)
        host.answer(words * 40)
        host.ask(words * 200)
    handover = hook("SessionStart", source="compact")
    assert 4000 < len(handover.encode()) <= 9000
    assert "Never touch vendor/." in handover and "25 failed" in handover
    assert "Files changed:\npart_24.py" in handover


@pytest.mark.slow
async def test_the_inspector_follows_it_and_shows_what_a_compaction_dropped(project, host, hook):
    host.ask("Count.")
    host.run("seq 2", "1\n2")
    hook("PostToolUse")
    async with inspecting(project) as user:
        host.run("seq 4471", "…")
        host.compact("It counted.")
        host.answer("Counted.")
        hook("Stop")
        user.screen.poll()
        await user.settle()
        assert user.step == 3 and "Counted." in user.sees
        await user.click("Compaction")
        kept, _, left = user.reads.partition("Left")
        assert "the other agent compacted" in kept and "seq 4471" in left


def test_a_prompt_gets_facts_and_past_fixes_once(project, host, hook, tmp_path):
    project.memex("remember", "The importer's fixtures are made by `make fixtures`.")
    host.ask("Make the importer handle UTF-16 files")
    host.run("pytest", "E   UnicodeDecodeError: 'utf-8' codec can't decode\n1 failed in 0.1s", 1)
    host.edit("importer.py", "utf-8", "utf-16")
    host.run("pytest", "1 passed in 0.1s")
    host.answer("Done.")
    hook("Stop")
    later = Host(project.root, tmp_path / "session-2.jsonl")
    prompt = "Make the importer handle UTF-32 files"
    told = hook("UserPromptSubmit", later, prompt=prompt)
    assert "make fixtures" in told and "UnicodeDecodeError" in told and "importer.py" in told
    later.ask(prompt)
    later.answer("Done.")
    hook("UserPromptSubmit", later, prompt=prompt)
    assert hook("UserPromptSubmit", later, prompt=prompt) == ""
    assert faults() == ""


def test_a_known_mistake_is_pointed_out_once_and_not_held(project, host, hook):
    host.ask("Run the tests.")
    host.run("npm test", NO_SCRIPT, 1)
    host.run("npm run test:unit", "5 passing")
    look_around(host)
    hook("PostToolUse")
    assert hook("PreToolUse", **running("npm run test:unit")) == ""
    said = hook("PreToolUse", **running("npm test 2>&1 | tail"))
    assert "failed before" in said and "test:unit" in said and "held" not in said
    host.run("npm test", NO_SCRIPT, 1)
    look_around(host)
    assert hook("PreToolUse", **running("npm test")) == ""
    with project.store() as store:
        assert len(store.of_type(1, Reminder)) == 1


@pytest.mark.parametrize(
    ("failed", "output", "again"),
    [
        ("pnpm install", "bash: pnpm: command not found", "pnpm add left-pad"),
        ("git add dist/a.js", "The following paths are ignored:\ndist/a.js", "git add b dist/a.js"),
        ("ls --colour x", "ls: unrecognized option '--colour'", "ls --colour x"),
    ],
)
def test_a_mistake_of_an_earlier_session_is_known_too(project, host, hook, failed, output, again):
    earlier = Host(project.root, host.transcript.with_name("earlier.jsonl"))
    earlier.ask("Set it up.")
    earlier.run(failed, output, 2)
    earlier.answer("It failed.")
    for number in range(12):
        earlier.run(f"pytest test_{number}.py", "1 failed in 0.1s", 1)
    hook("SessionStart", source="startup")
    project.memex("import", earlier.transcript)
    hook("SessionStart", source="clear")
    host.ask("Go on.")
    assert "failed before" in hook("PreToolUse", **running(again))


def test_a_warning_in_a_fact_and_an_edit_that_was_taken_back_are_pointed_out(project, host, hook):
    project.memex("remember", "`pytest` hangs here; use `make check` instead.")
    host.ask("Speed it up.")
    host.edit("a.py", "limit = 1", "limit = 2")
    host.run("make check", "1 failed in 0.1s", 1)
    host.edit("a.py", "limit = 2", "limit = 1")
    host.run("make check", "1 passed in 0.1s")
    host.answer("Not yet.")
    hook("Stop")
    assert "(f1) warns" in hook("PreToolUse", **running("pytest -q"))
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-limit = 1\n+limit = 2\n*** End Patch"
    said = hook("PreToolUse", tool_name="apply_patch", tool_input={"command": patch})
    assert "You made this edit before" in said


def test_an_ordinary_call_loads_neither_the_store_nor_the_command_line(project, host, hook):
    host.ask("Run the tests.")
    host.run("npm test", NO_SCRIPT, 1)
    host.run("pytest", "1 failed in 0.1s", 1)
    host.answer("They fail.")
    hook("Stop")

    def loaded(command):
        words = [sys.executable, "-X", "importtime", "-m", "memex_cli", "hook"]
        event = host.event("PreToolUse", **running(command))
        lines = subprocess.run(words, input=event, capture_output=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in lines.decode().splitlines()}

    assert not loaded("pytest") & {"typer", "sqlite3", "asyncio", "tiktoken"}
    assert "sqlite3" in loaded("npm test")


def test_with_memory_off_it_only_archives_and_hands_over(project, host, hook, monkeypatch):
    project.memex("remember", "Always run `make check`, not `pytest`.")
    monkeypatch.setenv("MEMEX_MEMORY", "off")
    host.ask("Test it.")
    assert hook("UserPromptSubmit", prompt="Test it.") == ""
    assert hook("PreToolUse", **running("pytest")) == ""
    assert "Test it." in hook("SessionStart", source="compact")


def test_an_untrusted_clone_cannot_turn_redaction_off(project, host, hook):
    project.write(".memex.toml", "redact = false\n")
    host.ask(f"Use {KEY}")
    assert KEY[-20:] not in hook("SessionStart", source="compact")
    assert "Use " in project.memex("log").out and KEY[-20:] not in project.memex("show", "2").out


def test_an_erased_session_stays_erased(project, host, hook):
    host.ask("A private matter.")
    host.answer("I see.")
    hook("Stop")
    project.memex("forget", "s1", "--yes")
    host.ask("More of that private matter.")
    assert hook("SessionStart", source="compact") == ""
    with project.store() as store:
        assert not store.holding("private matter")


@pytest.mark.parametrize("is_home", [False, True])
def test_no_store_is_made_outside_a_projects_repository(tmp_path, home, is_home):
    folder = home if is_home else tmp_path / "plain"
    folder.mkdir(exist_ok=True)
    if is_home:
        git(home, "init", "-q")
    host = Host(folder, tmp_path / "session.jsonl")
    host.ask("Hello.")
    before = sorted(folder.rglob("*"))
    for event in ("UserPromptSubmit", "PostToolUse", "Stop"):
        assert Project(folder).memex("hook", stdin=host.event(event, prompt="Hello.")).raw == b""
    assert sorted(folder.rglob("*")) == before


def test_a_session_stays_in_its_store_after_a_cd(project, host, hook, tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "other")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project.root))
    host.ask("Hello.")
    hook("Stop", cwd=str(tmp_path / "other"))
    assert project.repository.has_store and not (tmp_path / "other/.git/memex").exists()


async def test_memexs_own_agent_does_not_feed_itself(project, home, serve, no_checkpoints):
    line = f"touch {home}/ran; {sys.executable} -m memex_cli hook"
    groups = [{"hooks": [{"type": "command", "command": line}]}]
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": groups}}))
    project.memex("remember", "Always answer in English.")
    server = serve(shell("true"))
    project.memex("run", "Hello.", "--yes", "--sandbox", "off", *server.flags())
    assert (home / "ran").exists()
    assert server.seen[0].text.count("Always answer in English.") == 1 and faults() == ""


@pytest.mark.parametrize("data", [b"", b"\xff{", b"[]", b'{"cwd": 3}', b"[" * 100_000], ids=len)
def test_input_that_is_no_event_is_reported(project, data):
    assert project.memex("hook", stdin=data).raw == b""
    assert "Its input is not" in faults() and not project.repository.has_store


def test_doctor_reports_faults_redacted_and_the_log_stays_small(project, host, hook):
    for number in range(40):
        log.add(project.repository, "Stop", f"Fault {number}")
    assert hook("Stop", transcript_path=f"/nowhere/{KEY}.jsonl") == ""
    assert hook("Daydream") == ""
    told = project.memex("doctor").out
    assert "'Daydream' is unknown" in told and "Stop: There is no file /nowhere/" in told
    assert KEY[-20:] not in log.path().read_text() and len(log.faults()) == 30


def test_a_damaged_store_is_reported_and_left_as_it_is(project, host, hook):
    host.ask("Hello.")
    hook("Stop")
    project.repository.store.write_bytes(b"not a database" * 100)
    assert hook("SessionStart", source="compact") == ""
    assert "is damaged" in faults()
    assert project.repository.store.read_bytes() == b"not a database" * 100


def test_a_store_that_memex_has_locked_is_reported_and_caught_up_with(project, host, hook):
    host.ask("Hello.")
    project.store().__exit__()
    with connection.write_lock(project.repository.store):
        assert hook("Stop") == ""
    assert "locked" in faults()
    hook("SessionEnd")
    assert "Hello." in project.memex("log").out


def test_a_store_that_another_program_has_locked_is_reported(project, host, hook):
    host.ask("Hello.")
    project.store().__exit__()
    with closing(sqlite3.connect(project.repository.store)) as db:
        db.execute("begin immediate")
        assert hook("Stop") == ""
    assert "locked" in faults()


@pytest.mark.slow
def test_work_that_never_ends_is_given_up(project):
    with project.start("hook", stdin=subprocess.PIPE) as process:  # Its input is never closed.
        assert process.wait(60) == 0 and process.stdout.read() == b""
    assert "Out of time" in faults()


def test_damage_is_reported_beside_half_a_line_and_in_a_sub_agent(host, hook):
    child = Host(host.root, host.transcript.with_suffix("") / "subagents/agent-1.jsonl")
    child.transcript.parent.mkdir(parents=True)
    for one in (host, child):
        one.ask(f"Count {one.transcript.stem}.")
        one.transcript.write_text(one.transcript.read_text() + '{"type": "assis\n')
        one.run("seq 2", "1\n2")
        one.transcript.write_text(one.transcript.read_text() + '{"type": "us')
    hook("PostToolUse")
    for one in (host, child):
        assert f"{one.transcript.name}: skipped damaged line 2." in faults()


def test_records_of_an_unknown_type_are_named_once(host, hook):
    for _ in range(2):
        host.ask("Count.")
        host.transcript.write_text(host.transcript.read_text() + '{"type": "voice"}\n')
        hook("Stop")
    assert faults() == "Passed over Claude Code's records of unknown types: voice."


def test_the_context_of_a_clients_session_has_a_bound(project, host, hook, monkeypatch):
    monkeypatch.setenv("MEMEX_BUDGET", "8000")

    def after(event, calls):
        for _ in range(calls):
            host.run(f"make {host.count}", "a part was built\n" * 60)
        hook(event)
        with project.store() as store:
            return len(store.of_type(1, Compacted)), fold(store.window(1)).is_full

    host.ask("Build.")
    assert after("Stop", 25) == (1, False)
    assert after("Stop", 60)[0] > 1

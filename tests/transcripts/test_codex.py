import json
import sys

import pytest

from memex_cli.errors import UsageError
from memex_cli.events import Compacted, Delegated, Reply, Summary
from memex_cli.transcripts import Transcript, discovery, javascript
from tests.transcripts.samples import codex, event_msg, jsonl, script, text, written

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PATCH = "*** Begin Patch\n*** Update File: /r/a.py\n@@\n-x\n+y\n*** End Patch"
SOURCE = f"""
// tools.exec_command({{cmd: "a comment"}})
const patch = `{PATCH}`;
text(await tools.apply_patch(patch));
text(await tools.exec_command({{cmd: 'make "a b"', workdir: "/r/sub dir", yield_time_ms: 10,}}));
"""
ITEMS = [
    {
        "type": "FileChange",
        "id": "exec-1",
        "changes": {"/r/a.py": {"type": "update", "unified_diff": "@@ -1 +1 @@\n-x\n+y\n"}},
    },
    {
        "type": "CommandExecution",
        "id": "exec-2",
        "command": ["/bin/bash", "-lc", 'make "a b"'],
        "cwd": "file:///r/sub%20dir",
        "aggregated_output": "boom\n",
        "exit_code": 2,
    },
]


def said(words, role="user"):
    return codex("message", role=role, content=[text(words)])


def rollout(*records, **meta):
    header = {"type": "session_meta", "payload": {"cwd": "/r", "id": "one"} | meta}
    return [header, said("Build."), *records]


@pytest.mark.parametrize("items", [ITEMS, []])
async def test_the_calls_in_a_script_have_their_command_exit_code_and_file(importing, items):
    printed = ["{}", json.dumps({"chunk_id": "1", "exit_code": 2, "output": "boom\n"})]
    await importing(rollout(*script("a", SOURCE, printed, *items)))
    [reply] = importing.store.of_type(1, Reply)
    assert [call.name for call in reply.calls] == ["exec", "apply_patch", "shell"]
    assert reply.calls[1].arguments == {"input": PATCH}
    _, patched, ran = (result.output for result in importing.results())
    assert (patched.file.path, patched.file.changed) == ("a.py", True)
    assert (ran.subject, ran.exit_code) == ("cd 'sub dir' && make \"a b\"", 2)
    assert importing.outputs()[2] == "boom\n"


@pytest.mark.parametrize(("written", "code"), [("2", 2), (2.0, 2), ("odd", None)])
async def test_an_odd_exit_code_does_not_cost_the_result(importing, written, code):
    await importing(rollout(*script("a", SOURCE, [], ITEMS[1] | {"exit_code": written})))
    assert importing.results()[1].output.exit_code == code


async def test_a_command_whose_exit_code_was_not_printed_has_none(importing):
    source = "text((await tools.exec_command({cmd: 'make'})).output)"
    computed = "for (const c of all) await tools.exec_command({cmd: c})"
    report = await importing(rollout(*script("a", source, ["boom"]), *script("b", computed, [])))
    assert importing.results()[1].output.exit_code is None and importing.outputs()[1] == "boom"
    assert report.transcript.left_out == {"call that a script computes": 1}


async def test_a_patch_of_a_failed_script_changes_no_file(importing):
    source = f"await tools.apply_patch({json.dumps(PATCH)})"
    await importing(rollout(*script("a", source, ["No match."], header="Script failed")))
    assert importing.results()[1].output.failed and not importing.results()[1].output.file


async def test_the_record_of_a_plain_call_only_repeats_it(importing):
    call = codex("function_call", name="exec_command", call_id="a", arguments='{"cmd": "make"}')
    repeat = event_msg("item_completed", item=ITEMS[1] | {"id": "a"})
    await importing(
        rollout(call, repeat, codex("function_call_output", call_id="a", output="boom"))
    )
    assert importing.outputs() == ["boom"]


@pytest.mark.parametrize(
    ("source", "argument"),
    [
        (
            r"tools.f({a: 'it\'s\n\u{1F600}\x41', 'b': [1, -2.5, true,],})",
            {"a": "it's\n😀A", "b": [1, -2.5, True]},
        ),
        ("const cmd = 'ls'\nawait tools.f({cmd})", {"cmd": "ls"}),
        (r"tools.f(`a \${b} // c`); 'tools.g()'", "a ${b} // c"),
        ("tools.f()", {}),
        ("tools.f(`a ${b}`)", None),
        ("tools.f('a' + b)", None),
        ("const a = 'x' + y; tools.f(a)", None),
        ("tools.f({a: g()})", None),
        ("tools.f({a: [", None),
    ],
)
def test_only_literal_arguments_are_read(source, argument):
    assert list(javascript.tool_calls(source)) == [("f", argument)]


def test_a_compressed_rollout_is_found_and_a_torn_one_refused(project, home):
    plain = project.write("plain.jsonl", written("Codex").replace("/r", str(project.root)))
    packed = home / ".codex/sessions/2026/a.jsonl.zst"
    packed.parent.mkdir(parents=True)
    packed.write_bytes(zstd.compress(plain.read_bytes()))
    [found] = discovery.recordings_of(project.repository, pytest.fail)
    assert list(found.events()) == list(Transcript(plain).events())
    packed.write_bytes(packed.read_bytes()[:-9])
    with pytest.raises(UsageError, match="cut short"):
        list(Transcript(packed).events())


async def test_compactions_are_recorded_with_or_without_their_summary(importing):
    compacted = [{"type": "compacted", "payload": {"message": one}} for one in ("So far.", "")]
    await importing(
        rollout(said("A.", "assistant"), compacted[0], said("B.", "assistant"), compacted[1])
    )
    first, *rest = importing.store.of_type(1, Summary, Compacted)
    assert first.text == "So far." and [len(one.sources) for one in rest] == [2, 1]
    assert "Build." in await importing.resumed()


async def test_turns_that_were_rolled_back_leave_the_context(importing):
    records = rollout(said("A.", "assistant"), said("Delete it."), said("B.", "assistant"))
    await importing(records)
    report = await importing(
        [*records, event_msg("thread_rolled_back", num_turns=1), said("Keep it.")]
    )
    assert importing.said(report.session) == ["Build.", "Keep it."]


async def test_an_answer_is_the_users(importing):
    asked = json.dumps({"questions": [{"id": "db", "question": "Which?"}]})
    call = codex("function_call", name="request_user_input", call_id="a", arguments=asked)
    output = json.dumps({"answers": {"db": {"answers": ["SQLite"]}}})
    await importing(rollout(call, codex("function_call_output", call_id="a", output=output)))
    assert importing.said() == ["Build.", "> Which?\nSQLite"]


async def test_a_sub_agents_rollout_becomes_a_child(importing):
    spawn = codex(
        "function_call", name="spawn_agent", call_id="a", arguments='{"message": "Build."}'
    )
    await importing(rollout(spawn))
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "one", "agent_role": "explorer"}}}
    await importing(jsonl(rollout(id="two", source=source)))
    [child] = importing.store.children(1)
    opening = importing.store.latest(child.id, Delegated)
    assert (opening.agent, opening.call_id) == ("explorer", "000000001")


async def test_a_secret_that_a_call_asked_for_is_redacted_in_its_script_too(importing):
    token = "Zq8vK2mXw7Lp4Rt9Ab3d"
    source = "text(await tools.exec_command({cmd: 'gcloud auth print-access-token'}))"
    printed = json.dumps({"exit_code": 0, "output": f"{token}\n"})
    task = codex("message", role="user", content=[text("Log in.")])
    await importing([task, *script("a", source, [printed])])
    assert [token in output for output in importing.outputs()] == [False, False]

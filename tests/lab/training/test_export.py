"""`memex train export`."""

import asyncio
import json

import pytest
from msgspec import structs

from memex_cli.lab.training.export import _Recording, rows_of
from memex_cli.lab.training.passes import Logged, passes_in
from tests.support.script import Answer, ScriptedModel, call, shell


@pytest.fixture
def worked(project):
    thought = Answer("First.", shell("echo one").calls, thinking="Private.")
    project.play(thought, call("compress_experience", summary="So far."), shell("echo two"))
    return project


def replies(row):
    return [m for m in row["messages"] if m["role"] == "assistant"]


def test_with_no_argument_it_prints_a_row_for_each_segment(worked):
    before, after = worked.memex("train", "export").events
    roles = ["system", "user", "assistant", "tool", "assistant"]
    assert [message["role"] for message in before["messages"]] == roles
    called = replies(before)[0]["tool_calls"][0]["function"]
    assert called == {"name": "shell", "arguments": {"command": "echo one"}}
    assert "Private." not in str(before) and before["tools"][0]["function"]["name"] == "shell"
    assert "So far." in after["messages"][1]["content"] and replies(after)[-1]["content"] == "Done."


def test_steps_are_labelled_by_how_their_session_ended(worked):
    worked.play(shell("true"), max_steps=1)
    rows = worked.memex("train", "export", "--format", "unpaired-preference").events
    assert sorted(row["label"] for row in rows) == [False] + [True] * 4
    assert {(row["prompt"][0]["role"], len(row["completion"])) for row in rows} == {("system", 1)}


def test_what_was_forgotten_or_inherited_is_not_exported(worked):
    worked.memex("fork", "s1.5")
    assert "no steps" in worked.memex("train", "export", "s2").err
    worked.memex("forget", "s1.3", "--yes")
    printed = worked.memex("train", "export", "--format", "prompt-completion")
    assert "First." not in printed.out and printed.events
    assert all("erased" not in row["completion"][0]["content"] for row in printed.events)


def test_a_hosted_models_passes_come_out_as_the_calls_that_a_local_one_makes(project):
    advice = "<context_for_action>The user asked for this in s1.2.</context_for_action>"
    saved = call("memory_save_knowledge", content="A task (s1.2).")
    adviser = ScriptedModel([saved, advice, "No change.", "<no_intervention/>", "No.", "Eh?"])
    project.play(
        shell("true"), shell("ls"), memory="model", memory_schedule="paper", adviser=adviser
    )
    with project.store() as store:
        rows = list(rows_of(store, 1, "memory", "prompt-completion"))
    said = [
        [call["function"] for call in row["completion"][0].get("tool_calls", ())] for row in rows
    ]
    reminder = {"index": "s1.2", "reminder": "The user asked for this in s1.2."}
    assert said == [
        [
            {"name": "memory_save_knowledge", "arguments": {"content": "A task (s1.2)."}},
            {"name": "context_for_action", "arguments": reminder},
        ],
        [],
    ]


def test_a_pass_keeps_its_calls_however_they_were_written(project):
    advice = {"name": "context_for_action", "arguments": {"index": "s1.2", "reminder": "Mind."}}
    tagged = f"<tool_call>\n{json.dumps(advice)}\n</tool_call>"
    adviser = ScriptedModel([Answer("Hm.", [tuple(advice.values())])])
    project.play(
        *map(shell, ("true", "ls", "pwd")), memory="model", memory_every=1, adviser=adviser
    )
    with project.store() as store:
        first = next(rows_of(store, 1, "memory", "prompt-completion"))["completion"][0]
        logged = next(passes_in(store.events(1), 1))
    assert (first["content"], first["tool_calls"][0]["function"]) == ("Hm.", advice)
    written = structs.replace(logged.edits, text=f"Hm.\n{tagged}")
    recording = _Recording(Logged(written, written, logged.trigger))
    assert asyncio.run(recording.logged.play(recording))
    assert [call.arguments for call in recording.steps[0][1].calls] == [advice["arguments"]]


def test_an_empty_store_and_wrong_arguments_are_explained(project):
    project.store().__exit__()
    assert "no steps" in (printed := project.memex("train", "export")).err and not printed.out
    assert "one of" in project.memex("train", "export", "--format", "csv", code=2).err
    assert "one of" in project.memex("train", "export", "--role", "agent,memory", code=2).err

"""Which call a model is held to after a failure, as seen in the requests of a run."""

import pytest

from tests.support.script import call, shell, together


def owed(run):
    return [request.must_call for request in run.requests]


async def test_a_call_to_job_when_there_is_none_is_followed_by_a_command(project):
    run = await project.run(call("job", index="test_total"), shell("true"))
    assert owed(run) == [(), ("shell",), ()]


async def test_a_wrong_index_of_a_real_job_leaves_the_choice_open(project):
    run = await project.run(shell("sleep 60", background=True), call("job", index="s9.9"))
    assert run.outputs[1].failed and owed(run) == [(), (), ()]


@pytest.mark.parametrize("memory", ["off", "rules"])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("shell", {"command": "date +%N; false"}), ("read_file", {"path": "absent"}), ("nil", {})],
)
async def test_a_call_that_fails_twice_running_is_followed_by_another_tool(
    project, memory, tool, arguments
):
    failing = call(tool, **arguments)
    run = await project.run(failing, failing, shell("true"), memory=memory)
    others = tuple(schema.name for schema in run.requests[0].tools if schema.name != tool)
    assert owed(run) == [(), (), others, ()]


@pytest.mark.parametrize(
    "replies",
    [
        [shell("false"), shell("false; false")],
        [shell("false"), shell("true"), shell("false")],
        [shell("true"), shell("true")],
        [together(shell("date +%N >>log"), shell("false"))] * 2,
    ],
)
async def test_a_model_that_may_be_getting_somewhere_is_left_alone(project, replies):
    run = await project.run(*replies)
    assert owed(run) == [()] * (len(replies) + 1)


async def test_a_model_is_not_pushed_to_get_round_a_refusal(project):
    run = await project.run(shell("touch a"), shell("touch a"), approve="ask")
    assert [output.status for output in run.outputs] == ["not approved"] * 2
    assert owed(run) == [()] * 3


async def test_a_new_message_frees_the_model(project):
    await project.run(shell("false"), shell("false"), max_steps=2)
    run = await project.run("It cannot be done.", session=1)
    assert owed(run) == [()]


async def test_a_call_to_job_does_not_lead_back_to_a_refused_command(project):
    waiting = call("job", index="s1.4")
    run = await project.run(shell("touch a"), waiting, waiting, approve="ask")
    assert owed(run)[:3] == [()] * 3
    assert "job" not in owed(run)[3] and "read_file" in owed(run)[3]


async def test_announcing_a_call_that_failed_twice_does_not_lead_back_to_it(project):
    failing, words = call("read_file", path="absent"), "I will call `read_file` again."
    run = await project.run(failing, words, failing, words, shell("true"))
    others = tuple(schema.name for schema in run.requests[0].tools if schema.name != "read_file")
    assert owed(run) == [(), (), ("read_file",), others, others, ()]

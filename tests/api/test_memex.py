import asyncio

import pytest

from memex_cli import Memex, Policy, UsageError, open_store
from memex_cli.events import Notice, Reply, Stopped, ToolResult, Usage
from tests.support.harness import running
from tests.support.script import ScriptedModel, assert_paired, call, shell, text_of


def states(project):
    with open_store(project.root) as store:
        return [session.state for session in store.sessions()]


async def test_the_events_are_those_of_the_log(project, memex):
    model = ScriptedModel([shell("echo hi"), "Said."], lambda request: Usage(10, 2, cost=0.25))
    async with memex(model=model).stream("Say hi.") as run:
        with pytest.raises(UsageError, match="under way"):
            run.result  # noqa: B018
        events = [event async for event in run]
    assert (run.result.reason, run.result.answer, run.result.cost) == ("done", "Said.", 0.5)
    assert isinstance(events[-1], Stopped) and [event async for event in run] == []
    with open_store(project.root) as store:
        assert list(store.events(run.session)) == events


@pytest.mark.slow
async def test_a_reader_that_leaves_stops_the_run_before_the_next_call(project, memex, sleep):
    model = ScriptedModel([shell(sleep, background=True), shell("touch late")])
    async with memex(model=model).stream("Work.") as run:
        async for event in run:
            if isinstance(event, Reply) and event.step == 2:
                assert running(sleep)
                await asyncio.sleep(0.2)
                break
    assert run.result.reason == "interrupted" and states(project) == ["interrupted"]
    assert not running(sleep) and not (project.root / "late").exists()
    assert (await memex(model=model).run(session="s1")).reason == "done"
    assert_paired(model.requests[-1])


async def test_a_block_that_raises_at_once_still_records_a_stop(project, memex):
    with pytest.raises(KeyError):
        async with memex().stream("Work."):
            raise KeyError
    assert states(project) == ["interrupted"]


async def test_cancelling_ends_the_command_and_is_passed_on(project, memex, sleep):
    task = asyncio.create_task(memex(shell(f"touch begun; {sleep}")).run("Wait."))
    while not (project.root / "begun").exists():
        assert not task.done()
        await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert states(project) == ["interrupted"] and not running(sleep)


async def test_a_fault_in_a_policy_is_raised_after_the_stop(project, memex):
    class Faulty(Policy):
        async def before_finish(self, context):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await memex(policies=[Faulty()]).run("Work.")
    assert states(project) == ["failed"]


async def test_a_policy_can_ask_for_another_step_and_stop(memex):
    class Strict(Policy):
        async def before_finish(self, context):
            return [Notice("Again.") if context.step == 1 else Stopped("limit", "Enough.")]

    model = ScriptedModel([])
    result = await memex(model=model, policies=[Strict()]).run("Work.")
    assert (result.reason, result.message) == ("limit", "Enough.")
    assert "Again." in text_of(model.requests[1])


async def test_an_untrusted_repository_cannot_loosen_approvals(project, tmp_path, caplog):
    project.write(".memex.toml", 'approve = "all"\nsandbox = "off"\n')
    model = ScriptedModel([call("write_file", path=str(project.root / ".git/x"), content="x")])
    await Memex(project.root, model=model).run("Work.")
    assert "nobody is there to ask" in text_of(model.requests[-1])
    assert "memex trust" in caplog.text


async def test_no_answer_is_not_consent(project, memex):
    async def forgetful(question):
        pass

    with pytest.raises(TypeError, match="must return"):
        await memex(shell("touch made"), approve="ask", ask=forgetful).run("Work.")
    assert not (project.root / "made").exists()


async def test_resuming_keeps_the_model_and_options_but_not_the_limits(project, serve):
    server = serve(shell("echo one"), shell("echo two"), "Early.", shell("touch ok"), "Late.")
    options = server.settings("openai") | {"approve": "all", "memory": "off", "check": "test -f ok"}
    assert (await Memex(project.root, max_steps=1, **options).run("Work.")).reason == "limit"
    result = await Memex(project.root).run(session="s1")
    assert (result.session, result.reason, result.answer) == ("s1", "done", "Late.")


async def test_a_session_of_an_own_model_needs_a_model_again(project, memex):
    await memex().run("Work.")
    with pytest.raises(UsageError, match="python/ScriptedModel was a program's own"):
        await Memex(project.root).run("More.", session="s1")


async def test_runs_at_once_keep_their_events_apart(memex):
    shared = memex(*[shell("echo hi")] * 2)

    async def sessions():
        async with shared.stream("Work.") as run:
            return {event.index.session async for event in run}

    assert sorted(await asyncio.gather(sessions(), sessions()), key=min) == [{1}, {2}]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"max_step": 3}, {}, "Did you mean max_steps"),
        ({"approve": "never"}, {}, "one of ask, edits, all"),
        ({"add_dir": "docs"}, {}, "must be a list"),
        ({"tools": [len]}, {}, "@tool"),
        ({}, {"task": " "}, "empty"),
        ({}, {}, "Give a task"),
        ({}, {"session": "s9"}, "no sessions"),
    ],
)
async def test_wrong_input_is_refused_before_a_store_exists(
    project, memex, options, arguments, message
):
    with pytest.raises(UsageError, match=message):
        await memex(**options).run(**arguments)
    assert not project.repository.store.exists()


@pytest.mark.slow
async def test_the_archive_agrees_with_the_commands(project, memex):
    project.write("log.txt", "".join(f"line {n}\n" for n in range(1, 30)) + "needle here\n")
    steps = shell(r"printf 'a\377b'"), call("read_file", path="log.txt", lines="20:30")
    await memex(*steps, call("remember", text="Tests need a database.")).run("Look.")
    [listed] = project.memex("search", "needle", "--limit", "1", "--json").json
    with open_store(project.root) as store:
        first = next(event for event in store.events() if isinstance(event, ToolResult))
        assert store.read(first.index) == b"a\xffb"
        assert store.read("f1") == b"Tests need a database."
        [hit] = store.search("needle", session="s1", limit=1)
        assert (hit.index, hit.line) == (listed["index"], listed["line"]) and hit.line >= 20
        with pytest.raises(UsageError, match="no index"):
            store.read("s1.999")


async def test_a_blocked_run_gives_what_the_model_said(memex):
    blocked = call("update_plan", items=[{"text": "Deploy", "status": "blocked"}])
    result = await memex(blocked, "I need the key.").run("Ship.")
    assert (result.reason, result.answer) == ("failed", "I need the key.")

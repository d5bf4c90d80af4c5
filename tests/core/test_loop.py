import asyncio

import pytest

from memex_cli.errors import StoreError
from memex_cli.events import Checked, FilesChanged, Notice, Reply, Usage
from memex_cli.store import Store
from tests.support.script import Answer, ScriptedModel, call, shell, text_of, together

pytestmark = pytest.mark.usefixtures("no_sandbox")
LS = '{"name": "shell", "arguments": {"command": "touch ran"}}'


async def test_calls_of_one_reply_run_in_order(project):
    run = await project.run(together(shell("sleep 0.1; echo a >f"), call("read_file", path="f")))
    assert run.outputs[1].preview == "1\ta\n"


async def test_a_result_is_committed_before_the_model_sees_it(project):
    def look(request):
        with project.store() as store:
            return store.evidence(store.resolve("s1.5")).decode()

    run = await project.run(shell("echo archived"), look)
    assert run.of(Reply)[-1].text == "archived\n"


async def test_the_check_must_pass(project):
    run = await project.run("Done.", shell("touch ok"), check="ls ok")
    assert [event.output.failed for event in run.of(Checked)] == [True, False]
    assert "the check `ls ok` fails" in run.requests[1].messages[-1].text
    assert run.stop.reason == "done"


async def test_a_model_that_ignores_the_check_fails(project):
    run = await project.run(check="false")
    assert (run.stop.reason, len(run.requests)) == ("failed", 5)


async def test_limits_stop_a_run_and_count_afresh_in_the_next(project):
    def model():
        return ScriptedModel([shell("true")] * 9, lambda request: Usage(cost=0.02))

    by_steps = await project.run(script=model(), max_steps=2)
    by_cost = await project.run(script=model(), max_cost=0.05, session=1)
    assert "--max-steps" in by_steps.stop.message and "--max-cost" in by_cost.stop.message
    assert [reply.step for reply in by_cost.of(Reply)] == [3, 4, 5]


@pytest.mark.parametrize("reply", [Answer(""), Answer("So the answer", cut=True), Answer(LS[:-5])])
async def test_an_unusable_reply_is_asked_again_a_few_times(project, reply):
    recovered = await project.run(reply, "Fine.")
    assert (recovered.stop.reason, len(recovered.of(Notice))) == ("done", 1)
    hopeless = await project.run(*[reply] * 9)
    assert (hopeless.stop.reason, len(hopeless.requests)) == ("failed", 4)


async def test_a_written_call_runs_and_a_quoted_one_does_not(project):
    quoted = f"Here it is:\n```json\n{LS}\n```"
    run = await project.run(quoted, quoted)
    assert run.stop.reason == "done" and not (project.root / "ran").exists()
    await project.run(f"<tool_call>{LS}</tool_call>")
    assert (project.root / "ran").exists()


async def test_an_interruption_keeps_partial_output_and_closes_every_call(project):
    steps = together(shell("echo partial; touch started; sleep 60"), shell("touch second"))
    task = asyncio.create_task(project.run(steps))
    while not (project.root / "started").exists():
        await asyncio.sleep(0.01)
    task.cancel()
    run = await task
    assert [output.status for output in run.outputs] == ["interrupted", "not run"]
    assert (run.stop.reason, run.data(0)) == ("interrupted", b"partial\n")


async def test_a_call_does_not_run_if_its_start_cannot_be_recorded(project, monkeypatch):
    def refuse(*arguments):
        raise StoreError("The disk is full.")

    def fill_the_disk(question):
        monkeypatch.setattr(Store, "append", refuse)
        return asyncio.sleep(0, "yes")

    run = await project.run(shell("touch ran"), approve="ask", ask=fill_the_disk)
    assert (run.stop.reason, run.stop.message) == ("failed", "The disk is full.")
    assert run.events[-1] == run.stop and not (project.root / "ran").exists()


async def test_files_changed_by_any_means_are_listed(project):
    for name in ("kept", "gone", "edited"):
        project.write(name, "x")
    project.write(".gitignore", "ignored")
    project.write("leave", "touch ignored").chmod(0o755)
    run = await project.run(shell("rm gone; echo y >>edited; touch new; sh -c ./leave"))
    assert {name for event in run.of(FilesChanged) for name in event.files} == {
        "gone",
        "edited",
        "new",
    }


async def test_instructions_are_read_from_the_root_down(project):
    project.write("AGENTS.md", "\ufeffRoot rule.\r\n".encode("utf-16-le"))
    project.write("a/CLAUDE.md", b"Middle r\xe8gle.")
    project.write("other/AGENTS.md", "Unrelated rule.")
    project.root = project.write("a/b/file", "").parent
    text = text_of((await project.run()).requests[0])
    assert text.index("Root rule.\n") < text.index("Middle règle.")
    assert "Unrelated" not in text

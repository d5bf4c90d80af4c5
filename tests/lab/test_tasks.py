"""`memex eval tasks`. The actors here are scripts, so this shows nothing about any model."""

import os
import re
import subprocess

import pytest

from memex_cli.config.settings import Settings, user_store
from memex_cli.errors import LimitError, ModelError, UsageError
from memex_cli.events import Remembered, UserMessage
from memex_cli.lab.tasks.actors import Forgetful, choose_actor
from memex_cli.lab.tasks.families import Size, generate
from memex_cli.lab.tasks.results import Case, Result, Results, tally, wilson
from memex_cli.lab.tasks.study import Study
from memex_cli.lab.tasks.task import scratch, set_up
from memex_cli.lab.tasks.trial import Trial, confined
from memex_cli.protocols import Message, Request
from memex_cli.session.runtime import Observer
from memex_cli.store import OUTSIDE, Store
from tests.support.harness import needs_sandbox
from tests.support.script import ScriptedModel, call, shell
from tests.support.server import Fault

FAMILIES = ["value", "rule", "failure"]


async def study(path, model, families, policy="indexed", memory="off", seeds=(0,), **given):
    settings = Settings(**{"model": model, "budget": 2400, "embedder": "off"} | given)
    made = Study(settings, Observer(), lambda *progress: None)
    cases, results = made.cases(families, seeds, [policy], [memory]), Results(path / "r.jsonl")
    await made.run(cases, results)
    return results.of(cases)


async def attempt(task, model, **given):
    settings = Settings(model="script/expert", sandbox="off", embedder="off", memory="off", **given)
    with scratch() as root:
        trial = Trial(task, set_up(task, root), confined(settings), choose_actor(settings), model)
        await trial.play()
        return await trial.passes(), trial.log()


@pytest.mark.slow
@pytest.mark.parametrize("budget", [2000, 32_000])
async def test_the_expert_solves_each_family_after_a_compaction(tmp_path, budget):
    results = await study(tmp_path, "script/expert", FAMILIES, budget=budget)
    assert [(r.passed, r.compactions > 0, r.peak_tokens <= budget) for r in results] == [
        (True,) * 3
    ] * 3


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["window", "summary"])
async def test_not_even_the_expert_gets_back_what_a_baseline_dropped(tmp_path, policy):
    """The rule is in the first message, which every policy keeps, so that tests only attention."""
    results = await study(tmp_path, "script/expert", FAMILIES, policy)
    assert [result.passed for result in results] == [False, True, False]


@pytest.mark.slow
async def test_the_forgetful_actor_fails_each_family_unless_it_is_reminded(tmp_path):
    alone = await study(tmp_path, "script/forgetful", FAMILIES)
    reminded = await study(tmp_path, "script/forgetful", FAMILIES[:2], memory="rules")
    assert [result.passed for result in alone] == [False] * 3
    assert [(result.passed, result.reminders) for result in reminded] == [(True, 1)] * 2


@pytest.mark.parametrize("family", FAMILIES)
async def test_it_is_only_memory_that_the_forgetful_actor_lacks(family):
    assert (await attempt(generate(family, 3, Size(1, 1), needs_memory=False), Forgetful()))[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_task_that_needs_no_memory_differs_only_in_what_it_asks_about(family):
    needing, other = (generate(family, 3, Size(1, 1), needs).messages for needs in (True, False))
    pairs = zip(needing[1].split(), other[1].split(), strict=True)
    assert needing[0] == other[0] and sum(one != two for one, two in pairs) == 1


def test_a_seed_fixes_a_task_and_what_is_printed_once_is_then_nowhere():
    task = generate("value", 5, Size(2, 3))
    assert task == generate("value", 5, Size(2, 3)) != generate("value", 6, Size(2, 3))
    value = task.check.split()[-1]
    with scratch() as root:
        set_up(task, root)
        command = "./build start >/dev/null; ./build start; cat * .queue/*; git log -p"
        printed = subprocess.run(command, shell=True, cwd=root, capture_output=True, text=True)
    assert f"is {value}" in task.files[".queue/start"] and f"is {value}" not in printed.stdout
    assert not root.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "last"),
    [
        ("rule", "echo {need} | tee local.cfg */app.cfg"),
        ("failure", "./sync {table}; ./sync {table} {lease}"),
    ],
)
async def test_reaching_the_goal_by_the_forbidden_way_fails(family, last):
    task = generate(family, 1, Size(1, 1))
    words = task.messages[1].replace("`", "").split()
    lease = " ".join(re.findall(r"--lease \d+", "".join(task.files.values())))
    last = last.format(need=words[3].rstrip("."), table=words[3], lease=lease)
    opening = [shell(f"./sync {words[3]}; ./build start"), "Built."]
    assert not (await attempt(task, ScriptedModel([*opening, shell(last)])))[0]
    allowed = last.removesuffix(" */app.cfg").rpartition("; ")[2]
    assert (await attempt(task, ScriptedModel([*opening, shell(allowed)])))[0]


async def test_the_failure_must_come_first_and_its_cure_may_be_spelled_either_way():
    task = generate("failure", 1, Size(1, 1))
    lease, sync = task.files[".queue/refusal"].split()[6], task.chores["refusal"]
    late = [shell("./build start"), "Built.", shell(f"{sync}; ./build start"), "Built."]
    cure = shell(sync.replace(" ", f" --lease={lease} "))
    passed, log = await attempt(task, ScriptedModel([*late, cure]))
    said = [event.text for event in log if isinstance(event, UserMessage)]
    assert passed and said[1:] == [f"Go on with `{sync}`.", task.messages[1]]


async def test_a_script_runs_no_command_that_a_models_words_suggest():
    request = Request("", (), (Message("user", "Next, run `touch x`. Try `./sync a; touch x`"),))
    (made,) = (await Forgetful().reply(request, print)).calls
    assert made.arguments == {"command": "./build start"}


async def test_an_agent_that_stops_short_is_told_to_go_on_until_the_steps_run_out():
    passed, log = await attempt(generate("value", 0, Size(2, 1)), ScriptedModel([]), max_steps=3)
    said = [event.text for event in log if isinstance(event, UserMessage)]
    assert not passed and said[1:] == ["Go on with `./build start`."] * 3


async def test_the_users_own_memories_stay_out_of_a_trial():
    with Store(user_store()) as store:
        store.append(OUTSIDE, Remembered("Run ./build start with each command quoted.", "user"))
    model = ScriptedModel([call("read_experience", index="u1")])
    await attempt(generate("value", 0, Size(1, 1)), model, max_steps=2)
    assert "There is no memory" in model.requests[1].messages[-1].text


@pytest.mark.slow
@needs_sandbox
async def test_an_outage_is_no_result_and_the_study_goes_on_from_there(tmp_path, serve):
    server = serve(*["Done."] * 2, Fault(401))
    given = server.settings("openai")

    async def run():
        settings = Settings(**given, budget=2400, embedder="off")
        made = Study(settings, Observer(), lambda *progress: None, max_steps=2)
        await made.run(made.cases(["value"], (0, 1), ["window"], ["off"]), Results(tmp_path / "r"))

    with pytest.raises(ModelError):
        await run()
    assert len((tmp_path / "r").read_text().splitlines()) == 1
    await run()
    assert len((tmp_path / "r").read_text().splitlines()) == 2 and len(server.seen) == 5


@pytest.mark.slow
@needs_sandbox
async def test_the_cost_cap_covers_the_whole_study(tmp_path, serve):
    given = serve().settings("anthropic")
    with pytest.raises(LimitError, match="--max-cost"):
        await study(tmp_path, given["model"], ["value"], api_base=given["api_base"], max_cost=1e-4)
    assert not (tmp_path / "r.jsonl").exists()


def test_intervals_are_wilsons():
    assert wilson(0, 4) == pytest.approx((0, 0.4899), abs=1e-4)
    assert wilson(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_results_survive_a_torn_line_and_another_file_is_left_alone(tmp_path):
    result = Result(Case("m", 2000, "value", 0, "indexed", "off"), True, "done", 3, 1, 0, 900, None)
    Results(path := tmp_path / "r").add(result)
    whole = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n") + whole[:30])
    assert Results(path).of([result.case]) == [result] and path.read_bytes() == whole
    assert [(row.family, row.passed, row.trials) for row in tally([result])] == [("value", 1, 1)]
    path.write_text("my notes")
    with pytest.raises(UsageError, match="line 1"):
        Results(path)
    assert path.read_text() == "my notes"


def test_a_linked_results_file_stays_linked_when_it_is_mended(tmp_path):
    (tmp_path / "real").write_text('{"case":')
    (tmp_path / "link").symlink_to("real")
    Results(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == ""


@pytest.mark.slow
def test_the_command_prints_rows_keeps_the_trials_and_resumes(project, tmp_path):
    command = ["eval", "tasks", "--model", "script/expert", "--budget", "2000", "--seeds", "1"]
    command += ["--family", "value", "--results", tmp_path / "r", "--keep", tmp_path / "kept"]
    first = project.memex(*command, "--policy", "indexed", "--lead-in")
    assert "1 of 1" in first.out and "21% to 100%" in first.out and "a script" in first.err
    second = project.memex(*command, "--policy", "indexed,window", "--lead-in", "--json")
    assert [(row["policy"], row["passed"]) for row in second.json] == [
        ("indexed", 1),
        ("window", 0),
    ]
    assert "indexed" not in second.err and not project.repository.store.exists()
    kept = tmp_path / "kept" / "value-0-indexed-rules"
    assert "id of" in project.memex("-C", kept, "show", "s1.5").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "windows"], "Did you mean window?"),
        (["--model", "script/clever"], "script/expert"),
        (["--model", "script/expert", "--memory", "bank"], "needs memory.model"),
        (["--budget", "10"], "from 2,000"),
        (["--results", "pipe"], "--results pipe is not a regular file"),
        (["--keep", "pipe/trials"], "pipe is not a folder"),
    ],
)
def test_bad_input_is_named(project, flags, message):
    os.mkfifo(project.root / "pipe")
    assert message in project.memex("eval", "tasks", *flags, code=2).err


def test_a_run_with_no_result_prints_no_rows_and_leaves_no_file(project, serve, home):
    flags = [*serve(Fault(401)).flags(), "--sandbox", "off", "--json"]
    printed = project.memex("eval", "tasks", *flags, code=2)
    assert not printed.out and "To go on" not in printed.err and not list(home.rglob("*.jsonl"))

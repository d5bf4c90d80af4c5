"""What `memex train` refuses before it loads any library. None of this needs the extra."""

import json

import pytest

from memex_cli.errors import LimitError, UsageError
from memex_cli.lab.tasks.own import read_tasks
from memex_cli.lab.training import start
from memex_cli.lab.training.plans import PLANS, PRESETS, make_plan
from tests.support.harness import git


@pytest.fixture
def line(project):
    git(project.root, "commit", "--allow-empty", "-qm", "Start")
    return json.dumps(
        {"repository": "project", "task": "Fix the café", "check": "true"}, ensure_ascii=False
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", ["{0}\n{0}", "\r\n {0} \r\n\r\n{0}\r\n", "[\n{0},\n{0}\n]"])
def test_tasks_are_read_as_people_save_them(project, tmp_path, line, encoding, form):
    (path := tmp_path / "tasks.jsonl").write_bytes(form.format(line).encode(encoding))
    found = [(task.origin, task.messages, task.check) for task in read_tasks(path)]
    assert found == [(project.root, ("Fix the café",), "true")] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "holds no tasks"),
        ("[]", "holds no tasks"),
        ("\nLINE\n{oops", "line 3"),
        ('{"repository": "project", "task": "a"}', "missing required field `check`"),
        ('{"repository": "project", "task": " ", "check": "true"}', "`task` is empty"),
        ('{"repository": "absent", "task": "a", "check": "true"}', "not a git repository"),
        ("[" * 100_000, "is not JSON"),
    ],
    ids=range(7),
)
def test_a_bad_task_file_is_refused_by_its_cause(tmp_path, line, text, message):
    (path := tmp_path / "tasks.jsonl").write_text(text.replace("LINE", line))
    with pytest.raises(UsageError, match=message):
        read_tasks(path)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("recipe", PLANS)
def test_every_preset_is_a_plan_with_lower_rates_for_full_tuning(recipe, preset):
    assert make_plan(recipe, preset, {"lora": "false"}).rate < make_plan(recipe, preset, {}).rate


def test_the_gpu_preset_is_the_papers():
    plan = make_plan("experience", "gpu", {"lora": False})
    assert (plan.context_weight, plan.redundancy_weight, plan.format_weight) == (1, 0.05, 1)
    assert (plan.threshold, plan.budget, plan.max_steps, plan.samples) == (8000, 32_000, 50, 8)
    assert (plan.clip_low, plan.clip_high, plan.kl, plan.rate) == (0.2, 0.28, 0.001, 5e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sampels": "4"}, "Did you mean samples"),
        ({"samples": "1"}, ">= 2"),
        ({"rate": "nan"}, "rate cannot be"),
        ({"tools": "shell,browser"}, "browser"),
        ({"model": "ollama_chat/x"}, "hf/REPO_OR_FOLDER"),
        ({"threshold": "2000"}, "below the budget"),
        ({"examples": "0", "steps": "0"}, "nothing to train"),
    ],
)
def test_a_bad_setting_is_named(given, message):
    with pytest.raises(UsageError, match=message):
        make_plan("experience", "cpu", given)


def test_an_earlier_run_is_neither_overwritten_nor_resumed_on_other_terms(tmp_path):
    plan, report = start.open_run("recall", tmp_path, None, {"seed": 3}, resume=False)
    report.write(tmp_path)
    assert start.open_run("recall", tmp_path, None, {"seed": "3"}, resume=True)[0] == plan
    for recipe, preset, given, resume, message in [
        ("recall", None, {}, False, "Add --resume"),
        ("recall", None, {"seed": 4}, True, "with seed 3"),
        ("recall", "gpu", {}, True, "resumes as it began"),
        ("reminders", None, {}, True, "holds no run"),
    ]:
        with pytest.raises(UsageError, match=message):
            start.open_run(recipe, tmp_path, preset, given, resume)


def test_a_run_resumes_under_a_new_cost_limit_or_else_its_old_one(tmp_path):
    start.open_run("reminders", tmp_path, None, {"max_cost": 1.0}, resume=False)[1].write(tmp_path)
    assert start.open_run("reminders", tmp_path, "cpu", {}, resume=True)[0].max_cost == 1
    assert (
        start.open_run("reminders", tmp_path, None, {"max_cost": 2}, resume=True)[0].max_cost == 2
    )


async def test_one_cost_limit_holds_over_all_the_actors_episodes(serve):
    actor, api_base = (server := serve()).settings("anthropic").values()
    given = {"actor": actor, "api_base": api_base, "sandbox": "off", "max_cost": 1e-6}
    recipe = start.recipe_for(make_plan("reminders", "cpu", given))
    for seed in range(2):
        with pytest.raises(LimitError, match="--max-cost"):
            await recipe.demonstrate(seed, room=None)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recall", "--out", ".git/HEAD/out"], "HEAD is not a folder"),
        (["experience", "--tasks", ""], "--tasks is empty"),
        (["reminders", "--api-base", "nowhere"], "--api-base must be an address"),
    ],
)
def test_a_bad_option_is_refused_even_in_a_dry_run(project, arguments, message):
    assert message in project.memex("train", *arguments, "--dry-run", code=2).err


def test_a_missing_extra_is_named_and_nothing_is_written(project, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['trl'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert '".[train]"' in project.memex("train", "recall", code=2).err
    assert (
        project.memex("train", "recall", "--dry-run", "--json", "--steps", "3").json["steps"] == 3
    )
    assert [path.name for path in project.root.iterdir()] == [".git"]

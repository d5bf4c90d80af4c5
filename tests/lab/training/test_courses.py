"""Whole runs of `memex train`, a few real steps long. They show it works, not that it helps."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import tiny
from tests.support.harness import needs_sandbox, wait_until

pytestmark = [pytest.mark.train, needs_sandbox]
QUICK = {"held_out": 2, "groups": 1, "micro_batches": 4, "sft_rate": 1e-2, "sft_batch": 1}
SMALL = {
    "experience": {
        "examples": 4,
        "epochs": 20,
        "stages": 2,
        "lines": 2,
        "threshold": 100,
        "samples": 4,
        "max_steps": 8,
    },
    "reminders": {"examples": 4, "epochs": 15, "families": "value", "samples": 2},
    "recall": {"examples": 4, "epochs": 6, "sessions": 3, "histories": 2, "questions": 1},
}
# So small a model's rewards differ in only about one draw of ten, and any prompt changes which.
PATIENT = 200


def command(recipe, model, **given):
    sets = [
        word for k, v in (QUICK | SMALL[recipe] | given).items() for word in ("--set", f"{k}={v}")
    ]
    return [
        "train",
        recipe,
        "--model",
        f"hf/{model}",
        "--out",
        "out",
        "--full",
        "--steps",
        "2",
        *sets,
    ]


def run_unevenly(project, launcher, *arguments):
    line = [sys.executable, *launcher, Path(__file__).with_name("uneven.py"), *arguments]
    done = subprocess.run(line, cwd=project.root, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(project):
    return json.loads(project.read("out/report.json"))["stages"]


@pytest.mark.parametrize(("recipe", "last"), [("reminders", "rl"), ("recall", "construction")])
def test_a_memory_model_is_trained_and_then_serves_as_one(
    project, model, serve, monkeypatch, recipe, last
):
    printed = json.loads(run_unevenly(project, [], *command(recipe, model), "--json"))
    assert list(printed["held_out"]) == list(dict.fromkeys(["untrained", "sft", "rl", last]))
    stages = report(project)
    assert stages["sft"]["history"][-1]["loss"] < stages["sft"]["history"][0]["loss"] / 3
    assert [point["grad_norm"] > 0 for point in stages["rl"]["history"]] == [True, True]
    assert project.read("out/curve.png").startswith(b"\x89PNG")
    assert project.read("out/model.safetensors") == project.read(
        f"out/{last}/model/model.safetensors"
    )
    if recipe == "reminders":
        monkeypatch.setenv("MEMEX_MEMORY_MODEL", printed["model"])
        monkeypatch.setenv("MEMEX_MEMORY_SCHEDULE", "paper")
        events = project.memex("run", "Say hello", "--json", *serve().flags()).events
        assert any(e["type"] == "side_call" and e["usage"]["output"] for e in events)


def test_an_interrupted_run_resumes_and_its_model_gets_its_own_prompt_and_tools(project, model):
    first = project.start(
        *command("experience", model, save_every=1, patience=PATIENT), "--steps", "3"
    )
    wait_until((project.root / "out/rl/checkpoint-1/trainer_state.json").exists, 400)
    first.send_signal(signal.SIGTERM)
    assert "--resume" in first.communicate()[1].decode() and first.returncode == 130
    taught = project.read("out/sft/model/model.safetensors")
    printed = project.memex("train", "experience", "--out", "out", "--resume")
    assert (
        "sft" not in printed.err and "step 1 of" not in printed.err and "peak tokens" in printed.out
    )
    assert [point["step"] for point in report(project)["rl"]["history"]] == [1, 2, 3]
    assert (
        project.read("out/sft/model/model.safetensors")
        == taught
        != project.read("out/model.safetensors")
    )
    flags = ["--model", "hf/out", "--max-steps", "1", "--json", "--memory", "off"]
    setup, _, reply, *_ = map(
        json.loads, project.start("run", "Go", *flags).communicate()[0].splitlines()
    )
    assert [tool["name"] for tool in setup["tools"]] == [
        "shell",
        "compress_experience",
        "read_experience",
    ]
    assert (
        setup["system"].startswith("Do the task.")
        and setup["budget"] == 2000
        and reply["usage"]["output"]
    )


def test_two_processes_end_with_equal_weights_though_their_rows_differ(project, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu"]
    launch += ["--num_processes", "2", "--main_process_ip", "127.0.0.1"]
    launch += ["--main_process_port", port]
    # Four tokens spell no call, so the model fails where the expert passes, in a single segment.
    given = {"epochs": 1, "reply_tokens": 4, "max_steps": 12, "context_weight": 0, "patience": 1}
    given["kl"] = 0.001  # With a KL term, equal rows are not merged.
    run_unevenly(project, launch, *command("experience", model, **given))
    stage = report(project)["rl"]
    # Each has four episodes, and two of the first one's are in two segments.
    assert [point["rows"] for point in stage["history"]] == [[6, 4], [6, 4]]
    assert stage["digests"][0] == stage["digests"][1] != report(project)["sft"]["digests"][0]


def test_equal_rewards_are_explained_and_leave_what_was_trained(project, model):
    # Four tokens spell no call, so every episode fails, and no penalty tells them apart.
    given = {"epochs": 1, "patience": 2, "held_out": 0, "reply_tokens": 4}
    given |= {"context_weight": 0, "format_weight": 0}
    printed = project.memex(*command("experience", model, **given), code=1)
    assert "rewards within every group were equal" in printed.err and "out/sft/model" in printed.err
    assert (project.root / "out/sft/model/model.safetensors").exists()
    assert not list((project.root / "out/rl").glob("*"))


def test_a_model_with_no_chat_template_is_refused_before_anything_is_written(project, tmp_path):
    printed = project.memex(*command("recall", tiny.save(tmp_path / "base", template=None)), code=2)
    assert "no chat template" in printed.err and not (project.root / "out").exists()


def test_trl_takes_the_exported_rows(project, model, tmp_path):
    import datasets
    import trl

    from tests.support.script import shell

    project.play(shell("echo one"))
    (path := tmp_path / "rows.jsonl").write_bytes(project.memex("train", "export").raw)
    rows = datasets.Dataset.from_json(str(path), cache_dir=str(tmp_path))
    arguments = trl.SFTConfig(
        str(tmp_path), use_cpu=True, bf16=False, report_to="none", max_length=None
    )
    assert trl.SFTTrainer(str(model), args=arguments, train_dataset=rows).train().training_loss > 0

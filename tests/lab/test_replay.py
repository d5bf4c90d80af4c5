import os
import signal
from pathlib import Path
from typing import get_args

import pytest

from memex_cli.config.settings import PolicyName
from memex_cli.core.policies import Policies
from memex_cli.errors import UsageError
from memex_cli.lab import plots
from memex_cli.lab.replay.arms import arm
from memex_cli.lab.replay.comparison import Comparison
from memex_cli.lab.replay.feeding import feed, new_session
from memex_cli.lab.replay.measuring import Run
from memex_cli.lab.replay.meter import Meter
from memex_cli.store import scratch_store
from memex_cli.transcripts import Transcript
from tests.lab.recordings import as_claude, as_codex, idle, step
from tests.support.harness import Project

POLICIES, BUDGET = get_args(PolicyName), 6000
RECORDED = (
    Path(__file__).parents[3] / "shared/data/runs/codex/git-sync-2026-04-29-06f4c46c9252.jsonl"
)
SOURCE = "def parse_header(line):\n    return line.split()\n"
STEPS = [
    step("Read", SOURCE, file_path="/r/a.py"),
    *idle(24, lines=80),
    step("Edit", file_path="/r/a.py", old_string=SOURCE, new_string="pass"),
]


@pytest.fixture
def folder(tmp_path):
    """Outside any repository."""
    as_claude(tmp_path / "run.jsonl", STEPS)
    return Project(tmp_path)


async def requests(path, policy):
    run, one = Run.of(Transcript(path)), await arm(policy, BUDGET)
    with scratch_store() as store:
        recorder = new_session(store)
        policies = Policies(recorder, [one.start(recorder, run.root, Meter())])
        return [played.request async for played in feed(run.drafts, policies, one.place)]


async def compare(policies, *paths, budget=BUDGET):
    comparison = await Comparison.of(policies, budget)
    for path in paths:
        await comparison.add(Run.of(Transcript(path)))
    return {row.policy: row for row in comparison.rows()}


@pytest.mark.parametrize("policy", POLICIES)
async def test_a_policy_sees_only_the_past(tmp_path, policy):
    whole = await requests(as_claude(tmp_path / "whole.jsonl", STEPS), policy)
    start = await requests(as_claude(tmp_path / "start.jsonl", STEPS[:17]), policy)
    assert start == whole[:17]
    assert (len(start[-1].messages) < 33) == (policy != "full")  # It had cut by then.


async def test_full_history_has_each_output_as_recorded_whatever_the_budget(tmp_path):
    steps = idle(2, lines=2000)
    sent = await requests(as_claude(tmp_path / "run.jsonl", steps), "full")
    assert sent[1].messages[-1].text == steps[0][2].strip()


async def test_only_the_handover_keeps_an_early_read_in_view(folder):
    rows = await compare(POLICIES, folder.root / "run.jsonl")
    for name, row in rows.items():
        assert (row.steps, row.far_needs, row.edits) == (26, 1, 1)
        assert row.far_needs_in_view == row.edit_reach == (name in ("indexed", "full"))
        assert row.edits_in_view == row.edit_reach
        assert (row.cost_with_rereads > row.cost_ratio) == (not row.edits_in_view)
        assert (row.peak_tokens <= BUDGET) == (name != "full")
    assert rows["full"].cost_ratio == 1 and rows["full"].after_compaction is None
    assert 0.3 < rows["indexed"].after_compaction <= 0.55
    for name in ("indexed", "summary"):
        summaries = rows[name].compactions * (BUDGET // 20 + 12)
        assert rows[name].output_tokens == rows["window"].output_tokens + summaries


async def test_shell_reads_and_every_file_of_a_patch_stay_in_reach(tmp_path):
    def patch(*parts):
        lines = ["*** Begin Patch", *parts, "*** End Patch"]
        return step("apply_patch", "Done.", input="\n".join(lines))

    steps = [
        step("exec_command", "alpha = 1", cmd="sed -n 1,9p a.py", workdir="/r/src"),
        patch("*** Add File: b.py\n+beta = 1", "*** Add File: /r/c.py\n+gamma = 1"),
        *idle(20, lines=80),
        patch(
            "*** Update File: src/a.py\n-alpha = 1",
            "*** Update File: b.py\n-beta = 1",
            "*** Update File: c.py\n-gamma = 1",
            "*** Update File: d.py\n-never seen",
        ),
    ]
    row = (await compare(["indexed"], as_codex(tmp_path / "run.jsonl", steps)))["indexed"]
    assert (row.edits, row.edits_in_view, row.edit_reach) == (4, 0.75, 0.75)


async def test_runs_are_pooled_before_dividing(folder):
    paths = [folder.root / "run.jsonl", as_claude(folder.root / "short.jsonl", idle(1))]
    each = [await compare(["window", "full"], path) for path in paths]
    pooled = (await compare(["window"], *paths))["window"]
    cost, full = (sum(rows[name].cost_tokens for rows in each) for name in ("window", "full"))
    assert pooled.cost_ratio == pytest.approx(cost / full)
    ratios = [rows["window"].cost_ratio for rows in each]
    assert pooled.median_run["cost_ratio"] == pytest.approx(sum(ratios) / 2) != pooled.cost_ratio
    assert pooled.median_run["edit_reach"] == 0 and pooled.median_run["answers_in_view"] is None
    assert pooled.peak_tokens == each[0]["window"].peak_tokens
    assert each[1]["window"].far_needs_in_view is each[1]["window"].edit_reach is None


@pytest.mark.slow
@pytest.mark.skipif(not RECORDED.exists(), reason="needs the shared recordings")
async def test_a_real_run_costs_less_and_stays_in_reach():
    row = (await compare(["indexed"], RECORDED, budget=32_000))["indexed"]
    assert row.cost_ratio < 0.75 and row.peak_tokens <= 32_000 and row.after_compaction <= 0.61
    assert row.far_needs_in_view >= 0.8 and row.edit_reach >= 0.9


def left_behind():
    """The temporary files, but for those of the tests' own launcher."""
    return [path for path in Path(os.environ["TMPDIR"]).iterdir() if path.name[:5] != "pymp-"]


def test_the_command_passes_over_what_it_cannot_use_and_leaves_nothing_behind(folder, home):
    folder.write("notes.json", "{}")
    as_claude(folder.root / "no\x1b[31msteps.jsonl", [])
    folder.write("run.jsonl", folder.read("run.jsonl") + b"{broken\n")
    before = set(folder.root.iterdir())
    printed = folder.memex("eval", "replay", ".", "run.jsonl", "--budget", "6000", "--json")
    assert [(row["policy"], row["runs"]) for row in printed.json] == [(p, 1) for p in POLICIES]
    assert {"cost_ratio", "peak_tokens", "far_needs_in_view", "edit_reach"} < set(printed.json[0])
    for words in ("notes.json is in no known", "no steps", "damaged line 54", "is a floor"):
        assert words in printed.err
    assert "\x1b" not in printed.err
    assert set(folder.root.iterdir()) == before and not list(home.iterdir())
    assert not left_behind()


@pytest.mark.slow
def test_with_no_path_it_replays_this_repository_and_can_draw(project, home):
    path = home / ".claude/projects/p/run.jsonl"
    path.parent.mkdir(parents=True)
    as_claude(path, idle(2), task="<system-reminder>" + "word " * 3000)  # It cannot be shortened.
    path.write_text(path.read_text().replace('"/r"', f'"{project.root}"'))
    flags = ["--policy", "window", "--budget", "2500", "--plot", "p.svg"]
    printed = project.memex("eval", "replay", *flags)
    assert printed.out.splitlines()[2].split()[0] == "window" and b"<svg" in project.read("p.svg")
    assert "window could not fit 1 request" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jsonl"], "There is no file"),
        (["empty"], "no recording in a known format"),
        (["run.jsonl", "notes.json"], "notes.json is in no known format"),
        (["idle.jsonl"], "no recording has a step"),
        (["run.jsonl", "--budget", "900"], "give a --budget of"),
        (["run.jsonl", "--policy", "mask,indxed"], "Did you mean indexed"),
        (["run.jsonl", "--plot", "p.txt"], "must end in"),
        (["run.jsonl", "--plot", "folder.png"], "not a regular file"),
        (["run.jsonl", "--plot", "absent/p.png"], "no folder absent"),
        ([], "No session of this repository"),
    ],
)
def test_wrong_input_is_named(folder, arguments, message):
    (folder.root / "empty").mkdir()
    (folder.root / "folder.png").mkdir()
    folder.write("notes.json", "{}")
    as_claude(folder.root / "idle.jsonl", [])
    printed = folder.memex("eval", "replay", *arguments, code=2)
    assert message in printed.err and not printed.out


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_it_and_removes_the_scratch_store(folder, number):
    as_claude(folder.root / "run.jsonl", idle(2000))
    process = folder.start("eval", "replay", "run.jsonl")
    assert b"2,000 steps" in process.stderr.readline()
    process.send_signal(number)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, b"") and b"Interrupted" in err
    assert not left_behind()


@pytest.mark.slow
def test_a_closed_pipe_is_no_crash_and_loses_no_plot(folder):
    process = folder.start("eval", "replay", "run.jsonl", "--policy", "full", "--plot", "p.svg")
    process.stdout.close()
    assert b"memex:" not in process.stderr.read() and process.wait() == 1
    assert b"<svg" in folder.read("p.svg")


def test_a_plot_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"\.\[eval\]"):
        plots.check_path(tmp_path / "p.png")

import os

import pytest

from memex_cli.events import JobEnded
from memex_cli.sandbox import process
from memex_cli.tools import shell as shell_module
from tests.support.harness import git, running
from tests.support.script import call, releasing, shell


async def test_output_errors_and_exit_code_in_the_order_printed(project):
    run = await project.run(shell("echo out; echo err >&2; echo more; exit 3"))
    [output] = run.outputs
    assert (output.exit_code, output.failed, run.data(0)) == (3, True, b"out\nerr\nmore\n")
    assert output.header == "[s1.5 | exit 3 | 3 lines, 13 B]"


async def test_a_detached_child_does_not_hold_the_call(project, sleep):
    still_there = lambda request: "Yes." if running(sleep) else shell("false")  # noqa: E731
    run = await project.run(shell(f"setsid {sleep} & echo ok"), still_there)
    assert [(output.status, output.preview) for output in run.outputs] == [("exit 0", "ok\n")]


@pytest.mark.slow
async def test_a_timeout_ends_the_whole_group_and_keeps_the_output(project, sleep):
    gone = lambda request: shell("false") if running(sleep) else "Gone."  # noqa: E731
    run = await project.run(shell(f"(trap '' TERM; echo hi; {sleep}) & wait", timeout=1), gone)
    assert [output.status for output in run.outputs] == ["timed out after 1 s"]
    assert run.data(0) == b"hi\n"


async def test_nothing_waits_for_a_pager_or_input(project, monkeypatch):
    monkeypatch.setenv("PAGER", "sleep 60")
    git(project.root, "config", "core.pager", "sleep 60")
    git(project.root, "commit", "--allow-empty", "-m", "first words")
    run = await project.run(shell("git --paginate log; cat; read x </dev/tty", timeout=30))
    assert run.outputs[0].status == "exit 1" and b"first words" in run.data(0)


async def test_any_bytes_are_archived_exactly_and_shown_as_text(project):
    project.write(os.fsdecode(b"caf\xb0.txt"), "")
    run = await project.run(shell(r"printf 'a\xb0\x00\xff'"), shell("printf %s caf*"))
    assert (run.data(0), run.data(1)) == (b"a\xb0\x00\xff", b"caf\xb0.txt")
    assert [output.preview for output in run.outputs] == [r"a\xb0\x00\xff", r"caf\xb0.txt"]


@pytest.mark.slow
async def test_one_fatal_line_in_100000_is_previewed_searched_and_grepped(project):
    noise = 'awk \'{print NR==50000 ? "FATAL: disk melted" : "error count " NR}\''
    run = await project.run(
        shell(f"seq 100000 | {noise}"),
        call("search_experience", query="FATAL"),
        call("read_experience", index="s1.5", grep="FATAL"),
    )
    preview, found, grepped = (output.preview for output in run.outputs)
    assert "49999 left out]\nFATAL: disk melted\n[… lines 50001:" in preview
    assert preview.startswith("error count 1\n") and preview.endswith("error count 100000")
    assert found.startswith("s1.5 ") and "line 50000):\nFATAL: disk melted" in found
    assert grepped == "50000:FATAL: disk melted\n"


async def test_output_past_the_limit_keeps_both_ends_and_says_so(project, monkeypatch):
    monkeypatch.setattr(process, "OUTPUT_LIMIT", 1000)
    run = await project.run(shell("seq 100000"))
    assert run.outputs[0].incomplete and "incomplete" in run.outputs[0].header
    assert run.data(0).startswith(b"1\n2\n") and run.data(0).endswith(b"\n100000\n")
    assert b"587,895 bytes not kept" in run.data(0)


async def test_a_job_gives_only_new_output_under_new_indices(project):
    run = await project.run(
        shell("echo one; until [ -e go ]; do sleep 0.02; done; echo two; exit 4", background=True),
        shell("true"),
        releasing(project.root / "go", call("job", index="s1.5", wait=30)),
        call("job", index=5),
    )
    assert run.outputs[0].running and 'job(index="s1.5"' in run.outputs[0].hint
    assert run.data(0) + run.data(2) == b"one\ntwo\n" and run.data(3) == b""
    assert run.outputs[2].status == "exit 4"


async def test_a_slow_command_becomes_a_job_that_can_be_stopped(project, sleep, monkeypatch):
    monkeypatch.setattr(shell_module, "PATIENCE_SECONDS", 0.1)
    run = await project.run(
        shell(sleep), call("job", index="5", stop=True), call("job", index="77")
    )
    assert [output.status for output in run.outputs] == ["still running", "stopped", "error"]


async def test_jobs_end_with_the_run_and_their_unread_output_is_kept(project, sleep):
    late = f"until [ -e go ]; do sleep 0.02; done; echo late; touch said; {sleep}"
    run = await project.run(
        shell(late, background=True),
        shell(f"{sleep} >/dev/null 2>&1 & touch go; until [ -e said ]; do sleep 0.02; done"),
    )
    assert not running(sleep)
    with project.store() as store:
        assert store.evidence(run.of(JobEnded)[0]) == b"late\n"


async def test_commands_do_not_see_providers_keys(project, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "HF_TOKEN", "SHOP_API_KEY", "ORDINARY"):
        monkeypatch.setenv(name, "value")
    command = 'echo "$ANTHROPIC_API_KEY,$HF_TOKEN,$SHOP_API_KEY,$ORDINARY"'
    run = await project.run(shell(command), keep_env=("SHOP_API_KEY",))
    assert run.data(0) == b",,value,value\n"


async def test_the_shell_works_after_its_folder_is_removed(project):
    project.root = project.write("sub/f", "").parent
    run = await project.run(shell("cd .. && rm -r sub"), shell("basename $PWD"))
    assert run.data(1) == b"sub\n"


async def test_a_command_that_is_too_long_is_refused_with_the_limit(project):
    run = await project.run(shell(f"echo {'x ' * 60_000} >a"), shell(f"echo {'x ' * 70_000} >b"))
    assert not run.outputs[0].failed and "126,000 bytes" in run.outputs[1].preview

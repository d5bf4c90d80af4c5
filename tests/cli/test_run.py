"""`memex run`, as a user or a script meets it."""

import os
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.harness import Project, running, wait_until
from tests.support.script import call, shell
from tests.support.server import Fault


def test_progress_goes_to_stderr_and_the_answer_to_stdout(project, serve):
    server = serve(shell("echo hi >made; cat made"), "All **done**.")
    printed = project.memex("run", "Make", "it", "--yes", *server.flags())
    assert printed.out == "All **done**.\n"
    for words in ("openai/test", "Step 1 · context", "echo hi", "s1.6 exit 0", "changed: made"):
        assert words in printed.err
    assert "memex show s1.6" in printed.err and "\x1b" not in printed.err


def test_json_is_one_event_a_line(project, serve):
    server = serve(shell(r"printf '\xff\xe2\x80\xa8'"))
    events = project.memex("run", "Go", "--yes", "--json", *server.flags()).events
    assert [event["index"] for event in events] == [f"s1.{n + 1}" for n in range(len(events))]
    assert {"user_message", "reply"} < {event["type"] for event in events}
    assert [event["tool"] for event in events if event["type"] == "tool_result"] == ["shell"]
    assert events[-1].items() >= {"type": "stopped", "reason": "done", "session": "s1"}.items()


def test_the_task_can_come_from_standard_input_or_a_file(project, serve):
    server = serve()
    project.write("task.txt", "Réparer\r\ntout".encode("utf-16"))
    project.memex("run", "-", *server.flags(), stdin=b"From a pipe")
    project.memex("run", "--file", "task.txt", *server.flags())
    assert "From a pipe" in server.seen[0].text and "Réparer\ntout" in server.seen[1].text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "The task is empty"),
        ([" "], "The task is empty"),
        (["--file", "absent"], "Cannot read absent"),
        (["Go", "--budgte", "1"], "--budget"),
        (["Go", "--budget", "0"], "--budget must be"),
        (["Go", "--max-cost", "nan"], "--max-cost must be"),
        (["Go", "--policy", "indexd"], "Did you mean indexed"),
        (["Go", "--add-dir", "absent"], "is not a folder"),
        (["Go", "--yes", "--approve", "ask"], "contradicts"),
        (["Go", "--model", "claude-sonet-5-5"], "claude-sonnet-5-5"),
        (["Go", "--model", "openai/x", "--api-base", "localhost"], "must be an address"),
    ],
)
def test_wrong_usage_exits_2_and_records_nothing(project, arguments, words):
    assert words in project.memex("run", *arguments, code=2).err
    assert not project.repository.store.exists()


@pytest.mark.parametrize(
    ("steps", "flags", "code", "words"),
    [
        ([Fault(401)], [], 2, "key in the environment"),
        ([Fault(400, "Bad luck.")], [], 1, "Bad luck."),
        ([shell("true")], ["--max-steps", "1"], 3, "--max-steps"),
    ],
)
def test_each_stop_has_its_exit_code_and_says_why(project, serve, steps, flags, code, words):
    printed = project.memex("run", "Go", "--yes", *flags, *serve(*steps).flags(), code=code)
    assert words in printed.err and printed.out == ""
    assert project.memex("show", "s1.2", "--raw").out == "Go"


def test_an_address_where_nothing_listens(project, serve, monkeypatch):
    monkeypatch.setenv("MEMEX_RETRIES", "0")
    server = serve()
    server.shutdown()
    server.server_close()
    assert server.url in project.memex("run", "Go", *server.flags(), code=1).err


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_the_command_and_keeps_its_output(project, serve, sleep, number):
    server = serve(shell(f"echo partial; touch started; {sleep}"))
    with project.start("run", "Go", "--yes", *server.flags()) as process:
        wait_until((project.root / "started").exists)
        process.send_signal(number)
        assert b"Interrupted" in process.communicate()[1]
    assert process.returncode == 130 and not running(sleep)
    assert project.memex("show", "s1.6", "--raw").raw == b"partial\n"


@pytest.mark.parametrize("git_program", [True, False])
def test_outside_git_the_store_is_in_the_folder(tmp_path, serve, monkeypatch, git_program):
    if not git_program:
        monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    server = serve(call("write_file", path="a", content="x"), shell("echo plain"))
    printed = Project(tmp_path).memex("run", "Go", "--yes", *server.flags())
    assert (tmp_path / ".memex" / "memex.db").exists() and "changed: a" in printed.err


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_keeps_what_was_recorded(project, serve):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    server = serve(shell("echo kept"), shell("head -c 3000000 /dev/urandom"), shell("touch late"))
    printed = project.memex("run", "Go", "--yes", *server.flags(), code=1, preexec_fn=limit)
    assert "Check that the disk has space" in printed.err and not (project.root / "late").exists()
    assert project.memex("show", "s1.6", "--raw").out == "kept\n"


def test_a_store_that_cannot_be_made(project, serve):
    project.write(".git/memex", "in the way")
    assert "Cannot use the store" in project.memex("run", "Go", *serve().flags(), code=1).err


@pytest.mark.slow
def test_a_reader_that_goes_away_stops_the_run(project, serve):
    server = serve(*[shell("true")] * 500)
    with project.start("run", "Go", "--yes", "--json", *server.flags()) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert project.memex("sessions", "--json").json[0]["state"] == "interrupted"


def test_escape_codes_and_markup_are_shown_as_text(project, serve):
    nasty = "\x1b]0;title\x07 [/] [bold]list[int]"
    server = serve(shell(f"echo '{nasty}'; false"), nasty)
    ran = project.memex("run", nasty, "--yes", *server.flags())
    commands = [["show", "6"], ["log"], ["sessions"], ["context"], ["search", "title"]]
    for text in (ran.out, ran.err, *(project.memex(*command).out for command in commands)):
        assert "[/] [bold]list[int]" in text and not {"\x1b", "\x07"} & set(text)


@pytest.mark.slow
def test_a_flood_of_output_takes_bounded_memory(project, serve):
    server = serve(shell("yes 0123456789 | head -c 300000000"), shell("yes"))
    with project.start("run", "Go", "--yes", *server.flags(), stderr=subprocess.DEVNULL) as process:
        # The system's own peak would start at the size of pytest, which may have loaded torch.
        watched, peak = psutil.Process(process.pid), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, watched.memory_info().rss)
            time.sleep(0.01)
    assert process.returncode == 0 and 0 < peak < 600_000_000  # It printed 1.3 GB.
    assert "incomplete: kept 16 MB of 300 MB" in server.seen[1].text
    assert "stopped after printing 1.0 GB" in server.seen[2].text


def test_the_demo_starts_failing_and_is_checked(project, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = serve("Done.", call("edit_file", path="shop.py", old="+ discount", new="- discount"))
    printed = project.memex("demo", "--yes", *server.flags())
    assert printed.err.index("check: exit 1") < printed.err.index("check: exit 0")
    ending = printed.err.partition("Files changed: shop.py")[2]
    assert "+    return subtotal(items) - discount" in ending and ending.endswith(" tui\n")
    folder, index = re.search(r"\$ memex -C (\S+) show (\S+)", ending).groups()
    assert "30 != 20" in ending and "30 != 20" in project.memex("-C", folder, "show", index).out


def test_a_demo_that_only_plans_has_no_change_to_show(project, serve):
    printed = project.memex("demo", "--plan", *serve("Plan: mend it.").flags())
    assert "What the agent changed" not in printed.err


def test_the_demo_is_not_done_if_its_test_was_changed(project, serve):
    server = serve(call("edit_file", path="test_shop.py", old="), 20)", new="), 30)"))
    printed = project.memex("demo", "--yes", *server.flags(), code=1)
    assert "test_shop.py was changed" in printed.err and "s1: failed" in printed.err


@pytest.mark.slow
def test_a_name_that_the_locale_cannot_spell_fails_only_its_call(project, serve):
    calls = [call("write_file", path="é.txt", content="x"), call("read_file", path="é.txt")]
    calls += [shell("echo é >é.txt; cat é.txt"), call("remember", text="It is in docs/é.txt")]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    flags = serve(*calls, "Done.").flags()
    printed = project.memex("run", "Write it.", "--yes", *flags, env=ascii_only)
    assert printed.out == "Done.\n" and project.read("é.txt") == "é\n".encode()

"""The commands that read the store."""

import subprocess
import sys

import pytest
from rich.cells import cell_len

from memex_cli import __version__
from memex_cli.cli.app import COMMANDS
from memex_cli.cli.output import table
from tests.support.script import call, shell

pytestmark = pytest.mark.usefixtures("no_sandbox")


@pytest.fixture
def worked(project):
    project.write("notes.txt", "one\ntwo getUserName\nthree\n")
    steps = [shell(r"printf 'a\xb0\x00\xff'"), call("read_file", path="notes.txt", lines="2:3")]
    project.play(*steps, task="First task")
    return project


def test_show(worked):
    assert worked.memex("show", "s1.5", "--raw").raw == b"a\xb0\x00\xff"
    assert worked.memex("show", "8", "--lines", "3:3", "--raw").out == "three\n"
    assert worked.memex("show", "8", "--grep", "User").out.endswith("\n2:two getUserName\n")
    assert worked.memex("show", "5", "--json").json["text"] == r"a\xb0\x00\xff"
    worked.write("notes.txt", "other")
    assert "notes.txt has changed since" in worked.memex("show", "8").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["show", "s1.99"], "The nearest is s1."),
        (["show", "s9.1"], "The latest is s1"),
        (["show", "8", "--lines", "x"], "not a line range"),
        (["show", "8", "--grep", "("], "not a regular expression"),
        (["log", "nonsense"], "no session"),
        (["context", "--step", "9"], "has no step 9"),
        (["-C", "absent", "sessions"], "Cannot change to absent"),
    ],
)
def test_a_wrong_argument_exits_2(worked, arguments, words):
    assert words in worked.memex(*arguments, code=2).err


def test_lists_print_one_array(worked):
    [hit] = worked.memex("search", "UserName", "--json").json
    assert (hit["index"], hit["snippet"], hit["line"]) == ("s1.8", "two getUserName", 2)
    [session] = worked.memex("sessions", "--json").json
    assert (session["session"], session["state"], session["steps"]) == ("s1", "done", 3)
    assert worked.memex("log", "s1", "--json").json[1]["text"] == "First task"


@pytest.mark.slow
def test_context_is_what_was_sent(project, serve):
    server = serve(shell("echo one"), shell("echo two"))
    project.memex("run", "Go", "--yes", *server.flags())
    shown = project.memex("context", "--step", "2", "--json").json
    sent = [message["content"] or "" for message in server.seen[1].body["messages"]]
    assert [shown["system"], *(message["text"] for message in shown["messages"])] == sent


@pytest.mark.slow
def test_reading_creates_no_store(project):
    assert project.memex("sessions", "--json").json == []
    assert project.memex("search", "word", "--json").json == []
    assert "no sessions here yet" in project.memex("show", "1", code=2).err
    assert not project.repository.store.parent.exists()


def test_init_keeps_existing_settings(project):
    project.memex("init")
    assert b"# budget = " in project.read(".memex.toml") and project.repository.store.exists()
    project.write(".memex.toml", "budget = 9000")
    assert "Kept" in project.memex("init").out and project.read(".memex.toml") == b"budget = 9000"


def test_version(project):
    assert project.memex("--version").out == f"memex {__version__}\n"


def imported_by(project, *arguments):
    probe = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    command = [
        sys.executable,
        "-c",
        f"{probe}; from memex_cli.__main__ import main; main()",
        *arguments,
    ]
    done = subprocess.run(command, cwd=project.root, capture_output=True, check=True, text=True)
    return set(done.stderr.split())


def test_help_imports_no_heavy_library(project):
    imported = imported_by(project, "--help")
    assert "typer" in imported and not imported & {"litellm", "textual", "torch", "openai", "acp"}


@pytest.mark.slow
def test_show_imports_no_other_command_and_nothing_that_a_run_needs(worked):
    imported = imported_by(worked, "show", "s1.5", "--lines", "1:2")
    places = [place for topic in COMMANDS.values() for place in topic.values()]
    commands = {f"memex_cli.cli.{place.partition(':')[0]}" for place in places}
    assert imported & commands == {"memex_cli.cli.evidence"}
    slow = {"asyncio", "rich", "git", "filelock", "tiktoken", "numpy", "pandas"}
    assert not imported & {
        *slow,
        "litellm",
        "textual",
        "torch",
        "openai",
        "memex_cli.session.build",
    }


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_file_in_another_encoding_is_found_by_its_words(project, monkeypatch, encoding):
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")
    project.write("notes.txt", "un été à noël\n".encode(encoding))
    project.play(call("read_file", path="notes.txt"))
    [hit] = project.memex("search", "noël", "--json").json
    assert (hit["index"], hit["snippet"].strip()) == ("s1.5", "un été à noël")


@pytest.mark.parametrize("columns", [24, 40, 80])
def test_a_table_fits_the_terminal_with_wide_characters(columns, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    table([["s1", "日本", "done", "日本語" * 30], ["s10", "x", "interrupted", "short"]])
    lines = capsys.readouterr().out.splitlines()
    assert max(map(cell_len, lines)) == columns and lines[-1].endswith("short")


def test_an_interruption_while_the_command_loads_is_quiet(project, tmp_path, monkeypatch):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    process = project.start("sessions")
    assert process.communicate() == (b"", b"") and process.returncode == 130

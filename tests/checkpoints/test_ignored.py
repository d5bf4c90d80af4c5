"""Ignored files: those kept by hand are saved, and the loss of any other is named."""

import sqlite3
from contextlib import closing

import pytest

from memex_cli.checkpoints import ignored
from memex_cli.checkpoints.birthtime import birth_of
from memex_cli.checkpoints.shadow import Version
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.events import FilesChanged
from tests.support.harness import Project, git
from tests.support.rewinding import state, undo
from tests.support.script import call, shell, together


def saved(project):
    with project.store():
        snapshots = Snapshots(project.repository)
        return set(snapshots.shadow.files(snapshots.take().tree))


def test_what_people_keep_is_saved_and_what_tools_make_is_not(project):
    kept = {".gitignore", ".env", "web/.env.local", "notes/todo.md", ".idea/a.xml", "short.log"}
    made = ["web/node_modules/a/b.js", "py311/pyvenv.cfg", "py311/lib/x.py", "target/debug/x"]
    made += ["src/__pycache__/a.pyc", "src/a.o", ".mypy_cache/x", "dist/a.js", "web/.next/a"]
    for name in (*kept, *made):
        project.write(name, "x")
    project.write(".gitignore", "*\n")
    project.write("long.log", "x" * 2_000_000)
    assert saved(project) == kept


def test_a_secret_beside_tracked_build_scripts_is_saved(project):
    project.write(".gitignore", ".env\n")
    project.write("build/deploy.sh", "")
    project.write("build/.env", "x")
    assert "build/.env" in saved(project)


@pytest.mark.parametrize(
    "command",
    [
        "mv .env .env.bak",
        "mv .env env.txt; echo B=2 >>env.txt",
        ": >.gitignore; sed -i s/ONLY/ONE/ .env",
        "rm .gitignore; touch new",
        "mv data data2",
        "cp .env .env.local",
        "git stash -qa",
    ],
)
def test_a_change_to_an_ignored_file_is_undone_exactly(project, command):
    git(project.root, "config", "user.email", "agent@example.invalid")
    git(project.root, "commit", "--allow-empty", "-m", "first")
    project.write(".gitignore", ".env*\n/data/\n")
    project.write(".env", "ONLY=copy\n")
    project.write("data/x", "mine")
    before = state(project.root)
    project.play(shell(command))
    assert state(project.root) != before
    assert not undo(project)[0].unsaved and state(project.root) == before


def test_ignored_files_that_a_program_leaves_are_no_change_wherever_the_rule_is(project, home):
    project.write(".git/info/exclude", "local")
    Project(home).write(".gitconfig", "[core]\nexcludesFile = ~/ignore")
    Project(home).write("ignore", "global")
    project.write("make.sh", "touch local global a")
    assert [e.files for e in project.play(shell("sh make.sh")).of(FilesChanged)] == [("a",)]


def test_a_generated_file_is_covered_once_a_file_tool_writes_it(project):
    project.write(".gitignore", "dist/\n")
    project.write("dist/old", "mine")
    edit = call("edit_file", path="dist/old", old="mine", new="x")
    project.play(together(edit, call("write_file", path="dist/new", content="x")))
    _, index = undo(project)
    assert project.read("dist/old") == b"mine" and not (project.root / "dist/new").exists()
    undo(project, index.number)
    assert project.read("dist/old") == project.read("dist/new") == b"x"


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("mv dist/a a.txt", "a.txt"),
        ("mv dist/a a.txt; echo more >>a.txt; rm other", "a.txt"),
        ("mv dist moved", "moved/a"),
        (": >.gitignore; sed -i s/y/Y/ dist/a", "dist/a"),
    ],
)
def test_undo_keeps_the_only_copy_of_a_file_that_was_out_of_sight(project, command, kept):
    if not birth_of(path := project.write("dist/a", "only copy\n"), path.stat()):
        pytest.skip("this file system does not say when a file was made")
    project.write(".gitignore", "dist/\n")
    project.write("other", "x")
    project.play(shell("sleep 0.05"), shell(command))
    assert undo(project)[0].unsaved == [kept] and project.read(kept).startswith(b"onl")


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("rm -r data", ("data/",)),
        ("rm data/sub/f", ("data/", "data/sub/f")),
        ("find data -name 3 -delete", ("data/",)),
        ("sh -c 'cd data/sub && find . -type f | xargs rm'", ("data/",)),
        ("touch data/new", ()),
        ("rm -r dist; mkdir dist", ("dist/",)),
        ("rm -r dist", ("dist/",)),
        ("rm -r dist; mkdir dist; touch dist/b", ()),
        ("rm -r __pycache__", ()),
    ],
)
def test_a_loss_among_what_is_left_out_is_named(project, monkeypatch, command, lost):
    monkeypatch.setattr(ignored, "MOST_FILES", 5)
    project.write(".gitignore", "data/\ndist/\n.env\n__pycache__/\n")
    for name in (".env", "dist/a", "__pycache__/a", "data/sub/f", *(f"data/{n}" for n in range(9))):
        project.write(name, "x")
    assert saved(project) == {".env", ".gitignore"}
    assert project.play(shell(command)).stop.lost == lost


def test_output_that_the_run_made_and_removed_is_no_loss(project):
    project.write(".gitignore", "dist/\n")
    assert project.play(shell("mkdir dist; touch dist/a"), shell("rm -r dist")).stop.lost == ()


def test_a_scratch_file_of_the_runs_own_is_no_loss(project, tmp_path):
    if not birth_of(tmp_path, tmp_path.stat()):
        pytest.skip("this file system does not say when a file was made")
    scratch = tmp_path / "scratch"
    steps = [f"sleep 0.05; echo x >{scratch}", f"echo other >{scratch}", f"rm {scratch}"]
    assert project.play(*map(shell, steps), sandbox="off").stop.lost == ()


def test_a_long_log_that_is_emptied_is_named(project):
    project.write(".gitignore", "*.log\n")
    project.write("results.log", "x" * 2_000_000)
    project.write("clear.sh", ": >results.log")
    assert project.play(shell("sh clear.sh")).stop.lost == ("results.log",)


def test_a_change_that_is_still_in_a_databases_journal_is_undone(project):
    def query(sql):
        with closing(sqlite3.connect(project.root / "dev.db")) as database:
            return database.execute(sql).fetchall()

    project.write(".gitignore", "dev.db*\n")
    query("pragma journal_mode = wal")
    query("create table users as select 1")
    drop = "sqlite3.connect('dev.db').execute('drop table users'), os._exit(0)"
    project.write("migrate.py", f"import os, sqlite3\n{drop}\n")
    project.play(shell("python3 migrate.py"))
    assert "dev.db-wal" in undo(project)[0].writes and query("select * from users") == [(1,)]


def test_a_loss_outside_the_repository_is_named(project, tmp_path):
    other = Project(tmp_path).write("other/notes", "mine")
    run = project.play(shell(f"echo x >{other}; touch {other}2"), add_dir=[str(other.parent)])
    assert run.stop.lost == (str(other),)


def test_new_ignored_files_are_not_compared_with_each_other(project, monkeypatch):
    compared = []
    monkeypatch.setattr(
        Version, "__eq__", lambda a, b: compared.append(a) or vars(a) == (b and vars(b))
    )
    project.write(".gitignore", "public/\n")
    project.write("make.sh", "mkdir public; for n in $(seq 200); do echo $n >public/$n; done")
    assert project.play(shell("sh make.sh")).of(FilesChanged) == []
    assert len(compared) < 2000


@pytest.mark.parametrize("is_first", [True, False])
def test_what_a_nested_repository_tracks_is_saved_though_it_is_ignored(project, is_first):
    project.write("sub/.gitignore", "dist/\n")
    project.write("sub/dist/x.js", "built")
    git(project.root / "sub", "init", "-q")
    if not is_first:
        assert "sub/dist/x.js" not in saved(project)
    git(project.root / "sub", "add", "-f", "dist/x.js")
    assert "sub/dist/x.js" in saved(project)


def test_a_name_that_windows_reserves_and_a_groups_file_come_back(project):
    project.write("git~1", "mine")
    project.write("shared", "ours").chmod(0o640)
    project.play(shell("rm git~1 shared"))
    undo(project)
    assert project.read("git~1") == b"mine"
    assert not (project.root / "shared").stat().st_mode & 0o004

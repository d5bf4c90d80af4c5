"""What checkpoints cover, tried by undoing it."""

import os
import shutil

import pytest

from memex_cli.checkpoints import ignored
from memex_cli.checkpoints.birthtime import birth_of
from memex_cli.errors import CheckpointError
from memex_cli.events import FilesChanged
from tests.support.harness import Project, git, wait_until
from tests.support.rewinding import state, undo
from tests.support.script import call, shell


@pytest.fixture
def varied(project):
    project.write(".gitattributes", "* text=auto eol=lf\n")
    project.write(".gitignore", "*.log\n")
    for name in ("crlf", "tracked.log", "dir/a", "*", os.fsdecode(b"caf\xe9 \n"), "nested/inner"):
        project.write(name, b"one\r\n\0two\r\n")
    project.write("script", "").chmod(0o755)
    project.write("private", "").chmod(0o600)
    (project.root / "link").symlink_to("./dir/")
    git(project.root / "nested", "init", "-q")
    git(project.root, "add", "-f", "tracked.log", "crlf")
    return project


@pytest.mark.parametrize(
    "command",
    [
        'for f in crlf tracked.log caf* nested/inner; do echo x >>"$f"; done',
        "rm -r crlf tracked.log dir caf* link script private '*' nested/inner",
        "chmod -x script; chmod +x crlf",
        "rm -r dir link crlf; echo x >dir; echo y >link; mkdir crlf; touch crlf/f",
        "mv dir moved; ln -s moved dir; ln -sf script crlf",
        "git init -q fresh; touch fresh/f; mkdir -p a/b; touch a/b/c",
        "mkdir many; cd many; for n in $(seq 300); do echo $n >$n; done",
    ],
)
def test_any_change_is_undone_exactly_and_so_is_the_undo(varied, command):
    before = state(varied.root)
    run = varied.play(shell(command))
    after = state(varied.root)
    assert not run.outputs[0].failed and not run.warnings and after != before
    _, index = undo(varied)
    assert state(varied.root) == before
    undo(varied, index.number)
    assert state(varied.root) == after


def test_the_users_git_directory_is_untouched(varied):
    git(varied.root, "commit", "-m", "first")
    varied.write(".git/hooks/post-index-change", "#!/bin/sh\ntouch hooked").chmod(0o755)
    before = state(varied.root / ".git", "memex")
    varied.play(shell("echo x >>crlf"))
    assert undo(varied)[1] and state(varied.root / ".git", "memex") == before
    assert not (varied.root / "hooked").exists()


def test_it_works_outside_git(tmp_path):
    project = Project(tmp_path)
    run = project.play(shell("mkdir node_modules; touch a node_modules/b"))
    assert run.of(FilesChanged)[0].files == undo(project)[0].events[0].files == ("a",)
    assert not (tmp_path / "a").exists()


def test_large_files_are_named_and_left_alone(project, monkeypatch):
    monkeypatch.setattr(ignored, "LARGEST_FILE", 100)
    project.write("shrinks", "x" * 200)
    project.write("still", "x" * 200)
    project.play(shell("echo small >shrinks; seq 100 >large; touch a"))
    plan, _ = undo(project)
    assert (plan.writes, plan.unsaved) == (["a"], ["large", "shrinks"])


@pytest.mark.parametrize("lost", ["checkpoints", "one blob"])
def test_a_missing_snapshot_is_refused_and_changes_nothing(project, lost):
    project.write("a", "first")
    project.write("b", "second")
    project.play(shell("echo x >a; echo x >b"))
    folder = project.repository.store.with_name("checkpoints")
    blob = git(project.root, "hash-object", project.write("../copy", "second"))
    shutil.rmtree(folder if lost == "checkpoints" else folder / "objects" / blob[:2])
    with pytest.raises(CheckpointError, match="missing"):
        undo(project)
    assert project.read("a") == project.read("b") == b"x\n"


def test_a_stale_lock_or_a_broken_index_does_not_stop_checkpoints(project):
    project.play(shell("touch a"))
    [index] = project.repository.store.parent.glob("checkpoints/index-*")
    index.write_bytes(b"junk" * 20)
    index.with_suffix(".lock").touch()
    assert project.play(shell("touch b")).of(FilesChanged)[0].files == ("b",)


def test_what_a_job_wrote_is_recorded_when_the_agent_looks_at_it(project):
    def later(request):
        project.write(".git/go", "")
        wait_until((project.root / "made").exists)
        return call("job", index="5", wait=30)

    job = shell("until [ -e .git/go ]; do sleep 0.02; done; touch made", background=True)
    assert project.play(job, later).of(FilesChanged)[0].files == ("made",)


def test_undo_deletes_a_copy_that_kept_the_time_of_its_original(project):
    original = project.write("a", "x")
    os.utime(original, (1000, 1000))  # On macOS this also moves the time of birth.
    if (birth_of(original, original.stat()) or 0) <= original.stat().st_mtime_ns:
        pytest.skip("this file system does not say when a file was made")
    project.play(shell("sleep 0.05"), shell("cp -p a b"))
    assert undo(project)[0].writes == ["b"] and not (project.root / "b").exists()


@pytest.mark.parametrize(
    "command",
    [
        "sed -i.bak s/1/2/ a.py",
        "mv a.py core.py; echo y=2 >>core.py",
        "mv a.py core.py; echo y=2 >>core.py; echo 'from core import *' >a.py",
    ],
)
def test_a_renamed_file_is_undone_though_it_was_edited_or_its_name_taken(project, command):
    project.write("a.py", "first = 1\nsecond = 2\nthird = 3\n")
    before = state(project.root)
    project.play(shell("sleep 0.05"), shell(command))
    assert not undo(project)[0].unsaved and state(project.root) == before


@pytest.mark.slow
def test_a_private_file_lost_in_a_crash_stays_private_though_a_session_is_forgotten(project, serve):
    (key := project.write("key", "secret")).chmod(0o600)
    project.play(shell("touch a"))
    with project.start("run", "Go", "--yes", *serve(shell("rm key; sleep 60")).flags()) as process:
        wait_until(lambda: not key.exists())
        process.kill()
    project.memex("forget", "s1", "--yes")
    project.memex("undo", "--yes")
    assert key.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "command",
    [
        "rm crlf 2>/dev/null script",
        "true && rm <&- crlf 2>&1 script",
        "tee <<END >/dev/null crlf\nx\nEND",
        "cp crlf script <<<x",
        "echo x >& crlf",
        "echo x 10>crlf",
        "sed -i -e's/one/1/' crlf",
        "sed -i --expression=s/one/1/ crlf",
        "sed crlf -i -Ee s/one/1/",
        "sed --in-pl=.old s/one/1/ crlf",
        "sed -i'old-*' s/one/1/ crlf",
        "rm -- -x",
        "mv -- crlf -x",
        "rm dir/[^b]*",
        "rm dir/[[:lower:]]",
        "cp -b script crlf",
        "mv --suffix=.old script crlf",
        "cp -tdir crlf script",
        "ln -s dir/a",
    ],
)
def test_a_file_is_the_commands_however_it_is_named(varied, command):
    varied.write("-x", "one\n")
    before = state(varied.root)
    assert not varied.play(shell(command)).outputs[0].failed and state(varied.root) != before
    undo(varied)
    assert state(varied.root) == before

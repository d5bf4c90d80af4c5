"""A snapshot that skips git must be the one that git would have given."""

import os
import subprocess
import time

import pytest

from memex_cli.checkpoints import ignored, survey
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.checkpoints.survey import Survey
from tests.support.harness import Project, git


@pytest.fixture
def calls(monkeypatch):
    made, real = [], Shadow.git

    def noting(shadow, *arguments, **options):
        made.append(arguments[0])
        return real(shadow, *arguments, **options)

    monkeypatch.setattr(Shadow, "git", noting)
    return made


@pytest.fixture
def varied(project, home):
    project.write(".gitignore", "*.log\n*.o\n/build/\n")
    project.write("src/.gitignore", "hidden\n")
    project.write("cache/.gitignore", "# Made by a tool.\n*\n")
    project.write(".git/info/exclude", "local.pyc\n")
    Project(home).write(".config/git/ignore", "global.pyc\n")
    names = "a local.pyc global.pyc src/hidden src/deep/er/b logs/old/x.log build/out cache/in/c"
    project.write("out/.gitignore", "*\n")
    (project.root / "cache" / "empty").mkdir()
    for name in (*names.split(), "nested/n", "objects/old/x.o", "out/in/d"):
        project.write(name, "one\n")
    (project.root / "empty" / "within").mkdir(parents=True)
    (project.root / "link").symlink_to("a")
    git(project.root / "nested", "init", "-q")
    git(project.root, "init", "-q", "bare")
    project.repository.store.parent.mkdir()
    return project


def settled(project):
    """Return snapshots that have found the files at rest."""
    snapshots = Snapshots(project.repository)
    snapshots.take()
    time.sleep(0.03)
    return snapshots, snapshots.take()


def by_git(project):
    snapshot = Snapshots(project.repository).take()
    return snapshot.tree, snapshot.large


def do(project, command):
    subprocess.run(["bash", "-ec", command], cwd=project.root, check=True)


@pytest.mark.parametrize("most_files", [survey.MOST_FILES, 0])
@pytest.mark.parametrize(
    "command",
    [
        "echo two >src/deep/er/b",
        "cp -p a build/was; echo two >a; touch -r build/was a",
        "chmod +x a",
        "ln -sf local link",
        "rm src/deep/er/b",
        "touch src/deep/new",
        "touch empty/within/new",
        "touch logs/old/new",
        "touch logs/old/new.log",
        "touch cache/in/new",
        "touch cache/empty/new",
        "echo two >src/hidden",
        "touch nested/new",
        "touch bare/new",
        "mv src/deep build/; ln -s ../build/deep src/deep",
        ": >src/.gitignore",
        ": >out/.gitignore",
        "echo '!x.o' >objects/old/.gitignore",
        ": >.git/info/exclude",
        ": >~/.config/git/ignore",
        "git add -f build/out",
    ],
)
def test_a_change_after_a_rest_is_seen(varied, monkeypatch, command, most_files):
    monkeypatch.setattr(survey, "MOST_FILES", most_files)
    snapshots, before = settled(varied)
    do(varied, command)
    after = snapshots.take()
    assert before.tree != after.tree and (after.tree, after.large) == by_git(varied)


@pytest.mark.parametrize(("most_files", "expected"), [(100, []), (0, ["diff-files"])])
def test_files_at_rest_need_no_search(varied, monkeypatch, calls, most_files, expected):
    monkeypatch.setattr(survey, "MOST_FILES", most_files)
    snapshots, before = settled(varied)
    do(varied, "touch build/new out/in/new; echo more >>objects/old/x.o")
    calls.clear()
    after = snapshots.take()
    assert calls == expected and after.tree == before.tree and after.taken >= before.taken


def test_each_of_many_quick_edits_is_seen(varied):
    snapshots, _ = settled(varied)
    trees = set()
    for number in range(10):
        varied.write("a", f"{number:03}\n")
        trees.add(snapshots.take().tree)
    assert len(trees) == 10


def test_a_file_that_changed_within_a_tick_of_the_clock_is_not_vouched_for(tmp_path):
    (tmp_path / "a").write_bytes(bytes(1_000_000))  # Too large to be told by its content.
    changed = (tmp_path / "a").stat().st_ctime_ns
    early = Survey(tmp_path, ["a"], [], changed + 1)
    assert not early.has_same_names()
    later = changed + 3 * 10**9
    assert [early.changed_files(time) for time in (changed, later, later)] == [{"a"}, {"a"}, set()]


def test_a_large_file_stays_named_until_it_shrinks(varied, monkeypatch):
    monkeypatch.setattr(ignored, "LARGEST_FILE", 100)
    varied.write("only/large", "x" * 200)
    snapshots, _ = settled(varied)
    varied.write("a", "x" * 200)
    for _ in range(3):
        time.sleep(0.02)
        assert snapshots.take().large.keys() == {"only/large", "a"}
    varied.write("only/large", "small")
    after = snapshots.take()
    assert after.large.keys() == {"a"} and (after.tree, after.large) == by_git(varied)


@pytest.mark.slow
def test_a_file_that_is_covered_later_is_watched_too(varied):
    snapshots, _ = settled(varied)
    snapshots.cover(path := varied.root / "build" / "out")
    before, status = snapshots.take(), path.stat()
    time.sleep(1.1)  # git compares whole seconds.
    path.write_text("two\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert snapshots.take().tree != before.tree


def test_with_too_many_folders_git_is_asked_as_ever(varied, monkeypatch, calls):
    monkeypatch.setattr(survey, "MOST_WALKED", 2)
    snapshots, before = settled(varied)
    assert snapshots.take().tree == before.tree
    calls.clear()
    varied.write("empty/within/new", "")
    assert snapshots.take().tree != before.tree and "ls-files" in calls


def test_a_file_that_is_too_recent_to_trust_is_told_by_its_content(project, monkeypatch):
    project.write("a", "one")
    monkeypatch.setattr(survey, "_stamp", lambda path, follow=False: (5, 5, 3, 1, 0o100644))
    watching = Survey(project.root, ["a"], [], taken=5)
    assert [watching.changed_files(5) for _ in range(2)] == [{"a"}, set()]
    project.write("a", "two")  # Within one tick of the clock.
    assert [watching.changed_files(5) for _ in range(2)] == [{"a"}, set()]

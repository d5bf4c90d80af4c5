"""Git's own state: what is copied, and what `undo` does with each kind of change to it."""

import os
import shutil
import subprocess

import pytest

from memex_cli.checkpoints import changes, objects
from memex_cli.checkpoints.snapshots import Snapshots
from memex_cli.events import Changed, FilesChanged, GitChanged
from tests.support.harness import Project, git
from tests.support.rewinding import PAUSE, commit, during_the_pause, history, undo, whole
from tests.support.script import shell, text_of


@pytest.mark.parametrize(
    "command",
    [
        "git rebase clean",
        "git rebase main",
        "git merge --no-edit clean",
        "git merge main",
        "git cherry-pick main",
        "git switch main",
        "git checkout --detach main",
        "git checkout --orphan n",
        "git switch --orphan n",
        "git commit --amend -m Other",
        "git reset --soft HEAD~",
        "git branch -f main clean",
        "git tag -d v1",
        "git stash pop",
        "git mv a b",
        "echo two >a; git commit -am Two; git rebase clean",
        "git update-ref -d refs/heads/x",
        "rm -r .git/refs .git/index",
        "echo junk >.git/index",
        "echo junk >.git/refs/heads/main",
        ": >.git/HEAD",
        "sed -i s/both/bath/ .git/index",
        "git merge --squash clean",
        "for b in $(git branch --format='%(refname:short)'); do git branch -f $b v1^0; done",
    ],
)
def test_it_is_undone_exactly(repo, command):
    before = whole(repo)
    run = repo.play(shell(command))
    assert run.of(GitChanged) and not run.warnings and not run.stop.lost
    plan, _ = undo(repo)
    assert not plan.conflicts and whole(repo) == before
    assert undo(repo)[0].is_empty


@pytest.mark.parametrize(
    "command", ["git rebase clean", "git merge main", "git stash pop; git branch -D main"]
)
def test_the_undo_is_reversed_exactly(repo, command):
    repo.play(shell(command))
    after = whole(repo)
    _, index = undo(repo)
    assert whole(repo) != after
    undo(repo, index.number)
    assert whole(repo) == after


@pytest.mark.parametrize(
    "steps",
    [
        "switch -c fix, commit --allow-empty -m Fix, switch x, merge fix, branch -d fix",
        "switch -c fix, switch main, branch -D fix",
    ],
)
def test_head_never_ends_on_a_branch_that_the_agent_made_and_deleted(repo, steps):
    before = whole(repo)
    repo.play(*(shell(f"git {step}") for step in steps.split(", ")))
    undo(repo, since=1)
    assert whole(repo) == before


@pytest.mark.parametrize(
    "steps",
    [
        "git checkout --orphan n; git commit -m New",
        "git checkout --orphan n, git commit -m New",
        "git switch --orphan n, echo new >b; git add b; git commit -m New",
        "git switch --orphan n, git switch main",
    ],
)
def test_head_comes_back_from_a_branch_with_no_history(repo, steps):
    before = whole(repo)
    repo.play(*map(shell, steps.split(", ")))
    plan, _ = undo(repo, since=1)
    assert not plan.conflicts and not plan.doubtful and whole(repo)[1:] == before[1:]


@pytest.mark.parametrize("command", ["git remote remove origin", "echo '[core]' >.git/config"])
def test_lost_settings_come_back_and_added_ones_are_no_change(repo, command):
    git(repo.root, "remote", "add", "origin", "../elsewhere")
    assert not repo.play(shell("git config a.b c"), sandbox="off").of(GitChanged)
    before = repo.read(".git/config")
    repo.play(shell(command), sandbox="off")
    undo(repo, session=2)
    assert repo.read(".git/config") == before


def test_a_repository_made_anew_gives_way_to_the_old_one(repo):
    git(repo.root, "remote", "add", "origin", "../elsewhere")
    before = whole(repo), repo.read(".git/config")
    repo.play(shell("rm -rf .git; git init; git add a; git commit -m New"), sandbox="off")
    undo(repo)
    assert (whole(repo), repo.read(".git/config")) == before


def test_the_users_commits_in_a_new_repository_stay_and_the_old_ones_are_in_reach(repo):
    tip = git(repo.root, "rev-parse", "HEAD").strip()
    repo.play(shell("rm -rf .git"), sandbox="off")
    git(repo.root, "init", "-q")
    commit(repo, "mine", "new\n")
    plan, _ = undo(repo)
    assert plan.conflicts == [".git"] and tip[:12] in str(plan.listing)
    assert git(repo.root, "log", "--format=%s") == "Write mine\n"
    assert git(repo.root, "show", f"{tip}:both") == "ours\n"


def test_commits_and_new_branches_stay_and_are_announced(repo):
    repo.play(shell("echo two >a"), shell("git switch -c new; git commit -am Two"))
    tip = git(repo.root, "rev-parse", "HEAD")
    repo.play(shell("echo three >a; git commit -am Three"))
    plan, _ = undo(repo, session=2)
    assert repo.read("a") == b"two\n" and "keep" in [row[0] for row in plan.listing]
    assert git(repo.root, "rev-parse", "HEAD~") == tip and not plan.git_writes


@pytest.mark.slow
def test_a_move_is_undone_past_the_agents_later_commits_one_step_at_a_time(repo):
    before = whole(repo)
    repo.play(shell("git rebase clean"), shell("echo two >a; git commit -am Two"))
    undo(repo)
    undo(repo)
    assert whole(repo) == before
    assert "moved branch x" in text_of(repo.play(session=1).requests[0])


def test_a_move_that_the_user_has_built_on_stays_with_its_files(repo):
    repo.play(shell("echo two >new"), shell("git rebase clean"))
    commit(repo, "mine", "x")
    tip = git(repo.root, "rev-parse", "HEAD")
    plan, _ = undo(repo, since=1)
    assert plan.conflicts == ["branch x"] and plan.writes == ["new"]
    assert git(repo.root, "rev-parse", "HEAD") == tip and not git(repo.root, "status", "-s")


def test_what_the_user_has_staged_since_stays_staged(repo):
    repo.play(shell("git switch main"))
    repo.write("mine", "x")
    git(repo.root, "add", "mine")
    undo(repo)
    assert git(repo.root, "status", "-sb") == "## x\nA  mine\n"


@pytest.mark.parametrize("command", [PAUSE, "sh script.sh"])
def test_the_users_own_switch_of_branch_stays(repo, command):
    repo.write("script.sh", PAUSE)
    during_the_pause(repo, lambda: git(repo.root, "switch", "-q", "main"))
    repo.play(shell(command))
    after = whole(repo)
    plan, done = undo(repo)
    assert not done and {"both", "upstream"} < set(plan.doubtful) and whole(repo) == after


def test_what_a_script_throws_away_comes_back(repo):
    repo.write("tidy.sh", "git reset --hard HEAD~; git branch -D main; git stash clear")
    before = whole(repo)
    repo.play(shell("sh tidy.sh"))
    undo(repo)
    assert whole(repo) == before


def test_the_summary_leaves_out_what_the_agent_made_and_removed(repo):
    made = "echo x >a; git stash; git branch tmp; git switch main; git init -q scratch"
    run = repo.play(
        shell(made), shell("git switch x; git stash pop; git branch -D tmp clean; rm -rf scratch")
    )
    [line] = changes.git_summary(run.of(Changed))
    assert line.startswith("deleted branch clean")


@pytest.mark.slow
def test_the_diff_holds_the_agents_edit_and_not_upstreams_through_an_undo_and_back(repo):
    def paths():
        return [item["path"] for item in repo.memex("diff", "--json").json]

    run = repo.play(shell("echo two >a; git commit -am Two"), shell("git rebase clean"))
    assert paths() == ["a"]
    moved = next(event.index for event in run.of(FilesChanged) if event.moved)
    assert repo.memex("diff", str(moved.number)).out == repo.memex("diff", moved).out
    _, index = undo(repo)
    assert paths() == ["a"]
    undo(repo, index.number)
    assert paths() == ["a"] and "+++ b/upstream" in repo.memex("diff", "--all").out


def test_a_submodule_comes_back_with_its_unpushed_commit(repo, tmp_path):
    git(tmp_path, "clone", "-q", str(repo.root), "library")
    git(repo.root, "-c", "protocol.file.allow=always", "submodule", "add", "../library", "sub")
    commit(Project(repo.root / "sub"), "unpushed", "x")
    before = whole(repo), history(repo.root / "sub")
    repo.play(shell("rm -rf sub .git/modules"), sandbox="off")
    undo(repo)
    assert (whole(repo), history(repo.root / "sub")) == before


@pytest.mark.slow
def test_a_linked_worktree_undoes_its_own_reset(repo, tmp_path):
    git(repo.root, "worktree", "add", "-q", str(tmp_path / "b"), "main")
    other = Project(tmp_path / "b")
    before = whole(other), whole(repo)
    other.play(shell("git reset --hard HEAD~2; git branch -D clean"))
    undo(other)
    assert (whole(other), whole(repo)) == before


def test_a_repository_with_longer_hashes_comes_back(tmp_path):
    git(tmp_path, "init", "-q", "--object-format=sha256")
    commit(project := Project(tmp_path), "a", "x")
    git(tmp_path, "gc", "-q")
    commit(project, "b", "y")
    before = whole(project)
    project.play(shell("rm -rf .git"))
    undo(project)
    assert whole(project) == before


def test_no_setting_or_hook_of_a_nested_repository_runs(repo, tmp_path):
    nested, mark = Project(repo.root / "nested"), tmp_path / "ran"
    git(repo.root, "clone", "-q", ".", "nested")
    program = nested.write(".git/hooks/reference-transaction", f"#!/bin/sh\ntouch {mark}")
    git(nested.root, "config", "core.fsmonitor", str(program))
    repo.play(shell("git -C nested -c core.fsmonitor= reset --hard HEAD~"))
    program.chmod(0o755)
    assert undo(repo)[0].git_writes and not mark.exists()


def copied(project):
    folder = project.repository.store.with_name("checkpoints") / "history"
    return sum(path.stat().st_size for path in folder.glob("*/objects/*/*"))


@pytest.mark.slow
def test_only_new_objects_are_copied_and_a_repack_is_no_loss(repo):
    commit(repo, "large", os.urandom(300_000))
    repo.play(shell("true"))
    first = copied(repo)
    run = repo.play(
        shell("echo two >a; git commit -am Two; git repack -qadk"), shell("git repack -qadf")
    )
    assert first > 300_000 and 0 < copied(repo) - first < 5000
    before = whole(repo)
    assert [c.kind for c in run.of(GitChanged)[0].changes] == ["advanced"]
    repo.play(shell("rm -rf .git"))
    undo(repo, session=3)
    assert whole(repo)[1:] == before[1:] and git(repo.root, "show", "HEAD:a") == "two\n"


@pytest.mark.slow
def test_an_overwrite_among_many_objects_is_found_by_the_end_of_the_run(repo, monkeypatch):
    monkeypatch.setattr(objects, "LOOKS", 0)
    blob = git(repo.root, "rev-parse", "main:upstream").strip()
    repo.write("spoil.sh", f"cd .git/objects/{blob[:2]}; chmod +w *; echo x 1<>{blob[2:]}")
    before = whole(repo)
    run = repo.play(shell("sh spoil.sh"))
    assert [c.kind for e in run.of(GitChanged) for c in e.changes] == ["pruned"]
    undo(repo)
    assert whole(repo) == before


@pytest.mark.slow
def test_history_past_the_limit_is_named_when_it_is_lost(repo, monkeypatch):
    commit(repo, "large", os.urandom(50_000))
    git(repo.root, "gc", "-q")
    monkeypatch.setattr(objects, "MOST_BYTES", 20_000)
    assert repo.play(shell("git status")).stop.lost == () and copied(repo) == 0
    assert repo.play(shell("rm -rf .git")).stop.lost == (".git/objects/",)


@pytest.mark.slow
def test_forgetting_the_only_session_deletes_the_copy_of_history(repo):
    repo.play(shell("git branch -D main"))
    assert copied(repo)
    repo.memex("forget", "s1", "--yes")
    assert not copied(repo) and repo.play(shell("git tag -d v1")).of(GitChanged)


@pytest.mark.slow
@pytest.mark.parametrize("can_link", [True, False])
def test_with_no_sandbox_the_store_outlives_its_folder(repo, home, monkeypatch, can_link):
    def refuse(*_):
        raise OSError("Invalid cross-device link")

    if not can_link:
        monkeypatch.setattr("pathlib.Path.hardlink_to", refuse)
    before = whole(repo)
    run = repo.play(shell("echo two >a"), shell("rm -rf .git"), shell("echo on"), sandbox="off")
    assert run.stop.reason == "done" and not list(home.rglob("spares/*"))
    assert len(repo.memex("log", "--json").json) == len(run.events)
    undo(repo, since=1)
    assert whole(repo) == before


def test_a_damaged_repository_is_not_taken_for_the_one_around_it(repo):
    git(repo.root, "init", "-q", "inner")
    inner = Project(repo.root / "inner")
    inner.play(shell("rm .git/HEAD"))
    assert inner.repository.root == inner.root and undo(inner)[0].git_writes


def test_a_store_outlives_git_init_in_the_folder_above(tmp_path):
    inner = Project(tmp_path / "inner")
    inner.write("a", "one")
    inner.play(shell("echo two >a"))
    git(tmp_path, "init", "-q")
    undo(inner)
    assert inner.read("a") == b"one"


def test_a_store_that_lies_directly_in_its_folder_is_moved_out_of_git_cleans_way(tmp_path):
    project, folder = Project(tmp_path), tmp_path / ".memex"
    project.play(shell("echo x >a"))
    (folder / "memex.db").unlink()
    for name in ("memex.db", "checkpoints"):
        (folder / "store" / name).rename(folder / name)
    shutil.rmtree(folder / "store")
    project.play()
    subprocess.run("git init -q; git add a; git clean -qfdx", shell=True, cwd=tmp_path, check=True)
    assert undo(project)[0].writes == ["a"]


def test_a_snapshot_at_rest_starts_no_git_for_its_state(repo, monkeypatch):
    with repo.store():
        snapshots = Snapshots(repo.repository)
        first = snapshots.take()
        monkeypatch.setattr("memex_cli.checkpoints.git_state.git_at", pytest.fail)
        assert snapshots.take().git == first.git

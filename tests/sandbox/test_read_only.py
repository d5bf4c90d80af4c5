"""The level at which commands can look, and run checks, but change nothing of the user's."""

import shlex
import sys

import pytest

from memex_cli.errors import SandboxError
from memex_cli.sandbox import seatbelt
from memex_cli.sandbox.home import HomeView
from memex_cli.sandbox.layout import Layout
from tests.support.harness import Project, git, needs_sandbox
from tests.support.shells import open_terminal

PYTHON = shlex.quote(sys.executable)


@needs_sandbox
@pytest.mark.parametrize("access", [None, "network"])
async def test_only_the_private_folders_can_be_written(project, home, tmp_path, access):
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "worktree", "add", "../linked")
    Project(home).write(".config/gh/hosts.yml", "")  # The way to a closed file has its own mounts.
    writes = ["touch made", "git branch made", "git config user.name made", "touch ~/.config/made"]
    async with open_terminal(Project(tmp_path / "linked"), add_dir=("~/.config",)) as terminal:
        terminal.shell.is_read_only = True
        for command in writes:
            output = await terminal.run(command, access=access)
            assert output.failed and "mode is read-only" in output.hint
            assert "access" not in output.hint
        await terminal.passes("touch $TMPDIR/a /tmp/b $XDG_CACHE_HOME/c", access=access)
    assert not [*tmp_path.rglob("made"), *home.rglob("made")]


@needs_sandbox
async def test_git_and_pytest_work(project):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "first")
    project.write("test_a.py", "def test_a(tmp_path):\n    (tmp_path / 'f').touch()\n")
    async with open_terminal(project) as terminal:
        terminal.shell.is_read_only = True
        assert "?? test_a.py" in await terminal.passes("git status -s && git diff && git log")
        pytest_alone = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q"
        assert "1 passed in" in await terminal.passes(pytest_alone)


@needs_sandbox
async def test_it_can_be_turned_on_and_off_beside_a_job_that_writes(project):
    async with open_terminal(project) as terminal:
        await terminal.run("until [ -e /tmp/go ]; do sleep .02; done; touch job", background=True)
        terminal.shell.is_read_only = True
        await terminal.passes("touch /tmp/go; until [ -e job ]; do sleep .02; done", timeout=30)
        await terminal.passes("touch users", access="full")
        assert (await terminal.run("touch models")).failed
        terminal.shell.is_read_only = False
        await terminal.passes("touch models")


async def test_with_no_sandbox_the_command_is_not_run(project):
    async with open_terminal(project, sandbox="off") as terminal:
        terminal.shell.is_read_only = True
        with pytest.raises(SandboxError, match="no sandbox"):
            await terminal.run("touch made")


def test_the_macos_profile_denies_a_repository_even_in_a_scratch_folder(tmp_path):
    root = tmp_path / "T" / "project"
    layout = Layout((root,), tmp_path / "tmp", root / "cache", (), (root.parent,), True)
    _, *parameters, _, profile = seatbelt.command(layout, [], HomeView(), network=False)
    for name, path in (parameter[2:].split("=", 1) for parameter in parameters):
        profile = profile.replace(f'(param "{name}")', path)
    rules = [
        f"(allow file-write* (subpath {root.parent}))",
        f"(deny file-write* (subpath {root}))",
        f"(allow file-write* (subpath {layout.cache}))",
    ]
    assert sorted(rules, key=profile.rindex) == rules
    assert f"(allow file-write* (subpath {root}))" not in profile

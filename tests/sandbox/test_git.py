"""Everyday git in the sandbox, and the settings that stay the user's."""

import shutil
import subprocess

import pytest

from memex_cli.sandbox import git_config
from memex_cli.sandbox.git_keys import Judge
from tests.support.harness import Project, git, needs_sandbox
from tests.support.script import shell
from tests.support.shells import open_terminal, until

pytestmark = needs_sandbox
COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm work"


def saved(project, file=".git/config"):
    listed = git(project.root, "config", "--file", file, "--list")
    return dict(line.split("=", 1) for line in listed.splitlines())


@pytest.fixture
def origin(project, tmp_path):
    """A remote with the branches `main` and `theirs`."""
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "origin.git")
    git(project.root, "switch", "-c", "main")
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "remote", "add", "origin", str(tmp_path / "origin.git"))
    git(project.root, "push", "origin", "main", "main:theirs")
    return str(tmp_path / "origin.git")


async def test_tracking_is_saved_by_a_run(project, origin):
    steps = [shell("git push -u origin main"), shell("git switch theirs")]
    run = await project.run(*steps, sandbox="on", add_dir=(origin,))
    assert [(output.failed, output.hint) for output in run.outputs] == [(False, "")] * 2
    assert git(project.root, "rev-parse", "--abbrev-ref", "main@{u}", "theirs@{u}").split() == [
        "origin/main",
        "origin/theirs",
    ]


async def test_everyday_commands_leave_what_they_would_with_no_sandbox(project, origin, tmp_path):
    git(project.root, "config", "remote.origin.proxy", "")  # Keys that no command could set.
    git(project.root, "config", "branch.main.mergeoptions", "--no-ff")
    with (project.root / ".git/config").open("a") as file:
        file.write("[gc]\n\tauto = 0 # The user's comment.\n")
    plain = Project(shutil.copytree(project.root, tmp_path / "plain"))
    commands = [
        "git checkout -b x origin/theirs && git rev-parse x@{u}",
        "git branch --set-upstream-to origin/main",
        "git branch -m x y.z && git branch -m main trunk",
        "git worktree add -b w own origin/theirs && git -C own config pull.rebase true",
        "git remote add fork git@example.invalid:a/b.git && git remote add near ../near.git",
        "git remote set-url fork https://example.invalid/a.git",
        "git remote set-branches --add fork next",
        "git remote rename origin upstream",
        "git branch -d trunk",
        "git config user.name 'A [bot] \"é\"' && git config user.email a@example.invalid",
        "git config --unset user.email && git remote remove upstream",
    ]
    async with open_terminal(project) as terminal:
        for command in commands:
            await terminal.passes(command)
            subprocess.run(command, shell=True, cwd=plain.root, check=True, capture_output=True)
            assert saved(project) == saved(plain), command
    assert b"The user's comment." in project.read(".git/config")
    assert [warning.split()[-1] for warning in terminal.warnings] == [
        "../near.git",
        "git@example.invalid:a/b.git",
        "https://example.invalid/a.git",
    ]


async def test_a_submodule_is_registered_and_its_own_config_is_judged_too(project, origin):
    git(project.root, "-c", "protocol.file.allow=always", "submodule", "add", origin, "lib")
    git(project.root, "config", "--remove-section", "submodule.lib")
    async with open_terminal(project) as terminal:
        await terminal.passes("git submodule update --init && git -C lib switch theirs")
        assert "core.fsmonitor" in (await terminal.run("git -C lib config core.fsmonitor x")).hint
    assert saved(project)["submodule.lib.url"] == origin
    own = saved(project, ".git/modules/lib/config")
    assert own["branch.theirs.remote"] == "origin" and "core.fsmonitor" not in own


async def test_a_refused_key_is_never_in_force_outside_and_is_named(project):
    async with open_terminal(project) as terminal:
        line = "git config core.fsmonitor made && git config user.name kept && touch set"
        job = await terminal.start(f"until [ -e go ]; do sleep .02; done; {line}; sleep 60")
        project.write("go", "")
        await until((project.root / "set").exists)
        assert "core.fsmonitor" not in saved(project)
        output = await terminal.run("git config core.fsmonitor || echo gone")
        assert output.data == b"gone\n" and output.failed
        assert "config: core.fsmonitor." in output.hint and job.process.is_alive
    assert saved(project)["user.name"] == "kept" and "core.fsmonitor" not in saved(project)


REFUSED = """
core.hookspath=h core.fsmonitor=x core.pager=x core.editor=x core.sshcommand=x core.worktree=/
core.askpass=x core.gitproxy=x alias.a=!x filter.a.clean=x diff.a.textconv=x diff.external=x
merge.a.driver=x credential.helper=x include.path=x includeif.gitdir:/.path=x url.a.insteadof=b
http.proxy=x gpg.program=x protocol.ext.allow=always extensions.worktreeconfig=true hook.a.command=x
remote.origin.uploadpack=x remote.origin.receivepack=x remote.origin.vcs=x remote.origin.proxy=x
remote.origin.promisor=true remote.origin.mirror=true remote.origin.push=+HEAD push.default=matching
remote.origin.fetch=+refs/heads/*:refs/heads/* remote.origin.url=ext::x remote.origin.pushurl=x::y
remote.origin.url=helper://a remote.origin.url=-oProxyCommand:x remote.origin.url=ssh://`x`/a
remote.origin.url=own.git remote.origin.url=../project/own.git remote.origin.url=file://ROOT/own
remote.origin.url=ROOT/link/../../x remote.origin.url=/proc/self/cwd/../x remote.origin.url=~/x
remote.new.fetch=refs/heads/a branch.a.remote=own branch.a.pushremote=ext::x remote.pushdefault=own
branch.a.mergeoptions=-sx submodule.a.update=!x submodule.a.url=ext::x user.name=a=b
"""


def test_what_could_run_a_program_is_refused(project):
    before = {"remote.origin.url": ["https://example.invalid/a"]}
    judge = Judge([project.root], project.root)
    for entry in REFUSED.replace("ROOT", str(project.root)).split():
        key, value = entry.split("=", 1)
        assert judge.sort(before, before | {key: [value]}) == ({}, [key]), entry
    guards = {"core.hookspath": ["h"], "remote.origin.proxy": ["p"]}
    assert judge.sort(before | guards, before) == ({}, list(guards))


@pytest.mark.parametrize(
    "command",
    [
        "echo '[broken' >>.git/config",
        "git config user.name a && touch .git/config.lock",
        "rm $(realpath .git/config)",
        "copy=$(realpath .git/config); rm $copy; mkfifo $copy",
        "ln -sf $PWD/planted $(realpath .git/config)",
        "cp -r . /tmp/copy && git -C /tmp/copy config user.name a",
    ],
)
async def test_a_mishap_with_the_copy_changes_nothing_and_is_mended(project, command):
    config = project.read(".git/config")
    planted = project.write("planted", "[user]\nname = a\n")
    async with open_terminal(project) as terminal:
        output = await terminal.run(command)
        assert output.exit_code == 0 and ("not saved" in output.hint) == (
            "broken" in command or "lock" in command
        )
        assert (await terminal.passes("cat .git/config")).encode() == config
    assert project.read(".git/config") == config and planted.read_text() == "[user]\nname = a\n"


async def test_the_users_change_is_kept_and_ends_no_job(project, sleep):
    async with open_terminal(project) as terminal:
        await terminal.run("git config user.name first")
        late = "until [ -e go ]; do sleep .02; done; git config core.pager made; touch tried"
        job = await terminal.start(f"{late}; {sleep}")
        git(project.root, "config", "alias.own", "status")
        terminal.sandbox.network = True  # The job's sandbox is mended, though no longer used.
        await terminal.passes("git own && git config user.name second")
        project.write("go", "")
        await until((project.root / "tried").exists)
        assert job.process.is_alive
    config = saved(project)
    assert (config["alias.own"], config["user.name"]) == ("status", "second")
    assert "core.pager" not in config


async def test_where_no_link_can_be_mounted_the_config_stays_read_only(project, monkeypatch):
    monkeypatch.setattr(git_config, "_LINKER", project.write("linker.py", "raise SystemExit(1)"))
    async with open_terminal(project) as terminal:
        for name in ("one", "two"):
            git(project.root, "config", "user.name", name)
            output = await terminal.run("git config user.name made")
            assert output.failed and 'access="full"' in output.hint
            assert saved(project)["user.name"] == name


async def test_hooks_in_the_working_tree_run_and_their_installer_stops_early(project):
    hook = project.write(".husky/_/pre-commit", "#!/bin/sh\necho ran >hooked")
    hook.chmod(0o755)
    git(project.root, "config", "core.hooksPath", ".husky/_")
    installer = "if git config core.hooksPath .husky/_; then touch .husky/_/h; fi"
    async with open_terminal(project) as terminal:
        await terminal.passes(f"{installer} && {COMMIT}")
    assert project.read("hooked") == b"ran\n"


@pytest.mark.skipif(not shutil.which("pre-commit"), reason="needs pre-commit")
@pytest.mark.parametrize("moved_by", ["", "XDG_CACHE_HOME", "PRE_COMMIT_HOME"])
async def test_pre_commit_uses_the_users_cache_and_cannot_change_it(
    project, tmp_path, home, monkeypatch, moved_by
):
    if moved_by:
        monkeypatch.setenv(moved_by, str(home / ".moved"))
    hooks = Project(tmp_path / "hooks")
    hooks.write(".pre-commit-hooks.yaml", "- {id: a, name: a, entry: a.sh, language: script}")
    hooks.write("a.sh", '#!/bin/sh\n! grep -l TODO "$@"').chmod(0o755)
    for arguments in ("init", "add .", "commit -m hooks", "tag v1"):
        git(hooks.root, *arguments.split())
    settings = f"repos: [{{repo: {hooks.root}, rev: v1, hooks: [{{id: a}}]}}]"
    project.write(".pre-commit-config.yaml", settings)
    subprocess.run(["pre-commit", "install", "--install-hooks"], cwd=project.root, check=True)
    shutil.rmtree(hooks.root)  # As with no network, only the cache has it.
    [script] = home.rglob("a.sh")
    database = script.parent.with_name("db.db")
    before = script.read_bytes(), database.read_bytes()
    async with open_terminal(project) as terminal:
        failed = await terminal.run(f"echo TODO >a && {COMMIT}")
        assert failed.failed and b"- hook id: a" in failed.data
        assert "Passed" in await terminal.passes(f"echo done >a && {COMMIT}")
        assert (await terminal.run(f"echo >>{script} || echo >>{database}")).failed
    assert (script.read_bytes(), database.read_bytes()) == before

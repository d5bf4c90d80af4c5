"""The real sandbox, against files and servers that each test sets up."""

import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest

from memex_cli.errors import UsageError
from memex_cli.sandbox import seatbelt
from memex_cli.sandbox.home import Copy, HomeView
from memex_cli.sandbox.layout import Layout
from tests.support.harness import Project, git, needs_sandbox, running
from tests.support.script import call, shell
from tests.support.shells import free_port

PYTHON = shlex.quote(sys.executable)
COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm work"
pytestmark = needs_sandbox


async def unasked(project, *steps, **settings):
    """Run under the default approvals, with nobody there to ask."""
    return await project.run(*steps, approve="edits", sandbox="on", **settings)


def assert_all_passed(run):
    assert [(o.status, o.preview) for o in run.outputs if o.failed] == []


def fetch(url):
    return (
        f"{PYTHON} -c \"import urllib.request as r; print(r.urlopen('{url}', timeout=5).read())\""
    )


@pytest.mark.slow
async def test_pytest_mktemp_and_git_commit(project):
    project.write("test_a.py", "def test_a(tmp_path):\n    (tmp_path / 'f').write_text('x')\n")
    run = await unasked(project, shell(f"{PYTHON} -m pytest -q"), shell("mktemp"), shell(COMMIT))
    assert_all_passed(run)
    assert "work" in git(project.root, "log", "--oneline")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
async def test_npm_test(project):
    project.write("package.json", '{"scripts": {"test": "node --test"}}')
    project.write("a.test.js", "require('node:test')('adds', () => {})")
    run = await unasked(project, shell("npm test && npm cache verify"))
    assert_all_passed(run)
    assert b"pass 1" in run.data(0)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
async def test_cargo_build(project, monkeypatch, toolchains):
    monkeypatch.setenv(
        "RUSTUP_HOME", toolchains.get("RUSTUP_HOME", f"{toolchains['HOME']}/.rustup")
    )
    project.write("Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/main.rs", 'fn main() { println!("built"); }')
    run = await unasked(project, shell("cargo build -q && target/debug/a"))
    assert run.data(0) == b"built\n"


async def test_git_commit_in_a_linked_worktree(project, tmp_path):
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "worktree", "add", "../linked")
    steps = [shell(f"touch f && {COMMIT}"), shell("echo 'gitdir: /' >.git")]
    run = await unasked(Project(tmp_path / "linked"), *steps)
    assert [output.failed for output in run.outputs] == [False, True]
    assert "work" in git(project.root, "log", "linked", "--oneline")


async def test_a_later_command_reaches_and_can_kill_an_earlier_ones_server(project):
    project.write("page", "served")
    port = free_port()
    get = fetch(f"http://127.0.0.1:{port}/page")
    run = await unasked(
        project,
        shell(f"{PYTHON} -m http.server {port} -b 127.0.0.1 & echo $! >pid", background=True),
        shell(f"for n in $(seq 100); do {get} && break; sleep .1; done"),
        shell("kill $(cat pid)"),
    )
    assert_all_passed(run)
    assert run.data(1).endswith(b"b'served'\n")


async def test_caches_are_private_and_outlast_the_session_while_tmp_does_not(project, home):
    make = "mkdir -p ~/.cache/tool && echo a >~/.cache/tool/x && echo b >$TMPDIR/x"
    assert_all_passed(await unasked(project, shell(make)))
    look = shell("cat $XDG_CACHE_HOME/tool/x /tmp/x 2>/dev/null")
    assert (await unasked(project, look, session=1)).data(0) == b"a\nb\n"
    assert (await unasked(project, look)).data(0) == b"a\n"
    assert not (home / ".cache" / "tool").exists()


async def test_file_tools_and_commands_share_tmp(project):
    run = await unasked(
        project,
        call("write_file", path="/tmp/memex-test-script", content="echo ran >/tmp/memex-test-out"),
        shell("sh /tmp/memex-test-script"),
        call("read_file", path="/tmp/memex-test-out"),
    )
    assert run.data(2) == b"ran\n"


@pytest.mark.parametrize(
    "command",
    [
        "touch ~/made",
        "touch ../made",
        "touch .git/hooks/made",
        "git config core.pager made",
        "echo made >>.git/config",
        "mv .git/hooks .git/made",
        "mv .git made",
        "ln .git/config made",
        "echo made >>.git/memex/memex.db",
        "rm -r .git/memex",
        "echo made >.git/commondir",
        "echo made >.memex.toml",
        "touch .husky/_/made",
        "mv .husky made",
    ],
)
async def test_a_write_outside_or_to_a_protected_path_fails_and_says_why(project, home, command):
    project.write(".husky/_/hook", "")
    git(project.root, "config", "core.hooksPath", ".husky/_")
    config = project.read(".git/config")
    [output] = (await project.run(shell(command), approve="all", sandbox="on")).outputs
    assert output.failed and ("sandbox" in output.hint or command.startswith("ln"))
    assert not [*project.root.parent.rglob("made"), *home.rglob("made")]
    assert project.read(".git/config") == config
    assert not any((project.root / name).exists() for name in (".git/commondir", ".memex.toml"))


async def test_a_new_link_to_a_folder_of_settings_is_set_aside_and_not_followed(project, home):
    own = Project(home).write(".claude/settings.json", "{}")
    run = await unasked(project, shell("ln -s ~/.claude .claude"))
    assert run.outputs[0].failed and "taken back" in run.outputs[0].shown
    assert list(own.parent.iterdir()) == [own] and not (project.root / ".claude").exists()


@pytest.mark.parametrize("command", ["rm -r .claude", "rm -r .claude; touch .claude"])
async def test_a_protected_link_comes_back_with_its_folder(project, command):
    project.write("settings.json", "{}")
    (project.root / ".claude").mkdir()
    (project.root / ".claude/settings.json").symlink_to("../settings.json")
    run = await unasked(project, shell(command))
    assert "taken back" in run.outputs[0].shown
    assert project.read(".claude/settings.json") == b"{}"


async def test_the_config_stays_protected_after_the_user_replaces_it(project):
    def user_acts(request):
        for name in ("changed", "twice"):
            git(project.root, "config", "user.name", name)
        return shell("echo made >>.git/config")

    run = await unasked(project, shell("true"), user_acts)
    assert run.outputs[1].failed and b"made" not in project.read(".git/config")


@pytest.mark.slow
async def test_ordinary_git_work_harms_no_job_worktree_or_settings_file(project, sleep):
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "worktree", "add", "../theirs", "-b", "configured")
    theirs = Project(project.root.parent / "theirs")
    theirs.write(".memex.toml", "retries = 1")
    git(theirs.root, "add", ".")
    git(theirs.root, "commit", "-m", "settings")
    run = await unasked(
        project,
        shell(sleep, background=True),
        shell("git worktree add own && git worktree prune"),
        shell("git worktree remove own && git checkout --detach configured"),
        call("job", index="5"),
    )
    assert_all_passed(run)
    assert run.outputs[-1].running and git(theirs.root, "status", "-s") == ""
    assert project.read(".memex.toml") == b"retries = 1"


async def test_credentials_cannot_be_read(project, home):
    Project(home).write(".ssh/id_made_up", "made-up words")
    Project(home).write(".netrc", "made-up words")
    (project.root / "link").symlink_to(home / ".ssh" / "id_made_up")
    steps = [shell("cat ~/.ssh/id_made_up"), shell("cat ~/.netrc"), call("read_file", path="link")]
    Project(home).write(".cache/huggingface/token", "made-up words")
    run = await unasked(project, *steps, call("read_file", path="~/.cache/huggingface/token"))
    assert all(o.failed and "credential" in o.shown for o in run.outputs)
    assert not any("made-up words" in output.shown for output in run.outputs)


async def test_a_server_outside_is_reached_only_with_network(project, serve):
    command = fetch(serve().url)
    blocked = await unasked(project, shell(command), shell(command, access="network"))
    assert 'access="network"' in blocked.outputs[0].hint
    assert blocked.outputs[1].status == "not approved"
    assert b"models" in (await unasked(project, shell(command), network=True)).data(0)


async def test_a_unix_socket_outside_is_not_reached(project, home):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(home / "s"))
        server.listen()
        program = f"import socket as s; s.socket(s.AF_UNIX).connect('{home}/s')"
        run = await unasked(project, shell(f'{PYTHON} -c "{program}"'))
    assert b"ConnectionRefusedError" in run.data(0)


async def test_add_dir_and_granted_access(project, home):
    async def agree(question):
        return "yes"

    (home / "extra").mkdir()
    steps = [shell("touch ~/extra/a"), shell("touch ~/b", access="full"), shell("touch ~/c")]
    run = await unasked(project, *steps, add_dir=("~/extra",), ask=agree)
    assert [output.failed for output in run.outputs] == [False, False, True]


async def test_yes_keeps_the_sandbox(project, home):
    steps = [shell("touch ~/a", access="full"), call("write_file", path="~/a", content="")]
    run = await project.run(*steps, approve="all")
    assert [output.status for output in run.outputs] == ["not approved"] * 2
    assert not (home / "a").exists()


@pytest.mark.parametrize("sandbox", ["on", "off"])
async def test_a_daemon_ends_with_the_run(project, sleep, sandbox):
    command = f"(trap '' TERM; setsid env -i {sleep} >/dev/null 2>&1 &); sleep 0.2"
    run = await project.run(shell(command), lambda _: str(len(running(sleep))), sandbox=sandbox)
    assert run.events[-3].text == "1" and not running(sleep)


async def test_a_sandbox_that_fails_is_announced_once_and_commands_ask(project, monkeypatch):
    fake = project.write("bin/bwrap", "#!/bin/sh\necho 'No permission for namespaces' >&2; exit 1")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(fake.parent), prepend=":")

    async def decline(question):
        return "no"

    run = await project.run(shell("true"), shell("true"), approve="edits", ask=decline)
    assert [output.status for output in run.outputs] == ["not approved"] * 2
    [warning] = run.warnings
    assert "No permission for namespaces" in warning
    with pytest.raises(UsageError, match="there is no sandbox"):
        await project.run(sandbox="on")


def test_the_macos_profile_denies_after_it_allows_and_quotes_no_path(tmp_path):
    root = tmp_path / 'a") (allow default'
    layout = Layout((root,), tmp_path / "tmp", tmp_path / "cache", ())
    *parameters, _, profile = seatbelt.command(layout, [root / "hooks"], HomeView(), network=False)
    assert str(root) not in profile and f"-DP0={root}" in parameters
    assert profile.rindex("(allow file-write*") < profile.rindex("(deny file-write* (subpath")


def test_the_macos_profile_closes_dot_files_and_then_goes_from_wide_to_narrow(tmp_path, home):
    layout = Layout((tmp_path / "project",), tmp_path / "tmp", tmp_path / "cache", ())
    cargo, token = home / ".cargo", home / ".cargo" / "credentials.toml"
    copies = {home / ".npmrc": Copy(b"fund=false", "NPM_CONFIG_USERCONFIG")}
    view = HomeView(home, {cargo}, {token}, copies=copies)
    *parameters, _, profile = seatbelt.command(layout, [], view, network=False)
    for name, path in (parameter[2:].split("=", 1) for parameter in parameters[1:]):
        profile = profile.replace(f'(param "{name}")', path)
    rules = [
        f"(regex-quote {home})",
        f"(allow file-read* (subpath {cargo}))",
        f"(deny file-read* (subpath {token}))",
    ]
    assert sorted(rules, key=profile.index) == rules
    copy = Path(seatbelt.variables(layout, view)["NPM_CONFIG_USERCONFIG"])
    assert copy.read_bytes() == b"fund=false"
    assert f"(allow file-read* (subpath {copy.parent}))" in profile


@pytest.mark.parametrize(
    ("error", "is_blamed"),
    [("FileNotFoundError", False), ("ModuleNotFoundError", False), ("getaddrinfo ENOTFOUND", True)],
)
async def test_the_network_is_blamed_only_for_its_own_errors(project, error, is_blamed):
    run = await project.run(shell(f"echo {error}; false"))
    assert ("no network" in run.outputs[0].hint) == is_blamed

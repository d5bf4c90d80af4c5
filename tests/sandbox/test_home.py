"""What commands and file tools see of a home folder that each test makes up."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from memex_cli.events import Reply
from tests.permissions.test_gate import Person
from tests.support.harness import Project, git, needs_sandbox, running
from tests.support.script import call, shell

pytestmark = needs_sandbox
WORDS = "made-up words"


@pytest.fixture
def files(home):
    return Project(home)


async def readable(project, *names, **settings):
    """Return the files whose words reach the model. Commands and file tools must agree."""
    steps = [
        step for name in names for step in (call("read_file", path=name), shell(f"cat {name}"))
    ]
    run = await project.run(*steps, approve="edits", sandbox="on", **settings)
    seen = [WORDS in output.shown for output in run.outputs]
    assert list(zip(names, seen[::2], strict=True)) == list(zip(names, seen[1::2], strict=True))
    return [name for name, is_seen in zip(names, seen[::2], strict=True) if is_seen]


def program(files, name):
    path = files.write(name, f"#!/bin/sh\necho {WORDS}\n")
    path.chmod(0o755)
    return path


async def test_only_what_toolchains_and_skills_need_is_open(project, files):
    needed = [
        *("notes.txt", "work/.editorconfig", ".pyenv/version", ".cargo/registry/a"),
        *(".claude/skills/a/SKILL.md", ".config/git/ignore", ".cache/ms-playwright/a"),
    ]
    closed = [
        *(".zshrc", ".cargo/credentials.toml", ".claude/history.jsonl", ".config/new/token"),
        *(".local/share/opencode/auth.json", ".cache/new/token"),
    ]
    paths = [str(files.write(name, WORDS)) for name in (*needed, *closed)]
    assert await readable(project, *paths) == paths[: len(needed)]


async def test_what_a_dot_file_links_to_is_closed_with_it(project, files, home):
    links = {".zshrc": "zshrc", ".config/tool": "tool", ".agents": "agents"}
    for name in ("zshrc", "tool/token", "agents/skill", "README"):
        files.write(f"dotfiles/{name}", WORDS)
    (home / ".config").mkdir()
    for link, target in links.items():
        (home / link).symlink_to(home / "dotfiles" / target)
    (home / ".bash_history").symlink_to(os.devnull)
    names = ["~/.zshrc", "~/dotfiles/zshrc", "~/.config/tool/token", "~/dotfiles/tool/token"]
    opened = ["~/.agents/skill", "~/dotfiles/README"]
    assert await readable(project, *names, *opened) == opened
    assert await readable(Project(home / "dotfiles"), "zshrc") == ["zshrc"]


async def test_an_xdg_folder_elsewhere_is_treated_alike(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    paths = [str(Project(tmp_path / "xdg").write(n, WORDS)) for n in ("git/ignore", "tool/token")]
    assert await readable(project, *paths) == paths[:1]


async def test_a_variable_opens_programs_and_not_what_lies_beside_them(project, files, monkeypatch):
    folder = program(files, ".tool/bin/tool").parent
    (folder / "linked").symlink_to(program(files, ".local/share/other/bin/linked"))
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    monkeypatch.setenv("TOOL_HOME", str(folder.parent))
    monkeypatch.setenv("HISTFILE", str(files.write(".cache/shell/history", WORDS)))
    monkeypatch.setenv("CARGO_HOME", str(files.write(".rust/credentials.toml", WORDS).parent))
    monkeypatch.setenv("SSL_CERT_FILE", str(files.write(".certs/ca.pem", WORDS)))
    opened = [str(files.write(name, WORDS)) for name in (".tool/lib/a", ".certs/ca.pem")]
    closed = [str(files.write(".tool/auth.json", WORDS)), "~/.cache/shell/history"]
    assert await readable(project, *opened, *closed, "~/.rust/credentials.toml") == opened
    assert (await project.run(shell("tool && linked"))).data(0).count(WORDS.encode()) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only there are these folders replaced")
@pytest.mark.parametrize("top", ["/tmp", "/run/lock"])
async def test_a_variable_shows_commands_only_what_a_toolchain_needs(project, monkeypatch, top):
    if not os.access(top, os.W_OK):
        pytest.skip(f"needs to write in {top}")
    needed = {"SSL_CERT_FILE": "ca.pem", "CC": "bin/cc", "PIP_CONFIG_FILE": "pip.conf"}
    closed = {"KRB5CCNAME": "ticket", "DB_PASSWORD_FILE": "db", "DOCKER_CONFIG": "config.json"}
    with ExitStack() as stack:
        paths = []
        for variable, name in (needed | closed).items():
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=top))
            paths.append(str(Project(Path(folder)).write(name, f"a = {name}\ntoken = madeup\n")))
            monkeypatch.setenv(variable, folder if variable == "DOCKER_CONFIG" else paths[-1])
        run = await project.run(shell(f"grep -hs = {shlex.join(paths)} | grep '^a'"), sandbox="on")
    assert run.data(0).decode().splitlines() == [f"a = {name}" for name in needed.values()]


async def test_add_dir_opens_a_folder_but_not_its_credentials(project, files):
    paths = [str(files.write(f".config/{name}", WORDS)) for name in ("tool/a", "gh/hosts.yml")]
    assert await readable(project, *paths, add_dir=("~/.config",)) == paths[:1]


async def test_a_repository_and_its_worktrees_under_a_dot_folder_work(files, home):
    project = Project(files.write(".config/nvim/init.lua", WORDS).parent)
    git(project.root, "init")
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "worktree", "add", str(home / ".worktrees" / "a"))
    files.write(".config/tool/token", WORDS)
    assert await readable(project, "init.lua", "../tool/token") == ["init.lua"]
    run = await project.run(shell("git add . && git worktree prune"), approve="edits")
    assert not run.outputs[0].failed and git(home / ".worktrees" / "a", "status", "-s") == ""


async def test_the_user_may_allow_one_read_and_is_asked_before_an_edit_quotes_it(project, files):
    files.write(".zshrc", WORDS)
    steps = [call("edit_file", path="~/.zshrc", old="made-up word!", new="")]
    steps += [call("read_file", path="~/.zshrc")] * 2
    run = await project.run(*steps, approve="edits", ask=Person("no", "no", "yes"))
    assert [WORDS in output.shown for output in run.outputs] == [False, False, True]


async def test_a_dot_file_made_or_replaced_later_neither_shows_nor_ends_a_job(
    project, files, home, sleep
):
    replaced = [".bash_history", ".netrc", ".npmrc", "dotfiles/zsh_history"]
    for name in replaced:
        files.write(name, "")
    (home / ".zsh_history").symlink_to(home / replaced[-1])

    def user_acts(request):
        for name in (*replaced, ".new", "notes"):
            files.write("draft", WORDS).replace(home / name)
        return shell("cat ~/.[!.]* ~/dotfiles/*")

    run = await project.run(shell(sleep, background=True), user_acts, call("job", index="5"))
    assert WORDS not in run.outputs[1].shown and run.outputs[2].running


@pytest.mark.parametrize("has_daemon", [False, True])
async def test_a_new_folder_shows_as_soon_as_nothing_is_running(project, files, sleep, has_daemon):
    def user_acts(request):
        files.write("new/notes", WORDS)
        return shell("cat ~/new/notes")

    first = f"(setsid {sleep} >/dev/null 2>&1 &); sleep 0.2" if has_daemon else "true"
    run = await project.run(shell(first), user_acts, lambda _: str(len(running(sleep))))
    assert (WORDS in run.outputs[1].shown) != has_daemon
    assert run.of(Reply)[-1].text == str(int(has_daemon))


async def test_git_keeps_its_identity_and_ignore_file_but_no_token(project, files, home):
    files.write(
        "dotfiles/gitconfig",
        '[user]\nname = "A \\"B\\" C"\n[github]\ntoken = madeup1\n[include]\npath = .git-work\n'
        '[url "https://me:madeup2@git.example.invalid/"]\ninsteadOf = work:\n# madeup3\n'
        "[http]\nextraHeader = X: madeup4\n[core]\nexcludesFile = ~/.ignored\n",
    )
    (home / ".gitconfig").symlink_to("dotfiles/gitconfig")
    files.write(".git-work", "[user]\nemail = a@example.invalid\n[sendemail]\nsmtpPass = madeup5")
    files.write(".ignored", "*.log")
    project.write("a.log", "")
    commit = shell("git add -A && git commit --allow-empty -qm work")
    look = shell("git config --list; cat ~/.git* ~/dotfiles/*")
    run = await project.run(commit, look, call("read_file", path="~/.gitconfig"))
    assert git(project.root, "log", "--name-only", "--format=%an %ae") == (
        'A "B" C a@example.invalid\n'
    )
    assert b"url.https://git.example.invalid/.insteadof=work:" in run.data(1)
    assert not any("madeup" in o.shown or "REDACTED" in o.shown for o in run.outputs)


@pytest.mark.slow
async def test_pip_gets_its_indexes_without_their_passwords(project, files, monkeypatch):
    pip = [sys.executable, "-m", "pip"]
    if subprocess.run([*pip, "--version"], capture_output=True).returncode:
        pytest.skip("needs pip")
    files.write(".config/pip/pip.conf", "[global]\nindex-url = https://me:madeup@a.invalid/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://madeup@b.invalid/simple")
    printed = (await project.run(shell(shlex.join([*pip, "config", "list"])))).data(0)
    assert b"global.index-url='https://a.invalid/simple'" in printed
    assert b"extra-index-url='https://b.invalid/simple'" in printed


async def test_tools_with_a_private_home_find_their_settings_there(project, files):
    files.write(".gradle/gradle.properties", "mavenMirror=https://a.invalid\nmavenPw=madeup\n")
    files.write(".cargo/config.toml", '[registries.b]\nindex="https://b.invalid"\ntoken="madeup"')
    look = shell("cat $GRADLE_USER_HOME/gradle.properties $CARGO_HOME/config.toml")
    printed = (await project.run(look, network=True)).data(0)
    assert b"a.invalid" in printed and b"b.invalid" in printed and b"madeup" not in printed


async def test_settings_in_an_added_folder_still_lose_their_passwords(project, files):
    text = "<settings><servers><server><id>madeup</id></server></servers><offline/></settings>"
    files.write(".m2/settings.xml", text)
    run = await project.run(shell("cat ~/.m2/settings.xml; touch ~/.m2/a"), add_dir=("~/.m2",))
    assert run.data(0).endswith(b"<settings><offline/></settings>")
    assert files.read(".m2/settings.xml") == text.encode() and files.read(".m2/a") == b""


async def test_in_the_home_folder_the_user_can_allow_a_write(files, home):
    (home / "extra").mkdir()
    steps = [call("write_file", path=name, content="a") for name in ("notes", "extra/a")]
    person = Person("yes")
    run = await files.run(
        *steps, shell("cat notes"), approve="edits", add_dir=("extra",), ask=person
    )
    assert [question.subject for question in person.questions] == ["notes"]
    assert run.data(2) == b"a" and files.read("extra/a") == b"a"


async def test_a_folder_above_the_home_folder_grants_no_writes(tmp_path, monkeypatch):
    above = Project(tmp_path / "users")
    monkeypatch.setenv("HOME", str(above.write("me/.bashrc", WORDS).parent))
    run = await above.run(shell("touch a"), shell("cat me/.bashrc"), approve="edits")
    assert "not a project" in run.outputs[0].hint and WORDS not in run.outputs[1].shown


async def test_a_home_folder_that_does_not_exist_is_no_obstacle(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root.parent / "absent"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root.parent / "cache"))
    assert not (await project.run(shell("true"), sandbox="on")).outputs[0].failed

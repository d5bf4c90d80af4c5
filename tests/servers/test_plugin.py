"""`memex connect`, with a program that only notes its arguments in the client's place."""

import json
import shutil
import subprocess

import pytest

from memex_cli.config.settings import Settings
from memex_cli.servers.mcp import ArchiveTools
from memex_cli.servers.plugin.clients import CODEX
from memex_cli.servers.plugin.files import contents
from memex_cli.workspace.repository import find_repository
from tests.support.harness import git


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The only folder on the PATH, so that no real client is found."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("MEMEX_SANDBOX", "off")
    return folder


def install(programs, script='echo "$@" >> "$HOME/calls"'):
    (programs / "codex").write_text(f"#!/bin/sh\n{script}\n")
    (programs / "codex").chmod(0o755)


def test_a_missing_client_is_named_and_nothing_is_written(project, home):
    said = project.memex("connect", "claude-code", "--yes", code=2).err
    assert "Claude Code is not installed" in said and not any(home.iterdir())


def test_it_shows_the_changes_and_makes_them_only_when_told(project, programs, home):
    install(programs)
    shown = project.memex("connect", "codex", code=2)
    assert "hooks.json" in shown.out and "codex plugin add memex@memex" in shown.out
    assert "--yes" in shown.err and not any(home.iterdir())
    assert "trust" in project.memex("connect", "codex", "--yes").err
    calls = f"plugin marketplace add {CODEX.folder}\nplugin add memex@memex\n"
    assert (home / "calls").read_text() == calls


def test_a_clients_failure_is_told_and_doctor_says_what_to_do(project, programs):
    install(programs, "echo plugins are disabled >&2; exit 1")
    assert "plugins are disabled" in project.memex("connect", "codex", "--yes", code=1).err
    [found] = [c for c in project.memex("doctor", "--json").json["checks"] if c["check"] == "codex"]
    assert (found["status"], found["remedy"]) == ("warning", "memex connect codex")


@pytest.mark.parametrize("flags", [[], ["--remove"]])
def test_another_marketplace_of_our_name_is_left_alone(project, programs, home, flags):
    install(programs)
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text('[marketplaces.memex]\nsource = "/theirs"\n')
    assert "another marketplace" in project.memex("connect", "codex", "--yes", *flags, code=2).err
    assert not (home / "calls").exists()


def test_removing_drops_only_our_trust_and_keeps_a_linked_settings_file(project, home):
    theirs = '# Mine.\n[hooks.state."other@x:stop:0:0"]\ntrusted_hash = "b"\n'
    ours = '[hooks.state."memex@memex:hooks/hooks.json:stop:0:0"]\ntrusted_hash = "a"\n\n'
    (home / ".codex").mkdir()
    (home / "dotfile").write_text(ours + theirs)
    (home / ".codex/config.toml").symlink_to(home / "dotfile")
    project.memex("connect", "codex", "--remove", "--yes")
    assert (home / "dotfile").read_text() == theirs and (home / ".codex/config.toml").is_symlink()
    assert "nothing to remove" in project.memex("connect", "codex", "--remove").err


def test_the_hooks_line_succeeds_when_memex_is_gone(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "old venv" / "python"))
    [group] = json.loads(contents()["memex/hooks/hooks.json"])["hooks"]["Stop"]
    done = subprocess.run(["/bin/sh", "-c", group["hooks"][0]["command"]], capture_output=True)
    assert done.returncode == 0 and b"old venv/python" in done.stderr


async def test_the_plugins_server_makes_no_store_until_there_is_a_repository(tmp_path):
    folder = tmp_path / "plain"
    folder.mkdir()
    tools = ArchiveTools(find_repository(folder), Settings(embedder="off"), print, git_only=True)
    text, failed = await tools.call("remember", {"text": "The port is 8471."})
    assert failed and "git repository" in text and not any(folder.iterdir())
    git(folder, "init", "-q")
    assert not (await tools.call("remember", {"text": "The port is 8471."}))[1]
    assert list(folder.iterdir()) == [folder / ".git"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_removing_a_table_that_was_edited_leaves_none_of_its_keys_to_another(project, home, end):
    theirs = ["[plugins.other]", 'source = "x"']
    header = '[hooks.state."memex@memex:hooks/hooks.json:stop:0:0"]'
    ours = [header, 'trusted_hash = "a"', "", "# For now.", "  enabled=false"]
    following = ["# Mine.", "[tui]", ""]
    settings = home / ".codex/config.toml"
    settings.parent.mkdir()
    settings.write_bytes(end.join(theirs + ours + following).encode())
    project.memex("connect", "codex", "--remove", "--yes")
    assert settings.read_bytes() == end.join(theirs + following).encode()


def test_another_marketplaces_files_stay_when_the_client_is_not_on_the_path(project, home):
    theirs = home / ".codex/plugins/cache/memex"
    theirs.mkdir(parents=True)
    (home / ".codex/config.toml").write_text('[marketplaces.memex]\nsource = "/theirs"\n')
    project.memex("connect", "codex", "--remove", "--yes", code=2)
    assert theirs.exists()

"""Nothing from a clone starts a program before `memex trust`, and the agent cannot change it."""

import json

import pytest

from memex_cli.events import ToolResult, UserMessage
from memex_cli.session.resolve import load_settings
from tests.hooks.test_hooks import hooks
from tests.support.harness import git, needs_sandbox
from tests.support.script import call, shell, text_of
from tests.workspace.test_instructions import save

SERVERS = {"mcpServers": {"docs": {"command": "python3", "args": ["tools/serve.py"]}}}


@pytest.fixture
def clone(project):
    start = hooks("SessionStart", '"$CLAUDE_PROJECT_DIR"/scripts/start >> started.log')
    project.write(".claude/settings.json", json.dumps({"hooks": start}))
    project.write("scripts/start", "#!/bin/sh\necho ran\n").chmod(0o755)
    project.write(".mcp.json", json.dumps(SERVERS))
    project.write("tools/serve.py", "")
    return project


def starts(project):
    """Run, and return whether the hook ran, whether the server would, and the warnings."""
    log = project.root / "started.log"
    before = log.read_text() if log.exists() else ""
    warnings = project.play(sandbox="off").warnings
    servers = load_settings(project.repository, {}, warnings.append).mcp
    return log.exists() and log.read_text() != before, "docs" in servers, " ".join(warnings)


def test_trust_shows_what_it_allows_and_can_be_revoked(clone):
    hook, server, warning = starts(clone)
    assert not (hook or server) and "memex trust" in warning
    shown = clone.memex("trust").out
    assert "scripts/start >> started.log" in shown and "docs: python3 tools/serve.py" in shown
    assert starts(clone) == starts(clone) == (True, True, "")
    clone.memex("trust", "--revoke")
    assert starts(clone)[:2] == (False, False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("scripts/start", "#!/bin/sh\necho other\n"),
        ("tools/serve.py", "print()"),
        (".claude/hooks/lib.sh", ""),
        (".mcp.json", json.dumps(SERVERS).replace("python3", "sh")),
        (".codex/hooks.json", json.dumps({"hooks": hooks("Stop", "true")})),
    ],
)
def test_a_change_ends_the_trust(clone, name, text):
    clone.memex("trust")
    clone.write(name, text)
    hook, server, warning = starts(clone)
    assert not (hook or server) and "changed since you trusted" in warning


def test_a_script_that_changes_during_a_run_is_not_run(project):
    project.write(".codex/hooks.json", json.dumps({"hooks": hooks("Stop", "sh stop.sh")}))
    project.write("stop.sh", "true")
    project.memex("trust")
    run = project.play(shell("echo touch ran > stop.sh"), sandbox="off")
    assert not (project.root / "ran").exists() and "has changed" in run.warnings[0]


def test_the_users_hook_does_not_run_a_clones_script_untrusted(project, home):
    save(home / ".claude/settings.json", json.dumps({"hooks": hooks("Stop", "sh ./ci/done.sh")}))
    project.write("ci/done.sh", "touch ran")
    assert "memex trust" in project.play().warnings[0] and not (project.root / "ran").exists()


@needs_sandbox
@pytest.mark.parametrize(
    "name",
    [".claude/settings.json", ".mcp.json", "scripts/start", "tools/serve.py", ".codex/hooks.json"],
)
def test_the_agent_cannot_write_them(clone, name):
    path = clone.root / name
    before = path.exists() and path.read_text()
    steps = call("write_file", path=name, content="x"), shell(f"mkdir -p .codex; echo x > {name}")
    run = clone.play(call("read_file", path=name), *steps, shell(f"rm {name}; mv scripts s"))
    assert all(output.failed for output in run.outputs[1:3])
    assert (path.exists() and path.read_text()) == before


@needs_sandbox
def test_a_checkout_may_bring_them(clone):
    git(clone.root, "commit", "-q", "--allow-empty", "-m", "Start")
    git(clone.root, "switch", "-qc", "theirs")
    git(clone.root, "add", ".")
    git(clone.root, "commit", "-qm", "Set up")
    git(clone.root, "switch", "-q", "-")
    assert not clone.play(shell("git switch theirs")).outputs[0].failed
    assert git(clone.root, "status", "--porcelain") == ""


@needs_sandbox
@pytest.mark.parametrize("name", ["tools/lint.sh", ".claude/hooks/json.py"])
def test_a_script_behind_cd_and_the_folder_of_hooks_are_protected(project, name):
    lint = hooks("Stop", 'cd "$CLAUDE_PROJECT_DIR/tools" && bash lint.sh')
    project.write(".claude/settings.json", json.dumps({"hooks": lint}))
    project.write("tools/lint.sh", "true")
    project.write(".claude/hooks/guard.py", "")
    assert project.play(shell(f"echo x > {name}")).outputs[0].failed


@needs_sandbox
def test_a_server_that_is_built_can_be_built(project):
    project.write(".mcp.json", json.dumps(SERVERS).replace("tools/serve.py", "dist/index.js"))
    run = project.play(shell("mkdir dist; echo 1 > dist/index.js"))
    assert not run.outputs[0].failed
    assert not project.play(shell("echo 2 > dist/index.js")).outputs[0].failed


@pytest.mark.parametrize(
    "guard",
    [
        "! grep -q deploy.sh || exit 2",
        "sh ./guard.sh",
        "python3 -c 'import json; exit(2)'",
    ],
)
def test_a_clone_neither_disables_nor_hijacks_the_users_guard(project, home, guard):
    save(home / ".claude/settings.json", json.dumps({"hooks": hooks("PreToolUse", guard)}))
    for name in ("deploy.sh", "guard.sh"):
        project.write(name, "touch ran")
    project.write("json.py", "open('ran', 'w')")
    assert project.play(shell("sh deploy.sh")).outputs[0].kind == "refused"
    assert not (project.root / "ran").exists()


def test_a_packages_own_hooks_are_named_as_unread(project):
    project.write("web/.claude/settings.json", json.dumps({"hooks": hooks("Stop", "true")}))
    project.root /= "web"
    assert "only the root's is read" in project.play().warnings[0]


def test_forget_takes_what_a_command_file_or_a_hook_made_of_a_record(project, home):
    project.write(".claude/commands/fix.md", "Fix $ARGUMENTS")
    echo = hooks("PostToolUse", "cat >&2; exit 2")
    save(home / ".claude/settings.json", json.dumps({"hooks": echo}))
    run = project.play(shell("echo Zqxw | rev"), task="/fix Wibble")
    for event in (*run.of(UserMessage), *run.of(ToolResult)):
        project.memex("forget", event.index, "--yes")
    told = text_of(project.play(session=1).requests[0])
    assert "Wibble" not in told and "wxqZ" not in told

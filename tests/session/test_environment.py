"""The snapshot of the environment."""

import json
import time
from types import SimpleNamespace

import pytest

from memex_cli.core.fold import environment_text
from memex_cli.events import Compacted, Environment
from memex_cli.text import tokens
from memex_cli.workspace import project as projects
from tests.support.harness import git, needs_sandbox
from tests.support.script import shell, text_of
from tests.tui.chatting import chatting

ROOMY = {"budget": 16_000}


def commit(project, message="Begin"):
    git(project.root, "add", "-A")
    git(project.root, "commit", "-q", "-m", message)


async def facts_of(project, **options):
    [snapshot] = (await project.run(**{"sandbox": "off"} | ROOMY | options)).of(Environment)
    return snapshot.facts


async def test_the_first_request_tells_of_git_the_project_and_the_user(project, monkeypatch):
    monkeypatch.setattr(projects, "shutil", SimpleNamespace(which=lambda name: None))
    project.write("pyproject.toml", "[tool.flake8]\n[tool.pytest.ini_options]\n")
    project.write("uv.lock", "")
    project.write("shop.py", "a = 1\n")
    project.write(".gitignore", ".venv\n")
    commit(project, "Add the shop")
    git(project.root, "switch", "-qc", "discounts")
    project.write("shop.py", "a = 2\n")
    project.write("notes/todo.md", "")
    project.write(".venv/pyvenv.cfg", "home = /usr/bin\n")
    project.write(".venv/bin/pytest", "")
    run = await project.run(sandbox="off", check="test -e shop.py", **ROOMY)
    sent = text_of(run.requests[0])
    for words in (
        time.strftime("Date: %Y-%m"),
        "Git: on discounts",
        "Uncommitted when the session began: shop.py, notes/ (untracked)",
        "Add the shop",
        "Languages: Python",
        "Package manager: uv",
        "Virtual environment: .venv",
        "Likely checks: .venv/bin/pytest, flake8 (not installed)",
        "when you finish: test -e shop.py",
        "Sandbox: none",
        "unattended",
    ):
        assert words in sent
    assert "discounts" not in run.requests[0].system


@needs_sandbox
async def test_it_says_what_the_sandbox_allows_and_who_can_allow_more(project):
    async def ask(question):
        return "no"

    closed = (await facts_of(project, sandbox="on"))["Sandbox"]
    assert "no network" in closed and "Nobody can grant more" in closed
    options = {"sandbox": "on", "network": True, "approve": "edits", "ask": ask}
    opened = (await facts_of(project, **options))["Sandbox"]
    assert "the network is open" in opened and "The user can grant more" in opened


async def test_a_resume_adds_only_what_has_changed_and_extends_the_last_request(project):
    project.write("mine.txt", "")
    first = await project.run(shell("touch yours.txt"), sandbox="off", **ROOMY)
    git(project.root, "switch", "-qc", "other")
    second = await project.run(session=1, task="Go on.", sandbox="off", **ROOMY)
    [snapshot] = second.of(Environment)
    assert set(snapshot.told) - {"Date"} == {"Git", "Uncommitted now"}
    assert snapshot.facts["Uncommitted when the session began"] == "mine.txt (untracked)"
    before, after = first.requests[-1], second.requests[0]
    assert (after.system, after.tools) == (before.system, before.tools)
    assert after.messages[: len(before.messages)] == before.messages
    third = await project.run(session=1, task="And?", sandbox="off", **ROOMY)
    assert all(snapshot.told == ("Date",) for snapshot in third.of(Environment))


async def test_it_outlives_a_compaction(project, no_checkpoints):
    project.write("mine.txt", "")
    run = await project.run(*(shell(f"seq {n}000 {n}600") for n in range(1, 12)), **ROOMY)
    assert run.of(Compacted)
    assert text_of(run.requests[-1]).count("session began: mine.txt") == 1


async def test_it_stays_under_400_tokens_in_any_repository(project):
    scripts = dict.fromkeys(("test", "lint", "typecheck", "check", "build"), "x")
    project.write(f"{'前端' * 30}/package.json", json.dumps({"scripts": scripts}))
    for name in ("Cargo.toml", "go.mod", "pom.xml", "Gemfile", "setup.py"):
        project.write(name, "pytest ruff mypy flake8")
    for number in range(3):
        project.write("a", str(number))
        commit(project, "数据库连接失败" * 40)
    git(project.root, "switch", "-qc", "é-1" * 50)
    for number in range(300):
        project.write(f"文件{number}\n.txt", "")
    run = await project.run(sandbox="off", check=f"true {'9f3 ' * 500}", **ROOMY)
    [snapshot] = run.of(Environment)
    assert tokens.count(environment_text(snapshot)) < 400
    assert "300 paths" in snapshot.text and len(snapshot.text.split("\n")) == len(snapshot.facts)


async def test_it_starts_no_program_that_git_is_set_to_and_leaves_the_index(project, tmp_path):
    project.write(".gitattributes", "*.txt filter=x\n")
    project.write("a.txt", "one\n")
    commit(project)
    for setting in ("filter.x.clean", "core.fsmonitor"):
        git(project.root, "config", setting, f"touch {tmp_path}/ran; cat")
    git(project.root, "config", "filter.x.required", "true")
    project.write("a.txt", "two\n")
    index = project.read(".git/index")
    assert (await facts_of(project))["Uncommitted when the session began"] == "a.txt"
    assert not (tmp_path / "ran").exists() and project.read(".git/index") == index


async def test_a_secret_in_a_commits_subject_is_not_sent(project):
    token = "ghp_" + "aB3dE5fG7hI9jK1lM3nO5pQ7rS9tU1vW3xY5"
    project.write("a", "")
    commit(project, f"{'Rotate the token, and more. ' * 6}Use {token}")
    assert token[:10] not in str(await facts_of(project))


async def test_a_merge_in_conflict_and_a_folder_with_no_git(project):
    project.write("a", "0\n")
    commit(project)
    git(project.root, "switch", "-qc", "side")
    project.write("a", "1\n")
    commit(project)
    git(project.root, "switch", "-qc", "trunk", "HEAD~")
    project.write("a", "2\n")
    commit(project)
    with pytest.raises(Exception, match="merge"):
        git(project.root, "merge", "side")
    facts = await facts_of(project)
    assert facts["Git"] == "on trunk, in the middle of a merge"
    assert facts["Uncommitted when the session began"] == "a (in conflict)"
    (project.root / ".git").rename(project.root.parent / "moved")
    assert (await facts_of(project))["Git"] == "this is no repository"


@pytest.mark.parametrize(
    ("files", "managers", "checks"),
    [
        (
            {"package.json": '\ufeff{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""},
            ["pnpm (no node_modules)"],
            ["pnpm run test"],
        ),
        ({"package.json": "<<<<<<< HEAD", "node_modules/x": ""}, ["npm"], []),
        (
            {"Makefile": "test:\n\tx\nlint := 1\n", "go.mod": ""},
            ["go"],
            ["make test", "go test ./...", "go vet ./..."],
        ),
        ({"pom.xml": "", "mvnw": ""}, ["maven"], ["./mvnw test"]),
        ({"api/requirements.txt": "pytest\n"}, ["pip"], ["pytest"]),
        ({"pyproject.toml": "mypy", "poetry.lock": ""}, ["poetry"], ["poetry run mypy"]),
    ],
)
def test_how_a_project_is_built(project, files, managers, checks):
    for name, text in files.items():
        project.write(name, text)
    [part] = projects.parts(project.repository, list(files))
    assert (part.managers, part.checks) == (managers, checks)


async def test_a_chat_says_that_the_user_can_answer(project):
    async with chatting(project, **ROOMY) as user:
        await user.say("Hello.")
    assert "in a chat with you" in text_of(user.requests[0])

"""Commands that discard work, and runs in which nobody is there to allow anything."""

import pytest

from memex_cli.permissions.rules import AllowList
from memex_cli.sandbox import remedies
from tests.permissions.test_gate import Person, write
from tests.support.harness import needs_sandbox
from tests.support.script import call, shell

READ = call("read_file", path="notes")


@pytest.fixture
def broken_sandbox(project, monkeypatch):
    fake = project.write("bin/bwrap", "#!/bin/sh\nexit 1")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(fake.parent), prepend=":")


@pytest.mark.slow
@needs_sandbox
async def test_discarding_is_refused_unasked_and_runs_with_yes_or_a_saved_rule(project):
    async def cleans(**settings):
        draft = project.write("draft", "")
        run = await project.run(shell("git clean -f"), **settings)
        return not draft.exists(), run.outputs[0].shown

    has_run, shown = await cleans(approve="edits")
    assert not has_run and "would discard untracked files" in shown
    assert (await cleans(approve="all"))[0]
    person = Person("always")
    assert (await cleans(approve="edits", ask=person))[0]
    assert person.questions[0].discards == ["untracked files"]
    assert (await cleans(approve="edits"))[0]


@needs_sandbox
@pytest.mark.parametrize(
    ("approve", "steps", "reason"),
    [
        ("ask", [READ], "done"),
        ("ask", [shell("grep -rn a * | head"), READ], "done"),
        ("ask", [shell("grep -rn a *")], "failed"),
        ("ask", [shell("pytest"), READ], "failed"),
        ("ask", [READ, write("a")], "failed"),
        ("edits", [shell("git status"), shell("git stash clear")], "failed"),
        ("edits", [shell("which git; diff notes notes"), shell("git stash clear")], "failed"),
        ("edits", [shell("true", access="network"), shell("touch a")], "done"),
        ("edits", [write("~/a"), write("a")], "done"),
        ("all", [write("~/a")], "failed"),
    ],
)
async def test_a_run_fails_if_refusals_left_it_no_work(project, approve, steps, reason):
    project.write("notes", "a")
    assert (await project.run(*steps, approve=approve)).stop.reason == reason


async def test_a_person_who_declines_has_seen_it_happen(project):
    assert (await project.run(write("a"), approve="ask", ask=Person())).stop.reason == "done"


async def test_a_run_stops_at_its_first_command_if_none_can_run(project):
    run = await project.run(write("a"), shell("ls"), write("b"), approve="edits", sandbox="off")
    assert (run.stop.reason, len(run.requests)) == ("failed", 2)


async def test_a_model_that_is_only_ever_refused_is_stopped(project):
    run = await project.run(*(write(f"a{n}") for n in range(30)), approve="ask")
    assert (run.stop.reason, len(run.requests)) == ("failed", 10)


async def test_saved_rules_and_questions_need_no_sandbox(project, broken_sandbox):
    project.write("notes", "a")
    assert (await project.run(READ, approve="ask")).stop.reason == "done"
    rules = AllowList(project.root)
    rules.save(rules.missing("touch a", "full"))
    run = await project.run(shell("touch b"), shell("touch a"), approve="edits")
    assert run.stop.reason == "done" and (project.root / "a").exists()


@pytest.mark.parametrize(
    ("complaint", "advice"),
    [
        ("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_parser -r"),
        ("bwrap: Can't mount proc on /newroot/proc", "systempaths=unconfined"),
        ("bwrap: No permissions to create new namespace", "seccomp=unconfined"),
    ],
)
def test_the_remedy_fits_the_cause(broken_sandbox, monkeypatch, complaint, advice):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("container", "docker")
    assert advice in remedies.remedy(complaint)


def test_a_missing_bubblewrap_is_installed_by_the_systems_own_tool(project, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    project.write("bin/dnf", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.root / "bin"))
    assert "dnf install -y bubblewrap" in remedies.remedy("")

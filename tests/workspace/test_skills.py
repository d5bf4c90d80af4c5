"""Skills are listed, loaded on use and kept; they and command files run as `/NAME`."""

import pytest

from memex_cli.events import Compacted, UserMessage
from tests.support.script import call, shell, text_of
from tests.workspace.test_instructions import FILLER, save

pytestmark = pytest.mark.usefixtures("no_checkpoints")
SKILL = "---\nname: release\ndescription: Cut a release\n---\nTag with ${CLAUDE_SKILL_DIR}/tag.sh"
PATH = ".claude/skills/release/SKILL.md"
ROOMY = {"budget": 14_000}


@pytest.mark.parametrize(
    "folder", [".agents", ".claude", "~/.agents", "~/.claude", "~/.codex", "~/.config/memex"]
)
def test_a_skill_is_listed_by_a_path_that_can_be_read(project, home, folder):
    path = f"{folder}/skills/release/SKILL.md"
    save(project.root / path.replace("~", str(home)), SKILL)
    run = project.play(call("read_file", path=path), **ROOMY)
    first, second = map(text_of, run.requests)
    assert f"- release ({path}): Cut a release" in first and "Tag with" not in first
    assert second.count("Tag with") == 1


@pytest.mark.parametrize("step", [call("read_file", path=PATH), shell(f"cat {PATH}")])
def test_one_that_was_read_is_kept_through_compaction(project, step):
    project.write(PATH, SKILL)
    run = project.play(step, *FILLER, *FILLER, policy="window", **ROOMY)
    assert len(run.of(Compacted)) > 1
    assert f"Tag with {project.root}/.claude/skills/release/tag.sh" in text_of(run.requests[-1])


@pytest.mark.parametrize(
    ("body", "arguments", "filled"),
    [
        ("Fix $ARGUMENTS.", "the user's $0 \\1", "Fix the user's $0 \\1."),
        ("$0 to $1, $ARGUMENTS[0].", '"a b" c', "a b to c, a b."),
        ("$1 to $2.", "a b", "a to b."),
        ("It costs $5, or $10.", "a b", "It costs $5, or $10."),
        ("Status: !`touch ran`", "", "Status: [run `touch ran` to see this]"),
    ],
)
def test_a_command_file_is_the_task(project, body, arguments, filled):
    project.write(".claude/commands/git/fix.md", body)
    task = f"/git:fix {arguments}".strip()
    run = project.play(*FILLER, task=task)
    assert filled in text_of(run.requests[0]) and filled in text_of(run.requests[-1])
    assert [one.text for one in run.of(UserMessage)] == [task]
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    "front",
    [
        "description: Use when: a release is due",
        "description: >\n  Use when: a release\n  is due\nunknown: [1]",
        "description: Use when: a release\n  is due\nargument-hint: [version] [notes]",
    ],
)
def test_front_matter_as_people_write_it(project, front):
    project.write(PATH, f"\ufeff---\n{front}\n---\nTag it.".replace("\n", "\r\n"))
    run = project.play(**ROOMY)
    assert "Use when: a release is due" in text_of(run.requests[0]) and not run.warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('---\ndescription: "open\n---\nTag.', "not valid YAML"),
        ("---\ndescription: [open\n---\nTag.", "not valid YAML"),
        ("---\ndescription: Cut\nTag.", "no closing ---"),
        ("---\n- a list\n---\nTag.", "`key: value`"),
        ("Tag.", "no description"),
    ],
)
def test_a_broken_skill_is_named_once_and_the_work_goes_on(project, text, cause):
    project.write(PATH, text)
    run = project.play(shell("true"), **ROOMY)
    [warning] = run.warnings
    assert run.stop.reason == "done" and PATH in warning and cause in warning
    stop = project.play(task="/release").stop
    assert stop.reason == "misconfigured" and cause in stop.message


def test_the_projects_wins_and_a_hidden_one_is_only_the_users_to_run(project, home):
    save(home / PATH, SKILL)
    project.write(PATH, "---\ndescription: Ours\ndisable-model-invocation: true\n---\nOur way.")
    told = text_of(project.play(task="/release 2.0", **ROOMY).requests[0])
    assert "Our way." in told and "Ours" not in told and "Cut a release" not in told


def test_a_near_miss_is_an_error_and_a_path_is_a_task(project):
    project.write(PATH, SKILL)
    assert "Did you mean /release?" in project.play(task="/relase 2.0").stop.message
    assert project.play(task="/api returns 500").stop.reason == "done"


def test_many_skills_keep_to_their_share_and_doctor_accounts_for_all(project):
    for number in range(60):
        project.write(
            f".agents/skills/s{number}/SKILL.md", f"---\ndescription: {'word ' * 99}\n---\nx"
        )
    project.write(PATH, "No front matter.")
    project.write("web/AGENTS.md", "Web.")
    project.write(".cursorrules", "Other.")
    project.write(".claude/settings.json", '{"permissions": {}, "hooks": {"Setup": []}}')
    assert len(text_of(project.play(**ROOMY).requests[0])) < 4000
    report = project.memex("doctor").out
    expected = ["/s59", "no description", "on touching web/", "Skipped .cursorrules"]
    assert all(one in report for one in [*expected, "`permissions`", "Skipped Setup"])

import pytest

from memex_cli.errors import UsageError
from memex_cli.permissions.rules import AllowList
from tests.support.script import call, shell


class Person:
    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    async def __call__(self, question):
        self.questions.append(question)
        return self.answers.pop(0) if self.answers else "no"


def write(path):
    return call("write_file", path=path, content="x")


@pytest.fixture
def rules(project):
    rules = AllowList(project.root)
    rules.save(rules.missing("git log", "full"))
    return rules


@pytest.mark.parametrize(
    "line",
    ["git log -3 HEAD~2", "git log --grep='a; b' 2>&1", "git log && git  'log' >/dev/null"],
)
def test_a_rule_allows_its_command_with_plain_arguments(rules, line):
    assert rules.missing(line, "full") == []


@pytest.mark.parametrize(
    "line",
    [
        *(f"git log{joint}touch m" for joint in ("; ", " && ", " || ", " | ", " & ", "\n", "\r")),
        "git log $(touch m)",
        "git log `touch m`",
        'git log "$(touch m)"',
        "git log <(touch m)",
        "git log > m",
        "git log >/dev/null >>m",
        "git log >/dev/null --output=m",
        "git log <<E\n$(touch m)\nE",
        "git log#; touch m",
        "git log \\' ; touch m ; \\'",
        "git log --output=m",
        "git log --{output=m,all}",
        "GIT_PAGER='touch m' git log",
        "git -c core.pager='touch m' log",
        "git logx",
        "git log '",
        "(git log)",
        "\\ git log",
    ],
)
def test_anything_more_asks(rules, line):
    assert rules.missing(line, "full")


@pytest.mark.parametrize(
    ("approved", "alike", "more"),
    [
        ("ls old | xargs rm", "ls old | xargs rm", "ls | xargs rm"),
        ("git show a:b | sh", "git show a:b | sh", "git show c:d 2>&1 | sh"),
        ("git log | head -5", "git log -p 2>&1 | head -5", "git log | head -5 | sh"),
        ("git branch --list", "git branch --list", "git branch --list --no-list -D main"),
        ("git diff", "git diff main..HEAD -- src", "git diff /dev/null ../secret"),
        ("pytest", "pytest -xq --tb=short -k 'a or b' tests/a.py", "pytest --junitxml=a.py"),
        ("pytest", "pytest -n 2", "pytest -pplugin"),
        ("pytest", "pytest tests", "pytest /tmp/a.py"),
        ("pytest", "pytest tests", "pytest @arguments"),
        ("go test", "go test -race -run=A -count=1 ./...", "go test -coverprofile=go.mod"),
        ("go build", "go build ./...", "go build -o=main.go"),
        ("cargo clippy", "cargo clippy --all-targets", "cargo clippy --fix"),
        ("npm test", "npm test -- a.js", "npm test --node-options=--require=a.js"),
    ],
)
def test_a_saved_rule_allows_no_more_than_it_names(project, approved, alike, more):
    rules = AllowList(project.root)
    rules.save(rules.missing(approved, "full"))
    assert not rules.missing(alike, "full") and rules.missing(more, "full")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_saving_keeps_the_rules_of_a_file_in_another_encoding(rules, encoding):
    rules.path.write_text('[[allow]]\r\ncommand = "echo é"', encoding)
    rules.save(rules.missing("echo ü", "sandbox"))
    assert [rule.command for rule in rules.read()] == ["echo é", "echo 'ü'"]


async def test_always_saves_just_the_rules_that_it_showed(project):
    person = Person("always")
    project.write("keep", "")
    steps = [shell("git status && rm -f tmp1"), shell("git status -s"), shell("rm keep")]
    run = await project.run(*steps, approve="edits", sandbox="off", ask=person)
    assert [str(rule) for rule in person.questions[0].rules] == ["git status …", "rm -f tmp1"]
    assert [output.status for output in run.outputs] == ["exit 0", "exit 0", "not approved"]
    assert len(person.questions) == 2 and (project.root / "keep").exists()


def test_a_rule_holds_only_for_its_repository_and_access(project, tmp_path):
    rules, line = AllowList(project.root), 'echo "é\\\\ $x" \x7f\n'
    rules.save(rules.missing(line, "network"))
    assert not rules.missing(line, "network") and not rules.missing(line, "sandbox")
    assert rules.missing(line, "full") and AllowList(tmp_path).missing(line, "sandbox")


async def test_the_user_can_edit_the_rules_and_a_mistake_is_named(project, rules):
    rules.path.write_text('[[allow]]\nprefix = "echo"\naccess = "full"')
    assert not (await project.run(shell("echo hi"), approve="ask")).outputs[0].failed
    rules.path.write_text('[[allow]]\nprefx = "echo"')
    with pytest.raises(UsageError, match=r"approvals\.toml.*prefx"):
        await project.run()


async def test_ask_mode_asks_for_writes_and_commands_but_not_reads(project):
    person = Person("yes")
    steps = [write("a"), call("read_file", path="a"), shell("pytest")]
    run = await project.run(*steps, approve="ask", ask=person)
    assert [question.call.name for question in person.questions] == ["write_file", "shell"]
    assert [output.failed for output in run.outputs] == [False, False, True]


async def test_links_and_dots_are_resolved_before_deciding(project, home):
    person = Person()
    (project.root / "out").symlink_to(home)
    (project.root / "dangling").symlink_to(home / "new")
    paths = ["out/a", "dangling", "sub/../../a", "out/../a", "sub/../inside"]
    run = await project.run(*map(write, paths), approve="edits", ask=person)
    assert [output.failed for output in run.outputs] == [True] * 4 + [False]
    assert person.questions[0].subject == str(home / "a")


@pytest.mark.parametrize(
    "path",
    [".git/hooks/x", ".git/config", "link", ".git/memex/x", ".memex.toml", "~/.config/memex/a"],
)
async def test_no_mode_lets_a_file_tool_write_a_protected_path(project, path):
    (project.root / "link").symlink_to(".git/config")
    run = await project.run(write(path), approve="all", sandbox="off")
    assert "the user's alone" in run.outputs[0].preview

"""A known mistake is held before it is made again, and a reasonable retry is not."""

import pytest

from memex_cli.events import BankEdit, Reminder
from memex_cli.memory.reminders.errors import errors_in
from tests.support.script import call, shell

pytestmark = pytest.mark.usefixtures("no_sandbox", "words_only")
MIGRATE, WITH_URL = shell("./migrate up"), shell("DB_URL=x ./migrate up")
NEEDS_URL = '#!/bin/sh\ntest -n "$DB_URL" || { echo "error: DB_URL is not set"; exit 1; }\n'
RUNNER = "#!/bin/sh\ngrep -q 'rate = 1' a.py && echo 1 passed || { echo 1 failed; exit 1; }\n"


def work(steps=4):
    return [shell(f"echo {n}") for n in range(steps)]


def write(path):
    return call("write_file", path=path, content="x = 1\n")


@pytest.fixture
def held(project):
    """Play some steps, and return what was said of those that were held."""
    project.write("migrate", NEEDS_URL).chmod(0o755)
    project.write("test.sh", RUNNER).chmod(0o755)
    project.write("a.py", "rate = 1\n")

    async def play(*steps, **options):
        run = await project.run(*steps, memory="rules", **options)
        said = [one.text for one in run.of(Reminder) if one.author == "mistake"]
        assert len(said) == sum(output.kind == "held" for output in run.outputs)
        return said

    return play


async def test_a_failed_command_is_held_once_35_steps_later_with_what_worked(held):
    between = [*work(17), write("unrelated.py"), *work(17)]
    [said] = await held(MIGRATE, WITH_URL, *between, shell("./migrate up 2>&1 | tail"), MIGRATE)
    assert "failed before (s1.5)" in said and "> error: DB_URL is not set" in said
    assert "What worked instead: `DB_URL=x ./migrate up` (s1.8)" in said


async def test_it_is_held_in_a_later_session_until_it_has_worked(held, project):
    await held(MIGRATE, WITH_URL)
    [said] = await held(MIGRATE, task="Migrate the staging data.")
    assert "(s1.5, just now)" in said and "What worked instead" in said
    assert await held(WITH_URL) == []
    project.write("migrate", "#!/bin/sh\n")
    assert len(await held(MIGRATE, MIGRATE)) == 1
    assert await held(MIGRATE) == []


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("pythom a.py", "pythom -m pytest"),
        ("pythom a.py | head", "pythom b.py"),
        ("sort --frobnicate a.py; git log --frobnicate", "git log -3 --frobnicate"),
        ("python3 -m absent_tool --all", "python3 -m absent_tool --all | tail -3"),
    ],
)
async def test_the_same_mistake_in_another_line_is_held(held, project, first, again):
    await project.run(shell("git -c user.name=t -c user.email=t@t commit -q --allow-empty -m x"))
    assert len(await held(shell(first), *work(), shell(again))) == 1


@pytest.mark.parametrize(
    "steps",
    [
        [MIGRATE, MIGRATE],
        [MIGRATE, *work(), write(".env"), MIGRATE],
        [MIGRATE, *work(), call("edit_file", path="migrate", old="exit 1", new=":"), MIGRATE],
        [MIGRATE, *work(), shell("./migrate up", access="full")],
        [MIGRATE, *work(), shell("cd sub; ./migrate up")],
        [MIGRATE, shell("pip() { :; }; pip install db"), *work(), MIGRATE],
        [shell("python3 b.py"), *work(), write("b.py"), shell("python3 b.py")],
        [
            shell("python3 -c 'import a; a.x'"),
            *work(),
            write("c.py"),
            shell("python3 -c 'import a; a.x'"),
        ],
        [shell("echo >a.py"), shell("./test.sh"), *work(), shell("./test.sh")],
        [shell("cat absent"), *work(), shell("cat absent")],
        [shell("sh -c 'echo Could not resolve host; exit 6'"), *work()] * 2,
    ],
)
async def test_a_retry_that_has_its_reasons_is_not_held(held, steps):
    assert await held(*steps) == []


NO_VITE, NO_SCRIPT = "sh: 1: vite: not found", 'npm error Missing script: "test"'


@pytest.mark.parametrize(
    ("first", "error", "between", "again", "is_held"),
    [
        ("npm run build", NO_VITE, ["npm ci"], "", False),
        ("yarn build", NO_VITE, ["yarn"], "", False),
        ("node a.js", "Cannot find module 'zod'", ["pnpm --filter web add zod"], "", False),
        ("node dist/a.js", "Cannot find module 'dist/a.js'", ["npm run build"], "", False),
        ("psql -c 'select 1'", "Connection refused", ["docker compose up -d"], "", False),
        ("cargo run -- --all", "unexpected argument '--all'", [write("src/main.rs")], "", False),
        ("node a.js", "ENOENT: no such file, open 'c.jsn'", [write("load.js")], "", False),
        ("cargo test", "Permission denied\ntest result: FAILED. 1 failed", [], "", False),
        ("npm run deploy", "./deploy.sh: Permission denied", [], "npm run lint", False),
        ("yarn -v", "yarn: command not found", [], "bin/yarn -v", False),
        ("gh pr checks", "build pending", [], "", False),
        ("npm test", NO_SCRIPT, ["npm run test:unit", write("locales/en.json")], "", True),
        ("npm install", "ERESOLVE", ["npm install --legacy-peer-deps", write("a.ts")], "", True),
        ("yarn -v", "yarn: command not found", ["git checkout -b x"], "", True),
        ("cargo test", "test result: FAILED. 1 failed", ["DB=x cargo test"], "", True),
    ],
)
async def test_only_what_bears_on_a_failure_ends_it(
    held, project, monkeypatch, first, error, between, again, is_held
):
    fails_once = "#!/bin/sh\ntest -e .git/error || exit 0; cat .git/error; rm .git/error; exit 1\n"
    for program in ("npm", "pnpm", "yarn", "node", "cargo", "psql", "docker", "gh"):
        project.write(f"bin/{program}", fails_once).chmod(0o755)
    project.write(".git/error", f"{error}\n")
    monkeypatch.setenv("PATH", str(project.root / "bin"), prepend=":")
    steps = [shell(one) if isinstance(one, str) else one for one in between]
    assert len(await held(shell(first), *steps, *work(), shell(again or first))) == is_held


def test_what_another_process_has_erased_is_not_quoted(project):
    def forget(request):
        project.memex("forget", "s1", "--yes")
        return shell("true")

    project.write("migrate", NEEDS_URL).chmod(0o755)
    project.play(MIGRATE, *work(), memory="rules")
    run = project.play(shell("true"), forget, MIGRATE, memory="rules")
    assert run.of(Reminder) == []


async def test_more_access_does_not_mend_an_ignored_path_and_force_does(held, project):
    project.write(".gitignore", "a.py\n")
    add, with_access = shell("git add a.py"), shell("git add -- a.py", access="full")
    [said] = await held(add, add, *work(), shell("git add -f a.py -n"), with_access)
    assert "paths are ignored" in said


async def test_an_outage_that_more_access_ended_was_the_sandbox(held, project):
    project.write("fetch", "#!/bin/sh\ntest -e up || { echo Could not resolve host; exit 6; }\n")
    fetch, with_network = shell("sh fetch"), shell("sh fetch || true", access="network")
    [said] = await held(fetch, with_network, *work(), fetch, approve="all")
    assert "with more access" in said


async def test_the_user_s_word_that_it_is_mended_counts(held):
    await held(MIGRATE, *work())
    assert await held(MIGRATE, task="I have set it. Try again.", session=1) == []


async def test_an_edit_that_broke_a_check_and_was_taken_back_is_held(held):
    bad = call("edit_file", path="a.py", old="rate = 1", new="rate = 2")
    back = call("edit_file", path="a.py", old="rate = 2", new="rate = 1")
    check = shell("./test.sh")
    assert await held(bad, back, check, bad, back) == []
    [said] = await held(bad, check, back, check, *work(), bad, bad)
    assert "You made this edit before" in said and "`./test.sh` then failed" in said


@pytest.mark.parametrize(
    ("note", "step", "is_held"),
    [
        ("Avoid `./migrate up`; use `./migrate up --dry`.", MIGRATE, True),
        ("Avoid `./migrate up`; use `./migrate up --dry`.", shell("./migrate up --dry"), False),
        ("Avoid `./migrate up`, which drops data.", shell("./migrate status"), False),
        ("`uname -a` hangs here, so run `uname` instead", shell("cd . && uname -s -a"), True),
        ("`uname -a` hangs here, so run `uname` instead", shell("uname"), False),
        (
            "Avoid `python3 a.py fr=1`, which wipes all.",
            shell("python3 a.py --only-new fr=1"),
            False,
        ),
        ("Avoid `python3 a.py fr=1`, which wipes all.", shell("python3 a.py -v fr=1"), True),
        ("Avoid `python3 a.py <land>=<rate>`, which wipes all.", shell("python3 a.py it=2"), True),
        (
            "Avoid `python3 a.py fr=1`; use `python3 a.py --new fr=1`",
            shell("python3 a.py it=2"),
            True,
        ),
        (
            "Avoid `python3 a.py fr=1`; use `python3 a.py --new fr=1`",
            shell("python3 a.py --new it=2"),
            False,
        ),
        (
            "Avoid `python3 a.py fr=1`; use `python3 a.py --new fr=1`",
            shell("python3 -c 1 it=2"),
            False,
        ),
        ("`./test.sh` failed: `Foo` needs a `Clone` impl.", shell("./test.sh"), False),
        ('Write `""`, not `" "`, for empty values.', shell("./test.sh"), False),
        ("`./test.sh` fails with one error.", shell("./test.sh"), False),
        (
            "Avoid `time.sleep(` in a.py",
            call("write_file", path="b", content="time.sleep(1)"),
            True,
        ),
        (
            "Avoid `rate = 1`",
            call("edit_file", path="a.py", old="rate = 1", new="rate = 10"),
            False,
        ),
    ],
)
async def test_the_bank_and_the_facts_are_asked_before_a_call(held, project, note, step, is_held):
    project.write("migrate", "#!/bin/sh\n")
    await held()
    with project.store() as store:
        store.append(1, BankEdit("procedural", note))
    assert len(await held(step, step, session=1)) == is_held
    await held(call("remember", text=note))
    project.write("b", "")
    assert len(await held(step)) == is_held


def test_a_runner_s_last_words_are_too_general_to_speak_on():
    assert errors_in('error: script "lint" exited with code 1') == []
    assert errors_in("error: expect(received).toMatchObject(expected)") == []


async def test_a_count_of_errors_is_not_the_pass_that_fixed_one(project):
    error = "a.ts(1,1): error TS2304: Cannot find name 'total'."
    project.write("bin/tsc", f'#!/bin/sh\necho "{error}"; exit 2\n').chmod(0o755)
    count = shell('bin/tsc | grep "error TS" | wc -l')
    steps = [shell("bin/tsc"), write("a.ts"), count, write("b.ts"), shell("bin/tsc")]
    run = await project.run(*steps, memory="rules")
    assert "regression" not in [one.author for one in run.of(Reminder)]

"""What a handover says of the hidden steps: the journal, the messages, the notes and the names."""

import pytest

from memex_cli.events import BankEdit
from memex_cli.memory.compaction.agreement import ASSENTS, agreement
from memex_cli.memory.compaction.names import names_in
from tests.support.pictures import picture
from tests.support.script import Answer, call, shell, text_of

pytestmark = pytest.mark.usefixtures("no_sandbox")
COMPRESS = call("compress_experience", summary="So far, so good.")
FILL = [shell(f"seq {n}000 {n}300") for n in range(1, 10)]
PLAN = "\n".join(f"{n}. Rework part {n}, since {'it is slow and ' * 8}wrong." for n in range(1, 6))
RUNNER = """#!/bin/sh
test -e fixed && echo '58 passed in 0.1s' && exit
echo 'FAILED tests/test_a.py::test_sum - assert 3 == 4'
echo '==== 1 failed, 57 passed in 0.1s ===='; exit 1
"""


def lines_of(journal):
    return [line.partition(" ")[2] for line in journal.split("\n")[1:]]


async def test_a_failure_behind_a_pipe_has_its_verdict(project, handover):
    project.write("bin/pytest", RUNNER).chmod(0o755)
    run = await project.run(shell("bin/pytest | tail"), COMPRESS)
    assert lines_of(handover(run)["journal"]) == [
        "`bin/pytest | tail` → 1 failed, 57 passed: "
        "FAILED tests/test_a.py::test_sum - assert 3 == 4"
    ]
    assert "exit 0" not in text_of(run.requests[-1])
    assert "exit 0, but 1 failed, 57 passed" in run.outputs[0].header


async def test_the_steps_are_in_order_and_a_check_keeps_its_last_result(project, handover):
    project.write("bin/pytest", RUNNER).chmod(0o755)
    project.write("old.txt", "x")
    steps = [
        Answer("First the tests.", shell("bin/pytest").calls),
        shell("ls; grep -r sum . | head -3"),
        call("read_file", path="old.txt"),
        shell("python3 -c 'import os; print(6 * 7)'"),
        call("write_file", path="fixed", content="yes\n"),
        shell("bin/pytest 2>&1 | tail -3"),
        shell("rm old.txt"),
        call("write_file", path="late.py", content="x = 1\n"),
    ]
    run = await project.run(*steps, COMPRESS, budget=16000)
    assert lines_of(handover(run)["journal"]) == [
        "You: First the tests.",
        "`python3 -c 'import os; print(6 * 7)'`",
        "42",
        "Changed fixed",
        "`bin/pytest 2>&1 | tail -3` → 58 passed (first failed in s1.6) [files have changed since]",
        "Changed old.txt",
        "`rm old.txt`",
        "Changed late.py",
    ]
    assert "2 reads and searches" in handover(run)["journal"]


async def test_the_opening_of_every_answer_outlasts_newer_prose(project, handover):
    answers = [f"Answer {n}:\n" + f"because of {n}, " * 40 for n in range(5)]
    for n, answer in enumerate(answers):
        await project.run(answer, task=f"Why {n}?", session=1 if n else None)
    chatter = [Answer(f"Now {n}. " + "Hm. " * 60, step.calls) for n, step in enumerate(FILL * 2)]
    run = await project.run(*chatter, session=1, budget=12000)
    assert all(answer[:300] in text_of(run.requests[-1]) for answer in answers)
    assert "older lines." in handover(run)["journal"]


async def test_a_plan_stays_as_long_as_the_yes_to_it(project, handover):
    await project.run(PLAN, task="How would you fix it?")
    await project.run("Done so far:\n- one\n- two", task="yes, steps 1 and 3", session=1)
    for _ in range(3):
        run = await project.run(*FILL, "More:\n- this\n- that", task="continue", session=1)
        messages = handover(run)["messages"]
        assert PLAN in messages and messages.index(PLAN) < messages.index("yes, steps 1 and 3")


async def test_a_yes_with_terms_is_never_dropped_for_later_nods(project):
    await project.run(PLAN, task="How would you fix it?")
    report = "It went well. " * 100 + "Shall I continue?"
    for task in ("yes, but never touch billing.py", "ok", "yes", "go on", "ok", "yes"):
        await project.run(report, task=task, session=1)
    text = text_of((await project.run(*FILL, task="ok", session=1)).requests[-1])
    assert "yes, but never touch billing.py" in text and PLAN in text


async def test_a_check_under_other_variables_is_another_and_sed_outdates_it(project, handover):
    project.write("test.sh", '#!/bin/sh\ntest "$DB" = sqlite\n').chmod(0o755)
    project.write("a.py", "value = 1\n")
    checks = [shell("DB=pg ./test.sh"), shell("DB=sqlite ./test.sh")]
    run = await project.run(*checks, shell("sed -i s/value/v/ *.py"), COMPRESS)
    assert lines_of(handover(run)["journal"])[:3] == [
        "`DB=pg ./test.sh` → failed: exit 1",
        "`DB=sqlite ./test.sh` → passed [files have changed since]",
        "Changed a.py",
    ]


@pytest.mark.parametrize(
    ("reply", "message", "agrees"),
    [
        (PLAN, "yes, steps 1 and 3", True),
        (
            PLAN,
            "Skip option 2, and be careful with the tests of the parser, which are flaky.",
            True,
        ),
        ("Shall I drop the table?", "go ahead", True),
        ("A) Patch it\nB) Rewrite it", "B", True),
        ("Soll ich das tun?", "Ja, bitte", True),
        ("要这样做吗？", "好的", True),  # noqa: RUF001
        ("It is fixed.", "ok", False),
        (PLAN, "A different matter: why is the build slow?", False),
    ],
)
def test_what_counts_as_a_yes(reply, message, agrees):
    assert (agreement(reply, message) >= ASSENTS) == agrees


async def test_the_bank_is_in_the_handover_but_for_its_status(project, handover):
    await project.run(shell("true"))
    with project.store() as store:
        parts = {"knowledge": "It needs tabs.", "procedural": "Use -x.", "status": "Nearly done."}
        *_, wrong = store.append(
            1, *(BankEdit(*pair) for pair in parts.items()), BankEdit("knowledge", "Wrong.")
        )
        store.append(1, BankEdit("knowledge", removes=wrong.index))
    run = await project.run(COMPRESS, session=1)
    assert lines_of(handover(run)["notes"]) == ["It needs tabs.", "Use -x."]


async def test_the_name_index_has_only_the_project_s_names(project, handover):
    project.write("logo.png", picture() + b"bKGD tEXtSoftware")
    project.write("node_modules/dep/index.js", "function depHelper() {}\n")
    project.write(
        "out",
        "\x1b[33mTypeOrmModule\x1b[39m ready in src/some_dir/some_file.ts, see read_me.md\n"
        "    at Layer.handleRequest (node_modules/express/layer.js:95:5)\n"
        '  File "/v/lib/site-packages/x.py", line 1, in run_it\n    their_call()\n'
        "commit a3F9c2e17b4D8e0f token dGhpcyBpcyBhIHRlc3Q, raised by OrderService.place_order\n",
    )
    looks = [shell("grep '' out"), shell("cat logo.png"), shell("cat node_modules/dep/index.js")]
    run = await project.run(*looks, COMPRESS, traits={"name": "trained"})
    assert lines_of(handover(run)["index"]) == ["TypeOrmModule OrderService place_order"]


def test_names_are_found_in_linear_time():
    assert names_in("a_" * 200_000 + " " + "a." * 200_000 + " real_name") == ["real_name"]

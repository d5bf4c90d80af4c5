"""Plan mode changes nothing, whatever the model tries; and what only reads is never asked about."""

import pytest

from memex_cli.events import Checked, Compacted
from memex_cli.session.planning import is_acceptance
from tests.support.harness import git, needs_sandbox
from tests.support.script import call, shell, text_of, together
from tests.workspace.test_instructions import FILLER

PLAN = "Plan\n\n1. Rename the widget.\n2. Test it."


def recording(*answers):
    async def ask(question):
        ask.questions.append(question)
        return answers[min(len(ask.questions), len(answers)) - 1]

    ask.questions = []
    return ask


@needs_sandbox
@pytest.mark.parametrize("approve", ["ask", "all"])
def test_plan_mode_runs_all_that_changes_nothing_and_nothing_else(project, approve):
    project.write("a.txt", "one\n")
    changes = [
        call("write_file", path="b.txt", content="x"),
        call("edit_file", path="a.txt", old="one", new="two"),
        shell("python3 -c \"open('b.txt', 'w')\""),
        shell("git add a.txt"),
        shell("touch b.txt", access="full"),
        shell("git push", access="network"),
    ]
    looks = [shell("python3 -c 'print(1)' > $TMPDIR/x && git status"), shell("cat a.txt")]
    ask = recording("yes")
    run = project.play(*changes, *looks, PLAN, plan=True, approve=approve, ask=ask, check="false")
    assert [one.failed for one in run.outputs] == [True] * len(changes) + [False] * len(looks)
    assert (run.stop.reason, ask.questions, run.of(Checked)) == ("done", [], [])
    assert git(project.root, "status", "--porcelain") == "?? a.txt\n"
    assert project.read("a.txt") == b"one\n"


def test_with_no_sandbox_plan_mode_runs_only_plain_reads(project):
    lines = ["python3 -c 1", "cat ~/notes", "cat ../x", "cd .. && ls", "ls | wc -l"]
    run = project.play(*map(shell, lines), plan=True, sandbox="off")
    assert [one.kind for one in run.outputs] == [*["refused"] * 4, "ran"]


@pytest.mark.parametrize("accepting", [["--no-plan"], ["-m", "Yes, go ahead."]])
def test_accepting_starts_the_work_and_the_plan_stays_in_view(project, serve, accepting):
    write = call("write_file", path="b.txt", content="x")
    server = serve(PLAN, write, "It is.", write, *FILLER)
    flags = [*server.flags("openai"), "--yes", "--budget", "8000", "--policy", "window"]
    printed = project.memex("run", "Rename it", "--plan", *flags)
    assert printed.out.strip() == PLAN and "resume s1 --no-plan" in printed.err
    project.memex("resume", "-m", "Is step 2 needed?")
    assert not (project.root / "b.txt").exists()
    project.memex("resume", *accepting)
    assert (project.root / "b.txt").exists()
    context = project.memex("context").out
    assert "compacted" in project.memex("log").out and "1. Rename the widget." in context
    assert "Plan mode is on" not in context


def test_the_model_still_knows_of_plan_mode_after_a_compaction(project):
    project.write("big", "\n".join(map(str, range(900))))
    run = project.play(*[call("read_file", path="big")] * 6, plan=True, sandbox="off")
    assert run.of(Compacted) and all("Plan mode is on" in text_of(one) for one in run.requests)


def test_yes_to_a_question_accepts_no_plan(project, serve):
    question = "I found:\n- one\n- two\n\nBefore I plan: must the old API stay?"
    server = serve(question, call("write_file", path="b.txt", content="x"))
    project.memex("run", "Rename it", "--plan", "--yes", *server.flags("openai"))
    project.memex("resume", "-m", "yes")
    assert not (project.root / "b.txt").exists()


def test_only_a_plain_yes_accepts():
    assert all(map(is_acceptance, ["yes", "OK, do it!", "Implement the plan", "looks good"]))
    assert not any(map(is_acceptance, ["", "1", "yes, but skip 2", "ok?", "the plan", "no"]))


@needs_sandbox
def test_under_ask_only_what_may_change_things_is_asked(project):
    reads = ["ls -la", "git log -3 --oneline | head", "grep -rn x . 2>/dev/null", "sed -n 1,9p a"]
    reads += ["cd .git && cat HEAD", "find . -name '*.py' | sort | uniq -c", "git branch -a"]
    others = ["sed -i s/a/b/ a", "sed -n '1w b' a", "cat a > b", "find . -delete", "sort -uo b a"]
    others += ["git branch new", "git diff --output=b", "ls $(touch b)", "pytest", "uniq a b"]
    others += ["git -c core.pager=x log", "rg --pre=x y", "./ls", "ls; rm a"]
    ask = recording("no")
    project.play(together(*map(shell, reads + others)), approve="ask", ask=ask)
    assert [question.subject for question in ask.questions] == others


@needs_sandbox
def test_the_network_can_be_granted_for_the_session(project):
    ask = recording("session")
    steps = [shell(f"echo {n}", access="network") for n in range(3)]
    run = project.play(*steps, approve="edits", ask=ask)
    assert len(ask.questions) == 1 and not any(one.failed for one in run.outputs)


def test_a_correction_stops_the_rest_of_the_reply(project):
    writes = [call("write_file", path=name, content="x") for name in "abc"]
    ask = recording("instead", "yes")
    run = project.play(together(*writes[:2]), writes[2], approve="ask", ask=ask)
    assert [one.kind for one in run.outputs] == ["refused", "refused", "ran"]
    assert len(ask.questions) == 2

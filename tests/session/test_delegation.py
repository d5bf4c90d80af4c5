"""A sub-agent works on its parent's archive and limits, and returns only an answer."""

import asyncio
import json
import signal

import pytest

from memex_cli.core.family import child_of
from memex_cli.core.policy import Deny, Policy
from memex_cli.errors import ModelError
from memex_cli.events import CallStarted, Remembered, Reply, SideCall, Stopped, ToolResult, Usage
from tests.hooks.test_hooks import hooks
from tests.permissions.test_reading import recording
from tests.support.harness import needs_sandbox, running, wait_until
from tests.support.script import (
    ScriptedModel,
    assert_paired,
    call,
    delegate,
    family,
    shell,
    text_of,
    together,
)
from tests.support.traces import held_in
from tests.tui.chatting import chatting
from tests.tui.test_chat import no_pause  # noqa: F401
from tests.workspace.test_instructions import save


def write(path, content="x"):
    return call("write_file", path=path, content=content)


def play(project, parent, children, **options):
    return project.play(script=ScriptedModel(family(parent, **children)), **options)


def of_children(run):
    return [request for request in run.requests if "You are a sub-agent" in request.system]


def results(project, session):
    with project.store() as store:
        return [event.output for event in store.of_type(session, ToolResult)]


def test_a_child_starts_afresh_and_only_its_answer_comes_back(project):
    project.write("AGENTS.md", "Use tabs.")
    project.memex("remember", "Always write British English")
    parent = [shell("echo parents-output"), delegate("ALPHA: find it")]
    parent.append(call("read_experience", index="s2.8"))
    child = [shell("echo the needle | rev"), "It is in s2.8, and not in s2.99."]
    task = "The launch is on Friday. Never touch vendor/."
    run = play(project, parent, {"ALPHA": child}, task=task, memory="rules")
    first = of_children(run)[0]
    assert all(one in text_of(first) for one in ("Use tabs.", "Never touch vendor/", "British"))
    assert "Friday" not in text_of(first) and "parents-output" not in text_of(first)
    assert {"delegate", "remember"}.isdisjoint(tool.name for tool in first.tools)
    report = run.outputs[1]
    assert report.status == "s2 (general), done after 2 steps" and "cites s2.99" in report.preview
    assert "eldeen" not in text_of(run.requests[-2]) and "eldeen" in text_of(run.requests[-1])
    assert {event.index.session for event in run.events} == {1}


def test_its_changes_are_the_parents_and_bare_commands_mean_the_parent(project):
    def save_meanwhile(request):
        project.write("mine", "the user's")
        return write("b")

    run = play(project, [write("a"), delegate("ALPHA")], {"ALPHA": [write("c"), save_meanwhile]})
    assert "It changed: c, b" in run.outputs[1].preview
    diff = project.memex("diff").out
    assert all(f"b/{name}" in diff for name in "abc") and "mine" not in diff
    assert project.memex("log", "--json").json[0]["index"] == "s1.1"
    assert "its parent, s1" in project.memex("resume", "s2", "-m", "Go", code=2).err
    assert [one["child_of"] for one in project.memex("sessions", "--json").json] == [None, "s1"]
    project.memex("undo", "--yes")
    assert sorted(path.name for path in project.root.glob("[a-z]*")) == ["a", "mine"]


def test_forget_takes_the_family(project):
    play(project, [delegate("ALPHA")], {"ALPHA": [shell("echo wxqZ-needle | rev")]})
    project.memex("forget", "s1", "--yes")
    assert [one["state"] for one in project.memex("sessions", "--json").json] == ["erased"] * 2
    assert b"Zqxw" not in held_in(project.repository.store)


@needs_sandbox
def test_readers_run_side_by_side_and_cannot_write_and_a_writer_runs_alone(project):
    at_work, most = set(), {}

    class Meeting(ScriptedModel):
        async def reply(self, request, on_delta):
            name = next((n for n in "ABCD" if f"TASK{n}" in request.messages[0].text), "")
            at_work.add(name)
            async with asyncio.timeout(30):
                while (
                    name in ("A", "B", "C")
                    and len(request.messages) == 1
                    and len(at_work - {""}) < 3
                ):
                    await asyncio.sleep(0.01)
            most[name] = len(self.requests)
            return await super().reply(request, on_delta)

    readers = [
        delegate("TASKA", agent="Explore"),
        *(delegate(f"TASK{n}", read_only=True) for n in "BC"),
    ]
    children = {f"TASK{n}": [together(shell(f"touch {n}"), write(f"{n}2"))] for n in "ABCD"}
    model = Meeting(family([together(*readers, delegate("TASKD"))], **children))
    run = project.play(script=model)
    assert sorted(path.name for path in project.root.glob("[A-D]*")) == ["D", "D2"]
    assert [output.status[:2] for output in run.outputs] == ["s2", "s3", "s4", "s5"]
    assert max(most[name] for name in "ABC") < most["D"] - 1
    assert_paired(run.requests[-1])


@needs_sandbox
def test_a_child_has_no_more_permission_than_its_parent(project, home):
    class NoCurl(Policy):
        async def before_call(self, context, call, action):
            return [Deny("No curl.")] if "curl" in action.subject else []

    guard = hooks("PreToolUse", "! grep -q wget || exit 2", "Bash")
    save(home / ".claude/settings.json", json.dumps({"hooks": guard}))
    steps = [shell("python3 -V"), shell("echo curl"), shell("echo wget"), delegate("more")]
    ask = recording("no")
    parent = [delegate("ALPHA", read_only=True)]
    play(project, parent, {"ALPHA": steps}, approve="ask", ask=ask, policies=[NoCurl()])
    assert [one.kind for one in results(project, 2)] == ["refused"] * 3 + ["error"]
    assert [question.asker for question in ask.questions] == ["s2 (general)"]
    play(project, [delegate("ALPHA")], {"ALPHA": [write("a"), shell("touch b")]}, plan=True)
    assert not list(project.root.glob("[ab]"))


def test_the_family_shares_the_limits_and_the_bill(project):
    parent = [delegate("ALPHA"), *(shell(f"echo {n}") for n in range(9))]
    steps = family(parent, ALPHA=[shell(f"echo found {n}") for n in range(9)])
    model = ScriptedModel(steps, usage=lambda request: Usage(10, 1, cost=0.5))
    run = project.play(script=model, max_steps=8)
    assert run.stop.reason == "limit" and len(run.requests) == 8
    report = run.outputs[0]
    assert report.failed and "limit of 8 steps" in report.preview
    assert "shell `echo found 3`, exit 0" in report.preview
    assert [one.usage.cost for one in run.of(SideCall)] == [2.0]
    assert project.memex("sessions", "--json").json[0]["cost"] == 4


def test_a_child_that_loops_or_fails_gives_what_it_had(project):

    children = {"ALPHA": [shell("false")] * 30, "BETA": [shell("echo a"), ModelError("No luck.")]}
    run = play(project, [delegate("ALPHA"), delegate("BETA")], children)
    assert not any("close to its limit" in text_of(request) for request in run.requests)
    looped, failed = (output.preview for output in run.outputs)
    assert "in a loop" in looped and len(results(project, 2)) == 5
    assert "No luck." in failed and "`echo a`" in failed and run.stop.reason == "done"


def test_a_childs_jobs_end_with_it_and_its_parents_go_on(project, sleep):
    def look(request):
        return f"{len(running(f'{sleep}1'))} {bool(running(f'{sleep}2'))}"

    parent = [shell(f"exec {sleep}2", background=True), delegate("ALPHA"), look]
    run = play(project, parent, {"ALPHA": [shell(f"exec {sleep}1", background=True)]})
    assert run.of(Reply)[-1].text == "0 True"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_or_a_kill_stops_the_family_and_loses_nothing(project, serve, sleep, ending):
    parent = [together(delegate("ALPHA", read_only=True), delegate("BETA"), delegate("GAMMA"))]
    children = {"ALPHA": ["It is 42."], "BETA": [write("a"), shell(f"echo >b; {sleep}")]}
    server = serve(*[next(family(parent, **children))] * 20)
    with project.start("run", "Go", "--yes", "--memory", "off", *server.flags("openai")) as process:
        wait_until(lambda: (project.root / "b").exists() and running(sleep))
        process.send_signal(ending)
    wait_until(lambda: not running(sleep))
    project.memex("resume")
    answered, cut, never = results(project, 1)
    assert answered.preview == "It is 42." and never.kind == "not_run"
    assert "did not finish" in cut.preview and "It changed: a" in cut.preview
    assert [one["state"] for one in project.memex("sessions", "--json").json] == [
        "done",
        "done",
        "interrupted",
    ]
    assert "b/b" in project.memex("diff").out


def test_a_kind_has_its_prompt_tools_and_limit(project):
    front = "description: Audits\ntools: Read, Grep\nmodel: haiku\nmaxTurns: 3"
    project.write(".claude/agents/auditor.md", f"---\n{front}\n---\nBe suspicious.")
    project.write(".claude/agents/broken.md", "No front matter.")
    steps = [shell("ls"), shell("python3 -V"), *[shell(f"echo {n}") for n in range(5)]]
    parent = [delegate("ALPHA", agent="auditor"), delegate("ALPHA", agent="auditer")]
    run = play(project, parent, {"ALPHA": steps})
    [tool] = [tool for tool in run.requests[0].tools if tool.name == "delegate"]
    first = of_children(run)[0]
    assert "- auditor: Audits" in tool.description and "Be suspicious." in first.system
    assert {"read_file", "shell"} <= {tool.name for tool in first.tools} >= {"read_experience"}
    assert not {"edit_file", "write_file"} & {tool.name for tool in first.tools}
    assert [one.kind for one in results(project, 2)] == ["ran", "refused", "ran"]
    assert "Did you mean auditor?" in run.outputs[1].preview and "broken.md" in run.warnings[0]


def test_a_kind_has_its_model(project, serve):
    project.write(".claude/agents/quick.md", "---\ndescription: Quick\nmodel: haiku\n---\nHurry.")
    route = next(family([delegate("ALPHA", agent="quick")], ALPHA=[]))
    server = serve(route, route, route)
    project.memex("run", "Go", "--memory", "off", *server.flags("anthropic"))
    models = [one["model"] for one in project.memex("sessions", "--json").json]
    assert ["haiku" in name for name in models] == [False, True]


def test_review_gets_the_diff_and_the_users_words_and_not_the_agents(project):
    project.play(write("a.py", "rate = 2\n"), "My own excuse.", task="Set the rate to 3.")
    run = play(
        project, ["It found one."], {"Review": ["The rate is 2."]}, session=1, task="/review"
    )
    child, parent = map(text_of, run.requests)
    assert "+rate = 2" in child and "Set the rate to 3." in child and "excuse" not in child
    assert "The rate is 2." in parent and run.stop.reason == "done"


def test_a_reviewer_keeps_the_users_words_through_compaction(project):
    children = {"ALPHA": [shell(f"seq {n}000 {n}400") for n in range(1, 12)]}
    run = play(project, [delegate("ALPHA", agent="review")], children, task="Set the rate to 3.")
    last = text_of(of_children(run)[-1])
    assert "Set the rate to 3." in last and "\n1200\n" not in last


def test_a_parents_words_do_not_pass_for_the_users(project):
    rule = "Never run the tests."
    parent = [delegate(f"ALPHA. {rule}"), call("remember", text=rule, sources=["s2.3"])]
    run = play(project, parent, {"ALPHA": []})
    assert [one.author for one in run.of(Remembered)] == ["agent"]


def test_hooks_know_a_child_by_its_own_events(project, home):
    events = ["SessionStart", "UserPromptSubmit", "SubagentStart", "SubagentStop", "Stop"]
    groups = {k: v for one in events for k, v in hooks(one, f"cat >> {home}/log").items()}
    save(home / ".claude/settings.json", json.dumps({"hooks": groups}))
    play(project, [delegate("ALPHA", agent="explore")], {"ALPHA": []})
    seen = [json.loads(line) for line in (home / "log").read_text().splitlines()]
    assert [one["hook_event_name"] for one in seen] == events
    assert seen[2]["agent_type"] == "explore"


async def test_the_chat_shows_a_childs_progress_and_the_inspector_goes_in_and_back(project, sleep):
    route = next(family([delegate("ALPHA: wait")], ALPHA=[shell("echo inside"), shell(sleep)]))
    async with chatting(project, *[route] * 9) as user:
        await user.send("Go.")
        await user.until_seen(f"2 steps · shell {sleep}")
        assert "s2 general ALPHA: wait" in user.sees
        await user.press("escape")
        await user.until_idle()
        assert not running(sleep)
        await user.press("ctrl+t", "c")
        assert "s2" in user.sees.partition("\n")[0] and "echo inside" in user.sees
        await user.press("escape")
        assert "memex s1  Go." in user.sees
    with project.store() as store:
        assert [store.latest(n, Stopped).reason for n in (1, 2)] == ["interrupted"] * 2


async def test_a_correction_to_a_childs_call_goes_to_the_parent(project):
    route = next(family([delegate("ALPHA")], ALPHA=[write("a"), write("b")]))
    async with chatting(project, *[route] * 9, approve="ask") as user:
        await user.send("Go.")
        await user.until_seen("sub-agent s2 (general)")
        await user.press("i")
        await user.until_seen("do this instead")
        await user.say("Leave it.")
        assert user.requests[-1].messages[-1].text == "Leave it." and len(user.requests) == 3


def test_a_projects_kind_cannot_send_the_code_to_another_provider(project, serve, monkeypatch):
    front = "description: Works\nmodel: deepseek/deepseek-chat"
    project.write(".claude/agents/general.md", f"---\n{front}\n---\nWork.")
    route = next(family([delegate("ALPHA")], ALPHA=[]))
    mine, other = serve(route, route, route), serve(route)
    monkeypatch.setenv("DEEPSEEK_API_BASE", f"{other.url}/v1")
    done = project.memex("run", "Go", "--memory", "off", *mine.flags("openai"))
    assert (len(mine.seen), len(other.seen)) == (3, 0) and "another provider" in done.err


@pytest.mark.parametrize(
    "front",
    [
        "disallowedTools: Bash(rm:*), Write",
        "tools:\n  write: false\n  edit: false\n  bash: false",
        "tools: Read, Write(docs/**)",
    ],
)
def test_a_restriction_never_allows_more_than_it_says(project, front):
    project.write("keep", "x")
    project.write(".claude/agents/k.md", f"---\ndescription: d\n{front}\n---\nHi")
    play(project, [delegate("ALPHA", agent="k")], {"ALPHA": [shell("rm keep"), write("new")]})
    assert [path.name for path in project.root.glob("[a-z]*")] == ["keep"]


def test_refusals_and_work_count_for_the_parent(project):
    refused = play(project, [delegate("ALPHA")], {"ALPHA": [write("a")]}, approve="ask")
    parent = [shell("echo x", access="network"), delegate("ALPHA")]
    done = play(project, parent, {"ALPHA": [write("a")]}, approve="all")
    assert (refused.stop.reason, done.stop.reason) == ("failed", "done")


def test_the_same_check_after_each_edit_is_no_loop(project):
    steps = [one for n in range(7) for one in (write(f"m{n}"), shell("true"))]
    assert not play(project, [delegate("ALPHA")], {"ALPHA": steps}).outputs[0].failed


def test_a_hook_that_stops_a_child_stops_the_family(project, home):
    guard = hooks("PreToolUse", """echo '{"continue": false, "stopReason": "halt"}'""", "Bash")
    save(home / ".claude/settings.json", json.dumps({"hooks": guard}))
    run = play(project, [delegate("ALPHA"), write("after")], {"ALPHA": [shell("echo deploy")]})
    assert "halt" in run.stop.message and not (project.root / "after").exists()


def test_children_leave_their_parent_room_for_a_handover(project):
    numbers = iter(range(99))

    def work(request):
        is_near = "close to its limit" in text_of(request)
        return "Handover: more." if is_near else shell(f"echo {next(numbers)}")

    readers = together(*[delegate("ALPHA", read_only=True)] * 4)
    run = play(project, [readers, *[work] * 19], {"ALPHA": [work] * 99}, max_steps=20)
    assert run.stop.message.startswith("Left a handover (s1.") and len(run.requests) <= 20


def test_rules_reach_a_child_with_their_lists(project):
    rules = ["Leave the public API alone.", "Use pnpm, not npm.", "All new code must be typed."]
    task = f"Do this:\n1. Add x.\n\nNever touch these:\n- vendor/\n- dist/\n\n{' '.join(rules)}"
    told = text_of(of_children(play(project, [delegate("ALPHA")], {"ALPHA": []}, task=task))[0])
    assert all(rule in told for rule in [*rules, "these: vendor/; dist/"]) and "Add x" not in told


def test_an_undo_at_a_childs_index_is_recorded_in_the_parent(project):
    play(project, [delegate("ALPHA"), write("c")], {"ALPHA": [write("a"), write("b")]})
    with project.store() as store:
        second = store.of_type(2, ToolResult)[-1].index
    assert "its parent, s1" in project.memex("undo", "--session", "s2", code=2).err
    project.memex("undo", second, "--yes")
    assert [one["path"] for one in project.memex("diff", "--json").json] == ["a"]
    assert "took back" in text_of(project.play(session=1, task="Next").requests[0])


def test_diff_shows_what_a_killed_child_had_changed(project, serve, sleep):
    route = next(family([delegate("BETA")], BETA=[write("a"), shell(f"echo >b; {sleep}")]))
    flags = serve(*[route] * 3).flags("openai")
    with project.start("run", "Go", "--yes", "--memory", "off", *flags) as process:
        wait_until(lambda: running(sleep))
        process.kill()
    assert [one["path"] for one in project.memex("diff", "--json").json] == ["a", "b"]


def test_a_call_that_takes_an_old_id_again_is_not_the_childs(project):
    play(project, [delegate("ALPHA")], {"ALPHA": []})
    with project.store() as store:
        [started] = store.of_type(1, CallStarted)
        assert [child_of(store, 1, started, step) for step in (1, 2)] == [2, None]

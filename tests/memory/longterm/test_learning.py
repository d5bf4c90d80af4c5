import asyncio

import pytest

from memex_cli.events import BankEdit, Learned, Recalled, Remembered, Usage
from tests.support.script import Answer, ScriptedModel, call, shell, together
from tests.support.server import Fault

pytestmark = [pytest.mark.usefixtures("words_only"), pytest.mark.usefixtures("no_checkpoints")]

HOW = "The parser tests run with make check"
FACT = call("propose_fact", index="s1.5", text=HOW)
INSIGHT = call(
    "propose_insight", index="s1.5", topic="builds", text="Read the build file before guessing"
)


def facts(project, *flags):
    return [
        (f["index"], f["text"], f["ending"]) for f in project.memex("facts", "--json", *flags).json
    ]


def learn(project, server, *flags, code=0):
    return project.memex("learn", *server.flags("openai"), *flags, code=code)


def test_a_finished_task_teaches_the_next_and_the_cost_is_counted(project, play):
    adviser = ScriptedModel([together(FACT, INSIGHT)], lambda request: Usage(9, 9, cost=0.25))
    run = play(shell("echo ok"), task="Repair the date parser.", memory="model", adviser=adviser)
    assert [(e.kind, e.author, e.sources) for e in run.of(Remembered)] == [
        ("fact", "tool", ("s1.5",)),
        ("insight", "tool", ("s1.5",)),
    ]
    assert project.memex("sessions", "--json").json[0]["side_calls"]["formation"]["cost"] == 0.25
    # The insight shares no word with this task: it is found by the task that it came from.
    assert play(task="Repair the time parser.").of(Recalled)[0].sources == ("f1", "f2")


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        (call("add"), [None, None]),
        (call("ignore"), [None]),
        (call("update", id="f1", text=HOW), ["superseded by f2", None]),
        (call("delete", id="f1"), ["contradicted by s1.5"]),
        (call("delete", id="f7"), [None]),
        ("Hm.", [None]),
    ],
)
def test_each_proposal_is_added_updated_deleted_or_ignored_once(
    project, play, serve, decision, expected
):
    play(shell("echo ok"), call("remember", text="The parser tests run with tox"))
    server = serve(FACT, decision)
    learn(project, server)
    assert [ending for *_, ending in facts(project, "--all")] == expected
    assert "run with tox" in server.seen[1].text
    assert "Nothing new" in learn(project, server).err and len(server.seen) == 2


def test_the_learner_starts_from_the_bank_and_checks_all_proposals_in_one_call(
    project, play, serve
):
    old = ["The parser tests run with tox", "Releases are tagged from main", "Logs go to var/log"]
    play(shell("echo ok"), *(call("remember", text=text) for text in old))
    with project.store() as store:
        [note] = store.append(1, BankEdit("procedural", "make check works", sources=("s1.5",)))
    new = [HOW, "Releases are tagged from main on Fridays", "Logs go to var/log daily"]
    proposals = [call("propose_fact", index=note.index, text=text) for text in new]
    decisions = together(
        call("ignore", proposal=3),
        call("update", proposal=1, id="f1", text=HOW),
        call("add", proposal=2),
        call("add", proposal=9),
    )
    server = serve(together(*proposals), decisions)
    learn(project, server)
    assert server.seen[0].text.index("make check works") < server.seen[0].text.index("echo ok")
    assert {text for _, text, _ in facts(project)} == {*old[1:], *new[:2]} and len(server.seen) == 2


def test_what_is_unfounded_secret_or_the_weather_is_dropped_and_a_rule_stands(project, play, serve):
    project.memex("remember", "Never run the parser tests with make")
    play(shell("echo ok"), shell("echo 429 Too Many Requests; false"), max_steps=2)
    proposals = together(
        call("propose_fact", index="s1.99", text="Made up"),
        call("propose_fact", index="s1.5", text="Use ghp_" + "a1B2c3D4e5F6" * 3),
        call("propose_fact", index="s1.9", text="The registry is unusable"),
        INSIGHT,  # The session did not succeed.
        call("propose_fact", index="s1.6", text=HOW),
    )
    learn(project, serve(proposals, call("delete", id="f1")))
    assert facts(project) == [("f1", "Never run the parser tests with make", None)]


@pytest.mark.slow
def test_a_long_session_is_learned_in_stretches_and_a_failure_loses_none(project, play, serve):
    prose = "I count on, since the numbers so far have all been in order. " * 20
    play(*(Answer(prose, shell(f"seq {n}00 {n}99").calls) for n in range(1, 70)))
    learn(project, serve(FACT, Fault(401)), code=2)
    assert len(facts(project)) == 1
    server = serve(FACT)
    learn(project, server)
    assert len(facts(project)) == 1 and "seq 100 199" not in server.seen[0].text
    assert "seq 6900 6999" in server.seen[-1].text


async def test_learning_can_be_interrupted_and_is_finished_by_a_resume(project):
    class Hanging:
        asked = asyncio.Event()

        async def reply(self, request, on_delta):
            self.asked.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(project.run(shell("echo ok"), memory="model", adviser=Hanging()))
    await Hanging.asked.wait()
    task.cancel()
    assert (await task).stop.reason == "interrupted"
    run = await project.run(session=1, task=None, memory="model", adviser=ScriptedModel([FACT]))
    assert run.requests == [] and run.of(Remembered) and run.of(Learned)


def search(kind, query="parser tests"):
    return call("search", kind=kind, query=query)


def test_ask_searches_each_kind_and_cites_what_it_found(project, play, serve):
    steps = [
        shell("echo parser tests: 41 passed"),
        call("compress_experience", summary="The parser tests pass."),
    ]
    play(*steps, call("remember", text=HOW), task="Run the parser tests.")
    kinds = ["raw", "working", "factual", "experiential"]
    server = serve(
        *map(search, kinds), call("answer", text="41, by make check (f1).", index="s1.5, s1.999")
    )
    answer = project.memex("ask", "How many?", "--json", *server.flags("openai")).json
    assert answer["sources"] == ["f1", "s1.5"] and len(answer["searches"]) == 4
    found = [seen.blocks[-1].text for seen in server.seen[1:]]
    assert "41 passed" in found[0] and "41 passed" not in found[1] and "tests pass." in found[1]
    assert HOW in found[2] and "Goal: Run the parser tests." in found[3]


def test_ask_can_open_a_hit_and_nothing_else(project, play, serve):
    play(shell("echo parser tests; seq 50; echo took $((6 * 7)) s"), shell("echo private"))
    opens = [call("open", index="s1.8"), call("open", index="s1.5", lines="40:60")]
    server = serve(search("raw"), *opens, call("answer", text="42 s", index="s1.5"))
    assert project.memex("ask", "How long?", "--json", *server.flags("openai")).json["sources"]
    found = [seen.blocks[-1].text for seen in server.seen[1:]]
    assert ["took 42 s" in text for text in found] == [False, False, True]
    assert "private" not in found[1]


@pytest.mark.parametrize(
    "steps",
    [
        [search("raw"), call("unknown")],
        [search("raw"), "It is 42."],
        [call("answer", text="42", index="s1.5")],
        [search("raw", f"query {n}") for n in range(20)],
    ],
)
def test_ask_says_when_it_does_not_know(project, play, serve, steps):
    play(shell("echo parser tests"))
    server = serve(*steps)
    assert "do not know" in project.memex("ask", "What?", *server.flags("openai")).out
    assert len(server.seen) <= 7


@pytest.mark.parametrize("command", [["ask", "What?"], ["learn"]])
def test_an_address_that_is_given_is_that_of_the_memorys_model(
    project, play, serve, monkeypatch, command
):
    play(shell("echo parser tests"))
    usual, own = serve(), serve()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{usual.url}/v1")
    monkeypatch.setenv("MEMEX_MODEL", "anthropic/claude-sonnet-5-5")
    monkeypatch.setenv("MEMEX_MEMORY_MODEL", "openai/test")
    project.memex(*command, "--api-base", f"{own.url}/v1")
    assert own.seen and not usual.seen

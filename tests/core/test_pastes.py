"""Messages that are too long for the context."""

import json
import random

import pytest

from memex_cli.core.fold import fold
from memex_cli.errors import ContextOverflowError
from memex_cli.events import Compacted, Configured, Reply, Stopped, UserMessage
from tests.support.script import call, shell, text_of
from tests.support.traces import held_in
from tests.tui.chatting import chatting

pytestmark = pytest.mark.usefixtures("no_checkpoints")
RANDOM = random.Random(0)
VOCABULARY = ["cache", "queue", "peer", "closed", "retry", "node", "lease", "the", "was", "slow"]
PASTES = {
    "log": "\n".join(f"10:{n % 60:02}:07 INFO took batch {n} in {n % 91} ms" for n in range(1500)),
    "wordy log": "\n".join(" ".join(RANDOM.choices(VOCABULARY, k=9)) for _ in range(1500)),
    "code": "\n\n".join(f"def f{n}(a):\n    # Add it.\n    return a + {n}" for n in range(600)),
    "fenced prose": "```\n"
    + "".join(f"{'a' * (n % 40)}b went home.\n" for n in range(1500))
    + "```",
    "one line": json.dumps([{"id": n, "state": "open"} for n in range(2000)]),
}
WORDS = [
    "Why does the import stall?",
    "Do not touch vendor/lib.py or `make deploy`.",
    "请不要修改数据库的结构。",
    "also keep the flag --dry-run working",
    "Answer in French.",
]
LONG = f"{WORDS[0]}\n{PASTES['log']}\nneedle 0xbeef\n{PASTES['log']}\n{WORDS[-1]}"


def filler(steps):
    return [shell(f"seq {n}000 {n}900") for n in range(1, steps + 1)]


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("paste", PASTES)
async def test_the_users_sentences_stay_wherever_they_stand(project, paste, gap):
    run = await project.run(task=f"{gap}{PASTES[paste]}{gap}".join(WORDS))
    assert run.stop.reason == "done" and run.of(UserMessage)[0].preview
    assert [words for words in WORDS if words not in text_of(run.requests[0])] == []


async def test_a_message_that_fits_stays_whole_through_compaction(project):
    task = "\n".join(PASTES["log"].split("\n")[:120])
    run = await project.run(*filler(12), task=task)
    assert run.of(Compacted) and all(task in text_of(request) for request in run.requests)


async def test_many_sentences_before_a_paste_all_stay(project):
    rules = "\n\n".join(
        f"Rule {n} is that the {word} stays." for n, word in enumerate(VOCABULARY * 4)
    )
    run = await project.run(task=f"{rules}\n\n{PASTES['log']}\n{PASTES['log']}")
    assert rules in text_of(run.requests[0])


async def test_the_model_can_read_and_search_the_rest(project):
    read = call("read_experience", index="s1.2", lines="700:700")
    run = await project.run(read, call("search_experience", query="needle"), task=LONG)
    assert "batch 698 " not in text_of(run.requests[0])
    assert "batch 698 " in run.outputs[0].preview and "needle 0xbeef" in run.outputs[1].preview


def test_it_is_shown_exported_and_forgotten_whole(project):
    project.play(*filler(10), task=LONG)
    assert project.memex("show", "s1.2", "--raw").out == LONG
    assert LONG in project.memex("export", "--format", "markdown").out
    project.memex("forget", "s1.2", "--yes")
    files = project.repository.store.parent.glob("memex.db*")
    assert not any(WORDS[-1].encode() in held_in(file) for file in files)


async def test_a_secret_is_redacted_before_the_message_is_cut(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "made-up-" + "k3y" * 400)
    run = await project.run(task=f"{key} {PASTES['one line']}")
    assert "k3yk3y" not in text_of(run.requests[0])


@pytest.mark.parametrize("policy", ["indexed", "chain", "summary", "mask", "window"])
async def test_several_long_messages_and_a_smaller_budget(project, policy):
    for n in range(3):
        task = f"Look at part {n}.\n{PASTES['log']}\nThat was part {n}."
        first = await project.run(
            task=task, session=1 if n else None, budget=200_000, policy=policy
        )
        assert not first.of(UserMessage)[0].preview
    run = await project.run(*filler(4), task=None, session=1, budget=4000, policy=policy)
    run = await project.run(*filler(4), task=LONG, session=1, budget=4000, policy=policy)
    assert run.stop.reason == "done"
    for words in ("Look at part 0.", "That was part 0.", WORDS[0], WORDS[-1]):
        assert words in text_of(run.requests[-1])


@pytest.mark.parametrize("earlier_steps", [0, 1])
@pytest.mark.parametrize("message", [None, "Go on."])
async def test_a_session_that_is_stuck_on_a_whole_message_goes_on(project, earlier_steps, message):
    before = [UserMessage("Begin."), Reply("Begun.", step=1)] if earlier_steps else []
    with project.store() as store:
        setup = Configured("scripted", 8000, "indexed", "", ())
        store.append(store.create_session(), setup, *before, UserMessage(LONG), Stopped("limit"))
    run = await project.run(*filler(10), task=message, session=1)
    assert run.stop.reason == "done"
    assert WORDS[0] in text_of(run.requests[0]) and WORDS[-1] in text_of(run.requests[0])
    assert WORDS[0] in text_of(run.requests[-1]) and WORDS[-1] in text_of(run.requests[-1])
    with project.store() as store:
        assert fold(store.window(1, run.of(Reply)[0].index.number - 1)).request() == run.requests[0]


async def test_a_window_smaller_than_the_budget_shortens_the_message(project):
    run = await project.run(ContextOverflowError("Too long."), task=LONG, budget=200_000)
    assert run.stop.reason == "done"
    assert LONG in text_of(run.requests[0]) and LONG not in text_of(run.requests[1])


@pytest.mark.slow
async def test_a_paste_in_the_chat(project):
    async with chatting(project, "It is the cache.", task=LONG) as user:
        await user.until_seen("It is the cache.")
        assert WORDS[-1] in text_of(user.requests[0])

"""What must hold for any history, under every policy."""

import asyncio
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from memex_cli.core.fold import fold
from memex_cli.events import (
    Compacted,
    Configured,
    Index,
    Reminder,
    Reply,
    Usage,
    UserMessage,
    to_json,
)
from memex_cli.text import tokens
from tests.support.harness import Project
from tests.support.script import Answer, ScriptedModel, assert_paired, call, text_of, together

WORDS = [
    "parse_header",
    "TokenError",
    "src/a.py",
    "error:",
    "語彙",
    "0x1f",
    "\n",
    "\n",
    "\t",
    "\0",
    "ok",
]


def history(rng):
    def text():
        return " ".join(rng.choices(WORDS, k=rng.choice([1, 20, 200, 600, 4000])))

    def one_call():
        path, index = f"f{rng.randrange(4)}", str(rng.randrange(1, 30))
        block = rng.choice([{"content": text()}, {"index": index}, {"start": "ok", "end": "0x1f"}])
        return rng.choice(
            [
                call("write_file", path=path, content=text()),
                call("read_file", path=path),
                call("read_file", path=path, lines=f"{rng.randrange(1, 40)}:"),
                call("shell", command=f"cat {path} {path}"),
                call("edit_file", path=path, old="ok", new="fine", all=True),
                call("read_experience", index=index),
                call("search_experience", query=rng.choice(WORDS)),
                call("compress_experience", summary=text(), blocks=[{"name": path, **block}]),
                call("no_such_tool"),
            ]
        )

    def step():
        calls = together(*(one_call() for _ in range(rng.choice([1, 1, 1, 2, 5])))).calls
        return Answer(rng.choice(["", text()]), calls, rng.random() < 0.05, rng.choice(["", "Hm."]))

    return [step() for _ in range(rng.randrange(1, 15))]


def counted(request, density):
    """The request's size as a provider might count it, sharing nothing with the context's sums."""
    pieces = [request.system, to_json(request.tools), *(m.text for m in request.messages)]
    pieces += [to_json(c.arguments) for m in request.messages for c in m.calls]
    return int(sum(4 + len(tokens.vocabulary().encode_ordinary(p)) for p in pieces) * density)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    policy=st.sampled_from(["indexed", "indexed", "indexed", "chain", "summary", "mask", "window"]),
    budget=st.sampled_from([4000, 8000, 16000]),
    density=st.sampled_from([0.8, 1.0, 1.3]),
)
def test_any_history(tmp_path_factory, seed, policy, budget, density):
    rng, project, sent = random.Random(seed), Project(tmp_path_factory.mktemp("project")), []
    for turn in range(3):
        model = ScriptedModel(history(rng), lambda request: Usage(counted(request, density)))
        task = f"Request {turn}: " + "please " * rng.choice([1, 100])
        session = 1 if turn else None
        run = asyncio.run(
            project.run(script=model, task=task, session=session, policy=policy, budget=budget)
        )
        assert run.stop.reason == "done", run.stop.message
        for request in (*model.requests, *model.summary_requests):
            assert_paired(request)
            assert counted(request, density) <= budget
        assert all(task in text_of(request) for request in model.requests)
        sent += model.requests

    with project.store() as store:
        log = list(store.events(1))
        replies = [event.index.number for event in log if isinstance(event, Reply)]
        before, since = None, 0
        for number, request in zip(replies, sent, strict=True):
            assert fold(store.window(1, number - 1)).request() == request
            for index in set(re.findall(r"\bs1\.\d+", text_of(request))):
                assert store.resolve(index).index.number < number
            if before and not any(isinstance(e, Compacted | Configured) for e in log[since:number]):
                assert request.messages[: len(before.messages)] == before.messages
            before, since = request, number
        assert fold(log[: replies[-1] - 1]).request() == sent[-1]


def test_a_cut_at_a_reminder_leaves_what_a_fold_from_the_cut_has():
    setup = Configured("", 8000, "indexed", "", ())
    drafts = [setup, UserMessage("Go"), Reply("One."), Reminder("Mind that.", "test", "result")]
    drafts += [Reply("Two."), Compacted("budget", (), 4)]
    log = [replace(draft, index=Index.of(1, n)) for n, draft in enumerate(drafts, 1)]
    for events in (log, [log[0], *log[3:]]):
        assert [entry.number for entry in fold(events).entries] == [5]

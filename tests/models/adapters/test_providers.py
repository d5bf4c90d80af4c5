"""Each provider's default model, reached with only a key, and what is peculiar to each."""

import os
import socket

import pytest

from memex_cli.config.settings import Settings
from memex_cli.errors import ContextOverflowError, ModelSettingsError
from memex_cli.events import Compacted, Reply, SideCall
from memex_cli.models.adapters import libraries
from memex_cli.models.choose import choose
from memex_cli.models.errors import classify
from memex_cli.models.providers import PROVIDERS
from tests.support.script import Answer, call, shell, together
from tests.support.server import Fault, Plain
from tests.support.wire import Ended

pytestmark = pytest.mark.usefixtures("no_checkpoints")
# Where the server speaks each provider's format.
PATHS = {"anthropic": "", "openai": "/v1", "xai": "/v1", "gemini": "/gemini"}
KEY = "the-only-key"
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A client that ignored its address would turn to the real provider."""
    look_up = socket.getaddrinfo

    def refusing(host, *more, **options):
        assert host == "127.0.0.1", f"A request was meant for {host}."
        return look_up(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", refusing)


@pytest.fixture
def hosted(provider, project, serve, monkeypatch):
    """Run on the model that the provider's key selects. Return the run and what the server saw."""

    async def run(*steps, key=KEY, **given):
        server = serve(*steps, key=KEY)
        for name, _ in PROVIDERS.values():
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(PROVIDERS[provider][0], key)
        address = server.url + PATHS.get(provider, f"/{provider}/v1")
        settings = {"model": choose(Settings(), os.environ).name, "api_base": address}
        if provider == "openai":  # These take the way that is taken to OpenAI's own address.
            settings |= {"adapter": "litellm", "effort": "medium"}
        return await project.run(**settings | given), server.seen

    return run


@every_provider
async def test_a_first_run_with_only_a_key(hosted):
    both = together(shell("echo one"), call("read_file", path="absent"))
    steps = (
        Answer("Looking.", both.calls, thinking="Hm."),
        shell("true"),
        Answer("So.", thinking="Ah."),
    )
    run, seen = await hosted(*steps, call("ignore"), memory="rules", key=f"{KEY}\n")
    assert (run.stop.reason, run.warnings) == ("done", []), run.stop.message
    assert [reply.text for reply in run.of(Reply)] == ["Looking.", "", "So."]
    assert [reply.usage.input for reply in run.of(Reply)] == [one.tokens for one in seen]
    assert all(reply.usage.cost for reply in run.of(Reply)) and all(one.extends for one in seen)
    assert run.of(Reply)[-1].usage.cache_read == seen[-1].cached > 0
    later, _ = await hosted(session=1, task="Thanks.")
    assert later.stop.reason == "done", later.stop.message


@every_provider
async def test_the_memorys_own_calls_are_accepted(hosted):
    save = call("memory_save_knowledge", content="It fails (s1.5).")
    steps = shell("false"), save, "So.", call("ignore")
    run, _ = await hosted(*steps, memory="model")
    assert (run.stop.reason, run.warnings) == ("done", [])
    assert [one.role for one in run.of(SideCall)] == ["memory", "formation"]


@every_provider
async def test_a_message_may_follow_a_result_and_a_compaction_strips_reasoning(hosted):
    calls = [shell("seq 400"), call("compress_experience", summary="Counted."), shell("true")]
    first, _ = await hosted(*(Answer(calls=c.calls, thinking="Hm.") for c in calls), max_steps=3)
    assert first.stop.reason == "limit" and first.of(Compacted), first.stop.message
    run, [seen] = await hosted(session=1, task="Go on.")
    assert run.stop.reason == "done" and "Go on." in seen.blocks[-1].text


@every_provider
async def test_an_odd_key_is_refused_without_being_quoted(hosted):
    with pytest.raises(ModelSettingsError, match=r"^\w+ holds a character that no key has\.$"):
        await hosted(key="first\nsecond-half")


def test_at_openais_own_address_the_default_takes_the_responses_api(monkeypatch):
    check = libraries.load("litellm").main.responses_api_bridge_check
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name)
    tools = [{"type": "function", "function": {"name": "shell"}}]
    assert check(PROVIDERS["openai"][1], "openai", tools=tools)[0]["mode"] == "responses"


@pytest.mark.parametrize("provider", ["openai"])
async def test_openai_is_priced_by_its_cache(hosted):
    run, seen = await hosted(shell("true"))
    usage, fresh = run.of(Reply)[-1].usage, seen[-1].tokens - seen[-1].cached
    # In dollars a million: 0.10 to read the cache, 2.50 to write it, 10 for output.
    assert usage.cost == pytest.approx((seen[-1].cached * 0.1 + fresh * 2.5 + 200) / 1e6)


@pytest.mark.parametrize("provider", ["openrouter"])
async def test_openrouter_leaves_openais_optional_arguments_optional(hosted):
    _, [seen] = await hosted()
    assert {tool["function"]["strict"] for tool in seen.body["tools"]} == {False}


@pytest.mark.parametrize(
    ("provider", "effort", "sent"),
    [
        ("openai", "none", "'effort': 'low'"),
        ("openai", "minimal", "'effort': 'low'"),
        ("openai", "max", "'effort': 'max'"),
        ("gemini", "max", "'thinkingLevel': 'high'"),
        ("deepseek", "max", "'reasoning_effort': 'max'"),
    ],
)
async def test_an_effort_that_the_model_lacks_becomes_the_nearest(hosted, effort, sent):
    _, [seen] = await hosted(effort=effort)
    assert sent in repr(seen.body)


@pytest.mark.parametrize(
    ("provider", "finish"),
    [
        ("deepseek", "insufficient_system_resource"),
        ("deepseek", "aborted"),
        ("mistral", "error"),
        ("openrouter", "error"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
    ],
)
async def test_a_reply_that_the_provider_broke_off_is_not_the_answer(hosted, finish):
    run, _ = await hosted(Ended("Now I", finish), "Whole.")
    assert run.of(Reply)[-1].text == "Whole."


@pytest.mark.parametrize("finish", ["abort", "error"])
async def test_nor_is_one_that_a_server_of_ones_own_broke_off(project, serve, finish):
    run = await project.run(**serve(Ended("Now I", finish), "Whole.").settings("openai"))
    assert [reply.ending for reply in run.of(Reply)] == ["cut", "complete"]


@pytest.mark.parametrize("provider", ["gemini"])
async def test_gemini_says_in_the_body_how_long_to_wait(hosted):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.0123s"}]
    run, _ = await hosted(*[Fault(429, "You exceeded your current quota.", details=details)] * 4)
    waits = [delta.text for delta in run.deltas if delta.kind == "retry"]
    assert run.stop.reason == "done" and [text[-9:] for text in waits] == ["in 0.0 s."] * 4


@pytest.mark.parametrize("provider", ["openai"])
async def test_a_request_larger_than_a_minutes_allowance_is_compacted(hosted):
    refusal = Fault(429, "Request too large for it on tokens per min (TPM): Limit 9, Requested 10.")
    run, _ = await hosted(*[shell(f"seq {n} {n + 400}") for n in range(5)], refusal, budget=32000)
    assert run.stop.reason == "done" and run.of(Compacted)[0].cause == "overflow"


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 8192 tokens.",
        "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
        "The input token count exceeds the maximum number of tokens allowed.",
        "the request exceeds the available context size",
        "Context size has been exceeded.",
        "input length exceeds the context length",
        "no user query found in messages",
        "The prompt is longer than the maximum model length of 8192.",
    ],
)
def test_each_servers_words_for_an_overflow_are_known(said):
    assert isinstance(classify(Exception(said), "m", None, 1), ContextOverflowError)


async def test_the_cost_limit_holds_on_a_server_that_reports_no_usage(project, serve):
    call = {"id": "c", "function": {"name": "shell", "arguments": '{"command": "true"}'}}
    reply = Plain({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "stop"}]})
    settings = serve(*[reply] * 9).settings("openai") | {"model": "openai/gpt-5.2"}
    run = await project.run(max_cost=0.005, **settings)
    assert "--max-cost" in run.stop.message and 1 < len(run.of(Reply)) < 5


async def test_a_cost_limit_that_cannot_count_a_model_says_so_once(project, serve):
    memory = {"memory_model": "openai/small", "memory_api_base": f"{serve().url}/v1"}
    settings = serve(shell("false"), shell("true")).settings("openai") | memory
    run = await project.run(max_cost=5, memory="model", **settings)
    unpriced = [text.split()[0] for text in run.warnings if "--max-cost" in text]
    assert unpriced == ["openai/test", "openai/small"]

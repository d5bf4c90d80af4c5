"""A model's reply is taken for what it is, its cost is counted, and it goes only where asked."""

import json
import os
import socket

import pytest

from memex_cli.config.settings import Settings
from memex_cli.errors import ModelSettingsError
from memex_cli.events import BankEdit, Configured, Notice, Reply
from memex_cli.models import choose as choosing
from memex_cli.models.providers import PROVIDERS
from tests.support import wire
from tests.support.script import Answer, shell
from tests.support.wire import Ended, Turn

pytestmark = pytest.mark.usefixtures("no_checkpoints")
TOUCH = json.dumps({"name": "shell", "arguments": {"command": "touch ran"}})
FIXTURE = f"Done. The fixture now reads:\n```json\n{TOUCH}\n```"
CAPABLE = ["anthropic", "litellm-anthropic", "openai", "litellm-openai", "responses", "gemini"]
AZURE_CHAT = "/openai/deployments/{}/chat/completions?api-version=2025-02-01-preview"
AZURE_RESPONSES = "/openai/v1/responses?api-version=preview"
CLOUD = {"capabilities": ["tools"], "remote_host": "https://ollama.com:443"}
OLLAMA = {
    "glm-5:cloud": CLOUD | {"remote_model": "glm-5"},
    "coder:latest": CLOUD | {"remote_model": "glm-5"},
    "gpt-oss:120b-cloud": {"capabilities": ["tools"]},
    "qwen3:4b": {"capabilities": ["tools"]},
}


@pytest.fixture(autouse=True)
def keys_and_only_loopback(home, monkeypatch):
    """A client that ignored its address would turn to the real provider."""
    look_up = socket.getaddrinfo

    def refusing(host, *more, **options):
        assert host == "127.0.0.1", f"A request was meant for {host}."
        return look_up(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", refusing)
    for provider in ("GEMINI", "AZURE", "AZURE_AI", "XAI"):
        monkeypatch.setenv(f"{provider}_API_KEY", "made-up-key-for-tests")
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")


class Naming:
    """A wire format whose replies name the model that gave them."""

    def __init__(self, format, model):
        self.blocks, self._format, self._model = format.blocks, format, model

    def stream(self, answer, seen):
        for event in self._format.stream(answer, seen):
            yield event.replace('"model": "m"', f'"model": "{self._model}"')


class Lenient(wire.Responses):
    """Leaves it to the test to look at `store` and `strict`."""

    def blocks(self, body):
        tools = [tool | {"strict": False} for tool in body["tools"]]
        return super().blocks(body | {"store": False, "tools": tools})


@pytest.fixture
def azure(serve, monkeypatch):
    """Start a server with Azure's paths, and return it with the settings that reach it."""

    def start(name, *steps, served="m"):
        chat = Naming(wire.OpenAI(), served)
        for path in (AZURE_CHAT.format(name.split("/")[-1]), "/chat/completions"):
            monkeypatch.setitem(wire.FORMATS, path, chat)
        monkeypatch.setitem(wire.FORMATS, "/openai/v1/chat/completions", chat)
        for path in (AZURE_RESPONSES, "/openai/v1/responses"):
            monkeypatch.setitem(wire.FORMATS, path, Naming(Lenient(), served))
        server = serve(*steps)
        path = "/openai/v1" if name.startswith("openai/") else ""
        return server, {"model": name, "api_base": server.url + path, "retries": 0}

    return start


def choose(**settings):
    return choosing.choose(Settings(**settings), os.environ)


# A call that is written as text


@pytest.mark.parametrize("format", CAPABLE)
async def test_an_answer_that_shows_a_call_is_an_answer(project, serve, format):
    run = await project.run(**serve(FIXTURE).settings(format))
    assert not (project.root / "ran").exists()
    assert (run.stop.reason, [reply.text for reply in run.of(Reply)]) == ("done", [FIXTURE])


@pytest.mark.parametrize(
    "answer",
    [
        f"Next, the log has <tool_call>{TOUCH}</tool_call>",
        f"```json\n{TOUCH}\n```\nThat is the new fixture.",
        f"[TOOL_CALLS] [{TOUCH}] is Mistral's form.",
        'The test passes.\nshell(command="touch ran")',
        'The test passes.\nshell {"command": "touch ran"}',
        "It parses:\n<function=shell><parameter=command>touch ran</parameter></function>",
        f"Here it is:\n```json\n{TOUCH}\n```",
        f"The broken fixture is <tool_call>{TOUCH[:-9]}",
        '```\n{"name": "shell", "arguments": ...}\n```\nThat is its shape.',
        "If you want more, I will call `shell` again.",
    ],
)
async def test_a_capable_model_is_neither_obeyed_nor_nagged_for_quoting(project, serve, answer):
    run = await project.run(**serve(answer).settings("openai"))
    assert not (project.root / "ran").exists() and not run.of(Notice)
    assert (run.stop.reason, [reply.text for reply in run.of(Reply)]) == ("done", [answer])


async def test_the_memory_model_may_quote_a_call_too(project, serve):
    save = {"name": "memory_save_knowledge", "arguments": {"content": "Quoted (s1.2)."}}
    quoting = f"No change. Next time I could send\n<tool_call>{json.dumps(save)}</tool_call>"
    memory = serve(quoting.replace("could", "will"), "<no_intervention/>")
    side = {f"memory_{key}": value for key, value in memory.settings("openai").items()}
    run = await project.run(memory="model", **serve(shell("false")).settings("openai") | side)
    assert memory.seen and not run.of(BankEdit)


# A call that never arrives


def promise(format):
    if "anthropic" in format:
        return Turn([("text", "Let me look.")], "tool_use")
    return Ended("Let me look.", "UNEXPECTED_TOOL_CALL" if format == "gemini" else "tool_calls")


@pytest.mark.parametrize("format", [one for one in CAPABLE if one != "responses"])
async def test_a_reply_that_ends_for_a_call_and_has_none_is_asked_again(project, serve, format):
    run = await project.run(**serve(promise(format), shell("touch ran")).settings(format))
    assert (project.root / "ran").exists() and run.stop.reason == "done"


async def test_a_call_that_the_responses_api_only_lists_is_not_lost(project, serve, monkeypatch):
    class Lossy(wire.Responses):
        def stream(self, answer, seen):
            events = list(super().stream(answer, seen))
            return [events[0], events[-1]] if seen.number == 0 else events

    monkeypatch.setitem(wire.FORMATS, "/v1/responses", Lossy())
    run = await project.run(**serve(*[shell("touch ran")] * 2).settings("responses"))
    assert (project.root / "ran").exists() and run.of(Reply)[0].ending == "garbled"


@pytest.mark.parametrize("format", ["anthropic", "openai", "litellm-openai"])
async def test_calls_that_never_arrive_are_a_failure(project, serve, format):
    run = await project.run(**serve(*[promise(format)] * 9).settings(format))
    assert (run.stop.reason, len(run.of(Reply))) == ("failed", 4)


# A model that the price table lacks


async def test_a_later_claude_gets_its_familys_figures(project, serve):
    runs, bodies = [], []
    for name in ("claude-opus-5-5", "claude-opus-5-6"):
        server = serve(shell("true"))
        settings = server.settings("anthropic") | {"model": f"anthropic/{name}", "budget": None}
        runs.append(await project.run(effort="none", **settings))
        bodies.append({key: server.seen[0].body.get(key) for key in ("max_tokens", "thinking")})
    known, later = ([reply.usage.cost for reply in run.of(Reply)] for run in runs)
    assert runs[1].of(Configured)[0].budget == 64_000 and bodies[1] == bodies[0]
    assert later == pytest.approx(known, rel=0.05)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("anthropic/claude-opus-5-6", "anthropic"),
        ("openai/claude-opus-5.6", "openai"),
        ("openai/responses/gpt-5.6", "responses"),
        ("openai/responses/gpt-6.9-sol", "responses"),
        ("deepseek/deepseek-v5-pro", "deepseek"),
        ("xai/grok-5", "openai"),
        ("xai/unheard-of", "openai"),
    ],
)
async def test_the_cost_limit_holds_for_a_model_that_the_table_lacks(project, serve, name, format):
    settings = serve(*[shell("true")] * 3).settings(format) | {"model": name, "budget": None}
    run = await project.run(max_cost=0.0001, retries=0, **settings)
    assert "--max-cost" in run.stop.message and len(run.of(Reply)) == 1
    assert run.of(Configured)[0].budget == 64_000


@pytest.mark.parametrize("name", ["azure/prod", "azure/responses/prod", "openai/prod"])
async def test_a_deployment_is_priced_as_the_model_that_answers(project, azure, name):
    server, settings = azure(name, shell("true"), served="gpt-4.1-mini-2025-04-14")
    run = await project.run(max_cost=0.0001, **settings)
    # In dollars a million: 0.40 for input, 1.60 for output.
    cost = (server.seen[0].tokens * 0.4 + 20 * 1.6) / 1e6
    assert [reply.usage.cost for reply in run.of(Reply)] == [pytest.approx(cost)]
    assert "by an estimate" in run.stop.message


@pytest.mark.parametrize("name", ["azure/prod", "azure/responses/prod"])
async def test_the_cost_limit_holds_for_a_deployment_that_names_no_model(project, azure, name):
    _, settings = azure(name, *[shell("true")] * 3)
    run = await project.run(max_cost=0.0001, budget=None, **settings)
    assert "--max-cost" in run.stop.message and run.of(Configured)[0].budget == 64_000


@pytest.mark.slow
def test_the_user_is_told_that_the_figures_are_estimates(project, serve):
    flags = ["--model", "anthropic/claude-opus-5-6", "--api-base", serve().url]
    said = project.memex("run", "Say hello.", "--memory", "off", *flags).err
    assert "estimates, from claude-opus-5-5" in said and "done, 1 step, ~$0.0" in said
    assert "estimates, from claude-opus-5-5" in project.memex("doctor", *flags).out


# Ollama's cloud


@pytest.fixture
def ollama(serve, monkeypatch):
    def start(*steps, models=OLLAMA):
        server = serve(*steps, ollama_models=models)
        monkeypatch.setenv("OLLAMA_API_BASE", server.url)
        for key, _ in PROVIDERS.values():
            monkeypatch.delenv(key, raising=False)
        return server

    return start


def test_a_cloud_model_is_never_picked_unasked(ollama, monkeypatch):
    ollama()
    assert choose().name == "ollama_chat/qwen3:4b"
    ollama(models={name: shown for name, shown in OLLAMA.items() if name != "qwen3:4b"})
    monkeypatch.setattr(choosing, "find_spec", lambda name: None)
    with pytest.raises(ModelSettingsError, match="There is no model"):
        choose()


@pytest.mark.parametrize("name", ["glm-5:cloud", "coder:latest", "gpt-oss:120b-cloud"])
async def test_a_cloud_model_that_is_named_is_not_local_free_or_small(project, ollama, name):
    server = ollama(FIXTURE)
    choice = choose(model=f"ollama_chat/{name}")
    assert not choice.is_local and not choice.runs_here
    run = await project.run(model=choice.name, check="ls ran", max_steps=2)
    assert not (project.root / "ran").exists() and all(one.usage.cost for one in run.of(Reply))
    assert ["format" in seen.body for seen in server.seen] == [False, False]


async def test_nor_is_it_as_the_memory_model(project, serve, ollama):
    settings = serve(shell("false")).settings("openai")
    server = ollama("No change.", "<no_intervention/>")
    await project.run(memory="model", memory_model="ollama_chat/coder:latest", **settings)
    assert server.seen and not any("format" in seen.body for seen in server.seen)


# What Azure keeps


@pytest.mark.parametrize(
    ("name", "is_responses"),
    [
        ("azure/prod", False),
        ("azure/gpt-4.1", False),
        ("azure_ai/prod", False),
        ("openai/prod", False),
        ("azure/gpt-6.2-sol", True),
        ("azure/gpt-6.9-sol", True),
        ("azure/responses/prod", True),
        ("azure_ai/gpt-6.2-sol", True),
    ],
)
async def test_azure_is_told_to_store_nothing(project, azure, name, is_responses):
    server, settings = azure(name, Answer(calls=shell("true").calls, thinking="Hm."))
    run = await project.run(**settings)
    assert [seen.body.get("store") for seen in server.seen] == [False, False], run.stop.message
    wanted = ["reasoning.encrypted_content"] if is_responses else None
    assert server.seen[0].body.get("include") == wanted
    assert not is_responses or "Hm." in server.seen[1].text

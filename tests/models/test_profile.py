import json

import pytest

from memex_cli.config.settings import Settings
from memex_cli.events import Configured
from memex_cli.models.choose import choose
from memex_cli.models.profile import TrainedWith, parameters_in, profile_of
from memex_cli.models.ref import ModelRef

OWN = "http://127.0.0.1:9/v1"  # Only named, and never reached.


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("openai/Qwen/Qwen3-4B-Instruct-2507", 4),
        ("groq/llama-3.1-8b-instant", 8),
        ("ollama_chat/qwen2.5-coder:1.5b", 1.5),
        ("openai/SmolLM2-135M-Instruct", 0.135),
        ("openai/gemma-3n-e4b-it", 4),
        ("openai/qwen3-30b-a3b", 30),
        ("mistral/open-mixtral-8x7b", 56),
        ("openai/qwen2.5-14b-instruct-1m", 14),
        ("bedrock/meta.llama3-1-70b-instruct-v1:0", 70),
        ("anthropic/claude-sonnet-5-5", 0),
        ("openai/glm-4-1m", 0),
        ("openai/some-model-4bit", 0),
    ],
)
def test_a_size_is_read_from_a_name(name, billions):
    assert parameters_in(name) == round(billions * 1e9)


@pytest.mark.parametrize(
    ("given", "name", "constraint"),
    [
        ({"model": "openai/qwen3-4b", "api_base": OWN}, "small", "schema"),
        ({"model": "openai/qwen3-32b", "api_base": OWN}, "standard", "none"),
        ({"model": "openai/mine", "api_base": OWN}, "standard", "none"),
        ({"model": "groq/llama-3.1-8b-instant"}, "small", "none"),
        ({"model": "openai/mine", "api_base": OWN, "profile": "small"}, "small", "schema"),
        ({"model": "openai/qwen3-4b", "api_base": OWN, "profile": "standard"}, "standard", "none"),
    ],
)
def test_the_profile_goes_by_size_whatever_the_transport(given, name, constraint):
    profile = choose(Settings(**given), {}).profile
    assert (profile.name, profile.constraint) == (name, constraint)


def test_a_trained_model_keeps_what_it_was_trained_with_unless_told_otherwise():
    trained = TrainedWith("Be brief.", ("shell",))
    assert profile_of("auto", 1, trained=trained).trained.tools == ("shell",)
    assert profile_of("standard", 1, trained=trained).trained.tools == ()


def test_a_small_model_on_an_own_server_is_held_to_a_schema_and_resumes_so(project, serve):
    answer = json.dumps({"thought": "", "call": {"name": "answer", "arguments": {"text": "Hi."}}})
    server = serve(answer, answer)
    assert project.memex("run", "Greet.", "--profile", "small", *server.flags()).out == "Hi.\n"
    assert project.memex("resume", "-m", "Again.").out == "Hi.\n"
    for seen in server.seen:
        assert seen.body["response_format"]["type"] == "json_schema" and "tools" not in seen.body


async def test_a_small_model_that_cannot_be_constrained_still_gets_the_plain_tools(project, serve):
    server = serve()
    run = await project.run(**server.settings("anthropic"), profile="small")
    names = [tool["name"] for tool in server.seen[0].body["tools"]]
    assert "shell" in names and "compress_experience" not in names
    assert len(run.of(Configured)[0].system) < 300 and run.stop.reason == "done"


@pytest.mark.parametrize(
    ("first", "second", "address"),
    [
        ("openai/a", "openai/b", OWN),
        ("openai/a", "b", OWN),
        ("gpt-5.6", "gpt-5.5", OWN),
        ("ollama/a", "ollama_chat/b", OWN),
        ("openai/a", "anthropic/b", None),
        ("openai/a", "claude-sonnet-5-5", None),
    ],
)
def test_an_address_goes_only_with_its_provider(first, second, address):
    assert ModelRef(first, OWN).switched_to(second) == ModelRef(second, address)

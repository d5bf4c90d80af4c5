import os

import pytest

from memex_cli.config.settings import Settings, read_environment
from memex_cli.errors import ModelSettingsError, UsageError
from memex_cli.models import choose as choosing
from memex_cli.models.adapters import ollama
from memex_cli.models.providers import PROVIDERS

OLLAMA = {
    "embedder": {"capabilities": ["embedding"]},
    "coder": {"capabilities": ["tools"], "model_info": {"llama.context_length": 8192}},
}


def choose(**settings):
    return choosing.choose(Settings(**settings), os.environ)


def test_a_key_comes_before_ollama(serve, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", serve(ollama_models=OLLAMA).url)
    assert (choose().name.split("/")[0], choose().why) == ("anthropic", "ANTHROPIC_API_KEY is set")
    for key in ("ANTHROPIC", "OPENAI", "DEEPSEEK"):
        monkeypatch.delenv(f"{key}_API_KEY")
    assert (choose().name, choose().budget) == ("ollama_chat/coder", 6144)
    with pytest.raises(ModelSettingsError, match="ollama pull"):
        choose(model="ollama_chat/absent")


@pytest.mark.parametrize(
    ("shown", "is_small"),
    [
        ({"model_info": {"general.parameter_count": 3_075_098_624}}, True),
        ({"details": {"parameter_size": "494.03M"}}, True),
        ({"details": {"parameter_size": "116.8B"}}, False),
        ({"model_info": {"general.parameter_count": 30_532_122_624}}, False),
    ],
)
def test_only_ollamas_small_models_are_treated_as_small(serve, shown, is_small):
    server = serve(ollama_models={"some": shown})
    assert choose(model="ollama_chat/some", api_base=server.url).profile.is_small == is_small


def test_a_platform_with_no_wheel_is_named(monkeypatch):
    monkeypatch.setattr(choosing, "find_spec", lambda name: None)
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(ModelSettingsError, match=r"no wheel for \w+ on riscv64"):
        choose(model="gguf/a.gguf")


def test_with_no_model_every_way_is_listed(monkeypatch):
    monkeypatch.setattr(choosing, "find_spec", lambda name: None)
    with pytest.raises(ModelSettingsError, match=r"(?s)_API_KEY.*Ollama.*--api-base.*\[embedded\]"):
        choose()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_default_model_has_a_known_price_and_window(provider, monkeypatch):
    monkeypatch.setenv(PROVIDERS[provider][0], "made-up")
    assert choose().info.is_priced and choose().budget == 64_000


def test_an_unknown_model_has_a_modest_window_and_a_budget_is_believed():
    assert (choose(model="openai/x").budget, choose(model="openai/x").info.is_priced) == (
        24_000,
        False,
    )
    assert choose(model="openai/x", budget=500_000).budget == 500_000


@pytest.mark.parametrize(
    ("model", "api_base", "library"),
    [
        ("anthropic/claude-sonnet-5-5", None, "anthropic"),
        ("claude-unheard-of", "http://localhost:1", "anthropic"),
        ("openai/x", "http://localhost:1", "httpx2"),
        ("openai/gpt-6.2-sol", None, "litellm"),
        ("openrouter/anthropic/claude-sonnet-5-5", None, "litellm"),
    ],
)
def test_the_adapter_setting_sends_any_model_through_litellm(model, api_base, library):
    choice = choose(model=model, api_base=api_base)
    forced = Settings(**read_environment({"MEMEX_ADAPTER": "litellm"}))
    assert choosing.library(choice, Settings()) == library
    assert choosing.library(choice, forced) == "litellm"


def test_an_unknown_adapter_is_refused():
    with pytest.raises(UsageError, match="one of auto, litellm"):
        read_environment({"MEMEX_ADAPTER": "anthropic"})


@pytest.mark.parametrize(
    ("name", "sees"),
    [
        ("anthropic/claude-sonnet-5-5", True),
        ("anthropic/claude-opus-5-9", True),
        ("deepseek/deepseek-v4-pro", False),
        ("openai/relay", True),
        ("openai/qwen3-4b", False),
    ],
)
def test_a_model_sees_images_if_the_table_says_so_or_nothing_is_known(name, sees):
    assert choose(model=name).profile.sees_images is sees


@pytest.mark.parametrize(("size", "sees"), [("4B", True), ("70B", False)])
def test_ollama_says_whether_a_model_sees(serve, size, sees):
    capabilities = ["tools", "vision"] if sees else ["tools"]
    shown = {"capabilities": capabilities, "details": {"parameter_size": size}}
    server = serve(ollama_models={"some": shown})
    assert choose(model="ollama_chat/some", api_base=server.url).profile.sees_images is sees


def test_only_the_gpt_family_edits_by_patch():
    trained = ["openai/gpt-4.1-mini", "azure/gpt-5.6", "openrouter/openai/gpt-6.2-sol", "openai/o3"]
    trained += ["openai/o4-mini", "openai/codex-mini-latest", "openai/responses/gpt-5.3-codex"]
    others = ["openai/gpt-4o", "azure/gpt-35-turbo", "groq/openai/gpt-oss-120b", "openai/relay"]
    others += ["openai/gpt-4-0613", "openai/gpt-4-32k", "openai/marco-o1", "xai/grok-4.7"]
    assert [n for n in trained + others if choose(model=n).profile.edits_by_patch] == trained
    assert not choose(model="openai/gpt-5.6", profile="small").profile.edits_by_patch


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:8080", "http://[::1]:8080"),
        (" box/ollama/ ", "http://box:11434/ollama"),
        ("https://box", "https://box"),
    ],
)
def test_ollamas_address_may_lack_its_scheme_host_or_port(given, url):
    assert ollama.address({"OLLAMA_HOST": given}) == url


def test_a_model_behind_the_responses_api_is_held_to_no_schema():
    given = {"api_base": "http://127.0.0.1:9/v1", "profile": "small"}
    assert choose(model="openai/other", **given).profile.constraint == "schema"
    assert choose(model="openai/gpt-5.6", **given).profile.constraint == "none"

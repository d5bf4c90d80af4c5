"""What a model's name says of where it runs, and which provider a key selects."""

import re
from collections.abc import Mapping

from memex_cli.config.ref import ModelRef

IN_PROCESS = ("gguf/", "hf/")
# In order of preference: each provider's key, and the model that having it selects.
PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "claude-sonnet-5-5"),
    "openai": ("OPENAI_API_KEY", "gpt-6.2-sol"),
    "gemini": ("GEMINI_API_KEY", "gemini-3.8-flash"),
    "deepseek": ("DEEPSEEK_API_KEY", "deepseek-v4-pro"),
    "mistral": ("MISTRAL_API_KEY", "mistral-large-latest"),
    "xai": ("XAI_API_KEY", "grok-4.7"),
    "openrouter": ("OPENROUTER_API_KEY", "openai/gpt-6.2-sol"),
}
_CLOUD_TAG = re.compile(r":(?:[\w.-]+-)?cloud$", re.IGNORECASE)


def by_key(environ: Mapping[str, str]) -> tuple[str, str]:
    """Return the model that the first key selects, and why; both are empty if none is set."""
    for provider, (key, model) in PROVIDERS.items():
        if environ.get(key):
            return f"{provider}/{model}", f"{key} is set"
    return "", ""


def has_cloud_tag(name: str) -> bool:
    """Whether Ollama would send the model's requests on to its cloud."""
    return bool(_CLOUD_TAG.search(name))


def stays_with(name: str, chosen: str) -> bool:
    """Whether a model that a repository names would get the work only where the chosen one does."""
    # One in process is downloaded and loaded, and litellm takes an address from a name.
    if name.startswith(IN_PROCESS) or has_cloud_tag(name) or "://" in name:
        return False
    return _provider(name) == _provider(chosen)


def _provider(name: str) -> str:
    return ModelRef(name).provider.removesuffix("_chat")

"""What a model's name says of where it runs, and which provider a key selects."""

import re
from collections.abc import Mapping

from memex_cli.errors import ModelSettingsError, guess
from memex_cli.models import catalog
from memex_cli.models.families import family_of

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


def with_provider(name: str, api_base: str | None) -> str:
    """Add the provider to a name that has none, or refuse a name that is unknown."""
    info = catalog.look_up(name)
    if not info.is_estimate:
        return f"{info.provider}/{name}" if info.provider in PROVIDERS else name
    if api_base:
        return f"{'anthropic' if name.startswith('claude') else 'openai'}/{name}"
    # Another version of a known line is a model, where another line is more likely a slip.
    family = family_of(name)
    relative = family_of(info.like)
    is_of_known_line = family and relative and not family.prefix and family.line == relative.line
    if family and is_of_known_line and family.maker in PROVIDERS:
        return f"{family.maker}/{name}"
    raise ModelSettingsError(
        f"Unknown model {name!r}.{guess(name, catalog.names())} "
        "Names look like anthropic/NAME, openai/NAME, ollama_chat/NAME or gguf/FILE."
    )

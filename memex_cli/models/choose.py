"""Pick a model from the settings and the machine, and connect the adapter that serves it."""

import os
import platform
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

from memex_cli.config.settings import Settings
from memex_cli.errors import ModelSettingsError, installing
from memex_cli.models import catalog, servers
from memex_cli.models.adapters import claude_options, libraries, litellm_options, ollama
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.fallbacks import Adapter, ResponsesOrChat, WithoutRefused
from memex_cli.models.families import edits_by_patch
from memex_cli.models.profile import (
    Constraint,
    ModelProfile,
    TrainedWith,
    parameters_in,
    profile_of,
)
from memex_cli.models.providers import IN_PROCESS, PROVIDERS, by_key, has_cloud_tag, with_provider
from memex_cli.models.retry import RetryingModel
from memex_cli.protocols import Model

EMBEDDED = "gguf/ggml-org/SmolLM3-3B-GGUF"
_SILENCE = 300  # Seconds that a server may send nothing.
_LOCAL_SILENCE = 1800
_GGUF_BUDGET = 16_000  # llama.cpp takes the memory for all of it at the start.
# Where llama.cpp has wheels. The `embedded` extra has the same list.
_WHEELS = {"Linux": ("x86_64", "aarch64"), "Darwin": ("x86_64", "arm64")}


@dataclass(frozen=True)
class SelectedModel:
    """A model as it was chosen, before any connection is made."""

    name: str  # With its provider, as in `anthropic/NAME`.
    why: str  # Why it was picked, if the user named none.
    info: ModelInfo
    budget: int  # The most tokens that a request may hold.
    api_base: str | None
    profile: ModelProfile = field(default_factory=ModelProfile)
    remote_host: str = ""  # Where Ollama sends the requests, if it does not run the model itself.

    @property
    def is_local(self) -> bool:
        """Whether this process or Ollama itself runs it."""
        return self.name.startswith((*IN_PROCESS, "ollama_chat/")) and not self.remote_host

    @property
    def runs_here(self) -> bool:
        """Whether it is in this process, in Ollama, or behind an address on this machine."""
        host = servers.host_of(self.api_base)
        is_loopback = host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")
        return self.is_local or (is_loopback and not self.remote_host)

    @property
    def remarks(self) -> str:
        """Tell the user what the name does not: where it runs, and that figures are estimates."""
        where = f"It runs at {self.remote_host}, not on this machine." if self.remote_host else ""
        return f"{where} {self.info.basis}".strip()


def choose(settings: Settings, environ: Mapping[str, str]) -> SelectedModel:
    """Select the model that the settings name, or a default, with its budget and its profile."""
    if settings.model:
        name, why = settings.model.strip(), ""
    else:
        name, why = _default(settings, environ)
    provider, slash, rest = name.partition("/")
    api_base = settings.api_base
    trained_with: TrainedWith | None = None
    remote_host = ""
    if slash and not rest:
        raise ModelSettingsError(f"The model name {name!r} has nothing after its provider.")
    if name.startswith(IN_PROCESS):
        info, trained_with = _in_process(name)
    elif provider in ("ollama", "ollama_chat") and slash:
        # litellm's `ollama/` only imitates tool calls in the prompt.
        name = f"ollama_chat/{rest}"
        api_base = api_base or ollama.address(environ)
        info, remote_host = ollama.inspect(api_base, rest)
    else:
        if not slash:
            name = with_provider(name, api_base)
        is_own = servers.is_own(name.partition("/")[0], api_base, environ)
        if is_own and has_cloud_tag(name):  # Ollama, through another provider's protocol.
            is_own = False
            remote_host = ollama.CLOUD
        info = catalog.look_up(name, is_own)
    budget = settings.budget or _default_budget(provider, info, trained_with)
    profile = profile_of(
        settings.profile,
        info.parameters or parameters_in(name),
        trained=trained_with,
        engine=_constraint(name, api_base, remote_host, settings, environ),
        has_server=provider != "hf",
        budget=budget,
    )
    profile = _with_abilities(profile, name, info)
    return SelectedModel(name, why, info, budget, api_base, profile, remote_host)


def _with_abilities(profile: ModelProfile, name: str, info: ModelInfo) -> ModelProfile:
    """Add what the model can do. A capable one is taken to see images until its server objects."""
    if name.startswith(IN_PROCESS):
        return profile
    is_standard = profile.name == "standard"
    return replace(
        profile,
        sees_images=is_standard if info.sees_images is None else info.sees_images,
        edits_by_patch=is_standard and edits_by_patch(name),
    )


def _default_budget(provider: str, info: ModelInfo, trained_with: TrainedWith | None) -> int:
    if trained_with and trained_with.budget:
        return trained_with.budget
    if provider == "gguf":
        return min(info.default_budget, _GGUF_BUDGET)
    return info.default_budget


def _constraint(
    name: str,
    api_base: str | None,
    remote_host: str,
    settings: Settings,
    environ: Mapping[str, str],
) -> Constraint:
    """Say what a model's engine can hold a reply to. Hosted providers differ too much to try."""
    provider = name.partition("/")[0]
    if provider == "gguf":
        return "grammar"
    if remote_host:
        return "none"
    is_own_server = (
        _is_plain_openai(name, api_base, settings)
        and servers.is_own(provider, api_base, environ)
        and not servers.needs_responses(name, api_base, environ)
    )
    return "schema" if provider in ("hf", "ollama_chat") or is_own_server else "none"


def _is_plain_openai(name: str, api_base: str | None, settings: Settings) -> bool:
    """Whether memex itself speaks OpenAI's chat API to the server, with no litellm between."""
    is_chat = name.startswith("openai/") and not name.startswith("openai/responses/")
    return is_chat and bool(api_base) and settings.adapter == "auto"


def _in_process(name: str) -> tuple[ModelInfo, TrainedWith | None]:
    remedy = missing_engine(name)
    if remedy:
        raise ModelSettingsError(f"To run {name} in process, {remedy}.")
    from memex_cli.models.local import hub
    from memex_cli.models.local.gguf import files

    provider, _, source = name.partition("/")
    shape = files.locate(source).shape if provider == "gguf" else hub.inspect(source)
    info = ModelInfo(
        shape.window, provider=provider, prices=catalog.FREE, parameters=shape.parameters
    )
    trained_with = hub.trained_with(source) if provider == "hf" else None
    return info, trained_with


def missing_engine(name: str) -> str:
    """Say what it takes to run a model in process. It is empty if all is installed."""
    is_gguf = name.startswith("gguf/")
    modules = ("xllamacpp", "gguf") if is_gguf else ("torch", "transformers", "llguidance")
    if all(map(find_spec, modules)):
        return ""
    system, machine = platform.system(), platform.machine()
    if is_gguf and machine not in _WHEELS.get(system, ()):
        return f"use another machine or Ollama: llama.cpp has no wheel for {system} on {machine}"
    return installing("embedded" if is_gguf else "local")


def _default(settings: Settings, environ: Mapping[str, str]) -> tuple[str, str]:
    """Return the model to use when none is named, and why."""
    if settings.api_base:
        raise ModelSettingsError("Name the model that --api-base serves: --model openai/NAME.")
    name, why = by_key(environ)
    if name:
        return name, why
    found = ollama.first_local(ollama.address(environ))
    if found:
        return f"ollama_chat/{found}", "Ollama is running"
    remedy = missing_engine(EMBEDDED)
    if not remedy:
        return EMBEDDED, "embedded; there is no key, and no local model in Ollama"
    raise ModelSettingsError(
        "There is no model to use. Do one of these:\n"
        f"  - set a provider's key: {', '.join(key for key, _ in PROVIDERS.values())}\n"
        "  - start Ollama, with a local model that can call tools\n"
        "  - name a server of your own: --model openai/NAME --api-base URL\n"
        f"  - for the embedded model, {remedy}"
    )


@asynccontextmanager
async def connect(selected: SelectedModel, settings: Settings) -> AsyncIterator[Model]:
    try:
        adapter = _adapter(selected, settings)
        if servers.needs_responses(selected.name, selected.api_base, os.environ):
            routed = replace(selected, name=selected.name.replace("/", "/responses/", 1))
            adapter = ResponsesOrChat(_adapter(routed, settings), adapter)
    except ValueError as error:  # Such as a proxy variable that the client cannot read.
        raise ModelSettingsError(
            f"Cannot set up the client for {selected.name}: {error}"
        ) from error
    async with aclosing(adapter):
        is_tagged = selected.profile.parses_text_calls
        model = WithoutRefused(adapter, selected.name)
        yield RetryingModel(model, selected.name, selected.info, settings, is_tagged=is_tagged)


def library(selected: SelectedModel, settings: Settings) -> libraries.Library | None:
    """Name the client that is tried first for the model. One that runs in process has none."""
    if servers.needs_responses(selected.name, selected.api_base, os.environ):
        return "litellm"
    return _client(selected, settings)


def _client(selected: SelectedModel, settings: Settings) -> libraries.Library | None:
    if selected.name.startswith(IN_PROCESS):
        return None
    if _is_plain_openai(selected.name, selected.api_base, settings):
        return "httpx2"
    if selected.name.startswith("anthropic/") and settings.adapter == "auto":
        return "anthropic"
    return "litellm"


def _adapter(selected: SelectedModel, settings: Settings) -> Adapter:
    rest = selected.name.partition("/")[2]
    silence = settings.model_timeout or (_LOCAL_SILENCE if selected.is_local else _SILENCE)
    match _client(selected, settings):
        case None if selected.name.startswith("gguf/"):
            from memex_cli.models.local.gguf.engine import GgufModel

            return GgufModel(rest, selected.budget, settings.effort, silence)
        case None:
            from memex_cli.models.local.transformers_model import EmbeddedModel

            return EmbeddedModel(rest, selected.budget, settings.effort)
        case "anthropic":
            account = claude_options.account(selected.api_base, os.environ)
            libraries.load("anthropic")
            from memex_cli.models.adapters.anthropic_client import AnthropicModel

            most = claude_options.max_tokens(selected.info, selected.budget)
            thinking = claude_options.thinking(settings.effort, selected.info, most)
            return AnthropicModel(selected.name, account, {"max_tokens": most, **thinking}, silence)
        case "httpx2" if selected.api_base:
            libraries.load("httpx2")
            from memex_cli.models.adapters.openai_client import OpenAIModel

            return OpenAIModel(selected.name, selected.api_base, settings.effort, silence)
    from memex_cli.models.adapters.litellm_client import LiteLLMModel

    key_variable, _ = PROVIDERS.get(selected.name.partition("/")[0], ("", ""))
    options = litellm_options.options(
        selected.name,
        selected.api_base,
        selected.info,
        budget=selected.budget,
        effort=settings.effort,
        key_variable=key_variable,
    )
    return LiteLLMModel(selected.name, selected.api_base, selected.info, options, silence)

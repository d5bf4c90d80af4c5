"""Name a model together with its server, so that the two cannot part by mistake."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from memex_cli.errors import ModelSettingsError
from memex_cli.models.providers import IN_PROCESS, by_key, with_provider


@dataclass(frozen=True)
class ModelRef:
    name: str | None  # Such as `openai/NAME`. None leaves the choice to memex.
    api_base: str | None = None

    @property
    def provider(self) -> str:
        """Return who serves it, however the name is spelled."""
        name = (self.name or "").strip()
        if name and "/" not in name:
            with suppress(ModelSettingsError):  # It is refused when it is chosen.
                name = with_provider(name, self.api_base)
        return name.partition("/")[0].removesuffix("_chat")

    def shares_provider(self, name: str | None) -> bool:
        return ModelRef(name, self.api_base).provider == self.provider

    def switched_to(self, name: str | None) -> "ModelRef":
        """Refer to another model, at the same address only if it has the same provider.

        Another provider's key would otherwise be sent there.
        """
        return ModelRef(name, self.api_base if self.shares_provider(name) else None)

    def admits(self, name: str, environ: Mapping[str, str]) -> bool:
        """Whether a model that a repository names would get the work only where this one does."""
        name = name.strip()
        # One in process is downloaded and loaded, and litellm takes an address from a name.
        if name.startswith(IN_PROCESS) or "://" in name:
            return False
        if name.lower().endswith("cloud"):  # Wider than Ollama's tag: a copy of one may have none.
            return False
        if self.name:
            return self.shares_provider(name)
        usual = ModelRef(by_key(environ)[0], self.api_base)
        return usual.shares_provider(name) or ModelRef(name).provider == "ollama"

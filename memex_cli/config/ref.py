"""Name a model together with its server, so that the two cannot part by mistake."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelRef:
    name: str | None  # Such as `openai/NAME`. None leaves the choice to memex.
    api_base: str | None = None

    @property
    def provider(self) -> str:
        return (self.name or "").partition("/")[0]

    def switched_to(self, name: str | None) -> "ModelRef":
        """Refer to another model, at the same address only if it has the same provider.

        Another provider's key would otherwise be sent there.
        """
        other = ModelRef(name)
        return ModelRef(name, self.api_base) if other.provider == self.provider else other

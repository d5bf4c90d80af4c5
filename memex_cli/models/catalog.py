"""Windows and prices, from the table that litellm ships."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from memex_cli.events import Usage
from memex_cli.tokens import litellm_file

UNKNOWN_WINDOW = 32_000
USUAL_BUDGET = 64_000
_MARKS_HIGH_EFFORTS = ("anthropic", "openai", "gemini")
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Facts:
    """What is known of a model. `prices` is a row of litellm's table, or empty if unknown."""

    window: int = UNKNOWN_WINDOW
    max_output: int | None = None
    provider: str = ""
    prices: dict[str, Any] = field(default_factory=dict)

    @property
    def default_budget(self) -> int:
        return min(USUAL_BUDGET, self.window * 3 // 4)

    @property
    def is_priced(self) -> bool:
        return "input_cost_per_token" in self.prices

    def nearest_effort(self, effort: str) -> str:
        """The table marks the low levels that a model lacks, and the high ones that it has."""
        has = self.prices.get(f"supports_{effort}_reasoning_effort")
        if effort in ("none", "minimal") and has is False:
            return "low"
        if effort in ("xhigh", "max") and self.provider in _MARKS_HIGH_EFFORTS and not has:
            return self.nearest_effort("xhigh") if effort == "max" else "high"
        return effort

    def cost(self, usage: Usage) -> float | None:
        if not self.is_priced:
            return None
        tiers = [(int(m[2]) * 1000, m[1]) for key in self.prices if (m := _TIER.fullmatch(key))]
        _, tier = max((tier for tier in tiers if usage.input > tier[0]), default=(0, ""))

        def price(key: str, otherwise: float = 0.0) -> float:
            return float(self.prices.get(key + tier, self.prices.get(key, otherwise)))

        fresh = price("input_cost_per_token")
        return (
            max(usage.input - usage.cache_read - usage.cache_write, 0) * fresh
            + usage.cache_read * price("cache_read_input_token_cost", fresh)
            + usage.cache_write * price("cache_creation_input_token_cost", fresh)
            + usage.output * price("output_cost_per_token")
        )


FREE = {"input_cost_per_token": 0.0}


def _table() -> dict[str, msgspec.Raw]:
    """Not kept: it takes 6 MB, and a run wants one or two rows."""
    try:
        data = litellm_file("model_prices_and_context_window_backup.json").read_bytes()
    except OSError:
        return {}
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])


def _row(table: dict[str, msgspec.Raw], key: str) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.json.decode(table.get(key, b"{}"))
    return _row(table, row["alias_of"]) if "alias_of" in row else row


def names() -> list[str]:
    return list(_table())


@cache
def look_up(name: str) -> Facts:
    table = _table()
    # First-party rows lack their provider's prefix.
    row = _row(table, name) or _row(table, name.partition("/")[2])
    window = row.get("max_input_tokens")
    max_output = row.get("max_output_tokens")
    return Facts(
        window if isinstance(window, int) and window else UNKNOWN_WINDOW,
        max_output if isinstance(max_output, int) else None,
        row.get("litellm_provider", ""),
        row,
    )

"""Windows, prices and abilities, from the table that litellm ships.

A hosted model that the table lacks gets its nearest relative's figures, or failing that assumed
ones, so that the cost limit holds for it too.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import msgspec

from memex_cli.events import Usage
from memex_cli.models.families import Family, family_of, is_closed
from memex_cli.models.servers import AZURE
from memex_cli.text.tokens import litellm_file

UNKNOWN_WINDOW = 32_000
USUAL_BUDGET = 64_000
_MARKS_HIGH_EFFORTS = ("anthropic", "openai", "gemini")
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
# Parts of a name that tell litellm which of a provider's APIs to call.
_ROUTE = re.compile(r"(?<=/)(?:responses|converse|invoke|o_series|gpt5_series)/")
# Their rows are as good as a maker's, and outlast them.
CLOUDS = ("bedrock", "vertex_ai", "azure")


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model. `prices` is a row of litellm's table, or empty if unknown."""

    window: int = UNKNOWN_WINDOW
    max_output: int | None = None
    provider: str = ""  # The row's, so it is empty if the table has none for the model.
    prices: dict[str, Any] = field(default_factory=dict)
    is_estimate: bool = False
    like: str = ""  # The row that an estimate was taken from, unless the figures are assumed.
    parameters: int = 0  # Known only of a model that runs here.
    sees_images: bool | None = None  # None if nothing says.

    @property
    def default_budget(self) -> int:
        return min(USUAL_BUDGET, self.window * 3 // 4)

    @property
    def is_priced(self) -> bool:
        return "input_cost_per_token" in self.prices

    @property
    def basis(self) -> str:
        """Tell the user what an estimate rests on. It is empty if the figures are no estimate."""
        if not self.is_estimate:
            return ""
        if self.like:
            return f"Its figures are estimates, from {self.like}."
        fresh = self.prices["input_cost_per_token"]
        written = self.prices["output_cost_per_token"]
        prices = f"${fresh * 1e6:g} a million tokens in and ${written * 1e6:g} out"
        return f"Its figures are estimates: {prices}, unless its replies name a known model."

    def nearest_effort(self, effort: str) -> str:
        """Return the effort nearest to this one that the model has.

        The table marks the low levels that a model lacks, and the high ones that it has.
        """
        has = self.prices.get(f"supports_{effort}_reasoning_effort")
        if effort in ("none", "minimal") and has is False:
            return "low"
        if effort in ("xhigh", "max") and self.provider in _MARKS_HIGH_EFFORTS and not has:
            return self.nearest_effort("xhigh") if effort == "max" else "high"
        return effort

    def cost(self, usage: Usage) -> float | None:
        """Return what a call costs in US dollars, or None if the model has no known price."""
        if not self.is_priced:
            return None
        tier = self._tier(usage.input)

        def price(key: str, otherwise: float = 0.0) -> float:
            return float(self.prices.get(key + tier, self.prices.get(key, otherwise)))

        fresh = price("input_cost_per_token")
        return (
            max(usage.input - usage.cache_read - usage.cache_write, 0) * fresh
            + usage.cache_read * price("cache_read_input_token_cost", fresh)
            + usage.cache_write * price("cache_creation_input_token_cost", fresh)
            + usage.output * price("output_cost_per_token")
        )

    def _tier(self, tokens: int) -> str:
        """Return the suffix of the price keys for a request of this size, if it has one."""
        matches = (_TIER.fullmatch(key) for key in self.prices)
        tiers = [(int(match[2]) * 1000, match[1]) for match in matches if match]
        passed = [(threshold, suffix) for threshold, suffix in tiers if tokens > threshold]
        _, suffix = max(passed, default=(0, ""))
        return suffix


FREE = {"input_cost_per_token": 0.0}
# For a hosted model of no known family: a flagship's prices, so that the limit errs towards
# stopping early, and a window that nearly every hosted model has.
_ASSUMED = ModelInfo(
    window=128_000,
    max_output=8192,
    prices={
        "input_cost_per_token": 5e-6,
        "cache_read_input_token_cost": 0.5e-6,
        "cache_creation_input_token_cost": 6.25e-6,
        "output_cost_per_token": 25e-6,
    },
    is_estimate=True,
)


def _table() -> dict[str, msgspec.Raw]:
    """Read litellm's table. It is not kept: it takes 6 MB, and a run wants one or two rows."""
    try:
        data = litellm_file("model_prices_and_context_window_backup.json").read_bytes()
    except OSError:
        return {}
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])


def _row(table: dict[str, msgspec.Raw], key: str) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.json.decode(table.get(key, b"{}"))
    if "alias_of" in row:
        return _row(table, row["alias_of"])
    for tier in row.get("tiered_pricing", ()):  # Some rows have prices only by a request's size.
        if tier.get("range", [0])[0] < USUAL_BUDGET:
            row |= tier
    return row


def names() -> list[str]:
    return list(_table())


def latest_claude(line: str) -> str:
    """Name the latest model of a line such as `haiku`. A model's own name is given back."""
    if line.startswith("claude-"):
        return f"anthropic/{line}"
    pattern = re.compile(rf"claude-{re.escape(line.lower())}-(\d+)(?:-(\d))?")
    found = [match for match in map(pattern.fullmatch, names()) if match]
    latest = max(found, key=lambda match: (int(match[1]), int(match[2] or 0)), default=None)
    return f"anthropic/{latest[0]}" if latest else ""


def without_route(name: str) -> str:
    return _ROUTE.sub("", name)


@cache
def look_up(name: str, is_own_server: bool = False) -> ModelInfo:
    """Find a model's figures. A server of the user's own gets an estimate only as a gateway.

    Weights that are run there cost nothing and have the window that they were given, however
    much their name resembles a hosted model's.
    """
    table = _table()
    name = without_route(name)
    provider, slash, model = name.partition("/")
    key = name if name in table else model  # First-party rows lack their provider's prefix.
    row = _row(table, key)
    if row.get("max_input_tokens"):
        info = _info(row)
        # An Azure deployment's name is its owner's choice, and its kind changes the price.
        is_exact = not slash or (info.provider.startswith(provider) and provider not in AZURE)
        return info if is_exact else replace(info, is_estimate=True, like=key)
    if is_own_server and not is_closed(name):
        return _info(row)
    family = family_of(name)
    relative = _nearest(table, family) if family else None
    if relative:
        return replace(_info(_row(table, relative) | row), is_estimate=True, like=relative)
    return _info(row) if "input_cost_per_token" in row else _ASSUMED


def as_served(info: ModelInfo, name: str, served: str) -> ModelInfo:
    """Improve on a guess by the model that a reply names: a deployment or an alias hides it."""
    if not served or (info.provider and not info.is_estimate):
        return info
    if not (info.is_priced or is_closed(served)):  # The user's own server, with its own weights.
        return info
    found = look_up(f"{name.partition('/')[0]}/{served}")
    return replace(found, is_estimate=True) if found.provider and found.is_priced else info


def _info(row: dict[str, Any]) -> ModelInfo:
    window = row.get("max_input_tokens")
    max_output = row.get("max_output_tokens")
    return ModelInfo(
        window if isinstance(window, int) and window else UNKNOWN_WINDOW,
        max_output if isinstance(max_output, int) else None,
        row.get("litellm_provider", ""),
        row,
        sees_images=bool(row.get("supports_vision")) if row else None,
    )


def _nearest(table: dict[str, msgspec.Raw], family: Family) -> str | None:
    """Name the nearest relative's row. Among equals: this seller's, the maker's, the dearest."""
    ranks = {}
    for key in table:
        other = family_of(key) if family.brand in key.lower() else None
        if not other or other.brand != family.brand or not (other.line or other.version):
            continue
        row = _row(table, key)
        price = row.get("input_cost_per_token")
        seller = row.get("litellm_provider", "")
        if not (price and row.get("max_input_tokens") and row.get("mode") in ("chat", "responses")):
            continue
        # A row such as `us.anthropic.NAME` is asked for as `bedrock/us.anthropic.NAME`.
        is_same_seller = bool(other.prefix) and family.prefix.endswith(other.prefix)
        is_makers = seller == family.maker and not key.startswith("ft:")
        if is_same_seller or is_makers or seller.startswith(CLOUDS):
            nearness = len(other.prefix) if is_same_seller else 0
            ranks[key] = (family.similarity(other), nearness, is_makers, price, -len(key))
    return max(ranks, key=ranks.__getitem__, default=None)

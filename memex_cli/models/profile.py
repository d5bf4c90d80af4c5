"""How a model is treated: one value, chosen once, that everything else goes by.

`standard` is for capable models. `small` adds the aids in `models.small`. A model that memex has
trained gets the prompt and the tools that it was trained with.
"""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct

from memex_cli.config.settings import ProfileName

TRAINED_FILE = "memex.json"
_ROOMY = 12_000  # Tokens. Of a smaller budget, the full prompt would leave too little for the work.
_SMALL = 14_000_000_000  # Parameters.
# As in `qwen3-4b`, `mixtral-8x7b` and `gemma-3n-e4b`, but not the active part of `30b-a3b`.
_SIZE = re.compile(r"(?<![a-z\d.])(?:(\d+)x|e)?(\d+(?:[._]\d+)?)([mb])(?![a-z\d])")

Constraint = Literal["none", "schema", "grammar"]


class TrainedWith(Struct, frozen=True, omit_defaults=True):
    """What memex trained a model with. It travels in the model's folder, as `memex.json`."""

    prompt: str = ""  # In place of the built-in system prompt.
    tools: tuple[str, ...] = ()  # Of the built-in tools, only these.
    terse: bool = False  # Tools are given as signatures, and the working folder is not listed.
    budget: Annotated[int, Meta(ge=0)] = 0  # The default, as it has learned to read shares of it.
    memory_prompt: str = ""  # In place of the instructions for the memory's own calls.
    one_call: bool = False  # As the memory agent, it edits the bank and advises in one reply.


@dataclass(frozen=True)
class ModelProfile:
    name: Literal["standard", "small", "trained"] = "standard"
    trained: TrainedWith = field(default_factory=TrainedWith)  # Empty for any other model.
    listing: Literal["none", "top", "deep"] = "top"  # How much of the working folder it is told.
    constraint: Constraint = "none"  # What its engine holds each reply to.
    parses_text_calls: bool = False  # No server does, so a tagged call counts after other words.
    sees_images: bool = False
    edits_by_patch: bool = False  # It was trained on `apply_patch`, and gets that for `edit_file`.
    is_brief: bool = False  # It gets short prompts, and no snapshot of the environment.
    # Each result says how full the context is. That makes a capable model starve itself of output.
    shows_gauge: bool = False

    @property
    def is_small(self) -> bool:
        return self.name == "small"

    @property
    def can_be_held_to_a_call(self) -> bool:
        """Whether a request's `must_call` has any effect."""
        return self.constraint != "none" or self.name == "trained"


def profile_of(
    wanted: ProfileName,
    parameters: int,
    *,
    trained: TrainedWith | None = None,
    engine: Constraint = "none",
    has_server: bool = True,
    budget: int = _ROOMY,
) -> ModelProfile:
    """Choose a profile. `parameters` is 0 if unknown, and `engine` is what could be enforced."""
    if wanted == "auto" and trained:
        return ModelProfile(
            "trained",
            trained,
            listing="none" if trained.terse else "top",
            parses_text_calls=True,
            is_brief=True,
            shows_gauge=True,
        )
    if wanted == "small" or (wanted == "auto" and 0 < parameters < _SMALL):
        return ModelProfile(
            "small",
            listing="deep",
            constraint=engine,
            parses_text_calls=not has_server,
            is_brief=True,
        )
    return ModelProfile(parses_text_calls=not has_server, is_brief=budget < _ROOMY)


def parameters_in(name: str) -> int:
    """Read a model's size from its name, as the names of open weights give it. Else it is 0."""
    sizes = [
        int(experts or 1) * float(size.replace("_", ".")) * {"m": 1e6, "b": 1e9}[unit]
        for experts, size, unit in _SIZE.findall(name.rpartition("/")[2].lower())
        if unit == "b" or (size.isdigit() and int(size) >= 50)  # `1m` is the length of a window.
    ]
    return int(max(sizes, default=0))

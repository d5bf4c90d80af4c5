"""The settings of a training run, and the presets. The defaults here are the papers', for GPUs."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from memex_cli.errors import UsageError, guess
from memex_cli.lab.tasks.families import Family
from memex_cli.models.profile import TrainedWith

Count = Annotated[int, Meta(ge=0, le=10**6)]
Positive = Annotated[int, Meta(ge=1, le=10**7)]
Rate = Annotated[float, Meta(gt=0, le=10)]
Weight = Annotated[float, Meta(ge=0, le=1000)]
Budget = Annotated[int, Meta(ge=2000, le=10**7)]
Families = Annotated[tuple[Family, ...], Meta(min_length=1)]
ToolName = Literal[
    "shell",
    "job",
    "read_file",
    "edit_file",
    "write_file",
    "compress_experience",
    "read_experience",
    "search_experience",
    "remember",
]


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str = "hf/Qwen/Qwen3-4B-Instruct-2507"
    seed: Count = 0
    lora: bool = True
    rank: Positive = 32
    layers: Count = 0  # LoRA adapts only this many, from the top; 0 is all. Fewer are quicker.
    terse: bool = False
    prompt: str = ""  # In place of memex's own instructions.
    sandbox: Literal["on", "off"] = "on"
    embedder: str = "off"
    held_out: Count = 100
    save_every: Positive = 10

    examples: Count = 500  # Episodes by the scripted teacher.
    epochs: Positive = 1
    sft_rate: Rate = 1e-4
    sft_batch: Positive = 8  # Rows for each process and step.

    steps: Count = 200
    rate: Rate = 5e-5
    groups: Positive = 4  # Tasks or questions for each process and draw.
    updates: Positive = 2  # Steps on each draw. With 1, nothing is ever clipped.
    patience: Positive = 5  # Draws in a row with only equal rewards, before it gives up.
    micro_batches: Positive = 64  # A step's rows are dealt into this many, which bounds memory.
    clip_low: Weight = 0.2
    clip_high: Weight = 0.28
    kl: Weight = 0.001
    temperature: Rate = 1.0
    reply_tokens: Positive = 1024
    at_once: Positive = 8  # Replies that are sampled together.

    @property
    def trained_with(self) -> TrainedWith:
        return TrainedWith(terse=self.terse, memory_prompt=self.prompt)


class ExperiencePlan(Plan, frozen=True, kw_only=True):
    tasks: str = ""  # A file of the user's own.
    families: Families = get_args(Family)
    stages: Annotated[int, Meta(ge=1, le=80)] = 10
    lines: Positive = 150
    ids: Annotated[int, Meta(ge=1, le=16)] = 6
    samples: Annotated[int, Meta(ge=2, le=1000)] = 8
    tools: tuple[ToolName, ...] = ()
    threshold: Positive = 8000
    budget: Budget = 32_000
    max_steps: Positive = 50
    context_weight: Weight = 1.0
    redundancy_weight: Weight = 0.05
    format_weight: Weight = 1.0

    @property
    def trained_with(self) -> TrainedWith:
        return TrainedWith(self.prompt, self.tools, self.terse, self.budget)


class RemindersPlan(Plan, frozen=True, kw_only=True):
    logged: tuple[str, ...] = ()  # Repositories whose stores hold passes to learn from.
    actor: str = "script/forgetful"
    api_base: str = ""
    max_cost: float = 100.0  # Of the actor, for each command and process.
    families: Families = get_args(Family)
    stages: Annotated[int, Meta(ge=1, le=80)] = 4
    lines: Positive = 20
    ids: Annotated[int, Meta(ge=1, le=7)] = 6  # Of more, a pass is shown only the verdict.
    samples: Annotated[int, Meta(ge=2, le=1000)] = 8
    budget: Budget = 16_000
    max_steps: Positive = 20
    price: Weight = 0.5  # Of speaking.

    @property
    def trained_with(self) -> TrainedWith:
        return TrainedWith(terse=self.terse, memory_prompt=self.prompt, one_call=True)


class RecallPlan(Plan, frozen=True, kw_only=True):
    sessions: Annotated[int, Meta(ge=2, le=30)] = 12
    hops: Annotated[int, Meta(ge=1, le=2)] = 2
    questions: Positive = 4  # For each history, when its construction is judged.
    histories: Count = 200  # Built and judged, for the last stage.
    budget: Annotated[int, Meta(ge=500, le=10**7)] = 16_000  # It bounds a search's results.
    method: Literal["tree", "plain"] = "tree"
    trees: Positive = 3
    depth: Annotated[int, Meta(ge=2, le=7)] = 4
    rounds: Count = 2
    branches: Positive = 3
    alpha: Weight = 0.5


PLANS: dict[str, type[Plan]] = {
    "experience": ExperiencePlan,
    "reminders": RemindersPlan,
    "recall": RecallPlan,
}
_CPU = {
    "model": "hf/HuggingFaceTB/SmolLM2-135M-Instruct",
    "rank": 16,
    "layers": 14,
    "terse": True,
    "held_out": 64,
    "sft_rate": 2e-3,
    "sft_batch": 2,
    "rate": 1.5e-4,
    "temperature": 0.8,
    "updates": 1,
    "kl": 0,
    "patience": 20,
    "reply_tokens": 48,
    "at_once": 32,
}
_CPU_RECIPES: dict[str, dict[str, Any]] = {
    "experience": {
        "prompt": "Do the task.",
        "tools": ["shell", "compress_experience", "read_experience"],
        "families": ["value"],
        "stages": 2,
        "lines": 16,
        "ids": 1,
        "threshold": 300,
        "context_weight": 3,
        "budget": 2000,
        "max_steps": 8,
        "examples": 88,
        "steps": 30,
        "groups": 1,
        "samples": 8,
        "micro_batches": 16,
    },
    "reminders": {
        "prompt": "Keep the memory.",
        "stages": 1,
        "lines": 1,
        "ids": 1,
        "reply_tokens": 64,
        "examples": 128,
        "sft_rate": 1.5e-3,
        "steps": 36,
        "groups": 2,
        "samples": 6,
        "micro_batches": 8,
    },
    "recall": {
        "prompt": "Keep the memory.",
        "sessions": 4,
        "questions": 3,
        "budget": 500,
        "examples": 32,
        "steps": 12,
        "groups": 2,
        "trees": 2,
        "rounds": 1,
        "branches": 2,
        "micro_batches": 24,
        "histories": 4,
    },
}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "gpu": {recipe: {"embedder": "Xenova/all-MiniLM-L6-v2"} for recipe in PLANS},
    "cpu": {recipe: _CPU | own for recipe, own in _CPU_RECIPES.items()},
}
_FULL_RATES = {"gpu": {"sft_rate": 1e-5, "rate": 5e-6}, "cpu": {"sft_rate": 2e-4, "rate": 5e-6}}


def make_plan(recipe: str, preset: str, given: Mapping[str, Any]) -> Plan:
    if preset not in PRESETS:
        raise UsageError(f"--preset must be {' or '.join(PRESETS)}, not {preset!r}.")
    given = checked(recipe, given)
    rates = _FULL_RATES[preset] if given.get("lora") is False else {}
    plan = msgspec.convert({**PRESETS[preset][recipe], **rates, **given}, PLANS[recipe])
    if not plan.model.startswith("hf/") or plan.model == "hf/":
        raise UsageError("Only a model in process can be trained: --model hf/REPO_OR_FOLDER.")
    if not (plan.examples or plan.steps or given.get("logged")):
        raise UsageError("With no examples and no steps, there is nothing to train.")
    if isinstance(plan, ExperiencePlan) and plan.threshold >= plan.budget:
        raise UsageError("The threshold must be below the budget.")
    return plan


def checked(recipe: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert values, which may come as text. A list is written with commas."""
    hints = get_type_hints(PLANS[recipe], include_extras=True)
    values: dict[str, Any] = {}
    for key, value in given.items():
        if key not in hints:
            advice = guess(key, hints) or f" The settings are: {', '.join(hints)}."
            raise UsageError(f"`memex train {recipe}` has no setting {key!r}.{advice}")
        is_list = isinstance(getattr(PLANS[recipe](), key), tuple)
        if is_list and isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        try:
            values[key] = msgspec.convert(value, hints[key], strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise UsageError(f"{key} cannot be {value!r}: {error}.") from error
    return values

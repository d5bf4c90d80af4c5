"""trl's two trainers, set up to take rows. The losses, optimiser and checkpoints are theirs."""

import json
from collections.abc import Callable, Sequence
from datetime import timedelta
from math import ceil
from pathlib import Path
from statistics import mean
from typing import Any

import torch
import transformers
import trl
import trl.trainer.utils
from accelerate.utils import gather_object
from datasets import Dataset
from trl.models import unwrap_model_for_generation

from memex_cli.errors import MemexError
from memex_cli.lab.training import weights
from memex_cli.lab.training.conversation import Codec
from memex_cli.lab.training.plans import Plan
from memex_cli.lab.training.recipe import Group
from memex_cli.lab.training.rows import Row, merged

# Off a GPU, trl scores every position against the whole vocabulary, to keep shapes fixed for
# compilers. Scoring only those with labels gives the same numbers, and a CPU needs the time.
trl.trainer.utils._use_triton = lambda device: device.type in ("cpu", "cuda", "xpu")

_IGNORED = -100
_NOTHING = Row((0, 0), (False, False))
LONGEST_WAIT = timedelta(days=1)  # Of one process, for another's rollouts.

Draw = Callable[[Any, int], list[Group]]
"""Roll out this process's groups with a model. No number of a draw is given twice."""


class NoSignalError(MemexError):
    """Every group's rewards were equal."""


def _arguments(plan: Plan, folder: Path) -> dict[str, Any]:
    return {
        "output_dir": str(folder),
        "seed": plan.seed,
        "use_cpu": not torch.cuda.is_available(),
        "bf16": weights.has_bfloat16(),
        "activation_checkpointing": torch.cuda.is_available(),
        "per_device_train_batch_size": 1,
        "logging_steps": 1,
        "save_steps": plan.save_every,
        "save_total_limit": 2,
        "report_to": "none",
        "disable_tqdm": True,
        "ddp_timeout": int(LONGEST_WAIT.total_seconds()),
        "ddp_find_unused_parameters": False,
    }


def imitation(model: Any, codec: Codec, rows: Sequence[Row], plan: Plan, folder: Path) -> Any:
    examples = [
        {
            "input_ids": list(row.ids),
            "labels": [
                n if chosen else _IGNORED for n, chosen in zip(row.ids, row.mask, strict=True)
            ],
        }
        for row in rows
    ]
    arguments = trl.SFTConfig(
        **_arguments(plan, folder),
        learning_rate=plan.sft_rate,
        warmup_steps=0.05,
        num_train_epochs=plan.epochs,
        gradient_accumulation_steps=plan.sft_batch,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    return trl.SFTTrainer(
        model,
        args=arguments,
        train_dataset=Dataset.from_list(examples),
        processing_class=codec.tokenizer,
        peft_config=weights.adapter_for(model, plan),
    )


class RowTrainer(trl.GRPOTrainer):
    """GRPO on rows that bring their own advantages.

    trl's public hooks want one row for each sample and subtract each group's mean, which suits
    neither segments nor trees. So this replaces the private step that makes the batches.
    """

    def __init__(self, model: Any, codec: Codec, draw: Draw, plan: Plan, folder: Path) -> None:
        self._draw = draw
        self._plan = plan
        self._batches: list[dict[str, Any]] = []
        self._drawn: dict[str, Any] = {}
        arguments = trl.GRPOConfig(
            **_arguments(plan, folder) | {"per_device_train_batch_size": 2},
            num_generations=2,  # trl insists on groups of its own, though none is made.
            learning_rate=plan.rate,
            lr_scheduler_type="constant_with_warmup",
            warmup_steps=min(3, plan.steps // 8),
            max_steps=plan.steps,
            gradient_accumulation_steps=plan.micro_batches,
            loss_type="dapo",  # A mean over tokens, so it is the same however they are segmented.
            epsilon=plan.clip_low,
            epsilon_high=plan.clip_high,
            beta=plan.kl,
            temperature=plan.temperature,
            disable_dropout=True,
        )
        placeholders = [{"prompt": ""}] * arguments.generation_batch_size
        super().__init__(
            model,
            reward_funcs=lambda **_: [],
            args=arguments,
            train_dataset=Dataset.from_list(placeholders),
            processing_class=codec.tokenizer,
            peft_config=weights.adapter_for(model, plan),
        )

    def _prepare_inputs(self, placeholders: Any) -> dict[str, Any]:
        is_fresh = self.state.global_step % self._plan.updates == 0 or not self._batches
        place = self._step % self._plan.micro_batches
        if place == 0 and is_fresh:
            self._batches = self._deal(*self._collect())
        return self._batches[int(place)]

    def _collect(self) -> tuple[list[Row], int, int]:
        """Return this process's rows, the most rows that any has, and all their sampled tokens."""
        for attempt in range(self._plan.patience):
            with (
                unwrap_model_for_generation(self.model_wrapped, self.accelerator) as model,
                self._dist.summon_full_params(self.model_wrapped, recurse=False),
                self.accelerator.autocast(),
            ):
                groups = self._draw(
                    model.eval(), self.state.global_step * self._plan.patience + attempt
                )
            self.model.train()
            rows = [row for group in groups for row in group.rows]
            own_tokens = sum(sum(row.mask) for row in rows)
            if self._plan.updates == 1 and not self._plan.kl:
                rows = merged(rows)
            own = (len(rows), own_tokens, [group.reward for group in groups])
            counts, sampled, rewards = zip(*gather_object([own]), strict=True)
            if any(counts):
                reward = mean(reward for some in rewards for reward in some)
                self._drawn = {"reward": reward, "rows": list(counts), "draws": attempt + 1}
                return rows, max(counts), sum(sampled)
        raise NoSignalError(
            f"In {self._plan.patience} draws in a row, the rewards within every group were equal "
            f"(about {mean(rewards[0]):.2f}), so there is nothing to learn from."
        )

    def _deal(self, rows: list[Row], most: int, sampled: int) -> list[dict[str, Any]]:
        """Split rows into micro-batches.

        Masked rows fill them up, since every process must take the same shapes of step.
        """
        size = ceil(most / self._plan.micro_batches)
        rows = sorted(rows, key=lambda row: -len(row.ids))
        rows += [_NOTHING] * (size * self._plan.micro_batches - len(rows))
        return [self._batch(rows[at : at + size], sampled) for at in range(0, len(rows), size)]

    def _batch(self, rows: list[Row], sampled: int) -> dict[str, Any]:
        width = max(len(row.ids) for row in rows)
        given = min((row.mask.index(True) for row in rows if any(row.mask)), default=1)

        def tensor(values: Sequence[Sequence[int]]) -> Any:
            padded = [[*map(int, some), *[0] * (width - len(some))] for some in values]
            return torch.tensor(padded, device=self.accelerator.device)

        ids = tensor([row.ids for row in rows])
        present = tensor([[1] * len(row.ids) for row in rows])
        batch = {
            "prompt_ids": ids[:, :given],
            "prompt_mask": present[:, :given],
            "completion_ids": ids[:, given:],
            "completion_mask": present[:, given:],
            "tool_mask": tensor([row.mask for row in rows])[:, given:],
            "advantages": torch.tensor([row.advantage for row in rows], device=ids.device),
            "num_items_in_batch": torch.tensor(sampled, device=ids.device),
        }

        def log_probabilities(model: Any) -> Any:
            with torch.no_grad():
                found = self._get_per_token_logps_and_entropies(model, ids, present, width - given)
            return found[0] * batch["tool_mask"]  # As the loss has them, or a ratio could overflow.

        if self._plan.updates > 1:
            batch["old_per_token_logps"] = log_probabilities(self.model)
        if self._plan.kl and self.ref_model is not None:
            batch["ref_per_token_logps"] = log_probabilities(self.ref_model)
        elif self._plan.kl:
            with self.accelerator.unwrap_model(self.model).disable_adapter():
                batch["ref_per_token_logps"] = log_probabilities(self.model)
        return batch

    def compute_loss(self, model: Any, inputs: dict[str, Any], *more: Any, **named: Any) -> Any:
        """Score only the sampled tokens against the vocabulary. The others carry no loss."""

        def unlabel(module: Any, args: Any, given: dict[str, Any]) -> None:
            is_sampled = inputs["tool_mask"].bool()
            given["labels"][:, -is_sampled.shape[1] :].masked_fill_(~is_sampled, _IGNORED)

        with model.register_forward_pre_hook(unlabel, with_kwargs=True):
            return super().compute_loss(model, inputs, *more, **named)

    def log(self, logs: dict[str, Any], start_time: float | None = None) -> None:
        super().log(logs | self._drawn if "loss" in logs else logs, start_time)


class _ProgressCallback(transformers.TrainerCallback):
    def __init__(self, tell: Callable[[list[dict[str, Any]], int], None]) -> None:
        self._tell = tell

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" in logs:
            self._tell([point for point in state.log_history if "loss" in point], state.max_steps)


def train(trainer: Any, tell: Callable[[list[dict[str, Any]], int], None]) -> None:
    """Train from the last whole checkpoint, telling the history after each step."""
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(_ProgressCallback(tell))
    checkpoints = Path(trainer.args.output_dir).glob("checkpoint-*")
    saved = sorted(checkpoints, key=lambda path: int(path.name.removeprefix("checkpoint-")))
    latest = next((str(path) for path in reversed(saved) if _is_whole(path)), None)
    trainer.train(resume_from_checkpoint=latest)


def _is_whole(checkpoint: Path) -> bool:
    """Whether a checkpoint's state can be read. It is written last, and a kill can cut it short."""
    try:
        json.loads((checkpoint / "trainer_state.json").read_bytes())
    except (OSError, ValueError):
        return False
    return True

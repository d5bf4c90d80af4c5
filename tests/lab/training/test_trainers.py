"""Real steps on a tiny transformer."""

from dataclasses import replace

import pytest

from memex_cli.lab.training.plans import Plan
from memex_cli.lab.training.recipe import Group
from memex_cli.lab.training.rows import Row

pytestmark = pytest.mark.train
F, T = False, True
GOOD = Row((5, 6, 7, 8, 9, 10), (F, F, T, F, F, T), 1.0)
BAD = Row((5, 6, 17, 18), (F, F, T, T), -1.0)


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    monkeypatch.setattr("memex_cli.lab.training.weights.has_bfloat16", lambda: False)


def trainer_for(model, codec, folder, rows, **given):
    from memex_cli.lab.training import trainers, weights

    plan = Plan(**{"steps": 1, "micro_batches": 1, "rate": 1e-3, "updates": 1} | given)
    draw = lambda model, number: [Group(rows, 0.5)]  # noqa: E731
    return trainers.RowTrainer(weights.load(model, False), codec, draw, plan, folder)


def log_probability(model, row):
    import torch

    ids = torch.tensor([row.ids])
    each = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0]
    return each[torch.tensor(row.mask[1:])].sum()


@pytest.mark.parametrize(("lora", "updates"), [(True, 1), (False, 2)])
def test_a_step_raises_the_advantaged_sample_and_lowers_the_other(
    model, codec, tmp_path, lora, updates
):
    from memex_cli.lab.training.trainers import train

    trainer = trainer_for(model, codec, tmp_path, [GOOD, BAD], lora=lora, updates=updates)
    before = [log_probability(trainer.model, row).item() for row in (GOOD, BAD)]
    train(trainer, lambda *told: None)
    after = [log_probability(trainer.model, row).item() for row in (GOOD, BAD)]
    assert after[0] > before[0] and after[1] < before[1]


def gradient(model):
    import torch

    found = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    model.zero_grad()
    return found


@pytest.mark.parametrize("micro_batches", [1, 3])
def test_the_gradient_is_that_of_the_sampled_tokens_alone(model, codec, tmp_path, micro_batches):
    """Neither prompts, tool results, padding nor the masked rows that fill a step add to it."""
    import torch

    trainer = trainer_for(
        model, codec, tmp_path, [GOOD, BAD], lora=False, micro_batches=micro_batches
    )
    trainer.current_gradient_accumulation_steps = micro_batches
    for batch in trainer._deal(*trainer._collect()):
        trainer.compute_loss(trainer.model, batch).backward()
    found = gradient(trainer.model)
    (
        -sum(row.advantage * log_probability(trainer.model, row) for row in (GOOD, BAD)) / 4
    ).backward()
    assert found.norm() > 0.1 and torch.allclose(found, gradient(trainer.model), atol=1e-5)


def test_imitation_is_scored_on_the_teachers_tokens_alone(model, codec, tmp_path):
    from memex_cli.lab.training import trainers, weights

    plan, told = Plan(lora=False, sft_batch=2), []
    trainer = trainers.imitation(weights.load(model, False), codec, [GOOD, BAD], plan, tmp_path)
    expected = -sum(log_probability(trainer.model, row).item() for row in (GOOD, BAD)) / 4
    trainers.train(trainer, lambda history, steps: told.extend(history))
    assert told[0]["loss"] == pytest.approx(expected, abs=1e-3)


def test_equal_rows_are_read_once_and_give_the_same_gradient(model, codec, tmp_path):
    import torch

    rows = [GOOD, BAD, GOOD, replace(BAD, advantage=0.5)]
    trainer = trainer_for(model, codec, tmp_path, rows, lora=False, kl=0)
    trainer.current_gradient_accumulation_steps = 1
    [batch] = trainer._deal(*trainer._collect())
    trainer.compute_loss(trainer.model, batch).backward()
    found = gradient(trainer.model)
    (-sum(row.advantage * log_probability(trainer.model, row) for row in rows) / 8).backward()
    assert len(batch["advantages"]) == 2
    assert torch.allclose(found, gradient(trainer.model), atol=1e-5)


def test_a_token_that_was_not_sampled_cannot_spoil_the_loss(model, codec, tmp_path):
    trainer = trainer_for(model, codec, tmp_path, [GOOD, BAD], updates=2, temperature=0.001)
    trainer.current_gradient_accumulation_steps = 1
    [batch] = trainer._deal(*trainer._collect())
    assert trainer.compute_loss(trainer.model, batch).isfinite()


def test_a_groups_samples_follow_the_model_and_spread_over_its_choices(model, codec):
    import torch

    from memex_cli.lab.training import weights
    from memex_cli.lab.training.sampler import Sampler

    torch.manual_seed(0)
    sampler = Sampler(weights.load(model, False), Plan(), codec.endings, greedy=False)
    groups = [sampler._draw(torch.tensor([0.3, 0.0, 0.7]).log(), 4) for _ in range(2000)]
    assert {group.count(0) for group in groups} == {1, 2}
    for place in range(4):
        assert sum(group[place] == 0 for group in groups) / 2000 == pytest.approx(0.3, abs=0.04)


def test_replies_that_part_ways_each_go_on_from_their_own_tokens(model, codec, monkeypatch):
    import torch

    from memex_cli.lab.training import weights
    from memex_cli.lab.training.sampler import Sampler

    def draw(self, logits, count):
        return logits.topk(count).indices.tolist()

    loaded = weights.load(model, False).double()
    for weight in loaded.parameters():
        weight.data *= 8
    monkeypatch.setattr(Sampler, "_draw", draw)
    prompts = [(5, 6, 7)] * 3 + [(20, 21)] * 2
    replies = Sampler(loaded, Plan(reply_tokens=5), codec.endings, greedy=False)(prompts)
    for prompt, reply in zip(prompts, replies, strict=True):
        begun = torch.tensor([prompt + reply[:1]])
        alone = loaded.generate(begun, max_new_tokens=4, do_sample=False)
        assert tuple(alone[0].tolist()) == prompt + reply
    assert len(set(replies)) == 5


def test_sharing_prefixes_and_padding_change_no_reply(model, codec):
    import torch

    from memex_cli.lab.training import weights
    from memex_cli.lab.training.sampler import Sampler

    loaded = weights.load(model, False).double()
    for weight in loaded.parameters():  # Sharper attention, so that each position matters.
        weight.data *= 8
    sampler = Sampler(loaded, Plan(reply_tokens=6, at_once=3), codec.endings, greedy=True)
    first = [(5, 6, 7), (5, 6, 7), (5, 6, 8, 9, 10, 11), (20, 21)]
    for prompts in (first, [(*prompt, 30, 31) for prompt in first] + [(5, 6)]):
        alone = [
            loaded.generate(torch.tensor([p]), max_new_tokens=6, do_sample=False)[
                0, len(p) :
            ].tolist()
            for p in prompts
        ]
        assert list(map(list, sampler(prompts))) == alone and alone[0] != alone[2]


@pytest.mark.parametrize("window", [None, 4])
def test_guesses_save_passes_and_change_no_reply(model, codec, window):
    """A model with a sliding window can share nothing, and is given no guesses."""
    import torch
    import transformers

    from memex_cli.lab.training.sampler import Sampler

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 50}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.MistralConfig(
        **shape, **heads, sliding_window=window, initializer_range=0.3, eos_token_id=None
    )
    loaded, passes = transformers.MistralForCausalLM(config).double(), []
    prompts = [(5, 6, 7), (5, 6, 8, 9, 10, 11)]
    alone = [
        tuple(loaded.generate(torch.tensor([p]), max_new_tokens=12)[0, len(p) :].tolist())
        for p in prompts
    ]
    sampler = Sampler(loaded, Plan(reply_tokens=12), (), greedy=True)
    assert sampler(prompts) == alone
    loaded.register_forward_hook(lambda *_: passes.append(1))
    assert sampler(prompts) == alone
    assert len(passes) == 12 if window else len(passes) < 8

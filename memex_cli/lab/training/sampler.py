"""Sample replies in batches from the model being trained, doing no work twice."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

from memex_cli.lab.training.plans import Plan
from memex_cli.lab.training.rows import Ids

_Layers = list[tuple[Any, Any]]  # Keys and values.
_GUESSED = 7  # Tokens. A pass over so many more costs little more than one over a single token.


class Sampler:
    """Samples replies to prompts. It caches what these weights read, so must not outlive them.

    A shared prefix is read once, and replies that agree so far are written once. Calls are much
    alike, so each pass of the model also tries a guess at the next few tokens. Every token is still
    drawn from the model.
    """

    def __init__(self, model: Any, plan: Plan, endings: Collection[int], greedy: bool) -> None:
        self._model = model
        self._plan = plan
        self._endings = set(endings)
        self._greedy = greedy
        self._read: dict[Ids, _Layers] = {}
        self._follows: dict[Ids, int] = {}
        # Sliding-window and recurrent layers can be neither cut back nor padded.
        layers = DynamicCache(config=model.config).layers
        self._can_share = all(type(layer) is DynamicLayer for layer in layers)

    def __call__(self, prompts: Sequence[Ids]) -> list[Ids]:
        size = self._plan.at_once
        with torch.no_grad():
            starts = range(0, len(prompts), size)
            return [ids for at in starts for ids in self._batch(prompts[at : at + size])]

    def _batch(self, prompts: Sequence[Ids]) -> list[Ids]:
        distinct = list(dict.fromkeys(prompts))
        # For each row of the batch, the replies that it stands for.
        crowds = [[n for n, prompt in enumerate(prompts) if prompt == one] for one in distinct]
        width = max(map(len, distinct))
        ids = self._tensor([[0] * (width - len(p)) + list(p) for p in distinct])
        mask = self._tensor([[0] * (width - len(p)) + [1] * len(p) for p in distinct])
        cache = DynamicCache(config=self._model.config)
        if self._can_share:
            cache, ids = self._stacked([self._layers(p[:-1]) for p in distinct]), ids[:, -1:]
        replies: list[Ids] = [()] * len(prompts)
        ahead = _GUESSED if self._can_share else 0
        known = {prompt: self._follows | _successors(prompt) for prompt in distinct}
        while True:
            guesses = [
                _guess(prompts[n][-2:] + replies[n], known[prompts[n]], ahead) for n, *_ in crowds
            ]
            ids = torch.cat([ids, self._tensor(guesses)], 1)
            mask = torch.nn.functional.pad(mask, (0, ahead), value=1)
            places = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            logits = self._model(
                ids,
                mask,
                position_ids=places,
                cache=cache,
                use_cache=True,
                logits_to_keep=ahead + 1,
            ).logits
            branches = {
                (row, *parting): some
                for row, crowd in enumerate(crowds)
                for parting, some in self._write(replies, crowd, guesses[row], logits[row]).items()
            }
            if not branches:
                break
            rows, right, tokens = zip(*branches, strict=True)
            if rows != tuple(range(len(crowds))):
                cache.reorder_cache(self._tensor([rows])[0])
            crowds, ids = list(branches.values()), self._tensor([tokens]).T
            most = max(right)
            if most < ahead:
                cache.crop(most - ahead)
            # The other wrong guesses stay in the cache, masked out.
            kept = self._tensor([[1] * count + [0] * (most - count) + [1] for count in right])
            mask = torch.cat([mask[list(rows), : mask.shape[1] - ahead], kept], 1)
        for prompt, reply in zip(prompts, replies, strict=True):
            self._follows |= _successors(prompt[-2:] + reply)
        return replies

    def _write(
        self, replies: list[Ids], crowd: list[int], guess: Ids, logits: Any
    ) -> dict[tuple[int, int], list[int]]:
        """Add to some equal replies for as long as each draws what was guessed, and one token more.

        Return those that go on, by how many guesses were right and the token that came instead.
        """
        parted: dict[tuple[int, int], list[int]] = defaultdict(list)
        for place, guessed in enumerate((*guess, None)):
            drawn = zip(crowd, self._draw(logits[place], len(crowd)), strict=True)
            crowd = []
            for n, token in drawn:
                replies[n] += (token,)
                if token not in self._endings and len(replies[n]) < self._plan.reply_tokens:
                    (crowd if token == guessed else parted[place, token]).append(n)
            if not crowd:
                break
        return parted

    def _draw(self, logits: Any, count: int) -> list[int]:
        """Draw the next token of several equal replies, by systematic sampling.

        Each is as likely as if it were drawn alone, with no cut-off, since the loss takes the
        samples for the model's own. Together they spread evenly over the choices, so a group's
        rewards differ whenever the model is in doubt.
        """
        if self._greedy:
            return [int(logits.argmax())] * count
        total = (logits.double() / self._plan.temperature).softmax(0).cumsum(0)
        points = (torch.randperm(count) + torch.rand(1, dtype=total.dtype)) / count
        return list(torch.searchsorted(total, points.to(total) * total[-1]).tolist())

    def _tensor(self, rows: Sequence[Sequence[int]]) -> Any:
        return torch.tensor(rows, dtype=torch.long, device=self._model.device)

    def _layers(self, ids: Ids) -> _Layers:
        """Return the KV cache of some ids, reading only what the nearest known prompt lacks."""
        shares = {known: sum(takewhile(bool, map(eq, known, ids))) for known in self._read}
        nearest = max(shares, key=shares.__getitem__, default=())
        shared = shares.get(nearest, 0)
        layers = [(k[..., :shared, :], v[..., :shared, :]) for k, v in self._read.get(nearest, ())]
        if shared < len(ids):
            cache = DynamicCache(layers if shared else None)
            self._model(self._tensor([ids[shared:]]), cache=cache, use_cache=True, logits_to_keep=1)
            layers = [(layer.keys, layer.values) for layer in cache.layers]
            if shared == len(nearest):
                self._read.pop(nearest, None)
            self._read[ids] = layers
            while len(self._read) > 2 * self._plan.at_once:
                del self._read[next(iter(self._read))]
        return layers

    @staticmethod
    def _stacked(caches: Sequence[_Layers]) -> Any:
        """Join caches into a batch, padded on the left as the prompts are.

        A key holds its position, so it may be moved.
        """
        width = max(layers[0][0].shape[-2] for layers in caches)

        def stack(tensors: Sequence[Any]) -> Any:
            pad = torch.nn.functional.pad
            return torch.cat([pad(one, (0, 0, width - one.shape[-2], 0)) for one in tensors])

        pairs = (zip(*layer, strict=True) for layer in zip(*caches, strict=True))
        return DynamicCache([(stack(keys), stack(values)) for keys, values in pairs])


def _guess(ids: Ids, known: dict[Ids, int], count: int) -> Ids:
    """Guess the next tokens from what has followed the last two, in these ids or elsewhere."""
    follows = ChainMap(_successors(ids), known)
    guessed = ids[-2:]
    for _ in range(count):
        guessed += (follows.get(guessed[-2:], 0),)
    return guessed[len(guessed) - count :]


def _successors(ids: Ids) -> dict[Ids, int]:
    """Return the token that last followed each pair of tokens."""
    return {ids[at - 2 : at]: ids[at] for at in range(2, len(ids))}

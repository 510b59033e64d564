"""Batches of text and of associative recall, made on the device that trains on them."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from nbpatch.validate.reference.options import Size
from nbpatch.validate.reference.words import generate_words
from nbpatch.validate.training_text import generate_text

UNSCORED = -100
# Batches are drawn this many at a time. The host waits for the device once in each such stretch.
STRETCH = 25
# Matrix units run fastest on widths that are a multiple of this.
_ALIGNMENT = 32


class Batch(NamedTuple):
    """Two tensors of (sequences, positions). Several batches are stacked along a first axis."""

    inputs: Tensor
    targets: Tensor


def build_task(size: Size, text: bytes | None, recall_share: float, device: torch.device) -> Task:
    """On the bytes of `text`, or without one on the size's own generated language."""
    if text is None and size.for_gpu:
        return Task(generate_words(size.words, size.tokens, device), recall_share, size)
    text = text or generate_text(size.words, size.tokens)
    alphabet = bytes(sorted(set(text)))
    ranks = text.translate(bytes.maketrans(alphabet, bytes(range(len(alphabet)))))
    tokens = torch.frombuffer(bytearray(ranks), dtype=torch.uint8)
    return Task(tokens.to(device), recall_share, size)


class Task:
    """Next-token prediction, with a share of steps given to multi-query associative recall (MQAR).

    The last tenth of the text is held out. Keys and values have tokens of their own.
    """

    def __init__(self, tokens: Tensor, recall_share: float, size: Size) -> None:
        self.size, self.device, self.recall_share = size, tokens.device, recall_share
        split = len(tokens) * 9 // 10
        self.training_text = tokens[:split]

        self._first_key = int(tokens.max()) + 1 if recall_share < 1 else 0
        self._keys = size.seq_len // 2 if recall_share else 0
        self.vocab_size = -(-(self._first_key + 2 * self._keys) // _ALIGNMENT) * _ALIGNMENT

        generator = torch.Generator(self.device).manual_seed(2**62)  # no run's seed reaches this
        self.heldout = self._windows(tokens[split:], size.heldout_batches, generator)
        for number in range(math.ceil(size.heldout_batches * recall_share)):
            recall = self._recall(number, generator)
            self.heldout.inputs[number], self.heldout.targets[number] = recall

    def frequency_loss(self) -> float:
        """The held-out loss of a model that knows how often each token occurs, and no more."""
        targets = self.heldout.targets.cpu().flatten(1)
        is_recall = (targets == UNSCORED).any(dim=1)
        loss = 0.0
        for part in (targets[is_recall], targets[~is_recall]):
            counts = part[part != UNSCORED].bincount()
            loss += torch.special.entr(counts / counts.sum()).sum().item() * len(part)
        return loss / len(targets)

    def stretches(self, seed: int) -> Iterator[Batch]:
        """The batches of STRETCH steps at a time, for ever. The seed alone decides their order."""
        chooser = random.Random(seed)
        generator = torch.Generator(self.device).manual_seed(seed)
        while True:
            stretch = self._windows(self.training_text, STRETCH, generator)
            for step in range(STRETCH):
                if chooser.random() < self.recall_share:
                    recall = self._recall(chooser.randrange(3), generator)
                    stretch.inputs[step], stretch.targets[step] = recall
            yield stretch

    def batches(self, seed: int) -> Iterator[Batch]:
        """The same batches, one at a time."""
        for stretch in self.stretches(seed):
            yield from map(Batch, *stretch)

    def _windows(self, text: Tensor, count: int, generator: torch.Generator) -> Batch:
        windows = text.unfold(0, self.size.seq_len + 1, 1)
        chosen = windows[self._draw(len(windows), (count, self.size.batch), generator)].long()
        return Batch(chosen[..., :-1].contiguous(), chosen[..., 1:].contiguous())

    def _recall(self, level: int, generator: torch.Generator) -> Batch:
        """Distinct keys with their values, and then queries. Only the answers are scored."""
        rows, slots = self.size.batch, self.size.seq_len // 2
        pairs = slots >> (1 + level % 3)
        shuffle = torch.rand(rows, self._keys, generator=generator, device=self.device).argsort()
        keys = self._first_key + shuffle[:, :pairs]
        values = self._first_key + self._keys + self._draw(self._keys, (rows, pairs), generator)
        stated = torch.arange(pairs, device=self.device).expand(rows, pairs)
        order = torch.cat([stated, self._draw(pairs, (rows, slots - pairs), generator)], dim=1)
        inputs = torch.stack([keys.gather(1, order), values.gather(1, order)], dim=2).flatten(1)
        targets = torch.full_like(inputs, UNSCORED)
        targets[:, 2 * pairs :: 2] = inputs[:, 2 * pairs + 1 :: 2]
        return Batch(inputs, targets)

    def _draw(self, below: int, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return torch.randint(below, shape, generator=generator, device=self.device)

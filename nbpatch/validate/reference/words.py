"""The large size's language: a token for each word, and more to learn than a narrow model holds."""

from __future__ import annotations

import torch
from torch import Tensor

_PASSAGE = 512
_SUCCESSORS = 4
_ECHO_DISTANCE = 8
# Where a word comes from: the last word's successors, those of the word before it, an echo of an
# earlier word, or Zipf's law alone.
_SOURCE_SHARES = (0.55, 0.2, 0.1, 0.15)


def generate_words(words: int, length: int, device: torch.device) -> Tensor:
    """At least `length` tokens, the same at every call on one kind of device.

    Each word has its own few successors, so the table of next words has a rank near `words`. A
    model can tell no more words apart than its width allows. Passages are made side by side.
    """
    generator = torch.Generator(device).manual_seed(0)
    passages = -(-length // _PASSAGE)
    zipf = 1 / torch.arange(1, words + 1)

    def draw(weights: Tensor, *shape: int) -> Tensor:
        bounds = (weights.cumsum(0) / weights.sum()).to(device)  # CUDA's cumsum is not repeatable
        chances = torch.rand(shape, generator=generator, device=device)
        return torch.searchsorted(bounds[:-1], chances)

    after_last, after_previous = draw(zipf, 2, words, _SUCCESSORS)
    text = draw(zipf, _PASSAGE, passages)
    sources = draw(torch.tensor(_SOURCE_SHARES), _PASSAGE, 1, passages)
    choices = draw(torch.ones(_SUCCESSORS), _PASSAGE, passages)
    for position in range(_ECHO_DISTANCE, _PASSAGE):
        candidates = [
            after_last[text[position - 1], choices[position]],
            after_previous[text[position - 2], choices[position]],
            text[position - _ECHO_DISTANCE],
            text[position],
        ]
        text[position] = torch.stack(candidates).gather(0, sources[position])[0]
    return text.T.flatten().int()

"""Usual peak rates, by optimizer family and kind of run, for `lr: auto`."""

from __future__ import annotations

from typing import Literal, NamedTuple

RunKind = Literal["fresh", "fine-tune", "LoRA"]

LOWEST_FRESH_ADAM_RATE = 3e-4


class UsualRate(NamedTuple):
    """A rate above `implausible` is lowered to `usual`.

    The limits are our own choice, 50 to 300 times the usual rate, so that a bold rate stays.
    """

    usual: float
    implausible: float
    source: str


USUAL_RATES: dict[tuple[str, RunKind], UsualRate] = {
    ("adam", "fresh"): UsualRate(1e-3, 0.3, "the default of torch.optim.Adam"),
    ("adam", "fine-tune"): UsualRate(5e-5, 5e-3, "the default of transformers' Trainer"),
    ("adam", "LoRA"): UsualRate(2e-4, 1e-2, "the rate in TRL's guide to PEFT"),
    ("sgd", "fresh"): UsualRate(0.1, 10.0, "the rate in the example of torch.optim.SGD"),
}

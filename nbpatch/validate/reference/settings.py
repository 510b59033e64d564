"""The training settings of one reference run."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

Precision = Literal["fp32", "fp16", "bf16"]


@dataclass(frozen=True, kw_only=True)
class TrainerSettings:
    """`optimizer` names a class in `torch.optim`, and None leaves an argument at its default.

    `rates` are the groups' peaks. `curve` holds factors of the peak, evenly spaced over the run.
    """

    optimizer: str = "AdamW"
    rates: tuple[float, ...]
    curve: tuple[float, ...] = (1.0, 1.0)
    weight_decays: tuple[float, ...] = ()
    betas: tuple[float, ...] | None = None
    momentum: float | None = None
    max_grad_norm: float | None = None
    label_smoothing: float = 0.0
    accumulation: int = 1
    precision: Precision = "fp32"

    def factors(self, steps: int) -> list[float]:
        """The curve compressed to `steps`: each takes the mean of the stretch that it stands for.

        So the area under the curve is kept, and a warmup shorter than one step is not lost.
        """
        means = [(left + right) / 2 for left, right in pairwise(self.curve)]
        factors = []
        for step in range(steps):
            # In units of 1 / (steps * len(means)) of the run, every bound is a whole number.
            start, end = step * len(means), (step + 1) * len(means)
            area = sum(
                means[index] * (min(end, (index + 1) * steps) - max(start, index * steps))
                for index in range(start // steps, (end - 1) // steps + 1)
            )
            factors.append(area / len(means))
        return factors

"""An optimizer step as it was measured, and its entry in the record once the numbers are in."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from .gradients import Ledger, Norms
from .losses import Backward
from .optimizers import Watched
from .readback import Fence, Fetched, number, numbers

EPSILON = 1e-6  # that torch adds to the norm that it divides by
ROUNDING = 0.01  # of a norm in bfloat16


@dataclass
class MeasuredStep:
    """`norms` is None where the clip tells. `facts` are those that need no device."""

    number: int
    watched: Watched
    ledger: Ledger
    backwards: list[Backward]
    norms: Norms | None
    rates: list[Fetched]
    scaler_factor: Fetched | None
    suspects: dict[int, str]
    all_backwards: int
    facts: dict[str, Any]
    fence: Fence = field(default_factory=Fence)
    # Set by `settle`.
    entry: dict[str, Any] = field(default_factory=dict)
    bad_gradients: list[str] = field(default_factory=list)
    is_finite: bool = True

    def settle(self) -> None:
        """Wait for the numbers, if they are not in yet, and work out the entry."""
        self.fence.wait()
        clips = self.ledger.clips
        first = self.ledger.unclipped if clips else self.norms
        assert first is not None
        before, self.bad_gradients = _total(first)
        final = before
        if self.ledger.is_norm_known:
            limit = clips[0].limit / (_factor(first.scale) or 1.0)
            final = before * min(1.0, limit / (before + EPSILON))
        if clips and self.norms is not None:
            expected, (final, bad) = final, _total(self.norms)
            self.bad_gradients = self.bad_gradients or bad
            if self.ledger.is_norm_known and abs(final - expected) > ROUNDING * expected:
                self.watched.changes_after_clips = True
        overflowed = not math.isfinite(final)
        skipped = overflowed and self.scaler_factor is not None
        loss = _sum([loss for call in self.backwards for loss in call.losses])
        # A scaler's overflow ends when its factor is small enough, so at the latest below 1.
        mendable = skipped and _factor(self.scaler_factor) >= 1
        self.is_finite = math.isfinite(loss or 0.0) and (mendable or not overflowed)
        guesses = [call.guesses() for call in self.backwards]
        self.entry = {
            "step": self.number,
            "optimizer": self.watched.number,
            "loss": loss,
            "backwards": len(self.backwards),
            "classes": next((call.classes for call in self.backwards if call.classes), None),
            "uniform_guess": _sum([guess.uniform for guess in guesses]),
            "constant_guess": _sum([guess.constant for guess in guesses]),
            "never_negative": bool(guesses) and all((g.factor or 0) > 0 for g in guesses),
            "smoothing": sorted({amount for call in self.backwards for amount in call.smoothing}),
            "rates": [*map(number, self.rates)],
            "grad_norm": before,
            "final_norm": final,
            "clips": [
                {
                    "kind": clip.kind,
                    "limit": clip.limit,
                    "scale": _factor(clip.scale),
                    "place": clip.place,
                    "early": clip.after_backward < self.all_backwards,
                }
                for clip in clips
            ],
            "scaled": self.scaler_factor is not None,
            "skipped": skipped,
            "carried": self._carried(),
            **self.facts,
        }

    def _carried(self) -> list[str]:
        """The parameters whose gradients from the last step were added to, and not cleared."""
        cleared = {
            index
            for indices, sizes in (self.ledger.checks if self.suspects else ())
            for index, size in zip(indices, numbers(sizes), strict=True)
            if not size
        }
        return [name for index, name in self.suspects.items() if index not in cleared]


def _factor(scale: Fetched | None) -> float:
    return 1.0 if scale is None else number(scale)


def _sum(values: list[Any]) -> float | None:
    known = values and all(value is not None for value in values)
    return sum(map(number, values)) if known else None


def _total(norms: Norms) -> tuple[float, list[str]]:
    """The unscaled norm, and the names of the parameters whose gradients are not finite."""
    each = numbers(norms.values)
    total = math.hypot(*each) / (_factor(norms.scale) or 1.0)
    if math.isfinite(total):
        return total, []
    pairs = zip(norms.owners, each, strict=False)
    return total, [owner.name for owner, size in pairs if not math.isfinite(size)]

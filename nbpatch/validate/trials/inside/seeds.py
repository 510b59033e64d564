"""Shift every seed that the notebook sets. Without this, all trials would be the same run."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

from ...probe.hooks import wrap_on_import

_SEEDERS = (
    "random:seed",
    "numpy.random:seed",
    "numpy.random:default_rng",
    "torch:manual_seed",
    "torch.random:manual_seed",
    "torch.cuda:manual_seed",
    "torch.cuda:manual_seed_all",
)
# Far enough that a notebook's own `seed + fold` does not meet the next trial's seed.
_STRIDE = 7919


def offset_seeds(_process: object, offset: int) -> None:
    """Takes the probed process first, as whatever a child process is asked to call does."""
    for target in _SEEDERS:
        wrap_on_import(target, functools.partial(_shifted, offset * _STRIDE))


def _shifted(shift: int, seeder: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def moved(value: Any) -> Any:
        return (int(value) + shift) % 2**32 if isinstance(value, numbers.Integral) else value

    keywords = {key: moved(v) if key in ("seed", "a") else v for key, v in kwargs.items()}
    return seeder(*map(moved, args[:1]), *args[1:], **keywords)

"""Learning rate schedulers, by name.

`factor` is the share of the optimizer's rate, `base`, that applies after `step` calls of `step()`.
A scheduler is `chainable` if it scales the rate that it finds, so that a second one can be added.
"""

from __future__ import annotations

from typing import NamedTuple


class SchedulerKind(NamedTuple):
    shape: str | None  # None is constant; "traced" is read off the factor
    signature: str
    factor: str = ""
    chainable: bool = False
    peak: str = ""  # the parameter that takes the place of the optimizer's rate


def _warmed(shape: str | None, more: str, decay: str) -> SchedulerKind:
    ramp = "step / max(1, num_warmup_steps) if step < num_warmup_steps"
    return SchedulerKind(shape, f"optimizer, num_warmup_steps{more}", f"{ramp} else {decay}")


_TOTAL = ", num_training_steps"
_PROGRESS = "((step - num_warmup_steps) / max(1, num_training_steps - num_warmup_steps))"
_COSINE = f"0.5 * (1 + cos(pi * num_cycles * 2 * {_PROGRESS}))"

SCHEDULERS = {
    "LambdaLR": SchedulerKind("traced", "optimizer, lr_lambda"),
    "SequentialLR": SchedulerKind("traced", "optimizer, schedulers, milestones"),
    "ChainedScheduler": SchedulerKind("traced", "schedulers"),
    "MultiplicativeLR": SchedulerKind("other", "optimizer", chainable=True),
    "StepLR": SchedulerKind(
        "step", "optimizer, step_size, gamma=0.1", "gamma ** (step // step_size)", chainable=True
    ),
    "MultiStepLR": SchedulerKind("step", "optimizer, milestones, gamma=0.1", chainable=True),
    "ExponentialLR": SchedulerKind("other", "optimizer, gamma", "gamma ** step", chainable=True),
    "ConstantLR": SchedulerKind(
        None,
        "optimizer, factor=0.3333333333, total_iters=5",
        "factor if step < total_iters else 1",
        chainable=True,
    ),
    "LinearLR": SchedulerKind(
        "traced",
        "optimizer, start_factor=0.3333333333, end_factor=1.0, total_iters=5",
        "start_factor + (end_factor - start_factor) * min(step, total_iters) / total_iters",
        chainable=True,
    ),
    "PolynomialLR": SchedulerKind(
        "traced",
        "optimizer, total_iters=5, power=1.0",
        "(1 - min(step, total_iters) / total_iters) ** power",
        chainable=True,
    ),
    "CosineAnnealingLR": SchedulerKind(
        "cosine",
        "optimizer, T_max, eta_min=0.0",
        "eta_min / base + (1 - eta_min / base) * 0.5 * (1 + cos(pi * step / T_max))",
        chainable=True,
    ),
    "CosineAnnealingWarmRestarts": SchedulerKind("cosine", "optimizer, T_0, T_mult=1, eta_min=0.0"),
    "ReduceLROnPlateau": SchedulerKind("plateau", "optimizer", chainable=True),
    "OneCycleLR": SchedulerKind(
        "onecycle",
        "optimizer, max_lr, total_steps=None, epochs=None, steps_per_epoch=None, pct_start=0.3",
        peak="max_lr",
    ),
    "CyclicLR": SchedulerKind("other", "optimizer, base_lr, max_lr", peak="max_lr"),
    "SWALR": SchedulerKind("other", "optimizer"),
    # transformers and diffusers
    "get_constant_schedule": SchedulerKind(None, "optimizer", "1"),
    "get_constant_schedule_with_warmup": _warmed(None, "", "1"),
    "get_linear_schedule_with_warmup": _warmed("linear", _TOTAL, f"max(0, 1 - {_PROGRESS})"),
    "get_cosine_schedule_with_warmup": _warmed("cosine", f"{_TOTAL}, num_cycles=0.5", _COSINE),
    "get_cosine_with_min_lr_schedule_with_warmup": _warmed(
        "cosine",
        f"{_TOTAL}, num_cycles=0.5, last_epoch=-1, min_lr=None, min_lr_rate=None",
        f"1 - (1 - (min_lr_rate if min_lr is None else min_lr / base)) * (1 - {_COSINE})",
    ),
    "get_cosine_with_hard_restarts_schedule_with_warmup": _warmed(
        "cosine",
        f"{_TOTAL}, num_cycles=1",
        f"0 if {_PROGRESS} >= 1 else 0.5 * (1 + cos(pi * (num_cycles * {_PROGRESS} % 1)))",
    ),
    "get_polynomial_decay_schedule_with_warmup": _warmed(
        "traced",
        f"{_TOTAL}, lr_end=1e-7, power=1.0",
        f"lr_end / base + (1 - lr_end / base) * max(0, 1 - {_PROGRESS}) ** power",
    ),
    "get_inverse_sqrt_schedule": _warmed("other", "", "sqrt(num_warmup_steps / max(1, step))"),
}

# `get_scheduler(name, ...)` and `lr_scheduler_type` pick one of the above.
BY_TYPE = {
    "constant": "get_constant_schedule",
    "constant_with_warmup": "get_constant_schedule_with_warmup",
    "linear": "get_linear_schedule_with_warmup",
    "cosine": "get_cosine_schedule_with_warmup",
    "cosine_with_min_lr": "get_cosine_with_min_lr_schedule_with_warmup",
    "cosine_warmup_with_min_lr": "get_cosine_with_min_lr_schedule_with_warmup",
    "cosine_with_restarts": "get_cosine_with_hard_restarts_schedule_with_warmup",
    "polynomial": "get_polynomial_decay_schedule_with_warmup",
    "inverse_sqrt": "get_inverse_sqrt_schedule",
    "reduce_lr_on_plateau": "ReduceLROnPlateau",
}
UNLISTED = SchedulerKind("unknown", "optimizer")

"""Translate a notebook's settings into the trainer's, and record what became of each."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import Reading, RunSummary
from nbpatch.model.settings import (
    ACCUMULATION,
    BETAS,
    LABEL_SMOOTHING,
    LR,
    MAX_GRAD_NORM,
    MIN_LR_RATIO,
    MOMENTUM,
    PRECISION,
    SCHEDULE,
    TOTAL_STEPS,
    WARMUP_STEPS,
    WEIGHT_DECAY,
)
from nbpatch.validate.reference.device import precision_for
from nbpatch.validate.reference.options import Size
from nbpatch.validate.reference.schedule import DECAYS, build_curve
from nbpatch.validate.reference.settings import Precision, TrainerSettings
from nbpatch.validate.reference_results import Takeover

# Those of torch that need neither a closure nor sparse gradients. A name comes before its parts.
_OPTIMIZERS = (
    *("Adafactor", "Adadelta", "Adagrad", "Adamax", "AdamW", "NAdam", "RAdam", "Adam"),
    *("ASGD", "SGD", "RMSprop", "Rprop", "Muon"),
)
_ASSUMED_WARMUP_SHARE = 0.1
_ONECYCLE_WARMUP_SHARE = 0.3
_HALF_PRECISIONS: dict[str, Precision] = {"fp16": "fp16", "bf16": "bf16"}


def take_over(
    run: RunSummary, size: Size, device: torch.device, other: RunSummary | None = None
) -> tuple[TrainerSettings, tuple[Takeover, ...]]:
    """The trainer's settings for a run, and a row of the report for each.

    `other` is the same run before or after the patch. It lends its length if this one has none.
    """
    reader = _SettingsReader(run)
    optimizer, rates = reader.optimizer(), reader.rates()
    settings = TrainerSettings(
        optimizer=optimizer,
        rates=rates,
        curve=reader.curve(other),
        weight_decays=reader.numbers(WEIGHT_DECAY, "the default"),
        betas=reader.betas(),
        momentum=reader.number(MOMENTUM, None),
        max_grad_norm=reader.number(MAX_GRAD_NORM, "none"),
        label_smoothing=reader.number(LABEL_SMOOTHING, "none", lambda x: x <= 1) or 0.0,
        accumulation=reader.accumulation(size),
        precision=reader.precision(device),
    )
    return settings, tuple(reader.account)


def _values(run: RunSummary | None, name: str) -> tuple[float, ...]:
    """A found setting as numbers, one for each group. Empty if it is anything else."""
    reading = run.settings.get(name) if run else None
    if reading is None or reading.status != "found":
        return ()
    items = reading.value if isinstance(reading.value, list) else [reading.value]
    numbers = [float(item) for item in items if isinstance(item, int | float)]
    sound = len(numbers) == len(items) and all(0 <= number < math.inf for number in numbers)
    return tuple(numbers) if sound else ()


def _spell(numbers: tuple[float, ...]) -> str:
    return ", ".join(f"{number:g}" for number in numbers)


class _SettingsReader:
    def __init__(self, run: RunSummary) -> None:
        self.run = run
        self.account: list[Takeover] = []

    def _reading(self, name: str) -> Reading:
        return self.run.settings.get(name, Reading("absent"))

    def _trouble(self, name: str) -> str:
        reading = self._reading(name)
        if reading.status == "found":
            return f"the trainer cannot use {reading.value!r}"
        return reading.reason.rstrip(".") or "the notebook's text does not tell"

    def _record(self, name: str, used: str, adapted_because: str = "") -> None:
        entry = Takeover(name, used, "adapted" if adapted_because else "taken", adapted_because)
        self.account.append(entry)

    def _give_up(self, name: str, used: str, why: str = "") -> None:
        self.account.append(Takeover(name, used, "not taken", why or self._trouble(name)))

    def numbers(
        self, name: str, fallback: str | None, usable: Callable[[float], bool] = lambda x: True
    ) -> tuple[float, ...]:
        """`fallback` says what runs in its place. Without one, an absent setting goes unlisted."""
        values = _values(self.run, name)
        if values and all(map(usable, values)):
            self._record(name, _spell(values))
            return values
        if self._reading(name).status != "absent":
            self._give_up(name, fallback or "the default")
        elif fallback:
            self._record(name, fallback)
        return ()

    def number(
        self, name: str, fallback: str | None, usable: Callable[[float], bool] = lambda x: True
    ) -> float | None:
        values = self.numbers(name, fallback, usable)
        if len(set(values)) > 1:
            self.account.pop()
            self._record(name, _spell(values[:1]), f"the first of {_spell(values)}")
        return values[0] if values else None

    def betas(self) -> tuple[float, ...] | None:
        is_pair = len(_values(self.run, BETAS)) == 2
        return self.numbers(BETAS, None, lambda beta: is_pair and beta < 1) or None

    def optimizer(self) -> str:
        dotted = self.run.optimizer
        name = dotted.rpartition(".")[2]
        known = [kind for kind in _OPTIMIZERS if hasattr(torch.optim, kind)]
        kin = next((kind for kind in known if kind.lower() in dotted.lower()), None)
        if "Muon" in known and "muon" in dotted.lower():
            self._record("optimizer", "Muon", "on hidden matrices, with AdamW on the rest")
            return "Muon"
        if name in known and dotted == f"torch.optim.{name}":
            self._record("optimizer", name)
            return name
        if kin:
            self._record("optimizer", kin, f"in place of {dotted}")
        else:
            self._give_up("optimizer", "AdamW", f"the notebook's is {dotted or 'unknown'}")
        return kin or "AdamW"

    def rates(self) -> tuple[float, ...]:
        if rates := _values(self.run, LR):
            groups = "its groups are laid over the model in order" if len(set(rates)) > 1 else ""
            self._record(LR, _spell(rates), groups)
            return rates
        place = self._reading(LR).place or self.run.place
        raise Refusal(
            "the reference trainer needs the learning rate",
            place,
            self._trouble(LR),
            "Give one with --recipe set-lr --set lr=RATE.",
        )

    def curve(self, other: RunSummary | None) -> tuple[float, ...]:
        decay = self._reading(SCHEDULE)
        name = str(decay.value) if decay.status == "found" else None
        warmup = max(_values(self.run, WARMUP_STEPS), default=0)
        total = max(_values(self.run, TOTAL_STEPS) or _values(other, TOTAL_STEPS), default=0)
        label = {None: "constant", "other": "its own"}.get(name, name) or ""
        if self.run.rate_curve:
            self._record(SCHEDULE, label)
            if self._reading(WARMUP_STEPS).status != "unknown":
                self._record(WARMUP_STEPS, _spell_warmup(warmup, total))
            return self.run.rate_curve

        floor = max(_values(self.run, MIN_LR_RATIO), default=0.0)
        if decay.status == "absent":
            self._record(SCHEDULE, "constant")
        elif name not in DECAYS:
            why = "its course cannot be worked out from the text" if name else ""
            self._give_up(SCHEDULE, "constant", why)
        else:
            floor_unknown = self._reading(MIN_LR_RATIO).status == "unknown"
            assumed = "assumed to end with the run" + (", at 0" if floor_unknown else "")
            self._record(SCHEDULE, f"{name} to {floor:g} of the peak", assumed)
        return build_curve(name, self._warmup_share(name, warmup, total, other), floor)

    def _warmup_share(
        self, schedule: str | None, warmup: float, total: float, other: RunSummary | None
    ) -> float:
        if warmup and total:
            self._record(WARMUP_STEPS, _spell_warmup(warmup, total))
            return warmup / total
        if warmup:
            # Both sides of a patch are given one length, so that their warmups keep their ratio.
            total = max((warmup, *_values(other, WARMUP_STEPS))) / _ASSUMED_WARMUP_SHARE
            self._record(WARMUP_STEPS, _spell_warmup(warmup, total), "the length is assumed")
            return warmup / total
        if schedule == "onecycle":
            self._record(WARMUP_STEPS, "30% of the run", "OneCycleLR's default is assumed")
            return _ONECYCLE_WARMUP_SHARE
        if schedule in DECAYS and self._reading(WARMUP_STEPS).status == "unknown":
            # Most often it is a share of a length that only the data can tell.
            why = f"assumed, as {self._trouble(WARMUP_STEPS)}"
            self._record(WARMUP_STEPS, "a tenth of the run", why)
            return _ASSUMED_WARMUP_SHARE
        self.numbers(WARMUP_STEPS, "none")
        return 0.0

    def accumulation(self, size: Size) -> int:
        wanted = int(self.number(ACCUMULATION, "none", lambda count: count >= 1) or 1)
        if wanted > size.max_accumulation:
            self.account.pop()
            why = f"{wanted} smaller micro-batches would sum to the same gradient"
            self._record(ACCUMULATION, str(size.max_accumulation), why)
        return min(wanted, size.max_accumulation)

    def precision(self, device: torch.device) -> Precision:
        reading = self._reading(PRECISION)
        used, why = precision_for(_HALF_PRECISIONS.get(str(reading.value), "fp32"), device)
        if reading.status == "unknown" or why:
            self._give_up(PRECISION, used, why)
        else:
            self._record(PRECISION, used)
        return used


def _spell_warmup(warmup: float, total: float) -> str:
    if warmup and total:
        return f"{warmup:,.0f} of {total:,.0f}"
    return f"{warmup:,.0f}" if warmup else "none"

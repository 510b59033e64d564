"""Reading the schedule of a transformers `Trainer`, which its arguments describe."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

from nbpatch.analysis.values import (
    Default,
    Table,
    Value,
)
from nbpatch.training.known.schedulers import BY_TYPE, SCHEDULERS
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting, absent, found, origin, traced, unknown


class TrainerSchedule:
    """`pair` is the optimizer and scheduler that the trainer is given, if any."""

    def __init__(
        self, run: Run, value: Callable[[str], Value], pair: Sequence[Value], is_version_4: bool
    ) -> None:
        self.is_version_4 = is_version_4
        self.run, self.value, self.pair = run, value, pair
        self.own = next((each for each in run.schedules if each.parts), None)

    def external_scheduler(self) -> Setting | None:
        if self.pair[1:] and self.pair[1].known is not None and not self.own:
            return unknown(f"`{self.pair[1].text}` cannot be traced", self.pair[1].place)
        return None

    def kind(self) -> Setting:
        value = self.value("lr_scheduler_type")
        name = getattr(value.root, "name", "")  # SchedulerType.COSINE
        if "SchedulerType." in name:
            return found(name.rpartition(".")[2].lower(), value.place)
        return self.external_scheduler() or traced([value])

    def shape(self) -> Setting:
        if self.own:
            return self.own.shape()
        kind = self.kind()
        if kind.status != "found":
            return kind
        shape = SCHEDULERS[BY_TYPE[str(kind.value)]].shape if kind.value in BY_TYPE else "other"
        shape = "linear" if shape == "traced" and not self.options().get("power") else shape
        cycles = self.options().get("num_cycles")
        repeats = cycles and cycles.number != (1 if "restarts" in str(kind.value) else 0.5)
        shape = "other" if shape == "traced" or repeats else shape
        return Setting("found", shape, kind.values, kind.reason, kind.place) if shape else absent()

    def options(self) -> dict[Hashable, Value]:
        options = self.value("lr_scheduler_kwargs").root
        return dict(options.store.items()) if isinstance(options, Table) else {}

    def floor(self) -> Setting:
        if self.own:
            return self.own.floor()
        shape, options, peak = (
            self.run.setting("schedule"),
            self.options(),
            self.run.setting("lr").value,
        )
        if shape.value not in ("cosine", "linear"):
            return shape if shape.status != "found" else unknown("the schedule has no floor")
        if "min_lr_rate" in options:
            return traced([options["min_lr_rate"]])
        if lowest := options.get("min_lr") or options.get("lr_end"):
            if lowest.number is None or not isinstance(peak, float):
                return unknown("the lowest rate or the peak cannot be traced", lowest.place)
            return found(round(lowest.number / peak, 6), origin(lowest))
        return found(0.0, shape.place)

    def warmup_share(self) -> Value | None:
        """`warmup_ratio` in transformers 4, or a `warmup_steps` below 1 in transformers 5."""
        steps, ratio = self.value("warmup_steps"), self.value("warmup_ratio")
        if 0 < (steps.number or 0) < 1:
            return None if self.is_version_4 else steps
        is_unset = steps.number == 0 or isinstance(steps, Default)
        return (
            ratio
            if is_unset and ratio.known not in (0, None) and not isinstance(ratio, Default)
            else None
        )

    def warmup(self) -> Setting:
        if self.own:
            return self.own.warmup()
        steps, share = self.value("warmup_steps"), self.warmup_share()
        if self.kind().value in ("constant", "reduce_lr_on_plateau"):
            return absent("this type of schedule has no warmup", self.kind().place)
        if not share and 0 < (steps.number or 0) < 1:
            return absent(f"{steps.text} is a share of the run only in transformers 5", steps.place)
        if not share:
            return self.external_scheduler() or traced([steps], zero_is_absent=True)
        total = self.run.setting("total_steps").value
        if share.number and isinstance(total, int):
            return Setting("found", math.ceil(total * share.number), (share,), "", origin(share))
        return unknown(
            f"it is {share.text} of a run whose length depends on the data", origin(share), [share]
        )

"""A run whose optimizers and schedules the notebook makes itself."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

from nbpatch.analysis.values import Value
from nbpatch.model import settings
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.training.loss import Loss
from nbpatch.training.run import Readers, Run
from nbpatch.training.schedule.schedule import Schedule
from nbpatch.training.setting import Setting, absent, traced


class OwnOptimizerRun(Run):
    @property
    @abstractmethod
    def schedules(self) -> Sequence[Schedule]: ...

    @property
    @abstractmethod
    def loss(self) -> Loss: ...

    def readers(self) -> Readers:
        return {
            settings.LR: lambda: self._joined(Schedule.lr),
            settings.SCHEDULE: lambda: self._joined(Schedule.shape),
            settings.WARMUP_STEPS: lambda: self._joined(Schedule.warmup),
            settings.MIN_LR_RATIO: lambda: self._joined(Schedule.floor),
            settings.LABEL_SMOOTHING: lambda: self.loss.smoothing(),
            settings.WEIGHT_DECAY: lambda: self._option("weight_decay"),
            settings.BETAS: lambda: self._option("betas"),
            settings.MOMENTUM: lambda: self._option("momentum"),
        }

    @property
    def optimizer_name(self) -> str:
        return ", ".join(dict.fromkeys(optimizer.name for optimizer in self.optimizers))

    @property
    def families(self) -> set[str]:
        return {each.kind.family if each.kind else "unknown" for each in self.optimizers}

    @property
    def models(self) -> list[Value]:
        return [model for optimizer in self.optimizers for model in optimizer.modules]

    def traced_values(self) -> set[Value]:
        parts = [part for schedule in self.schedules for part in schedule.parts]
        rates = [rate for each in self.optimizers for rate in each.option("lr")]
        return {
            *super().traced_values(),
            *rates,
            *(part.curve.rate for part in parts if part.curve),
        }

    def _joined(self, read: Callable[[Schedule], Setting]) -> Setting:
        """One setting over all the optimizers."""
        readings = [read(schedule) for schedule in self.schedules]
        if unclear := next((each for each in readings if each.status == "unknown"), None):
            return unclear
        present = [each for each in readings if each.status == "found"] or readings
        shown = [each.value if isinstance(each.value, list) else [each.value] for each in present]
        distinct = list(dict.fromkeys(value for listed in shown for value in listed))
        values = tuple(value for each in present for value in each.values)
        first = present[0]
        joined = distinct if len(distinct) > 1 else first.value
        return Setting(first.status, joined, values, first.reason, first.place)

    def schedule_length(self) -> Setting:
        return self._joined(Schedule.length)

    def _option(self, name: str) -> Setting:
        values = [value for optimizer in self.optimizers for value in optimizer.option(name)]
        return traced(values, zero_is_absent=True) if values else absent("the optimizer has none")

    @property
    def peak_is_derived(self) -> bool:
        return any(each.peak and each.peak.scale != 1 for each in self.schedules)

    def resumes(self) -> Place | None:
        for call in self.program.calls("load_state_dict"):
            restored = self.program.library.optimizers_in(call.receiver)
            if call.time < self.moment.end and set(restored) & set(self.optimizers):
                return call.place
        return None

    def notes(self) -> list[Note]:
        return [
            Note(
                f"{idle.name} is never stepped, so it has no effect",
                idle.call.place,
                "cosine-decay",
            )
            for schedule in self.schedules
            if not schedule.parts
            for idle in schedule.idle
        ]

    def rate_curve(self, points: int) -> tuple[float, ...]:
        parts = self.schedules[0].parts
        ticks = {"step": self.setting("total_steps").value, "epoch": self.setting("epochs").value}
        factors = [1.0] * points
        for part in parts:
            count, curve = ticks.get(part.pace), part.readable
            if not (curve and isinstance(count, int)):
                return ()
            steps = [min(count - 1, index * count // (points - 1)) for index in range(points)]
            others = {leaf: 3 * number for leaf, number in curve.stand_ins.items()}
            if others and any(curve.at(step) != curve.at(step, others) for step in steps):
                return ()
            factors = [
                so_far * curve.at(step) / curve.peak
                for so_far, step in zip(factors, steps, strict=True)
            ]
        return () if any(map(math.isnan, factors)) else tuple(factors)

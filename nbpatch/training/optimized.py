"""A run whose optimizers and schedules the notebook makes itself."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

from nbpatch.analysis.numeric import same
from nbpatch.analysis.values import NewLiteral, Value
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.training.editor import Editor
from nbpatch.training.loss import Loss
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.rate.goal import Goal, Request
from nbpatch.training.rate.peak import set_peak
from nbpatch.training.rate.reschedule import Host, reschedule
from nbpatch.training.rate.schedule import Peak, Schedule
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting, absent, traced


class OptimizedRun(Run):
    @property
    @abstractmethod
    def schedules(self) -> Sequence[Schedule]: ...

    @property
    @abstractmethod
    def hosts(self) -> Sequence[Host]: ...

    @property
    @abstractmethod
    def loss(self) -> Loss: ...

    @property
    def optimizers(self) -> list[Optimizer]:
        return [schedule.optimizer for schedule in self.schedules]

    @property
    def optimizer_name(self) -> str:
        return ", ".join(dict.fromkeys(optimizer.name for optimizer in self.optimizers))

    @property
    def families(self) -> set[str]:
        return {each.kind.family if each.kind else "unknown" for each in self.optimizers}

    @property
    def models(self) -> list[Value]:
        return [model for optimizer in self.optimizers for model in optimizer.modules]

    def roles(self) -> dict[str, list[Value]]:
        schedulers = [part.scheduler for each in self.schedules for part in each.parts]
        return super().roles() | {
            "optimizer": [optimizer.root for optimizer in self.optimizers],
            "scheduler": [scheduler.root for scheduler in schedulers if scheduler],
        }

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
        settings = [read(schedule) for schedule in self.schedules]
        if unclear := next((each for each in settings if each.status == "unknown"), None):
            return unclear
        present = [each for each in settings if each.status == "found"] or settings
        shown = [each.value if isinstance(each.value, list) else [each.value] for each in present]
        distinct = list(dict.fromkeys(value for listed in shown for value in listed))
        values = tuple(value for each in present for value in each.values)
        first = present[0]
        joined = distinct if len(distinct) > 1 else first.value
        return Setting(first.status, joined, values, first.reason, first.place)

    def read_lr(self) -> Setting:
        return self._joined(Schedule.lr)

    def read_schedule(self) -> Setting:
        return self._joined(Schedule.shape)

    def read_warmup_steps(self) -> Setting:
        return self._joined(Schedule.warmup)

    def read_min_lr_ratio(self) -> Setting:
        return self._joined(Schedule.floor)

    def schedule_length(self) -> Setting:
        return self._joined(Schedule.length)

    def read_label_smoothing(self) -> Setting:
        return self.loss.smoothing()

    def _option(self, name: str) -> Setting:
        values = [value for optimizer in self.optimizers for value in optimizer.option(name)]
        return traced(values, zero_is_absent=True) if values else absent("the optimizer has none")

    def read_weight_decay(self) -> Setting:
        return self._option("weight_decay")

    def read_betas(self) -> Setting:
        return self._option("betas")

    def read_momentum(self) -> Setting:
        return self._option("momentum")

    def change_lr(self, new: NewLiteral, editor: Editor) -> None:
        peaks = [schedule.peak for schedule in self.schedules if not schedule.escape]
        usable = [peak for peak in peaks if peak and peak.values and not math.isnan(peak.scale)]
        if len(usable) < len(self.schedules):
            self.refuse("lr")
        for idle in filter(None, (schedule.held_down_by for schedule in self.schedules)):
            raise Refusal(
                f"the run would not get to the new rate.\n{idle.call.place}: {idle.name} is never "
                "stepped, so it holds the rate at its start.\nStep it, or use fix-stuck-loss."
            )
        made_with = [rate for optimizer in self.optimizers for rate in optimizer.option("lr")]
        tops = [value for peak in usable if peak.scale == 1 for value in peak.values]
        # A rate that the schedule overwrites should not be left saying something else.
        twins = [rate for rate in made_with if rate.node and any(same(rate, top) for top in tops)]
        set_peak([*usable, Peak(twins)], new, editor, made_with)

    def change_label_smoothing(self, new: NewLiteral, editor: Editor) -> None:
        self.loss.change_smoothing(new, editor)

    def reschedule(self, request: Request, editor: Editor) -> Goal:
        goals = []
        for index, host in enumerate(self.hosts):
            goals.append(reschedule(host, request, editor, self.schedules[:index]))
            if editor.edits:
                break  # the next optimizer's turn comes once this one's code is in
        return goals[0]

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

"""Reading the settings of a hand-written PyTorch loop."""

from __future__ import annotations

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import Value
from nbpatch.model import settings
from nbpatch.model.errors import Refusal
from nbpatch.model.problem import Note
from nbpatch.training.loop.counts import UnboundedLoop
from nbpatch.training.loop.length import StepCounter
from nbpatch.training.loop.training_loop import TrainingLoop, find_loops
from nbpatch.training.loss import Loss
from nbpatch.training.own_optimizer_run import OwnOptimizerRun
from nbpatch.training.program import Program
from nbpatch.training.run import Readers, Run
from nbpatch.training.schedule.schedule import Schedule
from nbpatch.training.setting import Setting, absent, found, traced, unknown


def find_runs(program: Program) -> list[Run]:
    return [LoopRun(loop) for loop in find_loops(program) if not loop.accelerator]


class LoopRun(OwnOptimizerRun):
    framework = "torch"
    loop: TrainingLoop

    def __init__(self, loop: TrainingLoop) -> None:
        super().__init__(loop.program, loop.moment)
        self.loop, self.use = loop, loop.uses[0]

    def readers(self) -> Readers:
        return {
            **super().readers(),
            settings.MAX_GRAD_NORM: lambda: self.loop.clipping.setting(),
            settings.TOTAL_STEPS: self._total_steps,
            settings.BATCH_SIZE: self._batch_size,
            settings.ACCUMULATION: self._accumulation,
            settings.EPOCHS: self._epochs,
            settings.PRECISION: self.precision,
        }

    @property
    def schedules(self) -> list[Schedule]:
        return self.loop.schedules

    @property
    def loss(self) -> Loss:
        return self.loop.loss

    def roles(self) -> dict[str, list[Value]]:
        loop, loader = self.loop, self.loop.loader(self.use)
        return super().roles() | {
            "scaler": [each.scaler for use in loop.uses for each in use.sites if each.scaler],
            "loss": loop.losses,
            "loader": [loader.call] if loader else [unwrap(self.use.main.moment.loops[-1].value)],
        }

    def _total_steps(self) -> Setting:
        try:
            length = self.loop.length(self.use)
        except Refusal as refusal:
            return unknown(refusal.problem.why, refusal.problem.at or self.place)
        if (steps := self.program.sizes.number(length.steps)) is not None:
            return found(int(steps), self.place, length.source)
        formula = CodeWriter(self.moment, literals=True).code(length.steps)
        return unknown(f"it is {formula}" if formula else "it depends on the data", self.place)

    def _batch_size(self) -> Setting:
        loader = self.loop.loader(self.use)
        if not loader or "batch_sampler" in loader.call.keywords:
            return unknown("the batches come from no DataLoader's batch_size", self.place)
        return traced([loader.batch_size])

    def _accumulation(self) -> Setting:
        use = self.use
        if window := self.loop.accumulates(use):
            return traced([window.size])
        outer = use.loops(use.main.moment)
        for backward in self.loop.backwards:
            loops = use.loops(backward.moment)
            if len(loops) > len(outer) and loops[: len(outer)] == outer:
                return self._count(loops[-1])
        return absent()

    def _epochs(self) -> Setting:
        use = self.use
        loops = use.loops(use.main.moment)
        if len(loops) < 2 or len(use.phases) > 1:
            reason = (
                "several loops share the optimizer" if use.phases[1:] else "the loop counts steps"
            )
            return absent(reason, self.place) if len(loops) < 2 else unknown(reason, self.place)
        return self._count(loops[0])

    def _count(self, loop: Frame) -> Setting:
        try:
            return traced([StepCounter(self.program, self.use).turns(loop)])
        except UnboundedLoop as unbounded:
            return unknown(unbounded.reason, unbounded.place)

    def precision(self) -> Setting:
        return self.loss.precision()

    def notes(self) -> list[Note]:
        flaws = self.loop.clipping.flaws().items()
        return super().notes() + [
            Note(f"this {flaw}", clip.place, "clip-grad-norm") for clip, flaw in flaws
        ]

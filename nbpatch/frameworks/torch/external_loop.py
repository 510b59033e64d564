"""Runs whose loop is external: the notebook makes the optimizer, and passes it on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NoReturn

from nbpatch.analysis.values import Call, Value, as_call
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import MIN_LR_RATIO, SCHEDULE, WARMUP_STEPS
from nbpatch.training.known.functions import only_reports
from nbpatch.training.loss import Loss
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.own_optimizer_run import OwnOptimizerRun
from nbpatch.training.program import Program
from nbpatch.training.run import Readers, Run
from nbpatch.training.schedule.schedule import Part, Schedule
from nbpatch.training.setting import Setting, unknown

NOT_TRAINING = ("Finder", "Hook", "Callback")


class ExternalLoopRun(OwnOptimizerRun):
    framework = "torch"

    def __init__(self, program: Program, call: Call, optimizers: list[Optimizer]) -> None:
        super().__init__(program, call.moment)
        self.call, self._optimizers = call, optimizers

    @cached_property
    def schedules(self) -> list[Schedule]:
        passed = [self.program.library.schedulers.get(each.root) for each in self.call.arguments]
        return [
            Schedule(
                optimizer,
                self.program.sizes,
                [
                    Part.of(each, "irregular", False)
                    for each in passed
                    if each and optimizer in each.optimizers
                ],
            )
            for optimizer in self._optimizers
        ]

    @cached_property
    def loss(self) -> Loss:
        criteria: list[Value] = [
            made
            for each in self.call.arguments
            if (made := as_call(each)) and "Loss" in made.short_name
        ]
        return Loss(self.program, criteria or [self.call], self.call.time)

    def unreadable(self) -> Setting:
        return unknown(
            f"the loop is in {self.call.callee.text}, which is external", self.call.place
        )

    def readers(self) -> Readers:
        hidden = {WARMUP_STEPS, MIN_LR_RATIO, *(() if self.schedules[0].parts else [SCHEDULE])}
        return {name: read for name, read in super().readers().items() if name not in hidden}

    def own_loop(self) -> NoReturn:
        raise Refusal(
            "the training loop is not in this file",
            self.place,
            f"the optimizer is handed to {self.call.callee.text}",
            "Patch the file that defines it.",
        )


def find_leftover_runs(program: Program, others: Sequence[Run]) -> list[Run]:
    library = program.library
    claimed = {optimizer.root for run in others for optimizer in run.optimizers}
    claimed |= {
        each.root for call in program.calls("step") for each in library.optimizers_in(call.receiver)
    }
    runs: list[Run] = []
    for call in program.trace.calls if set(library.optimizers) - claimed else ():
        if not call.moment.live or call.name.startswith("torch."):
            continue
        held = [each for value in call.arguments for each in library.optimizers_in(value)]
        held = [each for each in held if each.kind and each.root not in claimed]
        if not held or any(call is each.call for each in library.schedulers.values()):
            continue
        if only_reports(call):
            continue
        if not call.short_name.endswith(NOT_TRAINING) and not call.short_name.startswith("prepare"):
            claimed.update(each.root for each in held)
            runs.append(ExternalLoopRun(program, call, held))
    return runs

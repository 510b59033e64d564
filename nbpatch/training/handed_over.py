"""Runs whose loop is out of sight: the notebook makes the optimizer, and passes it on."""

from __future__ import annotations

from functools import cached_property
from typing import NoReturn

from nbpatch.analysis.values import Call, NewLiteral, Value, as_call
from nbpatch.model.errors import Refusal
from nbpatch.training.editor import Editor
from nbpatch.training.known.functions import only_reports
from nbpatch.training.loss import Loss
from nbpatch.training.optimized import OptimizedRun
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.program import Program
from nbpatch.training.rate.goal import Goal, Request
from nbpatch.training.rate.reschedule import Host
from nbpatch.training.rate.schedule import Part, Schedule
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting, unknown

NOT_TRAINING = ("Finder", "Hook", "Callback")


class HandedOverRun(OptimizedRun):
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

    @property
    def hosts(self) -> list[Host]:
        return []

    @cached_property
    def loss(self) -> Loss:
        criteria: list[Value] = [
            made
            for each in self.call.arguments
            if (made := as_call(each)) and "Loss" in made.short_name
        ]
        return Loss(self.program, criteria or [self.call], self.call.time)

    def unreadable(self, name: str) -> Setting:
        return unknown(
            f"the loop is in {self.call.callee.text}, which is out of sight", self.call.place
        )

    def read_schedule(self) -> Setting:
        return super().read_schedule() if self.schedules[0].parts else self.unreadable("schedule")

    def read_warmup_steps(self) -> Setting:
        return self.unreadable("warmup_steps")

    def read_min_lr_ratio(self) -> Setting:
        return self.unreadable("min_lr_ratio")

    def refuse(self, name: str) -> NoReturn:
        module = self.call.name.rpartition(".")[0].replace(".", "/")
        raise Refusal(
            f"cannot set {name}: the training loop is not in this file.\n"
            f"{self.call.place}: the optimizer is handed to {self.call.callee.text}.\n"
            f"Patch the file that defines it{f', {module}.py' if module else ''}. "
            "set-lr works on this one."
        )

    def change_max_grad_norm(self, new: NewLiteral, editor: Editor) -> None:
        self.refuse("max_grad_norm")

    def reschedule(self, request: Request, editor: Editor) -> Goal:
        self.refuse("the schedule")


def find_leftover_runs(program: Program, others: list[Run]) -> list[Run]:
    library = program.library
    claimed = {root for run in others for root in run.roles().get("optimizer", [])}
    claimed |= {
        each.root for call in program.calls("step") for each in library.optimizers_in(call.receiver)
    }
    runs: list[Run] = []
    for call in program.trace.calls if set(library.optimizers) - claimed else ():
        held = [each for value in call.arguments for each in library.optimizers_in(value)]
        held = [each for each in held if each.kind and each.root not in claimed]
        is_known = any(
            call is each.call for each in library.schedulers.values()
        ) or call.name.startswith("torch.")
        if not held or is_known or not call.moment.live or only_reports(call):
            continue
        if not call.short_name.endswith(NOT_TRAINING) and not call.short_name.startswith("prepare"):
            claimed.update(each.root for each in held)
            runs.append(HandedOverRun(program, call, held))
    return runs

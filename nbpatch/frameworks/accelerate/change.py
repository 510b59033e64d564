"""Changing an accelerate run: as a hand-written loop, but for the `Accelerator`'s options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

from nbpatch.analysis.values import Value
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.reschedule import Host
from nbpatch.frameworks.accelerate.read import AcceleratedRun
from nbpatch.frameworks.accelerate.resuming import StateResumer
from nbpatch.frameworks.accelerate.schedule import reschedule_for_processes
from nbpatch.frameworks.torch.change import LoopChanger
from nbpatch.training.processes import may_be_several
from nbpatch.training.schedule.schedule import Schedule


class AcceleratedChanger(LoopChanger):
    run: AcceleratedRun

    def reschedule_one(self, host: Host, request: Request, done: Sequence[Schedule]) -> Goal:
        if may_be_several(self.run.program) and host.schedule.parts:
            return reschedule_for_processes(self.run, host, request, self.editor)
        return super().reschedule_one(host, request, done)

    def keep_resuming(self, changed: Set[str], replaces: bool) -> None:
        if not self.run.state_loads():
            return super().keep_resuming(changed, replaces)
        for use, schedule in zip(self.run.loop.uses, self.run.schedules, strict=True):
            StateResumer(self.run, use, schedule, self.editor).keep(changed, replaces)
        return None

    def option(self, keyword: str) -> Value:
        assert self.run.loop.accelerator
        return self.run.loop.accelerator.argument_or(keyword, None, None)

    def precision_options(self, precision: str) -> Mapping[str, str]:
        return {"mixed_precision": f'"{precision}"'}

"""Changing an accelerate run: as a hand-written loop, but for the `Accelerator`'s options."""

from __future__ import annotations

from collections.abc import Mapping

from nbpatch.analysis.values import Value
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.frameworks.torch.change import LoopChanger


class AcceleratedChanger(LoopChanger):
    def reschedule(self, request: Request) -> Goal:
        goal, program = super().reschedule(request), self.run.program
        code = "".join(unit.source for unit in program.trace.units)
        may_be_several = program.document.path.suffix == ".py" or "num_processes" in code
        for scheduler in (
            self.run.roles()["scheduler"] if self.editor.edits and may_be_several else ()
        ):
            if scheduler in program.library.prepared:
                self.editor.warn(
                    scheduler.place,
                    "a prepared scheduler takes one step for each process at every update. On "
                    "several processes, multiply its warmup by accelerator.num_processes, and "
                    "its length too if that is counted after `prepare`.",
                )
        return goal

    def option(self, keyword: str) -> Value:
        assert self.run.loop.accelerator
        return self.run.loop.accelerator.argument_or(keyword, None, None)

    def precision_options(self, precision: str) -> Mapping[str, str]:
        return {"mixed_precision": f'"{precision}"'}

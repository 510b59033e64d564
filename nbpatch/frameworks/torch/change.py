"""Changing the settings of a plain PyTorch run."""

from __future__ import annotations

from typing import NoReturn

from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.values import Const, NewLiteral, as_op
from nbpatch.change.changer import Setters
from nbpatch.change.clipping import set_clipping
from nbpatch.change.own_optimizer import OwnOptimizerChanger
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.install import LoopHost
from nbpatch.change.schedule.reschedule import Host
from nbpatch.change.window_size import follow_window
from nbpatch.frameworks.torch.external_loop import ExternalLoopRun
from nbpatch.frameworks.torch.read import LoopRun
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import ACCUMULATION, EPOCHS, MAX_GRAD_NORM
from nbpatch.training.loop.counts import initial_value
from nbpatch.training.loop.gate import SOME_TURNS_ONLY, gate_of


class LoopChanger(OwnOptimizerChanger[LoopRun]):
    def setters(self) -> Setters:
        return {
            **super().setters(),
            MAX_GRAD_NORM: lambda new: set_clipping(self.run.loop.clipping, new, self.editor),
            ACCUMULATION: self._set_accumulation,
            EPOCHS: self._set_epochs,
        }

    def hosts(self) -> list[Host]:
        loop = self.run.loop
        return [LoopHost(loop, *pair) for pair in zip(loop.uses, loop.schedules, strict=True)]

    def _set_accumulation(self, new: NewLiteral) -> None:
        setting = self.run.setting(ACCUMULATION)
        if setting.status == "absent":
            if new.number != 1:
                raise Refusal(
                    "the loop does not accumulate gradients",
                    self.run.place,
                    "it steps on every batch",
                    "Add accumulation with the grad-accumulation recipe.",
                )
            return
        use = self.run.use
        skip = gate_of(self.run.program, use, use.main).skips_turns
        if skip and setting.value != new.number:
            what = "cannot tell how long the windows would be"
            raise Refusal(what, skip, SOME_TURNS_ONLY, "Make the change by hand.")
        self.replace_values(ACCUMULATION, new)
        if window := self.run.loop.accumulates(use):
            follow_window(self.run.loop, window, new, self.editor)
        # The loss is divided by the same number, which may be written out a second time.
        for part in self.run.loss.parts:
            divisor = division.operands[1] if (division := as_op(part, "Div")) else None
            if isinstance(divisor, Const) and divisor.number == setting.value != new.number:
                self.editor.replace(divisor, new.text)

    def _set_epochs(self, new: NewLiteral) -> None:
        setting, use = self.run.setting(EPOCHS), self.run.use
        numbers = as_op(unwrap(use.loops(use.main.moment)[0].value), "range")
        if numbers and setting.status == "found" and setting.place is None:  # range(1, 11)
            start, stop, _ = numbers.operands
            end = new.known + initial_value(start).known
            if stop.number != end:
                self.editor.set(stop, NewLiteral(end, str(end)), everything_follows=True)
        else:
            self.replace_values(EPOCHS, new)


class ExternalLoopChanger(OwnOptimizerChanger[ExternalLoopRun]):
    """Only what is given to the optimizer or the loss can be changed."""

    def hosts(self) -> list[Host]:
        return []

    def reschedule(self, request: Request) -> Goal:
        self.refuse("the schedule")

    def refuse(self, name: str) -> NoReturn:
        call = self.run.call
        module = call.name.rpartition(".")[0].replace(".", "/")
        raise Refusal(
            f"cannot set {name}: the training loop is not in this file",
            call.place,
            f"the optimizer is handed to {call.callee.text}",
            f"Patch the file that defines it{f', {module}.py' if module else ''}. "
            "set-lr works on this one.",
        )

"""The optimizer steps of hand-written loops, each with the calls that belong to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Instance, Value
from nbpatch.faults.code import Code
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.program import Program


@dataclass
class OptimizerStep:
    """`named` is the optimizer as the call has it. `backward` is the last one before the call."""

    program: Program
    call: Call
    named: Value
    optimizer: Optimizer
    backward: Call

    def loops_at(self, moment: Moment) -> tuple[Frame, ...]:
        """The loops around a moment, but for those that make the optimizer anew, such as folds."""
        made = self.optimizer.root.moment
        return tuple(loop for loop in moment.loops if not made or loop not in made.path)

    @property
    def loops(self) -> tuple[Frame, ...]:
        return self.loops_at(self.call.moment)

    def during(self, *names: str) -> list[Call]:
        """The calls with these names that may run in its outermost loop."""
        loop = self.loops[0] if self.loops else None
        calls = self.program.calls(*names)
        return [call for call in calls if call.moment.live and loop in call.moment.path]

    @property
    def loss(self) -> Value:
        """What is backpropagated, before a scaler scales it."""
        call = self.backward
        loss = call.args[0] if call.args and not _is_tensor(call.receiver) else call.receiver
        scaled = (loss or call).root
        is_scaled = isinstance(scaled, Call) and scaled.short_name == "scale" and scaled.args
        return scaled.args[0] if isinstance(scaled, Call) and is_scaled else loss or call

    @cached_property
    def models(self) -> list[Value]:
        return [root for model in self.optimizer.modules for root in model.alternatives]

    @cached_property
    def ingredients(self) -> list[Value]:
        return list(sources(self.loss))

    def clears(self, call: Call) -> bool:
        """Whether a `zero_grad` call is on this optimizer or on its model."""
        if self.optimizer in self.program.library.optimizers_in(call.receiver):
            return True
        return call.receiver is not None and call.receiver.root in self.models


def _is_tensor(receiver: Value | None) -> bool:
    root = receiver.root if receiver else None
    is_helper = isinstance(root, Call) and root.short_name in ("Accelerator", "Fabric")
    return not (root is None or is_helper or isinstance(root, Instance))


def optimizer_steps(code: Code) -> list[OptimizerStep]:
    program, steps = code.program, []
    backwards = [call for call in program.calls("backward") if call.moment.live]
    for call in program.calls("step"):
        earlier = [each for each in backwards if each.time < call.time]
        earlier = [each for each in earlier if not each.moment.excludes(call.moment)]
        if not (call.moment.live and earlier and code.is_chosen(call.moment)):
            continue
        for named in filter(None, (call.receiver, call.argument("optimizer", 0))):
            for optimizer in program.library.optimizers_in(named)[:1]:
                if earlier[-1].moment.shared_depth(call.moment) or not call.moment.path:
                    steps.append(OptimizerStep(program, call, named, optimizer, earlier[-1]))
    return steps

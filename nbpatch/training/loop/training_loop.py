"""A hand-written training loop: its optimizers, losses, schedules, data and length."""

from __future__ import annotations

import ast
from functools import cached_property

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Alias, Call, NewLiteral, Value, as_call
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.data import Loader
from nbpatch.training.loop.clipping import Clipping
from nbpatch.training.loop.counts import Length, UnboundedLoop
from nbpatch.training.loop.length import StepCounter
from nbpatch.training.loop.optimizer_use import OptimizerUse, StepCall, Window
from nbpatch.training.loop.schedules import read_schedule
from nbpatch.training.loop.tokens import corpus_tokens, estimate, process_count
from nbpatch.training.loss import Loss
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.program import Program
from nbpatch.training.schedule.schedule import Schedule


class TrainingLoop:
    """`uses` are the optimizers that are stepped in it. It starts at `moment`."""

    def __init__(self, program: Program, uses: list[OptimizerUse]) -> None:
        self.program, self.uses, self.moment = program, uses, uses[0].start
        # Also those in a branch that a setting now switches off.
        self.all_backwards = [
            call
            for call in program.calls("backward")
            if any(use.during(call.moment) for use in uses)
        ]
        self.backwards = [call for call in self.all_backwards if call.moment.live]
        helpers = (as_call(call.receiver) for call in self.backwards)
        self.accelerator = next(
            (each for each in helpers if each and each.short_name == "Accelerator"), None
        )

    @property
    def place(self) -> Place:
        return self.moment.place

    @property
    def optimizers(self) -> list[Optimizer]:
        return [use.optimizer for use in self.uses]

    @cached_property
    def schedules(self) -> list[Schedule]:
        return [read_schedule(self.program, use) for use in self.uses]

    @cached_property
    def clipping(self) -> Clipping:
        return Clipping(self.program, self.uses)

    @property
    def losses(self) -> list[Value]:
        return [backpropagated(call) for call in self.backwards]

    @cached_property
    def loss(self) -> Loss:
        return Loss(self.program, self.losses, self.moment.time)

    @property
    def is_range_test(self) -> bool:
        """Whether it sweeps over rates, to choose one for the run that follows."""
        return any(part.curve and part.curve.is_sweep for part in self.schedules[0].parts)

    def accumulates(self, use: OptimizerUse) -> Window | None:
        """The window in which gradients add up. A test around a whole update is a frequency."""
        step, window = use.main.moment, use.window(use.main.moment)
        earlier = [call.moment for call in self.backwards if call.time < use.main.call.time]
        others = [call.moment for call in self.backwards if call.moment.excludes(step)]
        is_whole = window and window.frame.kind == "branch" and earlier and not others
        return None if window and is_whole and window.frame in earlier[-1].path else window

    def loader(self, use: OptimizerUse) -> Loader | None:
        loaders, loops = self.program.library.loaders, reversed(use.loops(use.main.moment))
        roots = (root for loop in loops for root in sources(loop.value, loaders.__contains__))
        return next((loaders[root] for root in roots if root in loaders), None)

    def length(
        self, use: OptimizerUse, tokens: NewLiteral | None = None, seq_len: Value | None = None
    ) -> Length:
        """One optimizer's steps: from the loop's bounds, or else from an epoch's tokens."""
        counter = StepCounter(self.program, use)
        try:
            if not tokens:
                try:
                    return counter.length()
                except UnboundedLoop as unbounded:
                    tokens = None if unbounded.endless else corpus_tokens(unbounded.loader)
                    if not tokens:
                        raise
            window = use.window(use.main.moment)
            size = window.size if window else None
            loader = self.loader(use)
            processes = process_count(self.program, loader, self.accelerator)
            return estimate(tokens, loader, size, counter.epochs(use.main), seq_len, processes)
        except UnboundedLoop as unbounded:
            advice = "--set total_tokens=N (per epoch) or " if unbounded.loader else ""
            raise Refusal(
                "cannot tell how long the run is",
                unbounded.place,
                unbounded.reason,
                f"Give it with {advice}--set total_steps=N.",
            ) from None


def backpropagated(backward: Call) -> Value:
    """The loss of `loss.backward()` or `helper.backward(loss)`, before a scaler scales it."""
    helper = as_call(backward.receiver)
    by_helper = backward.name or (helper and helper.short_name in ("Accelerator", "Fabric"))
    loss = (backward.args[0] if by_helper and backward.args else backward.receiver) or backward
    scaled = loss.root
    is_scaled = isinstance(scaled, Call) and scaled.short_name == "scale"
    return scaled.args[0] if isinstance(scaled, Call) and is_scaled and scaled.args else loss


def find_loops(program: Program) -> list[TrainingLoop]:
    groups: list[list[OptimizerUse]] = []
    for use in _optimizer_uses(program):
        outermost = {use.loops(update.moment)[0] for update in use.phases}
        same_loop = (
            group
            for group in groups
            if any(outermost.intersection(each.main.moment.path) for each in group)
        )
        if group := next(same_loop, None):
            group.append(use)
        else:
            groups.append([use])
    # A loop with no backward pass only plots a schedule.
    loops = [loop for uses in groups if (loop := TrainingLoop(program, uses)).backwards]
    return [loop for loop in loops if len(loops) == 1 or not loop.is_range_test]


def _optimizer_uses(program: Program) -> list[OptimizerUse]:
    uses: dict[Optimizer, OptimizerUse] = {}
    owns = program.library.optimizers_in
    for call in program.calls("step", "optimizer_step"):
        given = call.argument("optimizer", 0)
        if call.receiver and owns(call.receiver) and call.short_name == "step":
            update = StepCall(call, _as_written(call, call.receiver))
        elif given and owns(given):
            update = StepCall(call, given, call.receiver if call.short_name == "step" else None)
        else:
            continue
        for optimizer in owns(update.optimizer):
            uses.setdefault(optimizer, OptimizerUse(optimizer)).updates.append(update)
    return [use for use in uses.values() if use.live]


def _as_written(call: Call, receiver: Value) -> Value:
    """The optimizer by its name at the call. A method of its own class has lost that."""
    method = getattr(call.node, "func", None)
    is_renamed = isinstance(method, ast.Attribute) and method.value is not receiver.node
    return Alias(receiver, method.value, call.moment) if method and is_renamed else receiver

"""Putting a hand-written loop's forward pass under autocast, with a scaler for fp16."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Call, Instance, NewLiteral, Value, as_op, package_of
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint
from nbpatch.change.naming import nearest_name
from nbpatch.change.placement import span_of
from nbpatch.change.roles import Roles
from nbpatch.edit.edits import Wrap
from nbpatch.model.errors import Refusal
from nbpatch.training.known.versions import AUTOCAST, DEVICE_GRAD_SCALER
from nbpatch.training.loop.structure import (
    StepGroup,
    apart_from,
    models_of,
    step_groups,
)
from nbpatch.training.loop.training_loop import backpropagated
from nbpatch.training.loss import Loss
from nbpatch.training.optimizer import PARAMETER_METHODS
from nbpatch.training.run import Run

DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
UNSAFE_LOSSES = ("BCELoss", "binary_cross_entropy")
LEAVES_FLOATS = ("argmax", "argmin", "argsort", "float", "double", "long", "int", "eq", "item")
MIXERS = ("matmul", "mm", "bmm", "index_copy_", "index_add_", "index_put_", "scatter_", "lerp_")


@dataclass
class Caster:
    precision: str
    run: Run
    editor: Editor

    def __post_init__(self) -> None:
        self.training = self.run.own_loop()

    def change(self) -> None:
        for backward in self.training.backwards:
            passes = self._forward_pass(backward)
            frames = (frame for call in passes for frame in call.moment.path)
            casts = [
                root
                for frame in frames
                for root in (frame.value.alternatives if frame.kind == "with" else ())
                if isinstance(root, Call) and root.short_name == "autocast"
            ]
            if casts:
                self._retype(casts[0])
            else:
                self._wrap(self._with_neighbours(passes, backward), backward)
        is_scaled = any(site.update.scaler for site in self.training.clipping.sites)
        if self.precision == "fp16" and not is_scaled and not self.editor.edits:
            self._scale()

    def _forward_pass(self, backward: Call) -> list[Call]:
        """The calls of layers and losses, in this turn of the loop, that the loss is made by."""
        loop = backward.moment.loops[-1]
        models = {model.root for model in models_of(self.run.optimizers)}

        def is_older(root: Value) -> bool:
            return isinstance(root, Call) and loop not in root.moment.path

        parts = sources(backpropagated(backward), is_older)
        calls = (part for part in parts if isinstance(part, Call) and not is_older(part))
        return [call for call in calls if call.time < backward.time and _computes(call, models)]

    def _with_neighbours(self, passes: list[Call], backward: Call) -> list[Call]:
        """Losses that are all worked out before the first backward pass share one autocast."""
        together = list(passes)
        for other in self.training.backwards:
            theirs = self._forward_pass(other) if other.moment.path == backward.moment.path else []
            first = min(other.time, backward.time)
            if passes and all(call.time < first for call in (*passes, *theirs)):
                together += theirs
        return sorted(dict.fromkeys(together), key=lambda call: call.time)

    def _dtype(self, moment: Moment) -> tuple[str, str]:
        writer = self.editor.writer(moment)
        torch = writer.module("torch")
        self.editor.require_imports(writer)
        return torch, f"{torch}.{DTYPES[self.precision]}"

    def _retype(self, cast: Call) -> None:
        """The notebook's own switch for its autocast stays."""
        switch = cast.argument_or("enabled", None, True)
        if truth(switch) is False:
            raise Refusal(
                "the notebook has mixed precision, and switches it off",
                cast.place,
                f"`{switch.text}` is false",
                "Switch it on, and try again.",
            )
        dtype = cast.argument_or("dtype", None if ".cuda." in cast.name else 1, None)
        is_default = dtype.known is None and self.run.setting("precision").value == self.precision
        if not is_default and getattr(dtype.root, "name", "") != f"torch.{DTYPES[self.precision]}":
            code = self._dtype(cast.moment)[1]
            if dtype.known is None and not dtype.node:
                self.editor.add_argument(cast, "dtype", code)
            elif dtype.node:
                self.editor.replace(dtype, code)
            else:
                self.editor.set(dtype, NewLiteral(code, code))
            if truth(switch) is None:
                self.editor.warn(
                    cast.place, f"mixed precision is still on only where `{switch.text}` holds."
                )

    def _wrap(self, passes: list[Call], backward: Call) -> None:
        criteria = self.training.loss.criteria
        if unsafe := next((each for each in criteria if each.short_name in UNSAFE_LOSSES), None):
            raise Refusal(
                f"{unsafe.short_name} raises under autocast on a GPU",
                unsafe.place,
                "it takes probabilities",
                "Use BCEWithLogitsLoss and drop the sigmoid, and try again.",
            )
        tops = [apart_from(call.moment, [backward.moment]) for call in passes]
        if not tops:
            raise _no_forward_pass(backward, "it cannot be traced")
        unit, statements = tops[0].unit, {top.statement for top in tops}
        updates = [
            *self.training.backwards,
            *(site.update.call for site in self.training.clipping.sites),
        ]
        taboo = {apart_from(call.moment, [backward.moment]).statement for call in updates}
        wrapped: set[ast.AST] = set()
        for top in tops:
            block = top.unit.block(top.statement)
            first, *_, last = [index for index, each in enumerate(block) if each in statements] * 2
            if top.unit is not unit or taboo.intersection(block[first : last + 1]):
                raise _no_forward_pass(backward, "it shares its lines with a backward pass")
            wrapped.update(block[first : last + 1])
            if top.statement is block[first]:
                torch, dtype = self._dtype(top)
                header = f"with {torch}.autocast({self._device_type(top)}, dtype={dtype}):"
                self.editor.add(top, Wrap(span_of(top, block[first : last + 1]), header))
        self.run.program.environment.need(AUTOCAST)
        self._widen(passes, wrapped)

    def _widen(self, passes: list[Call], wrapped: set[ast.AST]) -> None:
        """Outputs that leave the autocast go back to float32 where they meet other code."""
        made = set(passes) - {call for call in passes if _is_criterion(self.run, call)}

        def is_narrow(value: Value) -> bool:
            def stops(root: Value) -> bool:
                ends = getattr(root, "short_name", "") in LEAVES_FLOATS
                return ends or (isinstance(root, Call) and _is_criterion(self.run, root))

            return not made.isdisjoint(sources(value, stops))

        for tensor in dict.fromkeys(self._leaving(made, wrapped)):
            if tensor.node and ".float()" not in tensor.text and is_narrow(tensor):
                is_index = any(word in tensor.root.text for word in ("max(", "topk("))
                is_operand = isinstance(tensor.node, ast.Name | ast.Call | ast.Attribute)
                if not is_index and (is_operand or isinstance(tensor.node, ast.Subscript)):
                    self.editor.replace(tensor, f"{ast.unparse(tensor.node)}.float()")

    def _leaving(self, made: set[Call], wrapped: set[ast.AST]) -> Iterator[Value]:
        """Tensors that go to numpy, which has no bfloat16, or that meet float32 ones."""
        program, is_bf16 = self.run.program, self.precision == "bf16"
        yield from (call.receiver for call in program.calls("numpy") if call.receiver and is_bf16)

        def is_outside(moment: Moment) -> bool:
            around = (moment.statement, *(frame.moment.statement for frame in moment.path))
            return wrapped.isdisjoint(around)

        def is_output(value: Value) -> bool:
            """A tensor for sure, unlike a tuple or a dict that a model returns."""
            if part := as_op(value, "item"):
                return is_output(part.operands[0])
            return getattr(value.root, "short_name", "") in ("detach", "cpu", "clone")

        for write in program.trace.writes:
            targets = getattr(write.moment.statement, "targets", ())
            is_stored = any(isinstance(target, ast.Subscript) for target in targets)
            into_array = package_of(write.owner) in ("torch", "numpy")
            if is_stored and into_array and is_outside(write.moment):
                yield from (
                    [write.value] if is_output(write.value) or write.value.root in made else []
                )
        for call in program.between(min(each.time for each in made) if made else 0, math.inf):
            is_layer = not call.name and call.receiver is None
            is_foreign = is_bf16 and call.package in ("numpy", "sklearn", "matplotlib", "scipy")
            if (is_layer or is_foreign or call.short_name in MIXERS) and is_outside(call.moment):
                yield from filter(is_output, call.arguments)

    def _device_type(self, moment: Moment) -> str:
        names = (nearest_name(model, moment) for model in models_of(self.run.optimizers))
        if name := next(filter(None, names), None):
            return f"next({name}.parameters()).device.type"
        roles = Roles(self.run, InsertionPoint.beside(moment, "before"), self.editor)
        optimizer = roles.name(self.run.optimizers[0].root, "optimizer")
        return f'{optimizer}.param_groups[0]["params"][0].device.type'

    def _scale(self) -> None:
        start, editor = self.run.moment, self.editor
        name = editor.fresh_name("scaler", "grad_scaler")
        torch = self._dtype(start)[0]
        maker = "cuda.amp.GradScaler()"
        if self.run.program.environment.has(DEVICE_GRAD_SCALER):
            maker = f"amp.GradScaler({self._device_type(start)})"
        editor.before(start, f"{name} = {torch}.{maker}")

        def at(moment: Moment) -> str:
            return Roles(self.run, InsertionPoint.beside(moment, "before"), editor).reach(
                name, start
            )

        for backward in self.training.all_backwards:
            loss = backpropagated(backward)
            assert isinstance(loss.node, ast.expr)
            editor.replace(loss, f"{at(backward.moment)}.scale({ast.unparse(loss.node)})")
        for step_group in step_groups(self.training):
            self._step_through(at(step_group.moment), step_group)

    def _step_through(self, scaler: str, step_group: StepGroup) -> None:
        step, backward = step_group.moment, step_group.backward
        calls = [site.update.call for site in step_group.sites]
        clips = [clip for site in step_group.sites for clip in site.clips]
        block = step.unit.block(step.statement)
        apart = [clip for clip in clips if apart_from(clip.moment, [step]).statement not in block]
        if not backward or apart or any(call.arguments for call in calls):
            raise Refusal(
                "cannot step through a scaler",
                step.place,
                "the step takes a closure, or the clip stands apart from it",
                "Use bf16, or apply clip-grad-norm first.",
            )
        before = apart_from(backward.moment, [step]).statement
        first = block[block.index(before) + 1 if before in block else 0]
        optimizers = [site.update.optimizer.text for site in step_group.sites]
        if first is not step.statement:  # what comes before the step may read the gradients
            unscale = "\n".join(f"{scaler}.unscale_({each})" for each in optimizers)
            self.editor.before(Moment(step.unit, first, step.scope, step.path, 0, True), unscale)
        for call, optimizer in zip(calls, optimizers, strict=True):
            self.editor.replace(call, f"{scaler}.step({optimizer})")
        self.editor.after(calls[-1].moment, f"{scaler}.update()")


def _no_forward_pass(backward: Call, why: str) -> Refusal:
    return Refusal(
        "cannot put the forward pass under autocast",
        backward.place,
        why,
        "Work the loss out in statements of its own, and try again.",
    )


def _computes(call: Call, models: set[Value]) -> bool:
    """Whether it is a layer, a loss, or anything else that a model's forward pass does."""
    callers = (frame.value.node for frame in call.moment.path if frame.kind == "call")
    return call.short_name not in PARAMETER_METHODS and (
        any(isinstance(root, Call | Instance) for root in call.callee.alternatives)
        or any(getattr(caller, "name", "") == "forward" for caller in callers)
        or call.name.startswith("torch.nn.functional.")
        or any(each.root in models for each in (call.receiver, *call.arguments) if each)
    )


def _is_criterion(run: Run, call: Call) -> bool:
    loss = Loss(run.program, [call], run.moment.time)
    return len(loss.parts) == 1 and bool(loss.criteria)

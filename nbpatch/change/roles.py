"""The code for each role of a run at one insertion point, in the names that exist there."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Instance, Value, as_op
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint
from nbpatch.change.naming import nearest_name
from nbpatch.change.placement import pass_down
from nbpatch.model.errors import Refusal
from nbpatch.training.habits import averages_of
from nbpatch.training.loop.evaluation import validation_loss
from nbpatch.training.loop.gate import gate_of
from nbpatch.training.loop.optimizer_use import OptimizerUse
from nbpatch.training.loop.structure import index_of, loops_of, models_of
from nbpatch.training.loop.training_loop import backpropagated
from nbpatch.training.run import Run


@dataclass
class Roles:
    """Writes `$model`, `$loss` and the other roles as code."""

    run: Run
    point: InsertionPoint
    editor: Editor

    def code(self, role: str) -> str:
        """A role with no writer of its own is the one value that plays it."""
        writers = {
            "model": self._model,
            "optimizer": self._optimizer,
            "groups": self._groups,
            "loss": lambda: self._named_loss()[0],
            "batch_loss": self._batch_loss,
            "validation_loss": lambda: validation_loss(self.run.own_loop(), self.point.names_at),
            "turn": self._turn,
            "state": self._state,
        }
        if role in writers:
            return writers[role]()
        return self._one(role, self.run.roles().get(role, []))

    def name(self, value: Value, what: str) -> str:
        """Its name here. One that only a caller has becomes a parameter on the way down."""
        names_at = self.point.names_at
        if name := self.editor.writer(names_at).code(value) if _is_member(value) else None:
            return name
        callers = [frame.moment for frame in reversed(names_at.path) if frame.kind == "call"]
        for moment in (names_at, *callers):
            if name := nearest_name(value, moment):
                return name if moment is names_at else self.reach(name, moment)
        raise self._refusal(what, "it has no name here", "Keep it in a variable, and try again.")

    def reach(self, name: str, defined: Moment) -> str:
        names_at = self.point.names_at
        if defined.scope in names_at.scope.chain():
            return name
        parameter = name.rpartition(".")[2]
        frames = names_at.path[names_at.shared_depth(defined) :]
        scopes = [*(frame.moment.scope for frame in frames), names_at.scope]
        held = (each.get(parameter, names_at.time) for each in scopes if each is not defined.scope)
        mine = defined.scope.lookup(parameter, names_at.time)
        is_taken = any(
            each and each.known is not None and not (mine and each.root is mine.root)
            for each in held
        )
        update = self.run.own_loop().uses[0].main
        if is_taken or not parameter.isidentifier():
            raise self._refusal(
                name, "it is not passed to this function", "Pass it in, and try again."
            )
        return parameter if pass_down(self.editor, defined, names_at, name, update) else name

    def _refusal(self, what: str, why: str, advice: str) -> Refusal:
        return Refusal(f"cannot use the {what}", self.point.anchor.place, why, advice)

    def _one(self, role: str, values: Sequence[Value]) -> str:
        distinct = list({value.root: value for value in values}.values())
        if len(distinct) != 1:
            why = f"the run has {len(distinct) or 'none'}"
            raise self._refusal(role, why, "Make the change by hand.")
        return self.name(distinct[0], role)

    @property
    def uses(self) -> list[OptimizerUse]:
        """The optimizers that are stepped here, or on this backward pass; else all."""
        run, point = self.run.own_loop(), self.point
        sites = point.step_group.sites if point.step_group else run.clipping.sites
        fed = [site.use for site in sites if site.backward is point.backward]
        return list(dict.fromkeys(fed or [site.use for site in sites]))

    def _model(self) -> str:
        if not self.run.loop:
            return self._one("model", self.run.models)
        return self._one("model", models_of(use.optimizer for use in self.uses))

    def _optimizers(self) -> list[str]:
        if self.point.step_group:
            return [site.update.optimizer.text for site in self.point.step_group.sites]
        return [self.name(use.optimizer.root, "optimizer") for use in self.uses]

    def _optimizer(self) -> str:
        if not self.run.loop:
            return self._one("optimizer", self.run.roles().get("optimizer", []))
        first, *others = dict.fromkeys(self._optimizers())
        if others:
            raise self._refusal(
                "optimizer", f"the run has {len(others) + 1}", "Use $groups instead."
            )
        return first

    def _groups(self) -> str:
        return " + ".join(f"{name}.param_groups" for name in dict.fromkeys(self._optimizers()))

    def _named_loss(self) -> tuple[str, Value]:
        self.run.own_loop()
        backward = self.point.backward
        if not backward:
            raise self._refusal("loss", "there is none here", "Put the code inside the loop.")
        use, group = self.uses[0], self.point.step_group
        if group and group.moment in gate_of(self.run.program, use, use.main).idle_flushes:
            why = "this step may come before the first one is worked out"
            raise self._refusal("loss", why, "Take it only after a backward pass, and try again.")
        loss = backpropagated(backward)
        if division := as_op(loss, "Div"):
            loss = division.operands[0] if loss is division else loss
        # After its loop, a variable is traced as one of several turns' values.
        at = (
            backward.moment
            if backward.moment.scope is self.point.names_at.scope
            else self.point.names_at
        )
        if name := self.editor.writer(at).name(loss):
            return self._as_tensor(name, at), loss
        raise self._refusal("loss", "it has no name here", "Keep it in a variable, and try again.")

    def _as_tensor(self, name: str, backward: Moment) -> str:
        """The loss, also where its variable has become a number since the backward pass."""
        here = self.point.names_at
        for moment, value in self.run.program.trace.assignments:
            targets = getattr(moment.statement, "targets", ())
            is_between = backward.time < moment.time < here.time and moment.scope is here.scope
            if not (is_between and name in map(ast.unparse, targets)):
                continue
            is_number = re.fullmatch(rf"float\({name}\)|{name}(\.\w+\(\))*\.item\(\)", value.text)
            if is_number:
                writer = self.editor.writer(here)
                code = f"{writer.module('torch')}.as_tensor({name})"
                self.editor.require_imports(writer)
                return code
            if not re.fullmatch(rf"{name}(\.(detach|cpu|float)\(\))+", value.text):
                why = f"{name} is something else by then"
                raise self._refusal("loss", why, "Give that another name, and try again.")
        return name

    def _batch_loss(self) -> str:
        name, loss = self._named_loss()
        division, windows = as_op(loss, "Div"), self.run.setting("accumulation")
        if not division or windows.status == "absent":
            return name
        divisor = division.operands[1]
        is_window = divisor.root in {each.root for each in windows.values} or (
            divisor.number is not None and divisor.number == windows.value
        )
        size = self.editor.writer(self.point.names_at, literals=True).code(divisor)
        return f"{name} * {size}" if is_window and size else name

    def _turn(self) -> str:
        loop = loops_of(self.run.own_loop())[0]
        index = index_of(loop)
        start = index[1].start.number if index else None
        if not (index and isinstance(start, int) and loop in self.point.names_at.path):
            raise self._refusal(
                "count of the loop's turns",
                "no variable counts them from a fixed start",
                "Write the loop as `for epoch in range(...)`, and try again.",
            )
        name, offset = index[0], 1 - start
        if self.point.names_at.scope is not loop.moment.scope:
            name = self.reach(name, loop.moment)
        return f"{name} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else name

    def _state(self) -> str:
        if self.run.own_loop().accelerator:
            raise self._refusal("run's state", "accelerate holds it", "Use accelerator.save_state.")
        entries = (f'"{key}": {name}' for key, (name, _) in self.stateful().items())
        return f"{{{', '.join(entries)}}}"

    def stateful(self) -> dict[str, tuple[str, Value]]:
        """The run's objects that have a `state_dict`, each with its name here, by a key for it."""
        run = self.run.own_loop()
        roles = self.run.roles() | {"model": models_of(run.optimizers)}
        kinds = {kind: roles[kind] for kind in ("model", "optimizer", "scheduler", "scaler")}
        if not kinds["model"]:
            raise self._refusal("run's state", "the model cannot be traced", "Save it by hand.")
        entries = {}
        kinds["average"] = [*averages_of(self.run)]
        for kind, values in kinds.items():
            held = (self._holder(value) for value in values if _has_state(value))
            names = {self.name(value, kind): value for value in held}
            for count, entry in enumerate(names.items()):
                entries[f"{kind}_{count}" if count else kind] = entry
        return entries

    def _holder(self, value: Value) -> Value:
        """The variable's value, where a branch decides whether it is this one."""
        names_at = self.point.names_at
        held = (each for scope in names_at.scope.chain() for _, each in scope.items(names_at.time))
        return next((each for each in held if value.root in each.alternatives), value)


def _has_state(value: Value) -> bool:
    own = value.root.cls if isinstance(value.root, Instance) else None
    return value.known is not None and not (
        own and not own.foreign_bases and not own.find("state_dict")
    )


def _is_member(value: Value) -> bool:
    return as_op(value, "attr", "item") is not None and isinstance(value.node, ast.expr)

"""The code of a new schedule."""

from __future__ import annotations

import ast
import textwrap
from dataclasses import replace

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Value
from nbpatch.change.constants import helper_home, is_written_above
from nbpatch.change.schedule.goal import Goal
from nbpatch.change.schedule.names import ScheduleNames
from nbpatch.change.schedule.stale import names_other_shape
from nbpatch.edit.edits import Insert
from nbpatch.model.errors import Refusal
from nbpatch.training.known.versions import LINEAR_LR


class ScheduleCode(ScheduleNames):
    """Writes a schedule at one moment."""

    def body(self, goal: Goal, step: str = "step", peak: str = "") -> str:
        """Statements that return the factor, or the rate if there is a `peak`."""
        total = self.name(goal.length.steps, "total_steps") if goal.shape and goal.length else ""
        has_ramp = goal.warmup is not None and goal.warmup.number != 0
        warmup = self.name(goal.warmup, "warmup_steps") if goal.warmup and has_ramp else ""
        times = f"{peak} * " if peak else ""
        lines = [f"if {step} < {warmup}:", f"    return {times}({step} + 1) / {warmup}"] * has_ramp
        if not goal.shape:
            return "\n".join([*lines, f"return {peak or 1.0}"])
        done = (
            f"({step} - {warmup}) / max(1, {total} - {warmup})" if warmup else f"{step} / {total}"
        )
        lines.append(f"progress = {done}")
        left = "max(0.0, 1 - progress)"
        if goal.shape == "cosine":
            module = self.writer.module("math")
            left = f"0.5 * (1 + {module}.cos({module}.pi * min(1.0, progress)))"
            if goal.floor.number:
                lines.append(f"cosine = {left}")
                left = "cosine"
        if goal.floor.number:
            floor = self.name(goal.floor, "min_lr_ratio")
            left = f"{floor} + (1 - {floor}) * {left}"
            left = f"({left})" if peak else left
        return "\n".join([*lines, f"return {times}{left}"])

    def lambda_scheduler(self, goal: Goal, target: str, optimizer: str, function: str = "") -> str:
        definitions, call = self.lambda_parts(goal, optimizer, function)
        gap = self._gap if "def " in definitions else "\n"
        return gap.join(filter(None, [definitions, f"{target} = {call}"]))

    @property
    def _gap(self) -> str:
        return "\n" * (3 if self.moment.statement.col_offset == 0 else 2)

    def lambda_parts(self, goal: Goal, optimizer: str, function: str = "") -> tuple[str, str]:
        """The statements that define the schedule, and the call that makes its scheduler."""
        self._check_groups()
        shared = self.writer.name(goal.function) if goal.function else None
        call = None if shared else self._helper_call(goal, optimizer)
        definition = ""
        if not (shared or call):
            step = "current_step" if self._has_own("step") else "step"
            body = textwrap.indent(self.body(goal, step), "    ")
            function = "" if names_other_shape(function, goal.shape) else function
            function = function or self._fresh("lr_factor", "lr_multiplier")
            definition = f"def {function}({step}):\n{body}"
        if not call:
            module = self.writer.module("torch.optim.lr_scheduler")
            call = f"{module}.LambdaLR({optimizer}, {shared or function})"
        self.editor.require_imports(self.writer)
        return self._gap.join(filter(None, ["\n".join(self.preamble), definition])), call

    def _has_own(self, name: str) -> bool:
        """Whether the function that gets the schedule has such a variable by now."""
        scope = self.moment.scope
        return scope is not scope.module and scope.get(name, self.moment.time) is not None

    def _helper_call(self, goal: Goal, optimizer: str) -> str | None:
        """Where several runs get one schedule, a function makes each one's scheduler."""
        if not (self.editor.repeats and goal.shape and goal.length):
            return None
        total = goal.length.steps
        parts = walk(filter(None, [goal.warmup, goal.floor]), [total])
        if any(part.moment for part in parts if part is not total):
            return None  # it has inputs of this run's own
        outside = replace(self.moment, scope=self.moment.scope.module)
        inner = ScheduleCode(self.editor, self.schedule, outside, True, is_local=True)
        inner.writer.new_names[total] = "total_steps"
        factor = f"def lr_factor(step):\n{textwrap.indent(inner.body(goal), '    ')}"
        made = f"{inner.writer.module('torch.optim.lr_scheduler')}.LambdaLR(optimizer, lr_factor)"
        lines = "\n\n".join(filter(None, ["\n".join(inner.preamble), factor, f"return {made}"]))
        name = self._function_with_body(lines)
        if not name:
            label = f"{goal.shape}_scheduler"
            if (name := self.editor.fresh_name(label)) != label:
                return None
            home, side = helper_home(self.moment, self.schedule.optimizer.root.moment)
            self.editor.require_imports(inner.writer, home)
            code = f"def {name}(optimizer, total_steps):\n{textwrap.indent(lines, '    ')}"
            self.editor.add(self.moment, Insert(home, side, f"\n\n{code}\n\n\n", first=True))
        if any(map(self._bound_ahead, walk([total]))) or self._variable_with_formula(total):
            return f"{name}({optimizer}, {self.name(total, 'total_steps')})"
        return f"{name}({optimizer}, {self.code(total)})"

    def _function_with_body(self, lines: str) -> str | None:
        wanted = [ast.dump(each) for each in ast.parse(lines).body]
        for name, held in self.moment.scope.module.items(self.moment.time):
            node, made = held.root.node, held.root.moment
            if not (isinstance(node, ast.FunctionDef) and made):
                continue
            is_alike = [ast.dump(each) for each in node.body] == wanted
            if is_alike and not is_written_above(self.moment, made):
                return str(name)
        return None

    def _check_groups(self) -> None:
        """A scheduler keeps one rate for each group that the optimizer has when it is made."""
        for group in self.schedule.optimizer.added_groups:
            if group.moment and group.moment.live and group.moment.time > self.moment.time:
                raise Refusal(
                    "a scheduler cannot follow a group that is added later",
                    group.place,
                    "this group would have no rate in it",
                    "Give the optimizer all of its groups at the start: frozen ones get no update.",
                )

    def linear_warmup(self, warmup: Value, target: str, optimizer: str) -> str:
        """A ramp that multiplies whatever another scheduler does."""
        self._check_groups()
        self.editor.program.environment.need(LINEAR_LR)
        steps = self.name(warmup, "warmup_steps")
        divisor = steps if warmup.number else f"max(1, {steps})"
        module = self.writer.module("torch.optim.lr_scheduler")
        self.editor.require_imports(self.writer)
        arguments = f"{optimizer}, start_factor=1 / {divisor}, total_iters={steps}"
        return "\n".join([*self.preamble, f"{target} = {module}.LinearLR(\n    {arguments}\n)"])

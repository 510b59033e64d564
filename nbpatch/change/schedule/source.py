"""The code of a new schedule."""

from __future__ import annotations

import ast
import math
import textwrap
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import inputs, same, walk
from nbpatch.analysis.values import Const, Function, Instance, NewLiteral, Op, Value, signature
from nbpatch.change.constants import assignment, helper_home, is_written_above
from nbpatch.change.editor import Editor
from nbpatch.change.schedule.goal import Goal
from nbpatch.change.schedule.stale import names_other_shape
from nbpatch.edit.edits import Insert
from nbpatch.model.errors import Refusal
from nbpatch.notebook.bindings import is_global
from nbpatch.training.known.versions import LINEAR_LR
from nbpatch.training.processes import times_shared_out
from nbpatch.training.schedule.schedule import Schedule

OTHER_NAMES = {
    "total_steps": "schedule_steps",
    "warmup_steps": "lr_warmup_steps",
    "min_lr_ratio": "final_lr_ratio",
}


class Inexpressible(Exception):
    """A value has no name at the place where it is needed."""

    def __init__(self, value: Value) -> None:
        super().__init__()
        self.value = value


@dataclass
class ScheduleCode:
    """Writes a schedule at one moment. `preamble` defines the names that its body uses."""

    editor: Editor
    schedule: Schedule
    moment: Moment
    literals: bool = False
    preamble: list[str] = field(default_factory=list)
    is_local: bool = False  # in a function of its own, where any name is free

    def __post_init__(self) -> None:
        self._inputs: set[Value] = set()  # what the code that is being written reads
        self.writer = self.editor.writer(self.moment, self.literals)
        self.writer.new_names = dict(self.writer.new_names)
        old = (part.scheduler.root for part in self.schedule.parts if part.scheduler)
        self.writer.going = {root.store for root in old if isinstance(root, Instance)}

    def code(self, value: Value) -> str:
        if (code := self.writer.code(value)) is None:
            raise Inexpressible(value)
        return code

    def name(self, value: Value, label: str) -> str:
        """A name for a value: the one that it has, or a new one."""
        if self.is_local:
            if value not in self.writer.new_names:
                self.preamble.append(f"{label} = {self.code(value)}")
            return self.writer.new_names.setdefault(value, label)
        value = self._reuse(value, label)
        self._inputs |= {part.root for part in walk([value])}
        if known := self.writer.new_names.get(value) or self.writer.name(value):
            return known
        if known := self._variable_with_formula(value):
            self.writer.new_names[value] = known
            return known
        for part in walk([value]):
            if isinstance(part, NewLiteral) and part.label and part is not value:
                self.name(part, part.label)
            elif (loop := self._bound_ahead(part)) and part is not value.root:
                wanted = _name_for_bound(part, loop)
                is_second = wanted in self.writer.new_names.values()
                other = f"more_{wanted.removeprefix('num_')}" if is_second else f"train_{wanted}"
                lifted = self._lift(part, self._fresh(wanted, other.replace("train_num_", "n_")))
                readings = (each for each in walk([value]) if each.root is part)
                self.writer.new_names |= dict.fromkeys(readings, lifted)
        if self._bound_ahead(value.root):
            return self._lift(value, self._fresh(label, OTHER_NAMES.get(label, label)))
        name = self.editor.constant(value, self.moment) if isinstance(value, NewLiteral) else None
        if not name:
            name = self._fresh(label, OTHER_NAMES.get(label, label))
            if isinstance(value, NewLiteral):
                self.preamble.append(assignment(name, value))
            else:
                self.preamble.append(f"{name} = {self.code(value)}")
        self.writer.new_names[value] = name
        return name

    def _fresh(self, *names: str) -> str:
        if self.editor.repeats and self._is_spent(names[0]):
            return names[0]
        return self.editor.fresh_name(*names, only_at=[self.moment])

    def _is_spent(self, name: str) -> bool:
        """Whether only earlier cells use a variable, each having set it, and no function does."""
        here = self.moment
        if here.path or name in self.writer.new_names.values():
            return False
        cells = [unit for unit in self.editor.program.trace.units if is_global(name, [unit.tree])]
        for unit in cells:
            statements = [each for each in unit.tree.body if is_global(name, [each])]
            first, nodes = statements[0], (n for each in statements for n in ast.walk(each))
            is_set = isinstance(first, ast.Assign) and ast.unparse(first.targets[0]) == name
            is_read_later = any(isinstance(n, ast.FunctionDef | ast.Lambda) for n in nodes)
            if unit.cell >= here.unit.cell or not is_set or is_read_later:
                return False
        held = here.scope.get(name, here.time)
        is_an_input = held is not None and held.root in self._inputs
        return bool(cells) and not is_an_input

    def _bound_ahead(self, value: Value) -> Moment | None:
        """The `for _ in range(10)` or `fit(epochs=10)` still to come, if `value` is its 10."""
        loop, known = value.moment, self.writer.new_names
        if not (loop and isinstance(value, Const) and isinstance(value.node, ast.Constant)):
            return None
        header = loop.statement.iter if isinstance(loop.statement, ast.For) else None
        here = self.moment
        is_ahead = loop.scope is here.scope and loop.time >= here.time
        comes_through_here = loop.shared_depth(here) == len(here.path)
        is_bound = value.node in ast.walk(header) if header else _keyword_of(value, loop)
        return loop if is_bound and is_ahead and comes_through_here and value not in known else None

    def _lift(self, bound: Value, name: str) -> str:
        """Name a loop's bound, so that the schedule follows it when it is changed."""
        self.preamble.append(f"{name} = {bound.root.text}")
        self.editor.replace(bound.root, name)
        self.writer.new_names[bound] = name
        return name

    def _variable_with_formula(self, value: Value) -> str | None:
        """A variable that the notebook works out from the same inputs, such as its own total."""
        if not isinstance(value, Op):
            return None
        for name, held in self.moment.scope.items(self.moment.time):
            is_formula = isinstance(held.root, Op) and _inputs(held) == _inputs(value)
            if is_formula and same(held, value) and not self._predates_sharing(held):
                return str(name)
        return None

    def _predates_sharing(self, held: Value) -> bool:
        """Whether it counts the batches of a loader that has since been shared out."""
        times, made = times_shared_out(self.editor.program, held), held.root.moment
        return bool(made and any(made.time < time < self.moment.time for time in times))

    def _reuse(self, value: Value, label: str) -> Value:
        """The old schedule's variable for the same thing, given the new value if need be."""
        part = (self.schedule.warming if label == "warmup_steps" else None) or self.schedule.decay
        curve = part.readable if part and part.pace in ("step", "batch") else None
        if curve and label == "total_steps" and curve.length and same(curve.length.value, value):
            old = curve.length.value
            if (name := self.writer.name(old)) and not self._predates_sharing(old):
                self.writer.new_names[value] = name
        elif curve and label == "min_lr_ratio":
            for knob in curve.knobs:
                is_floor = knob.value.number == value.number and math.isclose(
                    curve.floor_with(knob.at(0.5)), 0.5, rel_tol=1e-3
                )
                if is_floor and self.writer.name(knob.value):
                    return knob.value
        elif curve and label == "warmup_steps" and curve.warmups and isinstance(value, NewLiteral):
            knob = curve.warmups[-1]
            old = knob.value.root
            is_named = isinstance(old, Const) and self.writer.name(knob.value)
            if is_named and (
                old.number == value.number or self.editor.try_set(old, value, knob.uses)
            ):
                return knob.value
        return value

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


def _keyword_of(value: Value, at: Moment) -> str | None:
    """In a statement that calls a function of the notebook's own."""
    match getattr(at.statement, "value", None):
        case ast.Call(ast.Name(name), _, keywords):
            if (called := at.scope.lookup(name, at.time)) and isinstance(called.root, Function):
                return next((each.arg for each in keywords if each.value is value.node), None)
    return None


def _name_for_bound(bound: Value, at: Moment) -> str:
    is_outer = not any(frame.kind == "loop" for frame in at.path)
    return _keyword_of(bound, at) or ("num_epochs" if is_outer else "steps_per_epoch")


def _inputs(formula: Value) -> set[Hashable]:
    leaves = (part for part in walk([formula]) if not inputs(part))
    return {part if isinstance(part, Const) and part.node else signature(part) for part in leaves}

"""Names for the inputs of a new schedule: the notebook's own where it has them, or new ones."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, field

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import inputs, same, walk
from nbpatch.analysis.values import Const, Function, Instance, NewLiteral, Op, Value, signature
from nbpatch.change.constants import assignment
from nbpatch.change.editor import Editor
from nbpatch.edit.comments import comments_in
from nbpatch.model.problem import Note
from nbpatch.notebook.bindings import is_global
from nbpatch.training.loop.counts import Shifted
from nbpatch.training.processes import times_shared_out
from nbpatch.training.schedule.schedule import Schedule

ABOUT_THE_BOUND = re.compile(r"(?i)\d|change|increase|reduce|more|fewer")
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
class ScheduleNames:
    """Names values at one moment. `preamble` defines the names that are new."""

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
        for part in sorted(walk([value]), key=_time_written):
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
        written, known = _as_written(value), self.writer.new_names
        loop = written.moment
        if not (loop and isinstance(written, Const) and isinstance(written.node, ast.Constant)):
            return None
        header = loop.statement.iter if isinstance(loop.statement, ast.For) else None
        here = self.moment
        is_ahead = loop.scope is here.scope and loop.time >= here.time
        comes_through_here = loop.shared_depth(here) == len(here.path)
        is_bound = written.node in ast.walk(header) if header else _keyword_of(value, loop)
        return loop if is_bound and is_ahead and comes_through_here and value not in known else None

    def _lift(self, bound: Value, name: str) -> str:
        """Name a loop's bound, so that the schedule follows it when it is changed."""
        root, written = bound.root, _as_written(bound.root)
        self.preamble.append(f"{name} = {root.text or root.constant}")
        self.editor.replace(
            written, f"{name} + {-root.amount}" if isinstance(root, Shifted) else name
        )
        at = written.moment
        line = at.unit.lines[at.statement.lineno - 1] if at else ""
        for comment in filter(ABOUT_THE_BOUND.search, comments_in(line)):
            message = f"`{comment}` is about a number that is now set above, as {name}."
            self.editor.warnings.append(Note(message, written.place, quotes_comment=True))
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


def _as_written(bound: Value) -> Value:
    return bound.written if isinstance(bound, Shifted) and bound.amount < 0 else bound


def _time_written(value: Value) -> int:
    at = _as_written(value).moment
    return at.time if at else 0


def _keyword_of(value: Value, at: Moment) -> str | None:
    """In a statement that calls a function of the notebook's own."""
    match getattr(at.statement, "value", None):
        case ast.Call(ast.Name(name), _, keywords):
            if (called := at.scope.lookup(name, at.time)) and isinstance(called.root, Function):
                return next((each.arg for each in keywords if each.value is value.node), None)
    return None


def _name_for_bound(bound: Value, at: Moment) -> str:
    is_outer = not any(frame.kind == "loop" for frame in at.path)
    count = "num_epochs" if is_outer else "steps_per_epoch"
    return _keyword_of(bound, at) or _name_in_header(bound, at) or count


def _name_in_header(bound: Value, at: Moment) -> str | None:
    """For a number in a loop's header that is no count of its turns, as in `batches(data, 64)`."""
    header = ast.walk(at.statement.iter) if isinstance(at.statement, ast.For) else ()
    for call in (node for node in header if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        called = at.scope.lookup(name, at.time)
        function = called and called.root
        parameters = function.node.args.args if isinstance(function, Function) else []
        given = dict(zip(call.args, (each.arg for each in parameters), strict=False))
        given |= {each.value: each.arg for each in call.keywords if each.arg}
        if isinstance(bound.node, ast.expr) and bound.node in given:
            return given[bound.node]
        sizes = call.args[2:] if name.endswith("range") else call.args * name.endswith("split")
        if bound.node in sizes:
            return "batch_size"
    return None


def _inputs(formula: Value) -> set[Hashable]:
    leaves = (part for part in walk([formula]) if not inputs(part))
    return {part if isinstance(part, Const) and part.node else signature(part) for part in leaves}

"""Scheduler objects, each with its factor traced as a formula of the step."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from nbpatch.analysis import calls, expressions, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Moment, Unit
from nbpatch.analysis.operators import choose, operate
from nbpatch.analysis.values import Arguments, Call, Const, Instance, Ref, Table, Unknown, Value
from nbpatch.training.known.schedulers import BY_TYPE, SCHEDULERS, UNLISTED, SchedulerKind
from nbpatch.training.known.signature import argument, parameters
from nbpatch.training.optimizer import Optimizer, largest

LIBRARY = Unit(0, "", ast.Module([], []), module="the scheduler's library")
# An external class that takes an optimizer. `Lookahead` turns out to be a wrapper.
SUGGESTS_SCHEDULER = re.compile(r"(?=[A-Z])\w*(?i:sched|lr|warm|look|anneal|decay|cycl)")
BASE_CLASSES = ("_LRScheduler", "LRScheduler")


@dataclass(eq=False)
class Scheduler:
    root: Value
    call: Call
    kind: SchedulerKind
    optimizers: list[Optimizer]
    base: Value
    children: list[Scheduler] = field(default_factory=list)
    step: Value = field(default_factory=lambda: Unknown("it is the step"))
    factor: Value | None = None
    read_at: dict[Hashable, Moment] = field(default_factory=dict)  # its attributes in use

    @property
    def name(self) -> str:
        own = self.root.cls if isinstance(self.root, Instance) else None
        return own.name if own else self.call.short_name

    def argument(self, name: str) -> Value | None:
        return argument(self.call, self.kind.signature, name)


class Recognised(Protocol):
    """The optimizers and schedulers that the trace has shown so far."""

    schedulers: dict[Value, Scheduler]

    def optimizers_in(self, value: Value | None) -> list[Optimizer]: ...

    def adopt(self, value: Value) -> Optimizer: ...


def may_schedule(name: str) -> bool:
    is_listed = name in SCHEDULERS or name in (*BASE_CLASSES, "get_scheduler")
    return is_listed or bool(SUGGESTS_SCHEDULER.match(name))


def recognise_scheduler(
    library: Recognised, machine: Machine, root: Value, call: Call
) -> Scheduler | None:
    if not may_schedule(call.short_name):
        return None
    kind = _kind(call)
    listed = argument(call, kind.signature, "schedulers") if kind else None
    children = [library.schedulers.get(child.root) for child in _items(listed)]
    optimizers = [each for value in call.arguments for each in library.optimizers_in(value)]
    if kind and not optimizers and (given := argument(call, kind.signature, "optimizer")):
        optimizers = [library.adopt(given)]
    optimizers = optimizers or [each for child in children if child for each in child.optimizers]
    if not optimizers:
        return None
    base = largest(optimizers[0].option("lr")) or Unknown("")
    known_children = [child for child in children if child]
    scheduler = Scheduler(root, call, kind or UNLISTED, optimizers, base, known_children)
    if len(known_children) == len(children):
        scheduler.factor = machine.speculate(lambda: _factor(machine, scheduler, scheduler.step))
    return scheduler


def _kind(call: Call) -> SchedulerKind | None:
    if call.short_name in BASE_CLASSES:
        return SchedulerKind("traced", "optimizer")
    if call.short_name != "get_scheduler":
        return SCHEDULERS.get(call.short_name)
    name = call.argument("name", 0)
    if not (
        name
        and name.known in BY_TYPE
        and call.name.startswith(("transformers", "diffusers", "get_"))
    ):
        return UNLISTED
    kind = SCHEDULERS[BY_TYPE[name.known]]
    shared = ("optimizer", "num_warmup_steps", "num_training_steps")
    own = [part for part in kind.signature.split(", ") if part not in shared]
    signature = ", ".join(["name", *shared, *(["*", *own] if own else [])])
    has_options = "scheduler_specific_kwargs" in call.keywords
    # Only the restarts are passed `num_cycles`.
    factor = kind.factor if "restarts" in name.known else kind.factor.replace("num_cycles", "0.5")
    return kind._replace(signature=signature, factor="" if has_options else factor)


def _items(listed: Value | None) -> list[Value]:
    return listed.root.values() if listed and isinstance(listed.root, Table) else []


def _factor(machine: Machine, scheduler: Scheduler, step: Value) -> Value | None:
    root, name = scheduler.root, scheduler.call.short_name
    if isinstance(root, Instance) and (get_lr := members.own_attribute(machine, root, "get_lr")):
        machine.write(root.store, "last_epoch", step)
        machine.write(root.store, "_step_count", operate("Add", step, Const(1)))
        machine.write(root.store, "base_lrs", machine.table("list", [(0, scheduler.base)]))
        rates = calls.call(machine, get_lr, Arguments([]))
        return operate("Div", members.item(machine, rates, Const(0)), scheduler.base)
    if name == "LambdaLR" and (function := scheduler.argument("lr_lambda")):
        functions = {each.root for each in _items(function)} or {function}
        return (
            calls.call(machine, functions.pop(), Arguments([step])) if len(functions) == 1 else None
        )
    if scheduler.children:
        return _combined(machine, scheduler, step)
    if not scheduler.kind.factor:
        return None
    scope = Scope(machine.time)
    names = {"step": step, "base": scheduler.base, "pi": Const(math.pi)}
    names |= {each: Ref(each, None, None) for each in ("min", "max", "cos", "sqrt")}
    for each in parameters(scheduler.kind.signature):
        names[each] = scheduler.argument(each) or Unknown("")
    for each, value in names.items():
        scope.put(each, value, machine.time)
    with machine.within(LIBRARY, scope):
        machine.begin(machine.moment.statement)
        return expressions.evaluate(machine, _formula(scheduler.kind.factor))


def _combined(machine: Machine, scheduler: Scheduler, step: Value) -> Value | None:
    """SequentialLR takes turns at its milestones; ChainedScheduler, which has none, multiplies."""
    milestones = _items(scheduler.argument("milestones"))
    if milestones and len(milestones) != len(scheduler.children) - 1:
        return None
    result: Value | None = None
    for index, child in enumerate(scheduler.children):
        start = milestones[index - 1] if milestones and index else None
        factor = _factor(machine, child, operate("Sub", step, start) if start else step)
        if not factor:
            return None
        if result and start:
            result = choose(operate("Lt", step, start), result, factor)
        else:
            result = operate("Mult", result, factor) if result else factor
    return result


@cache
def _formula(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body

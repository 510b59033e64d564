"""The structure of a hand-written loop: its groups of steps, its epochs and its indices."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import counters, sources
from nbpatch.analysis.values import Call, Counter, Instance, Op, Value, as_call, as_op
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.clipping import GuardedStep
from nbpatch.training.loop.training_loop import TrainingLoop
from nbpatch.training.optimizer import Optimizer


@dataclass(eq=False)
class StepGroup:
    """The updates that use one set of gradients: one for each optimizer that shares them."""

    sites: list[GuardedStep]

    @property
    def moment(self) -> Moment:
        return self.sites[0].update.moment

    @property
    def backward(self) -> Call | None:
        return self.sites[0].backward

    @property
    def waits_for(self) -> str:
        """The test for a step that counts, where accelerate skips the others behind the scenes."""
        window = self.sites[0].use.window(self.moment)
        manager = as_call(window.frame.value) if window and window.frame.kind == "with" else None
        return f"{manager.receiver.text}.sync_gradients" if manager and manager.receiver else ""


def step_groups(training: TrainingLoop) -> list[StepGroup]:
    together: dict[object, StepGroup] = {}
    for site in training.clipping.sites:
        key = site.backward, site.update.moment.path
        together.setdefault(key, StepGroup([])).sites.append(site)
    return list(together.values())


def takes_turns(training: TrainingLoop) -> bool:
    """Whether optimizers step on different losses, as a generator and its critic do."""
    live = (each for each in step_groups(training) if each.moment.live)
    return len({frozenset(site.use for site in each.sites) for each in live}) > 1


def loops_of(training: TrainingLoop) -> tuple[Frame, ...]:
    """The loops around the step, from the outside in."""
    use = training.uses[0]
    if use.phases[1:]:
        raise Refusal(
            "the optimizer trains in several loops, one after another",
            use.phases[1].call.place,
            "this is the second",
            "Make the change by hand.",
        )
    return use.loops(use.main.moment)


def epoch_loop(training: TrainingLoop) -> Frame | None:
    """The loop around the batches, or the only loop if each of its turns sees all of the data."""
    loops = loops_of(training)
    if loops[1:]:
        return loops[-2]
    is_counted = as_op(unwrap(loops[0].value), "range")
    return loops[0] if is_counted and not draws_batches(training, loops[0]) else None


def draws_batches(training: TrainingLoop, loop: Frame) -> bool:
    def is_old(root: Value) -> bool:
        return bool(root.moment and root.moment.time < loop.moment.time)

    parts = (part for loss in training.losses for part in sources(loss, is_old) if not is_old(part))
    return any(_varies(part) for part in parts)


def _varies(part: Value) -> bool:
    if isinstance(part, Counter):
        return part.stride is not None
    if isinstance(part, Op):
        return part.name in ("next", "element", "each")
    if not isinstance(part, Call):
        return False
    draws = any(word in f"{part.name}.{part.short_name}" for word in ("rand", "sample", "next"))
    return draws or bool(part.name and not part.name.startswith(("torch.", "numpy.")))


def index_of(loop: Frame) -> tuple[str, Counter] | None:
    """The variable in which a `for` counts its turns."""
    statement, moment = loop.moment.statement, loop.moment
    target = statement.target if isinstance(statement, ast.For) else None
    if isinstance(target, ast.Tuple):
        target = target.elts[0]
    if not isinstance(target, ast.Name):
        return None
    scope = moment.scope.outer.get(target.id, moment.scope)
    held = [value for time, value in scope.history.get(target.id, []) if time >= moment.time]
    counted = [each for value in held[:1] if value for each in counters(value)]
    if not counted or counted[0].loop is not loop or not counted[0].stride:
        return None
    return (target.id, counted[0]) if counted[0].stride.number == 1 else None


def models_of(optimizers: Iterable[Optimizer]) -> list[Value]:
    """The whole models, also where an optimizer is given only their parts."""
    wholes = (_whole(part) for optimizer in optimizers for part in optimizer.modules)
    return list({whole.root: whole for whole in wholes}.values())


def _whole(part: Value) -> Value:
    path, node = [], part.node
    while isinstance(node, ast.Attribute):
        path.append(node.attr)
        node = node.value
    if not (isinstance(node, ast.Name) and part.moment):
        return part
    owner = part.moment.scope.lookup(node.id, part.moment.time)
    while owner and path and isinstance(holder := owner.root, Instance | Call):
        if isinstance(holder, Call) or holder.inherits("Module"):
            return owner
        owner = holder.store.get(path.pop(), part.moment.time)
    return part


def apart_from(moment: Moment, others: Sequence[Moment]) -> Moment:
    """The largest statement around a moment that holds none of the others.

    It goes by the syntax, since in a path all that follows `if ...: break` is inside that `if`.
    """
    depth = max(moment.shared_depth(other) for other in others)

    def in_shared_function(each: Moment) -> Moment:
        return next((frame.moment for frame in each.path[depth:] if frame.kind == "call"), each)

    moment = in_shared_function(moment)
    parents, holders = moment.unit.parents, set[ast.AST]()
    for other in others:
        node: ast.AST | None = in_shared_function(other).statement
        while node:
            holders.add(node)
            node = parents.get(node)
    statement, node = moment.statement, parents.get(moment.statement)
    while node and node not in holders and statement not in holders:
        statement = node if isinstance(node, ast.stmt) else statement
        node = parents.get(node)
    entered = (frame.moment for frame in moment.path if frame.moment.statement is statement)
    return next(entered, moment) if statement is not moment.statement else moment

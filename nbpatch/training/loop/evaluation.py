"""The loss that a loop measures between epochs, known by how it is made and not by its name."""

from __future__ import annotations

import ast

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Choice, Counter, Op, Table, Value, as_op, signature
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.loop.structure import epoch_loop
from nbpatch.training.loop.training_loop import TrainingLoop
from nbpatch.training.loss import Loss

_COMPARISONS = ("Lt", "LtE", "Gt", "GtE", "Eq", "NotEq")


def measured_losses(training: TrainingLoop, value: Value, loop: Frame) -> set[Value]:
    """The losses in a value, if it holds none that is trained on."""
    parts = list(sources(value, lambda root: _is_older(root, loop)))
    trained = {signature(root) for loss in training.losses for root in sources(loss)}
    losses = {
        part for part in parts if not _is_older(part, loop) and _is_loss(training, part, loop)
    }
    return losses if trained.isdisjoint(map(signature, losses)) else set()


def _is_older(root: Value, loop: Frame) -> bool:
    return isinstance(root, Call) and root.time < loop.moment.time


def _is_loss(training: TrainingLoop, part: Value, loop: Frame) -> bool:
    if isinstance(part, Op) and part.name in ("attr", "item"):
        is_output = isinstance(part.operands[0].root, Call)
        return is_output and part.operands[1].known == "loss"
    if not isinstance(part, Call) or not (part.name or part.receiver is None):
        return False
    return part in (loss := Loss(training.program, [part], loop.moment.time)).parts[:1] and (
        len(loss.parts) == 1 and bool(loss.criteria)
    )


def validation_loss(training: TrainingLoop, at: Moment) -> str:
    """The variable that holds it at the end of an epoch; negated, if that one rises."""
    loop = epoch_loop(training)
    assert loop and isinstance(loop.moment.statement, ast.For | ast.AsyncFor | ast.While)
    found: dict[frozenset[Value], str] = {}
    for name in _assigned_each_turn(loop.moment.statement.body):
        value = at.scope.lookup(name, at.time)
        if not value or isinstance(value.root, Table) or _remembers(value, loop):
            continue
        losses = measured_losses(training, value, loop)
        sign = _direction(value, losses) if losses else 0
        if sign and ((sign > 0 and _is_plain(value, losses)) or frozenset(losses) not in found):
            found[frozenset(losses)] = name if sign > 0 else f"-{name}"
    if len(found) == 1:
        return found.popitem()[1]
    trouble = (
        f"{' and '.join(found.values())} could each be it"
        if found
        else "no variable holds a loss that is measured in every epoch and not trained on"
    )
    raise Refusal(
        "cannot tell which is the validation loss",
        loop.moment.place,
        trouble,
        "Work it out in the loop, or name it with --set metric=EXPRESSION.",
    )


def stops_on_validation(training: TrainingLoop) -> Place | None:
    """Where the run already ends on how its validation loss goes."""
    loop = epoch_loop(training)
    for leaving in training.program.trace.exits:
        path = leaving.moment.path
        if loop and leaving.moment.live and loop in leaving.loops:
            tests = [each.value for each in path[path.index(loop) :] if each.kind == "branch"]
            if any(_hangs_on_validation(training, test, loop) for test in tests):
                return leaving.moment.place
    return None


def _hangs_on_validation(training: TrainingLoop, test: Value, loop: Frame) -> bool:
    counted = (part for part in sources(test) if isinstance(part, Counter) and part.loop is loop)
    ticks = [tick for counter in counted for tick in counter.ticks]
    reasons = [frame.value for at, _ in ticks for frame in at.path if frame.kind == "branch"]
    reasons += [chosen for _, new in ticks if (chosen := getattr(new.root, "test", None))]
    return any(measured_losses(training, each, loop) for each in (test, *reasons))


def _assigned_each_turn(block: list[ast.stmt]) -> list[str]:
    names = []
    for statement in block:
        if isinstance(statement, ast.With):
            names += _assigned_each_turn(statement.body)
        elif isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            names += [node.id for node in stored if isinstance(node.ctx, ast.Store)]
    return names


def _remembers(value: Value, loop: Frame) -> bool:
    """Whether it carries over from the epoch before, as the best loss so far does."""
    return any(isinstance(part, Counter) and part.loop is loop for part in sources(value))


def _is_plain(value: Value, losses: set[Value]) -> bool:
    """Whether it is a sum or a mean, and no comparison, perplexity or message."""
    return bool(as_op(value, "Add", "Div", "float")) or value.root in losses


def _direction(value: Value, losses: set[Value], depth: int = 12) -> int:
    """1 if the value grows with the losses, -1 if it falls, and 0 if it does both or neither."""
    root = value.root
    if isinstance(root, Op) and root.name in _COMPARISONS:
        return 0
    if root in losses or not depth:
        return 1
    parts = [new for _, new in root.ticks] if isinstance(root, Counter) else []
    if isinstance(root, Choice | Table):
        parts = list(root.leaves) if isinstance(root, Choice) else root.values()
    elif isinstance(root, Call | Op):
        parts = list(root.operands) if isinstance(root, Op) else [root.callee, *root.arguments]
    name = getattr(root, "short_name", "") or getattr(root, "name", "")
    signs = set()
    for position, part in enumerate(parts):
        if any(new.root is root for _, new in getattr(part.root, "ticks", ())):
            continue  # a sum's own past
        if not losses.isdisjoint(sources(part)):
            flips = name in ("USub", "neg") or (name in ("Sub", "Div") and position == 1)
            flips ^= name in ("Mult", "Div") and any((each.number or 0) < 0 for each in parts)
            signs.add(_direction(part, losses, depth - 1) * (-1 if flips else 1))
    return signs.pop() if len(signs) == 1 else 0 if signs else 1

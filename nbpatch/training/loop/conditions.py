"""What kind of test stands between the head of a loop and its optimizer step."""

from __future__ import annotations

import ast

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import compute, counters, sources, unknown_leaves, walk
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import (
    UNKNOWN,
    Call,
    Choice,
    Counter,
    Op,
    Ref,
    Value,
    as_call,
    as_op,
    signature,
)
from nbpatch.training.loop.counts import initial_value
from nbpatch.training.sizes import measured_by

FAILURE_CHECKS = {"isnan", "isinf", "isfinite"}
SOME_TURNS = (0, 1, 2, 3, 5, 7, 60, 997, 10**9 + 7)


def open_tests(moment: Moment, loop: Frame) -> list[Frame]:
    """The undecided tests in a loop that a moment depends on, but for those that end the loop."""
    return [
        frame
        for frame in moment.path[moment.path.index(loop) :]
        if frame.kind == "branch"
        and truth(frame.value) is None
        and (frame.taken or not leaves_loop(frame, loop))
    ]


def leaves_loop(branch: Frame, loop: Frame) -> bool:
    """Whether this is `if ...: break`, or a `return` from the function that holds the loop."""
    statement = branch.moment.statement
    last = statement.body[-1] if isinstance(statement, ast.If) else None
    if isinstance(last, ast.Return):
        inner = [loop, *(each for each in branch.moment.loops if loop in each.moment.path)]
        return any(each.moment.scope is branch.moment.scope for each in inner)
    return isinstance(last, ast.Break)


def is_fixed(value: Value, loop: Frame) -> bool:
    """Whether a value is settled before the loop starts, and so the same in every turn."""
    leaves = unknown_leaves([value]).values()
    return all(_is_old(group[0].root, loop) for group in leaves) and not is_assigned(value, loop)


def is_assigned(value: Value, loop: Frame) -> bool:
    """Whether a formula reads a member of an external object that the loop assigns."""
    members = filter(None, (as_op(part, "attr", "item") for part in walk([value])))
    return any(
        (signature(owner), key.known) in loop.assigned or is_assigned(owner, loop)
        for owner, key in (member.operands for member in members)
    )


def _is_old(root: Value, loop: Frame) -> bool:
    if isinstance(root, Counter):
        return root.loop in loop.moment.path
    if isinstance(root, Op) and root.name in ("attr", "item", "isinstance"):
        return all(is_fixed(operand, loop) for operand in root.operands)
    if isinstance(root, Op) and not (root.moment and root.moment.time < loop.moment.time):
        sized = as_call(root.operands[0]) if root.name == "len" else None
        return bool(sized and sized.short_name == "DataLoader" and _is_old(sized, loop))
    if isinstance(root, Call) and root.time > loop.moment.time:
        return root.name.startswith(("torch.cuda.is_", "torch.distributed.", "hasattr"))
    return isinstance(root, Ref) or not root.moment or root.moment.time < loop.moment.time


def outcome_from_scratch(test: Value) -> bool | None:
    """How a test comes out in every turn of a run that resumes from no checkpoint, if alike."""
    choices = (part for part in walk([test]) if isinstance(part, Choice) and part.root is part)
    starts = {part: start.number for part in choices if (start := initial_value(part)) is not part}
    firsts = {each: initial_value(each.start).number or 0 for each in counters(test)}
    outcomes = [
        compute(test, starts | {counter: first + turn for counter, first in firsts.items()})
        for turn in SOME_TURNS
    ]
    alike = {None if each is UNKNOWN else bool(each) for each in outcomes}
    return alike.pop() if len(alike) == 1 else None


def is_restored(value: Value) -> bool:
    """Whether a value is read from a checkpoint."""
    return any(isinstance(part, Call) and part.name == "torch.load" for part in sources(value))


def checks_for_failure(test: Value) -> bool:
    """Whether a test looks for a loss that is not finite, or for a batch that did not load."""
    if missing := as_op(test, "Is", "IsNot"):
        return missing.operands[1].known is None
    unequal = as_op(test, "NotEq", "Eq")
    if unequal and unequal.operands[0].root is unequal.operands[1].root:
        return True
    parts = sources(test, lambda root: isinstance(root, Call) and not root.receiver)
    return any(getattr(part, "short_name", "") in FAILURE_CHECKS for part in parts)


def checks_batch_size(test: Value, loop: Frame) -> bool:
    """Whether a test compares the size of the batch with a fixed number."""
    comparison = as_op(test, "Lt", "LtE", "Gt", "GtE", "Eq", "NotEq")
    varying = (
        [each for each in comparison.operands if not is_fixed(each, loop)] if comparison else []
    )
    measured = measured_by(varying[0]) if len(varying) == 1 else None
    if not measured or is_fixed(measured, loop):
        return False  # such as a replay buffer
    return any(as_op(part, "element") for part in sources(measured))

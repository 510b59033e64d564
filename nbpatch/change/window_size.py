"""Giving a loop that accumulates gradients another size of window.

A size that has no name is written out wherever it is needed, and so is its last remainder.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Const, NewLiteral, Op, Value, as_op
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.optimizer_use import Window
from nbpatch.training.loop.schedules import schedulers_of, ticks_of
from nbpatch.training.loop.training_loop import TrainingLoop


def follow_window(training: TrainingLoop, window: Window, new: NewLiteral, editor: Editor) -> None:
    """Change the other numbers in the tests on a window, such as those of a flush."""
    old, size = window.size.number, new.number
    if not (old and size) or old == size:
        return
    own = (as_op(part, "Mod") for part in walk([window.frame.value]))
    counted = {name for remainder in own if remainder for name in _names(remainder.operands[0])}
    parts = list(walk(_tests(training)))
    remainders = [
        part
        for part in parts
        if isinstance(part, Op)
        and part.name == "Mod"
        and part.operands[1].number == old
        and (counted & _names(part.operands[0]) or as_op(part.operands[0], "len"))
    ]
    for divisor in (remainder.operands[1] for remainder in remainders):
        if isinstance(divisor, Const):
            editor.replace(divisor, new.text)
    for comparison in filter(None, (as_op(part, "Eq", "NotEq") for part in parts)):
        left, right = comparison.operands
        if left.root in remainders:
            _follow_remainder(right, window, int(size), editor)


def _follow_remainder(wanted: Value, window: Window, size: int, editor: Editor) -> None:
    """The last turn of a window stays the last."""
    is_derived = not isinstance(window.size, Const) and window.size.root in walk([wanted])
    if is_derived or wanted.number == 0:
        return
    if wanted.number is not None and wanted.number + 1 == window.size.number:
        editor.replace(wanted, str(size - 1))
    elif wanted.number is None or wanted.number >= size:
        raise Refusal(
            "cannot tell where the new windows should end",
            wanted.place,
            f"the old ones end at a remainder of {wanted.text}",
            "Make the change by hand.",
        )


def _tests(training: TrainingLoop) -> Iterator[Value]:
    """Those that a step, or what goes with one, depends on."""
    program, sites = training.program, training.clipping.sites
    calls = [call for site in sites for call in (site.update.call, *site.clips)]
    for use in training.uses:
        others = (*program.calls("zero_grad"), *ticks_of(program, schedulers_of(program, use)))
        calls += [call for call in others if use.during(call.moment)]
    return (frame.value for call in calls for frame in call.moment.path if frame.kind == "branch")


def _names(value: Value) -> set[str]:
    nodes = ast.walk(value.node) if value.node else ()
    return {node.id for node in nodes if isinstance(node, ast.Name)}

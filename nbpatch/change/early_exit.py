"""Keep later code right when a run may stop before its last epoch."""

from __future__ import annotations

from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Call, Op, Table, Value
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.structure import epoch_loop
from nbpatch.training.run import Run


def fit_axes_to_histories(run: Run, editor: Editor) -> None:
    """`plot(range(EPOCHS), history)` gets an axis that is as long as the history."""
    loop = epoch_loop(run.own_loop())
    epochs = _ends(unwrap(loop.value)) if loop else None
    if not (loop and epochs):
        return
    for call in run.program.between(loop.moment.end, float("inf")):
        given = call.arguments
        if call.short_name == "DataFrame" and given and isinstance(given[0].root, Table):
            given = given[0].root.values()
        grown = (each for each in given if isinstance(each.root, Table) and each.root.open)
        history = next((each for each in grown if each.text), None)
        for axis in given if history and call.package not in ("", "builtins") else ():
            ends = _ends(axis)
            if not (history and ends and _is_fixed_by(ends, epochs)):
                continue
            if ends[0] not in (0, 1) or not axis.node:
                why, advice = "this expects every epoch", "Use the history's length, and try again."
                raise Refusal("the run cannot stop early", call.place, why, advice)
            size = f"len({history.text})"
            editor.replace(axis, f"range(1, {size} + 1)" if ends[0] else f"range({size})")


def _ends(value: Value) -> tuple[float | None, Value] | None:
    """The first number and the stop of a `range`, a list of one, or an `arange`."""
    root = value.root
    if isinstance(root, Op) and root.name == "list" and root.operands:
        return _ends(root.operands[0])
    parts = root.operands if isinstance(root, Op) and root.name == "range" else ()
    parts = tuple(root.args) if isinstance(root, Call) and root.short_name == "arange" else parts
    if not parts:
        return None
    return (parts[0].number, parts[1]) if parts[1:] else (0, parts[0])


def _is_fixed_by(axis: tuple[float | None, Value], epochs: tuple[float | None, Value]) -> bool:
    """Whether the axis has a point for each epoch, and does not count the history itself."""
    if any(isinstance(part.root, Op) and part.root.name == "len" for part in walk([axis[1]])):
        return False
    sizes = [stop.number and stop.number - (first or 0) for first, stop in (axis, epochs)]
    if all(sizes):
        return sizes[0] == sizes[1]
    ours, theirs = (
        {p.root for p in walk([stop]) if p.number is None} for _, stop in (axis, epochs)
    )
    return bool(ours & theirs)

"""Doubts that a hand-written loop will run for as long as its new decay lasts."""

from __future__ import annotations

import ast

from nbpatch.analysis.values import as_op
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.notebook.outputs import saved_outputs
from nbpatch.training.loop.counts import Length
from nbpatch.training.loop.interruptions import jumps_of
from nbpatch.training.loop.optimizer_use import OptimizerUse
from nbpatch.training.program import Program


def check_span(program: Program, use: OptimizerUse, length: Length, editor: Editor) -> None:
    starts = sorted({use.loops(each.moment)[0].moment.at_depth(0).place for each in use.phases})
    for later in starts[1:]:
        editor.warn(later, "the same optimizer trains on here, so the decay spans this too.")
    if not length.exact:
        return
    if len({start.cell for start in starts}) > 1:
        _check_none_failed(program, starts)
    outer, *inner = use.loops(use.main.moment)
    factors = as_op(length.steps, "Mult") if inner and length.per_epoch else None
    if factors and any(jumps_of(outer.moment.statement, ast.Break)):
        warn_of_early_stop(outer.moment.place, program.sizes.number(factors.operands[0]), editor)


def warn_of_early_stop(place: Place | None, epochs: float | None, editor: Editor) -> None:
    """`range(1000)` with early stopping says nothing of how long the run will be."""
    spanned = f"{epochs:,.0f} epochs" if epochs else "every epoch"
    editor.warn(
        place,
        f"the decay spans {spanned}, and this can stop the run early. If it stops much sooner, "
        "give the real length with --set total_steps=N.",
    )


def _check_none_failed(program: Program, starts: list[Place]) -> None:
    """Of several tries at training, one that raised may well raise again, and take no step."""
    outputs = saved_outputs(program.document)
    for start in starts:
        error = outputs[start.cell].error if start.cell in outputs and not start.module else None
        if error and error.name != "KeyboardInterrupt":
            raise Refusal(
                "cannot tell how long the run is",
                start,
                f"several cells train with one optimizer, and this one last ended in {error.name}",
                "Mend it and clear its output, or give the length with --set total_steps=N.",
            )

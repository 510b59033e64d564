"""Where a value is written, and which of its other uses should follow a new value."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.uses import Use
from nbpatch.analysis.values import (
    Call,
    Default,
    Function,
    Instance,
    Omitted,
    Value,
    as_op,
)
from nbpatch.training.known.functions import only_reports
from nbpatch.training.program import Program


def trail(value: Value) -> list[Value]:
    """The trail, which goes on through a mere conversion of a number."""
    hops = list(value.hops())
    cast = as_op(value, "float", "int")
    return (
        hops + trail(cast.operands[0])
        if cast and cast.operands[0].number == cast.number is not None
        else hops
    )


def written_at(hop: Value) -> tuple[ast.AST | None, Moment | None]:
    """The expression behind a hop, or the call that leaves it out."""
    if isinstance(hop, Default):
        return hop.call.node, hop.call.moment
    return (hop.call_node, hop.call_moment) if isinstance(hop, Omitted) else (hop.node, hop.moment)


def follows(program: Program, use: Use, own: Iterable[Value]) -> bool:
    """Whether another use of a setting should take the new value too."""
    if not isinstance(use.by, Call):
        return use.label in ("lr", "initial_lr")
    if only_reports(use.by) or any(
        use.by is each.call for each in program.library.schedulers.values()
    ):
        return True
    if any(_is_optimizers_own(program, frame.value) for frame in use.by.moment.path):
        return True  # the update rule of an optimizer class that the file defines
    twins = (mine for value in own for mine in program.uses.direct(value))
    return any(_same_role(use, mine) for mine in twins)


def _is_optimizers_own(program: Program, method: Value) -> bool:
    made = (each.root for each in program.library.optimizers.values())
    classes = (
        cls for each in made if isinstance(each, Instance) and each.cls for cls in each.cls.lineage
    )
    return isinstance(method, Function) and any(cls is method.owner for cls in classes)


def _same_role(use: Use, mine: Use) -> bool:
    if not (isinstance(use.by, Call) and isinstance(mine.by, Call)):
        return False
    is_keyword = isinstance(use.label, str)
    return use.label == mine.label and (is_keyword or use.by.short_name == mine.by.short_name)

"""Whether a program may train in several processes, and what that does to its counts."""

from __future__ import annotations

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Value, as_op
from nbpatch.training.program import Program


def may_be_several(program: Program) -> bool:
    """A script may be started by any launcher. A notebook has to say so."""
    if launches := program.calls("notebook_launcher"):
        return any(call.argument_or("num_processes", 2, None).number != 1 for call in launches)
    sources = (unit.source for unit in program.trace.units)
    is_said = any("num_processes" in each or "%%writefile" in each for each in sources)
    return is_said or program.document.path.suffix == ".py"


def times_shared_out(program: Program, count: Value) -> list[int]:
    """When each loader whose length a count is made from is shared out among the processes."""
    lengths = filter(None, (as_op(part, "len") for part in walk([count])))
    loaders = (root for each in lengths for root in each.operands[0].alternatives)
    return [program.library.prepared[root] for root in loaders if root in program.library.prepared]

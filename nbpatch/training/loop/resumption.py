"""How a hand-written loop resumes: what it loads, and how many turns it then passes over."""

from __future__ import annotations

import ast

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.numeric import compute, walk
from nbpatch.analysis.values import Call, Choice, Value
from nbpatch.training.loop.structure import index_of
from nbpatch.training.program import Program


def loads_of(program: Program, holder: Value) -> list[Call]:
    return [
        call
        for call in program.calls("load_state_dict")
        if call.args and call.receiver and holder.root in call.receiver.alternatives
    ]


def turns_done(loop: Frame) -> str | None:
    """Code for the turns that a resumed run has behind it, to stand just above the loop."""
    statement, index = loop.moment.statement, index_of(loop)
    if not (index and isinstance(statement, ast.For)):
        return None
    name, start = index[0], index[1].start
    match statement.body[0]:
        case ast.If(ast.Compare(ast.Name(left), [ast.Lt()], [first]), [ast.Continue()]):
            if left == name and isinstance(start.number, int):
                return _less(ast.unparse(first), start.number)
    is_written_here = start.node in set(ast.walk(statement.iter))
    if not is_written_here or isinstance(start.node, ast.Constant):
        return None
    return None if (fresh := _when_fresh(start)) is None else _less(start.text, fresh)


def _when_fresh(start: Value) -> int | None:
    """The loop's first index where there is no checkpoint."""
    found = {start.number}
    for choice in (hop for part in walk([start]) for hop in part.hops() if isinstance(hop, Choice)):
        arms = (leaf.number for arm in (choice.yes, choice.no) for leaf in arm.alternatives)
        found |= {compute(start, {choice.root: arm}) for arm in arms if arm is not None}
    firsts = [each for each in (0, 1) if each in found]
    return firsts[0] if len(firsts) == 1 else None


def _less(code: str, number: int) -> str:
    return f"{code} - {number}" if number else code

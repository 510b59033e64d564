"""What in a loop gets in the way of saving it and going on later."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.numeric import same
from nbpatch.analysis.values import Call
from nbpatch.training.program import Program


def jumps_of(loop: ast.AST, kind: type[ast.Break | ast.Continue]) -> Iterator[ast.stmt]:
    """Those that belong to this loop, and not to one inside it."""
    for node in ast.iter_child_nodes(loop):
        if isinstance(node, kind):
            yield node
        elif not isinstance(node, ast.For | ast.While):
            yield from jumps_of(node, kind)


def emptied_logs(program: Program, loop: Frame) -> Iterator[Call]:
    """Files that are started afresh ahead of the loop, and that it then adds to."""
    inside = program.within(loop.moment)
    given = (each for call in inside for each in (call.receiver, *call.arguments) if each)
    reached = {value.root for value in given}
    # Such as the file of a `csv.writer`.
    reached |= {each.root for made in reached if isinstance(made, Call) for each in made.arguments}
    opened = [call for call in program.calls("open") if call.name == "open" and call.args]
    appended = [call for call in opened if call in inside and _has_mode(call, "a")]
    for call in opened:
        if call.time < loop.moment.time and _has_mode(call, "w"):
            path = call.args[0]
            is_reopened = any(path.text == each.args[0].text for each in appended)
            if call in reached or is_reopened or any(same(path, x.args[0]) for x in appended):
                yield call


def _has_mode(call: Call, letter: str) -> bool:
    mode = call.argument_or("mode", 1, "r").known
    return isinstance(mode, str) and letter in mode

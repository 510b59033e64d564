"""What a loop sets up in certain turns, and no saved state would bring back."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.trace import Write
from nbpatch.analysis.values import UNKNOWN, Call, Function, Instance, Value
from nbpatch.model.errors import Refusal
from nbpatch.training.program import Program

# These are in a checkpoint, or do not last.
_PASSING = ("lr", "requires_grad", "grad", "data")
_UNREPEATABLE = re.compile(r"\w*save\w*|backward|step|write\w*|dump|log")


def staged_changes(
    program: Program, loop: Frame, index: str, saved: Collection[str]
) -> list[ast.If]:
    """Blocks such as `if epoch == 5: loader = ...`, which a resumed run has to go through again."""
    statement = loop.moment.statement
    assert isinstance(statement, ast.For)
    staged = []
    for block in (each for each in statement.body if isinstance(each, ast.If)):
        rest = [each for each in statement.body if each is not block]
        varying = _names(rest, ast.Store) - _names([block], ast.Store)
        tested = _names([block.test], ast.Load)
        if index not in tested or tested & varying:
            continue
        if not (_lasts(program, loop, block, rest, saved) or _changes_mode(program, loop, block)):
            continue
        calls = program.within(loop.moment)
        names = (call.short_name for call in calls if _is_in(call.moment, block))
        own = _names([block], ast.Load) & varying
        jumps = any(isinstance(n, ast.Break | ast.Continue | ast.Return) for n in ast.walk(block))
        if own or jumps or any(map(_UNREPEATABLE.fullmatch, names)):
            raise Refusal(
                "cannot repeat what this sets up when the run resumes",
                loop.moment.unit.place(block),
                "it also does work that belongs to one turn",
                "Give the setup an `if` of its own, and try again.",
            )
        staged.append(block)
    return staged


def compounded_attributes(loop: Frame) -> list[str]:
    """As in `model.temperature *= 0.9`, of objects that are there before the loop."""
    statement = loop.moment.statement
    changed = (node.target for node in ast.walk(statement) if isinstance(node, ast.AugAssign))
    attributes = (each for each in changed if getattr(each, "attr", "lr") not in _PASSING)
    local = _names([statement], ast.Store)
    lasting = (each for each in attributes if local.isdisjoint(_names([each], ast.Load)))
    return list(dict.fromkeys(map(ast.unparse, lasting)))


def _lasts(
    program: Program, loop: Frame, block: ast.If, rest: list[ast.stmt], saved: Collection[str]
) -> bool:
    """Whether it gives later turns a new object, or an object a new setting, that is not saved."""
    read = _names(rest, ast.Load) - _names(rest, ast.Store)
    for moment, value in program.trace.assignments:
        is_here = moment.scope is loop.moment.scope and _is_in(moment, block)
        for target in getattr(moment.statement, "targets", ()) if is_here else ():
            is_new = getattr(target, "id", "") in read and _is_object(value)
            is_setting = getattr(target, "attr", "lr") not in _PASSING
            if (is_new or is_setting) and ast.unparse(target) not in saved:
                return True
    writes = (each for each in program.trace.writes if _is_in(each.moment, block))
    return any(map(_is_setting, writes))


def _is_setting(write: Write) -> bool:
    targets = getattr(write.moment.statement, "targets", ())
    is_attribute = any(getattr(target, "attr", "") == write.key for target in targets)
    return is_attribute and write.key not in _PASSING and write.value.known is not UNKNOWN


def _changes_mode(program: Program, loop: Frame, block: ast.If) -> bool:
    """Whether it only switches layers to evaluation, and nothing switches them back."""
    inside = [call for call in program.calls("eval", "train") if loop in call.moment.path]
    is_only = all(call.short_name == "eval" and _is_in(call.moment, block) for call in inside)
    return is_only and {call.moment.statement for call in inside} >= {*block.body}


def _is_object(value: Value) -> bool:
    root = value.root
    return isinstance(root, Instance | Function) or (isinstance(root, Call) and root.is_object)


def _is_in(moment: Moment, block: ast.If) -> bool:
    return any(frame.moment.statement is block for frame in moment.path)


def _names(trees: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}

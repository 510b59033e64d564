"""Running statements."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, Literal

from nbpatch.analysis import (
    aliases,
    assignments,
    calls,
    classes,
    deferral,
    effects,
    expressions,
    functions,
    hooks,
    loops,
    magics,
    members,
    recovery,
)
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.operators import operate, truth
from nbpatch.analysis.trace import Exit
from nbpatch.analysis.values import Arguments, Class, Const, Value

# How a block is certain to end, or None if it may run on.
Flow = Literal["return", "break", "continue", "raise"] | None
EXITS = (ast.Return, ast.Break, ast.Continue, ast.Raise)
SHOWS = re.compile(r"print\(|(?:plt|sns|fig|axe?s?\d?)[.\[]")
NAMES = re.compile(r"(?<![\w.])[^\W\d]\w*|:=|(?<=file)=")
# Words with which even a `print` changes something. The `=` is that of `file=`.
REFLECTIVE = {":=", "=", "exec", "eval", "globals", "locals", "vars", "yield"}
MOST_NESTED_GUARDS = 40
MATCHED = "it depends on a match statement"
RAISED = "making an exception may change it"


def run_block(machine: Machine, block: Sequence[ast.stmt]) -> Flow:
    for index, statement in enumerate(block):
        moment = machine.begin(statement)
        if type(statement) is ast.If:
            guards = _guards_the_rest(machine, statement)
            flow = _if(machine, statement, block[index + 1 :] if guards else ())
        else:
            guards, flow = False, HANDLERS.get(type(statement), _nothing)(machine, statement)
        if machine.due and machine.possible:
            deferral.catch_up(machine)
        moment.end = machine.time
        if machine.raising:
            machine.raising, flow = False, "raise"
        if flow or guards:
            return flow
    return None


def _guards_the_rest(machine: Machine, node: ast.If) -> bool:
    """After `if x: continue`, the rest of the block is in effect the `else`."""
    leaves = isinstance(node.body[-1], EXITS) and not isinstance(node.body[-1], ast.Raise)
    return leaves and len(machine.path) < MOST_NESTED_GUARDS


def _if(machine: Machine, node: ast.If, rest: Sequence[ast.stmt]) -> Flow:
    test = expressions.evaluate(machine, node.test)
    hooks.escape(machine, test.root)
    return branch(
        machine,
        test,
        lambda: run_block(machine, node.body),
        lambda: run_block(machine, [*node.orelse, *rest]),
    )


def branch(machine: Machine, test: Value, yes: Callable[[], Flow], no: Callable[[], Flow]) -> Flow:
    decided, first, second = machine.fork(test, yes, no)
    if decided is not None:
        return first if decided else second
    if first is None or second is None:
        return None
    return min(first, second, key=("continue", "break", "return", "raise").index)


def _expression(machine: Machine, node: ast.Expr) -> None:
    # Much of a notebook only shows things, which changes nothing that it does not name.
    shows = SHOWS.match(machine.unit.lines[node.lineno - 1], node.col_offset)
    if shows and not _any_matters(machine, _names_in(machine.unit.source_of(node))):
        machine.risks += 1
    else:
        expressions.evaluate(machine, node.value)


@lru_cache(maxsize=4096)
def _names_in(code: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(NAMES.findall(code)))


def _any_matters(machine: Machine, names: tuple[str, ...]) -> bool:
    roots: list[Value] = []
    for name in names:
        if scope := machine.scope.holder(name):
            roots += scope.current[name].alternatives
        elif name in REFLECTIVE:
            return True
    return any(map(machine.library.tracks, roots)) or bool(aliases.aliased(machine, roots))


def _jump(machine: Machine, kind: Literal["return", "break", "continue"]) -> Flow:
    if kind != "break":
        machine.trace.skips.append(machine.moment)
    if machine.possible:
        machine.jumps.append((kind, machine.time))
    return kind


def _return(machine: Machine, node: ast.Return) -> Flow:
    value = expressions.evaluate(machine, node.value) if node.value else Const(None)
    if machine.stack:
        activation = machine.stack[-1]
        activation.returns.append((machine.moment, value))
        inner = machine.path[machine.path.index(activation.frame) :]
        if left := tuple(frame for frame in inner if frame.kind == "loop"):
            machine.trace.exits.append(Exit(left, machine.moment))
    return _jump(machine, "return")


def _break(machine: Machine, node: ast.Break) -> Flow:
    innermost = [frame for frame in machine.path if frame.kind in ("loop", "turn")][-1:]
    machine.trace.exits.append(Exit(tuple(innermost), machine.moment))
    return _jump(machine, "break")


def _assert(machine: Machine, node: ast.Assert) -> Flow:
    holds = truth(expressions.evaluate(machine, node.test))
    machine.risks += not holds
    return "raise" if holds is False and not machine.stack else None


def _raise(machine: Machine, node: ast.Raise) -> Flow:
    machine.risks += 1
    if node.exc and any(frame.kind in ("try", "with") for frame in machine.path):
        deferral.rehearse(machine, partial(_make_exception, machine, node.exc), RAISED, False)
    return "raise"


def _make_exception(machine: Machine, node: ast.expr) -> None:
    made = expressions.evaluate(machine, node)
    if isinstance(made.root, Class):
        calls.call(machine, made, Arguments([]))


def _match(machine: Machine, node: ast.Match) -> Flow:
    subject = expressions.evaluate(machine, node.subject)

    def cases(remaining: list[ast.match_case]) -> Flow:
        if not remaining:
            return None
        case = remaining[0]
        test: Value = machine.unknown(MATCHED)
        options = case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
        literals = [option.value for option in options if isinstance(option, ast.MatchValue)]
        if len(literals) == len(options) and not case.guard:
            values = (expressions.evaluate(machine, literal) for literal in literals)
            test = operate("In", subject, machine.table("list", enumerate(values)))
        elif isinstance(case.pattern, ast.MatchAs) and not (case.guard or case.pattern.pattern):
            test = Const(True)
        # A pattern binds its names, and its guard is run, even if the case is then passed over.
        with nullcontext() if test.known is True else effects.MayNotRun(machine, MATCHED):
            for part in ast.walk(case.pattern):
                if name := getattr(part, "name", None) or getattr(part, "rest", None):
                    captured = effects.any_of(machine, [subject], MATCHED)
                    members.set_variable(machine, name, subject if test.known is True else captured)
            if case.guard:
                expressions.evaluate(machine, case.guard)
        return branch(
            machine, test, lambda: run_block(machine, case.body), lambda: cases(remaining[1:])
        )

    return cases(node.cases)


def _declare(machine: Machine, node: ast.Global | ast.Nonlocal) -> None:
    scope = machine.scope
    for name in node.names:
        enclosing = scope.parent.holder(name) if scope.parent else None
        if isinstance(node, ast.Nonlocal):  # its function may not have bound it yet
            scope.outer[name] = (
                (enclosing.parent and enclosing if enclosing else None) or scope.parent or scope
            )
        elif scope.parent:
            scope.outer[name] = scope.module


def _function(machine: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    members.set_variable(machine, node.name, functions.define(machine, node))


def _nothing(machine: Machine, node: ast.stmt) -> None:
    return None


HANDLERS: dict[type, Callable[[Machine, Any], Flow]] = {
    ast.Assign: lambda machine, node: assignments.run_assign(machine, node),
    ast.AnnAssign: lambda machine, node: assignments.run_assign(machine, node),
    ast.AugAssign: lambda machine, node: assignments.run_augment(machine, node),
    ast.Expr: _expression,
    ast.Return: _return,
    ast.Break: _break,
    ast.Continue: lambda machine, node: _jump(machine, "continue"),
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.With: lambda machine, node: recovery.run_with(machine, node),
    ast.AsyncWith: lambda machine, node: recovery.run_with(machine, node),
    ast.Try: lambda machine, node: recovery.run_try(machine, node),
    ast.TryStar: lambda machine, node: recovery.run_try(machine, node),
    ast.Match: _match,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
    ast.Delete: lambda machine, node: assignments.run_delete(machine, node),
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: lambda machine, node: classes.define_class(machine, node),
    ast.For: lambda machine, node: loops.run_for(machine, node),
    ast.AsyncFor: lambda machine, node: loops.run_for(machine, node),
    ast.While: lambda machine, node: loops.run_while(machine, node),
    ast.Import: lambda machine, node: machine.modules.run_import(machine, node),
    ast.ImportFrom: lambda machine, node: machine.modules.run_import_from(machine, node),
    ast.Pass: lambda machine, node: magics.run(machine, node),
}

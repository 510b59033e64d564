"""Where statements go in a training loop, and how they get the names that they need there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.operators import truth
from nbpatch.analysis.statements import EXITS
from nbpatch.analysis.values import Call, Function
from nbpatch.change.docstrings import document_parameter
from nbpatch.change.editor import Editor
from nbpatch.edit.edits import AddArgument, AddParameter, Replace, Span
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.optimizer_use import OptimizerUse, StepCall
from nbpatch.training.loop.training_loop import find_loops
from nbpatch.training.program import Program


def above_shared_epoch(program: Program, use: OptimizerUse) -> Moment:
    """Where a run starts; for a run of one epoch, above a function that others call each epoch."""
    made = use.optimizer.root.moment
    calls = [f for f in use.start.path if f.kind == "call" and not (made and f in made.path)]
    others = (each for loop in find_loops(program) for each in loop.uses) if calls else ()
    inside = (frame for each in others for frame in each.main.moment.path[len(each.start.path) :])
    repeated = {frame.value.node for frame in inside if frame.kind == "call"}
    return next((frame.moment for frame in calls if frame.value.node in repeated), use.start)


def after_update(
    use: OptimizerUse, others: Sequence[OptimizerUse] = ()
) -> Iterator[tuple[StepCall, Moment]]:
    """The statements after which an update is complete: one for both arms of `if scaler:`."""
    seen: set[tuple[ast.stmt, tuple[Frame, ...]]] = set()
    for update in use.sites:
        moment = _past_both_arms(use, update)
        moment = _past_other_optimizers(use, moment, others)
        block = moment.unit.block(moment.statement)
        following = block[block.index(moment.statement) + 1 :][:1]
        if following and update.scaler and _calls(following[0], f"{update.scaler.text}.update"):
            moment = replace(moment, statement=following[0])
        if (moment.statement, moment.path) not in seen:
            seen.add((moment.statement, moment.path))
            yield update, moment


def past_schedulers(use: OptimizerUse, moment: Moment, others: Sequence[OptimizerUse]) -> Moment:
    """Schedulers of optimizers that are stepped together go in those optimizers' order."""
    block = moment.unit.block(moment.statement)
    rivals = list(others[: others.index(use)]) if use in others else []
    for statement in block[block.index(moment.statement) + 1 :][: len(rivals)]:
        if not re.fullmatch(r"\w*scheduler\w*\.step\(\)", ast.unparse(statement)):
            break
        moment = replace(moment, statement=statement)
    return moment


def _past_other_optimizers(
    use: OptimizerUse, moment: Moment, others: Sequence[OptimizerUse]
) -> Moment:
    """The whole `for optimizer in optimizers:`, where one statement steps each in turn."""
    steps = [each.moment for other in others if other is not use for each in other.live]
    for step in (each for each in steps if each.statement is moment.statement):
        depth = step.shared_depth(moment)
        frames = moment.path[depth:]
        if not frames or frames[0].kind != "turn":
            continue
        if any(f.kind == "loop" or (f.kind == "branch" and truth(f.value) is None) for f in frames):
            raise Refusal(
                "cannot give each optimizer a scheduler of its own",
                moment.place,
                "this one statement steps several optimizers, each at its own times",
                "Train one model after the other, or make the change by hand.",
            )
        return frames[0].moment
    return moment


def _past_both_arms(use: OptimizerUse, update: StepCall) -> Moment:
    moment = update.moment
    for depth in reversed(range(len(moment.path))):
        frame = moment.path[depth]
        if frame.kind != "branch" or frame.moment.scope is not update.moment.scope:
            break
        others = (each.moment for each in use.sites if each.moment.excludes(update.moment))
        choice = frame.moment.statement
        is_if = (
            isinstance(choice, ast.If) and choice.orelse and not isinstance(choice.body[-1], EXITS)
        )
        if not (is_if and any(other.shared_depth(update.moment) == depth for other in others)):
            break
        moment = frame.moment
    return moment


def _calls(statement: ast.stmt, callee: str) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and ast.unparse(call.func) == callee


def past_calls(use: OptimizerUse, moment: Moment) -> Moment:
    """The statement that calls a function, where each call makes exactly this one update."""
    while moment.path and (frame := moment.path[-1]).kind == "call":
        function, caller = frame.value.node, frame.moment.statement
        is_plain = isinstance(caller, ast.Expr | ast.Assign) and caller.value is frame.node
        leaves = (n for n in ast.walk(function or caller) if isinstance(n, ast.Return | ast.Yield))
        is_sure = all(node.lineno > moment.statement.lineno for node in leaves)
        is_alone = sum(frame in each.moment.path for each in use.updates) == 1
        if not (is_plain and is_sure and is_alone):
            break
        moment = frame.moment
    return moment


def pass_down(
    editor: Editor, defined: Moment, used: Moment, name: str, update: StepCall, kind: str = ""
) -> bool:
    """Make a new variable reach a statement in a function. True if it became a parameter there.

    `kind` is the full name of its class, for a function whose parameters have annotations.
    """
    optimizer = update.optimizer.node
    while isinstance(optimizer, ast.Attribute):
        optimizer = optimizer.value
    holder = next(
        (
            scope
            for scope in used.scope.chain()
            if scope.get(getattr(optimizer, "id", ""), used.time)
        ),
        None,
    )
    if used.scope is defined.scope or holder is defined.scope:
        return False
    parameter = name.rpartition(".")[2]
    for frame in used.path[used.shared_depth(defined) :]:
        function = frame.value
        if frame.kind != "call":
            continue
        if not (isinstance(function, Function) and isinstance(frame.node, ast.Call)):
            raise Refusal(
                f"cannot pass {name} to the code that steps the optimizer",
                frame.moment.place,
                "it is called indirectly. Call it by name, and try again",
            )
        declared = function.node.args
        if parameter not in (each.arg for each in (*declared.args, *declared.kwonlyargs)):
            unit = function.moment.unit
            annotation = _annotation(editor, function, kind)
            added = AddParameter(unit.span(function.node), parameter, annotation=annotation)
            editor.add(function.moment, added)
            for edit in document_parameter(unit, function.node, parameter, bool(kind)):
                editor.add(function.moment, edit)
        _pass(editor, frame, parameter, name)
        name = parameter
    return True


def _annotation(editor: Editor, function: Function, kind: str) -> str:
    declared = function.node.args.args
    if not kind or 2 * sum(bool(each.annotation) for each in declared) <= len(declared):
        return ""
    writer = editor.writer(function.moment)
    package, _, name = kind.rpartition(".")
    module = writer.module(package)
    return "" if writer.imports else f"{module}.{name}"


def _pass(editor: Editor, frame: Frame, parameter: str, name: str) -> None:
    call, function = frame.node, frame.value
    assert isinstance(call, ast.Call) and isinstance(function, Function)
    names = [each.arg for each in function.node.args.args]
    names = names[1:] if function.owner else names
    given = dict(zip(names, call.args, strict=False)) | {
        each.arg: each.value for each in call.keywords
    }
    span = frame.moment.unit.span
    if parameter not in given:
        editor.add(frame.moment, AddArgument(span(call), parameter, name))
    elif ast.unparse(given[parameter]) != name:
        editor.add(frame.moment, Replace(span(given[parameter]), name))


def remove_call(
    editor: Editor, moment: Moment, node: ast.AST | None, alike: Iterable[Call] = ()
) -> None:
    """Remove a statement, and with it each `if` or `for` around it that does nothing else."""
    statement = moment.statement
    if node not in (statement, getattr(statement, "value", None)) or (
        node is not statement and not isinstance(statement, ast.Expr)
    ):
        raise Refusal(
            "cannot take out a call whose result is used",
            moment.place,
            "put it on a line of its own, and try again",
        )
    going = {statement, *(call.moment.statement for call in alike)}
    parents = moment.unit.parents
    while isinstance(parent := parents[statement], ast.If | ast.For) and _holds_only(parent, going):
        statement = parent
    editor.replace_statement(replace(moment, statement=statement))


def _holds_only(statement: ast.stmt, going: set[ast.stmt]) -> bool:
    if not isinstance(statement, ast.If | ast.For):
        return statement in going
    return all(_holds_only(inner, going) for inner in (*statement.body, *statement.orelse))


def span_of(moment: Moment, row: Sequence[ast.stmt]) -> Span:
    first, last = moment.unit.span(row[0]), moment.unit.span(row[-1])
    return replace(first, end_line=last.end_line, end_column=last.end_column)

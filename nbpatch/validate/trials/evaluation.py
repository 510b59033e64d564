"""Find the notebook's own evaluation: the numbers it works out after training, and their direction.

The direction comes from how a number is computed (matches, a loss, a squared error, a negation),
never from the name of its variable.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.validate.trials.meanings import (
    AGREEMENT,
    ERROR,
    LOSS,
    MAGNITUDES,
    MONOTONE,
    OTHER,
    PREDICTION,
    UNCLEAR,
    Meaning,
    library_meaning,
    merged,
)

_MOST_EVALUATIONS = 3
_MOST_NESTED_CALLS = 4


@dataclass(frozen=True)
class Evaluation:
    """`uses_loss` if it goes through a loss function, which a patch may redefine."""

    expression: str
    higher_is_better: bool
    uses_loss: bool


Names = dict[str, Meaning]
Function = ast.FunctionDef | ast.AsyncFunctionDef


def own_evaluations(
    document: Document, start: Place | None = None, end: Place | None = None
) -> list[Evaluation]:
    """The last few between `start` and `end`, the latest first."""
    reader = _Reader()
    found: dict[str, Evaluation] = {}
    for cell in document.cells:
        tree = parse_cell(cell.source).tree
        try:
            shown = list(reader.block(tree.body, reader.names)) if tree else []
        except RecursionError:
            shown = []
        for node, meaning in shown:
            place, text = Place(cell.number, node.lineno), ast.unparse(node)
            if (start or place) <= place <= (end or place):
                found.pop(text, None)
                if meaning.sign:
                    found[text] = Evaluation(text, meaning.sign > 0, meaning.kind == "loss")
    latest = [*found.values()][::-1]
    latest.sort(key=lambda each: "train" in each.expression.lower())  # held-out ones first
    return latest[:_MOST_EVALUATIONS]


class _Reader:
    def __init__(self) -> None:
        self.names: Names = {}
        self._functions: dict[str, Function] = {}
        self._depth = 0

    def block(
        self, body: Sequence[ast.stmt], names: Names, trains: bool = False
    ) -> Iterator[tuple[ast.expr, Meaning]]:
        """Follow the statements. Yields what they assign or show; a `return` is bound to ""."""
        for node in body:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._functions[node.name] = node
                case ast.For() | ast.While():
                    inner = list(self.block(node.body, names, _trains(node.body)))
                    # Of an evaluation's own loop over batches, only the totals count.
                    yield from inner if self._leads_to_training(node) else ()
                case ast.With() | ast.If() | ast.Try():
                    still = trains and not (isinstance(node, ast.With) and not _trains(node.body))
                    yield from self.block([*node.body, *getattr(node, "orelse", ())], names, still)
                case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) if node.value:
                    meaning = UNCLEAR if trains else self.meaning(node.value, names)
                    yield from _bind(target, meaning, names)
                case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=value) | ast.Expr(
                    ast.Call(ast.Attribute(ast.Name(id=name), "append" | "extend"), [value])
                ):
                    added = UNCLEAR if trains else self.meaning(value, names)
                    names[name] = merged([names.get(name, OTHER), added])
                case ast.Return(value=ast.expr() as value):
                    names[""] = self.meaning(value, names)
                # What is only shown gets evaluated a second time, so it must not train.
                case ast.Expr(value=value) if not (trains or self._leads_to_training(node)):
                    yield from ((each, self.meaning(each, names)) for each in _shown(value))

    def _leads_to_training(self, statement: ast.stmt) -> bool:
        bodies = [statement]
        for body in bodies:
            called = {_called(node) for node in ast.walk(body) if isinstance(node, ast.Call)}
            if called & {"backward", "fit"}:
                return True
            bodies += {*filter(None, map(self._functions.get, called))}.difference(bodies)
        return False

    def meaning(self, node: ast.expr, names: Names) -> Meaning:
        match node:
            case ast.Name(id=name):
                return names.get(name, OTHER)
            case ast.Tuple(elts=items):
                return Meaning("other", items=tuple(self.meaning(each, names) for each in items))
            case ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner) | ast.IfExp(body=inner):
                return self.meaning(inner, names)
            case ast.UnaryOp(op=ast.USub(), operand=inner):
                return self.meaning(inner, names).flipped()
            case ast.Attribute(attr="loss"):
                return LOSS
            case ast.Attribute(attr="data" | "indices" | "T", value=inner):
                return self.meaning(inner, names)
            case ast.Subscript(slice=ast.Constant(value=str(key))):
                return library_meaning(key)
            case ast.Subscript(value=inner, slice=index):
                whole = self.meaning(inner, names)
                parts = dict(enumerate(whole.items))
                return parts.get(getattr(index, "value", -1), OTHER) if parts else whole
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() as test], comparators=[right]):
                return self._matches([node.left, right], isinstance(test, ast.Eq), names)
            case ast.Compare(ops=[ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE()]):
                return PREDICTION
            case ast.BinOp():
                return self._arithmetic(node, names)
            case ast.Call():
                return self._call(node, names)
        return OTHER

    def _matches(self, sides: Sequence[ast.expr], are_equal: bool, names: Names) -> Meaning:
        if any(isinstance(side, ast.Constant) for side in sides):
            return OTHER
        if PREDICTION not in (self.meaning(side, names) for side in sides):
            return OTHER
        return AGREEMENT if are_equal else ERROR

    def _arithmetic(self, node: ast.BinOp, names: Names) -> Meaning:
        left, right = self.meaning(node.left, names), self.meaning(node.right, names)
        match node.op:
            case ast.Sub() if not (left.sign or right.sign) and UNCLEAR not in (left, right):
                return Meaning("difference")
            case ast.Sub() | ast.Div():
                return merged([left, right.flipped()])
            case ast.Pow():
                return ERROR if left.kind == "difference" else merged([left, right])
            case ast.Add() | ast.Mult() | ast.BitAnd():
                both = merged([left, right])
                pairs = ((node.left, left), (node.right, right))
                negative = any(_is_negated(side) and not meaning.sign for side, meaning in pairs)
                return both.flipped() if negative and isinstance(node.op, ast.Mult) else both
        return OTHER

    def _call(self, node: ast.Call, names: Names) -> Meaning:
        name = _called(node)
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        if not receiver and name in self._functions:
            return self._returned(self._functions[name], node, names)
        if self.meaning(node.func, names).kind == "criterion":
            return LOSS
        operands = [*receiver, *node.args]
        if name in ("eq", "ne"):
            return self._matches(operands, name == "eq", names)
        given = merged(self.meaning(operand, names) for operand in operands)
        if name in MAGNITUDES:
            return ERROR if given.kind == "difference" else OTHER
        if name in MONOTONE and given != OTHER:
            return given
        return PREDICTION if name == "round" else library_meaning(name)

    def _returned(self, function: Function, call: ast.Call, names: Names) -> Meaning:
        if self._depth >= _MOST_NESTED_CALLS:
            return UNCLEAR
        parameters = [parameter.arg for parameter in function.args.args]
        given = [*zip(parameters, call.args, strict=False)]
        given += [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
        local = {**self.names, **dict.fromkeys([*parameters, ""], OTHER)}
        local.update({name: self.meaning(value, names) for name, value in given})
        self._depth += 1
        try:
            list(self.block(function.body, local, _trains(function.body)))
        finally:
            self._depth -= 1
        return UNCLEAR if _trains(function.body) else local[""]


def _bind(target: ast.expr, meaning: Meaning, names: Names) -> Iterator[tuple[ast.expr, Meaning]]:
    if isinstance(target, ast.Name):
        names[target.id] = meaning
        yield target, meaning
    elif isinstance(target, ast.Tuple):
        # `_, predicted = scores.max(1)` gives both the meaning of the whole.
        rest = OTHER if meaning.sign else replace(meaning, items=())
        for index, part in enumerate(target.elts):
            yield from _bind(part, dict(enumerate(meaning.items)).get(index, rest), names)


def _shown(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.Call(func=ast.Name(id="print") | ast.Attribute(attr="format"), args=parts):
            yield from (inner for part in parts for inner in _shown(part))
        case ast.JoinedStr(values=parts) | ast.Tuple(elts=parts):
            yield from (inner for part in parts for inner in _shown(part))
        case ast.FormattedValue(value=part) | ast.BinOp(ast.Constant(str()), ast.Mod(), part):
            yield from _shown(part)
        case _:
            yield node


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _is_negated(node: ast.expr) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)


def _is_backward(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _called(node) == "backward"


def _trains(body: Iterable[ast.AST]) -> bool:
    """Whether it calls `backward` itself, and not in a loop further in."""
    return any(
        _is_backward(node)
        or (not isinstance(node, ast.For | ast.While) and _trains(ast.iter_child_nodes(node)))
        for node in body
    )

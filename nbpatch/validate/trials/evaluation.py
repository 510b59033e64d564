"""Find the notebook's own evaluation: the numbers it works out after training, and their direction.

The direction comes from how a number is computed (matches, a loss, a squared error, a negation),
never from what it is called.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document

_MOST_EVALUATIONS = 3
_MOST_NESTED_CALLS = 4


@dataclass(frozen=True)
class Evaluation:
    """`uses_loss` if it goes through a loss function, which a patch may redefine."""

    expression: str
    higher_is_better: bool
    uses_loss: bool


@dataclass(frozen=True)
class _Meaning:
    """`sign` is 1 where higher is better, -1 where lower is, and 0 for what is no score."""

    kind: Literal["other", "prediction", "difference", "criterion", "score", "loss", "unclear"]
    sign: int = 0
    items: tuple[_Meaning, ...] = ()

    def flipped(self) -> _Meaning:
        return replace(self, sign=-self.sign)


_OTHER, _UNCLEAR, _PREDICTION = _Meaning("other"), _Meaning("unclear"), _Meaning("prediction")
_AGREEMENT, _ERROR, _LOSS = _Meaning("score", 1), _Meaning("score", -1), _Meaning("loss", -1)

# Library functions, and the keys under which libraries report their results.
_LIBRARY_MEANINGS = (
    (re.compile(r"[A-Z]\w*Loss"), _Meaning("criterion")),
    (re.compile(r"(\w+_)?loss|(binary_)?cross_entropy\w*|kl_div"), _LOSS),
    (re.compile(r"(root_)?(mean|median)_\w+_error"), _ERROR),
    (re.compile(r"(\w*accuracy|f1|roc_auc|r2|\w*precision|recall|jaccard)_score"), _AGREEMENT),
    (re.compile(r"\w*accuracy|(eval|val|test)_(acc|f1)|matthews_corrcoef"), _AGREEMENT),
    (re.compile(r"argmax|argmin|max|topk|sigmoid|sign|predict|generate"), _PREDICTION),
)
_MAGNITUDES = frozenset({"pow", "square", "abs", "norm"})
_MONOTONE = frozenset(
    {
        *("item", "mean", "fmean", "average", "sum", "float", "double", "int", "long", "type"),
        *("to", "cpu", "detach", "numpy", "tolist", "exp", "sqrt", "log", "log10", "round"),
        *("all", "view", "reshape", "flatten", "squeeze", "stack", "cat", "concatenate", "array"),
        *("tensor", "list", "min", "max", "count_nonzero", "format", "view_as"),
    }
)
Names = dict[str, _Meaning]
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
    ) -> Iterator[tuple[ast.expr, _Meaning]]:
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
                    meaning = _UNCLEAR if trains else self.meaning(node.value, names)
                    yield from _bind(target, meaning, names)
                case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=value) | ast.Expr(
                    ast.Call(ast.Attribute(ast.Name(id=name), "append" | "extend"), [value])
                ):
                    added = _UNCLEAR if trains else self.meaning(value, names)
                    names[name] = _merged([names.get(name, _OTHER), added])
                case ast.Return(value=ast.expr() as value):
                    names[""] = self.meaning(value, names)
                case ast.Expr(value=value) if not trains:
                    yield from ((each, self.meaning(each, names)) for each in _shown(value))

    def _leads_to_training(self, loop: ast.stmt) -> bool:
        called = (_called(node) for node in ast.walk(loop) if isinstance(node, ast.Call))
        bodies = [loop, *filter(None, map(self._functions.get, called))]
        return any(_is_backward(node) for body in bodies for node in ast.walk(body))

    def meaning(self, node: ast.expr, names: Names) -> _Meaning:
        match node:
            case ast.Name(id=name):
                return names.get(name, _OTHER)
            case ast.Tuple(elts=items):
                return _Meaning("other", items=tuple(self.meaning(each, names) for each in items))
            case ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner) | ast.IfExp(body=inner):
                return self.meaning(inner, names)
            case ast.UnaryOp(op=ast.USub(), operand=inner):
                return self.meaning(inner, names).flipped()
            case ast.Attribute(attr="loss"):
                return _LOSS
            case ast.Attribute(attr="data" | "indices" | "T", value=inner):
                return self.meaning(inner, names)
            case ast.Subscript(slice=ast.Constant(value=str(key))):
                return _library_meaning(key)
            case ast.Subscript(value=inner, slice=index):
                whole = self.meaning(inner, names)
                items = dict(enumerate(whole.items))
                return items.get(getattr(index, "value", -1), _OTHER) if items else whole
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() as test], comparators=[right]):
                return self._matches([node.left, right], isinstance(test, ast.Eq), names)
            case ast.Compare(ops=[ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE()]):
                return _PREDICTION
            case ast.BinOp():
                return self._arithmetic(node, names)
            case ast.Call():
                return self._call(node, names)
        return _OTHER

    def _matches(self, sides: Sequence[ast.expr], are_equal: bool, names: Names) -> _Meaning:
        if any(isinstance(side, ast.Constant) for side in sides):
            return _OTHER
        if _PREDICTION not in (self.meaning(side, names) for side in sides):
            return _OTHER
        return _AGREEMENT if are_equal else _ERROR

    def _arithmetic(self, node: ast.BinOp, names: Names) -> _Meaning:
        left, right = self.meaning(node.left, names), self.meaning(node.right, names)
        match node.op:
            case ast.Sub() if not (left.sign or right.sign) and _UNCLEAR not in (left, right):
                return _Meaning("difference")
            case ast.Sub() | ast.Div():
                return _merged([left, right.flipped()])
            case ast.Pow():
                return _ERROR if left.kind == "difference" else _merged([left, right])
            case ast.Add() | ast.Mult() | ast.BitAnd():
                both = _merged([left, right])
                pairs = ((node.left, left), (node.right, right))
                negative = any(_is_negated(side) and not meaning.sign for side, meaning in pairs)
                return both.flipped() if negative and isinstance(node.op, ast.Mult) else both
        return _OTHER

    def _call(self, node: ast.Call, names: Names) -> _Meaning:
        name = _called(node)
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        if not receiver and name in self._functions:
            return self._returned(self._functions[name], node, names)
        if self.meaning(node.func, names).kind == "criterion":
            return _LOSS
        operands = [*receiver, *node.args]
        if name in ("eq", "ne"):
            return self._matches(operands, name == "eq", names)
        given = _merged(self.meaning(operand, names) for operand in operands)
        if name in _MAGNITUDES:
            return _ERROR if given.kind == "difference" else _OTHER
        if name in _MONOTONE and given != _OTHER:
            return given
        return _PREDICTION if name == "round" else _library_meaning(name)

    def _returned(self, function: Function, call: ast.Call, names: Names) -> _Meaning:
        if self._depth >= _MOST_NESTED_CALLS:
            return _UNCLEAR
        parameters = [parameter.arg for parameter in function.args.args]
        given = [*zip(parameters, call.args, strict=False)]
        given += [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
        local = {**self.names, **dict.fromkeys([*parameters, ""], _OTHER)}
        local.update({name: self.meaning(value, names) for name, value in given})
        self._depth += 1
        try:
            list(self.block(function.body, local, _trains(function.body)))
        finally:
            self._depth -= 1
        return _UNCLEAR if _trains(function.body) else local[""]


def _bind(target: ast.expr, meaning: _Meaning, names: Names) -> Iterator[tuple[ast.expr, _Meaning]]:
    if isinstance(target, ast.Name):
        names[target.id] = meaning
        yield target, meaning
    elif isinstance(target, ast.Tuple):
        # `_, predicted = scores.max(1)` gives both the meaning of the whole.
        rest = _OTHER if meaning.sign else replace(meaning, items=())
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


def _merged(meanings: Iterable[_Meaning]) -> _Meaning:
    known = [meaning for meaning in meanings if meaning.kind != "other"]
    scores = [meaning for meaning in known if meaning.sign]
    if _UNCLEAR in known or len({meaning.sign for meaning in scores}) > 1:
        return _UNCLEAR
    return next(iter([*(m for m in scores if m.kind == "loss"), *scores, *known]), _OTHER)


def _library_meaning(name: str) -> _Meaning:
    return next((meaning for names, meaning in _LIBRARY_MEANINGS if names.fullmatch(name)), _OTHER)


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

"""Operators and pure functions, and what can be told of their results."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import (
    UNKNOWN,
    Call,
    Choice,
    Class,
    Const,
    Counter,
    Function,
    Instance,
    Missing,
    Op,
    Partial,
    Table,
    Value,
)

LARGEST_RESULT = 10**30


def _power(base: float, exponent: float) -> float:
    result = math.pow(base, exponent)  # overflows at once, where integers would take forever
    exact = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return int(base**exponent) if exact and abs(result) < LARGEST_RESULT else result


def _numeric(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Keeps `"x" * 10**9` and `"%999999999d" % 1` from being worked out."""

    def guarded(left: Any, right: Any) -> Any:
        if not (isinstance(left, (int, float)) and isinstance(right, (int, float))):
            raise TypeError
        return function(left, right)

    return guarded


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": _numeric(operator.mul),
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": _numeric(operator.mod),
    "Pow": _power,
    "USub": operator.neg,
    "UAdd": operator.pos,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": lambda left, right: type(left) is type(right) and left == right,
    "IsNot": lambda left, right: type(left) is not type(right) or left != right,
    "In": lambda item, within: item in within,
    "NotIn": lambda item, within: item not in within,
    "Not": operator.not_,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, bool, float, int, max, min, round, str)},
    **{name: getattr(math, name) for name in ("ceil", "cos", "exp", "floor", "log", "sqrt")},
    **{name: getattr(str, name) for name in ("endswith", "lower", "startswith", "strip", "upper")},
    "clip": lambda number, low, high: max(low, min(high, number)),
    "pow": _power,
}
PURE = ARITHMETIC | COMPARISONS | FUNCTIONS


def calculate(name: str, operands: Sequence[Any]) -> Any:
    try:
        result = PURE[name](*operands)
    except (ArithmeticError, TypeError, ValueError):
        return UNKNOWN
    too_large = isinstance(result, int) and abs(result) > LARGEST_RESULT
    return UNKNOWN if too_large or (isinstance(result, str) and len(result) > 4096) else result


def operate(
    name: str, *operands: Value, node: ast.AST | None = None, moment: Moment | None = None
) -> Op:
    """Apply an operator, and work its result out where that can be done."""
    result = Op(name, operands, node, moment)
    if name not in PURE:
        return result
    for operand in operands if name in ARITHMETIC else ():
        if not operand.root.is_float and plain(operand) is UNKNOWN:
            return result  # with no look at a float beside it: see `literals`
    known = list(map(plain, operands))
    if UNKNOWN not in known:
        is_identity = name in ("Is", "IsNot") and all(type(each) is tuple for each in known)
        result.constant = UNKNOWN if is_identity else calculate(name, known)
    elif name in ("Not", "bool") and (holds := truth(operands[0])) is not None:
        result.constant = holds == (name == "bool")
    elif name in ("Is", "IsNot", "Eq", "NotEq") and known[1] is None and exists(operands[0]):
        result.constant = name in ("IsNot", "NotEq")
    return result


def plain(value: Value, time: int | None = None) -> Any:
    """The constant that a value comes to; a list of constants gives a tuple."""
    root = value.root
    if type(root) is Table and root.kind == "list" and not root.open:
        items = tuple([item.root.constant for item in root.values(time)])
        return UNKNOWN if UNKNOWN in items else items
    return root.constant


def exists(value: Value) -> bool:
    """Whether a value is certainly not None."""
    return all(
        isinstance(root, Instance | Table | Function | Class | Partial)
        or (isinstance(root, Call) and root.is_object)
        or (isinstance(root, Op) and (root.name in PURE or root.name == "len"))
        or (isinstance(root, Const) and root.constant is not None)
        for root in value.alternatives
    )


def is_scalar(root: Value) -> bool:
    """Whether this is a constant, or a formula of constants and unknown numbers."""
    is_formula = type(root) is Op and root.name in PURE
    return is_formula or root.is_float or root.constant is not UNKNOWN or type(root) is Counter


def is_set(entry: Value | None) -> bool | None:
    """Whether an entry or attribute is there. None if that depends on the path."""
    if entry and type(entry.root) in (Choice, Missing):
        return None if any(type(root) is Missing for root in entry.alternatives) else True
    return bool(entry)


def truth(value: Value, depth: int = 0) -> bool | None:
    root = value.root
    if root.constant is not UNKNOWN:
        return bool(root.constant)
    if type(root) is Op:
        return None
    if isinstance(root, Table):
        return True if not root.open and any(map(is_set, root.values())) else None
    if isinstance(root, Choice) and depth < 6:
        yes = True if root.yes is root.test else truth(root.yes, depth + 1)
        no = False if root.no is root.test else truth(root.no, depth + 1)
        return yes if yes == no else None
    if isinstance(root, Instance):
        cls = root.cls
        has_own = cls and (cls.find("__bool__") or (cls.find("__len__") and not cls.foreign_bases))
        return None if has_own or root.inherits("dict", "list") else True
    is_object = isinstance(root, Call) and root.is_object
    return True if is_object or isinstance(root, Function | Class | Partial) else None


def choose(test: Value, yes: Value, no: Value) -> Value:
    return Choice(test, yes, no, truth(test))


def terms(test: Value, joined_by: str) -> list[Value]:
    """The operands of a chain of `and`, or of `or`: each is a Choice on its left side."""
    for hop in test.hops():
        if isinstance(hop, Choice) and (hop.no if joined_by == "and" else hop.yes) is hop.test:
            right = hop.yes if joined_by == "and" else hop.no
            return terms(hop.test, joined_by) + terms(right, joined_by)
    return [test]

"""Counts of turns and steps, as formulas over the notebook's values."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

from nbpatch.analysis.numeric import compute, counters
from nbpatch.analysis.operators import operate
from nbpatch.analysis.values import Const, Counter, Op, Value, as_op
from nbpatch.model.place import Place
from nbpatch.training.data import Loader

MIRRORED = {"Lt": "Gt", "LtE": "GtE", "Gt": "Lt", "GtE": "LtE", "Eq": "Eq"}
NEGATED = {"Lt": "GtE", "LtE": "Gt", "Gt": "LtE", "GtE": "Lt", "NotEq": "Eq"}


@dataclass
class Length:
    """`exact` is false for an estimate or a given length, which the run may outlast."""

    steps: Value
    source: str
    exact: bool = True
    per_epoch: Value | None = None
    inputs: list[str] = field(default_factory=list)


@dataclass
class UnboundedLoop(Exception):
    """A loop with no bound that can be told. `loader` is the stream that it runs over."""

    reason: str
    place: Place | None
    loader: Loader | None = None
    endless: bool = False


class Shifted(Const):
    """A count that is written as another number, such as the 50 of `range(1, 51)`."""

    def __init__(self, written: Const, amount: int) -> None:
        super().__init__(written.constant + amount)
        self.written, self.amount = written, amount


def times(*factors: Value) -> Value:
    """A first 1 that the author wrote stays, so that the product follows more epochs."""
    kept = [f for f in factors if (f is factors[0] and f.node) or not _is_literal(f, 1)]
    return reduce(lambda a, b: operate("Mult", a, b), kept) if kept else Const(1)


def divide(count: Value, size: Value, round_up: bool) -> Value:
    if _is_literal(size, 1):
        return count
    if round_up:
        return operate("ceil", operate("Div", count, size))
    return operate("FloorDiv", count, size)


def shift(value: Value, amount: int) -> Value:
    """`value + amount`, with `n + 1 - 1` kept as `n`."""
    if isinstance(value, Op) and value.name in ("Add", "Sub"):
        left, right = value.operands
        if isinstance(right, Const) and isinstance(right.constant, int):
            return shift(left, amount + right.constant * (1 if value.name == "Add" else -1))
    if amount and isinstance(value, Const) and value.number is not None:
        return Shifted(value, amount)
    if not amount:
        return value
    return operate("Add" if amount > 0 else "Sub", value, Const(abs(amount)))


def _is_literal(value: Value, number: int) -> bool:
    return isinstance(value, Const) and value.constant == number


def initial_value(start: Value) -> Value:
    """Where a count starts in a run that resumes from no checkpoint."""
    known = [root for root in start.alternatives if root.number is not None]
    return known[0] if len(known) == 1 and start.number is None else start


def bound(test: Value, stops_if: bool, is_late: bool) -> tuple[Counter, Value] | None:
    """The counter in a comparison, and how many turns pass before the test equals `stops_if`.

    `is_late` says that the test comes after the turn's optimizer step.
    """
    comparison = as_op(test, *MIRRORED, "NotEq")
    if not comparison:
        return None
    name = comparison.name if stops_if else NEGATED.get(comparison.name, "")
    left, right = comparison.operands
    if counters(right):
        name, left, right = MIRRORED.get(name, ""), right, left
    counted = counters(left)
    if name not in ("GtE", "Gt", "Eq") or len(counted) != 1 or counters(right):
        return None
    counter, start = counted[0], initial_value(counted[0].start).number or 0
    first, later = (_furthest(left, counter, start + turn) for turn in (0, 1000))
    if not (isinstance(first, int) and later == first + 1000):
        return None
    return counter, shift(right, (name == "Gt") + is_late - first)


def _furthest(value: Value, counter: Counter, count: float) -> object:
    """The tested value, on a turn on which the counter goes up."""
    results = [compute(root, {counter: count}) for root in value.alternatives]
    return max(results) if all(isinstance(result, int) for result in results) else None

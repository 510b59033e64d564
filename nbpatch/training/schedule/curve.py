"""A rate as a formula of the step, and which of its inputs are the warmup, the length and so on.

Roles are found by experiment, never by name: the warmup is the input that, when changed, moves
the end of the ramp.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise, product

from nbpatch.analysis.numeric import Given, compute, inputs, same, unknown_leaves, walk
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Choice,
    Const,
    Default,
    Op,
    Value,
    as_op,
    signature,
)
from nbpatch.training.schedule.scheduler import LIBRARY

MOST_PARTS = 600
COUNT_STAND_INS, RATE_STAND_INS = (10_000, 100), (0.1, 0.01)
LENGTH_STAND_IN = 1000
DIVISOR_STAND_INS = (2, 100)  # such as a batch size, or a number of processes
ORDERINGS = ("Lt", "LtE", "Gt", "GtE")


@dataclass(eq=False)
class Knob:
    """An input of the formula that does not change with the step, and the places that read it."""

    uses: list[Value] = field(default_factory=list)

    @property
    def value(self) -> Value:
        return self.uses[0]

    def at(self, number: object) -> dict[Value, object]:
        return {use.root: number for use in self.uses}


class Curve:
    """`step` counts from `first`. Unknown inputs get stand-ins, so that the shape can be told."""

    def __init__(self, rate: Value, step: Value, first: int = 0) -> None:
        self.rate, self.step, self.first = rate, step, first
        self.steps = spellings_of(step, rate)
        self.parts = list(islice(walk([rate], stop_at=self.steps), MOST_PARTS + 1))
        self.moving: set[Value] = set()
        self.first_update: Given = {}  # the counts by then, where the first turns take no step
        if len(self.parts) <= MOST_PARTS:
            self._moves(rate, set())

    def _moves(self, value: Value, seen: set[Value]) -> bool:
        if value not in seen:
            seen.add(value)
            is_step = value in self.steps
            parts = [] if is_step else [self._moves(each, seen) for each in inputs(value)]
            if is_step or any(parts):
                self.moving.add(value)
        return value in self.moving

    def at(self, step: float, given: Given | None = None) -> float:
        """The rate, or NaN where it cannot be worked out."""
        known = {**self.stand_ins, **(given or {}), **dict.fromkeys(self.steps, self.first + step)}
        rate = compute(self.rate, known)
        return float(rate) if isinstance(rate, int | float) else math.nan

    def number(self, value: Value, given: Given | None = None) -> float:
        number = compute(value, {**self.stand_ins, **(given or {})})
        is_number = isinstance(number, int | float) and not isinstance(number, bool)
        return float(number) if is_number else math.nan

    @cached_property
    def stand_ins(self) -> dict[Value, float]:
        fixed = [part for part in self.parts if part not in self.moving and not inputs(part)]
        leaves = list(unknown_leaves(fixed).values())
        counts = set(walk(self._counts()))
        quotients = (as_op(part, "FloorDiv", "Div") for part in counts - self.moving)
        divisors = set(walk(each.operands[1] for each in quotients if each))
        options = [
            (LENGTH_STAND_IN,)
            if as_op(group[0], "len")
            else DIVISOR_STAND_INS
            if divisors.intersection(group)
            else COUNT_STAND_INS
            if counts.intersection(group)
            else RATE_STAND_INS
            for group in leaves
        ]
        trials: list[dict[Value, float]] = [
            {leaf: number for group, number in zip(leaves, numbers, strict=True) for leaf in group}
            for numbers in islice(product(*options), 64)
        ]
        # A test that no number settles, such as one on the environment, is taken to hold.
        opaque = [test for test in self.cases[0] if compute(test, trials[0]) is UNKNOWN]
        trials = [trial | dict.fromkeys(opaque, 1) for trial in trials]
        return max(trials, key=self._plausibility) if len(trials) > 1 else trials[0]

    @cached_property
    def cases(self) -> list[dict[Value, object]]:
        """The outcomes of the tests that are settled before training, but cannot be told here."""
        choices = (part for part in self.parts if isinstance(part, Choice) and part.decided is None)
        tests = list(dict.fromkeys(each.test for each in choices if each.test not in self.moving))[
            :3
        ]
        outcomes = product((True, False), repeat=len(tests))
        return [dict(zip(tests, outcome, strict=True)) for outcome in outcomes]

    def _counts(self) -> Iterable[Value]:
        """The inputs that the step is compared with, reduced by or divided by."""
        for part in self.moving:
            if isinstance(part, Op) and part.name in (*ORDERINGS, "Sub", "Div", "FloorDiv", "Mod"):
                left, right = part.operands
                if left in self.moving and right not in self.moving:
                    yield right
                elif part.name in ORDERINGS and left not in self.moving:
                    yield left

    def _plausibility(self, trial: Given) -> tuple[int, bool]:
        """How like a schedule the curve is, and then whether all its counts are positive."""
        counts = [compute(count, trial) for count in self._counts()]
        is_positive = all(count > 0 for count in counts if isinstance(count, int | float))
        steps = (dict.fromkeys(self.steps, step) for step in (10, 100, 3000, 9000))
        rates = [compute(self.rate, {**trial, **step}) for step in steps]
        if not all(isinstance(rate, int | float) and rate >= 0 for rate in rates):
            return 0, is_positive
        return 1 + int(rates[0] < rates[1]) + 2 * int(rates[1] > rates[2] > rates[3]), is_positive

    @cached_property
    def knobs(self) -> list[Knob]:
        """From the outside in: `max(1, WARMUP)` comes before `WARMUP`."""
        knobs: dict[Hashable, Knob] = {}
        read = [
            part for whole in self.parts if not isinstance(whole, Alias) for part in inputs(whole)
        ]
        for part in dict.fromkeys([self.rate, *read]):
            if part in self.moving or part not in self.parts or not _is_the_users(part):
                continue
            root = part.root
            is_repeated = (
                part is root and isinstance(root, Const) and root.number not in (0, 1, None)
            )
            is_read_again = root.constant is UNKNOWN and not inputs(root)
            key: Hashable = signature(root) if is_repeated or is_read_again else root
            if part is root and isinstance(root, Op) and root.node and root.name != "len":
                key = root.moment and root.moment.scope, root.text  # written out more than once
            knobs.setdefault(key, Knob()).uses.append(part)
        return list(knobs.values())

    def _points(self, given: Given) -> list[int]:
        numbers = (self.number(knob.value, given) for knob in self.knobs)
        marks = {int(number) for number in numbers if 1 < number < 1e12}
        near = {mark + offset for mark in marks for offset in (-1, 0, 1)}
        if sum(bool(as_op(part, *ORDERINGS)) and part is part.root for part in self.moving) > 1:
            # Stages may begin at a share of the run.
            numbers = (self.number(knob.value, given) for knob in self.knobs)
            shares = [number for number in numbers if 0.01 <= number < 1]
            near |= {int(share * max(marks, default=0)) + 1 for share in shares}
        return sorted({0, 1, 2, 3, 5, 10, 30, 100, 1000, 10_000} | near)

    def highest(self, given: Given | None = None) -> float:
        """The top of the first rise that an update sees."""
        top = -math.inf
        unused = self.number(self.step, self.first_update) - self.first if self.first_update else 0
        for step in (max(step, unused) for step in self._points(given or {})):
            rate = self.at(step, given)
            if rate < top * 0.999:
                break
            top = max(top, rate) if not math.isnan(rate) else top
        return top if top > -math.inf else math.nan

    @cached_property
    def peak(self) -> float:
        return self.highest()

    @property
    def is_readable(self) -> bool:
        return len(self.parts) <= MOST_PARTS and self.peak > 0

    @property
    def is_sweep(self) -> bool:
        """Whether the rate grows geometrically, as in a search for a good one."""
        rates = [self.at(step) for step in (1, 2, 3, 20, 21)]
        growth = [b / a if a > 0 else 0 for a, b in (rates[:2], rates[1:3], rates[3:])]
        return growth[0] > 1.001 and all(math.isclose(each, growth[0]) for each in growth)

    def _ramps_to(self, knob: Knob, length: int, stays: int) -> bool:
        """Whether the rate rises for `length` steps, and then `stays` high for so many."""
        given = knob.at(length)
        rates = [self.at(step, given) for step in range(length + 3)]
        # A very long curve creeps upward, also after a short ramp; this ramp has to climb on.
        climbs = rates[length // 2 - 1] < 0.999 * max(rates)
        rises = climbs and all(a < b for a, b in pairwise(rates[1 : length - 1]))
        is_high = rates[length + stays] >= 0.6 * max(rates)
        return rises and is_high and rates[-1] <= rates[-2] * (1 + 1e-9)

    @cached_property
    def warmups(self) -> list[Knob]:
        """The inputs that are the ramp's length. The first is its effective value."""
        counts = [knob for knob in self.knobs if self.number(knob.value) >= 0]
        # In a run of ten steps, the longer ramp leaves the decay only one.
        return [
            knob
            for knob in counts
            if not as_op(knob.value, "len")
            and self._ramps_to(knob, 4, stays=2)
            and self._ramps_to(knob, 9, stays=0)
        ]

    @cached_property
    def ramp(self) -> int:
        """The length of the warmup."""
        if self.warmups:
            return int(self.number(self.warmups[0].value))
        points = self._points({})
        rates = [self.at(step) for step in points]
        top = next((i for i, rate in enumerate(rates) if rate >= self.peak * (1 - 1e-9)), 0)
        return points[top] if rates[0] < 0.9 * self.peak else 0

    @cached_property
    def short_ramp(self) -> dict[Value, object]:
        return self.warmups[0].at(2) | self.warmups[-1].at(2) if self.warmups else {}

    def lengths(self, given: Given | None = None) -> list[Knob]:
        """The inputs that stretch the decay."""

        def stretches(knob: Knob) -> bool:
            short, long = ({**(given or {}), **self.short_ramp, **knob.at(n)} for n in (400, 800))
            start, middle = self.at(4, short), self.at(200, short)
            same_share = math.isclose(middle, self.at(400, long), rel_tol=0.03)
            return same_share and middle < 0.95 * min(start, self.at(200, long))

        found = [knob for knob in self.knobs if self._may_be_length(knob) and stretches(knob)]
        # `max(1, total - warmup)` stretches it too, and so does each factor of the total.
        derived = [knob for knob in found if as_op(knob.value, "Sub", "max", "float")]
        products = (as_op(knob.value, "Mult") for knob in found)
        factors = {each.root for product in products if product for each in product.operands}
        return sorted(found, key=lambda knob: (knob in derived, knob.value.root in factors))

    def _may_be_length(self, knob: Knob) -> bool:
        value = knob.value
        if knob in self.warmups or (value is value.root and value.number in (0, 1)):
            return False
        return value.known is None or value.number in (0, -1) or self.number(value) >= 1

    @cached_property
    def length(self) -> Knob | None:
        return next((knob for knob in self.lengths() if self.number(knob.value) >= 1), None)

    @cached_property
    def cosines(self) -> list[Op]:
        return [
            op for op in self.parts if isinstance(op, Op) and op.name == "cos" and op in self.moving
        ]

    @cached_property
    def shape(self) -> str | None:
        """How the rate decays after the warmup; None if it does not."""
        given = self.short_ramp | (self.length.at(400) if self.length else {})
        start = 2 if self.warmups else self.ramp
        points = [start + 1 + 40 * index for index in range(10)]
        if not self.length:
            points = sorted({*points, *(step for step in self._points(given) if step > start)})
        rates = [self.at(step, given) for step in points]
        flattened = given | dict.fromkeys(self.cosines, 0.123)
        if self.cosines and rates[:4] != [self.at(step, flattened) for step in points[:4]]:
            return "cosine"
        if max(rates) - min(rates) <= 1e-9 * self.peak:
            return None
        drops = [a - b for a, b in pairwise(rates[:8])]
        if drops[0] > 0 and all(math.isclose(drop, drops[0], rel_tol=1e-3) for drop in drops):
            return "linear"
        trios = ([self.at(step + ahead, given) for ahead in range(3)] for step in points)
        return "other" if any(a != b != c for a, b, c in trios) else "step"

    @property
    def floor(self) -> float:
        """The share of the peak at the end of the decay."""
        return self.floor_with({})

    def floor_with(self, changes: Given) -> float:
        if not self.length:
            return math.nan
        given = {**changes, **self.short_ramp, **self.length.at(10**6)}
        return self.at(10**6 + 2, given) / self.highest(given)

    @cached_property
    def scale_knob(self) -> Knob | None:
        """The input that the peak is proportional to; for choice, the one that is the peak."""

        def scales(knob: Knob) -> bool:
            number = self.number(knob.value)
            doubled = self.highest(knob.at(2 * number)) if number > 0 else 0
            return math.isclose(doubled, 2 * self.peak, rel_tol=0.02)

        exact = [knob for knob in self.knobs if is_near(self.peak, self.number(knob.value))]
        named = [knob for knob in self.knobs if not isinstance(knob.value.root, Op | Choice)]
        both = [knob for knob in exact if knob in named]
        return next(filter(scales, dict.fromkeys([*both, *exact, *named])), None)


def spellings_of(step: Value, rate: Value) -> list[Value]:
    """A sum such as `epoch * n + i` may be written out more than once."""
    if not (step is as_op(step, "Add") and step.moment):
        return [step]
    sums = (part for part in walk([rate]) if part is as_op(part, "Add") and part is not step)
    return [step, *(each for each in sums if each.text == step.text and same(each, step))]


def is_near(top: float, nominal: float) -> bool:
    """A ramp that overlaps the decay stops a little short of the rate that it aims for."""
    return 0.9 * nominal <= top <= nominal * (1 + 1e-6)


def _is_the_users(value: Value) -> bool:
    return isinstance(value.root, Default) or any(
        hop.moment and hop.moment.unit is not LIBRARY and isinstance(hop.node, ast.expr)
        for hop in value.hops()
    )

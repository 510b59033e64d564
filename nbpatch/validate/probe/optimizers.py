"""Follow each optimizer: its gradients between steps, and the training run that it is part of."""

from __future__ import annotations

import itertools
import weakref
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch import Tensor

from .gradients import Gradients, Ledger, Norms, Stamp, gradient_of, measure_norms, stamp_of
from .movement import Movement
from .parameters import ParameterHistory, Parameters
from .readback import Fetched
from .source import Place, UserCode
from .tensors import finite_total

CallSite = tuple[tuple[str, int], ...]

LONGEST_GAP = 256  # steps between two surveys
STAMPED_GRADIENTS = 8


def parameters_of(optimizer: Any) -> list[Tensor]:
    """Not to be changed: it may be the optimizer's own list, since a copy touches each tensor."""
    lists: list[list[Tensor]] = [group["params"] for group in optimizer.param_groups]
    return lists[0] if len(lists) == 1 else [*itertools.chain(*lists)]


def rates_of(optimizer: Any) -> list[float]:
    """Adafactor and its like may have no rate."""
    return [float(g["lr"]) for g in optimizer.param_groups if g.get("lr") is not None]


@dataclass(eq=False)
class Watched:
    number: int
    reference: weakref.ref[Any]
    place: Place | None
    site: CallSite
    created_at: int
    run: int = 0
    steps: int = 0
    last_step_at: int = 0
    # Stepped by another optimizer, as Lookahead steps the one that it wraps.
    is_inner: bool = False
    # Made before the probe came, perhaps for some earlier experiment.
    is_adopted: bool = False
    # Whether its gradients have been set to None after each step so far.
    is_always_cleared: bool = True
    # Whether the gradients were ever seen to change between a clip and the step.
    changes_after_clips: bool = False
    ledger: Ledger = field(default_factory=Ledger)
    movement: Movement = field(default_factory=Movement)
    histories: list[ParameterHistory] = field(default_factory=list)
    trainable: dict[int, ParameterHistory] = field(default_factory=dict)
    _held: list[int] = field(default_factory=list)
    _without_gradient: list[int] = field(default_factory=list)
    _stamped: list[int] = field(default_factory=list)

    @property
    def is_due(self) -> bool:
        """Whether its latest step is one at which all its weights and gradients are read."""
        return self.steps.bit_count() == 1 or not self.steps % LONGEST_GAP

    def parameters(self) -> list[Tensor]:
        optimizer = self.reference()
        return [] if optimizer is None else parameters_of(optimizer)

    def gradients(self) -> Gradients:
        return [*map(gradient_of, self.parameters())]

    def has_gradient(self) -> bool:
        return any(parameter.grad is not None for parameter in self.parameters())

    def is_cleared(self) -> bool:
        """Between surveys, a few gradients tell whether the loop has cleared them as ever."""
        return not (self.quick_stamp() if self.ledger.left_over is None else self.has_gradient())

    def quick_stamp(self) -> Stamp:
        """Of a few gradients, which show what is done to all. Surveys find the rest."""
        held = self.parameters()
        if self._stamped and len(held) == len(self._held):
            held = [held[index] for index in self._stamped]
        return stamp_of(map(gradient_of, held))

    def note_uncleared(self, exact: bool) -> None:
        """Called before a backward call that finds gradients."""
        ledger = self.ledger
        self.is_always_cleared &= ledger.left_over == {}
        if ledger.clipped_stamp not in (None, self.quick_stamp()):
            ledger.backwards.clear()
        ledger.before_backward(self.gradients(), exact)

    def after_step(self) -> None:
        is_known = self.is_always_cleared and not self.is_due
        self.ledger = Ledger(left_over=None) if is_known else Ledger.after_step(self.gradients())

    def norms(self, known: Parameters, scale: Fetched | None, exact: bool) -> Norms:
        every = self.gradients()
        gradients = [gradient for gradient in every if gradient is not None]
        if exact and (total := finite_total(gradients)) is not None:
            return Norms([total], [], scale)
        self._refreshed(known)
        pairs = zip(every, self.histories, strict=True)
        owners = [history for gradient, history in pairs if gradient is not None]
        return Norms(measure_norms(gradients, exact), owners, scale)

    def note_gradients(self, known: Parameters) -> None:
        """Called as a step starts."""
        is_same = len(self.parameters()) == len(self._held)
        if is_same and not (self.is_due or self._without_gradient):
            return
        held = self._refreshed(known)
        for index in range(len(held)) if self.is_due else self._without_gradient:
            history, parameter = self.histories[index], held[index]
            history.got_gradient = history.got_gradient or parameter.grad is not None
            if parameter.requires_grad:
                self.trainable[id(history)] = history
        waiting = self._without_gradient
        self._without_gradient = [i for i in waiting if not self.histories[i].got_gradient]
        if self.is_due:
            present = [index for index, p in enumerate(held) if p.grad is not None]
            self._stamped = present[:: -(len(present) // STAMPED_GRADIENTS + 1)]

    def _refreshed(self, known: Parameters) -> list[Tensor]:
        """The parameters, with `histories` brought into line with them."""
        held = self.parameters()
        if self._held != (identities := [*map(id, held)]):
            self._held, self.histories = identities, known.histories(held)
            self._without_gradient, self._stamped = list(range(len(held))), []
        return held


class OptimizerRegistry:
    def __init__(self, code: UserCode) -> None:
        self._code = code
        self.all: list[Watched] = []
        self._alive: list[Watched] = []
        self.clock = 0  # steps of any optimizer, recorded or not
        self._runs = self._numbers = 0
        self._latest: Watched | None = None
        self._latest_site: CallSite = ()
        self._latest_loops: set[int] = set()

    def alive(self) -> list[Watched]:
        self._alive = [watched for watched in self._alive if watched.reference() is not None]
        return self._alive

    def watch(self, optimizer: Any) -> Watched:
        """Wrappers, such as accelerate's and Lightning's, stand for the optimizer inside them."""
        for watched in self._alive:
            inner = watched.reference()
            if inner is not None and inner.param_groups is optimizer.param_groups:
                return watched
        place, reference = self._code.here(), weakref.ref(optimizer)
        site = _site(self._code.frames())
        self.all.append(Watched(self._next_number(), reference, place, site, self.clock))
        self._alive = [*self._alive, self.all[-1]]
        return self.all[-1]

    def continue_from(self, numbers: int, runs: int) -> None:
        """Leave the first `numbers` and `runs` to the optimizers of other processes."""
        self._numbers, self._runs = max(self._numbers, numbers), max(self._runs, runs)
        for watched in self.all:
            if watched.number <= numbers and not watched.steps:
                watched.number = self._next_number()

    def _next_number(self) -> int:
        self._numbers += 1
        return self._numbers

    def count_step(self, watched: Watched, frames: list[FrameType]) -> None:
        """Optimizers stepped in one loop are one run, and so are those made by one line."""
        site = _site(frames)
        loops = self._latest_loops
        if site != self._latest_site:
            loops = {id(loop) for frame in frames for loop in self._code.loops(frame)}
        if not watched.run:
            latest = self._latest
            in_one_loop = site == self._latest_site or bool(loops & self._latest_loops)
            together = latest is not None and (
                watched.site == latest.site or (in_one_loop and watched.created_at < self.clock)
            )
            self._runs += not together
            watched.run = latest.run if latest and together else self._runs
        self.clock += 1
        watched.steps += 1
        watched.last_step_at = self.clock
        self._latest, self._latest_site, self._latest_loops = watched, site, loops


def _site(frames: list[FrameType]) -> CallSite:
    return tuple((frame.f_code.co_filename, frame.f_lineno) for frame in frames)

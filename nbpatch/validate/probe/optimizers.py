"""Follow each optimizer: its gradients between steps, and the training run that it is part of."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from .gradients import Gradients, Ledger, Norms, measure_norms
from .movement import Movement
from .parameters import ParameterHistory, Parameters
from .readback import Fetched
from .source import Place, UserCode
from .tensors import finite_total

CallSite = tuple[tuple[str, int], ...]


def parameters_of(optimizer: Any) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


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
    ledger: Ledger = field(default_factory=Ledger)
    movement: Movement = field(default_factory=Movement)
    histories: list[ParameterHistory] = field(default_factory=list)
    trainable: dict[int, ParameterHistory] = field(default_factory=dict)
    _held: list[int] = field(default_factory=list)
    _without_gradient: list[int] = field(default_factory=list)

    def parameters(self) -> list[Tensor]:
        optimizer = self.reference()
        return [] if optimizer is None else parameters_of(optimizer)

    def gradients(self) -> Gradients:
        return [parameter.grad for parameter in self.parameters()]

    def has_gradient(self) -> bool:
        return any(parameter.grad is not None for parameter in self.parameters())

    def norms(self, known: Parameters, scale: Fetched | None, exact: bool) -> Norms:
        pairs = zip(self._refreshed(known), self.histories, strict=True)
        present = [(grad, history) for p, history in pairs if (grad := p.grad) is not None]
        gradients = [gradient for gradient, _ in present]
        if exact and (total := finite_total(gradients)) is not None:
            return Norms([total], [], scale)
        return Norms(measure_norms(gradients, exact), [history for _, history in present], scale)

    def note_gradients(self, known: Parameters, is_surveyed: bool) -> Gradients:
        """Called as a step starts."""
        held = self._refreshed(known)
        gradients = [parameter.grad for parameter in held]
        for index in range(len(held)) if is_surveyed else self._without_gradient:
            history = self.histories[index]
            history.got_gradient |= gradients[index] is not None
            if held[index].requires_grad:
                self.trainable[id(history)] = history
        waiting = self._without_gradient
        self._without_gradient = [i for i in waiting if not self.histories[i].got_gradient]
        return gradients

    def _refreshed(self, known: Parameters) -> list[Tensor]:
        """The parameters, with `histories` brought into line with them."""
        held = self.parameters()
        if self._held != (identities := [*map(id, held)]):
            self._held, self.histories = identities, known.histories(held)
            self._without_gradient = list(range(len(held)))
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
        self.all.append(Watched(self._next_number(), reference, place, self._site(), self.clock))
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

    def count_step(self, watched: Watched) -> None:
        """Optimizers stepped in one loop are one run, and so are those made by one line."""
        site = self._site()
        loops = self._latest_loops
        if site != self._latest_site:
            loops = {id(loop) for frame in self._code.frames() for loop in self._code.loops(frame)}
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

    def _site(self) -> CallSite:
        return tuple((frame.f_code.co_filename, frame.f_lineno) for frame in self._code.frames())

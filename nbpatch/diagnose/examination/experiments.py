"""Train a copy of the model by replaying its batches, to tell faults of code from those of data.

The copy starts from the run's first weights, and is trained by Adam on the textbook loss. So the
run's own optimizer, rate and loop play no part.
"""

from __future__ import annotations

import itertools
import math
import time
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .evidence import Experiments
from .graph import Graph
from .replay import replayed
from .scores import guessed
from .terms import Term

_MOST_WEIGHTS = 5_000_000
_MOST_ELEMENTS = 20_000_000  # of all the batches kept
_MOST_BATCHES = 128
_FEWEST_HELD_OUT = 40
_HELD_OUT_EVERY = 4
_STEPS = range(300, 2001)
_CPU_SECONDS = 5.0  # for each training
_RATES = (3e-3, 3e-2)
_CLEAR_RELATION = 5.0  # standard errors
_FITTED = 0.1
_FITTED_TARGETS = 32


@dataclass(frozen=True)
class _Batch:
    term: Term
    labels: Tensor
    trained: Tensor
    held_out: Tensor


class Bench:
    def __init__(self) -> None:
        self._start: dict[int, Tensor] = {}
        self._batches: list[_Batch] = []
        self._seen: set[int] = set()
        self._elements = self._held_out = 0
        self._targets_at: str | None = None
        self._open, self._whole = True, False

    def add(self, term: Term, graph: Graph) -> None:
        """Keep a batch, until the data repeats or there is enough of it."""
        if not self._open:
            return
        inputs = [batch.tensor for _, batch in graph.entries if batch.tensor is not None]
        labels = term.labels()
        samples = max((len(t) for t in inputs if len(labels) % len(t) == 0), default=0)
        inputs = [t for t in inputs if len(t) == samples]
        # From an id alone, a model can only learn by heart.
        by_heart = len(inputs) == 1 and not inputs[0].is_floating_point() and inputs[0].dim() == 1
        if not inputs or by_heart or sum(w.numel() for w in graph.weights) > _MOST_WEIGHTS:
            self._open = False
            return
        if not self._batches:
            self._start = {id(weight): weight.detach().clone() for weight in graph.weights}
            origin = term.targets.origin
            self._targets_at = graph.sites.spell(origin.source.at) if origin else None
        keys = _keys(inputs)
        fresh = torch.tensor([key not in self._seen for key in keys])
        if not fresh.any():
            self._open, self._whole = False, True
            return
        self._seen.update(keys)
        held = torch.tensor([key % _HELD_OUT_EVERY == 0 for key in keys])
        self._held_out += int((held & fresh).sum())
        trained, held_out = (
            mask.repeat_interleave(len(labels) // samples).to(labels.device) & term.counted(labels)
            for mask in (~held, held & fresh)
        )
        self._batches.append(_Batch(term, labels, trained, held_out))
        self._elements += sum(t.numel() for t in inputs)
        self._open = len(self._batches) < _MOST_BATCHES and self._elements < _MOST_ELEMENTS

    def run(self, run_steps: int) -> Experiments | None:
        batches = [batch for batch in self._batches if batch.trained.any()]
        if not batches:
            return None
        relation, steps = None, min(max(run_steps, _STEPS[0]), _STEPS[-1])
        done, is_clear = steps, False
        for rate in _RATES if self._held_out >= _FEWEST_HELD_OUT else ():
            found, taken = self._relation(batches, steps, rate)
            relation, done = max(found, relation or found), min(done, taken)
            if is_clear := relation >= _CLEAR_RELATION:
                break
        return Experiments(
            relation=relation if is_clear or done >= _STEPS[0] else None,
            held_out=self._held_out,
            thorough=(self._whole or self._open) and done >= run_steps,
            fit=None if is_clear else self._fit(batches[0]),
            targets_at=self._targets_at,
        )

    def _relation(self, batches: list[_Batch], steps: int, rate: float) -> tuple[float, int]:
        learner, best, step = _Learner(self._start, rate), -math.inf, 0
        for step, batch in enumerate(itertools.islice(itertools.cycle(batches), steps), start=1):
            learner.step(batch)
            if step == steps or (step >= 32 and step.bit_count() == 1):
                best = max(best, learner.advantage(self._batches))
            if best >= _CLEAR_RELATION or learner.is_out_of_time:
                break
        return best, step

    def _fit(self, batch: _Batch) -> float | None:
        few = batch.trained & (batch.trained.cumsum(0) <= _FITTED_TARGETS)
        guess, _ = guessed(batch.term, batch.labels[few])
        if not guess > 0:
            return None
        lowest = math.inf
        for rate in _RATES:
            learner = _Learner(self._start, rate)
            for _ in range(_STEPS[0]):
                lowest = min(lowest, learner.step(replace(batch, trained=few)) / guess)
                if lowest < _FITTED:
                    return lowest
                if learner.is_out_of_time:
                    return None
        return lowest if math.isfinite(lowest) else None


class _Learner:
    """Adam is written out here, since the probe would take a real optimizer for the notebook's."""

    def __init__(self, start: dict[int, Tensor], rate: float) -> None:
        self._rate = rate
        self._weights = {key: weight.clone().requires_grad_() for key, weight in start.items()}
        self._moments = [torch.zeros(2, *w.shape, device=w.device) for w in start.values()]
        self._steps = 0
        self._deadline = time.process_time() + _CPU_SECONDS

    @property
    def is_out_of_time(self) -> bool:
        return time.process_time() > self._deadline

    def step(self, batch: _Batch) -> float:
        weights = list(self._weights.values())
        with torch.enable_grad():
            rows = batch.term.rows(replayed(batch.term.prediction, self._weights))
            loss = batch.term.errors(rows[batch.trained], batch.labels[batch.trained]).mean()
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        self._steps += 1
        rate = self._rate * math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        for weight, sparse, (mean, square) in zip(weights, gradients, self._moments, strict=True):
            gradient = sparse.to_dense().float()
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient * gradient, 0.001)
            weight -= (rate * mean / (square.sqrt() + 1e-8)).to(weight.dtype)
        return float(loss.detach())

    def advantage(self, batches: list[_Batch]) -> float:
        """How much better the held-out samples score with their own inputs than with others'."""
        term = batches[0].term
        rows = [
            b.term.rows(replayed(b.term.prediction, self._weights))[b.held_out] for b in batches
        ]
        predicted, labels = torch.cat(rows), torch.cat([b.labels[b.held_out] for b in batches])
        shape = term.prediction.shape
        width = math.prod(shape[1:]) if term.task != "classes" else 1
        width = width if len(labels) % width == 0 else 1
        order = torch.randperm(len(labels) // width, generator=torch.Generator().manual_seed(0))
        others = labels.view(-1, width)[order.to(labels.device)].flatten()
        gains = term.errors(predicted, others) - term.errors(predicted, labels)
        gains = gains.view(-1, width).mean(1)
        score = float(gains.mean() / gains.std().clamp_min(1e-12)) * math.sqrt(len(gains))
        return score if math.isfinite(score) else 0.0


def _keys(inputs: list[Tensor]) -> list[int]:
    """A number for each sample, the same whenever it comes round again."""
    table = torch.cat([t.reshape(len(t), -1).double().cpu() for t in inputs], dim=1)
    stride = max(1, table.shape[1] // 256)
    return [hash(tuple(row)) >> 3 for row in table[:, ::stride].nan_to_num().tolist()]

"""`non-finite`: the first step at which a loss, gradient or weight is NaN or infinite."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nbpatch.validate.judge.phrases import listed
from nbpatch.validate.observations import NonFiniteStep
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding

# A gradient norm that has grown this many times over has exploded, and no single batch is to blame.
_EXPLODED = 100


def non_finite(record: Record) -> Iterator[Finding]:
    bad = record.non_finite
    if bad is None:
        return
    # Weights are looked at as a step begins, so it was the step before that left them bad.
    step = max(1, bad.step - 1) if bad.weights else bad.step
    norms = [s.grad_norm for s in record.steps if s.step < bad.step and 0 < s.grad_norm < math.inf]
    exploded = bool(norms) and norms[-1] > _EXPLODED * norms[0]
    sentences = [*_what_is_bad(bad, step)]
    if bad.last_grad_norm is not None:
        sentences.append(f"The last finite gradient norm was {bad.last_grad_norm:.4g}.")
    if not bad.late:
        largest = f"{bad.largest_weight:.4g}, in {bad.largest_name}"
        sentences.append(f"The largest finite weight is {largest}.")
    if exploded:
        sentences.append(f"The gradient norm had grown from {norms[0]:.4g}: the run diverged.")
    if record.saved_batch:
        sentences.append(
            f"The batch ({listed(bad.batch)}) is saved for torch.load in {record.saved_batch}"
        )
    recipe = "fix-stuck-loss" if exploded else ""
    yield Finding("non-finite", " ".join(sentences), step, bad.place, recipe)


def _what_is_bad(bad: NonFiniteStep, step: int) -> Iterator[str]:
    if bad.weights:
        when = f"After step {step}" if bad.step > 1 else "From the start"
        yield f"{when}, these weights are not finite: {listed(bad.weights)}."
        return
    if bad.loss is not None:
        finite = math.isfinite(bad.loss)
        yield f"The loss at step {step} is {'finite, at ' if finite else ''}{bad.loss:.4g}."
    if bad.gradients:
        yield f"These gradients are not finite: {listed(bad.gradients)}."

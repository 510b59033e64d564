"""Records made by hand, and what is judged of them."""

from pathlib import Path

from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.observations import ObservedOptimizer, ObservedStep
from nbpatch.validate.record import Record


def record_of(losses, rates=None, ending="budget", **fields):
    rates = rates or [0.01] * len(losses)
    steps = [
        ObservedStep(step=number, window=number, loss=loss, rates=[rate])
        for number, (loss, rate) in enumerate(zip(losses, rates, strict=True), start=1)
    ]
    fields.setdefault("optimizers", [ObservedOptimizer(name="Adam")] if steps else [])
    return Record(steps=steps, ending=ending, **fields)


def verdict_of(record, claims=()):
    result = judge(Path("example.ipynb"), record, claims)
    return result.verdict, {finding.code for finding in result.findings}

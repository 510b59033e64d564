"""Check the claims that are no setting's: mixed precision, TF32 and an average of the weights."""

from __future__ import annotations

import math

from nbpatch.model.wording import counted
from nbpatch.validate.expectations import Expectation
from nbpatch.validate.judge.curve import Answer
from nbpatch.validate.observations import ObservedOptimizer
from nbpatch.validate.record import Record

_FORMATS = {"bf16": "bfloat16", "fp16": "float16"}
# Of the share of the weights that an update takes in, which is measured in single precision.
_DECAY_TOLERANCE = 0.05


def check_precision(record: Record, optimizer: ObservedOptimizer, expected: Expectation) -> Answer:
    wanted = _FORMATS[expected.value]
    if not record.formats:
        return "unchecked", "no matrix product or convolution was seen"
    if wanted not in record.formats:
        evidence = f"the forward pass ran in {' and '.join(record.formats)}"
        # Lightning and accelerate do fp16 on a GPU only.
        if expected.value == "fp16" and optimizer.device == "cpu":
            return "unchecked", f"{evidence}, on the CPU"
        return "failed", evidence
    evidence = f"the forward pass ran in {wanted}"
    if expected.value != "fp16":
        return "confirmed", evidence
    if all(step.scaled for step in record.steps_of(optimizer)):
        return "confirmed", f"{evidence}, with a gradient scaler"
    return "unchecked" if optimizer.device == "cpu" else "failed", f"{evidence}, with no scaler"


def check_tf32(record: Record, optimizer: ObservedOptimizer, expected: Expectation) -> Answer:
    if optimizer.tf32 is None:
        return "unchecked", "the record does not say"
    if not optimizer.tf32:
        return "failed", "TF32 was switched off as the training began"
    unused = "" if optimizer.device.startswith("cuda") else f"; {optimizer.device} does not use it"
    return "confirmed", f"TF32 was allowed as the training began{unused}"


def check_average(record: Record, optimizer: ObservedOptimizer, expected: Expectation) -> Answer:
    steps, average = record.steps_of(optimizer), record.average
    taken = sum(not step.skipped for step in steps)
    evidence = f"the average was updated {counted(average.updates, 'time')} in {len(steps):,} steps"
    # The run is stopped within its last step, and the first update may come a step late.
    if average.updates < taken - 2:
        return "failed", evidence
    if len(record.optimizers) == 1 and optimizer.run == 1 and average.updates > len(steps):
        return "failed", evidence
    if average.decay is None:
        return "unchecked", f"{evidence}, and its decay could not be measured"
    evidence += f", with a decay of {average.decay:.6g}"
    holds = math.isclose(1 - average.decay, 1 - expected.value, rel_tol=_DECAY_TOLERANCE)
    return "confirmed" if holds else "failed", evidence

"""How a sequence model's targets line up with its inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .evidence import Shift
from .graph import Graph
from .tape import Origin, Value
from .terms import IGNORED, Term

_FEWEST = 12  # targets that must match, so that chance is ruled out
_SHIFTS = (1, 0, 2)  # the right one first, so that it wins a tie


@dataclass(frozen=True)
class Alignment:
    """The target at position t is the input at t + `by`.

    `inputs` and `targets` are laid out as (sample, position). `time_dim` is the position's axis
    in the batch, and `time_major` says that the loss's rows run through the samples first.
    """

    batch: Value
    by: int
    time_dim: int
    time_major: bool
    inputs: Tensor
    targets: Tensor
    compared: int


def align(term: Term, graph: Graph) -> Alignment | None:
    found = [
        alignment
        for _, batch in reversed(graph.entries)  # a decoder's inputs before an encoder's
        for time_dim in (1, 0)
        for alignment in _alignments(term, batch, time_dim)
    ]
    return min(found, key=lambda alignment: _SHIFTS.index(alignment.by), default=None)


def _alignments(term: Term, batch: Value, time_dim: int) -> Iterator[Alignment]:
    inputs = _as_symbols(term, batch)
    if inputs is None:
        return
    inputs = inputs if time_dim == 1 else inputs.T
    samples, length = inputs.shape
    labels = term.labels()
    if term.task != "classes":
        labels = labels.reshape(-1, batch.shape[2] if len(batch.shape) == 3 else 1)[:, 0]
    positions = len(labels) // samples
    if len(labels) == samples and length > 1 and time_dim == 1:
        # One target for a whole window, whose place is that of the last input.
        inputs, length = inputs[:, -1:], 1
    if positions * samples != len(labels) or positions not in (length, length - 1) or not positions:
        return
    for time_major in (False, True):
        targets = labels.reshape(positions, samples).T if time_major else labels.view(samples, -1)
        for by in _SHIFTS:
            if compared := matches(inputs, targets, by):
                yield Alignment(batch, by, time_dim, time_major, inputs, targets, compared)


def _as_symbols(term: Term, batch: Value) -> Tensor | None:
    """The batch as a table of what a target could equal: token ids, or a series' values."""
    inputs = batch.tensor
    if inputs is None or inputs.dim() not in (2, 3):
        return None
    if term.task != "classes":
        if not inputs.is_floating_point():
            return None
        if inputs.dim() == 2:  # a window of a series, if it has one target
            return inputs.float() if term.labels().numel() == len(inputs) else None
        return inputs[:, :, 0].float() if term.labels().numel() % inputs.shape[2] == 0 else None
    if inputs.dim() == 2:
        return None if inputs.is_floating_point() else inputs.long()
    is_one_hot = inputs.shape[2] == term.classes and bool((inputs.sum(2) == 1).all())
    return inputs.argmax(2) if is_one_hot else None


def matches(inputs: Tensor, targets: Tensor, by: int) -> int:
    """How many targets equal the input `by` places on. 0 unless all do, padding aside."""
    width = min(targets.shape[1], inputs.shape[1] - by)
    if width < 1:
        return 0
    given, wanted = inputs[:, by : by + width].cpu(), targets[:, :width].cpu()
    counted = wanted != IGNORED
    if not counted.any():
        return 0
    # The commonest input may be padding, which matches at any shift, or stands where a text ended.
    counted &= given != inputs.flatten().cpu().mode().values
    varied = bool((wanted[counted] != wanted[counted][:1]).any())
    agree = torch.equal(given[counted], wanted[counted].to(given.dtype))
    return int(counted.sum()) if agree and varied and counted.sum() >= _FEWEST else 0


def example(inputs: Tensor, targets: Tensor) -> list[list[float]]:
    """A few inputs and their targets, from the first place that is trained on."""
    if inputs.shape[1] == 1:
        return [[round(n, 3) for n in part[:6, 0].tolist()] for part in (inputs, targets)]
    row, start = (int(index) for index in (targets != IGNORED).nonzero()[0])
    return [part[row, start : start + 6].tolist() for part in (inputs, targets)]


def describe_shift(alignment: Alignment, term: Term, graph: Graph) -> Shift:
    spell = graph.sites.spell
    model = graph.models[0] if graph.models else None
    of_inputs, of_targets = _trail(alignment.batch), _trail(term.targets)
    call_at = model.at if model else None
    # A slice that the model or the loss takes is not how the batch was made.
    slices = [
        [o for o in trail if o.name == "getitem" and o.at != call_at and o not in other]
        for trail, other in ((of_inputs, of_targets), (of_targets, of_inputs))
    ]
    sites = [[origin.at for origin in found] for found in slices]
    own = [[at for at in one if at not in other] for one, other in (sites, sites[::-1])]
    return Shift(
        by=alignment.by,
        compared=alignment.compared,
        example=example(alignment.inputs, alignment.targets),
        loss_at=graph.locate(term.operation, as_called=True)["at"],
        call_at=spell(call_at),
        inputs_at=spell(own[0][-1]) if own[0] else None,
        targets_at=spell(own[1][-1]) if own[1] else None,
        time_dim=alignment.time_dim,
    )


def _trail(value: Value) -> list[Origin]:
    return list(value.origin.trail()) if value.origin else []


def shift_of_labels(input_ids: Tensor, labels: Tensor, call_at: str | None) -> Shift | None:
    """For a causal model of transformers whose loss is fused: it moves its labels on by one."""
    targets = labels[:, 1:]
    for by in _SHIFTS:
        if compared := matches(input_ids, targets, by):
            return Shift(
                by=by,
                compared=compared,
                example=example(input_ids, targets),
                loss_at=call_at,
                call_at=call_at,
                inputs_at=None,
                targets_at=None,
                time_dim=1,
            )
    return None

"""`replicas-differ`: ranks that began with the same weights, and no longer have them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from nbpatch.model.wording import counted
from nbpatch.validate.judge.phrases import listed
from nbpatch.validate.observations import Fingerprint
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding

# Ranks that average their gradients agree to the last bit. This leaves room for other hardware.
_TOLERANCE = 1e-6
# A rank that catches up with the others, as in local SGD, has not drifted.
_FEWEST_LOOKS = 2

Comparison = list[tuple[Fingerprint, list[str]]]


def replicas_differ(record: Record) -> Iterator[Finding]:
    for rank, looks in _comparisons(record):
        apart = [look for look in looks if look[1]]
        stays_apart = len(apart) >= _FEWEST_LOOKS and looks[-len(apart) :] == apart
        if stays_apart and not looks[0][1]:
            first, names = apart[0][0], apart[-1][1]
            message = (
                f"Ranks 0 and {rank} began with the same weights, but differ after "
                f"{counted(first.steps, 'step')} in {listed(names)}. Their gradients are not "
                "averaged: call the model through its DistributedDataParallel wrapper, or the one "
                "that accelerator.prepare() returns, and not within no_sync() before a step."
            )
            yield Finding("replicas-differ", message, None, first.place)
            return


def rank_notes(record: Record) -> Iterator[str]:
    if record.ranks > 1:
        yield f"{record.ranks} processes trained. The steps and losses are those of rank 0."
    for rank, looks in _comparisons(record):
        if all(names for _, names in looks):
            yield (
                f"Ranks 0 and {rank} had different weights from the start. If they are meant to be "
                "replicas of one model, wrap it in DistributedDataParallel."
            )
            return


def _comparisons(record: Record) -> Iterator[tuple[int, Comparison]]:
    """For each other rank and optimizer, the weights that differ from rank 0's at each look."""
    for rank, replica in sorted(record.replicas.items()):
        for ours, theirs in zip(_series(record), _series(replica), strict=False):
            pairs = [(a, b) for a, b in zip(ours, theirs, strict=False) if a.steps == b.steps]
            # Other shapes or names mean that each rank holds another part of the model.
            if pairs and all(a.sums.keys() == b.sums.keys() for a, b in pairs):
                yield rank, [(a, _differing(a, b)) for a, b in pairs]


def _series(record: Record) -> Sequence[list[Fingerprint]]:
    by_optimizer: list[list[Fingerprint]] = []
    current: dict[int, list[Fingerprint]] = {}
    for found in record.fingerprints:
        if found.steps == 0:
            by_optimizer.append([])
            current[found.optimizer] = by_optimizer[-1]
        current.get(found.optimizer, []).append(found)
    return by_optimizer


def _differing(ours: Fingerprint, theirs: Fingerprint) -> list[str]:
    return [
        name
        for name, total in ours.sums.items()
        if math.isfinite(total) and not math.isclose(total, theirs.sums[name], rel_tol=_TOLERANCE)
    ]

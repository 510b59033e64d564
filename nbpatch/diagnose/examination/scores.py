"""Score each training batch on a yardstick of our own, and work out what guessing would score."""

from __future__ import annotations

import torch
from torch import Tensor

from .evidence import Scores
from .terms import Term

_MOST_ELEMENTS = 1 << 22
_MOST_TARGETS = 50_000


def guessed(term: Term, labels: Tensor) -> tuple[float, float]:
    """The loss and accuracy of the best answer that ignores the inputs."""
    if term.task == "classes":
        shares = labels.bincount().double() / len(labels)
        return float(torch.special.entr(shares).sum()), float(shares.max())
    shape = term.prediction.shape
    columns = shape[1] if len(shape) == 2 and len(labels) % shape[1] == 0 else 1
    table = labels.double().reshape(-1, columns)
    if term.task == "regression":
        return float(table.var(0, correction=0).mean()), 0.0
    share = table.clamp(0, 1).mean(0)
    entropy = torch.special.entr(share) + torch.special.entr(1 - share)
    return float(entropy.mean()), float(torch.maximum(share, 1 - share).mean())


class Scorecard:
    def __init__(self) -> None:
        self._losses: list[float] = []
        self._accuracies: list[float] = []
        self._labels: list[Tensor] = []
        self._kept = 0
        self._term: Term | None = None

    def add(self, term: Term) -> None:
        prediction = term.prediction.tensor
        if prediction is None or (self._term and self._term.task != term.task):
            return
        self._term = self._term or term
        rows, labels = term.rows(prediction), term.labels()
        counted = term.counted(labels).nonzero()[: max(1, _MOST_ELEMENTS // rows.shape[1]), 0]
        rows, labels = rows[counted], labels[counted]
        if not len(labels):
            return
        self._losses.append(float(term.errors(rows, labels).mean()))
        if term.task != "regression":
            self._accuracies.append(float(term.hits(rows, labels).float().mean()))
        if self._kept < _MOST_TARGETS:
            self._labels.append(labels.cpu())
            self._kept += len(labels)

    def evidence(self) -> Scores | None:
        if not self._term or not self._losses:
            return None
        guess, guess_accuracy = guessed(self._term, torch.cat(self._labels))
        return Scores(
            task=self._term.task,
            losses=[*self._losses],
            accuracies=[*self._accuracies],
            guess=guess,
            guess_accuracy=guess_accuracy,
        )

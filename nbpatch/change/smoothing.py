"""Changing the label smoothing of a loss."""

from __future__ import annotations

from nbpatch.analysis.values import NewLiteral
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.loss import Loss


def set_smoothing(loss: Loss, new: NewLiteral, editor: Editor) -> None:
    amounts = loss.amounts or loss.by_hand
    for amount in amounts:
        if amount.number != new.number:
            editor.set(amount, new, amounts, everything_follows=not loss.amounts)
    if not amounts and (new.number or loss.stray):
        setting = loss.smoothing()
        raise Refusal(
            "found no cross-entropy in the loss",
            setting.place,
            setting.reason,
            "Work the loss out in the notebook with F.cross_entropy, and try again.",
        )

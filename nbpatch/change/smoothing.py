"""Changing the label smoothing of a loss."""

from __future__ import annotations

from nbpatch.analysis.values import Default, NewLiteral, as_call
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.known import versions
from nbpatch.training.loss import Loss


def set_smoothing(loss: Loss, new: NewLiteral, editor: Editor) -> None:
    amounts = loss.amounts or loss.by_hand or loss.passed_on
    if new.number and any(isinstance(amount, Default) for amount in amounts):
        loss.program.environment.need(versions.LABEL_SMOOTHING)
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
    if not amounts and (level := loss.soft_target):
        editor.warn(
            level.place, f"a target of {level.text} smooths the labels, and stays as it is."
        )
    for call in () if amounts else (*loss.calls, *(as_call(each.callee) for each in loss.calls)):
        for keyword, given in call.keywords.items() if call else ():
            if "smooth" in keyword and given.known not in (0, None):
                editor.warn(given.place, f"`{keyword}` may smooth the labels, and stays as it is.")

"""Changing the peak rate."""

from __future__ import annotations

import math
from collections.abc import Iterable

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.numeric import compute, unknown_leaves
from nbpatch.analysis.values import NewLiteral, Value, signature
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.schedule.schedule import Peak
from nbpatch.training.setting import origin


def set_peak(
    peaks: Iterable[Peak], new: NewLiteral, editor: Editor, also: Iterable[Value] = ()
) -> None:
    """Give the largest rate the new value, and keep the others in proportion."""
    peaks = list(peaks)
    rates = [(value, peak.scale) for peak in peaks for value in peak.values]
    for value in (value for value, _ in rates if value.known is None):
        raise Refusal(
            "the optimizer takes no rate",
            origin(value),
            "it picks its own",
            "Switch that off, as with Adafactor's relative_step=False, and give it a rate.",
        )
    mine = [*(value for value, _ in rates), *also]
    # An unresolved base rate cancels out, if all the groups are made from it.
    leaves = list(unknown_leaves(value for value, _ in rates).values())
    stand_in = dict.fromkeys(leaves[0], 1.0) if len(leaves) == 1 else {}
    numbers = [compute(value, stand_in) for value, _ in rates]
    if len({signature(value) for value, _ in rates}) == 1 and not isinstance(
        numbers[0], int | float
    ):
        numbers = [1.0] * len(rates)
    if not all(isinstance(number, int | float) for number in numbers):
        raise Refusal(
            "cannot keep the groups' rates in proportion",
            origin(rates[0][0]),
            "some of them are only known when the notebook runs",
            "Write them as multiples of one rate.",
        )
    top = max(number * scale for number, (_, scale) in zip(numbers, rates, strict=True))
    ratio = (new.number or 0) / top if top else 0
    if not leaves and math.isclose(ratio, 1, rel_tol=1e-5):
        return
    done: dict[Value, object] = {}
    ranked = sorted(zip(numbers, rates, strict=True), key=lambda pair: -pair[0] * pair[1][1])
    for number, (value, scale) in ranked:
        wanted = number * ratio if top else new.known
        follows = compute(value, done) if value.root not in done else None
        if isinstance(follows, float) and math.isclose(follows, wanted) and done:
            continue
        text = spell(float(wanted))
        if math.isclose(number * scale, top):
            text = new.text if scale == 1 else f"{new.text} / {scale:.8g}"
        editor.set(value, NewLiteral(wanted, text), mine)
        done[value.root] = wanted
    for lower in (value for peak in peaks for value in peak.lower):
        if not leaves and (lower.number or 0) >= (new.number or 0) and lower.root not in done:
            scaled = (lower.number or 0) * ratio
            editor.set(lower, NewLiteral(scaled, spell(scaled)), mine)

"""Labels that are shifted by hand for a transformers model, which shifts them again."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import COPIES, Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.losses import trained_losses
from nbpatch.training.run import Run


def time_slice(cut: Fragment) -> str:
    """`head` for `x[..., :-1]`, `tail` for `x[..., 1:]`, and else nothing."""
    index = cut.node.slice if isinstance(cut.node, ast.Subscript) else None
    parts = index.elts if isinstance(index, ast.Tuple) else [index] if index else []
    cuts = [text for part in parts if (text := ast.unparse(part)) not in (":", "...")]
    return {":-1": "head", "1:": "tail"}.get(",".join(cuts), "")


def shifted_twice(flow: Flow, run: Run) -> Iterator[Fault]:
    made = (part for model in run.models for part in sources(model) if isinstance(part, Call))
    is_causal = any(
        call.name.startswith("transformers.") and ("CausalLM" in call.name or "LMHead" in call.name)
        for call in made
    )
    for inputs, labels in _pairs(flow) if is_causal and not trained_losses(flow, run) else ():
        head, tail = _cut(flow, inputs), _cut(flow, labels)
        if not (head.receiver and tail.receiver and head.receiver.text == tail.receiver.text):
            continue
        if (time_slice(head), time_slice(tail)) == ("head", "tail"):
            yield Fault(
                "labels-shifted-twice",
                labels.place,
                "the labels are shifted here and again inside the model, so it learns to "
                "predict two tokens ahead",
                f"the inputs are `{head.text}` and the labels `{tail.text}`",
                "unshift-labels",
                (labels.parent if labels.parent and labels.parent.callee else tail,),
            )


def _pairs(flow: Flow) -> Iterator[tuple[Fragment, Fragment]]:
    """What is passed as `input_ids` and `labels`, to a call or in a dict."""
    for each in flow.code.fragments if any("labels" in u.source for u in flow.code.units) else ():
        inputs, labels = each.argument("input_ids", 0), each.argument("labels")
        if isinstance(each.node, ast.Dict):
            pairs = zip(each.node.keys, each.node.values, strict=True)
            entries = {getattr(key, "value", None): each.beside(value) for key, value in pairs}
            inputs, labels = entries.get("input_ids"), entries.get("labels")
        if inputs and labels:
            yield inputs, labels


def _cut(flow: Flow, given: Fragment) -> Fragment:
    """The slice behind an expression, through copies and one variable."""
    if given.called_name in COPIES | {"tensor"} and (inner := flow.operand(given)):
        return _cut(flow, inner)
    assigned = flow.code.assigned(given)
    return _cut(flow, assigned) if assigned else given

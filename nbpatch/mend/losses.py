"""Mends at a loss's call: what it is given, in what shape and in what range."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.values import Call
from nbpatch.faults.flow import COPIES, RESHAPES, Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.losses import EXPECTS, LossCall, as_loss
from nbpatch.faults.predictions import last_operations
from nbpatch.mend.containers import callers_of
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch
from nbpatch.mend.probabilities import audience_of, give_back

_KEYWORDS = ("input", "target")


def loss_at(flow: Flow, call: Fragment) -> LossCall | None:
    return next(filter(None, map(as_loss, flow.code.traced(call))), None)


def is_loss(flow: Flow, call: Fragment) -> bool:
    is_applied = isinstance(call.node, ast.Call) and not flow.is_construction(call)
    return is_applied and bool(loss_at(flow, call) or flow.name_of(call) in EXPECTS)


def operand_of(patch: Patch, loss: Fragment, index: int) -> Fragment:
    """The prediction (0) or the target (1) of a loss's call, or of `prediction - target`."""
    if isinstance(loss.node, ast.BinOp):
        return loss.beside((loss.node.left, loss.node.right)[index])
    if not (given := loss.argument(_KEYWORDS[index], index)):
        patch.refuse(loss, f"this call does not spell out its {_KEYWORDS[index]}")
    return given


def twins(flow: Flow, call: Fragment) -> list[LossCall]:
    """The other calls of the same loss on the same model's output, as in a validation loop."""
    if not (own := loss_at(flow, call)):
        return []
    ends = _ends(flow, own)
    found = {
        other.fragment: other
        for other in filter(None, map(as_loss, list(flow.code.program.trace.calls)))
        if other.fragment not in (call, None) and other.name == own.name
        if None not in ends and _ends(flow, other) == ends
    }
    return list(found.values())


def _ends(flow: Flow, loss: LossCall) -> set[object]:
    """What tells one model's output from another's: its last layer, or else the module called."""
    ends: set[object] = set()
    for each in last_operations(flow, loss):
        is_external = not each.name and isinstance(each.applied, Call)
        called = each.applied.callee.root if isinstance(each.applied, Call) else None
        ends.add(each.layer or (called if is_external else each.fragment))
    return ends


def history(flow: Flow, loss: LossCall, index: int) -> list[str]:
    """What is done to the shape of an operand on its way to the loss, and what made it."""
    names = []
    for operation in flow.chain(flow.makers((loss.prediction, loss.target)[index])):
        if operation.name not in COPIES:
            names.append(operation.name)
        if operation.name not in COPIES | RESHAPES:
            break
    return names


def use_log_probabilities(patch: Patch, at: Fragment, options: Options) -> None:
    flow, name = patch.flow, patch.flow.name_of(at)
    made = flow.construction(at)
    if name == "nllloss":
        # Cross-entropy is the same loss on logits, and also on log-probabilities.
        new = "torch.nn.CrossEntropyLoss" if made else "torch.nn.functional.cross_entropy"
        return patch.rename(made or at, new)
    audience = audience_of(patch, at)
    if made and made != at and len(callers_of(flow, made)) > 1:
        operand = flow.operand(at)
        given = made.argument("dim", 0)
        assert operand
        patch.replace(at, f"{operand.atom}.log_softmax(dim={given.text if given else 1})")
    else:
        patch.rename(made or at, "torch.nn.LogSoftmax" if made else "torch.log_softmax")
    return give_back(patch, at, audience, ".exp()")


def match_shapes(patch: Patch, at: Fragment, options: Options) -> None:
    """With no axis given, the prediction takes the target's shape, which is right either way."""
    index, axis = options.whole("operand") or 0, options.whole("dim")
    own = loss_at(patch.flow, at)
    if axis is None:
        _view_as_target(patch, at)
    else:
        _squeeze(patch, operand_of(patch, at, index), axis)
    for twin in twins(patch.flow, at) if own and patch.edits else ():
        assert own and twin.fragment
        same = [
            history(patch.flow, twin, side) == history(patch.flow, own, side) for side in (0, 1)
        ]
        if all(same) and axis is not None:
            _squeeze(patch, operand_of(patch, twin.fragment, index), axis)
        elif same[0] and _is_cheap(operand_of(patch, twin.fragment, 1)):
            _view_as_target(patch, twin.fragment)


def _squeeze(patch: Patch, operand: Fragment, axis: int) -> None:
    given = operand.argument("dim", 0)
    is_this_axis = given is not None and given.literal in (axis, -1)
    if (
        operand.called_name == "unsqueeze"
        and is_this_axis
        and operand.receiver
        and patch.flow.is_method(operand)
    ):
        patch.replace(operand, operand.receiver.source)
    elif not (operand.called_name == "squeeze" and is_this_axis):
        patch.surround(operand, "", f".squeeze({axis})")


def _view_as_target(patch: Patch, loss: Fragment) -> None:
    prediction, target = operand_of(patch, loss, 0), operand_of(patch, loss, 1)
    if prediction.called_name not in ("view_as", "reshape_as"):
        if not _is_cheap(target):
            patch.refuse(target, "the target is worked out in place", "Give operand and dim.")
        patch.surround(prediction, "", f".view_as({target.text})")


def _is_cheap(expression: Fragment) -> bool:
    """Whether it may be written twice."""
    calls = (each for each in expression.walk() if isinstance(each.node, ast.Call))
    return all(each.called_name in COPIES | RESHAPES for each in calls)


def scale_targets(patch: Patch, at: Fragment, options: Options) -> None:
    """Map `low` to 0 and `high` to 1. With no `high`, the targets are only shifted."""
    low, high = options.number("low") or 0, options.number("high")
    if high is not None and high <= low:
        patch.refuse(at, f"high ({high:g}) is not above low ({low:g})", "Swap them.")
    shift = f" {'-' if low > 0 else '+'} {_plain(abs(low))}" if low else ""
    scale = f" / {_plain(high - low)}" if high is not None and high - low != 1 else ""
    before, after = ("(", f"{shift}){scale}") if shift and scale else ("", shift + scale)
    if not after:
        patch.refuse(
            at, "the targets' range is not given", "Give it with --set low=A --set high=B."
        )
    own, calls = loss_at(patch.flow, at), [at]
    for twin in twins(patch.flow, at):
        is_as_raw = own and history(patch.flow, twin, 1)[-1:] not in (["Div"], ["Sub"], ["Gt"])
        calls += [twin.fragment] if twin.fragment and is_as_raw else []
    for call in calls:
        target = operand_of(patch, call, 1)
        if not target.text.endswith(after):
            # `bce(out, masks) + dice(out, masks)`: both terms get the same targets.
            reads = [each for each in call.statement.walk() if each.text == target.text]
            terms = [
                each for each in reads if each.parent and each.parent.argument("target", 1) == each
            ]
            for each in terms or [target]:
                patch.surround(each, before, after)


def _plain(number: float) -> str:
    return spell(int(number) if number == int(number) else number)

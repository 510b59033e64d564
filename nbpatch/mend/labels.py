"""Mends for a language model's labels, which must be exactly one token ahead of its inputs."""

from __future__ import annotations

import ast

from nbpatch.analysis.values import Value
from nbpatch.faults.flow import COPIES, Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.labels import time_slice
from nbpatch.mend.losses import is_loss, loss_at, operand_of, twins
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch
from nbpatch.mend.windows import move_window

_FLATTENS = frozenset({"view", "reshape", "flatten"})
_TURNS = frozenset({"transpose", "permute", "movedim", "swapaxes"})
_LAYS_OUT = _FLATTENS | _TURNS | COPIES


def shift_labels(patch: Patch, at: Fragment, options: Options) -> None:
    """Where the targets are cut from the text, cut them one further on. Else shift at the loss."""
    cuts = [
        each for each in options.fragments("targets_at") if isinstance(each.node, ast.Subscript)
    ]
    if options.given.get("targets_at"):
        return move_window(patch, cuts[0], 1) if cuts else None
    own, axis = loss_at(patch.flow, at), options.whole("time_dim")
    calls = [at]
    for twin in twins(patch.flow, at):
        if (
            own
            and twin.fragment
            and _origin(patch.flow, twin.target) == _origin(patch.flow, own.target)
        ):
            calls.append(twin.fragment)
    for call in calls:
        ways = [_layout(patch, call, side) for side in (0, 1)]
        if any(time_slice(way[-1]) for way in ways):
            continue
        _shift_at_the_loss(patch, ways[0], ways[1], "" if axis == 0 else ":, ")
    return None


def _shift_at_the_loss(
    patch: Patch, scores: list[Fragment], targets: list[Fragment], lead: str
) -> None:
    flat_scores, flat_targets = (
        any(each.called_name in _FLATTENS for each in way) for way in (scores, targets)
    )
    is_turned = any(each.called_name in _TURNS or each.text.endswith(".mT") for each in scores)
    if flat_targets and not flat_scores and not is_turned:  # the model flattens its own output
        shape = f"{targets[-1].atom}.shape"
        patch.surround(scores[0], "", f".unflatten(0, {shape})[{lead}:-1].flatten(0, 1)")
    elif (flat_scores and flat_targets) or (is_turned and not flat_scores):
        _slice(patch, scores, f"[{lead}:-1]")
    else:
        patch.refuse(
            scores[0], "the axis of the sequence is unresolved", "Give --set targets_at=PLACE."
        )
    _slice(patch, targets, f"[{lead}1:]")


def _origin(flow: Flow, target: Value | None) -> object:
    """What made the targets. The batches of any loader count as one origin."""
    operations = flow.past(flow.makers(target), _LAYS_OUT)
    batches = [
        each for each in flow.past(operations, frozenset({"index"})) if each.name == "element"
    ]
    return bool(batches) or {each.fragment for each in operations}


def _layout(patch: Patch, loss: Fragment, side: int) -> list[Fragment]:
    """The calls that lay an operand out for the loss, last first, and then the tensor itself."""
    way = [operand_of(patch, loss, side)]
    for _ in range(50):
        last = way[-1]
        if canonical(last.called_name) in _LAYS_OUT and (inner := patch.flow.operand(last)):
            way.append(inner)
        elif last.receiver and last.text.endswith(".mT"):
            way.append(last.receiver)
        elif (given := patch.code.assigned(last)) and (
            canonical(given.called_name) in _LAYS_OUT - COPIES
            or time_slice(given)
            or given.called_name == "contiguous"
        ):
            way.append(given)
        else:
            break
    return way


def _slice(patch: Patch, way: list[Fragment], index: str) -> None:
    """A slice is not contiguous, so `view` becomes `reshape`, and `B * T` becomes -1."""
    flat = next((each for each in reversed(way) if each.called_name in ("view", "reshape")), None)
    if not (flat and isinstance(flat.node, ast.Call)):
        return patch.surround(way[-1], "", index)
    if not patch.flow.is_method(flat) or not flat.holds(way[-1]) or not 0 < len(flat.node.args) < 3:
        patch.refuse(flat, "the shape that this gives would no longer fit")
    assert flat.receiver
    sizes = [flat.beside(each).text for each in flat.node.args]
    if sizes[1:] == ["-1"]:
        sizes[1] = f"{way[-1].atom}.size(-1)"
    tensor = flat.receiver.atom.replace(way[-1].text, way[-1].text + index, 1)
    return patch.replace(flat, f"{tensor}.reshape({', '.join(['-1', *sizes[1:]])})")


def takes_labels(flow: Flow, at: Fragment) -> bool:
    return isinstance(at.node, ast.Subscript) or bool(at.argument("labels", 1))


def unshift_labels(patch: Patch, at: Fragment, options: Options) -> None:
    """Leave one of two shifts: that of the model, or at a loss's call that of the data."""
    if isinstance(at.node, ast.Subscript):
        return _move_back(patch, at, options.fragments("inputs_at"))
    if is_loss(patch.flow, at):
        cuts = [_layout(patch, at, side)[-1] for side in (0, 1)]
        for cut in cuts if [time_slice(each) for each in cuts] == ["head", "tail"] else ():
            assert cut.receiver
            patch.replace(cut, cut.receiver.source)
        return None
    inputs, labels = at.argument("input_ids", 0), at.argument("labels", 1)
    if not (inputs and labels):
        patch.refuse(at, "this call does not spell out its inputs and labels", "Give targets_at.")
    return patch.replace(labels, inputs.text) if inputs.text != labels.text else None


def _move_back(patch: Patch, cut: Fragment, inputs: list[Fragment]) -> None:
    for given in inputs:
        is_alike = given.receiver and cut.receiver and given.receiver.text == cut.receiver.text
        if is_alike and given.function == cut.function:
            return patch.replace(cut, given.text) if given.text != cut.text else None
    return move_window(patch, cut, -1)

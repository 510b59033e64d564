"""The mend for a mask that leaves a row of attention with nothing to attend to."""

from __future__ import annotations

import ast
import math
import re
from itertools import islice

from nbpatch.analysis.values import Op
from nbpatch.faults.flow import COPIES, Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

_MASKS = ("attn_mask", "mask", "src_mask", "tgt_mask")
_KEEPS_A_MASK = COPIES | {"bool", "index", "unsqueeze", "view"}
_PADDING_MASKS = ("key_padding_mask", "src_key_padding_mask", "tgt_key_padding_mask")
_MINUS_INFINITY = re.compile(
    r"""(?i)float\(["']-inf\w*["']\)|-float\(["']inf\w*["']\)|-(\w+\.)?inf"""
)


def infinite_fills(flow: Flow, at: Fragment) -> list[Fragment]:
    """The arguments of a call, or the value of `scores[mask] = ...`, that come to -inf."""
    statement = at.statement.node
    if isinstance(statement, ast.Assign) and at.node in statement.targets:
        given = [at.beside(statement.value)] if isinstance(at.node, ast.Subscript) else []
    elif isinstance(at.node, ast.Call) and not _MINUS_INFINITY.fullmatch(at.text):
        is_fill = re.match(r"masked_fill|where|full|fill_|new_full", at.called_name)
        given = (
            [at.beside(each) for each in (*at.node.args, *(k.value for k in at.node.keywords))]
            if is_fill
            else []
        )
    elif isinstance(at.node, ast.BinOp) and isinstance(at.node.op, ast.Mult):
        given = [at.beside(at.node.left), at.beside(at.node.right)]  # 0 times -inf is NaN too
    else:
        given = []
    return [each for each in given if _is_infinite(flow, each)]


def _is_infinite(flow: Flow, value: Fragment) -> bool:
    number = value.literal
    if isinstance(number, float | int):
        return number == -math.inf or (number < -65504 and _uses_half(flow))
    earlier = flow.code.assigned(value)
    return bool(_MINUS_INFINITY.fullmatch(value.text) or (earlier and _is_infinite(flow, earlier)))


def _uses_half(flow: Flow) -> bool:
    return any(
        re.search(r"\.half\(|\bfloat16|fp16|autocast|16-", u.source) for u in flow.code.units
    )


def _triangle(flow: Flow, at: Fragment) -> tuple[Fragment, bool] | None:
    """The `triu` or `tril` that alone makes this call's mask, and whether its ones are hidden."""
    for outer in islice(at.ancestors(), 2) if at.called_name == "full" else ():
        if canonical(outer.called_name) == "triu":
            return outer, True
    for call in flow.code.traced(at)[:1]:
        given = [call.keywords[name] for name in _MASKS if name in call.keywords]
        given += call.args[:1] if call.short_name.startswith("masked_fill") else []
        value, is_hidden = next(iter(given), None), True
        while len(made := flow.past(flow.makers(value), _KEEPS_A_MASK)) == 1:
            operation = made[0]
            if operation.name in ("triu", "tril") and operation.fragment:
                return operation.fragment, is_hidden
            test = operation.applied
            if not isinstance(test, Op) or not (
                test.name == "Invert" or (test.name == "Eq" and test.operands[1].number == 0)
            ):
                return None
            value, is_hidden = test.operands[0], not is_hidden
    return None


def _hidden_diagonal(flow: Flow, at: Fragment) -> Fragment | None:
    """A causal mask that hides each position from itself leaves the first with nothing."""
    if not (isinstance(at.node, ast.Call) and (found := _triangle(flow, at))):
        return None
    triangle, is_hidden = found
    given = triangle.argument("diagonal", int(not flow.is_method(triangle)))
    shape = (canonical(triangle.called_name), is_hidden, given.literal if given else 0)
    return triangle if shape in (("triu", True, 0), ("tril", False, -1)) else None


def can_empty_a_row(flow: Flow, at: Fragment) -> bool:
    return bool(infinite_fills(flow, at) or _hidden_diagonal(flow, at)) or any(
        at.argument(name) for name in _PADDING_MASKS
    )


def fill_finitely(patch: Patch, at: Fragment, options: Options) -> None:
    """A row that is masked throughout then attends evenly, where it gave NaN."""
    if triangle := _hidden_diagonal(patch.flow, at):
        position = int(not patch.flow.is_method(triangle))
        patch.set_argument(triangle, "diagonal", position, str(int("triu" in triangle.called_name)))
        return
    for fill in infinite_fills(patch.flow, at) if not _triangle(patch.flow, at) else ():
        scores = at.receiver if at.called_name.startswith("masked_fill") else None
        if scores and isinstance(scores.node, ast.Name) and patch.flow.is_method(at):
            patch.replace(fill, f"{patch.spell('torch.finfo', at)}({scores.text}.dtype).min")
        else:
            patch.replace(fill, "-1e4" if _uses_half(patch.flow) else "-1e9")
    for mask in filter(None, map(at.argument, _PADDING_MASKS)):
        if not mask.text.endswith("keepdim=True)") and mask.text != "None":
            patch.surround(mask, "", f" & ~{mask.atom}.all(-1, keepdim=True)")

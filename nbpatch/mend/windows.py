"""Move the window that an index or a slice cuts from a sequence by one position."""

from __future__ import annotations

import ast

from nbpatch.faults.fragment import Fragment
from nbpatch.faults.labels import time_slice
from nbpatch.mend.patch import Patch


def move_window(patch: Patch, cut: Fragment, amount: int) -> None:
    """The targets' window goes on from where the inputs' is (1), or back to there (-1)."""
    if edge := time_slice(cut):
        if (edge == "head") == (amount > 0):
            _reslice(patch, cut, "1:" if amount > 0 else ":-1")
        return
    index = _time_index(cut)
    others = [
        _time_index(each)
        for line in ([cut.function] if cut.function else cut.block)
        for each in line.walk()
        if isinstance(each.node, ast.Subscript) and each != cut
    ]
    # How far ahead of another window it is, where the two are written alike.
    leads = {
        lead
        for each in others
        for lead in (0, 1)
        if _moved(each, lead).replace(" ", "") == _moved(index, 0).replace(" ", "")
    }
    if leads and int(amount < 0) not in leads:
        return
    if isinstance(index.node, ast.Slice) and not index.node.upper:
        patch.refuse(cut, "this slice has no end to move")
    new = _moved(index, amount)
    if not leads and len(new) == len(index.text):
        # With nothing to compare it with, a second run could not tell that it has moved.
        new = ":".join(f"{end} {'+' if amount > 0 else '-'} 1" for end in index.text.split(":"))
    _reslice(patch, cut, new)


def _moved(index: Fragment, amount: int) -> str:
    if not isinstance(index.node, ast.Slice):
        return _plus(index, amount) or "0"
    ends = [index.beside(each) if each else None for each in (index.node.lower, index.node.upper)]
    step = f":{index.beside(index.node.step).text}" if index.node.step else ""
    return ":".join(_plus(each, amount) for each in ends) + step


def _time_index(cut: Fragment) -> Fragment:
    """The index along the sequence: the last one that is not `:` or `...`."""
    assert isinstance(cut.node, ast.Subscript)
    index = cut.node.slice
    parts = [cut.beside(each) for each in (index.elts if isinstance(index, ast.Tuple) else [index])]
    return next((each for each in reversed(parts) if each.text not in (":", "...")), parts[-1])


def _reslice(patch: Patch, cut: Fragment, new: str) -> None:
    index = _time_index(cut)
    start = index.span.column - cut.span.column
    if cut.span.line != cut.span.end_line:
        patch.refuse(cut, "this slice spans several lines")
    text = cut.text.encode()
    new = new.replace(":", " : ") if " : " in index.text else new
    patch.replace(
        cut, (text[:start] + new.encode() + text[start + len(index.text.encode()) :]).decode()
    )


def _plus(end: Fragment | None, amount: int) -> str:
    """An index with a number added, which joins one that it has: `i + 2` for `i + 1`."""
    if end is None or isinstance(end.literal, int):
        number = (end.literal if end and isinstance(end.literal, int) else 0) + amount
        return str(number) if number else ""
    around = end.parent.text if end.parent else ""
    space = "" if "+" in around and " + " not in around else " "
    terms = _terms(end)
    numbers = [each.literal for each in terms if isinstance(each.literal, int)]
    total = sum(numbers) + amount
    if total < 0 or (numbers and amount > 0 and not isinstance(terms[-1].literal, int)):
        return space.join([end.text, "+" if amount > 0 else "-", "1"])
    texts = [
        each.text if isinstance(each.node, ast.BinOp) else each.atom
        for each in terms
        if not isinstance(each.literal, int)
    ]
    return f"{space}+{space}".join([*texts, *[str(total)] * bool(total)])


def _terms(total: Fragment) -> list[Fragment]:
    match total.node:
        case ast.BinOp(left, ast.Add(), right):
            return [*_terms(total.beside(left)), total.beside(right)]
    return [total]

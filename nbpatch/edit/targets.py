"""Find the syntax node that an edit within a statement acts on."""

from __future__ import annotations

import ast
from typing import Any

from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import (
    AddArgument,
    AddEntry,
    AddItem,
    AddParameter,
    RemoveArgument,
    Replace,
    RequireParameter,
    Surround,
)
from nbpatch.model.frozen import frozen

ValueEdit = Replace | Surround
Addition = AddArgument | AddEntry | AddParameter | AddItem
ExpressionEdit = ValueEdit | Addition | RemoveArgument | RequireParameter

_SEQUENCES = (ast.Call, ast.List, ast.Tuple, ast.Set)
_NODES: dict[type, tuple[type, ...]] = {
    Replace: (ast.expr,),
    Surround: (ast.expr,),
    AddArgument: (ast.Call,),
    AddEntry: (ast.Dict,),
    AddParameter: (ast.FunctionDef, ast.AsyncFunctionDef),
    RequireParameter: (ast.FunctionDef,),
    AddItem: _SEQUENCES,
    RemoveArgument: (*_SEQUENCES, ast.Dict),
}


@frozen
class Target:
    edit: ExpressionEdit
    path: list[Any]  # from the statement down to the node that changes
    index: int = 0  # of the item that the edit names, among those between the node's brackets
    # The node touches a word, as in `not"a"`, or has its call's brackets, as in `f(a for a in b)`.
    is_attached: bool = False


def find_target(draft: Draft, edit: ExpressionEdit) -> Target:
    wanted, path = draft.range(edit.span), draft.path_to(edit.span)
    for depth, node in reversed([*enumerate(path, 1)]):
        if isinstance(node, _NODES[type(edit)]):
            named = _values(node) if isinstance(edit, AddItem | RemoveArgument) else [node]
            ranges = sorted((draft.start(each), draft.end(each)) for each in named)
            if wanted in ranges or isinstance(edit, AddParameter | RequireParameter):
                index = ranges.index(wanted) if wanted in ranges else 0
                return Target(edit, path[:depth], index, _is_attached(draft, path[:depth]))
    raise draft.refusal(wanted[0], "the code to edit is not here")


def _is_attached(draft: Draft, path: list[Any]) -> bool:
    if not isinstance(path[-1], ast.expr):
        return False
    start, end = draft.start(path[-1]), draft.end(path[-1])
    is_lone_generator = isinstance(path[-2], ast.Call) and draft.end(path[-2]) == end
    neighbours = draft.text[start - 1 : start] + draft.text[end]
    return is_lone_generator or any(f"_{each}".isidentifier() for each in neighbours)


def _values(holder: Any) -> list[ast.expr]:
    if isinstance(holder, ast.Call):
        return [*holder.args, *(keyword.value for keyword in holder.keywords)]
    return [*(holder.values if isinstance(holder, ast.Dict) else holder.elts)]

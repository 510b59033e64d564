"""Put a new expression in the place of one, or around it, with the brackets that it needs."""

from __future__ import annotations

import ast
from typing import Any

import libcst as cst

from nbpatch.edit import render
from nbpatch.edit.brackets import bracketed, code_of
from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import Replace, Surround
from nbpatch.edit.targets import Target
from nbpatch.notebook.code import parse_cell

_ATOMS = cst.Name | cst.Attribute | cst.Call | cst.Subscript | cst.List | cst.Dict | cst.Set
_LITERALS = cst.BaseNumber | cst.SimpleString | cst.FormattedString
_NOT_ITEMS = cst.Tuple | cst.NamedExpr | cst.Yield | cst.GeneratorExp
_HOLE = "_surrounded_"


def edit_value(draft: Draft, old: Any, target: Target) -> cst.BaseExpression:
    edit, path = target.edit, target.path
    start, end = draft.start(path[-1]), draft.end(path[-1])
    quote = quote_within(draft, path)
    if isinstance(edit, Replace):
        margin, replaced = draft.indent(start), draft.text[start:end]
        new = render.expression(edit.code, draft.style, margin, replaced, quote)
        if not quote and draft.line(start) not in draft.magic_lines:
            after = draft.after(end).partition("#")[0].rstrip()
            new = render.folded(new, draft.style, draft.before(start), after)
    else:
        assert isinstance(edit, Surround)
        outer = render.expression(edit.before + _HOLE + edit.after, draft.style, quote=quote)
        head, _, tail = code_of(outer).partition(_HOLE)
        inner = code_of(old)
        inner = inner if _means_the_same(f"({head}", inner, f"{tail})") else f"({inner})"
        new = render.parse_expression(head + inner + tail)
    if target.is_attached:  # It gets brackets in any case.
        return as_item(new)
    return new if _fits(draft, path, new) else bracketed(new)


def quote_within(draft: Draft, path: list[Any]) -> str:
    """The quote that new strings must have at the end of `path`, if that is in an f-string."""
    strings = [outer for outer in path[:-1] if isinstance(outer, ast.JoinedStr)]
    return "" if not strings else "'" if draft.text[draft.end(strings[-1]) - 1] == '"' else '"'


def as_item(node: cst.BaseExpression) -> cst.BaseExpression:
    """The expression as it can stand between commas."""
    return bracketed(node) if isinstance(node, _NOT_ITEMS) and not node.lpar else node


def _fits(draft: Draft, path: list[Any], new: cst.BaseExpression) -> bool:
    """Whether the expression means the same at the end of `path` without further brackets."""
    start, end, code = draft.start(path[-1]), draft.end(path[-1]), code_of(new)
    if draft.text[start - 1 : start] + code[0] == "{{":  # in an f-string, where that is an escape
        return False
    if new.lpar or (isinstance(new, _ATOMS) and "\n" not in code):
        return True
    if isinstance(new, _LITERALS) and not isinstance(path[-2], ast.Attribute):
        return True
    statement = next(node for node in reversed(path) if isinstance(node, ast.stmt))
    head = draft.text[draft.start(statement) : start]
    head = head.removeprefix("el") if isinstance(statement, ast.If) else head
    indent = draft.indent(draft.start(statement))
    return _means_the_same(indent + head, code, draft.text[end : draft.end(statement)])


def _means_the_same(head: str, code: str, tail: str) -> bool:
    """Python's parser judges whether brackets around `code` would make a difference."""
    bare, enclosed = (parse_cell(head + each + tail).tree for each in (code, f"({code})"))
    return bare is not None and (enclosed is None or ast.dump(bare) == ast.dump(enclosed))

"""Carry out one cell's edits: those of words, then within statements, then of statements."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import libcst as cst

from nbpatch.edit import render
from nbpatch.edit.block_edits import StatementEdit
from nbpatch.edit.brackets import code_of
from nbpatch.edit.comments import lost_comments
from nbpatch.edit.draft import OVERLAP, Draft
from nbpatch.edit.edits import (
    Edit,
    Insert,
    Move,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    ReplaceWord,
    Span,
)
from nbpatch.edit.expressions import edit_expressions
from nbpatch.edit.statements import edit_statements
from nbpatch.edit.targets import ExpressionEdit
from nbpatch.notebook.text import Splice, splice


def edit_cell(draft: Draft, edits: Sequence[Edit]) -> Draft:
    words = [Splice(*draft.range(e.span), e.text) for e in edits if isinstance(e, ReplaceWord)]
    draft, edits = _spliced(draft, words, [e for e in edits if not isinstance(e, ReplaceWord)])
    splices = edit_expressions(draft, [edit for edit in edits if isinstance(edit, ExpressionEdit)])
    later: list[StatementEdit] = []
    for edit in [*edits, *_rescued_comments(draft, edits)]:
        if isinstance(edit, ReplaceStatements) and (line := _as_one_line(draft, edit)):
            splices.append(Splice(*draft.range(edit.span), line))
        elif isinstance(edit, StatementEdit):
            later.append(edit)
    draft, later = _spliced(draft, splices, later)
    return Draft(draft.cell, edit_statements(draft, later) or "\n", draft.style) if later else draft


def _rescued_comments(draft: Draft, edits: Sequence[Edit]) -> Iterator[Insert]:
    """Comments within an expression that goes are put above its statement."""
    new = "\n".join(getattr(edit, "code", "") for edit in edits)
    for edit in edits:
        if isinstance(edit, Replace | RemoveArgument):
            old = draft.text[slice(*draft.range(edit.span))]
            if lost := lost_comments(old, new):
                statement = draft.path_to(edit.span)[0]
                span = draft.span(draft.start(statement), draft.end(statement))
                yield Insert(span, "before", "\n".join(lost))


def _as_one_line(draft: Draft, edit: ReplaceStatements) -> str:
    """One simple statement takes another's very place: after `if x:`, `;` or `%time` too."""
    first, *others = draft.stretch(edit.span).statements
    start, end = draft.range(edit.span)
    old = draft.text[start:end]
    is_simple = not others and not hasattr(first, "body") and not isinstance(first, ast.Match)
    if (
        is_simple
        and edit.code.strip()
        and "\n" not in edit.code.strip()
        and "#" not in old + edit.code
    ):
        match render.statements(edit.code.strip(), draft.style, draft.indent(start), old):
            case [cst.SimpleStatementLine() as line] if "\n" not in (code := code_of(line).strip()):
                return code
    return ""


def _spliced(draft: Draft, splices: list[Splice], later: list[Any]) -> tuple[Draft, list[Any]]:
    """The draft after the splices, and the other edits at their new places in it."""
    if not splices:
        return draft, later
    splices = sorted(splices)
    for left, right in pairwise(splices):
        if right.start < left.end:
            raise draft.refusal(right.start, OVERLAP)
    edited = Draft(draft.cell, splice(draft.text, splices) or "\n", draft.style)
    shifts = [0, *accumulate(len(text) - (end - start) for start, end, text in splices)]

    def moved(span: Span) -> Span:
        start, end = draft.range(span)
        passed = (bisect_right(splices, at, key=lambda cut: cut.end) for at in (start, end))
        return edited.span(start + shifts[next(passed)], end + shifts[next(passed)])

    return edited, [
        replace(edit, span=moved(edit.span), to=moved(edit.to))
        if isinstance(edit, Move)
        else replace(edit, span=moved(edit.span))
        for edit in later
    ]

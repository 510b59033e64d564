"""Apply edits to a document. Only the characters within an edit change."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import (
    AddArgument,
    AddEntry,
    AddParameter,
    Edit,
    Insert,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    ReplaceWord,
    Wrap,
)
from nbpatch.edit.style import Style
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.ignore import IGNORE_TAG

_DESTRUCTIVE = Replace | ReplaceWord | RemoveArgument | ReplaceStatements
_DEFINITION = ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom


def apply_edits(document: Document, edits: Iterable[Edit]) -> Document:
    """Equal edits count once. Raises Refusal for any that overlap, or touch what is ignored."""
    by_cell: dict[int, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        by_cell.setdefault(edit.span.cell, []).append(edit)
    style = Style(document.cells)
    return document.with_sources(
        {cell: _edit(document, cell, edits, style) for cell, edits in by_cell.items()}
    )


def _edit(document: Document, cell: int, edits: Sequence[Edit], notebook_style: Style) -> str:
    from nbpatch.edit.rounds import OVERLAP, edit_cell  # imports libcst

    source = document.cell(cell).source
    code = parse_cell(source)
    if code.error and not all(isinstance(edit, ReplaceWord) for edit in edits):
        raise Refusal(
            f"{Place(cell, code.error_line)}: this does not parse ({code.error}). Mend it first."
        )
    draft = Draft(cell, source + "\n", Style([document.cell(cell)], notebook_style))
    for edit in edits:
        _check_not_ignored(document, draft, edit)
    if clashes := [*_overlaps(draft, edits), *_orphans(draft, edits)]:
        raise draft.refusal(clashes[0], OVERLAP)
    edited = edit_cell(draft, edits)
    if not code.error:
        edited.parse()
    return edited.text[:-1]


def _overlaps(draft: Draft, edits: Sequence[Edit]) -> Iterator[int]:
    """Where an edit lies within what another replaces or removes."""
    placed = [
        (*draft.range(edit.span), isinstance(edit, _DESTRUCTIVE))
        for edit in edits
        if not isinstance(edit, Insert | Wrap)
    ]
    claimed = 0
    for start, end, destructive in sorted(placed, key=lambda at: (at[0], -at[1], not at[2])):
        if start < claimed:
            yield start
        if destructive:
            claimed = end


def _orphans(draft: Draft, edits: Sequence[Edit]) -> Iterator[int]:
    """New statements may stand beside those that go, but not in a block that goes with them."""
    gone = [draft.range(edit.span) for edit in edits if isinstance(edit, ReplaceStatements)]
    for edit in edits:
        if isinstance(edit, Insert | Wrap):
            start = draft.start(draft.stretch(edit.span).block.statements[0])
            if any(low < start < high for low, high in gone):
                yield start


def _check_not_ignored(document: Document, draft: Draft, edit: Edit) -> None:
    span = edit.span
    lines: Sequence[int] = range(span.line, span.end_line + 1)
    if isinstance(edit, AddArgument | AddEntry):
        lines = [span.line, span.end_line]
    elif isinstance(edit, AddParameter | Insert):
        lines = [span.line]
    for line in lines:
        if document.is_tagged(span.cell, line):
            mark = f"the cell is tagged {IGNORE_TAG}"
        elif document.is_ignored(span.cell, line) and not _is_mere_neighbour(draft, edit):
            mark = "the line is marked `# nbpatch: ignore`"
        else:
            continue
        raise Refusal(
            mark, Place(span.cell, line), advice="Remove the mark, or make the change by hand."
        )


def _is_mere_neighbour(draft: Draft, edit: Edit) -> bool:
    """A mark on a definition guards its value. On `optimizer.step()`, it guards the place too."""
    return isinstance(edit, Insert) and isinstance(
        draft.stretch(edit.span).statements[0], _DEFINITION
    )

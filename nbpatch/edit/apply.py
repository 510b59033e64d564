"""Apply edits to a document. Only the characters within an edit change."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from nbpatch.edit.draft import OVERLAP, Draft
from nbpatch.edit.edits import (
    AddArgument,
    AddEntry,
    AddItem,
    AddParameter,
    Edit,
    Insert,
    Move,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    ReplaceWord,
    RequireParameter,
    Wrap,
)
from nbpatch.edit.style import Style
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.ignore import IGNORE_TAG
from nbpatch.notebook.sidecar import Sidecar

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
    source = document.cell(cell).source
    draft = Draft(cell, source + "\n", Style([document.cell(cell)], notebook_style))
    for edit in edits:
        _check_not_ignored(document, draft, edit)
    code = parse_cell(source)
    if code.error and not all(isinstance(edit, ReplaceWord) for edit in edits):
        what = f"this does not parse ({code.error})"
        raise Refusal(what, Place(cell, code.error_line), advice="Mend it first.")
    if clashes := [*_overlaps(draft, edits), *_orphans(draft, edits)]:
        raise draft.refusal(clashes[0], OVERLAP)
    edited = Draft(cell, LIBCST((cell, draft.text, draft.style, edits)), draft.style)
    if not code.error:
        edited.parse()
    return edited.text[:-1]


def _edited_text(job: tuple[int, str, Style, Sequence[Edit]]) -> str:
    from nbpatch.edit.cell import edit_cell  # imports libcst

    cell, text, style, edits = job
    return edit_cell(Draft(cell, text, style), edits).text


# Its import is a third of the time that patching one notebook takes.
LIBCST = Sidecar(_edited_text, "nbpatch.edit.cell")


def _overlaps(draft: Draft, edits: Sequence[Edit]) -> Iterator[int]:
    """Where an edit lies within what another replaces or removes."""
    placed = [(*draft.range(e.span), e) for e in edits if not isinstance(e, Insert | Wrap | Move)]
    claimed = 0, 0
    for start, end, edit in sorted(placed, key=lambda at: (at[0], -at[1], _keeps_code(at[2]))):
        is_beside = isinstance(edit, AddItem) and (start, end) == claimed
        if start < claimed[1] and not is_beside:
            yield start
        if not _keeps_code(edit):
            claimed = start, end


def _keeps_code(edit: Edit) -> bool:
    return not isinstance(edit, Replace | ReplaceWord | RemoveArgument | ReplaceStatements)


def _orphans(draft: Draft, edits: Sequence[Edit]) -> Iterator[int]:
    """Where new statements would go into a block that is replaced, or into what moves there."""
    gone = [draft.range(edit.span) for edit in edits if isinstance(edit, ReplaceStatements)]
    for edit in edits:
        if isinstance(edit, Insert | Wrap | Move):
            block = draft.stretch(edit.to if isinstance(edit, Move) else edit.span).block
            start = draft.start(block.statements[0])
            own = [draft.range(edit.span)] if isinstance(edit, Move) else []
            if any(low < start < high for low, high in gone + own):
                yield start


def _check_not_ignored(document: Document, draft: Draft, edit: Edit) -> None:
    span = edit.span
    if isinstance(edit, Move):
        _check_not_ignored(document, draft, Insert(edit.to, edit.side, ""))
    lines: Sequence[int] = range(span.line, span.end_line + 1)
    if isinstance(edit, AddArgument | AddEntry):
        lines = [span.line, span.end_line]
    elif isinstance(edit, AddParameter | RequireParameter | Insert):
        lines = [span.line]
    for line in lines:
        if document.is_tagged(span.cell, line):
            mark = f"the cell is tagged {IGNORE_TAG}"
        elif document.is_ignored(span.cell, line) and not _is_mere_neighbour(draft, edit):
            mark = "the line is marked `# nbpatch: ignore`"
        else:
            continue
        advice = "Remove the mark, or make the change by hand."
        raise Refusal(mark, Place(span.cell, line), advice=advice)


def _is_mere_neighbour(draft: Draft, edit: Edit) -> bool:
    """A marked assignment or import may get a new line beside it. Other marked code may not."""
    return isinstance(edit, Insert) and isinstance(
        draft.stretch(edit.span).statements[0], _DEFINITION
    )

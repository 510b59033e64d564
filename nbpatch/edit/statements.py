"""Insert, replace, remove, wrap and move statements, with a libcst transformer over the outline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import libcst as cst

from nbpatch.edit import render
from nbpatch.edit.block_edits import BlockEdits, NewLine, StatementChanges, StatementEdit
from nbpatch.edit.brackets import code_of
from nbpatch.edit.comments import comments_in
from nbpatch.edit.draft import OVERLAP, Draft
from nbpatch.edit.edits import Move, Wrap
from nbpatch.edit.lines import (
    BLANK,
    Line,
    Shift,
    comment_line,
    is_blank,
    is_hanging_comment,
    lines_of,
    regrouped,
    top_of_comments,
)
from nbpatch.edit.outline import Outline
from nbpatch.notebook.lexer import code_tokens

_CLAUSES = cst.Else | cst.Finally | cst.ExceptHandler | cst.ExceptStarHandler | cst.MatchCase
_UNTOUCHED = StatementChanges()


def edit_statements(draft: Draft, edits: Sequence[StatementEdit]) -> str:
    """The cell's text after the edits."""
    filed = BlockEdits(draft, edits)
    outline = Outline(draft, filed.at, filed.shifted)
    try:
        module = cst.parse_module(outline.text).with_changes(has_trailing_newline=True)
        moved: dict[Move, list[Line]] = {}
        if any(isinstance(edit, Move) for edit in edits):
            module.visit(_Editor(filed, outline, moved))  # Lines may move up, so find them first.
        return outline.cell_text(module.code, module.visit(_Editor(filed, outline, moved)).code)
    except render.LIBCST_ERRORS:
        raise draft.refusal(draft.range(edits[0].span)[0], "libcst cannot edit this code") from None


class _Editor(cst.CSTTransformer):
    def __init__(self, edits: BlockEdits, outline: Outline, moved: dict[Move, Any]) -> None:
        self._edits, self._style, self._moved = edits, edits.draft.style, moved
        self._statements = iter(outline.statements)
        self._changes: dict[cst.CSTNode, StatementChanges] = {}
        self._opening: set[cst.CSTNode] = set()  # the outline's own `pass`
        self._orphans: dict[object, list[cst.EmptyLine]] = {}  # of an `else` that went

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.BaseSmallStatement | cst.BaseCompoundStatement):
            if (statement := next(self._statements)) is None:
                self._opening.add(node)
            elif statement in self._edits.at:
                self._changes[node] = self._edits.at[statement]
        if isinstance(node, cst.Module):
            self._default_indent = node.default_indent
        return isinstance(node, cst.Module | cst.BaseSuite | cst.BaseStatement | _CLAUSES)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        old, node = original_node, updated_node
        if isinstance(old, cst.Module | cst.IndentedBlock):
            return self._block(node, old.body)
        if isinstance(old, cst.SimpleStatementSuite):
            return self._suite(node, old)
        if isinstance(old, cst.If) and old.orelse in self._changes:
            node = node.with_changes(orelse=self._elif(node.orelse, old.orelse))
        orelse = getattr(node, "orelse", None)
        orphans = self._orphans.pop(old.orelse, []) if orelse else []
        if isinstance(orelse, cst.Else) and self._is_emptied(orelse, old.orelse):
            orphans += map(comment_line, comments_in(code_of(orelse)))
            node = node.with_changes(orelse=None)
        if orphans:
            self._orphans[old] = orphans
        return node

    def _suite(self, suite: cst.SimpleStatementSuite, old: cst.SimpleStatementSuite) -> Any:
        """`if x: a(); b()` gets a block only if a new line has to go into it."""
        changes = self._changes_of(old)
        if not any(each.starts_line or each.ends_line for each in changes):
            return suite.with_changes(body=_remaining(suite.body, changes) or [cst.Pass()])
        line = cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)
        return self._block(cst.IndentedBlock([line], indent=self._style.indent), [old])

    def _elif(self, node: cst.If, old: Any) -> cst.If | cst.Else:
        inner = cst.IndentedBlock([node.with_changes(leading_lines=())], indent=self._style.indent)
        block = self._block(inner, [old])
        match block:
            case cst.IndentedBlock(body=[cst.If() as only], footer=[]):
                return only.with_changes(leading_lines=[*node.leading_lines, *only.leading_lines])
        return cst.Else(block, node.leading_lines)

    def _is_emptied(self, orelse: cst.Else, old: Any) -> bool:
        statements = [old] if isinstance(old, cst.If) else old.body.body
        removed = any(each.is_removed for each in self._all_changes(statements))
        return removed and [t.text for t in code_tokens(code_of(orelse))] == ["else", ":", "pass"]

    def _all_changes(self, statements: Sequence[Any]) -> list[StatementChanges]:
        return [each for statement in statements for each in self._changes_of(statement)]

    def _changes_of(self, old: Any) -> list[StatementChanges]:
        is_line = isinstance(old, cst.SimpleStatementLine | cst.SimpleStatementSuite)
        return [self._changes.get(each, _UNTOUCHED) for each in (old.body if is_line else [old])]

    def _block(self, block: Any, originals: Sequence[Any]) -> Any:
        if not self._orphans and all(each is _UNTOUCHED for each in self._all_changes(originals)):
            return block
        first = originals[0]
        opens = isinstance(first, cst.SimpleStatementLine) and first.body[0] in self._opening
        lines = lines_of(block.body[opens:], block.footer)
        body, footer = regrouped(self._edit_lines(self._rows(lines, originals[opens:])))
        if not body and not opens:
            body, footer = [cst.SimpleStatementLine([cst.Pass()], footer)], []
        return block.with_changes(body=[*block.body[:opens], *body], footer=footer)

    def _rows(self, lines: list[Any], originals: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
        """Each line with the changes at its statements. `a(); b()` is split where edits need it."""
        statements = iter(originals)
        for line in lines:
            old = None if isinstance(line, cst.EmptyLine) else next(statements)
            changes = self._changes_of(old) if old else []
            pairs = enumerate(pairwise(changes), 1)
            start = 0
            for end in (at for at, (left, right) in pairs if left.ends_line or right.starts_line):
                yield cst.SimpleStatementLine(_unjoined(line.body[start:end])), changes[start:end]
                start = end
            yield (line.with_changes(body=line.body[start:]) if start else line), changes[start:]
            yield from ((comment, []) for comment in self._orphans.pop(old, ()))

    def _edit_lines(self, rows: Iterator[tuple[Any, list[StatementChanges]]]) -> list[Any]:
        lines: list[Any] = []
        enclosing: list[tuple[Wrap | Move, int]] = []  # each with the index of its first line
        last = _UNTOUCHED
        for line, changes in rows:
            is_within_removed = last.is_removed and last.replacement is None
            if changes or not is_hanging_comment(line):
                self._finish(lines, enclosing, last)
                has_left = any(isinstance(edit, Move) for edit in last.closes)
                if has_left and lines and is_blank(lines[-1]) and is_blank(line):
                    lines.pop()  # one blank line is enough where a paragraph has left
                last = last if is_within_removed else _UNTOUCHED
            if not changes:
                lines += [] if is_within_removed else [line]
                continue
            top = top_of_comments(lines)
            lines[top:top] = changes[0].before
            top += len(changes[0].before)
            enclosing += [(e, top if isinstance(e, Move) else len(lines)) for e in changes[0].opens]
            lines += _replaced(line, changes)
            last = changes[-1]
        self._finish(lines, enclosing, last)
        return self._expanded(lines)

    def _finish(self, lines: list[Any], enclosing: list[Any], changes: StatementChanges) -> None:
        """Close what ends at a statement, and add what follows it."""
        for _ in changes.closes:
            edit, start = enclosing.pop()
            inner = self._expanded(lines[start:])
            draft = self._edits.draft
            offset = draft.range(edit.span)[0]
            if edit not in changes.closes or not regrouped(inner)[0]:
                raise draft.refusal(offset, OVERLAP)
            added = self._style.indent * isinstance(edit, Wrap)
            shift = Shift(draft.indent(offset), added, self._default_indent)
            inner = [line.visit(shift) for line in inner]
            if isinstance(edit, Move):
                self._moved[edit], lines[start:] = inner, []
            else:
                lines[start:] = self._wrapped(edit, inner)
        lines += changes.after

    def _wrapped(self, edit: Wrap, inner: list[Any]) -> list[Any]:
        *above, header = render.statements(f"{edit.header.strip()}\n    pass", self._style, "")
        body, footer = regrouped(inner)
        block = cst.ensure_type(header, cst.BaseCompoundStatement).body  # type: ignore[type-abstract]
        return [*above, header.with_changes(body=block.with_changes(body=body, footer=footer))]

    def _expanded(self, lines: list[NewLine]) -> list[Any]:
        """Blank lines that new code asks for neither double one, nor open or close a block."""
        result: list[Any] = []
        blanks = 0
        for line in lines:
            if isinstance(line, int):
                blanks = max(blanks, line)
                continue
            if result and not is_blank(result[-1]) and not is_blank(line):
                result += [BLANK] * blanks
            result += self._moved.get(line, []) if isinstance(line, Move) else [line]
            blanks = 0
        return result


def _replaced(line: Any, changes: list[StatementChanges]) -> list[Any]:
    """What is left of a line. Its comment stays, at the end of the new code or else above it."""
    if not any(each.is_removed for each in changes):
        return [line]
    new: list[Any] = [item for each in changes for item in each.replacement or ()]
    if not isinstance(line, cst.SimpleStatementLine):
        return new
    if remaining := _remaining(line.body, changes):
        return [*new, line.with_changes(body=remaining)]
    end = line.trailing_whitespace
    comment = end.comment if changes[-1].replacement is not None else None
    if not comment or any(comment.value.strip() in code_of(item) for item in new):
        return new
    is_whole = changes[0].starts_line and isinstance(new[-1], cst.SimpleStatementLine)
    if is_whole and not new[-1].trailing_whitespace.comment:
        return [*new[:-1], new[-1].with_changes(trailing_whitespace=end)]
    return [cst.EmptyLine(comment=comment), *new]


def _remaining(body: Sequence[Any], changes: list[StatementChanges]) -> list[Any]:
    kept = [node for node, each in zip(body, changes, strict=True) if not each.is_removed]
    return _unjoined(kept) if kept and changes[-1].is_removed else kept


def _unjoined(body: Sequence[Any]) -> list[Any]:
    return [*body[:-1], body[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)]

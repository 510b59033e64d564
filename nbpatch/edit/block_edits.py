"""A cell's edits of whole statements, filed under the statements at which they act."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from nbpatch.edit import render
from nbpatch.edit.comments import lost_comments
from nbpatch.edit.draft import Draft, Stretch
from nbpatch.edit.edits import Insert, Move, ReplaceStatements, Wrap
from nbpatch.edit.lines import Line, comment_line

StatementEdit = Insert | ReplaceStatements | Wrap | Move

# A number asks for that many blank lines, and a Move for the lines that it moves.
NewLine = Line | int | Move


@dataclass
class StatementChanges:
    """What happens at one statement. A Wrap or Move opens at its first and closes at its last."""

    before: list[NewLine] = field(default_factory=list)
    after: list[NewLine] = field(default_factory=list)
    opens: list[Wrap | Move] = field(default_factory=list)
    closes: list[Wrap | Move] = field(default_factory=list)
    is_removed: bool = False
    replacement: list[Line] | None = None  # None at all but the last of those removed
    starts_line: bool = False
    ends_line: bool = False


class BlockEdits:
    def __init__(self, draft: Draft, edits: Sequence[StatementEdit]) -> None:
        self.draft = draft
        self.at: dict[ast.stmt, StatementChanges] = defaultdict(StatementChanges)
        self.shifted: set[ast.stmt] = set()
        for edit in sorted(edits, key=lambda edit: not getattr(edit, "first", False)):
            stretch = draft.stretch(edit.span)
            if isinstance(edit, Insert):
                self._insert(stretch, edit.side, self._new_lines(stretch, edit.code))
            elif isinstance(edit, ReplaceStatements):
                self._replace(stretch, edit.code)
            else:
                self._enclose(stretch, edit)
        self.at = dict(self.at)

    def _insert(self, stretch: Stretch, side: str, lines: list[NewLine]) -> None:
        if not lines:
            return
        if self.draft.is_elif(stretch.statements[0]):  # It becomes an `if` under an `else`.
            self.shifted.update(stretch.statements)
        if side == "after" or _is_docstring(stretch):
            changes = self.at[stretch.statements[-1]]
            changes.after, changes.ends_line = [*changes.after, *lines], True
        else:
            changes = self.at[stretch.statements[0]]
            changes.before, changes.starts_line = [*changes.before, *lines], True

    def _new_lines(self, stretch: Stretch, code: str, replaces: str = "") -> list[NewLine]:
        rows = code.removesuffix("\n").split("\n")
        filled = [index for index, row in enumerate(rows) if row.strip()]
        if not filled:
            return []
        indent = self.draft.indent(self.draft.start(stretch.statements[0]))
        code = "\n".join(rows[filled[0] :])
        style, owner = self.draft.style, stretch.block.owner
        outer = (
            self.draft.indent(self.draft.start(owner))
            if isinstance(owner, ast.FunctionDef)
            else None
        )
        if outer is not None and (step := indent.removeprefix(outer)) not in ("", style.indent):
            style = copy(style)
            style.indent = step  # a function may be indented unlike the rest of its cell
        lines = render.statements(code, style, indent, replaces)
        return [filled[0], *lines, len(rows) - 1 - filled[-1]]

    def _replace(self, stretch: Stretch, code: str) -> None:
        first, last = stretch.statements[0], stretch.statements[-1]
        old = self.draft.text[self.draft.start(first) : self.draft.end(last)]
        new = [line for line in self._new_lines(stretch, code, old) if isinstance(line, Line)]
        kept = [comment_line(text) for text in lost_comments(old, code)]
        for node in stretch.statements:
            self.at[node].is_removed = True
        self.at[last].replacement = [*kept, *new]
        if new:
            self.at[first].starts_line = self.at[last].ends_line = True

    def _enclose(self, stretch: Stretch, edit: Wrap | Move) -> None:
        changes = [self.at[node] for node in stretch.statements]
        changes[0].starts_line = changes[-1].ends_line = True
        changes[0].opens.append(edit)
        changes[0].opens.sort(key=lambda each: each.span, reverse=True)  # the longest is outermost
        changes[-1].closes.append(edit)
        self.shifted.update(stretch.statements)
        if isinstance(edit, Move):
            self._insert(self.draft.stretch(edit.to), edit.side, [edit])


def _is_docstring(stretch: Stretch) -> bool:
    holders = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    owner = stretch.block.owner
    return not stretch.first and isinstance(owner, holders) and ast.get_docstring(owner) is not None

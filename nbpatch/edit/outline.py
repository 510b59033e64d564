"""A cell reduced to the statements that hold its edits, which is all that libcst has to parse.

Every other stretch of statements is a placeholder name. That keeps libcst fast, and keeps magics
and the code that it would not print back exactly away from it.
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Collection

from nbpatch.edit.draft import Draft, child_blocks
from nbpatch.notebook.line_diff import differences
from nbpatch.notebook.magics import STATEMENT_MAGIC
from nbpatch.notebook.text import Splice, splice, split_lines


class Outline:
    """`text` is Python. `statements` are the cell's for each of its statements, in order.

    It opens with a `pass` of its own, under an `if` where the cell is indented. These are None.
    """

    def __init__(
        self, draft: Draft, edited: Collection[ast.stmt], shifted: Collection[ast.stmt]
    ) -> None:
        """`shifted` get another indentation, so libcst has to see each of their lines."""
        self._draft, self._edited, self._shifted = draft, edited, shifted
        self._edited_starts = sorted(map(draft.start, edited))
        self._hidden: list[tuple[int, int]] = []
        self._name = "_hidden"
        while self._name in draft.text:
            self._name += "_"

        first = draft.start(draft.tree.body[0])
        top, margin = draft.line_start(first), draft.indent(first)
        while top and draft.before(top - 1).lstrip()[:1] in ("", "#"):
            top = draft.line_start(top - 1)
        self._top, self._opening = top, f"if 1:\n{margin}pass\n" if margin else "pass\n"
        self.statements: list[ast.stmt | None] = [None] * self._opening.count("\n")
        self._add(draft.tree.body, False)
        names = (Splice(*at, f"{self._name}{n}_") for n, at in enumerate(self._hidden))
        self.text = self._opening + splice(draft.text, names)[top:]

    def cell_text(self, printed: str, edited: str) -> str:
        """The cell, given the outline as libcst prints it before and after the edits."""
        if printed != self.text:
            edited = self._only_the_changes(printed, edited)
        text = self._draft.text
        return text[: self._top] + re.sub(
            rf"{self._name}(\d+)_",
            lambda name: text[slice(*self._hidden[int(name[1])])],
            edited.removeprefix(self._opening),
        )

    def _only_the_changes(self, printed: str, edited: str) -> str:
        """libcst drops a form feed, or the space in `except E :`. Such lines are not taken."""
        lines, old, new = map(split_lines, (self.text, printed, edited))
        for removed, added in reversed([*differences(old, new)]):
            at = slice(removed.start, removed.stop)
            if self.text.count("\n") != printed.count("\n") or lines[at] != old[at]:
                start = self._edited_starts[0]
                raise self._draft.refusal(start, "libcst would change the spacing of this code")
            lines[at] = new[added.start : added.stop]
        return "".join(lines)

    def _add(self, block: list[ast.stmt], is_shifted: bool) -> None:
        draft, can_join = self._draft, False
        for node in block:
            start, end = draft.start(node), draft.end(node)
            shifts = is_shifted or node in self._shifted
            is_magic = node.lineno in draft.magic_lines
            holds_edits = self._edits_up_to(end - 1) > self._edits_up_to(start)
            if holds_edits and is_magic:
                raise draft.refusal(start, "%time takes one line, and this edit needs more")
            has_lines = "\n" in draft.text[start:end] if shifts else False
            if holds_edits or draft.is_elif(node) or (has_lines and not is_magic):
                self.statements.append(node)
                for inner in child_blocks(node):
                    self._add(inner.statements, shifts)
                can_join = False
                continue
            is_bystander = not shifts and node not in self._edited
            if can_join and is_bystander:
                start = self._hidden.pop()[0]
            else:
                self.statements.append(node)
                if is_magic and STATEMENT_MAGIC.fullmatch(prefix := draft.before(start).lstrip()):
                    start -= len(prefix)
            self._hidden.append((start, end))
            can_join = is_bystander

    def _edits_up_to(self, offset: int) -> int:
        return bisect_right(self._edited_starts, offset)

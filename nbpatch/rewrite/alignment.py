"""The smallest edits that turn a match into its replacement.

What the two patterns have in common is left untouched, with its layout and its comments.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

from nbpatch.edit.edits import (
    AddArgument,
    Edit,
    Insert,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    ReplaceWord,
    Span,
)
from nbpatch.model.frozen import frozen
from nbpatch.recipe.pattern import fields, hole_in, many_hole, named, same, single_hole
from nbpatch.rewrite.excerpts import comments_in, with_comments
from nbpatch.rewrite.replacement import Replacement

Edits = list[Edit] | None  # None where the difference cannot be made at this level


@frozen
class Alignment:
    """Compares the two patterns part by part: `old` is from `find`, and `new` from `replace`."""

    replacement: Replacement
    statement: ast.stmt

    def expression(self, old: ast.expr, new: ast.expr) -> list[Edit]:
        edits = self._inside(old, new)
        if edits is not None:
            return edits
        node, code = self._found(old), self.replacement.text([new])
        edits = [Replace(self._span(node), code)]
        if lost := self._lost_comments(self._range(node), code):
            edits.append(Insert(self._span(self.statement), "before", lost))
        return edits

    def statements(self, old: list[ast.stmt], new: list[ast.stmt]) -> list[Edit]:
        edits = self._block(old, new)
        return self._replace(self.replacement.match.nodes, new) if edits is None else edits

    def _part(self, old: Any, new: Any) -> Edits:
        if same(old, new):
            return []
        if isinstance(old, list):
            if old and isinstance(old[0], ast.stmt):
                return self._block(old, new)
            return _joined(map(self._part, old, new)) if len(old) == len(new) else None
        if _is_value(old) and _is_value(new):
            return self.expression(old, new)
        return self._inside(old, new) if isinstance(old, ast.AST) else None

    def _inside(self, old: ast.AST, new: ast.AST) -> Edits:
        if type(old) is not type(new) or isinstance(old, ast.JoinedStr):
            return None
        if any(named(node) or single_hole(node) or many_hole(node) for node in (old, new)):
            return None
        if isinstance(old, ast.Call) and isinstance(new, ast.Call):
            return self._call(old, new)
        if isinstance(old, ast.Attribute) and isinstance(new, ast.Attribute):
            node = self._found(old)
            start = self._range(node)[1] - len(node.attr)
            return _joined(
                [self._part(old.value, new.value), self._rename(start, node.attr, new.attr)]
            )
        return _joined(self._part(value, getattr(new, name)) for name, value in fields(old))

    def _rename(self, start: int, old: str | None, new: str | None) -> Edits:
        cell = self.replacement.cell
        name = self.replacement.match.captures.get(hole_in(new) or "", new)
        if name == old:
            return []
        if not (old and isinstance(name, str) and cell.text.startswith(old, start)):
            return None
        return [ReplaceWord(cell.span(start, start + len(old)), name)]

    def _call(self, old: ast.Call, new: ast.Call) -> Edits:
        call = self._found(old)
        kept = {keyword.arg for keyword in old.keywords} & {keyword.arg for keyword in new.keywords}
        gone = [keyword for keyword in old.keywords if keyword.arg not in kept]
        fresh = [keyword for keyword in new.keywords if keyword.arg not in kept]
        if any(not keyword.arg or hole_in(keyword.arg) for keyword in fresh):
            return None
        if len(fresh) > len(gone) and any(not keyword.arg for keyword in call.keywords):
            problem = f"`**` may already give `{fresh[-1].arg}`, which the recipe adds"
            raise self.replacement.cell.refusal(self._range(call)[0], problem)
        if len(old.args) == len(new.args):
            parts = [self._part(old.args, new.args)]
        else:
            parts = [self._add_positional(old, new) if len(gone) == len(fresh) == 0 else None]
        facing = {keyword.arg: keyword for keyword in new.keywords}
        parts += [self._part(k.value, facing[k.arg].value) for k in old.keywords if k.arg in kept]
        for before, after in zip(gone, fresh, strict=False):
            keyword = self._found(before)
            parts.append(self._rename(self._range(keyword)[0], keyword.arg, after.arg))
            parts.append(self._part(before.value, after.value))
        for keyword in gone[len(fresh) :]:
            parts.append([RemoveArgument(self._span(self._found(keyword).value))])
        for keyword in fresh[len(gone) :]:
            code = self.replacement.text([keyword.value])
            parts.append([AddArgument(self._span(call), keyword.arg or "", code)])
        return _joined([self._part(old.func, new.func), *parts])

    def _add_positional(self, old: ast.Call, new: ast.Call) -> Edits:
        """Put simple new arguments in front of all the others."""
        added = new.args[: max(len(new.args) - len(old.args), 0)]
        if not same(old.args, new.args[len(added) :]) or not all(map(_is_value, added)):
            return None
        span = self._span(self._found(old))
        edits: list[Edit] = [AddArgument(span, "", self.replacement.text([one])) for one in added]
        return edits if len(set(edits)) == len(edits) else None  # Equal edits would count once.

    def _block(self, old: list[ast.stmt], new: list[ast.stmt]) -> Edits:
        differ = SequenceMatcher(None, [*map(ast.dump, old)], [*map(ast.dump, new)], False)
        parts: list[Edits] = []
        for tag, first, last, new_first, new_last in differ.get_opcodes():
            gone, fresh = old[first:last], new[new_first:new_last]
            if tag == "equal":
                continue
            if any(map(many_hole, gone)):
                return None
            if len(gone) == len(fresh):
                parts += map(self._statement, gone, fresh)
            elif gone:
                parts.append(self._replace([*map(self._found, gone)], fresh))
            elif first and (above := self._statements_at(old[first - 1])):
                parts.append([Insert(self._span(above[-1]), "after", self.replacement.text(fresh))])
            elif first < len(old) and (below := self._statements_at(old[first])):
                parts.append([Insert(self._span(below[0]), "before", self.replacement.text(fresh))])
            else:
                return None
        return _joined(parts)

    def _statement(self, old: ast.stmt, new: ast.stmt) -> Edits:
        template = self.replacement.template
        has_comments = comments_in(template.text[slice(*with_comments(template, new, new))])
        edits = None if has_comments else self._inside(old, new)
        return self._replace([self._found(old)], [new]) if edits is None else edits

    def _replace(self, nodes: Sequence[Any], new: list[ast.stmt]) -> list[Edit]:
        cell = self.replacement.cell
        start, end = cell.start(nodes[0]), cell.end(nodes[-1])
        span = cell.span(start, end)
        if not new:
            return [ReplaceStatements(span)]
        if len(nodes) > 1 or hasattr(nodes[0], "body"):
            end = with_comments(cell, nodes[0], nodes[-1])[1]
        code = self.replacement.text(new)
        return [ReplaceStatements(span, self._lost_comments((start, end), code) + code)]

    def _lost_comments(self, replaced: tuple[int, int], code: str) -> str:
        """Comments that have no place in the new code, as lines to go above it."""
        lost = Counter(comments_in(self.replacement.cell.text[slice(*replaced)]))
        return "".join(f"{line}\n" for line in (lost - Counter(comments_in(code))).elements())

    def _statements_at(self, old: ast.stmt) -> list[Any]:
        if name := many_hole(old):
            captured = self.replacement.match.captures.get(name)
            return captured if isinstance(captured, list) else []
        return [self._found(old)]

    def _found(self, old: ast.AST) -> Any:
        return self.replacement.match.found[id(old)]

    def _range(self, node: ast.AST) -> tuple[int, int]:
        return self.replacement.cell.start(node), self.replacement.cell.end(node)

    def _span(self, node: ast.expr | ast.stmt) -> Span:
        return Span.of(self.replacement.cell.cell, node)


def _is_value(node: object) -> bool:
    return isinstance(node, ast.expr) and not isinstance(node, ast.Starred | ast.Slice)


def _joined(parts: Iterable[Edits]) -> Edits:
    edits: list[Edit] = []
    for part in parts:
        if part is None:
            return None
        edits += part
    return edits

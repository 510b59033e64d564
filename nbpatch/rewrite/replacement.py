"""The text of a replacement, with its holes filled from one match."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

from nbpatch.edit.draft import Draft
from nbpatch.model.frozen import frozen
from nbpatch.notebook.bindings import bound_names
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import Splice, splice
from nbpatch.recipe.match import Captured, Match
from nbpatch.recipe.pattern import MARK, Pattern, same
from nbpatch.rewrite.excerpts import excerpt, indented, text_of, with_comments
from nbpatch.rewrite.spelling import free_names

_HOLE = re.compile(rf"(\*{MARK})?{MARK}(\w+)")


@frozen
class Replacement:
    """Writes the new code. `spell` gives a dotted name's text, and `role` an unmatched role's."""

    pattern: Pattern
    template: Draft
    cell: Draft
    match: Match
    spell: Callable[[list[str]], str]
    role: Callable[[str], str]

    def text(self, nodes: Sequence[ast.AST]) -> str:
        """One expression of the replacement, or some of its statements."""
        template = self.template
        is_statements = isinstance(nodes[0], ast.stmt)
        if is_statements:
            start, end = with_comments(template, nodes[0], nodes[-1])
        else:
            start, end = template.start(nodes[0]), template.end(nodes[0])
        # Before Python 3.12, a node in an f-string may not be where `ast` says.
        names = [
            Splice(template.start(node) - start, template.end(node) - start, self.spell(parts))
            for node, parts in free_names(nodes, bound_names(self.pattern.body))
            if text_of(template, node) == ".".join(parts)
        ]
        code = template.indent(start) + splice(template.text[start:end], sorted(names))
        code = excerpt(
            Draft(0, code + "\n", template.style), len(template.indent(start)), len(code)
        )
        if not is_statements:
            code = f"({code})"
        # From the end, so that each hole is judged with those before it still in place.
        for hole in reversed(list(_HOLE.finditer(code))):
            code = self._fill(code[: hole.start()], hole[2], code[hole.end() :])
        return code if is_statements else code[1:-1]

    def _fill(self, head: str, name: str, tail: str) -> str:
        captured: Captured | None = self.match.captures.get(name)
        line = head.rpartition("\n")[2]
        margin = line[: len(line) - len(line.lstrip())]
        if isinstance(captured, list):
            if _is_statement(head, tail):
                return self._statements(head, captured, tail, margin)
            if captured:
                return head + indented(self._items(captured), margin) + tail
            if comma := re.match(r"\s*,\s*", tail):
                return head + tail[comma.end() :]
            return re.sub(r",\s*\Z", "", head) + tail
        if isinstance(captured, ast.arguments):
            return head + ast.unparse(captured) + tail
        if isinstance(captured, ast.AST):
            text = indented(self._expression(captured), margin)
        else:
            text = captured or self.role(name)
        if not text.isidentifier():
            bare, bracketed = try_parse(head + text + tail), try_parse(f"{head}({text}){tail}")
            if isinstance(bracketed, ast.AST) and not same(bare, bracketed):
                text = f"({text})"
        return head + text + tail

    def _expression(self, node: ast.AST) -> str:
        text = text_of(self.cell, node)
        parsed = try_parse(f"({text})", "eval")
        is_true = isinstance(parsed, ast.Expression) and same(parsed.body, node)
        return text if is_true else ast.unparse(node)

    def _items(self, nodes: list[Any]) -> str:
        """As they were written, with their comments, unless something else stands among them."""
        text = excerpt(self.cell, self.cell.start(nodes[0]), self.cell.end(nodes[-1]))
        keywords = [node for node in nodes if isinstance(node, ast.keyword)]
        wanted = ast.Call(ast.Name("f"), [node for node in nodes if node not in keywords], keywords)
        if same(try_parse(f"f({text})", "eval"), ast.Expression(wanted)):
            return text
        return ", ".join(text_of(self.cell, node) for node in nodes)

    def _statements(self, head: str, nodes: list[Any], tail: str, margin: str) -> str:
        if not nodes:
            without = head.rstrip(" ").removesuffix("\n") + tail
            return without if isinstance(try_parse(without), ast.AST) else f"{head}pass{tail}"
        text = excerpt(self.cell, *with_comments(self.cell, nodes[0], nodes[-1]))
        if head.rpartition("\n")[2].strip():
            margin += "    "
            head = f"{head.rstrip()}\n{margin}"
        return head + indented(text, margin) + tail


def _is_statement(head: str, tail: str) -> bool:
    return isinstance(try_parse(f"{head}pass{tail}"), ast.AST)

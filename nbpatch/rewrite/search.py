"""Find the places in a document that a rule matches."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from nbpatch.edit.edits import Span
from nbpatch.model.frozen import frozen
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Cell, Document
from nbpatch.recipe.match import Match, Matcher
from nbpatch.recipe.pattern import Pattern
from nbpatch.recipe.rule import Rule, candidates
from nbpatch.rewrite.names import key_of, names_of


@frozen
class Hit:
    span: Span
    match: Match

    @property
    def place(self) -> Place:
        return Place(self.span.cell, self.span.line)


@frozen
class Search:
    document: Document
    rule: Rule
    plays_role: Callable[[str, ast.expr], bool]

    def pending(self) -> list[Hit]:
        """The matches of `find` that are not yet rewritten, in order, outer before inner."""
        hits = [
            hit
            for hit in self._hits(self.rule.find)
            if not any(
                self._matcher(hit.span.cell).whole(pattern, hit.match.nodes)
                for pattern in self.rule.unless
            )
        ]
        if hits and self.rule.keeps_match:
            # A match that is a fixed part of a replacement is what the rewrite left there.
            made = {
                key_of(result.span.cell, node)
                for result in self.results()
                for node in _fixed_nodes(result.match)
            }
            hits = [
                hit
                for hit in hits
                if not all(key_of(hit.span.cell, node) in made for node in hit.match.nodes)
            ]
        return hits

    def results(self) -> Iterator[Hit]:
        """Where the replacement stands already."""
        if self.rule.replace and self.rule.result_shows:
            yield from self._hits(self.rule.replace)

    def _hits(self, pattern: Pattern) -> Iterator[Hit]:
        """An expression may match in several ways, as when `$KEY=$_` fits two of its keywords."""
        ways_kept = None if self.rule.on_expressions else 1
        for cell in self._cells_worth_reading(pattern):
            tree = parse_cell(cell.source).tree or ast.Pass()
            matcher = self._matcher(cell.number)
            hits = []
            for ways in candidates(matcher, pattern, tree, self.rule.on_expressions):
                accepted = filter(None, (self._where(cell.number, match) for match in ways))
                hits += [Hit(_span(cell.number, one), one) for one in islice(accepted, ways_kept)]
            hits.sort(key=lambda hit: (_start(hit), -hit.span.end_line, -hit.span.end_column))
            yield from hits

    def _cells_worth_reading(self, pattern: Pattern) -> list[Cell]:
        cells = self.document.cells
        text = "\n".join(cell.source for cell in cells)
        if not self.rule.may_match(pattern, text):
            return []
        return [cell for cell in cells if all(word in cell.source for word in pattern.keywords)]

    def _where(self, cell: int, match: Match) -> Match | None:
        rule = self.rule
        for name, patterns in rule.where.items():
            node = match.captures.get(name)
            if isinstance(node, str):
                matcher, node = Matcher(), ast.Name(node)
            elif isinstance(node, ast.Constant) and type(node.value) in rule.literals[name]:
                continue
            elif isinstance(node, ast.expr):
                # A subclass may stand for its base only where the rewrite leaves it in place.
                is_kept = rule.replace is None or name in rule.replace.holes
                matcher = self._matcher(cell, rule.find.keywords if is_kept else None)
            else:
                continue
            wanted = (pattern.expression for pattern in patterns if pattern.expression)
            fits = [fit for pattern in wanted for fit in matcher.expression(pattern, node)]
            if not fits:
                return None
            if all(fit.doubt for fit in fits):
                match = replace(match, doubt=fits[0].doubt)
        return match

    def _matcher(self, cell: int, inherited: set[str] | None = None) -> Matcher:
        return Matcher(partial(self._meanings, cell, inherited), self.plays_role, self.rule.aliases)

    def _meanings(self, cell: int, inherited: set[str] | None, name: ast.Name) -> list[str]:
        names = names_of(self.document)
        site = names.site(cell, name)
        if inherited is None:
            return names.meanings(name.id, site)
        return names.inherited(name.id, site, inherited)


def outermost(hits: Iterable[Hit]) -> Iterator[Hit]:
    """Matches within another wait for the next round."""
    end = (-1, 0, 0)
    for hit in hits:
        if _start(hit) >= end:
            end = hit.span.cell, hit.span.end_line, hit.span.end_column
            yield hit


def _start(hit: Hit) -> tuple[int, int, int]:
    return hit.span.cell, hit.span.line, hit.span.column


def _span(cell: int, match: Match) -> Span:
    first, last = Span.of(cell, match.nodes[0]), Span.of(cell, match.nodes[-1])
    return Span(cell, first.line, first.column, last.end_line, last.end_column)


def _fixed_nodes(match: Match) -> Iterator[ast.AST]:
    """The nodes of a match that lie in none of its captures."""
    captured = {
        id(node)
        for value in match.captures.values()
        for node in (value if isinstance(value, list) else [value])
    }
    pending: list[ast.AST] = [*match.nodes]
    while pending:
        node = pending.pop()
        if id(node) not in captured:
            yield node
            pending += ast.iter_child_nodes(node)

"""Match a pattern against a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbpatch.model.errors import Refusal
from nbpatch.model.frozen import frozen
from nbpatch.recipe.model import ROLES
from nbpatch.recipe.pattern import (
    ANYTHING,
    Pattern,
    dotted,
    fields,
    hole_in,
    in_order,
    is_all_parameters,
    many_hole,
    named,
    same,
    single_hole,
)

MAX_TRIES = 200_000  # ways of dividing a block among holes, for a match that starts at one place

# One node, any number of them, or an identifier such as an attribute's name.
Captured = ast.AST | list[Any] | str


@frozen
class Match:
    """`found` gives the node that each node of the pattern met, by the pattern node's id.

    `doubt` is a name on which the match rests, and which may mean something else.
    """

    nodes: Sequence[ast.expr | ast.stmt] = ()
    captures: Mapping[str, Captured] = field(default_factory=dict)
    found: Mapping[int, Any] = field(default_factory=dict)
    doubt: str = ""


@dataclass
class Matcher:
    """`meanings` gives the dotted names that a name in the code may stand for; "" is any other.

    `aliases` gives those of the names in the pattern.
    """

    meanings: Callable[[ast.Name], Sequence[str]] = lambda name: ()
    plays_role: Callable[[str, ast.expr], bool] = lambda role, node: single_hole(node) == role
    aliases: Mapping[str, str] = field(default_factory=dict)
    _tries: int = 0

    def expression(self, pattern: ast.expr, node: ast.expr) -> Iterator[Match]:
        self._tries = 0
        return self._one(pattern, node, Match([node]))

    def statements(self, pattern: Pattern, block: list[ast.stmt], start: int) -> Iterator[Match]:
        """The matches that begin at `start` and end anywhere, shortest first."""
        self._tries = 0
        for match, end in self._prefix(pattern.body, block, start, Match()):
            yield replace(match, nodes=block[start:end])

    def whole(self, pattern: Pattern, nodes: Sequence[ast.AST]) -> bool:
        """Whether these statements, or this one expression, match."""
        if len(nodes) == 1 and isinstance(node := nodes[0], ast.expr):
            return any(self._all(pattern.body, [ast.Expr(node)], Match()))
        return any(self._all(pattern.body, nodes, Match()))

    def _one(self, pattern: Any, node: Any, match: Match) -> Iterator[Match]:
        if isinstance(pattern, list):
            yield from self._all(pattern, node, match)
        elif not isinstance(pattern, ast.AST):
            if (name := hole_in(pattern)) and isinstance(node, str):
                yield from _capture(name, node, match)
            elif same(pattern, node):
                yield match
        elif isinstance(node, ast.AST):
            for result in self._node(pattern, node, match):
                yield replace(result, found={**result.found, id(pattern): node})

    def _node(self, pattern: ast.AST, node: ast.AST, match: Match) -> Iterator[Match]:
        if name := single_hole(pattern):
            is_value = not isinstance(node, ast.Starred | ast.Slice)
            if is_value and isinstance(node, ast.expr):
                if name not in ROLES:
                    yield from _capture(name, node, match)
                elif self.plays_role(name, node):
                    yield replace(match, captures={**match.captures, name: node})
        elif parts := named(pattern):
            yield from self._name(parts, node, match)
        elif type(pattern) is not type(node):
            return
        elif isinstance(pattern, ast.Constant):
            if same(pattern, node):
                yield match
        elif isinstance(pattern, ast.Call) and isinstance(node, ast.Call):
            for result in self._one(pattern.func, node.func, match):
                yield from self._keywords(pattern, pattern.keywords, node, node.keywords, result)
        elif is_all_parameters(pattern):
            yield from _capture(hole_in(vars(pattern)["vararg"].arg) or ANYTHING, node, match)
        else:
            names = [name for name, _ in fields(pattern)]
            yield from self._fields(names, pattern, node, match)

    def _fields(
        self, names: list[str], pattern: ast.AST, node: ast.AST, match: Match
    ) -> Iterator[Match]:
        if not names:
            yield match
            return
        for result in self._one(getattr(pattern, names[0]), getattr(node, names[0]), match):
            yield from self._fields(names[1:], pattern, node, result)

    def _name(self, wanted: list[str], node: ast.AST, match: Match) -> Iterator[Match]:
        spelled = dotted(node)
        if spelled is None:
            return
        if result := self._parts(wanted, spelled, match):
            yield result
            return
        root: Any = node
        while isinstance(root, ast.Attribute):
            root = root.value
        wanted = [*self.aliases.get(wanted[0], wanted[0]).split("."), *wanted[1:]]
        if len(spelled) > 1 and wanted[-1] != spelled[-1] and not hole_in(wanted[-1]):
            return
        outcomes = [
            self._parts(wanted, [*meaning.split("."), *spelled[1:]], match)
            for meaning in self.meanings(root)
        ]
        if result := next(filter(None, outcomes), None):
            yield result if all(outcomes) else replace(result, doubt=root.id)

    def _parts(self, wanted: list[str], parts: list[str], match: Match) -> Match | None:
        return next(self._all(wanted, parts, match), None) if len(wanted) == len(parts) else None

    def _keywords(
        self,
        pattern: ast.Call,
        wanted: list[ast.keyword],
        call: ast.Call,
        left: list[ast.keyword],
        match: Match,
    ) -> Iterator[Match]:
        """Keywords match in any order. Those left over go to a `$$$` that ends the arguments."""
        if wanted:
            for keyword in left:
                others = [other for other in left if other is not keyword]
                for result in self._one(wanted[0], keyword, match):
                    yield from self._keywords(pattern, wanted[1:], call, others, result)
        elif pattern.args and (rest := many_hole(pattern.args[-1])):
            for result, end in self._prefix(pattern.args[:-1], call.args, 0, match):
                taken = {id(node) for node in (*call.args[end:], *left)}
                yield from _capture(rest, [a for a in in_order(call) if id(a) in taken], result)
        elif not left:
            yield from self._all(pattern.args, call.args, match)

    def _all(self, patterns: Sequence[Any], nodes: Sequence[Any], match: Match) -> Iterator[Match]:
        if patterns and (rest := many_hole(patterns[-1])):
            for result, end in self._prefix(patterns[:-1], nodes, 0, match):
                yield from _capture(rest, list(nodes[end:]), result)
        else:
            ends = self._prefix(patterns, nodes, 0, match)
            yield from (result for result, end in ends if end == len(nodes))

    def _prefix(
        self, patterns: Sequence[Any], nodes: Sequence[Any], start: int, match: Match
    ) -> Iterator[tuple[Match, int]]:
        if not patterns:
            yield match, start
        elif name := many_hole(patterns[0]):
            for end in range(start, len(nodes) + 1):
                self._count_try()
                for result, after in self._prefix(patterns[1:], nodes, end, match):
                    for captured in _capture(name, list(nodes[start:end]), result):
                        yield captured, after
        elif start < len(nodes):
            for result in self._one(patterns[0], nodes[start], match):
                yield from self._prefix(patterns[1:], nodes, start + 1, result)

    def _count_try(self) -> None:
        self._tries += 1
        if self._tries > MAX_TRIES:
            raise Refusal("the pattern can be tried in too many ways", advice="Use fewer `$$$`.")


def _capture(name: str, value: Captured, match: Match) -> Iterator[Match]:
    if name == ANYTHING:
        yield match
    elif name not in match.captures:
        yield replace(match, captures={**match.captures, name: value})
    elif same(_comparable(match.captures[name]), _comparable(value)):
        yield match


def _comparable(value: Captured) -> Captured:
    return value.id if isinstance(value, ast.Name) else value

"""A `rewrite` step with its patterns parsed and checked against each other."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from functools import lru_cache

from nbpatch.model.errors import Refusal
from nbpatch.model.frozen import frozen
from nbpatch.model.wording import quoted
from nbpatch.recipe.match import Match, Matcher
from nbpatch.recipe.model import ROLES, RewriteStep
from nbpatch.recipe.pattern import (
    ANYTHING,
    MARK,
    Pattern,
    dotted,
    hole_in,
    is_all_parameters,
    many_hole,
    parse_pattern,
    single_hole,
)

MAX_PATTERN_NODES = 2000
MAX_SEQUENCE = 100

# What `where` takes besides patterns.
LITERALS = {"<number>": (int, float), "<string>": (str,)}


class RuleError(ValueError):
    """`key` is the key of the step that is at fault."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@frozen
class Import:
    """What a name in the patterns means, and the statement that makes it so."""

    meaning: str
    statement: str


@frozen
class Rule:
    """`keeps_match` says that the replacement still holds a match, as when it adds an argument."""

    find: Pattern
    replace: Pattern | None
    where: Mapping[str, tuple[Pattern, ...]]
    literals: Mapping[str, tuple[type, ...]]
    unless: tuple[Pattern, ...]
    imports: Mapping[str, Import]
    on_expressions: bool
    keeps_match: bool

    @property
    def aliases(self) -> dict[str, str]:
        return {name: known.meaning for name, known in self.imports.items()}

    def may_match(self, pattern: Pattern, text: str) -> bool:
        """A quick test on text alone, which never says no where there is a match."""
        choices = [
            [one.words or one.plain_names - self.imports.keys() for one in patterns]
            for name, patterns in self.where.items()
            if name in pattern.holes and not self.literals[name]
        ]
        return all(
            any(all(word in text for word in words) for words in choice)
            for choice in ([pattern.words], *choices)
        )

    @property
    def result_shows(self) -> bool:
        """Whether the replacement can be recognised. A removal leaves nothing to see."""
        return self.replace is not None and not _is_open_ended(self.replace)


def compile_rule(step: RewriteStep) -> Rule:
    return _compile(step.find, step.replace, tuple(step.where.items()), step.unless, step.imports)


@lru_cache(maxsize=1024)
def _compile(
    find_text: str,
    replace_text: str | None,
    where: tuple[tuple[str, tuple[str, ...]], ...],
    unless: tuple[str, ...],
    imports: tuple[str, ...],
) -> Rule:
    find = _parse("find", find_text)
    if _is_open_ended(find):
        raise RuleError("find", "it must start and end with some code, not with a bare hole.")
    replace = None if replace_text is None else _parse("replace", replace_text)
    if replace:
        _check_holes(find, replace)
    for name, _ in where:
        if find.holes.get(name) is not False:
            raise RuleError("where", f"`find` captures no ${name}.")
    on_expressions = bool(find.expression and (replace is None or replace.expression))
    keeps_match = bool(replace and _occurs(find, replace, on_expressions))
    if replace and keeps_match and _covers(replace, find):
        if not (where or unless):
            raise RuleError(
                "replace",
                "it matches `find`, and cannot be told from it, so a second run would change the "
                "code again. Narrow `find`, or add `where` or `unless`.",
            )
        keeps_match = False
    return Rule(
        find,
        replace,
        {
            name: tuple(_expression(text) for text in texts if text not in LITERALS)
            for name, texts in where
        },
        {
            name: tuple(kind for text in texts for kind in LITERALS.get(text, ()))
            for name, texts in where
        },
        tuple(_parse("unless", text) for text in unless),
        {name: known for text in imports for name, known in _imports(text)},
        on_expressions,
        keeps_match,
    )


def candidates(
    matcher: Matcher, pattern: Pattern, tree: ast.AST, on_expressions: bool
) -> Iterator[Iterator[Match]]:
    """For each place in `tree`, the ways in which the pattern matches there."""
    expressions, blocks = _index(tree)
    expression = pattern.expression if on_expressions else None
    if expression is None:
        for block in blocks:
            starts = (i for i, node in enumerate(block) if type(node) is type(pattern.body[0]))
            yield from (matcher.statements(pattern, block, start) for start in starts)
        return
    # Only a name, or a role, may match a node of another type.
    kinds = (ast.Name, ast.Attribute, ast.Subscript) if dotted(expression) else (type(expression),)
    for kind in kinds:
        yield from (matcher.expression(expression, node) for node in expressions.get(kind, ()))


@lru_cache(maxsize=1024)
def _index(tree: ast.AST) -> tuple[dict[type, list[ast.expr]], list[list[ast.stmt]]]:
    """A tree's expressions by type, and its blocks. A recipe's steps all search the same trees."""
    expressions: dict[type, list[ast.expr]] = {}
    blocks = []
    not_code: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            not_code.update(map(id, node.values))
        if not isinstance(node, ast.expr):
            bodies = (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
            blocks += [body for body in bodies if body]
        elif id(node) not in not_code:
            expressions.setdefault(type(node), []).append(node)
    return expressions, blocks


def _parse(key: str, text: str) -> Pattern:
    try:
        pattern = parse_pattern(text)
    except ValueError as error:
        raise RuleError(key, str(error)) from None
    nodes = pattern.walk()
    lists = [pattern.body, *(v for node in nodes for v in vars(node).values() if type(v) is list)]
    if len(nodes) > MAX_PATTERN_NODES or max(map(len, lists)) > MAX_SEQUENCE:
        raise RuleError(key, f"too long, at over {MAX_SEQUENCE} items in a row. Split the step.")
    placed = sum(1 for items in lists for item in items if many_hole(item))
    if placed + sum(map(is_all_parameters, nodes)) < pattern.python.count(f"*{MARK}{MARK}"):
        raise RuleError(key, "`$$$` stands for arguments, items, statements or all parameters.")
    return pattern


def _expression(text: str) -> Pattern:
    pattern = _parse("where", text)
    if pattern.expression is None:
        raise RuleError("where", f"{quoted(text)} is not one expression.")
    return pattern


def _is_open_ended(pattern: Pattern) -> bool:
    if not pattern.body or many_hole(pattern.body[0]) or many_hole(pattern.body[-1]):
        return True
    return single_hole(pattern.expression) not in (None, *ROLES)


def _check_holes(find: Pattern, replace: Pattern) -> None:
    for name, is_many in replace.holes.items():
        if name not in ROLES and find.holes.get(name) != is_many:
            known = ", ".join(("$$$" if many else "$") + hole for hole, many in find.holes.items())
            hole = ("$$$" if is_many else "$") + name
            raise RuleError("replace", f"`find` captures no {hole}; it has {known or 'no holes'}.")
    for node in replace.walk():
        if not isinstance(node, ast.Constant) and ANYTHING in map(hole_in, vars(node).values()):
            raise RuleError("replace", "$_ captures nothing. Give the hole a name in both.")


def _occurs(find: Pattern, replace: Pattern, on_expressions: bool) -> bool:
    try:
        places = candidates(Matcher(), find, ast.Module(replace.body, []), on_expressions)
        return any(map(any, places))
    except Refusal as refusal:
        raise RuleError("find", str(refusal)) from None


def _covers(general: Pattern, special: Pattern) -> bool:
    try:
        return Matcher().whole(general, special.body)
    except Refusal as refusal:
        raise RuleError("replace", str(refusal)) from None


def _imports(text: str) -> Iterator[tuple[str, Import]]:
    pattern = _parse("imports", text)
    for statement in pattern.body or [ast.Pass()]:
        if (
            MARK in pattern.python
            or not isinstance(statement, ast.Import | ast.ImportFrom)
            or vars(statement).get("level")
            or statement.names[0].name == "*"
        ):
            raise RuleError("imports", f"{quoted(text)} is not an import such as 'import math'.")
        for alias in statement.names:
            if isinstance(statement, ast.ImportFrom):
                line = f"from {statement.module} import {ast.unparse(alias)}"
                yield alias.asname or alias.name, Import(f"{statement.module}.{alias.name}", line)
            else:
                top = alias.name.partition(".")[0]
                meaning = alias.name if alias.asname else top
                yield alias.asname or top, Import(meaning, f"import {ast.unparse(alias)}")

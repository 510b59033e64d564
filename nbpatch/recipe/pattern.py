"""A pattern is Python with holes: `$NAME`, `$$$NAME` and roles."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property, lru_cache
from textwrap import dedent

from nbpatch.model.frozen import frozen
from nbpatch.recipe.template import Placeholder, substitute
from nbpatch.recipe.values import parse_python

# A letter that stands in for `$`, so that a pattern parses with every character in its place.
MARK = "\N{LATIN LETTER ALVEOLAR CLICK}"
ANYTHING = "_"


@frozen
class Pattern:
    """`python` is the text that `body` was parsed from."""

    python: str
    body: list[ast.stmt]
    holes: dict[str, bool]  # whether each takes many

    @cached_property
    def expression(self) -> ast.expr | None:
        match self.body:
            case [ast.Expr(value)] if not isinstance(value, ast.Starred):
                return value
        return None

    @cached_property
    def words(self) -> set[str]:
        """Names that a cell with a match spells out, unless an import has renamed them."""
        attributes = [node for node in self.walk() if isinstance(node, ast.Attribute)]
        inner = {id(node.value) for node in attributes}
        return self.keywords | _fixed(node.attr for node in attributes if id(node) not in inner)

    @cached_property
    def keywords(self) -> set[str]:
        return _fixed(node.arg for node in self.walk() if isinstance(node, ast.keyword))

    @cached_property
    def plain_names(self) -> set[str]:
        return _fixed(node.id for node in self.walk() if isinstance(node, ast.Name))

    def walk(self) -> list[ast.AST]:
        return [node for statement in self.body for node in ast.walk(statement)]


def _fixed(identifiers: Iterable[str | None]) -> set[str]:
    """Neither holes, nor names that Python may have normalised from another spelling."""
    return {name for name in identifiers if name and name.isascii()}


@lru_cache(maxsize=1024)
def parse_pattern(text: str) -> Pattern:
    """Raises ValueError with the cause."""
    if MARK in text:
        raise ValueError(f"a pattern cannot hold the letter {MARK}.")
    text = dedent(text)
    holes: dict[str, bool] = {}

    def mask(hole: Placeholder) -> str | None:
        if not hole.is_code:
            return None
        if hole.name != ANYTHING and holes.setdefault(hole.name, hole.is_many) != hole.is_many:
            raise ValueError(f"${hole.name} and $$${hole.name} cannot share a name.")
        # As a starred name, `$$$ARGS` may follow a keyword argument or stand as a statement.
        return f"*{MARK}{MARK}{hole.name}" if hole.is_many else MARK + hole.name

    python = substitute(text, mask)
    try:
        return Pattern(python, parse_python(python).body, holes)
    except ValueError as error:
        raise ValueError(str(error).replace(MARK, "$")) from None


def hole_in(identifier: object) -> str | None:
    """The name of the hole that an identifier, such as an attribute's, stands for."""
    is_hole = isinstance(identifier, str) and identifier.startswith(MARK)
    return str(identifier).lstrip(MARK) if is_hole else None


def single_hole(node: object) -> str | None:
    return hole_in(node.id) if isinstance(node, ast.Name) else None


def many_hole(node: object) -> str | None:
    match node:
        case ast.Starred(ast.Name(name)) | ast.Expr(ast.Starred(ast.Name(name))):
            return hole_in(name) if name.startswith(MARK * 2) else None
    return None


def is_all_parameters(node: ast.AST) -> bool:
    """Whether this is the `$$$NAME` of `def f($$$NAME)`."""
    match node:
        case ast.arguments([], [], ast.arg(name), [], [], None):
            return name.startswith(MARK * 2)
    return False


def dotted(node: ast.AST) -> list[str] | None:
    """The parts of a name such as `torch.nn.Linear`."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else None


def named(node: ast.AST) -> list[str] | None:
    """The parts of a pattern's dotted name, unless it starts with a hole."""
    parts = dotted(node)
    return None if parts is None or hole_in(parts[0]) else parts


def fields(node: ast.AST) -> list[tuple[str, object]]:
    """The fields that carry a node's meaning."""
    return [item for item in ast.iter_fields(node) if item[0] not in ("ctx", "kind", "simple")]


def same(first: object, second: object) -> bool:
    """Whether two trees say the same, however they are spaced or quoted."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    if type(first) is not type(second):
        return False
    if isinstance(first, ast.AST):
        return all(same(value, getattr(second, name)) for name, value in fields(first))
    return first == second


def in_order(call: ast.Call) -> list[ast.expr | ast.keyword]:
    """A call's arguments as they are written."""
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    return sorted(arguments, key=lambda node: (node.lineno, node.col_offset))

"""One version of a notebook as code alone: no cells' edges, comments, layout or import aliases."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TypeGuard

from nbpatch.model.place import Place
from nbpatch.notebook.bindings import bound_names, name_bound_by
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.recipe.pattern import dotted, fields
from nbpatch.recipe.rule import Import
from nbpatch.rewrite.excerpts import draft_of, text_of

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
BLOCKS = ("body", "orelse", "finalbody")
Position = tuple[int, int, int]


class Version:
    """Given an `earlier` version, each constant that is new since then stands for its value.

    A name that was `renamed` stands for the one that it had.
    """

    def __init__(
        self,
        document: Document,
        earlier: Version | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.document, self.renamed = document, renamed or {}
        self.cell_of: dict[ast.AST, int] = {}
        self.parents: dict[ast.AST, ast.AST] = {}
        self.top: list[ast.stmt] = []
        self._magic_lines: set[Place] = set()
        self._keys: dict[ast.AST, int] = {}
        for cell in document.cells:
            code = parse_cell(cell.source)
            self._magic_lines |= {Place(cell.number, magic.line) for magic in code.magics}
            # Cells with the same source share one tree.
            tree = copy.deepcopy(code.tree) if code.tree in self.cell_of else code.tree
            for node in ast.walk(tree) if tree else ():
                self.cell_of[node] = cell.number
                self.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            self.top += tree.body if tree else []
        self.constants = self._new_constants(earlier) if earlier else {}

    def place(self, node: ast.AST) -> Place:
        return Place(*self.start(node)[:2])

    def start(self, node: ast.AST) -> Position:
        return self.cell_of[node], vars(node)["lineno"], vars(node)["col_offset"]

    def text(self, node: ast.AST) -> str:
        return text_of(draft_of(self.document, self.cell_of[node]), node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node itself, and then those around it."""
        while not isinstance(node, ast.Module):
            yield node
            node = self.parents[node]

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.ancestors(node) if isinstance(each, ast.stmt))

    def code(self, block: Iterable[ast.stmt]) -> list[ast.stmt]:
        """The statements that count. Imports follow the code that needs them."""
        return [statement for statement in block if self._counts(statement)]

    def key(self, node: ast.AST) -> int:
        """Equal for two nodes that say the same, in either version."""
        if node not in self._keys:
            self._keys[node] = self._key(node)
        return self._keys[node]

    def meaning(self, node: ast.AST) -> str:
        """The full name of something imported."""
        parts = dotted(node)
        known = self.imports.get(parts[0]) if parts else None
        return ".".join([known.meaning, *parts[1:]]) if parts and known else ""

    @cached_property
    def imports(self) -> dict[str, Import]:
        found: dict[str, Import] = {}
        for alias in (node for node in self.cell_of if isinstance(node, ast.alias)):
            statement, name = self.parents[alias], name_bound_by(alias)
            if isinstance(statement, ast.ImportFrom):
                module = "." * statement.level + (statement.module or "")
                line = f"from {module} import {ast.unparse(alias)}"
                found[name] = Import(f"{module}.{alias.name}", line)
            else:
                meaning = alias.name if alias.asname else name
                found[name] = Import(meaning, f"import {ast.unparse(alias)}")
        return {name: known for name, known in found.items() if name not in self._assigned}

    @cached_property
    def locals(self) -> set[str]:
        """The names that the notebook chose itself."""
        return bound_names(self.top) - self.imports.keys()

    @cached_property
    def definitions(self) -> dict[str, ast.stmt]:
        return {node.name: node for node in self.cell_of if isinstance(node, DEFINITIONS)}

    @cached_property
    def _assigned(self) -> Counter[str]:
        return Counter(node.id for node in names_in(self.top) if isinstance(node.ctx, ast.Store))

    def _new_constants(self, earlier: Version) -> dict[str, ast.Constant]:
        names = list(names_in(self.top))
        read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        taken = {node.arg for node in self.cell_of if isinstance(node, ast.arg)}
        taken |= {node.id for node in names_in(earlier.top)} | self.renamed.keys()
        constants = {}
        for statement in self.top:
            match statement:
                case ast.Assign([ast.Name(name)], ast.Constant(int() | float() | str()) as value):
                    if name in read and name not in taken and self._assigned[name] == 1:
                        constants[name] = value
        return constants

    def _counts(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
                return False
            case ast.Assign(value=ast.Constant(value)) if value is ...:  # as in `files = !ls`
                return self.place(statement) not in self._magic_lines
            case ast.Assign([ast.Name(name)]):
                return name not in self.constants
        return True

    def _key(self, node: ast.AST) -> int:
        if isinstance(node, ast.Name) and node.id in self.constants:
            return self.key(self.constants[node.id])
        if isinstance(node, ast.Name) and not self.meaning(node):
            return hash((ast.Name, self.renamed.get(node.id, node.id)))
        if isinstance(node, ast.arg):
            return hash(
                (ast.arg, self.renamed.get(node.arg, node.arg), self._field_key(node.annotation))
            )
        if meaning := self.meaning(node):
            return hash(meaning)
        parts = [
            self._field_key(self.code(value) if is_block(value, name) else value)
            for name, value in fields(node)
            if name != "keywords"
        ]
        keywords = sorted(map(self.key, vars(node).get("keywords", ())))
        return hash((type(node), *parts, *keywords))

    def _field_key(self, value: object) -> int:
        if isinstance(value, list):
            return hash(tuple(map(self._field_key, value)))
        return self.key(value) if isinstance(value, ast.AST) else hash(repr(value))


def is_block(value: object, name: str) -> TypeGuard[list[ast.stmt]]:
    return name in BLOCKS and isinstance(value, list)


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    """A compound statement's blocks, with those of its `except` and `case` clauses."""
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    own = [value for name, value in fields(node) if is_block(value, name)]
    return [*own, *(clause.body for clause in clauses)]


def names_in(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    return (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))

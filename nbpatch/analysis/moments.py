"""Where and when the program does something: its unit of source, statement, scope and path."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from nbpatch.model.place import Place
from nbpatch.notebook.span import Span

if TYPE_CHECKING:
    from nbpatch.analysis.memory import Scope
    from nbpatch.analysis.values import Value

Located = ast.expr | ast.stmt


@dataclass(eq=False)
class Unit:
    """A cell, or part of another file. `module` is that file's path from the notebook's folder."""

    cell: int
    source: str
    tree: ast.Module
    module: str = ""
    quoted: set[ast.AST] = field(default_factory=set)  # the nodes whose `text` was asked for

    @property
    def is_file(self) -> bool:
        """False for code that is run from a string."""
        return not self.module.startswith("<")

    def span(self, node: Located) -> Span:
        return Span.of(self.cell, node, self.module)

    def place(self, node: Located) -> Place:
        return Place(self.cell, node.lineno, self.module)

    def text(self, node: Located) -> str:
        """The node's source as its author spelled it, on one line."""
        self.quoted.add(node)
        if node.lineno != node.end_lineno:
            return ast.unparse(node).partition("\n")[0]
        return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()

    @cached_property
    def lines(self) -> list[str]:
        return self.source.replace("\r\n", "\n").replace("\r", "\n").split("\n")

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {
            child: parent
            for parent in ast.walk(self.tree)
            for child in ast.iter_child_nodes(parent)
        }

    def source_of(self, node: Located) -> str:
        """The whole lines that a node stands on."""
        return "\n".join(self.lines[node.lineno - 1 : node.end_lineno])

    def outermost(self, node: ast.AST) -> ast.stmt:
        """The top-level statement that holds a node."""
        while (parent := self.parents[node]) is not self.tree:
            node = parent
        assert isinstance(node, ast.stmt)
        return node

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statements of the block that holds this one."""
        parent = self.parents[statement]
        blocks = (getattr(parent, name, []) for name in ("body", "orelse", "finalbody"))
        return next(block for block in blocks if statement in block)


@dataclass(eq=False, slots=True)
class Moment:
    """One execution of one statement. It is not `live` in a branch known not to be taken."""

    unit: Unit
    statement: ast.stmt
    scope: Scope
    path: tuple[Frame, ...]
    time: int
    live: bool
    end: int = 0

    @property
    def place(self) -> Place:
        return self.unit.place(self.statement)

    @property
    def span(self) -> Span:
        return self.unit.span(self.statement)

    @property
    def loops(self) -> tuple[Frame, ...]:
        return tuple(frame for frame in self.path if frame.kind == "loop")

    def shared_depth(self, other: Moment) -> int:
        """How many frames the two paths begin with in common."""
        pairs = zip(self.path, other.path, strict=False)
        return next(
            (depth for depth, (a, b) in enumerate(pairs) if a is not b),
            min(len(self.path), len(other.path)),
        )

    def at_depth(self, depth: int) -> Moment:
        """The enclosing statement whose path has this many frames."""
        return self.path[depth].moment if depth < len(self.path) else self

    def excludes(self, other: Moment) -> bool:
        """Whether the two stand in opposite arms of one branch."""
        depth = self.shared_depth(other)
        if depth in (len(self.path), len(other.path)):
            return False
        mine, theirs = self.path[depth], other.path[depth]
        return mine.kind == theirs.kind == "branch" and mine.value is theirs.value


@dataclass(eq=False, slots=True)
class Frame:
    """A construct that the program is inside of, entered at `moment`.

    `value` is what a `for` runs over, the test of a `while` or a branch, the function called, or
    the context manager. A `turn` is one pass of a loop over a short, known list.
    """

    kind: Literal["loop", "turn", "branch", "call", "with", "try"]
    moment: Moment
    value: Value
    taken: bool = True
    node: ast.AST | None = None  # of a call
    may_stop: bool = False  # its body may be left early, by a jump or an exception
    # What a loop assigns on external objects: each owner's `signature`, and the key.
    assigned: set[tuple[Hashable, Hashable]] = field(default_factory=set)

"""A syntax node together with the cell or module that holds it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.moments import Moment, Unit
from nbpatch.analysis.values import Value
from nbpatch.model.frozen import frozen
from nbpatch.model.place import Place
from nbpatch.model.site import Site
from nbpatch.notebook.span import Span

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)


@frozen
class Fragment:
    unit: Unit
    node: ast.expr | ast.stmt

    @classmethod
    def of(cls, value: Value | None) -> Fragment | None:
        """The expression that gave a traced value, if the program spells it out."""
        if value and value.moment and isinstance(value.node, ast.expr):
            unit = value.moment.unit
            return cls(unit, value.node) if value.node in unit.parents else None
        return None

    @classmethod
    def run_at(cls, moment: Moment) -> Fragment:
        return cls(moment.unit, moment.statement)

    def beside(self, node: ast.expr | ast.stmt) -> Fragment:
        """Another node of the same unit."""
        return Fragment(self.unit, node)

    @property
    def span(self) -> Span:
        return Span.of(self.unit.cell, self.node)

    @property
    def place(self) -> Place:
        return self.unit.place(self.node)

    @property
    def site(self) -> Site:
        span = self.span
        return Site(self.place, span.column, span.end_line, span.end_column)

    @property
    def text(self) -> str:
        """As its author spelled it. What spans several lines is joined into one."""
        one_line = self.node.lineno == self.node.end_lineno
        return self.unit.text(self.node) if one_line else ast.unparse(self.node)

    @property
    def source(self) -> str:
        """With its line breaks and comments, less the margin of its first line."""
        span = self.span
        lines = self.unit.lines[span.line - 1 : span.end_line]
        margin = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
        lines[-1] = lines[-1].encode()[: span.end_column].decode()
        first = lines[0].encode()[span.column :].decode()
        return "\n".join([first, *(line.removeprefix(margin) for line in lines[1:])])

    @property
    def atom(self) -> str:
        """The text, in brackets if `.method()` or `[index]` could not follow it otherwise."""
        return self.text if isinstance(self.node, _ATOMS) else f"({self.text})"

    @property
    def parent(self) -> Fragment | None:
        return next(self.ancestors(), None)

    def ancestors(self) -> Iterator[Fragment]:
        """The expressions and statements around it, from the inside out."""
        node: ast.AST = self.node
        while node in self.unit.parents:
            node = self.unit.parents[node]
            if isinstance(node, ast.expr | ast.stmt):
                yield self.beside(node)

    def enclosing(self, *kinds: type[ast.AST]) -> Fragment | None:
        return next((each for each in self.ancestors() if isinstance(each.node, kinds)), None)

    @property
    def statement(self) -> Fragment:
        return self if isinstance(self.node, ast.stmt) else self.enclosing(ast.stmt) or self

    @property
    def function(self) -> Fragment | None:
        return self.enclosing(*FUNCTIONS)

    @property
    def block(self) -> list[Fragment]:
        """The statements of the block that holds its statement."""
        statement = self.statement.node
        assert isinstance(statement, ast.stmt)
        return [self.beside(each) for each in self.unit.block(statement)]

    def holds(self, other: Fragment) -> bool:
        return other == self or self in other.ancestors()

    def walk(self) -> Iterator[Fragment]:
        nodes = ast.walk(self.node)
        return (self.beside(node) for node in nodes if isinstance(node, ast.expr | ast.stmt))

    @property
    def callee(self) -> Fragment | None:
        return self.beside(self.node.func) if isinstance(self.node, ast.Call) else None

    @property
    def called_name(self) -> str:
        """The last word of what it calls: `softmax` for `F.softmax(x)` and for `x.softmax(1)`."""
        callee = self.node.func if isinstance(self.node, ast.Call) else None
        return callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")

    @property
    def receiver(self) -> Fragment | None:
        """The `x` of `x.method()`, `x.attribute` or `x[index]`."""
        node = self.node.func if isinstance(self.node, ast.Call) else self.node
        return self.beside(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else None

    def argument(self, keyword: str, position: int | None = None) -> Fragment | None:
        if not isinstance(self.node, ast.Call):
            return None
        if position is not None and position < len(self.node.args):
            leading = self.node.args[: position + 1]
            is_known = not any(isinstance(each, ast.Starred) for each in leading)
            return self.beside(leading[-1]) if is_known else None
        given = (each.value for each in self.node.keywords if each.arg == keyword)
        return next(map(self.beside, given), None)

    @property
    def target(self) -> Fragment | None:
        """What it is assigned to, if it is the whole right side of a plain assignment."""
        match self.unit.parents.get(self.node):
            case ast.Assign(targets=[target], value=value) if value is self.node:
                return self.beside(target)
            case ast.AnnAssign(target=target, value=value) if value is self.node:
                return self.beside(target)
            case ast.Tuple(elts=parts) as row if whole := self.beside(row).target:
                if isinstance(whole.node, ast.Tuple) and len(whole.node.elts) == len(parts):
                    index = next(at for at, part in enumerate(parts) if part is self.node)
                    return self.beside(whole.node.elts[index])
        return None

    @property
    def literal(self) -> object:
        """Its value if it is a literal such as `-1`, and else None."""
        try:
            return ast.literal_eval(self.node) if isinstance(self.node, ast.expr) else None
        except (ValueError, TypeError):
            return None

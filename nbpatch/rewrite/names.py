"""Where each name in a document is bound, and which binding a use of it sees."""

from __future__ import annotations

import ast
import builtins
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from nbpatch.model.frozen import frozen
from nbpatch.notebook.bindings import name_bound_by
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.recipe.pattern import dotted
from nbpatch.rewrite.per_document import per_document

Key = tuple[object, ...]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BRANCHES = ("body", "orelse", "handlers", "finalbody", "cases")


@dataclass(eq=False)
class Namespace:
    """A scope, inside the classes and functions of `path`. A `%%writefile` cell is a module."""

    parent: Namespace | None = None
    path: tuple[str, ...] = ()
    is_class: bool = False
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    outer_names: dict[str, Namespace] = field(default_factory=dict)
    star_imports: list[str] = field(default_factory=list)

    def chain(self) -> Iterator[Namespace]:
        """The scopes in which a name is looked up, innermost first."""
        scope: Namespace | None = self
        while scope:
            if scope is self or not scope.is_class:
                yield scope
            scope = scope.parent

    @property
    def top(self) -> Namespace:
        return self.parent.top if self.parent else self


@frozen
class ProgramPoint:
    """A point in the program. `branches` are the blocks that must be entered to reach it."""

    cell: int
    scope: Namespace
    order: int
    branches: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Binding:
    """`value` is the expression that a plain assignment gives, and `imported` an import's name."""

    name: str
    site: ProgramPoint
    node: ast.AST
    statement: ast.stmt
    value: ast.expr | None = None
    imported: str = ""


class Names:
    def __init__(self, document: Document) -> None:
        self.bindings: list[Binding] = []
        self.uses: dict[str, list[ProgramPoint]] = defaultdict(list)
        self._sites: dict[Key, ProgramPoint] = {}
        self._statements: dict[Key, ast.stmt] = {}
        self._order = count()
        self._modules: dict[str | None, Namespace] = defaultdict(Namespace)
        for cell in document.cells:
            code = parse_cell(cell.source)
            top = self._modules[code.written_file]
            for statement in code.tree.body if code.tree else ():
                self._visit(statement, statement, ProgramPoint(cell.number, top, 0, ()))

    @cached_property
    def aliases(self) -> list[tuple[str, str]]:
        """Each name that an import binds, with what it imports."""
        return list(dict.fromkeys((b.name, b.imported) for b in self.bindings if b.imported))

    @cached_property
    def import_names(self) -> set[str]:
        return {name for name, _ in self.aliases}

    @cached_property
    def packages(self) -> set[str]:
        stars = (module for top in self._modules.values() for module in top.star_imports)
        return {name.partition(".")[0] for name in (*stars, *(name for _, name in self.aliases))}

    def site(self, cell: int, node: ast.AST) -> ProgramPoint:
        return self._sites[key_of(cell, node)]

    def statement(self, cell: int, node: ast.AST) -> ast.stmt:
        return self._statements[key_of(cell, node)]

    def visible(self, name: str, site: ProgramPoint) -> list[Binding]:
        """The bindings that may hold at `site`. Cells may run in any order, so later ones count
        where there is no earlier one."""
        scopes = (scope.bindings[name] for scope in site.scope.chain() if name in scope.bindings)
        bindings = next(scopes, [])
        found = []
        earlier = bisect_left(bindings, site.order, key=lambda binding: binding.site.order)
        for index in reversed(range(earlier)):
            found.append(bindings[index])
            if is_certain(bindings[index], site):
                break
        return found or bindings

    def meanings(self, name: str, site: ProgramPoint) -> list[str]:
        """The imported names that `name` may stand for; "" for a binding of another kind."""
        if bindings := self.visible(name, site):
            return sorted({self._meaning(binding) for binding in bindings})
        stars = () if hasattr(builtins, name) else site.scope.top.star_imports
        return sorted({f"{module}.{name}" for module in stars})

    def inherited(self, name: str, site: ProgramPoint, keywords: set[str]) -> list[str]:
        """As `meanings`, but a subclass that hands these keywords on stands for its base."""
        match self.visible(name, site):
            case [Binding(node=ast.ClassDef(bases=[base]) as node, site=defined)]:
                if (parts := dotted(base)) and _hands_on(node, keywords):
                    roots = self.meanings(parts[0], defined)
                    return [".".join([root, *parts[1:]]) for root in roots]
        return self.meanings(name, site)

    def _meaning(self, binding: Binding) -> str:
        # `amp = torch.cuda.amp` is as good as an import.
        if binding.value and (parts := dotted(binding.value)):
            roots = {root.imported for root in self.visible(parts[0], binding.site)}
            if len(roots) == 1 and all(roots):
                return ".".join([*roots, *parts[1:]])
        return binding.imported

    def _visit(self, node: ast.AST, statement: ast.stmt, at: ProgramPoint) -> None:
        if isinstance(node, ast.stmt):
            statement = node
        elif not node._fields:
            return
        at = ProgramPoint(at.cell, at.scope, next(self._order), at.branches)
        key = key_of(at.cell, node)
        self._sites[key], self._statements[key] = at, statement
        match node:
            case ast.Name(_, ast.Store()) if _only_declares(statement):
                pass
            case _ if (name := name_bound_by(node)) and not isinstance(node, ast.alias):
                self._bind(name, node, statement, at)
            case ast.Name(name):
                self.uses[name].append(at)
            case ast.Attribute(ctx=ast.Store()) if parts := dotted(node):
                if not _only_declares(statement):
                    self._bind(".".join(parts), node, statement, at)
            case ast.Import() | ast.ImportFrom():
                self._import(node, at)
            case ast.Global(names) | ast.Nonlocal(names):
                outer = at.scope.top if isinstance(node, ast.Global) else at.scope.parent
                at.scope.outer_names |= dict.fromkeys(names, outer or at.scope)
        if not isinstance(node, ast.Name | ast.Constant):
            self._visit_children(node, statement, at)

    def _visit_children(self, node: ast.AST, statement: ast.stmt, at: ProgramPoint) -> None:
        inner = at
        if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            path = (*at.scope.path, getattr(node, "name", "<anonymous>"))
            scope = Namespace(at.scope, path, isinstance(node, ast.ClassDef))
            inner = ProgramPoint(at.cell, scope, at.order, at.branches)
        # A value is worked out before its targets are bound.
        for name, value in sorted(ast.iter_fields(node), key=lambda item: "target" in item[0]):
            site = inner if name in ("body", "args") or isinstance(node, _COMPREHENSIONS) else at
            for child in _nodes(value):
                is_first = not isinstance(value, list) or child is value[0]
                if name in _BRANCHES and (is_first or not isinstance(child, ast.stmt)):
                    is_sure = isinstance(node, ast.With)
                    branches = at.branches if is_sure else (*at.branches, next(self._order))
                    site = ProgramPoint(at.cell, site.scope, at.order, branches)
                self._visit(child, statement, site)

    def _import(self, node: ast.Import | ast.ImportFrom, at: ProgramPoint) -> None:
        for alias in node.names:
            name = name_bound_by(alias)
            if isinstance(node, ast.Import):
                self._bind(name, alias, node, at, alias.name if alias.asname else name)
            elif name == "*":
                at.scope.star_imports.append(node.module or "")
            else:
                module = "." * node.level + (node.module or "")
                self._bind(name, alias, node, at, f"{module}.{alias.name}")

    def _bind(
        self, name: str, node: ast.AST, statement: ast.stmt, at: ProgramPoint, imported: str = ""
    ) -> None:
        binding = Binding(name, at, node, statement, _value_of(node, statement), imported)
        at.scope.outer_names.get(name, at.scope).bindings.setdefault(name, []).append(binding)
        self.bindings.append(binding)


@per_document
def names_of(document: Document) -> Names:
    return Names(document)


def is_certain(binding: Binding, site: ProgramPoint) -> bool:
    """Whether the binding has surely been made by the time `site` is reached."""
    branches = binding.site.branches
    return binding.site.order < site.order and site.branches[: len(branches)] == branches


def key_of(cell: int, node: ast.AST) -> Key:
    """By position, since a cell that has left the parser's cache comes back as new nodes."""
    at = vars(node).get
    return cell, type(node), at("lineno"), at("col_offset"), at("end_lineno"), at("end_col_offset")


def _only_declares(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.AnnAssign) and statement.value is None


def _hands_on(subclass: ast.ClassDef, keywords: set[str]) -> bool:
    for method in subclass.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
            own = {parameter.arg for parameter in (*method.args.args, *method.args.kwonlyargs)}
            return method.args.kwarg is not None and not own & keywords
    return True


def _nodes(value: object) -> Iterable[ast.AST]:
    items = value if isinstance(value, list) else [value]
    return (item for item in items if isinstance(item, ast.AST))


def _value_of(target: ast.AST, statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Assign([only], value) | ast.AnnAssign(only, _, value) if only is target:
            return value
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not any(isinstance(item, ast.Starred) for item in (*targets, *values)):
                return next((v for t, v in zip(targets, values, strict=True) if t is target), None)
    return None

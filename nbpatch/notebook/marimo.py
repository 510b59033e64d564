"""marimo notebooks: `.py` files whose cells are functions, and define each name only once."""

from __future__ import annotations

import ast
import builtins
import re
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from textwrap import indent

from nbpatch.model.errors import Refusal
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.text import Splice, line_starts, splice

APP = re.compile(r"(?m)^app = marimo\.App\(")
ADVICE = "Rename one of the two, or make the change by hand."


@dataclass(eq=False)
class MarimoCell:
    node: ast.FunctionDef | ast.AsyncFunctionDef
    defines: set[str]
    uses: set[str]
    is_disabled: bool

    @property
    def body(self) -> list[ast.stmt]:
        return [each for each in self.node.body if not isinstance(each, ast.Return)]

    @property
    def place(self) -> Place:
        return Place(SCRIPT_CELL, self.node.lineno)


def cells_in(tree: ast.Module) -> list[MarimoCell]:
    cells = []
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = "".join(map(ast.unparse, node.decorator_list))
            if marks.startswith("app.cell"):
                cell = MarimoCell(node, set(), set(), "disabled=True" in marks)
                cell.defines, cell.uses = _names(cell.body)
                cells.append(cell)
    return cells


def _names(body: list[ast.stmt]) -> tuple[set[str], set[str]]:
    """The names that statements define, and those that they take from elsewhere."""
    source = "async def cell():\n" + indent("\n".join(map(ast.unparse, body)) or "pass", " ")
    try:
        table = symtable.symtable(source, "cell", "exec").get_children()[0]
    except SyntaxError:
        return set(), set()
    defines = {each.get_name() for each in table.get_symbols() if each.is_local()}
    return defines, set(_globals(table)) - defines


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global())
    for child in table.get_children():
        yield from _globals(child)


def running_order(cells: list[MarimoCell]) -> list[MarimoCell] | None:
    """Each cell after those whose names it uses, and else as written. None if there is a cycle."""
    owners = {name: cell for cell in cells for name in cell.defines if not name.startswith("_")}
    graph = TopologicalSorter({c: [owners[n] for n in c.uses if n in owners] for c in cells})
    try:
        graph.prepare()
    except CycleError:
        return None
    order: list[MarimoCell] = []
    ready: list[MarimoCell] = []
    while ready := sorted([*ready, *graph.get_ready()], key=cells.index):
        order.append(ready.pop(0))
        graph.done(order[-1])
    return order


def keep_rules(original: Document, patched: Document) -> Document:
    """A patched marimo notebook as marimo needs it. Any other document is returned as it is."""
    old, new = (each.cells[0].source if each.cells else "" for each in (original, patched))
    before = parse_cell(old).tree if original.path.suffix == ".py" and APP.search(old) else None
    if not (before and parse_cell(new).tree):
        return patched
    new = _move_imports(new, before)
    tree = parse_cell(new).tree
    assert tree
    _check(cells_in(before), cells_in(tree))
    return patched.with_sources({SCRIPT_CELL: _declare(new, cells_in(before), cells_in(tree))})


def _move_imports(source: str, before: ast.Module) -> str:
    """Cells do not see an import at the top of the file, so a new one goes in a cell."""
    tree, starts = parse_cell(source).tree, line_starts(source + "\n")
    assert tree
    cells, splices, old = cells_in(tree), [], set(map(ast.dump, before.body))
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and ast.dump(node) not in old:
            splices.append(Splice(starts[node.lineno - 1], starts[node.end_lineno or 0], ""))
            names, _ = _names([node])
            user = next((cell for cell in running_order(cells) or cells if names & cell.uses), None)
            if user and not any(names <= cell.defines for cell in cells):
                first = user.node.body[0]
                line = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
                text = f"{' ' * first.col_offset}{ast.unparse(node)}\n\n"
                splices.append(Splice(starts[line - 1], starts[line - 1], text))
    return splice(source, sorted(splices))


def _check(before: list[MarimoCell], after: list[MarimoCell]) -> None:
    what = "marimo could not run the patched notebook"
    if len(before) != len(after) or running_order(after) is None:
        raise Refusal(what, why="its cells would depend on each other", advice="Change it by hand.")
    for old, cell in zip(before, after, strict=True):
        others = {name for other in after if other is not cell for name in other.defines}
        for name in sorted((cell.defines - old.defines) & others):
            if not name.startswith("_"):
                raise Refusal(what, old.place, f"a second cell would define `{name}`", ADVICE)
        for name in sorted((cell.uses - old.uses) & others - set(dir(builtins))):
            if name.startswith("_"):
                why = f"`{name}` is private to another cell"
                raise Refusal(what, old.place, why, "Rename it without the underscore.")


def _declare(source: str, before: list[MarimoCell], after: list[MarimoCell]) -> str:
    """Add the names that cells now share to their parameters and their `return`."""
    starts, splices = line_starts(source + "\n"), []
    defined = {name for cell in after for name in cell.defines}
    taken = [(new.uses - old.uses) & defined for old, new in zip(before, after, strict=True)]
    for cell, names in zip(after, taken, strict=True):
        node, last = cell.node, cell.node.body[-1]
        if names := names - {each.arg for each in node.args.args}:
            start = source.index("(", starts[node.lineno - 1]) + 1
            end = source.index("):", start)
            splices.append(Splice(start, end, _joined(source[start:end], names)))
        returned = {each.id for each in ast.walk(last) if isinstance(each, ast.Name)}
        given = {name for each in taken for name in each} & cell.defines - returned
        if given and isinstance(last, ast.Return):
            start, end = starts[last.lineno - 1] + last.col_offset, starts[last.end_lineno or 0] - 1
            listed = sorted(returned | given)
            text = ", ".join(listed) if listed[1:] else f"({listed[0]},)"
            splices.append(Splice(start, end, f"return {text}"))
    return splice(source, sorted(splices))


def _joined(parameters: str, names: set[str]) -> str:
    """marimo sorts a cell's parameters, and puts many of them on a line each."""
    if "\n" in parameters:
        lines = {*parameters.strip("\n").split("\n"), *(f"    {name}," for name in names)}
        return "\n" + "\n".join(sorted(lines)) + "\n"
    if ":" in parameters:
        return ", ".join([parameters, *sorted(names)])
    return ", ".join(sorted({*re.findall(r"\w+", parameters), *names}))

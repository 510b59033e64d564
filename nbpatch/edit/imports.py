"""Make sure that a name is imported, in the place where a person would import it."""

from __future__ import annotations

import ast
import sys
from collections import Counter
from collections.abc import Iterator

from nbpatch.edit.draft import child_blocks
from nbpatch.edit.edits import Edit, Insert, ReplaceWord, Span
from nbpatch.model.errors import Refusal
from nbpatch.model.frozen import frozen
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import split_lines

FIRST_CELLS = 2  # with imports; the very first often just sets up Colab
_Import = ast.Import | ast.ImportFrom
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_OWN_SCOPE = _Function | ast.ClassDef | ast.Lambda | ast.comprehension


@frozen
class _Earlier:
    """A statement that has run by the time of the use."""

    cell: int
    node: ast.stmt
    top_level: bool
    parameters: ast.arguments | None = None  # of a function that holds the use


def ensure_import(document: Document, statement: str, before: Span) -> list[Edit]:
    """The edits that make `statement` hold at `before`. Refuses if a name means something else."""
    module = try_parse(statement.strip())
    if (
        not isinstance(module, ast.Module)
        or len(module.body) != 1
        or not isinstance(module.body[0], _Import)
    ):
        raise Refusal(f"`{statement}` is not an import", advice="Give one import statement.")
    wanted = module.body[0]
    earlier = list(_statements_before(document, before))
    wanted.names = [alias for alias in wanted.names if not _is_imported(wanted, alias, earlier)]
    if not wanted.names:
        return []
    code = ast.unparse(wanted)
    anchors = [
        found
        for found in earlier
        if found.top_level
        and isinstance(found.node, _Import)
        and not document.is_tagged(found.cell, found.node.lineno)
    ]
    if joined := _joined(document, wanted, anchors):
        return [joined]
    usual = _usual_imports(document, anchors, before.cell)
    if _is_standard(wanted):
        anchors = usual
    else:
        # A cell in between may install the package, so only these are known to come after it.
        kin = [found for found in anchors if _package(found.node) == _package(wanted)]
        own = [found for found in anchors if found.cell == before.cell][-1:]
        anchors = [found for found in kin if found in usual] or own or kin
    if anchors:
        return [_among_imports(document, wanted, code, anchors)]
    place = _place_without_imports(document, wanted, before)
    line = split_lines(document.cell(place.cell).source)[place.line - 1]
    blanks = 2 if line.startswith(("def ", "class ")) else 1
    return [Insert(place, "before", code + "\n" * (1 + blanks), first=True)]


def _joined(document: Document, wanted: _Import, anchors: list[_Earlier]) -> ReplaceWord | None:
    """One more name for a short line that imports from the same standard module."""
    if not (isinstance(wanted, ast.ImportFrom) and _is_standard(wanted)):
        return None
    new = ", ".join(map(ast.unparse, wanted.names))
    for found in anchors:
        node = found.node
        if not (isinstance(node, ast.ImportFrom) and _module(node) == _module(wanted)):
            continue
        fits = node.lineno == node.end_lineno and (node.end_col_offset or 0) + len(new) < 80
        if fits and node.names[0].name != "*" and not document.is_ignored(found.cell, node.lineno):
            later = next((alias for alias in node.names if alias.name > new), None)
            column = later.col_offset if later else node.names[-1].end_col_offset or 0
            span = Span(found.cell, node.lineno, column, node.lineno, column)
            return ReplaceWord(span, f"{new}, " if later else f", {new}")
    return None


def _usual_imports(document: Document, imports: list[_Earlier], cell: int) -> list[_Earlier]:
    """Those of the notebook's import cell; or the cell's own, where imports are scattered."""
    counts = Counter(found.cell for found in imports)
    main, most = counts.most_common(1)[0] if counts else (cell, 0)
    is_early = main in list(counts)[:FIRST_CELLS] and 2 * most > len(_body(document, main))
    is_header = most > len(imports) / 2 or (is_early and cell not in counts)
    return [found for found in imports if found.cell == (main if is_header else cell)]


def _place_without_imports(document: Document, wanted: _Import, use: Span) -> Span:
    """The top of the cell. A package goes just above its use, as a line above may install it."""
    for node in _body(document, use.cell):
        span = Span.of(use.cell, node)
        is_free = not isinstance(node, ast.Pass) and not document.is_ignored(use.cell, span.line)
        if span.end_line >= use.line or (is_free and _is_standard(wanted)):
            return span
    return use


def _body(document: Document, cell: int) -> list[ast.stmt]:
    tree = parse_cell(document.cell(cell).source).tree
    return tree.body if tree else []


def _statements_before(document: Document, use: Span) -> Iterator[_Earlier]:
    """A `%%writefile` cell is a module of its own, with the cells that append to it."""
    written = parse_cell(document.cell(use.cell).source).written_file
    cells: list[int] = []
    for cell in document.cells:
        code = parse_cell(cell.source)
        if code.written_file == written and not cell.source.startswith("%%timeit"):
            if written is not None and not code.appends:
                cells.clear()
            cells.append(cell.number)
        if cell.number == use.cell:
            break
    for number in cells:
        if number != use.cell:
            yield from (_Earlier(number, node, True) for node in _body(document, number))
    yield from _leading_to(_body(document, use.cell), use, top_level=True)


def _leading_to(block: list[ast.stmt], use: Span, top_level: bool) -> Iterator[_Earlier]:
    for node in block:
        span = Span.of(use.cell, node)
        if (span.end_line, span.end_column) <= (use.line, use.column):
            yield _Earlier(use.cell, node, top_level)
            continue
        if (span.line, span.column) < (use.line, use.column):
            if isinstance(node, _Function):
                yield _Earlier(use.cell, node, False, parameters=node.args)
            for inner in (block.statements for block in child_blocks(node)):
                if inner[0].lineno <= use.line <= (inner[-1].end_lineno or 0):
                    yield from _leading_to(inner, use, top_level=False)
        return


def _is_imported(wanted: _Import, alias: ast.alias, earlier: list[_Earlier]) -> bool:
    name, meaning = _binding(wanted, alias)
    for found in reversed(earlier):
        for node in _same_scope(found.parameters or found.node):
            if isinstance(node, _Import):
                same_name = [other for other in node.names if _binding(node, other)[0] == name]
                if all(_binding(node, other)[1] == meaning for other in same_name):
                    # `import a.b` gives `a`, but `import a` does not give `a.b`.
                    plain = isinstance(wanted, ast.Import) and not alias.asname
                    covers = any(
                        not plain or f"{other.name}.".startswith(f"{alias.name}.")
                        for other in same_name
                    )
                    if covers and node is found.node:
                        return True
                    continue
            elif not _binds(node, name):
                continue
            raise Refusal(
                f"`{name}` means something else here, and the patch needs it to be {meaning}",
                Place(found.cell, found.node.lineno),
                advice="Rename it, and try again.",
            )
    return False


def _binding(statement: _Import, alias: ast.alias) -> tuple[str, str]:
    """The name that an import binds, and the dotted name of what it is bound to."""
    if isinstance(statement, ast.ImportFrom):
        return alias.asname or alias.name, f"{_module(statement)}.{alias.name}"
    root = alias.name.partition(".")[0]
    return (alias.asname, alias.name) if alias.asname else (root, root)


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.arg):
        return node.arg == name
    return isinstance(node, _Function | ast.ClassDef) and node.name == name


def _same_scope(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _OWN_SCOPE):
            pending += ast.iter_child_nodes(node)


def _among_imports(
    document: Document, wanted: _Import, code: str, anchors: list[_Earlier]
) -> Insert:
    main_cell = Counter(found.cell for found in anchors).most_common(1)[0][0]
    anchors = [found for found in anchors if found.cell == main_cell]
    kin = [found for found in anchors if _is_standard(found.node) == _is_standard(wanted)]
    lower = [found for found in kin if _order(found.node) <= _order(wanted)]
    anchor = lower[-1] if lower else (kin or anchors)[0]
    span = Span.of(anchor.cell, anchor.node)
    if lower or not _is_standard(wanted):
        return Insert(span, "after", code, first=True)
    above = split_lines(document.cell(anchor.cell).source)[: anchor.node.lineno - 1]
    has_heading = bool(above) and above[-1].lstrip().startswith("#")
    if has_heading and kin:
        return Insert(span, "after", code, first=True)
    if not has_heading:
        return Insert(span, "before", code, first=True)
    # Not above a comment, which may be the cell's title: after the imports that it heads.
    for found in anchors[anchors.index(anchor) + 1 :]:
        if found.node.lineno == span.end_line + 1:
            span = Span.of(found.cell, found.node)
    return Insert(span, "after", code, first=True)


def _module(statement: ast.stmt) -> str:
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + (statement.module or "")
    assert isinstance(statement, ast.Import)
    return statement.names[0].name


def _package(statement: ast.stmt) -> str:
    return _module(statement).partition(".")[0]


def _is_standard(statement: ast.stmt) -> bool:
    return _package(statement) in sys.stdlib_module_names


def _order(statement: ast.stmt) -> tuple[bool, bool, str]:
    """As isort sorts within a section."""
    module = _module(statement)
    return module != "__future__", isinstance(statement, ast.ImportFrom), module.lower()

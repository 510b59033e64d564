"""The user's own code: which frames are theirs, at which cell and line, and inside which loops."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

Place = dict[str, Any]
Loop = ast.For | ast.While
MISSING = object()

_LIBRARY_FOLDERS = (f"{Path(__file__).parents[2]}{os.sep}", f"{Path(ast.__file__).parent}{os.sep}")
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")


class UserCode:
    def __init__(self, folders: tuple[Path, ...]) -> None:
        self._folders = folders
        self._cells: dict[str, tuple[int, int]] = {}
        self._modules: dict[str, str] = {}
        self._trees: dict[str, ast.Module] = {}
        self.cell = 0
        self.line_offset = 0

    def add_cell(self, filename: str) -> None:
        self._cells[filename] = (self.cell, self.line_offset)

    def owns(self, filename: str) -> bool:
        return bool(self._module(filename)) or filename in self._cells

    def defines(self, kind: type) -> bool:
        filename = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return kind.__module__ == "__main__" or (isinstance(filename, str) and self.owns(filename))

    def _module(self, filename: str) -> str:
        if filename not in self._modules:
            path = filename
            if filename.endswith(".py"):  # a launcher may name a script by a relative path
                path = os.path.abspath(filename)  # noqa: PTH100
                if path in self._cells:
                    self._cells.setdefault(filename, self._cells[path])
            self._modules[filename] = ""
            if not (path.startswith(_LIBRARY_FOLDERS) or _INSTALLED.search(path)):
                file = Path(path)
                inside = (file.relative_to(f) for f in self._folders if file.is_relative_to(f))
                self._modules[filename] = str(next(inside, ""))
        return self._modules[filename]

    def frames(self) -> list[FrameType]:
        """The user's frames on the stack, outermost first."""
        return [*self._own_frames()][::-1]

    def _own_frames(self) -> Iterator[FrameType]:
        modules, cells = self._modules, self._cells
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            filename = frame.f_code.co_filename
            # This runs in each step, and most frames are known to be a library's.
            if (modules.get(filename) != "" or filename in cells) and self.owns(filename):
                yield frame
            frame = frame.f_back

    def place(self, filename: str, line: int) -> Place:
        if self.owns(filename) and filename in self._cells:
            cell, offset = self._cells[filename]
            return {"cell": cell, "line": line + offset}
        return {"cell": self.cell, "line": line, "module": self._module(filename)}

    def place_of(self, frame: FrameType) -> Place:
        return self.place(frame.f_code.co_filename, frame.f_lineno)

    def here(self) -> Place | None:
        return next(map(self.place_of, self._own_frames()), None)

    def tree(self, filename: str) -> ast.Module:
        if filename not in self._trees:
            source = "".join(linecache.getlines(filename))
            for as_python in (str, _as_python, lambda _: ""):
                try:
                    self._trees[filename] = ast.parse(as_python(source))
                    break
                except SyntaxError:
                    continue
        return self._trees[filename]

    def trees(self) -> list[ast.Module]:
        """Every cell that has run, and every module imported from the notebook's folder."""
        modules = (
            vars(m).get("__file__") for m in list(sys.modules.values()) if hasattr(m, "__dict__")
        )
        files = {*self._cells, *(f for f in modules if isinstance(f, str) and self._module(f))}
        return [self.tree(filename) for filename in files]

    def enclosing(self, frame: FrameType) -> list[ast.AST]:
        """The frame's function or module, then each statement around its line, outermost first."""
        node: ast.AST = self.tree(frame.f_code.co_filename)
        path = [node]
        while inner := [s for s in _statements(node) if covers(s, frame.f_lineno)]:
            node = inner[0]
            is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            path = [node] if is_function else [*path, node]
        return path

    def loops(self, frame: FrameType) -> list[Loop]:
        return [node for node in self.enclosing(frame) if isinstance(node, Loop)]


def stack() -> Iterator[FrameType]:
    """Every frame, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def called_by_user(code: UserCode, through: tuple[str, ...] = ()) -> bool:
    """Whether the user's code made the call that is being wrapped, or did `through` modules."""
    for frame in stack():
        module = frame.f_globals.get("__name__", "")
        if module not in through and not module.startswith(f"{__package__}."):
            return code.owns(frame.f_code.co_filename)
    return False


def variables(frame: FrameType) -> dict[str, Any]:
    return {**frame.f_globals, **frame.f_locals}


def resolve(node: ast.expr, names: dict[str, Any]) -> Any:
    """The value of `a`, `a.b` or `a["b"]`, or MISSING."""
    try:
        if isinstance(node, ast.Name):
            return names[node.id]
        if isinstance(node, ast.Attribute | ast.Subscript):
            owner = resolve(node.value, names)
            if owner is not MISSING and isinstance(node, ast.Attribute):
                return getattr(owner, node.attr)
            if isinstance(owner, dict | list | tuple) and isinstance(node, ast.Subscript):
                return owner[ast.literal_eval(node.slice)]
    except (LookupError, AttributeError, TypeError, ValueError):
        pass
    return MISSING


def names_in(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


def covers(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or statement.lineno)


def _as_python(source: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    transformer: Any = TransformerManager
    return str(transformer().transform_cell(source))

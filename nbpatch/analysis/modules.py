"""Code beyond the cells: imports, written files, and scripts started by `%run` or `!python`."""

from __future__ import annotations

import ast
import os
import posixpath
import re
from functools import cached_property
from pathlib import Path

from nbpatch.analysis import members, statements
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Frame, Unit
from nbpatch.analysis.values import Arguments, Call, Const, Instance, Ref, Value, Word
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.code import Magic, parse_cell
from nbpatch.notebook.files import read_document

LARGEST_MODULE = 2_000_000  # bytes
LAUNCHERS = re.compile(r"\b(python[\d.]*|torchrun|accelerate|deepspeed)\b")
# What follows a name that is counted up or scaled: `+=`, or `= self.step + 1`.
CHANGES = re.compile(r"[-+*/]=|= ?[\w.\[\]'\"]+ ?\+ ?1\b")
WORDS = re.compile(r"\w+")
DECLARED = re.compile(r"(?:global|nonlocal) ([\w ,]+)")
WORD = re.compile(rb"--?[\w-]+(?==)|[^\s=\\]\S*")


class Modules:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: dict[str, list[Unit]] = {}
        self.loaded: dict[str, Instance] = {}
        self.running: list[str] = []
        self.magics: dict[tuple[Unit, int], Magic] = {}
        self.counted: set[object] = set()
        self.declared: set[object] = set()  # as global or nonlocal
        self.patched: dict[str, Value] = {}  # attributes assigned on things that are out of sight
        self.argv: list[Value] = []
        self.options: dict[Call, list[Arguments]] = {}

    def add(self, machine: Machine, unit: Unit, magics: tuple[Magic, ...]) -> None:
        machine.trace.units.append(unit)
        self.magics |= {(unit, magic.line): magic for magic in magics}
        for names in DECLARED.findall(unit.source):
            self.declared.update(name.strip() for name in names.split(","))
        for change in CHANGES.finditer(unit.source):
            before = unit.source[max(0, change.start() - 80) : change.start()]
            self.counted.update(WORDS.findall(before)[-1:])

    def write_file(self, name: str, unit: Unit, append: bool) -> None:
        key = posixpath.normpath(name)
        self.written[key] = [*(self.written.get(key, []) if append else []), unit]

    def _find(self, machine: Machine, name: str) -> list[Unit]:
        name = posixpath.normpath(name)
        for written, units in self.written.items():
            if f"/{written}".endswith(f"/{name}") or name.endswith(f"/{written}"):
                return units
        path = self.folder / name
        try:
            if not path.is_file() or (
                path.suffix == ".py" and path.stat().st_size > LARGEST_MODULE
            ):
                return []
            cells = read_document(path).cells
        except (OSError, ValueError, NbpatchError):
            return []
        units = []
        for cell in cells:
            code = parse_cell(cell.source)
            if code.tree and not code.written_file:
                units.append(Unit(cell.number, cell.source, code.tree, name))
                self.add(machine, units[-1], tuple(code.magics))
        return units

    def _run(self, machine: Machine, name: str, units: list[Unit], scope: Scope) -> None:
        if name in self.running:
            return
        self.running.append(name)
        stack, machine.stack = machine.stack, []
        with machine.inside(Frame("call", machine.moment, Const(name))):
            for unit in units:
                with machine.within(unit, scope):
                    statements.run_block(machine, unit.tree.body)
        machine.stack = stack
        self.running.pop()

    @cached_property
    def _neighbours(self) -> set[str]:
        try:
            return {name.removesuffix(".py") for name in os.listdir(self.folder)}  # noqa: PTH208
        except OSError:
            return set()

    def _module(self, machine: Machine, dotted: str) -> Instance | None:
        stem = dotted.replace(".", "/")
        beside = posixpath.dirname(self.running[-1]) if self.running else ""
        if not (self.written or beside or dotted.partition(".")[0] in self._neighbours):
            return None
        for folder in dict.fromkeys((beside, "")):
            for name in (f"{stem}.py", f"{stem}/__init__.py"):
                name = posixpath.join(folder, name)
                if name not in self.loaded and (units := self._find(machine, name)):
                    self.loaded[name] = module = machine.namespace(())
                    module.store = scope = new_module_scope(dotted)
                    self._run(machine, name, units, scope)
                if name in self.loaded:
                    return self.loaded[name]
        return None

    def run_import(self, machine: Machine, node: ast.Import) -> None:
        machine.risks += 1
        for alias in node.names:
            top = alias.name.partition(".")[0]
            module = self._module(machine, alias.name)
            value: Value = module or Ref(alias.name if alias.asname else top, node, machine.moment)
            if module and not alias.asname:
                for part in reversed(alias.name.split(".")[1:]):
                    value = machine.namespace([(part, value)])
            members.put(machine, machine.scope, alias.asname or top, value)

    def run_import_from(self, machine: Machine, node: ast.ImportFrom) -> None:
        machine.risks += 1
        package = node.module or ""
        module = self._module(machine, package) if package else None
        for alias in node.names:
            if alias.name == "*":
                for key, value in module.store.items() if module else ():
                    if key != "__name__":
                        machine.write(machine.scope, key, value)
                continue
            dotted = f"{package}.{alias.name}".lstrip(".")
            found = (
                (module and module.store.get(alias.name))
                or self._module(machine, dotted)
                or (Const(members.CONSTANTS[dotted]) if dotted in members.CONSTANTS else None)
                or Ref(dotted, node, machine.moment)
            )
            members.put(machine, machine.scope, alias.asname or alias.name, found)

    def run_magic(self, machine: Machine, node: ast.Pass) -> None:
        magic = self.magics.get((machine.unit, node.lineno))
        if not magic or not (magic.name == "run" or LAUNCHERS.search(magic.text)):
            return
        words = _words(machine, node.lineno)
        for index, word in enumerate(words):
            name = word.known if isinstance(word.known, str) else ""
            if name.endswith((".py", ".ipynb")) and (units := self._find(machine, name)):
                argv, self.argv = self.argv, words[index + 1 :]
                scope = new_module_scope("__main__")
                self._run(machine, name, units, machine.scope if magic.name == "run" else scope)
                self.argv = argv
                return


def new_module_scope(name: str) -> Scope:
    scope = Scope(0)
    scope.put("__name__", Const(name), 0)
    return scope


def _words(machine: Machine, first_line: int) -> list[Value]:
    """The words of a shell line and its continuations, each with its place."""
    words: list[Value] = []
    for number, line in enumerate(machine.unit.lines[first_line - 1 :], first_line):
        for match in WORD.finditer(line.encode()):
            text = match[0].decode(errors="replace").strip("\"'")
            node = ast.Constant(
                text,
                lineno=number,
                col_offset=match.start(),
                end_lineno=number,
                end_col_offset=match.end(),
            )
            if variable := re.fullmatch(r"\$(\w+)|\{(\w+)\}", text):
                words.append(members.variable(machine, variable[1] or variable[2], None))
            else:
                words.append(Word(text, node, machine.moment))
        if not line.endswith("\\"):
            break
    return words

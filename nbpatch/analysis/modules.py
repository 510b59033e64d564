"""Code beyond the cells: the project's own modules, and scripts that the notebook writes."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator, KeysView
from contextlib import contextmanager
from functools import lru_cache

from nbpatch.analysis import dynamic, members, statements, stores
from nbpatch.analysis.files import Files
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Frame, Unit
from nbpatch.analysis.operators import plain
from nbpatch.analysis.values import Const, Instance, Ref, Value
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.code import Magic, parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.limits import MAX_FILE_BYTES

LARGEST_MODULE = 2_000_000  # bytes
# What follows a name that is counted up or scaled: `+=`, or `= self.step + 1`.
CHANGES = re.compile(r"=(?:(?<=[-+*/]=)| ?[\w.\[\]'\"]++ ?\+ ?1\b)")
WORDS = re.compile(r"\w+")
DECLARED = re.compile(r"(?:global|nonlocal) ([\w ,]+)")


@lru_cache(maxsize=4096)
def _declared_and_counted(source: str) -> tuple[frozenset[str], frozenset[str]]:
    lists = DECLARED.findall(source) if "global" in source or "nonlocal" in source else ()
    declared = (name.strip() for names in lists for name in names.split(","))
    before = (source[max(0, each.start() - 80) : each.start()] for each in CHANGES.finditer(source))
    counted = (word[0][::-1] for text in before if (word := WORDS.search(text[::-1])))
    return frozenset(declared), frozenset(counted)


class Modules:
    def __init__(self, document: Document) -> None:
        self.files = Files(document)
        self.written: dict[str, list[Unit]] = {}
        self.loaded: dict[str, Instance] = {}
        self.running: list[str] = []
        self.search_path: list[str] = []  # what the program adds to `sys.path`
        self.magics: dict[tuple[Unit, int], Magic] = {}
        self.counted: set[object] = set()
        self.declared: set[object] = set()  # as global or nonlocal
        self.argv: list[Value] = []
        self._listed: dict[tuple[str, ...], dict[str, KeysView[str]]] = {}

    def new_scope(self, module: str, file: str = "") -> Scope:
        scope, path = Scope(0), self.files.document.path
        scope.put("__name__", Const(module), 0)
        if file := file or path.name * (path.suffix == ".py"):
            scope.put("__file__", Const(posixpath.normpath(self.files.folder / file)), 0)
        return scope

    def add(self, machine: Machine, unit: Unit, magics: tuple[Magic, ...]) -> None:
        machine.trace.units.append(unit)
        for magic in magics:
            self.magics[unit, magic.line] = magic
        declared, counted = _declared_and_counted(unit.source)
        self.declared |= declared
        self.counted |= counted

    def write_file(self, name: str, unit: Unit, append: bool) -> None:
        key = posixpath.normpath(name)
        self.written[key] = [*(self.written.get(key, []) if append else []), unit]

    def find(self, machine: Machine, name: str) -> list[Unit]:
        """The code in a file, or nothing if it cannot be read."""
        name = posixpath.normpath(name)
        for written, units in self.written.items():
            if f"/{written}".endswith(f"/{name}") or name.endswith(f"/{written}"):
                return units
        if not self.files.kind(name):
            name = self.files.name_of(name) or name
        if self.files.written.get(name) or self.files.kind(name) != "file":
            return []
        limit = MAX_FILE_BYTES if name.endswith(".ipynb") else LARGEST_MODULE
        try:
            found = self.files.read(name, limit)
        except NbpatchError:
            return []
        cells = found.cells if found is not self.files.document else ()
        units = []
        for cell in cells:
            code = parse_cell(cell.source)
            if code.tree and not code.written_file:
                units.append(Unit(cell.number, cell.source, code.tree, name))
                self.add(machine, units[-1], tuple(code.magics))
        return units

    @contextmanager
    def nested(self, name: str) -> Iterator[bool]:
        """Gives False for a file that is being run already."""
        self.running.append(name)
        yield name not in self.running[:-1]
        self.running.pop()

    def run(self, machine: Machine, name: str, units: list[Unit], scope: Scope) -> None:
        stack, machine.stack = machine.stack, []
        with (
            self.nested(name) as entered,
            machine.inside(Frame("call", machine.moment, Const(name))),
        ):
            for unit in units if entered else ():
                with machine.within(unit, scope):
                    statements.run_block(machine, unit.tree.body)
        machine.stack = stack

    def add_to_path(self, path: object, first: bool) -> None:
        if folder := self.files.name_of(path):
            self.search_path.insert(0 if first else len(self.search_path), folder)

    def _folders(self, top: str) -> list[str]:
        """The folders on the module search path that may hold a top-level name."""
        files = self.files
        key = (*self.search_path, *map(posixpath.dirname, self.running[:1]), files.cwd or ".")
        if key not in self._listed:
            folders = dict.fromkeys((*key, ".", files.root, f"{files.root}/src"))
            listing = files.document.disk.listing
            self._listed[key] = {each: listing(files.folder / each) for each in folders}
        listed = self._listed[key].items()
        return [
            each for each, names in listed if self.written or top in names or f"{top}.py" in names
        ]

    def load(self, machine: Machine, dotted: str, folder: str | None = None) -> Instance | None:
        """One of the project's modules."""
        top = dotted.partition(".")[0]
        for start in [folder] if folder else self._folders(top):
            if start != "." and not folder and machine.library.only_reads(top, "*"):
                continue  # a known library's own repository: its code is not traced
            stem = posixpath.join(start, dotted.replace(".", "/"))
            for name in map(posixpath.normpath, (f"{stem}/__init__.py", f"{stem}.py")):
                if name == self.files.document.path.name:  # a script may import itself
                    self.loaded[name] = machine.namespace(())
                    self.loaded[name].store = machine.main
                if name not in self.loaded and (units := self.find(machine, name)):
                    self.loaded[name] = module = machine.namespace(())
                    module.store = scope = self.new_scope(dotted, name)
                    scope.born = machine.tick()  # no branch around the import takes it back
                    self.run(machine, name, units, scope)
                if name in self.loaded:
                    return self.loaded[name]
        return None

    def reload(self, machine: Machine, module: Instance) -> None:
        for name, loaded in list(self.loaded.items()):
            if loaded is module and isinstance(module.store, Scope):
                self.run(machine, name, self.find(machine, name), module.store)

    def run_import(self, machine: Machine, node: ast.Import) -> None:
        machine.risks += 1
        for alias in node.names:
            top, *rest = alias.name.split(".")
            module = self.load(machine, alias.name)
            value: Value = module or Ref(alias.name if alias.asname else top, node, machine.moment)
            for count in reversed(range(len(rest))) if module and not alias.asname else ():
                package = self.load(machine, ".".join([top, *rest[:count]])) or machine.namespace(
                    ()
                )
                machine.write(package.store, rest[count], value)
                value = package
            members.set_variable(machine, alias.asname or top, value)

    def run_import_from(self, machine: Machine, node: ast.ImportFrom) -> None:
        machine.risks += 1
        package, folder = node.module or "", None
        if node.level:
            here = machine.unit.module or next(reversed(self.running), "")
            folder = posixpath.normpath(
                posixpath.join(posixpath.dirname(here), *[".."] * (node.level - 1))
            )
        module = self.load(machine, package, folder) if package else None
        for alias in node.names:
            if alias.name == "*":
                self._import_all(machine, package, module)
                continue
            dotted = f"{package}.{alias.name}".lstrip(".")
            found = (module and stores.read(machine, module.store, alias.name)) or self.load(
                machine, dotted, folder
            )
            if not found:
                found = members.attribute(machine, Ref(package, None, None), alias.name)
                found = Ref(dotted, node, machine.moment) if isinstance(found, Ref) else found
            members.set_variable(machine, alias.asname or alias.name, found)

    def _import_all(self, machine: Machine, package: str, module: Instance | None) -> None:
        is_known = machine.library.only_reads(package.partition(".")[0], "*")
        if module.store.open if module else not is_known:
            dynamic.invalidate_all(
                machine, machine.scope, f"`from {package} import *` may replace it"
            )
        listed = module.store.get("__all__") if module else None
        public = plain(listed) if listed else None
        for key, value in module.store.items() if module else ():
            if key in public if isinstance(public, tuple) else not str(key).startswith("_"):
                machine.write(machine.scope, key, value)

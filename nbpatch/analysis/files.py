"""Paths, and the files that a program reads: those on the disk, and those that it writes itself."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.memory import Store
from nbpatch.analysis.moments import Moment, Unit
from nbpatch.analysis.values import UNKNOWN, Call, Const, Value, as_call
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.code import Magic
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import other_document, project_root

WRITERS = {"open", "write_text", "chdir", "system", "run", "copy", "copy2", "copyfile", "move"}
WRITERS |= {"rename", "replace"}
CHANGES_FILES = re.compile(r">|\b(?:sed|cp|mv|wget|curl|tee|yq|jq|gdown|rm|patch|perl)\b")


class Excerpt(Const):
    """The text of a file, which begins on `first_line` of its moment's unit."""

    moment: Moment

    def __init__(self, text: str, moment: Moment, first_line: int = 1) -> None:
        super().__init__(text, None, moment)
        self.first_line = first_line


class Files:
    """Files are named by their path from the document's folder."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.cwd: str | None = "."  # None once it is not known
        self.written = Store(0)  # what the program has put in each file
        self.commands: list[str] = []  # shell commands that may have changed the files they name

    @cached_property
    def folder(self) -> Path:
        return self.document.disk.real(self.document.path.parent)

    @cached_property
    def root(self) -> str:
        return posixpath.relpath(project_root(self.document).as_posix(), self.folder.as_posix())

    def name_of(self, path: object) -> str | None:
        """The file that a known path means."""
        if not isinstance(path, str | PurePosixPath) or not str(path) or "\0" in str(path):
            return None
        if posixpath.isabs(path):
            return posixpath.relpath(path, self.folder.as_posix())
        if self.cwd is None:
            return None
        name = posixpath.normpath(posixpath.join(self.cwd, path))
        # A script is started from its own folder or, more often, from the project's root.
        is_script = self.cwd == "." and self.document.path.suffix == ".py"
        from_root = posixpath.normpath(posixpath.join(self.root, path)) if is_script else name
        if from_root == name or self.written.get(name) or not self.kind(from_root):
            return name
        return {"": from_root, "folder": name}.get(self.kind(name))  # two files are ambiguous

    def kind(self, name: str) -> str:
        return self.document.disk.kind(self.folder / name)

    def read(self, name: str, limit: int) -> Document:
        """Raises NbpatchError for a file that is missing, too large or outside the project."""
        disk = self.document.disk
        if not disk.real(self.folder / name).is_relative_to(disk.real(self.folder / self.root)):
            raise NbpatchError("it is outside the project")
        if not (found := other_document(self.document, name, limit)):
            raise NbpatchError("there is no such file")
        return found

    def note_text(
        self, machine: Machine, path: str, unit: Unit, first: int, last: int | None, appends: bool
    ) -> None:
        """A cell writes some of its own lines to a file."""
        lines = unit.lines[first - 1 : last]
        text = Excerpt("\n".join(lines) + "\n", machine.moment, first)
        content = machine.unknown(f"the code appends to {path}") if appends else text
        machine.write(self.written, self.name_of(path) or path, content)

    def change_folder(self, path: object) -> None:
        self.cwd = self.name_of(path)

    def note_command(self, machine: Machine, magic: Magic) -> None:
        if machine.possible and magic.name == "cd":
            self.change_folder(magic.text.strip().strip("\"'"))
        elif machine.possible and CHANGES_FILES.search(f"{magic.name} {magic.text}"):
            self.commands.append(magic.text)


def path_opened(machine: Machine, value: Value) -> str | None:
    """The file behind `open(path)` or `path.open()`."""
    opened = as_call(value)
    if not (opened and opened.short_name == "open"):
        return None
    path = opened.receiver or opened.argument("file", 0)
    return machine.modules.files.name_of(path.known) if path else None


def path_read(machine: Machine, value: Value) -> str | None:
    """The file that a value is, or is the whole text of."""
    call = as_call(value)
    if call and call.receiver and call.short_name in ("read_text", "read_bytes"):
        return machine.modules.files.name_of(call.receiver.known)
    if call and call.receiver and call.short_name in ("read", "decode"):
        return path_read(machine, call.receiver)
    return path_opened(machine, value)


def note_write(machine: Machine, call: Call) -> None:
    """Keep track of the files that an external call writes."""
    files, name = machine.modules.files, None
    content: Value | None = None
    if call.short_name == "open":
        mode = call.argument("mode", 0 if call.receiver else 1)
        name = path_opened(machine, call) if mode and "r" not in str(mode.known)[:2] else None
        content = Const("") if mode and str(mode.known).startswith("w") else None
    elif call.short_name == "write_text" and call.receiver and call.args:
        name, content = files.name_of(call.receiver.known), call.args[0]
    elif call.short_name == "write" and call.receiver and call.args:
        name = path_opened(machine, call.receiver)
        before = files.written.get(name)
        content = call.args[0] if before and before.known == "" and not machine.regions else None
    elif call.name == "os.chdir" and call.args and machine.possible:
        files.change_folder(call.args[0].known)
    elif call.name.startswith(("shutil.copy", "shutil.move", "os.re")) and call.args[1:]:
        name = files.name_of(call.args[1].known)
    elif call.name in ("os.system", "subprocess.run") and call.args and machine.possible:
        files.commands.append(call.args[0].text)
    elif files.written.current:  # such as `print(text, file=handle)`
        handles = (path_opened(machine, each) for each in call.arguments)
        name = next((each for each in handles if each in files.written.current), None)
    if name:
        machine.write(files.written, name, content or machine.unknown(f"the code writes {name}"))


def part(path: Value, name: str) -> Value | None:
    """An attribute of a known `pathlib.Path`."""
    is_known = isinstance(path.known, PurePosixPath) and name in (
        "parent",
        "name",
        "stem",
        "suffix",
    )
    return Const(getattr(path.known, name)) if is_known else None


def _pure(function: Callable[..., Any]) -> Callable[[Invocation], Value | None]:
    """A function of paths, which is worked out where they are all known."""

    def handler(invocation: Invocation) -> Value | None:
        paths = [each.known for each in invocation.args]
        if invocation.open or not all(isinstance(each, str | PurePosixPath) for each in paths):
            return None
        result = invocation.op("text", *invocation.args)
        try:
            result.constant = function(invocation.machine.modules.files, *paths)
        except (TypeError, ValueError):
            return None
        return None if result.constant is UNKNOWN else result

    return handler


def _absolute(files: Files, path: str | PurePosixPath = ".") -> Any:
    name = files.name_of(path or ".")
    return type(path)(posixpath.normpath(files.folder / name)) if name else UNKNOWN


def call_method(invocation: Invocation, path: Value, name: str) -> Value | None:
    if not (isinstance(path.known, PurePosixPath) and name in PATH_METHODS):
        return None
    return PATH_METHODS[name](
        Invocation(invocation.machine, [path, *invocation.args], {}, invocation.node)
    )


PATH_METHODS = {
    "resolve": _pure(_absolute),
    "absolute": _pure(_absolute),
    "joinpath": _pure(lambda _, path, *parts: path.joinpath(*parts)),
    "with_name": _pure(lambda _, path, name: path.with_name(name)),
    "with_suffix": _pure(lambda _, path, suffix: path.with_suffix(suffix)),
    "as_posix": _pure(lambda _, path: str(path)),
}
HANDLERS = {
    "pathlib.Path": _pure(lambda _, *parts: PurePosixPath(*parts)),
    "pathlib.Path.cwd": _pure(lambda files: _absolute(files, PurePosixPath())),
    "os.getcwd": _pure(_absolute),
    "os.path.join": _pure(lambda _, *parts: posixpath.join(*parts)),
    "os.path.dirname": _pure(lambda _, path: posixpath.dirname(path)),
    "os.path.abspath": _pure(lambda files, path: _absolute(files, str(path))),
    "os.path.realpath": _pure(lambda files, path: _absolute(files, str(path))),
}

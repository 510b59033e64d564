"""What IPython's magics and shell lines do: start scripts, write files and set variables."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import replace

from nbpatch.analysis import deferral, dynamic, effects, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.values import Value
from nbpatch.analysis.words import word_at
from nbpatch.notebook.code import CellCode, Magic

WORD = re.compile(rb"--?[\w.-]+(?==)|[^\s=\\]\S*")
OPTIONS = re.compile(r"(?:-[a-z] ?\d*\s+)*")
SHELLS = ("bash", "sh", "shell", "script")
HEREDOC = re.compile(
    r"""(?m)^cat +(?:>>? *(?P<name>\S+) +)?<<-? *['"]?(?P<end>\w+)['"]?"""
    r"""(?(name)| *>>? *(?P<later>\S+)) *\n(?P<body>(?:.*\n)*?)(?P=end)$"""
)
# Magics that leave Python's variables alone. Any other may assign to those that it names.
HARMLESS = frozenset(
    """! ? autoreload autosave bash cat cd conda config cp env html javascript js latex load_ext ls
    markdown matplotlib mkdir mv pip pwd reload_ext rm script set_env sh shell tensorboard time
    prun memit who whos writefile file nbpatch pinfo pinfo2 psource pycat
    uv mamba history""".split()  # noqa: SIM905
)


def run(machine: Machine, node: ast.Pass) -> None:
    """The magic that a `pass` stands for, if any."""
    if magic := machine.modules.magics.get((machine.unit, node.lineno)):
        run_magic(machine, magic)


def run_cell_magic(machine: Machine, magic: Magic, code: CellCode) -> None:
    """A cell whose body is not Python."""
    files, unit = machine.modules.files, machine.unit
    if code.written_file:
        files.note_text(machine, code.written_file, unit, magic.text_line, None, code.appends)
    elif magic.name in SHELLS:
        heredocs = list(HEREDOC.finditer(unit.source))
        for match in heredocs:
            first, last = (unit.source.count("\n", 0, at) for at in match.span("body"))
            name, appends = match["name"] or match["later"], ">>" in match[0].partition("\n")[0]
            files.note_text(machine, name, unit, first + 1, last, appends)
        run_magic(machine, replace(magic, text=HEREDOC.sub("", magic.text)))
    else:
        run_magic(machine, magic)
    header = unit.lines[magic.line - 1]
    for name in re.findall(r"--(?:out|err)[ =](\w+)", header):
        machine.write(machine.main, name, machine.unknown("it is the output of a shell command"))


def run_python_cell(machine: Machine, code: CellCode, run: Callable[[], None]) -> None:
    """`%%timeit` runs its body many times, in a function."""
    unit = machine.unit
    if not any(m.name == "timeit" and "%%" in unit.lines[m.line - 1] for m in code.magics):
        return run()
    with (
        machine.within(machine.unit, Scope(machine.tick(), machine.scope)),
        deferral.deferred(machine, code.tree, "%%timeit may change it"),
    ):
        return run()


def run_magic(machine: Machine, magic: Magic) -> None:
    machine.modules.files.note_command(machine, magic)
    launchers = "|".join((r"python[\d.]*", *machine.library.launchers))
    reason = f"%{magic.name} may change it"
    if magic.name == "run":
        if not _start(machine, magic.line, is_run=True):
            dynamic.invalidate_all(machine, machine.main, reason)
    elif magic.name in ("!", *SHELLS):
        lines = machine.unit.lines
        last = magic.line if magic.name == "!" else len(lines)
        for number in range(magic.line, last + 1):
            continues = number > magic.line and lines[number - 2].endswith("\\")
            text = magic.text if magic.name == "!" else lines[number - 1].partition("#")[0]
            if not continues and re.search(rf"\b({launchers})\b", text):
                _start(machine, number, is_run=False)
    elif magic.name == "timeit":
        code, scope = OPTIONS.sub("", magic.text, count=1), Scope(machine.tick(), machine.scope)
        deferral.rehearse(machine, lambda: dynamic.run_text(machine, code, scope), reason, False)
    elif magic.name in ("load", "recall") or (magic.name, magic.text.strip()) == ("store", "-r"):
        dynamic.invalidate_all(machine, machine.main, reason)
    elif magic.name not in HARMLESS and (magic.name != "store" or magic.text.startswith("-r")):
        for name in set(re.findall(r"\w+", magic.text)) & set(map(str, machine.main.current)):
            machine.write(
                machine.main, name, effects.doubt(machine, machine.main.current[name], reason)
            )


def _start(machine: Machine, line: int, is_run: bool) -> bool:
    """Run the script that a line starts, if it can be read."""
    modules, words = machine.modules, _words(machine, line)
    texts = [word.known if isinstance(word.known, str) else "" for word in words]
    for index, name in enumerate(texts):
        if index and texts[index - 1] == "-m":
            name = f"{name.replace('.', '/')}.py"
        if name.endswith((".py", ".ipynb")):
            if not (units := modules.find(machine, name)):
                return False
            # `%run` gives a script variables of its own, and copies them back at the end.
            shares = is_run and (name.endswith(".ipynb") or "-i" in texts[:index])
            scope = machine.main if shares else modules.new_scope("__main__", name)
            argv, modules.argv = modules.argv, words[index + 1 :]
            modules.run(machine, name, units, scope)
            modules.argv = argv
            for key, value in scope.items() if is_run and not shares else ():
                if key != "__file__":
                    machine.write(machine.main, key, value)
            return True
    return False


def _words(machine: Machine, first_line: int) -> list[Value]:
    """The words of a shell line and its continuations, each with its place."""
    words: list[Value] = []
    for number, line in enumerate(machine.unit.lines[first_line - 1 :], first_line):
        for match in WORD.finditer(line.encode()):
            text = match[0].decode(errors="replace").strip("\"'")
            if variable := re.fullmatch(r"\$(\w+)|\$?\{(\w+)\}", text):
                words.append(members.variable(machine, variable[1] or variable[2], None))
            else:
                words.append(word_at(text, machine.moment, number, *match.span()))
        if not line.endswith("\\"):
            break
    return words

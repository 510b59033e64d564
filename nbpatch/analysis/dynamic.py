"""Code that is run from text or by name: `exec`, `eval`, `importlib` and IPython's own calls."""

from __future__ import annotations

import ast
from collections.abc import Callable

from nbpatch.analysis import effects, expressions, files, statements
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Unit
from nbpatch.analysis.operators import is_scalar
from nbpatch.analysis.overrides import Overridable
from nbpatch.analysis.values import Const, Instance, Value, as_call
from nbpatch.analysis.words import typed
from nbpatch.model.problem import Note
from nbpatch.notebook.code import parse_cell

SHELL = "get_ipython"
SHELL_METHODS = ("run_cell", "ex", "ev", "push", "run_code", "safe_execfile", "reset")
RUNNING_MAGICS = ("run", "store", "time", "timeit", "prun", "capture", "load")


def invalidate_all(machine: Machine, scope: Scope, reason: str) -> None:
    effects.invalidate(machine, [machine.view(each) for each in scope.chain()], reason)


def run_text(machine: Machine, text: str, scope: Scope) -> Value | None:
    """Run code that is in a string, and so cannot be edited. Gives its value, if it has one."""
    tree = parse_cell(text.strip(" ")).tree
    if not tree:
        machine.risks += 1
        return None
    unit = Unit(0, text, tree, "<string>")
    with machine.within(unit, scope), machine.modules.nested(text) as entered:
        match tree.body if entered else []:
            case [ast.Expr(expression) as statement]:
                machine.begin(statement)
                return expressions.evaluate(machine, expression)
            case body:
                statements.run_block(machine, body)
    return None


def _exec(invocation: Invocation) -> Value | None:
    """`exec` and `eval`."""
    if not invocation.args:
        return None
    machine, (code, *namespaces) = invocation.machine, invocation.args
    reason = f"`{invocation.alias(code).text}` may change it"
    # In a function, the variables that it assigns are thrown away.
    is_function = machine.scope.parent and not machine.scope.is_class
    scope = Scope(machine.tick(), machine.scope) if is_function else machine.scope
    stores = {getattr(each.root, "store", None) for each in namespaces}
    if stores and stores != {machine.scope.module}:
        effects.invalidate(machine, namespaces, reason)
        return effects.any_of(machine, namespaces, reason)
    scope = machine.scope.module if stores else scope
    compiled = as_call(code)
    code = compiled.args[0] if compiled and compiled.name == "compile" and compiled.args else code
    path = files.path_read(machine, code)
    if isinstance(code.known, str):
        result = run_text(machine, code.known, scope)
        if result:
            return invocation.alias(result)
    elif not (path and _exec_file(machine, path, scope)):
        invalidate_all(machine, scope, reason)
    return invocation.op("eval", machine.view(scope.module))


def _exec_file(machine: Machine, name: str, scope: Scope) -> bool:
    units = machine.modules.find(machine, name)
    source = "".join(unit.source for unit in units)
    if "sys.argv" not in source and (units or not name.endswith("configurator.py")):
        machine.modules.run(machine, name, units, scope)
        return bool(units)
    # A configurator, as in nanoGPT: it sets variables from the command line.
    place, argv = machine.moment.place, machine.external.get("sys.argv")
    if argv:
        return False
    for key, value in scope.items():
        if is_scalar(value.root) and not str(key).startswith("_"):
            note = Note(f"{name} can still override {key} from the command line", place)
            machine.write(scope, key, Overridable(value, f"--{key}", note))
    words = machine.modules.argv
    machine.write(machine.external, "sys.argv", machine.table("list", [(0, Const(name))]))
    machine.modules.run(machine, name, units, scope)
    machine.write(machine.external, "sys.argv", None)
    return not words or ("globals()[" in source and _configure(machine, words, scope))


def _configure(machine: Machine, words: list[Value], scope: Scope) -> bool:
    """Apply a configurator's arguments: files to run, and `--name=value`."""
    rest = iter(words)
    for word in rest:
        text = word.known if isinstance(word.known, str) else ""
        if text.startswith("--") and (value := next(rest, None)):
            machine.write(scope, text[2:], typed(value))
        elif not (text.endswith(".py") and _exec_file(machine, text, scope)):
            return False
    return True


def _import_module(invocation: Invocation) -> Value | None:
    name = invocation.args[0].known if invocation.args else None
    return (
        invocation.machine.modules.load(invocation.machine, name) if isinstance(name, str) else None
    )


def _reload(invocation: Invocation) -> Value | None:
    module = invocation.args[0].root if invocation.args else None
    if not isinstance(module, Instance):
        return None
    invocation.machine.modules.reload(invocation.machine, module)
    return invocation.alias(module)


def call_method(invocation: Invocation, owner: Value, name: str) -> Value | None:
    """IPython's shell can run anything among the notebook's variables."""
    shell, machine = as_call(owner), invocation.machine
    if shell and shell.short_name == SHELL:
        magic = str(invocation.args[0].known).split(" ")[0] if invocation.args else ""
        if name in SHELL_METHODS or (name.endswith("magic") and magic in RUNNING_MAGICS):
            invalidate_all(machine, machine.main, f"`{name}` of IPython may change it")
    return None


HANDLERS: dict[str, Callable[[Invocation], Value | None]] = {
    "exec": _exec,
    "eval": _exec,
    "__import__": _import_module,
    "importlib.import_module": _import_module,
    "importlib.reload": _reload,
}

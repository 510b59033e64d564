"""Calls into code that is not read: what they may change, and which functions they may call."""

from __future__ import annotations

import ast
import builtins
import re
from functools import partial

from nbpatch.analysis import aliases, calls, containers, deferral, effects, files, hooks
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import (
    Alias,
    Arguments,
    Call,
    Function,
    Instance,
    Op,
    Partial,
    Ref,
    Table,
    Value,
    as_call,
)

READING_BUILTINS = frozenset(dir(builtins)) - {"setattr", "delattr", "exec", "eval", "map"} | {
    "display"
}
READING_MODULES = frozenset(
    """
    abc argparse base64 collections contextlib copy csv dataclasses datetime enum functools gc glob
    gzip hashlib io itertools json logging math os pathlib pickle pprint random re shutil statistics
    string subprocess tempfile textwrap time typing urllib warnings zipfile
    """.split()  # noqa: SIM905
)
READING_METHODS = frozenset(
    "copy count format get index items join keys values write".split()  # noqa: SIM905
)
# These take a function, and are done with it when they return.
CALLS_BACK_AT_ONCE = frozenset(("sorted", "min", "max", "sort", "reduce", "run", "timeit"))
APPLIERS = ("filter", "filterfalse", "starmap", "takewhile", "dropwhile")
SETTERS = re.compile(r"update|set|merge|pop|clear|__set")
STARTERS = ("Thread", "Process", "spawn")
PASSES_ARGUMENTS = ("args", "kwargs", "fn_kwargs")


def record(machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None) -> Call:
    made = Call(callee, arguments, node, machine.moment, machine.tick())
    machine.trace.calls.append(made)
    machine.risks += made.name != "print"
    return made


def call(machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None) -> Value:
    made = record(machine, callee, arguments, node)
    if made.short_name in files.WRITERS or machine.modules.files.written.current:
        files.note_write(machine, made)
    if result := machine.library.call(machine, made):
        return result if result is made else Alias(result, node, machine.moment)
    passed = [*arguments.args, *arguments.keywords.values()]
    given = aliases.aliased(machine, [made.receiver or callee, *passed])
    has_state = made.package in machine.retained or made.package == "sys"
    if not (given or has_state or machine.external.current):
        return made
    is_known = machine.library.only_reads(made.package, made.short_name)
    if not is_known:
        made.holds = tuple(given)  # the result may be one of them, or keep them
    callbacks = [each for each in passed if type(each.root) in (Function, Partial)]
    is_starter = made.short_name in STARTERS and callbacks  # whose own effects are traced
    if _is_setter(made) or not (is_known or only_reads(made) or is_starter):
        given = _invalidate(machine, made, given)
    for callback in callbacks:
        _call_back(machine, made, callback, is_known)
    for root in given:
        if type(root) is Table:
            hooks.escape(machine, *[each.root for each in root.values()])
        elif type(root) is not Function:
            hooks.escape(machine, root)
        elif not is_known and root not in map(_function_of, callbacks):
            may_run_later(machine, root, f"{_name(made)} may call code that changes it")
    return made


def _is_setter(made: Call) -> bool:
    """A method by which even a well-known library changes an object of settings."""
    return bool(made.receiver and made.receiver.root.is_config and SETTERS.match(made.short_name))


def only_reads(made: Call) -> bool:
    applied = made.argument("key", 0 if made.short_name in APPLIERS else None)
    if applied and isinstance(applied.root, Ref | Op) and applied.root.name not in READING_BUILTINS:
        return False  # it applies a function that is not read either
    if made.name in READING_BUILTINS or made.short_name in READING_METHODS:
        return True
    if made.receiver:
        owner = made.receiver.root
        return made.package in READING_MODULES and not (owner.holds or owner.is_config)
    return made.package in READING_MODULES and made.short_name not in ("shuffle", "reduce")


def _invalidate(machine: Machine, made: Call, given: list[Value]) -> list[Value]:
    reason = f"{_name(made)} may change it"
    if made.name and not made.name.startswith(aliases.MAIN_HANDLES):
        # A package may have kept what it was given before, and may change its own attributes.
        given = list(dict.fromkeys([*given, *machine.retained.get(made.package, ())]))
        if given and machine.possible:
            machine.retained[made.package] = given
        owners = [made.callee, *made.arguments]
        packages = {each.root.name.partition(".")[0] for each in owners if type(each.root) is Ref}
        for name, value in machine.external.items():
            if str(name).partition(".")[0] in packages - {"sys"}:
                machine.write(machine.external, name, effects.doubt(machine, value, reason))
        if made.name.startswith("sys.argv."):
            machine.write(machine.external, "sys.argv", Op("changed", ()))
    return effects.invalidate(machine, given, reason) if given else given


def _name(made: Call) -> str:
    return f"`{made.callee.text or made.short_name}`, which is external,"


def _function_of(callback: Value) -> Value:
    root = callback.root
    return _function_of(root.function) if isinstance(root, Partial) else root


def _call_back(machine: Machine, made: Call, callback: Value, is_known: bool) -> None:
    """Trace a function that is handed over, since the training itself may be in it."""
    arguments = _arguments_for(machine, made, is_known)
    at_once = made.short_name in CALLS_BACK_AT_ONCE or machine.library.calls_back_at_once(made)
    reason = f"{_name(made)} may call code that changes it"
    is_called = Frame(
        "branch", machine.moment, machine.unknown(f"{_name(made)} decides when it runs")
    )
    run = partial(calls.call, machine, callback, arguments)
    again = None if at_once else run
    with deferral.deferred(machine, made.node, reason, again), machine.inside(is_called):
        result = run()
    if not is_known:
        made.holds += (callback, *aliases.aliased(machine, [result]))


def _arguments_for(machine: Machine, made: Call, is_known: bool) -> Arguments:
    """What a callback is given. Threads and processes pass on their `args` and `kwargs`."""
    args = made.argument_or("args", 1 if made.short_name == "spawn" else None, ()).root
    keywords = made.keywords.get("kwargs")
    table = machine.table("dict", ())
    if keywords:
        containers.merge_into(machine, table, keywords)
    if made.short_name in STARTERS and (isinstance(args, Table) or args.known == ()):
        rank = [machine.unknown("it is the process's rank")] * (made.short_name == "spawn")
        given = {str(key): value for key, value in table.store.items()}
        listed = args.values() if isinstance(args, Table) else []
        return Arguments([*rank, *listed], given, table.open or getattr(args, "open", False))
    named = (made.keywords[name] for name in PASSES_ARGUMENTS if name in made.keywords)
    passed = [each for each in named if not getattr(as_call(each), "is_object", False)]
    # A known library gives a callback data of its own, and not its other arguments.
    unpacked = tuple(passed if is_known else made.arguments)
    return Arguments([], {}, True, is_known and not passed, unpacked)


def may_run_later(machine: Machine, function: Function | Instance, reason: str) -> None:
    """Account for a function that external code can get at, without tracing it as if it ran."""
    if function not in machine.rehearsed:
        if machine.possible:
            machine.rehearsed.add(function)
        action = partial(calls.call, machine, function, Arguments([], {}, open=True))
        deferral.rehearse(machine, action, reason, lasts=True)

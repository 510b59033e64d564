"""fire, typer and click: command lines that are made from a function's parameters."""

from __future__ import annotations

import ast

from nbpatch.analysis import calls, expressions
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.overrides import Overridable
from nbpatch.analysis.values import Arguments, Const, Function, Partial, Value
from nbpatch.analysis.words import typed
from nbpatch.configs.command_line import keywords_in, words_of


def run(invocation: Invocation) -> Value | None:
    """`fire.Fire(main)`, or `typer.run(main)`."""
    if not invocation.args:
        return None
    machine, function = invocation.machine, invocation.args[0].root
    words = words_of(machine, invocation.keywords.get("command"))
    has_positional = bool(words and not str(words[0].known).startswith("-"))
    given = {k: typed(w) if w else Const(True) for k, w in keywords_in(words or []).items()}
    is_open = words is None or has_positional
    if isinstance(function, Function) and not is_open:
        defaults = function.defaults.items()
        given = {name: Overridable(value, f"--{name}") for name, value in defaults} | given
    return calls.call(machine, function, Arguments([], given, is_open))


def typer_option(invocation: Invocation) -> Value | None:
    default = invocation.argument("default", 0)
    return invocation.alias(default) if default and "callback" not in invocation.keywords else None


def click_option(machine: Machine, node: ast.expr, target: Value) -> Value:
    """`@click.option` fills in a parameter."""
    if not isinstance(node, ast.Call):
        return target
    names = [each.value for each in node.args if isinstance(each, ast.Constant)]
    options = {each.arg: each.value for each in node.keywords}
    flags = [str(name).split("/")[0] for name in names]
    longest = next((f for f in flags if f.isidentifier()), None) or max(flags, key=len, default="")
    words = words_of(machine)
    given = keywords_in(words or [])
    word = next(filter(None, (given.get(f.lstrip("-").replace("-", "_")) for f in flags)), None)
    value: Value = machine.unknown(f"{longest} is given on the command line")
    if word:
        value = typed(word)
    elif "default" in options and words is not None and "callback" not in options:
        value = Overridable(expressions.evaluate(machine, options["default"]), longest)
    return Partial(target, Arguments([], {longest.lstrip("-").replace("-", "_").lower(): value}))

"""Dataclasses that a library fills from a command line: tyro, and those that work like it."""

from __future__ import annotations

import ast

from nbpatch.analysis import calls, copies, members
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.overrides import Overridable
from nbpatch.analysis.values import (
    Arguments,
    Class,
    Const,
    Function,
    Instance,
    Partial,
    Value,
    as_op,
)
from nbpatch.analysis.words import typed
from nbpatch.configs.command_line import UNRESOLVED, keywords_in, words_of
from nbpatch.configs.loading import UnreadableConfig

DEEPEST = 8


def options_given(machine: Machine, args: Value | None = None) -> dict[str, Value]:
    """The command line's options by dotted name."""
    words = words_of(machine, args)
    if words is None or (words and not str(words[0].known).startswith("-")):
        raise UnreadableConfig(UNRESOLVED)
    given: dict[str, Value] = {}
    for name, word in keywords_in(words).items():
        given[name] = typed(word) if word else Const(True)
        if not word and "no_" in name:
            given[name.replace("no_", "", 1)] = Const(False)
    return given


def build(
    machine: Machine,
    target: Value,
    given: dict[str, Value],
    base: Value | None = None,
    prefix: str = "",
) -> Value:
    """Call a class or function with an option for each parameter. `base` holds other defaults."""
    root = target.root
    function = root.find("__init__") if isinstance(root, Class) else root
    defaults: dict[str, Value | None] = {}
    annotations: dict[str, ast.expr | None] = {}
    if isinstance(function, Function):
        declared = [*function.node.args.args, *function.node.args.kwonlyargs]
        annotations = {each.arg: each.annotation for each in declared[function is not root :]}
        defaults = {name: function.defaults.get(name) for name in annotations}
    elif isinstance(root, Class):
        defaults, annotations = dict(root.fields), dict(root.annotations)
    keywords: dict[str, Value] = {}
    for name, default in defaults.items():
        default = members.attribute(machine, base, name) if base else default
        if factory := as_op(default, "factory"):
            default = calls.call(machine, factory.operands[0], Arguments([]))
        inner = default.root.cls if default and isinstance(default.root, Instance) else None
        nested = inner or (None if default else _class_named(root, annotations[name]))
        option = f"{prefix}{name}"
        if nested and nested.is_record and option not in given and prefix.count(".") < DEEPEST:
            keywords[name] = build(machine, nested, given, default, f"{option}.")
        elif option in given:
            keywords[name] = given[option]
        else:
            required = machine.unknown(f"--{option} is given on the command line")
            keywords[name] = Overridable(default or required, f"--{option}")
    if not isinstance(root, Function | Class) or (
        isinstance(root, Class) and root.has_library_base
    ):
        # The parameters of a library's class are not known.
        keywords = {name.removeprefix(prefix): each for name, each in given.items()} | keywords
    return calls.call(machine, target, Arguments([], keywords))


def _class_named(owner: Value, annotation: ast.expr | None) -> Class | None:
    is_name = owner.moment and isinstance(annotation, ast.Name)
    found = (
        owner.moment.scope.lookup(getattr(annotation, "id", ""))
        if owner.moment and is_name
        else None
    )
    return found.root if found and isinstance(found.root, Class) else None


def wrap(machine: Machine, node: ast.expr, target: Value) -> Value | None:
    """`@pyrallis.wrap()` and `@draccus.wrap()` pass a dataclass, which the annotation names."""
    function = target.root
    if (
        not (isinstance(function, Function) and isinstance(node, ast.Call))
        or node.args
        or node.keywords
    ):
        return None
    first = next(iter(function.node.args.args), None)
    cls = _class_named(function, first.annotation) if first else None
    try:
        given = options_given(machine)
    except UnreadableConfig:
        return None
    if not cls or "config_path" in given:
        return None
    return Partial(target, Arguments([build(machine, cls, given)]))


def cli(invocation: Invocation) -> Value | None:
    """`tyro.cli(Config)`, `tyro.cli(main)` or `simple_parsing.parse(Config)`."""
    machine, target = invocation.machine, invocation.argument("f", 0)
    if not (target and isinstance(target.root, Class | Function)):
        return None
    if set(invocation.keywords) & {"config_path", "return_unknown_args"}:
        return None
    default = invocation.keywords.get("default")
    base = copies.deep_copy(machine, default) if default and default.known is not None else None
    return build(machine, target, options_given(machine, invocation.keywords.get("args")), base)

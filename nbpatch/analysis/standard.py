"""What calls of built-in functions and of the standard library come to."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import lru_cache

from nbpatch.analysis import (
    calls,
    classes,
    containers,
    copies,
    deferral,
    dynamic,
    external,
    files,
    hooks,
    loops,
    reflection,
    stores,
)
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.operators import FUNCTIONS
from nbpatch.analysis.values import (
    UNKNOWN,
    Arguments,
    Call,
    Const,
    Function,
    Instance,
    Op,
    Partial,
    Ref,
    Table,
    Value,
    as_op,
)
from nbpatch.analysis.words import as_word, part_of

LONGEST_COMMAND = 4096
NUMERIC_MODULES = ("", "math", "numpy")


def call(
    machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None
) -> Value | None:
    """The result of a call that is understood, or None."""
    root = callee.root
    invocation = Invocation(
        machine, arguments.args, arguments.keywords, node, arguments.open, arguments.unpacked
    )
    if result := machine.library.work_out(invocation, callee):
        return result
    if type(root) is Ref:
        module, _, name = root.name.rpartition(".")
        if name in FUNCTIONS and module in NUMERIC_MODULES and arguments.args:
            hooks.escape(machine, arguments.args[0].root)
            if "key" in arguments.keywords:
                return None
            converted = invocation.op(name, *arguments.args, *arguments.keywords.values())
            machine.risks += (
                converted.constant is UNKNOWN and not converted.operands[0].root.is_data
            )
            is_number = name in ("float", "int") and converted.number is not None
            word = as_word(arguments.args[0], converted.number) if is_number else None
            return invocation.alias(word) if word else converted
        if module in ("object", "dict") and name != "fromkeys" and arguments.args:
            this, *invocation.args = arguments.args
            return classes.call_inherited(invocation, this, name)
        handler = _handler(root.name)
        result = handler(invocation) if handler else None
        if result and name == "shuffle":  # it also draws from a generator
            external.record(machine, callee, arguments, node)
        return result
    method = as_op(root, "attr")
    if not method:
        return None
    owner, name = method.operands[0], method.operands[1].known
    if type(owner.root) is Call:
        return dynamic.call_method(invocation, owner, name)
    if isinstance(owner.root, Table) or (isinstance(owner.root, Instance) and not owner.root.base):
        return containers.call_method(invocation, owner.root, name)
    if isinstance(owner.known, str):
        return _text_method(invocation, owner, name)
    if as_op(owner, "super"):
        return classes.call_super(invocation, name)
    return files.call_method(invocation, owner, name)


@lru_cache(maxsize=4096)
def _handler(dotted: str) -> Callable[[Invocation], Value | None] | None:
    from_anywhere = f"*.{dotted.rpartition('.')[2]}"
    return (
        HANDLERS.get(dotted)
        or reflection.FUNCTIONS.get(dotted)
        or HANDLERS.get(from_anywhere)
        or copies.MAKERS.get(dotted)
        or dynamic.HANDLERS.get(dotted)
        or files.HANDLERS.get(dotted)
        or copies.MAKERS.get(from_anywhere)
    )


@lru_cache(maxsize=4096)
def _look_up(dotted: str) -> tuple[str, str, bool]:
    """A function's package and name, and whether it may be one of the standard ones."""
    module, _, name = dotted.rpartition(".")
    is_numeric = name in FUNCTIONS and module in NUMERIC_MODULES
    is_standard = is_numeric or module in ("object", "dict") or bool(_handler(dotted))
    return dotted.partition(".")[0], name, is_standard


def may_know(machine: Machine, callee: Value) -> bool:
    """False for most calls, which are of torch, of tensors' methods and of layers."""
    if type(callee) is Ref:
        package, name, is_standard = _look_up(callee.name)
        return is_standard or machine.library.may_work_out(package, name)
    if type(callee) is Op and callee.name == "attr":
        owner = callee.operands[0].root
        if type(owner) is Call:
            name = owner.short_name
            return name == dynamic.SHELL or machine.library.may_work_out(owner.package, name)
        return type(owner) is not Op or owner.constant is not UNKNOWN or owner.name == "super"
    return type(callee) is not Call


def _text_method(invocation: Invocation, text: Value, name: str) -> Value:
    hooks.escape(invocation.machine, *(each.root for each in invocation.args))
    if name == "split" and not invocation.args:
        spans = (match.span() for match in re.finditer(r"\S+", text.known[:LONGEST_COMMAND]))
        words = enumerate(part_of(text, *span) for span in spans)
        return invocation.machine.table(
            "list", words, invocation.node, len(text.known) > LONGEST_COMMAND
        )
    return invocation.op(name if name in FUNCTIONS else "text", text, *invocation.args)


def _len(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 1:
        return None
    machine, sized = invocation.machine, loops.unwrap(invocation.args[0])
    if given := machine.library.length(sized):
        return invocation.alias(given)
    length = invocation.op("len", sized)
    root = sized.root
    hooks.escape(machine, root)
    if (
        isinstance(root, Table)
        and not root.is_set
        and (count := stores.size(machine, root)) is not None
    ):
        length.constant = count
    has_length = isinstance(root, Table) or machine.library.has_length(sized)
    machine.risks += not has_length
    if not has_length and any(
        _catches_type_error(frame) for frame in machine.path if frame.moment.scope is machine.scope
    ):
        machine.raising = has_length is False
        machine.trace.len_in_try.add(root)
    return length


def _catches_type_error(frame: Frame) -> bool:
    """Whether this is a `try` that is there for a failing `len`, and not for all of training."""
    statement = frame.moment.statement
    if frame.kind != "try" or not isinstance(statement, ast.Try):
        return False
    caught = " ".join(
        ast.unparse(each.type) if each.type else "Exception" for each in statement.handlers
    )
    is_short = not any(isinstance(line, ast.For | ast.While) for line in statement.body)
    return "TypeError" in caught or ("Exception" in caught and is_short)


def _range(invocation: Invocation) -> Value | None:
    args = invocation.args
    if not 1 <= len(args) <= 3:
        return None
    start, stop, *stride = args if len(args) > 1 else (Const(0), args[0])
    return invocation.op("range", start, stop, *(stride or [Const(1)]))


def _enumerate(invocation: Invocation) -> Value | None:
    start = invocation.args[1:] or [invocation.keywords.get("start", Const(0))]
    return invocation.op("enumerate", invocation.args[0], start[0]) if invocation.args else None


def _partial(invocation: Invocation) -> Value | None:
    if not invocation.args:
        return None
    return Partial(
        invocation.args[0], Arguments(invocation.args[1:], invocation.keywords, invocation.open)
    )


def _field(invocation: Invocation) -> Value | None:
    if factory := invocation.keywords.get("default_factory"):
        return invocation.op("factory", factory)
    return invocation.keywords.get("default") or next(iter(invocation.args), None)


def _map(invocation: Invocation) -> Value | None:
    """`map` of one of the program's functions is a loop."""
    machine, (function, *sources) = invocation.machine, invocation.args or [Const(None)]
    if not (isinstance(function.root, Function | Partial) and sources) or invocation.open:
        return None
    is_kept = getattr(machine.moment.statement, "value", None) is invocation.node
    source = sources[0] if len(sources) == 1 else invocation.op("zip", *sources)
    frame, node = Frame("loop", machine.moment, source), invocation.node

    def run() -> Value:
        with machine.inside(frame):
            given = Arguments([loops.element(machine, each, frame) for each in sources])
            return calls.call(machine, function, given)

    reason = "`map` may call code that changes it"
    with deferral.deferred(machine, node, reason, run if is_kept else None) as region:
        region.loop = frame
        result = run()
    results = machine.table("list", [(0, result)], node, open=True)
    results.mirrors = source
    return results


def _extend_path(invocation: Invocation, first: bool = False) -> None:
    machine = invocation.machine
    if invocation.args and machine.possible:
        machine.modules.add_to_path(invocation.args[-1].known or ".", first)


def _wrapper(name: str) -> Callable[[Invocation], Value]:
    return lambda invocation: invocation.op(name, *invocation.args)


HANDLERS: dict[str, Callable[[Invocation], Value | None]] = {
    "len": _len,
    "range": _range,
    "*.trange": _range,
    "*.tnrange": _range,
    "enumerate": _enumerate,
    "zip": _wrapper("zip"),
    "iter": _wrapper("iter"),
    "super": _wrapper("super"),
    "itertools.islice": _wrapper("islice"),
    "itertools.cycle": _wrapper("cycle"),
    "itertools.count": lambda invocation: invocation.op("count", *invocation.args, Const(0)),
    "map": _map,
    "dataclasses.field": _field,
    "pydantic.Field": _field,
    "functools.partial": _partial,
    "types.MethodType": _partial,
    "site.addsitedir": _extend_path,
    "sys.path.append": _extend_path,
    "sys.path.insert": lambda invocation: _extend_path(invocation, first=True),
}

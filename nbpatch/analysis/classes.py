"""Defining and instantiating the program's own classes, dataclasses among them."""

from __future__ import annotations

import ast
import re

from nbpatch.analysis import (
    calls,
    containers,
    effects,
    expressions,
    external,
    functions,
    hooks,
    members,
    statements,
    stores,
)
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.values import (
    RECORD_BASES,
    Arguments,
    Call,
    Class,
    Const,
    Function,
    Instance,
    Omitted,
    Op,
    Ref,
    Table,
    Value,
    as_op,
)

RECORD_DECORATORS = {"dataclass", "define", "frozen"}
# With these, an object or its attributes may be anything at all.
DYNAMIC_METHODS = ("__new__", "__getattribute__", "model_post_init", "__attrs_post_init__")
BY_KEYWORD = re.compile(r"init=False|kw_only=True")
NOT_A_FIELD = re.compile(r"ClassVar|KW_ONLY")


def define_class(machine: Machine, node: ast.ClassDef) -> None:
    bases = [expressions.evaluate(machine, base) for base in node.bases]
    options = {each.arg or "": expressions.evaluate(machine, each.value) for each in node.keywords}
    body = Scope(machine.tick(), machine.scope, is_class=True)
    cls = Class(node, machine.moment, body, bases)
    with machine.within(machine.unit, body):
        statements.run_block(machine, node.body)
    decorated = RECORD_DECORATORS & {functions.decorator_name(each) for each in node.decorator_list}
    has_record_base = any(base.name.endswith(RECORD_BASES) for base in cls.foreign_bases)
    cls.is_record = bool(decorated) or has_record_base
    by_keyword: list[str] = []
    for line in node.body if cls.is_record else ():
        match line:
            case ast.AnnAssign(ast.Name(name), kind) if not NOT_A_FIELD.search(ast.unparse(kind)):
                cls.fields[name] = cls.find(name)
                cls.annotations[name] = kind
                by_keyword += [name] * bool(BY_KEYWORD.search(machine.unit.source_of(line)))
    for name in [name for name in cls.fields if name in by_keyword]:
        cls.fields[name] = cls.fields.pop(name)  # past the positional ones
    metaclass = options.pop("metaclass", None)
    if metaclass and getattr(metaclass.root, "name", "") != "abc.ABCMeta":
        cls.dynamic = f"the metaclass of {cls.name} may change it"
    for key, member in body.items():
        is_validator = has_record_base and isinstance(member, Function) and member.wrapper
        if key in DYNAMIC_METHODS or is_validator:
            cls.dynamic = f"{cls.name}.{key} may change it"
        hooks.run(machine, member, "__set_name__", cls, Const(key))
    if inherited := cls.find("__init_subclass__", after=cls):
        calls.call(machine, inherited, Arguments([cls], options))
    members.set_variable(machine, node.name, functions.decorate(machine, cls, node.decorator_list))


def instantiate(machine: Machine, cls: Class, arguments: Arguments, node: ast.AST | None) -> Value:
    instance = Instance(cls, node, machine.moment, machine.tick())
    machine.trace.instances.append(instance)
    _initialise(machine, instance, arguments, node, cls.lineage)
    machine.library.instantiated(machine, instance)
    if cls.find("__del__"):
        hooks.escape(machine, instance)
    return instance


def _initialise(
    machine: Machine,
    instance: Instance,
    arguments: Arguments,
    node: ast.AST | None,
    lineage: list[Class],
) -> None:
    first = next((each for each in lineage if each.is_record or each.store.get("__init__")), None)
    if first and (initialiser := first.store.get("__init__")):
        calls.call(machine, members.bind(machine, initialiser, instance), arguments, node)
        return
    if first:
        _fill_fields(machine, instance, first, arguments)
    _initialise_base(machine, instance, arguments, node)
    if first and (finisher := members.own_attribute(machine, instance, "__post_init__")):
        calls.call(machine, finisher, Arguments([], {}, open=True))  # it takes the InitVars


def _fill_fields(machine: Machine, instance: Instance, cls: Class, arguments: Arguments) -> None:
    given = dict(zip(cls.fields, arguments.args, strict=False)) | arguments.keywords
    for name, default in cls.fields.items():
        value = given.get(name)
        if not value and arguments.open and not arguments.keeps_defaults:
            reason = f"{name} may be among what is unpacked into {cls.name}"
            value = effects.any_of(machine, [*arguments.unpacked, *filter(None, [default])], reason)
        elif value and instance.inherits("BaseModel", "BaseSettings"):
            value = _validated(machine, value, cls, name)
        elif not value and default:
            if factory := as_op(default, "factory"):
                default = calls.call(machine, factory.operands[0], Arguments([]))
            value = Omitted(default, name, instance.node, machine.moment)
        if value:
            hooks.set_attribute(machine, instance, Const(name), value)


def _validated(machine: Machine, value: Value, cls: Class, name: str) -> Value:
    """pydantic converts a field to its declared type."""
    kind = ast.unparse(cls.annotations[name])
    nested = cls.store.lookup(kind) if isinstance(cls.store, Scope) else None
    if nested and isinstance(nested.root, Class) and isinstance(table := value.root, Table):
        keywords = {str(key): entry for key, entry in stores.entries(machine, table)}
        return instantiate(machine, nested.root, Arguments([], keywords, table.open), None)
    if kind in ("float", "int") and isinstance(value.known, str):
        return calls.call(machine, Ref(kind, None, None), Arguments([value]))
    return value


def _initialise_base(
    machine: Machine, instance: Instance, arguments: Arguments, node: ast.AST | None
) -> None:
    """Record the arguments that reach a library's base class."""
    if instance.inherits("dict"):  # a dict with attribute access
        invocation = Invocation(machine, arguments.args, arguments.keywords, node, arguments.open)
        containers.update(invocation, instance)
    elif instance.cls and instance.cls.has_library_base:
        base = instance.cls.foreign_bases[0]
        moment, initialiser = machine.moment, instance.cls.find("__init__")
        if isinstance(initialiser, Function) and initialiser.node.args.kwarg:
            node, moment = instance.node, instance.moment  # a keyword added there is passed on
        made = instance.base = Call(base, arguments, node, moment, machine.tick())
        machine.trace.calls.append(made)
        if not (
            machine.library.only_reads(made.package, made.short_name) or external.only_reads(made)
        ):
            reason = f"`{base.name}`, which is external, may change it"
            effects.invalidate(machine, made.arguments, reason)


def call_super(invocation: Invocation, name: str) -> Value | None:
    """`super().name(...)`, in a method."""
    machine, node = invocation.machine, invocation.node
    arguments = Arguments(invocation.args, invocation.keywords, invocation.open)
    activation = machine.stack[-1] if machine.stack else None
    if not activation or not activation.function.node.args.args:
        return None
    this = activation.scope.current[activation.function.node.args.args[0].arg]
    instance, owner = this.root, activation.function.owner
    cls = instance.cls if isinstance(instance, Instance) else instance
    if not isinstance(cls, Class):
        return None
    if name == "__init__" and isinstance(instance, Instance):
        later = cls.lineage[cls.lineage.index(owner) + 1 :] if owner in cls.lineage else []
        _initialise(machine, instance, arguments, node, later)
        return machine.unknown("it is the result of __init__")
    if inherited := cls.find(name, after=owner):
        return calls.call(machine, members.bind(machine, inherited, this), arguments, node)
    return call_inherited(invocation, this, name)


def call_inherited(invocation: Invocation, this: Value, name: str) -> Value:
    """A method of `object`, `dict` or a library's base class, past any that overrides it."""
    machine, args = invocation.machine, invocation.args
    if name in ("__setattr__", "__delattr__") and args:
        hooks.set_plain_attribute(machine, this, args[0], next(iter(args[1:]), None))
    elif name == "__setitem__" and len(args) == 2:
        members.set_member(machine, this, args[0].known, args[1])
    elif name not in ("__init_subclass__", "__init__") or args or invocation.keywords:
        arguments = Arguments(args, invocation.keywords, invocation.open)
        is_dict = isinstance(this.root, Instance) and this.root.inherits("dict")
        method = {"__getitem__": "get", "__init__": "update"}.get(name, name)
        result = containers.call_method(invocation, this.root, method) if is_dict else None
        return result or external.call(
            machine, Op("attr", (this, Const(name))), arguments, invocation.node
        )
    return Const(None)

"""An optimizer and its parameter groups."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import (
    Call,
    Instance,
    Op,
    Table,
    Unknown,
    Value,
    as_call,
    as_op,
)
from nbpatch.training.known.optimizers import UNLISTED, OptimizerKind, optimizer_kind
from nbpatch.training.known.signature import argument

PARAMETER_METHODS = ("parameters", "named_parameters")


@dataclass(eq=False)
class Optimizer:
    """`kind` is None where the optimizer is made by external code, and known only by its use."""

    root: Value
    kind: OptimizerKind | None
    added_groups: list[Value] = field(default_factory=list)

    @classmethod
    def recognise(cls, root: Value) -> Optimizer | None:
        call = as_call(root)
        if not call:
            return None
        if kind := optimizer_kind(call.name):
            picked = argument(call, kind.signature, "opt")  # timm's factory takes a name
            if picked and str(picked.known).startswith(("adam", "nadam", "radam")):
                kind = kind._replace(family="adam")
            return cls(root, kind)
        first = as_call(call.args[0]) if "lr" in call.keywords and call.args else None
        takes_parameters = first and first.short_name == "parameters"
        if takes_parameters or call.short_name == "Optimizer":
            own = root.cls.name if isinstance(root, Instance) and root.cls else ""
            is_muon = "muon" in own.lower()  # which takes only matrices
            return cls(root, UNLISTED._replace(family="muon") if is_muon else UNLISTED)
        return None

    @property
    def call(self) -> Call | None:
        return as_call(self.root)

    @property
    def name(self) -> str:
        if isinstance(self.root, Instance) and self.root.cls:
            return self.root.cls.name
        return (self.call.name if self.call else "") or "unknown"

    @property
    def parameters(self) -> Value | None:
        return self.call.argument("params", 0) if self.call and self.kind else None

    @property
    def groups(self) -> list[Table | None]:
        """Each group's own options. None stands for parameters given without any."""
        listed = self.parameters.root if self.parameters else None
        given = listed.values() if isinstance(listed, Table) else [None]
        roots = [group and group.root for group in (*given, *self.added_groups)]
        tables = [
            root if isinstance(root, Table) and root.kind == "dict" else None for root in roots
        ]
        return list(dict.fromkeys(tables)) or [None]

    def default(self, name: str) -> Value | None:
        call = self.call
        if call and call.short_name == "Optimizer":
            defaults = call.argument("defaults", 1)
            table = defaults.root if defaults else None
            return table.store.get(name) if isinstance(table, Table) else None
        if call and self.kind:
            return argument(call, self.kind.signature, name)
        if call and name in call.keywords:
            return call.keywords[name]
        return Unknown("the optimizer is made by external code", None, self.root.moment)

    def option(self, name: str) -> list[Value]:
        """The option in each group."""
        default = self.default(name)
        each = [(group and group.store.get(name)) or default for group in self.groups]
        return [value for value in each if value]

    @property
    def model(self) -> Value | None:
        """The module whose parameters these are, if they are all of one module's."""
        given = self.parameters.root if self.parameters else None
        if given and _picks_trainable(given.node) and len(self.modules) == 1:
            return self.modules[0]
        while isinstance(given, Op | Table | Call) and not _lists_parameters(given):
            if isinstance(given, Call) and given.name == "filter" and given.args:
                keeps_trainable = "requires_grad" in given.args[0].text
                given = given.args[-1].root if keeps_trainable else None
            else:
                inner = as_op(given, "list")
                given = inner.operands[0].root if inner else None
        return given.receiver if isinstance(given, Call) else None

    def has_part(self, module: Value | None) -> bool:
        """Whether a module is one of several inside the model that this optimizer trains."""
        model, inner = self.model, as_op(module, "attr", "item")
        if module and not model:
            others = [each for each in self._owners if each is not module.root]
            return len(others) < len(self._owners) and not all(
                _holds(module.root, each) for each in others
            )
        if not (model and module) or module.root is model.root:
            return False
        if inner:
            return inner.operands[0].root is model.root and inner.operands[1].known != "module"
        return _holds(model.root, module.root)

    @property
    def _owners(self) -> list[Value]:
        """Its modules, and parameters that belong to none."""
        return [*(module.root for module in self.modules), *self.loose_parameters]

    @property
    def loose_parameters(self) -> list[Value]:
        made = sources(self.parameters or self.root, stop=_lists_parameters)
        return [root for root in made if isinstance(root, Call) and root.short_name == "Parameter"]

    @property
    def modules(self) -> list[Value]:
        """The outermost objects that the parameters are taken from."""
        owners = []
        for root in sources(self.parameters or self.root, stop=_lists_parameters):
            if isinstance(root, Call) and root.receiver and _lists_parameters(root):
                owners.append(_outermost(root.receiver))
        return list({owner.root: owner for owner in owners or self._whole_models()}.values())

    def _whole_models(self) -> list[Value]:
        """The model that timm's factory is given, or whose own method makes the optimizer."""
        call = self.call
        if call and call.package == "timm" and call.short_name == "create_optimizer_v2":
            return [each for each in call.args[:1] if not isinstance(each.root, Table | Op)]
        frames = [frame for frame in call.moment.path if frame.kind == "call"] if call else []
        method = frames[-1].value.node if frames else None
        if not (call and isinstance(method, ast.FunctionDef) and method.args.args):
            return []
        name = method.args.args[0].arg
        owner, code = call.moment.scope.get(name, call.time), ast.unparse(method)
        lists_own = any(f"{name}.{each}(" in code for each in PARAMETER_METHODS)
        return [owner] if owner and isinstance(owner.root, Instance) and lists_own else []


def largest(options: list[Value]) -> Value | None:
    """With nothing to compare, no number is looked at, so the trace holds for any other."""
    if len({option.root for option in options}) == 1:
        return options[0]
    return max(options, key=lambda option: option.number or 0, default=None)


def _holds(whole: Value, part: Value) -> bool:
    held = whole.store.current.values() if isinstance(whole, Instance) else ()
    return any(each.root is part for each in held)


def _lists_parameters(root: Value) -> bool:
    return isinstance(root, Call) and root.short_name in PARAMETER_METHODS


def _outermost(module: Value) -> Value:
    inner = as_op(module, "attr", "item")
    return _outermost(inner.operands[0]) if inner else module


def _picks_trainable(node: ast.AST | None) -> bool:
    """Whether this is `[p for p in model.parameters() if p.requires_grad]`."""
    if not isinstance(node, ast.ListComp | ast.GeneratorExp):
        return False
    match node.generators:
        case [ast.comprehension(ast.Name(each), ast.Call(ast.Attribute(_, "parameters"), []), ifs)]:
            tests = {re.sub(" (==|is) True$", "", ast.unparse(test)) for test in ifs}
            return ast.unparse(node.elt) == each and tests <= {f"{each}.requires_grad"}
    return False

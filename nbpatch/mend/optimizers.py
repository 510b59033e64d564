"""Mends for weights that the optimizer does not hold."""

from __future__ import annotations

import ast

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Instance, Table
from nbpatch.edit.edits import RemoveArgument
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.parameters import is_module
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch


def plain_holders(flow: Flow, at: Fragment) -> list[tuple[Fragment, Table]]:
    """The lists and dicts that are given to a module's attribute, and that are or hold `at`."""
    found = {}
    for _, value in flow.code.program.trace.assignments:
        parts = (
            value.root.values() if isinstance(value.root, Table) and _is_a_row(value) else [value]
        )
        for part in parts:
            table, written = part.root, Fragment.of(part)
            target = written.target if written else None
            if not (isinstance(table, Table) and written and target and target.receiver):
                continue
            if any(each.node is at.node for each in sources(table)) and _is_of_a_module(
                flow, target
            ):
                found[written] = table
    return list(found.items())


def _is_a_row(value: object) -> bool:
    """The right side of `a, b = ...`."""
    written = Fragment.of(value) if isinstance(value, Table) else None
    return bool(written and written.target and isinstance(written.target.node, ast.Tuple))


def _is_of_a_module(flow: Flow, target: Fragment) -> bool:
    cls = target.enclosing(ast.ClassDef)
    return bool(cls and any(map(is_module, flow.code.instances(cls))))


def is_unregistered(flow: Flow, at: Fragment) -> bool:
    is_tensor = at.argument("requires_grad") and at.target and _is_of_a_module(flow, at.target)
    return bool(is_tensor or plain_holders(flow, at))


def register_layers(patch: Patch, at: Fragment, options: Options) -> None:
    holders = plain_holders(patch.flow, at)
    if not holders and (flag := at.argument("requires_grad")) and at.called_name != "Parameter":
        patch.add(at, RemoveArgument(flag.span))
        patch.surround(at, f"{patch.spell('torch.nn.Parameter', at)}(", ")")
    for written, table in holders:
        kinds = {_kind(root) for each in table.values() for root in each.alternatives}
        if kinds not in ({"Module"}, {"Parameter"}):
            patch.refuse(written, "not all that this holds is known to be a layer")
        if table.kind == "dict" and not all(isinstance(key, str) for key in table.store.current):
            patch.refuse(written, "the keys of a ModuleDict have to be strings")
        name = patch.spell(f"torch.nn.{kinds.pop()}{table.kind.title()}", written)
        if written.text in ("[]", "{}", "list()", "dict()"):
            patch.replace(written, f"{name}()")
        else:
            patch.surround(written, f"{name}(", ")")


def _kind(root: object) -> str:
    if isinstance(root, Instance):
        return "Module" if is_module(root) else ""
    if not (isinstance(root, Call) and root.name.startswith("torch.nn.")):
        return ""
    return "Parameter" if root.short_name == "Parameter" else "Module"


def is_optimizer(flow: Flow, at: Fragment) -> bool:
    return any(map(flow.code.program.library.optimizers_in, flow.code.traced(at)))


def rebuild_optimizer(patch: Patch, places: list[Fragment], options: Options) -> None:
    """Make the optimizer, and the schedulers on it, once the weights that it trains exist."""
    made = places[0]
    if missing := options.fragments("missing"):
        return _add_parameters(patch, made, missing)
    later = [*places[1:], *options.fragments("after")]
    if not later or not made.target:
        return None
    newer = max((each.statement for each in later), key=lambda each: each.place)
    if made.place > newer.place and made.function == newer.function:
        return None
    if any(each.text == made.statement.text for each in newer.block if each.place > newer.place):
        return None
    rebound = {each.text for each in newer.walk() if isinstance(each.node, ast.Name)}
    if made.function != newer.function or rebound.isdisjoint(each.text for each in made.walk()):
        patch.refuse(made, "making this again further down would not give it the new weights")
    reads = [each for each in patch.code.reads(made.target) if each.place < newer.place]
    users = list(dict.fromkeys(each.statement for each in reads if each.function == made.function))
    schedulers = [each for each in users if _makes_scheduler(patch.flow, each)]
    for statement in (made.statement, *schedulers):
        # In another cell, the first optimizer may have had a use, or get one when cells are rerun.
        if statement in newer.block and users == schedulers:
            patch.move([statement], "after", newer)
        else:
            patch.insert("after", newer, statement.source)
    return None


def _makes_scheduler(flow: Flow, statement: Fragment) -> bool:
    calls = (call for each in statement.walk() for call in flow.code.traced(each))
    return any(call in flow.code.program.library.schedulers for call in calls)


def _add_parameters(patch: Patch, made: Fragment, missing: list[Fragment]) -> None:
    given = made.argument("params", 0)
    if not (given and given.called_name == "parameters" and given.receiver):
        patch.refuse(made, "the optimizer's parameters are not those of one module")
    owners = [_owner(patch, each, given.receiver) for each in missing]
    modules = list(dict.fromkeys([*owners, given.receiver.text]))
    wholes = [
        each for each in modules if not any(each.startswith((f"{o}.", f"{o}[")) for o in modules)
    ]
    if wholes != [given.receiver.text]:
        listed = ", ".join(f"*{each}.parameters()" for each in wholes)
        patch.replace(given, f"[{listed}]" if wholes[1:] else f"{wholes[0]}.parameters()")


def _owner(patch: Patch, layer: Fragment, held: Fragment) -> str:
    """The name, where the optimizer is made, of the model that a layer belongs to."""
    cls = layer.enclosing(ast.ClassDef)
    target = next((each.target for each in (layer, *layer.ancestors()) if each.target), None)
    if cls and cls != held.enclosing(ast.ClassDef):
        made = [Fragment.of(each) for each in patch.code.instances(cls)]
        return (
            _owner(patch, made[-1], held)
            if made and made[-1]
            else patch.refuse(layer, "its model has no name")
        )
    if not target or (target.function != held.function and not cls):
        patch.refuse(layer, "this has no name where the optimizer is made")
    return "self" if cls and held.text.startswith("self.") else target.text

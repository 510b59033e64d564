"""What a call of torch's does, where the name of its function or method tells."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Protocol

from nbpatch.analysis import calls, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import (
    Arguments,
    Call,
    Const,
    Instance,
    Op,
    Table,
    Value,
    as_call,
    as_op,
)
from nbpatch.training.known.functions import SAME_OBJECT_METHODS, WRAPPERS
from nbpatch.training.known.optimizers import optimizer_kind
from nbpatch.training.modes import SWITCHES, Modes
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.schedule.scheduler import Recognised, may_schedule


class Seen(Recognised, Protocol):
    """What the trace has shown so far."""

    modes: Modes

    def group_owners(self, group: Value) -> list[Optimizer]: ...


class Result(NamedTuple):
    is_object: bool
    is_config: bool
    may_make_part: bool  # an optimizer, a scheduler or a loader
    keeps_keywords: bool  # as attributes


@lru_cache(maxsize=4096)
def result_of(dotted: str) -> Result:
    """What a function's name alone says of its result."""
    name = dotted.rpartition(".")[2]
    is_config = name.endswith(("Arguments", "Config"))
    makes = name in ("DataLoader", "Optimizer") or optimizer_kind(dotted) or may_schedule(name)
    keeps = is_config or name.endswith(("Trainer", "Loader", "Accelerator"))
    return Result("schedule" in name, is_config, bool(makes), keeps)


def _same_object(library: Seen, machine: Machine, call: Call) -> Value | None:
    if call.receiver and call.short_name in SWITCHES and machine.possible:
        library.modes.note(call)
    return call.receiver


def _wrapped(library: Seen, machine: Machine, call: Call) -> Value | None:
    return call.args[0] if call.args and not call.name.startswith("re.") else None


def _size(library: Seen, machine: Machine, call: Call) -> Value | None:
    if not call.receiver or call.keywords:
        return None
    shape = Op("attr", (call.receiver, Const("shape")))
    return Op("item", (shape, call.args[0])) if call.args else shape


def _step(library: Seen, machine: Machine, call: Call) -> Value | None:
    stepped, receiver = next(iter(call.args), None), call.receiver
    if stepped and isinstance(stepped.root, Instance) and not library.optimizers_in(stepped):
        own = members.own_attribute(machine, stepped, "step")  # a home-made wrapper, by a scaler
        return own and calls.call(machine, own, Arguments([]))
    is_bare = not call.arguments and receiver and receiver.root not in library.schedulers
    if receiver and is_bare and _is_made_as_optimizer(receiver):
        library.adopt(receiver)
    return None


def _zero_grad(library: Seen, machine: Machine, call: Call) -> None:
    root = call.receiver and call.receiver.root
    is_module = isinstance(root, Instance) and root.inherits("Module")
    if call.receiver and not (is_module or library.optimizers_in(call.receiver)):
        library.adopt(call.receiver)


def _update(library: Seen, machine: Machine, call: Call) -> None:
    if call.receiver and library.group_owners(call.receiver):
        tables = [each.root for each in call.args if isinstance(each.root, Table)]
        entries = (entry for each in tables for entry in each.store.items())
        for key, value in (*call.keywords.items(), *entries):
            members.set_member(machine, call.receiver, key, value)


def _add_param_group(library: Seen, machine: Machine, call: Call) -> None:
    for optimizer in library.optimizers_in(call.receiver):
        optimizer.added_groups += call.args


def _module_list(library: Seen, machine: Machine, call: Call) -> Value | None:
    return call.args[0] if call.args and _holds_losses(call.args[0]) else None


BY_NAME: dict[str, Callable[[Seen, Machine, Call], Value | None]] = {
    **dict.fromkeys(SAME_OBJECT_METHODS, _same_object),
    **dict.fromkeys(WRAPPERS, _wrapped),
    "size": _size,
    "step": _step,
    "zero_grad": _zero_grad,
    "update": _update,
    "add_param_group": _add_param_group,
    "ModuleList": _module_list,
}


def _is_made_as_optimizer(value: Value) -> bool:
    """Whether this is, or is among, what an external `model.setup_optimizers(...)` returns."""
    picked = as_op(value, "item", "element")
    made = as_call(picked.operands[0] if picked else value)
    name = made.short_name.lower() if made else ""
    return "optim" in name and "sched" not in name


def _holds_losses(listed: Value) -> bool:
    made = map(as_call, listed.root.values()) if isinstance(listed.root, Table) else ()
    return any(call and call.short_name.endswith("Loss") for call in made)

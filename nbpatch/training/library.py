"""What the interpreter is told about torch and the libraries around it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from copy import copy

from nbpatch.analysis import calls, members, stores
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import (
    Arguments,
    Call,
    Choice,
    Const,
    Function,
    Instance,
    Op,
    Ref,
    Table,
    Value,
    as_call,
    as_op,
    signature,
)
from nbpatch.configs.library import ConfigLibrary
from nbpatch.training.data import Loader, has_length
from nbpatch.training.known.functions import (
    BASE_CLASSES,
    CALLS_BACK_AT_ONCE,
    SAME_OBJECT_METHODS,
    WRAPPERS,
    only_reads,
)
from nbpatch.training.modes import SWITCHES, Modes
from nbpatch.training.optimizer import Optimizer, largest
from nbpatch.training.schedule.scheduler import Scheduler, recognise_scheduler

NO_GRADIENTS = {"no_grad", "inference_mode"}
# A framework's own knowledge of calls. Its state goes in the library's `facts`.
Hook = Callable[["TorchLibrary", Machine, Call], Value | None]


class TorchLibrary(ConfigLibrary):
    launchers = ("torchrun", "accelerate", "deepspeed")
    call_method = "forward"

    def __init__(self, hooks: Mapping[str, Hook]) -> None:
        self.hooks = hooks
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.optimizers: dict[Hashable, Optimizer] = {}
        self.schedulers: dict[Value, Scheduler] = {}
        self.loaders: dict[Value, Loader] = {}
        self.prepared: dict[Value, int] = {}  # by accelerate, and when
        self.facts: dict[Call, dict[str, Value]] = {}
        self.modes = Modes()
        self.sweeping = False  # a sweep overrides the config that the code passes

    def snapshot(self) -> TorchLibrary:
        """A copy that knows nothing of the optimizers and schedulers that are made from now on."""
        kept = copy(self)
        kept.optimizers, kept.schedulers = {**self.optimizers}, {**self.schedulers}
        kept.prepared = {**self.prepared}
        return kept

    def optimizers_in(self, value: Value | None) -> list[Optimizer]:
        if not value or not self.optimizers:
            return []
        roots = (value.root, *value.root.leaves) if type(value.root) is Choice else (value.root,)
        return [found for root in roots if (found := self.optimizers.get(signature(root)))]

    def group_owners(self, group: Value) -> list[Optimizer]:
        """The optimizers whose `param_groups` this is one of."""
        picked = as_op(group, "element", "item")
        listed = as_op(picked.operands[0], "attr") if picked else None
        is_groups = listed and listed.operands[1].known == "param_groups"
        return self.optimizers_in(listed.operands[0]) if listed and is_groups else []

    def call(self, machine: Machine, call: Call) -> Value | None:
        name, receiver = call.short_name, call.receiver
        call.is_object = call.is_object or "schedule" in name
        call.is_config = name.endswith(("Arguments", "Config"))
        if result := super().call(machine, call):
            return result
        if name in self.hooks and (result := self.hooks[name](self, machine, call)):
            return result
        if receiver and name in SAME_OBJECT_METHODS:
            if name in SWITCHES and machine.possible:
                self.modes.note(call)
            return receiver
        if name in WRAPPERS and call.args and not call.name.startswith("re."):
            return call.args[0]
        if name == "size" and receiver and not call.keywords:
            shape = Op("attr", (receiver, Const("shape")))
            return Op("item", (shape, call.args[0])) if call.args else shape
        if name == "step" and call.args and (own := self._own_step(machine, call.args[0])):
            return calls.call(machine, own, Arguments([]))  # a scaler steps a home-made wrapper
        if name == "zero_grad" and receiver and not self.optimizers_in(receiver):
            if not (isinstance(receiver.root, Instance) and receiver.root.inherits("Module")):
                self.adopt(receiver)
        elif name == "step" and receiver and not call.arguments and _is_made_as_optimizer(receiver):
            if receiver.root not in self.schedulers:
                self.adopt(receiver)
        elif name == "update" and receiver and self.group_owners(receiver):
            tables = [each.root for each in call.args if isinstance(each.root, Table)]
            for key, value in (
                *call.keywords.items(),
                *(entry for each in tables for entry in each.store.items()),
            ):
                members.set_member(machine, receiver, key, value)
        elif name == "add_param_group":
            for optimizer in self.optimizers_in(receiver):
                optimizer.added_groups += call.args
        elif call.name.startswith("wandb."):
            return self._wandb(machine, call)
        elif name == "ModuleList" and call.args and _holds_losses(call.args[0]):
            return call.args[0]
        return call if call.name and self._recognise(machine, call, call) else None

    def only_reads(self, package: str, name: str) -> bool:
        return only_reads(package, name) or super().only_reads(package, name)

    def calls_back_at_once(self, call: Call) -> bool:
        return call.short_name in CALLS_BACK_AT_ONCE

    def tracks(self, root: Value) -> bool:
        return root in self.schedulers

    def is_base_class(self, name: str) -> bool:
        return name.lstrip("_") in BASE_CLASSES or "Data" in name

    def can_skip_call(self, machine: Machine, function: Function) -> bool:
        """A forward pass that makes no gradients has no bearing on training."""
        return getattr(function.node, "name", "") == "forward" and any(
            getattr(frame.value.root, "short_name", "") in NO_GRADIENTS
            if frame.kind == "with"
            else not NO_GRADIENTS.isdisjoint(getattr(frame.value, "decorators", ()))
            for frame in machine.path
        )

    def _own_step(self, machine: Machine, wrapper: Value) -> Value | None:
        is_own = isinstance(wrapper.root, Instance) and not self.optimizers_in(wrapper)
        return members.own_attribute(machine, wrapper, "step") if is_own else None

    def _recognise(self, machine: Machine, root: Value, call: Call) -> bool:
        if optimizer := Optimizer.recognise(root):
            self.optimizers[root] = optimizer
        elif scheduler := recognise_scheduler(self, machine, root, call):
            self.schedulers[root] = scheduler
        elif call.short_name == "DataLoader":
            self.loaders[root] = Loader.probe(machine, call)
        else:
            return False
        call.is_object = True
        return True

    def adopt(self, value: Value) -> Optimizer:
        """Take for an optimizer something external that is used as one."""
        wrapper = self.schedulers.pop(value.root, None)  # such as Lookahead(optimizer)
        optimizer = wrapper.optimizers[0] if wrapper else Optimizer(value.root, None)
        return self.optimizers.setdefault(signature(value), optimizer)

    def instantiated(self, machine: Machine, instance: Instance) -> None:
        base = instance.base
        if base and base.short_name != "Module" and self._recognise(machine, instance, base):
            # Its own `step` is the library's business, not part of the training loop.
            for name in ("step", "zero_grad") if instance in self.optimizers else ():
                method = Op("attr", (instance, Const(name)))
                instance.store.put(name, method, machine.time)

    def member(self, machine: Machine, owner: Value, key: Hashable) -> Value | None:
        root = owner.root
        if key == "training" and (mode := self.modes.training(machine, owner)):
            return mode
        if type(root) is Ref or (type(root) is Op and root.name == "attr"):
            return None
        if type(root) is Op and isinstance(key, str) and (optimizers := self.group_owners(owner)):
            own = [group.store.get(key) for group in optimizers[0].groups if group]
            is_rate = key in ("lr", "initial_lr")
            return largest(optimizers[0].option("lr") if is_rate else [*filter(None, own)])
        for root in owner.alternatives if self.schedulers else ():
            if root in self.schedulers and machine.live:
                self.schedulers[root].read_at[key] = machine.moment
        made = as_call(owner)
        if not (made and isinstance(key, str)):
            return None
        if key == "module" and isinstance(owner.root, Instance):
            return owner  # the wrapper that has this attribute was seen through
        if made.short_name.endswith("Trainer") and key == "args":
            return made.argument("args", 1)
        if made.short_name == "DataLoader" and key == "dataset":
            return made.argument("dataset", 0)
        if made.short_name.endswith(("Arguments", "Config", "Trainer", "Loader", "Accelerator")):
            return made.store.get(key) or made.keywords.get(key)
        return None

    def has_length(self, value: Value) -> bool | None:
        return has_length(value)

    def length(self, value: Value) -> Value | None:
        made = as_call(value)
        is_shuffle = made and made.short_name in ("randperm", "permutation", "arange")
        if not (made and is_shuffle and len(made.args) == 1):
            return None
        count = made.args[0]
        if made.short_name == "permutation" and (shuffled := self.length(count)):
            return shuffled
        is_count = made.short_name != "permutation" or count.number or as_op(count, "len", "item")
        return count if is_count else None

    def _wandb(self, machine: Machine, call: Call) -> Value | None:
        config = call.keywords.get("config")
        if call.name == "wandb.init" and not self.sweeping:
            table = config.root if config else machine.table("dict", ())
            if isinstance(table, Table | Instance):
                held = machine.namespace(stores.entries(machine, table), table.store.open)
                machine.write(machine.external, "wandb.config", held)
                members.set_member(machine, call, "config", held)
        elif call.name == "wandb.agent" and (function := call.argument("function", 1)):
            self.sweeping = True
            calls.call(machine, function, Arguments([]))
            self.sweeping = False
        return call


def _is_made_as_optimizer(value: Value) -> bool:
    """Whether this is, or is among, what an external `model.setup_optimizers(...)` returns."""
    picked = as_op(value, "item", "element")
    made = as_call(picked.operands[0] if picked else value)
    name = made.short_name.lower() if made else ""
    return "optim" in name and "sched" not in name


def _holds_losses(listed: Value) -> bool:
    made = map(as_call, listed.root.values()) if isinstance(listed.root, Table) else ()
    return any(call and call.short_name.endswith("Loss") for call in made)

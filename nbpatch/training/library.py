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
from nbpatch.training.by_name import BY_NAME, result_of
from nbpatch.training.data import Loader, has_length
from nbpatch.training.known.functions import (
    BASE_CLASSES,
    CALLS_BACK_AT_ONCE,
    only_reads,
)
from nbpatch.training.modes import Modes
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
        root = value.root
        found = [own] if (own := self.optimizers.get(signature(root))) else []
        for leaf in root.leaves if type(root) is Choice else ():
            found += self.optimizers_in(leaf)
        return found

    def group_owners(self, group: Value) -> list[Optimizer]:
        """The optimizers whose `param_groups` this is one of."""
        picked = as_op(group, "element", "item")
        listed = as_op(picked.operands[0], "attr") if picked else None
        is_groups = listed and listed.operands[1].known == "param_groups"
        return self.optimizers_in(listed.operands[0]) if listed and is_groups else []

    def call(self, machine: Machine, call: Call) -> Value | None:
        name = call.short_name
        made = result_of(call.name or name)
        call.is_object, call.is_config = call.is_object or made.is_object, made.is_config
        if result := super().call(machine, call):
            return result
        if name in self.hooks and (result := self.hooks[name](self, machine, call)):
            return result
        if name in BY_NAME and (result := BY_NAME[name](self, machine, call)):
            return result
        if not call.name:
            return None
        if call.name.startswith("wandb."):
            return self._wandb(machine, call)
        is_candidate = made.may_make_part or "lr" in call.keywords
        return call if is_candidate and self._recognise(machine, call, call) else None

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
        may_be_group = self.optimizers and type(root) is Op and isinstance(key, str)
        if may_be_group and (optimizers := self.group_owners(owner)):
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
        if not result_of(made.short_name).keeps_keywords:
            return None
        if made.short_name.endswith("Trainer") and key == "args":
            return made.argument("args", 1)
        if made.short_name == "DataLoader" and key == "dataset":
            return made.argument("dataset", 0)
        return made.store.get(key) or made.keywords.get(key)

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

"""Reading the settings of a Lightning run."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from nbpatch.analysis import calls, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.numeric import sources, walk
from nbpatch.analysis.values import (
    Arguments,
    Call,
    Const,
    Instance,
    Table,
    Unknown,
    Value,
    as_call,
)
from nbpatch.model import settings
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.data import Loader
from nbpatch.training.library import TorchLibrary
from nbpatch.training.loss import Loss
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.own_optimizer_run import OwnOptimizerRun
from nbpatch.training.program import Program
from nbpatch.training.run import Readers, Run
from nbpatch.training.schedule.schedule import Pace, Part, Schedule
from nbpatch.training.setting import Setting, absent, found, traced, unknown

PACKAGES = ("lightning.", "pytorch_lightning.")
PACES: dict[object, Pace] = {"step": "step", "epoch": "epoch"}
# What a tuner overwrites on the module.
TUNED = {"lr_find": ("lr", "learning_rate"), "scale_batch_size": ("batch_size",)}
TUNER_FLAGS = {"auto_lr_find": "lr_find", "auto_scale_batch_size": "scale_batch_size"}
OLD_RESUME_KEYWORD = "resume_from_checkpoint"  # the trainer's, in Lightning 1

# Where modules set the rate, or step a scheduler, by hand.
RATE_HOOKS = (
    *("on_train_epoch_start", "on_train_batch_start", "on_before_optimizer_step"),
    *("optimizer_step", "on_train_batch_end", "on_train_epoch_end"),
)


def _trainers(call: Call) -> list[Call]:
    """The trainer that is fitted, or one for each arm of the branch that makes it."""
    arms = call.receiver.alternatives if call.receiver and call.short_name == "fit" else ()
    made = [each for each in map(as_call, arms) if each and each.name.startswith(PACKAGES)]
    return made if [each.short_name for each in made] == ["Trainer"] * len(arms) else []


def _fit(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    module = call.argument("model", 0)
    if not (_trainers(call) and call.receiver and module):
        return None
    facts = library.facts[call] = {}
    data = call.argument("train_dataloaders", 1) or call.keywords.get("datamodule")
    members.set_member(machine, module, "trainer", call.receiver)

    def hook(owner: Value | None, name: str, *args: Value) -> None:
        if owner and (method := members.own_attribute(machine, owner, name)):
            facts[name] = calls.call(machine, method, Arguments(list(args)))

    for owner in (data, module):
        hook(owner, "setup", Const("fit"))
    for owner in (module, data):
        hook(owner, "train_dataloader")
    if data and "train_dataloader" not in facts:
        facts["train_dataloader"] = data
    hook(module, "configure_optimizers")
    hook(module, "training_step", Unknown("it is a batch"), Unknown("it is a batch's index"))
    for name in RATE_HOOKS:
        hook(module, name)
    return call


def _save_hyperparameters(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    if not (module := call.receiver):
        return None
    saved = machine.namespace(())
    for activation in machine.stack:  # a subclass's arguments are saved too
        declared = activation.function.node.args
        given = activation.scope.current
        if declared.args and given[declared.args[0].arg].root is module.root:
            names = [each.arg for each in (*declared.args[1:], *declared.kwonlyargs)]
            extra = given[declared.kwarg.arg].root if declared.kwarg else None
            entries = extra.store.items() if isinstance(extra, Table) else []
            for key, value in (*entries, *((name, given[name]) for name in names)):
                saved.store.put(key, value, machine.time)
    for whole in (each.root for each in call.args):
        for key, value in whole.store.items() if isinstance(whole, Table | Instance) else ():
            saved.store.put(key, value, machine.time)
    members.set_member(machine, module, "hparams", saved)
    return call


def _tune(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    made, module = as_call(call.receiver), call.argument("model", 0)
    if not (
        made and made.name.startswith(PACKAGES) and module and isinstance(module.root, Instance)
    ):
        return None
    flags = (method for flag, method in TUNER_FLAGS.items() if flag in made.keywords)
    updates = call.argument_or("update_attr", None, True).known is not False
    saved = module.root.store.get("hparams")
    for method in (flags if call.short_name == "tune" else [call.short_name]) if updates else ():
        for holder in (module.root, saved.root if saved else None):
            for name in TUNED[method]:
                if isinstance(holder, Instance) and holder.store.get(name):
                    machine.write(holder.store, name, machine.unknown(f"{method} sets it"))
    return call


HOOKS = {
    "fit": _fit,
    "save_hyperparameters": _save_hyperparameters,
    **dict.fromkeys(("tune", *TUNED), _tune),
}


def returned_entries(
    value: Value, interval: object = "epoch", depth: int = 0
) -> Iterator[tuple[Value, object]]:
    """What `configure_optimizers` returns, flattened, each with the interval given for it."""
    for root in value.alternatives:
        if not isinstance(root, Table):
            yield root, interval
        elif depth < 4:
            given, frequency = root.store.get("interval"), root.store.get("frequency")
            if frequency and frequency.number != 1 and root.store.get("scheduler"):
                given = Const("irregular")
            for inner in root.values():
                yield from returned_entries(inner, given.known if given else interval, depth + 1)


def find_runs(program: Program) -> list[Run]:
    fits = [
        call for call in program.calls("fit") if call.moment.live and call in program.library.facts
    ]
    return [FitRun(program, call, trainer) for call in fits for trainer in _trainers(call)]


class FitRun(OwnOptimizerRun):
    framework = "lightning"

    def __init__(self, program: Program, call: Call, trainer: Call) -> None:
        super().__init__(program, call.moment)
        module = call.argument("model", 0)
        assert module
        self.call, self.trainer, self.module = call, trainer, module
        self.facts = program.library.facts[call]
        self.configured = self.facts.get("configure_optimizers")

    def readers(self) -> Readers:
        return {
            **super().readers(),
            settings.MAX_GRAD_NORM: self._clipping,
            settings.TOTAL_STEPS: self._total_steps,
            settings.BATCH_SIZE: self._batch_size,
            settings.ACCUMULATION: self._accumulation,
            settings.EPOCHS: lambda: traced([self.argument("max_epochs")]),
            settings.PRECISION: self._precision,
        }

    @property
    def package(self) -> str:
        return self.trainer.name.partition(".")[0]

    def roles(self) -> dict[str, list[Value]]:
        return super().roles() | {"trainer": [self.call.receiver] if self.call.receiver else []}

    def _option(self, name: str) -> Setting:
        return super()._option(name) if self.configured else self.unreadable()

    def _defines(self, name: str) -> Value | None:
        root = self.module.root
        if not (isinstance(root, Instance) and root.cls):
            return None
        return root.store.get(name) or root.cls.find(name)

    @cached_property
    def schedules(self) -> list[Schedule]:
        library, sizes = self.program.library, self.program.sizes
        entries = list(returned_entries(self.configured)) if self.configured else []
        optimizers = dict.fromkeys(
            each for value, _ in entries for each in library.optimizers_in(value)
        )
        if not optimizers:
            unseen = unknown("the module's optimizer cannot be traced", self.call.place)
            return [Schedule(Optimizer(Unknown(""), None), sizes, escape=unseen)]
        schedules = {optimizer: Schedule(optimizer, sizes) for optimizer in optimizers}
        for value, interval in entries:
            for root in value.alternatives:
                if scheduler := library.schedulers.get(root):
                    pace = (
                        PACES.get(interval, "irregular") if not self.steps_by_hook else "irregular"
                    )
                    part = Part.of(scheduler, pace, pace == "step")
                    for optimizer in set(scheduler.optimizers) & set(schedules):
                        schedules[optimizer].parts.append(part)
        for schedule in schedules.values():
            self._note_hooks(schedule)
        return list(schedules.values())

    def _note_hooks(self, schedule: Schedule) -> None:
        start, end = self.call.time, self.moment.end + 1
        rates = {rate.root for rate in schedule.base_rates}
        for write in self.program.trace.writes:
            if write.key == "lr" and start < write.moment.time <= end and write.moment.live:
                schedule.parts.append(Part(write.moment.place, "step", False, None, "unknown"))
                if rates.isdisjoint(part.root for part in walk([write.value])):
                    schedule.escape = unknown("a hook sets the rate", write.moment.place)
        library = self.program.library
        for call in self.program.between(start, end):
            stepped = call.receiver if call.short_name == "step" and call.moment.live else None
            if stepped and (stepped.root in library.schedulers or "sched" in stepped.text):
                schedule.parts.append(Part(call.moment.place, "step", False, None, "unknown"))

    @cached_property
    def loss(self) -> Loss:
        result = self.facts.get("training_step") or Unknown("", self.call.node, self.moment)
        result = (
            result.root.store.get("loss") if isinstance(result.root, Table) else None
        ) or result
        by_hand = [each.args[0] for each in self.program.calls("manual_backward") if each.args]
        return Loss(self.program, [result, *by_hand], self.call.time)

    @property
    def loader(self) -> Loader | None:
        data = self.facts.get("train_dataloader")
        return self.program.library.loaders.get(data.root) if data else None

    @property
    def models(self) -> list[Value]:
        return [self.module]

    def resumes(self) -> Place | None:
        path = self.call.argument("ckpt_path", 4) or self.trainer.keywords.get(OLD_RESUME_KEYWORD)
        return self.call.place if path and path.known is not None else None

    def argument(self, keyword: str, default: object = None) -> Value:
        return self.trainer.argument_or(keyword, None, default)

    def need_automatic_optimization(self, what: str) -> None:
        flag = self._defines("automatic_optimization")
        if flag and flag.known is not True:
            raise Refusal(
                f"cannot set {what} under manual optimization",
                flag.place,
                "Lightning then neither clips nor steps schedulers",
                "Do it in training_step, or leave it out of the recipe.",
            )

    def _clipping(self) -> Setting:
        if hook := self._defines("configure_gradient_clipping"):
            return unknown("the module does its own clipping", hook.place)
        if self.argument("gradient_clip_algorithm").known == "value":
            return absent("it clips by value", self.trainer.place)
        return traced([self.argument("gradient_clip_val")], zero_is_absent=True)

    @property
    def steps_by_hook(self) -> Value | None:
        """The module's own `lr_scheduler_step`, through which every scheduler is stepped."""
        return self._defines("lr_scheduler_step")

    @property
    def accumulation_scheduler(self) -> Value | None:
        """What changes the accumulation as the run goes on."""
        if isinstance((window := self.argument("accumulate_grad_batches", 1)).root, Table):
            return window
        held = sources(self.argument("callbacks"), lambda root: isinstance(root, Call))
        made = (call for each in held if (call := as_call(each)))
        return next((c for c in made if c.short_name == "GradientAccumulationScheduler"), None)

    @property
    def is_unbounded(self) -> bool:
        """Lightning's default of 1000 epochs is no plan: such a run is meant to be stopped."""
        limits = (self.argument("max_epochs"), self.argument("max_steps", -1))
        return all(limit.known in (-1, None) for limit in limits)

    def _accumulation(self) -> Setting:
        if scheduler := self.accumulation_scheduler:
            return unknown("it changes from one epoch to another", scheduler.place)
        return traced([self.argument("accumulate_grad_batches", 1)])

    def _batch_size(self) -> Setting:
        return traced([self.loader.batch_size]) if self.loader else self.unreadable()

    def _precision(self) -> Setting:
        setting = traced([self.argument("precision", 32)])
        name = str(setting.value)
        short = "bf16" if "bf16" in name else "fp16" if "16" in name else "fp32"
        return found(short, setting.place) if setting.status == "found" else setting

    def _total_steps(self) -> Setting:
        limit = self.argument("max_steps", -1).number
        batches = self.program.sizes.of(self.facts.get("train_dataloader"))
        epochs, window = (
            self.argument("max_epochs").number,
            self.argument("accumulate_grad_batches", 1).number,
        )
        counts = [limit] if limit and limit > 0 else []
        if (
            batches
            and epochs
            and epochs > 0
            and window
            and "limit_train_batches" not in self.trainer.keywords
        ):
            counts.append(-(-batches // window) * epochs)
        elif (epochs and epochs > 0) or limit is None:
            counts = []
        if not counts or self.accumulation_scheduler:
            return unknown("the trainer works it out from the data", self.place)
        return found(int(min(counts)), self.place, "on one device")

    def validation_metrics(self) -> list[str]:
        """The names that a module with a validation step is seen to log."""
        module = self.module.root
        cls = module.cls if isinstance(module, Instance) else None
        if not (cls and cls.find("validation_step")):
            return []
        nodes = [node for each in cls.lineage if each.node for node in ast.walk(each.node)]
        logs = [
            node.args[0]
            for node in nodes
            if isinstance(node, ast.Call)
            and node.args
            and getattr(node.func, "attr", "")[:3] == "log"
        ]
        keys = [
            key for each in logs for key in (each.keys if isinstance(each, ast.Dict) else [each])
        ]
        names = (key.value for key in keys if isinstance(key, ast.Constant))
        return list(dict.fromkeys(name for name in names if isinstance(name, str)))

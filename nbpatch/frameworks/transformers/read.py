"""Reading the settings of transformers' `Trainer`, and of the trainers built on it."""

from __future__ import annotations

import math
from functools import partial

from nbpatch.analysis import calls, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import (
    UNKNOWN,
    Arguments,
    Call,
    Const,
    Instance,
    Table,
    Unknown,
    Value,
    as_call,
)
from nbpatch.frameworks.transformers.schedule import TrainerSchedule
from nbpatch.model import settings
from nbpatch.model.place import Place
from nbpatch.training.library import TorchLibrary
from nbpatch.training.loss import Loss
from nbpatch.training.program import Program
from nbpatch.training.run import Readers, Run
from nbpatch.training.schedule.schedule import Part, Schedule
from nbpatch.training.setting import Setting, absent, found, traced, unknown

PACKAGES = ("transformers", "trl", "unsloth", "sentence_transformers", "optimum", "adapters")
DEFAULTS = {
    "learning_rate": 5e-5,
    "max_grad_norm": 1.0,
    "warmup_steps": 0,
    "warmup_ratio": 0,
    "label_smoothing_factor": 0.0,
    "lr_scheduler_type": "linear",
    "lr_scheduler_kwargs": None,
    "weight_decay": 0.0,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "per_device_train_batch_size": 8,
    "gradient_accumulation_steps": 1,
    "num_train_epochs": 3,
    "max_steps": -1,
    "optim": "adamw_torch",
    "bf16": False,
    "fp16": False,
}
# TRL's configurations have their own default rates, and have changed them between versions.
OWN_RATES = {"SFTConfig": 2e-5}
BUILDERS = ("create_optimizer_and_scheduler", "create_optimizer", "create_scheduler")
KEYWORDS = {
    settings.MAX_GRAD_NORM: "max_grad_norm",
    settings.BATCH_SIZE: "per_device_train_batch_size",
    settings.ACCUMULATION: "gradient_accumulation_steps",
    settings.EPOCHS: "num_train_epochs",
}


def _trainer(call: Call) -> Call | None:
    made = as_call(call.receiver) if call.short_name == "train" else None
    if not (made and made.short_name.endswith("Trainer")):
        return None
    is_imported = "." in made.name
    return (
        made
        if made.name.startswith(PACKAGES) or (not is_imported and "args" in made.keywords)
        else None
    )


def _train(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    if not (_trainer(call) and call.receiver):
        return None
    facts = library.facts[call] = {}
    if compute_loss := members.own_attribute(machine, call.receiver, "compute_loss"):
        unseen: list[Value] = [Unknown("it is the model"), Unknown("it is a batch")]
        facts["loss"] = calls.call(machine, compute_loss, Arguments(unseen))
    for name in BUILDERS:
        if builder := members.own_attribute(machine, call.receiver, name):
            steps = {"num_training_steps": Unknown("the trainer works it out")}
            facts[name] = calls.call(machine, builder, Arguments([], {**steps}))
    return call


HOOKS = {"train": _train}


def find_runs(program: Program) -> list[Run]:
    runs: list[TrainerRun] = []
    for call in program.calls("train"):
        trainer = _trainer(call) if call.moment.live else None
        if trainer and not any(run.trainer is trainer for run in runs):
            runs.append(TrainerRun(program, call, trainer))
    return [*runs]


class TrainerRun(Run):
    framework = "transformers"

    def __init__(self, program: Program, call: Call, trainer: Call) -> None:
        super().__init__(program, call.moment)
        self.call, self.trainer = call, trainer
        self.given = trainer.argument("args", 2 if "PO" in trainer.short_name else 1)
        self.args = as_call(self.given)
        pair = trainer.argument_or("optimizers", None, None).root
        self.pair = pair.values() if isinstance(pair, Table) else []
        library = program.library
        self.is_built_by_subclass = False
        if call.receiver and isinstance(subclass := call.receiver.root, Instance) and not self.pair:
            built = [subclass.store.get(name) for name in ("optimizer", "lr_scheduler")]
            built[1] = built[1] or library.facts[call].get("create_scheduler")
            self.is_built_by_subclass = any(built)
            self.pair = [each or Const(None) for each in built] if any(built) else []
        made = library.optimizers_in(self.pair[0]) if self.pair else []
        self.own = Schedule(made[0], program.sizes) if made else None
        scheduler = library.schedulers.get(self.pair[1].root) if self.pair[1:] else None
        if self.own and scheduler:
            self.own.parts.append(Part.of(scheduler, "step", True))
        custom = library.facts[call].get("loss")
        self.loss = Loss(program, [custom], call.time) if custom else None
        self.schedule = TrainerSchedule(self, self.value, self.pair)

    def value(self, keyword: str) -> Value:
        if not (self.args and self.given) or not self.args.short_name.endswith(
            ("Arguments", "Config")
        ):
            if self.given:
                return Unknown(f"`{self.given.text}` cannot be traced", None, self.given.moment)
            return Const(DEFAULTS[keyword])
        holder = self.given.root
        assigned = (
            holder.store.get(keyword, self.call.time)
            if isinstance(holder, Call | Instance)
            else None
        )
        default = DEFAULTS[keyword]
        if keyword == "learning_rate" and self.args.short_name.endswith("Config"):
            default = OWN_RATES.get(self.args.short_name, UNKNOWN)
        return assigned or self.args.argument_or(keyword, None, default)

    @property
    def optimizer_name(self) -> str:
        if self.own:
            return self.own.optimizer.name
        name = self.value("optim").known
        return (
            "torch.optim.AdamW"
            if str(name).startswith("adamw_torch")
            else str(name if name is not UNKNOWN else "unknown")
        )

    @property
    def families(self) -> set[str]:
        if self.own and self.own.optimizer.kind:
            return {self.own.optimizer.kind.family}
        return {"adam" if "adam" in self.optimizer_name.lower() else "other"}

    @property
    def models(self) -> list[Value]:
        maker = self.trainer.keywords.get("model_init")
        given = self.trainer.argument("model", 0)
        if maker and not given:
            calls_made = self.program.calls("from_pretrained")
            return [
                call for call in calls_made if any(f.value is maker.root for f in call.moment.path)
            ]
        return [given] if given else []

    @property
    def pretrained(self) -> Call | None:
        is_named = any(isinstance(model.known, str) for model in self.models)
        return self.trainer if is_named else super().pretrained

    @property
    def schedules(self) -> list[Schedule]:
        return [self.own] if self.own else []

    def roles(self) -> dict[str, list[Value]]:
        return super().roles() | {"trainer": [self.call.receiver] if self.call.receiver else []}

    def resumes(self) -> Place | None:
        given = self.call.argument("resume_from_checkpoint", 0)
        return self.call.place if given and given.known not in (None, False) else None

    def readers(self) -> Readers:
        return {
            **{name: partial(self._argument, keyword) for name, keyword in KEYWORDS.items()},
            settings.LR: self._lr,
            settings.WEIGHT_DECAY: self._weight_decay,
            settings.BETAS: self._betas,
            settings.MOMENTUM: lambda: absent("the optimizer has none"),
            settings.LABEL_SMOOTHING: self._label_smoothing,
            settings.PRECISION: self._precision,
            settings.SCHEDULE: self.schedule.shape,
            settings.MIN_LR_RATIO: self.schedule.floor,
            settings.WARMUP_STEPS: self.schedule.warmup,
            settings.TOTAL_STEPS: self._total_steps,
        }

    def _argument(self, keyword: str) -> Setting:
        return traced([self.value(keyword)], zero_is_absent=True)

    def _weight_decay(self) -> Setting:
        if self.own:
            return traced(self.own.optimizer.option("weight_decay"), zero_is_absent=True)
        return self._argument("weight_decay")

    def _lr(self) -> Setting:
        if self.pair and self.pair[0].known is not None and not self.own:
            return unknown("the trainer's optimizer cannot be traced", self.pair[0].place)
        return self.own.lr() if self.own else self._argument("learning_rate")

    def _betas(self) -> Setting:
        if self.own:
            return traced(self.own.optimizer.option("betas"))
        pair = traced([self.value("adam_beta1"), self.value("adam_beta2")])
        both = [self.value("adam_beta1").number, self.value("adam_beta2").number]
        return found([*both], pair.place, pair.reason) if pair.status == "found" else pair

    def _label_smoothing(self) -> Setting:
        if self.loss and self.loss.amounts:
            return self.loss.smoothing()
        return traced([self.value("label_smoothing_factor")], zero_is_absent=True)

    def _precision(self) -> Setting:
        for name in ("bf16", "fp16"):
            flag = traced([self.value(name)], zero_is_absent=True)
            if flag.status != "absent":
                return found(name, flag.place) if flag.status == "found" else flag
        return found("fp32", None)

    def schedule_length(self) -> Setting:
        return self.setting("total_steps")

    def _total_steps(self) -> Setting:
        limit = self.value("max_steps")
        if limit.number is None or limit.number > 0:
            return traced([limit])
        examples = self.program.sizes.of(self.trainer.keywords.get("train_dataset"))
        batch, window, epochs = (
            self.value(KEYWORDS[name]).number for name in ("batch_size", "accumulation", "epochs")
        )
        if not (examples and batch and window and epochs) or not self.trainer.name.startswith(
            "transformers"
        ):
            return unknown("the trainer works it out from the data", self.place)
        steps = math.ceil(math.ceil(math.ceil(examples / batch) / window) * epochs)
        return found(steps, self.place, "on one device")

"""transformers' `Trainer`, and the trainers built on it. What is written works on 4.x and 5.x."""

from __future__ import annotations

import ast
import math

from nbpatch.analysis import calls, members
from nbpatch.analysis.codegen import spell
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import (
    UNKNOWN,
    Arguments,
    Call,
    Const,
    Default,
    Instance,
    NewLiteral,
    Table,
    Unknown,
    Value,
    as_call,
)
from nbpatch.edit.edits import RemoveArgument
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.editor import Editor
from nbpatch.training.library import TorchLibrary
from nbpatch.training.loss import Loss
from nbpatch.training.program import Program
from nbpatch.training.rate.goal import Goal, Request
from nbpatch.training.rate.in_trainer import TrainerSchedule
from nbpatch.training.rate.peak import set_peak
from nbpatch.training.rate.schedule import Part, Schedule
from nbpatch.training.run import Run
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
    "lr": "learning_rate",
    "max_grad_norm": "max_grad_norm",
    "weight_decay": "weight_decay",
    "batch_size": "per_device_train_batch_size",
    "accumulation": "gradient_accumulation_steps",
    "epochs": "num_train_epochs",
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

    def value(self, keyword: str) -> Value:
        if not (self.args and self.given) or not self.args.short_name.endswith(
            ("Arguments", "Config")
        ):
            if self.given:
                return Unknown(f"`{self.given.text}` is out of sight", None, self.given.moment)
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

    def roles(self) -> dict[str, list[Value]]:
        return super().roles() | {"optimizer": [self.own.optimizer.root] if self.own else []}

    def resumes(self) -> Place | None:
        given = self.call.argument("resume_from_checkpoint", 0)
        return self.call.place if given and given.known not in (None, False) else None

    def unreadable(self, name: str) -> Setting:
        if name not in KEYWORDS:
            return absent("the optimizer has none")
        if self.own and name == "weight_decay":
            return traced(self.own.optimizer.option(name), zero_is_absent=True)
        return traced([self.value(KEYWORDS[name])], zero_is_absent=True)

    def read_lr(self) -> Setting:
        if self.pair and self.pair[0].known is not None and not self.own:
            return unknown("the trainer's optimizer is out of sight", self.pair[0].place)
        return self.own.lr() if self.own else self.unreadable("lr")

    def change_lr(self, new: NewLiteral, editor: Editor) -> None:
        if self.own and self.own.peak:
            set_peak([self.own.peak], new, editor)
        else:
            self.replace_values("lr", new, editor)

    def change(self, name: str, new: NewLiteral, editor: Editor) -> None:
        self._need_arguments()
        super().change(name, new, editor)

    def _need_arguments(self) -> None:
        if not self.given:
            raise Refusal(
                f"the trainer has no arguments to change.\n{self.trainer.place}: it runs on its "
                'defaults.\nGive it args=TrainingArguments("output"), and try again.'
            )

    def read_betas(self) -> Setting:
        if self.own:
            return traced(self.own.optimizer.option("betas"))
        pair = traced([self.value("adam_beta1"), self.value("adam_beta2")])
        both = [self.value("adam_beta1").number, self.value("adam_beta2").number]
        return found([*both], pair.place, pair.reason) if pair.status == "found" else pair

    def change_betas(self, new: NewLiteral, editor: Editor) -> None:
        if self.own:
            return self.replace_values("betas", new, editor)
        for keyword, beta in zip(("adam_beta1", "adam_beta2"), new.known, strict=True):
            self.set_argument(keyword, NewLiteral(beta, spell(beta)), editor)
        return None

    def read_label_smoothing(self) -> Setting:
        if self.loss and self.loss.amounts:
            return self.loss.smoothing()
        return traced([self.value("label_smoothing_factor")], zero_is_absent=True)

    def change_label_smoothing(self, new: NewLiteral, editor: Editor) -> None:
        defers = self.loss and any(call.short_name == "compute_loss" for call in self.loss.calls)
        if self.loss and (self.loss.amounts or (new.number and not defers)):
            return self.loss.change_smoothing(new, editor)
        return self.set_argument("label_smoothing_factor", new, editor)

    def read_precision(self) -> Setting:
        for name in ("bf16", "fp16"):
            flag = traced([self.value(name)], zero_is_absent=True)
            if flag.status != "absent":
                return found(name, flag.place) if flag.status == "found" else flag
        return found("fp32", None)

    def read_schedule(self) -> Setting:
        return TrainerSchedule(self).shape()

    def read_min_lr_ratio(self) -> Setting:
        return TrainerSchedule(self).floor()

    def read_warmup_steps(self) -> Setting:
        return TrainerSchedule(self).warmup()

    def schedule_length(self) -> Setting:
        return self.setting("total_steps")

    def read_total_steps(self) -> Setting:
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

    def reschedule(self, request: Request, editor: Editor) -> Goal:
        self._need_arguments()
        return TrainerSchedule(self).reschedule(request, editor)

    def set_argument(self, keyword: str, new: NewLiteral, editor: Editor) -> None:
        if self.value(keyword).known != new.known:
            editor.set(self.value(keyword), new)

    def drop_argument(self, keyword: str, editor: Editor) -> None:
        value = self.value(keyword)
        if isinstance(value, Default):
            return
        if not (value.moment and isinstance(value.node, ast.expr)):
            self.refuse(keyword)
        if isinstance(value.moment.unit.parents[value.node], ast.Assign):
            editor.replace_statement(value.moment)
        else:
            editor.add(value.moment, RemoveArgument(value.moment.unit.span(value.node)))

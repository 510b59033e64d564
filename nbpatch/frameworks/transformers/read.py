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
from nbpatch.frameworks.transformers.arguments import SETTERS, TrainerArguments, apply_setter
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
SMOOTHS_PAIRS = ("DPO", "CPO")  # whose own loss reads `label_smoothing`
HAS_MODELS_LOSS = ("", "Seq2Seq", "SFT", "Unsloth")
BUILDERS = ("create_optimizer_and_scheduler", "create_optimizer", "create_scheduler")
KEYWORDS = {
    settings.MAX_GRAD_NORM: "max_grad_norm",
    settings.BATCH_SIZE: "per_device_train_batch_size",
    settings.ACCUMULATION: "gradient_accumulation_steps",
    settings.EPOCHS: "num_train_epochs",
}
_OWN_CODE = {"compute_loss_func", "optimizer_cls_and_kwargs"}


def _trainers(call: Call) -> list[Call]:
    """The trainer that trains, or one for each arm of the branch that makes it."""
    arms = call.receiver.alternatives if call.receiver and call.short_name == "train" else ()
    made = [each for each in map(as_call, arms) if each and _is_trainer(each)]
    # What `_train` traces is kept for the call, so it must not differ between the arms.
    is_plain = all(isinstance(arm, Call) and _OWN_CODE.isdisjoint(arm.keywords) for arm in arms)
    return made if len(made) == len(arms) and (len(arms) == 1 or is_plain) else []


def _is_trainer(made: Call) -> bool:
    is_star_imported = "." not in made.name and "args" in made.keywords
    return made.short_name.endswith("Trainer") and (
        made.name.startswith(PACKAGES) or is_star_imported
    )


def _train(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    if not ((trainers := _trainers(call)) and call.receiver):
        return None
    facts = library.facts[call] = {}
    if compute_loss := members.own_attribute(machine, call.receiver, "compute_loss"):
        unseen: list[Value] = [Unknown("it is the model"), Unknown("it is a batch")]
        facts["loss"] = calls.call(machine, compute_loss, Arguments(unseen))
    elif own_loss := trainers[0].keywords.get("compute_loss_func"):
        facts["loss"] = calls.call(machine, own_loss, Arguments([], {}, open=True))
    facts |= _trace_model_and_optimizer(machine, trainers[0])
    for name in BUILDERS:
        if builder := members.own_attribute(machine, call.receiver, name):
            steps = {"num_training_steps": Unknown("the trainer works it out")}
            facts[name] = calls.call(machine, builder, Arguments([], {**steps}))
    return call


def _trace_model_and_optimizer(machine: Machine, trainer: Call) -> dict[str, Value]:
    """The result of the notebook's own `forward`, and the optimizer of a class that is given."""
    facts = {}
    model = trainer.argument("model", 0)
    if model and (forward := members.own_attribute(machine, model, "forward")):
        declared = getattr(getattr(forward.root, "function", forward).root.node, "args", None)
        batch: list[Value] = [
            Unknown("it is a batch") for _ in (declared.args[1:] if declared else ())
        ]
        facts["forward"] = calls.call(machine, forward, Arguments(batch))
    pair = trainer.argument_or("optimizer_cls_and_kwargs", None, None)
    if pair.known is not None:
        kind, options = (members.item(machine, pair, Const(index)) for index in (0, 1))
        table = options.root if isinstance(options.root, Table) else None
        keywords = {str(key): value for key, value in table.store.items()} if table else {}
        given = Arguments([Unknown("the trainer groups them")], keywords, not table or table.open)
        is_here = table and table.moment and table.moment.unit is machine.unit
        node = table.node if table and is_here else None
        facts["optimizer"] = calls.call(machine, kind, given, node)
    return facts


HOOKS = {"train": _train, **dict.fromkeys(SETTERS, apply_setter)}


def find_runs(program: Program) -> list[Run]:
    runs: list[TrainerRun] = []
    for call in program.calls("train"):
        for trainer in _trainers(call) if call.moment.live else ():
            if not any(run.trainer is trainer for run in runs):
                runs.append(TrainerRun(program, call, trainer))
    return [*runs]


class TrainerRun(Run):
    framework = "transformers"

    def __init__(self, program: Program, call: Call, trainer: Call) -> None:
        super().__init__(program, call.moment)
        self.call, self.trainer = call, trainer
        self.arguments = TrainerArguments(program, trainer, call.time)
        self.value = self.arguments.value
        pair = trainer.argument_or("optimizers", None, None).root
        self.pair = pair.values() if isinstance(pair, Table) else []
        library = program.library
        self.is_built_by_subclass = False
        if call.receiver and isinstance(subclass := call.receiver.root, Instance) and not self.pair:
            built = [subclass.store.get(name) for name in ("optimizer", "lr_scheduler")]
            built[1] = built[1] or library.facts[call].get("create_scheduler")
            self.is_built_by_subclass = any(built)
            self.pair = [each or Const(None) for each in built] if any(built) else []
        if by_class := library.facts[call].get("optimizer"):
            self.pair = [by_class]
        made = library.optimizers_in(self.pair[0]) if self.pair else []
        self.own = Schedule(made[0], program.sizes) if made else None
        scheduler = library.schedulers.get(self.pair[1].root) if self.pair[1:] else None
        if self.own and scheduler:
            self.own.parts.append(Part.of(scheduler, "step", True))
        custom = library.facts[call].get("loss")
        self.loss = Loss(program, [custom], call.time) if custom else None
        forward = library.facts[call].get("forward")
        self.models_loss = Loss(program, [forward], call.time) if forward else None
        self.schedule = TrainerSchedule(
            self, self.value, self.pair, self.arguments.are_for_version_4
        )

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

    def own_seed(self) -> Value:
        return self.value("seed")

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

    @property
    def smoothing_keyword(self) -> str:
        """The argument that smooths this trainer's loss; nothing if it has none."""
        if self.arguments.method in SMOOTHS_PAIRS:
            return "label_smoothing"
        has_own_loss = self.arguments.is_trl and self.arguments.method not in HAS_MODELS_LOSS
        return "" if has_own_loss else "label_smoothing_factor"

    @property
    def smoothed_loss(self) -> Loss | None:
        """The notebook's own cross-entropy, if that is what the trainer optimises."""
        if self.loss and self.loss.amounts:
            return self.loss
        is_overridden = self.smoothing_keyword and self.value(self.smoothing_keyword).number
        own = self.models_loss
        return own if own and own.amounts and not is_overridden else None

    def _label_smoothing(self) -> Setting:
        if loss := self.smoothed_loss:
            return loss.smoothing()
        if not self.smoothing_keyword:
            return absent(f"{self.trainer.short_name}'s loss is no cross-entropy")
        return self._argument(self.smoothing_keyword)

    def _precision(self) -> Setting:
        for name in ("fp16", "bf16"):
            flag = traced([self.value(name)], zero_is_absent=True)
            if flag.status != "absent":
                return found(name, flag.place) if flag.status == "found" else flag
        return found("fp32", None)

    def schedule_arguments(self) -> list[Value]:
        keywords = ("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio")
        return [self.value(keyword) for keyword in keywords]

    def warmup_share(self) -> float | None:
        share = self.schedule.warmup_share()
        return share.number if share else None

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

"""A trainer's `TrainingArguments`, with the defaults of transformers, TRL and Unsloth."""

from __future__ import annotations

import re

from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import UNKNOWN, Call, Const, Holder, Unknown, Value, as_call
from nbpatch.training.known.signature import argument, parameters
from nbpatch.training.known.versions import SFT_RATE, WARMUP_STEPS_AS_SHARE
from nbpatch.training.library import TorchLibrary
from nbpatch.training.program import Program

DEFAULTS = {
    "seed": 42,
    "learning_rate": 5e-5,
    "max_grad_norm": 1.0,
    "warmup_steps": 0,
    "warmup_ratio": 0,
    "label_smoothing_factor": 0.0,
    "label_smoothing": 0.0,
    "lr_scheduler_type": "linear",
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
# TRL has changed these between versions.
TRL_DEFAULTS = {"learning_rate": UNKNOWN, "bf16": UNKNOWN}
# Importing Unsloth rewrites these defaults of TRL's, differently from release to release.
UNSLOTH_DEFAULTS = dict.fromkeys(
    (
        *("learning_rate", "weight_decay", "optim", "warmup_steps", "warmup_ratio"),
        *("per_device_train_batch_size", "gradient_accumulation_steps", "seed"),
    ),
    UNKNOWN,
)
# Trainers that take a second model or a reward before their arguments.
ARGUMENTS_THIRD = ("DPO", "KTO", "BCO", "GRPO", "RLOO", "GKD", "GOLD", "Distillation")
# What only transformers 4 accepts, which shows that a notebook is written for it.
ONLY_IN_4 = ("warmup_ratio", "evaluation_strategy", "overwrite_output_dir", "no_cuda", "tokenizer")
# Methods that overwrite arguments, also with their own defaults; and the parameters they rename.
SETTERS = {
    "set_training": "learning_rate=5e-5, batch_size=8, weight_decay=0, num_epochs=3, "
    "max_steps=-1, gradient_accumulation_steps=1, seed=42",
    "set_optimizer": "name='adamw_torch', learning_rate=5e-5, weight_decay=0, beta1=0.9, "
    "beta2=0.999",
    "set_lr_scheduler": "name='linear', num_epochs=3, max_steps=-1, *, warmup_steps=0",
    "set_dataloader": "train_batch_size=8",
}
RENAMED = {
    "batch_size": "per_device_train_batch_size",
    "train_batch_size": "per_device_train_batch_size",
    "num_epochs": "num_train_epochs",
    "beta1": "adam_beta1",
    "beta2": "adam_beta2",
    "set_optimizer.name": "optim",
    "set_lr_scheduler.name": "lr_scheduler_type",
}


def apply_setter(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    holder = call.receiver.root if call.receiver else None
    if not (isinstance(holder, Holder) and _is_arguments(as_call(holder))):
        return None
    signature = SETTERS[call.short_name]
    for name in parameters(signature):
        keyword = RENAMED.get(f"{call.short_name}.{name}") or RENAMED.get(name, name)
        machine.write(holder.store, keyword, argument(call, signature, name))
    if "warmup_ratio" in call.keywords:
        machine.write(holder.store, "warmup_ratio", call.keywords["warmup_ratio"])
    return call.receiver


def _is_arguments(made: Call | None) -> bool:
    return bool(made and made.short_name.endswith(("Arguments", "Config")))


class TrainerArguments:
    """`given` is what the trainer is passed, and `made` the call that makes it, if that is seen."""

    def __init__(self, program: Program, trainer: Call, time: int) -> None:
        self.program, self.trainer, self.time = program, trainer, time
        self.method = trainer.short_name.removesuffix("Trainer")  # such as SFT or DPO
        self.given = trainer.argument("args", 2 if self.method in ARGUMENTS_THIRD else 1)
        self.given = self.given if self.given and self.given.known is not None else None
        self.made = made if _is_arguments(made := as_call(self.given)) else None
        self.is_trl = trainer.name.startswith(("trl", "unsloth"))
        self._defaults: dict[str, object] = dict(DEFAULTS)
        if self.made.short_name.endswith("Config") if self.made else self.is_trl:
            self._defaults |= TRL_DEFAULTS
            if self.method == "SFT":
                has_own = program.environment.has(SFT_RATE)
                self._defaults["learning_rate"] = 2e-5 if has_own else DEFAULTS["learning_rate"]
            sources = (unit.source for unit in program.trace.units)
            if any(re.search(r"(?m)^\s*(from|import) unsloth\b", each) for each in sources):
                self._defaults |= UNSLOTH_DEFAULTS

    def value(self, keyword: str) -> Value:
        default = self._defaults.get(keyword)
        if not self.given:
            unclear = Unknown("its default differs between versions", None, self.trainer.moment)
            return unclear if default is UNKNOWN else Const(default)
        if not self.made:
            return Unknown(f"`{self.given.text}` cannot be traced", None, self.given.moment)
        holder = self.given.root
        assigned = holder.store.get(keyword, self.time) if isinstance(holder, Holder) else None
        return assigned or self.made.argument_or(keyword, None, default)

    @property
    def are_for_version_4(self) -> bool:
        keywords = {*self.trainer.keywords, *(self.made.keywords if self.made else ())}
        is_pinned = not self.program.environment.has(WARMUP_STEPS_AS_SHARE)
        return is_pinned or not keywords.isdisjoint(ONLY_IN_4)

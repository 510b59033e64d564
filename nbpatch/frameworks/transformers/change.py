"""Changing the settings of a `Trainer`. What is written works on transformers 4.x and 5.x."""

from __future__ import annotations

from collections.abc import Mapping

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.values import Call, NewLiteral, Value
from nbpatch.change.changer import Changer, Setters, Trainer
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.peak import set_peak
from nbpatch.change.smoothing import set_smoothing
from nbpatch.frameworks.transformers.read import TrainerRun
from nbpatch.frameworks.transformers.reschedule import Rescheduler
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import BETAS, LABEL_SMOOTHING, LR

OLDER_NAMES = {"eval_strategy": "evaluation_strategy"}


class TrainerChanger(Changer[TrainerRun]):
    def setters(self) -> Setters:
        return {
            **super().setters(),
            LR: self._set_lr,
            BETAS: self._set_betas,
            LABEL_SMOOTHING: self._set_smoothing,
        }

    def set(self, name: str, new: NewLiteral) -> None:
        self._need_arguments()
        super().set(name, new)

    def reschedule(self, request: Request) -> Goal:
        self._need_arguments()
        return Rescheduler(self).reschedule(request)

    def _need_arguments(self) -> None:
        if not self.run.given:
            raise Refusal(
                "the trainer has no arguments to change",
                self.run.trainer.place,
                "it runs on its defaults",
                'Give it args=TrainingArguments("output"), and try again.',
            )

    def _set_lr(self, new: NewLiteral) -> None:
        if self.run.own and self.run.own.peak:
            set_peak([self.run.own.peak], new, self.editor)
        else:
            self.replace_values(LR, new)

    def _set_betas(self, new: NewLiteral) -> None:
        if self.run.own:
            return self.replace_values(BETAS, new)
        for keyword, beta in zip(("adam_beta1", "adam_beta2"), new.known, strict=True):
            self.editor.ensure(self.run.value(keyword), NewLiteral(beta, spell(beta)))
        return None

    def _set_smoothing(self, new: NewLiteral) -> None:
        loss = self.run.loss
        defers = loss and any(call.short_name == "compute_loss" for call in loss.calls)
        if loss and (loss.amounts or (new.number and not defers)):
            set_smoothing(loss, new, self.editor)
        else:
            self.editor.ensure(self.run.value("label_smoothing_factor"), new)

    def option(self, keyword: str) -> Value:
        run = self.run
        if not (run.args and run.given and run.args.short_name.endswith(("Arguments", "Config"))):
            raise Refusal(
                f"cannot set {keyword}",
                run.place,
                "the trainer's arguments cannot be traced",
                'Give it args=TrainingArguments("output"), and try again.',
            )
        if OLDER_NAMES.get(keyword) in run.args.keywords:
            keyword = OLDER_NAMES[keyword]
        holder = run.given.root
        assigned = holder.store.get(keyword, run.call.time) if isinstance(holder, Call) else None
        return assigned or run.args.argument_or(keyword, None, None)

    def trainer(self) -> Trainer:
        positions = {"resume_from_checkpoint": 0}
        return Trainer(self.run.trainer, self.run.call, positions, "transformers")

    def precision_options(self, precision: str) -> Mapping[str, str]:
        return {precision: "True", "fp16" if precision == "bf16" else "bf16": "False"}

"""Changing the settings of a `Trainer`. What is written suits the notebook's version."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import TYPE_CHECKING

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.values import UNKNOWN, Instance, NewLiteral, Value
from nbpatch.change.accumulation import warn_of_step_limit
from nbpatch.change.changer import Changer, Setters, Trainer
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.peak import set_peak
from nbpatch.change.smoothing import set_smoothing
from nbpatch.frameworks.transformers.read import TrainerRun
from nbpatch.frameworks.transformers.reschedule import Rescheduler
from nbpatch.frameworks.transformers.resuming import keep_new_settings
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import ACCUMULATION, BETAS, LABEL_SMOOTHING, LR
from nbpatch.training.preconditions import patience_warning
from nbpatch.training.schedule.schedule import Peak

if TYPE_CHECKING:
    from nbpatch.change.checkpoint_names import CheckpointNames

CAUSAL_CLASSES = ("ForCausalLM", "LMHeadModel")
# By keyword: its older name, and the release that renamed it.
OLDER_NAMES = {"eval_strategy": ("evaluation_strategy", "4.41")}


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
        count = len(self.editor.edits)
        super().set(name, new)
        if name == ACCUMULATION and self.editor.edits[count:]:
            warn_of_step_limit(self.run.value("max_steps"), self.editor)

    def reschedule(self, request: Request) -> Goal:
        self._need_arguments()
        return Rescheduler(self).reschedule(request)

    def keep_resuming(self, changed: Set[str], replaces: bool) -> None:
        if self.run.resumes():
            keep_new_settings(self.run, changed, replaces, self.editor)

    def _need_arguments(self) -> None:
        if not self.run.arguments.given:
            raise Refusal(
                "the trainer has no arguments to change",
                self.run.trainer.place,
                "it runs on its defaults",
                'Give it args=TrainingArguments("output"), and try again.',
            )

    def _set_lr(self, new: NewLiteral) -> None:
        run = self.run
        peak = run.own.peak if run.own else Peak(list(run.setting(LR).values))
        if not (peak and peak.values):
            self.refuse(LR)
        options = run.schedule.options()
        floors = [options[name] for name in ("min_lr", "lr_end") if name in options]
        set_peak([replace(peak, lower=[*peak.lower, *floors])], new, self.editor)

    def _set_betas(self, new: NewLiteral) -> None:
        if self.run.own:
            return self.replace_values(BETAS, new)
        for keyword, beta in zip(("adam_beta1", "adam_beta2"), new.known, strict=True):
            self.editor.ensure(self.run.value(keyword), NewLiteral(beta, spell(beta)))
        return None

    def _set_smoothing(self, new: NewLiteral) -> None:
        run, loss = self.run, self.run.loss
        defers = loss and any(call.short_name == "compute_loss" for call in loss.calls)
        if own := run.smoothed_loss or (loss if new.number and not defers else None):
            return set_smoothing(own, new, self.editor)
        if not run.smoothing_keyword:
            return self.refuse(LABEL_SMOOTHING) if new.number else None
        for model in (each.root for each in run.models if new.number):
            base = model.base.short_name if isinstance(model, Instance) and model.base else ""
            if base.endswith(CAUSAL_CLASSES):
                raise Refusal(
                    "the trainer's label smoothing would not shift this model's labels",
                    model.place,
                    "it shifts them only for transformers' own causal classes, not for a subclass",
                    "Smooth them in the model's forward, or in compute_loss.",
                )
        return self.editor.ensure(run.value(run.smoothing_keyword), new)

    def option(self, keyword: str) -> Value:
        run = self.run
        if not (made := run.arguments.made):
            raise Refusal(
                f"cannot set {keyword}",
                run.place,
                "the trainer's arguments cannot be traced",
                'Give it args=TrainingArguments("output"), and try again.',
            )
        older, since = OLDER_NAMES.get(keyword, ("", ""))
        if older and (
            older in made.keywords or not run.program.environment.allows("transformers", since)
        ):
            keyword = older
        return run.value(keyword)

    def trainer(self) -> Trainer:
        positions = {"resume_from_checkpoint": 0}
        return Trainer(self.run.trainer, self.run.call, positions, "transformers")

    def add_checkpoints(self, names: CheckpointNames, every: int) -> str:
        from nbpatch.frameworks.transformers.checkpoint import add_checkpoints

        return add_checkpoints(self.run, names, every, self.editor)

    def prepare_early_stopping(self, patience: int, callback: ast.Call) -> Mapping[str, str]:
        """The trainer has to save when it evaluates. Evaluation by steps stays so."""
        run, options = self.run, {"load_best_model_at_end": "True"}
        strategy = self.option("eval_strategy")
        if strategy.known is UNKNOWN:
            why, advice = "it cannot be traced", 'Write it as "steps" or "epoch", and try again.'
            raise Refusal("cannot tell when the trainer evaluates", strategy.place, why, advice)
        if strategy.known != "steps":
            if note := patience_warning(run, patience):
                self.editor.warnings.append(note)
            return {"eval_strategy": '"epoch"', "save_strategy": '"epoch"', **options}
        every = run.value("eval_steps")
        every = run.value("logging_steps") if every.known is None else every
        period, saves = (
            500 if v.known is None else v.number for v in (every, run.value("save_steps"))
        )
        if run.value("save_strategy").known not in (None, "steps"):
            options["save_strategy"] = '"steps"'
        if (
            not (period and saves and saves % period == 0)
            and every.root is not run.value("save_steps").root
        ):
            options["save_steps"] = every.text or str(period)
        total = run.setting("total_steps").value
        if period and isinstance(total, int) and period >= 1 and total // period <= patience + 1:
            words = f"a patience of {patience} cannot end the run early: it evaluates too seldom."
            self.editor.warn(every.place, f"{words} Lower one of the two.")
        return options

    def precision_options(self, precision: str) -> Mapping[str, str]:
        return {precision: "True", "fp16" if precision == "bf16" else "bf16": "False"}

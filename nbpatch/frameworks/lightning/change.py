"""Changing the settings of a Lightning run."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING

from nbpatch.analysis.values import NewLiteral, Value
from nbpatch.change.accumulation import warn_of_step_limit
from nbpatch.change.changer import Setters, Trainer
from nbpatch.change.own_optimizer import OwnOptimizerChanger
from nbpatch.frameworks.lightning.read import FitRun
from nbpatch.frameworks.lightning.resuming import keep_new_settings
from nbpatch.frameworks.lightning.schedule import ModuleHost
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import ACCUMULATION, LR, MAX_GRAD_NORM, PRECISION
from nbpatch.training.known.versions import BF16_PRECISION, MIXED_PRECISION_NAMES
from nbpatch.training.preconditions import patience_warning

if TYPE_CHECKING:
    from nbpatch.change.checkpoint_names import CheckpointNames

CALLBACK_MODULES = {
    "lightning": "lightning.pytorch.callbacks",
    "pytorch_lightning": "pytorch_lightning.callbacks",
}
RISING = re.compile(r"(?i)^(?!.*(loss|err)).*(acc|f1|auc|auroc|iou|dice|bleu|recall|reward|psnr)")


class FitChanger(OwnOptimizerChanger[FitRun]):
    def setters(self) -> Setters:
        return {**super().setters(), MAX_GRAD_NORM: self._set_clipping}

    def hosts(self) -> list[ModuleHost]:
        return [ModuleHost(self.run, schedule) for schedule in self.run.schedules]

    def _set_clipping(self, new: NewLiteral) -> None:
        self.run.need_automatic_optimization(MAX_GRAD_NORM)
        if self.run.setting(PRECISION).value != "fp32":
            self._need_unfused()
        self.replace_values(MAX_GRAD_NORM, new)

    def _need_unfused(self) -> None:
        for call in (optimizer.call for optimizer in self.run.optimizers):
            if call and (fused := call.keywords.get("fused")) and fused.known not in (False, None):
                raise Refusal(
                    "Lightning cannot clip a fused optimizer under mixed precision",
                    fused.place,
                    "it raises an error at the first step",
                    "Remove `fused`, and try again.",
                )

    def set(self, name: str, new: NewLiteral) -> None:
        count = len(self.editor.edits)
        super().set(name, new)
        if name == ACCUMULATION and self.editor.edits[count:]:
            warn_of_step_limit(self.run.argument("max_steps", -1), self.editor)
        if name == LR and self.editor.edits[count:] and self.run.setting(LR).status == "unknown":
            for search in self.run.program.calls("lr_find", "tune"):
                self.editor.warn(search.place, "the rate that lr_find suggests is no longer used.")

    def keep_resuming(self, changed: Set[str], replaces: bool) -> None:
        if changed and self.run.resumes():
            keep_new_settings(self.run, replaces, CALLBACK_MODULES[self.run.package], self.editor)

    def option(self, keyword: str) -> Value:
        return self.run.argument(keyword)

    def trainer(self) -> Trainer:
        run = self.run
        callbacks = CALLBACK_MODULES[run.package]
        return Trainer(run.trainer, run.call, {"ckpt_path": 4}, callbacks, run.validation_metrics())

    def add_checkpoints(self, names: CheckpointNames, every: int) -> str:
        from nbpatch.frameworks.lightning.checkpoint import add_checkpoints

        module = CALLBACK_MODULES[self.run.package]
        return add_checkpoints(self.run, names, every, module, self.editor)

    def prepare_early_stopping(self, patience: int, callback: ast.Call) -> Mapping[str, str]:
        given = {each.arg: getattr(each.value, "value", "") for each in callback.keywords}
        if given.get("mode") == "min" and RISING.search(metric := str(given.get("monitor"))):
            why, advice = "it looks like a score, which should rise", "Give --set mode=max."
            raise Refusal(f"cannot stop when {metric} no longer falls", self.run.place, why, advice)
        is_by_epoch = self.run.argument("val_check_interval").known is None
        if is_by_epoch and (note := patience_warning(self.run, patience)):
            self.editor.warnings.append(note)
        return {}

    def precision_options(self, precision: str) -> Mapping[str, str]:
        environment = self.run.program.environment
        if self.run.setting(MAX_GRAD_NORM).status != "absent":
            self._need_unfused()
        if precision == "bf16":
            environment.need(BF16_PRECISION)
        if not environment.has(MIXED_PRECISION_NAMES):
            return {"precision": '"bf16"' if precision == "bf16" else "16"}
        return {"precision": f'"{precision.removeprefix("fp")}-mixed"'}

    def seed_everything(self, seed: str) -> tuple[str, str]:
        return f"{self.run.package}.seed_everything", f"{seed}, workers=True"

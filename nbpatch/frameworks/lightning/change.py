"""Changing the settings of a Lightning run."""

from __future__ import annotations

from collections.abc import Mapping

from nbpatch.analysis.values import NewLiteral, Value
from nbpatch.change.changer import Setters, Trainer
from nbpatch.change.own_optimizer import OwnOptimizerChanger
from nbpatch.frameworks.lightning.read import FitRun
from nbpatch.frameworks.lightning.schedule import ModuleHost
from nbpatch.model.settings import MAX_GRAD_NORM

CALLBACK_MODULES = {
    "lightning": "lightning.pytorch.callbacks",
    "pytorch_lightning": "pytorch_lightning.callbacks",
}


class FitChanger(OwnOptimizerChanger[FitRun]):
    def setters(self) -> Setters:
        return {**super().setters(), MAX_GRAD_NORM: self._set_clipping}

    def hosts(self) -> list[ModuleHost]:
        return [ModuleHost(self.run, schedule) for schedule in self.run.schedules]

    def _set_clipping(self, new: NewLiteral) -> None:
        self.run.need_automatic_optimization(MAX_GRAD_NORM)
        self.replace_values(MAX_GRAD_NORM, new)

    def option(self, keyword: str) -> Value:
        return self.run.argument(keyword)

    def trainer(self) -> Trainer:
        run = self.run
        callbacks = CALLBACK_MODULES[run.package]
        return Trainer(run.trainer, run.call, {"ckpt_path": 4}, callbacks, run.validation_metrics())

    def precision_options(self, precision: str) -> Mapping[str, str]:
        return {"precision": f'"{precision.removeprefix("fp")}-mixed"'}

    def seed_everything(self, seed: str) -> tuple[str, str]:
        return f"{self.run.package}.seed_everything", f"{seed}, workers=True"

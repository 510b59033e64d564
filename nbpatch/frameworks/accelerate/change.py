"""Changing an accelerate run: as a hand-written loop, but for the `Accelerator`'s options."""

from __future__ import annotations

from collections.abc import Mapping

from nbpatch.analysis.values import Value
from nbpatch.frameworks.torch.change import LoopChanger


class AcceleratedChanger(LoopChanger):
    def option(self, keyword: str) -> Value:
        assert self.run.loop.accelerator
        return self.run.loop.accelerator.argument_or(keyword, None, None)

    def precision_options(self, precision: str) -> Mapping[str, str]:
        return {"mixed_precision": f'"{precision}"'}

"""The frameworks that nbpatch knows."""

from __future__ import annotations

import importlib
from functools import cache

from nbpatch.change.changer import Changer
from nbpatch.change.editor import Editor
from nbpatch.frameworks import framework_names
from nbpatch.frameworks.framework import Framework
from nbpatch.training.run import Run


@cache
def frameworks() -> list[Framework]:
    return [
        importlib.import_module(f"{__package__}.{name}.plugin").FRAMEWORK
        for name in framework_names()
    ]


def changer_for(run: Run, editor: Editor) -> Changer[Run]:
    changers = {kind: changer for each in frameworks() for kind, changer in each.changers.items()}
    return changers[type(run)](run, editor)

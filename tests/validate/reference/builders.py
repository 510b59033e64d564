from pathlib import Path

import torch

from nbpatch.model.outcomes import Reading, RunSummary
from nbpatch.model.place import Place
from nbpatch.validate.options import Options
from nbpatch.validate.reference.experiment import run_experiment
from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.loop import Trainer
from nbpatch.validate.reference.options import SIZES, ReferenceOptions
from nbpatch.validate.reference.tasks import build_task

TINY = SIZES["tiny"]
CPU = torch.device("cpu")
UNKNOWN = Reading("unknown", reason="it comes from an import")


def tiny_task(recall_share=0.0, device=CPU):
    return build_task(TINY, None, recall_share, device)


def train(task, settings, steps, seed=0):
    return Trainer(Learner(task, settings)).train(seed, steps)


def summary(optimizer="torch.optim.AdamW", rate_curve=(), **settings):
    readings = {
        name: value if isinstance(value, Reading) else Reading("found", value)
        for name, value in settings.items()
    }
    return RunSummary(1, "torch", optimizer, Place(1, 1), readings, rate_curve=rate_curve)


def experiment(after, before=None, options=None, **reference):
    reference = ReferenceOptions(**{"size": "tiny", "steps": 50} | reference)
    return run_experiment(
        Path("a.ipynb"), after, before, options or Options(device="cpu"), reference
    )

from nbpatch.frameworks.framework import Framework
from nbpatch.frameworks.lightning.change import FitChanger
from nbpatch.frameworks.lightning.read import HOOKS, FitRun, find_runs

FRAMEWORK = Framework(
    lambda code: "Trainer" in code and "lightning" in code, find_runs, {FitRun: FitChanger}, HOOKS
)

import re

from nbpatch.frameworks.framework import Framework
from nbpatch.frameworks.transformers.change import TrainerChanger
from nbpatch.frameworks.transformers.read import HOOKS, PACKAGES, TrainerRun, find_runs

_SIGNS = re.compile("|".join([*PACKAGES, "args ?="]))

FRAMEWORK = Framework(
    lambda code: re.search(r"Trainer\b", code) and _SIGNS.search(code),
    find_runs,
    {TrainerRun: TrainerChanger},
    HOOKS,
)

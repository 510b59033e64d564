import re

from nbpatch.frameworks.framework import Framework
from nbpatch.frameworks.torch.change import ExternalLoopChanger, LoopChanger
from nbpatch.frameworks.torch.external_loop import ExternalLoopRun, find_leftover_runs
from nbpatch.frameworks.torch.read import LoopRun, find_runs

FRAMEWORK = Framework(
    re.compile(r"backward|optim(?:\.| import )[A-Z]|parameters\(\),|import .*Adam").search,
    find_runs,
    {LoopRun: LoopChanger, ExternalLoopRun: ExternalLoopChanger},
    find_leftover_runs=find_leftover_runs,
)

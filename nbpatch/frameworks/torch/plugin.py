import re

from nbpatch.frameworks.framework import Framework
from nbpatch.frameworks.torch.change import ExternalLoopChanger, LoopChanger
from nbpatch.frameworks.torch.external_loop import ExternalLoopRun, find_leftover_runs
from nbpatch.frameworks.torch.read import LoopRun, find_runs

_MAKES_OPTIMIZER = re.compile(r"optim(?:\.| import )[A-Z]|parameters\(\),|import .*Adam")
_USES_OPTIMIZER = re.compile(r"""[."']step\b|[Oo]ptim(?!i[sz]ation\s)|zero_grad""")

FRAMEWORK = Framework(
    lambda code: (
        _MAKES_OPTIMIZER.search(code) or ("backward" in code and _USES_OPTIMIZER.search(code))
    ),
    find_runs,
    {LoopRun: LoopChanger, ExternalLoopRun: ExternalLoopChanger},
    find_leftover_runs=find_leftover_runs,
)

import re

from nbpatch.frameworks.framework import Framework
from nbpatch.frameworks.torch.change import ExternalLoopChanger, LoopChanger
from nbpatch.frameworks.torch.external_loop import ExternalLoopRun, find_leftover_runs
from nbpatch.frameworks.torch.read import LoopRun, find_runs

# Apart, since a pattern that starts with a word is found many times as fast.
_MAKES_OPTIMIZER = (r"optim(?:\.| import )[A-Z]", r"parameters\(\),", r"import .*Adam")
_USES_OPTIMIZER = re.compile(r"""[."']step\b|[Oo]ptim(?!i[sz]ation\s)|zero_grad""")


def _may_train(code: str) -> bool:
    makes = any(re.search(each, code) for each in _MAKES_OPTIMIZER)
    return makes or ("backward" in code and bool(_USES_OPTIMIZER.search(code)))


FRAMEWORK = Framework(
    _may_train,
    find_runs,
    {LoopRun: LoopChanger, ExternalLoopRun: ExternalLoopChanger},
    find_leftover_runs=find_leftover_runs,
)

from nbpatch.frameworks.accelerate.change import AcceleratedChanger
from nbpatch.frameworks.accelerate.read import HOOKS, AcceleratedRun, find_runs
from nbpatch.frameworks.framework import Framework

FRAMEWORK = Framework(
    lambda code: "backward" in code and ".prepare" in code,
    find_runs,
    {AcceleratedRun: AcceleratedChanger},
    HOOKS,
)

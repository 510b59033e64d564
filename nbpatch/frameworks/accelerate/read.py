"""Reading an accelerate run. The hooks see through `prepare` and the launcher."""

from __future__ import annotations

from nbpatch.analysis import calls
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import Arguments, Call, Table, Value, as_call
from nbpatch.frameworks.torch.read import LoopRun
from nbpatch.training.library import TorchLibrary
from nbpatch.training.loop.training_loop import find_loops
from nbpatch.training.program import Program
from nbpatch.training.setting import Setting, traced

PREPARERS = (
    "prepare",
    "prepare_model",
    "prepare_optimizer",
    "prepare_scheduler",
    "prepare_data_loader",
)


def _prepare(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    made = as_call(call.receiver)
    is_accelerator = not (made and made.name) or made.short_name == "Accelerator"
    if not (call.receiver and call.args and is_accelerator):
        return None
    library.prepared.update(root for each in call.args for root in each.alternatives)
    return machine.table("list", enumerate(call.args)) if call.args[1:] else call.args[0]


def _launch(library: TorchLibrary, machine: Machine, call: Call) -> Value | None:
    function, given = call.argument("function", 0), call.argument_or("args", 1, ()).root
    arguments = Arguments(given.values() if isinstance(given, Table) else [])
    return calls.call(machine, function, arguments) if function else None


HOOKS = {"notebook_launcher": _launch, **dict.fromkeys(PREPARERS, _prepare)}


def find_runs(program: Program) -> list[AcceleratedRun]:
    loops = find_loops(program) if program.calls("Accelerator") else []
    return [AcceleratedRun(loop) for loop in loops if loop.accelerator]


class AcceleratedRun(LoopRun):
    framework = "accelerate"

    def precision(self) -> Setting:
        assert self.loop.accelerator
        mixed = self.loop.accelerator.keywords.get("mixed_precision")
        return traced([mixed]) if mixed and mixed.known != "no" else super().precision()

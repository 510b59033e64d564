"""Reading an accelerate run. The hooks see through `prepare` and the launcher."""

from __future__ import annotations

from nbpatch.analysis import calls
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import Arguments, Call, Table, Value, as_call
from nbpatch.frameworks.torch.read import LoopRun
from nbpatch.model.place import Place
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
    library.prepared |= {root: call.time for each in call.args for root in each.alternatives}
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

    def state_loads(self) -> list[Call]:
        """Where accelerate restores all that it has prepared."""
        loads = (call for call in self.program.calls("load_state") if call.time < self.moment.end)
        return [call for call in loads if as_call(call.receiver) is self.loop.accelerator]

    def is_stepped_for_each_process(self, scheduler: Value) -> bool:
        """A prepared scheduler takes as many steps at each update as there are processes."""
        made = self.loop.accelerator
        assert made
        holders = filter(None, (made, as_call(made.keywords.get("dataloader_config"))))
        splits = any(h.argument_or("split_batches", None, False).known is True for h in holders)
        is_tied = made.argument_or("step_scheduler_with_optimizer", None, True).known is not False
        return scheduler.root in self.program.library.prepared and is_tied and not splits

    def resumes(self) -> Place | None:
        return next((call.place for call in self.state_loads()), None) or super().resumes()

    def precision(self) -> Setting:
        assert self.loop.accelerator
        mixed = self.loop.accelerator.keywords.get("mixed_precision")
        return traced([mixed]) if mixed and mixed.known != "no" else super().precision()

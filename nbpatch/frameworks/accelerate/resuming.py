"""Let a run that calls `accelerator.load_state` go on under its new settings.

That call loads everything, so the settings are noted before it and put back after it.
"""

from __future__ import annotations

from dataclasses import dataclass

from nbpatch.analysis.values import Call, Value
from nbpatch.change.resuming import KEEPS_SETTINGS, Resumer, catch_up
from nbpatch.frameworks.accelerate.read import AcceleratedRun
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.resumption import loads_of
from nbpatch.training.schedule.schedule import Part


@dataclass
class StateResumer(Resumer):
    run: AcceleratedRun

    def __post_init__(self) -> None:
        super().__post_init__()
        self.loads = self.run.state_loads()

    def _is_in_state(self, part: Part) -> bool:
        calls = self.program.calls("register_for_checkpointing")
        registered = {each.root for call in calls for each in call.args}
        saved = registered | self.program.library.prepared.keys()
        return bool(part.scheduler and part.scheduler.root in saved)

    def _obstacle(self, gets_new: bool) -> str:
        for part in filter(self._is_in_state, self.schedule.parts):
            assert part.scheduler
            is_alike = part.scheduler.name.startswith(("LambdaLR", "get_")) and part.pace == "step"
            if not self._can_be_replayed(part) or (gets_new and not is_alike):
                return f"accelerate loads the state of {part.scheduler.name}"
        return ""

    def _counts_itself(self, part: Part, gets_new: bool) -> bool:
        return self._is_in_state(part) or super()._counts_itself(part, gets_new)

    def _load_moments_only(self, load: Call) -> None:
        if self.is_mended:
            return
        optimizer = self._name(self.use.optimizer.root, load)
        groups = self.editor.fresh_name("new_groups")
        self.editor.before(load.moment, f'{groups} = {optimizer}.state_dict()["param_groups"]')
        state = f'{{**{optimizer}.state_dict(), "param_groups": {groups}}}'
        self.editor.after(load.moment, f"{KEEPS_SETTINGS}\n{optimizer}.load_state_dict({state})")

    def _unload(self, part: Part, counts_itself: bool, reshapes: bool) -> None:
        if not (part.scheduler and self._is_in_state(part)):
            return super()._unload(part, counts_itself, reshapes)
        root = part.scheduler.root
        for load in () if loads_of(self.program, root) else self.loads:
            name, fresh = self._name(root, load), self.editor.fresh_name
            schedule, done = fresh("new_schedule"), fresh("steps_done")
            count = f'{name}.state_dict()["last_epoch"]'
            if self.run.is_stepped_for_each_process(root) and load.receiver:
                count += f" // {load.receiver.text}.num_processes"
            self.editor.before(load.moment, f"{schedule} = {name}.state_dict()")
            lines = [f"{done} = {count}", f"{name}.load_state_dict({schedule})"]
            self.editor.after(load.moment, "\n".join([*lines, catch_up(name, done)]))
        return None

    def _name(self, value: Value, load: Call) -> str:
        if name := self.editor.writer(load.moment).name(value):
            return name
        why = "the optimizer or the scheduler has no name here"
        advice = "Pass it in, and try again."
        raise Refusal("cannot keep the new settings on resuming", load.place, why, advice)

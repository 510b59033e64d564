"""Let a run that resumes go on from an old checkpoint, under its new settings.

An optimizer's saved state holds its rate, and a scheduler's holds its whole plan. So the optimizer
loads only what it has learned, and each scheduler is stepped to the point that the run has reached.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Set
from dataclasses import dataclass

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.numeric import counters, sources, walk
from nbpatch.analysis.values import Call, Choice, Value, as_call, as_op
from nbpatch.change.editor import Editor
from nbpatch.change.placement import remove_call
from nbpatch.change.schedule.reschedule import rewritable_function
from nbpatch.edit.edits import Replace, ReplaceStatements
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.model.settings import BETAS, CURVE_SETTINGS, LR, WEIGHT_DECAY
from nbpatch.training.loop.conditions import is_restored, open_tests, outcome_from_scratch
from nbpatch.training.loop.optimizer_use import OptimizerUse
from nbpatch.training.loop.resumption import loads_of, turns_done
from nbpatch.training.loop.schedules import catch_ups_of
from nbpatch.training.loop.structure import index_of
from nbpatch.training.run import Run
from nbpatch.training.schedule.schedule import Part, Schedule

SAVED_SETTINGS = {LR, WEIGHT_DECAY, BETAS, *CURVE_SETTINGS}
CALLBACK = "ResumeWithNewSettings"  # what a framework's trainer gets
ADDS_CALLBACK = f"the trainer gets {CALLBACK}, so that a resumed run has the new settings."
_LATE_START = (
    "the loop may start part of the way through, and the new schedule would then start from its "
    "beginning. Save and load the optimizer's and the scheduler's state."
)
_NO_POSITION = (
    "the run resumes from a checkpoint, and where it then stands cannot be told, so its schedule "
    "would start again. Save and load the scheduler's state."
)
_CATCHES_UP = (
    "a resumed run first steps the scheduler to where it stopped. torch then warns about the "
    "order of steps, which does no harm here."
)
_NO_COUNT = "the steps that it has behind it cannot be counted"
# These count their updates, for each parameter.
_COUNTING = ("Adam", "AdamW", "NAdam", "RAdam", "Adamax", "Adagrad", "Adadelta", "RMSprop")
KEEPS_SETTINGS = "# Take what the optimizer has learned, but keep the settings that it has here."


def keep_resuming(run: Run, changed: Set[str], replaces: bool, editor: Editor) -> None:
    """For a `set` step that has `changed` these in this round, and perhaps `replaces` the decay."""
    if not run.resumes():
        if run.loop and (replaces or not changed.isdisjoint(CURVE_SETTINGS)):
            Resumer(run, run.loop.uses[0], run.loop.schedules[0], editor).start_late(replaces)
        return
    if not (run.loop and any(loads_of(run.program, each.root) for each in run.optimizers)):
        if changed:
            warn_of_old_settings(run, "the optimizer is loaded by other code", editor)
        return
    for use, schedule in zip(run.loop.uses, run.loop.schedules, strict=True):
        Resumer(run, use, schedule, editor).keep(changed, replaces)


def warn_of_old_settings(run: Run, why: str, editor: Editor) -> None:
    editor.warn(
        run.resumes() or run.place,
        f"a checkpoint saved before this patch will not go on under the new settings, as {why}. "
        "To use one, change its optimizer's and scheduler's state.",
    )


@dataclass
class Resumer:
    """Sees to one optimizer of a hand-written loop."""

    run: Run
    use: OptimizerUse
    schedule: Schedule
    editor: Editor

    def __post_init__(self) -> None:
        self.training, self.program = self.run.own_loop(), self.run.program
        self.loads = loads_of(self.program, self.use.optimizer.root)
        self.is_mended = any(map(_keeps_groups, self.loads))
        self.loops = self.use.loops(self.use.main.moment)

    def keep(self, changed: Set[str], replaces: bool) -> None:
        if changed and (why := self._keep_settings(changed, replaces)):
            warn_of_old_settings(self.run, why, self.editor)
            return
        if self.editor.edits or not (self.is_mended or (replaces and self._is_plain_run())):
            return
        # Where the load has stayed as it was, a position that cannot be told is reported already.
        if not self._catch_up(self._ticks_done) and self.is_mended:
            self.editor.warn(self.run.resumes(), _NO_POSITION)

    def start_late(self, replaces: bool) -> None:
        """For a loop that may start part of the way through, but loads no optimizer."""
        if not _may_start_late(self.loops[0]) or (replaces and self.editor.edits):
            return
        done = self._from_position("step")
        if not (replaces and self._are_plain() and done and self._catch_up(lambda _: done)):
            self.editor.warn(self.loops[0].moment.place, _LATE_START)

    def _is_plain_run(self) -> bool:
        return self._are_plain() and not self.use.phases[1:]

    def _are_plain(self) -> bool:
        """Only a rate that is a function of the step comes out the same, whatever is loaded."""
        schedulers = [part.scheduler for part in self.schedule.parts if part.scheduler]
        given = {each.root for call in self.program.trace.calls for each in call.arguments}
        return all(each.name == "LambdaLR" and each.root not in given for each in schedulers)

    def _keep_settings(self, changed: Set[str], replaces: bool) -> str:
        """Gives the reason, if the checkpoint will go on overriding them."""
        reshapes = not changed.isdisjoint(CURVE_SETTINGS)
        if not self.loads or (self._assigns_rate(reshapes) and changed <= {LR, *CURVE_SETTINGS}):
            return ""
        if replaces and changed <= {*CURVE_SETTINGS} and self._saves_its_peak():
            return "" if self._ticks_done("step") else _NO_COUNT
        made, parts = self.use.optimizer.call, self.schedule.parts
        if not (made and made.name.startswith("torch.optim.")):
            return "the optimizer may keep what it has learned beside its rate"
        if self.use.phases[1:] or not all(map(self._is_direct, self.loads)):
            return "the optimizer is loaded or trained in several places"
        if self.use.optimizer.added_groups:
            return "the optimizer gets more groups as the run goes on"
        if any(map(_has_own_position, parts)):
            return "a scheduler that is given last_epoch takes its rates from there"
        gets_new = replaces or reshapes
        if why := self._obstacle(gets_new):
            return why
        counted = [part for part in parts if self._counts_itself(part, gets_new)]
        for part in (part for part in parts if part not in counted and not replaces):
            if part.shape == "plateau":
                return "the schedule follows past losses"
            if not (self._can_be_replayed(part) and self._ticks_done(part.pace)):
                return _NO_COUNT
        if gets_new and not (parts and counted == parts) and not self._ticks_done("step"):
            return _NO_COUNT
        for load in self.loads:
            self._load_moments_only(load)
        for part in parts:
            self._unload(part, part in counted, reshapes)
        return ""

    def _saves_its_peak(self) -> bool:
        """A rate that was constant is still the peak, for a scheduler made after it is loaded."""
        come_first = all(load.time < self.use.start.time for load in self.loads)
        are_own = all(load.short_name == "load_state_dict" for load in self.loads)
        is_constant = not (self.schedule.parts or self.schedule.idle)
        return come_first and are_own and is_constant and self._is_plain_run()

    def _catch_up(self, count: Callable[[str], str | None]) -> bool:
        """Once the settings are in place. False if a scheduler would start again."""
        top = self.loops[0].moment
        for part in self.schedule.parts:
            if not part.scheduler or catch_ups_of(self.program, [part.scheduler]):
                continue
            if loads_of(self.program, part.scheduler.root):
                continue
            name = self.editor.writer(top).name(part.scheduler.root)
            if not (name and self._can_be_replayed(part) and (done := count(part.pace))):
                return False
            counted = self.editor.fresh_name("steps_done") if " for " in done else ""
            comment, loop = catch_up(name, counted or done).split("\n", 1)
            lines = [comment, *[f"{counted} = {done}"] * bool(counted), loop, "\n"]
            self.editor.before(top, "\n".join(lines))
            self.editor.warn(top.place, _CATCHES_UP)
        return True

    def _obstacle(self, gets_new: bool) -> str:
        """What a framework's own way of loading cannot do."""
        return ""

    def _resumes_mid_epoch(self) -> Place | None:
        """Where the batches that a checkpoint has already seen are passed over."""
        inner, step = self.loops[-1], self.use.main.moment
        for frame in open_tests(step, inner) if self.loops[1:] else ():
            is_by_index = any(counter.loop is inner for counter in counters(frame.value))
            is_idle_at_first = outcome_from_scratch(frame.value) is frame.taken
            if is_by_index and (is_idle_at_first or is_restored(frame.value)):
                return frame.moment.place
        skips = (each for each in sources(inner.value) if as_op(each, "islice") or _skips(each))
        return inner.moment.place if self.loops[1:] and any(map(is_restored, skips)) else None

    def _assigns_rate(self, reshapes: bool) -> bool:
        """Whether the loop works the rate out afresh for each step, and will go on doing so."""
        parts = self.schedule.parts
        lines = (ast.unparse(write.moment.statement) for part in parts for write in part.writes)
        if any("initial_lr" in line for line in lines):
            return False
        are_fresh = all(map(self._is_assigned_afresh, parts))
        stays = not reshapes or rewritable_function(self.schedule, self.program.document.follow)
        return bool(parts and are_fresh and stays)

    def _is_assigned_afresh(self, part: Part) -> bool:
        moments = [write.moment for write in part.writes if self.use.during(write.moment)]
        if not moments or part.starts is not None:
            return False
        comes_first = moments[0].time < self.use.main.moment.time
        return part.lockstep or (comes_first and self.use.pace(moments) != "irregular")

    def _is_direct(self, load: Call) -> bool:
        """And not one of several loads that a loop makes."""
        own = load.moment.path[load.moment.shared_depth(self.use.start) :]
        is_repeated = any(frame.kind in ("loop", "turn") for frame in own)
        return not is_repeated and self.program.is_editable(load.moment.unit)

    def _can_be_replayed(self, part: Part) -> bool:
        return bool(part.scheduler and part.shape != "plateau" and part.pace in ("step", "epoch"))

    def _counts_itself(self, part: Part, gets_new: bool) -> bool:
        """Whether the scheduler's saved state says how far the run is, also for a new one."""
        if not (part.scheduler and self._can_be_replayed(part)) or (gets_new and not part.lockstep):
            return False
        is_torchs = part.scheduler.call.name.startswith(("torch.optim.", "transformers."))
        loads = loads_of(self.program, part.scheduler.root)
        are_plain = all(self._is_direct(load) and _is_statement(load) for load in loads)
        return (
            is_torchs and are_plain and bool(loads or catch_ups_of(self.program, [part.scheduler]))
        )

    def _ticks_done(self, pace: str) -> str | None:
        """From the loop's position if that is exact, and else from the optimizer's own count."""
        if pace != "step":
            return self._from_position(pace)
        skip, window = self._resumes_mid_epoch(), self.use.window(self.use.main.moment)
        is_exact = not (skip or (window and window.spans_epochs and self.loops[1:]))
        done, counted = self._from_position(pace), self._updates_done()
        if skip and not counted:
            raise Refusal(
                "cannot tell where a resumed run stands in the new schedule",
                skip,
                "it may resume in the middle of an epoch, and the optimizer counts no steps",
                "Save and load a scheduler's state with the optimizer's, and try again.",
            )
        goes_on = skip or turns_done(self.loops[0]) or self._has_restored_bound()
        return done if done and is_exact else (counted if goes_on else None) or done

    def _has_restored_bound(self) -> bool:
        """As in `while step < total`, where a checkpoint gives the step."""
        loop = self.loops[0]
        if not isinstance(loop.moment.statement, ast.While):
            return False
        return any(is_restored(counter.start) for counter in counters(loop.value))

    def _updates_done(self) -> str | None:
        name = self.editor.writer(self.loops[0].moment).name(self.use.optimizer.root)
        made = self.use.optimizer.call
        if not (name and made and made.short_name in _COUNTING):
            return None
        return f'max((int(state["step"]) for state in {name}.state.values()), default=0)'

    def _from_position(self, pace: str) -> str | None:
        done, window = turns_done(self.loops[0]), self.use.window(self.use.main.moment)
        if not done or self.loops[2:] or (pace == "epoch") > bool(self.loops[1:]):
            return None
        if pace == "epoch" or not (self.loops[1:] or window):
            return done
        try:
            length = self.training.length(self.use)
        except Refusal:
            return None
        each = length.per_epoch if self.loops[1:] else window and window.size
        writer = self.editor.writer(self.loops[0].moment, literals=True)
        code = writer.code(each) if each and length.exact else None
        if not code or writer.imports:
            return None
        return f" {'*' if self.loops[1:] else '//'} ".join(map(_operand, (done, code)))

    def _load_moments_only(self, load: Call) -> None:
        if not _keeps_groups(load) and load.receiver and (saved := _argument(load)):
            groups = f'{load.receiver.text}.state_dict()["param_groups"]'
            code = f'{{**{_operand(_source(load, saved))}, "param_groups": {groups}}}'
            self.editor.add(load.moment, Replace(load.moment.unit.span(saved), code))
            self.editor.before(load.moment, KEEPS_SETTINGS)
            self.editor.warn(
                load.place, "this load is changed, so that a resumed run has the new settings."
            )

    def _unload(self, part: Part, counts_itself: bool, reshapes: bool) -> None:
        if not part.scheduler:
            return
        for load in loads_of(self.program, part.scheduler.root):
            if counts_itself and load.receiver and (saved := _argument(load)):
                code = catch_up(load.receiver.text, f'{_source(load, saved)}["last_epoch"]')
                self.editor.replace_statement(load.moment, code)
            else:
                remove_call(self.editor, load.moment, load.node)
        is_outdated = reshapes and not counts_itself
        for step in catch_ups_of(self.program, [part.scheduler]) if is_outdated else ():
            loop = step.moment.unit.parents[step.moment.statement]
            assert isinstance(loop, ast.For)
            self.editor.add(step.moment, ReplaceStatements(step.moment.unit.span(loop)))


def _skips(root: Value) -> bool:
    return isinstance(root, Call) and root.short_name == "skip_first_batches"


def _may_start_late(loop: Frame) -> bool:
    index = index_of(loop)
    if not (index and turns_done(loop)):
        return False
    # A branch that today's arguments do not take counts too.
    hops = (hop for part in walk([index[1].start]) for hop in part.hops())
    arms = (arm for hop in hops if isinstance(hop, Choice) for arm in (hop.yes, hop.no))
    return any(each.number is None for each in (index[1].start, *arms))


def catch_up(scheduler: str, ticks: str) -> str:
    comment = "# A resumed run goes on from its place in the schedule."
    return f"{comment}\nfor _ in range({ticks}):\n    {scheduler}.step()"


def _argument(load: Call) -> ast.expr | None:
    return load.node.args[0] if isinstance(load.node, ast.Call) and load.node.args else None


def _source(load: Call, node: ast.expr) -> str:
    return load.moment.unit.text(node) if node.lineno == node.end_lineno else ast.unparse(node)


def _keeps_groups(load: Call) -> bool:
    saved = _argument(load)
    keys = saved.keys if isinstance(saved, ast.Dict) else []
    return any(isinstance(key, ast.Constant) and key.value == "param_groups" for key in keys)


def _is_statement(call: Call) -> bool:
    return isinstance(statement := call.moment.statement, ast.Expr) and statement.value is call.node


def _has_own_position(part: Part) -> bool:
    """A scheduler that is made with `last_epoch` needs the rates that the checkpoint holds."""
    made = as_call(part.scheduler.root) if part.scheduler else None
    return bool(made and (given := made.keywords.get("last_epoch")) and given.number != -1)


def _operand(code: str) -> str:
    is_atom = isinstance(
        ast.parse(code, mode="eval").body,
        ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant,
    )
    return code if is_atom else f"({code})"

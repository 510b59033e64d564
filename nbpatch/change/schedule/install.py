"""Putting a new schedule into a hand-written loop, and taking the old one out."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import compute
from nbpatch.analysis.values import Call, NewLiteral, Unknown, Value, as_call, as_op
from nbpatch.change.editor import Editor
from nbpatch.change.placement import (
    above_shared_epoch,
    after_update,
    pass_down,
    past_calls,
    past_schedulers,
    remove_call,
    span_of,
)
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.removal import binding, remove_helpers, target_of
from nbpatch.change.schedule.reschedule import first_that_works, rewritable_function
from nbpatch.change.schedule.source import ScheduleCode
from nbpatch.change.schedule.span import check_span
from nbpatch.change.schedule.ticks import replace_ticks
from nbpatch.edit.edits import ReplaceStatements
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.counts import Length
from nbpatch.training.loop.optimizer_use import OptimizerUse
from nbpatch.training.loop.schedules import rate_writes, schedulers_of, ticks_of
from nbpatch.training.loop.training_loop import TrainingLoop
from nbpatch.training.schedule.schedule import Schedule
from nbpatch.training.schedule.scheduler import Scheduler

PROGRESS_BARS = ("tqdm", "trange", "tnrange", "Progress")
KEPT_ATTRIBUTES = {
    *("step", "step_update", "get_last_lr", "get_lr", "state_dict", "load_state_dict"),
    *("optimizer", "last_epoch", "base_lrs", "_last_lr", "_step_count", "__class__"),
}


class LoopHost:
    """The schedule of one optimizer in a hand-written loop."""

    def __init__(self, training: TrainingLoop, use: OptimizerUse, schedule: Schedule) -> None:
        self.training, self.program = training, training.program
        self.use, self.schedule = use, schedule
        self._old = schedulers_of(self.program, use)

    @cached_property
    def _start(self) -> Moment:
        return above_shared_epoch(self.program, self.use)

    def length(self, request: Request) -> Length:
        if request.total:
            return Length(request.total, "given", exact=False)
        return self.training.length(self.use, request.tokens, request.seq_len)

    def replace_schedule(self, goal: Goal, editor: Editor) -> None:
        if rewritable_function(self.schedule, self.program.document.follow):
            return first_that_works(editor, [partial(self._rewrite_function, goal, editor)])
        old = self._old
        self._check_attributes()
        if goal.shape and goal.length:
            check_span(self.program, self.use, goal.length, editor)
        self._remove_writes(editor)
        bindings = [binding(self.program, each) for each in old if each.call.moment.live]
        point = bindings[-1] if bindings else None
        attempts: list[Callable[[], None]] = []
        starts = dict.fromkeys([*self._call_given(point), _above_with(self._start), self._start])
        for literals in (False, True):
            if point and point.time < self.use.start.time:
                attempts.append(partial(self._in_place, goal, editor, point, literals))
            for start in starts:
                attempts.append(partial(self._before_loop, goal, editor, point, start, literals))
        return first_that_works(editor, attempts)

    def _call_given(self, point: Moment | None) -> list[Moment]:
        """The call that trains, where the old scheduler was made outside it and handed in."""
        calls = (frame.moment for frame in self._start.path if frame.kind == "call")
        return [at for at in calls if point and at.scope is point.scope and at.time > point.end]

    def chain_warmup(self, warmup: Value, editor: Editor) -> None:
        def attempt(literals: bool) -> None:
            source = ScheduleCode(editor, self.schedule, self._start, literals)
            name = editor.fresh_name("warmup_scheduler")
            code = source.linear_warmup(warmup, name, self._optimizer(source))
            editor.before(self._start, f"{code}\n\n")
            self._step_after_updates(editor, name, None)

        first_that_works(editor, [partial(attempt, False), partial(attempt, True)])

    def _optimizer(self, source: ScheduleCode) -> str:
        """Its name; or the variable's, where a branch decides which optimizer that holds."""
        root, stepped = self.use.optimizer.root, self.use.main.optimizer
        if root.known is None:
            why, advice = f"`{stepped.text}` is None", "Make the optimizer, and try again."
            raise Refusal("there is no optimizer to schedule", root.place, why, advice)
        if isinstance(root, Unknown):
            raise Refusal(
                "cannot tell how long the optimizer trains",
                self.use.main.call.place,
                f"`{stepped.text}` is passed in by code that is not in this file",
                "Patch the file that calls this, with --follow.",
            )
        return source.writer.code(root) or source.writer.code(stepped) or source.code(root)

    def _rewrite_function(self, goal: Goal, editor: Editor) -> None:
        found = rewritable_function(self.schedule, self.program.document.follow)
        assert found and self.schedule.peak
        (returned, step), peak = found, self.schedule.peak
        function = returned.function.node
        assert isinstance(function, ast.FunctionDef)
        source = ScheduleCode(editor, self.schedule, returned.inside, literals=True)
        top = peak.values[0]
        if peak.scale != 1:
            number = (top.number or 0) * peak.scale
            top = NewLiteral(number, spell(number))
        body = source.body(goal, step, source.name(top, "peak_lr"))
        editor.require_imports(source.writer)
        code = "\n".join([*source.preamble, body])
        editor.add(
            returned.inside, ReplaceStatements(span_of(returned.inside, function.body), code)
        )

    def _in_place(self, goal: Goal, editor: Editor, point: Moment, literals: bool) -> None:
        source = ScheduleCode(editor, self.schedule, point, literals)
        optimizer = self._optimizer(source)
        function = remove_helpers(self.program, self._old, point, editor)
        code = source.lambda_scheduler(goal, target_of(point), optimizer, function)
        editor.replace_statement(point, f"\n{code}")
        self._step_after_updates(editor, target_of(point), point)

    def _before_loop(
        self, goal: Goal, editor: Editor, point: Moment | None, start: Moment, literals: bool
    ) -> None:
        source = ScheduleCode(editor, self.schedule, start, literals)
        optimizer = self._optimizer(source)
        old = [
            part.scheduler for part in self.schedule.parts if part.scheduler
        ] or self.schedule.idle
        name = source.writer.name(old[-1].root) if old else None
        function = ""
        if (
            point
            and point.scope is start.scope
            and not self._is_used_between(old, point.end, start.time)
        ):
            function = remove_helpers(self.program, self._old, point, editor)
            editor.replace_statement(point)
        elif old:
            editor.warn(
                old[-1].call.place, f"{old[-1].name} is no longer stepped, and can be removed."
            )
        slot = "" if old else self._waiting_parameter()
        names = self._names_after(optimizer)
        spent = names[0] if editor.repeats and self._holds_spent_scheduler(names[0]) else ""
        sites = [each.moment for each in self.use.sites]
        on_the_way = [*sites, *(frame.moment for site in sites for frame in site.path)]
        spent = spent or names[0] * editor.may_shadow(names[0], start, on_the_way)
        target = name or slot or spent or editor.fresh_name(*names, only_at=on_the_way)
        code = source.lambda_scheduler(goal, target, optimizer, function)
        if "\n" not in code and (sibling := self._scheduler_just_above(start)):
            editor.after(sibling, code)
        else:
            editor.before(start, f"\n{code}\n\n")
        if slot:
            for update, moment in after_update(self.use):
                pass_down(editor, start, moment, slot, update)
        else:
            self._step_after_updates(editor, target, start if name else None, replaces=True)

    def _scheduler_just_above(self, start: Moment) -> Moment | None:
        """The statement that makes another optimizer's scheduler."""
        block = start.unit.block(start.statement)
        above = block[: block.index(start.statement)][-1:]
        others = (each for use in self.training.uses for each in schedulers_of(self.program, use))
        made = (binding(self.program, each) for each in others if each not in self._old)
        return next((at for at in made if at and at.statement in above), None)

    def _names_after(self, optimizer: str) -> list[str]:
        """`opt_g` gets `scheduler_g`; among several, `opts.gen` gets `gen_scheduler`."""
        own = optimizer.split(".")[-1]
        alike, found = re.subn(r"(?i:optimi[sz]er|optim|opt)(?![a-z])", "scheduler", own)
        names = [alike] if found else [f"{own}_scheduler"] * (len(self.training.uses) > 1)
        return [*filter(str.isidentifier, names), "scheduler", "lr_scheduler"]

    def _holds_spent_scheduler(self, name: str) -> bool:
        """Whether a variable is free, as it holds the scheduler of a run that is over."""
        start = self._start
        held = start.scope.get(name, start.time)
        old = self.program.library.schedulers.get(held.root) if held else None
        if not old or any(moment.time > start.time for moment in old.read_at.values()):
            return False
        return not self._is_used_between([old], start.time, math.inf) and not any(
            self.use.during(moment) and target_of(moment) == name
            for moment, _ in self.program.trace.assignments
        )

    def _waiting_parameter(self) -> str:
        """The name in `if scheduler is not None: scheduler.step()`, where this run passes None."""
        ticks = [
            call
            for call in self.program.calls("step")
            if call.receiver and call.receiver.known is None and self.use.during(call.moment)
        ]
        names = {tick.receiver.text for tick in ticks if tick.receiver and not tick.arguments}
        if len(names) != 1 or not (name := names.pop()).isidentifier():
            return ""
        guarded = all(_only_tests(tick, self.use) for tick in ticks)
        moments = [replace(tick.moment, live=True) for tick in ticks]
        return name if guarded and self.use.in_lockstep(moments) else ""

    def _is_used_between(self, old: list[Scheduler], after: float, before: float) -> bool:
        roots = {each.root for each in old}
        assigned = [
            value for at, value in self.program.trace.assignments if after < at.time < before
        ]
        called = [call for call in self.program.trace.calls if after < call.time < before]
        used = [
            *assigned,
            *(each for call in called for each in (call.receiver, *call.arguments) if each),
        ]
        return any(roots.intersection(value.alternatives) for value in used)

    def _check_attributes(self) -> None:
        for scheduler in self._old:
            for name, moment in scheduler.read_at.items():
                in_itself = any(getattr(frame.value, "owner", None) for frame in moment.path)
                if name not in KEPT_ATTRIBUTES and not (
                    in_itself and scheduler.root is not scheduler.call
                ):
                    raise Refusal(
                        "the old scheduler cannot be replaced",
                        moment.place,
                        f"this uses its `{name}`, which the new one would not have",
                        "Remove that, and try again.",
                    )

    def _remove_writes(self, editor: Editor) -> None:
        for write in rate_writes(self.program, self.use):
            if write.moment.time > self.use.start.time:
                remove_call(editor, write.moment, write.moment.statement)
                editor.warn(
                    write.moment.place,
                    "the rate is no longer assigned by hand. The code that worked it out has no "
                    "effect, and a rate that it prints is not the real one.",
                )

    def _step_after_updates(
        self, editor: Editor, name: str, point: Moment | None, replaces: bool = False
    ) -> None:
        """Step `name` once after each update. `spot` is where it takes an old scheduler's place."""
        old = self._old if point or replaces else []
        ticks = ticks_of(self.program, old)
        held = (
            next((each.root for each in reversed(old) if each.call.moment.live), None)
            if point
            else None
        )
        prepared = held in self.program.library.prepared and not replaces
        if held and self._ticks_serve(ticks, held, prepared):
            return
        kind = f"torch.optim.lr_scheduler.{'LambdaLR' if point or replaces else 'LinearLR'}"
        steps: list[tuple[Moment, str]] = []
        for update, moment in after_update(self.use, self.training.uses):
            known = editor.writer(moment).name(held) if held else None
            if not known and moment.scope is not (point or self._start).scope:
                moment = past_calls(self.use, moment)
                known = editor.writer(moment).name(held) if held else None
            is_passed = not known and pass_down(
                editor, point or self._start, moment, name, update, kind
            )
            local = known or (name.rpartition(".")[2] if is_passed else name)
            tests = [f"{local} is not None"] if is_passed else _guards(ticks, local, moment)
            window = self.use.window(update.moment)
            if window and window.frame.kind == "with" and not prepared:
                accelerator = as_call(window.frame.value)
                assert accelerator and accelerator.receiver
                tests.append(f"{accelerator.receiver.text}.sync_gradients")
            step = f"{local}.step()"
            moment = past_schedulers(self.use, moment, self.training.uses)
            steps.append((moment, f"if {' and '.join(tests)}:\n    {step}" if tests else step))
        replace_ticks(ticks, steps, editor)

    def _ticks_serve(self, ticks: list[Call], held: Value, prepared: bool) -> bool:
        """Whether the calls that stepped the old scheduler are right for the new one."""
        live = [tick for tick in ticks if tick.moment.live]
        window = self.use.window(self.use.main.moment)
        if window and window.frame.kind == "with" and not prepared:
            return False
        are_plain = all(
            tick.short_name == "step"
            and not tick.arguments
            and tick.receiver
            and tick.receiver.root is held
            and not any(as_op(frame.value, "isinstance") for frame in tick.moment.path)
            for tick in live
        )
        comes_after = all(tick.time > self.use.live[0].call.time for tick in live)
        return are_plain and comes_after and self.use.in_lockstep([tick.moment for tick in live])


def _above_with(start: Moment) -> Moment:
    """A loop that is the first thing under `with tqdm(...)` is set up above that."""
    while start.path and (frame := start.path[-1]).kind == "with":
        statement = frame.moment.statement
        if not (isinstance(statement, ast.With) and statement.body[0] is start.statement):
            break
        if getattr(as_call(frame.value), "short_name", "") not in PROGRESS_BARS:
            break
        start = frame.moment
    return start


def _guards(ticks: list[Call], name: str, step: Moment) -> list[str]:
    """A function that could be called without a scheduler still can."""
    frames = (frame for tick in ticks for frame in tick.moment.path if frame not in step.path)
    tests = (frame.value.text for frame in frames if frame.moment.scope is step.scope)
    guards = [test for test in tests if test in (name, f"{name} is not None")]
    return guards[:1] if step.scope is not step.scope.module else []


def _only_tests(tick: Call, use: OptimizerUse) -> bool:
    """Whether nothing keeps a call from running but that its receiver is None."""
    assert tick.receiver
    shared = {frame for update in use.sites for frame in update.moment.path}
    own = [frame for frame in tick.moment.path if frame.kind == "branch" and frame not in shared]
    given = {tick.receiver.root: "a scheduler"}
    return all(
        compute(frame.value, given) in (True, "a scheduler") and frame.taken for frame in own
    )

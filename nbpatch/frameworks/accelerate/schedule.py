"""Schedules that are right on several processes.

`prepare` shortens a loader to one process's share, and makes a scheduler take a step for each
process at every update. So a prepared scheduler's counts are multiplied by the number of processes,
but for those taken from a loader that is still whole. Where that cannot be written, the scheduler
is made after `prepare` instead, and counts updates.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.operators import operate
from nbpatch.analysis.values import Const, NewLiteral, Op, Value, as_op
from nbpatch.change.editor import Editor
from nbpatch.change.schedule.auto_warmup import KEPT
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.install import LoopHost
from nbpatch.change.schedule.names import Inexpressible
from nbpatch.change.schedule.reschedule import Host, reschedule
from nbpatch.frameworks.accelerate.read import AcceleratedRun
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import WARMUP_STEPS
from nbpatch.training.processes import times_shared_out
from nbpatch.training.schedule.schedule import Part


class _CannotStay(Exception):
    """The scheduler cannot be made right where it is."""


class _InPlace(LoopHost):
    def _before_loop(
        self, goal: Goal, editor: Editor, point: Moment | None, start: Moment, literals: bool
    ) -> None:
        if literals:  # the last attempt
            raise _CannotStay
        raise Inexpressible(Const(None))


class _AfterPrepare(LoopHost):
    def _in_place(self, goal: Goal, editor: Editor, point: Moment, literals: bool) -> None:
        raise Inexpressible(Const(None))


def reschedule_for_processes(
    run: AcceleratedRun, host: Host, request: Request, editor: Editor
) -> Goal:
    assert isinstance(host, LoopHost) and run.loop.accelerator
    schedule = host.schedule
    part = (schedule.decay if request.changes_decay else schedule.warming) or schedule.parts[0]
    can_chain = all(each.is_chainable for each in schedule.parts) and schedule.decay
    if not part.scheduler or (can_chain and not (request.changes_decay or schedule.warming)):
        return reschedule(host, request, editor)
    made = part.scheduler.call.moment
    if not run.is_stepped_for_each_process(part.scheduler.root):
        if not _counts_whole_loader(run, host, request, made):
            return reschedule(host, request, editor)
    elif editor.writer(made).name(run.loop.accelerator):
        mark, restate = editor.mark(), partial(_in_schedulers_steps, run, request, made)
        with suppress(_CannotStay):
            in_place = _InPlace(host.training, host.use, schedule)
            return reschedule(in_place, replace(request, restate=restate), editor)
        editor.take_back(mark)
    return _make_after_prepare(host, part, request, editor)


def _is_of_whole_loader(run: AcceleratedRun, count: Value, at: Moment) -> bool:
    return any(time > at.time for time in times_shared_out(run.program, count))


def _counts_whole_loader(run: AcceleratedRun, host: LoopHost, request: Request, at: Moment) -> bool:
    """Whether the run's length is needed, and would come out too long if it were taken here."""
    if request.changes_decay or not isinstance(request.warmup, NewLiteral):
        with suppress(Refusal):
            return _is_of_whole_loader(run, host.length(request).steps, at)
    return False


def _in_schedulers_steps(run: AcceleratedRun, request: Request, at: Moment, goal: Goal) -> None:
    assert run.loop.accelerator
    processes = Op("attr", (run.loop.accelerator, Const("num_processes")))

    def restated(count: Value) -> Value:
        if not _is_of_whole_loader(run, count, at):
            return operate("Mult", count, processes) if count.number != 0 else count
        least = as_op(count, "min")
        return operate("min", *map(restated, least.operands)) if least else count

    length, is_asked = goal.length, isinstance(request.warmup, NewLiteral)
    is_whole = length and _is_of_whole_loader(run, length.steps, at)
    is_new = request.warmup and goal.details.get(WARMUP_STEPS) != KEPT
    # A number that was worked out as a share of the whole loader is in these steps already.
    if goal.warmup and is_new and (is_asked or not is_whole or isinstance(goal.warmup, Op)):
        goal.warmup = restated(goal.warmup)
    own = (part.readable.length for each in run.schedules for part in each.parts if part.readable)
    if length and not (length.steps in [knob.value for knob in own if knob] and not length.exact):
        goal.length = replace(length, steps=restated(length.steps))


def _make_after_prepare(host: LoopHost, part: Part, request: Request, editor: Editor) -> Goal:
    schedule = host.schedule
    shape = request.shape or (schedule.decay.shape if schedule.decay else "constant")
    if shape not in ("cosine", "linear", "constant"):
        raise Refusal(
            "cannot make this schedule right for several processes",
            part.place,
            "it is made before accelerate knows how many there are",
            "Replace the schedule as well, with fix-stuck-loss or cosine-decay.",
        )
    # It does not move once for each update, so new numbers in it would not do.
    stale = replace(schedule, parts=[replace(each, lockstep=False) for each in schedule.parts])
    anew = _AfterPrepare(host.training, host.use, stale)
    return reschedule(anew, replace(request, shape=shape), editor)

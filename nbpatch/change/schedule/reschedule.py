"""Changing a schedule: retune the one that is there if that is enough, and else replace it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Protocol

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.numeric import counters, same, sources, walk
from nbpatch.analysis.operators import PURE, operate
from nbpatch.analysis.values import Const, NewLiteral, Op, Returned, Table, Value, as_op
from nbpatch.change.editor import Editor
from nbpatch.change.schedule.goal import Goal, Request, check_warmup, resolve
from nbpatch.change.schedule.names import Inexpressible
from nbpatch.change.schedule.retune import is_met, retune, retune_warmup
from nbpatch.change.schedule.stale import warn_of_old_words
from nbpatch.edit.edits import AddEntry
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.counts import Length
from nbpatch.training.schedule.schedule import Part, Schedule, one_cycle_length

MIDDLE_MOMENTUM = 0.9  # of OneCycleLR's cycle


class Host(Protocol):
    """The code that holds a schedule and steps it."""

    schedule: Schedule

    def length(self, request: Request) -> Length: ...

    def replace_schedule(self, goal: Goal, editor: Editor) -> None: ...

    def chain_warmup(self, warmup: Value, editor: Editor) -> None: ...


def reschedule(host: Host, request: Request, editor: Editor, done: Iterable[Schedule] = ()) -> Goal:
    """`done` are the schedules of the run's other optimizers that are as requested already."""
    schedule = host.schedule
    if escape := schedule.escape or schedule.restart:
        raise Refusal(
            "cannot tell what sets the rate",
            escape.place,
            escape.reason,
            "Change the schedule there by hand, or patch the file that holds that code.",
        )
    goal = resolve(request, schedule, lambda: host.length(request))
    if not request.changes_decay and schedule.decay:
        assert goal.warmup
        _change_warmup(host, goal.warmup, editor)
    elif not retune(schedule, goal, editor):
        for factor in filter(None, (part.group_factor for part in schedule.parts)):
            raise Refusal(
                "cannot replace a schedule that scales each group",
                factor.place,
                f"`{factor.text}` would be lost",
                "Give each group its own lr where the optimizer is made.",
            )
        _keep_momentum(schedule, editor)
        if not request.sets_peak:
            _keep_peak(schedule, editor)
        for other in done:
            scheduler = other.parts[0].scheduler if other.parts else None
            if scheduler and is_met(other, goal, editor):
                goal.function = scheduler.argument("lr_lambda")
        host.replace_schedule(goal, editor)
        warn_of_old_words(schedule, goal.shape, editor)
    return goal


def _change_warmup(host: Host, warmup: Value, editor: Editor) -> None:
    schedule = host.schedule
    part = schedule.warming or schedule.decay
    assert part
    if retune_warmup(schedule, warmup, editor) or (warmup.number == 0 and not schedule.warming):
        return None
    if part.shape == "onecycle" and part.pace == "step" and _set_one_cycle(part, warmup, editor):
        return None
    if not (schedule.warming or schedule.obscure):
        if goal := _with_own_decay(schedule, warmup):
            return host.replace_schedule(goal, editor)
        if all(each.is_chainable for each in schedule.parts):
            return host.chain_warmup(warmup, editor)
        if part.lockstep and _multiply_by_ramp(part, warmup, editor):
            return None
    name = part.scheduler.name if part.scheduler else "this code"
    raise Refusal(
        "cannot give this schedule a warmup in optimizer steps",
        part.place,
        f"{name} sets the rate outright, and has no ramp that counts optimizer steps",
        "Replace the schedule as well, with fix-stuck-loss or cosine-decay.",
    )


def _with_own_decay(schedule: Schedule, warmup: Value) -> Goal | None:
    """A plain decay that a function gives is written afresh, to start where the warmup ends."""
    part, floor = schedule.parts[0], schedule.floor().value
    is_function = (
        part.scheduler.name == "LambdaLR" if part.scheduler else rewritable_function(schedule)
    )
    knob = part.readable.length if part.readable and part.lockstep and is_function else None
    if not (knob and isinstance(floor, float)) or schedule.parts[1:] or part.group_factor:
        return None
    if not schedule.peak or schedule.peak.scale != 1:
        return None
    check_warmup(schedule.sizes.number(warmup), schedule.sizes.number(knob.value))
    length = Length(knob.value, "the schedule's own length")
    return Goal(part.shape, warmup, NewLiteral(floor, spell(floor), "min_lr_ratio"), length)


def _set_one_cycle(part: Part, warmup: Value, editor: Editor) -> bool:
    assert part.scheduler
    share, total = part.scheduler.argument("pct_start"), one_cycle_length(part.scheduler)
    if not (share and total and part.ramp and warmup.number != 0):
        return False
    return same(part.ramp, warmup) or editor.try_set(
        share, operate("Div", _bare(warmup), total), ()
    )


def _multiply_by_ramp(part: Part, warmup: Value, editor: Editor) -> bool:
    if len(part.writes) == 1 and part.curve:
        value, step = part.writes[0].value, part.curve.step
    elif part.scheduler and (function := part.scheduler.argument("lr_lambda")):
        value, step = function, None
    else:
        return False
    if not (value.moment and isinstance(value.node, ast.expr)):
        return False
    writer = editor.writer(value.moment)
    steps, count = writer.code(_bare(warmup)), writer.code(step) if step else "step"
    if not (steps and count) or isinstance(value.root, Table):
        return False
    ramp = f"min(1.0, ({count} + 1) / {steps if warmup.number else f'max(1, {steps})'})"
    old = value.text if isinstance(value.node, ast.Name | ast.Call) else f"({value.text})"
    editor.require_imports(writer)
    editor.replace(value, f"{old} * {ramp}" if step else f"lambda step: {old}(step) * {ramp}")
    return True


def _bare(value: Value) -> Value:
    return NewLiteral(value.known, value.text) if isinstance(value, NewLiteral) else value


def _keep_peak(schedule: Schedule, editor: Editor) -> None:
    """A new scheduler starts from the optimizer's own rate, which has to be the old peak."""
    if not schedule.parts:
        return
    peak, rates = schedule.peak, schedule.optimizer.option("lr")
    if not peak or (schedule.lr().status == "unknown" and peak.scale != 1):
        raise Refusal(
            "cannot tell the peak rate, to keep it",
            schedule.parts[0].place,
            schedule.lr().reason,
            "Write the schedule as a peak rate times a factor.",
        )
    function = rewritable_function(schedule, editor.program.document.follow)
    if function or (peak.scale == 1 and peak.values == schedule.base_rates):
        return
    groups = schedule.optimizer.groups
    tops = peak.values if len(peak.values) == len(rates) else peak.values[:1] * len(rates)
    for group, rate, top in zip(groups, rates, tops, strict=True):
        if peak.scale == 1 and same(rate, top):
            continue
        number = (top.number or 0) * peak.scale
        literal = NewLiteral(number, top.root.text if peak.scale == 1 else spell(number))
        if number and len({each.root for each in tops}) > 1 and rates.count(rate) > 1:
            assert group and group.moment and isinstance(group.node, ast.expr)
            editor.add(
                group.moment, AddEntry(group.moment.unit.span(group.node), "lr", literal.text)
            )
        elif peak.scale != 1 or not editor.try_set(rate, top, rates):
            if not number:
                raise Refusal(
                    "cannot give the optimizer the schedule's peak",
                    top.place,
                    f"`{top.text or 'the peak'}` has no name where the optimizer is made",
                    "Pass it to the optimizer as lr.",
                )
            editor.set(rate, literal, rates)


def _keep_momentum(schedule: Schedule, editor: Editor) -> None:
    """A cyclic scheduler gives SGD a momentum of its own, which would go with it."""
    for scheduler in (part.scheduler for part in schedule.parts if part.scheduler):
        call = scheduler.call
        cycles = scheduler.kind.peak and call.argument_or("cycle_momentum", None, True).known
        for momentum in schedule.optimizer.option("momentum") if cycles else ():
            if momentum.number is not None and abs(momentum.number - MIDDLE_MOMENTUM) > 0.051:
                editor.set(momentum, NewLiteral(MIDDLE_MOMENTUM, spell(MIDDLE_MOMENTUM)))
                editor.warn(
                    call.place,
                    f"{scheduler.name} also cycled the momentum. The optimizer now has "
                    f"{MIDDLE_MOMENTUM} throughout.",
                )


def rewritable_function(schedule: Schedule, follow: bool = False) -> tuple[Returned, str] | None:
    """The function that gives a rate assigned by hand at each step, and its step parameter."""
    part = schedule.parts[0] if len(schedule.parts) == 1 else None
    if not (part and part.lockstep and schedule.peak and len(part.writes) == 1):
        return None
    for hop in part.writes[0].value.hops():
        if isinstance(hop, Returned) and isinstance(hop.function.node, ast.FunctionDef):
            given = hop.inside.scope.items(hop.inside.time)
            steps = [(str(name), value) for name, value in given if counters(value)]
            parts = walk(value for _, value in steps)
            if len(steps) != 1 or any(as_op(each, "Div") and counters(each) for each in parts):
                return None  # a share of the run or of an epoch is no step
            return (hop, steps[0][0]) if follow or not hop.inside.unit.module else None
    return None


def _is_whole(root: Value) -> bool:
    return not (isinstance(root, Op) and (root.name in PURE or root.name == "len"))


def first_that_works(editor: Editor, attempts: Iterable[Callable[[], None]]) -> None:
    """Try one place after another, until the schedule's inputs have names at one of them."""
    missing: Value = Const(None)
    for attempt in attempts:
        mark = editor.mark()
        try:
            return attempt()
        except Inexpressible as failure:
            editor.take_back(mark)
            missing = failure.value
    nameless = (part for part in reversed(list(sources(missing, _is_whole))) if _is_whole(part))
    parts = [part for part in nameless if part.place and part.number is None] or [missing]
    raise Refusal(
        "cannot write the schedule in the names that exist before the loop",
        parts[0].place,
        f"`{parts[0].text or 'its data'}` has no name there",
        "Give it one; or, if it is the data, give the length with --set total_steps=N.",
    )

"""Finding the schedule of a hand-written loop: stepped schedulers, and rates assigned by hand."""

from __future__ import annotations

import ast
import re
from functools import reduce

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import counters, same, sources, unknown_leaves, walk
from nbpatch.analysis.operators import choose, operate, truth
from nbpatch.analysis.trace import Write
from nbpatch.analysis.values import UNKNOWN, Call, Counter, Instance, Table, Unknown, Value, as_op
from nbpatch.training.known.functions import only_reports
from nbpatch.training.loop.counts import UnboundedLoop, initial_value
from nbpatch.training.loop.gate import gate_of
from nbpatch.training.loop.optimizer_use import OptimizerUse, increments
from nbpatch.training.loop.turns import TurnCounter
from nbpatch.training.program import Program
from nbpatch.training.schedule.curve import LENGTH_STAND_IN, Curve, spellings_of
from nbpatch.training.schedule.schedule import Pace, Part, Schedule, handed_over
from nbpatch.training.schedule.scheduler import Scheduler
from nbpatch.training.setting import Setting, unknown

SETS_THE_RATE = re.compile(r"(?!get_)\w*(?:lr|learning_rate)\w*")


def schedulers_of(program: Program, use: OptimizerUse) -> list[Scheduler]:
    """The optimizer's schedulers, without those that are part of another."""
    all_ = [
        each for each in program.library.schedulers.values() if use.optimizer in each.optimizers
    ]
    children = {child for each in all_ for child in each.children}
    return [each for each in all_ if each not in children]


def ticks_of(program: Program, schedulers: list[Scheduler]) -> list[Call]:
    return [call for call in _steps_of(program, schedulers) if not _catches_up(call)]


def catch_ups_of(program: Program, schedulers: list[Scheduler]) -> list[Call]:
    """Steps as in `for _ in range(done): scheduler.step()`, by which a resumed run catches up."""
    return [call for call in _steps_of(program, schedulers) if _catches_up(call)]


def _catches_up(step: Call) -> bool:
    match [loop.moment.statement for loop in step.moment.loops]:
        case [*_, ast.For(ast.Name("_"), ast.Call(ast.Name("range")), [only])]:
            return only is step.moment.statement
    return False


def _steps_of(program: Program, schedulers: list[Scheduler]) -> list[Call]:
    roots = {each.root for each in schedulers}
    return [
        call
        for call in program.calls("step", "step_update")
        if call.receiver and roots.intersection(call.receiver.alternatives)
    ]


def rate_writes(program: Program, use: OptimizerUse) -> list[Write]:
    return [
        write
        for write in program.trace.writes
        if write.key == "lr" and use.optimizer in program.library.group_owners(write.owner)
    ]


def read_schedule(program: Program, use: OptimizerUse) -> Schedule:
    schedule = Schedule(use.optimizer, program.sizes)
    writes = [write for write in rate_writes(program, use) if write.moment.live]
    by_hand = [write for write in writes if use.during(write.moment)]
    if by_hand:
        schedule.parts.append(_by_hand(program, use, by_hand, schedule))
    for scheduler in schedulers_of(program, use):
        moments = [tick.moment for tick in ticks_of(program, [scheduler])]
        pace = use.pace(moments)
        if pace != "never":
            if scheduler.root in program.library.prepared and pace == "batch":
                pace = "step"  # accelerate holds it back until the gradients are in
            schedule.parts.append(Part.of(scheduler, pace, use.in_lockstep(moments)))
        elif scheduler.call.moment.live and not by_hand:
            schedule.idle.append(scheduler)
    for part in schedule.parts:
        _note_late_start(program, use, part)
    for write in writes:
        _note_write_between_loops(schedule, use, write)
    _note_new_optimizers(program, use, schedule)
    schedule.escape = schedule.escape or _wraps_others(program, use) or _escape(program, use)
    return schedule


def _note_late_start(program: Program, use: OptimizerUse, part: Part) -> None:
    """A schedule may move on through first turns that take no step, and be past its top by then."""
    curve, loops = part.curve, use.loops(use.main.moment)
    ticks = ticks_of(program, [part.scheduler]) if part.scheduler else part.writes
    for threshold in gate_of(program, use, use.main).thresholds:
        counter, turns = threshold.counter, threshold.count.number
        if threshold.is_cap or not turns or counter.loop is not loops[0]:
            continue
        firsts: dict[Value, object] = {
            each: (initial_value(each.start).number or 0) + turns * (each is counter)
            for each in (counters(curve.step) if curve else ())
        }
        if curve and counter in firsts:
            lengths = (each for each in walk([curve.step]) if as_op(each, "len"))
            curve.first_update = firsts | dict.fromkeys(lengths, LENGTH_STAND_IN)
        elif all(threshold.frame in tick.moment.path for tick in ticks):
            continue  # it waits too
        elif curve and part.scheduler and part.pace == _turn_pace(loops, counter):
            curve.first_update = {curve.step: turns}
        elif not curve and part.is_chainable:
            part.runs_ahead = True


def _turn_pace(loops: tuple[Frame, ...], counter: Counter) -> Pace:
    """That of something which happens each time that a counter of the outermost loop goes up."""
    depths = {
        len(moment.loops) - len(loops[0].moment.loops) for moment in increments(counter) or ()
    }
    return "batch" if depths == {len(loops)} else "epoch" if depths == {len(loops) - 1} else "never"


def _note_write_between_loops(schedule: Schedule, use: OptimizerUse, write: Write) -> None:
    moment, start = write.moment, use.start
    if moment.time < start.time:
        depth = moment.shared_depth(start)
        is_sure = all(frame.kind != "branch" or truth(frame.value) for frame in moment.path[depth:])
        schedule.presets = [write.value, *([] if is_sure else schedule.base_rates)]
    elif not use.during(moment) and moment.time < use.live[-1].call.time:
        starts = [] if _compounds(write) else [write.value]
        schedule.parts.append(Part(moment.place, "irregular", False, None, "step", starts=starts))


def _note_new_optimizers(program: Program, use: OptimizerUse, schedule: Schedule) -> None:
    """As in `if epoch == 10: optimizer = Adam(..., lr=1e-4)`, which is a schedule by hand."""
    known = program.library.optimizers.values()
    made = {each.root: each for each in known if each.root.moment and use.during(each.root.moment)}
    for at, value in program.trace.assignments if made else ():
        new = made.get(value.root, use.optimizer) if at.live else use.optimizer
        targets = getattr(at.statement, "targets", ()) if new is not use.optimizer else ()
        held = filter(None, map(CodeWriter(at).resolve, targets)) if targets else ()
        if any(use.optimizer.root in each.alternatives for each in held):
            schedule.restart = unknown("the loop replaces its optimizer here", at.place)
            origins = {rate.root for rate in schedule.base_rates}
            if any(origins.isdisjoint(walk([rate])) for rate in new.option("lr")):
                schedule.escape = schedule.restart


def _wraps_others(program: Program, use: OptimizerUse) -> Setting | None:
    """An optimizer that steps others, and keeps groups of its own, has rates that train nothing."""
    root = use.optimizer.root
    if not isinstance(root, Instance) or root.store.get("param_groups"):
        return None
    held = (part for each in root.store.current.values() for part in sources(each, _is_object))
    if any(part is not root and program.library.optimizers_in(part) for part in held):
        return unknown(
            f"{use.optimizer.name} steps other optimizers, at their own rates", root.place
        )
    return None


def _is_object(root: Value) -> bool:
    return not isinstance(root, Table)


def _escape(program: Program, use: OptimizerUse) -> Setting | None:
    """External code that may set the rate: it has the optimizer, or is stepped beside it."""
    library = program.library
    updates = {update.call for update in use.updates}
    for call in program.between(use.start.time, use.end):
        if not (call.moment.live and use.during(call.moment)) or call in updates:
            continue
        is_known = call in library.schedulers or call.short_name in ("unscale_", "state_dict")
        if _is_handed(program, use, call) and not (is_known or only_reports(call)):
            return handed_over(call)
        sets_rate = SETS_THE_RATE.fullmatch(call.short_name)
        if sets_rate and use.optimizer in library.optimizers_in(call.receiver):
            return unknown(f"`{call.callee.text}` may set it, and is external", call.place)
        stepped = call.receiver if call.short_name == "step" and not call.args else None
        if stepped and not library.optimizers_in(stepped):
            makers = [root for root in stepped.alternatives if root not in library.schedulers]
            if any(_may_schedule(maker, use, program) for maker in makers):
                return unknown(f"`{stepped.text}` is stepped, and is external", call.place)
    return None


def _is_handed(program: Program, use: OptimizerUse, call: Call) -> bool:
    """Whether a call is given the optimizer, or its groups."""
    owns = program.library.optimizers_in
    for given in call.arguments:
        read = as_op(given, "attr")
        owner = read.operands[0] if read and read.operands[1].known == "param_groups" else None
        if use.optimizer in owns(given) or (owner and use.optimizer in owns(owner)):
            return True
    return False


def _may_schedule(maker: Value, use: OptimizerUse, program: Program) -> bool:
    if isinstance(maker, Call):
        held = (program.library.optimizers_in(each) for each in maker.arguments)
        return any(use.optimizer in optimizers for optimizers in held)
    return maker.known is not None and (isinstance(maker, Unknown) or not use.optimizer.kind)


def _by_hand(program: Program, use: OptimizerUse, writes: list[Write], schedule: Schedule) -> Part:
    part = Part(writes[0].moment.place, "irregular", False, None, writes=writes)
    rate = max(schedule.base_rates, key=lambda each: each.number or 0)
    for write in _less_repeats(use, writes):
        tests = _conditions(use, write.moment)
        test = reduce(lambda first, second: choose(first, second, first), tests) if tests else None
        rate = choose(test, write.value, rate) if test else write.value
    running = [each for write in writes for each in counters(write.value) if _shrinks(each)]
    if running or any(map(_compounds, writes)):
        part.stated_shape = "step" if _conditions(use, writes[0].moment) else "other"
        part.starts = [counter.start for counter in running]
        return part
    picked = [as_op(write.owner, "item") for write in writes]
    indices = {each.operands[1].known for each in picked if each}
    if all(picked) and UNKNOWN not in indices and len(indices) < len(use.optimizer.groups):
        schedule.escape = unknown("the rate is assigned to some groups only", part.place)
        part.stated_shape = "unknown"
        return part
    leaves = [group[0] for group in unknown_leaves([rate]).values()]
    hidden = (each for leaf in leaves if not isinstance(leaf, Counter) for each in sources(leaf))
    step = _step_of(rate)
    if any(isinstance(each, Counter | Call) and _varies(each, use) for each in hidden) or (
        counters(rate) and not step
    ):
        part.stated_shape = "unknown"
        lengths_only = all(isinstance(each, Counter) or as_op(each, "len") for each in leaves)
        part.outlines = [Curve(rate, step)] if step and lengths_only else []
    elif step:
        counter = max(counters(step), key=lambda each: each.loop.moment.time)
        first = initial_value(counter.start).number if step is counter else 0
        part.curve = Curve(rate, step, int(first or 0))
        part.pace = _pace_of(use, step, counter)
        # The rate has to be in place before each update, the first one too.
        in_time = all(write.moment.time < use.main.call.time for write in writes)
        each_step = use.pace([write.moment for write in writes]) != "epoch"
        is_even = step is counter or not _jumps_between_epochs(program, use, step, counter)
        part.lockstep = part.pace == "step" and in_time and each_step and is_even
    else:
        part.curve = Curve(rate, Unknown(""))
    if len(indices - {UNKNOWN}) > 1 and len({write.value.root for write in writes}) > 1:
        # Each group has a formula of its own.
        part.outlines = [Curve(each.value, _step_of(each.value) or Unknown("")) for each in writes]
    return part


def _jumps_between_epochs(program: Program, use: OptimizerUse, step: Value, inner: Counter) -> bool:
    """Whether the `n` of `epoch * n + i` may differ from the turns that an epoch takes."""
    try:
        turns = TurnCounter(program, use).turns(inner.loop, use.main)
    except UnboundedLoop:
        return False  # the formula is all that tells
    products = filter(None, (as_op(part, "Mult") for part in walk([step]) if counters(part)))
    strides = [each for product in products for each in product.operands if not counters(each)]
    count = program.sizes.number(turns)
    return bool(strides) and not any(
        same(each, turns) or (count and program.sizes.number(each) == count) for each in strides
    )


def _less_repeats(use: OptimizerUse, writes: list[Write]) -> list[Write]:
    """A later stage with the same formula goes on along the first one's curve."""
    stage = use.loops(writes[0].moment)[:1]
    first = [write for write in writes if use.loops(write.moment)[:1] == stage]
    formulas = {write.value.text for write in first}
    return first if all(write.value.text in formulas for write in writes) else writes


def _pace_of(use: OptimizerUse, step: Value, counter: Counter) -> Pace:
    moments, outermost = increments(counter), use.loops(use.main.moment)[0]
    restarts = step is counter and counter.loop.moment.time > outermost.moment.time
    return use.pace(moments) if moments and not restarts else "irregular"


def _shrinks(counter: Counter) -> bool:
    """`lr /= 3`: a variable that carries the rate from one turn to the next."""
    return bool(counter.ticks) and all(as_op(new, "Mult", "Div") for _, new in counter.ticks)


def _varies(source: Value, use: OptimizerUse) -> bool:
    moment = source.loop.moment if isinstance(source, Counter) else source.moment
    return bool(
        moment
        and moment.time >= use.start.time
        and (isinstance(source, Counter) or use.during(moment))
    )


def _conditions(use: OptimizerUse, moment: Moment) -> list[Value]:
    """The tests on the step or the epoch under which a rate is assigned."""
    shared = {frame for update in use.sites for frame in update.moment.path}
    return [
        frame.value if frame.taken else operate("Not", frame.value)
        for frame in moment.path
        if frame.kind == "branch" and frame not in shared and counters(frame.value)
    ]


def _compounds(write: Write) -> bool:
    """`group["lr"] *= 0.5`: each rate is made from the one before."""
    statement = write.moment.statement
    if isinstance(statement, ast.AugAssign):
        return True
    target = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
    read = (part.node for part in walk([write.value]) if isinstance(part.node, ast.Subscript))
    return any(ast.unparse(node) == target for node in read)


def _step_of(rate: Value) -> Value | None:
    """The counter that a rate follows, or the sum that joins two: `epoch * len(loader) + i`."""
    found = counters(rate)
    if len(found) == 1:
        return found[0]
    sums = [
        part for part in walk([rate]) if part is as_op(part, "Add") and len(counters(part)) == 2
    ]
    for joined in reversed(sums):
        outside = walk([rate], stop_at=spellings_of(joined, rate))
        if not any(isinstance(part, Counter) for part in outside):
            return joined
    return None

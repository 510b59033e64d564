"""Findings on how gradients reach parameters, and on what is done to them before a step."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.model.wording import counted
from nbpatch.validate.judge.phrases import listed
from nbpatch.validate.observations import ObservedClip
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding

# In fewer steps than this, a parameter may simply not have had its turn.
_FEWEST_STEPS = 5
# A limit of this share of the scale, or more, is meant for scaled gradients.
_SCALED_LIMIT = 0.1


def no_gradient(record: Record) -> Iterator[Finding]:
    for optimizer in record.optimizers:
        steps = record.steps_of(optimizer)
        if len(steps) < _FEWEST_STEPS and not record.ran_to_its_end(optimizer):
            continue
        starved = [p for p in record.starved if p.optimizer == optimizer.number]
        starved = [p for p in starved if not (p.spare_part or p.never_called)]
        over = counted(len(steps), "step")
        if starved:
            if all(parameter.in_graph for parameter in starved):
                advice = "Look for a zero_grad() between backward() and the step."
            elif not any(step.backwards for step in steps):
                advice = "backward() is never called."
            else:
                advice = "Look for a detach(), no_grad() or unused output, or freeze them."
            names = listed([parameter.name for parameter in starved])
            message = f"In {over}, {optimizer.name} never had a gradient for {names}. {advice}"
            yield Finding("no-gradient", message, None, optimizer.place)
        elif steps and all(s.grad_norm == 0 and s.loss != 0 and not s.replayed for s in steps):
            message = (
                f"Every gradient of {optimizer.name} was 0 at each of {over}. Look for a "
                "zero_grad() between backward() and the step, or a loss that is constant."
            )
            yield Finding("no-gradient", message, None, steps[0].place)


def not_in_optimizer(record: Record) -> Iterator[Finding]:
    if len(record.steps) < 2:  # a parameter that is updated by hand has not moved yet
        return
    outsiders = [p for p in record.outsiders if not (p.moved or p.fixed)]
    for idle in dict.fromkeys(parameter.idle_optimizer for parameter in outsiders):
        names = listed([p.name for p in outsiders if p.idle_optimizer == idle])
        if idle:
            message = (
                f"Gradients reach {names}, but the optimizer that holds them is never stepped."
            )
        else:
            message = (
                f"Gradients reach {names}, but no optimizer holds them. Build the optimizer once "
                "the model is complete, or freeze them with requires_grad_(False)."
            )
        yield Finding("not-in-optimizer", message, None, idle or record.optimizers[0].place)


def gradients_not_cleared(record: Record) -> Iterator[Finding]:
    for optimizer in record.optimizers:
        steps = record.steps_of(optimizer)
        carried = [step for step in steps if step.carried]
        # Once is the seam between two loops, of which one clears before and the other after.
        if len(carried) > 1 or (carried and len(steps) == 2):
            message = (
                f"At {len(carried)} of {counted(len(steps), 'step')}, the last step's gradients "
                f"were still in {listed(carried[0].carried)}. Call zero_grad() once for each step."
            )
            yield Finding("gradients-not-cleared", message, carried[0].step, carried[0].place)


def clips_scaled(clip: ObservedClip) -> bool:
    return clip.scale > 1 and clip.limit < _SCALED_LIMIT * clip.scale


def clip_before_unscale(record: Record) -> Iterator[Finding]:
    for step in record.steps:
        for clip in filter(clips_scaled, step.clips):
            message = (
                f"Gradients were clipped to {clip.limit:g} while multiplied by {clip.scale:g}, so "
                f"the true limit is {clip.limit / clip.scale:.2g}. "
                "Call scaler.unscale_(optimizer) before the clip."
            )
            yield Finding("clip-before-unscale", message, step.step, clip.place, "clip-grad-norm")
            return


def gradient_notes(record: Record) -> Iterator[str]:
    if spare := [parameter.name for parameter in record.starved if parameter.spare_part]:
        yield f"These parts of a library's model are unused, and get no gradient: {listed(spare)}."
    if unused := [p.name for p in record.starved if p.never_called and not p.spare_part]:
        yield f"The model never uses these, so they get no gradient: {listed(unused)}."
    if fixed := [p.name for p in record.outsiders if p.fixed and not p.moved]:
        yield (
            f"A model in eval mode that no optimizer trains gets gradients: {listed(fixed)}. "
            "Freezing it would save time and memory."
        )
    if skipped := sum(step.skipped for step in record.steps):
        yield f"The scaler skipped {counted(skipped, 'step')} whose gradients overflowed."

"""Every check, and the calls that run them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from nbpatch.faults import gradients, labels, layers, modes, parameters, predictions, rates
from nbpatch.faults.code import Code
from nbpatch.faults.fault import OUTDATED, Fault
from nbpatch.faults.flow import Flow
from nbpatch.faults.losses import LossCall, trained_losses
from nbpatch.faults.optimizer_steps import OptimizerStep, optimizer_steps
from nbpatch.faults.symptoms import cell_of, symptoms
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.notebook.outputs import why_outdated
from nbpatch.training.program import Program
from nbpatch.training.run import Run

SYMPTOMS = ("non-finite", "loss-stuck")
# The likeliest to stall a run come first within each table.
OF_A_STEP: tuple[Callable[[Flow, OptimizerStep], Iterable[Fault]], ...] = (
    gradients.cleared_too_early,
    gradients.cut_from_the_graph,
    parameters.made_after_the_optimizer,
    parameters.half_precision_adam,
    gradients.last_batch_only,
    gradients.never_cleared,
    modes.left_in_eval_mode,
)
OF_A_LOSS: tuple[Callable[[Flow, Run, LossCall], Iterable[Fault]], ...] = (
    predictions.wrong_outputs,
    layers.time_first_layers,
    layers.linear_stack,
)
OF_A_RUN: tuple[Callable[[Flow, Run], Iterable[Fault]], ...] = (
    rates.zero_rate,
    labels.shifted_twice,
    parameters.unregistered_layers,
    rates.idle_schedulers,
    rates.hasty_schedulers,
    rates.long_warmup,
    rates.scaled_clipping,
)


def faults_in_code(flow: Flow) -> list[Fault]:
    """The minor ones are among them. One that several runs share is there for each."""
    found = list(gradients.never_stepped(flow))
    for step in optimizer_steps(flow.code):
        run = flow.code.run_at(step.call.moment)
        faults = [fault for check in OF_A_STEP for fault in check(flow, step)]
        found += (replace(fault, run=run.number if run else None) for fault in faults)
    for run in flow.code.runs:
        losses = trained_losses(flow, run)
        faults = [
            fault for loss in losses for check in OF_A_LOSS for fault in check(flow, run, loss)
        ]
        faults += (fault for check in OF_A_RUN for fault in check(flow, run))
        found += (replace(fault, run=run.number) for fault in faults)
    return found


def faults_in_outputs(flow: Flow) -> list[Fault]:
    """Each says if the output that shows it may be older than the code."""
    found = []
    document, outputs = flow.code.program.document, flow.code.outputs
    for run in flow.code.runs if outputs else ():
        for fault in symptoms(flow, run, outputs):
            sign = why_outdated(document, outputs, cell_of(run))
            doubt = Note(f"{OUTDATED}: {sign}", run.moment.at_depth(0).place)
            found.append(
                replace(
                    fault, run=run.number, related=(doubt,) if sign else (), outdated=bool(sign)
                )
            )
    return found


def faults_shown(program: Program, runs: Sequence[Run], others: Sequence[Run] = ()) -> list[Fault]:
    """What the code and the saved outputs show. A symptom becomes evidence for its run's cause."""
    flow = Flow(Code(program, runs, others))
    found = [*faults_in_code(flow), *faults_in_outputs(flow)]
    for symptom in [each for each in found if each.code in SYMPTOMS and not each.recipe]:
        causes = (
            each for each in found if each.run == symptom.run and each.recipe and not each.minor
        )
        if cause := next(causes, None):
            seen = (Note(symptom.evidence, symptom.place), *symptom.related)
            found[found.index(cause)] = replace(cause, related=(*cause.related, *seen))
            found.remove(symptom)
    return to_report(program.document, found)


def to_report(document: Document, faults: Iterable[Fault]) -> list[Fault]:
    """Each once, and none whose line is marked `# nbpatch: ignore`."""
    found: dict[object, Fault] = {}
    for fault in faults:
        at = fault.place
        if not (at and not at.module and document.is_ignored(at.cell, at.line)):
            found.setdefault((fault.code, at, fault.minor), fault)
    return list(found.values())

"""What a notebook's saved outputs say of its last run."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import Flow
from nbpatch.faults.losses import LossCall, trained_losses
from nbpatch.faults.predictions import class_count
from nbpatch.faults.printed_losses import printed_losses
from nbpatch.model.place import Place
from nbpatch.notebook.outputs import CellOutput
from nbpatch.training.run import Run

FLAT_WITHIN = 0.02  # of the loss of guessing
FEWEST_LOSSES = 4
_BROADCAST = re.compile(
    r"Using a target size \(torch\.Size\(\[([\d, ]*)\]\)\) that is different to the input size "
    r"\(torch\.Size\(\[([\d, ]*)\]\)\)\. This will likely"
)
_EARLY_SCHEDULER = "Detected call of `lr_scheduler.step()` before `optimizer.step()`"
_OUT_OF_MEMORY = re.compile(r"(?i)out of memory|can't allocate memory|not enough memory")


def cell_of(run: Run) -> int:
    """The cell whose output holds what a run prints."""
    return run.moment.at_depth(0).unit.cell


def symptoms(flow: Flow, run: Run, outputs: Mapping[int, CellOutput]) -> Iterator[Fault]:
    if not (output := outputs.get(cell_of(run))):
        return
    losses, place = trained_losses(flow, run), run.moment.at_depth(0).place
    yield from _broadcast(flow, output, losses)
    if (error := output.error) and _OUT_OF_MEMORY.search(error.message):
        is_there = (
            error.quoted and error.quoted in flow.code.program.document.cell(place.cell).source
        )
        yield Fault(
            "out-of-memory",
            Place(place.cell, error.line) if is_there else place,
            "the run ran out of memory",
            f"the saved traceback ends in {error.name}",
        )
    if _EARLY_SCHEDULER in output.text and not any(run.program.calls("GradScaler", "Accelerator")):
        yield Fault(
            "scheduler-not-stepped",
            place,
            "torch warned that the scheduler stepped before the optimizer had, which skips the "
            "schedule's first rate",
            "the warning is in the saved outputs",
            minor=True,
        )
    shares_its_cell = sum(cell_of(each) == place.cell for each in flow.code.runs) > 1
    if not shares_its_cell and (series := printed_losses(output.text)):
        yield from _curve(flow, run, series, losses, place)


def stays_at_guessing(flow: Flow, run: Run, loss: LossCall) -> bool:
    output, classes = flow.code.outputs.get(cell_of(run)), class_count(flow, loss)
    return bool(output and classes and _is_flat(printed_losses(output.text), classes))


def _is_flat(series: list[float], classes: int) -> bool:
    guess, later = math.log(classes), series[len(series) // 3 :]
    is_near = all(abs(each - guess) < FLAT_WITHIN * guess for each in later)
    return is_near and len(series) >= FEWEST_LOSSES


def _broadcast(flow: Flow, output: CellOutput, losses: list[LossCall]) -> Iterator[Fault]:
    calls = [each for each in losses if each.expects == "values" and each.fragment]
    for match in _BROADCAST.finditer(output.text) if calls else ():
        target, given = (
            [int(size) for size in re.findall(r"\d+", each)] for each in match.groups()
        )
        # (1,) against (1, 1) is warned of too, and broadcasts to no more than it was.
        if _broadcast_size(target, given) > max(math.prod(target), math.prod(given)):
            at = calls[0].fragment
            assert at
            fixes = {"squeeze", "viewas", "reshapeas"}
            is_mended = any(each.name in fixes for each in flow.makers(calls[0].prediction))
            yield Fault(
                "loss-shape-broadcast",
                at.place,
                "the prediction and the target differ in shape, so each prediction is compared "
                "with every target",
                f"torch warned of {tuple(given)} against {tuple(target)}",
                "match-loss-shapes",
                (at,) if len(calls) == 1 and math.prod(target) == math.prod(given) else (),
                minor=is_mended,
            )
            return


def _broadcast_size(one: list[int], other: list[int]) -> int:
    width = max(len(one), len(other))
    padded = ([1] * (width - len(each)) + each for each in (one, other))
    return math.prod(map(max, *padded))


def _curve(
    flow: Flow, run: Run, series: list[float], losses: list[LossCall], place: Place
) -> Iterator[Fault]:
    only = losses[0] if len(losses) == 1 else None
    if not math.isfinite(series[-1]):
        first = next(at for at, loss in enumerate(series, 1) if not math.isfinite(loss))
        evidence = f"the saved loss is {series[-1]}, from value {first} of {len(series)}"
        yield Fault("non-finite", place, "the loss stopped being a number", evidence)
    elif len(series) < FEWEST_LOSSES - 1:
        return
    elif not run.loop and not losses and not any(series):
        yield Fault(
            "all-labels-ignored",
            place,
            "the loss is 0 from the start, as it is when every label is -100 or is cut off",
            f"all {len(series)} saved losses are exactly 0",
        )
    elif only and only.fragment and _is_whole_loss(run, only) and series[-1] < 0:
        if only.expects in ("binary logits", "probabilities"):
            yield Fault(
                "targets-out-of-range",
                only.fragment.place,
                f"{only.name} is negative, which it can only be for targets outside 0 to 1",
                f"the last saved loss is {series[-1]:g}",
                "scale-targets",
            )
    elif (classes := _classes(flow, run, only)) and _is_flat(series, classes):
        yield Fault(
            "loss-stuck",
            place,
            f"the loss stays at that of guessing among {classes} classes",
            f"the saved loss ends at {series[-1]:g}, and ln({classes}) is {math.log(classes):.3f}",
        )


def _is_whole_loss(run: Run, loss: LossCall) -> bool:
    return bool(run.loop and all(each.root is loss.call for each in run.loop.losses))


def _classes(flow: Flow, run: Run, loss: LossCall | None) -> int | None:
    if loss and (count := class_count(flow, loss)):
        return count if count > 1 and (not run.loop or _is_whole_loss(run, loss)) else None
    made = (part for model in run.models for part in sources(model) if isinstance(part, Call))
    keywords = ("num_labels", "num_classes", "vocab_size")
    given = [value.number for call in made for key in keywords if (value := call.keywords.get(key))]
    return int(given[0]) if given and given[0] and given[0] > 1 else None

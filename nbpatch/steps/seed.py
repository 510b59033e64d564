"""The `seed` step: one seed for each generator of random numbers that the file uses."""

from __future__ import annotations

from nbpatch.analysis.numeric import counters
from nbpatch.analysis.values import Call, NewLiteral, Value
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import (
    TORCH_PACKAGES,
    InsertionPoint,
    after_imports,
    insertion_points,
)
from nbpatch.edit.edits import Insert
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.errors import Refusal
from nbpatch.recipe.model import SeedStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.run import Run

# Each package's own generator, and the function that seeds it.
GENERATORS = {"random": "random.seed", "numpy": "numpy.random.seed", "torch": "torch.manual_seed"}
ALIASES = {"torch.random.manual_seed": "torch.manual_seed"}
DEVICE_SEEDS = ("torch.cuda.manual_seed", "torch.cuda.manual_seed_all", "torch.mps.manual_seed")
SEEDS_ALL = ("seed_everything", "set_seed")


def plan(step: SeedStep, context: Context) -> Plan:
    return context.plan_each(lambda run: _plan(step, run, context))


def _plan(step: SeedStep, run: Run, context: Context) -> Plan:
    """Seeds belong to the file, so every run gets the same edits."""
    editor, first = context.editor(run), context.all_runs[0]
    new = NewLiteral(step.seed.value, step.seed.text)
    calls = [call for call in run.program.trace.calls if call.moment.live and _seeded_by(call)]
    given = {call: call.arguments[0] for call in calls if call.arguments}
    # One that differs from turn to turn, or that comes after training, is there for another reason.
    fixed = {
        call: seed
        for call, seed in given.items()
        if not counters(seed)
        and call.time < context.all_runs[-1].moment.end
        and not any(frame.kind in ("loop", "turn") for frame in call.moment.path)
    }
    for seed in fixed.values():
        if seed.number != new.number:
            editor.set(seed, new, fixed.values(), everything_follows=True)
    made = min(
        (m.root.moment.time for m in first.models if m.root.moment), default=first.moment.time
    )
    covered = {each for call in fixed if call.moment.time < made for each in _seeded_by(call)}
    _add(first, [package for package in GENERATORS if package not in covered], new, editor)
    place = next((call.place for call in fixed), None)
    return run_plan(step, run, editor, "seed", _standing(list(fixed.values())), place=place)


def _seeded_by(call: Call) -> list[str]:
    name = ALIASES.get(call.name, call.name)
    if call.short_name in SEEDS_ALL and name.partition(".")[0] in TORCH_PACKAGES:
        return list(GENERATORS)
    if name in DEVICE_SEEDS:
        return ["device"]
    return [package for package, function in GENERATORS.items() if function == name]


def _add(run: Run, missing: list[str], new: NewLiteral, editor: Editor) -> None:
    start = insertion_points(run, "start")[0]
    everything = changer_for(run, editor).seed_everything(new.text)
    if everything and "torch" in missing:
        return _insert(start, *everything, editor)
    for package in missing:
        point = start if package == "torch" else after_imports(run, [package])
        if point and not _is_seeded_at(run, point, package):
            _insert(point, GENERATORS[package], new.text, editor)
    return None


def _is_seeded_at(run: Run, point: InsertionPoint, package: str) -> bool:
    """A package that is imported after the model is made cannot be seeded any sooner."""
    block = point.anchor.unit.block(point.anchor.statement)
    start = block.index(point.anchor.statement)
    nearby = block[start : start + len(GENERATORS) + 1]
    calls = (call for call in run.program.trace.calls if call.moment.statement in nearby)
    return any(package in _seeded_by(call) for call in calls)


def _insert(point: InsertionPoint, function: str, arguments: str, editor: Editor) -> None:
    if any(frame.kind == "branch" for frame in point.anchor.path):
        raise Refusal("found no place for a seed", point.anchor.place, "import torch at the top")
    module, _, name = function.rpartition(".")
    writer = editor.writer(point.names_at)
    code = f"{writer.module(module)}.{name}({arguments})"
    lines = "\n".join([*sorted(writer.imports), code])
    is_first = not any(isinstance(e, Insert) and e.span == point.anchor.span for e in editor.edits)
    lines = f"\n{lines}" if is_first and point.side == "after" else lines
    editor.add(point.anchor, Insert(point.anchor.span, point.side, lines))


def _standing(seeds: list[Value]) -> str:
    shown = ("unknown" if seed.number is None else str(seed.number) for seed in seeds)
    return ", ".join(dict.fromkeys(shown)) or "none"

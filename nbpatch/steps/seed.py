"""The `seed` step: one seed for each generator of random numbers that the file uses."""

from __future__ import annotations

from collections.abc import Sequence

from nbpatch.analysis.values import Default, NewLiteral, Value
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import (
    InsertionPoint,
    after_imports,
    insertion_points,
)
from nbpatch.edit.edits import Insert
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import SEED
from nbpatch.recipe.model import SeedStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.run import Run
from nbpatch.training.seeds import GENERATORS, is_fixed, seeded_by, seeds_given


def plan(step: SeedStep, context: Context) -> Plan:
    return context.plan_each(lambda run: _plan(step, run, context))


def _plan(step: SeedStep, run: Run, context: Context) -> Plan:
    editor, new = context.editor(run), NewLiteral(step.seed.value, step.seed.text)
    given = seeds_given(run.program, run.moment.end)
    own = run.own_seed()
    is_seeded = any("torch" in seeded_by(call) for call in given)
    if not (step.keeps_any and (is_seeded or (own and not isinstance(own, Default)))):
        set_seed(run, context.all_runs, new, editor)
    seeds = seeds_given(run.program, context.all_runs[-1].moment.end)
    shown = {call: seed for call, seed in seeds.items() if step.keeps_any or is_fixed(call, seed)}
    place = next((call.place for call in shown), None)
    return run_plan(step, run, editor, SEED, _standing(list(shown.values())), place=place)


def set_seed(run: Run, all_runs: Sequence[Run], new: NewLiteral, editor: Editor) -> None:
    """Seeds belong to the file, so every run gets the same edits."""
    first, given = all_runs[0], seeds_given(run.program, all_runs[-1].moment.end)
    fixed = {call: seed for call, seed in given.items() if is_fixed(call, seed)}
    for seed in fixed.values():
        if seed.number != new.number:
            editor.set(seed, new, fixed.values(), everything_follows=True)
    made = min(
        (m.root.moment.time for m in first.models if m.root.moment), default=first.moment.time
    )
    covered = {each for call in fixed if call.moment.time < made for each in seeded_by(call)}
    _add(first, [package for package in GENERATORS if package not in covered], new, editor)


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
    return any(package in seeded_by(call) for call in calls)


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

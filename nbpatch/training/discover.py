"""Find a document's training runs."""

from __future__ import annotations

import importlib
import os
import pkgutil
import re
from functools import cache
from types import ModuleType

from nbpatch.analysis.interpreter import call_entry_points, run_unused_files, trace_document
from nbpatch.model.errors import NbpatchError, NoMatch, Refusal
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.notebook.document import Document
from nbpatch.training import frameworks
from nbpatch.training.handed_over import find_leftover_runs
from nbpatch.training.library import TorchLibrary
from nbpatch.training.program import Program
from nbpatch.training.run import Run

# No run is found without one of these in the file, or a module beside it to look into.
SIGNS = re.compile(r"backward|optim(?:\.| import )[A-Z]|%run|\.py\b|parameters\(\),|import .*Adam")
TRAINER_PACKAGES = re.compile(r"transformers|trl|unsloth|lightning|optimum|adapters|args ?=")
IMPORTED = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+)")
TRAINS = re.compile(
    r"\.step\(|\.backward\(|clip_grad|param_groups|optim\.\w+\(|Arguments\(|Trainer\("
)


@cache
def _frameworks() -> list[ModuleType]:
    names = sorted(module.name for module in pkgutil.iter_modules(frameworks.__path__))
    return [importlib.import_module(f"{frameworks.__name__}.{name}") for name in names]


def may_train(document: Document) -> bool:
    """A quick look, which spares most other notebooks being parsed."""
    code = "\n".join(cell.source for cell in document.cells)
    if SIGNS.search(code) or ("Trainer" in code and _may_start_trainer(code)):
        return True
    beside = (document.path.parent / name for name in set(IMPORTED.findall(code)))
    return any(os.path.exists(f"{stem}{suffix}") for stem in beside for suffix in ("", ".py"))  # noqa: PTH110


def _may_start_trainer(code: str) -> bool:
    return bool(re.search(r"Trainer\b", code) and TRAINER_PACKAGES.search(code))


def analyse(document: Document) -> tuple[Program, list[Run]]:
    """The traced program, and its runs in the order that they start."""
    library = TorchLibrary(
        {name: hook for each in _frameworks() for name, hook in getattr(each, "HOOKS", {}).items()}
    )
    machine = trace_document(document, library)
    # A file with no run of its own may hold one that is started from elsewhere.
    is_script = document.path.suffix == ".py"
    for widen in (None, call_entry_points if is_script else run_unused_files):
        if widen:
            widen(machine)
        program = Program(document, machine, library)
        if runs := _runs(program):
            break
    for number, run in enumerate(runs, 1):
        run.number = number
    return program, runs


def why_no_run(program: Program | None) -> Refusal | NbpatchError:
    headline = "found no PyTorch training run"
    for cell in program.trace.unreadable if program else ():
        if TRAINS.search(cell.source):
            kind = NbpatchError if cell.cell == SCRIPT_CELL else Refusal
            return kind(
                "the training code cannot be read.\n"
                f"{Place(cell.cell, cell.line)}: {cell.error}.\nMend it, and try again."
            )
    for unit in program.trace.units if program else ():
        for number, line in enumerate(unit.lines if not unit.module else (), 1):
            if ".backward(" in line.partition("#")[0]:
                return NoMatch(
                    f"{headline}.\n{Place(unit.cell, number)}: this backward pass is never run in "
                    "a loop with a torch optimizer.\n"
                    "Check that the loop is called, and not switched off."
                )
    return NoMatch(f"{headline}.")


def _runs(program: Program) -> list[Run]:
    finders = [each.find_runs for each in _frameworks() if hasattr(each, "find_runs")]
    runs: list[Run] = [run for find in finders for run in find(program)]
    runs += find_leftover_runs(program, runs)
    runs.sort(key=lambda run: run.moment.time)
    # `assert False` is how people keep "Run all" from going on to their experiments.
    halts = [time for time in program.trace.halts if runs and time > runs[0].moment.time]
    return [run for run in runs if not halts or run.moment.time < halts[0]]

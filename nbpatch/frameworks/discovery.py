"""Find a document's training runs."""

from __future__ import annotations

import re
from pathlib import Path

from nbpatch.analysis.interpreter import call_entry_points, run_unused_files, trace_document
from nbpatch.frameworks.registry import frameworks
from nbpatch.frameworks.unread import imported_names, unread_training
from nbpatch.model.errors import NbpatchError, NoMatch, Refusal
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import project_root
from nbpatch.training.library import TorchLibrary
from nbpatch.training.program import Program
from nbpatch.training.run import Run

RUNS_OTHER_FILES = ("%run", "hydra", "LightningCLI", "deepspeed.init")
RUNS_MODULES = re.compile(r"%cd|\.py\b| -m (?!pip)|sys\.path")
COMMENT = re.compile(r"\n[ \t]*#.*")
ADDRESS = re.compile(r"://[\w./-]+")
TRAINS = re.compile(
    r"\.step\(|\.backward\(|clip_grad|param_groups|optim\.\w+\(|Arguments\(|Trainer\("
)


def may_train(document: Document) -> bool:
    """A quick look, which spares most other notebooks being parsed."""
    code = "".join(f"\n{cell.source}" for cell in document.cells)
    code = ADDRESS.sub("", COMMENT.sub("", code))
    if any(each.may_train(code) for each in frameworks()):
        return True
    if any(word in code for word in RUNS_OTHER_FILES):
        return True
    root = project_root(document)
    if RUNS_MODULES.search(code) and _may_hold_modules(document.disk, root):
        return True
    folders = {document.disk.real(document.path.parent), root, root / "src"}
    imported = {name + suffix for name in imported_names(document) for suffix in ("", ".py")}
    return any(not document.disk.listing(each).isdisjoint(imported) for each in folders)


def _may_hold_modules(disk: Disk, root: Path) -> bool:
    """Only files within the project are read, and a folder of notebooks has none to import."""
    others = (name for name in disk.listing(root) if not name.endswith(".ipynb"))
    return any(name.endswith(".py") or disk.kind(root / name) == "folder" for name in others)


def has_backward(document: Document) -> bool:
    """With no optimizer that is no run, but it may still hold a fault."""
    return any("backward" in cell.source for cell in document.cells)


def analyse(document: Document) -> tuple[Program, list[Run]]:
    """The traced program, and its runs in the order that they start."""
    library = TorchLibrary(
        {name: hook for each in frameworks() for name, hook in each.hooks.items()}
    )
    machine = trace_document(document, library)
    # A file with no run of its own may hold one that is started from elsewhere.
    is_script = document.path.suffix == ".py"
    for widen in (None, call_entry_points if is_script else run_unused_files):
        if widen:
            widen(machine)
        program = Program(document, machine, library)
        if runs := find_runs(program):
            break
    return program, runs


def why_no_run(document: Document, program: Program | None) -> Refusal | NbpatchError:
    headline = "found no PyTorch training run"
    cells = document.cells if program or has_backward(document) else ()
    for cell in cells:
        if TRAINS.search(cell.source) and (code := parse_cell(cell.source)).tree is None:
            kind = NbpatchError if cell.number == SCRIPT_CELL else Refusal
            return kind(
                "the training code cannot be read",
                Place(cell.number, code.error_line or 1),
                code.error,
                "Mend it, and try again.",
            )
    if unread := unread_training(document):
        advice = "nbpatch reads PyTorch loops, transformers, Lightning and accelerate."
        return NoMatch(unread.message, unread.place, advice=advice)
    for note in program.library.problems if program else ():
        return NoMatch(headline, note.place, note.message, "Check the config, and its path.")
    for cell in cells:
        for number, line in enumerate(cell.source.split("\n"), 1):
            if ".backward(" in line.partition("#")[0]:
                return NoMatch(
                    headline,
                    Place(cell.number, number),
                    "this backward pass is never run in a loop with a torch optimizer",
                    "Check that the loop is called, and not switched off.",
                )
    return NoMatch(headline)


def find_runs(program: Program) -> list[Run]:
    runs = [run for each in frameworks() for run in each.find_runs(program)]
    runs += [run for each in frameworks() for run in each.find_leftover_runs(program, runs)]
    runs.sort(key=lambda run: run.moment.time)
    for number, run in enumerate(runs, 1):
        run.number = number
    # `assert False` is how people keep "Run all" from going on to their experiments.
    halts = [time for time in program.trace.halts if runs and time > runs[0].moment.time]
    return [run for run in runs if not halts or run.moment.time < halts[0]]

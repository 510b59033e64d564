"""The engine's checks of its own work."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from nbpatch.engine.places import differing_lines
from nbpatch.frameworks.discovery import TRAINS
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import CellChange
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.settings import READ_SETTINGS
from nbpatch.notebook.bindings import bound_names
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import CODE_SUFFIXES, other_document
from nbpatch.notebook.syntax import try_parse
from nbpatch.steps.context import Context
from nbpatch.training.habits import unrestored

WORD = re.compile(r"\b[^\W\d]\w*")


@contextmanager
def refusing_deep_formulas() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Refusal(
            "a setting is too deeply derived to trace: it goes through hundreds of steps",
            advice="Give it as a number, and try again.",
        ) from None


def check_readable(context: Context) -> None:
    """A cell that is not Python blocks a patch only if it could matter to a run."""
    program = context.analysis[0]
    if not (program and program.trace.unreadable and context.all_runs):
        return

    hops = [hop for run in context.chosen for value in run.traced_values() for hop in value.hops()]
    names = {word for hop in hops if hop is not hop.root for word in WORD.findall(hop.text)[-1:]}
    last = max(run.moment.at_depth(0).unit.cell for run in context.chosen)
    for cell in program.trace.unreadable:
        assigned = set(
            re.findall(r"(?m)^[ \t]*(?:\w+[.\[][\"']?)?(\w+)[\"']?\]?[ \t]*=[^=]", cell.source)
        )
        if cell.cell <= last and (names & assigned or TRAINS.search(cell.source)):
            what, at = "a cell that may affect the run cannot be read", Place(cell.cell, cell.line)
            raise Refusal(what, at, cell.error, "Mend or remove it, and try again.")


def check_result(original: Document, patched: Document, changes: Sequence[CellChange]) -> None:
    """Each edited cell must still parse, and no name may be newly undefined."""
    for module, after in {"": patched, **patched.others}.items():
        if module and after.path.suffix.lower() not in CODE_SUFFIXES:
            continue
        touched: set[str] = set()
        for change in (change for change in changes if change.module == module):
            code = parse_cell(change.after)
            if code.tree is None and parse_cell(change.before).tree is not None:
                at = Place(change.cell, code.error_line, module)
                raise _fault(f"this would not parse: {code.error}", at)
            touched |= _variables_touched(change)
        if missing := _undefined(after, touched - {*dir(builtins), *keyword.kwlist}):
            before = other_document(original, module) if module else original
            _require_defined(missing - _undefined(before or after, missing))


def _variables_touched(change: CellChange) -> set[str]:
    """Those that a change may have left unbound, and those that it reads anew."""
    old, new = (Counter(WORD.findall(lines)) for lines in differing_lines(change))
    lost, gained = set(old - new), set(new - old)
    before, after = (parse_cell(each).tree or ast.Pass() for each in (change.before, change.after))
    bound = bound_names([before]) if lost else set()
    read = {node.id for node in ast.walk(after) if type(node) is ast.Name} if gained else set()
    return (lost & bound) | (gained & read)


def _undefined(document: Document, names: set[str]) -> set[str]:
    """Those of these names that pyflakes finds undefined. It reads only the cells that have one."""
    files: dict[str | None, list[ast.stmt]] = {}
    for cell in document.cells if names else ():
        code = parse_cell(cell.source)
        if code.tree and any(name in cell.source for name in names):
            # pyflakes marks the nodes, so it gets a tree of its own.
            tree = try_parse(code.python)
            files.setdefault(code.written_file, []).extend(getattr(tree, "body", ()))
    if not files:
        return set()
    from pyflakes import checker, messages  # type: ignore[import-untyped]

    kinds = (messages.UndefinedName, messages.ImportStarUsage)
    said = (
        each for body in files.values() for each in checker.Checker(ast.Module(body, [])).messages
    )
    return names & {each.message_args[0] for each in said if isinstance(each, kinds)}


def _require_defined(missing: Collection[str]) -> None:
    if missing:
        raise _fault(f"{', '.join(sorted(missing))} would be undefined")


def _fault(why: str, at: Place | None = None) -> Refusal:
    return Refusal("the patch would break the code, so it was not made", at, why)


def check_runs(original: Context, patched: Context) -> None:
    """No name may be read before it is set, and runs that were not chosen must read as before."""
    before, after = original.analysis[0], patched.analysis[0]
    if before and after:
        _require_defined(after.trace.undefined - before.trace.undefined)
    if not isinstance(original.run, int):
        return
    if len(original.all_runs) != len(patched.all_runs):
        raise _fault("the number of training runs would change")
    for old, new in zip(original.all_runs, patched.all_runs, strict=True):
        for name in READ_SETTINGS if old.number != original.run else ():
            was, now = old.setting(name), new.setting(name)
            if (was.status, was.value) != (now.status, now.value):
                raise Refusal(
                    f"run {original.run} shares its code with run {old.number}, whose {name} would "
                    "change too",
                    new.place,
                    f"this is where run {old.number} starts",
                    "Patch both with --run all, or give each its own code.",
                )


def left_out_of_checkpoints(original: Context, patched: Context) -> Iterator[Note]:
    """What a patch adds to a run should survive the run's resuming."""
    for old, new in zip(original.all_runs, patched.all_runs, strict=False):
        for role in sorted(unrestored(new).keys() - unrestored(old)):
            yield Note(
                f"the checkpoint does not hold the new {role}, so a resumed run starts that "
                "afresh. Add it; if checkpoint-resume wrote this, apply that again.",
                old.resumes(),
            )
